"""The main job from end to end against the simulator, in a store of its own."""

import os
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from pipeline.api.purge import purge
from pipeline.api.rerun import rerun
from pipeline.api.result import Result
from pipeline.api.run import run
from pipeline.api.sql import querying
from pipeline.core.errors import InputError
from pipeline.core.settings import Job, Questions
from pipeline.outputs.table import table
from pipeline.outputs.terminal import outcome
from pipeline.sending.runner import wrong_kind
from pipeline.simulator import Scenario, Seen, Simulator
from pipeline.store.layout import Store
from pipeline.store.summary import read_summaries

_KEY_ENV = "CITEWELL_DEMO_KEY"
_LIST, _NEWS = "demo", "demo-news"
_SECTIONS = {
    "Energy and transport": ["What is new in wind power and the grid?", "What is happening on rail and at the port?"],
    "Money": ["What did the central bank and inflation do?"],
    "Science and health": ["What is the latest in space and ocean research?", "What is new in hospital care?"],
    "中文": ["能源和经济有什么最新新闻？"],
}
_MORE = [
    "How are electricity prices changing?",
    "Which ferry and shipping orders were placed?",
    "How is the housing market doing?",
    "Which vaccine trial reported results?",
    "Who is building chips?",
    "How fast is solar growing?",
]
_SOURCES = f"""SELECT domain, answers, round(share, 2) AS share FROM domain_share
WHERE run_id = '{_LIST}' ORDER BY answers DESC, domain LIMIT 8"""


def _faults(seen: Seen) -> str | None:
    if seen.question == _MORE[0]:
        return "search_refused" if seen.search else None
    if seen.number == 0:
        return {_MORE[1]: "503", _MORE[2]: "reset", _MORE[3]: "bad_request"}.get(seen.question)
    return None


async def demo(path: Path, say: Callable[[str], None]) -> Result:
    store = Store(path)
    store.create(simulated=True)
    if not store.simulated:
        raise InputError(wrong_kind(store))
    if earlier := [each.run_id for each in read_summaries(store) if each.info.job in (_LIST, _NEWS)]:
        purge(earlier, store=path)
    os.environ[_KEY_ENV] = "simulated"
    questions = store.path / f"{_LIST}.txt"
    questions.write_text("\n".join([*(each for some in _SECTIONS.values() for each in some), *_MORE, ""]), "utf-8")

    say("SIMULATED: fictional news from a server on this machine. No key is used and nothing is paid.\n")
    async with Simulator(Scenario(latency=0.05, script=_faults)) as simulator:
        endpoint = {"store": store.path, "base_url": simulator.url, "key_env": _KEY_ENV}
        say(f"1. Ask {path / questions.name}, meeting a 503, a broken connection and two refusals.")
        say(outcome((await run(questions, on_progress=None, **endpoint)).summary))
        simulator.scenario.script = None
        say("\n2. Rerun: only the gaps are asked again.")
        say(outcome((await rerun(_LIST, store=path)).summary))

        say(f"\n3. The sources, in SQL.\n{_SOURCES}\n")
        with querying(store, _SOURCES) as connection:
            found = connection.sql(_SOURCES)
            say("\n".join(table(found.columns, found.fetchall())))

        say("\n4. A news digest, three nights running. What was already reported is folded away.")
        sections = [Questions(title=title, questions=some) for title, some in _SECTIONS.items()]
        job = Job(run=_NEWS, title="The Velmark Morning", sections=sections, digest=str(store.path / "digest"))
        for age in (2, 1, 0):
            day = datetime.now().astimezone().date() - timedelta(age)
            result = await run(job, on_progress=None, date=day, **endpoint)
            say(outcome(result.summary))
    return result
