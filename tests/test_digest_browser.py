"""A page made of hostile text, in a real browser. Every address in it points at a server that the test watches."""

import shutil
import socket
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.digests import ATOM, job_file, reply

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
ACTIVE = "script, img, object, embed, form, video, base, [onerror], [onload], [onmouseover], link[rel=preconnect]"


def hostile(url):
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


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_no_script_runs_and_no_request_leaves(world):
    from playwright.sync_api import sync_playwright

    with socket.create_server(("127.0.0.1", 0)) as watched:
        url = f"http://127.0.0.1:{watched.getsockname()[1]}"
        text = hostile(url)
        sources = [
            (f'{url}/source"onmouseover="x)(', text),
            ("javascript:console.log(1)", text),
            ("data:text/html,x", ""),
        ]
        chip = f'<a class="chip" href="{url}/chip">a search</a>'
        world.scenario.script = lambda seen: reply(f"{text}\n\n```\n{text}\n```\n{'w' * 300}", sources, chip + text)
        name = text.replace("\x1b", "")
        path = world.run(job_file(world, {name: [name]}, title=name, language=name, digest="out", daily=True)).digest
        feed = ElementTree.parse(path.parent / "feed.xml").findtext("entry/content", namespaces=ATOM)
        viewed = MarkdownIt("commonmark").enable("table").render(path.with_suffix(".md").read_text(encoding="utf-8"))
        # These two are shown by other programs, with no policy of ours to protect them.
        for name, content in (("feed.html", feed), ("markdown.html", viewed)):
            (world.folder / name).write_text(content, encoding="utf-8")

        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(viewport={"width": 375, "height": 8000})
            events = []
            page.on("console", lambda message: events.append(message.text))
            page.on("request", lambda request: request.url.startswith("file:") or events.append(request.url))
            for each in (world.folder / "feed.html", world.folder / "markdown.html", path.parent / "index.html", path):
                page.goto(each.as_uri())
                assert "<script>" in page.inner_text("body")
                assert page.locator(ACTIVE).count() == 0
                for address in page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)"):
                    assert address.startswith(("file:", f"{url}/source%22", f"{url}/chip"))
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            assert page.locator('a[href^=http]:not([target=_blank][rel="noopener noreferrer"])').count() == 0
            frame = page.frame_locator("iframe")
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
            browser.close()
