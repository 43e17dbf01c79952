"""Where a running invocation stands, in words."""

from pipeline.core.text import dollars, duration
from pipeline.sending.runner import Progress


def progress_count(progress: Progress) -> tuple[int, int]:
    """How many of how many are done: items, and once the readings have begun, readings."""
    if progress.readings_total:
        return progress.readings, progress.readings_total
    return progress.done.total(), progress.total


def progress_words(progress: Progress) -> tuple[str, str]:
    """What is done, and how fast it goes."""
    done = progress.done.total()
    pace = [f"{progress.in_flight} in flight", f"{dollars(progress.spent_usd)} spent"]
    if done and progress.elapsed and not progress.readings_total:
        rate = done / progress.elapsed
        left = progress.waiting + (progress.total - done) / rate
        pace += [f"{60 * rate:,.0f} a minute", f"about {duration(left)} left"]
    if progress.waiting >= 1:
        pace.append(f"waiting {duration(progress.waiting)} for quota")
    statuses = ", ".join(f"{number:,} {status}" for status, number in progress.done.most_common())
    counts = "{:,}/{:,}".format(*progress_count(progress)) + " readings" * bool(progress.readings_total)
    return ": ".join(filter(None, [counts, statuses])), ", ".join(pace)


def progress_line(progress: Progress) -> str:
    return "; ".join(progress_words(progress))
