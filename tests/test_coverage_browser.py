"""The report in a real browser, at the size of a phone. Its addresses point at a server that the test watches."""

import json
import socket

import pytest

import pipeline
from tests.digests import reply
from tests.test_digest_browser import ACTIVE, browser, hostile  # noqa: F401

NAME = "<img src=x onerror=console.log(1)>\"'{{ 7 * 7 }}</summary>"


def test_from_a_publisher_to_its_claim_with_hostile_text(world, browser):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as watched:
        url = f"http://127.0.0.1:{watched.getsockname()[1]}"
        text = hostile(url).replace("\x1b", "").replace("\ufffe", "")
        claim = f"{NAME} sold <script>console.log(1)</script> to {'w' * 200}"
        # Gemini names a source's publisher in its title.
        sources = [
            (f'{url}/grounding-api-redirect/"onmouseover="x', "evil.example"),
            ("javascript:console.log(1)", text),
        ]
        chip = f'<a class="chip" href="{url}/chip">a search</a>'
        world.scenario.script = lambda seen: (
            "bad_request" if seen.question.startswith("Fail") else reply(f"{claim}\n\n{text}", sources, chip + text)
        )
        job, report = world.folder / "job.toml", world.folder / "report.html"
        job.write_text(
            f'every = "week"\nmodel = ["gemini-3.5-flash-lite", "gemini-3.5-flash"]\n'
            f"questions = {json.dumps([text, f'Fail {text}'])}\n"
            f'[[watch]]\nname = {json.dumps(NAME)}\n[[watch]]\nname = "{"W" * 100}"\n'
        )
        for day in ("2026-03-02", "2026-03-09"):
            world.run(job, date=day)
        pipeline.coverage_report([job], out=report, store=world.store)

        def check(page):
            events = []
            page.on("console", lambda message: events.append(message.text))
            page.on("request", lambda request: request.url.startswith("file:") or events.append(request.url))
            page.goto(report.as_uri())
            publisher = page.locator("details.publisher", has_text="evil.example")
            quote = publisher.locator("blockquote").first
            assert not quote.is_visible()
            page.locator(".leads").get_by_role("link", name="evil.example").click()
            assert quote.is_visible() and quote.locator("p").inner_text() == claim
            assert quote.locator("a").get_attribute("href") == f"{url}/grounding-api-redirect/%22onmouseover=%22x"
            assert "</title></style>" in quote.locator("small").last.inner_text()
            assert "2026-03-09" in publisher.locator(".claims").inner_text()
            assert publisher.locator(".periods tbody tr").first.inner_text().split()[:2] == ["2026-03-09", "100.0%"]

            name = page.locator("details.name").first
            assert name.locator(".who").inner_text() == NAME
            name.locator("summary").first.tap()
            assert name.locator("blockquote p").first.inner_text() == claim
            page.locator("nav").get_by_role("link", name="Failed questions").click()
            assert page.locator("#failed ~ ul li").first.inner_text().startswith("Fail </title>")

            page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            assert page.locator(f"{ACTIVE}, iframe").count() == 0
            for address in page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)"):
                assert address.startswith((f"{report.as_uri()}#", f"{url}/grounding-api-redirect/", f"{url}/chip"))
            assert page.locator('a[href^=http]:not([target=_blank][rel="noopener noreferrer"])').count() == 0
            assert events == []

        browser(check)
        watched.setblocking(False)
        with pytest.raises(BlockingIOError):
            watched.accept()
