"""Columns are matched by their whole name, never by a part of it or by their content."""

import re
from collections.abc import Iterable, Sequence

from pipeline.core.errors import InputError
from pipeline.core.text import tidy

TEXT_COLUMN = "question"
_NAMES = frozenset({"question", "prompt", "query", "problem", "prompt_text", "question_sentence"})
PLURALS = frozenset({"questions", "prompts", "queries"})
_SECOND_BEST = PLURALS | {"question_text", "query_text"}
QUESTION_NAMES = _NAMES | _SECOND_BEST
_GAPS = re.compile(r"[\s_-]+")
_JOINED = {name.replace("_", ""): name for name in QUESTION_NAMES}


def fold(name: str) -> str:
    """One spelling for `Prompt Text`, `prompt-text`, `promptText` and ` PROMPT_TEXT: `."""
    folded = _GAPS.sub("_", tidy(name).casefold().rstrip(": "))
    return _JOINED.get(folded, folded)


def unique_names(header: Iterable[str]) -> list[str]:
    """Trimmed names. An empty one becomes `column 3` and a repeated one `notes (2)`."""
    given = [tidy(name) for name in header]
    reserved = set(given)
    copies: dict[str, int] = {}
    names = []
    for position, own in enumerate(given, 1):
        name = base = own or f"column {position}"
        if not own or base in copies:
            while name in reserved:
                copies[base] = copies.get(base, 1) + 1
                name = f"{base} ({copies[base]})"
        if own:
            copies.setdefault(base, 1)
        reserved.add(name)
        names.append(name)
    return names


def listing(names: Sequence[str]) -> str:
    """Names for a message, quoted so that none can act on a terminal."""
    shown = ", ".join(repr(name[:60]) for name in names[:50])
    return shown + (f" and {len(names) - 50} more" if len(names) > 50 else "")


def find(wanted: str, names: Sequence[str]) -> str | None:
    """The column of this name; the exact spelling wins over one that differs in case or spaces."""
    if wanted.strip() in names:
        return wanted.strip()
    folded = fold(wanted)
    return next((name for name in names if fold(name) == folded), None)


def candidates(names: Sequence[str]) -> list[str]:
    """The columns whose name says that they hold the questions."""
    folded = {name: fold(name.removesuffix(" (2)")) for name in names}
    return [n for n in names if folded[n] in _NAMES] or [n for n in names if folded[n] in _SECOND_BEST]


def question_column(source: str, names: Sequence[str], column: str | None) -> str:
    if column is not None:
        if found := find(column, names):
            return found
        raise InputError(f"{source} has no column {column!r}. Its columns are {listing(names)}. Give one to --column.")
    match candidates(names):
        case [only]:
            return only
        case []:
            raise InputError(
                f"{source} has no column named question, prompt or query. Its columns are {listing(names)}. "
                "Choose one with --column, or build the questions with --template. If the first row is not a header, "
                "name a column by its number, as in --column 'column 1'."
            )
        case several:
            raise InputError(
                f"{source}: the questions could be in any of {listing(several)}. "
                f"Its columns are {listing(names)}. Choose one with --column."
            )
