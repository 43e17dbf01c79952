"""The digest's files, from runs against the simulator."""

import html
import re
import shutil
from datetime import date

import pytest
from aiohttp import web

from pipeline.outputs.digest import remove_pages, write_digest
from pipeline.outputs.digest.words import Words
from pipeline.providers.faults import _ACTIONS
from pipeline.store.layout import Store
from tests.digests import ATOM, article, entries, job_file, read, reply


def test_the_second_night_shows_what_is_new_and_folds_the_rest(world):
    world.scenario.script = lambda seen: reply(answers[seen.question], [("https://a.example/1", "A story")])
    old = "- Acme Co sold its northern mills."
    sections = {"B": ["Two?"], "A": ["One?"]}
    job = job_file(world, sections, digest="out", digest_url="https://x.example/d", reader=False)
    answers = {"One?": "- Cole Inc closed its southern port.", "Two?": old}
    world.run(job, date=date(2026, 3, 1))
    answers["Two?"] += "\n- Borg Ltd hired more staff."
    page = world.run(job, date=date(2026, 3, 2)).digest

    two, one = read(page).split("<article")[1:]
    shown, folded = two.split('<details class="repeats">')
    assert "Borg" in shown and "Acme" not in shown and "A story</a> <small>a.example · retrieved 20" in shown
    assert "Acme" in folded and "first seen 2026-03-01" in folded and "https://a.example/1" in folded
    assert "Nothing new · 1 repeat folded" in one
    assert "2 questions · 1 with news · 2 repeats folded" in read(page) and "requested, not verified" in read(page)
    assert r"- Borg Ltd hired more staff.[\[1\]](https://a.example/1)" in read(page.with_suffix(".md"))
    newest, oldest = entries(page.parent)
    assert newest.find("link", ATOM).get("href") == "https://x.example/d/news-2026-03-02.html"
    assert "Acme" not in newest.findtext("content", namespaces=ATOM)
    assert "Acme" in oldest.findtext("content", namespaces=ATOM)
    assert len(list(page.parent.iterdir())) == 6
    assert all("Simulated" in read(path) for path in page.parent.iterdir())


def test_every_gap_is_named(world):
    def script(seen):
        return {
            "Ungrounded?": "ungrounded",
            "Fallback?": "500" if seen.search else None,
            "Failed?": "bad_request",
            "Blocked?": reply("Half a secret", finish="SAFETY"),
            "Truncated?": reply("It began", [("https://a.example/", "A")], finish="MAX_TOKENS"),
            "Pending?": "daily_quota",
        }.get(seen.question)

    world.scenario.script = script
    names = ["Fine?", "Ungrounded?", "Fallback?", "Failed?", "Blocked?", "Truncated?"]
    world.run(job_file(world, {"All": names}))
    page = world.run(job_file(world, {"All": [*names, "Pending?"]}, digest="out")).digest
    head, *articles = read(page).split("<article")
    assert "6 gaps" in head and "The run stopped early" in head and "citewell rerun news" in head
    assert "notice" not in articles[0] and "Half a secret" not in read(page)
    for name, topic in zip([*names[1:], "Pending?"], articles[1:], strict=True):
        assert name in topic and 'class="notice"' in topic
    for key in ("ungrounded", "fallback", "blocked", "truncated", "pending"):
        texts = (read(page), read(page.with_suffix(".md")), html.unescape(read(page.parent / "feed.xml")))
        assert all(Words("en")(key) in text for text in texts), key


@pytest.mark.parametrize(
    ("status", "said", "language", "cause"),
    [
        (400, "Request contains an invalid argument", "en", "question"),
        (403, "Generative Language API has not been used", "en", "access"),
        (503, "The model is overloaded", "zh", "down"),
    ],
)
def test_a_failure_is_told_in_plain_words_and_nothing_of_the_providers(world, status, said, language, cause):
    error = {"error": {"code": status, "message": f"{said} in project 987654321."}}
    world.scenario.script = lambda seen: web.json_response(error, status=status) if "Rail" in seen.question else None
    result = world.run(job_file(world, {"S": ["Wind?", "Rail?"]}, digest="out", language=language, max_wait=60))
    assert result.exit_code and Words(language)(f"cause_{cause}") in read(result.digest)
    for path in result.digest.parent.iterdir():
        assert "987654321" not in read(path) and said not in read(path)


