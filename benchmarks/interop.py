"""`make interop`: the same Gemini responses, asked directly and through both routes of a real LiteLLM proxy.

The proxy stands on loopback in front of the simulator. The check fails unless every route gives the same answers,
sources, queries and supports, at a cost within 5%. With CITEWELL_SAMPLES, recorded responses are served too.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import duckdb
from aiohttp import web

import pipeline
from benchmarks.timing import report, scratch
from benchmarks.workload import MODEL, SHAPES, bodies
from pipeline.simulator import Scenario, Seen, Simulator

_KEY = "sk-interop-simulated"
_MOST_COST_GAP = 0.05
_START_SECONDS = 300
_ROWS = {
    "answers": "SELECT position, candidate_index, status, truncated, answer FROM answers",
    "sources": "SELECT position, candidate_index, chunk_index, uri, title, domain, cited FROM {}",
    "queries": "SELECT position, candidate_index, query_index, query FROM {}",
    "supports": "SELECT position, candidate_index, support_index, chunk_index, start_char, end_char, text FROM {}",
}
_TABLES = {"sources": "chunks"}
# LiteLLM downloads each of these at start unless it is told to use its own copy.
_LOCAL_COPIES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS")


def responses() -> list[bytes]:
    """Made-up responses in several scripts, and the recordings that searched the web and give an answer."""
    documents = [json.loads(body) for body in bodies(SHAPES["typical"]._replace(bodies=40))]
    for document in documents[::2]:
        usage = document["usageMetadata"] | {"toolUsePromptTokenCount": 9000, "thoughtsTokenCount": 700}
        document["usageMetadata"] = usage | {"totalTokenCount": usage["totalTokenCount"] + 9700}
    if samples := os.environ.get("CITEWELL_SAMPLES"):
        for path in sorted(Path(samples, "recordings/gemini").glob("*.json")):
            document = json.loads(path.read_bytes())
            first = (document.get("candidates") or [{}])[0]
            if (first.get("groundingMetadata") or {}).get("webSearchQueries") and first.get("content", {}).get("parts"):
                # The chat route names the model that was asked for, so every route is priced as that one.
                documents.append(document | {"modelVersion": MODEL})
    return [json.dumps(document).encode() for document in documents]


@asynccontextmanager
async def proxy(command: str, upstream: str, folder: Path) -> AsyncIterator[str]:
    """LiteLLM's URL, once it answers."""
    model = {"model": f"gemini/{MODEL}", "api_base": f"{upstream}/v1beta", "api_key": _KEY}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": _KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    environment = {f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL_COPIES}
    # Whatever else it might want from another host goes to the simulator, which refuses it.
    environment |= {"HTTP_PROXY": upstream, "HTTPS_PROXY": upstream, "NO_PROXY": "127.0.0.1"}
    environment |= {"HOME": str(folder), "PATH": os.defpath, "LITELLM_MODE": "PRODUCTION"}
    arguments = [command, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port, "--telemetry", "False"]
    log = folder / "litellm.log"
    with log.open("wb") as out, subprocess.Popen(arguments, cwd=folder, env=environment, stdout=out, stderr=out) as run:
        try:
            url = f"http://127.0.0.1:{port}"
            if not await _starts(url, run):
                sys.exit(f"LiteLLM did not start:\n{log.read_text(errors='replace')[-3000:]}")
            yield url
        finally:
            run.terminate()


async def _starts(url: str, process: subprocess.Popen[bytes]) -> bool:
    async with aiohttp.ClientSession() as session:
        for _ in range(_START_SECONDS):
            if process.poll() is not None:
                break
            with suppress(aiohttp.ClientError):
                async with session.get(f"{url}/health/liveliness") as response:
                    if response.ok:
                        return True
            await asyncio.sleep(1)
    return False


async def ask(folder: Path, route: str, model: str, url: str) -> tuple[dict[str, set[tuple]], float]:
    """The rows of each table, and the cost."""
    store = folder / route
    settings = {"budget": 1000, "concurrency": 4, "max_attempts": 1, "no_fallback": True, "allow_ungrounded": True}
    result = await pipeline.run(folder / "questions.txt", store=store, model=model, base_url=url, **settings)
    with duckdb.connect() as db:
        for table in ("answers", "chunks", "queries", "supports"):
            db.read_parquet(f"{store}/{table}/*/*.parquet").create_view(table)
        joined = {name: f"answers JOIN {_TABLES.get(name, name)} USING (answer_id)" for name in _ROWS}
        rows = {name: set(db.sql(query.format(joined[name])).fetchall()) for name, query in _ROWS.items()}
    return rows, result.summary.cost_usd or 0


async def compare(command: str, folder: Path) -> bool:
    served = responses()

    def script(seen: Seen) -> web.Response:
        return web.Response(body=served[int(seen.question.split()[1])], content_type="application/json")

    (folder / "questions.txt").write_text("".join(f"Question {n} of the check?\n" for n in range(len(served))))
    async with Simulator(Scenario(script=script)) as simulator, proxy(command, simulator.url, folder) as gateway:
        routes = {"direct": (MODEL, simulator.url), "native": (MODEL, gateway), "chat": (f"chat:{MODEL}", gateway)}
        got = {route: await ask(folder, route, *target) for route, target in routes.items()}
        all_searched = all(seen.search for seen in simulator.requests)
    expected, price = got["direct"]
    table = [
        [route, *(f"{len(rows[name] & expected[name])} of {len(expected[name])}" for name in _ROWS), f"${cost:.4f}"]
        for route, (rows, cost) in got.items()
    ]
    report(f"{len(served)} responses: rows that equal the direct route's", ["Route", *_ROWS, "cost"], table)
    for route, (rows, _) in got.items():
        for name in _ROWS:
            for row in sorted(rows[name] ^ expected[name], key=repr)[:6]:
                print(f"Only in the {route if row in rows[name] else 'direct'} route's {name}: {row!r:.300}")
    same = all(rows == expected and abs(cost - price) <= _MOST_COST_GAP * price for rows, cost in got.values())
    return same and all_searched and all(expected.values()) and price > 0


def main(command: str) -> None:
    os.environ["CITEWELL_API_KEY"] = _KEY
    with scratch() as folder:
        if not asyncio.run(compare(str(Path(command).absolute()), Path(folder))):
            sys.exit("The routes differ.")


if __name__ == "__main__":
    main(sys.argv[1])
