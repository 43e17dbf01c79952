"""The calendar's periods, for runs that recur and for a report's trends."""

from collections.abc import Callable
from datetime import date, timedelta

_FIRST_DAY: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(days=day.weekday()),
    "month": lambda day: day.replace(day=1),
    "quarter": lambda day: date(day.year, day.month - (day.month - 1) % 3, 1),
    "year": lambda day: date(day.year, 1, 1),
}
UNITS = tuple(_FIRST_DAY)
"""From the shortest to the longest."""


def first_day(day: date, unit: str) -> date:
    """The first day of the period that holds `day`. A week starts on Monday."""
    return _FIRST_DAY[unit](day)
