"""Lists whose cells have types: JSON, workbooks and Parquet."""

import base64
import datetime
import decimal
import json
import lzma
import re
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.core.errors import InputError
from pipeline.jobs.lists import Row, read_list


def from_json(tmp_path, content, name="a.json", **options):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return list(read_list(tmp_path / name, **options))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.txt"])
@pytest.mark.parametrize(
    "content",
    [
        '["Who?", "Why?"]',
        '// saved today\n```json\n["Who?", "Why?"]\n```',
        '[\n {"Question": "Who?"},\n "Why?", null\n]',
        '{"name": "x", "tags": ["a"], "questions": ["Who?", "Why?"]}',
        '{"questions": [{"text": "Who?"}, {"text": "Why?"}]}',
        '{"data": [{"prompt": "Who?"}, {"prompt": "Why?"}], "authors": [{"name": "x"}]}',
        '{"id": [1, 2], "question": ["Who?", "Why?"]}',
        '{"id": {"0": 1, "1": 2}, "question": {"0": "Who?", "1": "Why?"}}',
        '{"a": {"question": "Who?"}, "b": {"question": "Why?"}}',
        '{"question": "Who?"}\n\n// later\n{"n": 1, "QUESTION": "Why?"}\n',
        '{"question": "Who?"},\n{"prompt": "Why?"},\n',
        '{\n"question": "Who?"\n}\n{\n"question": "Why?"\n}\n',
        '{"version": 2}\n{"query": "Who?"}\n{"query": "Why?"}\n',
    ],
)
def test_json_layouts(tmp_path, name, content):
    assert [row.question for row in from_json(tmp_path, content, name)] == ["Who?", "Why?"]


