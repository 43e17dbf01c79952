"""An edition as HTML: the page, and the shorter version that mail and the feed carry."""

from collections.abc import Callable
from html import escape

from markupsafe import Markup

from pipeline.core.text import printable
from pipeline.outputs.citing import Source, plain_numbers
from pipeline.outputs.digest import suggestions
from pipeline.outputs.digest.answer import Side
from pipeline.outputs.digest.edition import Edition
from pipeline.outputs.digest.markup import Cite, HtmlWriter, link
from pipeline.outputs.digest.topics import Answer
from pipeline.outputs.pages import environment

SIGNATURE = "Citewell digest"
GAPS_NAMED = 10
"""Outside the page, where nothing can be folded, further gaps are only counted."""
OUTLINED = 3
"""A topic for which a mail or a message has no room is given by this many headlines."""


def fill(template: str, **values: object) -> str:
    return clean(environment(__package__).get_template(template).render(signature=SIGNATURE, **values))


def clean(text: str) -> str:
    """The text with nothing that a terminal would act on, and nothing that XML forbids."""
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


class _Cards:
    """The cards that name a citation's publishers. Each is a popover, which opens on touch and needs no script."""

    def __init__(self, edition: Edition) -> None:
        self._edition = edition
        self._ids: dict[tuple[Answer, tuple[int, ...]], str] = {}

    def write(self, answer: Answer, side: Side, noted: bool = False) -> Markup:
        assert answer.body
        sources = answer.body.sources

        def cite(numbers: tuple[int, ...]) -> str:
            card = self._ids.setdefault((answer, numbers), f"c{len(self._ids)}")
            title = escape(" · ".join(sources[number].domain or sources[number].name for number in numbers))
            label = plain_numbers(numbers).replace("][", "]<wbr>[")
            return f'<button popovertarget="{card}" title="{title}">{label}</button>'

        return HtmlWriter(sources, noted, cite).write(side.blocks)

    def all(self) -> Markup:
        """The cards of every citation that has been written."""
        lines: dict[tuple[Answer, int], str] = {}
        cards, back = [], escape(self._edition.words("back"))
        for (answer, numbers), card in self._ids.items():
            for number in numbers:
                if answer.body and (answer, number) not in lines:
                    lines[answer, number] = self._line(answer, answer.body.sources[number])
            inside = "".join(lines[answer, number] for number in numbers)
            close = f'<button popovertarget="{card}" popovertargetaction="hide">{back}</button>'
            cards.append(f'<div popover id="{card}" class="card"><ul>{inside}</ul>{close}</div>\n')
        return Markup("".join(cards))

    def _line(self, answer: Answer, source: Source) -> str:
        name = link(source.href, source.name or self._edition.words("unnamed"))
        return f"<li><b>[{source.number}]</b> {name} <small>{escape(self._edition.about(source, answer))}</small></li>"


def page(edition: Edition, **parts: object) -> str:
    """`parts` are what the folder adds: the page's `entry`, its links to other `nights`, and its `archived` stories."""
    return fill("page.html", cards=_Cards(edition), frame=suggestions.frame, **parts, **_shared(edition))


def brief(edition: Edition, limit: int, size: Callable[[str], int] = len) -> str:
    """HTML with no style sheet, frame or fold, whose `size` is within `limit`.

    Google's links are hundreds of characters long. So if the whole edition does not fit, citations become plain
    numbers above each list of sources; if it still does not fit, the last topics are given by their headlines alone.
    """
    whole, is_complete = _brief(edition, limit, size, None)
    return whole if is_complete else _brief(edition, limit, size, plain_numbers)[0]


def _brief(edition: Edition, limit: int, size: Callable[[str], int], cite: Cite | None) -> tuple[str, bool]:
    def write(answer: Answer, side: Side) -> Markup:
        assert answer.body
        return HtmlWriter(answer.body.sources, cite=cite, anchors=False).write(side.blocks)

    shared = _shared(edition) | {"write": write, "chips": suggestions.chips, "outlined": OUTLINED}
    macros = vars(environment(__package__).get_template("brief_parts.html").make_module(shared))
    topics = list(edition.in_order())

    def document(stories: list[str], parts: list[str]) -> str:
        left = {"more_stories": len(edition.top) - len(stories), "more": len(topics) - len(parts)}
        return fill("brief.html", stories=stories, parts=parts, left=left, **shared)

    # Some room is kept for the headings and counts that the empty document lacks.
    room = limit - size(document([], [])) - 600

    def take(part: str, reserve: int = 0) -> bool:
        nonlocal room
        needed = size(clean(part))
        fits = needed + reserve <= room
        room -= needed * fits
        return fits

    stories: list[str] = []
    for number, story in enumerate(edition.top, 1):
        if not take(part := macros["top_story"](story, number)):
            break
        stories.append(part)
    outlines = [macros["outline"](*topic) for topic in topics]
    sizes = [size(outline) for outline in outlines]
    parts: list[str] = []
    whole, later = 0, sum(sizes)
    for topic, outline, outline_size in zip(topics, outlines, sizes, strict=True):
        later -= outline_size
        # A topic is given whole only while that leaves room to outline the later ones, in a third of the limit at most.
        if whole == len(parts) and take(part := macros["topic"](*topic), min(later, limit // 3)):
            whole += 1
        elif not take(part := outline):
            break
        parts.append(part)
    return document(stories, parts), whole == len(topics) and len(stories) == len(edition.top)


def _shared(edition: Edition) -> dict[str, object]:
    words = edition.words
    return {"edition": edition, "words": words, "lang": words.lang, "link": link, "gaps_named": GAPS_NAMED}
