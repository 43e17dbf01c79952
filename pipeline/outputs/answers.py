"""One answer for a terminal, with numbered citations: in full for `show`, and in brief for `ask`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from pipeline.core.text import dollars, one_line, printable
from pipeline.grounding.markup import without_marks
from pipeline.outputs.citing import Source, cited
from pipeline.outputs.table import table
from pipeline.store.ledger import Attempt
from pipeline.store.shown import Shown

_WARNINGS = {
    "ungrounded": "The search gave no source for this answer.",
    "fallback": "This was answered without search, so it has no sources and may be out of date.",
}


def in_full(shown: Shown) -> Iterator[str]:
    labels = [shown.model, shown.status]
    labels += ["truncated"] * shown.answer.truncated + ["replaced by a rerun"] * shown.replaced
    yield f"{shown.question}\n{', '.join(labels + ['SIMULATED'] * shown.simulated)}"
    if shown.error and not shown.replaced:
        yield f"Cause: {shown.error}"
    if text := cited(shown.answer).text:
        yield f"\n{text}"
    sources = [
        f"[{index + 1}] " + " ".join(dict.fromkeys(filter(None, (domain, title, url or uri))))
        for index, _, uri, url, title, domain, _, _ in shown.answer.chunks
    ]
    unplaced = [
        f"[{index + 1}] {one_line(without_marks(claim or '(no text)'), 100)}"
        for _, end, claim, _, indices in shown.answer.citations
        for index in indices
        if end is None and index is not None
    ]
    rows = [
        (
            each.attempt,
            f"{datetime.fromtimestamp(each.started_at, UTC):%Y-%m-%d %H:%M:%S}Z",
            each.purpose + ("" if each.with_search else ", no search"),
            each.http_status or "none",
            each.latency_ms,
            dollars(each.cost),
            each.error or "",
        )
        for each in shown.attempts
    ]
    attempts = list(table(["attempt", "started", "purpose", "HTTP", "ms", "cost", "error"], rows)) if rows else []
    parts = {"Sources": sources, "Citations that could not be placed": unplaced, "Searches": shown.answer.queries}
    for title, lines in (parts | {"Attempts": attempts}).items():
        if lines:
            yield "\n".join([f"\n{title}", *lines])


def in_brief(shown: Shown) -> tuple[str, list[str]]:
    """The answer as Markdown, and the plain lines that follow it."""
    found, lines = cited(shown.answer), []
    for title, sources in (("Sources", found.sources), ("Also cited, at no known place", found.unplaced)):
        if sources:
            lines += ["", title, *map(_source, sources)]
    notes = [_WARNINGS.get(shown.status), "The answer is cut short." if shown.answer.truncated else None]
    return found.text.strip(), lines + [f"\n{note}" for note in notes if note]


def _source(source: Source) -> str:
    return f"[{source.number}] " + " ".join(dict.fromkeys(filter(None, (source.name, source.href))))


def as_object(shown: Shown) -> dict[str, Any]:
    found = cited(shown.answer)
    return {
        "question": shown.question,
        "model": shown.model,
        "status": shown.status,
        "answer": without_marks(shown.answer.text) or None,
        "cited_answer": found.text or None,
        "sources": [
            {"number": each.number, "title": each.title, "domain": each.domain, "url": each.href}
            for each in (*found.sources, *found.unplaced)
        ],
        "queries": shown.answer.queries,
        "truncated": shown.answer.truncated,
        "error": shown.error,
        "cost_usd": _cost(shown.attempts),
        "simulated": shown.simulated,
    }


def _cost(attempts: Sequence[Attempt]) -> float | None:
    costs = [attempt.cost for attempt in attempts]
    return None if None in costs else round(sum(filter(None, costs)), 8)


def cost_of_asking(sent: Sequence[Attempt], simulated: bool) -> str:
    label = " (SIMULATED)" if simulated else ""
    if not sent:
        return f"The run already had this answer, so it cost nothing{label}."
    if (cost := _cost(sent)) is not None:
        return f"Cost: {dollars(cost)}{label}."
    charged = sum(attempt.charge for attempt in sent)
    return f"Cost: unknown, perhaps {dollars(charged)}{label}."


def print_rendered(markdown: str) -> None:
    """Prints Markdown with a terminal's styles. HTML and links stay text, so the model controls no escape."""
    from markdown_it import MarkdownIt
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.segment import Segment, Segments

    console, document = Console(), Markdown("", hyperlinks=False)
    document.parsed = MarkdownIt("commonmark", {"html": False}).enable("table").disable("reference").parse(markdown)
    console.print(Segments(Segment(printable(each.text), each.style) for each in console.render(document)))
