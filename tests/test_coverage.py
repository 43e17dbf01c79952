"""The report's figures, its text and its page."""

import re
from datetime import date, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pipeline.core.errors import InputError
from pipeline.outputs.coverage import charts, measure, periods, report, summary_text, write_report
from pipeline.outputs.coverage.categories import OTHER, Categories
from pipeline.outputs.coverage.wording import percent
from pipeline.store.layout import Store
from tests.test_views import PAPER, answer, publish


def shown(path, summaries, categories=None):
    """The figures, the summary with single spaces, and the page."""
    coverage = measure(Store(path), summaries, categories)
    write_report(coverage, path / "new" / "report.html")
    page = (path / "new" / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"\bNone\b|\bnan\b|<script|<link rel=.stylesheet|src=|url\(", page)
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids)) and set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)
    return coverage, re.sub(" +", " ", summary_text(coverage)), page


def test_one_run_shows_the_figures_of_the_views(tmp_path):
    _, text, page = shown(tmp_path, [publish(tmp_path, PAPER)])
    for line in (
        *("Items 9", "Grounded rate 60.0%", "Span coverage 55.0%", "HHI 0.389", "Gini 0.22", "Cost $0.06"),
        *("Domains 3", "Domains cited 2", "unknown domain 1 of 8", "half the share 1", "one domain or none 80.0%"),
        *("a.com 60.0% (50.0%)", "2 items failed, timeout", "not that it is true", "Searches an answer 0.8"),
        "Cited most: a.com (60.0% of answers) and b.com (20.0%).",
    ):
        assert line in text
    for part in ("55.0%", "95% interval 23–89%", "only a.com", "<svg", "not that it is true", "needs two runs"):
        assert part in page
    assert not re.search("unlisted|simulat", text + page, re.IGNORECASE)


def test_runs_are_taken_together_and_only_the_chosen_ones(tmp_path):
    runs = [
        publish(tmp_path, [answer(0, ["a.com", "b.com"]), answer(1, ["b.com"]), answer(2)]),
        publish(tmp_path, [answer(0, status="failed", answer=None)], day=2),
        publish(tmp_path, [answer(0, ["a.com", "c.com"])], day=3),
    ]
    publish(tmp_path, [answer(0, ["later.com"])], day=4)
    coverage, text, page = shown(tmp_path, [*runs, runs[0]])
    (job,) = coverage.jobs
    (model,) = job.models
    assert (model.grounded_rate, model.hhi, model.tallies) == (3 / 4, approx(9 / 25), [2, 2, 1])
    a, b, _ = job.publishers.rows
    assert (a.name, a.overall.rate, a.overall.share) == ("a.com", 2 / 4, 2 / 5)
    assert [(each := b.standings.get((0, day))) and each.rate for day in job.periods] == [2 / 3, None, 0]
    assert [night.jaccard for night in model.nights] == [None, None, 1 / 3]
    assert job.weakest.rows == ["Question 2?", "Question 1?", "Question 0?"]
    assert "news-3 against news-1\n 1 gained, 1 lost, Jaccard overlap 0.33 (1 item answered, against 3)" in text
    assert charts.trends(job)[0].strokes == [("m", "", "M0.00 33.3h0M100.00 0.0h0")]
    assert "later.com" not in text + page


def test_models_stand_side_by_side_and_jobs_apart(tmp_path):
    first = [
        answer(0, ["a.com"], provider="vertex", cost_usd=None),
        answer(0, ["a.com", "b.com"], [(0, 5, 0)]),
        answer(1, cost_usd=None),
    ]
    runs = [publish(tmp_path, first), publish(tmp_path, [answer(0, ["c.com"])], job="other")]
    coverage, text, page = shown(tmp_path, runs)
    assert [[each.name for each in job.publishers.rows] for job in coverage.jobs] == [["a.com", "b.com"], ["c.com"]]
    for line in ("vertex:m m\n", "Cost unknown at least $0.01", "b.com - 0.0% (50.0%)", "m and vertex:m 0.50 1.00"):
        assert line in text
    assert re.findall(r'<h2 id="([\w-]+)">Publishers', page) == ["job-1-publishers", "job-2-publishers"]
    assert "Providers mark spans in different ways" in text and "Providers mark spans in different ways" in page


