"""Finding the texts that share the most rare words with another. It needs no model, and works in any script."""

import math
import re
from array import array
from collections import defaultdict

_CJK = "\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
# A figure, or the first five letters of a word, so that "approves" meets "approval".
_WORD = re.compile(rf"(\d+(?:[.,]\d+)*|[^\W\d_{_CJK}]{{2,5}})[^\W\d_{_CJK}]*")
# The same for ASCII text, in half the time.
_ASCII_WORD = re.compile(r"([a-z]{2,5}|[0-9]+(?:[.,][0-9]+)*)[a-z]*")
_PAIR = re.compile(rf"(?=([{_CJK}]{{2}}))")
# A search starts from its rarest words and stops after this many matches, so its time does not grow with the index.
_MOST_MATCHES = 400


def terms(text: str) -> list[str]:
    """The distinct words of a plain text. Scripts that leave out spaces give each pair of characters."""
    text = text.lower()
    return list(
        dict.fromkeys(_ASCII_WORD.findall(text) if text.isascii() else _WORD.findall(text) + _PAIR.findall(text))
    )


class Index:
    """Texts are numbered from 0, in the order in which they are added."""

    def __init__(self) -> None:
        self._holders: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self._weights = array("f")

    def add(self, text: str) -> None:
        number, words = len(self._weights), terms(text)
        for word in words:
            self._holders[word].append(number)
        # A long text shares words with many others by chance, so each of its words counts for less.
        self._weights.append((len(words) + 10) ** -0.5)

    def nearest(self, text: str) -> list[int]:
        """The texts that share a word with this one, the nearest first."""
        scores: dict[int, float] = {}
        room = _MOST_MATCHES
        weights, score_of = self._weights, scores.get
        for holders in sorted(filter(None, map(self._holders.get, terms(text))), key=len):
            rarity = math.log(1 + len(weights) / len(holders))
            for number in holders[-room:]:
                scores[number] = score_of(number, 0) + rarity * weights[number]
            room -= len(holders)
            if room <= 0:
                break
        return sorted(scores, key=scores.__getitem__, reverse=True)
