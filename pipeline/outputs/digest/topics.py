"""A topic is a question with its answers, and what a reader must be told about each."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import groupby

from pipeline.outputs.digest.answer import Body
from pipeline.outputs.digest.blocks import Aside, Claim
from pipeline.outputs.digest.excerpts import Excerpts


@dataclass(eq=False)
class Answer:
    item_id: str
    engine: str
    status: str
    body: Body | None
    """None if there is no text to show."""
    retrieved_on: date
    searched: bool = False
    truncated: bool = False
    error_kind: str | None = None
    suggestions: str | None = None
    unread: bool = False
    """It has new claims, and no reader compared them with earlier news."""
    period: str = ""
    """A sentence, if the answer searched for the news of several days."""
    caught_up: bool = False
    """It did not search, and the next night's window reaches back over its own."""
    label: str = ""
    """What tells it from the other answers to its question."""

    @cached_property
    def excerpts(self) -> Excerpts:
        assert self.body
        return Excerpts(self.body)

    @property
    def found_nothing(self) -> bool:
        """The model searched and says that nothing is new, which leaves it nothing to cite."""
        return bool(self.body and self.body.no_news and self.searched and self.status == "ungrounded")

    @cached_property
    def asides(self) -> list[Aside]:
        return list(dict.fromkeys(claim.aside for claim in (self.body.folded if self.body else ()) if claim.aside))

    @property
    def told_tonight(self) -> bool:
        """Some of its news is folded because this digest tells it in another place."""
        return any(aside.kind in ("elsewhere", "here") for aside in self.asides)

    @property
    def nothing_new(self) -> bool:
        if self.body and self.body.no_news:
            return self.found_nothing or self.status == "grounded"
        return bool(self.body and not self.body.new.blocks and not self.told_tonight)

    @property
    def notes(self) -> list[str]:
        """What a reader must be warned of, as keys of `Words`."""
        notes = [] if self.status == "grounded" or self.found_nothing else [self.status]
        if notes == ["ungrounded"] and self.body and self.body.no_news:
            notes = ["unsearched"]
        return notes + ["truncated"] * self.truncated

    @property
    def repeats(self) -> list[Claim]:
        folded = self.body.folded if self.body else ()
        return [claim for claim in folded if claim.aside and claim.aside.kind != "filler"]


@dataclass(eq=False)
class Question:
    text: str
    anchor: str
    answers: list[Answer] = field(default_factory=list)

    @property
    def columns(self) -> list[list[Answer]]:
        """The answers of each engine."""
        return [list(answers) for _, answers in groupby(self.answers, lambda answer: answer.engine)]

    @property
    def nothing_new(self) -> bool:
        return bool(self.answers) and all(answer.nothing_new for answer in self.answers)

    @property
    def has_text(self) -> bool:
        return any(answer.body and answer.body.new.blocks and not answer.nothing_new for answer in self.answers)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for answer in self.answers for note in answer.notes))

    @cached_property
    def covered(self) -> list[Aside]:
        """One link to each other topic under which a story of this one is told."""
        asides = [aside for answer in self.answers for aside in answer.asides if aside.kind == "elsewhere"]
        return list({aside.topic: aside for aside in reversed(asides)}.values())[::-1]


def count_stories(answers: Iterable[list[Claim]]) -> int:
    """How many stories these claims of one question's answers tell.

    Where claims have no story, the answer with the most of them counts alone, so that three models do not treble it.
    """
    stories: set[str] = set()
    loose = 0
    for claims in answers:
        stories.update(claim.story_id for claim in claims if claim.story_id)
        loose = max(loose, sum(not claim.story_id for claim in claims))
    return len(stories) + loose
