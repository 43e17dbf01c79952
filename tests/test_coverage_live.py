"""The views, the report and the export over a store that a real run wrote, against the simulator."""

import csv

import duckdb
from pytest import approx

import pipeline
from pipeline import coverage_report, write_digest
from pipeline.outputs.coverage import measure, summary_text
from pipeline.outputs.export import export
from pipeline.outputs.views import script
from pipeline.store.layout import Store
from pipeline.store.summary import find_run
from tests.digests import job_file
from tests.manual import blocks, follow, page
from tests.support import sql
from tests.test_export import read

MODELS = ["gemini-3.5-flash-lite", "gemini-3.5-flash"]


def test_an_edited_list_is_measured_and_exported_as_it_now_stands(world):
    source = world.folder / "firms.csv"
    options = {"template": "What is new in {topic}?", "model": MODELS, "repeats": 2}
    source.write_text("id,topic,answer\n001,solar power,=A1\n002,shipping,\n003,vaccines,old\n")
    world.run(source, **options)
    source.write_text("id,topic,answer\n004,batteries,new\n003,vaccines,edited\n001,solar power,=A1\n")
    world.run(source, **options)
    store = Store(world.store)
    summary = find_run(store, "firms")

    assert export(store, summary, world.folder / "out.xlsx") == 12
    rows = read(world.folder / "out.xlsx")
    assert [(row["id"], row["answer"], row["model"], row["repeat"]) for row in rows] == [
        (*own, model, repeat)
        for own in (("004", "new"), ("003", "edited"), ("001", "=A1"))
        for model in MODELS
        for repeat in (0, 1)
    ]
    stored = dict(world.sql("SELECT answer_id, answer FROM answers"))
    assert all(row["citewell_answer"] == stored[row["answer_id"]] and row["simulated"] for row in rows)

    coverage = measure(store, [summary])
    assert summary_text(coverage).startswith("Simulated")
    models = coverage.jobs[0].models
    assert [(model.label, model.answered) for model in models] == [(name, 6) for name in MODELS]
    assert sum(model.known_cost_usd for model in models) == approx(sum(row["cost_usd"] for row in rows))
    assert sum(sum(model.tallies) for model in models) == sum(row["domains"].count(".example") for row in rows) > 0

    plain = duckdb.connect().execute(script(store.path))
    claims = plain.sql(
        """SELECT count(*), bool_and(answer[start_char + 1:end_char] = claim)
        FROM citations JOIN answers USING (answer_id)"""
    )
    (expected,) = world.sql("SELECT count(chunk_index), true FROM supports JOIN answers USING (answer_id) WHERE listed")
    assert claims.fetchall() == [expected]


def test_keys_added_to_a_job_file_after_its_run_are_used(world):
    world.run(job_file(world))
    (world.folder / "c.csv").write_text("domain,category\n.example,Fiction\n")
    job = job_file(world, categories="c.csv", digest="site")
    assert "Fiction" in coverage_report([job], store=world.store)
    assert write_digest(job, store=world.store) == world.folder / "site" / "news.html"


def test_editing_the_watched_names_costs_no_request_and_applies_to_every_week(world):
    job, _ = pipeline.init("tracking", world.folder)
    job.write_text(job.read_text().replace(f'run = "{world.folder.name}"', 'run = "tracking"'))
    for week, day in enumerate(("2026-03-04", "2026-03-15")):
        world.scenario.days_ahead = week
        world.run(job, date=day)
    sent = len(world.requests)
    assert sent == 2 * 2 * 12
    job.write_text(job.read_text().replace('name = "Nordhjul"', 'name = "Pedalo & Co"'))
    query = "SELECT run_id, mentioned FROM visibility WHERE name = 'Pedalo & Co' ORDER BY run_id"
    expected = world.sql("SELECT run_id, count(*) FROM answers WHERE answer LIKE '%Pedalo & Co%' GROUP BY 1 ORDER BY 1")
    assert [run_id for run_id, _ in expected] == ["tracking-2026-03-02", "tracking-2026-03-09"]

    assert pipeline.connect(runs=[job]).sql(query).fetchall() == expected
    assert "Pedalo & Co" in coverage_report([job])
    assert world.sql(query) == [] and "Nordhjul" in coverage_report(["tracking"], store=world.store)
    # Any run of the job gives the store the new names, even that of an old week.
    assert world.run(job, date="2026-03-04").exit_code == 0
    assert world.sql(query) == expected
    assert duckdb.connect().execute((world.store / "views.sql").read_text("utf-8")).sql(query).fetchall() == expected
    assert len(world.requests) == sent


def test_the_how_to_goes_from_init_to_a_report_in_which_the_names_appear(tmp_path):
    text = page("howto-tracking.md")
    cron = blocks(text, "cron")[0].split(" ", 5)[5]
    (tmp_path / ".citewell.env").write_text("GEMINI_API_KEY=simulated\n")
    printed = follow(f"{text}```sh\nrm report.html\ncd /\n{cron}```", tmp_path)
    assert "Mentioned most: Velora" in printed
    rates = {row["name"]: float(row["rate"]) for row in csv.DictReader((tmp_path / "bikes/visibility.csv").open())}
    assert rates.keys() == {"Velora", "Kestrel Bikes", "Nordhjul", "Pedalo & Co"} and min(rates.values()) > 0
    report = (tmp_path / "bikes/report.html").read_text(encoding="utf-8")
    assert "Absent while rivals appear" in report and "Pedalo &amp; Co sells a sound town bike" in report
    assert sql(tmp_path / "bikes/store", "SELECT count(*) FROM attempts") == [(24,)]
