"""What every format is read into, and how a header is told from the titles above it and the data below."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.jobs.lists.columns import QUESTION_NAMES, TEXT_COLUMN, fold, unique_names
from pipeline.jobs.lists.template import Template

HEAD_ROWS = 100
QUESTION_MARKS = ("?", "？", "؟")
Records = Iterator[tuple[int, dict[str, Any]]]

# Alone at the top of a single column, these words are its heading, and not worth paying to ask.
_HEADINGS = QUESTION_NAMES | {
    *("q", "text", "input", "keyword", "keywords", "topic", "topics", "frage", "fragen", "pregunta", "preguntas"),
    *("pergunta", "perguntas", "domanda", "domande", "vraag", "vragen", "вопрос", "вопросы", "问题", "問題", "質問"),
    "질문",
}
_TITLE = re.compile(r"\b(questions|prompts|queries|(question|prompt|query) list)\b|:$", re.IGNORECASE)
_TASK = re.compile(
    r"(summari[sz]e|explain|describe|compare|name|find|give|tell|write|list(?! of)|who|what|when|where|which|why|how) ",
    re.IGNORECASE,
)
_ENTITIES = {"company", "company_name", "name", "entity", "brand", "product", "country", "city", "ticker", "symbol"}
_NUMBER = re.compile(r"[-+]?[\d.,]+")


class Table(NamedTuple):
    names: list[str]
    records: Records
    unit: str = "line"
    # Set where the list has one column, which needs no recognised name.
    only: str | None = None


@dataclass(frozen=True)
class Request:
    """The list's name for messages, and what the user said about its columns."""

    name: str
    column: str | None
    template: Template | None

    @cached_property
    def needed(self) -> frozenset[str]:
        """The folded names that the header must have. `question` is left out: a plain list supplies it."""
        named = [*(self.template.names if self.template else ()), *([self.column] if self.column else ())]
        return frozenset(map(fold, named)) - {TEXT_COLUMN}

    def is_named_in(self, row: Sequence[str]) -> bool:
        cells = {fold(cell) for cell in row if len(cell) < 1000}
        return self.needed <= cells if self.needed else not cells.isdisjoint(QUESTION_NAMES)


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def asks(text: str) -> bool:
    return text.rstrip().rstrip('"”').endswith(QUESTION_MARKS)


def all_labels(row: Sequence[str]) -> bool:
    """Whether no cell reads as a number or a sentence."""
    return not any(_NUMBER.fullmatch(cell.strip()) or len(cell.split()) > (2 if asks(cell) else 6) for cell in row)


