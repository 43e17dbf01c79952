"""What a response means, in terms that no wire format owns."""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct

from pipeline.core.faults import Fault

# From worst to best. A rerun never replaces an answer with one that ranks lower.
STATUSES = ("pending", "failed", "blocked", "fallback", "ungrounded", "grounded")
ANSWERED = ("grounded", "ungrounded", "fallback")

# Rows are plain tuples in the column order of their tables: a run makes millions, and Arrow reads tuples directly.
ChunkRow = tuple[int, str, str | None, str | None, str | None, str | None, bool, date | None]
"""chunk_index, kind, uri, url, title, domain, cited, published_on"""
SupportRow = tuple[int, int | None, int | None, int | None, str | None, str]
"""support_index, chunk_index, start_char, end_char, text, placement"""
Citation = tuple[int | None, int | None, str | None, str, Sequence[int | None]]
"""start_char, end_char, text, placement, and the chunk_index of each of the claim's rows in `supports`"""


class Candidate(Struct, gc=False):
    """One answer within a response."""

    text: str = ""
    finish_reason: str | None = None
    truncated: bool = False
    blocked: bool = False
    queries: list[str] = []
    chunks: list[ChunkRow] = []
    citations: list[Citation] = []
    invalid_indices: int = 0
    search_suggestions: str | None = None

    def size(self) -> int:
        """About how many bytes it takes in the tables, where a claim has a row for each of its sources."""
        supports = sum([(len(text or "") + 50) * len(indices) for _, _, text, _, indices in self.citations])
        return 2 * (len(self.text) + supports) + len(self.search_suggestions or "") + 300 * len(self.chunks)

    def status(self, with_search: bool) -> str:
        if self.blocked:
            return "blocked"
        if not self.text or self.text.isspace():
            return "failed"
        if not with_search:
            return "fallback"
        return "grounded" if self.chunks else "ungrounded"


class Reply(Struct, gc=False):
    """A 200 response. The counts are of this one request, even where it continues earlier turns."""

    candidates: list[Candidate]
    model_version: str | None = None
    input_tokens: int = 0
    """The prompt and what tools fetched, cached tokens included."""
    output_tokens: int = 0
    """Without the thinking tokens."""
    thought_tokens: int = 0
    cached_tokens: int = 0
    searches: int = 0
    """Searches that are billed."""
    service_tier: str | None = None
    reported_cost: float | None = None
    paused: bool = False
    """The turn is unfinished, and the provider's `follow_up` continues it."""
    free_tokens: int = 0
    """The part of `input_tokens` that is not billed."""
    uncounted: bool = False
    """It shows that it searched but not how often, so `searches` is only the least that can have been billed."""
    fault: Fault | None = None
    """An error that came inside the 200. It wins over the candidates, and the request's cost still counts."""

    def searched(self) -> bool:
        """Whether it shows any query or source."""
        return self.searches > 0 or any(candidate.chunks or candidate.queries for candidate in self.candidates)

    def grade(self, with_search: bool) -> tuple[int, str]:
        """The rank and status of the best candidate. Within a status, complete ranks above truncated."""
        best = (rank("failed"), "failed")
        for candidate in self.candidates:
            status = candidate.status(with_search)
            if status != "failed":
                best = max(best, (rank(status) + (not candidate.truncated), status))
        return best


def rank(status: str) -> int:
    return 2 * STATUSES.index(status)
