"""A run as the user's own rows with the answers beside them. Their columns stay theirs, and text stays text."""

import csv
import logging
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.settings import Engine
from pipeline.core.text import defused, tidy
from pipeline.jobs.lists.columns import fold
from pipeline.jobs.lists.values import as_text
from pipeline.outputs.views import add_views
from pipeline.store.layout import Store, at_home, sync
from pipeline.store.summary import Summary
from pipeline.store.tables import TABLES

if TYPE_CHECKING:
    import duckdb

log = logging.getLogger("citewell")

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL = 32_767
CONTINUED = " [… the rest is on the sheet Continued]"

_BATCH = 500
_COPIED = ("section", "provider", "model", "repeat", "answer", "status", "truncated", "error_kind", "error")
_SCRATCH = """
    PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    CREATE TABLE lines (answer_id, cost_usd);
    CREATE TABLE answers (answer_id PRIMARY KEY, cells, question, copied);
    CREATE TABLE sources (answer_id, packed);
"""
_pack, _unpack = msgspec.msgpack.encode, msgspec.msgpack.decode


class Source(msgspec.Struct, gc=False):
    number: int
    domain: str | None
    title: str | None
    url: str | None
    cited: bool

    def __str__(self) -> str:
        title = self.title and self.title != self.domain and " ".join(self.title.split())
        names = [name for name in (title, self.domain, self.url) if name]
        return f"[{self.number}] {' | '.join(names)}{'' if self.cited else ' (not cited)'}"


_read_sources = msgspec.json.Decoder(list[Source]).decode

Columns = dict[str, type]
"""Each column's type: str, int, float, bool, or Source for a list of sources."""
Rows = Iterable[list[Any]]

_OURS: Columns = {
    "section": str,
    "question": str,
    "model": str,
    "repeat": int,
    "answer": str,
    "status": str,
    "sources": Source,
    "domains": str,
    "cost_usd": float,
    "truncated": bool,
    "error": str,
    "answer_id": str,
    "simulated": bool,
}


