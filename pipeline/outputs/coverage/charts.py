"""The geometry of the line charts, in a box of 100 by 100. Every axis starts at 0, and a missing value is a gap."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from itertools import accumulate, groupby
from typing import NamedTuple

from pipeline.outputs.coverage.figures import JobCoverage, Night, Subject
from pipeline.outputs.coverage.wording import percent, period

_MOST_DOTS = 31
_MOST_POINTS = 100
_MOST_NAMES = 8
# Points that would hide each other are drawn this far apart, as a part of the chart's height.
_APART = 0.02

Points = list[tuple[float, float | None]]


class Stroke(NamedTuple):
    label: str
    line: str
    dots: str


class Chart(NamedTuple):
    title: str
    strokes: list[Stroke]
    y_labels: list[str]
    """Top, middle and bottom."""
    x_labels: list[str]
    band: str = ""
    """The outline of the 95% interval, where there is one line."""


def _place(x: float, y: float) -> str:
    return f"{100 * x:.2f} {100 - 100 * y:.1f}"


def _strokes(series: Sequence[tuple[str, Points]], top: float, dotted: bool) -> list[Stroke]:
    strokes = []
    for (label, _), points in zip(series, _apart([points for _, points in series], top), strict=True):
        line, dots = "", ""
        for _, stretch in groupby(points, lambda point: point[1] is None):
            places = [_place(x, y) for x, y in stretch if y is not None]
            line += "M" + "L".join(places) if len(places) > 1 else ""
            if dotted or len(places) == 1:
                dots += "".join(f"M{place}h0" for place in places)
        strokes.append(Stroke(label, line, dots))
    return strokes


def _apart(series: Sequence[Points], top: float) -> list[Points]:
    """The series on a scale of 0 to 1. Points that coincide are spread around their place, so that each line shows."""
    columns: dict[float, list[tuple[float, int]]] = defaultdict(list)
    for number, points in enumerate(series):
        for x, y in points:
            columns[x] += [] if y is None else [(y / top, number)]
    heights = {}
    for x, column in columns.items():
        piles: list[list[tuple[float, int]]] = []
        for point in sorted(column):
            piles.append([point])
            while len(piles) > 1 and _spread(piles[-1])[0] - _spread(piles[-2])[-1] < _APART:
                piles[-2:] = [piles[-2] + piles[-1]]
        for pile in piles:
            heights.update({(number, x): y for (_, number), y in zip(pile, _spread(pile), strict=True)})
    return [[(x, heights.get((number, x))) for x, _ in points] for number, points in enumerate(series)]


def _spread(pile: Sequence[tuple[float, int]]) -> list[float]:
    middle = sum(y for y, _ in pile) / len(pile)
    return [middle + _APART * (place - (len(pile) - 1) / 2) for place in range(len(pile))]


def ceiling(value: float) -> float:
    """The least round number that is no less than the value."""
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= value * (1 - 1e-9))


def _along(day: date, days: Sequence[date]) -> float:
    return (day - days[0]).days / ((days[-1] - days[0]).days or 1)


def _highest(series: Sequence[tuple[str, Points]]) -> float:
    return max((y or 0 for _, points in series for _, y in points), default=0)


def _y_labels(top: float, rate: bool) -> list[str]:
    return [f"{100 * y:g}%" if rate else f"{y:,g}" for y in (top, top / 2, 0)]


def _trend(job: JobCoverage, title: str, read: Callable[[Night], float | None], rate: bool, top: float = 0) -> Chart:
    series = [(m.label, [(_along(night.day, job.days), read(night)) for night in m.nights]) for m in job.models]
    top = top or ceiling(_highest(series))
    strokes = _strokes(series, top, len(job.run_ids) <= _MOST_DOTS)
    return Chart(title, strokes, _y_labels(top, rate), [str(job.days[0]), str(job.days[-1])])


def trends(job: JobCoverage) -> list[Chart]:
    return [
        _trend(job, "Grounded rate", lambda night: night.grounded_rate, True, 1),
        _trend(job, "Span coverage", lambda night: night.span_coverage, True, 1),
        _trend(job, "Domains", lambda night: night.domains, False),
        _trend(job, "HHI", lambda night: night.hhi, False),
        _trend(job, "Jaccard overlap with the run before", lambda night: night.jaccard, False, 1),
    ]


def _rates(job: JobCoverage, label: str, subject: Subject, engine: int | None) -> tuple[str, Points]:
    """A line of rates by period. Its label gives the newest value."""
    standings = [(day, subject.standings.get((engine, day))) for day in job.periods]
    points = [(_along(day, job.periods), each.rate if each else None) for day, each in standings]
    return f"{label}: now {percent(points[-1][1])}", points


def _by_period(job: JobCoverage, title: str, series: Sequence[tuple[str, Points]], least: float = 0) -> Chart:
    top = ceiling(max(_highest(series), least))
    ends = [period(day, job.unit) for day in (job.periods[0], job.periods[-1])]
    return Chart(f"{title}, by {job.unit}", _strokes(series, top, True), _y_labels(top, True), ends)


def name_trends(job: JobCoverage) -> Chart:
    names = job.names.rows[:_MOST_NAMES]
    title = "Mention rate" + (f" of the {len(names)} leading names" if job.names.total > len(names) else "")
    return _by_period(job, title, [_rates(job, name.name, name, None) for name in names])


def subject_trend(job: JobCoverage, subject: Subject) -> Chart:
    """A line for each model. A single line has its interval around it."""
    title = "Mention rate" if subject.kind == "name" else "Answers that cite it"
    series = [_rates(job, model.label, subject, engine) for engine, model in enumerate(job.models)]
    if len(series) > 1:
        return _by_period(job, title, series)
    known = [(_along(day, job.periods), each) for day in job.periods if (each := subject.standings.get((None, day)))]
    top = ceiling(max(each.high for _, each in known))
    outline = [_place(x, each.high / top) for x, each in known] + [_place(x, each.low / top) for x, each in known[::-1]]
    return _by_period(job, title, series, top)._replace(band=f"M{'L'.join(outline)}Z")


def concentration(job: JobCoverage) -> Chart:
    """The share that the largest domains hold together."""
    # Squared steps keep the detail at the steep start. All models have the same steps, so that curves can be set apart.
    steps = [(step / _MOST_POINTS) ** 2 for step in range(_MOST_POINTS + 1)]
    series: list[tuple[str, Points]] = []
    for model in job.models:
        tallies, running = [*model.tallies, 0], [0, *accumulate(model.tallies)]
        ranks = [(x, *divmod(x * len(model.tallies), 1)) for x in steps if model.tallies]
        held: Points = [(x, (running[int(rank)] + part * tallies[int(rank)]) / running[-1]) for x, rank, part in ranks]
        series.append((model.label, held))
    x_labels = ["0%", "50% of domains", "100%"]
    return Chart("Share held by the largest domains", _strokes(series, 1, False), _y_labels(1, True), x_labels)
