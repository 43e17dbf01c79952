"""The figures in a plain text. Each has one value, however it is spelled, and a part of a figure is not a figure."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

from pipeline.grounding.dates import Dated, find_dates
from pipeline.grounding.notation import Notation, any_of, notation_of, scale_words

_CURRENCY = "$€£¥₹₩₽"
_LETTER = "A-Za-zÀ-ɏЀ-ӿ"
_DIGITS = r"(?:\d{1,3}(?:[ ']\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,:]\d+)*|(?<![\w.])\.\d+)"
_LETTER_POWERS = {"k": 3, "m": 6, "mm": 6, "b": 9, "t": 12, "tn": 12}
_EASTERN_POWERS = {
    sign: power
    for power, signs in {2: "百백", 3: "千천", 4: "万萬만", 8: "亿億억", 12: "兆조"}.items()
    for sign in signs
}
# In 千米 (kilometre), 兆瓦 (megawatt) and 百分点 (percentage point), the sign belongs to the unit.
_EASTERN = r"(?:[万萬만亿億억조백천]|[百千兆](?![米克瓦分]))"
_GROUPED = re.compile(r"[^\D0]\d{0,2}(?:(?P<mark>[., '])\d{3}(?:(?P=mark)\d{3})*|(?:,\d\d)+,\d{3})")
_RANGE = re.compile(r" ?(?:[-–—~]|to|and|or|bis|und|à|et|a|y|e|至|到) ?")
_SPELLED_OUT = ("en", "de", "fr", "es", "pt", "it", "nl")
_MOST_DIGITS = 24


class Figure(NamedTuple):
    start: int
    end: int
    value: Decimal | None
    """None for digits that are no quantity, as in `4.0.6`, `10:30`, `A320` and `1990s`."""
    scaled: bool
    """Whether a word such as `million` is part of it."""


@cache
def _pattern(language: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?=[-–.\d{_CURRENCY}A-Z])(?P<minus>(?<![^\s(\[:=|~为是])(?<!\d )[-–])?"
        rf"(?P<currency>[{_CURRENCY}] ?|\b(?:USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|Rs\.?) ?|FY)?"
        rf"(?P<figure>(?P<eastern>(?:{_DIGITS} ?{_EASTERN}+(?: (?=\d+(?![\d년])[가-힣]))?)+(?:\d+(?![.,]?\d))?)"
        rf"|(?P<digits>{_DIGITS})(?:(?:[ -]?(?P<word>(?i:{any_of(scale_words(language))}))"
        rf"|(?P<letter>(?(currency) ?(?i:mm|tn|[kmbt])|(?:[kKMBT]| [kM](?=[{_CURRENCY}])))))(?![{_LETTER}]))?)"
    )


_IN_A_NAME = re.compile(rf"(?<=[{_LETTER}])|(?<=[A-Z]-)")
_DECADE = re.compile(r"\d{3}0(?:'?s\b|er|年代|년대)")


def find_figures(text: str, notation: Notation) -> list[Figure]:
    """The figures that are written in digits, in order. The text must have single spaces."""
    figures: list[Figure] = []
    for found in _pattern(notation.language).finditer(text):
        power = 0
        if found["eastern"]:
            value = _eastern(found["eastern"], notation)
        else:
            value = _decimal(found["digits"], notation)
            if word := found["word"]:
                power = scale_words(notation.language).get(word.lower(), 0)
            elif letter := found["letter"]:
                power = _LETTER_POWERS[letter.strip().lower()]
        if (not found["currency"] and _IN_A_NAME.match(text, found.start())) or _DECADE.match(text, found.start()):
            value = None
        if value is not None:
            if power and figures:
                figures[-1] = _in_range(figures[-1], text[figures[-1].end : found.start()], value, power)
            value = (-value if found["minus"] else value).scaleb(power)
        start = found.start() if found["minus"] else found.start("figure")
        figures.append(Figure(start, found.end(), value, bool(power or found["eastern"])))
    return figures


def _in_range(low: Figure, between: str, high: Decimal, power: int) -> Figure:
    """In "2 to 3 million", the 2 is millions too."""
    if low.value is not None and not low.scaled and low.value < high and _RANGE.fullmatch(between):
        return low._replace(value=low.value.scaleb(power), scaled=True)
    return low


def _decimal(digits: str, notation: Notation) -> Decimal | None:
    if len(digits) > _MOST_DIGITS:
        return None
    whole, fraction = digits, ""
    if parted := re.fullmatch(r"(.*)([.,])(\d+)", digits):
        before, mark, after = parted.groups()
        groups = _GROUPED.fullmatch(digits) and (mark in before or mark in notation.thousands)
        if not groups and mark not in before:
            whole, fraction = before or "0", f".{after}"
    if whole.isdecimal() or _GROUPED.fullmatch(whole):
        return Decimal(re.sub(r"\D", "", whole) + fraction)
    return None


def _eastern(figure: str, notation: Notation) -> Decimal | None:
    """Chinese, Japanese and Korean figures add up their parts: 1億2500万, or 2千5百万."""
    parts: list[tuple[Decimal, int]] = []
    for token in re.findall(rf"{_DIGITS}|\S", figure):
        if power := _EASTERN_POWERS.get(token):
            # A sign multiplies the last part, and each part before it that has only smaller signs.
            value, _ = parts.pop()
            while parts and parts[-1][1] < power:
                value += parts.pop()[0]
            parts.append((value.scaleb(power), power))
        elif len(figure) <= _MOST_DIGITS and (number := _decimal(token, notation)) is not None:
            parts.append((number, 0))
        else:
            return None
    return sum((value for value, _ in parts), Decimal(0))


def spelled_out(text: str, notation: Notation) -> Iterator[Decimal]:
    """Numbers in words, such as "twenty-five". A lone "one" or "million" is left out: it is seldom an exact count."""
    from text_to_num import find_numbers

    if notation.language in _SPELLED_OUT:
        words = [_Word(word or ",") for word in re.findall(r"([^\W\d]+(?:-\w+)*)|\S", text)]
        for found in find_numbers(words, notation.language, 0):
            vague = found.end - found.start == 1 and found.text.rstrip("0") == "1" and found.value != 10
            if not (found.is_ordinal or vague):
                yield Decimal(str(found.value))


class _Word(NamedTuple):
    """A word as text2num takes it. All punctuation is given as a comma."""

    word: str

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: object) -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return False


def without(text: str, spans: Iterable[Dated | Figure]) -> str:
    """The text with these spans blanked out, so that the day of a date is not also taken for a number."""
    for span in spans:
        text = text[: span.start] + ";" * (span.end - span.start) + text[span.end :]
    return text


def digits_of(value: Decimal) -> str:
    """The one way in which a number is stored: `2500000000`, `-0.25`."""
    return f"{value.normalize() + 0:f}"


def figures_in(text: str, notation: Notation | None = None) -> set[str]:
    """Each figure outside the text's dates, in one spelling, so that the sets of two texts can be compared."""
    text, notation, dates = _dated(text, notation)
    text = without(text, dates)
    figures = find_figures(text, notation)
    written = {text[start:end] if value is None else digits_of(value) for start, end, value, _ in figures}
    return written | set(map(digits_of, spelled_out(without(text, figures), notation)))


def dates_in(text: str, notation: Notation | None = None) -> set[str]:
    """Each date in the text, as `2026-07-14`, `2026-07` or, with no year, `--07-14`."""
    return set(map(str, _dated(text, notation)[2]))


@lru_cache(maxsize=1)
def _dated(text: str, notation: Notation | None) -> tuple[str, Notation, list[Dated]]:
    """Finding dates is slow, and a text's figures and dates are usually wanted one after the other."""
    text = " ".join(text.split())
    notation = notation or notation_of(text)
    return text, notation, list(find_dates(text, notation))
