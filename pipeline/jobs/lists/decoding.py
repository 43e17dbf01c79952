"""Bytes become text here. A file is checked to its end first, so no row comes from one that cannot be read."""

import codecs
import io
import re
from typing import IO

from pipeline.core.errors import InputError
from pipeline.jobs.lists import limits

_BLOCK = 1 << 16
_LEAST_CONFIDENCE = 0.01
# The encodings that spreadsheets and editors write. Given all that it knows, chardet takes a lone ’ or £ for DOS text.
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
    """chardet's guess. One that cannot be trusted gives way to UTF-8, so that reading stops at the first bad line."""
    if not (sample := _sample(file)):
        return "utf-8"
    import chardet

    guess = chardet.detect(sample, compat_names=False, include_encodings=_SAVED_AS)
    encoding = guess["encoding"]
    if encoding is None:
        raise _not_text(name)
    if encoding.startswith("utf-"):
        return encoding
    # Mostly English UTF-8 with one stray byte fits a code page as well as a file that really is in that code page
    # (confidence 0.09 for both). So a guess is also refused if it would garble more letters than it mends.
    letters = re.sub("[\0-\x7f]+", "", sample.decode(errors="replace"))
    garbles = 2 * letters.count("\ufffd") <= len(letters)
    return "utf-8" if guess["confidence"] < _LEAST_CONFIDENCE or garbles else encoding


def _sample(file: IO[bytes]) -> bytes:
    """The first lines that are not plain ASCII, wherever they are. The other lines would only blur the guess."""
    file.seek(0)
    sample = b""
    while len(sample) < _BLOCK and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
        if b"\0" in block:
            sample += block
        elif not block.isascii():
            sample += b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
    return sample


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
