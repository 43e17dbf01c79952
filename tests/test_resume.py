"""Nothing is paid twice and no answer is lost: editing lists, resuming, rerunning and rebuilding."""

import shutil
import sqlite3

import duckdb
import pytest
from aiohttp import web
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pipeline
from pipeline import InputError
from pipeline.core.settings import Engine
from pipeline.jobs.engines import identity
from pipeline.jobs.plan import item_id
from pipeline.providers import provider
from pipeline.store.layout import Store, safe_name
from pipeline.store.tables import TABLES
from tests.support import World, assert_whole, number_of


def asked(world):
    """The questions asked since the last call."""
    questions = sorted(seen.question for seen in world.requests if seen.question.endswith("?"))
    world.requests.clear()
    return questions


def test_the_same_command_sends_nothing_and_a_new_line_pays_for_one(world):
    assert world.run(["A?", "B?"]).exit_code == 0
    assert asked(world) == ["A?", "B?"]
    assert world.run(["A?", "B?"]).exit_code == 0
    assert asked(world) == []
    world.run(["C?", "B?", "A?"], service_tier="flex", base_url=world.url + "/v1")
    assert asked(world) == ["C?"]
    rows = world.sql("SELECT question, position, list_row FROM answers ORDER BY position")
    assert rows == [("A?", 0, 2), ("B?", 1, 1), ("C?", 2, 0)]


@settings(max_examples=12)
@given(st.lists(st.lists(st.sampled_from(["A?", "B?", "C?", "D?"]), min_size=1, max_size=6), min_size=2, max_size=3))
def test_however_a_list_is_edited_each_occurrence_is_paid_once(tmp_path_factory, versions):
    world = World(tmp_path_factory.mktemp("edits"))
    try:
        for version in versions:
            world.run(version)
            assert world.sql("SELECT list(question ORDER BY list_row) FROM answers WHERE listed") == [(version,)]
        most = {question: max(version.count(question) for version in versions) for question in sum(versions, [])}  # noqa: RUF017
        assert asked(world) == sorted(question for question, count in most.items() for _ in range(count))
    finally:
        world.close()


def test_an_items_id_never_changes():
    engine = Engine(provider="gemini", model="m", base_url="https://a.example", service_tier="flex")
    assert identity(engine) == '["gemini", "m", {}]'
    assert item_id("1", "Q?", identity(engine), 0) == "114e0ae0f3c5ad1a67ae"


def test_rows_with_the_same_text_and_different_ids_are_all_asked(world):
    path = world.list(["id,question,team", "001,Same?,a", "2,Same?,b", "3,Same?,c", "4,Broken?,d"], "list.csv")
    world.scenario.script = lambda seen: "daily_quota" if len(world.requests) > 1 else None
    assert world.run(path, concurrency=1).exit_code == 4
    world.requests.clear()
    world.scenario.script = lambda seen: "500" if seen.question == "Broken?" else None
    assert world.run(path, max_attempts=1, no_fallback=True).exit_code == 3
    assert asked(world) == ["Broken?", "Same?", "Same?"]
    world.scenario.script = None
    assert world.run(path).exit_code == 0
    assert asked(world) == ["Broken?"]
    assert world.sql("SELECT question_id, fields FROM answers ORDER BY position")[0] == ("001", '{"team":"a"}')
    assert_whole(world.store, 4)


def test_duplicate_ids_name_their_rows_and_leave_no_run(world):
    with pytest.raises(InputError, match=r"'7'.*line 2;.*line 4"):
        world.run(world.list(["id,question", "7,A?", "8,B?", "7,C?"], "list.csv"))
    assert (Store(world.store).run_ids(), world.requests) == ([], [])


def test_rerun_asks_exactly_the_gaps_without_the_list(world):
    def faults(seen):
        return "500" if number_of(seen) >= 90 or (number_of(seen) >= 80 and seen.search) else None

    world.scenario.script = faults
    counts = world.run(100).summary.counts
    assert (counts["grounded"], counts["fallback"], counts["failed"]) == (80, 10, 10)
    before = set(world.sql("SELECT answer_id FROM answers"))
    (world.folder / "questions.txt").unlink()
    world.scenario.script = None
    world.requests.clear()
    assert world.rerun().exit_code == 0
    assert sorted(map(number_of, world.requests)) == list(range(80, 100))
    assert len(before & set(world.sql("SELECT answer_id FROM answers"))) == 80
    assert_whole(world.store, 100)


