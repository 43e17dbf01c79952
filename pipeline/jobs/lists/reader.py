"""A list becomes rows. Nothing is kept from one row to the next, and a row with data but no question is counted."""

import io
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.text import counted, tidy
from pipeline.jobs.lists import limits
from pipeline.jobs.lists.columns import TEXT_COLUMN, find, fold, listing, question_column
from pipeline.jobs.lists.decoding import open_text, survey
from pipeline.jobs.lists.delimited import read_text
from pipeline.jobs.lists.table import Request, Table, asks
from pipeline.jobs.lists.template import Template
from pipeline.jobs.lists.values import as_text, plain

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DOCUMENT_MARKS = (b"%PDF-", b"{\\rtf", b"<?xml", b"<!doctype html", b"<html")
# After any comments: a lower-case key with a list or keys under it, or a list whose entries have keys.
_YAML = re.compile(
    r"""(?:(?:[ ]*\#.*|---|```\w*|[a-z_]+:[ ]\S.*|[ ]*)\n)*+
    (?:[a-z_-]+:[ ]*\n\s*(?:[ ]-[ ]|-[ ]["']|[ -][ ]?[\w-]+:\s) | -[ ][\w-]+:[ ].*\n(?:[ ]+|-[ ])[a-z_]+:\s)""",
    re.VERBOSE,
)
# Rules drawn across a list, and the errors that a spreadsheet's formulas leave.
_FILLER = re.compile(r"[-=_*:| ]+|#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!)")
_SERIAL = re.compile(r"[Qq#]? ?\d+[.)]?")


class Row(NamedTuple):
    """One question. `line` counts from 1, in the list's `unit`; `cells` holds every column, JSON-encodable."""

    line: int
    id: str | None
    question: str
    cells: dict[str, Any]


