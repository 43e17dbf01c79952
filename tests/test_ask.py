"""`ask`, from the shell and from Python."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from aiohttp import web

import pipeline
from pipeline import InputError
from pipeline.api.ask import ask_one
from pipeline.simulator import Say, Scenario, Simulator
from tests.support import citewell, command, number_of, serving, sql

WIND = "What is new in wind power?"
CEO = {"ceo": "The chief executive"}


@pytest.fixture
def simulator(tmp_path, monkeypatch):
    """Whatever is kept by mistake, even as a temporary file, lands in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    with serving() as simulator:
        yield simulator


def test_an_answer_is_printed_with_its_sources_and_cost_and_nothing_is_kept(simulator, tmp_path):
    done = citewell("ask", WIND, "--base-url", simulator.url)
    text, _, rest = done.stdout.partition("\nSources\n")
    listed = re.findall(r"^\[(\d+)\] \S+\.example", rest, re.MULTILINE)
    assert (done.returncode, done.stderr, "\x1b" in done.stdout) == (0, "", False)
    assert list(dict.fromkeys(re.findall(r"\[(\d+)\]", text))) == listed != []
    assert re.search(r"Cost: \$0\.0\d+ \(SIMULATED\)\.\n$", rest)
    assert list(tmp_path.iterdir()) == []


def test_json_has_an_object_for_each_model(simulator):
    models = ("--model", "gemini-3.5-flash-lite", "--model", "openai:gpt-5-mini")
    done = citewell("ask", "-", "--json", *models, "--base-url", simulator.url, input=f"{WIND}\n")
    answers = json.loads(done.stdout)
    assert [(each["question"], each["model"], each["status"]) for each in answers] == [
        (WIND, "gemini-3.5-flash-lite", "grounded"),
        (WIND, "openai:gpt-5-mini", "grounded"),
    ]
    for each in answers:
        assert {int(n) for n in re.findall(r"\[(\d+)\]", each["cited_answer"])} == {
            s["number"] for s in each["sources"]
        }


def test_a_terminal_gets_styles_but_none_that_the_model_wrote(simulator):
    simulator.scenario.script = lambda seen: Say("**Bold** <b>tag</b> \x1b]0;title\x07 &#27;[2J [red]x[/red]")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1"}
    subprocess.run(command("ask", WIND, "--base-url", simulator.url), stdout=theirs, env=environment, timeout=60)
    shown = os.read(ours, 100_000).decode()
    os.close(ours)
    os.close(theirs)
    assert all(words in shown for words in ("\x1b[1mBold", "<b>tag</b>", "[red]x[/red]", "no source"))
    assert not any(escape in shown for escape in ("**", "\x1b]", "\x07", "\x1b[2J"))


@pytest.mark.parametrize("fault", ["503", "reset", "throttled"])
def test_someone_who_waits_is_not_kept_through_an_outage(world, fault):
    world.scenario.script = lambda seen: fault
    answered = world.wait(ask_one(WIND, None, base_url=world.url))
    assert (answered.exit_code, [each.status for each in answered.answers]) == (4, ["pending"])
    assert 20 <= world.elapsed <= 45


def test_a_bad_key_gives_the_cause_and_no_answer(simulator):
    simulator.scenario.script = lambda seen: "bad_key"
    done = citewell("ask", WIND, "--base-url", simulator.url)
    assert (done.returncode, "key" in done.stderr, "Sources" in done.stdout) == (4, True, False)


def test_a_named_run_gains_the_question_and_loses_nothing(world):
    world.run(3, language="de")
    for _ in range(2):
        answered = world.wait(ask_one(WIND, None, run="questions", store=world.store, base_url=world.url))
    assert (answered.exit_code, answered.result.asked, len(world.requests)) == (0, 0, 4)
    assert "language: de" in str(world.requests[-1].body)
    assert world.sql("SELECT count(*) FILTER (listed), count(DISTINCT list_row) FROM answers") == [(4, 4)]
    assert pipeline.status(store=world.store)[0].info.settings.outage_wait == 900


