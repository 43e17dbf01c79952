"""Writes the export as an Excel workbook. Text is never a formula, and none of Excel's limits cuts it."""

import logging
import re
from contextlib import suppress
from datetime import date, datetime, time
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pipeline.core.errors import InputError
from pipeline.jobs.lists.values import as_text
from pipeline.outputs.citing import web_address
from pipeline.outputs.export.columns import ISO_DATE, Column
from pipeline.outputs.export.rows import Rows

log = logging.getLogger("citewell")

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL = 32_767
EXCEL_LINKS = 65_530
EXCEL_ADDRESS = 2079
CONTINUED = " [… the rest is on the sheet Continued]"

_ISO_DATE = re.compile(ISO_DATE)
# Excel has no dates before 1900, and takes that year for a leap year.
_FIRST_DAY = date(1900, 3, 1)
_TINT = "#FFF2CC"


class Cell(NamedTuple):
    value: Any
    link: str | None = None
    doubtful: bool = False


def write_xlsx(path: Path, rows: Rows) -> None:
    import xlsxwriter

    columns = rows.columns
    if len(columns) > EXCEL_COLUMNS:
        raise InputError(f"Excel holds {EXCEL_COLUMNS:,} columns, and the export has {len(columns):,}. Export to .csv.")
    book = _Book(xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}))
    answers = _Sheets(book, "Answers", [column.name for column in columns])
    # A cell holds one link, so a sheet of its own gives a link for every source, if Excel can hold that many.
    sources = None
    if 0 < rows.count("chunk_count") <= EXCEL_LINKS:
        sources = _Sheets(book, "Sources", ["row", "question", "number", "domain", "title", "cited", "url"])
    all_sources = max(number for number, column in enumerate(columns) if column.kind == "sources")
    width = len(columns)
    values = [getattr(column, part) for part in ("text", "typed", "doubt") for column in columns]
    for *row, cells, question in rows.tuples([*values, "a.cells", "a.question"]):
        own = msgspec.json.decode(cells)
        line = [_cell(column, own, *row[number::width]) for number, column in enumerate(columns)]
        if sources and (found := row[width + all_sources]):
            # Excel counts rows from 1, so the row that is written next has the number `row + 2`.
            line[all_sources] = Cell(row[all_sources], f"internal:Sources!A{sources.row + 2}")
            for each in found:
                facts = (answers.row + 2, question, *(each[name] for name in ("number", "domain", "title", "cited")))
                sources.add([*map(Cell, facts), Cell(each["url"], web_address(each["url"]))])
        answers.add(line)
    if answers.unlinked:
        log.warning("Excel holds %s links on a sheet, so later sources are plain text.", f"{EXCEL_LINKS:,}")
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _cell(column: Column, own: dict[str, Any], text: str | None, typed: Any, doubtful: bool) -> Cell:
    if column.kind == "sources":
        first = next((each for each in typed if each["cited"]), typed[0] if typed else None)
        return Cell(text, first and web_address(first["url"]))
    value = own.get(column.name) if column.kind == "cell" else typed if isinstance(typed, int | float) else text
    if column.dates and isinstance(value, str) and _ISO_DATE.fullmatch(value):
        with suppress(ValueError):
            if (moment := datetime.fromisoformat(value)).date() >= _FIRST_DAY:
                value = moment
    return Cell(value, doubtful=doubtful)


def _pieces(text: str) -> list[str]:
    """Text that fits a cell, or pieces that do. Excel counts a character beyond U+FFFF as two."""
    if len(text) <= EXCEL_CELL // 2 or len(text.encode("utf-16-le")) <= 2 * EXCEL_CELL:
        return [text]
    size = (EXCEL_CELL - len(CONTINUED)) // (1 if max(text) <= "\uffff" else 2)
    return [text[start : start + size] for start in range(0, len(text), size)]


