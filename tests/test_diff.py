"""What changed between two runs of a research job."""

import csv
import json

import pytest
from aiohttp import web

import pipeline
from pipeline.simulator import Say
from tests.support import citewell
from tests.test_research import EXTRACT


def month(world, number, facts, extract=None, **options):
    """Runs one month of 2026. `facts` gives each question's values by name, and the reader calls every one the same."""

    def script(seen):
        if seen.task:
            asked = json.loads(seen.prompt)
            reply = {name: [] for name in asked["wanted"]}
            for claim in asked["claims"]:
                name, _, value = claim["text"].removeprefix("The ").removesuffix(" now.").partition(" is ")
                reply.setdefault(name, []).append({"value": value, "claims": [claim["id"]], "same_as_before": True})
            return Say(json.dumps(reply))
        stated = facts[seen.question].items()
        lines = [f"The {name} is {each} now." for name, value in stated for each in value.split("|")]
        grounding = {
            "groundingChunks": [{"web": {"uri": "https://wire.example/a", "title": "wire.example"}}],
            "groundingSupports": [{"segment": {"text": line}, "groundingChunkIndices": [0]} for line in lines],
        }
        content = {"parts": [{"text": "\n\n".join(lines)}]}
        return web.json_response({"candidates": [{"content": content, "groundingMetadata": grounding}]})

    world.scenario.script = script
    extract = extract or {"ceo": "x", "staff": {"type": "integer"}, "sales": "x", "goods": {"type": "list"}}
    options = {"run": "firms", "every": "month", "date": f"2026-{number:02}-15", "extract": extract} | options
    assert world.run(list(facts), **options).exit_code == 0


def changes(world, *runs):
    found = pipeline.diff(*runs, store=world.store)
    return [(each.change, each.question, each.name, each.previous_value, each.value) for each in found]


@pytest.fixture
def two_months(world):
    may = {
        "A?": {"ceo": "Ann Lee", "staff": "12,400", "sales": "$2.5 billion", "goods": "ferries|cables"},
        "B?": {"ceo": "Bo Dahl", "staff": "500", "goods": "sensors"},
        "Gone?": {"ceo": "Cy Roe"},
    }
    june = {
        "B?": {"ceo": "New Leader", "sales": "€3 million", "goods": "sensors|New turbines"},
        "A?": {"ceo": "Ann B. Lee", "staff": "12 400", "sales": "$2.6 billion", "goods": "Cables|ferries"},
    }
    month(world, 5, may)
    month(world, 6, june)
    return world


def test_respellings_are_no_change_but_a_figure_is_never_hidden_and_missing_values_stand_apart(two_months):
    expected = [
        ("changed", "B?", "ceo", "Bo Dahl", "New Leader"),
        ("changed", "B?", "goods", "sensors", "sensors; New turbines"),
        ("changed", "A?", "sales", "$2.5 billion", "$2.6 billion"),
        ("found", "B?", "sales", None, "€3 million"),
        ("missing", "B?", "staff", "500", None),
    ]
    assert changes(two_months, "firms") == expected
    in_view = two_months.sql("SELECT change, question, name, previous_value, value FROM finding_changes")
    assert (len(in_view), set(in_view)) == (5, set(expected))
    readings = [json.loads(seen.prompt) for seen in two_months.requests if seen.task]
    before = [[each.get("before") for each in asked["wanted"].values()] for asked in readings]
    assert before[:3] == [[None] * 4] * 3
    assert ["Ann Lee", 12400, "$2.5 billion", ["ferries", "cables"]] in before[3:]


def test_a_long_list_is_compared_in_shares_with_the_same_result(two_months, monkeypatch):
    whole = changes(two_months)
    monkeypatch.setattr("pipeline.outputs.diff._ROWS_AT_A_TIME", 8)
    assert changes(two_months) == whole


def test_the_command_prints_old_and_new_values_with_the_quote_and_the_source(two_months):
    printed = citewell("diff", "firms", "--store", two_months.store).stdout
    assert printed.startswith("firms-2026-05-01 -> firms-2026-06-01: 2 questions compared\n3 changed, 1 newly found")
    assert "Not compared: 1 question" in printed
    assert "Not shown: 2 values in another spelling" in printed
    assert '    ceo: Bo Dahl -> New Leader\n      "The ceo is New Leader now."\n      Source: wire.example\n' in printed
    assert printed.endswith("No longer found\n\n  B?\n    staff: 500 -> (missing)\n")
    table = citewell("diff", "firms", "--store", two_months.store, "--format", "csv").stdout
    assert [row["links"] for row in csv.DictReader(table.splitlines())] == ["https://wire.example/a"] * 4 + [""]


def test_any_two_runs_can_be_compared_and_a_new_name_is_no_change(world):
    for number, ceo in enumerate(["Ann Lee", "New Leader", "Ann Lee"], 1):
        month(world, number, {"A?": {"ceo": ceo, f"name{number}": "x"}}, {"ceo": "x", f"name{number}": "x"})
    assert changes(world) == [("changed", "A?", "ceo", "New Leader", "Ann Lee")]
    assert changes(world, "firms-2026-02-01") == [("changed", "A?", "ceo", "Ann Lee", "New Leader")]
    assert changes(world, "firms-2026-03-01", "firms-2026-01-01") == []


def test_each_model_is_compared_with_itself(world):
    for day in ("2026-05-01", "2026-06-01"):
        world.run(5, extract=EXTRACT, every="month", date=day, model=["gemini-3.5-flash-lite", "openai:gpt-6-luna"])
        world.scenario.days_ahead += 300
    pairs = "SELECT DISTINCT c.model, a.model FROM finding_changes c JOIN answers a ON a.answer_id = previous_answer_id"
    assert sorted(world.sql(pairs)) == [("gemini-3.5-flash-lite",) * 2, ("gpt-6-luna",) * 2]


def test_a_job_that_gains_every_is_compared_with_its_run_from_earlier_in_the_period(world):
    month(world, 1, {"A?": {"ceo": "Ann Lee", "staff": "5"}}, every=None, date=None)
    month(world, 1, {"A?": {"ceo": "Ann B. Lee", "staff": "6"}}, date=None)
    assert changes(world) == [("changed", "A?", "staff", "5", "6")]
    assert world.sql("SELECT previous_run_id, value FROM finding_changes") == [("firms", "6")]


def test_with_nothing_to_compare_it_says_what_to_do(world):
    world.run(1, run="plain")
    month(world, 1, {"A?": {"ceo": "Ann Lee"}})
    for runs, cure in ((["plain"], r"Add \[extract\]"), (["firms"], "every = "), (["firms"] * 2, "named twice")):
        with pytest.raises(pipeline.InputError, match=cure):
            changes(world, *runs)
