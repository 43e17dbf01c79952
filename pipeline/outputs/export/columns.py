"""The export's columns, each as SQL over the rows of `SOURCE`."""

from collections.abc import Iterator
from itertools import count
from typing import Any, Literal, NamedTuple

import msgspec
from duckdb import DuckDBPyConnection

from pipeline.core.settings import Engine, Wanted
from pipeline.core.text import literal, tidy
from pipeline.jobs.lists.columns import fold
from pipeline.jobs.lists.values import as_text
from pipeline.store.summary import Summary

# `a` is each listed item's best answer, and `a.own` the text of its cells in the order of the list's columns.
_SOURCE = """
FROM (SELECT *, json_extract_string(cells, {pointers}::VARCHAR[]) AS own FROM ({best})) a
LEFT JOIN (
    SELECT answer_id, list(domain) FILTER (domain != '') AS domains,
        list({{number: chunk_index + 1, domain: domain, title: title, url: coalesce(url, uri), cited: cited}})
            AS sources
    FROM chunks GROUP BY answer_id
) c USING (answer_id)"""
_BEST = "SELECT answers.* REPLACE (items.cost_usd AS cost_usd) FROM answers JOIN items USING (answer_id)"
_TYPES = {"integer": "BIGINT", "number": "DOUBLE", "boolean": "BOOLEAN"}
_FINDINGS = """
LEFT JOIN (
    SELECT answer_id, map(list(name), list(cell)) AS found FROM finding_cells cell GROUP BY answer_id
) f USING (answer_id)
LEFT JOIN reviews r USING (answer_id)"""
_SOURCE_LINE = r"""'[' || s.number || '] ' || concat_ws(' | ',
    CASE WHEN s.title IS DISTINCT FROM s.domain THEN nullif(trim(regexp_replace(s.title, '\s+', ' ', 'g')), '') END,
    nullif(s.domain, ''), nullif(s.url, '')) || if(s.cited, '', ' (not cited)')"""
ISO_DATE = r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?)?"
# For each of the list's columns: the types of its filled cells, and whether most of them are dates. A whole number
# that a double cannot hold is an id of some kind, so it counts as text.
_SURVEY = f"""
SELECT key,
    list(DISTINCT CASE WHEN type NOT LIKE '%INT' THEN type
        WHEN abs(TRY_CAST(value AS HUGEINT)) <= 2::HUGEINT << 52 THEN 'BIGINT' ELSE 'VARCHAR' END) FILTER (filled),
    avg(regexp_full_match(value::VARCHAR, '"{ISO_DATE}"')::INTEGER) FILTER (filled) > 0.5
FROM (SELECT list_row, each.*, value::VARCHAR NOT IN ('null', '""') AS filled
    FROM answers, json_each(cells) AS each WHERE listed)
GROUP BY key ORDER BY min((list_row, id))"""

Kind = Literal["plain", "cell", "answer", "cited_answer", "sources", "quote"]


class Column(NamedTuple):
    name: str
    typed: str
    """SQL for its value."""
    text: str
    """SQL for its value as text, which loses nothing that does not fit its type."""
    kind: Kind = "plain"
    """A `cell` is one of the list's own columns."""
    dates: bool = False
    """Whether its ISO text stands for dates."""
    doubt: str = "false"
    """SQL for whether someone should check the value."""


