"""How a job's runs are grouped in time: into the periods of a trend, and into stretches to compare."""

from collections.abc import Sequence
from datetime import date

from pipeline.core.days import UNITS, first_day
from pipeline.outputs.coverage.figures import Comparison

MOST_PERIODS = 31


def unit_for(days: Sequence[date], every: str | None) -> str:
    """The shortest unit that gives a trend of readable length. It is never shorter than the job's own period."""
    units = UNITS[UNITS.index(every or "day") :]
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
