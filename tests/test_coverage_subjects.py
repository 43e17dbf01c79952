"""The report's names and publishers: their figures against a count made without SQL, their claims, and its limits."""

import html
import random
import re
from collections import Counter
from datetime import date
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pytest
from pytest import approx

from pipeline.core.settings import Watch
from pipeline.outputs.coverage import measure, queries, subjects
from pipeline.outputs.coverage.figures import Comparison
from pipeline.outputs.coverage.moves import read_moves
from pipeline.outputs.coverage.working import Working
from pipeline.store.layout import Store
from tests.test_coverage import shown
from tests.test_views import answer, connect, publish
from tests.test_views_watch import interval, tracked

ACME, BOLT = Watch(name="Acme", domains=["acme.example"]), Watch(name="Bolt")


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    """Four runs over two weeks, with answers in English, Chinese and Russian. The first of March is a Sunday."""
    path = tmp_path_factory.mktemp("tracked")
    runs, truth = tracked(path, days=4, questions=10, every="week")
    for item in truth:
        item["day"] = date(2026, 3, int(item["run"][-1]))
        item["week"] = date(2026, 2, 23) if item["day"].day == 1 else date(2026, 3, 2)
    coverage, text, page = shown(path, runs)
    (job,) = coverage.jobs
    return SimpleNamespace(
        job=job, truth=truth, text=text, page=page, path=path, all=job.names.rows + job.publishers.rows
    )


def hit(subject, item):
    return subject.name in item["said" if subject.kind == "name" else "cited"]


def test_every_figure_by_model_and_period_equals_an_independent_count(tracker):
    assert {"Acme", "华为", "Яндекс"} <= {name.name for name in tracker.job.names.rows if name.overall.hits}
    assert (tracker.job.names.total, tracker.job.publishers.total) == (7, 4)
    for subject in tracker.all:
        assert len(subject.standings) == 3 * 3
        for (engine, week), found in subject.standings.items():
            items = [i for i in tracker.truth if engine in (None, "mn".index(i["model"])) and week in (None, i["week"])]
            hits = [item for item in items if hit(subject, item)]
            if subject.kind == "name":
                linked = sum(subject.name in item["owners"] for item in items)
                share = len(hits) / sum(len(item["order"]) for item in items)
                place = sum(item["order"].index(subject.name) + 1 for item in hits) / len(hits) if hits else None
            else:
                linked = sum(subject.name in item["listed"] for item in items)
                share, place = linked / sum(len(item["listed"]) for item in items), None
            ends = interval(items, lambda item, subject=subject: hit(subject, item))
            assert (found.answered, found.hits, found.linked) == (len(items), len(hits), linked)
            assert [found.share, found.mean_place, found.low, found.high] == approx([share, place, *ends], abs=1e-6)
    for some in (tracker.job.names, tracker.job.publishers):
        counts = [subject.overall.hits for subject in some.rows]
        assert counts == sorted(counts, reverse=True)
    ((name, count),) = Counter(name for item in tracker.truth for name in item["order"]).most_common(1)
    rate = count / len(tracker.truth)
    assert f"is mentioned in {rate:.1%} of answers" in tracker.page and f"{name} {rate:.1%}" in tracker.text


def test_questions_absences_and_moves_equal_an_independent_count(tracker):
    newest = [item for item in tracker.truth if item["run"] == "news-4"]
    said = {i["question"]: {n for j in newest if j["question"] == i["question"] for n in j["said"]} for i in newest}
    answered = Counter(item["question"] for item in tracker.truth)
    for subject in tracker.all:
        hits = Counter(item["question"] for item in tracker.truth if hit(subject, item))
        assert (subject.questions.total, len(subject.questions.rows)) == (len(hits), min(len(hits), 6))
        for each in subject.questions.rows:
            last = max(i["day"] for i in tracker.truth if i["question"] == each.question and hit(subject, i))
            assert (each.hits, each.answered, each.day) == (hits[each.question], answered[each.question], last)
            assert each.quotes.rows
        absent = {q: (names, hits[q]) for q, names in said.items() if names and subject.name not in names}
        found = {each.question: (set(each.rivals), each.earlier) for each in subject.absences.rows}
        assert (found, subject.absences.total) == ((absent, len(absent)) if subject.kind == "name" else ({}, 0))
        assert len(subject.moves) == 2 * bool(hits)
        for move in subject.moves:
            rates = []
            for days in (move.comparison.before, move.comparison.after):
                cells = {}
                for item in (item for item in tracker.truth if item["day"] in days):
                    cells.setdefault((item["question"], item["model"]), []).append(hit(subject, item))
                rates.append({cell: sum(each) / len(each) for cell, each in cells.items()})
            both = rates[0].keys() & rates[1].keys()
            assert [move.before, move.after] == approx([sum(each[c] for c in both) / len(both) for each in rates])
            assert not move.beyond_noise
    assert any(0 < name.absences.total < len(said) for name in tracker.job.names.rows)


