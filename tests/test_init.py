"""Starting a job with `init`."""

import shlex
from pathlib import Path

import pytest

import pipeline
from pipeline.jobs.job import load_job
from tests.support import citewell, serving


@pytest.mark.parametrize("kind", ["digest", "research", "tracking"])
def test_the_printed_command_runs_the_job_from_anywhere_and_stays_in_its_folder(tmp_path, kind):
    started = citewell("init", kind, "my job", cwd=tmp_path)
    with serving() as simulator:
        arguments = shlex.split(started.stdout.rpartition("next: citewell ")[2])
        done = citewell(*arguments, "--base-url", simulator.url, cwd=tmp_path)
    assert (started.returncode, done.returncode) == (0, 0), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["my job"]
    job = load_job(tmp_path / "my job/job.toml")
    assert (job.run, Path(job.store)) == ("my job", tmp_path / "my job/store")


@pytest.mark.parametrize("name", ["job.toml", "topics.txt"])
def test_nothing_is_written_if_a_file_is_in_the_way(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(pipeline.InputError, match="already there"):
        pipeline.init("digest", tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(
    ("folder", "name"), [("clients/Nestlé", "Nestlé"), ("news/", "news"), (".", "digest"), ('a "b"', "digest")]
)
def test_the_job_is_named_after_its_folder_if_that_is_a_plain_name(tmp_path, monkeypatch, folder, name):
    monkeypatch.chdir(tmp_path)
    assert load_job(pipeline.init("digest", folder)[0]).run == name


@pytest.mark.parametrize(
    ("folder", "arguments", "advice"),
    [
        (".", ["digest", "news"], "so that its store is found: news/job.toml"),
        ("news", ["status"], "so that its store is found: job.toml"),
        ("news", ["sql", "SELECT 1"], "so that its store is found: job.toml"),
        (".", ["coverage", "job.toml"], "There is no job.toml in "),
        (".", ["status"], "There is no store at "),
        ("news", ["status", "--store", "other"], "There is no store at "),
    ],
)
def test_a_command_that_misses_the_job_file_says_so(tmp_path, folder, arguments, advice):
    pipeline.init("digest", tmp_path / "news")
    refused = citewell(*arguments, cwd=tmp_path / folder)
    assert refused.returncode == 2 and advice in refused.stderr


def test_a_run_id_beside_a_job_file_is_found_in_that_jobs_store(tmp_path):
    pipeline.init("research", tmp_path / "firms")
    with serving() as simulator:
        for day in ("2026-03-02", "2026-03-09"):
            weekly = ("--every", "week", "--date", day, "--limit", "1", "--base-url", simulator.url)
            assert citewell("run", "firms/job.toml", *weekly, cwd=tmp_path).returncode == 0
    compared = citewell("diff", "firms-2026-03-02", "firms/job.toml", cwd=tmp_path)
    assert "firms-2026-03-02 -> firms-2026-03-09" in compared.stdout, compared.stderr
