"""Which model reads a run's answers, where, and for which items."""

import shlex

import pytest

from pipeline import preview
from pipeline.jobs.engines import engines_of, reader_of, redirected, redirected_job
from pipeline.jobs.job import load_job
from pipeline.simulator import Simulator
from tests.support import citewell, serving, write_list

CEO = {"ceo": "The chief executive"}
SECRETS = {"key_env": "WORK_KEY", "headers": {"x-token": {"env": "TOKEN"}}}


@pytest.mark.parametrize("gateway", [None, "https://gateway.example"])
def test_a_reader_of_another_vendor_gets_the_jobs_key_only_at_the_jobs_gateway(gateway):
    job = load_job(["Q?"], run="r", reader="openai:m", base_url=gateway, extra_body={"labels": {}}, **SECRETS)
    reader = reader_of(job, engines_of(job))
    assert (reader.key_env, bool(reader.headers)) == (("WORK_KEY", True) if gateway else (None, False))
    assert reader.extra_body == {}


@pytest.mark.parametrize(("url", "key"), [("https://a.example/v2", "WORK_KEY"), ("https://b.example", None)])
def test_after_a_rerun_the_tables_have_the_new_endpoint_and_keys_stay_with_their_host(url, key):
    tables = {"model": [{"name": "m", **SECRETS}], "reader": {"name": "openai:r", **SECRETS}}
    job = load_job(["Q?"], run="r", **tables)
    job.base_url, changes = "https://a.example", {"base_url": url}
    moved = redirected_job(job, engines_of(job), changes)
    engines = engines_of(moved)
    assert engines == [redirected(engines_of(job)[0], changes)]
    assert [(each.base_url, each.key_env) for each in (*engines, reader_of(moved, engines))] == [(url, key)] * 2


def test_a_named_reader_is_not_sent_to_the_endpoint_of_a_model_that_left_the_job(world):
    left = world.wait(Simulator().__aenter__())
    world.run(1, base_url=left.url, model="given-up")
    world.run(1, extract=CEO, reader="gemini-3.8-flash")
    assert world.rerun(where="listed").read == 1
    world.wait(left.__aexit__())
    assert len(left.requests) == 1


def test_a_misspelled_reader_is_cured_without_another_search(world):
    world.scenario.script = lambda seen: "unknown_model" if seen.model == "typo" else None
    words = world.run(2, extract=CEO, reader="typo").summary.info.stopped
    assert ("Reading with typo" in words, "`reader`" in words, "--model" in words) == (True, True, False)
    cured = world.run(2, extract=CEO, reader="gemini-3.8-flash")
    assert (cured.exit_code, cured.asked, cured.read) == (0, 0, 2)


def test_a_pilot_of_a_finished_run_reads_its_own_rows_alone(world):
    world.run(250)
    del world.requests[:]
    pilot = world.list(["Question 249?", "Question 3?", "Question 0?"])
    options = {"extract": CEO, "limit": 2}
    assert preview(pilot, store=world.store, base_url=world.url, **options).estimates[-1].items == 2
    assert (world.run(pilot, **options).gaps, len(world.requests)) == ({"unread": 248}, 2)
    assert (world.run(250, extract=CEO).exit_code, len(world.requests)) == (0, 250)


@pytest.mark.parametrize(("more", "code"), [(["--limit", "2"], 3), (["--budget", "0.01"], 4)])
def test_the_printed_command_asks_the_readings_that_are_left(tmp_path, more, code):
    write_list(tmp_path / "job.toml", ['list = "q.txt"', "[extract]", 'ceo = "The chief executive"'])
    write_list(tmp_path / "q.txt", 5)
    with serving() as simulator:
        citewell("run", "q.txt", "--run", "job", "--base-url", simulator.url, cwd=tmp_path)
        done = citewell("run", "job.toml", "--base-url", simulator.url, *more, cwd=tmp_path)
        again = citewell(*shlex.split(done.stderr.rpartition("To continue: citewell ")[2]), cwd=tmp_path)
    assert (done.returncode, again.returncode, len(simulator.requests)) == (code, 0, 10)