def test_an_item_with_a_fallback_is_not_asked_without_search_again(world):
    world.scenario.script = lambda seen: "search_refused" if seen.search else None
    world.run(3)
    world.requests.clear()
    assert world.run(3).exit_code == 3
    assert world.rerun().summary.counts["fallback"] == 3
    assert [seen.search for seen in world.requests] == [True] * 6


def test_a_rerun_never_replaces_an_answer_with_a_worse_one(world):
    world.run(3)
    world.scenario.script = lambda seen: [None, "ungrounded", "bad_request"][number_of(seen)]
    assert world.rerun(status=["grounded"]).exit_code == 0
    ids = world.sql("SELECT answer_id, attempt_count FROM answers ORDER BY position")
    assert ids == [("questions:0:2", 2), ("questions:1:1", 2), ("questions:2:1", 2)]
    assert pipeline.show("questions:0:1", store=world.store).replaced
    assert_whole(world.store, 3)


def test_rerun_where(world):
    world.run(5)
    asked(world)
    world.rerun(where="question LIKE '%3?' -- just one")
    assert asked(world) == ["Question 3?"]
    with pytest.raises(InputError, match="nonsense"):
        world.rerun(where="nonsense")


def test_a_run_with_no_sources_at_all_still_answers_sql_and_another_model_is_asked_afresh(world):
    body = {"candidates": [{"content": {"parts": [{"text": "Fine."}]}, "groundingMetadata": {}}]}
    world.scenario.script = lambda seen: web.json_response(body)
    assert world.run(30).exit_code == 0
    assert world.sql("SELECT grounded_rate, (SELECT count(*) FROM citations) FROM run_coverage") == [(0, 0)]
    world.scenario.script = None
    with pytest.raises(InputError, match=r"unlist 30 of the 30.*--run NEW.*--replace"):
        world.run(30, model="gemini-3.8-flash")
    assert world.run(30, model="gemini-3.8-flash", replace=True).summary.counts["grounded"] == 30
    assert world.sql("SELECT listed, count(*) FROM answers GROUP BY 1 ORDER BY 1") == [(False, 30), (True, 30)]


def test_a_pilot_is_reused_unlists_nothing_and_is_not_remembered(world):
    options = {"repeats": 2, "model": ["gemini-3.5-flash-lite", "gemini-3.8-flash"]}
    assert world.run(10, limit=2, **options).asked == 8
    assert world.run(10, **options).asked == 32
    result = world.run(10, limit=1, **options)
    assert (result.asked, result.summary.items, result.summary.info.settings.limit) == (0, 40, None)


def test_plain_duckdb_pandas_and_polars_read_the_tables(world):
    import pandas
    import polars

    world.run(1100, budget=100)
    world.scenario.script = lambda seen: "bad_request"
    world.run(1, run="nothing [1]=*")
    for table, columns in TABLES.items():
        files = f"{world.store}/{table}/*/*.parquet"
        found = duckdb.sql(f"FROM '{files}'")
        rows = len(found.fetchall())
        assert found.columns == list(columns)
        assert (
            pandas.read_parquet(world.store / table).shape == polars.read_parquet(files).shape == (rows, len(columns))
        )
    assert_whole(world.store, 1101)


def test_rebuild_gives_the_same_tables_from_the_ledgers_alone(world):
    world.scenario.script = lambda seen: {1: "bad_request", 2: "search_refused"}.get(number_of(seen) * seen.search)
    world.run(20)
    before = {table: world.sql(f"FROM {table} ORDER BY ALL") for table in TABLES}
    for table in TABLES:
        shutil.rmtree(world.store / table)
    pipeline.rebuild(store=world.store)
    assert {table: world.sql(f"FROM {table} ORDER BY ALL") for table in TABLES} == before


