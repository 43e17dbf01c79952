"""How a text's language writes numbers and dates. The words for months and millions come from Babel's Unicode data."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

# Frequent words that only this language of the table uses. English is first, so it wins a tie.
_COMMON_WORDS = {
    "en": "the and with for has it its by that from are which",
    "de": "der das und ist von mit für im wurde hat den rund auf bei",
    "fr": "les est et une du pour dans été sur au avec à",
    "es": "el los las y fue tiene una según más es",
    "pt": "em uma não foi tem são é dos pelo pela ao",
    "it": "della di che è dei nel gli sono alla anche",
    "nl": "het een van werd heeft zijn voor ongeveer",
    "pl": "się jest oraz w z roku przez około",
    "sv": "och är för av att år",
    "tr": "ve bir için olarak ile yılında",
    "id": "yang dan adalah pada dengan sekitar",
    "ru": "и в года году что около с",
    "uk": "і та року році що є з",
}
_LANGUAGE_OF = {word: language for language, words in _COMMON_WORDS.items() for word in words.split()}
# Answers mix English into any language, and words in these scripts cannot be mistaken for another language's.
_ALWAYS = ("ar", "hi", "ru", "uk", "en_IN", "en")
_WORD = re.compile(r"[^\W\d_]+(?:['’.][^\W\d_]+)*")


class Notation(NamedTuple):
    language: str
    thousands: str
    """The marks that group thousands in a figure such as `12,400`, which could also be read as a fraction."""


def notation_of(text: str) -> Notation:
    """Give it a whole answer where there is one: a few words may not show their language, and then count as English."""
    # A capital marks a name, as in "Los Angeles", unless its word starts the text or a sentence.
    sample = re.sub(r"(?:^\W*|[.!?] )\w(?!\w* [A-Z])", lambda start: start[0].lower(), text[:4000])
    votes = Counter(map(_LANGUAGE_OF.get, _WORD.findall(sample)))
    language = max(_COMMON_WORDS, key=votes.__getitem__)
    if language != "es":
        return Notation(language, "," if language == "en" else ".")
    # Spain and Mexico use the two marks in opposite ways, so only a fraction in the text shows which is meant.
    fractions = set(re.findall(r"(?<![\w.,-])\d+([.,])\d\d?(?![.,]?\d)", text))
    return Notation(language, "".join(sorted({".", ","} - fractions)) or ".")


@cache
def scale_words(language: str) -> dict[str, int]:
    """Words such as `million` and `Mrd`, in lower case, with their powers of ten. A German `Billion` is 12."""
    from babel import Locale

    powers = {"bn": 9, "bln": 9, "mn": 6, "mln": 6, "trn": 12, "lakhs": 5, "crores": 7}
    for name in (*_ALWAYS, language):
        formats = Locale.parse(name).compact_decimal_formats
        for patterns in (*formats["short"].values(), *formats["long"].values()):
            for magnitude, each in patterns.items():
                word = " ".join(each.pattern.replace("'.'", "").lstrip("0").lower().split())
                # Single letters are also units, such as metres, so figures.py has stricter rules for them.
                if each.pattern.count("0") == 1 and len(word) > 1:
                    powers[word] = len(magnitude) - 1
    return powers


@cache
def month_words(language: str) -> dict[str, int]:
    """The names and abbreviations of months, in lower case, with their numbers."""
    from babel.dates import get_month_names

    return {
        word.lower().rstrip("."): number
        for name in (*_ALWAYS, language)
        for width in ("abbreviated", "wide")
        for context in ("format", "stand-alone")
        for number, word in get_month_names(width, context, name).items()
    }


def any_of(words: Iterable[str]) -> str:
    """A pattern for these words that tries the longest first."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
