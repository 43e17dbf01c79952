"""What Citewell decides from a reader's reply: the value's form, its sources, and whether it stands in its claim."""

import json
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.records import Candidate
from pipeline.core.settings import Wanted
from pipeline.grounding.notation import notation_of
from pipeline.grounding.passage import Passage
from pipeline.readings.extract import prompt_for, task_for
from pipeline.readings.findings import Checker, basis_of


def answer(*lines):
    """A list with these items. An item is its text, with one source of its own, or `(text, chunk indices)`."""
    text, citations = "", []
    for number, line in enumerate(lines):
        line, chunks = (line, [number]) if isinstance(line, str) else line
        text += f"* {line}\n"
        if chunks:
            citations.append((len(text) - len(line) - 1, len(text) - 1, line, "exact", chunks))
    return sourced(text, citations)


def sourced(text, citations):
    chunks = [(n, "web", None, f"https://s{n}.example/", None, f"s{n}.example", True, None) for n in range(12)]
    return Candidate(text, chunks=chunks, citations=citations)


def read(candidate, wanted, reply, before=None):
    """The findings of a reader's reply, by the path that a run takes."""
    wanted = msgspec.convert(wanted, dict[str, Wanted])
    kept = task_for(wanted).accept(json.dumps(reply))
    return Checker(wanted).findings(kept, basis_of(candidate, 0, before or {}))


def one(claim, value, **wanted):
    [finding] = read(answer(claim), {"fact": wanted}, {"fact": [{"value": value, "claims": [1]}]})
    return finding


@pytest.mark.parametrize(
    ("value", "claim"),
    [
        ("London", "It is a London-based firm."),
        ("sao paulo", "It is in **São  Paulo**, Brazil."),
        ("Joe's Pizza", "Joe’s Pizza is best."),
        ("Acme Inc", "Acme, Inc. is its name."),
        ("Acme", "Acme's chief left."),
        ("北京", "总部位于北京。"),
        ("서울", "본사는 서울에 있다."),
        ("$2.5 billion", "It sold for US$2.5bn."),
        ("C. P. Rao", "C.P. Rao won."),
        ("H-1B", "The H-1B visa costs more."),
        ("Coca Cola", "Coca-Cola owns it."),
        ("AA-", "It is rated AA-."),
        ("US", "It is in the U.S. now."),
        ("4-1", "They won 4–1."),
        ("https://acme.example/", "Its site is [here](https://www.acme.example)."),
    ],
)
def test_a_text_stands_in_another_spelling(value, claim):
    assert one(claim, value).evidence == "quoted"


@pytest.mark.parametrize(
    ("value", "claim"),
    [
        ("24", "It opened in 2024."),
        ("Ann", "Anna and Joanna lead it."),
        ("Smith", "Ann Smith-Jones leads it."),
        ("Neil", "Mr O’Neil leads it."),
        ("GPT", "It uses GPT-4."),
        ("profit", "It is a non-profit."),
        ("C", "It is written in C++."),
        ("AA", "It is rated AA- now."),
        ("AA-", "It is rated AA now."),
        ("US", "They told us so."),
        ("4.0", "The latest is 4.0.6."),
        ("3.1", "The latest is 3.10."),
        ("$5", "It cost $5 million."),
        ("$5 million", "It cost €5 million."),
        ("5%", "It rose 0.5% or 15%."),
        ("<10", "The count is >10."),
        ("Paris, Texas", "Sites: Paris | Texas."),
        ("acme.example", "Its site is acme.example.au."),
        ("wire.example", "Sales rose ([wire.example](https://wire.example/a))."),
        ("सीता", "सीताराम ने कहा।"),
    ],
)
def test_a_part_or_a_near_miss_of_a_text_is_not_quoted(value, claim):
    finding = one(claim, value)
    assert (finding.value, finding.evidence, finding.review) == (value, "inferred", "not_quoted")