class QuestionList:
    """A list's rows, streamed, as often as it is iterated. The attributes are valid once iteration has begun."""

    def __init__(self, source: Any, request: Request, encoding: str | None, sheet: str | None) -> None:
        self.name = request.name
        self.question_column: str | None = None
        self.id_column: str | None = None
        self.skipped = 0
        self.first_skipped: int | None = None
        # The template's columns that were empty in some skipped row.
        self._holes: dict[str, None] = {}
        self._places: list[str] = []
        # What Row.line counts: "line", "row" (a sheet, Parquet) or "entry" (a JSON array).
        self.unit = "line"
        # How a text file was decoded. Any but a `utf-` one is a guess, unless the user gave it.
        self.encoding: str | None = None
        self._source, self._request, self._encoding, self._sheet = source, request, encoding, sheet
        self._copy: IO[bytes] | None = None

    def __iter__(self) -> Iterator[Row]:
        self.skipped, self.first_skipped = 0, None
        if not isinstance(self._source, Path):
            from pipeline.jobs.lists.arrow import read_arrow

            yield from self._rows(read_arrow(self._source, self.name))
            return
        try:
            with ExitStack() as stack:
                yield from self._rows(self._table(stack.enter_context(self._open()), stack))
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or error}. Check the path.") from error

    def notes(self) -> Iterator[str]:
        """What the user should know about how the list was read."""
        if self.skipped:
            cause = f"an empty {self._hole_names()}" if self._holes else "no question"
            where = f"the first is {self.unit} {self.first_skipped}"
            yield f"{self.name}: left out {counted(self.skipped, 'row')} with {cause} ({where})."
        if self.encoding and not self.encoding.startswith("utf-") and not self._encoding:
            yield f"{self.name} was read as {self.encoding}. If that is wrong, use --encoding."

    def _hole_names(self) -> str:
        return " or ".join(map(repr, self._holes))

    def _open(self) -> IO[bytes]:
        path: Path = self._source
        if self._copy is None:
            if path == Path("-"):
                if sys.stdin is None or sys.stdin.isatty():
                    raise InputError("Nothing is piped to standard input. Pipe a list in, or name a file.")
                self._copy = self._keep(sys.stdin.buffer)
            elif path.is_dir():
                raise InputError(f"{self.name} is a folder. Name the file in it that holds the questions.")
            elif path.is_fifo():
                with path.open("rb") as pipe:
                    self._copy = self._keep(pipe)
            else:
                return path.open("rb")
        return os.fdopen(os.dup(self._copy.fileno()), "rb")

    def _keep(self, pipe: IO[bytes]) -> IO[bytes]:
        """A pipe can be read only once, and a list is checked before it is used."""
        copy = tempfile.TemporaryFile()  # noqa: SIM115  (closed with this list)
        weakref.finalize(self, copy.close)
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        return copy

    def _table(self, file: IO[bytes], stack: ExitStack) -> Table:
        """Content decides the format, since standard input has no name and files are often misnamed."""
        file.seek(0)
        start = file.read(16)
        if start.startswith(_WORKBOOK_MARKS):
            from pipeline.jobs.lists.workbooks import read_workbook

            return read_workbook(file, self._request, self._sheet)
        if self._sheet is not None:
            raise InputError(f"{self.name} is not a workbook, so it has no sheets. Leave out --sheet.")
        if start.startswith(b"PAR1\x15"):
            from pipeline.jobs.lists.arrow import read_parquet

            return read_parquet(file, self.name)
        if start.startswith(_DOCUMENT_MARKS[:2]) or start.lower().startswith(_DOCUMENT_MARKS[2:]):
            raise InputError(f"{self.name} is a PDF, RTF, HTML or XML document. Save it as plain text or CSV.")
        text = stack.enter_context(open_text(file, self.name, self._encoding))
        self.encoding = text.encoding.removesuffix("-sig")
        return self._text_table(text)

    def _text_table(self, text: io.TextIOWrapper) -> Table:
        from pipeline.jobs.lists.documents import OPENING, read_json

        longest = survey(text, self.name)
        opening = text.read(limits.MAX_QUESTION)
        text.seek(0)
        if not opening:
            raise self._empty()
        suffix = self._source.suffix.lower()
        if suffix in (".json", ".jsonl", ".ndjson") or OPENING.match(opening):
            return read_json(text, self._request)
        if suffix in (".yaml", ".yml") or _YAML.match(opening):
            raise InputError(f"{self.name} is YAML, which Citewell does not read. Save it as JSON, CSV or plain text.")
        if longest > limits.MAX_LINE:
            raise InputError(f"{self.name} has a line of over {limits.MAX_LINE:,} characters. Put one row on a line.")
        return read_text(text, self._request, spreadsheet=suffix in (".csv", ".tsv"))

    def _renderer(self, table: Table) -> Callable[[Mapping[str, Any]], str] | None:
        """Settle the columns; with a template, return the function that fills it."""
        column, template, names = self._request.column, self._request.template, table.names
        self.unit, self.id_column = table.unit, find("id", names)

        def chosen() -> str:
            return table.only if table.only and column is None else question_column(self.name, names, column)

        if template is None:
            self.question_column = chosen()
            return None
        # `{question}` is the question, whatever the list calls it.
        means_question = any(fold(name) == TEXT_COLUMN for name in template.names)
        if column is not None and not means_question:
            raise InputError("--column has no effect unless --template uses {question}. Leave one of them out.")
        if not means_question or (column is None and find(TEXT_COLUMN, names)):
            self._places = template.columns(names, self.name)
        else:
            own = chosen()
            found = template.columns([*names, TEXT_COLUMN], self.name)
            self._places = [own if fold(name) == TEXT_COLUMN else name for name in found]
        return template.bind(self._places)

    def _rows(self, table: Table) -> Iterator[Row]:
        if not table.names:
            raise self._empty()
        render = self._renderer(table)
        key, id_key = self.question_column or "", self.id_column or "id"
        heading = render({name: name for name in table.names}) if render else key
        heading, longest = tidy(heading), limits.MAX_QUESTION
        found = False
        for line, cells in table.records:
            value = render(cells) if render else cells.get(key)
            question = tidy(value if type(value) is str else self._scalar(value, line))
            if not question or (question[0] in "-=_*:#" and _FILLER.fullmatch(question)):
                if any(tidy(as_text(cell)) for cell in cells.values()):
                    self.skipped += 1
                    self.first_skipped = self.first_skipped or line
                    self._holes |= {name: None for name in self._places if not as_text(cells.get(name)).strip()}
                continue
            if question == heading and _repeats_header(cells):
                continue
            if len(question) > longest:
                raise InputError(
                    f"{self.name}, {self.unit} {line}: the question has {len(question):,} characters, "
                    f"and the limit is {longest:,}. Shorten it."
                )
            own_id = cells.get(id_key)
            if own_id is not None:
                own_id = tidy(own_id if type(own_id) is str else as_text(own_id)) or None
            if not found:
                self._refuse_numbering(question, cells)
                found = True
            yield Row(line, own_id, question, cells)
        if not found:
            raise self._empty()

    def _refuse_numbering(self, question: str, cells: dict[str, Any]) -> None:
        """A column named Question may hold just the number of the question beside it."""
        guessed = self.question_column is not None and self._request.column is None
        if guessed and _SERIAL.fullmatch(question) and any(asks(as_text(cell)) for cell in cells.values()):
            raise InputError(
                f"{self.name}: column {self.question_column!r} seems to number the questions (its first is "
                f"{question!r}). The columns are {listing(list(cells))}. Choose one with --column."
            )

    def _scalar(self, value: Any, line: int) -> str:
        if isinstance(value, list | dict):
            raise InputError(
                f"{self.name}, {self.unit} {line}: {self.question_column!r} holds a list or an object, not text. "
                "Put one question there, or choose another column with --column."
            )
        return as_text(value)

    def _empty(self) -> InputError:
        if self.skipped:
            where = self._hole_names() or repr(self.question_column)
            return InputError(
                f"{self.name} has no questions: column {where} is empty in every row. Check --column or --template."
            )
        return InputError(f"{self.name} has no questions. Put one on each line or row.")


def _repeats_header(cells: dict[str, Any]) -> bool:
    """Joined files and printed pages repeat their header."""
    return all(tidy(as_text(cell)) in ("", name) for name, cell in cells.items())


def read_list(
    source: Any,
    *,
    column: str | None = None,
    template: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> QuestionList:
    """The list at a Path (`-` is standard input), or in an Arrow table. Iterating it may raise InputError."""
    name = "The table"
    if isinstance(source, Path):
        name = "Standard input" if source == Path("-") else plain(str(source))
    request = Request(name, column, None if template is None else Template(plain(template)))
    return QuestionList(source, request, encoding, sheet)
