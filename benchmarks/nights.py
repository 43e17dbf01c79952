"""Bad nights with default settings and the real service's latencies. Time is virtual, and the HTTP is real."""

import logging
import os
from statistics import mean, median

from benchmarks.timing import report
from tests.nights import BAD_NIGHTS, DEAR_NIGHTS, night

_NIGHTS = 100
_SEEDS = range(5)


def _complete(name: str, service: dict[str, object]) -> tuple[object, ...]:
    nights = [night(20, service, seed) for seed in range(_NIGHTS)]
    whole = sum(each.counts == {"grounded": 20} and each.result.exit_code == 0 for each in nights)
    seconds = [each.seconds for each in nights]
    sent, billed = mean(len(each.requests) for each in nights), mean(each.billed for each in nights)
    return (
        name,
        f"{whole} of {_NIGHTS}",
        f"{median(seconds):.0f}",
        f"{max(seconds):.0f}",
        f"{sent:.0f}",
        f"${billed:.2f}",
    )


def _seconds(rate: float) -> list[float]:
    nights = [night(1000, {"throttle_rate": rate}, seed, budget=1000) for seed in _SEEDS]
    assert all(each.counts == {"grounded": 1000} for each in nights)
    return [each.seconds for each in nights]


def _money(name: str, service: dict[str, object], budget: float) -> tuple[object, ...]:
    worst = max((night(2000, service, seed, budget=budget) for seed in _SEEDS), key=lambda each: each.billed)
    summary = worst.result.summary
    amounts = (f"${amount:.2f}" for amount in (budget, worst.billed, summary.cost_usd, summary.charged_usd))
    return name, *amounts, ", ".join(f"{count:,} {status}" for status, count in worst.counts.items())


def main() -> None:
    os.environ["CITEWELL_API_KEY"] = "simulated"
    logging.disable(logging.WARNING)
    names = ["Service", "Nights with 20 of 20 grounded", "Median seconds", "Longest", "Requests", "Billed"]
    report("20 questions on bad nights", names, (_complete(*each) for each in BAD_NIGHTS.items()))

    times = {rate: _seconds(rate) for rate in (0, 0.05, 0.2)}
    usual = mean(times[0])
    rows = [
        (f"{rate:.0%}", f"{mean(s):.0f}", f"{mean(s) / usual:.2f}", f"{max(s) / usual:.2f}")
        for rate, s in times.items()
    ]
    report("1,000 questions with random 429s", ["Refused", "Mean seconds", "Times none", "Worst of five"], rows)

    names = ["Service", "Budget", "Billed", "Known cost", "With what may have been billed", "Result"]
    report("The budget, worst of five", names, (_money(name, *each) for name, each in DEAR_NIGHTS.items()))
