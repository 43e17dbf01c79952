"""`[[watch]]` as SQL: the view `watched`, and the macros that find its names in texts and sources.

DuckDB compiles a regular expression once only if it is a constant, so each job's names are written into the macros.
They get there through `literal` and `_spelled` alone, which leave nothing but text.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from pipeline.core.errors import InputError
from pipeline.core.settings import Watch
from pipeline.core.text import literal, printable, tidy
from pipeline.grounding.markup import CITATION
from pipeline.grounding.sources import locate

MOST_NAMES = 200
MOST_SPELLINGS = 1000
MOST_DOMAINS = 1000
LONGEST_SPELLING = 100

# Letters, digits and accents of the scripts that set a word off with spaces. A name that ends in one of these must
# not touch another. Chinese, Japanese, Thai and their like are left out because they have no spaces, and Korean
# because its particles join the name. Python and DuckDB read this class alike.
_LETTER = (
    "[0-9A-Za-zÀ-ÖØ-öø-\u02af\u0300-\u036f"  # Latin
    "\u0386\u0388-\u0556\u0561-\u0587"  # Greek, Cyrillic, Armenian
    "\u05b0-\u05bd\u05d0-\u05ea\u0620-\u0669\u066e-\u06d3"  # Hebrew, Arabic
    "\u0900-\u0963\u0966-\u0df3"  # the scripts of India and Sri Lanka
    "\u10a0-\u10fa\u1200-\u135a\u1e00-\u1fbc]"  # Georgian, Ethiopic, and more Latin and Greek
)
_ADDRESS = rf"\]\((?:[^()\s]|\([^()\s]*\))*\)|(?:https?://|www\.)(?:[/=]\pL+|[!#-(*-;=?-z~]|{_LETTER})+"
_SKIPPED = f"{CITATION}|{_ADDRESS}"
# Models vary these within a name: no-break spaces and hyphens, curly apostrophes, and bold that ends half way.
_SPACE = r"[*_]*[\s\p{Zs}]+[*_]*"
_ALIKE = {" ": _SPACE} | {each: f"[{group}]" for group in ("-‐‑–", "'’ʼ") for each in group}


def check_watch(names: Sequence[Watch]) -> None:
    """Refuses a list that could not be counted as its writer meant it."""
    for count, most, what in (
        (len(names), MOST_NAMES, "names"),
        (sum(1 + len(watch.aliases) for watch in names), MOST_SPELLINGS, "names and aliases"),
        (sum(len(watch.domains) for watch in names), MOST_DOMAINS, "domains"),
    ):
        if count > most:
            raise InputError(f"[[watch]] has {count:,} {what}, and the limit is {most:,}. Split the job.")
    owners: dict[str, Watch] = {}
    for watch in names:
        for spelling in _spellings(watch):
            if not any(map(str.isalnum, spelling)) or printable(spelling)[:LONGEST_SPELLING] != spelling:
                raise InputError(
                    f"[[watch]] has the name or alias {spelling[:LONGEST_SPELLING]!r}. Write it as answers do: with a "
                    f"letter or a digit, in at most {LONGEST_SPELLING} characters."
                )
            if (other := owners.setdefault(_spelled(spelling.lower()), watch)) is not watch:
                raise InputError(
                    f"[[watch]] has {spelling!r} twice, under {other.name!r} and under {watch.name!r}, so a mention "
                    "could belong to either. Keep one, or join the two tables with `aliases`."
                )
        for domain in watch.domains:
            _host(domain, watch)


def watch_sql(jobs: Mapping[str, Sequence[Watch]]) -> dict[str, str]:
    """The statements by name, for these jobs' lists."""
    jobs = {literal(job): names for job, names in sorted(jobs.items()) if names}
    for names in jobs.values():
        check_watch(names)
    rows = "".join(
        f"\nUNION ALL SELECT {job}, unnest([{', '.join(map(_name, names))}]), "
        f"unnest({[bool(watch.domains) for watch in names]})"
        for job, names in jobs.items()
    )
    steps = {job: _mentioned(names) for job, names in jobs.items()}
    return {
        "watched": "-- A row for each job and name under its [[watch]].\n"
        f"CREATE OR REPLACE VIEW watched AS\nSELECT '' AS job, '' AS name, false AS has_domains WHERE false{rows};\n",
        "finds_in": "-- The parts of a text that may be one of the job's watched names.\n"
        + _macro("finds_in(job, text)", {job: first for job, (first, _) in steps.items()}),
        "names_among": "-- The watched names that those parts are.\n"
        + _macro("names_among(job, finds)", {job: second for job, (_, second) in steps.items()}),
        "names_cited": "-- The job's watched names that own a source.\n"
        + _macro("names_cited(job, domain, url, title)", {job: _owners(names) for job, names in jobs.items()}),
    }


def name_of(watch: Watch) -> str:
    """The name as the views give it."""
    return _spellings(watch)[0]


