"""Refuses an `[extract]` table that no reader could fill, before anything is paid for."""

import re
from collections.abc import Iterable, Iterator

from pipeline.core.errors import InputError
from pipeline.core.settings import Job, Wanted
from pipeline.core.text import one_line, printable

# Each answer has to cover every name, and providers refuse a schema that is too large.
MOST_NAMES = 50
MOST_CHOICES = 250
LONGEST_NAME = 64
LONGEST_ABOUT = 1000


def check_extract(job: Job) -> None:
    """Raises InputError for the first fault. `load_job` has already checked the table's keys and types."""
    for place, problem in _problems(job):
        raise InputError(f"{place}: {problem}")


def _problems(job: Job) -> Iterator[tuple[str, str]]:
    wanted = job.wanted()
    if wanted and job.reader is False:
        yield "[extract]", "it needs a reader, and the job has reader = false. Remove one of the two."
    if len(wanted) > MOST_NAMES:
        yield "[extract]", f"it has {len(wanted)} names, and the limit is {MOST_NAMES}. Split them over several jobs."
    if (choices := sum(len(each.choices) for each in wanted.values())) > MOST_CHOICES:
        yield "[extract]", f"it has {choices:,} choices in all, and the limit is {MOST_CHOICES}. Ask for some as text."
    if twins := _twins(wanted):
        yield "[extract]", f"the names {twins} differ only in case or spacing. Remove or rename one."
    for name, each in wanted.items():
        for problem in _problems_of(name, each):
            yield f"[extract], {one_line(name, LONGEST_NAME)!r}", problem
        stem, _, suffix = name.casefold().rpartition("_")
        if suffix in ("sources", "quote") and stem in map(str.casefold, wanted):
            yield f"[extract], {name!r}", f"the export already gives {stem!r} a column of that name. Rename it."


def _problems_of(name: str, wanted: Wanted) -> Iterator[str]:
    if not (re.search(r"[^\W_]", name) and _is_line(name) and name == name.strip() and len(name) <= LONGEST_NAME):
        yield f'a name is a column\'s heading, of 1 to {LONGEST_NAME} characters. Write it as ceo = "What to find".'
    if name.casefold() == "needs_review":
        yield "the export has a column of that name. Rename it."
    about = (wanted.about or "").strip()
    if len(about) > LONGEST_ABOUT:
        yield f"its description has {len(about):,} characters, and the limit is {LONGEST_ABOUT:,}. Shorten it."
    if wanted.choices and wanted.type not in ("text", "list"):
        yield f'`choices` cannot go with type = "{wanted.type}". Remove one of the two.'
    if len(wanted.choices) == 1:
        yield 'it has one choice. Write each apart, as in choices = ["private", "listed"], or use type = "boolean".'
    if twins := _twins(wanted.choices):
        yield f"the choices {twins} differ only in case or spacing. Remove one."
    if not all(map(_is_line, wanted.choices)):
        yield "a choice is blank or has a line break. Write each as a few words."
    # Read as a description, this would give a text column where the user expects numbers or dates.
    if wanted.type == "text" and about in ("integer", "number", "boolean", "date", "list") and about != name:
        yield f'"{about}" stands where its description should. Write it as {name} = {{ type = "{about}" }}.'


def _is_line(text: str) -> bool:
    """`str.isprintable` would also refuse no-break spaces, and the joiners that Persian words and emoji contain."""
    return bool(text.strip()) and text.splitlines() == [printable(text)]


def _twins(texts: Iterable[str]) -> str | None:
    seen: dict[tuple[str, ...], str] = {}
    for text in texts:
        if (key := tuple(text.casefold().split())) in seen:
            return f"{seen[key]!r} and {text!r}"
        seen[key] = text
    return None
