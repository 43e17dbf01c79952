"""A run's id, its local date or period, and the window of time that a news run asks about."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pipeline.core.days import first_day
from pipeline.core.errors import InputError
from pipeline.core.settings import Job, RunInfo
from pipeline.jobs.job import remembered
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from pipeline.store.summary import read_summaries
from pipeline.store.windows import widen_windows

_LONGEST_REACH = timedelta(days=7)


def new_run(job: Job, store: Store, now: datetime | None = None) -> RunInfo:
    """What the run would be if it were created now. A run that exists keeps its own date and window."""
    now = now or datetime.now(UTC)
    zone = _zone(job.timezone)
    today = now.astimezone(zone).date()
    day, name = first_day(job.date or today, job.every or "day"), job.run or ""
    # A run made ahead of its date would later count as done, though its answers are too old.
    if day > today:
        raise InputError(f"--date {job.date} has not come yet: it is {today} in {zone.key}. Check it, and --timezone.")
    if day.year <= 1900:
        raise InputError(f"--date {job.date} is out of range. Write it as YYYY-MM-DD.")
    run_id = f"{name}-{day}" if job.daily or job.every else name
    run = RunInfo(run_id=run_id, job=name, run_date=day, timezone=zone.key, created_at=now, settings=remembered(job))
    if job.daily and not job.no_news:
        end = now if day == today else datetime.combine(day, time(23, 59, 59), zone).astimezone(UTC)
        run.window_end = end = end.replace(microsecond=0)
        start = end - timedelta(seconds=round(job.lookback_hours * 3600))
        if covered := _covered_until(store, run):
            start = min(start, max(covered, end - _LONGEST_REACH))
        run.window_start = start
    return run


def reach_back(ledger: Ledger, run: RunInfo, first: int) -> None:
    """Widens the window of each new item, from position `first` on, whose question has hours left uncovered."""
    if run.window_start and run.window_end:
        # An answer from eight days ago still decides whether the window is seven days long.
        days = (run.run_date - timedelta(age) for age in range(1, _LONGEST_REACH.days + 2))
        earlier = [run_id for day in days if ledger.store.ledger(run_id := f"{run.job}-{day}").exists()]
        widen_windows(ledger, first, earlier, run.window_start, run.window_end - _LONGEST_REACH)


def _covered_until(store: Store, run: RunInfo) -> datetime | None:
    """Where the window ended of the job's last run that got any answer with search."""
    for run_id in reversed(store.run_ids()):
        if run_id.startswith(f"{run.job}-") and run_id < run.run_id:
            for earlier in read_summaries(store, [run_id]):
                if earlier.info.job == run.job and (earlier.counts["grounded"] or earlier.counts["ungrounded"]):
                    return earlier.info.window_end
    return None


def _zone(name: str | None) -> ZoneInfo:
    if name is None:
        from tzlocal import get_localzone_name

        try:
            return ZoneInfo(get_localzone_name() or "UTC")
        except (LookupError, ValueError, OSError) as error:
            raise InputError("This machine's time zone has no name. Give one, as in --timezone Asia/Tokyo.") from error
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        like = next((each for each in available_timezones() if each.lower() == name.lower()), "Asia/Tokyo or UTC")
        raise InputError(
            f"The time zone {name!r} (`timezone`, --timezone) is unknown. Use a name such as {like}."
        ) from error