def join(world, question, run="questions", **options):
    """Asks in a run that exists, and leaves only its own requests in `world.requests`."""
    del world.requests[:]
    return world.wait(ask_one(question, None, run=run, store=world.store, **{"base_url": world.url, **options}))


@pytest.mark.parametrize("period", [{"daily": True}, {"every": "week"}], ids=["daily", "weekly"])
def test_a_job_that_recurs_is_joined_by_a_runs_id_and_gets_no_stray_run(world, monkeypatch, period):
    monkeypatch.setenv("TARGETS", f"json://{world.url.removeprefix('http://')}")
    before = world.run(2, date="2026-03-02", notify_env="TARGETS", **period).summary.info
    monkeypatch.delenv("TARGETS")
    with pytest.raises(InputError, match="--run questions-2026-03-02"):
        join(world, WIND)
    assert join(world, WIND, "questions-2026-03-02").exit_code == 0
    (after,) = pipeline.status(store=world.store)
    assert (after.items, after.info) == (3, before)


@pytest.mark.parametrize("other", [{"model": "gemini-3.8-flash"}, {"language": "de"}], ids=["model", "language"])
def test_another_model_for_one_question_changes_neither_the_run_nor_its_reader(world, other):
    before = world.run(5, extract=CEO).summary
    after = join(world, WIND, **other).result.summary
    assert [seen.task for seen in world.requests] == [None, "extract"]
    assert (after.info.settings, sum(after.findings["ceo"].values())) == (before.info.settings, 6)


def test_a_model_that_never_answered_gives_way_to_the_next(world):
    world.scenario.script = lambda seen: "unknown_model" if seen.model == "typo" else None
    join(world, WIND, model="typo", extract=CEO)
    join(world, WIND, model="gemini-3.8-flash")
    assert [(seen.task, seen.model) for seen in world.requests] == [
        (task, "gemini-3.8-flash") for task in (None, "extract")
    ]


def test_one_question_pays_for_no_other_items_reading(world):
    world.run(5)
    join(world, WIND, extract=CEO)
    assert [seen.task for seen in world.requests] == [None, "extract"]


