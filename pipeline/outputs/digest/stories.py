"""A story is the new claims about one event. Only its headline is the reader's; the rest is the answers' own text."""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple

from pipeline.core.text import one_line
from pipeline.outputs.digest.answer import Side
from pipeline.outputs.digest.blocks import Claim
from pipeline.outputs.digest.topics import Answer, Question
from pipeline.readings.nearest import terms

# A top story shows about this many sentences of each night, so that five stories are a short read.
_CLAIMS_SHOWN = 3
_NOT_WORD = re.compile(r"[\W_]+")


def anchor_of(story_id: str) -> str:
    """The same on every night, so that a later page can link to where the story began."""
    return "s" + hashlib.sha256(story_id.encode()).hexdigest()[:8]


class Telling(NamedTuple):
    """What one answer says about a story."""

    day: date
    question: Question
    answer: Answer
    claims: list[Claim]


class Excerpt(NamedTuple):
    day: date
    answer: Answer
    side: Side


@dataclass(eq=False)
class Story:
    """In a run that was not ranked, each topic's news is one story, with no `story_id` and no headline."""

    story_id: str | None
    headline: str
    first_seen: date
    publishers: int = 0
    tellings: list[Telling] = field(default_factory=list)
    also_under: list[Question] = field(default_factory=list)
    """Topics in which the story is folded, because it is told under another."""
    domains: set[str] = field(default_factory=set)
    """Of its claims, folded ones included. A roll-up joins these, so that no publisher is counted twice."""

    @property
    def anchor(self) -> str:
        """Of the story's first claim, under its topic."""
        return anchor_of(self.story_id) if self.story_id else self.tellings[0].question.anchor

    @property
    def questions(self) -> list[Question]:
        return list(dict.fromkeys([*(telling.question for telling in self.tellings), *self.also_under]))

    @cached_property
    def _best(self) -> list[Telling]:
        """For each night and topic, the answer with the most cited claims: several models would say the same thing."""
        best: dict[tuple[date, Question], Telling] = {}
        any_cited = self.story_id and any(claim.sources for telling in self.tellings for claim in telling.claims)
        for telling in self.tellings:
            claims = [claim for claim in telling.claims if claim.sources or not any_cited]
            rival = best.get((telling.day, telling.question))
            if len(claims) > (len(rival.claims) if rival else 0):
                best[telling.day, telling.question] = telling._replace(claims=claims)
        return list(best.values())

    @cached_property
    def _shown(self) -> list[Telling]:
        if not self.story_id:
            return self._best
        shown, room = [], dict.fromkeys((telling.day for telling in self._best), _CLAIMS_SHOWN)
        for telling in self._best:
            if claims := self._passage(telling, room[telling.day]):
                shown.append(telling._replace(claims=claims))
                room[telling.day] -= len(claims)
        return shown

    def _passage(self, telling: Telling, length: int) -> list[Claim]:
        """It starts at the claim that is nearest to the headline, because an answer may open with an aside."""
        claims, wanted = telling.claims, set(terms(self.headline))
        if len(claims) <= length:
            return claims
        shared = [len(wanted.intersection(terms(telling.answer.excerpts.words(claim)))) for claim in claims]
        start = min(shared.index(max(shared)), len(claims) - length)
        return claims[start : start + length]

    @cached_property
    def excerpts(self) -> list[Excerpt]:
        return [Excerpt(day, answer, answer.excerpts.of(claims)) for day, _, answer, claims in self._shown]

    @property
    def claims_left_out(self) -> int:
        return sum(len(each.claims) for each in self._best) - sum(len(each.claims) for each in self._shown)

    @cached_property
    def has_headline(self) -> bool:
        """False where the headline is only the words of a claim that is shown, which would then stand twice."""
        headline = _NOT_WORD.sub("", self.headline)
        for _, _, answer, claims in self._shown[:1]:
            words = _NOT_WORD.sub("", answer.excerpts.words(claims[0]))
            if words == headline or (self.headline.endswith("…") and words.startswith(headline)):
                return False
        return bool(headline)

    @property
    def heading(self) -> str:
        """For formats that number their stories, and so need a line to number: the headline, or else the topic."""
        return self.headline if self.has_headline else one_line(self.tellings[0].question.text, 160)
