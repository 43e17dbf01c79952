"""The digest's files, from runs against the simulator."""

import html
import json
import re
import shutil
from datetime import date
from xml.etree import ElementTree

import pytest
from aiohttp import web

from pipeline.outputs.digest import remove_pages, write_digest
from pipeline.outputs.digest.words import Words
from pipeline.store.layout import Store

ATOM = {"": "http://www.w3.org/2005/Atom"}


def job_file(world, sections=None, name="news", **settings):
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    for title, questions in (sections or {"Energy": ["Wind power?"]}).items():
        lines += ["[[sections]]", f"title = {json.dumps(title)}", f"questions = {json.dumps(questions)}"]
    path = world.folder / f"{name}.toml"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def reply(text, sources=(), suggestions=None, finish="STOP", queries=()):
    """A Gemini response in which every source, a pair of address and title, backs the whole text."""
    segment = {"text": text, "endIndex": len(text.encode())}
    grounding = {
        "groundingChunks": [{"web": {"uri": uri, "title": title}} for uri, title in sources],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": list(range(len(sources)))}],
        "webSearchQueries": queries,
        "searchEntryPoint": {"renderedContent": suggestions},
    }
    candidate = {"content": {"parts": [{"text": text}]}, "finishReason": finish, "groundingMetadata": grounding}
    return web.json_response({"candidates": [candidate]})


def read(path):
    return html.unescape(path.read_text(encoding="utf-8"))


def entries(out):
    return ElementTree.parse(out / "feed.xml").findall("entry", ATOM)


def test_the_second_night_shows_what_is_new_and_folds_the_rest(world):
    world.scenario.script = lambda seen: reply(answers[seen.question], [("https://a.example/1", "A story")])
    old = "- Acme Co sold its northern mills."
    job = job_file(
        world, {"B": ["Two?"], "A": ["One?"]}, title="Morning", digest="out", digest_url="https://x.example/d"
    )
    answers = {"One?": old, "Two?": old}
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
    assert "5 gaps" in head and "The run stopped early" in head and "citewell rerun news" in head
    assert "notice" not in articles[0] and "Half a secret" not in read(page)
    for name, article in zip([*names[1:], "Pending?"], articles[1:], strict=True):
        assert name in article and 'class="notice"' in article
    for key in ("ungrounded", "fallback", "blocked", "truncated", "pending"):
        texts = (read(page), read(page.with_suffix(".md")), html.unescape(read(page.parent / "feed.xml")))
        assert all(Words("en")(key) in text for text in texts), key


def test_a_quiet_night_warns_only_where_nothing_was_searched(world):
    def script(seen):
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
    _, *articles = read(world.run(job, date=date(2026, 3, 3)).digest).split("<article")
    for article, key in zip(articles, ("found_nothing", "unsearched", "ungrounded", "fallback"), strict=True):
        assert words(key) in article
        assert ('class="quiet"' in article) == (key == "found_nothing")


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
    assert re.findall(r'<li><a href="(.*?)"', read(out / "index.html")) == ["a%20b%2Bc.html", "index~run.html"]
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
