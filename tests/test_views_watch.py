"""Watched names: each rule on a sentence of its own, and every figure against a count made without SQL."""

import random
import unicodedata
from collections import Counter, defaultdict

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from pipeline.core.errors import InputError
from pipeline.core.settings import Job, Watch
from pipeline.outputs.views import add_views, definitions
from pipeline.outputs.views.watch import LONGEST_SPELLING, MOST_NAMES, MOST_SPELLINGS, check_watch, watch_sql
from pipeline.store.layout import Store
from pipeline.store.query import open_tables
from tests.test_views import answer, connect, publish, table

HOSTILE = "x'); DROP TABLE t; -- (.*) \\E\\Q $1"
NAMES = [
    Watch(name="Acme", aliases=["Acme Corp", "艾克米"], domains=["acme.example"]),
    Watch(name="Meta", domains=["https://www.Meta.example/"]),
    Watch(name="Apple", match_case=True),
    Watch(name="AWS", domains=["aws.amazon.com"]),
    Watch(name="NHS", domains=["nhs.uk", "bücher.de"]),
    Watch(name="Яндекс", aliases=["Яндекс Маркет"], domains=["acme.example"]),
    *(Watch(name=name) for name in ("C++", ".NET", "Coca-Cola", "McDonald's", "York", "New York", "Nestlé", "HTTP")),
    *(Watch(name=name) for name in ("华为", "ソニー", "삼성", "ปตท", "टाटा", "أرامكو", HOSTILE)),
]


def macros(names):
    connection = duckdb.connect()
    for statement in [*watch_sql({"it's": names}).values(), definitions()["names_in"]]:
        connection.execute(statement)
    return connection


@pytest.fixture(scope="module")
def watching():
    return macros(NAMES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("metabolism, Metaé, éMeta, submeta, Meta2 and 3Meta", []),
        ("META, meta; (Meta) **Meta** _Meta_ Meta-owned Meta Meta", ["Meta"] * 8),
        ("Acme's and Acme’s", ["Acme", "Acme"]),
        ("Acme Corp, **Acme** Corp and Acme Corporation", ["Acme"] * 3),
        ("an apple, APPLE and Apple", ["Apple"]),
        ("C++, c++20, ObjC++ and .NET but not xNET", ["C++", "C++", ".NET"]),
        ("Coca‑Cola at McDonald’s in New\u202fYork, near York", ["Coca-Cola", "McDonald's", "New York", "York"]),
        ("* New\n* York", ["York"]),
        ("NESTLÉ, not Nestléx or Nestle", ["Nestlé"]),
        ("我认为艾克米比Meta和华为Acme好，2024华为", ["Acme", "Meta", "华为", "Acme", "华为"]),
        ("Meta华为", ["Meta", "华为"]),
        ("ソニーは、삼성은, บริษัทปตทจำกัด", ["ソニー", "삼성", "ปตท"]),
        ("ЯНДЕКС, Яндекс Маркетинг, но не Яндексоид", ["Яндекс", "Яндекс"]),
        ("टाटा। टाटानगर أرامكو، أرامكون", ["टाटा", "أرامكو"]),
        ("https://acme.example/meta?x=York www.meta.example <http://a.example/Acme>", []),
        ("https://ru.example/wiki/Яндекс https://zh.example/wiki/艾克米 [a](/wiki/Meta_(Acme))", []),
        ("见https://a.example/x，华为|https://a.example|Meta|", ["华为", "Meta"]),
        ("[Acme](https://meta.example/York) sells", ["Acme"]),
        ("So.([acme.example](https://acme.example), [Meta](https://a.example)) [meta.example](https://a.example)", []),
        ("Acme【3†Meta】 over HTTP", ["Acme", "HTTP"]),
        (f"x'); DROP TABLE t; -- (anything) {HOSTILE}", [HOSTILE]),
    ],
)
def test_what_counts_as_a_mention(watching, text, expected):
    assert watching.execute("SELECT names_in('it''s', ?), names_in('other', ?)", [text, text]).fetchone() == (
        expected,
        [],
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (("acme.example", "https://shop.acme.example/a", None), ["Acme", "Яндекс"]),
        (("meta.example", None, "meta.example"), ["Meta"]),
        (("notmeta.example", None, None), []),
        (("amazon.com", "https://docs.AWS.amazon.com:443/a", None), ["AWS"]),
        (("amazon.com", None, "aws.amazon.com"), ["AWS"]),
        (("amazon.com", "https://www.amazon.com/aws.amazon.com", "aws.amazon.com"), []),
        (("amazon.com", None, "amazon.com"), []),
        (("england.nhs.uk", None, None), ["NHS"]),
        (("xn--bcher-kva.de", None, None), ["NHS"]),
        ((None, None, None), []),
    ],
)
def test_whose_source_it_is(watching, source, expected):
    assert sorted(watching.execute("SELECT names_cited('it''s', ?, ?, ?)", source).fetchone()[0]) == expected


