"""Each question's window reaches back to its own last answer that searched."""

from datetime import date, timedelta

from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import World

FIRST = date(2026, 3, 1)
MODELS = ["gemini-3.5-flash-lite", "gemini-3.8-flash"]


def reply(**grounding):
    candidate = {"content": {"parts": [{"text": "Nothing new"}]}, "groundingMetadata": grounding}
    return web.json_response({"candidates": [candidate]})


OUTCOMES = {
    "grounded": lambda seen: None,
    "quiet": lambda seen: reply(webSearchQueries=["news"]),
    "no search": lambda seen: reply(),
    "fallback": lambda seen: "search_refused" if seen.search else None,
    "failed": lambda seen: "bad_request",
}


def night(world, day, outcomes, **options):
    """`outcomes` maps each question to what becomes of it."""
    world.scenario.script = lambda seen: OUTCOMES[outcomes.get(seen.question.split("\n")[0], "grounded")](seen)
    options = {"timezone": "UTC", "reader": False, "lookback_hours": 24} | options
    return world.run(list(outcomes), date=FIRST + timedelta(day), **options)


def days_covered(world, day):
    return world.sql(
        f"""SELECT question, date_diff('hour', a.window_start, window_end) / 24 FROM answers a JOIN runs USING (run_id)
        WHERE a.run_date = '{FIRST + timedelta(day)}' AND listed ORDER BY list_row, position"""
    )


def test_only_the_questions_that_missed_a_night_look_further_back(world):
    questions = [f"{outcome}?" for outcome in OUTCOMES]
    night(world, 0, dict.fromkeys(questions, "grounded"))
    night(world, 1, dict(zip(questions, OUTCOMES, strict=True)))
    night(world, 2, dict.fromkeys([*questions, "new?"], "grounded"))
    assert days_covered(world, 2) == list(zip([*questions, "new?"], [1, 1, 2, 2, 2, 1], strict=True))
    sent = {seen.question.split("\n")[0]: seen.body["tools"][0]["google_search"] for seen in world.requests[-6:]}
    assert sent["failed?"]["timeRangeFilter"]["startTime"] == "2026-03-01T23:59:59Z"


def test_a_question_that_was_never_answered_reaches_back_a_week_at_most(world):
    for day in (0, 1, 3, 9):
        night(world, day, {"A?": "grounded", "B?": "failed"})
    assert days_covered(world, 3) == [("A?", 2), ("B?", 4)]
    assert days_covered(world, 9) == [("A?", 6), ("B?", 7)]


def test_a_reworded_question_takes_over_the_hours_of_the_old_one(world):
    night(world, 0, {"A?": "grounded", "B?": "failed"})
    night(world, 1, {"A?": "grounded", "B, reworded?": "grounded"})
    assert days_covered(world, 1) == [("A?", 1), ("B, reworded?", 2)]


def test_each_model_has_its_own_window(world):
    night(world, 0, {"A?": "grounded"}, model=MODELS)
    night(world, 1, {"A?": "grounded"}, model=MODELS[0])
    night(world, 2, {"A?": "grounded"}, model=MODELS)
    assert days_covered(world, 2) == [("A?", 1), ("A?", 2)]


def test_a_window_is_frozen_and_later_nights_do_not_count(world):
    night(world, 0, {"A?": "grounded", "B?": "failed"})
    night(world, 2, {"A?": "grounded", "B?": "grounded"})
    night(world, 1, {"A?": "grounded", "B?": "failed"})
    night(world, 0, {"A?": "grounded", "B?": "grounded"})
    night(world, 1, {"B?": "grounded", "A?": "grounded"})
    assert days_covered(world, 1) == [("B?", 2), ("A?", 1)]


def test_a_damaged_night_is_asked_about_again(world):
    night(world, 0, {"A?": "grounded"})
    damaged = night(world, 1, {"A?": "grounded"}).run_id
    (world.store / "ledgers" / f"{damaged}.sqlite").write_bytes(b"not a database" * 100)
    assert night(world, 2, {"A?": "grounded"}).exit_code == 0
    assert days_covered(world, 2) == [("A?", 2)]


# A night never ran, stopped with everything pending, or gave each of three questions its own outcome.
NIGHTS = st.sampled_from([None, "pending"]) | st.tuples(*[st.sampled_from(list(OUTCOMES))] * 3)


@settings(max_examples=12)
@given(st.lists(NIGHTS, min_size=1, max_size=6))
def test_bad_nights_leave_no_hour_uncovered(tmp_path_factory, nights):
    world, questions = World(tmp_path_factory.mktemp("nights")), ["A?", "B?", "C?"]
    try:
        for day, outcomes in enumerate([*nights, ("grounded",) * 3]):
            if outcomes == "pending":
                night(world, day, dict.fromkeys(questions, "grounded"), budget=0)
            elif outcomes:
                night(world, day, dict(zip(questions, outcomes, strict=True)))
        ((start, end),) = world.sql("SELECT epoch(min(window_start)), epoch(max(window_end)) FROM runs")
        covered = dict.fromkeys(questions, start)
        for question, since, until in world.sql(
            """SELECT question, epoch(a.window_start), epoch(window_end) FROM answers a JOIN runs USING (run_id)
            WHERE status = 'grounded' OR (status = 'ungrounded' AND query_count > 0) ORDER BY a.run_date"""
        ):
            assert since == covered[question]
            covered[question] = until
        assert covered == dict.fromkeys(questions, end)
    finally:
        world.close()
