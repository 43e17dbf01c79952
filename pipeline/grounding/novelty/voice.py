"""A passive clause is restated as active, keeping who did what to whom, its tense and its negation."""

import re
from collections.abc import Iterator
from itertools import product

from pipeline.grounding.novelty.grammar import IRREGULAR, PARTICIPLE, THAT, Grammar, words
from pipeline.grounding.novelty.tokens import compiled

_MODAL = "will|would|may|might|can|could|should|must"
_ADVERB = "(?: not yet| not| never| also| already| now| still)"
_PASSIVES = {
    "en": rf"(?P<aux>(?:is|are) \w+ to be|(?:was|is|are){_ADVERB}?(?: being)?|(?:{_MODAL}){_ADVERB}? be"
    rf"|(?:has|have){_ADVERB} been|had{_ADVERB}? been)"
    rf" (?P<verb>{PARTICIPLE}(?: up| down| off| out| over)?) (?P<middle>(?:[^ ,]+ )*?)by",
    "fr": r"(?P<aux>a) été (?P<verb>\w+) (?P<middle>(?:[^ ,]+ )*?)par",
    "es": r"(?P<aux>fue|fueron|ha sido|será|serán) (?P<verb>\w+) (?P<middle>(?:[^ ,]+ )*?)por",
    "de": r"(?P<aux>wurden?) (?P<middle>)(?:von|durch)",
    "ru": r"(?P<aux>был[аои]?) (?P<verb>\w+)(?P<middle>)",
    "zh": r"(?P<aux>[将已] |)(?P<middle>)被",
}
# "Was awarded to Acme" is also "awarded Acme".
_GIVES = words("awarded granted given offered paid sent handed")
_NOMINATIVE = {"dem": "der das", "der": "die", "den": "die", "einem": "ein", "einer": "eine"}
_ACCUSATIVE = {"der": "den", "ein": "ein einen"}
_FROM_INSTRUMENTAL = {"ом": "/о", "ем": "ь/е", "ой": "а/ая", "ей": "я", "ым": "ый", "им": "ий", "ами": "ы/и"}
_TO_ACCUSATIVE = {"ая": "ую", "а": "у", "я": "ю"}
_TO_PAST = {"плен": "пил", "влен": "вил", "ен": "ил", "н": "л", "т": "л"}


def actives(line: str, rules: Grammar) -> Iterator[str]:
    """Each active reading of the line's first passive clause; where its agent ends is not known."""
    if rules.name not in _PASSIVES:
        return
    found = compiled(rf" {_PASSIVES[rules.name]} ").search(line)
    if not found:
        return
    left, rest = line[: found.start()].split(), line[found.end() :].split()
    start = max((i + 1 for i, word in enumerate(left) if word in (",", THAT) or word[0] in "@^"), default=0)
    # A subordinator may open the clause ("after Nova was fined") or lie in its subject ("versions before 4").
    for at in (start, *(i + 1 for i in range(start, len(left)) if left[i] in rules.subordinators)):
        yield from _restated(" ".join(left[:at]), " ".join(left[at:]), found, rest, rules)


def _restated(head: str, patient: str, found: re.Match[str], rest: list[str], rules: Grammar) -> Iterator[str]:
    ends = rules.prepositions | rules.subordinators | rules.joiners | {","}
    if not patient or not rest or rules.subordinators.intersection(found["middle"].split()):
        return
    for cut in range(1, len(rest) + 1):
        agent, tail = " ".join(rest[:cut]), " ".join(rest[cut:])
        if rules.name == "de":
            if cut < len(rest) and (rest[cut] in ends or cut == len(rest) - 1):
                yield from (f"{head} {clause}" for clause in _german(agent, patient, rest[cut:]))
        elif rules.name == "zh":
            # The verb follows its agent unmarked, and the two stay together in the active.
            if not tail or rest[cut] == ",":
                yield from (f"{head} {clause} {patient} {tail}" for clause in _chinese(found["aux"], rest[:cut]))
        elif rules.name == "ru":
            if cut <= 3 and (not tail or rest[cut] in ends):
                yield from (f"{head} {clause} {tail}" for clause in _russian(rest[:cut], found["verb"], patient))
        elif not tail or rest[cut] in ends:
            for verb in _VERBS[rules.name](found["aux"], found["verb"]):
                yield f"{head} {agent} {verb} {patient} {found['middle']} {tail}"
                if found["verb"] in _GIVES and found["middle"].startswith("to "):
                    yield f"{head} {agent} {verb} {found['middle'][3:]} {patient} {tail}"
        if tail and rest[cut] == ",":
            return


