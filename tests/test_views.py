"""Each metric against a value worked out on paper, and against its textbook formula on generated stores."""

import datetime
import json
import re
import shutil
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from pipeline.core.settings import Job, RunInfo
from pipeline.outputs.views import add_views, definitions, script
from pipeline.store.layout import Store
from pipeline.store.parquet import schema
from pipeline.store.query import open_tables
from pipeline.store.summary import Summary, count_statuses
from pipeline.store.tables import TABLES

DOCS = Path(__file__).parent.parent / "docs"
VIEWS = [name for name, sql in definitions().items() if " VIEW " in sql]


def answer(row, domains=(), spans=None, queries=(), **columns):
    """`spans` are (start, end, chunk index). By default every source backs the first five characters."""
    spans = [(0, 5, index) for index in range(len(domains))] if spans is None else spans
    question = columns.get("question", f"Question {row}?")
    return {
        **{"list_row": row, "question_id": f"q{row}", "question": question, "provider": "gemini", "model": "m"},
        **{"repeat": 0, "candidate_index": 0, "listed": True, "attempt_count": 1, "truncated": False},
        **{"status": "grounded" if domains else "ungrounded", "answer": "0123456789", "cost_usd": 0.01},
        "query_count": len(queries),
        **columns,
        "cells": json.dumps(columns.get("cells", {"question": question})),
        "children": (domains, spans, queries),
    }


def publish(path, answers, day=1, job="news", simulated=False, **job_settings):
    """Writes a run's tables as the publisher would, and returns its summary."""
    store = Store(path)
    store.create(simulated)
    moment = datetime.datetime(2026, 3, day, tzinfo=datetime.UTC)
    run = {"run_id": f"{job}-{day}", "run_date": moment.date(), "job": job, "created_at": moment}
    tables = {name: [] for name in TABLES} | {"runs": [run]}
    for position, row in enumerate(answers):
        item = "/".join(str(row[name]) for name in ("question_id", "provider", "model", "repeat"))
        keys = run | {"answer_id": f"{run['run_id']}/{item}/{row['candidate_index']}"}
        tables["answers"].append(keys | row | {"item_id": item, "position": position})
        domains, spans, queries = row["children"]
        for index, domain in enumerate(domains):
            page = {"title": row.get("title", f"Page {index}"), "uri": f"https://{domain or 'link.example'}/{index}"}
            cited = any(span[2] == index for span in spans)
            tables["chunks"].append(keys | page | {"chunk_index": index, "domain": domain, "cited": cited})
        for number, (start, end, index) in enumerate(spans):
            claim = {"start_char": start, "end_char": end, "text": row["answer"][start:end]}
            tables["supports"].append(keys | claim | {"support_index": number, "chunk_index": index})
        tables["queries"] += [keys | {"query_index": n, "query": query} for n, query in enumerate(queries)][::-1]
    for name, rows in tables.items():
        folder = store.table(name, run["run_id"])
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows, schema(name)), folder / "part-00000.parquet")
    tallies = [(row["status"], None, 1) for row in answers if row["listed"] and not row["candidate_index"]]
    info = RunInfo(**run, timezone="UTC", settings=Job(**job_settings))
    summary = Summary(info, simulated, *count_statuses(tallies), {})
    store.summary(info.run_id).write_bytes(msgspec.json.encode(summary))
    store.ledger(info.run_id).touch()
    return summary


def connect(path):
    connection = open_tables(Store(path))
    add_views(connection, store=Store(path))
    return connection


def table(connection, query):
    return connection.sql(query).to_arrow_table().to_pylist()


PAPER = [
    # Sourced: 0-10 twice, 5-12 and 6-8, so 12 of 20 code points. 14-20 has no source, and the last has no place.
    answer(
        0,
        ["a.com", "a.com", "b.com", None],
        [(0, 10, 0), (0, 10, 1), (5, 12, 2), (6, 8, 0), (14, 20, None), (None, None, 3)],
        ["first", "second"],
        answer="é😀" + "x" * 18,
    ),
    answer(1, ["a.com", "c.com"], [(0, 4, 0)], ["third"]),
    answer(2, ["a.com", "b.com"], [(6, 10, 0), (2, 4, 0)]),
    answer(3),
    answer(4, status="fallback", error_kind="search_error"),
    answer(5, status="failed", answer=None, error_kind="timeout", error="No reply", cost_usd=0.0),
    answer(6, status="failed", answer=None, error_kind="timeout", error="No reply", cost_usd=0.0),
    answer(7, status="blocked", answer=None, error_kind="blocked"),
    answer(8, status="pending", answer=None, attempt_count=0, cost_usd=None),
    answer(9, ["unlisted.com"], queries=["unlisted"], listed=False, question="Unlisted?"),
]


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    path = tmp_path_factory.mktemp("paper")
    publish(path, PAPER)
    return connect(path)


