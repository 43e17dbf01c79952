"""A job with [extract], from its list to its findings, over HTTP."""

import json
import signal
import time
from collections import Counter

import pytest

import pipeline
from pipeline.simulator import Say, Scenario
from tests.support import citewell, serving, sql, write_list
from tests.test_crashes import started, wait_for
from tests.test_upgrade import unpack

EXTRACT = {
    "ceo": "The current chief executive",
    "founded": {"type": "integer", "about": "Year of founding"},
    "employees": {"type": "integer"},
    "revenue": {"type": "number", "about": "Revenue in US dollars"},
    "products": {"type": "list"},
    "profitable": {"type": "boolean"},
    "reported": {"type": "date", "about": "When its last annual report came out"},
    "stage": {"choices": ["private", "listed", "acquired"]},
}
FINDINGS = "SELECT * EXCLUDE (run_id) FROM findings ORDER BY ALL"
# Findings whose quote is not their span, or whose sources are not those of the supports that overlap it.
UNSOUND = """
    FROM findings f LEFT JOIN answers a USING (answer_id)
    WHERE a.answer IS NULL OR quote != a.answer[start_char + 1:end_char] OR chunk_indices != coalesce((
        SELECT list(DISTINCT chunk_index ORDER BY chunk_index) FROM supports s
        WHERE s.answer_id = f.answer_id AND s.start_char < f.end_char AND f.start_char < s.end_char), [])"""


def sent(world):
    """The requests since the last call, by kind."""
    kinds = Counter(seen.task or "answer" for seen in world.requests)
    world.requests.clear()
    return dict(kinds)


def test_each_answer_is_read_once_into_typed_findings_with_their_own_sources(world):
    result = world.run(40, extract=EXTRACT)
    assert (result.exit_code, result.read, sent(world)) == (0, 40, {"answer": 40, "extract": 40})
    assert world.sql(UNSOUND) == []
    evidence = dict(world.sql("SELECT name, list(DISTINCT evidence ORDER BY evidence) FROM findings GROUP BY name"))
    assert evidence == {name: ["quoted"] for name in EXTRACT} | {
        "employees": ["conflict", "quoted"],
        "revenue": ["missing", "quoted"],
        "profitable": ["inferred"],
    }
    tally = """SELECT name, {sourced: count_if(review IS NULL), doubtful: count_if(review != 'missing' IS TRUE),
        missing: count_if(review = 'missing' IS TRUE)} FROM finding_cells GROUP BY name"""
    assert result.summary.findings == dict(world.sql(tally))

    findings = world.sql(FINDINGS)
    world.run(40, extract=EXTRACT)
    pipeline.rebuild(store=world.store)
    assert (sent(world), world.sql(FINDINGS)) == ({}, findings)


def test_a_changed_table_pays_for_readings_alone_and_no_reading_is_paid_for_twice(world):
    first = {"ceo": "The chief executive", "founded": EXTRACT["founded"]}
    world.run(3, extract=first)
    sent(world)
    steps = [
        (first | {"city": "Its head office"}, {"extract": 3}),
        (first | {"ceo": "Who leads it"}, {"extract": 3}),
        ({}, {}),
        (dict(reversed(first.items())), {}),
    ]
    for table, requests in steps:
        result = world.run(3, extract=table)
        assert (result.exit_code, sent(world), list(result.summary.findings)) == (0, requests, list(table))
        assert dict(world.sql("SELECT name, count(value) FROM findings GROUP BY name")) == dict.fromkeys(table, 3)
    world.run(3, extract=first, reader="gemini-3.8-flash")
    assert sent(world) == {"extract": 3}


def test_a_run_that_version_0_1_finished_gains_findings_without_a_search(world):
    world.store = unpack(world.folder)
    world.scenario.script = lambda seen: Say('{"first": [{"value": "x", "claims": [1]}]}')
    result = world.run(["Grounded?", "Replaced?", "Ungrounded?"], extract={"first": "Its first word"})
    assert (result.exit_code, sent(world), world.sql(UNSOUND)) == (0, {"extract": 3}, [])
    assert world.sql("SELECT evidence FROM findings ORDER BY answer_id") == [("inferred",)] * 2 + [("unsourced",)]


@pytest.mark.parametrize("reader_works", [True, False])
def test_a_replaced_answer_leaves_no_stale_finding(world, reader_works):
    world.run(2, extract=EXTRACT)
    ceos = "SELECT question, value FROM findings JOIN answers USING (answer_id) WHERE name = 'ceo'"
    before = dict(world.sql(ceos))
    world.scenario.days_ahead = 300
    world.scenario.script = lambda seen: Say("No.") if seen.task and not reader_works else None
    result = world.rerun(where="question = 'Question 1?'")
    after = dict(world.sql(ceos))
    assert (world.sql(UNSOUND), after["Question 0?"]) == ([], before["Question 0?"])
    if reader_works:
        assert after["Question 1?"] != before["Question 1?"]
    else:
        assert (result.exit_code, len(after), result.summary.findings["ceo"]["sourced"]) == (3, 1, 1)
        assert ("not read",) in world.sql("SELECT needs_review FROM reviews")


