"""The checks on a `judge` reading. Hiding news is far worse than showing a repeat, so whatever fails one is shown."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Literal, NamedTuple, get_args

import msgspec
from msgspec import Struct

from pipeline.grounding.claims import says_nothing_new
from pipeline.grounding.markup import plain
from pipeline.readings.backing import figures_stand_in
from pipeline.readings.told import Origin, Told, marked_answers, new_story
from pipeline.store.book import Answer, Book

Verdict = Literal["new", "update", "repeat", "filler"]
VERDICTS = list(get_args(Verdict))


class Said(Struct):
    id: int
    verdict: Verdict
    earlier: list[int] | None = None


class Reply(Struct):
    claims: list[Said]


class Notes(Struct):
    """What the ids of a reading stand for. A claim of tonight is named by its words, because its answer may go."""

    earlier: dict[int, Origin | str]
    today: dict[int, str]


class _Offered(Struct):
    id: int
    text: str


class _Asked(Struct):
    earlier: list[_Offered]


class _Named(NamedTuple):
    """An earlier claim that the reader named."""

    text: str
    source: Origin | str


class _Shown(NamedTuple):
    """A claim of tonight that a later one may be folded under."""

    origin: Origin
    position: int
    question_id: str
    has_source: bool
    goes_with: str


def judged(book: Book) -> Iterator[tuple[Answer, list[Told]]]:
    """The night's marks as far as `judge` decides them: `rank` has yet to group the new claims."""
    night = _Night(book.run.job, book.run.run_date)
    for answer, claims in marked_answers(book):
        said = _said(book, answer)
        for claim in claims:
            verdict, origin = night.decide(answer, claim, *(said or {}).get(claim.words, ("new", ())))
            claim.novelty = "repeat" if verdict == "repeat" else "new"
            claim.verdict = None if said is None else verdict
            claim.story_id = origin.story_id if origin else None
            claim.first_seen = origin.first_seen if origin else book.run.run_date
        yield answer, claims


def _said(book: Book, answer: Answer) -> dict[str, tuple[Verdict, Sequence[_Named]]] | None:
    """The reader's word on each claim, without the ids that it was not offered. None if the answer was not read."""
    reading = book.reading("judge", answer)
    if reading is None or reading.reply is None:
        return None
    notes = msgspec.json.decode(reading.notes, type=Notes)
    texts = {each.id: each.text for each in msgspec.json.decode(reading.prompt, type=_Asked).earlier}
    said: dict[str, tuple[Verdict, Sequence[_Named]]] = {}
    for each in msgspec.json.decode(reading.reply, type=Reply).claims:
        if each.id in notes.today:
            named = [_Named(texts[n], notes.earlier[n]) for n in dict.fromkeys(each.earlier or ()) if n in texts]
            said.setdefault(notes.today[each.id], (each.verdict, named))
    return said


class _Night:
    """Decides claims in order. One is only ever folded under a claim that was decided before it, and is still there."""

    def __init__(self, job: str, today: date) -> None:
        self._job = job
        self._today = today
        self._shown: dict[str, _Shown] = {}

    def decide(
        self, answer: Answer, claim: Told, verdict: Verdict, named: Sequence[_Named]
    ) -> tuple[Verdict, Origin | None]:
        if says_nothing_new(claim.text):
            return "new", None
        twin = self._shown.get(claim.words)
        claim.goes_with = claim.words
        # Another model's answer to the same question is shown whole, and only shares the story.
        told_here = twin and (twin.position == answer.position or twin.question_id != answer.question_id)
        if claim.before:
            verdict, origin = "repeat", claim.before
        elif twin and told_here and (twin.has_source or not claim.cited):
            verdict, origin = "repeat", twin.origin
            claim.goes_with = twin.goes_with
        elif verdict == "filler" and not claim.cited and figures_stand_in(plain(claim.text), ()):
            return "filler", None
        else:
            found, goes_with, covering = self._still_there(claim, named if verdict in ("repeat", "update") else ())
            if found and verdict == "repeat" and covering and figures_stand_in(plain(claim.text), covering):
                origin, claim.goes_with = found, goes_with
            else:
                origin = twin.origin if twin else found or new_story(self._job, self._today, claim.words)
                verdict = "update" if origin.first_seen < self._today else "new"
        has_source = claim.cited or (verdict == "repeat" and origin.first_seen < self._today)
        if not twin or has_source > twin.has_source:
            self._shown[claim.words] = _Shown(origin, answer.position, answer.question_id, has_source, claim.goes_with)
        return verdict, origin

    def _still_there(self, claim: Told, named: Sequence[_Named]) -> tuple[Origin | None, str, list[str]]:
        """The first named claim's story and `goes_with`, and the texts that this one may be folded under."""
        origins, covering = [], []
        for text, source in named:
            if isinstance(source, Origin):
                origins.append((source, claim.words))
                covering.append(text)
            elif shown := self._shown.get(source):
                origins.append((shown.origin, shown.goes_with))
                # Folding a cited claim under an uncited one would take the only source off the page.
                if shown.has_source or not claim.cited:
                    covering.append(text)
        origin, goes_with = origins[0] if origins else (None, claim.words)
        return origin, goes_with, covering