def test_domain_share(paper):
    found = paper.sql(
        "SELECT domain, answers, cited_answers, share, rate, rate_low, rate_high FROM domain_share ORDER BY domain"
    )
    assert found.fetchall() == [
        approx(("a.com", 3, 3, 3 / 6, 0.6, 0.23072, 0.88238), abs=1e-5),
        approx(("b.com", 2, 1, 2 / 6, 0.4, 0.11762, 0.76928), abs=1e-5),
        approx(("c.com", 1, 0, 1 / 6, 0.2, 0.03622, 0.62447), abs=1e-5),
    ]


def test_run_coverage(paper):
    (row,) = table(paper, "SELECT * EXCLUDE (run_date) FROM run_coverage")
    assert row == approx(
        {"run_id": "news-1", "provider": "gemini", "model": "m", "items": 9, "answered": 5, "quiet": 0}
        | {"grounded": 3, "ungrounded": 1, "fallback": 1, "blocked": 1, "failed": 2, "pending": 1}
        | {"grounded_rate": 3 / 5, "sources": 8, "unknown_sources": 1, "domains": 3}
        | {"hhi": (9 + 4 + 1) / 36, "gini": 2 * (1 + 2 + 1) / (2 * 3 * 6)}
        | {"answer_chars": 40, "sourced_chars": 12 + 4 + 6, "span_coverage": 22 / 40}
        | {"cost_usd": 0.06, "known_cost_usd": 0.06, "unpriced": 0}
    )


def test_citations_pair_each_claim_with_its_own_source(paper):
    found = paper.sql("SELECT question_id, claim, domain FROM citations ORDER BY question_id, support_index").fetchall()
    assert [domain for _, _, domain in found[:5]] == ["a.com", "a.com", "b.com", "a.com", None]
    assert found[5:] == [("q1", "0123", "a.com"), ("q2", "6789", "a.com"), ("q2", "23", "a.com")]


def test_weak_questions_queries_and_failures(paper):
    assert paper.sql("SELECT question_id, domains, domain FROM weak_questions ORDER BY 1").fetchall() == [
        ("q1", 2, "a.com"),
        ("q2", 2, "a.com"),
        ("q3", 0, None),
        ("q4", 0, None),
    ]
    searches = paper.sql("SELECT query_count, queries FROM answer_queries ORDER BY question_id").fetchall()
    assert searches == [(2, ["first", "second"]), (1, ["third"]), (0, []), (0, []), (0, [])]
    assert paper.sql("SELECT status, error_kind, items, example_question FROM failures ORDER BY 1").fetchall() == [
        ("blocked", "blocked", 1, "Question 7?"),
        ("failed", "timeout", 2, "Question 5?"),
        ("fallback", "search_error", 1, "Question 4?"),
    ]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_leaves_out_unlisted_items_and_has_plain_types(paper, view):
    rows = paper.sql(f"FROM {view}")
    assert "unlisted" not in str(rows.fetchall()).lower()
    assert not re.search("HUGEINT|DECIMAL", str(rows.types))


def test_a_quiet_night_is_not_a_weak_question(tmp_path):
    quiet = {"answer": "Nothing new.", "quiet": True}
    rows = [answer(0, **quiet), answer(1, ["a.com"], **quiet), answer(2), answer(3, **quiet), answer(3, repeat=1)]
    publish(tmp_path, rows)
    connection = connect(tmp_path)
    assert connection.sql("SELECT question_id, quiet FROM weak_questions ORDER BY 1").fetchall() == [
        ("q2", 0),
        ("q3", 1),
    ]
    assert connection.sql("SELECT answered, quiet FROM run_coverage").fetchall() == [(5, 3)]


