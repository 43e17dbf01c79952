"""Text lists and delimited tables, as people type and save them."""

import csv
import io
import subprocess
import sys
import tracemalloc
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.jobs.lists import Row, Template, limits, read_list

A, B = "Who owns Nestlé, and since when?", 'Who directed "Jaws"?'
QA, QB = f'"{A}"', '"Who directed ""Jaws""?"'


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_list(path, **options)

    return read


def questions(rows):
    return [row.question for row in rows]


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a"])
@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}",
        f"{A}\r{B}\r",
        f"\ufeff\r\n  {A}\t\r\n\r\n{B}\r\n\x1a",
        f"question\n{A}\n{B}\n",
        f" Questions: \n{A}\n{B}\n",
        f"Frage\n{A}\n{B}\n",
        f"Weekly list\n\nPrompt\n{A}\n{B}\n",
        f"question\n{A}\nquestion\n{B}\n",
        f"# food, drink\n{A}\n## film\n# Who is left out?\n-----\n{B}\n",
        f"```text\n{A}\n{B}\n```\n",
        f"{QA}\n{QB}\n",
        f'"question"\n{QA}\n{B}\n',
        f"{QA},,\n{QB},,\n",
        f"question,,\n{A},,\n{B},,\n",
        f"sep=;\nquestion\n{A}\n{B}\n",
        f"id,question\n1,{QA}\n2,{QB}\n",
        f"id,question\n1,{A}\n2,{B}\n",
        f"id, question\n1, {QA}\n2, {QB}\n",
        f"id, question, note\n1, {QA}\n2, {QB}\n",
        f"ID; Question \n1;{A}\n;\n2;{B}\n",
        f"id\tquestion\n1\t{A}\n2\t{B}\n",
        f"| id | question |\n|---|---|\n| 1 | {A} |\n| 2 | {B} |\n",
        f"sep=;\r\nquestion;a, b, c\r\n{A};1,5\r\n{B};2,5\r\n",
        f"1;{A}\n2;{B}\n",
        f",question\n0,{QA}\n1,{QB}\n",
        f"Questions,,\n,,\nprompt_id,Question Number,Prompt Text\n1,1,{QA}\n2,2,{QB}\n",
        f"Query:,weekly,\nid,kind,question\n1,question,{QA}\n2,problem,{QB}\n",
        f"id,question\n1,{QA}\n\ufeffid,question\n2,{QB}\n",
        f"question,note\n{QA}\n# later\n{QB},x,,\n#N/A,y\n",
        unicodedata.normalize("NFD", f"{A}\n{B}").replace(" ", "\xa0"),
    ],
)
def test_every_way_to_save_a_list_gives_the_same_questions(read, name, content):
    assert questions(read(name, content)) == [A, B]


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(
    "lines",
    [
        ["#1 song in 1999?", "#MeToo origin?", "# of moons of Mars?"],
        ['"Jaws" or "Alien"?', '"Who opened this?', "Is it 5 or 6?", 'Who sang "Help"?'],
        ["Is a prompt, query, or question best?", "Who, if anyone, knows?"],
        ["Name a tool.", "Write a prompt, query, or essay", "Compare a, b, and c"],
        ["Is 1,000 a lot?", "Is 2,500,000 more?"],
        ["In 2020, who won?", "In 2021, who won?", "In 2022, who won?"],
        ["在北京,哪里好玩?", "在上海,哪里好吃?"],
        ["1.\tWho won?", "2.\tWho lost?"],
        ["[Urgent] Who won?", "{brand} reviews"],
        ["Who won?", "problem", "Who lost?"],
        ["- Who won?", "- Note: who lost?"],
        ["site: a.com news", "define: tariff"],
        ["best crm", "cheap flights", "heat pumps"],
    ],
)
def test_lines_that_only_look_like_syntax_survive(read, name, lines):
    assert questions(read(name, "\n".join(lines))) == lines


def test_a_row_has_its_line_its_id_as_text_and_every_cell(read):
    rows = read("a.csv", 'Title\n Id ,note,,note,Query\n001, x ,y,z," Who?\r\nWhy? "\n\n002,only,,,\n,,,,When?\n')
    assert list(rows) == [
        Row(
            3,
            "001",
            "Who?\nWhy?",
            {"Id": "001", "note": " x ", "column 3": "y", "note (2)": "z", "Query": " Who?\nWhy? "},
        ),
        Row(7, None, "When?", {"Id": "", "note": "", "column 3": "", "note (2)": "", "Query": "When?"}),
    ]
    assert (rows.question_column, rows.id_column, rows.skipped) == ("Query", "Id", 1)


