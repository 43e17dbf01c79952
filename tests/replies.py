"""Made-up response bodies in each protocol, whole and as streams of events."""

import json

from pipeline.providers import provider
from tests.support import support_rows

A, B = "https://a.example/x", "https://b.example/y"
REDIRECT = "https://vertexaisearch.cloud.google.com/grounding-api-redirect/"


def encoded(document):
    return document if isinstance(document, bytes) else json.dumps(document).encode()


def read(name, document, *earlier):
    return provider(name).read(encoded(document), list(map(encoded, earlier)))


def claims(candidate):
    """Each support's text and page, once its span is checked."""
    urls = {chunk[0]: chunk[3] for chunk in candidate.chunks}
    for _, _, start, end, text, _ in support_rows(candidate):
        assert start is None or candidate.text[start:end] == text
    return [(text, urls.get(chunk), placement) for _, chunk, _, _, text, placement in support_rows(candidate)]


def grounding(text, *cited, queries=("q",)):
    """Gemini's metadata, in which a publisher of its own backs the last place where each of `cited` stands."""
    supports = []
    for index, claim in enumerate(cited):
        start = len(text[: text.rindex(claim)].encode())
        # Google leaves out an offset that is zero.
        segment = {"startIndex": start} if start else {}
        segment |= {"endIndex": start + len(claim.encode()), "text": claim}
        supports.append({"segment": segment, "groundingChunkIndices": [index]})
    chunks = [{"web": {"uri": f"{REDIRECT}{index}", "title": f"p{index}.example"}} for index in range(len(cited))]
    return {"webSearchQueries": list(queries), "groundingChunks": chunks, "groundingSupports": supports}


def generated(parts, *cited, reason="STOP", queries=("q",), **usage):
    parts = [parts] if isinstance(parts, str) else parts
    candidate = {"content": {"parts": [{"text": part} for part in parts]}, "finishReason": reason}
    candidate["groundingMetadata"] = grounding("".join(parts), *cited, queries=queries)
    return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 50, **usage}}


def completion(content, annotations=None, reason="stop", **fields):
    message = {"content": content, "annotations": annotations}
    return {"choices": [{"message": message, "finish_reason": reason}], **fields}


def cited(url, start=0, end=0):
    return {"type": "url_citation", "url_citation": {"url": url, "title": "T", "start_index": start, "end_index": end}}


def message(text, url=None, start=4, end=None, **fields):
    note = {"type": "url_citation", "url": url, "start_index": start, "end_index": end or len(text)}
    part = {"type": "output_text", "text": text, "annotations": [note] if url else []}
    return {"type": "message", "content": [part], **fields}


def call(status="completed", **action):
    return {"type": "web_search_call", "status": status, "action": {"type": "search", **action}}


def response(*output, **fields):
    return {"status": "completed", "output": list(output), **fields}


def use(query="q"):
    return {"type": "server_tool_use", "name": "web_search", "input": {"query": query}, "id": "s1"}


def found(*pages):
    return {"type": "web_search_tool_result", "content": [{"url": url, "page_age": age} for url, age in pages]}


def failed(code):
    return {"type": "web_search_tool_result", "content": {"type": "web_search_tool_result_error", "error_code": code}}


def said(text, *urls):
    return {"type": "text", "text": text, "citations": [{"url": url, "cited_text": "theirs"} for url in urls]}


def blocks(*content, reason="end_turn"):
    return {"content": list(content), "stop_reason": reason, "usage": {"input_tokens": 100, "output_tokens": 50}}


def saying(name, text):
    """A reply that searched and says this text. Only the chat protocol's has a source, which `[1]` names."""
    return {
        "gemini": generated(text),
        "chat": completion(text, citations=[A]),
        "openai": response(call(query="q"), message(text)),
        "anthropic": blocks(use(), found(), said(text)),
    }[name]


def events(name, document, size=7):
    """The events in which the service would stream that response, with its text in pieces of `size`."""

    def pieces(text):
        return [text[at : at + size] for at in range(0, len(text), size)]

    if name == "gemini":
        [candidate] = document["candidates"]
        text = "".join(part["text"] for part in candidate["content"]["parts"])
        yield from ({"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in pieces(text))
        yield document | {"candidates": [candidate | {"content": {"parts": [{"text": ""}]}}]}
    elif name == "chat":
        [choice] = document["choices"]
        yield from ({"choices": [{"delta": {"content": piece}}]} for piece in pieces(choice["message"]["content"]))
        yield {"choices": [{"delta": choice["message"] | {"content": None}, "finish_reason": choice["finish_reason"]}]}
        yield document | {"choices": []}
    elif name == "openai":
        yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
        for index, item in enumerate(document["output"]):
            for piece in (piece for part in item.get("content", ()) for piece in pieces(part["text"])):
                yield {"type": "response.output_text.delta", "output_index": index, "delta": piece}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": document}
    else:
        yield {"type": "message_start", "message": document | {"content": [], "stop_reason": None}}
        for index, block in enumerate(document["content"]):
            opening = {key: value for key, value in block.items() if key not in ("text", "citations", "input")}
            yield {"type": "content_block_start", "index": index, "content_block": opening}
            deltas = [{"citation": citation} for citation in block.get("citations", ())]
            deltas += [{"text": piece} for piece in pieces(block.get("text", ""))]
            deltas += [{"partial_json": piece} for piece in pieces(json.dumps(block.get("input"))) if "input" in block]
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}}


def sse(stream, line_end="\n", end="data: [DONE]"):
    lines = [": keep-alive", ""]
    for event in stream:
        lines += ["event: message", f"data: {json.dumps(event)}", ""]
    return line_end.join([*lines, end, ""]).encode()


def repeating(count):
    """Bodies in which one thing repeats, each of a shape that invites a pass over the text for every repeat."""
    text = "Üp it is. " * count
    yield "tags", "gemini", generated("Up. <think> a " * count + "</think>")
    yield "closing tags", "chat", completion(" " * 10 * count + "a </think> a " * count)
    yield "calls", "gemini", generated("TOOL_CODE\nprint(google_search.search())\nthought\nI should. " * count)
    yield "brackets", "chat", completion("[a](([1, `" * count, citations=[A])
    yield "links", "chat", completion("".join(f"[a]({REDIRECT}{n}) " for n in range(count)))
    yield "long annotations", "chat", completion(text, [cited(f"{A}{n}", 0, 10 * n + 9) for n in range(count)])
    yield "choices", "chat", {"choices": [{"message": {"content": "Up."}}] * count, "citations": [A] * (count // 100)}
    zigzag = generated(text, "Üp", "Üp it is. " * count)
    first, last = zigzag["candidates"][0]["groundingMetadata"]["groundingSupports"]
    last["segment"] = {"endIndex": 3, "text": "Üp"}
    zigzag["candidates"][0]["groundingMetadata"]["groundingSupports"] = [first, last] * count
    yield "segments out of order", "gemini", zigzag
    yield "searches", "anthropic", blocks(*[said("Let me search."), use(), found((A, None)), said("Up.", A)] * count)
    yield "events", "chat", sse(events("chat", completion(text.replace(". ", ".[1] "), citations=[A])))
