"""The geometry of the line charts, in a box of 100 by 100. Every axis starts at 0, and a missing value is a gap."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from pipeline.outputs.coverage.figures import JobCoverage, Night

_MOST_DOTS = 31
_MOST_POINTS = 200


class Stroke(NamedTuple):
    line: str
    dots: str


class Chart(NamedTuple):
    title: str
    strokes: list[Stroke]
    """One for each model, in the job's order."""
    y_labels: list[str]
    """Top, middle and bottom."""
    x_labels: list[str]


def _stroke(points: Sequence[tuple[float, float | None]], top: float, dotted: bool) -> Stroke:
    line, dots = "", ""
    for _, stretch in groupby(points, lambda point: point[1] is None):
        places = [f"{100 * x:.2f} {100 - 100 * y / top:.1f}" for x, y in stretch if y is not None]
        line += "M" + "L".join(places) if len(places) > 1 else ""
        if dotted or len(places) == 1:
            dots += "".join(f"M{place}h0" for place in places)
    return Stroke(line, dots)


def ceiling(value: float) -> float:
    """The least round number that is no less than the value."""
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= value * (1 - 1e-9))


def _trend(job: JobCoverage, title: str, read: Callable[[Night], float | None], rate: bool, top: float = 0) -> Chart:
    days = (job.last_day - job.first_day).days or 1
    series = [[((night.day - job.first_day).days / days, read(night)) for night in m.nights] for m in job.models]
    top = top or ceiling(max((y or 0 for points in series for _, y in points), default=0))
    return Chart(
        title,
        [_stroke(points, top, len(job.run_ids) <= _MOST_DOTS) for points in series],
        [f"{100 * y:g}%" if rate else f"{y:,g}" for y in (top, top / 2, 0)],
        [str(job.first_day), str(job.last_day)],
    )


def trends(job: JobCoverage) -> list[Chart]:
    return [
        _trend(job, "Grounded rate", lambda night: night.grounded_rate, True, 1),
        _trend(job, "Span coverage", lambda night: night.span_coverage, True, 1),
        _trend(job, "Domains", lambda night: night.domains, False),
        _trend(job, "HHI", lambda night: night.hhi, False),
        _trend(job, "Jaccard overlap with the run before", lambda night: night.jaccard, False, 1),
    ]


def domain_trends(job: JobCoverage) -> list[Chart]:
    """The leading domains' rates, all on one scale."""
    rates = [night.rates for model in job.models for night in model.nights if night.rates]
    top = ceiling(max((max(night.values()) for night in rates), default=0))

    def chart(domain: str) -> Chart:
        return _trend(job, domain, lambda night: night.rates.get(domain), True, top)

    return [chart(domain) for domain in rates[0]] if rates else []


def concentration(job: JobCoverage) -> Chart:
    """The share that the largest domains hold together."""
    strokes = []
    for model in job.models:
        running, count = [0, *accumulate(model.tallies)], len(model.tallies)
        # Squared steps keep the detail at the steep start.
        ranks = sorted({round(count * (step / _MOST_POINTS) ** 2) for step in range(_MOST_POINTS + 1)}) if count else []
        strokes.append(_stroke([(rank / count, running[rank] / running[-1]) for rank in ranks], 1, False))
    return Chart("Share held by the largest domains", strokes, ["100%", "50%", "0%"], ["0%", "50% of domains", "100%"])


def longest_bar(job: JobCoverage) -> float:
    return max(share.rate_high for model in job.models for share in model.shares.values())
