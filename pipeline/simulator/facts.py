"""Fictional facts about whatever company a research question names, and a reader that takes values from them.

A question always gets the same facts, except for a few that change as the weeks pass. Some questions lack a fact or
get two figures for one, as real answers do.
"""

import re
import zlib
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

from pipeline.simulator.corpus import Findings, Page, Story

_GIVEN_NAMES = ("Ingrid", "Tomas", "Amara", "Kenji", "Léa", "Ravi", "Sofia")
_SURNAMES = ("Velmark", "Skarvø", "Dunmarrow", "Orlen", "Kestrel", "Tessaly", "Corvane", "Løvlinje", "Ansel")
_TOWNS = ("Port Ansel", "Kestrel Bay", "Dunmarrow", "Skarvø", "Orlen Sound")
_PRODUCTS = ("ferries", "batteries", "sensors", "turbines", "software", "vaccines", "cables")
_PUBLISHERS = ("northledger.example", "meridianwire.example", "coinandcrown.example", "harbourpost.example")
_MONTHS = ("January", "April", "July", "October")


class _Fact(NamedTuple):
    asked_by: str
    """A pattern for the wanted names and descriptions that mean this fact."""
    opening: str
    """The words of its sentence before the value."""


_FACTS = {
    "ceo": _Fact(r"ceo|chief executive|leader", "Its chief executive is"),
    "founded": _Fact(r"found(ed|ing)|established", "It was founded in"),
    "employees": _Fact(r"employee|staff|headcount", "Its number of employees is"),
    "revenue": _Fact(r"revenue|sales|turnover", "Its revenue in the last full year was"),
    "headquarters": _Fact(r"headquarter|head office|\bhq\b|city", "Its headquarters are in"),
    "products": _Fact(r"product", "Its main products are"),
    "profitable": _Fact(r"profit", "It ended the last full year with a"),
    "reported": _Fact(r"report|results", "Its last annual report came out on"),
    "ownership": _Fact(r"owner|stage|listed|private", "The company is"),
    "website": _Fact(r"website|homepage", "Its website is"),
}


def _values(seed: int, day: date) -> Iterator[tuple[str, str]]:
    week = day.toordinal() // 7 + seed
    leader = seed // 7 + week // 40
    initial = " A." if seed % 3 == 0 and week // 4 % 2 else ""
    yield "ceo", f"{_GIVEN_NAMES[leader % 7]}{initial} {_SURNAMES[leader % 9]}"
    yield "founded", str(1880 + seed % 135)
    employees = 1200 + seed % 900 * 100 + week // 12 % 10 * 300
    yield "employees", f"{employees:,}"
    if seed % 13 == 0:
        yield "employees", f"{employees + 2500:,}, by another count"
    if seed % 7:
        yield "revenue", f"${1 + seed % 600 / 10:.1f} billion"
    yield "headquarters", _TOWNS[seed % 5]
    yield "products", f"{_PRODUCTS[seed // 11 % 7]} and {_PRODUCTS[(seed // 11 + 3) % 7]}"
    yield "profitable", "profit" if seed % 6 else "loss"
    yield "reported", f"{_MONTHS[seed % 4]} {1 + seed % 28}, {day.year - 1}"
    yield "ownership", "listed" if seed % 4 else "private"
    yield "website", f"www.{_SURNAMES[seed % 9].lower().replace('ø', 'o')}.example"


def search(question: str, instruction: str, day: date, queries: int) -> Findings | None:
    """None unless the instruction lists points to cover, as that of a job with `[extract]` does."""
    if "Cover each of these points" not in instruction:
        return None
    seed = zlib.crc32(question.encode())
    pages = [
        Page(domain, f"https://{domain}/companies/{seed}", "A fictional company profile", day) for domain in _PUBLISHERS
    ]
    stories = [
        Story(f"{_FACTS[fact].opening} {value}.", [(seed + number) % len(pages)])
        for number, (fact, value) in enumerate(_values(seed, day))
    ]
    asked = question[:60].strip()
    return Findings([f"{asked} {number}" if number else asked for number in range(queries)], stories, pages)


def reply(asked: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """The reply to an `extract` reading. It knows only the sentences above; any other name is not found."""
    return {name: list(_entries(name, wanted, asked["claims"])) for name, wanted in asked["wanted"].items()}


def _entries(name: str, wanted: dict[str, Any], claims: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    meant = (
        fact for words in (name, wanted["about"]) for fact in _FACTS.values() if re.search(fact.asked_by, words.lower())
    )
    if (fact := next(meant, None)) is None:
        return
    for claim in claims:
        if claim["text"].startswith(fact.opening):
            for value in _typed(claim["text"].removeprefix(fact.opening).strip(" ."), wanted):
                entry = {"value": value, "claims": [claim["id"]]}
                if "before" in wanted:
                    entry["same_as_before"] = str(value).replace(" A.", "") == str(wanted["before"]).replace(" A.", "")
                yield entry


def _typed(words: str, wanted: dict[str, Any]) -> list[Any]:
    if choices := wanted.get("choices"):
        return [choice for choice in choices if choice.lower() in words]
    if wanted["type"] == "boolean":
        return [words in ("profit", "listed")]
    if wanted["type"] in ("integer", "number"):
        scale = 10**9 if "billion" in words and "billion" not in wanted["about"] else 1
        figures = [float(found.replace(",", "")) * scale for found in re.findall(r"\d[\d,.]*\d", words)[:1]]
        return [figure if figure < 1000 else round(figure) for figure in figures]
    if wanted["type"] == "date" and (found := re.fullmatch(r"(\w+) (\d+), (\d+)", words)):
        return [f"{found[3]}-{_MONTHS.index(found[1]) * 3 + 1:02}-{int(found[2]):02}"]
    return words.split(" and ") if wanted["type"] == "list" else [words]
