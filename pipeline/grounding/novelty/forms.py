"""Two sentences say the same if rewrites that each keep the meaning bring them to a common form.

A rewrite moves a whole phrase within its clause. None changes a verb, a number or the order of two roles.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise, takewhile

from pipeline.grounding.novelty import grammar
from pipeline.grounding.novelty.grammar import THAT, Grammar, words
from pipeline.grounding.novelty.particles import in_role_order
from pipeline.grounding.novelty.tokens import compiled, language, phrase, spaced, tokenise
from pipeline.grounding.novelty.voice import actives

# Past these sizes a sentence is matched in fewer forms, which can only show a repeat.
_MAX_TOKENS = 120
_MAX_FORMS = 400
_STOPS = frozenset({",", "|", "/", THAT})
_ARTICLES = words("a an the")
_PAUSES = frozenset({",", THAT})
_INTENDS = words("plans plan expects expected aims intends set due scheduled likely is are going")
_BREAKS = _STOPS | grammar.ENGLISH.joiners - {"and"} | grammar.ENGLISH.subordinators - {"as"}
_BEFORE_NO_VERB = grammar.ENGLISH.binders | grammar.ENGLISH.prepositions | words("be been being also")
_COMPARES = words("from von с")
_ANDS = words("and und et y и")
_LOCATES = words("in en в")
_LISTS = words("in across with from for including en в")


def rewords(later: str, earlier: str) -> bool:
    """Whether a plain sentence says just what an earlier one said."""
    if later == earlier:
        return True
    rules = language(f"{later} {earlier}")
    # A repeat may drop the Chinese mark of a finished act, but to add it is news.
    wordings = {earlier, earlier.replace("了", "")}
    return any(not _forms(later, rules).isdisjoint(_forms(wording, rules)) for wording in wordings)


@lru_cache(maxsize=512)
def _forms(text: str, rules: Grammar) -> frozenset[str]:
    line, names = tokenise(text, rules)
    if not rules.name or line.count(" ") > _MAX_TOKENS:
        lines = [line]
    elif rules.name in ("ja", "ko"):
        lines = [in_role_order(line, rules.name)]
    else:
        forms = (form for each in _insertions(line, names, rules) for form in _rewrites(each, names, rules))
        lines = [_verbatim(line, rules), *islice(forms, _MAX_FORMS)]
    # Between two numbers a comma tells a list from one amount.
    return frozenset(
        " ".join(word for word in compiled(r"(?<=\d) , (?=\d)").sub(" ; ", form).split() if word not in _PAUSES)
        for form in lines
    )


def _verbatim(line: str, rules: Grammar) -> str:
    """The words as they stand, with only the commas that can show who spoke or where a phrase belongs."""
    says = rules.says or THAT
    telling = rf",(?= (?:{says}|{'|'.join(rules.prepositions)}|{rules.time}) )"
    return "= " + phrase(rf"({says}) ,").sub(r"\1 ;", phrase(telling).sub(";", line))


def _insertions(line: str, names: frozenset[str], rules: Grammar) -> Iterator[str]:
    """The sentence, and the same with a phrase that commas set off after its subject put first."""
    yield line
    found = compiled(r" ((?:[^ ,]+ ){1,6}), ([^,]+ ), (.+)").fullmatch(line)
    if rules is not grammar.ENGLISH or not found:
        return
    subject, inserted, rest = found.groups()
    lead = inserted.split()[0]
    if any(_is_verb(word) for word in subject.split() if word not in names):
        return
    if subject.startswith("the ") and names.issuperset(inserted.split()):
        yield f" {inserted}{subject}{rest}"
    elif lead in grammar.REMARKS | rules.prepositions | rules.subordinators or (lead not in names and _is_verb(lead)):
        yield f" {inserted}, {subject}{rest}"


def _rewrites(line: str, names: frozenset[str], rules: Grammar) -> Iterator[str]:
    line = _attribute(_mark_adverbials(line, rules), rules)
    tokens = line.split()
    articles = _ARTICLES if rules is grammar.ENGLISH else ()
    for placed in _unfronted(tokens, names, rules):
        hoisted = [word for word in _hoist(placed, names, rules) if word not in articles]
        for clause in (hoisted, *(active.split() for active in actives(spaced(" ".join(hoisted)), rules))):
            yield " ".join(clause)
            for rewrite in (_swaps, _sorted_names, _place_after_object):
                yield from map(" ".join, rewrite(clause, names, rules))


def _mark_adverbials(line: str, rules: Grammar) -> str:
    """Make each movable adverbial one token: `@` for time, `^` for manner."""

    def mark(sign: str, found: re.Match[str]) -> str:
        previous = found.string[: found.start() - 1].rpartition(" ")[2]
        following = found.string[found.end() + 1 :].partition(" ")[0]
        if previous in rules.binders or following in ("'s", "的", "至", "到", "-"):
            return found[0]
        return sign + found[1].replace(" ,", "").replace(" the ", " ").replace(" of ", " ").replace(" ", "_")

    line = phrase(rules.time).sub(lambda found: mark("@", found), line)
    if rules is grammar.ENGLISH and "ly " in line:
        line = phrase(f"({grammar.MANNER})").sub(lambda found: mark("^", found), line)
    line = compiled(rf"(^ |, |that )(@\S+) ,(?! (?:{rules.according or THAT}) )").sub(r"\1\2", line)
    # The comma that closes "January 5, 2026," ends no clause.
    return compiled(rf"(@\S*#\d{{4}}\S+) ,(?= (?:{grammar.PARTICIPLE}|that|to|in|at|for|by) )").sub(r"\1", line)


def _attribute(line: str, rules: Grammar) -> str:
    """Put the source first, as "SOURCE says THAT statement", wherever it stood."""
    if not rules.says:
        return line
    says = rf"(?P<verb>(?:{rules.says})(?: @\S+)?(?: in a \w+(?: @\S+)?)?)"
    if rules.according and phrase(rules.according).search(line):
        lead = rf"(?:{rules.according}) (?P<source>[^,]+?)"
        said = "said" if rules is grammar.ENGLISH else rules.says.partition("|")[0].partition("[")[0]
        for pattern in (rf" (?P<a>){lead} , (?P<b>.+)", rf" (?P<a>.+?) (?:, )?{lead} (?:, (?P<b>[^,]+))?"):
            found = compiled(pattern).fullmatch(line)
            if found and (not found["b"] or found["a"].count(" ") < 4):
                return spaced(f"{found['source']} {said} {THAT} {found['a']} {found['b'] or ''}")
    if not phrase(rules.says).search(line):
        return line
    source = r"(?P<source>[^ ,]+(?: [^ ,]+){0,7}?)"
    for pattern in (
        rf" (?P<a>.+) , {source} {says} (?P<b>)",
        rf" (?P<a>.+) , (?:как )?{says} {source} (?P<b>)",
        rf" (?P<a>[^ ,]+(?: [^ ,]+){{0,3}}) , {says} {source} , (?P<b>.+)",
        rf" (?P<a>[^ ,]+(?: [^ ,]+){{0,3}}) , {source} {says} , (?P<b>.+)",
        rf" (?P<a>)как {says} {source} , (?P<b>.+)",
    ):
        found = compiled(pattern).fullmatch(line)
        if found and not rules.joiners.intersection(found["source"].split()[:1]):
            line = spaced(f"{found['source']} {found['verb']} {THAT} {found['a']} {found['b']}")
            break
    else:
        opens = r" (?:, )?(?:that|que|qu|что)| ,"
        if rules is grammar.ENGLISH:
            opens += rf"|(?= {grammar.REPORTED_CLAUSE})"
        line = phrase(rf"{says}(?:{opens})").sub(rf"\g<verb> {THAT}", line)
        line = phrase(rf"(said|says|warned|claimed|denied|表示|称|报道)( @\S+)?+(?! {THAT})").sub(
            rf"\g<0> {THAT}", line
        )
    return phrase(rf"(?:says|say|stated|reported|reports)(?=(?: @\S+)? {THAT})").sub("said", line)


def _ends_clause(tokens: list[str], at: int, names: frozenset[str], rules: Grammar) -> bool:
    word = tokens[at]
    following = tokens[at + 1 : at + 3]
    if word in _ANDS:
        in_subject = at == 1 or all(token in names or token == "the" or token[0] == "@" for token in tokens[:at])
        return not (in_subject or len(following) < 2 or following[1][0] == "@")
    if word == "to" and following and rules is grammar.ENGLISH:
        infinitive = following[0].isalpha() and following[0] not in names | _ARTICLES and following[0][-3:] != "ing"
        # "Plans to close" is one verb; "announced plans to close" is two, each with its own time.
        earlier = spaced(" ".join(tokens[max(at - 4, 0) : at - 1]))
        return infinitive and (tokens[at - 1] not in _INTENDS or bool(phrase(grammar.PAST).search(earlier)))
    if word == "than" and tokens[at - 1] in ("more", "less", "fewer"):
        return not (following and following[0][0].isdigit())
    if word == "as" and tokens[at - 1] in names:
        return False
    if rules is grammar.ENGLISH and _opens_verb(tokens, at, names):
        clause = takewhile(lambda i: tokens[i] not in _BREAKS, range(at - 1, 0, -1))
        return any(_opens_verb(tokens, i, names) for i in clause)
    return word in _STOPS or word in rules.joiners or word in rules.subordinators


def _opens_verb(tokens: list[str], at: int, names: frozenset[str]) -> bool:
    """Whether an English verb group starts here. A second one starts a clause: "sold the plant it bought"."""
    if not at or tokens[at] in names or not _is_verb(tokens[at]):
        return False
    previous = tokens[at - 2] if tokens[at - 1][0] in "@^" and at > 1 else tokens[at - 1]
    return not (
        previous in _BEFORE_NO_VERB or previous.endswith("ly") or (_is_verb(previous) and previous not in names)
    )


@lru_cache(maxsize=4096)
def _is_verb(word: str) -> bool:
    return word != "unchanged" and bool(compiled(grammar.VERB).fullmatch(word))


def _unfronted(tokens: list[str], names: frozenset[str], rules: Grammar) -> Iterator[list[str]]:
    """The sentence, and each way to put an adverbial that opens it back inside its clause."""
    yield tokens
    if len(tokens) < 3:
        return
    first = tokens[0]
    if first[0] == "@":
        yield from ([first, *rest] for rest in _uninverted(tokens[1:], names, rules))
        if tokens[1] in rules.prepositions:
            yield from ([first, *rest] for rest in _unfronted(tokens[1:], names, rules))
    if first in grammar.REMARKS and "," in tokens:
        comma = tokens.index(",")
        if _takes_a_remark(tokens[comma + 1 :], names):
            yield [*tokens[comma + 1 :], *tokens[:comma]]
    if first not in rules.prepositions and first not in rules.subordinators and first != "due":
        return
    has_comma = "," in tokens[:16] and rules.name not in ("de", "ru")
    for size in (tokens.index(","),) if has_comma else (2, 3, 4):
        opener, clause = tokens[:size], tokens[size + has_comma :]
        rests = list(_uninverted(clause, names, rules))
        # With no comma and no verb to end it, a longer opener might take the clause's verb along.
        if has_comma or size == 2 or names.issuperset(opener[1:]):
            rests.append(clause)
        for rest in rests:
            for at, word in enumerate(rest):
                if word == first or _ends_clause(rest, at, names, rules):
                    break
                if word not in rules.binders and (first not in rules.subordinators or at == len(rest) - 1):
                    yield [*rest[: at + 1], *opener, *rest[at + 1 :]]


def _takes_a_remark(tokens: list[str], names: frozenset[str]) -> bool:
    """Whether a remark at the end could belong to no second clause."""
    if not (_STOPS | grammar.ENGLISH.joiners).isdisjoint(tokens):
        return False
    second = next((at for at, word in enumerate(tokens) if word in grammar.ENGLISH.subordinators), len(tokens))
    return not any(_opens_verb(tokens, at, names) for at in range(second, len(tokens)))


def _uninverted(tokens: list[str], names: frozenset[str], rules: Grammar) -> Iterator[list[str]]:
    """Only the verb moves, so the nouns keep their order."""
    if rules.inverted and tokens and tokens[0] not in names and compiled(rules.inverted).fullmatch(tokens[0]):
        for size in range(2, min(len(tokens), 6) + 1):
            yield [*tokens[1:size], tokens[0], *tokens[size:]]


def _hoist(tokens: list[str], names: frozenset[str], rules: Grammar) -> list[str]:
    """Move the first time and the first manner of each clause to its start."""
    out: list[str] = []
    start = 0
    moved = preposition = ""
    for at, word in enumerate(tokens):
        # In "up from 3% in May", the time belongs to the old figure.
        if word[0] in "@^" and word[1:] and word[0] not in moved and preposition not in _COMPARES:
            out.insert(start + (word[0] == "^" and "@" in moved), word)
            moved += word[0]
            continue
        out.append(word)
        if word in rules.prepositions:
            preposition = word if tokens[at + 1 :] and tokens[at + 1][0].isdigit() else ""
        if _ends_clause(tokens, at, names, rules):
            start, moved, preposition = len(out), "", ""
    return out


def _swaps(tokens: list[str], names: frozenset[str], rules: Grammar) -> Iterator[list[str]]:
    """Exchange neighbours whose order says nothing: two phrases with their own prepositions, or joint subjects."""
    cuts = [
        at
        for at, word in enumerate(tokens)
        if word in rules.prepositions or word in _STOPS or word in rules.joiners or word in rules.subordinators
    ]
    for (left, middle), (_, right) in pairwise(pairwise([*cuts, len(tokens)])):
        leads = tokens[left], tokens[middle]
        unique = all(word in rules.prepositions and tokens.count(word) == 1 for word in leads)
        if unique and left + 1 < middle < right - 1 and not _ends_clause(tokens, middle, names, rules):
            yield tokens[:left] + tokens[middle:right] + tokens[left:middle] + tokens[right:]
    joins = [at for at in cuts if tokens[at] in _ANDS or tokens[at] == "while"]
    if len(joins) != 1 or any(word.startswith(("respect", "jeweils", "соответ")) for word in tokens):
        return
    at, start = joins[0], int(tokens[0][0] == "@")
    end = next((i for i in range(at + 1, len(tokens)) if tokens[i] not in names), at + 1)
    left_side, right_side = tokens[start:at], tokens[at + 1 :]
    if left_side and names.issuperset(left_side) and end > at + 1 and tokens[end] not in ("'s", "of"):
        yield [*tokens[:start], *tokens[at + 1 : end], tokens[at], *left_side, *tokens[end:]]
    elif not start and THAT not in tokens and all(_has_own_figure(side) for side in (left_side, right_side)):
        yield [*right_side, tokens[at], *left_side]


def _sorted_names(tokens: list[str], names: frozenset[str], rules: Grammar) -> Iterator[list[str]]:
    """Sort a closing list of names, unless another list or figure could be paired with it."""
    start = max((at + 1 for at, word in enumerate(tokens) if word in _LISTS), default=0)
    before, listed = tokens[:start], tokens[start:]
    is_list = start and len(_ANDS.intersection(listed)) == 1 and (names | _ANDS | {","}).issuperset(listed)
    if is_list and (_ANDS | {",", "to", "-"}).isdisjoint(before):
        items = compiled(rf" (?:, )?(?:{'|'.join(_ANDS)}) | , ").split(" ".join(listed))
        yield [*before, " + ".join(sorted(items))]


def _place_after_object(tokens: list[str], names: frozenset[str], rules: Grammar) -> Iterator[list[str]]:
    """Outside English, a place may stand between the verb and its object."""
    start = next((at for at, word in enumerate(tokens) if at and word in _LOCATES), 0)
    if not (start and rules.inverted and tokens[start - 1] not in names):
        return
    end = next((at for at in range(start + 1, len(tokens)) if tokens[at] not in names), 0)
    if end > start + 1 and compiled(rules.inverted).fullmatch(tokens[start - 1]):
        for at in range(end, len(tokens)):
            if tokens[at] in _LOCATES or _ends_clause(tokens, at, names, rules):
                return
            yield [*tokens[:start], *tokens[end : at + 1], *tokens[start:end], *tokens[at + 1 :]]


def _has_own_figure(side: list[str]) -> bool:
    """Whether these tokens are a clause of the kind "subject verb figure"."""
    return next((at for at, word in enumerate(side) if word[0].isdigit()), 0) >= 2 and "not" not in side