@pytest.mark.parametrize(
    ("answers", "caution"),
    [
        ([], "No items have been published"),
        ([answer(0, status="pending", answer=None, attempt_count=0)], "No answer has a source"),
        ([answer(0, status="pending", answer=None, attempt_count=0)], "Unfinished: 2 items pending"),
        ([answer(0)], "No answer has a source"),
        ([answer(0, [None])], "No source has a known domain"),
    ],
)
def test_a_report_with_nothing_to_chart_says_why(tmp_path, answers, caution):
    _, text, page = shown(tmp_path, [publish(tmp_path, answers, day, simulated=True) for day in (1, 2)])
    assert caution in text and caution in page
    assert text.startswith("Simulated") and '<p class="notice">Simulated' in page


def test_the_page_opens_with_plain_answers_and_leaves_concentration_for_later(tmp_path):
    _, _, page = shown(tmp_path, [publish(tmp_path, PAPER)])
    body = page.partition("<body>")[2]
    places = [body.index(part) for part in ("Cited most", "<nav", '<h2 id="publishers"', "<blockquote>", "HHI")]
    assert places == sorted(places)


def test_failed_questions_are_named_and_quiet_nights_stand_apart(tmp_path):
    quiet, failed = {"answer": "Nothing new.", "quiet": True}, {"status": "failed", "answer": None}
    first = [answer(0, ["a.com", "b.com"]), answer(1, **quiet), answer(2, **failed, error_kind="reset"), answer(3)]
    second = [answer(0, **quiet), answer(1, **quiet), answer(2, **failed, error_kind="timeout", error="secret")]
    first.append(answer(4, status="fallback", error_kind="search_error"))
    coverage, text, page = shown(tmp_path, [publish(tmp_path, first), publish(tmp_path, second, 2)])
    (job,) = coverage.jobs
    assert [(gap.question, gap.status, gap.cause, gap.day.day, gap.items) for gap in job.gaps.rows] == [
        ("Question 2?", "failed", "timeout", 2, 2),
        ("Question 4?", "fallback", "search_error", 1, 1),
    ]
    assert [(each.question, each.quiet, each.answered) for each in job.quiet.rows] == [
        ("Question 1?", 2, 2),
        ("Question 0?", 1, 2),
    ]
    assert job.weakest.rows == ["Question 3?", "Question 4?", "Question 0?"]
    assert (job.models[0].weak_rate, job.models[0].footings[2].cited_domains) == (approx(2 / 3), 2)
    for line in ("1 question lacks a searched answer: “Question 2?”", "In 3 of 6 answers, the model searched"):
        assert line in text and line in page
    assert "took too long" in page and "secret" not in text + page


def test_only_the_jobs_that_ran_last_are_on_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_JOBS", 1)
    _, text, page = shown(tmp_path, [publish(tmp_path, [answer(0, [f"{j}.com"])], len(j), j) for j in ("old", "newer")])
    assert "1 older job left out: old." in page and "newer.com" in page and "old.com" not in page
    assert "old.com" in text


@given(st.lists(st.sampled_from([0, 0.01, 0.3, 0.3, 0.31, 0.33, 0.7, 1]), min_size=1, max_size=8))
def test_lines_that_coincide_are_drawn_apart_and_others_stay_in_place(rates):
    heights = [line[0][1] for line in charts._apart([[(0, rate)] for rate in rates], 1)]
    assert all(above - below > 0.0199 for below, above in pairwise(sorted(heights)))
    for rate, height in zip(rates, heights, strict=True):
        crowd = sum(abs(rate - other) < 0.2 for other in rates) - 1
        assert abs(height - rate) <= 0.01 * crowd + 1e-9


@pytest.mark.parametrize(
    ("count", "step", "every", "unit", "stretches"),
    [
        (1, 1, None, "day", []),
        (3, 7, "week", "week", [1]),
        (4, 7, "week", "week", [1, 2]),
        (11, 1, None, "day", [1, 5]),
        (14, 1, None, "day", [7]),
        (32, 1, None, "week", [7, 16]),
        (52, 7, "week", "month", [1, 26]),
        (365, 1, None, "month", [7, 182]),
        (40, 31, "month", "quarter", [1, 20]),
    ],
)
def test_periods_and_stretches_suit_the_job(count, step, every, unit, stretches):
    days = [date(2026, 1, 5) + timedelta(days=step * number) for number in range(count)]
    assert periods.unit_for(days, every) == unit
    found = periods.comparisons(days)
    assert [(len(each.before), each.after) for each in found] == [(size, days[-size:]) for size in stretches]
    assert all(each.before[-1] < each.after[0] for each in found)


