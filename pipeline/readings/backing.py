"""Whether a text's figures stand in other texts. Every fold and headline must pass this, whatever the reader says."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pipeline.grounding.figures import dates_in, figures_in

_ORDINALS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh")
_DIGITS = {word: str(number) for words in (_ORDINALS, "二三四五六七八九十") for number, word in enumerate(words, 2)}
_DIGITS["两"] = "2"
# Counts that are no quantities to `figures_in`, yet are often all that changes: "a third day", 造成五人死亡.
# Chinese numerals are also parts of names and idioms, so they count only before a word for what is counted.
_IN_WORDS = re.compile(
    rf"\b(?<!per )(?:{'|'.join(_ORDINALS)})\b(?!-party)"
    r"|[二两三四五六七八九十][一二三四五六七八九十百千万亿]{0,12}(?=[人名个家次起项年月天岁倍元架艘例])"
)
_CURRENCIES = frozenset("$€£¥₹₩₽")


class _Figures(NamedTuple):
    numbers: frozenset[str]
    dates: frozenset[str]


def figures_stand_in(text: str, others: Sequence[str]) -> bool:
    """Whether every figure and date of a plain text is in one of the others, in any spelling."""
    # Texts that spell their currency out have no sign, so only another sign shows that an amount has changed.
    if (signs := _CURRENCIES.intersection("".join(others))) and _CURRENCIES.intersection(text) - signs:
        return False
    numbers, dates = _figures(text)
    for other in others:
        if not (numbers or dates):
            break
        known = _figures(other)
        numbers -= known.numbers | {day[:4] for day in known.dates}
        dates = frozenset(day for day in dates if not any(_gives(each, day) for each in known.dates))
    return not (numbers or dates)


def _gives(known: str, day: str) -> bool:
    """`2026-07-14` also gives `2026-07` and `--07-14`. News often leaves out the year, so `--07-14` gives it back."""
    return known.startswith(day) or (known[-6:] == day[-6:] and "--" in (known[:2], day[:2]))


@lru_cache(maxsize=1 << 14)
def _figures(text: str) -> _Figures:
    in_words = {_DIGITS.get(word, word) for word in _IN_WORDS.findall(text.lower())}
    return _Figures(frozenset(figures_in(text) | in_words), frozenset(dates_in(text)))
