"""Bytes become text here. A file is checked to its end first, so no row comes from one that cannot be read."""

import codecs
import io
from typing import IO

from pipeline.core.errors import InputError
from pipeline.jobs.lists import limits

_BLOCK = 1 << 16
# What spreadsheets and editors write. Among all that chardet knows, a short list's one ’ or £ fits a DOS page best.
_SAVED_AS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "mac-roman"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs", "euc-jp", *(f"cp{page}" for page in range(1250, 1258))),
)


def open_text(file: IO[bytes], name: str, encoding: str | None) -> io.TextIOWrapper:
    """The file as text with \\n line ends, from its start."""
    encoding = encoding or _detect(file, name)
    file.seek(0)
    try:
        codec = codecs.lookup(encoding).name
        return io.TextIOWrapper(file, "utf-8-sig" if codec == "utf-8" else codec)
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown. Try utf-8, utf-16, cp1252 or shift_jis.") from None


def _detect(file: IO[bytes], name: str) -> str:
    # ASCII says nothing about the encoding, so the sample starts where it ends, however late that is.
    file.seek(0)
    while (sample := file.read(_BLOCK) + file.readline(_BLOCK)).isascii() and b"\0" not in sample:
        if not sample:
            return "utf-8"
    # UTF-8 with a stray byte would pass for a code page and be garbled throughout; as UTF-8, its line is named.
    text = sample.decode(errors="replace")
    if "\0" not in text and 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    import chardet

    if encoding := chardet.detect(sample, compat_names=False, include_encodings=_SAVED_AS)["encoding"]:
        return encoding
    raise _not_text(name)


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} holds NUL or other control bytes, so it is not text; nor is it a workbook or Parquet. "
        "Save it again as UTF-8 text, or name its encoding with --encoding."
    )


def survey(text: io.TextIOWrapper, name: str) -> int:
    """Check that all of the file is text within the limits, rewind it, and return about its longest line's length."""
    lines = longest = run = 0
    try:
        while block := text.read(_BLOCK):
            if "\0" in block:
                raise _not_text(name)
            ends = block.count("\n")
            lines += ends
            limits.check_rows(name, lines - 1, "lines")
            run = len(block) - block.rindex("\n") if ends else run + len(block)
            longest = max(longest, run)
    except UnicodeError as error:
        raise _undecodable(text, name) from error
    text.seek(0)
    return longest


def _undecodable(text: io.TextIOWrapper, name: str) -> InputError:
    text.seek(0)
    text.reconfigure(errors="replace")
    try:
        place = f", line {next(number for number, line in enumerate(text, 1) if chr(0xFFFD) in line)},"
    except (StopIteration, UnicodeError):
        place = ""
    return InputError(
        f"{name}{place} is not valid {text.encoding.removesuffix('-sig')}. "
        "Name its encoding with --encoding (such as cp1252), or save it again as UTF-8."
    )
