"""The command as people meet it."""

import csv
import io
import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from pipeline import InputError
from pipeline.jobs.engines import engines_of
from pipeline.jobs.job import load_job
from pipeline.simulator import Scenario
from pipeline.store.layout import Store
from tests.support import citewell, command, number_of, serving, write_list

HOSTILE = "=1+1 \x1b]0;title\x07\x1b[31m[bold]red[/bold]\x9b2J\rover"


def test_the_demo_runs_the_whole_job_twice_without_a_key(tmp_path, monkeypatch):
    monkeypatch.delenv("CITEWELL_API_KEY")
    for _ in range(2):
        done = citewell("demo", cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        assert "SIMULATED" in done.stdout
        assert "10 grounded, 1 fallback, 1 failed" in done.stdout
        assert "12 grounded" in done.stdout
    assert os.path.exists(done.stdout.split()[-1])  # noqa: PTH110


def test_the_printed_command_continues(tmp_path):
    with serving(
        Scenario(script=lambda seen: "search_refused" if number_of(seen) == 1 and seen.search else None)
    ) as sim:
        write_list(tmp_path / "my list.txt", 3)
        done = citewell("run", "my list.txt", "--base-url", sim.url, cwd=tmp_path)
        assert (done.returncode, "2 grounded, 1 fallback" in done.stdout) == (3, True)
        sim.scenario.script = None
        again = citewell(*shlex.split(done.stderr.rpartition("To continue: citewell ")[2]), "--quiet", cwd=tmp_path)
    assert (again.returncode, again.stdout, again.stderr) == (0, "", "")


def test_after_a_budget_stop_the_printed_command_goes_further(tmp_path):
    with serving() as simulator:
        write_list(tmp_path / "q.txt", 20)
        done = citewell("run", "q.txt", "--base-url", simulator.url, "--budget", "0.2", cwd=tmp_path)
        again = citewell(*shlex.split(done.stderr.rpartition("To continue: citewell ")[2]), cwd=tmp_path)
    assert (done.returncode, again.returncode, len(simulator.requests)) == (4, 0, 20)
    assert done.stderr.rpartition("To continue")[2].count("--budget") == 1


@pytest.mark.parametrize("wrong", [("show", "nope"), ("status", "nope"), ("sql", "FROM nope")])
def test_a_suggested_command_means_the_same_store(world, tmp_path, wrong):
    world.run(1)
    refused = citewell(*wrong, "--store", world.store)
    suggested = shlex.split(refused.stderr.rpartition("`citewell ")[2].partition("`")[0])
    assert (refused.returncode, citewell(*suggested, cwd=tmp_path).returncode) == (2, 0)


def test_off_the_path_the_suggested_command_still_runs(world):
    script = Path(sys.executable).with_name("citewell")
    with subprocess.Popen([script, "simulate"], env={"PATH": "/nowhere"}, stdout=subprocess.PIPE, text=True) as server:
        _, suggestion = server.stdout.readline(), server.stdout.readline()
        server.terminate()
    assert shlex.split(suggestion)[1:3] == [str(script), "run"]
    world.run(1)
    arguments = [script, "status", "nope", "--store", world.store]
    refused = subprocess.run(arguments, env={"PATH": "/nowhere"}, capture_output=True, text=True, check=False)
    assert shlex.split(refused.stderr.split("`")[1]) == [str(script), "status", "--store", str(world.store)]


def test_queries_as_people_type_them(world):
    world.run(1)
    done = citewell("sql", "-- n = 3\nSELECT 1 a, 2 a, 3 a_1", "--store", world.store, "--format", "json")
    assert json.loads(done.stdout) == [{"a": 1, "a_2": 2, "a_1": 3}]
    done = citewell("sql", "-- nothing", "--store", world.store)
    assert (done.returncode, "is empty" in done.stderr) == (2, True)


def test_the_model_option_keeps_that_models_own_table(tmp_path):
    job = write_list(tmp_path / "j.toml", ['list = "q.txt"', "[[model]]", 'name = "a"', 'instruction = "Be terse."'])
    engines = engines_of(load_job(job, model=["a", "b"]))
    assert [(engine.model, engine.instruction) for engine in engines] == [("a", "Be terse."), ("b", None)]


def test_model_text_is_never_an_escape_or_a_formula(tmp_path):
    answer = {"candidates": [{"content": {"parts": [{"text": HOSTILE}]}}]}
    refusal = {"error": {"message": HOSTILE}}

    def script(seen):
        return web.json_response(refusal, status=403) if number_of(seen) else web.json_response(answer)

    with serving(Scenario(script=script)) as simulator:
        options = ("--base-url", simulator.url, "--run", "q", "--concurrency", "1")
        outputs = [citewell("run", "-", *options, input="Question 0?\nQuestion 1?\n", cwd=tmp_path)]
    query = "SELECT answer, answered_at, 1.5 AS n FROM answers WHERE position = 0"
    commands = [("status",), ("show", "q:0:1"), ("show", "q:0:1", "--raw"), ("show", "q:1:0"), ("sql", query)]
    commands += [("sql", query, "--format", "csv"), ("sql", query, "--format", "json")]
    outputs += [citewell(*each, cwd=tmp_path) for each in commands]
    for output in outputs:
        assert "[bold]red" in output.stdout + output.stderr
        assert not set(output.stdout + output.stderr) & set("\x1b\x07\x9b")
    assert list(csv.reader(io.StringIO(outputs[-2].stdout)))[1][0].startswith("'=1+1")
    assert json.loads(outputs[-1].stdout)[0]["answer"] == HOSTILE


def test_a_terminal_shows_live_progress(tmp_path):
    ours, theirs = pty.openpty()
    with serving(Scenario(latency=0.2)) as simulator:
        arguments = command(
            "run", write_list(tmp_path / "q.txt", 12), "--base-url", simulator.url, "--concurrency", "3"
        )
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "TTY_INTERACTIVE": "1"}
        done = subprocess.run(
            arguments, stdout=subprocess.PIPE, stderr=theirs, cwd=tmp_path, env=environment, timeout=60
        )
    shown = os.read(ours, 100_000).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 0
    assert all(words in shown for words in ("/12", "grounded", "a minute", "left"))