@pytest.mark.parametrize(
    ("claim", "about", "standing", "not_standing"),
    [
        ("It has 12,400 staff.", None, [12400], [12, 400, 12.4]),
        ("It has 12 400 staff.", None, [12400], [12, 400]),
        ("Die Firma hat 12.400 Leute und wächst.", None, [12400], [12.4]),
        ("It made $2.5 billion.", None, [2.5e9], [2.5, 2500, 25]),
        ("It made $2.5 billion.", "Revenue in millions of dollars", [2500], [2.5, 2.5e9]),
        ("It costs $10 per 1,000 searches.", "Dollars for a thousand searches", [10], [0.01, 1]),
        ("Los Angeles, Las Vegas: 1,200 stores, we've heard.", None, [1200], [1.2]),
        ("It costs $3 for input.", "USD/million tokens", [3], [0.000003]),
        ("每万人有30名医生。", "每万人医生数", [30], [0.003]),
        ("员工约1.2万人。", None, [12000], [1.2]),
        ("It opened on July 14, 2024 [3].", None, [2024], [24, 14, 7, 3]),
        ("It is -3°C at 10:30.", None, [-3], [3, 10, 30]),
        ("It has twenty-five plants for the A320.", None, [25], [20, 5, 320]),
    ],
)
def test_a_figure_stands_only_whole(claim, about, standing, not_standing):
    quoted = [n for n in standing + not_standing if one(claim, n, type="number", about=about).evidence == "quoted"]
    assert quoted == standing


@pytest.mark.parametrize(
    ("claim", "standing"),
    [
        ("It opened on 4 March 2026.", ["2026-03-04", "2026-03", "2026"]),
        ("于2026年3月开业。", ["2026-03", "2026"]),
        ("It opened on 03/04/2026.", ["2026"]),
        ("It opened on March 4 with 2,026 staff.", []),
    ],
)
def test_a_date_stands_only_as_far_as_the_claim_gives_it(claim, standing):
    tried = ["2026-03-04", "2026-04-03", "2026-03-01", "2026-03", "2026"]
    assert [each for each in tried if one(claim, each, type="date").evidence == "quoted"] == standing


@pytest.mark.parametrize(
    ("wanted", "stored", "refused"),
    [
        ({"type": "integer"}, {12400.0: "12400", "12,400": "12400"}, [12.5, True, "about 50", "2-3", 2**63, [1], {}]),
        ({"type": "number"}, {0.25: "0.25", "$2.5 billion": "2500000000", -0.0: "0"}, [1e300, "NaN", False, None]),
        ({"type": "boolean"}, {False: "false", "Yes": "true"}, [1, "perhaps", ""]),
        ({"type": "date"}, {"July 14, 2026": "2026-07-14", 2026: "2026"}, ["2026-02-30", "03/04/2026", "soon", 26]),
        ({"choices": ["A", "A-", "not rated"]}, {"a-": "A-", "Not  Rated": "not rated"}, ["A+", "rated", 1]),
        ({}, {" Ann\n Lee ": "Ann Lee", 42: "42", "None": "None"}, ["", "N/A", "Not found.", True, ["Ann"]]),
    ],
)
def test_a_value_is_stored_in_its_types_one_form_or_not_at_all(wanted, stored, refused):
    assert {given: one("A claim.", given, **wanted).value for given in stored} == stored
    assert {(f.value, f.evidence) for f in (one("A claim.", given, **wanted) for given in refused)} == {
        (None, "missing")
    }