def test_candidates_are_answers_of_one_item(tmp_path):
    later = {"cost_usd": None}
    publish(
        tmp_path,
        [
            answer(0, status="blocked", answer=None),
            answer(0, ["a.com", "b.com"], [(0, 5, 0)], candidate_index=1, **later),
            answer(0, ["a.com"], candidate_index=2, **later),
            answer(1),
        ],
    )
    connection = connect(tmp_path)
    totals = connection.sql("SELECT items, grounded, blocked, grounded_rate, cost_usd FROM run_coverage")
    assert totals.fetchall() == [(2, 1, 0, 0.5, 0.02)]
    shares = connection.sql("SELECT domain, answers, cited_answers, share, items, rate FROM domain_share ORDER BY 1")
    assert shares.fetchall() == [("a.com", 2, 2, 2 / 3, 1, 0.5), ("b.com", 1, 0, 1 / 3, 1, 0.5)]


def test_what_is_unknown_or_undefined_is_null(tmp_path):
    publish(
        tmp_path,
        [
            answer(0, [None], model="a", cost_usd=None),
            answer(1, model="a"),
            answer(0, model="b", status="failed", answer=None, cost_usd=0.0),
        ],
    )
    columns = "grounded_rate, domains, hhi, gini, span_coverage, cost_usd, known_cost_usd"
    assert connect(tmp_path).sql(f"SELECT {columns} FROM run_coverage ORDER BY model").fetchall() == [
        (0.5, 0, None, None, 0.5, None, 0.01),
        (None, 0, None, None, None, 0, 0),
    ]


def test_changes_follow_one_job_and_pass_over_a_night_with_no_answers(tmp_path):
    publish(tmp_path, [answer(0, ["a.com", "b.com", "c.com"])], day=8)
    publish(tmp_path, [answer(0, ["other.com"])], day=9, job="other")
    publish(tmp_path, [answer(0, status="failed")], day=9)
    publish(tmp_path, [answer(0, ["a.com", "d.com"]), answer(1, ["a.com"]), answer(0, ["e.com"], model="new")], day=10)
    publish(tmp_path, [answer(0)], day=11)
    publish(tmp_path, [answer(0)], day=12)
    connection = connect(tmp_path)
    changes = connection.sql("SELECT run_id, previous_run_id, kept, gained, lost, jaccard FROM run_changes ORDER BY 1")
    assert changes.fetchall() == [
        ("news-10", "news-8", 1, 1, 2, 1 / 4),
        ("news-11", "news-10", 0, 0, 2, 0),
        ("news-12", "news-11", 0, 0, 0, None),
    ]
    domains = connection.sql("SELECT domain, change FROM domain_changes WHERE run_id = 'news-10' ORDER BY 1")
    assert domains.fetchall() == [("b.com", "lost"), ("c.com", "lost"), ("d.com", "gained")]


def test_agreement_and_one_model_name_at_two_providers(tmp_path):
    publish(
        tmp_path,
        [
            answer(0, ["a.com", "b.com"]),
            answer(0, ["a.com", "c.com"], repeat=1),
            answer(0, ["a.com", "b.com"], repeat=2),
            answer(0, status="failed", repeat=3),
            answer(0, ["a.com", "b.com", "d.com"], [(0, 5, 0)], provider="vertex"),
            answer(1, ["a.com"]),
            answer(1, status="failed", provider="vertex"),
        ],
    )
    connection = connect(tmp_path)
    repeats = connection.sql("SELECT provider, repeats, domains, stable_domains, jaccard FROM repeat_agreement")
    assert repeats.fetchall() == [("gemini", 3, 3, 1, (1 + 2 + 1) / (3 + 2 + 3))]
    models = connection.sql("SELECT question_id, provider, other_provider, jaccard, cited_jaccard FROM model_agreement")
    assert models.fetchall() == [("q0", "gemini", "vertex", 2 / 4, 1 / 3)]
    shares = connection.sql("SELECT provider, share FROM domain_share WHERE domain = 'a.com' ORDER BY 1")
    assert shares.fetchall() == [("gemini", 4 / 7), ("vertex", 1 / 3)]


