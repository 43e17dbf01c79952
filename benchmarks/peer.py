"""Asks a list through a peer, in the peers' environment: `peer.py NAME LIST URL`. The URL must be on loopback."""

import asyncio
import json
import os
import sys
from functools import partial
from pathlib import Path

MODEL = "gemini-3.5-flash-lite"
CONCURRENCY = 64
SEARCH = [{"google_search": {}}]


async def pool(questions, ask):
    rest = iter(questions)

    async def worker():
        for question in rest:
            await ask(question)

    await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))


async def bare_aiohttp(questions, url):
    import aiohttp

    async with aiohttp.ClientSession(headers={"x-goog-api-key": "simulated"}) as session:

        async def ask(question):
            body = {"contents": [{"parts": [{"text": question}]}], "tools": SEARCH}
            async with session.post(f"{url}/v1beta/models/{MODEL}:generateContent", json=body) as response:
                response.raise_for_status()
                await response.read()

        await pool(questions, ask)


async def google_genai(questions, url):
    from google import genai
    from google.genai import types

    client = genai.Client(api_key="simulated", http_options=types.HttpOptions(base_url=url, api_version="v1beta"))
    config = types.GenerateContentConfig(tools=[types.Tool(google_search=types.GoogleSearch())])

    async def ask(question):
        response = await client.aio.models.generate_content(model=MODEL, contents=question, config=config)
        assert response.candidates[0].grounding_metadata.grounding_supports

    await pool(questions, ask)
    await client.aio.aclose()


async def lm_deluge(questions, url, out=None):
    from lm_deluge import LLMClient
    from lm_deluge.api_requests import gemini
    from lm_deluge.models import register_model

    # It has no way to send the search tool.
    build = gemini._build_gemini_request

    async def build_with_search(*arguments, **options):
        return await build(*arguments, **options) | {"tools": SEARCH}

    gemini._build_gemini_request = build_with_search
    os.environ["SIMULATED_KEY"] = "simulated"
    register_model("simulated", MODEL, f"{url}/v1beta", "SIMULATED_KEY", api_spec="gemini")
    client = LLMClient(
        "simulated", max_requests_per_minute=10**9, max_tokens_per_minute=10**12, max_concurrent_requests=CONCURRENCY
    )
    responses = await client.process_prompts_async(questions, show_progress=False)
    assert all(response.completion for response in responses)
    if out:
        # Only the raw response has the sources. Its own record has the prompt, the text and the cost.
        with out.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(each.to_dict() | {"raw": each.raw_response}) + "\n" for each in responses)


if __name__ == "__main__":
    name, path, url = sys.argv[1:]
    assert url.startswith("http://127.0.0.1:")
    peers = {"bare aiohttp": bare_aiohttp, "google-genai": google_genai, "lm-deluge": lm_deluge}
    peers["lm-deluge, saving JSON Lines"] = partial(lm_deluge, out=Path(path).with_name("answers.jsonl"))
    asyncio.run(peers[name](Path(path).read_text(encoding="utf-8").splitlines(), url))