def _english(aux: str, verb: str) -> list[str]:
    participle, _, particle = verb.partition(" ")
    base, past = IRREGULAR.get(participle, ("", participle))
    bases = [base] if base else [participle[:-1], participle[:-2]]
    if participle.endswith("ied"):
        bases.append(participle[:-3] + "y")
    elif not base and participle[-3] == participle[-4]:
        bases.append(participle[:-3])
    first, *others = aux.split()
    if aux == "was not":
        forms = [f"did not {base}" for base in bases]
    elif first == "was" and "being" not in others:
        forms = [" ".join([*others, past])]
    elif aux.endswith("been"):
        forms = [f"{have} {' '.join(others[:-1])} {participle}" for have in _agreeing(first)]
    elif aux.endswith("being"):
        stems = [*bases, base + base[-1:]]
        forms = [f"{be} {' '.join(others[:-1])} {s.removesuffix('e')}ing" for be in _agreeing(first) for s in stems]
    elif aux.endswith("be"):
        forms = [f"{lead} {' '.join(others[:-1])} {base}" for lead in _agreeing(first) for base in bases]
    elif others == ["not"]:
        forms = [f"{do} not {base}" for do in ("do", "does") for base in bases]
    else:
        # "is cut by" must not become the past "cut".
        forms = [" ".join([*others, base + end]) for base in bases for end in ("", "s", "es") if base + end != past]
    return [f"{form} {particle}" for form in forms]


def _agreeing(aux: str) -> tuple[str, ...]:
    return next((pair for pair in (("is", "are"), ("has", "have")) if aux in pair), (aux,))


def _french(aux: str, verb: str) -> list[str]:
    return [f"{aux} {form}" for form in {verb, verb.removesuffix("s").removesuffix("e")}]


def _spanish(aux: str, verb: str) -> list[str]:
    found = compiled(r"(\w+)([ai])d[oa]s?").fullmatch(verb)
    if not found:
        return []
    stem, vowel = found.groups()
    if aux == "ha sido":
        forms = [f"ha {stem}{vowel}do"]
    elif aux.startswith("ser"):
        forms = [f"{stem}{link}{end}" for link in {"a": "a", "i": "ei"}[vowel] for end in ("rá", "rán")]
    else:
        forms = [stem + end for end in {"a": ("ó", "aron"), "i": ("ió", "ieron")}[vowel]]
    # A person as the object takes "a".
    return [*forms, *(f"{form} a" for form in forms)]


def _german(agent: str, patient: str, tail: list[str]) -> Iterator[str]:
    def declined(noun: str, articles: dict[str, str]) -> list[str]:
        first, _, rest = noun.partition(" ")
        return [f"{article} {rest}" for article in articles.get(first, first).split()]

    weak = tail[-1].removeprefix("ge")
    for subject in declined(agent, _NOMINATIVE):
        for target in declined(patient, _ACCUSATIVE):
            yield from (f"{subject} {have} {target} {' '.join(tail)}" for have in ("hat", "haben"))
            if weak.endswith("t"):
                yield from (f"{subject} {weak}{end} {target} {' '.join(tail[:-1])}" for end in ("e", "en"))


def _chinese(aux: str, act: list[str]) -> list[str]:
    if not aux:
        return [" ".join(act), " ".join([*act, "了"])]
    return [" ".join([*act[:size], aux, *act[size:]]) for size in range(1, len(act))]


def _russian(agent: list[str], participle: str, patient: str) -> Iterator[str]:
    def inflected(word: str, endings: dict[str, str]) -> list[str]:
        old = next((ending for ending in endings if word.endswith(ending)), None)
        return [word.removesuffix(old) + new for new in endings[old].split("/")] if old else [word]

    subjects = map(" ".join, product(*(inflected(word, _FROM_INSTRUMENTAL) for word in agent)))
    targets = {patient, " ".join(inflected(word, _TO_ACCUSATIVE)[0] for word in patient.split())}
    verbs = inflected(participle.rstrip("аоы"), _TO_PAST)
    for subject, verb, ending, target in product(subjects, verbs, ("", "а", "о", "и"), targets):
        yield f"{subject} {verb}{ending} {target}"


_VERBS = {"en": _english, "fr": _french, "es": _spanish}
