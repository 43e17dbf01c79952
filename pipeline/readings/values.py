"""A reader's value in the one form in which its type is stored. A value that is not of that type has no such form."""

import re
from datetime import date
from decimal import Decimal

from pipeline.core.settings import Wanted
from pipeline.core.text import printable
from pipeline.grounding.figures import digits_of
from pipeline.grounding.notation import Notation, notation_of, scale_words
from pipeline.grounding.passage import Passage

_BOOLEANS = {"true": "true", "yes": "true", "false": "false", "no": "false"}
_NO_VALUE = re.compile(
    r"\W*(?:unknown|n/a|null|not (?:found|stated|specified|mentioned|available|provided))?\W*", re.IGNORECASE
)
_ISO_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:T[\d:.+Z-]+)?)?)?", re.ASCII)
# Exports hold integers in 64 bits.
_LARGEST = {"integer": 2**63, "number": 10**30}
# "Dollars per thousand searches" and "cases in a million" are not counted in thousands or millions.
_DIVISOR = re.compile(r"(?:\b(?:per|pro|par|por|je|a|one|each|every) |/ ?|每)\w+")
_UNIT = re.compile(r"(?<!\d )(?<![\d.,])(?:(?<![^\W\d_])[^\W\d_]{2,}|[$€£][kmb]\b)")
_SHORT_UNITS = {"k": 3, "m": 6, "b": 9}
_EASTERN_UNITS = {"万亿": 12, "百万": 6, "亿": 8, "億": 8, "万": 4, "萬": 4}


def canonical(value: object, wanted: Wanted, notation: Notation) -> str | None:
    """`-12400`, `0.25`, `true`, `2026-07-14`, `2026-07`, `2026`, a choice as the job spells it, or one line of text."""
    if isinstance(value, bool):
        return str(value).lower() if wanted.type == "boolean" else None
    if isinstance(value, int | float):
        number = Decimal(repr(value))
        if wanted.type in _LARGEST:
            return _number(number, wanted)
        value = digits_of(number)
    if not isinstance(value, str):
        return None
    text = printable(" ".join(value.split()))
    if wanted.choices:
        return _choice(text, wanted)
    if wanted.type == "boolean":
        return _BOOLEANS.get(text.lower())
    if wanted.type == "date":
        return _date(Passage(text, notation))
    if wanted.type in _LARGEST:
        return _number(_only_figure(Passage(text, notation)), wanted)
    return None if _NO_VALUE.fullmatch(text) and not re.search(r"[$€£¥★]", text) else text


def _number(number: Decimal | None, wanted: Wanted) -> str | None:
    if number is None or not abs(number) < _LARGEST[wanted.type] or (wanted.type == "integer" and number % 1):
        return None
    return digits_of(number)


def _only_figure(value: Passage) -> Decimal | None:
    """A server that ignores the schema may send `"$2.5 billion"`, which is clear, or `"about 50"`, which is not."""
    for figure in value.figures[:1]:
        if not (value.text[: figure.start] + value.text[figure.end :]).strip("$€£¥% "):
            return figure.value
    return None


def _date(value: Passage) -> str | None:
    whole = (str(each) for each in value.dates if each.month and each.end - each.start == len(value.text))
    found = _ISO_DATE.fullmatch(next(whole, value.text))
    if not found:
        return None
    try:
        date(*(int(part or 1) for part in found.groups()))
    except ValueError:
        return None
    return "-".join(filter(None, found.groups()))


def _choice(text: str, wanted: Wanted) -> str | None:
    if text in wanted.choices:
        return text
    # Only case and spacing may differ, since the choices can be as close as "A" and "A-".
    return next((choice for choice in wanted.choices if choice.casefold().split() == text.casefold().split()), None)


def unit_power(name: str, wanted: Wanted) -> int:
    """6 for a figure that the job wants "in millions", 9 for `revenue_bn`, and 0 if it names no such unit."""
    text = f"{name.replace('_', ' ')} {wanted.about or ''}".lower()
    words = scale_words(notation_of(text).language)
    for word in _UNIT.findall(_DIVISOR.sub("", text)):
        short = _SHORT_UNITS.get(word[1:]) if word[0] in "$€£" else None
        eastern = next((power for sign, power in _EASTERN_UNITS.items() if sign in word), None)
        if power := words.get(word) or words.get(word.removesuffix("s")) or short or eastern:
            return power
    return 0


def stands(value: str, wanted: Wanted, claim: Passage, power: int = 0) -> bool:
    """Whether a canonical value stands in the claim. A yes or no never does: it is always read from other words."""
    if wanted.type == "boolean":
        return False
    if wanted.type in _LARGEST:
        return claim.has_number(Decimal(value), power)
    return claim.has_date(value) if wanted.type == "date" else claim.has_text(value)