class _Book:
    """What the sheets share: the styles, and the sheet on which long text goes on."""

    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self.bold = workbook.add_format({"bold": True})
        self.sheets: list[_Sheets] = []
        self._styles: dict[tuple[str, bool], Any] = {}
        self._continued: _Sheets | None = None

    def style(self, shape: str, doubtful: bool) -> Any:
        """`shape` is a number format."""
        if (shape, doubtful) not in self._styles:
            tint = {"bg_color": _TINT} if doubtful else {}
            self._styles[shape, doubtful] = self.workbook.add_format({"num_format": shape, **tint})
        return self._styles[shape, doubtful]

    def go_on(self, sheet: str, row: int, column: int, rest: list[str]) -> None:
        from xlsxwriter.utility import xl_rowcol_to_cell

        self._continued = self._continued or _Sheets(self, "Continued", ["sheet", "cell", "part", "text"])
        for part, piece in enumerate(rest, 2):
            self._continued.add([Cell(sheet), Cell(xl_rowcol_to_cell(row, column)), Cell(part), Cell(piece)])

    def close(self) -> None:
        for each in self.sheets:
            each.finish()
        self.workbook.close()


class _Sheets:
    """Rows under a header, going on to another sheet when one is full."""

    def __init__(self, book: _Book, name: str, header: list[str]) -> None:
        self._book, self._header = book, header
        self._names = (name if number == 1 else f"{name} {number}" for number in count(1))
        self._links = 0
        self.unlinked = False
        """Whether a link was left out because there were too many."""
        book.sheets.append(self)
        self._start()

    def _start(self) -> None:
        self._sheet, self.row = self._book.workbook.add_worksheet(next(self._names)), -1
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_row(0, None, self._book.bold)
        for column, name in enumerate(self._header):
            wide = re.search("question|prompt|query|answer|^sources|text|url", name, re.IGNORECASE) and "id" not in name
            self._sheet.set_column(column, column, 60 if wide else min(max(len(name) + 4, 20), 40))
        self.add(list(map(Cell, self._header)))

    def finish(self) -> None:
        self._sheet.autofilter(0, 0, self.row, len(self._header) - 1)

    def add(self, cells: list[Cell]) -> None:
        if self.row + 1 == EXCEL_ROWS:
            self.finish()
            self._start()
        self.row += 1
        for column, cell in enumerate(cells):
            self._write(column, cell)

    def _write(self, column: int, cell: Cell) -> None:
        sheet, value, shape = self._sheet, cell.value, "General"
        if isinstance(value, datetime):
            shape = "yyyy-mm-dd" if value.time() == time() else "yyyy-mm-dd hh:mm:ss"
        elif type(value) in (int, float) and 10**11 <= abs(value) < 10**15:
            shape = "0"
        style = self._book.style(shape, cell.doubtful) if cell.doubtful or shape != "General" else None
        # Excel keeps 15 digits of a number, so a longer one is written as text.
        if isinstance(value, float | datetime) or (isinstance(value, int) and abs(value) < 10**15):
            sheet.write(self.row, column, value, style)
            return
        text, *rest = _pieces(as_text(value))
        if rest:
            text += CONTINUED
            self._book.go_on(sheet.name, self.row, column, rest)
        if not text:
            sheet.write_blank(self.row, column, None, style)
        elif text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would copy such text into the sheet as XML. Given in fragments, it is escaped.
            sheet.write_rich_string(self.row, column, text[0], text[1], text[2:], *([style] if style else []))
        elif cell.link and len(cell.link) <= EXCEL_ADDRESS and self._has_room_for_link():
            # XlsxWriter keeps each link's text in memory until the end, so the long text is written over a short one.
            sheet.write_url(self.row, column, cell.link, string="source")
            sheet.write_string(self.row, column, text, self._book.workbook.get_default_url_format())
        else:
            sheet.write_string(self.row, column, text, style)

    def _has_room_for_link(self) -> bool:
        self._links += 1
        self.unlinked = self._links > EXCEL_LINKS
        return not self.unlinked