def test_a_better_parser_recovers_answers_for_free_and_prices_them(world, monkeypatch):
    read = type(provider("gemini")).read

    def older_parser(self, body, earlier):
        return 1 / 0 if b"Odd" in body else read(self, body, earlier)

    candidate = {"content": {"parts": [{"text": "Odd."}]}, "groundingMetadata": {"webSearchQueries": ["odd"]}}
    body = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100}}
    world.scenario.script = lambda seen: web.json_response(body) if seen.question == "Odd?" else None
    with monkeypatch.context() as broken:
        broken.setattr(type(provider("gemini")), "read", older_parser)
        before = world.run(["Odd?", "Even?"], max_attempts=1, no_fallback=True).summary
    odd = "SELECT status, cost_usd, input_tokens FROM answers WHERE question = 'Odd?'"
    assert (world.sql(odd), before.maybe_billed_usd > 0) == ([("failed", None, None)], True)
    world.requests.clear()
    [after] = pipeline.rebuild(store=world.store)
    assert (world.requests, after.maybe_billed_usd) == ([], 0)
    assert world.sql("SELECT count(*) FROM attempts WHERE cost_usd IS NULL OR error_kind IS NOT NULL") == [(0,)]
    assert world.sql(odd)[0][0] == "ungrounded"
    assert before.cost_usd < after.cost_usd == pytest.approx(world.sql("SELECT sum(cost_usd) FROM answers")[0][0])
    assert_whole(world.store, 2)


def test_a_connection_keeps_its_moment_while_a_run_publishes(world):
    world.run(2)
    connection = pipeline.connect(world.store)
    world.run(5)
    assert connection.sql("SELECT count(*) FROM answers").fetchall() == [(2,)]
    assert world.sql("SELECT count(*) FROM answers") == [(5,)]


def test_a_real_store_refuses_the_simulator_and_a_simulated_one_refuses_real_hosts(world):
    from pipeline.sending.endpoint import resolve
    from pipeline.sending.runner import refuse_wrong_kind

    Store(world.store).create(simulated=False)
    with pytest.raises(InputError, match="holds real results"):
        world.run(30)
    assert Store(world.store).run_ids() == []

    simulated = Store(world.folder / "other")
    simulated.create(simulated=True)
    endpoint = resolve(Engine(provider="gemini", model="m", base_url=world.url))
    endpoint.loopback = False
    with pytest.raises(InputError, match="holds simulated results"):
        world.wait(refuse_wrong_kind(simulated, [endpoint]))


def test_a_newer_store_is_refused(world):
    world.run(1)
    (world.store / "store.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        pipeline.status(store=world.store)


@pytest.mark.parametrize(("left", "words"), [(None, "no ledger"), (b"", "no ledger"), (b"junk" * 999, "is damaged")])
def test_a_run_without_a_sound_ledger_is_not_paid_again_and_can_be_purged(world, left, words):
    world.run(2)
    ledger = world.store / "ledgers/questions.sqlite"
    ledger.unlink() if left is None else ledger.write_bytes(left)
    for again in (lambda: world.run(2), lambda: world.rerun("questions")):
        with pytest.raises(InputError, match=words):
            again()
    assert len(world.requests) == 2
    pipeline.purge("questions", store=world.store)
    assert world.run(1).exit_code == 0


def test_table_files_that_are_deleted_damaged_or_strays(world):
    world.run(2, date="2026-03-01")
    folder = world.store / "claims/questions-2026-03-01"
    shutil.rmtree(world.store / "chunks")
    (folder / "._part-00000.parquet").write_bytes(b"a file manager's notes")
    world.run(2, date="2026-03-01")
    assert_whole(world.store, 2)
    (folder / "part-00000.parquet").write_bytes(b"")
    assert world.run(2, date="2026-03-02").exit_code == 0
    assert world.sql("SELECT count(DISTINCT run_id) FROM claims") == [(2,)]
    assert_whole(world.store, 4)


@example("é" * 200, "")
@given(st.text(), st.text())
def test_any_name_is_one_safe_folder(name, other):
    safe = safe_name(name)
    assert safe[0].isalnum()
    assert not set(safe) & set("/\\:*?[]=\0\n")
    assert len(safe.encode()) < 200
    assert safe_name(safe) == safe
    assert safe != safe_name(name + "/" + other)


def test_a_disk_that_is_almost_full_stops_the_run_while_paid_answers_still_fit(world, monkeypatch):
    usage = shutil.disk_usage(world.folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6 if world.requests[40:] else 10**9))
    world.scenario.latency = 2
    result = world.run(2000, concurrency=10, budget=1000)
    assert (result.stopped, result.summary.counts["grounded"]) == (["store"], len(world.requests))
    assert "Free some disk space" in result.summary.info.stopped