def test_each_kind_of_evidence():
    candidate = answer(
        ("Ann Lee leads it.", [3, 1]),
        ("It was founded in 1998.", []),
        "It has 500 staff.",
        "Others count 700 staff.",
        "Its shares trade in Oslo.",
        "It makes ferries and cables.",
    )
    integer = {"type": "integer"}
    wanted = {"ceo": {}, "founded": integer, "staff": integer, "public": {"type": "boolean"}}
    wanted |= {"products": {"type": "list"}, "city": {}, "cfo": {}}
    reply = {
        "ceo": [{"value": "Ann Lee", "claims": [5, 1]}, {"value": "ANN LEE", "claims": [1]}],
        "founded": [{"value": 1998, "claims": [2]}],
        "staff": [{"value": 500, "claims": [3]}, {"value": 700, "claims": [4]}],
        "public": [{"value": True, "claims": [5]}],
        "products": [{"value": "ferries", "claims": [6]}, {"value": "trains", "claims": [6]}],
        "city": [{"value": "Oslo", "claims": [0, 7, -1, "5", True]}],
        "unasked": [{"value": "x", "claims": [1]}],
    }
    assert [(f.name, f.value, f.evidence, f.review, f.domains) for f in read(candidate, wanted, reply)] == [
        ("ceo", "Ann Lee", "quoted", None, ["s1.example", "s3.example"]),
        ("founded", "1998", "unsourced", "unsourced", []),
        ("staff", "500", "conflict", "conflict", ["s2.example"]),
        ("staff", "700", "conflict", "conflict", ["s3.example"]),
        ("public", "true", "inferred", None, ["s4.example"]),
        ("products", "ferries", "quoted", None, ["s5.example"]),
        ("products", "trains", "inferred", "not_quoted", ["s5.example"]),
        ("city", "Oslo", "unsourced", "unsourced", []),
        ("cfo", None, "missing", "missing", []),
    ]


def test_sources_that_are_tied_to_no_sentence_back_no_finding():
    candidate = sourced("Ann Lee leads it.", [(None, None, None, "unplaced", [0])])
    [finding] = read(candidate, {"ceo": {}}, {"ceo": [{"value": "Ann Lee", "claims": [1]}]})
    assert (finding.evidence, finding.quote, finding.chunk_indices) == ("unsourced", "Ann Lee leads it.", [])


def test_the_reader_sees_headings_and_table_headers_but_no_citation_markers():
    text = "## Acme\n\nKey facts:\n\n| Year | Staff |\n|---|---|\n| 2026 | 500 |\n\nIt is **listed** [1].\n"
    asked = json.loads(prompt_for("Acme?", {"staff": Wanted(type="integer")}, basis_of(sourced(text, []), 0, {})))
    assert [claim["text"] for claim in asked["claims"]] == [
        *("Acme", "Key facts:", "| Year | Staff |", "| 2026 | 500 |", "It is listed.")
    ]
    assert asked["wanted"] == {"staff": {"type": "integer", "about": "staff"}}


@pytest.mark.parametrize(
    ("before", "now", "reader_says_same", "is_same"),
    [
        ("Ann Lee", "Ann B. Lee", True, True),
        ("Ann Lee", "Ann B. Lee", False, False),
        ("Nestlé S.A.", "NESTLE SA", False, True),
        ("$2.5 billion", "$2,500 million", False, True),
        ("1 Quay Street", "1 Quay St, Oslo", True, True),
        ("Munich", "München", True, True),
        ("NYC", "New York City", True, True),
        ("Ann Lee", "Bo Dahl", True, False),
        ("$2.5 billion", "$2.6 billion", True, False),
        ("$2.5 billion", "€2.5 billion", True, False),
        ("10 km", "10 miles", True, False),
        ("4-1", "1-4", True, False),
        ("<10", ">10", True, False),
        ("two plants", "three plants", True, False),
        ("June 2026", "July 2026", True, False),
        ("AA", "AA-", False, False),
    ],
)
def test_another_spelling_is_the_same_value_but_another_figure_never_is(before, now, reader_says_same, is_same):
    reply = {"fact": [{"value": now, "claims": [1], "same_as_before": reader_says_same}]}
    [finding] = read(answer(f"It is {now}."), {"fact": {}}, reply, {"fact": [before]})
    assert finding.same_as == (before if is_same else None)


@pytest.mark.parametrize("text", ["[]", "{}", '{"other": []}', '{"ceo": "Ann"}', '{"ceo": [{"val', "I cannot help."])
def test_a_reply_of_another_shape_is_not_accepted(text):
    with pytest.raises(ValueError, match=r"\w"):
        task_for({"ceo": Wanted()}).accept(text)