def test_every_kind_of_fault_has_a_cause():
    kinds = {*_ACTIONS, "budget", "outage", "search_unavailable", "search_ignored", "interrupted", "store"}
    assert [kind for kind in kinds - {"blocked"} if not Words("en").cause(kind)] == []


def test_providers_own_marks_are_hidden(world):
    text = "Acme Co sold its mills [cite: 1, 2]. Borg Ltd hired staff.\ue200cite\ue202turn0search1\ue201"
    world.scenario.script = lambda seen: None if seen.task else reply(text, [("https://a.example/1", "A")])
    page = world.run(job_file(world, digest="out", daily=True)).digest
    assert "sold its mills." in article(page, "top1") + article(page, "top2")
    for path in page.parent.iterdir():
        assert not re.search("cite: |turn0|\ue200", read(path)), path.name


def test_a_quiet_night_warns_only_where_nothing_was_searched(world):
    def script(seen):
        if seen.task:
            return None
        if seen.question == "Fallback?" and seen.search:
            return "500"
        text = "Nothing new, but Acme Co closed." if seen.question == "More?" else "Nothing new."
        return reply(text, queries=["wind"] * (seen.question in ("Quiet?", "More?")))

    world.scenario.script = script
    words, job = Words("en"), job_file(world, {"All": ["Quiet?"]}, digest="out")
    for day in (1, 2):
        page = world.run(job, date=date(2026, 3, day)).digest
        for text in (read(page), read(page.with_suffix(".md")), read(page.parent / "feed.xml")):
            assert "1 question · Nothing new" in text and words("found_nothing") in text
            assert "No sources" not in text and "repeat folded" not in text

    job = job_file(world, {"All": ["Quiet?", "Idle?", "More?", "Fallback?"]}, digest="out")
    page = world.run(job, date=date(2026, 3, 3)).digest
    for number, key in enumerate(("found_nothing", "unsearched", "ungrounded", "fallback"), 1):
        assert words(key) in article(page, f"q{number}")
        assert ('class="quiet"' in article(page, f"q{number}")) == (key == "found_nothing")


def test_engines_share_a_question_and_unlisted_items_are_left_out(world):
    models = ["gemini-3.5-flash-lite", "gemini-2.5-flash"]
    world.run(job_file(world, {"S": ["Old?", "Wind?", "Rail?"]}, model=models))
    page = read(world.run(job_file(world, {"S": ["Rail?", "Wind?"]}, model=models, digest="out")).digest)
    assert re.findall(r'<h3 dir="auto">(.*?)<|class="engine">(.*?)<', page) == [
        pair for name in ("Rail?", "Wind?") for pair in [(name, ""), *(("", model) for model in models)]
    ]


def test_jobs_share_a_folder_whose_lists_need_no_store(world):
    out, store = world.folder / "out", Store(world.store)
    first = world.run(job_file(world, name="index", digest="out"))
    shutil.rmtree(world.store)
    second = world.run(job_file(world, name="a b+c", digest="out"))
    assert first.digest.name == "index~run.html" and "Wind power?" in read(first.digest)
    assert re.findall(r'<h3><a href="(.*?)"', read(out / "index.html")) == ["a%20b%2Bc.html", "index~run.html"]
    before = (out / "feed.xml").read_bytes()
    write_digest(store, second.summary, out)
    assert (out / "feed.xml").read_bytes() == before

    remove_pages(store, ["index", "never-written"], out)
    assert sorted(path.name for path in out.iterdir()) == ["a b+c.html", "a b+c.md", "feed.xml", "index.html"]
    assert len(entries(out)) == 1 and "index~run" not in read(out / "index.html")
    remove_pages(store, ["a b+c"], out)
    assert not entries(out) and "Wind" not in read(out / "feed.xml")


@pytest.mark.parametrize("name", ["index.html", "news.md"])
def test_someone_elses_file_is_neither_replaced_nor_deleted(world, name):
    summary, mine = world.run(job_file(world)).summary, world.folder / name
    mine.write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        write_digest(Store(world.store), summary, world.folder)
    remove_pages(Store(world.store), ["news"], world.folder)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("language", "tag", "word"),
    [
        ("zh-CN", "zh-CN", "目录"),
        ("Simplified Chinese", "zh", "目录"),
        ("Arabic", "ar", "Contents"),
        ("Elvish", "", "Contents"),
    ],
)
def test_the_pages_words_follow_the_language(world, language, tag, word):
    page = read(world.run(job_file(world, language=language, digest="out")).digest)
    assert f'<html lang="{tag}">' in page and f"<summary>{word}<" in page
