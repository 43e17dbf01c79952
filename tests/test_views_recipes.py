"""Every recipe in the docs runs as printed, and finds what its heading says."""

import datetime
import re

import pytest
from pytest import approx

from pipeline.core.settings import Watch
from pipeline.outputs.views import add_views
from pipeline.store.layout import Store
from pipeline.store.query import open_tables
from tests.test_views import DOCS, answer, publish

PAGE = (DOCS / "recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]+)\n.*?```sql\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
FIRST, SECOND = datetime.date(2026, 3, 1), datetime.date(2026, 3, 2)
EXPECTED = {
    "A watched name over time": [
        (FIRST, "m", 0, None, None, 0),
        (SECOND, "m", 0.5, 1 / 3, 2, 0.5),
        (FIRST, "n", 0, None, None, 0),
    ],
    "The publishers behind the answers that leave a name out": [("example.com", 1)],
    "The leading publishers of the newest run": [("m", "example.com", 2, 2 / 3), ("m", "new.org", 1, 1 / 3)],
    "One publisher over time": [(FIRST, "m", 0, 0, 0.79345), (SECOND, "m", 1, 0.34238, 1), (FIRST, "n", 0, 0, 0.79345)],
    "The claims that a publisher backs": [
        (SECOND, "Question 0?", "01234", "https://example.com/0"),
        (SECOND, "Question 1?", "01234", "https://example.com/0"),
    ],
    "Questions that never find a publisher": [("Question 2?", 1)],
    "Publishers that are listed but not cited": [("gemini", "m", "seen.net", 1, 0)],
    "Publishers gained and lost": [
        (SECOND, "m", "gained", "example.com"),
        (SECOND, "m", "gained", "new.org"),
        (SECOND, "m", "lost", "old.org"),
        (SECOND, "m", "lost", "seen.net"),
    ],
    "Coverage by a column of the list": [("Energy", 3, 1), ("Health", 3, 2 / 3)],
    "The least stable questions": [("m", "Question 0?", 0.5)],
    "How far two models agree": [("m", "n", 0.5, 1)],
    "The most common searches": [("solar", 2), ("wind", 1)],
    "Failures by cause": [("failed", "timeout", 1, "No reply")],
    "Cost by month": [(FIRST, "m", 6, 0.06, 0), (FIRST, "n", 1, None, 1)],
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes")
    energy, health = {"fields": '{"topic": "Energy"}'}, {"fields": '{"topic": "Health"}'}
    first = [
        answer(0, ["old.org", "seen.net"], [(0, 5, 0)], ["Solar", "wind"], **energy),
        answer(0, ["old.org"], repeat=1, **energy),
        answer(0, ["old.org"], model="n", cost_usd=None, **health),
        answer(1, status="failed", error_kind="timeout", error="No reply", **health),
    ]
    second = [
        answer(0, ["example.com", "new.org"], None, ["solar"], answer="01234 Bolt, Acme", **energy),
        answer(1, ["example.com"], answer="01234 Bolt", **health),
    ]
    publish(path, first)
    publish(path, second, day=2, watch=[Watch(name="Acme", domains=["new.org"]), Watch(name="Bolt")])
    publish(path, [answer(2, **health)], job="other")
    return Store(path)


def test_every_recipe_has_an_expected_result():
    assert list(RECIPES) == list(EXPECTED)
    assert PAGE.count("```sql") == len(EXPECTED)


@pytest.mark.parametrize("title", EXPECTED)
def test_recipe(store, title):
    connection = open_tables(store)
    add_views(connection, RECIPES[title], store=store)
    assert connection.sql(RECIPES[title]).fetchall() == [approx(row, abs=1e-5) for row in EXPECTED[title]]
