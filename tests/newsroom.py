"""Nights of a news job whose answers and reader a test writes."""

import json
import re
from datetime import date

from benchmarks.series import script


def cited(text):
    """A Gemini response in which `[a.example]` after a line is that line's source, and is not part of the text."""
    answer, supports, domains = "", [], {}
    for line in text.splitlines():
        words, *sources = re.split(r" \[([\w.]+\.example)\]", line)
        start, answer = len(answer.encode()), f"{answer}{words}\n"
        if chunks := [domains.setdefault(domain, len(domains)) for domain in sources if domain]:
            segment = {"startIndex": start, "endIndex": start + len(words.encode()), "text": words}
            supports.append({"segment": segment, "groundingChunkIndices": chunks})
    chunks = [{"web": {"uri": f"https://{domain}/{hash(text)}", "title": domain}} for domain in domains]
    grounding = {"webSearchQueries": ["news"], "groundingChunks": chunks, "groundingSupports": supports}
    return {"candidates": [{"content": {"parts": [{"text": answer}]}, "groundingMetadata": grounding}]}


def reading(judge=lambda claim, earlier: ("new", []), rank=lambda news: []):
    """A reader made of two functions. `judge` gives a claim's verdict and ids; `rank` gives headlines with ids."""

    def read(asked, _):
        if "news" in asked:
            return {"stories": [{"headline": headline, "claims": ids} for headline, ids in rank(asked["news"])]}
        said = {claim["id"]: judge(claim["text"], asked["earlier"]) for claim in asked["today"]}
        return {"claims": [{"id": n, "verdict": verdict, "earlier": ids} for n, (verdict, ids) in said.items()]}

    return read


def calling_all(verdict):
    """Gives every claim this verdict, and names every earlier claim."""
    return reading(lambda _, earlier: (verdict, [each["id"] for each in earlier]))


def night(world, day, answers, read=None, **options):
    """Runs the job `questions` on that day of March 2026. `answers` is a text, or one for each topic."""
    answers = {"News?": answers} if isinstance(answers, str) else answers
    world.scenario.script = script(lambda question: cited(answers[question]), read or reading())
    return world.run(list(answers), date=date(2026, 3, day), timezone="UTC", **options)


def claims(world, day, columns="novelty, verdict"):
    return world.sql(
        f"""SELECT {columns} FROM claims JOIN (SELECT answer_id, position FROM answers) USING (answer_id)
        WHERE run_id = 'questions-2026-03-{day:02}' ORDER BY position, claim_index"""
    )


def stories(world, day, columns="headline"):
    return world.sql(f"SELECT {columns} FROM stories WHERE run_id = 'questions-2026-03-{day:02}' ORDER BY rank")


def asked_of(world, task):
    return [json.loads(seen.prompt) for seen in world.requests if seen.task == task]
