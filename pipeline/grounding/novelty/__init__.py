"""Only what is new: a claim is a repeat only when it provably says what an earlier claim said."""

from pipeline.grounding.claims import Claim, split_claims
from pipeline.grounding.novelty.history import History

__all__ = ["Claim", "History", "split_claims"]