def test_json_values_are_kept_and_always_encodable(tmp_path):
    content = (
        '{"ID": 12.0, "question": "a\\u0000\\ud800\\r\\nb", "n": NaN}\n{"id": 0, "question": "c", "l": [1, true]}\n'
    )
    assert from_json(tmp_path, content) == [
        Row(1, "12", "a\ufffd\nb", {"ID": 12.0, "question": "a\0\ufffd\r\nb", "n": None}),
        Row(2, "0", "c", {"ID": 0, "question": "c", "l": [1, True]}),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"question": "a"}\n{"question": "b\n{"question": "c"}\n', "line 2, is not valid JSON"),
        ('[\n"a",\n"b"\n"c"]', "line 4, is not valid JSON"),
        ('["a", 7]', "entry 2, is neither"),
        ('[{"prompt": [{"role": "user"}]}]', "entry 1: 'prompt' holds a list"),
        ('[{"question": "a", "query": "b"}]', "any of 'question', 'query'"),
        ('[{"company": "3M"}]', "--template"),
        ('{"a": ["x"], "b": ["y"]}', "several lists: 'a', 'b'"),
        ("[]", "no questions"),
        # Later versions of Python parse deeper.
        ("[" * (5000 if sys.version_info < (3, 12) else 500_000), "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_wrong_json_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        from_json(tmp_path, content)


def workbook(tmp_path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


def test_a_sheet_gives_its_own_row_numbers_and_typed_cells(tmp_path):
    header = [None, "ID", "Question", "Due", "Done", 2024]
    row = [None, 12.0, "Who?", datetime.date(2026, 1, 2), True, 1.5]
    path = workbook(
        tmp_path,
        Notes=[["Column", "Meaning"], ["question", "What to ask"]],
        Empty=[],
        Hidden=[["question"], ["Old?"]],
        List=[[], [], [None, "Title"], [], header, row, [], [None, "Total"]],
    )
    rows = read_list(path)
    assert list(rows) == [
        Row(6, "12", "Who?", {"ID": 12, "Question": "Who?", "Due": "2026-01-02", "Done": True, "2024": 1.5})
    ]
    assert (rows.skipped, rows.unit) == (1, "row")


@pytest.mark.parametrize("top", [[], [["Questions"]], [["Title"], [], ["prompt"]]])
def test_a_sheet_of_one_column_needs_no_header(tmp_path, top):
    path = workbook(tmp_path, Notes=[["Made in May"]], List=[*top, ["Who?"], ["Why?"]])
    assert [row.question for row in read_list(path)] == ["Who?", "Why?"]


def test_a_sheet_with_no_header_keeps_its_first_row(tmp_path):
    rows = read_list(workbook(tmp_path, List=[[1, "Who?"], [2, "Name a river."]]))
    assert [row[:3] for row in rows] == [(1, "1", "Who?"), (2, "2", "Name a river.")]


def test_two_sheets_of_questions_need_a_choice(tmp_path):
    path = workbook(tmp_path, May=[["question"], ["Who?"]], June=[["question"], ["Why?"]])
    with pytest.raises(InputError, match=r"'May', 'June'.*--sheet"):
        list(read_list(path))
    with pytest.raises(InputError, match="no sheet 'July'"):
        list(read_list(path, sheet="July"))
    assert [row.question for row in read_list(path, sheet="june")] == ["Why?"]


def test_a_merged_cell_fills_the_template_in_each_of_its_rows(tmp_path):
    table = [[None, "firm", "year"], [None, "3M", 2024], [None, None, 2025], [None, "Acme", 2024]]
    rows = read_list(workbook(tmp_path, merge="B2:B3", List=table), template="{firm} {year}")
    assert [row.question for row in rows] == ["3M 2024", "3M 2025", "Acme 2024"]


# Written by xlwt: the sheet of ODS below with C4:C5 merged, and a hidden sheet of questions. Compressed with xz.
XLS = (
    "/Td6WFoAAATm1rRGAgAhARYAAAB0L+Wj4BX/AsBdAGgzvhyGMHdg9KSEKkAMHHYngvKRhtyIyie64aC3xgQTZ5vNmLlpNRUqmeED08XozNH0Sz/Z"
    "qCLxYNmwx+4v1UI+paOKIneBVRFwGzT6D/ujymYAx2HNK6igkCGXYQa6acGNE53j3AJ0RT5nICFqJsgiAmHzQQ6RS72aaGFB7AQMzE1VFJIDdRhH"
    "g7FayNXPrztdBF0nWuaP3iMZI5IGUsrn9w02TrnF4o0q7y3Q1tY71fAjCb2WBUT33zK8H7oDGsmLSPsTrucyoJYU0y5UvXAWnVso/zXbwsag+rPL"
    "Fys4O0UgTgzLHNed3anlu757C798c2se7nxMBAQ+XBmjmYG/h1zxA6uE+02QjuWuuKLk2QVA9Qn7GEFVWYniajP7i6saKr5Fj/9yB0OnkglRQ/uR"
    "weMS8WDp0XuMAzHZKG2ygn1g8m/mpUGbNRoogbJa8tRpIZEXRoq9dEZXNGuE8vBgK96yNkMaIZcGG9LGWrD/Sw0aDIjTN72mdQ7kk6HtBA/nze0K"
    "In3loQ0ncy2dr2MrqiJ+KorGD/D4BRGkInNJKx4gurQAEiwgIrZZKS8OC++B311024Aej83d73ndElfQd1SQU4bMAFcAynBWipJgBKMyWmE/mneg"
    "X/Dcr171KnlB/FHIko+GRtra8IFyhNr55wXcon8mMhGWNXXDmwpSK21I33LWH0+t7Ujp998m6qATyEnbvVWppmQaXmNuxNM933D8za1IADlwGX7v"
    "8iyBIIsOs28WzSqTirTM+pPhO4a78QoTj5fft8HnOxUylcgpvHTheDYuJl1ylPYl6Q7dYimFSM3ohaezIWKv51GlD9P1hkwmQX++9zAD5Yyt6fwK"
    "Lb6cajGucEf3vALbdIv5Nmpev8oSvag0MPZyHus1j1iQ2mkIxKyqeqTdxrwpGjyu05khNKY8WXMbDZvXaLAAACsOHyltOcHNAAHcBYAsAABGjkey"
    "scRn+wIAAAAABFla"
)
ODS = """<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
 xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
 xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"><office:body><office:spreadsheet>
<table:table table:name="List"><row>[Weekly list]</row><row><cell/></row><row>[id][Question][Firm][added]</row>
<row>[001][Who owns Nestlé?][Acme]<cell office:value-type="date" office:date-value="2026-03-01"/></row>
<row><cell office:value-type="float" office:value="12"/>[东京？]<cell table:number-columns-repeated="1022"/></row>
<row table:number-rows-repeated="1048571"><cell table:number-columns-repeated="1024"/></row>
</table:table></office:spreadsheet></office:body></office:document-content>"""


def write_xls(path):
    path.write_bytes(lzma.decompress(base64.b64decode(XLS)))


def write_ods(path):
    content = ODS.replace("[", '<cell office:value-type="string"><text:p>').replace("]", "</text:p></cell>")
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr("content.xml", re.sub("(</?)(row|cell)", r"\1table:table-\2", content))


@pytest.mark.parametrize("write", [write_xls, write_ods])
def test_old_excel_and_opendocument(tmp_path, write):
    write(path := tmp_path / "list")
    assert list(read_list(path)) == [
        Row(
            4,
            "001",
            "Who owns Nestlé?",
            {"id": "001", "Question": "Who owns Nestlé?", "Firm": "Acme", "added": "2026-03-01"},
        ),
        Row(5, "12", "东京？", {"id": 12, "Question": "东京？", "Firm": "", "added": ""}),
    ]
    rows = read_list(path, template="{Firm} {id}")
    merged = (["Acme 001", "Acme 12"], 0) if write is write_xls else (["Acme 001"], 1)
    assert ([row.question for row in rows], rows.skipped) == merged
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        list(read_list(path))


def test_parquet_values_become_json(tmp_path):
    columns = {
        "id": [7, None],
        " Prompt": ["Who?", None],
        "at": pa.array([1_000_000_001, None], pa.timestamp("ns")),
        "price": [decimal.Decimal("1.50"), None],
        "scores": [[1.5, float("nan")], [2.0]],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    rows = read_list(tmp_path / "a.parquet")
    [row] = rows
    assert (row[:3], rows.skipped) == ((1, "7", "Who?"), 1)
    assert json.dumps(row.cells) == (
        '{"id": 7, "Prompt": "Who?", "at": "1970-01-01T00:00:01", "price": "1.50", "scores": [1.5, null]}'
    )
