"""Results go to standard output and messages to standard error. Neither ever carries a terminal escape."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from typing import Any, TextIO

from pipeline.core.text import defused, printable

# JSON escapes the C0 controls itself, but not these.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@contextmanager
def unfailing(stream: TextIO) -> Iterator[None]:
    """A closed terminal, a dead pipe or a full log must not end a run that is paying for answers."""
    try:
        yield
        stream.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def say(text: str) -> None:
    print(printable(text))


def say_all(lines: Iterable[str]) -> None:
    sys.stdout.writelines(printable(line) + "\n" for line in lines)


def tell(text: str) -> None:
    with unfailing(sys.stderr):
        print(printable(text), file=sys.stderr)


def safe_json(data: bytes) -> str:
    """The same JSON value, with nothing that a terminal would act on."""
    text = data.decode(errors="replace")
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_json(value: Any) -> str:
    import msgspec

    return safe_json(msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(value))


def write_json(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    # A join can give two columns one name, and an object would drop one of them.
    keys: list[str] = []
    for name in names:
        others = (f"{name}_{n}" for n in count(1))
        keys.append(next(key for key in others if key not in (*keys, *names)) if name in keys else name)
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        sys.stdout.write((",\n" if number else "") + as_json(dict(zip(keys, row, strict=True))))
    sys.stdout.write("]\n")


def write_csv(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    import csv

    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [defused(printable(value)) if isinstance(value, str) else value for value in row]
        for row in chain([names], rows)
    )
