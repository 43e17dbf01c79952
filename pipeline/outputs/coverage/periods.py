"""How a job's runs are grouped in time: into the periods of a trend, and into stretches to compare."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta

from pipeline.outputs.coverage.figures import Comparison

MOST_PERIODS = 31
_FIRST_DAY: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(days=day.weekday()),
    "month": lambda day: day.replace(day=1),
    "quarter": lambda day: date(day.year, day.month - (day.month - 1) % 3, 1),
    "year": lambda day: date(day.year, 1, 1),
}


def first_day(day: date, unit: str) -> date:
    return _FIRST_DAY[unit](day)


def unit_for(days: Sequence[date], every: str | None) -> str:
    """The shortest unit that gives a trend of readable length. It is never shorter than the job's own period."""
    units = list(_FIRST_DAY)
    units = units[units.index(every or "day") :]
    return next((unit for unit in units if len({first_day(day, unit) for day in days}) <= MOST_PERIODS), "year")


def comparisons(days: Sequence[date]) -> list[Comparison]:
    """The newest stretch against the one before it, then the later half against the earlier, which shows slow drift.

    The newest stretch is one run. For a job that runs most days it is a week, so that weekdays meet their like.
    """
    days = sorted(set(days))
    if len(days) < 2:
        return []
    this_week, last_week = ([day for day in days if (days[-1] - day).days // 7 == back] for back in (0, 1))
    if min(len(this_week), len(last_week)) >= 5:
        newest = Comparison(last_week, this_week)
    else:
        newest = Comparison(days[-2:-1], days[-1:])
    half = len(days) // 2
    return [newest, Comparison(days[:half], days[-half:])] if half >= 2 * len(newest.after) else [newest]
