"""Exports are read back with other libraries than the ones that wrote them."""

import csv
import json
import re
import tempfile
import zipfile
from pathlib import Path

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from pipeline.core.errors import InputError
from pipeline.core.settings import Questions
from pipeline.outputs.export import export, workbook
from pipeline.outputs.export.workbook import CONTINUED
from pipeline.store.layout import Store
from tests.test_views import PAPER, answer, publish

FORMATS = ["csv", "xlsx", "jsonl", "parquet"]
OURS = ["answer", "cited_answer", "status", "sources", "domains", "cost_usd", "truncated", "error", "answer_id"]


def sheets(path):
    book = CalamineWorkbook.from_path(path)
    return {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}


def read(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    if path.suffix == ".parquet":
        return duckdb.read_parquet(str(path)).to_arrow_table().to_pylist()
    header, *rows = sheets(path)["Answers"]
    return [dict(zip(header, row, strict=True)) for row in rows]


def exported(folder, answers, suffix, **options):
    out = Path(folder, f"out.{suffix}")
    size = export(Store(Path(folder, "store")), publish(Path(folder, "store"), answers, **options), out)
    rows = read(out)
    assert size == len(rows)
    return rows


@pytest.mark.parametrize("suffix", FORMATS)
def test_listed_items_come_in_the_order_of_the_list(tmp_path, suffix):
    rows = exported(tmp_path, PAPER[::-1], suffix)
    assert list(rows[0]) == ["question", *OURS]
    assert [row["question"] for row in rows] == [f"Question {number}?" for number in range(9)]
    assert [row["status"] for row in rows] == [item["status"] for item in PAPER[:9]]
    assert rows[0]["answer"] == PAPER[0]["answer"]
    assert [row["domains"] or None for row in rows[:4]] == ["a.com, b.com", "a.com, c.com", "a.com, b.com", None]
    assert (rows[5]["error"], float(rows[0]["cost_usd"])) == ("timeout: No reply", 0.01)
    assert rows[8]["cost_usd"] in ("", None)
    assert rows[1]["sources"] in (
        "[1] Page 0 | a.com | https://a.com/0\n[2] Page 1 | c.com | https://c.com/1 (not cited)",
        [
            {"number": 1, "domain": "a.com", "title": "Page 0", "url": "https://a.com/0", "cited": True},
            {"number": 2, "domain": "c.com", "title": "Page 1", "url": "https://c.com/1", "cited": False},
        ],
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"out.{suffix}", "store"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_users_columns_keep_their_names_and_values(tmp_path, suffix):
    cells = {"id": "001", "Company": "東京 Ω", "answer": "theirs", "Status": "open", "citewell_answer": "older"}
    (row,) = exported(tmp_path, [answer(0, cells=cells, question="News of 東京 Ω?")], suffix, simulated=True)
    assert list(row.items())[:5] == list(cells.items())
    assert (row["question"], row["citewell_answer_2"]) == ("News of 東京 Ω?", "0123456789")
    assert (row["citewell_status"], row["simulated"]) == ("ungrounded", "true" if suffix == "csv" else True)


def test_an_item_is_one_row_with_its_model_repeat_and_best_candidate(tmp_path):
    items = [answer(n, provider=p, repeat=r) for p in ("vertex", "gemini") for r in (1, 0) for n in (1, 0)]
    better = answer(0, ["a.com"], candidate_index=1, answer="better", cost_usd=None)
    rows = exported(tmp_path, [*items, better], "jsonl")
    assert [(row["question"], row["model"], row["repeat"]) for row in rows] == [
        (f"Question {n}?", model, repeat) for n in (0, 1) for model in ("vertex:m", "m") for repeat in (0, 1)
    ]
    assert (rows[2]["answer"], rows[2]["domains"], rows[2]["cost_usd"]) == ("better", "a.com", 0.01)


def test_ragged_and_mixed_columns_lose_nothing(tmp_path):
    first = {"n": 1, "x": 1, "mixed": 1, "big": 2**63 + 1, "flag": True}
    second = {"n": None, "x": 2.5, "mixed": "one", "tags": ["é", 2]}
    answers = [answer(0, cells=first), answer(1, cells=second)]
    names = [*first, "tags"]

    def columns(suffix):
        return [[row[name] for name in names] for row in exported(tmp_path, answers, suffix)]

    assert columns("jsonl") == [[cells.get(name) for name in names] for cells in (first, second)]
    big = str(2**63 + 1)
    assert columns("parquet") == [[1, 1.0, "1", big, True, None], [None, 2.5, "one", None, None, '["é",2]']]
    assert columns("xlsx") == [[1, 1, 1, big, True, ""], ["", 2.5, "one", "", "", '["é", 2]']]


FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\n=1", "＝1", "- a list", "-1-1"]
HARMLESS = ["-5", "-1.5e3", "-1,5", "+3%", "-", "001", "a=b", "{=1+1}", "<r><t>x</t></r>", "_x0041_", "http://a.com"]
HARMLESS += ['"a" b', "a\rb", "a\nb", "a,b"]


def test_csv_has_a_byte_order_mark_and_no_formulas(tmp_path):
    texts = FORMULAS + HARMLESS
    rows = exported(tmp_path, [answer(n, answer=text, cells={"=h": text}) for n, text in enumerate(texts)], "csv")
    expected = [f"'{text}" for text in FORMULAS] + HARMLESS
    assert [row["answer"] for row in rows] == [row["'=h"] for row in rows] == expected
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_xlsx_text_stays_text(tmp_path):
    texts = FORMULAS + HARMLESS
    rows = exported(tmp_path, [answer(n, answer=text, cells={"=h": text}) for n, text in enumerate(texts)], "xlsx")
    assert [row["answer"] for row in rows] == [row["=h"] for row in rows] == texts
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]} == {"s"}
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert not re.search(rb"<f[ >]|<hyperlink", book.read("xl/worksheets/sheet1.xml"))


