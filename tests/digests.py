"""Nights with scripted answers and a scripted reader, for the tests of the digest."""

import html
import json
import re
from datetime import date
from xml.etree import ElementTree

from aiohttp import web

from pipeline.simulator import Say

ATOM = {"": "http://www.w3.org/2005/Atom"}
SUGGESTIONS = '<div><a class="chip" href="https://search.example/q">a search</a></div>'
_CITED = re.compile(r"(.*?)((?: @[\w.]+)*)")


def job_file(world, sections=None, name="news", **settings):
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    for title, questions in (sections or {"Energy": ["Wind power?"]}).items():
        lines += ["[[sections]]", f"title = {json.dumps(title)}", f"questions = {json.dumps(questions)}"]
    path = world.folder / f"{name}.toml"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def reply(text, sources=(), suggestions=None, finish="STOP", queries=(), supports=None):
    """A Gemini response. Each source is an address and a title. With no `supports`, each backs the whole text."""
    whole = {"segment": {"text": text, "endIndex": len(text.encode())}, "groundingChunkIndices": [*range(len(sources))]}
    grounding = {
        "groundingChunks": [{"web": {"uri": uri, "title": title}} for uri, title in sources],
        "groundingSupports": [whole] if supports is None else supports,
        "webSearchQueries": queries,
        "searchEntryPoint": {"renderedContent": suggestions},
    }
    candidate = {"content": {"parts": [{"text": text}]}, "finishReason": finish, "groundingMetadata": grounding}
    return web.json_response({"candidates": [candidate]})


def paragraphs(*lines):
    """A response with a paragraph for each line. `Acme closed. @a @b` is backed by a.example and b.example."""
    text, names, supports = "", {}, []
    for line in lines:
        sentence, backing = _CITED.fullmatch(line).groups()
        start, text = len(text.encode()), text + sentence
        if indices := [names.setdefault(name[1:], len(names)) for name in backing.split()]:
            segment = {"text": sentence, "startIndex": start, "endIndex": len(text.encode())}
            supports.append({"segment": segment, "groundingChunkIndices": indices})
        text += "\n\n"
    sources = [(f"https://{name}.example/story", f"{name}.example") for name in names]
    return reply(text.strip(), sources, SUGGESTIONS, queries=["news"], supports=supports)


def night(world, job, day, answers, stories=None, verdicts=None):
    """Runs a night of March 2026. A claim is named by any part of its text.

    `answers` gives each question's `paragraphs`, or what a script may return. `stories` gives each headline's claims,
    and `verdicts` gives a claim's verdict, followed by the earlier claims that it rests on.
    """

    def ids(claims, parts):
        return [claim["id"] for part in parts for claim in claims if part in claim["text"]]

    def script(seen):
        if not seen.task:
            answer = answers.get(seen.question)
            return paragraphs(*answer) if isinstance(answer, list) else answer
        asked = json.loads(seen.prompt)
        if seen.task == "rank":
            ranked = [{"headline": key, "claims": ids(asked["news"], parts)} for key, parts in (stories or {}).items()]
            return Say(json.dumps({"stories": ranked}))
        said = [
            {"id": number, "verdict": verdict, "earlier": ids(asked["earlier"], earlier)}
            for part, (verdict, *earlier) in (verdicts or {}).items()
            for number in ids(asked["today"], [part])
        ]
        return Say(json.dumps({"claims": said}))

    world.scenario.script = script
    return world.run(job, date=date(2026, 3, day))


def recorded(samples):
    """Real responses that have citations and Search Suggestions, the longest answers first."""
    found = []
    for path in sorted((samples / "recordings" / "gemini").glob("*search*.json")):
        body = json.loads(path.read_bytes())
        candidate = body["candidates"][0]
        grounding = candidate.get("groundingMetadata", {})
        if grounding.get("groundingSupports") and "searchEntryPoint" in grounding and "altered" not in path.name:
            found.append((sum(len(part.get("text", "")) for part in candidate["content"]["parts"]), body))
    return [body for _, body in sorted(found, key=lambda pair: -pair[0])]


def read(path):
    return html.unescape(path.read_text(encoding="utf-8"))


def article(page, anchor):
    """The markup of a top story, such as `top1`, or of a topic, such as `q1`."""
    return re.search(f'<article id="{anchor}".*?</article>', read(page), re.DOTALL)[0]


def entries(out):
    return ElementTree.parse(out / "feed.xml").findall("entry", ATOM)
