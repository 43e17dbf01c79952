"""How large a list may be. Each limit lies well above real use, and docs/lists.md states it."""

from pipeline.core.errors import InputError

MAX_ROWS = 5_000_000
MAX_QUESTION = 100_000
MAX_LINE = 10_000_000
MAX_WHOLE_BYTES = 200_000_000


def check_rows(name: str, count: int, unit: str = "rows") -> None:
    if count > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} {unit}. Split it into several lists.")


def check_whole(name: str, size: int) -> None:
    """For formats that cannot be streamed."""
    if size > MAX_WHOLE_BYTES:
        raise InputError(
            f"{name} is over {MAX_WHOLE_BYTES // 10**6} MB, the limit for a workbook or one JSON document. "
            "Save it as CSV, JSON Lines or Parquet."
        )
