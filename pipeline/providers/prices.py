"""What a response costs at list price. An unknown price is None, never 0."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import msgspec

from pipeline.core.records import Reply
from pipeline.core.settings import Price

_TIERS = {"flex": 0.5, "priority": 1.8}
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
        return (amount if price else None), amount

    def typical(self) -> float:
        return self.cost(_TYPICAL)[1]

    def _amount(self, reply: Reply, price: Price) -> float:
        tokens = reply.input_tokens * price.input + (reply.output_tokens + reply.thought_tokens) * price.output
        if reply.cached_tokens and price.cached_input is not None:
            tokens -= min(reply.cached_tokens, reply.input_tokens) * (price.input - price.cached_input)
        tier = (reply.service_tier or self._tier or "").lower()
        for name, factor in _TIERS.items():
            if name in tier:
                tokens *= factor
        fee, per_prompt = price.search, price.grounded_prompt
        if fee is None and per_prompt is None:
            # A job that overrides only the token prices still pays for its searches.
            listed = next((_listed()[name] for name in _forms(self._model) if name in _listed()), price)
            fee, per_prompt = listed.search, listed.grounded_prompt
        searching = reply.searches * (fee or 0) + (per_prompt or 0) * reply.searched()
        return tokens / 1e6 + searching / 1e3


def _forms(name: str) -> tuple[str, ...]:
    bare = name.rpartition("/")[2].removesuffix(":online")
    return name, bare, _SNAPSHOT.sub("", bare)
