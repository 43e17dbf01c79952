"""An edition as Markdown, and as plain text for chat services. Both lead with the top stories."""

from collections.abc import Iterable, Iterator

from pipeline.core.text import one_line
from pipeline.outputs.citing import Source
from pipeline.outputs.digest.answer import Side
from pipeline.outputs.digest.edition import Edition
from pipeline.outputs.digest.markup import MarkdownWriter, TextWriter, escape_markdown, inert
from pipeline.outputs.digest.render import GAPS_NAMED, OUTLINED, SIGNATURE, clean
from pipeline.outputs.digest.stories import Story
from pipeline.outputs.digest.topics import Answer, Question


def _gaps(edition: Edition) -> list[str]:
    lines = [f"{one_line(question.text, 100)} ({what})" for question, what in edition.gaps[:GAPS_NAMED]]
    more = len(edition.gaps) - len(lines)
    return lines + [edition.words("and_more", more)] * bool(more)


def _byline(edition: Edition, story: Story) -> str:
    return " · ".join(filter(None, [edition.backing(story), edition.since(story)]))


def _covered(edition: Edition, question: Question) -> str:
    topics = " · ".join(one_line(aside.topic, 100) for aside in question.covered)
    return topics and f"{edition.words('also_covered' if question.has_text else 'covered')} {topics}"


def markdown(edition: Edition) -> str:
    words, text = edition.words, escape_markdown
    out = [f"# {text(edition.title)}", f"{edition.dateline} · {edition.tally}"]
    out += [f"> **{text(notice)}**" for notice in edition.notices] + [f"*{each}*" for each in edition.remarks]
    out += [f"## {words('top')}"] * bool(edition.top)
    for number, story in enumerate(edition.top, 1):
        out += [f"### {number}. {text(story.heading)}", _byline(edition, story), *_markdown_story(edition, story)]
    if edition.gaps:
        out += [f"**{words('gaps', len(edition.gaps))}**", "\n".join(f"- {text(gap)}" for gap in _gaps(edition))]
    for section, question in edition.in_order():
        title = section or words("topics") * bool(edition.top and question is edition.questions[0])
        out += [f"## {text(title)}"] * bool(title) + [f"### {text(question.text)}", edition.period(question)]
        for answer in question.answers:
            out += _markdown_answer(edition, answer)
        out.append(text(_covered(edition, question)))
        if edition.days:
            stories = edition.stories_under[question]
            out.append("\n".join(f"- {text(story.headline)}" for story in stories if story.story_id))
            out += [part for story in stories if not story.story_id for part in _markdown_story(edition, story)]
    out += ["___", text(edition.small_print), f"{SIGNATURE} · {text(edition.name)}\n"]
    return clean("\n\n".join(filter(None, out)))


def _markdown_sources(edition: Edition, answer: Answer, sources: Iterable[Source]) -> str:
    lines = []
    for source in sources:
        name = escape_markdown(source.name or edition.words("unnamed"))
        link = f"[{name}]({source.href})" if source.href else name
        lines.append(rf"\[{source.number}\] {link} · {escape_markdown(edition.about(source, answer))}")
    return "  \n".join(lines)


def _markdown_side(edition: Edition, answer: Answer, side: Side, noted: bool = False) -> str:
    text = MarkdownWriter({source.number: source for source in side.sources}, noted).write(side.blocks)
    return "\n\n".join(filter(None, [text, _markdown_sources(edition, answer, side.sources)]))


def _markdown_story(edition: Edition, story: Story) -> Iterator[str]:
    for day, answer, side in story.excerpts:
        yield f"**{edition.words.short_day(day)}**" * bool(edition.days)
        yield _markdown_side(edition, answer, side)


def _markdown_answer(edition: Edition, answer: Answer) -> Iterator[str]:
    words, body = edition.words, answer.body
    if answer.label:
        yield f"**{escape_markdown(answer.label)}**"
    yield from (f"> {warning}" for warning in edition.warnings(answer))
    if not body:
        return
    if body.new.blocks:
        yield _markdown_side(edition, answer, body.new)
    elif instead := edition.in_place_of(answer):
        yield f"*{instead}*"
    if answer.found_nothing:
        yield f"*{words('found_nothing')}*"
    if body.old.blocks:
        folded = f"**{edition.fold_label(answer)}**\n\n{_markdown_side(edition, answer, body.old, noted=True)}"
        yield "> " + folded.replace("\n", "\n> ")
    if body.unplaced:
        yield f"*{words('unplaced')}*  \n{_markdown_sources(edition, answer, body.unplaced)}"
    if body.uncited and not (body.new.sources or body.old.sources or body.unplaced):
        yield f"*{words('uncited', len(body.uncited))}*  \n{_markdown_sources(edition, answer, body.uncited)}"


def text_head(edition: Edition) -> str:
    """What a message must say however little room it has."""
    return clean("\n".join([*map(inert, edition.notices), edition.tally, *filter(None, [edition.url])]))


def text_headlines(edition: Edition) -> list[str]:
    return [clean(f"{number}. {inert(one_line(story.headline, 300))}") for number, story in enumerate(edition.top, 1)]


def text_stories(edition: Edition) -> Iterator[str]:
    """Each top story, with its claims and their sources."""
    for number, story in enumerate(edition.top, 1):
        heading = f"{number}. {inert(story.heading)} ({_byline(edition, story)})".removesuffix(" ()")
        yield clean("\n".join([heading, *_text_story(edition, story)]))


def text_warnings(edition: Edition) -> str:
    return clean("\n".join([*(f"⚠ {inert(gap)}" for gap in _gaps(edition)), *edition.remarks]))


def text_questions(edition: Edition) -> Iterator[tuple[str, str]]:
    """Each question with what is new and its sources, and its outline, which is empty if it has no headlines."""
    for section, question in edition.in_order():
        lines = [f"━━ {inert(one_line(section, 100))} ━━"] * bool(section)
        lines += [f"■ {inert(one_line(question.text, 300))}", edition.period(question)]
        headlines = [f"• {inert(story.headline)}" for story in edition.stories_under[question] if story.story_id]
        warnings = map(edition.words, question.notes)
        outline = [*lines, *warnings, *headlines[:OUTLINED], edition.words("in_full")] if headlines else []
        for answer in question.answers:
            lines += [f"({inert(answer.label)})"] * bool(answer.label) + edition.warnings(answer)
            if (body := answer.body) and body.new.blocks:
                lines += _text_side(Side(body.new.blocks, body.new.sources + body.unplaced))
                lines += [edition.words("found_nothing")] * answer.found_nothing
            elif body:
                lines.append(edition.in_place_of(answer))
        lines.append(inert(_covered(edition, question)))
        if edition.days:
            unranked = (story for story in edition.stories_under[question] if not story.story_id)
            lines += headlines + [line for story in unranked for line in _text_story(edition, story)]
        yield clean("\n".join(filter(None, lines))), clean("\n".join(filter(None, outline)))


def _text_story(edition: Edition, story: Story) -> Iterator[str]:
    for day, _, side in story.excerpts:
        yield from [f"{edition.words.short_day(day)}:"] * bool(edition.days)
        yield from _text_side(side)


def _text_side(side: Side) -> Iterator[str]:
    yield TextWriter({}).write(side.blocks)
    for source in side.sources:
        yield " ".join(filter(None, [f"[{source.number}]", inert(source.domain or source.title or ""), source.href]))
