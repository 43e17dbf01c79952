"""What a response costs at list price. An unknown price is None, never 0."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import TypeVar

import msgspec

from pipeline.core.records import Reply
from pipeline.core.settings import Price

T = TypeVar("T")

_FLEX = 0.5
# What the priority tier multiplies token prices by. The first start of the model's name that matches decides.
_PRIORITY = {"gemini": 1.8, "gpt-4.1": 1.75, "gpt-4o": 1.7, "gpt-5-mini": 1.8, "gpt-5.5": 2.5, "": 2}
# What the budget counts for a reply that searched and gives no count. Gemini's models average from 3 to 19.
_ASSUMED_SEARCHES = {"gemini": 10, "": 4}
_SNAPSHOT = re.compile(r"(-\d{3}|[-@]\d{8}|-\d{4}-\d\d-\d\d)$")
# A typical grounded answer, for estimates where the store has no history.
_TYPICAL = Reply([], input_tokens=2000, output_tokens=800, searches=4)
_UNSEARCHED = msgspec.structs.replace(_TYPICAL, searches=0)


@cache
def _listed() -> dict[str, Price]:
    table = tomllib.loads((files(__package__) / "prices.toml").read_text("utf-8"))
    return msgspec.convert(table["models"], dict[str, Price])


@cache
def _highest() -> Price:
    listed = _listed().values()
    return Price(*(max(getattr(price, name) or 0 for price in listed) for name in ("input", "output", "search")))


class Prices:
    """The prices of one model's responses. The job's own prices win over the table."""

    def __init__(self, model: str, overrides: Mapping[str, Price], tier: str | None = None) -> None:
        self._model = model
        self._overrides = overrides
        self._tier = tier
        self._by_version: dict[str | None, Price | None] = {}

    def price(self, version: str | None = None) -> Price | None:
        """By the version that answered where that is known, else by the model that was asked."""
        if version not in self._by_version:
            names = [form for name in (version, self._model) if name for form in _forms(name)]
            found = (table[name] for table in (self._overrides, _listed()) for name in names if name in table)
            self._by_version[version] = next(found, None)
        return self._by_version[version]

    def cost(self, reply: Reply) -> tuple[float | None, float]:
        """The cost if it is known, and what to count against the budget."""
        if reply.reported_cost is not None:
            return reply.reported_cost, reply.reported_cost
        price = self.price(reply.model_version)
        amount = self._amount(reply, price or _highest())
        if not (amount or reply.input_tokens) and any(candidate.text for candidate in reply.candidates):
            # Some gateways leave out the usage. An answer is not free for that.
            return None, self._amount(_UNSEARCHED, price or _highest())
        if not reply.uncounted:
            return (amount if price else None), amount
        assumed = msgspec.structs.replace(reply, searches=self._by_family(_ASSUMED_SEARCHES, reply))
        return (amount if price else None), self._amount(assumed, price or _highest())

    def typical(self) -> float:
        return self.cost(_TYPICAL)[1]

    def _amount(self, reply: Reply, price: Price) -> float:
        billed = max(reply.input_tokens - reply.free_tokens, 0)
        tokens = billed * price.input + (reply.output_tokens + reply.thought_tokens) * price.output
        if reply.cached_tokens and price.cached_input is not None:
            tokens -= min(reply.cached_tokens, billed) * (price.input - price.cached_input)
        tier = (reply.service_tier or self._tier or "").lower()
        if "flex" in tier:
            tokens *= _FLEX
        elif "priority" in tier or tier == "fast":
            tokens *= self._by_family(_PRIORITY, reply)
        fee, per_prompt = price.search, price.grounded_prompt
        if fee is None and per_prompt is None:
            # A job that overrides only the token prices still pays for its searches.
            listed = next((_listed()[name] for name in _forms(self._model) if name in _listed()), price)
            fee, per_prompt = listed.search, listed.grounded_prompt
        searching = reply.searches * (fee or 0) + (per_prompt or 0) * reply.searched()
        return tokens / 1e6 + searching / 1e3

    def _by_family(self, table: Mapping[str, T], reply: Reply) -> T:
        names = [_forms(name.lower())[1] for name in (reply.model_version, self._model) if name]
        return next(value for start, value in table.items() if any(name.startswith(start) for name in names))


def _forms(name: str) -> tuple[str, ...]:
    bare = name.rpartition("/")[2].removesuffix(":online")
    return name, bare, _SNAPSHOT.sub("", bare)
