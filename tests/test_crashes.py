"""Real processes, really killed."""

import json
import os
import pty
import resource
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import duckdb
import pytest

import pipeline
from pipeline.simulator import Scenario
from tests.support import assert_whole, citewell, command, number_of, serving, sql, write_list


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextmanager
def started(*arguments):
    with subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run_arguments(folder, simulator, items, *more):
    questions = write_list(folder / "q.txt", items)
    return "run", questions, "--store", folder / "store", "--base-url", simulator.url, "--budget", "999", *more


def test_killed_again_and_again_only_requests_in_flight_are_asked_twice(tmp_path):
    store, committed = tmp_path / "store", set()
    with serving(Scenario(latency=0.002)) as simulator:
        arguments = run_arguments(tmp_path, simulator, 1500, "--concurrency", "8")
        for moment in (5, 300, 700, 1030, 1400):
            known = len(simulator.requests)
            with started(*arguments):
                wait_for(lambda moment=moment: len(simulator.requests) >= moment)
            time.sleep(0.05)
            asked = {seen.question for seen in simulator.requests[known:]}
            assert not asked & committed
            committed = {row[0] for row in sql(store, "SELECT question FROM answers WHERE status = 'grounded'")}
            assert len(asked - committed) <= 8
            assert pipeline.status(store=store)[0].counts["grounded"] == len(committed)
            assert_whole(store, 1500)
        assert citewell(*arguments).returncode == 0
    assert len(simulator.requests) <= 1500 + 5 * 8
    assert sql(store, "SELECT DISTINCT status, attempt_count FROM answers") == [("grounded", 1)]
    assert {path.suffix for path in store.glob("[!l.]*/*/*")} == {".parquet"}


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_waits_for_paid_requests_and_publishes(tmp_path, number, code):
    with serving(Scenario(latency=0.6)) as simulator:
        arguments = run_arguments(tmp_path, simulator, 200, "--daily", "--timezone", "UTC")
        with started(*arguments) as process:
            wait_for(lambda: len(simulator.requests) >= 10)
            process.send_signal(number)
            _, messages = process.communicate(timeout=60)
    assert process.returncode == code
    assert "To continue: citewell run" in messages
    assert "--date 2" in messages
    answered = duckdb.sql(f"SELECT count(answer) FROM '{tmp_path}/store/answers/*/*.parquet'").fetchall()
    assert answered == [(len(simulator.requests),)]
    assert len(simulator.requests) < 100


@pytest.mark.parametrize("opened", [os.pipe, pty.openpty])
def test_a_reader_that_has_gone_costs_no_answer(tmp_path, opened):
    ours, theirs = opened()
    with serving(Scenario(latency=0.6)) as simulator:
        arguments = command(*run_arguments(tmp_path, simulator, 200))
        with subprocess.Popen(arguments, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
            wait_for(lambda: len(simulator.requests) >= 10)
            os.close(ours)
            os.close(theirs)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
    assert sql(tmp_path / "store", "SELECT count(answer) FROM answers") == [(len(simulator.requests),)]


def test_ctrl_c_ends_a_long_query(world):
    world.run(1)
    with started("sql", "SELECT sum(hash(range)) FROM range(1e13::BIGINT)", "--store", world.store) as process:
        assert "SIMULATED" in process.stderr.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


def test_while_a_run_writes_sql_and_status_work_and_a_second_run_is_refused(tmp_path):
    store = tmp_path / "store"
    with serving(Scenario(script=lambda seen: "hang" if number_of(seen) == 1000 else None)) as simulator:
        arguments = run_arguments(tmp_path, simulator, 1001)
        with started(*arguments) as process:
            wait_for(lambda: any(store.glob("answers/*/*")))
            counted = citewell("sql", "SELECT count(answer) AS n FROM answers", "--store", store, "--format", "json")
            assert json.loads(counted.stdout) == [{"n": 1000}]
            [status] = json.loads(citewell("status", "--json", "--store", store).stdout)
            assert (status["running"], status["grounded"], status["pending"]) == (True, 1000, 1)
            for refused in (citewell(*arguments), citewell("purge", "q", "--yes", "--store", store)):
                assert (refused.returncode, "already running" in refused.stderr) == (2, True)
            process.send_signal(signal.SIGINT)
            assert "Waiting up to" in next(line for line in process.stderr if "Stopping" in line)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
    assert sql(store, "SELECT error_kind, cost_usd FROM attempts WHERE http_status IS NULL") == [("interrupted", None)]


def test_a_disk_that_takes_no_more_stops_the_run_and_loses_nothing_committed(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    with serving() as simulator:
        arguments = run_arguments(tmp_path, simulator, 600, "--concurrency", "4")
        full = citewell(*arguments, preexec_fn=small_disk)
        assert full.returncode == 4
        assert "Free some disk space" in full.stderr
        assert "Traceback" not in full.stderr
        assert 0 < pipeline.status(store=tmp_path / "store")[0].counts["grounded"] < 600
        assert citewell(*arguments).returncode == 0
    assert sum(count - 1 for count in Counter(map(number_of, simulator.requests)).values()) <= 4
    assert_whole(tmp_path / "store", 600)
