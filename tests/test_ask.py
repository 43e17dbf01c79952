"""`ask`, from the shell and from Python."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time

import pandas as pd
import polars as pl
import pytest
from aiohttp import web

import pipeline
from pipeline import InputError
from pipeline.api.ask import ask_one
from pipeline.simulator import Say, Scenario
from tests.support import citewell, command, number_of, serving, sql

WIND = "What is new in wind power?"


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


@pytest.mark.parametrize(
    "questions",
    [
        ["Question 0?", "Question 1?"],
        *(kind({"question": ["Question 0?", "Question 1?"]}) for kind in (pd.DataFrame, pl.DataFrame)),
    ],
    ids=["list", "pandas", "polars"],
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
