"""Tokens keep everything that can carry a fact (signs, symbols, marks, order) and spell each thing one way."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

from pipeline.grounding.novelty import grammar
from pipeline.grounding.novelty.grammar import IRREGULAR, MONTHS, NUMBERS, WEEKDAYS, Grammar, words

HAN = "\u3400-\u9fff"
KANA = "\u3041-\u30ff"
HANGUL = "\uac00-\ud7a3"
_LEXICON = "|".join(
    sorted(word for word in {*WEEKDAYS, *grammar.CHINESE.joiners} if len(word) > 1 and word[0] >= "\u3400")
)
_TOKEN = (
    rf"\d+(?:[.,]\d+)*|(?<![\w.])\.\d+|{_LEXICON}|[{HAN}{KANA}]|[^\W\d_{HAN}{KANA}]+|(?<=\w)'(?i:s|t|ll|re|ve)\b"
    # A dash counts as a sign, a range or a grade (AA-); a bracket, round a bare amount, as a loss.
    r"|(?<![A-Za-z])[-–](?= ?[$€£¥]?\.?\d)|(?<=[A-Z])-(?!\w)|\((?=[$€£¥]?[\d.,]+%?\))|(?<=\d):(?=\d)"
    r"|[^\s.!\"'“”„‘«»「」『』()\[\]。・\-‐‑]"
)
_PAUSES = frozenset("、;:—–")
_CASED_UNIT = re.compile(r"[mMkKGT](?:Wh?|[bB](?:ps)?)")
_ACRONYM = re.compile(r"\b(?:[A-Za-z]\.){2,}|\bU\.[SKN]\b")
# Marks inside a word that writers also leave out. "Re-" is not among them: to re-sign is not to resign.
_INSIDE_A_WORD = (
    r"-(?:(?<=\b[Cc]o-)|(?<=\b[Ee]-)|(?<=\b[Nn]on-)|(?<=\b[Cc]yber-)|(?<=\b[Mm]ulti-))(?=[a-z])"
    r"|-(?<=[a-z]-)(?=(?:up|off|out|down)s?\b(?!-))"
    rf"|[\"'”](?<=[{HANGUL}].)(?=[{HANGUL}])"
)
_SCALES = {
    word: 10**power
    for power, row in {
        3: "thousand тыс тысяч тысячи",
        4: "万 萬",
        6: "million millions mn mln mio millionen millones millón млн миллиона миллионов",
        8: "亿 億",
        9: "billion bn milliarden milliarde mrd milliard milliards млрд миллиарда миллиардов",
        12: "trillion tn",
    }.items()
    for word in row.split()
}
_SHORT_SCALES = {"k": "thousand", "m": "million", "b": "billion"}
_UNITS = {
    word: unit
    for unit, row in {
        "%": "percent pct prozent процент процента процентов 퍼센트",
        "$": "dollar dollars usd dólares долларов доллара",
        "€": "euro euros eur евро",
        "£": "gbp",
        "km": "kilometers kilometres kilometer kilometre",
        "kg": "kilograms kilogram",
        "bps": "bp",
        "and": "&",
    }.items()
    for word in row.split()
}
_MONTH = f"(?P<m>{'|'.join(MONTHS)})"
_DAY = r"(?P<d>\d\d?)(?: (?:st|nd|rd|th|er))?"
_YEAR = r"(?: (?:, |de )?(?P<y>(?:19|20)\d\d))?"
_DATES = (
    r"(?P<y>\d{4}) - (?P<m>\d\d) - (?P<d>\d\d)",
    r"(?:(?P<y>\d{4}) [年년] )?(?P<m>\d\d?) [月월] (?P<d>\d\d?) (?:[日号일]|일(?=에 ))",
    rf"{_MONTH} {_DAY}{_YEAR}(?! %)",
    rf"{_DAY} (?:of |de )?{_MONTH}{_YEAR}",
    r"(?P<d>\d\d?)\.(?P<m>\d\d)\.(?P<y>20\d\d)",
)


class Sentence(NamedTuple):
    text: str  # tokens, with a space before and after each
    names: frozenset[str]  # the tokens that were capitalised


@cache
def phrase(pattern: str) -> re.Pattern[str]:
    """A pattern that matches whole tokens, compiled at first use to keep the import cheap."""
    return re.compile(rf"(?<= )(?:{pattern})(?= )")


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def spaced(text: str) -> str:
    return f" {' '.join(text.split())} "


def language(text: str) -> Grammar:
    """The grammar of a text, by its script or else its frequent words."""
    if not text.isascii():
        scripts = {KANA: grammar.JAPANESE, HANGUL: grammar.KOREAN, HAN: grammar.CHINESE, "а-я": grammar.RUSSIAN}
        for script, found in scripts.items():
            if compiled(f"[{script}]").search(text):
                return found
    seen = set(compiled(r"\w+").findall(text.lower()))
    votes = [len(seen & candidate.marks) for candidate in grammar.LATIN]
    if text.isascii():
        votes[0] += any(word.endswith("ed") for word in seen)
    # "a" alone is no sign of French.
    votes[2] -= "a" in seen and votes[2] == 1
    return grammar.LATIN[votes.index(max(votes))] if any(votes) else grammar.UNKNOWN


def tokenise(text: str, rules: Grammar) -> Sentence:
    """Plain text as tokens, with numbers, units, dates and contractions each in one spelling."""
    text = _ACRONYM.sub(lambda found: found[0].replace(".", ""), text).replace("ё", "е")
    raw = compiled(_TOKEN).findall(compiled(_INSIDE_A_WORD).sub("", text))
    tokens = []
    for index, token in enumerate(raw):
        if token[0].isdigit():
            token = token.replace(",", "") if _groups_thousands(token, ",", rules) else token
            token = token.replace(".", "") if _groups_thousands(token, ".", rules) else token
        elif token == "A" and index and raw[index - 1] not in _PAUSES:
            pass  # Series A is no article.
        elif token in _PAUSES:
            token = _pause(token, raw[index - 1], "".join(raw[index + 1 : index + 2]))
        elif not _CASED_UNIT.fullmatch(token):
            token = token.lower()
            token = _UNITS.get(token) or (str(NUMBERS[token]) if token in NUMBERS else token)
        tokens.append(token)
    line = spaced(" ".join(tokens))
    if compiled(r"\d").search(line):
        line = _dates(_amounts(line, rules))
    for pattern, spelling in rules.spellings:
        line = _respell(pattern, spelling, line)
    return Sentence(spaced(line), frozenset(token.lower() for token in raw if token[0].isupper()))


def _pause(token: str, previous: str, following: str) -> str:
    """A comma, unless the mark is a sign, a range or a ratio."""
    if token == "–" and compiled(r"[\d$€£¥.]").match(following):
        return "-"
    return token if token == ":" and previous.isdigit() and following.isdigit() else ","


def _respell(pattern: str, spelling: str | Callable[[re.Match[str]], str], line: str) -> str:
    # A leading space lets the engine skip from token to token, which `phrase`'s look-behind does not.
    matcher = compiled(f" (?:{pattern})(?= )")
    if isinstance(spelling, str):
        return matcher.sub(" " + spelling, line) if matcher.search(line) else line
    return matcher.sub(lambda found: " " + spelling(found), line)


def _groups_thousands(number: str, mark: str, rules: Grammar) -> bool:
    languages = ("en", "zh", "ja", "ko") if mark == "," else ("de", "es")
    pattern = rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[^{mark}\d]\d+)?"
    return mark in number and rules.name in languages and bool(compiled(pattern).fullmatch(number))


def _amounts(line: str, rules: Grammar) -> str:
    line = _respell(r"per cent|pour cent|por ciento|パ ー セ ン ト", "%", line)
    line = _respell(r"百 分 之 (\d\S*)", r"\1 %", line)
    line = _respell(r"(\d+)[.,]0(?= %)", r"\1", line)
    line = _respell("basis points?", "bps", line)
    line = _respell(r"([$€£¥] \d\S*) ([kmb])", lambda found: f"{found[1]} {_SHORT_SCALES[found[2]]}", line)
    point = "," if rules.name in ("de", "fr", "es", "ru") else "."
    # A German Billion is an English trillion.
    scales = "|".join(word for word in _SCALES if rules.name == "en" or not word.endswith(("billion", "trillion")))
    line = _respell(
        rf"(\d{{1,12}}(?:[{point}]\d{{1,6}})?) ({scales})",
        lambda found: f"{(Decimal(found[1].replace(',', '.')) * _SCALES[found[2]]).normalize():f}",
        line,
    )
    return _respell(r"(?<!\d )([$€£¥]) (\d\S*)", r"\2 \1", line)


def _dates(line: str) -> str:
    def token(found: re.Match[str]) -> str:
        return f"#{found['y'] or ''}-{MONTHS.get(found['m']) or int(found['m'])}-{int(found['d'])}"

    line = line.replace(" 일에 ", " 일 에 ")
    for pattern in _DATES:
        line = _respell(pattern, token, line)
    return line


# Whatever a rewording may add, drop or respell.
_UNSTABLE = (
    words(
        "a an the is are was were be been being has have had do does did not can cannot will won s t ll re ve n don"
        " doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn could would should by on of that to per"
        " cent st nd rd th er k m b u us uk un p am pm meanwhile additionally separately notably in addition also and"
        " according said says say stated reported reports basis point points bps km kg"
        " der die das den dem ein eine einen einem einer von vom durch wurde wurden hat haben worden ist sind"
        " laut zufolge"
        " le ce ont été par pour selon d après que qu el al este de por ciento ha han sido fue fueron será serán según"
        " dijo acuerdo con déclaré года г был была было были в во что как по данным словам согласно"
    )
    | {*_SCALES, *_UNITS, *IRREGULAR}
    | {form for forms in IRREGULAR.values() for form in (*forms, forms[0] + "s", forms[0] + "ing")}
)
_UNSTABLE_SIGNS = frozenset("被了于於在据称经会年月日号万萬亿億百分之パーセント년월일에의퍼은는이가을를")
_PIECE = rf"\d+(?:[.,]\d+)*|[{HAN}\u30a1-\u30fa]|[{HANGUL}]+|[^\W\d_{HAN}{KANA}{HANGUL}]+"


def fingerprint(text: str) -> frozenset[str]:
    """Digits and the starts of content words, which rewording keeps. It finds candidates and proves nothing."""
    return frozenset().union(*map(_stems, text.split()))


@lru_cache(maxsize=1 << 15)
def _stems(chunk: str) -> frozenset[str]:
    stems = set()
    chunk = compiled(_INSIDE_A_WORD).sub("", chunk).lower().replace("ё", "е")
    for piece in set(compiled(_PIECE).findall(chunk)) - _UNSTABLE_SIGNS:
        if len(piece) == 1 and piece >= "\u3000":
            stems.add(piece)
        elif piece[0].isdigit() or piece in MONTHS or piece in NUMBERS:
            number = str(MONTHS.get(piece) or NUMBERS.get(piece) or piece)
            stems.add(number.replace(",", "").replace(".", "").strip("0"))
        elif piece[0] >= "\uac00":
            stems.add(piece[0])
        elif piece not in _UNSTABLE:
            # The ending of a short verb reaches into its first three letters: "sued", "suing"; "try", "tried".
            stem = compiled(r"(?<=^..)(?:e[sd]?|ing|y|ie[sd]|ying)$").sub("", piece.removeprefix("ge"))
            stems.add(stem[:3])
    return frozenset(stems - _UNSTABLE_SIGNS)
