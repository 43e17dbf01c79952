"""What a run says before and after it asks."""

import logging
import shlex

import pytest

import pipeline
from tests.support import citewell, serving, write_list
from tests.test_upgrade import unpack

EXTRACT = {"ceo": "The chief executive", "founded": {"type": "integer"}}


def estimates(world, questions, **options):
    return pipeline.preview(questions, store=world.store, base_url=world.url, **options).estimates


def test_an_estimate_rests_only_on_requests_that_are_like_the_coming_ones(world):
    world.scenario.queries = 20
    world.run(3, instruction="Be thorough.")
    coming = world.list(10, "other.txt")
    (alike,) = estimates(world, coming, instruction="Be thorough.")
    assert (alike.basis, alike.each_usd) == ("3 answers in this store", pytest.approx(0.28, abs=0.01))
    for other in ({}, {"instruction": "Be thorough.", "daily": True}, {"instruction": "Be thorough.", "model": "m"}):
        assert estimates(world, coming, **other)[0].basis == "typical answers"


def test_a_dry_run_shows_the_schema_and_counts_readings(world):
    world.run(4)
    preview = pipeline.preview(world.list(6), store=world.store, base_url=world.url, extract=EXTRACT)
    assert [(each.items, each.unit) for each in preview.estimates] == [(2, "item"), (6, "reading")]
    assert all(name in preview.schema for name in EXTRACT)
    assert len(world.requests) == 4


def test_answers_that_leave_the_plan_are_not_counted_as_readings(world):
    world.run(4, extract=EXTRACT)
    assert [each.items for each in estimates(world, world.list(4), extract=EXTRACT, model="m")] == [4, 4]


def test_a_dry_run_finds_no_damage_in_a_store_that_is_not_upgraded(world, caplog):
    world.store = unpack(world.folder)
    assert estimates(world, world.folder / "news.toml", date="2026-03-03")[0].items == 3
    assert caplog.text == ""


def test_a_changed_table_that_cannot_be_paid_for_says_where_the_old_findings_are(world):
    world.run(2, extract=EXTRACT)
    stopped = repr(world.run(2, extract={"ceo": "The boss"}, budget=0.001))
    assert ("restores its findings" in stopped, "doubtful" in stopped) == (True, False)
    assert (world.run(2, extract=EXTRACT).read, world.sql("SELECT count(*) FROM findings")) == (0, [(4,)])


def test_a_starters_folder_is_refused_with_its_job_file(world):
    world.list(['list = "topics.txt"'], "job.toml")
    with pytest.raises(pipeline.InputError, match=r"job\.toml"):
        world.run(world.folder)
    assert not world.store.exists()


def test_a_news_run_counts_a_reading_for_each_answer_and_one_for_the_night(world):
    assert [each.items for each in estimates(world, world.list(5), daily=True)] == [5, 6]
    assert [each.items for each in estimates(world, world.list(5), daily=True, reader=False)] == [5]


def test_a_new_store_is_announced_once(world, caplog):
    caplog.set_level(logging.INFO, "citewell")
    world.run(1)
    world.run(2)
    world.run(1, run="other")
    assert caplog.text.count(f"Created a store at {world.store}") == 1


@pytest.mark.parametrize(
    ("job", "made"),
    [("", "job-answers.xlsx"), ("daily = true", "digest"), ('[[watch]]\nname = "Velmark"', "report.html")],
)
def test_the_line_after_a_run_is_a_command_that_shows_its_result(tmp_path, job, made):
    write_list(tmp_path / "job.toml", ['questions = ["What is new in wind power?"]', job])
    with serving() as simulator:
        first, again = (citewell("run", "job.toml", "--base-url", simulator.url, cwd=tmp_path) for _ in range(2))
    assert ("Nothing to ask" in first.stdout, again.stdout.startswith("Nothing to ask: the answers date")) == (
        False,
        True,
    )
    assert citewell(*shlex.split(first.stdout.rpartition(": citewell ")[2]), cwd=tmp_path).returncode == 0
    assert (tmp_path / made).exists()


@pytest.mark.parametrize("choice", ["missing", "review"])
def test_rerun_searches_again_for_the_items_whose_findings_fall_short(world, choice):
    world.run(40, extract={"revenue": {"type": "number"}, "employees": {"type": "integer"}})
    condition = "evidence = 'missing'" if choice == "missing" else "evidence IN ('missing', 'conflict')"
    expected = world.sql(f"SELECT DISTINCT question FROM findings JOIN answers USING (answer_id) WHERE {condition}")
    del world.requests[:]
    world.rerun(findings=choice)
    assert sorted((seen.question,) for seen in world.requests if seen.search) == sorted(expected) != []
    assert sum(seen.task == "extract" for seen in world.requests) == len(expected)
