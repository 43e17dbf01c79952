"""A store that Citewell 0.1.0 wrote. fixtures/make_format_1.py says what is in it."""

import json
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import pipeline
from pipeline import InputError
from pipeline.core.readings import Mark
from pipeline.core.records import Candidate, Reply
from pipeline.grounding.markup import plain
from pipeline.store.decided import marks_in
from pipeline.store.layout import FORMAT, Store
from pipeline.store.tables import NEWER_TABLES, TABLES
from tests.accidents import contents, kill_at, read_only
from tests.support import assert_whole, serving, sql

ANSWERS = 20
# What an upgrade corrects: these two costs are unknown, and 0.1.0 published them as 0.
UNKNOWN = {"questions:5:0", "streamed:0:0", "streamed"}
# From docs/commands.md of 0.1.0. Only `base_url` has been added.
PROGRAM = """
import asyncio
import pipeline

result = asyncio.run(pipeline.run("data/questions.txt", store="data/store", budget=5, base_url=URL))
print(result.exit_code, result.summary.counts, result.summary.cost_usd)
if result.exit_code == 3:
    asyncio.run(pipeline.rerun(result.run_id, store="data/store"))

with pipeline.connect("data/store") as db:
    print(db.sql("SELECT question, domain FROM citations LIMIT 5").fetchall())
"""


def unpack(folder):
    shutil.unpack_archive(Path(__file__).parent / "fixtures/format_1.zip", folder)
    return folder / "data/store"


@pytest.fixture
def old(world):
    """The world, with the old project in its folder."""
    world.store = unpack(world.folder)
    return world


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The old tables' rows."""
    return rows_of(unpack(tmp_path_factory.mktemp("released")))


def rounded(row):
    """Costs pass through SQLite's JSON, which has 15 digits or 17 depending on its version."""
    return {name: round(value, 12) if isinstance(value, float) else value for name, value in row.items()}


def rows_of(store):
    files = {table: sorted(store.glob(f"{table}/*/*.parquet")) for table in TABLES}
    return {
        table: [rounded(row) for path in paths for row in pq.ParquetFile(path).read().to_pylist()]
        for table, paths in files.items()
    }


def assert_same_rows(store, released, runs=("questions", "news", "think", "streamed"), ignored=()):
    now = rows_of(store)
    for table in TABLES.keys() - NEWER_TABLES:
        columns = [name for name in released[table][0] if name not in ignored]
        expected = [
            row | {"cost_usd": None} if table != "attempts" and row.get("answer_id", row["run_id"]) in UNKNOWN else row
            for row in released[table]
        ]
        found, expected = (
            [{name: row[name] for name in columns} for row in rows if row["run_id"].startswith(runs)]
            for rows in (now[table], expected)
        )
        assert found == expected, table


def marks(store, run_id):
    return sql(store, f"SELECT text, novelty, first_seen FROM claims WHERE run_id = '{run_id}' ORDER BY ALL")


def test_the_first_command_upgrades_it_and_every_row_survives(old, released):
    assert len(pipeline.status(store=old.store)) == 6
    assert Store(old.store).upgraded
    assert json.loads((old.store / "store.json").read_text())["format"] == FORMAT
    assert_same_rows(old.store, released)
    assert all(pq.read_schema(path).names == list(TABLES[path.parts[-3]]) for path in old.store.glob("*/*/*.parquet"))
    assert old.sql("SELECT DISTINCT question FROM answers WHERE quiet") == [("What is quiet?",)]
    assert pipeline.show("questions:1:1", store=old.store).replaced
    assert_whole(old.store, ANSWERS)


