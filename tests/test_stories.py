"""A news run's readings from end to end: what is folded, under what, and what becomes a story."""

import time
from collections import Counter
from datetime import date

from aiohttp import web

import pipeline
from benchmarks.series import script
from pipeline.simulator import Scenario
from tests.newsroom import asked_of, calling_all, cited, claims, night, reading, stories
from tests.support import citewell, serving, sql, write_list
from tests.test_crashes import started, wait_for

BOUGHT = "Acme bought Borealis for $5 million. [a.example]"
REWORDED = "Borealis now belongs to Acme, which paid $5m. [b.example]"
RAISED = "Acme raised its price for Borealis to $6 million. [b.example]"
OTHER = "Zenith opened a plant in Ohio. [c.example]"
REPEAT, UPDATE, NEW = ("repeat", "repeat"), ("new", "update"), ("new", "new")


def about_borealis(claim, earlier):
    same = [each["id"] for each in earlier if "Borealis" in each["text"]]
    return ("new", []) if "Borealis" not in claim or not same else ("update" if "$6" in claim else "repeat", same)


def by_firm(news):
    firms = {firm: [each["id"] for each in news if firm in each["text"]] for firm in ("Zenith", "Acme")}
    return [(f"{firm} is in the news", ids) for firm, ids in firms.items()]


FAIR = reading(about_borealis, by_firm)


def test_a_story_keeps_its_id_and_first_day_through_repeats_and_updates(world):
    night(world, 1, BOUGHT, FAIR)
    night(world, 2, REWORDED, FAIR)
    night(world, 4, f"{RAISED}\n{REWORDED}\n{OTHER}", FAIR)
    assert claims(world, 2) == [REPEAT]
    assert claims(world, 4) == [UPDATE, REPEAT, NEW]
    assert stories(world, 2) == []
    assert stories(world, 4, "headline, day(first_seen), claim_count") == [
        ("Zenith is in the news", 4, 1),
        ("Acme is in the news", 1, 2),
    ]
    assert world.sql("SELECT count(DISTINCT story_id) FROM claims WHERE text LIKE '%Borealis%'") == [(1,)]


def test_a_summary_does_not_tie_two_events_into_one_story(world):
    night(world, 1, "Acme bought Borealis, and Zenith planned a plant. [a.example]")

    def judge(claim, earlier):
        if "belongs" in claim:
            return "repeat", [each["id"] for each in earlier if "$6" in each["text"]]
        return "update", [earlier[0]["id"]]

    tonight = {"Deals?": f"{RAISED}\n{OTHER}", "Firms?": "Borealis belongs to Acme for $6m. [d.example]"}
    night(world, 2, tonight, reading(judge, by_firm))
    assert stories(world, 2, "headline, day(first_seen), claim_count, domain_count") == [
        ("Zenith is in the news", 1, 1, 1),
        ("Acme is in the news", 1, 2, 2),
    ]
    zenith, acme = stories(world, 2, "story_id")
    assert claims(world, 2, "story_id") == [acme, zenith, acme]
    assert claims(world, 1, "story_id") == [zenith]


def test_history_survives_a_reworded_topic(world):
    night(world, 1, {"Any deals?": f"{BOUGHT}\n{OTHER}"}, FAIR)
    night(world, 2, {"Mergers and acquisitions": f"{REWORDED}\n{OTHER}"}, FAIR)
    assert claims(world, 2) == [REPEAT, REPEAT]
    assert "Acme bought Borealis" in [seen for seen in world.requests if seen.search][-1].prompt


def test_a_story_is_told_under_one_topic_and_counts_the_publishers_of_all(world):
    night(world, 1, {"Deals?": BOUGHT, "Industry?": f"{REWORDED}\n{OTHER}"}, FAIR)
    assert claims(world, 1) == [NEW, REPEAT, NEW]
    assert stories(world, 1, "claim_count, domain_count") == [(1, 1), (2, 2)]


def test_a_claim_is_shown_again_when_the_topic_that_told_it_is_dropped(world):
    night(world, 1, {"Deals?": BOUGHT, "Industry?": REWORDED}, FAIR)
    night(world, 1, {"Industry?": REWORDED}, FAIR)
    listed = "SELECT novelty FROM claims JOIN answers USING (answer_id) WHERE listed"
    assert world.sql(listed) == [("new",)]
    assert len(asked_of(world, "judge")) == 2


def test_a_cited_claim_is_not_folded_under_one_with_no_source(world):
    night(world, 1, {"Deals?": f"Acme bought Borealis for $5 million.\n{OTHER}", "Industry?": REWORDED}, FAIR)
    assert claims(world, 1, "novelty") == [("new",)] * 3


def test_an_answer_with_no_sources_is_not_read_and_folds_nothing(world):
    night(world, 1, "Acme bought Borealis for $5 million.", FAIR)
    assert [seen.task for seen in world.requests] == [None]
    night(world, 2, BOUGHT, FAIR)
    assert claims(world, 2) == [NEW]


def test_a_lost_table_of_an_earlier_night_is_published_again(world):
    night(world, 1, BOUGHT, FAIR)
    next(world.store.glob("claims/*/*.parquet")).unlink()
    night(world, 2, REWORDED, FAIR)
    assert claims(world, 2) == [REPEAT]


def test_an_answer_that_loops_is_read_once(world):
    for day in (1, 2):
        night(world, day, "\n".join([BOUGHT] * 300), FAIR)
    assert Counter(claims(world, 1)) == {NEW: 1, REPEAT: 299}
    assert [(len(asked["earlier"]), len(asked["today"])) for asked in asked_of(world, "judge")] == [(0, 1), (1, 1)]


