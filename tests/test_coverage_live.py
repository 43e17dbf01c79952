"""The views, the report and the export over a store that a real run wrote, against the simulator."""

import duckdb
from pytest import approx

from pipeline import coverage_report, write_digest
from pipeline.outputs.coverage import measure, summary_text
from pipeline.outputs.export import export
from pipeline.outputs.views import script
from pipeline.store.layout import Store
from pipeline.store.summary import find_run
from tests.digests import job_file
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
