"""A list, a research job and a digest, from end to end against the simulator, in a store of its own."""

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
from pipeline.core.settings import Job, Questions, Wanted
from pipeline.outputs.table import table
from pipeline.outputs.terminal import outcome
from pipeline.sending.runner import wrong_kind
from pipeline.simulator import Scenario, Seen, Simulator
from pipeline.store.layout import Store
from pipeline.store.summary import read_summaries

_KEY_ENV = "CITEWELL_DEMO_KEY"
_LIST, _RESEARCH, _NEWS = "demo", "demo-research", "demo-news"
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
WHERE run_id = '{_LIST}' ORDER BY answers DESC, domain LIMIT 5"""
_RESEARCH_JOB = Job(
    run=_RESEARCH,
    questions=["Velmark Ferries", "Kestrel Cable"],
    template="Tell me about {question}.",
    extract={"ceo": "The chief executive", "employees": Wanted(type="integer"), "revenue": Wanted(type="number")},
)
_FINDINGS = f"""SELECT question, name, value, evidence, domains[1] AS source
FROM findings JOIN answers USING (run_id, answer_id) WHERE run_id = '{_RESEARCH}' ORDER BY position, finding_index"""
_STORIES = """SELECT headline AS "top stories", domain_count AS publishers, first_seen::VARCHAR AS since
FROM stories WHERE run_id = '{}' AND rank <= 3 ORDER BY rank"""


def _faults(seen: Seen) -> str | None:
    if seen.question == _MORE[0]:
        return "search_refused" if seen.search else None
    if seen.number == 0:
        return {_MORE[1]: "503", _MORE[2]: "reset", _MORE[3]: "bad_request"}.get(seen.question)
    return None


async def demo(path: Path, say: Callable[[str], None]) -> Result:
    """Returns the last night's result."""
    store = Store(path)
    store.create(simulated=True)
    if not store.simulated:
        raise InputError(wrong_kind(store))
    if earlier := [each.run_id for each in read_summaries(store) if each.info.job in (_LIST, _RESEARCH, _NEWS)]:
        purge(earlier, store=path)
    os.environ[_KEY_ENV] = "simulated"

    say("SIMULATED: fictional news from a server on this machine. No key is used and nothing is paid.\n")
    async with Simulator(Scenario(latency=0.05, script=_faults)) as simulator:
        endpoint = {"store": path, "base_url": simulator.url, "key_env": _KEY_ENV}
        questions = path / f"{_LIST}.txt"
        questions.write_text("\n".join([*(each for some in _SECTIONS.values() for each in some), *_MORE, ""]), "utf-8")
        say(f"1. Ask {questions}, meeting a 503, a broken connection and two refusals.")
        say(outcome((await run(questions, on_progress=None, **endpoint)).summary))
        simulator.scenario.script = None
        say("\n2. Rerun: only the gaps are asked again.")
        say(outcome((await rerun(_LIST, store=path)).summary))

        say(f"\n3. The sources, in SQL.\n{_SOURCES}\n")
        say(_table(store, _SOURCES))

        say("\n4. Research into columns: each fact is typed, and checked against the sentence that cites its source.")
        say(outcome((await run(_RESEARCH_JOB, on_progress=None, **endpoint)).summary) + "\n")
        say(_table(store, _FINDINGS))

        say("\n5. A news digest, three nights running. What was already reported is folded away, even in other words.")
        sections = [Questions(title=title, questions=some) for title, some in _SECTIONS.items()]
        job = Job(run=_NEWS, title="The Velmark Morning", sections=sections, digest=str(store.path / "digest"))
        for age in (2, 1, 0):
            day = datetime.now().astimezone().date() - timedelta(age)
            result = await run(job, on_progress=None, date=day, **endpoint)
            say(outcome(result.summary))
        say("\n" + _table(store, _STORIES.format(result.run_id)))
    return result


def _table(store: Store, query: str) -> str:
    with querying(store, query) as connection:
        found = connection.sql(query)
        return "\n".join(table(found.columns, found.fetchall()))
