"""Where a running invocation stands, in words."""

from pipeline.core.text import dollars, duration
from pipeline.sending.runner import Progress


def progress_words(progress: Progress) -> tuple[str, str]:
    """What is done, and how fast it goes."""
    done = progress.done.total()
    pace = [f"{progress.in_flight} in flight", f"{dollars(progress.spent_usd)} spent"]
    if done and progress.elapsed:
        rate = done / progress.elapsed
        left = progress.waiting + (progress.total - done) / rate
        pace += [f"{60 * rate:,.0f} a minute", f"about {duration(left)} left"]
    if progress.waiting >= 1:
        pace.append(f"waiting {duration(progress.waiting)} for quota")
    return ", ".join(f"{number:,} {status}" for status, number in progress.done.most_common()), ", ".join(pace)


def progress_line(progress: Progress) -> str:
    return f"{progress.done.total():,}/{progress.total:,}: {'; '.join(filter(None, progress_words(progress)))}"