def test_the_figures_that_are_not_read_from_their_views_equal_them(tracker):
    connection = connect(tracker.path)
    for model in tracker.job.models:
        own = f"WHERE model = '{model.label}'"
        changes = connection.sql(f"SELECT jaccard FROM run_changes {own} ORDER BY run_id").fetchall()
        assert [night.jaccard for night in model.nights] == [None, *(jaccard for (jaccard,) in changes)]
        counts = f"SELECT (SELECT count(*) FROM weak_questions {own}) / count(*) FROM question_coverage {own}"
        assert (model.weak_rate,) == approx(connection.sql(counts).fetchall()[0])


def test_a_claim_is_shown_as_written_and_only_with_its_own_sources(tmp_path):
    lines = [
        "## Bolt",
        "* It costs €9 [1].",
        "## Others",
        "**Acme**很好，也很便宜。Nobody backs Acme. See [the shop](https://a.com/x).",
    ]
    text = "\n".join(lines)

    def span(part, index):
        return text.index(part), text.index(part) + len(part), index

    spans = [span("It costs €9", 0), span("很便宜。", 1), span("很便宜。", 0), span("See [the shop]", 1)]
    rows = [answer(0, ["a.com", "b.com", "unused.com"], spans, answer=text), answer(1, answer="# Acme")]
    (job,) = measure(Store(tmp_path), [publish(tmp_path, rows, watch=[ACME, BOLT])]).jobs
    found = {
        subject.name: [
            (quote.context, quote.text, [link.href for link in quote.links.rows])
            for each in subject.questions.rows
            for quote in each.quotes.rows
        ]
        for subject in job.names.rows + job.publishers.rows
    }
    a, b, chinese = "https://a.com/0", "https://b.com/1", "Acme很好，也很便宜。"
    assert {name: [quote[1:] for quote in quotes] for name, quotes in found.items()} == {
        "Acme": [(chinese, [a, b]), ("Nobody backs Acme.", []), ("Acme", [])],
        "Bolt": [("It costs €9.", [a])],
        "a.com": [("It costs €9.", [a]), (chinese, [a, b])],
        "b.com": [(chinese, [b, a]), ("See the shop.", [b])],
        "unused.com": [],
    }
    assert found["Bolt"][0][0] == "Bolt"


def week(says, questions=range(14), **columns):
    return [answer(row, [f"{says.lower()}.example"], answer=f"{says} is best.", **columns) for row in questions]


def test_a_real_change_is_told_in_words(tmp_path):
    runs = [publish(tmp_path, week(says), day, watch=[ACME, BOLT]) for day, says in enumerate(("Acme", "Bolt"), 1)]
    _, text, page = shown(tmp_path, runs)
    for part in ("Acme fell from 100.0% to 0.0%", "Bolt rose from 0.0% to 100.0%", "bolt.example rose from 0.0%"):
        assert part in " ".join(text.split())
    assert "+100.0 points" in page and "Absent while rivals appear" in page


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(week("Acme") + week("Bolt", range(14, 60)), id="added questions"),
        pytest.param(week("Acme") + week("Bolt", model="n"), id="an added model"),
        pytest.param(week("Acme", [0]) + week("Bolt", range(1, 14), status="fallback"), id="search was down"),
        pytest.param(week("Acme", [0]) + week("Nothing", range(1, 14), quiet=True), id="a quiet night"),
        pytest.param(
            week("Acme", range(1, 14)) + [row for n in range(40) for row in week("Bolt", [0], repeat=n)],
            id="many repeats of one question",
        ),
    ],
)
def test_what_is_not_a_change(tmp_path, later):
    runs = [publish(tmp_path, rows, day, watch=[ACME, BOLT]) for day, rows in enumerate((week("Acme"), later), 1)]
    (job,) = measure(Store(tmp_path), runs).jobs
    assert [(each.moved, each.questions > 0) for each in job.comparisons] == [(0, True)]


