"""The pages in a real browser, at the size of a phone. No link to another host is followed."""

import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from aiohttp import web
from markdown_it import MarkdownIt

import pipeline
from pipeline.simulator import Say
from tests.digests import ATOM, job_file, night, recorded, reply

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
ACTIVE = "script, img, object, embed, form, video, base, [onerror], [onload], [onmouseover], link[rel=preconnect]"
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
# The ratio of WCAG, between an element's text and the nearest background behind it.
CONTRAST = """elements => Math.min(...elements.map(element => {
    const light = colour => {
        const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255)
            .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    let behind = element;
    while (getComputedStyle(behind).backgroundColor == "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    const ratio = light(getComputedStyle(element).color) / light(getComputedStyle(behind).backgroundColor);
    return Math.max(ratio, 1 / ratio);
}))"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    # Playwright's blocking interface keeps an event loop running in its thread, so it gets a thread of its own.
    with ThreadPoolExecutor(1) as thread:
        from playwright.sync_api import sync_playwright

        playwright = thread.submit(sync_playwright().start).result()
        chromium = thread.submit(
            playwright.chromium.launch, executable_path=shutil.which("chromium"), args=FLAGS
        ).result()

        def look(check, **options):
            with chromium.new_context(**PHONE | options) as context:
                context.set_default_timeout(20_000)
                check(context.new_page())

        yield lambda check, **options: thread.submit(look, check, **options).result()
        thread.submit(chromium.close).result()
        thread.submit(playwright.stop).result()


def on_screen(locator):
    box = locator.first.bounding_box()
    # A page scrolls by whole pixels, so a link's target can end up a fraction of one above the screen.
    return -1 < box["y"] <= PHONE["viewport"]["height"] - min(box["height"], 50)


@pytest.mark.parametrize("material", ["simulated", "recorded"])
def test_forty_questions_with_gaps_read_well_on_a_phone(world, browser, request, material):
    questions = [f"What is the latest on subject number {n} of the forty?" for n in range(40)]
    bodies = recorded(request.getfixturevalue("samples")) if material == "recorded" else []
    answers = dict(zip(questions, map(web.json_response, bodies), strict=False))
    answers |= dict.fromkeys(questions[5::3], "ungrounded") | dict.fromkeys(questions[6::12], "bad_request")
    job = job_file(world, {f"Section {n}": questions[n * 8 : n * 8 + 8] for n in range(5)}, digest="out")
    path = night(world, job, 1, answers, {"The story that matters most comes first": ["a"]}).digest

    def check(page):
        page.goto(path.as_uri())
        assert on_screen(page.locator("#top1 h3")) and on_screen(page.locator("#top1 .answer"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        text = "h1, h2, h3, .answer p, .notice, .tag, .byline, .sources a, .cite button, summary, nav a, footer p"
        assert page.eval_on_selector_all(text, CONTRAST) >= 4.5

        gaps = page.locator(".gaps")
        assert "no sources (12)" in gaps.inner_text() and "failed (3)" in gaps.inner_text()
        gaps.locator("summary").tap()
        assert gaps.locator("li:visible").count() == int(re.search(r"(\d+) gaps", gaps.inner_text())[1]) >= 15

        page.get_by_role("link", name="Section 3").tap()
        assert on_screen(page.locator("#section4 h2"))
        citation = page.locator("#q1 .cite button:visible").first
        citation.scroll_into_view_if_needed()
        place, card = page.evaluate("scrollY"), page.locator(".card:visible")
        citation.tap()
        assert on_screen(card) and citation.get_attribute("title").split()[0] in card.inner_text()
        card.get_by_role("button").tap()
        assert card.count() == 0 and page.evaluate("scrollY") == place

        frame = page.locator("#q1 iframe")
        frame.scroll_into_view_if_needed()
        chip = frame.content_frame.locator("a").first
        outer, inner = frame.bounding_box(), chip.bounding_box()
        assert outer["y"] <= inner["y"] and inner["y"] + inner["height"] <= outer["y"] + outer["height"]
        if bodies:
            assert frame.content_frame.locator("svg:visible").count() == 1
            assert chip.evaluate(f"chip => ({CONTRAST})([chip])") >= 4.5
        assert on_screen(page.locator(".rail a"))
        page.locator(".rail a").tap()
        assert on_screen(page.locator("h1"))
        backgrounds.add(page.evaluate("getComputedStyle(document.documentElement).backgroundColor"))

    backgrounds = set()
    for scheme in ("light", "dark"):
        browser(check, color_scheme=scheme)
    assert len(backgrounds) == 2


def test_the_browsers_own_search_finds_an_old_story_in_the_archive(world, browser):
    job = job_file(world, {"S": ["News?"]}, digest="out", reader=False)
    night(world, job, 1, {"News?": ["The Quillon ferry ran aground. @a"]})
    index = night(world, job, 2, {"News?": ["Acme Co sold its mills. @a"]}).digest.with_name("index.html")

    def check(page):
        # A text fragment is found by the same search as the one that a reader types, and opens the same folds.
        page.goto(f"{index.as_uri()}#:~:text=quillon%20ferry")
        page.locator("details[open] li", has_text="Quillon").get_by_role("link").tap()
        page.wait_for_url("**/news-2026-03-01.html#q1")
        page.locator("header [rel=next]").tap()
        page.wait_for_url("**/news-2026-03-02.html")

    browser(check)


def hostile(url):
    """Every address in it points at a server that the test watches."""
    return (
        f"""</title></style></iframe>"'>]]><script>console.log("ran")</script>"""
        f"""<img src={url}/img onerror=console.log(1)>"""
        f"""<link rel=preconnect href={url}><link rel=prefetch href={url}/prefetch><base href={url}/>"""
        f"""<meta http-equiv=refresh content="0;url={url}/refresh"><form action={url}/form><button>go</button></form>"""
        f"""<style>@import "{url}/css"; *{{background:url({url}/url)}}</style>"""
        f"""<style>*{{color:red;b:u\\72l({url})}}</style>"""
        f"""<svg onload=console.log(1)><image href={url}/svg /><path fill="url({url}/fill#a)"/></svg>"""
        f"""<iframe src={url}/frame></iframe><a href="javascript:console.log(1)" ping={url}/ping>x</a> \x1b[31m\ufffe"""
        f""" ![i]({url}/markdown) [a]({url}/own) [b](javascript:console.log(1)) <{url}/auto> {{{{ 7 * 7 }}}}"""
    )


