"""A claim repeats an earlier one only if its words, its context and the time that it speaks of all match."""

from datetime import date
from typing import NamedTuple

from pipeline.grounding.markup import plain, split_label
from pipeline.grounding.novelty.context import governs
from pipeline.grounding.novelty.forms import rewords
from pipeline.grounding.novelty.tokens import fingerprint
from pipeline.grounding.novelty.when import same_time


class _Seen(NamedTuple):
    first_seen: date
    seen: date
    text: str
    context: str


class History:
    """One question's claims of the days before. The caller chooses the days."""

    def __init__(self) -> None:
        self._candidates: dict[frozenset[str], list[_Seen]] = {}
        self._keys: dict[str, set[frozenset[str]]] = {}

    def add(self, text: str, context: str, seen: date, first_seen: date) -> None:
        """Record a claim of the run of `seen`, which was itself first seen on `first_seen`."""
        for key in self._keys_of(text):
            self._candidates.setdefault(key, []).append(_Seen(first_seen, seen, text, context))

    def first_seen(self, text: str, context: str, today: date) -> date | None:
        """The earliest `first_seen` of the claims that this one repeats, or None if it is new."""
        candidates = {seen for key in self._keys_of(text) for seen in self._candidates.get(key, ())}
        if not candidates:
            return None
        wording = plain(f"{context}\n{text}")
        for earlier in sorted(candidates):
            if _repeats(text, context, earlier) and same_time(wording, earlier.seen, today):
                return earlier.first_seen
        return None

    def _keys_of(self, text: str) -> set[frozenset[str]]:
        """With and without its label, since the words before a colon may belong to the sentence."""
        if text not in self._keys:
            self._keys[text] = {fingerprint(plain(part)) for part in {text, split_label(text)[1]}}
        return self._keys[text]


def _repeats(text: str, context: str, earlier: _Seen) -> bool:
    if (text, context) == (earlier.text, earlier.context):
        return True
    now, then = _lines(text, context), _lines(earlier.text, earlier.context)
    if len(now) == len(then) and all(map(rewords, now, then)):
        return True
    return context == earlier.context and rewords(plain(text), plain(earlier.text))


def _lines(text: str, context: str) -> list[str]:
    """The claim and its context as plain lines, without the labels that change nothing."""
    lines = []
    for line in (text, *context.splitlines()):
        label, rest = split_label(line)
        statement = plain(rest)
        lines += [statement, plain(label)] if label and governs(label, statement) else [statement]
    return lines