spans = st.tuples(st.integers(0, 10), st.integers(0, 10), st.sampled_from([0, None])).map(
    lambda span: (*sorted(span[:2]), span[2])
)
domain_lists = st.lists(st.sampled_from(["a.com", "b.com", "c.com", "d.com", None]), min_size=1, max_size=5)


@settings(max_examples=12)
@given(st.lists(st.tuples(domain_lists, st.lists(spans, max_size=6)), min_size=2, max_size=12))
def test_the_shortcuts_equal_the_textbook_formulas(replies):
    with tempfile.TemporaryDirectory() as folder:
        publish(folder, [answer(0, *reply, repeat=number) for number, reply in enumerate(replies)])
        (found,) = table(
            connect(folder), "SELECT hhi, gini, sourced_chars, jaccard FROM run_coverage, repeat_agreement"
        )
    sets = [set(domains) - {None} for domains, _ in replies]
    counts = [sum(domain in one for one in sets) for domain in set().union(*sets)]
    chars = sum(
        len({n for start, end, chunk in spans if chunk == 0 for n in range(start, end)}) for _, spans in replies
    )
    expected = {"sourced_chars": chars, "hhi": None, "gini": None, "jaccard": None}
    if counts:
        pairs = list(combinations(sets, 2))
        expected["hhi"] = sum((count / sum(counts)) ** 2 for count in counts)
        expected["gini"] = sum(abs(x - y) for x in counts for y in counts) / (2 * len(counts) * sum(counts))
        expected["jaccard"] = sum(len(a & b) for a, b in pairs) / sum(len(a | b) for a, b in pairs)
    assert found == approx(expected)


def test_the_interval_holds_its_rate_and_stays_within_0_and_1(paper):
    outside = paper.sql(
        """SELECT count(*) FROM range(300) AS a(k), range(1, 300) AS b(n)
        WHERE k <= n AND NOT (wilson(k, n, -1) BETWEEN 0 AND k / n AND wilson(k, n, 1) BETWEEN k / n AND 1)"""
    )
    assert outside.fetchall() == [(0,)]


@pytest.mark.parametrize("view", VIEWS)
def test_a_query_gets_the_views_that_it_needs_even_in_an_empty_store(tmp_path, view):
    query = f'select count(*) from "{view.upper()}"'
    connection = open_tables(Store(tmp_path))
    add_views(connection, query)
    assert connection.sql(query).fetchall() == [(0,)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * FROM answers", []),
        ("FROM failures", ["failures", "items"]),
        ("SHOW TABLES", VIEWS),
        ("FROM information_schema.columns WHERE table_name <> 'runs'", VIEWS),
        ("FROM domain_shares", VIEWS),
    ],
)
def test_a_query_gets_no_more_views_than_it_could_need(tmp_path, query, expected):
    connection = open_tables(Store(tmp_path))
    add_views(connection, query)
    assert {name for (name,) in connection.sql("SHOW TABLES").fetchall()} == {*TABLES, *expected}


def test_the_script_serves_plain_duckdb_and_a_moved_store(tmp_path, paper):
    home, moved = tmp_path / "it's [a] run_id=store", tmp_path / "moved"
    publish(home, PAPER)
    text = script(home)
    plain = duckdb.connect().execute(text)
    for view in ("run_coverage", "citations", "weak_questions"):
        query = f"SELECT COLUMNS(lambda name: name NOT LIKE '%cost%') FROM {view} ORDER BY ALL"
        assert table(plain, query) == table(paper, query)
    shutil.move(home, moved)
    plain = duckdb.connect().execute("SET VARIABLE citewell_store = ?", [str(moved)]).execute(text)
    assert plain.sql("SELECT count(*) FROM domain_share").fetchall() == [(3,)]


def test_writing_the_script_does_not_import_duckdb():
    code = (
        "import pathlib, sys, pipeline.outputs.views as v; v.script(pathlib.Path()); sys.exit('duckdb' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_docs_name_every_view_column_and_macro(paper):
    words = set(
        re.findall(r"`(\w+)", "".join((DOCS / name).read_text("utf-8") for name in ("coverage.md", "findings.md")))
    )
    columns = {column for view in VIEWS for column in paper.sql(f"FROM {view}").columns}
    assert {*definitions(), *columns} - words == set()