class Layout:
    """The columns of one run's export. Which there are, and their types, depends on all of the run's rows."""

    def __init__(self, connection: DuckDBPyConnection, summary: Summary) -> None:
        self._connection = connection
        wanted = summary.info.settings.wanted()
        self.columns = list(self._cells())
        pointers = ", ".join(literal("/" + each.name.replace("~", "~0").replace("/", "~1")) for each in self.columns)
        several = self._all("SELECT 1 FROM answers WHERE candidate_index > 0 LIMIT 1")
        best = _BEST if several else "FROM answers WHERE listed"
        self.source = _SOURCE.format(pointers=f"[{pointers}]", best=best) + (_FINDINGS if wanted else "")

        found = self._all("SELECT provider, model FROM answers WHERE listed GROUP BY ALL ORDER BY min(position)")
        engines = {literal(f"{each[0]}:{each[1]}"): Engine(provider=each[0], model=each[1]).label for each in found}
        place = f"list_position([{', '.join(engines)}]::VARCHAR[], a.provider || ':' || a.model)"
        self.order = ["a.list_row", "a.question_id", place, "a.repeat"]
        """SQL for the keys that put rows in the order of the list."""

        self._taken = {fold(column.name) for column in self.columns}
        asked = self._named(self._asked(f"[{', '.join(map(literal, engines.values()))}][{place}]", len(engines)))
        answered = self._named(_answered(summary.simulated))
        review = self._named([_plain("needs_review", "r.needs_review")] if wanted else [])
        findings = self._named([column for name in wanted for column in self._finding(name, wanted[name])])
        self.columns += [*asked, *findings, *review, *answered]

    def _all(self, query: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(query).fetchall()

    def _named(self, columns: list[Column]) -> list[Column]:
        """A name that is taken gets `citewell_` in front, so the list's own columns always keep theirs."""
        named = []
        for column in columns:
            choices = (("", "citewell_")[n > 0] + column.name + f"_{n}" * (n > 1) for n in count())
            named.append(column._replace(name=next(name for name in choices if fold(name) not in self._taken)))
            self._taken.add(fold(named[-1].name))
        return named

    def _cells(self) -> Iterator[Column]:
        for number, (name, found, dates) in enumerate(self._all(_SURVEY), 1):
            types = set(found or ["VARCHAR"])
            shared = "DOUBLE" if types == {"BIGINT", "DOUBLE"} else types.pop() if len(types) == 1 else "VARCHAR"
            text = f"a.own[{number}]"
            typed = f"nullif({text}, '')::{shared}" if shared in ("BIGINT", "DOUBLE", "BOOLEAN") else text
            yield Column(name, typed, text, "cell", dates=bool(dates) and fold(name) != "id")

    def _asked(self, model: str, models: int) -> list[Column]:
        """What was asked, where the list's own columns do not say."""
        ((repeats, sections),) = self._all("SELECT count(DISTINCT repeat), count(section) FROM answers WHERE listed")
        shown = [
            (_plain("section"), sections > 0),
            (_plain("question"), self._some_question_is_in_no_cell()),
            (_plain("model", model), models > 1),
            (_plain("repeat", "a.repeat::BIGINT"), repeats > 1),
        ]
        return [column for column, needed in shown if needed]

    def _some_question_is_in_no_cell(self) -> bool:
        doubtful = self._connection.execute(
            """SELECT question, cells FROM answers
            WHERE listed AND NOT list_contains(json_extract_string(cells, '$.*'), question)"""
        )
        return any(
            all(tidy(as_text(cell)) != tidy(question) for cell in msgspec.json.decode(cells).values())
            for question, cells in iter(doubtful.fetchone, None)
        )

    def _finding(self, name: str, wanted: Wanted) -> list[Column]:
        cell = f"f.found[{literal(name)}]"
        text = typed = f"{cell}.value"
        if wanted.type == "list":
            typed = f"nullif({cell}.members, [])"
        elif wanted.type in _TYPES:
            typed = f"TRY_CAST({text} AS {_TYPES[wanted.type]})"
        elif wanted.type == "date":
            # An answer may give only a year or a month. No day is made up for it, so such a column stays text.
            partial = self._all(f"SELECT 1 FROM findings WHERE name = {literal(name)} AND len(value) < 10 LIMIT 1")
            typed = text if partial else f"CASE WHEN len({text}) = 10 THEN TRY_CAST({text} AS DATE) END"
        return [
            Column(name, typed, text, dates=wanted.type == "date", doubt=f"{cell}.review IS NOT NULL"),
            _sources(f"{name}_sources", f"list_filter(c.sources, lambda s: s.number - 1 IN {cell}.chunk_indices)"),
            _plain(f"{name}_quote", f"{cell}.quote", "quote"),
        ]


def _answered(simulated: bool) -> list[Column]:
    distinct = "list_filter(c.domains, lambda domain, at_: list_position(c.domains, domain) = at_)"
    return [
        _plain("answer", kind="answer"),
        _plain("cited_answer", "a.answer", "cited_answer"),
        _plain("status"),
        _sources("sources", "c.sources"),
        _plain("domains", f"array_to_string({distinct}, ', ')"),
        _plain("cost_usd", "round(a.cost_usd, 10)"),
        _plain("truncated"),
        _plain("error", "nullif(concat_ws(': ', a.error_kind, a.error), '')"),
        _plain("answer_id"),
        *([_plain("simulated", "true")] if simulated else []),
    ]


def _plain(name: str, value: str = "", kind: Kind = "plain") -> Column:
    value = value or f"a.{name}"
    return Column(name, value, f"({value})::VARCHAR", kind)


def _sources(name: str, sources: str) -> Column:
    text = f"array_to_string(list_transform({sources}, lambda s: {_SOURCE_LINE}), chr(10))"
    return Column(name, f"coalesce({sources}, [])", text, "sources")