def test_a_top_story_shows_the_claim_that_its_headline_tells(world):
    asides = [f"{show} News aired its evening bulletin. [a.example]" for show in ("Alba", "Brio", "Cleo")]
    one_story = reading(rank=lambda news: [("Acme buys Borealis", [each["id"] for each in news])])
    page = night(world, 1, "\n".join([*asides, BOUGHT]), one_story, digest=world.folder / "pages").digest.read_text()
    top_story = page.partition('id="top1"')[2].partition("</article>")[0]
    assert "Acme bought Borealis" in top_story
    assert "Alba" not in top_story


def test_three_models_make_one_story(world):
    night(world, 1, BOUGHT, FAIR, model=["gemini-3.5-flash-lite", "gemini-3.6-flash", "gemini-3.8-flash"])
    assert stories(world, 1, "claim_count, domain_count") == [(3, 1)]


def test_filler_is_in_no_story_and_no_history(world):
    greeting = "Acme watchers, let me know if you want more."
    night(world, 1, f"{BOUGHT}\n{greeting}", calling_all("filler"))
    night(world, 2, OTHER)
    assert claims(world, 1, "verdict, story_id IS NULL") == [("new", False), ("filler", True)]
    assert not any(greeting in seen.prompt for seen in world.requests if "2026-03-02" in str(seen.body))


def test_the_searching_model_is_told_each_story_of_the_week_once(world):
    for day in range(1, 8):
        lines = (
            f"Firm{day}x{n} Holdings sold {n} units {'of a long-named product ' * 5}. [a.example]" for n in range(15)
        )
        night(world, day, "\n".join([BOUGHT, *lines]))
    night(world, 8, OTHER)
    prompt = [seen for seen in world.requests if seen.search][-1].prompt
    assert all(f"Firm{day}x{n} " in prompt for day in range(1, 8) for n in range(15))
    assert prompt.count("Borealis") == 1


def test_with_no_reader_only_the_same_words_are_folded(world):
    night(world, 1, f"{BOUGHT}\n{OTHER}", reader=False)
    result = night(world, 2, f"{REWORDED}\n{OTHER}", reader=False, digest=world.folder / "pages")
    assert claims(world, 2) == [("new", None), ("repeat", None)]
    assert (result.exit_code, len(world.requests)) == (0, 2)
    assert "word for word" in result.digest.read_text()


def test_when_readings_fail_the_page_is_on_time_and_a_rerun_folds_the_rest(world):
    night(world, 1, f"{BOUGHT}\n{OTHER}", FAIR)
    tonight = f"{REWORDED}\n{OTHER}"
    result = night(world, 2, tonight, lambda *_: web.Response(status=503), digest=world.folder / "pages")
    assert (result.exit_code, world.elapsed < 90) == (3, True)
    assert claims(world, 2) == [("new", None), ("repeat", None)]
    assert "word for word" in result.digest.read_text()
    world.scenario.script = script(cited, FAIR)
    assert world.rerun().exit_code == 0
    assert claims(world, 2) == [REPEAT, REPEAT]
    assert sum(seen.search for seen in world.requests) == 2


def test_a_second_run_and_a_rebuild_send_nothing_even_with_the_history_purged(world):
    night(world, 1, BOUGHT, FAIR)
    tonight = {"Deals?": f"{RAISED}\n{REWORDED}", "Industry?": OTHER}
    night(world, 2, tonight, FAIR)
    before = claims(world, 2, "*"), stories(world, 2, "*"), len(world.requests)
    pipeline.purge(["questions-2026-03-01"], store=world.store)
    night(world, 2, tonight, FAIR)
    pipeline.rebuild(store=world.store)
    assert (claims(world, 2, "*"), stories(world, 2, "*"), len(world.requests)) == before


def test_a_kill_during_readings_pays_again_only_for_those_in_flight(tmp_path):
    store, topics = tmp_path / "store", write_list(tmp_path / "q.txt", 40)
    with serving(Scenario(latency=0.02)) as simulator:
        arguments = ("run", topics, "--store", store, "--base-url", simulator.url, "--concurrency", "3")
        arguments += ("--date", "2026-03-02", "--timezone", "UTC", "--budget", "99")

        def sent():
            return Counter(seen.task for seen in simulator.requests)

        for task, count in (("judge", 10), ("judge", 28), ("rank", 1)):
            simulator.scenario.script = lambda seen, task=task: "hang" if seen.task == task == "rank" else None
            with started(*arguments):
                wait_for(lambda task=task, count=count: sent()[task] >= count)
            time.sleep(0.05)
        simulator.scenario.script = None
        assert citewell(*arguments).returncode == 0
        paid = sent()
        assert (paid[None], paid["rank"]) == (40, 2)
        assert 40 <= paid["judge"] <= 40 + 2 * 3
        assert citewell(*arguments).returncode == citewell("rebuild", "--store", store).returncode == 0
        assert sent() == paid
    assert sql(store, "SELECT count(*) FROM attempts WHERE purpose = 'judge' AND http_status = 200") == [(40,)]
    assert sql(store, "SELECT count(*) > 0, count(*) - count(verdict) FROM claims") == [(True, 0)]


def test_the_simulator_rewords_its_stories_and_reads_them(world):
    for day in (1, 2, 3):
        world.run(["Energy news?", "Transport news?"], date=date(2026, 3, day), timezone="UTC")
    assert {verdict for _, verdict in claims(world, 3)} == {"new", "update", "repeat"}
    folded = {text for text, novelty in claims(world, 2, "text, novelty") if novelty == "repeat"}
    assert len(folded - {text for (text,) in claims(world, 1, "text")}) >= 2
