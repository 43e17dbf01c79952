"""Bad nights with default settings and the real service's latencies, in virtual time. The benchmark uses them too."""

import math
import random
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pipeline.core.settings import DEFAULT_MODEL
from pipeline.providers import provider
from pipeline.providers.prices import Prices
from pipeline.simulator import Scenario
from tests.support import World

REAL = {"latency": 12, "heavy_tail": True}
BAD_NIGHTS = {
    "503 on 70% of requests": {"overload_rate": 0.7},
    "503 on search alone for 2 minutes": {"search_outage": (0, 120)},
    "Everything down for 10 minutes": {"outage": (0, 600)},
    "The same, from the first second on": {"outage": (0.1, 600)},
    "A bare 429 on 20% of requests": {"throttle_rate": 0.2},
}
DEAR_NIGHTS = {
    "Answers go from 1 search to 30": ({"queries": 1, "dear_after": 600}, 25),
    "30% of connections cut after sending": ({"cut_rate": 0.3}, 10),
    "A gateway's 504 on 30%": ({"gateway_timeout_rate": 0.3}, 10),
    "One question in 20 takes 125 s and 30 searches": ({"slow_rate": 0.05}, 25),
}


class Night(NamedTuple):
    result: object
    seconds: float
    requests: list

    @property
    def counts(self):
        return counts(self.result)

    @property
    def billed(self):
        return billed(self.requests)


def counts(result):
    return {status: number for status, number in result.summary.counts.items() if number}


def billed(requests):
    """What a service that charges for the work it does would ask, whether or not its replies arrived."""
    gemini, prices = provider("gemini"), Prices(DEFAULT_MODEL, {})
    return math.fsum(prices.cost(gemini.read(seen.billed, ()))[0] for seen in requests if seen.billed)


def night(questions, service, seed=0, **options):
    """Asks a list in a store of its own. `service` has fields of a Scenario, and `options` are job-file keys."""
    random.seed(seed)
    with TemporaryDirectory() as folder, closing(World(Path(folder), Scenario(**REAL | service, seed=seed))) as world:
        return Night(world.run(questions, **options), world.elapsed, world.requests)
