"""The plain answers that a report opens with, the same for the terminal and the page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.core.text import counted, one_line
from pipeline.outputs.coverage.figures import Comparison, JobCoverage, Move, Subject
from pipeline.outputs.coverage.wording import decimal, percent

Part = str | Subject
_NAMED = 3
_NAMED_MOVERS = 4
_FEW_QUESTIONS = 20


class Lead(NamedTuple):
    title: str
    section: str
    """The part of the page that says more."""
    parts: list[Part]
    """The page shows a subject as a link."""


def leads(job: JobCoverage) -> Iterator[Lead]:
    if cited := [each for each in job.publishers.rows if each.overall.hits][:_NAMED]:
        rates = [f" ({percent(each.overall.rate)}{' of answers' * (each is cited[0])})" for each in cited]
        yield Lead("Cited most", "publishers", [*_listed(list(zip(cited, rates, strict=True))), "."])
    if job.names.rows:
        yield Lead("Mentioned most", "names", _mentioned(job.names.rows))
    if job.names.rows or job.publishers.rows:
        for comparison, title in zip(job.comparisons, ("Rose and fell", "Longer term"), strict=False):
            yield Lead(title, "moves", _moved(job, comparison))
    if absent := [name for name in job.names.rows if name.absences.total]:
        yield Lead("Absent", "names", _absent(sorted(absent, key=lambda name: -name.absences.total)))
    if job.gaps.rows:
        yield Lead("Failed", "failed", [_failed(job)])
    if quiet := sum(model.quiet for model in job.models):
        text = f"In {quiet:,} of {counted(job.answered, 'answer')}, the model searched and found nothing new."
        yield Lead("Quiet nights", "quiet", [text])


def moves_in(job: JobCoverage, comparison: Comparison) -> list[tuple[Subject, Move]]:
    """The listed subjects that moved beyond the noise: names first, and the largest moves first."""
    found = [
        (subject, move)
        for subject in (*job.names.rows, *job.publishers.rows)
        for move in subject.moves
        if move.comparison is comparison and move.beyond_noise
    ]
    return sorted(found, key=lambda pair: (pair[0].kind, -abs(pair[1].after - pair[1].before)))


def _listed(entries: Sequence[tuple[Subject, str]], others: int = 0) -> list[Part]:
    """Each subject with its words after it, joined as in "A, B and C"."""
    groups: list[Sequence[Part]] = [*entries, *([[counted(others, "other")]] if others else [])]
    parts: list[Part] = []
    for place, group in enumerate(groups):
        parts += ["" if not place else " and " if place == len(groups) - 1 else ", ", *group]
    return parts


def _mentioned(names: Sequence[Subject]) -> list[Part]:
    seen, unseen = [name for name in names if name.overall.hits], [name for name in names if not name.overall.hits]
    if not seen:
        return ["No answer mentions a watched name. Check their spellings and `aliases`."]
    first, best = seen[0], seen[0].overall
    parts: list[Part] = [
        first,
        f" is mentioned in {percent(best.rate)} of answers, with a share of voice of {percent(best.share)} and a mean "
        f"place of {decimal(best.mean_place, 1)}.",
        f" Its own sites are cited in {percent(best.linked_rate)}." if first.has_domains else "",
    ]
    if rest := [(name, f" ({percent(name.overall.rate)})") for name in seen[1:_NAMED]]:
        parts += [" Next: ", *_listed(rest), "."]
    if unseen:
        parts += [" Never mentioned: ", *_listed([(n, "") for n in unseen[:_NAMED]], len(unseen[_NAMED:])), "."]
    return parts


def _absent(names: Sequence[Subject]) -> list[Part]:
    entries = [(name, f" from {name.absences.total:,}") for name in names[:_NAMED_MOVERS]]
    entries[0] = (names[0], f" is absent from {counted(names[0].absences.total, 'question')}")
    others = f" The same goes for {counted(len(names) - len(entries), 'other name')}." * (len(names) > len(entries))
    return ["Where the newest answers name a rival, ", *_listed(entries), ".", others]


def _moved(job: JobCoverage, comparison: Comparison) -> list[Part]:
    before, after = comparison.before, comparison.after
    if comparison is not job.comparisons[0]:
        when = f"In the last {len(after):,} runs against the first {len(before):,}, "
    elif len(after) > 1:
        when = f"In the week to {after[-1]} against the week before, "
    else:
        when = f"In the run of {after[0]} against that of {before[0]}, "
    if not comparison.questions:
        return [when, "no question has answers to compare."]
    if not (moves := moves_in(job, comparison)[:_NAMED_MOVERS]):
        few = f" With only {counted(comparison.questions, 'question')} to compare, a change must be large to show."
        return [when, "nobody moved beyond the noise.", few * (comparison.questions < _FEW_QUESTIONS)]
    entries = [
        (subject, f" {'rose' if m.after > m.before else 'fell'} from {percent(m.before)} to {percent(m.after)}")
        for subject, m in moves
    ]
    others = comparison.moved - len(entries)
    return [when, *_listed(entries), f". {others:,} more moved beyond the noise." if others else "."]


def _failed(job: JobCoverage) -> str:
    gap = job.gaps.rows[0]
    question = f"“{one_line(gap.question, 100)}”"
    if not job.failed_questions:
        return f"Nothing in the newest run. The last failure was on {gap.day}, of {question}"
    lack = "lacks" if job.failed_questions == 1 else "lack"
    example = ":" if job.failed_questions == 1 else ", such as"
    return (
        f"In the newest run, {counted(job.failed_questions, 'question')} {lack} a searched answer{example} {question}"
    )