def test_a_list_with_ids_and_a_template_keeps_its_answers_and_its_columns(world):
    world.run(world.list(["id,firm", "a,Airbus"], "firms.csv"), template="Who leads {firm}?")
    assert (join(world, "Who leads Airbus?", "firms").sent, world.requests) == ([], [])
    rows = join(world, WIND, "firms").result.to_arrow().select(["id", "firm", "question"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [("a", "Airbus", "Who leads Airbus?"), (None, None, WIND)]


def test_a_job_file_names_the_run_and_its_store(world):
    job = world.list(['run = "mine"', f'store = "{world.store}"', 'questions = ["Question 0?"]'], "job.toml")
    world.run(job)
    world.wait(ask_one(WIND, None, run=str(job), base_url=world.url))
    assert [(each.run_id, each.items) for each in pipeline.status(store=world.store)] == [("mine", 2)]


def test_a_run_that_sleeps_through_quotas_does_not_keep_someone_waiting(world):
    world.run(1, wait_for_quota=True)
    world.scenario.script = lambda seen: "daily_quota"
    assert (join(world, WIND).exit_code, world.elapsed < 45) == (4, True)


def test_the_cost_is_that_of_what_was_sent_just_now(world):
    join(world, WIND)
    answered = join(world, WIND, model=["gemini-3.5-flash-lite", "gemini-3.8-flash"])
    assert answered.sent == answered.answers[1].attempts


@pytest.mark.parametrize("reader", [True, "gemini-3.8-flash", {"name": "gemini-3.8-flash"}])
def test_a_run_that_rerun_has_moved_stays_moved(world, reader):
    left = world.wait(Simulator().__aenter__())
    world.run(1, base_url=left.url, model="given-up", reader=False)
    model = [{"name": "gemini-3.5-flash-lite", "base_url": left.url}]
    world.run(1, base_url=None, model=model, extract=CEO, reader=reader)
    world.wait(left.__aexit__())
    world.rerun(base_url=world.url)
    assert join(world, WIND, base_url=None).exit_code == 0
    assert [seen.task for seen in world.requests] == [None, "extract"]


@pytest.mark.parametrize(
    ("question", "options", "words"),
    [(" \n", {}, "empty"), ("list.txt", {}, "citewell run list.txt"), (WIND, {"digest": "pages"}, "no digest")],
)
def test_a_mistake_is_not_paid_for(simulator, tmp_path, question, options, words):
    (tmp_path / "list.txt").write_text(WIND)
    with pytest.raises(InputError, match=words):
        pipeline.ask(question, base_url=simulator.url, **options)
    assert pipeline.ask("Why so long? " * 50 + "See list.txt", base_url=simulator.url).asked == len(simulator.requests)


@pytest.mark.parametrize(
    "questions",
    [
        ["Question 0?", "Question 1?"],
        ["Question 0?", float("nan"), "Question 1?"],
        np.array(["Question 0?", "Question 1?"]),
        pd.DataFrame({"question": ["Question 0?", "Question 1?"], "__position": [7, 8]}),
        *(kind({"question": ["Question 0?", "Question 1?"]}) for kind in (pd.DataFrame, pl.DataFrame)),
    ],
    ids=["list", "nan", "numpy", "reserved name", "pandas", "polars"],
)
def test_tables_go_in_and_come_out(simulator, tmp_path, questions):
    result = pipeline.ask(questions, base_url=simulator.url)
    assert result.to_pandas()["question"].tolist() == ["Question 0?", "Question 1?"]
    assert result.to_polars()["status"].to_list() == ["grounded", "grounded"]
    assert result.to_arrow().num_rows == 2
    assert (len(repr(result)) < 300, "2 grounded" in repr(result)) == (True, True)
    assert list(tmp_path.iterdir()) == []


def test_many_questions_need_a_run_before_any_is_paid_for(simulator, tmp_path):
    questions = [f"Question {n}?" for n in range(21)]
    with pytest.raises(InputError, match='run="NAME"'):
        pipeline.ask(questions, base_url=simulator.url)
    assert simulator.requests == []
    pipeline.ask(questions, run="many", base_url=simulator.url)
    again = pipeline.ask(questions[::-10], run="many", base_url=simulator.url)
    assert again.to_arrow()["question"].to_pylist() == ["Question 20?", "Question 10?", "Question 0?"]
    assert len(simulator.requests) == 21


def test_run_and_rerun_take_tables_and_results(world):
    world.scenario.script = lambda seen: web.json_response({}, status=400) if number_of(seen) == 1 else None
    table = pd.DataFrame({"question": ["Question 0?", "Question 1?"], "size": [3, 4]})
    first = world.wait(pipeline.run(table, run="table", store=world.store, base_url=world.url))
    world.scenario.script = None
    second = world.wait(pipeline.rerun(first))
    assert (first.exit_code, second.exit_code, second.asked) == (3, 0, 1)
    assert second.to_pandas()["size"].tolist() == [3, 4]
    with pytest.raises(InputError, match="call `ask`"):
        world.wait(pipeline.rerun(table, store=world.store))


def test_an_interrupt_keeps_what_was_received(tmp_path):
    program = "import pipeline, sys; pipeline.ask(sys.argv[2:], run='q', base_url=sys.argv[1], concurrency=2)"
    with serving(Scenario(latency=0.5)) as simulator:
        arguments = [sys.executable, "-c", program, simulator.url, *(f"Question {n}?" for n in range(40))]
        with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            while len(simulator.requests) < 3 and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    answered = sql(tmp_path / "data/store", "SELECT count(*) FROM answers WHERE status = 'grounded'")[0][0]
    assert 3 <= answered == len(simulator.requests) < 40