def test_purging_one_night_and_rebuilding_without_any_tables_changes_no_other(old, released):
    pipeline.purge("news-2026-03-01", store=old.store)
    for table in TABLES:
        shutil.rmtree(old.store / table)
    pipeline.rebuild(store=old.store)
    # `settings` now names the store, and the timed-out item's tokens are unknown too.
    changed = ("settings", "input_tokens", "output_tokens", "thought_tokens")
    assert_same_rows(old.store, released, ("questions", "news-2026-03-02"), changed)
    assert [mark[1] for mark in marks(old.store, "news-2026-03-02")].count("repeat") == 4
    assert sorted(path.name for path in old.folder.glob("pages/news*")) == [
        "news-2026-03-02.html",
        "news-2026-03-02.md",
    ]


def test_nothing_is_paid_for_again_and_old_nights_are_history(old):
    assert old.run(old.folder / "news.toml", date="2026-03-02").exit_code == 0
    assert old.requests == []
    assert old.run(old.folder / "questions.txt").exit_code == 0
    asked = sorted(seen.question for seen in old.requests)
    assert asked == ["Failed?", "Fallback?", "Never asked?", "Pending?", "Slow?"]
    old.requests.clear()
    assert old.run(old.folder / "news.toml", date="2026-03-03").exit_code == 0
    assert any("Skarvø wind farm" in seen.prompt for seen in old.requests if seen.search)
    assert "news-2026-03-01.html" in (old.folder / "pages/index.html").read_text()


def test_rebuild_takes_reasoning_out_and_keeps_ids_and_marks(old):
    ids = "SELECT answer_id FROM answers WHERE run_id != 'streamed' ORDER BY 1"
    before = old.sql(ids)
    pipeline.rebuild(store=old.store)
    assert old.sql(ids) == before
    assert old.sql("SELECT answer, status, error_kind FROM answers WHERE run_id = 'think-2026-03-02'") == [
        ("Acme opened a plant in Porto.[1] Acme hired 400 people.[1]", "grounded", None),
        (None, "failed", "empty"),
    ]
    assert marks(old.store, "think-2026-03-02") == [
        ("Acme hired 400 people.", "new", date(2026, 3, 2)),
        ("Acme opened a plant in Porto.", "repeat", date(2026, 3, 1)),
    ]
    misplaced = "FROM claims c JOIN answers USING (answer_id) WHERE answer[start_char + 1 : end_char] != c.text"
    assert old.sql(misplaced) == []
    assert b"<think>" in pipeline.show("think-2026-03-02:0:1", store=old.store).body
    assert pipeline.status("think", store=old.store)[0].causes == {"empty": 1}


def test_rebuild_recovers_and_prices_what_the_old_parser_could_not_read(old):
    assert pipeline.status("streamed", store=old.store)[0].cost_usd is None
    [summary] = pipeline.rebuild("streamed", store=old.store)
    rows = old.sql("SELECT answer, status, input_tokens, cost_usd FROM answers WHERE run_id = 'streamed'")
    assert rows == [("It came as events.", "grounded", 100, pytest.approx(summary.cost_usd))]
    assert (summary.cost_usd > 0.01, summary.maybe_billed_usd) == (True, 0)


def test_a_backup_of_the_ledgers_alone_folds_the_same_words(old):
    for table in TABLES.keys() - NEWER_TABLES:
        shutil.rmtree(old.store / table)
    assert_whole(old.store, ANSWERS)
    assert ("Acme opened a plant in Porto.", "repeat", date(2026, 3, 1)) in marks(old.store, "think-2026-03-02")
    assert ("Acme hired 400 people.", "new", date(2026, 3, 2)) in marks(old.store, "think-2026-03-02")


def test_an_upgrade_that_is_killed_again_and_again_loses_nothing(old, released):
    steps = [
        ("os.rename", "store.json", 1),
        # This is inside the ledger's transaction, where its marks are read.
        ("os.scandir", "claims/news-2026-03-02", 1),
        ("os.rename", "answers/news-2026-03-02", 1),
        ("os.rename", "questions.json", 1),
        ("os.rename", "runs/think-2026-03-01", 1),
        ("os.rename", "store.json", 2),
    ]
    for step in steps:
        kill_at(*step, "status", "--store", old.store)
        assert not Store(old.store).upgraded
    assert_whole(old.store, ANSWERS)
    assert_same_rows(old.store, released)
    pipeline.purge("news-2026-03-01", store=old.store)
    pipeline.rebuild("news", store=old.store)
    assert_same_rows(old.store, released, "news-2026-03-02", ["settings"])