def test_text_from_outside_stays_text(tmp_path):
    markup = '<script>alert(1)</script>"\x1b[2J\u202e'
    (tmp_path / "c.csv").write_text("domain,category\na.com,<script>x</script>\n")
    rows = [answer(0, ["a.com"], question=markup, model=markup), answer(1, status="failed", error_kind=markup)]
    _, text, page = shown(tmp_path, [publish(tmp_path, rows, day) for day in (1, 2)], tmp_path / "c.csv")
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search("[\x1b\u202e]", text + page)


def test_the_report_replaces_only_a_web_page(tmp_path):
    (tmp_path / "list.csv").write_text("Why?")
    with pytest.raises(InputError, match="End the name with"):
        write_report(measure(Store(tmp_path), []), tmp_path / "list.csv")
    assert (tmp_path / "list.csv").read_text() == "Why?"


def test_categories_add_up_shares(tmp_path):
    (tmp_path / "c.csv").write_text("domain,category\nb.com,News\nc.com,NEWS\nunused.com,Blogs\n")
    coverage, text, page = shown(tmp_path, [publish(tmp_path, PAPER)], tmp_path / "c.csv")
    assert coverage.jobs[0].categories.rows == ["News", OTHER]
    assert "News 50.0%\n Uncategorised 50.0%" in text
    assert "2 domains" in page


def test_each_job_has_its_own_categories_unless_a_file_is_given(tmp_path):
    for name in ("One", "Two"):
        (tmp_path / name).write_text(f"domain,category\na.com,{name}\n")
    files = {"a": str(tmp_path / "One"), "b": None, "c": str(tmp_path / "Two")}
    runs = [publish(tmp_path, [answer(0, ["a.com"])], job=job, categories=file) for job, file in files.items()]
    assert [job.categories.rows for job in measure(Store(tmp_path), runs).jobs] == [["One"], [], ["Two"]]
    assert [job.categories.rows for job in measure(Store(tmp_path), runs, tmp_path / "One").jobs] == [["One"]] * 3


@pytest.mark.parametrize(
    "content",
    [
        b"domain,category\nbbc.co.uk,M\xc3\xa9dias\n.gov,State\n",
        "\ufeffCategory;Notes;Domain \r\nMédias;;WWW.BBC.CO.UK\r\n;;\r\n State ;x;*.GOV\r\n".encode(),
        "Domain\tType\nhttps://news.bbc.co.uk/a?b=c\tMédias\nbbc.co.uk/\tmédias\n.gov\tState\nx.com\t\n".encode(
            "utf-16"
        ),
        'My publishers,\n\ndomain,category\n"bbc.co.uk",Médias\n.gov,State\n'.encode(),
    ],
)
def test_categories_as_people_type_them(tmp_path, content):
    (tmp_path / "c.csv").write_bytes(content)
    categories = Categories(tmp_path / "c.csv")
    assert list(map(categories.of, ["bbc.co.uk", "nasa.gov", "abbc.co.uk", "x.com"])) == [
        "Médias",
        "State",
        OTHER,
        OTHER,
    ]


def test_the_longest_ending_wins_in_either_spelling(tmp_path):
    (tmp_path / "c.csv").write_text("domain,category\nac.uk,Study\nox.ac.uk,Oxford\nBücher.de,Books\n", "utf-8")
    categories = Categories(tmp_path / "c.csv")
    names = ["cam.ac.uk", "ox.ac.uk", "xn--bcher-kva.de", "bücher.de"]
    assert list(map(categories.of, names)) == ["Study", "Oxford", "Books", "Books"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.com,News\nb.com,Blogs\n", "first row must name the columns"),
        ("", "first row must name the columns"),
        ("domain,owner,country\na.com,x,y\n", "Name the one with the categories"),
        ("domain,category\nReuters,News\n", "line 2: 'Reuters' is not a domain"),
        ("domain,category\nnews.a.com,News\nshop.a.com,Shops\n", "line 3.*but line 2"),
        ("domain,category\na.com,\n", "'category' is empty"),
        (None, "Cannot read"),
    ],
)
def test_unclear_categories_are_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "c.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        Categories(tmp_path / "c.csv")


@given(st.floats(1e-6, 1e7))
def test_an_axis_holds_its_values_without_much_to_spare(value):
    assert value * (1 - 1e-9) <= charts.ceiling(value) <= 2 * value


@given(st.integers(1, 10**6), st.integers(1, 10**6))
def test_rounding_never_says_none_or_all_of_some(part, rest):
    assert percent(part / (part + rest)) not in ("0.0%", "100.0%")
