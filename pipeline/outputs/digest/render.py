"""An edition as a page, as Markdown, and as the shorter HTML and text that feeds, mail and chat carry."""

from collections.abc import Iterable, Iterator

from pipeline.core.text import one_line, printable
from pipeline.outputs.digest import suggestions
from pipeline.outputs.digest.answer import Source
from pipeline.outputs.digest.edition import Answer, Edition, Question
from pipeline.outputs.digest.markup import HtmlWriter, MarkdownWriter, TextWriter, escape_markdown, inert
from pipeline.outputs.pages import environment

SIGNATURE = "Citewell digest"
_GAPS_NAMED = 10


def fill(template: str, **values: object) -> str:
    return _clean(environment(__package__).get_template(template).render(signature=SIGNATURE, **values))


def _clean(text: str) -> str:
    """Also valid in XML."""
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def page(edition: Edition, entry: str = "") -> str:
    return fill("page.html", entry=entry, frame=suggestions.frame, **_shared(edition))


def brief(edition: Edition, limit: int) -> str:
    """HTML with no style sheet, frame or fold: questions up to about `limit` characters, and a count of the rest."""
    shared = _shared(edition)
    macros = environment(__package__).get_template("parts.html").make_module(shared | {"chips": suggestions.chips})
    parts: list[str] = []
    for section, question in _in_order(edition):
        if limit <= 0:
            break
        parts.append(macros.brief(section, question))  # type: ignore[attr-defined]
        limit -= len(parts[-1])
    return fill("brief.html", parts=parts, more=len(edition.questions) - len(parts), **shared)


def _shared(edition: Edition) -> dict[str, object]:
    words = edition.words
    return {"edition": edition, "words": words, "lang": words.lang, "Html": HtmlWriter, "gaps_named": _GAPS_NAMED}


def _in_order(edition: Edition) -> Iterator[tuple[str, Question]]:
    """Each question, with its section's title if it is the first in it."""
    for section, questions in edition.sections.items():
        for index, question in enumerate(questions):
            yield "" if index else section, question


def _gaps(edition: Edition) -> list[str]:
    lines = [f"{one_line(question.text, 100)} ({what})" for question, what in edition.gaps[:_GAPS_NAMED]]
    more = len(edition.gaps) - len(lines)
    return lines + [edition.words("and_more", more)] * bool(more)


def markdown(edition: Edition) -> str:
    words, text = edition.words, escape_markdown
    out = [f"# {text(edition.title)}", f"{words.day(edition.summary.info.run_date)} · {edition.tally}"]
    out += [f"> **{text(notice)}**" for notice in edition.notices]
    if edition.gaps:
        out += [f"**{words('gaps', len(edition.gaps))}**", "\n".join(f"- {text(gap)}" for gap in _gaps(edition))]
    for section, question in _in_order(edition):
        out += [f"## {text(section)}"] * bool(section) + [f"### {text(question.text)}"]
        for answer in question.answers:
            out += _markdown_answer(edition, answer)
    out += ["___", text(" ".join(filter(None, [edition.window, words("caution")])))]
    return _clean("\n\n".join(filter(None, [*out, f"{SIGNATURE} · {text(edition.summary.run_id)}\n"])))


def _markdown_answer(edition: Edition, answer: Answer) -> Iterator[str]:
    words, body = edition.words, answer.body

    def listed(sources: Iterable[Source]) -> str:
        lines = []
        for source in sources:
            name = escape_markdown(source.name or words("unnamed"))
            link = f"[{name}]({source.href})" if source.href else name
            lines.append(rf"\[{source.number}\] {link} · {escape_markdown(edition.about(source, answer))}")
        return "  \n".join(lines)

    if answer.label:
        yield f"**{escape_markdown(answer.label)}**"
    yield from (f"> {words(note)}" for note in answer.notes)
    if not body:
        return
    yield MarkdownWriter(body.sources, words).write(body.new.blocks) or f"*{words('nothing_new')}*"
    yield f"*{words('found_nothing')}*" if answer.found_nothing else listed(body.new.sources)
    if body.old.blocks:
        repeats = MarkdownWriter(body.sources, words, dated=True).write(body.old.blocks)
        quoted = [f"**{words('earlier')}**", repeats, listed(body.old.sources)]
        yield "> " + "\n\n".join(filter(None, quoted)).replace("\n", "\n> ")
    if body.unplaced:
        yield f"*{words('unplaced')}*  \n{listed(body.unplaced)}"
    if body.uncited and not (body.new.sources or body.old.sources or body.unplaced):
        yield f"*{words('uncited', len(body.uncited))}*  \n{listed(body.uncited)}"


def text_head(edition: Edition) -> str:
    """What a message must say however little room it has."""
    lines = [*map(inert, edition.notices), edition.tally, *filter(None, [edition.url])]
    return _clean("\n".join(lines + [f"⚠ {inert(gap)}" for gap in _gaps(edition)]))


def text_questions(edition: Edition) -> Iterator[str]:
    """Each question with what is new and its sources, as plain text."""
    words = edition.words
    for section, question in _in_order(edition):
        lines = [f"━━ {inert(one_line(section, 100))} ━━"] * bool(section) + [
            f"■ {inert(one_line(question.text, 300))}"
        ]
        for answer in question.answers:
            lines += [f"({inert(answer.label)})"] * bool(answer.label) + [words(note) for note in answer.notes]
            if not (body := answer.body):
                continue
            lines.append(TextWriter(body.sources, words).write(body.new.blocks) or words("nothing_new"))
            lines += [words("found_nothing")] * answer.found_nothing
            for source in body.new.sources + body.unplaced if body.new.blocks else ():
                name = inert(source.domain or source.title or "")
                lines.append(" ".join(filter(None, [f"[{source.number}]", name, source.href])))
        yield _clean("\n".join(lines))