def is_title(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a lone word such as `Questions` stands over a whole table, and not over one column."""
    if filled(row) != 1:
        return False
    own = next(position for position, cell in enumerate(row) if cell.strip())
    rows = [cells for cells in below if filled(cells)]
    # A cell that starts with a space is the rest of a sentence with a comma.
    wide = [cells for cells in rows if sum(cell[:1].strip() != "" for cell in cells) > 1]
    if len(wide) <= len(rows) / 2 or any(asks(cell) for cells in rows for cell in cells[own : own + 1]):
        return False
    return all(len(cell.split()) <= 2 and (cell.isascii() or len(cell) <= 3) for cell in wide[0][own : own + 1]) and (
        all_labels(wide[0]) or any(_NUMBER.fullmatch(cell) for cell in wide[0][own : own + 1])
    )


def sole_column(names: Sequence[str]) -> str | None:
    """The one column of a list whose header is certain, if its name suits questions."""
    return names[0] if len(names) == 1 and fold(names[0]) in _HEADINGS else None


def header_index(rows: Sequence[Sequence[str]], request: Request) -> int | None:
    """Where the header stands among the first rows of a table of several columns."""
    found = None
    for index, row in enumerate(rows):
        if not request.is_named_in(row):
            continue
        if found is None:
            # In `7,question,What is it?` under a row as wide, the word is data.
            if index == 0 or all_labels(row) or filled(rows[index - 1]) < max(filled(row), 2):
                found = None if is_title(row, rows[index + 1 :]) else index
        elif filled(rows[found]) < min(filled(row), 3) and all_labels(row):
            # The first was a title such as `Query: | weekly`.
            found = index
    return found


def check_above(rows: Sequence[Sequence[str]], index: int, request: Request, place: str) -> None:
    """Refuses a table that has whole rows of questions above its header, as two files joined together may."""
    header = rows[index]
    for row in () if request.column else rows[:index]:
        if filled(row) >= filled(header) > 1 and not row[0].rstrip().endswith(":"):
            for name, cell in zip(header, row, strict=False):
                if fold(name) in QUESTION_NAMES and _reads_as_question(cell):
                    raise _questions_above(request, name, place, cell)


def likely_header(rows: Sequence[Sequence[str]]) -> int:
    """The row to show as the columns when none has the wanted name."""
    widest = max(map(filled, rows))
    return next(index for index, row in enumerate(rows) if filled(row) >= min(widest, max(2, widest // 2 + 1)))


def heading_index(head: Sequence[tuple[int, str]], request: Request, unit: str, *, spreadsheet: bool) -> int | None:
    """Where the heading stands among the first cells of a single column, if it has one. Each comes with its line."""
    cells = [cell for _, cell in head]
    used = [index for index, cell in enumerate(cells) if cell.strip()]
    wanted = request.needed or _HEADINGS
    for order, index in enumerate(used[:10]):
        if asks(cells[index]) and not request.needed:
            break
        name = fold(cells[index])
        if name not in wanted:
            continue
        if order == 0 or request.needed:
            return index
        set_apart = used[order - 1] < index - 1 or all(asks(cells[below]) for below in used[order + 1 : order + 2])
        if name in QUESTION_NAMES and (spreadsheet or set_apart):
            above = [cells[each] for each in used[:order]]
            if not request.column and (order > (3 if spreadsheet else 1) or any(map(_reads_as_question, above))):
                raise _questions_above(request, cells[index], f"{unit} {head[index][0]}", above[0])
            return index
    if len(used) > 1 and not request.needed and _may_be_heading(cells, used, spreadsheet):
        first = cells[used[0]].strip()
        raise InputError(
            f"{request.name} starts with {first!r}, which could be a heading or a question. If it is a heading, "
            f"give --column {first!r} or use it in --template. If not, put a line that says question above it."
        )
    return None


def _reads_as_question(text: str) -> bool:
    text = text.strip()
    return asks(text) or _TASK.match(text) is not None or text.endswith("。") or (" " in text and text[-1] in ".!")


def _questions_above(request: Request, heading: str, place: str, first: str) -> InputError:
    """What stands above a header is left out as a title, so it must not be something that was meant to be asked."""
    return InputError(
        f"{request.name}, {place}: {heading.strip()!r} looks like a heading, but there seem to be questions above it, "
        f"such as {first.strip()[:60]!r}. To ask them too, move the heading to the top. To leave them out, give "
        f"--column {heading.strip()!r}."
    )


def supplied_header(rows: Sequence[Sequence[str]], request: Request) -> list[str] | None:
    """Names for the columns if the first of these rows is data, and None if it is a header."""
    first, *below = (row for row in rows if filled(row))
    if not QUESTION_NAMES.isdisjoint(map(fold, first)):
        return None
    names = unique_names([""] * len(first))
    serials = [row[0].strip() for row in (first, *below[:2])]
    numbered = len(serials) > 1 and serials == ["1", "2", "3"][: len(serials)]
    asking = []
    for position, cell in enumerate(first):
        # A survey's header is made of questions too, but the cells below it are answers.
        alike = asks if asks(cell) and not numbered else _reads_as_question
        if alike(cell) and 2 * sum(alike(row[position]) for row in below if position < len(row)) >= len(below):
            asking.append(position)
    by_number = any(name in request.needed and cell.strip() for name, cell in zip(map(fold, names), first, strict=True))
    if not (numbered or asking or (by_number and not request.is_named_in(first))):
        return None
    if numbered and asking == [1] and len(first) == 2 and not request.needed:
        return ["id", TEXT_COLUMN]
    # Whoever names a column by its first cell means that column, first cell included.
    return [cell if fold(cell) in request.needed else name for cell, name in zip(first, names, strict=True)]


def _may_be_heading(cells: Sequence[str], used: Sequence[int], spreadsheet: bool) -> bool:
    first, rest = cells[used[0]].strip(), used[1:]
    if fold(first) in _ENTITIES:
        return True
    if asks(first) or first.endswith((".", "!", "。")) or sum(asks(cells[index]) for index in rest) < 0.8 * len(rest):
        return False
    words = len(first.split())
    set_apart = len(rest) > 1 and rest[0] > used[0] + 1 and rest[1] == rest[0] + 1
    label = spreadsheet and words <= 2 and len(first) <= 30 and len(rest) > 1
    return label or (words <= 6 and (set_apart or _TITLE.search(first) is not None))
