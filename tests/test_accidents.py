"""Damage stays within its run and is named, readers mend what they need, and a project can be copied or moved."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import pipeline
from pipeline import InputError
from pipeline.store.layout import Store
from pipeline.store.tables import TABLES
from tests.accidents import contents, kill_at, read_only
from tests.support import World, assert_whole, citewell, number_of

NEWS = """daily = true
timezone = "UTC"
store = "data/store"
digest = "pages"
questions = ["What moved energy prices?", "What happened in spaceflight?"]
"""
FIRMS = """every = "week"
timezone = "UTC"
store = "data/store"
questions = ["Who runs Acme?", "Who runs Borealis?"]
[extract]
ceo = "The chief executive"
"""
NIGHTS = ("2026-03-01", "2026-03-02")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A project with two nights of news and two weeks of research. Tests change only copies of it."""
    world = World(tmp_path_factory.mktemp("original"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CITEWELL_API_KEY", "simulated")
        patch.delenv("CITEWELL_STORE", raising=False)
        for name, text, days in (("news", NEWS, NIGHTS), ("firms", FIRMS, ("2026-03-02", "2026-03-09"))):
            (world.folder / f"{name}.toml").write_text(text)
            for day in days:
                assert (
                    world.wait(pipeline.run(world.folder / f"{name}.toml", base_url=world.url, date=day)).exit_code == 0
                )
    world.close()
    return world.folder


@pytest.fixture
def copy(world, original):
    """The world, with a copy of that project in its folder."""
    shutil.copytree(original, world.folder, dirs_exist_ok=True)
    world.store = world.folder / "data/store"
    return world


def tables(world, names=TABLES):
    with pipeline.connect(world.store) as db:
        return {
            name: db.sql(f"SELECT COLUMNS(lambda c: c != 'settings') FROM {name} ORDER BY ALL").fetchall()
            for name in names
        }


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


def damage_bundle(store, run_id, position, where=0.5):
    with closing(sqlite3.connect(store / f"ledgers/{run_id}.sqlite")) as db, db:
        query = "SELECT id, bodies FROM bundles JOIN attempts ON id = bundle WHERE position = ? AND purpose = 'answer'"
        number, bodies = db.execute(query, (position,)).fetchone()
        db.execute("UPDATE bundles SET bodies = ? WHERE id = ?", (flip(bodies, int(where * len(bodies))), number))


@pytest.mark.parametrize("where", [0, 0.5, 0.9999])
def test_a_flipped_bit_in_a_bundle_is_named_and_costs_no_row_and_no_request(world, caplog, where):
    world.run(4, concurrency=1)
    before = tables(world)
    damage_bundle(world.store, "questions", 2, where)
    world.requests.clear()
    assert pipeline.rebuild(store=world.store)[0].counts["grounded"] == 4
    assert "Run questions has damaged responses for 1 item" in caplog.text
    assert tables(world) == before
    assert (world.run(4).exit_code, world.requests) == (0, [])
    shown = pipeline.show("questions:2:1", store=world.store)
    assert (shown.damaged, shown.body, bool(shown.answer.citations)) == (True, None, True)
    # This is the command that the warning gives.
    assert "--where 'position IN (2)'" in caplog.text
    world.rerun("questions", where="position IN (2)")
    assert list(map(number_of, world.requests)) == [2]
    assert not pipeline.show("questions:2:2", store=world.store).damaged
    assert_whole(world.store, 4)


def test_a_damaged_bundle_keeps_its_claims_stories_and_findings(copy):
    before = tables(copy)
    assert all(before.values())
    damage_bundle(copy.store, "news-2026-03-02", 0)
    damage_bundle(copy.store, "firms-2026-03-09", 0)
    pipeline.rebuild(store=copy.store)
    assert tables(copy) == before


def test_an_answer_that_is_lost_from_both_ledger_and_tables_says_so(world):
    world.run(3, concurrency=1)
    damage_bundle(world.store, "questions", 1)
    shutil.rmtree(world.store / "answers")
    rows = world.sql("SELECT status, error_kind FROM answers ORDER BY position")
    assert rows == [("grounded", None), ("failed", "bad_response"), ("grounded", None)]
    [summary] = pipeline.status(store=world.store)
    assert (summary.counts["grounded"], summary.counts["failed"], summary.causes) == (2, 1, {"bad_response": 1})
    world.requests.clear()
    assert (world.rerun("questions").exit_code, list(map(number_of, world.requests))) == (0, [1])
    assert_whole(world.store, 3)


def test_an_answer_whose_sources_are_lost_from_both_keeps_its_text_and_says_so(world):
    world.run(3, concurrency=1)
    texts = world.sql("SELECT answer_id, answer FROM answers ORDER BY position")
    damage_bundle(world.store, "questions", 1)
    shutil.rmtree(world.store / "chunks")
    for _ in range(2):
        [(status, error)] = world.sql("SELECT status, error FROM answers WHERE position = 1")
        assert (status, "sources are no longer" in error) == ("ungrounded", True)
        assert pipeline.status(store=world.store)[0].counts["ungrounded"] == 1
        pipeline.rebuild(store=world.store)
    assert world.sql("SELECT answer_id, answer FROM answers ORDER BY position") == texts
    world.requests.clear()
    world.run(3)
    assert world.requests == []


@pytest.mark.parametrize("kept", [0, 100, 20_000])
def test_a_damaged_ledger_is_named_and_stops_no_other_run(copy, kept):
    ledger = copy.store / "ledgers/news-2026-03-01.sqlite"
    sound = ledger.read_bytes()
    ledger.write_bytes(sound[:kept] + b"\xff" * (len(sound) - kept))
    with pytest.raises(InputError, match=r"(?s)news-2026-03-01.sqlite is damaged.*other runs were rebuilt"):
        pipeline.rebuild(store=copy.store)
    assert len(pipeline.status(store=copy.store)) == 4
    assert copy.run(copy.folder / "news.toml", date="2026-03-03").exit_code == 0
    assert_whole(copy.store, 10)
    pipeline.purge("news-2026-03-01", store=copy.store)
    assert len(pipeline.rebuild(store=copy.store)) == 4


@pytest.mark.parametrize("change", ["marks SET rows = substr(rows, 2)", "states SET engine = 9"])
def test_damage_inside_a_ledgers_value_is_named_and_costs_no_published_row(copy, change):
    before = tables(copy)
    with closing(sqlite3.connect(copy.store / "ledgers/news-2026-03-01.sqlite")) as db, db:
        db.execute(f"UPDATE {change}")
    with pytest.raises(InputError, match=r"(?s)news-2026-03-01.sqlite \w+ (to )?be damaged.*other runs were rebuilt"):
        pipeline.rebuild(store=copy.store)
    assert tables(copy) == before


def _export(world):
    pipeline.export_run("firms", out=world.folder / "out.csv", store=world.store)
    return (world.folder / "out.csv").read_text()


READERS = {
    "export": _export,
    "digest": lambda world: pipeline.write_digest("news", store=world.store).read_text(),
    "coverage": lambda world: pipeline.coverage_report(store=world.store),
    "sql": tables,
    "diff": lambda world: citewell("diff", "firms", "--store", world.store).stdout,
    "show": lambda world: pipeline.show("news-2026-03-02:0:1", store=world.store),
}


def damage_tables(store):
    """Deletes, cuts off or changes every file, in turns."""
    for number, path in enumerate(sorted(store.glob("*/*/*.parquet"))):
        data = path.read_bytes()
        path.write_bytes([b"", data[:-100], flip(data, len(data) // 3)][number % 3])
        if number % 3 == 0:
            path.unlink()


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gives_the_same_after_its_files_are_lost_or_damaged(copy, reader):
    before = READERS[reader](copy)
    assert before
    damage_tables(copy.store)
    assert READERS[reader](copy) == before


def test_one_missing_file_is_enough_to_be_noticed(copy, caplog):
    before = _export(copy)
    assert ".example" in before
    (copy.store / "chunks/firms-2026-03-09/part-00000.parquet").unlink()
    assert _export(copy) == before
    assert "part-00000.parquet is missing or damaged. Publishing it again" in caplog.text


@pytest.mark.parametrize("reader", ["export", "digest", "coverage", "sql"])
def test_a_reader_that_cannot_publish_a_file_again_refuses_and_says_why(copy, reader):
    for run_id in ("news-2026-03-02", "firms-2026-03-09"):
        (copy.store / f"chunks/{run_id}/part-00000.parquet").unlink()
        (copy.store / f"ledgers/{run_id}.sqlite").write_bytes(b"junk" * 999)
    with pytest.raises(InputError, match=r"chunks.*part-00000.parquet is missing or damaged.*sqlite is damaged"):
        READERS[reader](copy)
    assert not (copy.folder / "out.csv").exists()


def test_a_night_is_judged_against_yesterday_even_if_yesterdays_claims_were_deleted(copy):
    shutil.rmtree(copy.store / "claims")
    copy.run(copy.folder / "news.toml", date="2026-03-03")
    assert all("Already reported" in seen.prompt for seen in copy.requests if seen.search)


def test_a_read_only_store_shows_answers_and_refuses_changes(copy):
    shown = read_only(copy.store, "show", "news-2026-03-01:0:1")
    assert (shown.returncode, "Sources" in shown.stdout) == (0, True)
    (copy.store / "chunks/firms-2026-03-09/part-00000.parquet").unlink()
    before = contents(copy.folder)
    for arguments in (("export", "firms", "--out", copy.folder / "out.csv"), ("purge", "news", "--yes")):
        refused = read_only(copy.store, *arguments)
        assert refused.returncode in (2, 4)
        assert "Cannot write to the store" in refused.stderr
        assert "Traceback" not in refused.stderr
    assert contents(copy.folder) == before


def test_a_copy_purges_and_writes_its_own_pages_and_never_the_originals(copy, original):
    before = contents(original)
    pipeline.purge("news-2026-03-01", store=copy.store)
    (copy.folder / "pages/news-2026-03-02.html").unlink()
    assert copy.rerun("news", base_url=copy.url).digest == copy.folder / "pages/news-2026-03-02.html"
    assert not list(copy.folder.glob("pages/news-2026-03-01*"))
    assert contents(original) == before


@pytest.mark.parametrize("place", ["backup", "elsewhere/deeper/backup"])
def test_a_copy_of_the_store_alone_deletes_no_page(world, place):
    world.run(1, date=NIGHTS[0], digest=world.folder / "pages")
    before = contents(world.folder / "pages")
    shutil.copytree(world.store, world.folder / place)
    assert pipeline.purge(older_than=0, store=world.folder / place)
    assert contents(world.folder / "pages") == before


@pytest.mark.parametrize("pages", ["project/pages", "website"])
def test_after_a_move_the_old_folder_is_not_made_again(world, pages):
    """Pages inside the project move with it. Those outside stay where they are."""
    world.store = world.folder / "project/store"
    world.run(1, date=NIGHTS[0], digest=world.folder / pages)
    (world.folder / "archive").mkdir()
    (world.folder / "project").rename(world.folder / "archive/project")
    world.store = world.folder / "archive/project/store"
    folder = world.folder / pages.replace("project", "archive/project")
    assert world.rerun().digest.parent == folder
    pipeline.purge("questions", store=world.store)
    assert not list(folder.glob("questions*"))
    assert not (world.folder / "project").exists()


@pytest.mark.parametrize(
    "step",
    [
        ("os.remove", "news-2026-03-01.html", 1),
        ("os.rename", "feed.xml", 1),
        ("shutil.rmtree", "chunks/news-2026-03-01", 1),
        ("os.remove", "news-2026-03-02.sqlite", 1),
    ],
    ids=lambda step: step[1],
)
def test_a_killed_purge_is_finished_by_the_next(copy, step):
    kill_at(*step, "purge", "news", "--older-than", "0", "--yes", "--store", copy.store)
    pipeline.purge("news", older_than=0, store=copy.store)
    left = {path: data for path, data in contents(copy.folder).items() if path.suffix not in (".lock", ".toml")}
    assert [path for path, data in left.items() if "news-2026" in str(path) or b"news-2026" in data] == []
    assert Store(copy.store).run_ids() == ["firms-2026-03-02", "firms-2026-03-09"]
    assert_whole(copy.store, 4)


def test_purging_one_night_and_rebuilding_changes_no_other_and_sends_nothing(copy):
    before = tables(copy)
    assert "repeat" in {value for row in before["claims"] for value in row}
    pipeline.purge(["news-2026-03-01", "firms-2026-03-02"], store=copy.store)
    for table in TABLES:
        shutil.rmtree(copy.store / table)
    pipeline.rebuild(store=copy.store)
    kept = ("news-2026-03-02", "firms-2026-03-09")
    assert tables(copy) == {name: [row for row in rows if row[0] in kept] for name, rows in before.items()}


def test_a_killed_rebuild_is_finished_by_the_next_command(copy):
    before = tables(copy)
    kill_at("os.rename", "claims/news-2026-03-02", 1, "rebuild", "--store", copy.store)
    assert tables(copy) == before
    assert Store(copy.store).open_run_ids() == []


def test_an_unknown_cost_is_never_zero(world):
    world.scenario.script = lambda seen: "hang" if seen.question == "Slow?" else None
    summary = world.run(["Slow?", "Quick?"], timeout=5).summary
    assert world.sql("SELECT question, cost_usd > 0 FROM answers ORDER BY 1") == [("Quick?", True), ("Slow?", None)]
    assert summary.cost_usd > 0 < summary.maybe_billed_usd
    assert world.sql("SELECT cost_usd, maybe_billed_usd FROM runs") == [(summary.cost_usd, summary.maybe_billed_usd)]
    assert "more may have been billed" in citewell("status", "--store", world.store).stdout
    world.scenario.script = lambda seen: "hang"
    assert world.run(1, run="dead", timeout=5, max_wait=1).summary.cost_usd is None
    assert world.sql("SELECT a.cost_usd, r.cost_usd FROM answers a JOIN runs r USING (run_id) WHERE job = 'dead'") == [
        (None, None)
    ]


def test_sql_and_show_take_a_job_file_from_any_folder(copy):
    job, query = copy.folder / "news.toml", "SELECT count(*) AS n FROM runs"
    for arguments, count in (((query, job), 2), ((job, query), 2), ((query, "--store", job), 4)):
        assert citewell("sql", *arguments, "--format", "csv", cwd="/").stdout.split() == ["n", str(count)]
    assert "What moved energy prices?" in citewell("show", "news-2026-03-01:0:1", job, cwd="/").stdout
