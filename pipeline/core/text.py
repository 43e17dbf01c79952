"""Small helpers for text that people read."""

import re
import shlex
import sys
import unicodedata

# C0 and C1 controls start terminal escapes; the bidirectional overrides reorder what is shown.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r" *(?:-|[+-][$€£]?[.,]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?%?) *")
# Zero-width marks come with pasted text and joined files; Ctrl-Z ends files that `copy` wrote.
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060\x1a"


def tidy(text: str) -> str:
    """Stripped, NFC, with \\n line ends, ordinary spaces for no-break ones, and no NUL."""
    if text.isascii() and text.isprintable():
        return text.strip()
    if "\r" in text or "\0" in text:
        text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    while (stripped := text.strip().strip(_INVISIBLE)) != text:
        text = stripped
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))


def printable(text: str) -> str:
    """The text with nothing that a terminal would act on. Tabs and line feeds stay."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def defused(text: str) -> str:
    """CSV cannot mark a cell as text, so one that a spreadsheet would run gets an apostrophe in front."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def literal(text: str) -> str:
    """The text as a SQL string."""
    return "'" + text.replace("'", "''") + "'"


def command(*arguments: str) -> str:
    """A command to suggest. Under make or cron `citewell` is not on the path, so it is named as it was started."""
    from shutil import which

    off_path = sys.argv[0].endswith("citewell") and not which("citewell")
    return shlex.join([sys.argv[0] if off_path else "citewell", *arguments])


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:,.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
