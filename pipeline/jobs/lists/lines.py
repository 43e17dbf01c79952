"""Lists of one column: a line is a question, whatever commas and quotes it holds."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from pipeline.core.text import tidy
from pipeline.jobs.lists import limits
from pipeline.jobs.lists.columns import TEXT_COLUMN
from pipeline.jobs.lists.table import HEAD_ROWS, Request, Table, asks, heading_index

# `#1 song?`, `#MeToo` and `# of moons?` are questions.
COMMENT = re.compile(r"\s*(?:#+(?:$|\s(?!of\b))|```\w*\s*$)")
_INSIDE = r'(?:[^"]++|"")*+'
_OPEN = re.compile(_INSIDE)
_CLOSED = re.compile(_INSIDE + r'"\s*')


def read_lines(lines: Iterable[str], start: int, request: Request, *, spreadsheet: bool) -> Table:
    cells = _cells(enumerate(lines, start), spreadsheet)
    head = list(islice(cells, HEAD_ROWS))
    index = heading_index(head, request, "line", spreadsheet=spreadsheet)
    name = TEXT_COLUMN if index is None else tidy(head[index][1])
    body = chain(head if index is None else head[index + 1 :], cells)
    return Table([name], ((line, {name: cell}) for line, cell in body), only=name)


def _cells(lines: Iterator[tuple[int, str]], spreadsheet: bool) -> Iterator[tuple[int, str]]:
    ahead: deque[tuple[int, str]] = deque()
    while entry := ahead.popleft() if ahead else next(lines, None):
        number, line = entry
        line = line.removesuffix("\n")
        if line[:1] == '"':
            if _CLOSED.fullmatch(line, 1):
                line = _unquote(line)
            elif _OPEN.fullmatch(line, 1) and (spreadsheet or not asks(line)):
                line = _several_lines(line, lines, ahead)
        elif ("#" in line or "`" in line) and COMMENT.match(line):
            line = ""
        yield number, line


def _several_lines(first: str, lines: Iterator[tuple[int, str]], ahead: deque[tuple[int, str]]) -> str:
    """The cell that a quote opens, if a later line closes it as a spreadsheet would; else just the first line."""
    size = 0
    for number, line in chain(list(ahead), lines):
        if not ahead or number > ahead[-1][0]:
            ahead.append((number, line))
        size += len(line)
        if not _OPEN.fullmatch(line) or size > limits.MAX_QUESTION:
            if not _CLOSED.fullmatch(line):
                break
            rest = [ahead.popleft()[1] for _ in range(number - ahead[0][0] + 1)]
            return _unquote(first + "\n" + "".join(rest))
    return first


def _unquote(cell: str) -> str:
    return cell.rstrip()[1:-1].replace('""', '"')
