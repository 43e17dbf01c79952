"""Only what is new: a claim is a repeat only when it provably says what an earlier claim said."""

from pipeline.novelty.claims import Claim, split_claims
from pipeline.novelty.history import History

__all__ = ["Claim", "History", "split_claims"]
