"""From a reader's reply to findings. The reader gives a value and points at claims; all the rest is decided here."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher, get_close_matches
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from pipeline.core.readings import Finding
from pipeline.core.records import Candidate
from pipeline.core.settings import Wanted
from pipeline.grounding.claims import Claim, chunks_of, claims_of
from pipeline.grounding.figures import dates_in, figures_in
from pipeline.grounding.markup import plain
from pipeline.grounding.notation import Notation, notation_of
from pipeline.grounding.passage import Passage
from pipeline.readings.values import canonical, stands, unit_power

# A line's text, without the marks of a heading, a quotation or a list item.
_LINE = re.compile(r"(?:[#>]+|[-*+] |\d+[.)](?!\S)|[ \t])*+(\S(?:[^\r\n]*\S)?)")
_CURRENCY = re.compile(r"\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)\b")


class Offered(Struct, array_like=True, gc=False):
    """A claim that the reader may point at, with its sources. Its id is its place among them, from 1."""

    start: int
    text: str
    chunk_indices: list[int]
    domains: list[str]


class Basis(Struct, gc=False):
    """All that a reply is checked against. It is stored with the reading, so ids keep their meaning after upgrades."""

    candidate: int
    notation: Notation
    claims: list[Offered]
    before: dict[str, list[str]]
    """The values of the job's previous run, by name."""


class Said(Struct, gc=False):
    """One value in a reader's reply. Nothing in it is trusted."""

    value: Any
    claims: list[Any] | None = None
    same_as_before: Any = None


_decode_reply = msgspec.json.Decoder(dict[str, list[Said]]).decode


class _Backed(NamedTuple):
    """A value with the best claim that the reader named for it, if it named any."""

    value: str
    claim: Offered | None
    stands: bool
    said_same: bool

    def strength(self) -> tuple[bool, bool, bool]:
        return bool(self.claim), bool(self.claim and self.claim.chunk_indices), self.stands


def basis_of(candidate: Candidate, index: int, before: dict[str, list[str]]) -> Basis:
    claims = list(_with_other_lines(candidate.text, claims_of(candidate)))
    domain_of = {chunk[0]: chunk[5] for chunk in candidate.chunks}
    offered = [
        Offered(claim.start, claim.text, chunks, list(dict.fromkeys(filter(None, map(domain_of.get, chunks)))))
        for claim, chunks in zip(claims, chunks_of(claims, candidate.citations), strict=True)
    ]
    return Basis(index, notation_of(plain(candidate.text)), offered, before)


def _with_other_lines(answer: str, claims: list[Claim]) -> Iterator[Claim]:
    """Adds headings, lead-ins and table headers, which say what the claims are about and can hold a value."""
    done = 0
    for claim in [*claims, None]:
        for line in _LINE.finditer(answer, done, claim.start if claim else len(answer)):
            if any(map(str.isalpha, plain(line[1]))) or len(re.findall(r"\d", plain(line[1]))) > 2:
                yield Claim(*line.span(1), line[1], "")
        if claim:
            yield claim
            done = claim.end


class Checker:
    """Checks the replies for one `[extract]` table."""

    def __init__(self, wanted: Mapping[str, Wanted]) -> None:
        self._wanted = wanted
        self._powers = {name: unit_power(name, each) for name, each in wanted.items()}

    def findings(self, reply: bytes, basis: Basis) -> list[Finding]:
        """At least one for each wanted name, in the job's order. `reply` is JSON that the task has accepted."""
        said, findings = _decode_reply(reply), []
        for name, wanted in self._wanted.items():
            values = self._values(name, said.get(name, []), basis)
            in_conflict = len(values) > 1 and wanted.type != "list"
            # An earlier value that is given again as it was cannot also be what another value respells.
            before = [old for old in basis.before.get(name, []) if all(old != each.value for each in values)]
            for each in values:
                finding = _finding(name, wanted, each, in_conflict)
                finding.candidate = basis.candidate
                if before and _is_free_text(wanted) and each.value not in basis.before[name]:
                    finding.same_as = _respelled(each, before, basis.notation)
                    before = [old for old in before if old != finding.same_as]
                findings.append(finding)
            if not values:
                findings.append(Finding(name, None, "missing", review="missing", candidate=basis.candidate))
        return findings

    def _values(self, name: str, reply: list[Said], basis: Basis) -> list[_Backed]:
        """The distinct values that are of the wanted type, each with its best claim."""
        wanted = self._wanted[name]
        best: dict[str, _Backed] = {}
        for said in reply:
            ids = [n for n in said.claims or () if type(n) is int and 0 < n <= len(basis.claims)]
            named: list[Offered | None] = [basis.claims[n - 1] for n in ids]
            for given in said.value if wanted.type == "list" and isinstance(said.value, list) else [said.value]:
                if (value := canonical(given, wanted, basis.notation)) is None:
                    continue
                key = _spelling(value, basis.notation) if _is_free_text(wanted) else value
                for claim in named or [None]:
                    there = claim and stands(value, wanted, Passage(claim.text, basis.notation), self._powers[name])
                    backed = _Backed(value, claim, bool(there), said.same_as_before is True)
                    if key not in best or backed.strength() > best[key].strength():
                        best[key] = backed
        if wanted.type == "date":
            # A year does not conflict with a day within it.
            return [each for key, each in best.items() if not any(other.startswith(f"{key}-") for other in best)]
        return list(best.values())


def _is_free_text(wanted: Wanted) -> bool:
    return wanted.type in ("text", "list") and not wanted.choices


def _spelling(value: str, notation: Notation) -> str:
    """A web address has no words, so it is its own spelling."""
    return value if "://" in value else Passage(value, notation).spelling or value


def _finding(name: str, wanted: Wanted, backed: _Backed, in_conflict: bool) -> Finding:
    finding, claim = Finding(name, backed.value, "quoted"), backed.claim
    if claim:
        finding.quote, finding.start, finding.end = claim.text, claim.start, claim.start + len(claim.text)
        finding.chunk_indices, finding.domains = claim.chunk_indices, claim.domains
    if in_conflict:
        finding.evidence = finding.review = "conflict"
    elif not finding.chunk_indices:
        finding.evidence = finding.review = "unsourced"
    elif not backed.stands:
        finding.evidence = "inferred"
        # A yes, a no or a choice is always the reader's conclusion, so only other values are expected word for word.
        finding.review = None if wanted.type == "boolean" or wanted.choices else "not_quoted"
    return finding


def _respelled(backed: _Backed, before: list[str], notation: Notation) -> str | None:
    """The earlier value of which this text is another spelling."""
    spelling = _spelling(backed.value, notation)
    alike = [old for old in before if _spelling(old, notation) == spelling]
    if backed.said_same and not alike:
        alike = [old for old in before if _could_be_same(old, backed.value, notation)]
    return max(alike, key=lambda old: SequenceMatcher(None, old, backed.value).ratio(), default=None)


def _could_be_same(one: str, other: str, notation: Notation) -> bool:
    """The reader's word counts only if no figure differs, and the texts share a word, most letters or initials."""
    if _amounts(one, notation) != _amounts(other, notation):
        return False
    short, long = sorted((Passage(text, notation).words for text in (one, other)), key=len)
    forms = ("".join(long), "".join(word[0] for word in long))
    return any(word in long for word in short) or bool(get_close_matches("".join(short), forms))


def _amounts(text: str, notation: Notation) -> tuple[object, ...]:
    """`figures_in` adds the numbers that are written in words."""
    measures = Passage(text, notation).measures
    return measures, figures_in(text, notation), dates_in(text, notation), _CURRENCY.findall(text)
