"""JSON and JSON Lines. Every entry is a question or an object; anything else is refused with its place."""

import json
import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import msgspec

from pipeline.core.errors import InputError
from pipeline.jobs.lists import limits
from pipeline.jobs.lists.columns import QUESTION_NAMES, TEXT_COLUMN, candidates, find, fold, listing, unique_names
from pipeline.jobs.lists.table import HEAD_ROWS, Records, Request, Table, sole_column
from pipeline.jobs.lists.values import plain

# `[Urgent] Who ...` and `{brand} reviews` open text lists.
OPENING = re.compile(
    r"(?:\s*(?:#|//|```).*\n)*+\s*"
    r'(?:\{\s*(?:"[^"\n]*"\s*:|\})|\[\s*(?:\{\s*"|"(?:[^"\\\n]|\\.)*+"\s*(?:,|\]\s*$)|\]\s*$))'
)
_GAP = re.compile(r"[\s,\ufeff]*")
_Entries = Iterator[tuple[int, Any]]


def read_json(text: IO[str], request: Request) -> Table:
    lines = iter(lambda: text.readline(limits.MAX_LINE), "")
    first = list(islice((line for line in lines if line.strip() and not _is_remark(line)), 2))
    text.seek(0)
    if len(first) == 2 and _is_value(first[0]):
        return _table(_lines(text, request.name), request, "line")
    limits.check_whole(request.name, os.fstat(text.fileno()).st_size)
    values = _values("".join("\n" if _is_remark(line) else line for line in text), request.name, 1)
    entries = _entries(values[0], request) if len(values) == 1 else values
    limits.check_rows(request.name, len(entries))
    return _table(enumerate(entries, 1), request, "entry")


def _is_remark(line: str) -> bool:
    """A comment, or the fence that comes with JSON copied from a chat. No line of valid JSON starts so."""
    return line.lstrip().startswith(("#", "//", "```"))


def _is_value(line: str) -> bool:
    try:
        json.loads(line.rstrip().rstrip(","), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _values(text: str, name: str, line: int) -> list[Any]:
    try:
        return [msgspec.json.decode(text)]
    except (msgspec.DecodeError, RecursionError):
        pass
    # The standard parser also takes NaN, lone surrogates and several values in a row, and gives an error's line.
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    try:
        while (gap := _GAP.match(text, position)) and gap.end() < len(text):
            value, position = decoder.raw_decode(text, gap.end())
            values.append(plain(value))
    except json.JSONDecodeError as error:
        place = line + text.count("\n", 0, min(error.pos, len(text.rstrip())))
        raise InputError(f"{name}, line {place}, is not valid JSON ({error.msg}). Correct it there.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}, line {line}: the JSON is nested too deeply or has a huge number.") from error
    return values


def _lines(text: IO[str], name: str) -> _Entries:
    decode = msgspec.json.Decoder().decode
    for number, line in enumerate(text, 1):
        try:
            yield number, decode(line)
        except (msgspec.DecodeError, RecursionError):
            if not _is_remark(line):
                yield from ((number, value) for value in _values(line, name, number))


def _entries(document: Any, request: Request) -> list[Any]:
    """The rows of an array, of an object that wraps one, of an object of columns, or of an object keyed by id."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    named = [key for key in document if fold(key) in (request.needed or QUESTION_NAMES)]
    arrays = [key for key, value in document.items() if isinstance(value, list)]
    wrapped = [key for key in arrays if any(isinstance(entry, dict) for entry in document[key][:HEAD_ROWS])]
    if len(wrapped) > 1:
        wrapped = [key for key in wrapped if _has_column(document[key], request)] or wrapped
    if named and not any(_has_column(document[key], request) for key in wrapped):
        return _columns(document, named)
    match wrapped or arrays:
        case [only]:
            return list(document[only])
        case [] if all(isinstance(value, dict) for value in document.values()):
            return [row if find("id", list(row)) else {"id": key, **row} for key, row in document.items()]
        case []:
            return [document]
        case several:
            raise InputError(
                f"{request.name} holds several lists: {listing(several)}. Keep one, or name it with --column."
            )


def _has_column(entries: list[Any], request: Request) -> bool:
    return any(isinstance(entry, dict) and request.is_named_in(list(entry)) for entry in entries[:HEAD_ROWS])


def _columns(document: dict[str, Any], named: list[str]) -> list[Any]:
    first = document[named[0]]
    if isinstance(first, dict):
        # The default layout of pandas: {column: {row label: value}}.
        columns = {key: value for key, value in document.items() if isinstance(value, dict)}
        return [{key: column.get(label) for key, column in columns.items()} for label in first]
    if not isinstance(first, list):
        return [document]
    if any(isinstance(entry, dict) for entry in first):
        return first
    arrays = {key: value for key, value in document.items() if isinstance(value, list) and len(value) == len(first)}
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def _table(entries: _Entries, request: Request, unit: str) -> Table:
    head = list(islice(entries, 10 * HEAD_ROWS))
    objects = [unique_names(entry) for _, entry in head if isinstance(entry, dict)]
    # The first object that has the question settles its key; any other's `prompt` is then one more column.
    lead = next((keys for keys in objects if candidates(keys)), [])
    names = {fold(key): key for key in reversed(list(chain(lead, *objects)))}
    order = list(dict.fromkeys(chain(lead, (names[fold(key)] for key in chain(*objects)))))
    if lead and not request.needed:
        order = [key for key in order if key in lead or not candidates([key])]
    if any(isinstance(entry, str) for _, entry in head) and not lead:
        order.append(TEXT_COLUMN)
    return Table(order, _records(chain(head, entries), order, request, unit), unit, sole_column(order))


def _records(entries: _Entries, names: list[str], request: Request, unit: str) -> Records:
    known = set(names)
    spelling = {fold(name): name for name in reversed(names)}
    spelling.setdefault("id", "id")
    question = next(iter(candidates(names)), TEXT_COLUMN)
    renamed: dict[tuple[str, ...], list[str]] = {}
    for number, entry in entries:
        if isinstance(entry, dict):
            if not known.issuperset(entry):
                if (keys := tuple(entry)) not in renamed:
                    if len(renamed) > 1000:
                        renamed.clear()
                    renamed[keys] = _respell(unique_names(keys), spelling, None if request.needed else question)
                entry = dict(zip(renamed[keys], entry.values(), strict=True))
            yield number, entry
        elif isinstance(entry, str):
            yield number, {question: entry}
        elif entry is not None:
            raise InputError(
                f"{request.name}, {unit} {number}, is neither a question in quotes nor an object. "
                'Write it as "..." or {"question": "..."}.'
            )


def _respell(keys: list[str], spelling: dict[str, str], question: str | None) -> list[str]:
    """An object's keys as the list spells them, so that `Question` or `prompt` further down is not a lost row."""
    for index, key in enumerate(keys):
        if (name := spelling.get(fold(key), key)) not in keys:
            keys[index] = name
    if question and question not in keys and len(found := candidates(keys)) == 1:
        keys[keys.index(found[0])] = question
    return keys
