"""What an inline link or an `[n]` marker backs: the sentence before it.

An inferred span is a slice of the answer that holds no marker. Where no claim stands before a marker, as in a list
of sources or a link that is part of a sentence, the source counts as cited and gets no span.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.core.records import Citation
from pipeline.grounding.asides import copies, may_hold_reasoning, reasoning
from pipeline.grounding.cutting import Cited, remove, spared
from pipeline.grounding.markup import ADDRESS, CITATION, CODE, LINK, NUMBERS, OWN_MARK
from pipeline.grounding.placement import unplaced
from pipeline.grounding.sentences import CLOSERS, FIRM_STOPS, STOPS, sentences
from pipeline.grounding.sources import REDIRECT_PATH, locate

_TOKEN = re.compile(
    # The first test lets the search pass over ordinary letters quickly. Code is matched only to step over it.
    r"(?=[`~\[<:【\ue200hcf]|(?<=\n\n))(?:"
    rf"{CODE}|\[(?P<label>(?:[^\[\]\n]|\[[^\[\]\n]*\]){{0,300}}+)\]\((?P<url>{ADDRESS})(?: \"[^\"\n]{{0,300}}\")?\)"
    rf"|(?P<numbers>{NUMBERS})|(?P<mark>{OWN_MARK})"
    r"|<?(?P<bare>https?://(?:[!#-'*-;=?-Z^-~]|\([^()\s]*\))+(?<![.,;:!?*]))>?)"
)
_MARKER = re.compile(rf"{CITATION}|{LINK}")
_BETWEEN = re.compile(r"[ \t,;，、()（）]{0,6}(?:and )?")
# In "It rose [cite: 3].[1]", the first mark names no source, and must not part the sentence from the second.
_AFTER_EMPTY_MARK = re.compile(rf"[{STOPS}]?{_BETWEEN.pattern}")
_SOURCES = r"[*_]{0,2}(?:sources?|references?|citations?|quellen?|fuentes?|来源|出典|источники?)[*_]{0,2}"
_INTRO = re.compile(rf"(?P<open>[(（\[])?(?P<word>{_SOURCES} ?[:：][*_]{{0,2}} ?)?\Z", re.IGNORECASE)
# The lines under a "Sources" heading, and lines such as "[1] Title", name pages and claim nothing.
_LISTING = re.compile(
    rf"^(?:#+ )?{_SOURCES}[:：* \r]*\n\s*(?:[^\n]+\n?|\n(?=[-*\[\d]))*|^(?:[-*] )?\[\^?\d{{1,3}}\]:? +[^\s\[][^\n]*",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBER_LABEL = re.compile(r"\[?\^?\d{1,3}\]?")
_NAME_LABEL = re.compile(r"[\w-]+(?:\.[\w-]+)+|[Ss]ource")
_DANGLING = re.compile(
    r"(?:\b(?:to|at|by|in|on|from|per|see|via|of|the|an?|is|was|are|were|and|with|visit)|[:：])[ *_]*\Z", re.IGNORECASE
)
_ENDED = re.compile(rf"[{STOPS}]{CLOSERS}\s*\Z")
_AT_END = re.compile(rf"[ \t*_)）]*(?:[{STOPS}|\r\n]|\Z)")
_GOES_ON = re.compile(r"[ *_]*(?:[,:'’–—-]|(?P<letter>\w))")
# What is left of the previous marker or sentence, and the signs of lists, headings, quotations and tables.
_LEAD = re.compile(rf"(?:[\s,;:，、；|>)）\]•]|[{STOPS}](?!\w)|[{FIRM_STOPS}]|[*_\"”]+(?=[\s.,;:])|(?:[-+–—]|#+)\s)*")
_ORDINAL = re.compile(r"\d{1,3}[.)]\s+")
_WORD = re.compile(r"\w")
_MOST_OVERLAP = 100


class Note(NamedTuple):
    """A provider's annotation: the index of its source, and the characters that it points at, often 0 to 0."""

    source: int
    start: int
    end: int


class _Group(NamedTuple):
    """Markers that stand together. `label` is that of the first link, and None for a number."""

    start: int
    end: int
    sources: list[int]
    label: str | None


def page_key(url: str) -> str:
    """Equal for two links to one page."""
    return (locate(url)[0] or url).removesuffix("/")


def redirect_links(text: str) -> Iterator[tuple[str, str | None]]:
    """The address and the label of each link to Google's redirect service."""
    if REDIRECT_PATH in text:
        for token in _TOKEN.finditer(text):
            if (url := token["url"] or token["bare"]) and REDIRECT_PATH in url:
                yield url, token["label"]


def answer_in(
    parts: Sequence[str], pages: Mapping[str, int], notes: Sequence[Note], numbered: int
) -> tuple[str, list[Citation]]:
    """The text without reasoning and copies, and its citations. A marker in those counts only if it is annotated."""
    text, cuts = "".join(parts), copies(parts)
    if cuts or may_hold_reasoning(text):
        annotated = [
            (start, end)
            for start, end in _credible(text, notes)
            if _MARKER.fullmatch(text, start, end) or _is_sentence(text, start, end)
        ]
        cited = Cited(text, annotated)
        cuts = spared(text, [*cuts, *reasoning(text, cited)], cited)
    if not cuts:
        return text, infer(text, pages, notes, numbered) if pages else []
    # Line feeds stand in for what is cut, so that the annotations' offsets hold and no claim reaches into it.
    blanked = list(text)
    for start, end in cuts:
        blanked[start:end] = "\n" * (end - start)
    return remove(text, cuts, infer("".join(blanked), pages, notes, numbered))