def test_a_row_that_leaves_the_list_loses_its_findings_and_gets_them_back_for_nothing(world):
    world.run(3, extract=EXTRACT)
    findings = world.sql(FINDINGS)
    sent(world)
    assert world.run(["Question 0?", "Question 1?"], extract=EXTRACT).summary.findings["ceo"]["sourced"] == 2
    assert world.sql("SELECT count(DISTINCT answer_id) FROM findings") == [(2,)]
    world.run(3, extract=EXTRACT)
    assert (sent(world), world.sql(FINDINGS)) == ({}, findings)


def test_reviews_say_why_a_row_needs_a_person(world):
    def script(seen):
        if not seen.task:
            return {"Question 0?": "bad_request", "Question 1?": "ungrounded"}.get(seen.question)
        founded = [{"value": year, "claims": [2]} for year in (1500, 1501)]
        replies = {
            "Question 1?": {"ceo": [{"value": "Ann Lee", "claims": [1]}], "founded": []},
            "Question 2?": {"ceo": [{"value": "Ann Lee", "claims": [1]}], "founded": founded},
        }
        reply = replies.get(json.loads(seen.prompt)["question"])
        return reply and Say(json.dumps(reply))

    world.scenario.script = script
    world.run(4, extract={name: EXTRACT[name] for name in ("ceo", "founded")})
    assert world.sql("SELECT needs_review FROM reviews JOIN items USING (answer_id) ORDER BY list_row") == [
        ("no answer",),
        ("ceo: unsourced; founded: missing",),
        ("ceo: not in its quote; founded: in conflict",),
    ]


def test_killed_again_and_again_only_readings_in_flight_are_asked_twice(tmp_path):
    write_list(tmp_path / "q.txt", 150)
    job, store = tmp_path / "job.toml", tmp_path / "store"
    job.write_text('list = "q.txt"\nstore = "store"\nbudget = 99\nconcurrency = 4\n[extract]\nceo = "The leader"\n')
    with serving(Scenario(latency=0.004)) as simulator:
        arguments, moments = ("run", job, "--base-url", simulator.url), (150, 190, 300)
        for moment in moments:
            with started(*arguments) as process:
                wait_for(lambda moment=moment: len(simulator.requests) >= moment)
            assert process.returncode == -signal.SIGKILL
            time.sleep(0.05)
            # Whatever was paid for and committed has its findings, without another run.
            paid = "SELECT count(*) FROM attempts WHERE purpose = 'extract' AND error_kind IS NULL"
            assert (sql(store, "SELECT count(*) FROM findings"), sql(store, UNSOUND)) == (sql(store, paid), [])
        assert citewell(*arguments).returncode == 0
    assert len(simulator.requests) <= 300 + 4 * len(moments)
    assert sql(store, "SELECT count(*), count(DISTINCT answer_id), min(evidence) FROM findings") == [
        (150, 150, "quoted")
    ]


def test_names_and_choices_may_be_in_any_script(world):
    table = {"مدیر\u200cعامل": "The chief executive", 'Who\'s "it"?': {"choices": ["not\xa0listed", "上市"]}}
    result = world.run(1, extract=table)
    assert (result.exit_code, world.sql("SELECT name FROM findings")) == (0, [(name,) for name in table])


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('a = { type = "int" }', ["extract.a.type", '"integer"']),
        ('a = { abuot = "x" }', ["abuot", "Did you mean `about`"]),
        ('a = { choices = "x, y" }', ["extract.a.choices", 'choices = ["']),
        ('a = { choices = ["x, y"] }', ["'a'", "one choice"]),
        ('a = { choices = ["x", "X"] }', ["'x' and 'X'", "Remove one"]),
        ('a = { type = "integer", choices = ["1", "2"] }', ["'a'", "cannot go with"]),
        ('a = { choices = ["x", "y\\nz"] }', ["'a'", "line break"]),
        ('a = "integer"', ["'a'", 'a = { type = "integer" }']),
        ("a = 3", ["line 3", "extract.a", "Write it as"]),
        ('"" = "x"', ["a column's heading"]),
        ('ceo = "x"\nCEO = "y"', ["'ceo' and 'CEO'"]),
        ('ceo = "x"\nceo_quote = "y"', ["'ceo_quote'", "Rename"]),
        ('needs_review = "x"', ["'needs_review'", "Rename"]),
        ('ceo = "x"\nbudget = 5', ["line 4", "Move it above"]),
        ("\n".join(f'n{n} = "x"' for n in range(51)), ["51 names", "limit is 50", "Split"]),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_a_wrong_table_is_refused_before_any_request_with_its_place_and_cure(world, table, words):
    job = world.folder / "job.toml"
    job.write_text(f'questions = ["Who?"]\n[extract]\n{table}\n')
    with pytest.raises(pipeline.InputError) as refused:
        world.run(job)
    assert [word for word in words if word not in str(refused.value)] == []
    assert (refused.value.exit_code, world.requests, world.store.exists()) == (2, [], False)