def test_a_lone_header_makes_every_comma_text(read):
    assert questions(read("a.csv", "question\nParis,France\nRome,Italy\n")) == ["Paris,France", "Rome,Italy"]


def test_a_quoted_cell_in_one_column_may_span_lines(read):
    rows = read("a.csv", '"Who?\n\n# not a comment\nSay ""why"""\nWhen?\n')
    assert [(row.line, row.cells) for row in rows] == [
        (1, {"question": 'Who?\n\n# not a comment\nSay "why"'}),
        (5, {"question": "When?"}),
    ]


def test_typed_quotes_that_do_not_wrap_a_cell_are_text(read):
    rows = read("a.csv", 'id,question,note\n1,"Jaws" is by whom?,"a, b"\n2,Who?,c\n')
    assert [(row.line, row.question, row.cells["note"]) for row in rows] == [
        (2, '"Jaws" is by whom?', "a, b"),
        (3, "Who?", "c"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,question\n1,"Who?\n2,Why?\n', "line 2: a cell opens"),
        ('id,question\n1,"Who?\n2,"Why, then?"\n', "line 2: a cell opens"),
        ('id,question\n1,"Who?\n2,Name a nail of 5"\n', "line 2: a cell opens"),
        ("question,topic\nWho, and why?,x\n", "line 2, has 3 cells"),
        ("id,firm,question\n1,Apple, Inc.,Who?\n", "line 2, has 4 cells"),
        ("id,question\n1,Who?,extra\n", "line 2, has 3 cells"),
        ("id,question,note\n1,Who, and why?\n", "line 2: a ',' seems to cut"),
        ("id, question, note\n1, Who, and why?\n", "line 2: a ',' seems to cut"),
        ("question,prompt\na,b\n", "any of 'question', 'prompt'.*--column"),
        ("question,question\na,b\n", "any of 'question', 'question .2.'.*--column"),
        ("prompt_id,Question Number\n1,2\n", "'prompt_id', 'Question Number'.*--column"),
        ("id,kind,text\n1,question,Who?\n2,question,Why?\n", "'id', 'kind', 'text'.*--column"),
        ("Questions,\nid,text\n1,Who?\n2,Why?\n", "'id', 'text'.*--column"),
        ("Questions\nid,text\n1,Who?\n2,Why?\n", "'id', 'text'.*--column"),
        ("Question,Text\n1,Who?\n", "seems to number.*--column"),
        ("Acme,Berlin\nZenith,Paris\nOrb,Rome\n", "'Acme', 'Berlin'.*--column 'column 1'"),
        ("Who is it?,geo\nWhat is it?,law\n", "columns are 'column 1', 'column 2'"),
        ("Sum up the news.\nList five banks.\nQuestions:\nWho?\nWhy?\n", "line 3: 'Questions:' looks like a heading"),
        ("explain the tariffs\n\nPrompts\nWho?\n", "line 3: 'Prompts'.*such as 'explain the tariffs'"),
        ("Name a river.,geo\nquestion,topic\nWho?,x\n", "line 2: 'question'.*such as 'Name a river.'"),
        ('prompts:\n  - id: a\n    prompt: "Which bank?"\n', "is YAML"),
        ("---\n# mine\n- question: Who?\n  tags: [a]\n", "is YAML"),
        ('version: 2\nquestions:\n- "Who?"\n- "Why?"\n', "is YAML"),
        ("name, city\nAda, London\nMax, Kiel\n", "'name', 'city'"),
        ("Research item\nWho?\nWhy?\n", "could be a heading"),
        ("Company\n3M\nAcme\n", "could be a heading.*--template"),
        ("", "has no questions"),
        ("id,question\n", "has no questions"),
        ("id,question\n1,\n", "empty in every row"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "is not text"),
        (b"Who?\nWh\0y?\n", "holds NUL"),
        (b"%PDF-1.7\nWho?", "Save it as plain text"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        (b"PAR1\x15 cut short", "cannot be read as Parquet"),
        ("Café?\nZürich?\n".encode() + b"Caf\xe9?\n", "line 3, is not valid utf-8.*--encoding"),
        (f"{A}\n".encode() * 3 + b"What\x92s new in the world today?\n", "line 4, is not valid utf-8.*--encoding"),
        ("Кто выиграл?\n".encode() * 9 + b"Caf\xe9?\n", "line 10, is not valid utf-8.*--encoding"),
        ("x" * 100_001, "line 1.*limit is 100,000"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_is_unclear_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        list(read("a.csv", content))


def test_column_chooses_and_a_wrong_one_lists_the_choices(read):
    content = "Title\nquestion,My Text\na,b\n"
    assert questions(read("a.csv", content, column="my text")) == ["b"]
    assert questions(read("a.csv", "Research item\nWho?\n", column="Research item")) == ["Who?"]
    with pytest.raises(InputError, match=r"no column 'nope'.*'question', 'My Text'"):
        list(read("a.csv", content, column="nope"))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*gone\.txt"):
        list(read_list(tmp_path / "gone.txt"))
    with pytest.raises(InputError, match="is a folder"):
        list(read_list(tmp_path))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((A, encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        ("What’s new?", "cp1252"),
        ("Is it £5?", "cp1252"),
        ("Кто выиграл чемпионат?", "cp1251"),
        ("東京の人口は？", "cp932"),
        ("Is 1 +AGE- 2 or ~{x~}?", "ascii"),
    ],
)
def test_encodings_are_detected(read, text, encoding):
    assert questions(read("a.txt", f"id\tquestion\r\n1\t{text}\r\n".encode(encoding))) == [text]


@pytest.mark.parametrize(("text", "encoding"), [(A, "utf-8"), (A, "cp1252"), ("Кто выиграл чемпионат?", "cp1251")])
def test_a_late_first_accent_is_read_right(read, text, encoding):
    rows = read("a.txt", ("Who won the cup in that year?\n" * 20_000 + text).encode(encoding))
    assert (questions(rows)[-1], rows.encoding) == (text, encoding)


def test_encoding_overrides_and_a_wrong_one_is_refused(read):
    assert questions(read("a.txt", "Köln?".encode("cp850"), encoding="cp850")) == ["Köln?"]
    for encoding in ("utf-8", "utf-16", "nonsense", "hex"):
        with pytest.raises(InputError, match="--encoding"):
            list(read("a.txt", "Köln?".encode("cp850"), encoding=encoding))


@pytest.mark.parametrize("content", [f"{A}\n", f"id;question\n1;{A}\n", f"[\n{QA}\n]", f'{{"query": {QA}}}\n'])
def test_standard_input_takes_any_format_and_can_be_read_twice(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode("utf-16"))))
    rows = read_list(Path("-"))
    assert questions(rows) == questions(rows) == [A]


def test_a_list_past_the_limit_is_refused_before_its_first_row(read):
    with pytest.raises(InputError, match="more than 5,000,000 lines"):
        next(iter(read("a.txt", b"q?\n" * (limits.MAX_ROWS + 2))))


def test_a_template_inserts_cells_as_they_stand(read):
    rows = read("a.csv", "Firms\nCompany Name,a.b[0]\n{a.b[0]} {0},x\n,\n", template="{{{ company NAME }}} {a.b[0]}?")
    assert (questions(rows), rows.question_column) == (["{{a.b[0]} {0}} x?"], None)
    assert Template("{N} {ok}").render({"n": 12.0, "ok": True}) == "12 true"


@pytest.mark.parametrize("content", ["3M, Inc.\n", "prompt\n3M, Inc.\n", 'id,query\n1,"3M, Inc."\n'])
def test_question_in_a_template_is_the_lists_question(read, content):
    assert questions(read("a.txt", content, template="Who runs {question}?")) == ["Who runs 3M, Inc.?"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{name.__class__}", "no column.*'name', 'city'"),
        ("{name!r}", "no column"),
        ("{name:>9}", "no column"),
        ("{name", "stray"),
        ("{}", "stray"),
        ("Who?", "names no column"),
    ],
)
def test_a_wrong_template_is_refused(read, template, message):
    with pytest.raises(InputError, match=message):
        list(read("a.csv", "name,city\nAda,London\n", template=template))


CELLS = st.text(st.sampled_from("ab1 ,;\t|\"'#\n{}?é問😀"), max_size=12)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"), st.sampled_from([0, 1]))
def test_what_a_csv_writer_saves_comes_back(tmp_path_factory, cells, delimiter, quoting):
    table = [[f"r{n}", f"Q {question}?", note] for n, (question, note) in enumerate(cells)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["id", "question", "note"], *table])
    assert [list(row.cells.values()) for row in read_list(path)] == table


