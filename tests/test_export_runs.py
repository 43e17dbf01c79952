"""Exports of real runs: findings, cited answers, --where, edited lists, and a killed export."""

import json
import re
import subprocess
import time
from datetime import date, datetime

import openpyxl
import pytest
from aiohttp import web
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.core.errors import InputError
from pipeline.outputs.citing import cited
from pipeline.outputs.export import to_arrow, workbook
from pipeline.outputs.export.files import replacing
from pipeline.providers import provider
from pipeline.simulator import Say
from pipeline.store.layout import Store
from tests.support import World, citewell, command, number_of
from tests.test_export import read, sheets

moment = datetime.fromisoformat
EXTRACT = {
    "ceo": "Its chief",
    "staff": {"type": "integer"},
    "listed_on": {"type": "date"},
    "public": {"type": "boolean"},
    "brands": {"type": "list"},
}
# For each firm: the lines of its answer, each with a source of its own, and the values that the reader takes from them.
FIRMS = {
    "Acme": (
        ["Ann Lee leads it [cite: 7].", "It has 12,400 staff.", "It listed on 5 March 2019.", "It makes Zip and Zap."],
        {"ceo": [("Ann Lee", 1)], "staff": [(12400, 2)], "listed_on": [("2019-03-05", 3)], "public": [(True, 3)]}
        | {"brands": [("Zip", 4), ("Zap", 4)]},
    ),
    "Orb": (
        ["Its chief is called =1+1 online.", "One report counts 70 staff.", "Another report counts 90 staff."],
        {"ceo": [("=1+1", 1)], "staff": [(70, 2), (90, 3)], "brands": [("Orbit", 1)]},
    ),
}


def body(text, spans, sources):
    """A Gemini response. `spans` are a start, an end and chunk indices."""
    supports = [
        {
            "segment": {"startIndex": len(text[:a].encode()), "endIndex": len(text[:b].encode()), "text": text[a:b]},
            "groundingChunkIndices": indices,
        }
        for a, b, indices in spans
    ]
    chunks = [{"web": {"uri": f"https://s{n}.example/", "title": f"s{n}.example"}} for n in range(1, sources + 1)]
    grounding = {"webSearchQueries": ["q"], "groundingChunks": chunks, "groundingSupports": supports}
    candidate = {"content": {"parts": [{"text": text}]}, "finishReason": "STOP", "groundingMetadata": grounding}
    return json.dumps({"candidates": [candidate]}).encode()


def respond(raw):
    return web.Response(body=raw, content_type="application/json")


def research(seen):
    firm = next((firm for firm in FIRMS if firm in seen.prompt), None)
    if firm is None:
        return "bad_request"
    lines, values = FIRMS[firm]
    if seen.task:
        reply = {name: [{"value": value, "claims": [n]} for value, n in values.get(name, [])] for name in EXTRACT}
        return Say(json.dumps(reply))
    text = "\n\n".join(lines)
    spans = [(text.index(line), text.index(line) + len(line), [n]) for n, line in enumerate(lines)]
    return respond(body(text, spans, len(lines)))


@pytest.fixture
def firms(world):
    """A run that read a workbook of firms. The last of them got no answer."""
    book = openpyxl.Workbook()
    for row in (
        ["firm", "code", "size", "met on", "CEO"],
        ["Acme", "007", 1.5, date(2026, 3, 1), None],
        ["Orb", "12", 3, moment("2026-03-02 09:30"), "old"],
        ["Lost", "1e5", None, "never", None],
    ):
        book.active.append(row)
    book.save(world.folder / "firms.xlsx")
    world.scenario.script = research
    world.result = world.run(world.folder / "firms.xlsx", template="About {firm}?", extract=EXTRACT)
    return world


def exported(world, suffix, **options):
    out = world.folder / f"out.{suffix}"
    pipeline.export_run(store=world.store, out=out, **options)
    return out


