"""The `simulate` command."""

import sys
from typing import Any

import click

from pipeline.cli.output import say
from pipeline.core.errors import InputError
from pipeline.core.text import command

_SHARE: dict[str, Any] = {"type": click.FloatRange(0, 1), "default": 0.0}
_SPAN: dict[str, Any] = {"type": click.FloatRange(0), "nargs": 2, "metavar": "FROM UNTIL"}


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--latency", type=click.FloatRange(0), default=0.3, show_default=True, help="Mean seconds for an answer.")
@click.option("--heavy-tail", is_flag=True, help="--latency is the median, with a long tail. 12 is like Google's.")
@click.option("--slow-rate", **_SHARE, help="The share of questions that take 125 s and make 30 searches.")
@click.option("--rpm", type=click.IntRange(1), help="A quota of requests a minute.")
@click.option("--sliding", is_flag=True, help="The quota's window slides.")
@click.option("--capacity", type=click.IntRange(1), help="Serve this many at a time, and refuse the rest.")
@click.option("--daily-quota", type=click.IntRange(0), help="Refuse everything after this many requests.")
@click.option("--search-quota", type=click.IntRange(0), help="Refuse search after this many requests with it.")
@click.option("--fault-rate", **_SHARE, help="The share of early tries that fail.")
@click.option("--overload-rate", **_SHARE, help="The share of requests that get a 503.")
@click.option("--throttle-rate", **_SHARE, help="The share that get an unexplained 429, whatever the load.")
@click.option("--cut-rate", **_SHARE, help="The share whose connection breaks when the work is done.")
@click.option("--gateway-timeout-rate", **_SHARE, help="The share that get a 504 when the work is done.")
@click.option("--outage", **_SPAN, help="Everything gets a 503 between these seconds after the first request.")
@click.option("--search-outage", **_SPAN, help="The same, for requests with search alone.")
@click.option("--queries", type=click.IntRange(0, 100), default=2, show_default=True, help="Searches for an answer.")
@click.option("--dear-after", type=click.IntRange(0), help="After this many requests, answers make 30 searches.")
def simulate(port: int, **scenario: Any) -> None:
    """Serve the simulator on this machine, for a free rehearsal."""
    import asyncio

    from pipeline.simulator import Scenario, Simulator

    async def serve() -> None:
        async with Simulator(Scenario(**scenario), port, keep_requests=False) as simulator:
            say(f"The simulator is at {simulator.url}. Its news is fictional. Ctrl-C stops it. Try:")
            rehearsal = command("run", "LIST", "--base-url", simulator.url, "--store", "data/rehearsal")
            say(f"CITEWELL_API_KEY=simulated {rehearsal}")
            sys.stdout.flush()
            await asyncio.Future()

    try:
        asyncio.run(serve())
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
