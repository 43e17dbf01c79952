"""Excel and OpenDocument workbooks. One sheet is read, and never a guess between two that hold questions."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pipeline.core.errors import InputError
from pipeline.jobs.lists import limits
from pipeline.jobs.lists.columns import TEXT_COLUMN, find, fold, listing, unique_names
from pipeline.jobs.lists.table import (
    HEAD_ROWS,
    Records,
    Request,
    Table,
    check_above,
    filled,
    header_index,
    heading_index,
    likely_header,
    supplied_header,
)
from pipeline.jobs.lists.values import as_text, plain

_NOTES = re.compile(r"\W*(notes?|read ?me|about|info|instructions?|legend|cover|help|(data )?dictionary)\W*", re.I)
_Rows = Iterator[tuple[int, list[Any]]]


class _Sheet(NamedTuple):
    name: str
    head: list[tuple[int, list[Any]]]
    texts: list[list[str]]
    rest: _Rows


def read_workbook(file: IO[bytes], request: Request, sheet: str | None) -> Table:
    limits.check_whole(request.name, file.seek(0, 2))
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = [
            _open(book.get_sheet_by_name(name, load_merged_cells=False)) for name in _sheet_names(book, request, sheet)
        ]
    except CalamineError as error:
        raise InputError(
            f"{request.name} cannot be read as a workbook ({error}). "
            "Save it again as .xlsx, without a password, or as .csv."
        ) from error
    sheets = [found for found in sheets if found.head]
    if not sheets:
        return Table([], iter(()))
    named = [found for found in sheets if header_index(found.texts, request) is not None]
    # A notes sheet that explains the columns names them too, so it never wins by that alone.
    named = _without_notes(named) or (sheets if named else _without_notes(sheets) or sheets)
    if len(named) > 1:
        raise InputError(
            f"{request.name}: the questions could be on any of the sheets {listing([s.name for s in named])}. "
            "Choose one with --sheet."
        )
    table = _table(named[0], request)
    if request.template is None:
        return table
    return table._replace(records=_unmerged(table, book, named[0].name, request))


def _without_notes(sheets: list[_Sheet]) -> list[_Sheet]:
    return [sheet for sheet in sheets if not _NOTES.fullmatch(sheet.name)]


def _unmerged(table: Table, book: CalamineWorkbook, name: str, request: Request) -> Records:
    """A cell merged over several rows fills the template in each, though only the first row stores it."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        ranges, left = sheet.merged_cell_ranges, (sheet.start or (0, 0))[1]
    except CalamineError:
        ranges, left = [], 0  # OpenDocument does not give its ranges.
    starts = {(top + 1, column - left): bottom + 1 for (top, column), (bottom, _) in ranges}
    used = [(position, key) for position, key in enumerate(table.names) if fold(key) in request.needed - {"id"}]
    carried: dict[str, tuple[int, Any]] = {}
    for number, cells in table.records:
        for position, key in used:
            if (number, position) in starts:
                carried[key] = starts[number, position], cells[key]
            elif key in carried and number <= carried[key][0]:
                cells[key] = carried[key][1]
        yield number, cells


def _sheet_names(book: CalamineWorkbook, request: Request, sheet: str | None) -> list[str]:
    sheets = [found for found in book.sheets_metadata if found.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [found.name for found in sheets if found.visible == SheetVisibleEnum.Visible]
    names = [found.name for found in sheets]
    if (name := find(sheet, names)) is None:
        raise InputError(f"{request.name} has no sheet {sheet!r}. Give --sheet one of {listing(names)}.")
    return [name]


def _open(sheet: CalamineSheet) -> _Sheet:
    # iter_rows starts at the sheet's first row, but at its first used column.
    cells = sheet.iter_rows() if sheet.start else iter(())
    rows: _Rows = ((number, [_value(cell) for cell in row]) for number, row in enumerate(cells, 1))
    first = next((entry for entry in rows if any(as_text(cell).strip() for cell in entry[1])), None)
    head = [first, *islice(rows, HEAD_ROWS)] if first else []
    return _Sheet(sheet.name, head, [[as_text(cell) for cell in row] for _, row in head], rows)


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell
    # A workbook stores every number as a float.
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18 else plain(cell)


def _table(sheet: _Sheet, request: Request) -> Table:
    texts = sheet.texts
    used = {position for row in texts for position, cell in enumerate(row) if cell.strip()}
    if len(used) == 1:
        position = used.pop()
        index = heading_index(
            [(number, as_text(row[position])) for number, row in sheet.head], request, "row", spreadsheet=True
        )
        header = [""] * len(texts[0])
        header[position] = TEXT_COLUMN if index is None else texts[index][position]
    else:
        index = header_index(texts, request)
        if index is None:
            index = likely_header(texts)
        if supplied := supplied_header(texts[index:], request):
            header, index = supplied, index - 1
        else:
            check_above(texts, index, request, f"row {sheet.head[index][0]}")
            header = texts[index]
    names = unique_names(header)
    only = next(n for n, own in zip(names, header, strict=True) if own.strip()) if filled(header) == 1 else None
    rows = chain(sheet.head if index is None else sheet.head[index + 1 :], sheet.rest)
    return Table(names, ((number, dict(zip(names, row, strict=True))) for number, row in rows), "row", only)
