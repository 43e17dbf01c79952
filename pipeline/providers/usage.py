"""The `usage` object of OpenAI's two protocols, with what other services and gateways add to it."""

from typing import Annotated

from msgspec import Meta

from pipeline.core.records import Candidate, Reply
from pipeline.providers.common import Count, Wire

_Dollars = Annotated[float, Meta(ge=0, le=1e6)]


class _Details(Wire):
    cached_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    web_search_requests: Count | None = None


class _Tool(Wire):
    invocation: Count | None = None


class _Tools(Wire):
    search_web: _Tool | None = None


class _Cost(Wire):
    total_cost: _Dollars | None = None
    upstream_inference_cost: _Dollars | None = None


class Usage(Wire):
    prompt_tokens: Count | None = None
    input_tokens: Count | None = None
    completion_tokens: Count | None = None
    output_tokens: Count | None = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    server_tool_use_details: _Details | None = None
    server_tool_use: _Details | None = None
    tool_calls_details: _Tools | None = None
    num_search_queries: Count | None = None
    cost: _Dollars | _Cost | None = None
    cost_details: _Cost | None = None
    cost_in_usd_ticks: Annotated[int, Meta(ge=0, le=10**16)] | None = None
    is_byok: bool | None = None


_NONE = _Details()
_TICKS_IN_A_DOLLAR = 10**10


def counted_reply(candidates: list[Candidate], usage: Usage | None, searches: int) -> Reply:
    """`searches` are those that the reply lists. They are used where the usage has no count of its own."""
    usage = usage or Usage()
    output = usage.completion_tokens or usage.output_tokens or 0
    thought = (usage.completion_tokens_details or usage.output_tokens_details or _NONE).reasoning_tokens or 0
    searches = _searches(usage) or searches
    uncounted = not searches and any(candidate.chunks for candidate in candidates)
    return Reply(
        candidates,
        input_tokens=usage.prompt_tokens or usage.input_tokens or 0,
        # Reasoning is counted within the output, except by gateways whose count of it is the larger.
        output_tokens=output - thought if thought <= output else output,
        thought_tokens=thought,
        cached_tokens=(usage.prompt_tokens_details or usage.input_tokens_details or _NONE).cached_tokens or 0,
        searches=searches or int(uncounted),
        uncounted=uncounted,
        reported_cost=_cost(usage),
    )


def _searches(usage: Usage) -> int:
    counts = [
        details.web_search_requests
        for details in (usage.server_tool_use_details, usage.server_tool_use, usage.prompt_tokens_details)
        if details
    ]
    tool = usage.tool_calls_details and usage.tool_calls_details.search_web
    return max(count or 0 for count in (*counts, usage.num_search_queries, tool.invocation if tool else 0))


def _cost(usage: Usage) -> float | None:
    if usage.cost_in_usd_ticks is not None:
        return usage.cost_in_usd_ticks / _TICKS_IN_A_DOLLAR
    cost = usage.cost.total_cost if isinstance(usage.cost, _Cost) else usage.cost
    if cost is not None and usage.is_byok and usage.cost_details:
        # With the user's own upstream key, OpenRouter's cost is only its fee.
        return cost + (usage.cost_details.upstream_inference_cost or 0)
    return cost