def test_with_hostile_answers_and_a_hostile_reader_no_script_runs_and_no_request_leaves(world, browser):
    with socket.create_server(("127.0.0.1", 0)) as watched:
        url = f"http://127.0.0.1:{watched.getsockname()[1]}"
        text = hostile(url)
        sources = [
            (f'{url}/source"onmouseover="x)(', text),
            ("javascript:console.log(1)", text),
            ("data:text/html,x", ""),
        ]
        chip = f'<a class="chip" href="{url}/chip">a search</a>'
        headlines = [text, '" onmouseover="console.log(1) &lt;img&gt; {{ words }} ' + "w" * 200, '<nav class="nights">']

        def script(seen):
            if not seen.task:
                return reply(f"{text}\n\nAcme sold 1 mill.\n\n```\n{text}\n```\n{'w' * 300}", sources, chip + text)
            stories = [{"headline": each, "claims": [n, 999]} for n, each in enumerate(headlines, 1)]
            return Say(json.dumps({"stories": stories, "claims": [{"id": 1, "verdict": "filler", "note": text}]}))

        world.scenario.script = script
        name = text.replace("\x1b", "")
        path = world.run(job_file(world, {name: [name]}, title=name, language=name, digest="out", daily=True)).digest
        roll_up = pipeline.write_digest("news", store=world.store, days=7)
        feed = ElementTree.parse(path.parent / "feed.xml").findtext("entry/content", namespaces=ATOM)
        viewed = MarkdownIt("commonmark").enable("table").render(path.with_suffix(".md").read_text(encoding="utf-8"))
        # These two are shown by other programs, with no policy of ours to protect them.
        for name, content in (("feed.html", feed), ("markdown.html", viewed)):
            (world.folder / name).write_text(content, encoding="utf-8")

        def check(page):
            events = []
            page.on("console", lambda message: events.append(message.text))
            page.on("request", lambda request: request.url.startswith("file:") or events.append(request.url))
            for each in (*world.folder.glob("*.html"), path.parent / "index.html", roll_up, path):
                page.goto(each.as_uri())
                assert "<script>" in page.inner_text("body")
                assert page.locator(ACTIVE).count() == 0
                for address in page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)"):
                    assert address.startswith(("file:", f"{url}/source%22", f"{url}/chip"))
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            assert page.locator('a[href^=http]:not([target=_blank][rel="noopener noreferrer"])').count() == 0
            assert page.locator("#top1").count() == 1
            frame = page.locator("#top1 iframe").first.content_frame
            frame.locator("a.chip").wait_for()
            assert frame.locator(ACTIVE).count() == 0
            page.wait_for_timeout(300)
            assert events == []
            watched.setblocking(False)
            with pytest.raises(BlockingIOError):
                watched.accept()

            # The same watch sees a request as soon as the reader follows a suggestion.
            frame.locator("a.chip").click()
            watched.settimeout(20)
            watched.accept()[0].close()

        browser(check, viewport={"width": 375, "height": 8000}, is_mobile=False)