@settings(max_examples=25)
@given(st.text(st.characters(exclude_categories=["C", "Z"]) | st.sampled_from("\\'\"[]()|.*+?^$ a"), max_size=12))
def test_any_name_is_text_and_finds_itself(typed):
    name = " ".join(unicodedata.normalize("NFC", f"z{typed}").split())
    found = macros([Watch(name=name)]).execute("SELECT names_in('it''s', ?)", [f"So {name} it is"]).fetchone()
    assert found == ([name],)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([Watch(name="Acme"), Watch(name="Acme")], "'Acme' twice"),
        ([Watch(name="Acme"), Watch(name="Other", aliases=[" ACME "])], "under 'Acme' and under 'Other'"),
        ([Watch(name=" ")], "a letter or a digit"),
        ([Watch(name="Acme", aliases=["*"])], "a letter or a digit"),
        ([Watch(name="a\x1b[2J")], "a letter or a digit"),
        ([Watch(name="a" * (LONGEST_SPELLING + 1))], "at most 100 characters"),
        ([Watch(name="Acme", domains=["Acme"])], "'Acme' is not a domain"),
        ([Watch(name="Acme", domains=["a.com, b.com"])], "is not a domain"),
        ([Watch(name="Acme", domains=["me@a.com"])], "is not a domain"),
        ([Watch(name="Acme", domains=["https://github.com/acme"])], "is a page.*'github.com'"),
        ([Watch(name=f"n{n}") for n in range(MOST_NAMES + 1)], "201 names, and the limit is 200"),
        ([Watch(name="a", aliases=[f"a{n}" for n in range(MOST_SPELLINGS)])], "1,001 names and aliases"),
    ],
)
def test_a_list_that_cannot_be_counted_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        check_watch(names)


def test_the_longest_list_that_is_allowed_works():
    names = [
        Watch(name=f"Firm{n}", aliases=[f"Фирма {n} номер {each} " + "ы" * 70 for each in range(4)])
        for n in range(MOST_NAMES)
    ]
    found = macros(names).execute("SELECT names_in('it''s', ?)", [f"firm19, Firm1999, {names[7].aliases[3]}"])
    assert found.fetchone() == (["Firm19", "Firm7"],)


# Answers are made of these pieces, so what each one mentions is known without searching it.
PIECES = [
    *(("Acme's range is wide. ", "Acme"), ("ACME Corp ships fast. ", "Acme"), ("Meta leads. ", "Meta")),
    *(("艾克米的产品很好。", "Acme"), ("很多人选择华为手机。", "华为"), ("其次是Meta公司。", "Meta")),
    *(("Яндекс Маркет дешевле. ", "Яндекс"), ("Метаболизм и Яндексоид. ", None), ("没有别的。", None)),
    *(("It helps metabolism. ", None), ("See [this](https://acme.example/Meta). ", None)),
]
OWNERS = {"acme.example": ["Acme", "Яндекс"], "meta.example": ["Meta"], "news.example": [], "wire.example": []}


def tracked(path, days=2, questions=6, **job_settings):
    """Publishes runs of two models and three repeats. Gives their summaries, and the truth about each answered item."""
    chance, runs, truth = random.Random(5), [], []
    for day in range(1, days + 1):
        rows = [answer(99, ["acme.example"], answer="Acme", listed=False)]
        for model, row, repeat in ((m, q, r) for m in "mn" for q in range(questions) for r in range(3)):
            if chance.random() < 0.1:
                rows.append(answer(row, model=model, repeat=repeat, status="failed", answer=None, error_kind="timeout"))
                continue
            pieces = chance.choices(PIECES[row:] or PIECES, k=chance.randint(1, 4))
            domains = chance.sample(list(OWNERS), chance.randint(0, 3))
            spans = [(0, len(pieces[0][0].strip()), index) for index in range(len(domains[:2]))]
            rows.append(answer(row, domains, spans, model=model, repeat=repeat, answer="".join(t for t, _ in pieces)))
            said = [name for _, name in pieces if name]
            truth.append(
                {"run": f"news-{day}", "model": model, "question": f"Question {row}?", "repeat": repeat, "said": said}
                | {"order": list(dict.fromkeys(said)), "listed": domains, "cited": domains[:2]}
                | {"owners": {name for domain in domains[:2] for name in OWNERS[domain]}}
            )
        runs.append(publish(path, rows, day, **{"watch": NAMES[:6] + NAMES[-7:-6]} | job_settings))
    return runs, truth


def interval(items, is_hit):
    """The formula of docs/coverage.md, from a list of items."""
    asked = defaultdict(list)
    for item in items:
        asked[item["question"]].append(is_hit(item))
    n, z = len(items), 1.959964
    p, m = sum(map(is_hit, items)) / n, sum(len(each) ** 2 for each in asked.values()) / n
    spread = sum((sum(each) - p * len(each)) ** 2 for each in asked.values()) + m * m / 2
    worth = min(n, max(n / m, p * (1 - p) * n * n / spread))
    half = z * (worth * p * (1 - p) + z * z / 4) ** 0.5
    return [(p * worth + z * z / 2 + side * half) / (worth + z * z) for side in (-1, 1)]