@given(st.text(st.characters(categories=["L", "N", "So"]), min_size=1, max_size=4))
def test_short_utf8_is_never_misread(tmp_path_factory, word):
    path = tmp_path_factory.getbasetemp() / "short.txt"
    path.write_bytes(f"{word}?".encode())
    assert questions(read_list(path)) == [unicodedata.normalize("NFC", f"{word}?")]


PIECES = st.sampled_from(["question", "id", "Who?", "1", '"', ",", ";", "\t", "\n", " ", "[", "]", "{", "}", ":", "# "])


@given(st.lists(PIECES, max_size=20).map("".join).map(str.encode) | st.binary(max_size=20))
def test_any_file_gives_clean_rows_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content)
    try:
        found = questions(read_list(path))
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert found and all(text and text == text.strip() and "\0" not in text for text in found)


@pytest.mark.parametrize("row", ["Who is {0}?\n", "{0},Who is {0}?\n", '{{"question": "Who is {0}?"}}\n'])
def test_memory_does_not_grow_with_the_list(read, row):
    rows = read("a", ("id,question\n" if row[1] == "0" else "") + "".join(map(row.format, range(20_000))))
    next(iter(rows))
    tracemalloc.start()
    count = sum(1 for _ in rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 20_000
    assert peak < 1_500_000


def test_importing_loads_no_heavy_library():
    code = "import sys, pipeline.jobs.lists; print({'chardet', 'pyarrow', 'python_calamine'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_lists_match_their_record(samples):
    with (samples / "lists" / "SOURCES.tsv").open(encoding="utf-8") as file:
        sources = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert sources
    for source in sources:
        entities = source["question_column"].startswith("(")
        rows = read_list(samples / "lists" / source["file"], template="{symbol}, {Security}" if entities else None)
        found = questions(rows)
        assert len(found) == int(source["n_questions"])
        if entities:
            assert source["first_question"].endswith(f" is {found[0]})")
        else:
            assert (found[0], rows.question_column) == (source["first_question"], source["question_column"])


def test_a_template_with_a_hole_is_counted_and_not_asked(read):
    rows = read("a.csv", "firm,year\n3M,0\n,2024\nTotal,\n", template="{firm} in {year}?")
    assert (questions(rows), rows.skipped, rows.first_skipped) == (["3M in 0?"], 2, 3)
    assert "left out 2 rows with an empty 'firm' or 'year' (the first is line 3)" in next(rows.notes())
    with pytest.raises(InputError, match="column 'year' is empty in every row"):
        list(read("a.csv", "firm,year\n3M,\n", template="{firm} in {year}?"))
    with pytest.raises(InputError, match="has no questions"):
        list(read("a.csv", "", template="{firm} in {year}?"))


@pytest.mark.parametrize("options", [{"column": "column 2"}, {"column": "Which river?"}, {"template": "{column 2}"}])
def test_a_table_with_no_header_keeps_its_first_row(read, options):
    rows = read("a.csv", "geo;Which river?\nart;Who built it, and when?\ngeo;Name a hill.\n", **options)
    assert questions(rows) == ["Which river?", "Who built it, and when?", "Name a hill."]


def test_columns_named_by_number_mean_that_there_is_no_header(read):
    rows = read("a.csv", "Acme,Berlin\nZenith,Paris\nOrb,Rome\n", template="{column 1} in {column 2}?")
    assert questions(rows) == ["Acme in Berlin?", "Zenith in Paris?", "Orb in Rome?"]


def test_a_surveys_header_of_questions_is_a_header(read):
    rows = read(
        "a.csv", "When,What should we ask?\nMay,Name a river.\nJune,Name a hill.\n", column="What should we ask?"
    )
    assert questions(rows) == ["Name a river.", "Name a hill."]


def test_column_settles_that_the_lines_above_a_heading_are_titles(read):
    assert questions(read("a.txt", "Fill this in by May.\nQuestions:\nWho?\n", column="Questions:")) == ["Who?"]


def test_the_reported_lists_lose_and_invent_nothing(samples):
    assert len(list(read_list(samples / "cases" / "no-header.csv"))) == 3
    for name, words in {"heading-in-the-middle.txt": "line 4", "prompts.yaml": "is YAML"}.items():
        with pytest.raises(InputError, match=words):
            list(read_list(samples / "cases" / name))
