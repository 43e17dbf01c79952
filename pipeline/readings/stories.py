"""Deciding a night: `judge` says which claims are news, `rank` joins them into stories, and both are saved together."""

import re
from dataclasses import dataclass, field
from itertools import chain

import msgspec
from msgspec import Struct

from pipeline.core.readings import Story
from pipeline.core.text import one_line, printable
from pipeline.grounding.markup import plain
from pipeline.readings.backing import figures_stand_in
from pipeline.readings.told import WITH_CLAIMS, Origin, fingerprint
from pipeline.readings.verdicts import judged
from pipeline.store.book import Book

# The key under which the ledger says what was last decided.
_DECIDED = "stories_of"
_LONGEST_HEADLINE = 300
# Links, tags, and whatever looks like a citation's number. Powers such as m² and 10³ do not.
_MARKUP = re.compile(r"://|www\.|\]\(|<[\w/!]|[［〔⟦]\s*\d|(?<![\d¹²³⁰⁴-⁹])(?<![\d\sck]m)[¹²³⁰⁴-⁹]")


class Group(Struct):
    headline: str
    claims: list[int]


class Reply(Struct):
    stories: list[Group]


@dataclass(slots=True)
class _Draft:
    """The claims of tonight that share a story, repeats included."""

    origin: Origin
    lead: str | None = None
    """The first new claim, or the first new one that is cited. None if all are repeats."""
    cited: bool = False
    count: int = 0
    domains: set[str] = field(default_factory=set)
    texts: dict[str, None] = field(default_factory=dict)


@dataclass(slots=True)
class _Ranked:
    headline: str
    drafts: list[_Draft]


def forget(book: Book) -> None:
    """Has the night decided again, as it must be once an answer has new marks."""
    book.ledger.put(_DECIDED, None)


def decide(book: Book) -> None:
    """Saves the night's marks and stories, unless the answers and readings are those that were last decided."""
    readings = [(each.id, each.status) for each in chain(book.stored("judge"), book.stored("rank"))]
    answers = [(each.position, each.attempt) for each in book.answers(WITH_CLAIMS)]
    state = fingerprint(readings, answers)
    unused = False
    for reading in chain(book.stored("judge", only_unused=True), book.stored("rank", only_unused=True)):
        book.use(reading)
        unused = True
    if not unused and book.ledger.get(_DECIDED) == state:
        return
    stories, joined = _stories(book)
    for answer, claims in judged(book):
        for claim in claims:
            if origin := joined.get(claim.story_id):
                claim.story_id = origin.story_id
                if claim.verdict == "update":
                    claim.first_seen = origin.first_seen
        book.save_marks(answer.position, answer.attempt, claims)
    book.save_stories(stories)
    book.ledger.put(_DECIDED, state)


def _stories(book: Book) -> tuple[list[Story], dict[str | None, Origin]]:
    """The night's stories, and for each story id that `judge` gave, the story that it has become part of."""
    reading = next(book.stored("rank"), None)
    if reading is None or reading.reply is None:
        return [], {}
    drafts, news = _drafts(book)
    offered = msgspec.json.decode(reading.notes, type=dict[int, str])
    ranked: list[_Ranked] = []
    place: dict[str, _Ranked] = {}
    for group in msgspec.json.decode(reading.reply, type=Reply).stories:
        named = [offered[number] for number in group.claims if number in offered]
        ids = list(dict.fromkeys(news[words] for words in named if words in news))
        if not ids:
            continue
        # A group that leads with a story which has its place already is more of that story.
        if not (story := place.get(ids[0])):
            # If a claim has gone since the reading, the headline may tell what the page no longer does.
            ranked.append(story := _Ranked(group.headline if all(words in news for words in named) else "", []))
        story.drafts += [drafts[each] for each in ids if each not in place]
        place.update({each: story for each in ids if each not in place})
    left = (draft for each, draft in drafts.items() if draft.lead and each not in place)
    ranked += [_Ranked("", [draft]) for draft in sorted(left, key=lambda draft: -len(draft.domains))]
    # What has no source never goes above what has one.
    ranked.sort(key=lambda story: not any(draft.cited for draft in story.drafts))

    stories = []
    joined: dict[str | None, Origin] = {}
    for rank, story in enumerate(ranked, 1):
        origin = min((draft.origin for draft in story.drafts), key=lambda origin: origin.first_seen)
        joined.update({draft.origin.story_id: origin for draft in story.drafts})
        count = sum(draft.count for draft in story.drafts)
        domains = {domain for draft in story.drafts for domain in draft.domains}
        stories.append(Story(origin.story_id, rank, _headline(story), origin.first_seen, count, len(domains)))
    return stories, joined


def _drafts(book: Book) -> tuple[dict[str, _Draft], dict[str, str]]:
    """The drafts by their story id, and the story id of each new claim by its words."""
    drafts: dict[str, _Draft] = {}
    news: dict[str, str] = {}
    for _, claims in judged(book):
        for claim in claims:
            if not claim.story_id:
                continue
            draft = drafts.setdefault(claim.story_id, _Draft(Origin(claim.story_id, claim.first_seen)))
            draft.count += 1
            draft.domains.update(claim.domains)
            draft.texts[claim.text] = None
            if claim.novelty == "new":
                news.setdefault(claim.words, claim.story_id)
                if not draft.lead or claim.cited > draft.cited:
                    draft.lead, draft.cited = claim.text, claim.cited
    return drafts, news


def _headline(story: _Ranked) -> str:
    """The reader's, if it is one plain line whose figures stand in the story's claims. Otherwise the first claim."""
    headline = " ".join(printable(plain(story.headline)).split())
    is_plain = 0 < len(headline) <= _LONGEST_HEADLINE and not _MARKUP.search(story.headline)
    if is_plain and figures_stand_in(headline, [plain(text) for draft in story.drafts for text in draft.texts]):
        return headline
    first = max(story.drafts, key=lambda draft: draft.cited)
    return one_line(printable(plain(first.lead or "")), _LONGEST_HEADLINE)
