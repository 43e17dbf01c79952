"""Deciding a night: `judge` says which claims are news, `rank` joins them into stories, and both are saved together."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import date
from itertools import chain

import msgspec
from msgspec import Struct

from pipeline.core.readings import Story
from pipeline.core.text import one_line, printable
from pipeline.grounding.markup import plain
from pipeline.readings.backing import figures_stand_in
from pipeline.readings.told import WITH_CLAIMS, Origin, fingerprint, new_story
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
    """A wording of tonight, with its copies and the claims that are folded under it."""

    origin: Origin
    """The story that `judge` put it in."""
    lead: str | None = None
    """Its text, or None if it repeats an earlier night."""
    cited: bool = False
    count: int = 0
    domains: set[str] = field(default_factory=set)
    texts: dict[str, None] = field(default_factory=dict)


@dataclass(slots=True)
class _Ranked:
    origin: Origin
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
            if claim.story_id and (origin := joined.get(claim.goes_with)):
                claim.story_id = origin.story_id
                if claim.verdict == "update":
                    claim.first_seen = origin.first_seen
        book.save_marks(answer.position, answer.attempt, claims)
    book.save_stories(stories)
    book.ledger.put(_DECIDED, state)


def _stories(book: Book) -> tuple[list[Story], dict[str, Origin]]:
    """The night's stories, and the story of each draft that is in one."""
    reading = next(book.stored("rank"), None)
    if reading is None or reading.reply is None:
        return [], {}
    drafts = _drafts(book)
    news = {words for words, draft in drafts.items() if draft.lead}
    offered = msgspec.json.decode(reading.notes, type=dict[int, str])
    ranked: dict[str, _Ranked] = {}
    joined: dict[str, Origin] = {}
    for group in msgspec.json.decode(reading.reply, type=Reply).stories:
        named = dict.fromkeys(offered[number] for number in group.claims if number in offered)
        if own := {words: drafts[words] for words in named if words in news and words not in joined}:
            origin = _origin(book.run.job, book.run.run_date, own, ranked)
            # If a claim has gone since the reading, the headline may tell what the page no longer does.
            headline = group.headline if news.issuperset(named) else ""
            ranked[origin.story_id] = _Ranked(origin, headline, list(own.values()))
            joined |= dict.fromkeys(own, origin)
    # Whatever the reader left out stays in the story that `judge` gave it. News comes first, since it may start one.
    left = (words for words in drafts if words not in joined)
    for words in sorted(left, key=lambda words: (words not in news, -len(drafts[words].domains))):
        draft = drafts[words]
        if draft.lead or draft.origin.story_id in ranked:
            story = ranked.setdefault(draft.origin.story_id, _Ranked(draft.origin, "", []))
            story.drafts.append(draft)
            joined[words] = story.origin

    stories = []
    # What has no source never goes above what has one.
    for rank, story in enumerate(sorted(ranked.values(), key=lambda each: not any(d.cited for d in each.drafts)), 1):
        count = sum(draft.count for draft in story.drafts)
        domains = {domain for draft in story.drafts for domain in draft.domains}
        stories.append(
            Story(story.origin.story_id, rank, _headline(story), story.origin.first_seen, count, len(domains))
        )
    return stories, joined


def _origin(job: str, today: date, group: dict[str, _Draft], taken: Container[str]) -> Origin:
    """A group carries on the earlier story that most of its updates belong to.

    `judge` links one sentence at a time, and a summary links unrelated events, so it is `rank` that says what one story
    is. If it parts an earlier story in two, the more important part keeps the id.
    """
    earlier = Counter(draft.origin for draft in group.values() if draft.origin.first_seen < today)
    for origin, _ in earlier.most_common():
        if origin.story_id not in taken:
            return origin
    since = min((origin.first_seen for origin in earlier), default=today)
    return Origin(new_story(job, today, next(iter(group))).story_id, since)


def _drafts(book: Book) -> dict[str, _Draft]:
    """By the `goes_with` of their claims."""
    drafts: dict[str, _Draft] = {}
    for _, claims in judged(book):
        for claim in claims:
            if not claim.story_id:
                continue
            draft = drafts.setdefault(claim.goes_with, _Draft(Origin(claim.story_id, claim.first_seen)))
            draft.count += 1
            draft.domains.update(claim.domains)
            draft.texts[claim.text] = None
            if claim.novelty == "new" and (not draft.lead or claim.cited > draft.cited):
                draft.lead, draft.cited = claim.text, claim.cited
    return drafts


def _headline(story: _Ranked) -> str:
    """The reader's, if it is one plain line whose figures stand in the story's claims. Otherwise the first claim."""
    headline = " ".join(printable(plain(story.headline)).split())
    is_plain = 0 < len(headline) <= _LONGEST_HEADLINE and not _MARKUP.search(story.headline)
    if is_plain and figures_stand_in(headline, [plain(text) for draft in story.drafts for text in draft.texts]):
        return headline
    first = max(story.drafts, key=lambda draft: draft.cited)
    return one_line(printable(plain(first.lead or "")), _LONGEST_HEADLINE)
