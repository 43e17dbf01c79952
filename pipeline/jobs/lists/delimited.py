"""Text that may be a table. The header decides the delimiter; a row that does not fit it is never cut in silence."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from pipeline.core.errors import InputError
from pipeline.jobs.lists import limits
from pipeline.jobs.lists.columns import PLURALS, candidates, find, fold, unique_names
from pipeline.jobs.lists.lines import COMMENT, read_lines
from pipeline.jobs.lists.table import (
    HEAD_ROWS,
    QUESTION_MARKS,
    Records,
    Request,
    Table,
    all_labels,
    asks,
    check_above,
    filled,
    header_index,
    is_title,
    likely_header,
    supplied_header,
)

_DELIMITERS = "\t,;|"
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n?', re.IGNORECASE)
# A sentence has a space after its commas, except in 1,000 and in Chinese or Japanese. Word puts a tab after `1.`.
_PUNCTUATION = re.compile(r"[,;|] |(?<=\d),(?=\d{3}\b(?!,\D))|^ *(?:\d+[.)]|[-•*])?\t")
_CJK_COMMA = re.compile(r"(?<=[\u3000-\u9fff])[,;]")
_SENTENCE = re.compile(r", (?:and|or|but) |[.!]\s*$")


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]
    # How many lines come before the first row of data.
    skip: int

    @property
    def spaced(self) -> bool:
        """Typed as `id, question`."""
        return len(self.header) > 1 and all(name[:1] == " " for name in self.header[1:])


class _Head(NamedTuple):
    """The first rows as one delimiter splits them, and the line on which each ends."""

    delimiter: str
    rows: list[list[str]]
    ends: list[int]

    def layout(self, index: int, request: Request) -> _Layout:
        """The table that starts at this row."""
        if names := supplied_header(self.rows[index:], request):
            return _Layout(self.delimiter, names, self.ends[index - 1] if index else 0)
        check_above(self.rows, index, request, f"line {self.ends[index]}")
        return _Layout(self.delimiter, self.rows[index], self.ends[index])


def read_text(text: Iterator[str], request: Request, *, spreadsheet: bool) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE))
    lines = list(islice(text, 5 * HEAD_ROWS))
    delimiters = _DELIMITERS
    if lines and (sep := _SEP_LINE.fullmatch(lines[0])):
        delimiters, lines[0] = sep[1], "\n"
    heads = [_split(lines, delimiter) for delimiter in delimiters]
    layout = _named_layout(heads, lines, request) or _unnamed_layout(heads, lines, request, spreadsheet)
    if layout is None:
        return read_lines(chain(lines, text), 1, request, spreadsheet=spreadsheet)
    body = _Body(layout, lines[layout.skip :], request)
    return Table(body.names, body.records(chain(lines[layout.skip :], text)), only=body.only)


def _split(lines: list[str], delimiter: str) -> _Head:
    reader = csv.reader(lines, delimiter=delimiter)
    head = _Head(delimiter, [], [])
    try:
        for row in islice(reader, HEAD_ROWS):
            head.rows.append([re.sub(r'^ +"(.*)" *$', r" \1", cell) for cell in row])
            head.ends.append(reader.line_num)
    except csv.Error:
        pass  # An oversized cell: the rows before it decide, and the full reading names its line.
    return head


def _separates(delimiter: str, line: str) -> bool:
    """Whether the line uses the delimiter in a way that a sentence would not."""
    rest = _PUNCTUATION.sub("", line.rstrip())
    return delimiter in (_CJK_COMMA.sub("", rest) if asks(line) else rest)


def _named_layout(heads: list[_Head], lines: list[str], request: Request) -> _Layout | None:
    """The table whose header has the wanted column."""
    found = []
    for head in heads:
        index = header_index(head.rows, request)
        if index is None or len(header := head.rows[index]) < 2:
            continue
        line = lines[head.ends[index] - 1]
        below = [row for row in head.rows[index + 1 :] if filled(row)]
        fitting = sum(len(row) >= len(header) for row in below)
        # `Is a prompt, query, or question best?` is a sentence, though one of its parts names a column.
        sentence = _SENTENCE.search(line) or not all_labels(header) or any(map(asks, lines[: head.ends[index]]))
        fits = fitting > len(below) / 2 or (index == 0 and _short_labels(header))
        if head.delimiter == "\t" or _separates(head.delimiter, line) or (fits and not sentence):
            found.append((-fitting, head.layout(index, request)))
    return min(found)[1] if found else None


def _unnamed_layout(heads: list[_Head], lines: list[str], request: Request, spreadsheet: bool) -> _Layout | None:
    """A table without the wanted column, which must not pass for a list of one question a line."""
    for head in heads:
        used = [i for i, row in enumerate(head.rows) if filled(row) and not COMMENT.match(row[0])]
        if not used:
            continue
        rows = [head.rows[index] for index in used]
        heading = len(rows[0]) == 1 and request.is_named_in(rows[0])
        if heading and not (fold(rows[0][0]) in PLURALS and is_title(rows[0], rows[1:])):
            continue
        wide = [i for i in used if len(head.rows[i]) > 1 and _separates(head.delimiter, lines[head.ends[i] - 1])]
        alike = max(Counter(len(head.rows[index]) for index in wide).values(), default=0)
        even = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
        typed = spreadsheet and even and len(rows) > 2 and not request.template and _short_labels(rows[0])
        if not typed and (alike <= len(rows) / 2 or (len(rows) == 1 and asks(lines[head.ends[used[0]] - 1]))):
            continue
        columns = {position for row in rows for position, cell in enumerate(row) if cell.strip()}
        if len(columns) == 1 and not request.needed:
            # A spreadsheet pads a single column with the empty ones beside it.
            return _Layout(head.delimiter, [""] * columns.pop() + ["question"], 0)
        return head.layout(used[likely_header(rows)], request)
    return None


def _short_labels(row: list[str]) -> bool:
    return all(len(cell.split()) <= 2 and not asks(cell) for cell in row)


def _extent(row: list[str]) -> int:
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=1)


class _Body:
    """The rows under a header."""

    def __init__(self, layout: _Layout, first_lines: list[str], request: Request) -> None:
        self.layout, self.source, self.spaced = layout, request.name, layout.spaced
        sep = layout.delimiter
        # Spreadsheets pad rows with empty cells; those that are empty all the way down are no columns.
        named = _extent(layout.header)
        rows = [row[: _extent(row)] for row in _split(first_lines, sep).rows]
        used = max((len(row) for row in rows if _separates(sep, sep.join(row[named - 1 :]))), default=named)
        self.names = unique_names(layout.header[: max(named, used)])
        self.only = self.names[named - 1] if filled(layout.header) == 1 else None
        chosen = [find(request.column, self.names)] if request.column else candidates(self.names)
        self.question = self.names.index(chosen[0]) if chosen and chosen[0] else None
        self.last_line = ""

    def records(self, lines: Iterable[str]) -> Records:
        layout, names, width = self.layout, self.names, len(self.names)
        reader = csv.reader(self._noting(lines), delimiter=layout.delimiter, strict=True, skipinitialspace=self.spaced)
        question = self.question
        end = layout.skip
        while True:
            try:
                for row in reader:
                    line, end = end + 1, layout.skip + reader.line_num
                    if len(row) != width:
                        yield line, self._uneven(row, line)
                        continue
                    if question is not None and (end > line or not row[question].endswith(QUESTION_MARKS)):
                        self._check_question(row, question, line)
                    yield line, dict(zip(names, row, strict=True))
                return
            except csv.Error as error:
                line, end = end + 1, layout.skip + reader.line_num
                if end > line or self.last_line.count('"') % 2 or "expected after" not in str(error):
                    raise self._unclosed(line) from error
                yield line, self._uneven(self._split_typed(self.last_line), line)

    def _noting(self, lines: Iterable[str]) -> Iterator[str]:
        for self.last_line in lines:
            yield self.last_line

    def _split_typed(self, line: str) -> list[str]:
        """A line such as `7,"Jaws" is by whom?`, where quotes that do not wrap a whole cell are text."""
        sep = re.escape(self.layout.delimiter)
        cells = re.findall(
            rf'(?:"((?:[^"]|"")*+)" *|((?:"[^"]*")?[^{sep}]*)){sep}', line.rstrip("\n") + self.layout.delimiter
        )
        return [bare or quoted.replace('""', '"') for quoted, bare in cells]

    def _uneven(self, row: list[str], line: int) -> dict[str, str]:
        names, width, delimiter = self.names, len(self.names), self.layout.delimiter
        if len(row) == 1 and COMMENT.match(row[0]):
            row = []
        while len(row) > width and not row[-1].strip():
            row.pop()
        if len(row) > width:
            rest = delimiter.join(row[width - 1 :])
            # Only an id, which holds no comma, may stand before a question that is put together again.
            last = self.question == width - 1 and all(fold(name) == "id" for name in names[:-1])
            if last and delimiter != "\t" and not _separates(delimiter, rest) and not asks(row[width - 1]):
                row[width - 1 :] = [rest]
            elif len(row) <= len(self.layout.header):
                names = unique_names(self.layout.header)[: len(row)]
            else:
                raise InputError(
                    f"{self.source}, line {line}, has {len(row)} cells, but the header has {width}. "
                    f'Put "double quotes" around a cell that holds {delimiter!r}, or name the extra column.'
                )
        row += [""] * (len(names) - len(row))
        if self.question is not None:
            self._check_question(row, self.question, line)
        return dict(zip(names, row, strict=True))

    def _check_question(self, row: list[str], index: int, line: int) -> None:
        """Refuse a row that parses, but only because a stray quote or comma happened to fit."""
        question, delimiter = row[index], self.layout.delimiter
        if "\n" in question and index and row[0].isdecimal() and len(row[0]) < 19:
            following = str(int(row[0]) + 1).zfill(len(row[0]))
            if f"\n{following}{delimiter}" in question:
                raise self._unclosed(line)
        if index + 1 < len(row) and (self.spaced or row[index + 1][:1] == " ") and delimiter != "\t":
            tail = [cell for cell in row[index + 1 :] if self.spaced or cell[:1] == " "]
            if question and not asks(question) and any(map(asks, tail)) and f'{question}"' not in self.last_line:
                raise InputError(
                    f"{self.source}, line {line}: a {delimiter!r} seems to cut the question after {question[-40:]!r}. "
                    'Put "double quotes" around the question.'
                )

    def _unclosed(self, line: int) -> InputError:
        return InputError(
            f'{self.source}, line {line}: a cell opens with a " that does not close it, and would swallow the rows '
            'below. Close or remove the quote; inside a quoted cell, write a quote as "".'
        )
