"""The findings that differ between two runs, as rows and as lines for a terminal."""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from pipeline.core.text import counted, one_line
from pipeline.grounding.passage import uncited
from pipeline.outputs.views import add_views
from pipeline.store.layout import Store
from pipeline.store.query import open_tables

_HEADINGS = {"changed": "Changed", "found": "Newly found", "missing": "No longer found"}
_DOUBTS = {"conflict": "in conflict", "unsourced": "unsourced", "not_quoted": "not in its quote"}
_ROWS_AT_A_TIME = 250_000
# Each share reads all the files again.
_MOST_SHARES = 16
_CHANGES = """
    WITH differing AS MATERIALIZED (FROM finding_changes),
    links AS (
        SELECT answer_id, name, list(coalesce(url, uri) ORDER BY chunk_index) FILTER (coalesce(url, uri) != '') AS links
        FROM (SELECT answer_id, name, unnest(chunk_indices) AS chunk_index FROM differing)
        JOIN chunks USING (answer_id, chunk_index)
        GROUP BY ALL
    )
    SELECT change, list_row, question_id, question, model, name, previous_value, value, review, quote, domains,
        coalesce(links, []) AS links, answer_id, finding_index
    FROM differing LEFT JOIN links USING (answer_id, name)"""
_QUESTIONS = """
    SELECT count(*) FILTER (runs = 2), count(*) FILTER (runs = 1)
    FROM (SELECT count(DISTINCT run_id) AS runs FROM findings WHERE run_id IN (?, ?) GROUP BY question_id)"""

_RESPELLED = """
    SELECT count(*) FROM findings AS old
    SEMI JOIN (FROM findings WHERE run_id = $1 AND same_as IS NOT NULL) AS new
        ON old.question_id = new.question_id AND old.name = new.name AND old.value = new.same_as
    WHERE old.run_id = $2"""


class Change(NamedTuple):
    """A wanted name whose value differs. The quote and the sources are those of the new value."""

    change: Literal["changed", "found", "missing"]
    list_row: int
    question_id: str
    question: str
    model: str
    name: str
    previous_value: str | None
    value: str | None
    review: str | None
    quote: str | None
    domains: list[str]
    links: list[str]
    answer_id: str


class Diff:
    """Iterating gives each `Change`: those that changed, then the newly found, then those no longer found."""

    def __init__(self, store: Store, previous_run_id: str, run_id: str, related: Collection[str]) -> None:
        """`related` are other runs, whose readers may have said that two spellings are the same."""
        self.run_id, self.previous_run_id = run_id, previous_run_id
        self._tables = tables = open_tables(store, {run_id, previous_run_id, *related})
        add_views(tables, "finding_changes")
        # The view compares whichever runs `finding_runs` pairs.
        tables.execute("DROP VIEW finding_runs")
        tables.execute(
            "CREATE TABLE finding_runs AS SELECT ? AS run_id, ? AS previous_run_id", [run_id, previous_run_id]
        )
        self._compare()
        self.counts: dict[str, int] = dict.fromkeys(_HEADINGS, 0)
        """How many there are of each kind of change."""
        self.counts.update(tables.sql("SELECT change, count(*) FROM changes GROUP BY ALL").fetchall())
        [(compared, skipped)] = tables.execute(_QUESTIONS, [run_id, previous_run_id]).fetchall()
        self.compared: int = compared
        """Questions that were read in both runs."""
        self.skipped: int = skipped
        """Questions that were read in only one."""
        [(respelled,)] = tables.execute(_RESPELLED, [run_id, previous_run_id]).fetchall()
        self.respelled: int = respelled
        """Values that count as another spelling of the old one, and so as no change."""
        models = tables.execute("SELECT DISTINCT model FROM answers WHERE run_id = ? AND listed", [run_id])
        self._several_models = len(models.fetchall()) > 1

    def _compare(self) -> None:
        """Fills the table `changes`. Long lists are compared a share of their questions at a time, to save memory."""
        tables = self._tables
        [(rows,)] = tables.sql("SELECT count(*) FROM findings").fetchall()
        shares = min(1 + rows // _ROWS_AT_A_TIME, _MOST_SHARES)
        for share in range(shares):
            # A temporary view hides the table of its name.
            tables.execute(
                f"CREATE TEMP VIEW findings AS FROM memory.findings WHERE hash(question_id) % {shares} = {share}"
            )
            tables.execute(("INSERT INTO changes" if share else "CREATE TABLE changes AS") + _CHANGES)
            tables.execute("DROP VIEW temp.findings")

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __iter__(self) -> Iterator[Change]:
        with self._tables.cursor() as cursor:
            cursor.execute(
                "SELECT * EXCLUDE (finding_index) FROM changes ORDER BY change, list_row, answer_id, finding_index"
            )
            while rows := cursor.fetchmany(500):
                for change in map(Change._make, rows):
                    yield change._replace(quote=change.quote and uncited(change.quote))

    def lines(self) -> Iterator[str]:
        """What `citewell diff` prints."""
        counts = ", ".join(f"{self.counts[kind]:,} {heading.lower()}" for kind, heading in _HEADINGS.items())
        yield f"{self.previous_run_id} -> {self.run_id}: {counted(self.compared, 'question')} compared"
        yield f"{counts}." if len(self) else "Nothing changed."
        if self.skipped:
            yield f"Not compared: {counted(self.skipped, 'question')} with findings in only one of the runs."
        if self.respelled:
            yield f"Not shown: {counted(self.respelled, 'value')} in another spelling (`same_as` in `findings`)."
        for kind, changes in groupby(self, lambda each: each.change):
            yield f"\n{_HEADINGS[kind]}"
            for _, (first, *rest) in groupby(changes, lambda each: each.answer_id):
                yield f"\n  {one_line(first.question, 200)}" + (f" ({first.model})" if self._several_models else "")
                for change in (first, *rest):
                    yield from _described(change)


def _described(change: Change) -> Iterator[str]:
    doubt = f"  ({_DOUBTS[change.review]})" if change.review in _DOUBTS else ""
    yield f"    {change.name}: {change.previous_value or '(missing)'} -> {change.value or '(missing)'}{doubt}"
    if change.quote:
        yield f'      "{change.quote}"'
    if sources := change.domains or change.links:
        yield f"      Source: {', '.join(sources)}"