def test_chance_is_seldom_called_a_change_and_a_large_change_is_found():
    """Ten names on 40 questions. Each question has its own rate on each day, which its four repeats share."""
    chance, connection, days = random.Random(2), duckdb.connect(), [date(2026, 3, 1), date(2026, 3, 8)]
    cells = [(day, q) for day in days for q in range(40)]
    asked = [{"item": 4 * n + r, "day": day, "q": q} for n, (day, q) in enumerate(cells) for r in range(4)]
    connection.register("given", pa.Table.from_pylist(asked)).execute(
        """CREATE TABLE asked AS SELECT *, 0 AS engine, true AS comparable FROM given;
        CREATE TABLE subjects AS SELECT range AS subject, 'name' AS kind, range AS name FROM range(10)"""
    )

    def moved(rise):
        hits = []
        for subject, (n, (day, _)) in ((subject, cell) for subject in range(10) for cell in enumerate(cells)):
            mean = 0.2 + rise * (subject == 0 and day == days[1])
            rate = chance.betavariate(2 * mean, 2 * (1 - mean))
            hits += [{"subject": subject, "item": 4 * n + r, "hit": chance.random() < rate} for r in range(4)]
        connection.register("hits", pa.Table.from_pylist(hits))
        moves = read_moves(Working(connection, SimpleNamespace(comparisons=[Comparison(days[:1], days[1:])])))
        return {subject for subject, (move,) in moves.items() if move.beyond_noise}

    assert sum(bool(moved(0)) for _ in range(80)) <= 4
    assert sum(0 in moved(0.4) for _ in range(20)) >= 18


def test_a_publisher_beyond_the_list_is_added_if_it_moved(tmp_path, monkeypatch):
    monkeypatch.setitem(subjects.MOST_LISTED, "publisher", 1)
    monkeypatch.setattr(subjects, "MOST_MOVERS", 1)
    before = [answer(row, ["big.com", "steady.com", "gone.com"]) for row in range(20)]
    after = [answer(row, ["big.com", "steady.com", "new.com"][: 2 + (row < 15)]) for row in range(20)]
    coverage, _, page = shown(tmp_path, [publish(tmp_path, before), publish(tmp_path, after, 2)])
    assert [each.name for each in coverage.jobs[0].publishers.rows] == ["big.com", "gone.com"]
    assert "1 smaller move left out" in page
    assert connect(tmp_path).sql(queries.query("moves", coverage.jobs[0])).fetchall()[-1][:3:2] == ("steady.com", "m")


def test_the_page_is_bounded_and_its_sql_gives_what_is_left_out(tmp_path):
    watch = [Watch(name=f"O'Firm{number}") for number in range(40)]

    def rows(size):
        text = "".join(f"O'Firm{number} sells {'very ' * size}well. " for number in range(30))
        made = [answer(q, [f"site{q}.com", "a.com"], answer=text, title="t" * size) for q in range(size)]
        made += [answer(1000 + q, status="failed", answer=None) for q in range(size)]
        return made + [answer(2000 + q, answer="Nothing new", quiet=True) for q in range(size)]

    runs = [publish(tmp_path, rows(120), day, watch=[*watch]) for day in (1, 2, 3)]
    publish(tmp_path, [answer(5000, ["later.com", "a.com"], answer="O'Firm1 O'Firm39")], 4, watch=watch)
    coverage, _, page = shown(tmp_path, runs)
    (job,) = coverage.jobs
    assert len(page.encode()) < 450_000
    connection = connect(tmp_path)
    offered = {
        text: html.unescape(sql) for text, sql in re.findall(r"<summary>([^<]*)</summary><pre>(.*?)</pre>", page, re.S)
    }
    assert {text: len(connection.sql(sql).fetchall()) for text, sql in offered.items()} == {
        "15 more names left out. SQL for all": 40,
        "101 more publishers left out. SQL for all": 121,
        "114 more questions and 354 more answers left out. SQL for all its answers": 360,
        "114 more questions and 354 more answers left out. SQL for all its claims": 360,
        "2 more answers left out. SQL for all its claims": 3,
        "100 more failures left out. SQL for all": 360,
        "110 more questions left out. SQL for all": 120,
        "105 more questions left out. SQL for all": 120,
    }
    absent = SimpleNamespace(name="O'Firm39")
    assert len(connection.sql(queries.query("absences", job, absent)).fetchall()) == 120
    (apart,) = measure(Store(tmp_path), [runs[0], runs[2]]).jobs
    assert connection.execute(queries.query("publishers", apart)).fetchone() == ("a.com", 240, 240)