def infer(answer: str, pages: Mapping[str, int], notes: Sequence[Note] = (), numbered: int = 0) -> list[Citation]:
    """`pages` maps each source's `page_key` to its index. The first `numbered` sources are those that `[n]` names."""
    citations: list[Citation] = []
    floor = 0
    listings = _LISTING.finditer(answer)
    listing = next(listings, None)
    for group in _groups(answer, pages, notes, numbered):
        while listing and listing.end() <= group.start:
            listing = next(listings, None)
        span = None if listing and listing.start() <= group.start else _backed(answer, floor, group)
        if group.sources:
            citations.append(_citation(answer, span, group.sources))
        floor = group.end
    marked = {index for *_, indices in citations for index in indices}
    pointed: dict[tuple[int, int], list[int]] = {}
    for source, start, end in notes:
        if source not in marked and start < end:
            pointed.setdefault((start, end), []).append(source)
    credible = _credible(answer, notes) if pointed else ()
    for span, sources in pointed.items():
        citations.append(_citation(answer, span if span in credible and _is_sentence(answer, *span) else None, sources))
    return citations


def _credible(text: str, notes: Sequence[Note]) -> set[tuple[int, int]]:
    """The annotations' spans that lie in the text. None do if they overlap so much that copying them would be slow."""
    spans = {(start, end) for _, start, end in notes if 0 <= start < end <= len(text)}
    return spans if sum(end - start for start, end in spans) <= _MOST_OVERLAP * len(text) else set()


def _citation(answer: str, span: tuple[int, int] | None, sources: list[int]) -> Citation:
    return (*span, answer[span[0] : span[1]], "inferred", sources) if span else unplaced(sources)


def _groups(answer: str, pages: Mapping[str, int], notes: Sequence[Note], numbered: int) -> Iterator[_Group]:
    noted: dict[tuple[int, int], list[int]] = {}
    for source, start, end in notes:
        noted.setdefault((start, end), []).append(source)
    group = None
    for token in _TOKEN.finditer(answer):
        url = token["url"] or token["bare"]
        if url:
            index = pages.get(page_key(url))
            sources = [] if index is None else [index]
        elif (token["numbers"] or token["mark"]) and token.span() in noted:
            sources = list(noted[token.span()])
        elif token["numbers"] and numbered:
            numbers = map(int, re.findall(r"\d+", token["numbers"]))
            # A number past the list names no source, even where other pages follow the list.
            sources = [number - 1 if number <= numbered else -1 for number in numbers]
        elif token["mark"]:
            sources = []
        else:
            continue
        between = _AFTER_EMPTY_MARK if group and not group.sources and group.label is None else _BETWEEN
        if group and between.fullmatch(answer, group.end, token.start()):
            group.sources.extend(sources)
            group = group._replace(end=token.end())
            continue
        if group:
            yield group
        label = (token["label"] or "") if url else None
        group = _Group(*token.span(), sources, None if label and _NUMBER_LABEL.fullmatch(label) else label)
    if group:
        yield group


def _backed(answer: str, floor: int, group: _Group) -> tuple[int, int] | None:
    """The claim that ends at the group, and starts no earlier than `floor`."""
    intro = _INTRO.search(answer, max(floor, group.start - 24), group.start)
    assert intro is not None
    before = answer[floor : intro.start()].rstrip(" \t|")
    if group.label is not None and not intro[0] and not _is_aside(answer, before[-40:], group):
        return None
    if before.endswith("\n"):
        # On a line of its own, a marker belongs to the line just above. With other words, it lists sources.
        if intro["word"] or not _AT_END.match(answer, group.end):
            return None
        before = before[:-1].rstrip(" \t\r")
        if not _ENDED.search(before[-12:]):
            return None
    end = floor + len(before.rstrip(" \t,;，、–—"))
    start = _sentence_start(answer, floor, end)
    if not _WORD.search(answer, start, end) or _ORDINAL.fullmatch(answer[start:end] + " "):
        return None
    return None if _INTRO.fullmatch(answer, start, end) else (start, end)


def _is_aside(answer: str, before: str, group: _Group) -> bool:
    """Whether a link without brackets stands beside its sentence, rather than being words of it."""
    ended = _ENDED.search(before)
    if not ended and _DANGLING.search(before):
        return False
    if _AT_END.match(answer, group.end):
        return True
    if not _NAME_LABEL.fullmatch(group.label or ""):
        return False
    if not ended:
        return len(before.rpartition("\n")[2].split()) >= 3
    goes_on = _GOES_ON.match(answer, group.end)
    return not goes_on or (goes_on["letter"] or "").isupper()


def _sentence_start(answer: str, floor: int, end: int) -> int:
    start = max(floor, answer.rfind("\n", floor, end))
    start = max((opening for opening, _ in sentences(answer, start, end)), default=start)
    lead = _LEAD.match(answer, start, end)
    assert lead is not None
    ordinal = _ORDINAL.match(answer, lead.end(), end)
    return (ordinal or lead).end()


def _is_sentence(answer: str, start: int, end: int) -> bool:
    """Some gateways point at the claim itself. With no text to check, only whole sentences are believed."""
    text = answer[start:end]
    if not _WORD.search(text) or "](" in text or "://" in text:
        return False
    lead = answer[max(start - 12, 0) : start]
    opens = not lead or _ENDED.search(lead) or lead.rstrip(" -*").endswith("\n")
    return bool(opens and (_ENDED.search(text[-12:]) or _AT_END.match(answer, end)))
