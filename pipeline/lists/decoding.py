"""Bytes become text here. A file is checked to its end first, so no row comes from one that cannot be read."""

import codecs
import io
from typing import IO

from pipeline.errors import InputError
from pipeline.lists import limits

_BLOCK = 1 << 16


def open_text(file: IO[bytes], name: str, encoding: str | None) -> IO[str]:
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
    import chardet

    if encoding := chardet.detect(sample, prefer_superset=True, compat_names=False)["encoding"]:
        return encoding
    raise _not_text(name)


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} is not a question list: it is not text, an Excel workbook or Parquet. "
        "If it is text, name its encoding with --encoding."
    )


def survey(text: IO[str], name: str) -> int:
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


def _undecodable(text: IO[str], name: str) -> InputError:
    assert isinstance(text, io.TextIOWrapper)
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