@pytest.mark.parametrize("text", ["0123456789" * 7000, "a😀" * 12_000], ids=["plain", "astral"])
def test_text_too_long_for_a_cell_is_continued(tmp_path, text):
    fits, long = exported(tmp_path, [answer(0, answer="x" * 32_767), answer(1, answer=text)], "xlsx")
    _, *rest = sheets(tmp_path / "out.xlsx")["Continued"]
    assert fits["answer"] == "x" * 32_767
    assert long["answer"].endswith(CONTINUED)
    assert {tuple(row[:2]) for row in rest} == {("Answers", "B3"), ("Answers", "C3")}
    pieces = [long["answer"], *(row[3] for row in rest if row[1] == "B3")]
    assert "".join(pieces).replace(CONTINUED, "") == text
    assert max(len(piece.encode("utf-16-le")) for piece in pieces) <= 2 * 32_767


def test_rows_past_a_sheet_go_on_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "EXCEL_ROWS", 3)
    export(Store(tmp_path), publish(tmp_path, [answer(n) for n in range(4)]), tmp_path / "out.XLSX")
    assert {name: [row[0] for row in rows] for name, rows in sheets(tmp_path / "out.XLSX").items()} == {
        "Answers": ["question", "Question 0?", "Question 1?"],
        "Answers 2": ["question", "Question 2?", "Question 3?"],
    }


@settings(max_examples=8)
@given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=1, max_size=20), st.sampled_from(FORMATS))
def test_any_text_comes_back(texts, suffix):
    with tempfile.TemporaryDirectory() as folder:
        rows = exported(folder, [answer(n, cells={"note": text}) for n, text in enumerate(texts)], suffix)
    for row, text in zip(rows, texts, strict=True):
        assert row["note"] == text or (suffix == "csv" and row["note"] == f"'{text}")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.xls", "End its name with"),
        ("list.csv", "is a list that run"),
        ("link.csv", "is a list that run"),
        ("store/../section.csv", "is a list that run"),
        ("store/answers/news-1/part-00000.parquet", "store's own files"),
        ("store/chunks/new.parquet", "store's own files"),
        ("folder.csv", "is a folder"),
    ],
)
def test_refusals_change_nothing(tmp_path, name, message):
    for own in ("list.csv", "section.csv"):
        (tmp_path / own).write_text("question\nWhy?\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "list.csv")
    (tmp_path / "folder.csv").mkdir()
    lists = {"list": str(tmp_path / "list.csv"), "sections": [Questions(list=str(tmp_path / "section.csv"))]}
    summary = publish(tmp_path / "store", [answer(0)], **lists)

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    with pytest.raises(InputError, match=message):
        export(Store(tmp_path / "store"), summary, tmp_path / name)
    assert files() == before


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    exported(tmp_path, [answer(0)], "xlsx")
    with pytest.raises(InputError, match="16,384 columns"):
        exported(tmp_path, [answer(0, cells=dict.fromkeys(map(str, range(16_384)), "x"))], "xlsx")
    assert read(tmp_path / "out.xlsx")[0]["question"] == "Question 0?"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.xlsx", "store"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_items_not_yet_published_are_reported(tmp_path, caplog, suffix):
    summary = publish(tmp_path, [])
    summary.counts["pending"] = 3
    assert export(Store(tmp_path), summary, tmp_path / "new" / f"out.{suffix}") == 0
    assert read(tmp_path / "new" / f"out.{suffix}") == []
    assert "0 of the run's 3 items" in caplog.text