def export(store: Store, summary: Summary, out: Path) -> int:
    """Writes a row for each listed item, in the format that the suffix names, and returns their number."""
    from pipeline.store.query import open_tables

    write = _WRITERS.get(out.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell the format of {out}. End its name with .csv, .xlsx, .jsonl or .parquet.")
    out = out.resolve()
    _refuse_to_overwrite(store, summary, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as folder,
        _scratch_database(Path(folder, "rows.sqlite")) as scratch,
    ):
        with open_tables(store, [summary.run_id]) as tables:
            tables.execute("SET threads = 2")
            table = _Table(tables, scratch, summary.simulated)
        aside = Path(folder, "export")
        write(aside, table.columns, table.rows())
        sync(aside)
        aside.replace(out)
    if table.size < summary.items:
        log.warning("%s has %d of the run's %d items: the rest are not published yet.", out, table.size, summary.items)
    return table.size


@contextmanager
def _scratch_database(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as scratch:
            yield scratch
    except sqlite3.OperationalError as error:
        raise OSError(str(error)) from error


def _refuse_to_overwrite(store: Store, summary: Summary, out: Path) -> None:
    def same(one: Path, other: Path) -> bool:
        return one == other.resolve() or (one.exists() and other.exists() and one.samefile(other))

    job = summary.info.settings
    inputs = [job.list, job.categories, *(section.list for section in job.sections)]
    if any(same(out, at_home(name)) for name in inputs if name):
        raise InputError(f"{out} is a list that run {summary.run_id} reads. Give --out another name.")
    if any(same(parent, store.path / name) for parent in out.parents for name in (*TABLES, "ledgers", ".work")):
        raise InputError(f"{out} is among the store's own files. Give --out a path outside {store.path}.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")


class _Table:
    """The rows wait in a scratch database, because DuckDB would need memory for all their text to sort them."""

    def __init__(self, tables: "duckdb.DuckDBPyConnection", scratch: sqlite3.Connection, simulated: bool) -> None:
        self._tables, self._scratch = tables, scratch
        self._load()
        engines = self._fetch("SELECT DISTINCT provider, model FROM answers WHERE listed")
        self._labels = {(provider, model): Engine(provider=provider, model=model).label for provider, model in engines}
        ((repeats, sections),) = self._fetch("SELECT count(DISTINCT repeat), count(section) FROM answers WHERE listed")
        self.size: int = scratch.execute("SELECT count(*) FROM lines").fetchone()[0]
        self._theirs, templated = self._survey()
        shown = {
            "section": sections,
            "question": templated,
            "model": len(self._labels) > 1,
            "repeat": repeats > 1,
            "simulated": simulated,
        }
        self._ours = [name for name in _OURS if shown.get(name, True)]
        self.columns = dict(self._theirs)
        taken = {fold(name) for name in self._theirs}
        for name in self._ours:
            choices = (name if n == 0 else f"citewell_{name}" if n == 1 else f"citewell_{name}_{n}" for n in count())
            self.columns[next(choice for choice in choices if choice not in taken)] = _OURS[name]

    def _fetch(self, sql: str) -> Iterator[tuple[Any, ...]]:
        self._tables.execute(sql)
        while rows := self._tables.fetchmany(_BATCH):
            yield from rows

    def _load(self) -> None:
        add_views(self._tables, "items")
        self._scratch.executescript(_SCRATCH)
        lines = self._fetch(
            """SELECT answer_id, round(cost_usd, 10) FROM items
            JOIN (SELECT provider, model, min(position) AS place FROM answers WHERE listed GROUP BY ALL)
                USING (provider, model)
            ORDER BY list_row, question_id, place, repeat"""
        )
        self._scratch.executemany("INSERT INTO lines VALUES (?, ?)", lines)
        answers = self._fetch(f"SELECT answer_id, cells, question, {', '.join(_COPIED)} FROM answers WHERE listed")
        self._scratch.executemany("INSERT INTO answers VALUES (?, ?, ?, ?)", ((*r[:3], _pack(r[3:])) for r in answers))
        chunks = self._fetch(
            """SELECT answer_id, to_json(
                {number: chunk_index + 1, domain: domain, title: title, url: coalesce(url, uri), cited: cited}
            ) FROM chunks"""
        )
        self._scratch.executemany(
            "INSERT INTO sources VALUES (?, ?)",
            ((key, ",".join([row[1] for row in rows])) for key, rows in groupby(chunks, itemgetter(0))),
        )
        self._scratch.execute("CREATE INDEX by_answer ON sources (answer_id)")

    def _in_order(self, columns: str) -> sqlite3.Cursor:
        return self._scratch.execute(f"SELECT {columns} FROM lines JOIN answers USING (answer_id) ORDER BY lines.rowid")

    def _survey(self) -> tuple[Columns, bool]:
        """The user's columns, and whether some question is in none of them."""
        kinds: dict[str, set[type]] = {}
        templated = False
        for text, question in self._in_order("cells, question"):
            cells = msgspec.json.decode(text)
            for name, value in cells.items():
                # A whole number that a double cannot hold is an id of some kind.
                kinds.setdefault(name, set()).add(str if type(value) is int and abs(value) > 2**53 else type(value))
            if not templated and question not in cells.values():
                templated = all(tidy(as_text(value)) != question for value in cells.values())
        return {name: _common_type(found - {type(None)}) for name, found in kinds.items()}, templated

    def rows(self) -> Iterator[list[Any]]:
        for key, cost, text, question, copied in self._in_order("answer_id, cost_usd, cells, question, copied"):
            found = self._scratch.execute("SELECT packed FROM sources WHERE answer_id = ? ORDER BY rowid", [key])
            sources = _read_sources(f"[{','.join([packed for (packed,) in found])}]")
            ours = dict(zip(_COPIED, _unpack(copied), strict=True))
            ours.update(
                question=question,
                model=self._labels[ours["provider"], ours["model"]],
                sources=sources,
                domains=", ".join(dict.fromkeys(source.domain for source in sources if source.domain)) or None,
                cost_usd=cost,
                error=": ".join(filter(None, (ours["error_kind"], ours["error"]))) or None,
                answer_id=key,
                simulated=True,
            )
            yield [*map(msgspec.json.decode(text).get, self._theirs), *(ours[name] for name in self._ours)]


def _common_type(found: set[type]) -> type:
    if found in ({bool}, {int}):
        return found.pop()
    return float if found and found <= {int, float} else str


def _text(value: Any, kind: type) -> str:
    if kind is Source:
        return "\n".join(map(str, value))
    return repr(value) if type(value) is float else as_text(value)


def _write_csv(path: Path, columns: Columns, rows: Rows) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(defused, columns))
        writer.writerows(map(defused, map(_text, row, columns.values())) for row in rows)


def _write_jsonl(path: Path, columns: Columns, rows: Rows) -> None:
    with path.open("wb") as file:
        file.writelines(msgspec.json.encode(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)


def _write_parquet(path: Path, columns: Columns, rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    text = pa.string()
    source = pa.struct({"number": pa.int32(), "domain": text, "title": text, "url": text, "cited": pa.bool_()})
    types = {str: text, int: pa.int64(), float: pa.float64(), bool: pa.bool_(), Source: pa.list_(source)}
    schema = pa.schema({name: types[kind] for name, kind in columns.items()})

    def array(values: tuple[Any, ...], kind: type) -> Any:
        if kind is str:
            values = tuple(value if value is None else _text(value, str) for value in values)
        return pa.array(msgspec.to_builtins(values) if kind is Source else values, types[kind])

    rows = iter(rows)
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        while batch := list(islice(rows, _BATCH)):
            writer.write_batch(pa.record_batch(list(map(array, zip(*batch, strict=True), columns.values())), schema))


def _write_xlsx(path: Path, columns: Columns, rows: Rows) -> None:
    import xlsxwriter
    from xlsxwriter.utility import xl_rowcol_to_cell

    if len(columns) > EXCEL_COLUMNS:
        raise InputError(f"Excel holds {EXCEL_COLUMNS:,} columns, and the export has {len(columns):,}. Export to .csv.")
    book = xlsxwriter.Workbook(str(path), {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True})
    answers = _Sheets(book, "Answers", list(columns))
    overflow: _Sheets | None = None
    for row in rows:
        rests = {}
        for column, (value, kind) in enumerate(zip(row, columns.values(), strict=True)):
            # Excel keeps 15 digits of a number.
            if not (isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15)):
                row[column], *rest = _pieces(_text(value, kind))
                if rest:
                    row[column] += CONTINUED
                    rests[column] = rest
        answers.add(row)
        for column, rest in rests.items():
            overflow = overflow or _Sheets(book, "Continued", ["sheet", "cell", "part", "text"])
            for part, piece in enumerate(rest, 2):
                overflow.add([answers.sheet.name, xl_rowcol_to_cell(answers.row, column), part, piece])
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _pieces(text: str) -> list[str]:
    """Text that fits a cell, or pieces that do. Excel counts a character beyond U+FFFF as two."""
    if len(text) <= EXCEL_CELL // 2 or len(text.encode("utf-16-le")) <= 2 * EXCEL_CELL:
        return [text]
    size = (EXCEL_CELL - len(CONTINUED)) // (1 if max(text) <= "\uffff" else 2)
    return [text[start : start + size] for start in range(0, len(text), size)]


class _Sheets:
    """Rows under a header, going on to another sheet when one is full."""

    def __init__(self, book: Any, name: str, header: list[str]) -> None:
        self._book, self._header = book, header
        self._names = (name if number == 1 else f"{name} {number}" for number in count(1))
        self._bold = book.add_format({"bold": True})
        self._start()

    def _start(self) -> None:
        self.sheet, self.row = self._book.add_worksheet(next(self._names)), -1
        self.sheet.freeze_panes(1, 0)
        self.sheet.set_row(0, None, self._bold)
        for column, name in enumerate(self._header):
            wide = re.search("question|prompt|query|answer|sources|text", name, re.IGNORECASE) and "id" not in name
            self.sheet.set_column(column, column, 60 if wide else min(max(len(name) + 2, 14), 40))
        self.add(self._header)

    def add(self, values: list[Any]) -> None:
        if self.row + 1 == EXCEL_ROWS:
            self._start()
        self.row += 1
        for column, value in enumerate(values):
            if isinstance(value, bool):
                self.sheet.write_boolean(self.row, column, value)
            elif not isinstance(value, str):
                self.sheet.write_number(self.row, column, value)
            elif value.startswith("<r>") and value.endswith("</r>"):
                # XlsxWriter would copy this into the sheet as XML. In fragments, it is escaped.
                self.sheet.write_rich_string(self.row, column, value[0], value[1], value[2:])
            elif value:
                self.sheet.write_string(self.row, column, value)


_WRITERS: dict[str, Callable[[Path, Columns, Rows], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}