def test_each_name_has_a_typed_column_with_its_sources_and_quote(firms):
    acme, orb, lost = read(exported(firms, "parquet"))
    assert list(acme)[5:9] == ["question", "citewell_ceo", "ceo_sources", "ceo_quote"]
    names = ["citewell_ceo", "staff", "listed_on", "public", "brands", "needs_review"]
    assert [acme[name] for name in names] == ["Ann Lee", 12400, date(2019, 3, 5), True, ["Zip", "Zap"], None]
    assert (acme["staff_quote"], acme["ceo_quote"]) == ("It has 12,400 staff.", "Ann Lee leads it.")
    assert acme["staff_sources"] == [acme["sources"][1]]
    assert (orb["staff"], [each["number"] for each in orb["staff_sources"]]) == (None, [2, 3])
    assert orb["needs_review"] == "staff: in conflict; listed_on: missing; public: missing; brands: not in its quote"
    assert (lost["needs_review"], lost["staff"], lost["staff_sources"]) == ("no answer", None, [])
    assert firms.result.to_arrow().to_pylist() == [acme, orb, lost]


def test_text_formats_keep_every_value_of_a_conflict(firms):
    acme, orb, _ = read(exported(firms, "csv"))
    assert [acme[name] for name in ("staff", "brands", "staff_sources")] == [
        "12400",
        "Zip; Zap",
        "[2] s2.example | https://s2.example/",
    ]
    assert (orb["staff"], orb["citewell_ceo"]) == ("70; 90", "'=1+1")
    acme, *_ = read(exported(firms, "jsonl"))
    assert (acme["staff"], acme["listed_on"], acme["staff_sources"][0]["number"]) == (12400, "2019-03-05", 2)


def test_a_workbook_has_real_numbers_and_dates_links_and_tinted_doubts(firms):
    book = openpyxl.load_workbook(exported(firms, "xlsx"))
    header, *rows = book["Answers"].rows
    acme, orb, lost = ({name.value: cell for name, cell in zip(header, row, strict=True)} for row in rows)

    def column(name):
        return [row[name].value for row in (acme, orb, lost)]

    assert column("code") == ["007", "12", "1e5"]
    assert column("size") == [1.5, 3, None]
    assert column("met on") == [moment("2026-03-01"), moment("2026-03-02 09:30"), "never"]
    assert column("staff") == [12400, "70; 90", None]
    assert (acme["listed_on"].value, acme["public"].value) == (moment("2019-03-05"), True)
    assert (orb["citewell_ceo"].value, orb["citewell_ceo"].data_type) == ("=1+1", "s")
    tinted = [[name for name, cell in row.items() if cell.fill.fill_type] for row in (acme, orb)]
    assert tinted == [[], ["staff", "listed_on", "public", "brands"]]
    assert acme["staff_sources"].hyperlink.target == "https://s2.example/"
    assert acme["staff_sources"].value == "[2] s2.example | https://s2.example/"
    first_source = book["Sources"][book["Sources"][orb["sources"].hyperlink.location.split("!")[1]].row]
    assert [cell.value for cell in first_source[:3]] == [3, "About Orb?", 1]
    assert first_source[-1].hyperlink.target == "https://s1.example/"


def test_sources_past_excels_limit_of_links_are_still_written(firms, monkeypatch, caplog):
    monkeypatch.setattr(workbook, "EXCEL_LINKS", 2)
    out = exported(firms, "xlsx")
    assert list(sheets(out)) == ["Answers"]
    assert sum(bool(cell.hyperlink) for row in openpyxl.load_workbook(out).active.rows for cell in row) == 2
    assert "https://s3.example/" in read(out)[1]["sources"]
    assert "later sources are plain text" in caplog.text


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("needs_review IS NOT NULL", ["Orb", "Lost"]),
        ("""staff > 100 OR "met on" = 'never' -- a comment""", ["Acme", "Lost"]),
        ("error_kind IS NULL AND size > 2", ["Orb"]),
        ("answer_id IN (SELECT answer_id FROM citations WHERE domain = 's4.example')", ["Acme"]),
        ("false", []),
    ],
)
def test_where_chooses_rows_and_keeps_the_columns(firms, where, expected):
    header, *rows = sheets(exported(firms, "xlsx", where=where))["Answers"]
    assert ([row[0] for row in rows], header[-1]) == (expected, "simulated")


@pytest.mark.parametrize("where", ["staf > 1", "staff >", "firm = 3"])
def test_a_wrong_condition_is_named_and_writes_nothing(firms, where):
    with pytest.raises(InputError, match="--where is wrong"):
        exported(firms, "csv", where=where)
    assert {path.name for path in firms.folder.iterdir()} == {"firms.xlsx", "store"}


def test_the_command_names_the_run_that_it_wrote(world):
    for month in (3, 4):
        world.run(2, every="month", date=date(2026, month, 9))
    done = citewell("export", "--store", world.store, "--out", "o.csv", "--where", "list_row = 1", cwd=world.folder)
    assert done.stdout == "Wrote 1 row of run questions-2026-04-01 to o.csv.\n"