def _macro(signature: str, by_job: Mapping[str, str]) -> str:
    cases = "".join(f"    WHEN job = {job} THEN {names}\n" for job, names in by_job.items())
    body = f"CASE\n{cases}    ELSE []::VARCHAR[]\nEND" if cases else "[]::VARCHAR[]"
    return f"CREATE OR REPLACE MACRO {signature} AS {body};\n"


def _mentioned(names: Sequence[Watch]) -> tuple[str, str]:
    """Two steps, because DuckDB's regular expressions cannot look at a neighbouring character without taking it.

    One pass over the text finds every citation, address and spelling, each spelling with the rest of any word that it
    lies in. Each of those few finds then goes to the longest spelling that stands whole at its start, or to none.
    """
    spellings = [(spelling, watch) for watch in names for spelling in _spellings(watch)]
    closed, finds, heads, cases = f"(?:$|[^{_LETTER[1:]})", [_SKIPPED], set(), ""
    for spelling, watch in sorted(spellings, key=lambda pair: -len(pair[0])):
        pattern, open_ended = _cased(_spelled(spelling), watch), bool(re.match(_LETTER, spelling[-1]))
        finds.append(pattern + f"{_LETTER}*" * open_ended)
        if head := re.match(f"{_LETTER}+", spelling):
            heads.add(_cased(head[0], watch))
        cases += (
            f"\n        WHEN regexp_matches(find, {literal('^' + pattern + closed * open_ended)}) THEN {_name(watch)}"
        )
    if heads:
        finds.append(f"{_LETTER}(?:{'|'.join(sorted(heads))}){_LETTER}*")
    return (
        f"regexp_extract_all(text, {literal('|'.join(finds))})",
        "list_filter(list_transform(finds, lambda find: CASE\n"
        f"        WHEN regexp_full_match(find, {literal(_SKIPPED)}) THEN NULL{cases}\n"
        "    END), lambda name: name IS NOT NULL)",
    )


def _owners(names: Sequence[Watch]) -> str:
    """A source's `domain` is its whole publisher. A subdomain is looked for in its link, or in a redirect's title."""
    host = r"coalesce(regexp_extract(lower(url), '^https?://([^/?#:]*)', 1), lower(title), '')"
    publishers: set[str] = set()
    cases = []
    for watch in names:
        hosts = {_host(domain, watch) for domain in watch.domains}
        parents = {each: locate(f"https://{each}")[1] or each for each in hosts}
        publishers.update(parents.values())
        tests = [
            _is_under("domain", [parent]) + (f" AND {_is_under(host, [each])}" if each != parent else "")
            for each, parent in sorted(parents.items())
        ]
        cases += [f"\n        CASE WHEN {' OR '.join(tests)} THEN {_name(watch)} END"] if tests else []
    if not cases:
        return "[]"
    return f"CASE WHEN {_is_under('domain', publishers)} THEN list_distinct([{','.join(cases)}\n    ]) ELSE [] END"


def _is_under(column: str, hosts: Iterable[str]) -> str:
    """SQL for whether the column is one of these hosts or a subdomain, in Unicode or in its xn-- form."""
    forms = set(hosts)
    for host in list(forms):
        with suppress(UnicodeError):
            forms |= {host.encode("idna").decode(), host.encode("idna").decode("idna")}
    if len(forms) == 1:
        # This is several times as quick as a regular expression.
        (host,) = forms
        return f"({column} = {literal(host)} OR ends_with({column}, {literal(f'.{host}')}))"
    pattern = rf"(?:^|\.)(?:{'|'.join(map(re.escape, sorted(forms)))})$"
    return f"regexp_matches({column}, {literal(pattern)})"


def _host(typed: str, watch: Watch) -> str:
    """The host name, also from a site's address as a browser shows it."""
    text = tidy(typed).removeprefix("*.")
    url, publisher = locate(text if "://" in text else f"https://{text}")
    if not url or not publisher or "@" in text:
        raise InputError(
            f"[[watch]] {watch.name!r}: {typed!r} is not a domain. Write `domains` as in "
            '["example.com", "example.org"].'
        )
    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".")
    if parts.path.strip("/") or parts.query:
        raise InputError(
            f"[[watch]] {watch.name!r}: {typed!r} is a page, and `domains` takes whole sites. "
            f"Write {host!r} if all of that site is theirs."
        )
    return publisher if host == publisher else host.removeprefix("www.")


def _spellings(watch: Watch) -> list[str]:
    typed = (watch.name, *watch.aliases)
    return list(dict.fromkeys(" ".join(tidy(each).split()) for each in typed))


def _spelled(spelling: str) -> str:
    return "".join(_ALIKE.get(character) or re.escape(character) for character in spelling)


def _cased(pattern: str, watch: Watch) -> str:
    return pattern if watch.match_case else f"(?i:{pattern})"


def _name(watch: Watch) -> str:
    return literal(name_of(watch))