def test_a_dry_run_needs_no_key_and_stores_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("CITEWELL_API_KEY")
    write_list(tmp_path / "firms.csv", ["Company Name,Secret", "Acme {x},hidden"])
    options = ("--template", "Who runs {company name}?", "--base-url", "http://127.0.0.1:1")
    done = citewell("run", "firms.csv", *options, "--dry-run", cwd=tmp_path)
    assert (done.returncode, "Who runs Acme {x}?" in done.stdout, "hidden" in done.stdout) == (0, True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["firms.csv"]
    done = citewell("run", "firms.csv", *options, cwd=tmp_path)
    assert (done.returncode, "No key" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("run", "missing.txt", "--base-url", "http://127.0.0.1:1"), "Cannot read"),
        (("run", "-", "--base-url", "http://127.0.0.1:1"), "--run NAME"),
        (("run", "q.txt", "--dry-run", "--rpm", "0"), "--rpm"),
        (("run", "q.txt", "--dry-run", "--timezone", "Mars/Base"), "--timezone"),
        (("run", "~$q.txt", "--dry-run"), "Cannot read"),
        (("run", "caf\udce9.txt", "--dry-run"), "not valid UTF-8"),
        (("status",), "no store"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(tmp_path, arguments, words):
    done = citewell(*arguments, cwd=tmp_path, input="")
    assert (done.returncode, done.stdout, done.stderr.count("\n"), words in done.stderr) == (2, "", 1, True)


def test_purge_says_what_it_deletes_and_asks(world):
    world.run(2)
    refused = citewell("purge", "questions", "--store", world.store, input="")
    assert (refused.returncode, "2 grounded" in refused.stdout) == (2, True)
    assert Store(world.store).run_ids() == ["questions"]
    assert citewell("purge", "questions", "--store", world.store, input="y\n").returncode == 0
    assert Store(world.store).run_ids() == []


def test_several_jobs_need_a_name(world):
    world.run(1, run="a")
    world.run(1, run="b")
    with pytest.raises(InputError, match="several jobs: a, b"):
        world.rerun()
    assert world.rerun("b").run_id == "b"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('list = "q.txt"\nbudgt = 3', r"job.toml, line 2: unknown key `budgt`. Did you mean `budget`"),
        ('list = "q.txt"\nrpm = "fast"', r"line 2: `rpm` is wrong"),
        ('list = "q.txt"\napi_key = "secret"', "belong in the environment"),
        ('[[sections]]\nquestions = ["Q?"]\nbudget = 3', "Move it above"),
        ("list = “q.txt”", "straight quotes"),
        ('list\xa0= "q.txt"', "no-break"),
        ('```toml\nlist = "q.txt"', "Remove the ```"),
        ('[sections]\nquestions = ["Q?"]', r"Write it as \[\[sections"),
        ('list = "q.txt"\n[generation]\nbudget = 3', "Move it above"),
        ('title = "Nothing"', "no questions"),
        ('list = "q.txt"\nmodel = "opnai:gpt"', "no provider"),
        ('list = "q.txt"\nmax_uses = 2', "no effect"),
    ],
)
def test_a_wrong_job_file_names_the_place_and_the_cure(tmp_path, text, words):
    (tmp_path / "job.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=words):
        engines_of(load_job(tmp_path / "job.toml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_precedence_and_paths(tmp_path, monkeypatch, encoding):
    path = tmp_path / "jobs" / "job.toml"
    path.parent.mkdir()
    path.write_text('title = "Café"\r\nlist = "../q.txt"\nstore = "s"\nmax-attempts = 2\nrpm = 5\n', encoding=encoding)
    monkeypatch.setenv("CITEWELL_STORE", str(tmp_path / "env"))
    job = load_job(path, rpm=9)
    assert (job.title, job.run, job.list, job.max_attempts, job.rpm) == ("Café", "job", str(tmp_path / "q.txt"), 2, 9)
    assert Store(job.store).path == path.parent / "s"
    assert Store(load_job(path, store=tmp_path / "option").store).path == tmp_path / "option"
    assert Store(load_job(tmp_path / "q.txt").store).path == tmp_path / "env"