def test_mentions_and_visibility_equal_an_independent_count(tmp_path):
    runs, truth = tracked(tmp_path)
    connection = connect(tmp_path)
    assert Counter(
        connection.sql("SELECT run_id, model, question, repeat, name, mentions, rank, cited FROM mentions").fetchall()
    ) == Counter(
        (
            *(item["run"], item["model"], item["question"], item["repeat"], name, item["said"].count(name)),
            *(item["order"].index(name) + 1 if name in item["said"] else None, name in item["owners"]),
        )
        for item in truth
        for name in {*item["said"], *item["owners"]}
    )
    rows = table(connection, "SELECT * EXCLUDE (run_date, provider) FROM visibility")
    assert len(rows) == 2 * 2 * len(runs[0].info.settings.watch)
    owning = {watch.name for watch in runs[0].info.settings.watch if watch.domains}
    no_sites = {"cited": None, "cited_rate": None}
    assert set() < owning < {row["name"] for row in rows}
    for row in rows:
        name, items = row["name"], [i for i in truth if (i["run"], i["model"]) == (row["run_id"], row["model"])]
        ranks = [item["order"].index(name) + 1 for item in items if name in item["said"]]
        cited = sum(name in item["owners"] for item in items)
        low, high = interval(items, lambda item, name=name: name in item["said"])
        expected = (
            {"answered": len(items), "mentioned": len(ranks), "rate": len(ranks) / len(items)}
            | {"rate_low": low, "rate_high": high, "share": len(ranks) / sum(len(item["order"]) for item in items)}
            | {"mean_rank": sum(ranks) / len(ranks) if ranks else None}
            | ({"cited": cited, "cited_rate": cited / len(items)} if name in owning else no_sites)
        )
        assert {key: row[key] for key in expected} == approx(expected, abs=1e-6)
    for row in table(connection, "FROM domain_share"):
        items = [item for item in truth if (item["run"], item["model"]) == (row["run_id"], row["model"])]
        expected = interval(items, lambda item, domain=row["domain"]: domain in item["listed"])
        assert [row["rate_low"], row["rate_high"]] == approx(expected, abs=1e-6)


def test_an_item_with_several_candidates_counts_once(tmp_path):
    rows = [answer(0, answer="Meta, Acme"), answer(0, answer="Acme", candidate_index=1), answer(1, status="failed")]
    publish(tmp_path, [*rows, answer(0, model="n", status="failed", answer=None)], watch=NAMES[:1])
    found = connect(tmp_path).sql("SELECT answered, mentioned, rate, rate_high, share FROM visibility ORDER BY model")
    assert found.fetchall() == [(1, 1, 1, 1, 1), (0, 0, None, None, None)]


def test_each_job_has_its_newest_list_unless_its_file_is_named(tmp_path):
    rows = [answer(0, answer="Acme, Meta and Apple")]
    publish(tmp_path, rows, 1, watch=NAMES[:1])
    publish(tmp_path, rows, 2, watch=NAMES[1:2])
    publish(tmp_path, rows, 1, job="other", watch=NAMES[2:3])
    publish(tmp_path, rows, 1, job="unwatched")
    query = "SELECT run_id, name FROM mentions ORDER BY ALL"
    for jobs, name in (([], "Meta"), ([Job(run="news", watch=NAMES[:1])], "Acme")):
        connection = open_tables(Store(tmp_path), ["news-1", "other-1", "unwatched-1"])
        add_views(connection, query, store=Store(tmp_path), jobs=jobs)
        assert connection.sql(query).fetchall() == [("news-1", name), ("other-1", "Apple")]


WORLDS = {
    "independent repeats": (lambda chance: 0.3, 0.3),
    "correlated repeats": (lambda chance: chance.betavariate(0.6, 1.4), 0.3),
    "identical repeats": (lambda chance: chance.random() < 0.3, 0.3),
    "a few questions always name it": (lambda chance: 1 if chance.random() < 0.06 else 0.02, 0.0788),
}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(("questions", "repeats"), [(8, 3), (20, 30), (50, 5)])
def test_the_interval_covers_the_true_rate(world, questions, repeats):
    (draw, true_rate), chance, rows = WORLDS[world], random.Random(1), []
    for trial in range(300):
        for _ in range(questions):
            rate, answered = draw(chance), repeats - (chance.random() < 0.2)
            rows.append({"trial": trial, "n": answered, "k": sum(chance.random() < rate for _ in range(answered))})
    connection = duckdb.connect().register("trials", pa.Table.from_pylist(rows))
    connection.execute("".join(definitions()[name] for name in ("wilson", "bound_of_sums", "rate_bound")))
    covered, width, naive = connection.execute(
        """SELECT avg(($1 BETWEEN low AND high)::INTEGER), avg(high - low), avg(naive) FROM (
            SELECT rate_bound(k, n, -1) AS low, rate_bound(k, n, 1) AS high,
                wilson(sum(k), sum(n), 1) - wilson(sum(k), sum(n), -1) AS naive
            FROM trials GROUP BY trial)""",
        [true_rate],
    ).fetchone()
    assert covered >= 0.9
    if world == "independent repeats" and questions == 50:
        assert width < 1.2 * naive, "repeats that really are independent must still narrow the interval"
