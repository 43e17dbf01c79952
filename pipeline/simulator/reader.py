"""The simulated reader. It knows which of the corpus's sentences tell one story; of other text, only the same words."""

import json
from collections import defaultdict
from functools import cache
from typing import Any

from pipeline.grounding.context import statement_of
from pipeline.simulator.corpus import UNSEARCHED, Telling, tellings


def reply(prompt: str) -> str:
    """The JSON text that answers a reading's user turn."""
    asked = json.loads(prompt)
    return json.dumps(_judge(asked) if "today" in asked else _rank(asked), ensure_ascii=False)


@cache
def _known() -> dict[str, Telling]:
    return {statement_of(text): telling for text, telling in tellings().items()}


def _telling(claim: dict[str, Any]) -> Telling:
    statement = statement_of(claim["text"])
    return _known().get(statement) or Telling(statement, statement)


def _judge(asked: dict[str, Any]) -> dict[str, Any]:
    told: defaultdict[str, list[tuple[int, Telling]]] = defaultdict(list)
    for claim in asked["earlier"]:
        telling = _telling(claim)
        told[telling.story].append((claim["id"], telling))
    verdicts = []
    for claim in asked["today"]:
        telling = _telling(claim)
        related = [number for number, _ in told[telling.story]]
        same = [number for number, earlier in told[telling.story] if earlier == telling]
        verdict = "repeat" if same else "update" if related else "filler" if claim["text"] in UNSEARCHED else "new"
        verdicts.append({"id": claim["id"], "verdict": verdict, "earlier": same or related})
    return {"claims": verdicts}


def _weight(claim: dict[str, Any]) -> int:
    return int(claim.get("publishers", 0)) + _telling(claim).is_update


def _rank(asked: dict[str, Any]) -> dict[str, Any]:
    """The more publishers back a story, the more it matters. An update counts for one more."""
    groups: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for claim in asked["news"]:
        groups[_telling(claim).story].append(claim)
    ranked = sorted(groups.values(), key=lambda claims: -sum(map(_weight, claims)))
    return {
        "stories": [
            {
                "headline": max(map(_telling, claims), key=lambda telling: telling.is_update).headline,
                "claims": [claim["id"] for claim in claims],
            }
            for claims in ranked
        ]
    }