def test_a_chosen_rerun_that_was_cut_short_asks_only_the_rest(world):
    world.run(10)
    asked(world)
    world.scenario.script = lambda seen: "daily_quota" if len(world.requests) > 3 else None
    assert world.rerun(where="position < 8", concurrency=1).stopped == ["daily_quota"]
    world.scenario.script = None
    asked(world)
    world.rerun(where="position < 8")
    assert asked(world) == [f"Question {n}?" for n in range(3, 8)]
    assert world.rerun(where="position < 8").asked == 8


def test_a_chosen_rerun_that_was_refused_leaves_no_trace(world):
    world.run(4)
    with pytest.raises(InputError, match="NO_SUCH_KEY"):
        world.rerun(where="position < 3", key_env="NO_SUCH_KEY")
    assert world.rerun(status="grounded").asked == 4
    assert world.rerun(where="position < 3").asked == 3


def test_unlisting_a_few_answers_is_announced(world, caplog):
    caplog.set_level("INFO")
    world.run(3)
    world.run(2)
    assert "unlists 1 of the 3 answers" in caplog.text


def test_a_run_that_is_refused_for_its_kind_changes_nothing(world):
    world.run(3)
    (world.store / "store.json").write_text('{"format": 2, "simulated": false}')
    with pytest.raises(InputError, match="holds real results"):
        world.run(["Other?"])
    assert (world.sql("SELECT count(*) FROM answers WHERE listed"), len(world.requests)) == ([(3,)], 3)


def test_a_job_cannot_take_over_another_jobs_run_or_a_coming_night(world):
    world.run(1, run="news", date="2026-03-01")
    with pytest.raises(InputError, match="belongs to the job news"):
        world.run(2, run="news-2026-03-01")
    with pytest.raises(InputError, match="has not come yet"):
        world.run(1, run="news", date="2999-03-01")


def test_an_id_names_its_run_and_a_job_file_its_newest(world):
    job = world.list(['questions = ["Q?"]'], "news.toml")
    world.run(job)
    nightly = world.run(job, daily=True).run_id
    assert [pipeline.status(name, store=world.store)[0].run_id for name in ("news", job)] == ["news", nightly]
    assert pipeline.connect(world.store, ["news"]).sql("SELECT count(*) FROM answers").fetchall() == [(2,)]


def test_the_database_work_of_an_edited_list_grows_only_with_its_length(world, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 100)
        return db

    monkeypatch.setattr(sqlite3, "connect", counting)
    work = []
    for size in (500, 2000):
        questions = [f"Question {n // 2}?" for n in range(size)]
        world.run(questions, run=f"r{size}", budget=0)
        steps.clear()
        for options in ({"limit": size // 2}, {}):
            world.run([f"New {n}?" for n in range(size // 2)] + questions[2:], run=f"r{size}", budget=0, **options)
        pipeline.preview(world.list(questions), run=f"r{size}", store=world.store)
        work.append(len(steps))
    assert work[1] < 4.5 * work[0]


def test_a_deleted_file_is_written_again_while_another_shard_changes(world):
    world.run(1000, budget=100)
    (world.store / "chunks/questions/part-00000.parquet").unlink()
    world.run(1001, budget=0)
    assert world.sql("SELECT count(DISTINCT answer_id) FROM chunks") == [(1000,)]
