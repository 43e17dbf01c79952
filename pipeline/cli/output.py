"""Results go to standard output and messages to standard error. Neither ever carries a terminal escape."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pipeline.text import defused, printable

# JSON escapes the C0 controls itself, but not these.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str) -> None:
    print(printable(text))


def say_all(lines: Iterable[str]) -> None:
    sys.stdout.writelines(printable(line) + "\n" for line in lines)


def tell(text: str) -> None:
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
    keys = [f"{name}_{names[:n].count(name)}" if name in names[:n] else name for n, name in enumerate(names)]
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        sys.stdout.write((",\n" if number else "") + as_json(dict(zip(keys, row, strict=True))))
    sys.stdout.write("]\n")


def write_csv(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    import csv
    from itertools import chain

    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [defused(printable(value)) if isinstance(value, str) else value for value in row]
        for row in chain([names], rows)
    )