def cited_answers(world, bodies, **options):
    world.scenario.script = lambda seen: respond(bodies[number_of(seen)])
    return world.run(len(bodies), **options).to_arrow().to_pylist()


def test_a_cited_answers_numbers_are_those_of_its_sources(world):
    text = "Rates **rose**. 物价下跌了。Pay held"
    spans = [(0, 12, [2, 0]), (16, 21, [1]), (22, 30, [69])]
    rows = cited_answers(world, [body(text, spans[:2], 3), body(text, spans, 70), body("It [cite: 2].", [], 0)])
    assert [row["cited_answer"] for row in rows] == [
        "Rates **rose**.[1][3] 物价下跌了。[2]Pay held",
        "Rates **rose**.[1][3] 物价下跌了。[2]Pay held[70]",
        "It.",
    ]
    assert [row["answer"] for row in rows] == [text, text, "It."]
    assert [(each["number"], each["domain"]) for each in rows[1]["sources"] if each["cited"]] == [
        (n, f"s{n}.example") for n in (1, 2, 3, 70)
    ]


@st.composite
def responses(draw):
    pieces = ["word", " ", "\n", ".", "**", "。", "é😀", "”", ",5", " [cite: 1]"]
    text = "A" + "".join(draw(st.lists(st.sampled_from(pieces), max_size=12)))
    ends = draw(st.lists(st.integers(1, len(text)), max_size=4))
    return body(text, [(0, end, draw(st.lists(st.integers(0, 3), min_size=1, max_size=2))) for end in ends], 4)


# Each example is a whole run, so shrinking a failure would take minutes.
@settings(max_examples=4, phases=[Phase.generate])
@given(st.lists(responses(), min_size=60, max_size=60))
def test_numbers_stand_where_show_puts_them(tmp_path_factory, bodies):
    world = World(tmp_path_factory.mktemp("cited"))
    try:
        rows = cited_answers(world, bodies)
    finally:
        world.close()
    assert [row["cited_answer"] for row in rows] == [
        cited(provider("gemini").read(raw).candidates[0]).text for raw in bodies
    ]


def test_recorded_answers_are_numbered_as_show_numbers_them(world, samples):
    recorded = [path.read_bytes() for path in sorted((samples / "recordings" / "gemini").glob("*.json"))]
    answers = {raw: found[0] for raw in recorded if len(found := provider("gemini").read(raw).candidates) == 1}
    answers = {raw: answer for raw, answer in answers.items() if answer.citations}
    assert len(answers) > 10
    for row, answer in zip(cited_answers(world, list(answers)), answers.values(), strict=True):
        assert row["cited_answer"] == cited(answer).text
        added = set(re.findall(r"\[(\d+)\]", row["cited_answer"])) - set(re.findall(r"\[(\d+)\]", row["answer"]))
        assert added <= {str(each["number"]) for each in row["sources"] if each["cited"]}


def test_an_edited_list_of_several_shards_comes_in_its_new_order(world):
    world.run(1200)
    edited = ["New?", *(f"Question {n}?" for n in range(1199, 99, -1))]
    summary = world.run(edited).summary
    rows = read(exported(world, "jsonl"))
    assert [row["question"] for row in rows] == edited
    stored = world.sql("SELECT answer, chunk_count FROM answers WHERE listed ORDER BY list_row")
    assert [(row["answer"], len(row["sources"])) for row in rows] == stored
    chosen = to_arrow(Store(world.store), summary, [1200, 150, 1100])
    assert chosen["question"].to_pylist() == ["New?", "Question 150?", "Question 1100?"]


def test_the_next_export_removes_what_a_killed_one_left(world):
    world.run(1200)
    out = world.folder / "out.xlsx"
    out.write_text("earlier")
    with subprocess.Popen(command("export", "--store", world.store, "--out", out)) as process:
        while process.poll() is None and not list(world.folder.glob(".export-*/tmp*")):
            time.sleep(0.005)
        process.kill()
    (left,) = world.folder.glob(".export-*")
    assert out.read_text() == "earlier"
    (mine := world.folder / ".export-notes").mkdir()
    with replacing(world.folder / "running.csv") as running:
        assert not left.exists()
        exported(world, "csv")
        assert running.exists()
    assert list(world.folder.glob(".export-*")) == [mine]
