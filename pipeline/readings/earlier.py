"""Finding what was told before a claim: the same words, which need no reader, or the claims to offer to one."""

from array import array
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Self

from pipeline.grounding.context import needs_question, statement_of, wording
from pipeline.grounding.markup import plain
from pipeline.grounding.times import same_time
from pipeline.readings.history import Past, Searchable
from pipeline.readings.nearest import Index
from pipeline.readings.told import Origin, Told
from pipeline.store.book import Book

# For each claim, this many of the nearest from earlier nights, and from tonight's other questions.
_FROM_THE_WEEK = 5
_FROM_TONIGHT = 2
# The earlier claims of one reading are about this many times as long as the answer, within these bounds in characters.
# Each claim's nearest goes in before any claim's second. On real series, a repeated claim was among the three nearest.
_TIMES_THE_ANSWER = 3
_LEAST_ROOM, _MOST_ROOM = 4000, 16_000


class Earlier:
    """The job's past week, and as many of tonight's answers as have been added. Nothing is read until it is needed."""

    def __init__(self, book: Book) -> None:
        self._book = book
        self._today = book.run.run_date
        # For each indexed claim, its number in the history and the length of its plain text.
        self._numbers, self._sizes = array("I"), array("I")
        # For each indexed claim of tonight, its question. Those of the week come first, and have None.
        self._questions: list[str | None] = []
        self._added: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "history" in vars(self):
            self.history.close()

    @cached_property
    def history(self) -> Searchable:
        return Searchable(self._book.ledger.store, self._book.run)

    @cached_property
    def _asked(self) -> set[str]:
        return self._book.questions()

    @cached_property
    def _index(self) -> Index:
        index = Index()
        for number, text in self.history.distinct():
            index.add(words := plain(text))
            self._sizes.append(len(words))
            self._numbers.append(number)
            self._questions.append(None)
        return index

    def same_words(self, question: str, text: str, context: str) -> Origin | None:
        """The story of an earlier night's claim that has these words and this context, and speaks of the same time."""
        for past in self.history.stating(statement_of(text), question):
            words = wording(text, context)
            if wording(past.text, past.context) != words:
                continue
            # A question that is no longer asked may have been reworded into this one.
            elsewhere = past.question != question and past.question in self._asked
            if same_time(words, past.day, self._today) and not (elsewhere and needs_question(text, context)):
                return self.history.origin(past)
        return None

    def add(self, question: str, claims: Sequence[Told]) -> None:
        """Makes an answer of tonight available to the questions after it."""
        night = self._today.toordinal()
        for claim in claims:
            if claim.words not in self._added and not claim.before:
                self._added.add(claim.words)
                self._index.add(words := plain(claim.text))
                self._sizes.append(len(words))
                past = Past(night, question, claim.text, claim.context, True, night, claim.words)
                self._numbers.append(self.history.add(past))
                self._questions.append(question)

    def offer(self, question: str, claims: Sequence[Told]) -> list[Past]:
        """The earlier claims that these may repeat, oldest first."""
        chosen: set[int] = set()
        room = min(max(_TIMES_THE_ANSWER * sum(len(plain(claim.text)) for claim in claims), _LEAST_ROOM), _MOST_ROOM)
        for place in chain.from_iterable(zip_longest(*(self._nearest(question, claim) for claim in claims))):
            if place is not None and place not in chosen and self._sizes[place] <= room:
                chosen.add(place)
                room -= self._sizes[place]
        return [self.history.claim(self._numbers[place]) for place in sorted(chosen)]

    def _nearest(self, question: str, claim: Told) -> list[int]:
        found = self._index.nearest(plain(claim.text))
        week = islice((each for each in found if self._questions[each] is None), _FROM_THE_WEEK)
        # Most of tonight's claims are about other things, so one is offered only if it is among the nearest of all.
        tonight = (each for each in found[: 2 * _FROM_THE_WEEK] if self._questions[each] not in (None, question))
        return sorted([*week, *islice(tonight, _FROM_TONIGHT)], key=found.index)