def test_a_damaged_ledger_stops_the_upgrade_of_no_other_run(old, released, caplog):
    (old.store / "ledgers/news-2026-03-01.sqlite").write_bytes(b"junk" * 999)
    assert_whole(old.store, ANSWERS)
    assert "news-2026-03-01.sqlite is damaged" in caplog.text
    assert_same_rows(old.store, released)


def test_an_old_ledger_that_comes_back_from_a_backup_is_upgraded(old):
    ledger = old.store / "ledgers/news-2026-03-02.sqlite"
    backup = ledger.read_bytes()
    before = marks(old.store, "news-2026-03-02")
    ledger.write_bytes(backup)
    assert old.run(old.folder / "news.toml", date="2026-03-02").exit_code == 0
    assert (old.requests, marks(old.store, "news-2026-03-02")) == ([], before)


def test_it_is_only_read_while_an_older_citewell_runs_in_it(old):
    store = Store(old.store)
    store.mark_open("questions")
    with store.lock("questions.run"), store.lock("questions.write"):
        assert old.sql("SELECT count(*) FROM answers WHERE run_id LIKE 'news%'") == [(6,)]
        with pytest.raises(InputError, match="An older Citewell is running questions"):
            old.run(old.folder / "news.toml", date="2026-03-03")
    assert json.loads((old.store / "store.json").read_text())["format"] == 1


def test_a_read_only_old_store_can_be_read(old):
    before = contents(old.store)
    query = (
        "SELECT count(*), (SELECT count(*) FROM claims), (SELECT count(*) FROM findings) FROM answers WHERE NOT quiet"
    )
    for arguments, expected in [
        (("sql", query, "--format", "csv"), "20,17,0"),
        (("show", "questions:0:1"), "A sodium battery"),
        (("status", "streamed"), "cost unknown"),
        (("coverage", "news"), ".example"),
        (("export", "questions", "--out", old.folder / "out.csv"), ""),
        (("digest", "news", "--out", old.folder / "out"), ""),
    ]:
        done = read_only(old.store, *arguments)
        assert (done.returncode, expected in done.stdout) == (0, True), done.stderr
    assert "A sodium battery" in (old.folder / "out.csv").read_text()
    assert "Skarvø wind farm" in (old.folder / "out/news-2026-03-02.html").read_text()
    assert contents(old.store) == before


def test_the_documented_python_program_works_unchanged(old):
    shutil.copy(old.folder / "questions.txt", old.folder / "data")
    with serving() as simulator:
        simulator.scenario.script = lambda seen: "bad_request" if seen.question == "Failed?" else None
        program = PROGRAM.replace("URL", repr(simulator.url))
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=old.folder, text=True, timeout=120)
    assert printed.startswith("3 {'grounded': 6, 'ungrounded': 1, 'fallback': 0, 'blocked': 0, 'failed': 1, 'pending'")
    assert ".example')" in printed
    assert not {"Grounded?", "Replaced?", "Ungrounded?"} & {seen.question for seen in simulator.requests}


def test_a_providers_mark_that_format_1_took_for_a_claim_is_none():
    text, day = "Acme rose. [cite: 1] Nova fell. [cite: 2]", date(2026, 3, 1)
    saved = [Mark(0, start, end, text[start:end], "", "repeat", day) for start, end in ((0, 10), (11, 31), (32, 41))]
    marks = marks_in(Reply([Candidate(text)]), saved, day)
    assert [(plain(mark.text), mark.novelty) for mark in marks] == [("Acme rose.", "repeat"), ("Nova fell.", "repeat")]
