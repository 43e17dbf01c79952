"""The simulator in a process of its own, serving made-up responses with the size and entropy of real ones."""

import asyncio
import base64
import json
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, cycle
from typing import NamedTuple

from aiohttp import web

from pipeline.simulator import Scenario, Simulator

MODEL = "gemini-3.5-flash-lite"


class Shape(NamedTuple):
    supports: int
    chunks: int
    words: int
    scripts: tuple[str, ...]
    bodies: int


_LATIN, _ACCENTED, _CYRILLIC = "etaoinshrdlucmfwyp", "etaoinsréüøçñ", "оеаинтсрвлкмдпу"
_HAN = "".join(map(chr, range(0x4E00, 0x5200)))
_MIXED = (_LATIN, _LATIN, _ACCENTED, _CYRILLIC, _HAN)
# There are more bodies than fit a shard, so that Parquet cannot gain from their repeating.
SHAPES = {
    "typical": Shape(15, 10, 11, _MIXED, 1499),
    "long answers": Shape(15, 10, 250, _MIXED, 211),
    "many supports": Shape(200, 60, 11, _MIXED, 211),
    "CJK": Shape(15, 10, 22, (_HAN,), 1499),
}


def bodies(shape: Shape) -> list[bytes]:
    draw = random.Random(7)
    weights = list(accumulate(1 / rank for rank in range(1, 3001)))
    vocabularies = {
        script: ["".join(draw.choices(script, k=2 if script == _HAN else draw.randint(2, 9))) for _ in weights]
        for script in shape.scripts
    }
    domains = [f"{''.join(draw.choices(_LATIN, k=8))}.{draw.choice(['com', 'org', 'co.uk'])}" for _ in weights]
    style = "".join(
        f".c{n} {{ margin: {draw.random():.4f}px; color: #{draw.getrandbits(24):06x}; }}\n" for n in range(85)
    )

    def sentence(script: str) -> str:
        words = [*draw.choices(vocabularies[script], cum_weights=weights, k=shape.words), str(draw.randint(1, 999))]
        return "".join(words) + "。" if script == _HAN else " ".join(words).capitalize() + "."

    def link() -> str:
        token = base64.urlsafe_b64encode(draw.randbytes(140)).decode()
        return f"https://vertexaisearch.cloud.google.com/grounding-api-redirect/{token}"

    def body() -> bytes:
        text, size, supports = "", 0, []
        for _ in range(shape.supports):
            claim = sentence(draw.choice(shape.scripts))
            text += f"* {claim}\n"
            start, size = size + 2, size + 3 + len(claim.encode())
            indices = draw.sample(range(shape.chunks), draw.choice([1, 1, 2, 3]))
            segment = {"startIndex": start, "endIndex": size - 1, "text": claim}
            supports.append({"segment": segment, "groundingChunkIndices": indices})
        queries = [sentence(shape.scripts[0])[:40] for _ in range(3)]
        chips = "".join(f'<a class="chip" href="{link()}">{query}</a>' for query in queries)
        titles = draw.choices(domains, cum_weights=weights, k=shape.chunks)
        grounding = {
            "searchEntryPoint": {"renderedContent": f'<style>{style}</style><div class="carousel">{chips}</div>'},
            "groundingChunks": [{"web": {"uri": link(), "title": title}} for title in titles],
            "groundingSupports": supports,
            "webSearchQueries": queries,
        }
        content = {"role": "model", "parts": [{"text": text}]}
        response = {
            "candidates": [{"content": content, "finishReason": "STOP", "index": 0, "groundingMetadata": grounding}],
            "usageMetadata": {"promptTokenCount": 40, "candidatesTokenCount": 500, "totalTokenCount": 540},
            "modelVersion": MODEL,
        }
        return json.dumps(response, ensure_ascii=False, separators=(",", ":")).encode()

    return [body() for _ in range(shape.bodies)]


@contextmanager
def serving(shape: str = "typical") -> Iterator[str]:
    """The server's URL. It refuses a question that starts with `Refuse` the first time that it is asked."""
    with subprocess.Popen([sys.executable, "-m", __spec__.name, shape], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


async def _serve(shape: Shape) -> None:
    responses, refused = cycle(bodies(shape)), set()

    def script(seen):
        if not seen.search:
            return "bad_request"
        if seen.question.startswith("Refuse") and seen.question not in refused:
            refused.add(seen.question)
            return "bad_request"
        return web.Response(body=next(responses), content_type="application/json")

    async with Simulator(Scenario(script=script), keep_requests=False) as simulator:
        print(simulator.url, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    import uvloop

    uvloop.run(_serve(SHAPES[sys.argv[1]]))