# The property test writes each sentence from known parts, so it knows what stands there without the code under test.
_NAMES = {"Ann": "Ann", "Anna": "ANNA", "Joanna": "**Joanna**", "Zoe Lee": "Zoë  Lee", "北京": "北京"}
_NUMBERS = {24: "24", 2024: "2,024", 400: "400", 12400: "12 400", 12000: "1.2万", 2.5: "2.5", 25e8: "$2.5 billion"}
_DATES = {"1999-07-14": "July 14, 1999", "1999-07-04": "4 July 1999", "1998-12-24": "1998年12月24日"}
_WANTED = {"text": {}, "list": {"type": "list"}, "number": {"type": "number"}, "date": {"type": "date"}}
_WANTED |= {"integer": {"type": "integer"}, "boolean": {"type": "boolean"}, "choice": {"choices": ["Ann", "Anna"]}}
_parts = st.tuples(*(st.sampled_from(list(each)) for each in (_NAMES, _NUMBERS, _DATES)))
_junk = st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text("qx .-*[]|😀\n")
_ids = st.lists(st.integers(-1, 5) | _junk, max_size=2)


def _entries(likely):
    value = st.sampled_from(likely)
    entry = st.fixed_dictionaries({"value": value | _junk | st.lists(value), "claims": _ids})
    return st.lists(entry, max_size=3) | value.map(lambda each: [{"value": each, "claims": [3, 1, 2]}])


_LIKELY = {"number": [*_NUMBERS, 12, 14, 1.2], "integer": [*_NUMBERS, 4, 99], "date": [*_DATES, "1999-04-07"]}
_replies = st.fixed_dictionaries({name: _entries(_LIKELY.get(name, [*_NAMES, "An", "oanna"])) for name in _WANTED})


def test_whatever_the_reader_returns_a_quoted_value_stands_in_its_span_and_has_that_spans_sources():
    quoted = set()

    @settings(max_examples=400)
    @given(st.lists(_parts, min_size=1, max_size=4), st.sampled_from([" ", "\n* ", "\n\n"]), _replies, st.data())
    def check(sentences, gap, reply, data):
        text, parts_of = "", {}
        for name, number, day in sentences:
            sentence = f"So {_NAMES[name]} had {_NUMBERS[number]} of them 😀 on {_DATES[day]} too."
            parts_of[sentence] = name, number, day
            text = (text + gap + sentence).lstrip()
        edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
        spans = data.draw(st.lists(st.tuples(edges, st.lists(st.integers(0, 11) | st.none(), max_size=2)), max_size=5))
        citations = [(start, end, text[start:end], "exact", chunks) for (start, end), chunks in spans]
        citations += [(0, len(text), text, "exact", [0])] * data.draw(st.booleans())

        findings = read(sourced(text, citations), _WANTED, reply)

        assert list(dict.fromkeys(finding.name for finding in findings)) == list(_WANTED)
        for finding in findings:
            if finding.quote is None:
                assert finding.chunk_indices == []
                assert finding.evidence in ("missing", "unsourced", "conflict")
                continue
            assert text[finding.start : finding.end] == finding.quote
            named = {n for start, end, *_, ns in citations if start < finding.end and finding.start < end for n in ns}
            assert set(finding.chunk_indices) == named - {None}
            if finding.evidence == "quoted":
                name, number, day = parts_of[finding.quote]
                assert finding.chunk_indices
                assert finding.value in {name, f"{number:f}".rstrip("0").rstrip("."), day, day[:4]}
                quoted.add(finding.name)

    check()
    assert quoted == set(_WANTED) - {"boolean"}


@given(st.text(max_size=30), st.text(max_size=80))
def test_any_value_can_be_looked_for_in_any_claim(value, claim):
    passage = Passage(claim, notation_of(claim))
    assert not passage.has_text(f"{value}qzqzq")
    assert not passage.has_number(Decimal("7654321.123"))
    assert not passage.has_date("1234-05-06")
