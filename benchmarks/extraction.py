"""How right a reader's values are on recorded answers, and how many of the right ones Citewell finds in their claims.

    python -m benchmarks.extraction capture DIR    writes each reading's request as DIR/NAME.json
    python -m benchmarks.extraction score DIR      scores the replies that a model has written as DIR/NAME.reply.json

The claims are kept in DIR/bases, as a ledger keeps them, so the replies' ids still hold after the splitter changes.
The answers are the recordings under $CITEWELL_SAMPLES. The columns and their right values are in extraction.toml.
"""

import os
import sys
import tomllib
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.timing import report
from pipeline.core.settings import Wanted
from pipeline.grounding.figures import digits_of
from pipeline.grounding.passage import Passage
from pipeline.providers import provider
from pipeline.readings.extract import prompt_for, task_for
from pipeline.readings.findings import Basis, Checker, basis_of
from pipeline.readings.values import stands, unit_power


class Case(NamedTuple):
    name: str
    question: str
    wanted: dict[str, Wanted]
    right: dict[str, str | list[str]]
    basis: Basis


def cases() -> Iterator[Case]:
    recordings = Path(os.environ["CITEWELL_SAMPLES"], "recordings")
    for name, table in tomllib.loads(Path(__file__).with_name("extraction.toml").read_text("utf-8")).items():
        reply = provider(table.pop("provider", "gemini")).read((recordings / f"{name}.json").read_bytes(), [])
        question = table.pop("question")
        right = {column: each.pop("right", []) for column, each in table.items()}
        wanted = msgspec.convert(table, dict[str, Wanted])
        yield Case(Path(name).name, question, wanted, right, basis_of(reply.candidates[0], 0, {}))


def capture(folder: Path) -> None:
    (folder / "bases").mkdir(parents=True, exist_ok=True)
    for case in cases():
        task, prompt = task_for(case.wanted), prompt_for(case.question, case.wanted, case.basis)
        request = {"instruction": task.instruction, "schema": task.schema, "prompt": prompt}
        (folder / f"{case.name}.json").write_bytes(msgspec.json.encode(request))
        (folder / "bases" / case.name).write_bytes(msgspec.json.encode(case.basis))


def score(folder: Path) -> None:
    counts: Counter[tuple[str, str, str]] = Counter()
    odd, misses, loose = [], 0, []
    for case in cases():
        kept = task_for(case.wanted).accept((folder / f"{case.name}.reply.json").read_text("utf-8"))
        basis = msgspec.json.decode((folder / "bases" / case.name).read_bytes(), type=Basis)
        for finding in Checker(case.wanted).findings(kept, basis):
            wanted, right = case.wanted[finding.name], case.right[finding.name]
            is_right = finding.value in (right.split("|") if isinstance(right, str) else right or [None])
            kind = "yes, no or choice" if wanted.type == "boolean" or wanted.choices else "text, figure or date"
            claim, power = Passage(finding.quote or "", basis.notation), unit_power(finding.name, wanted)
            evidence = finding.evidence
            if finding.value and stands(finding.value, wanted, claim, power):
                evidence += ", but in its claim" * (evidence != "quoted")
                near = _near_misses(finding.value, wanted)
                misses += len(near)
                loose += [(case.name, finding.name, each) for each in near if stands(each, wanted, claim, power)]
            counts[kind, "right" if is_right else "wrong", evidence] += 1
            if not is_right or finding.review == "not_quoted" or evidence == "unsourced":
                odd.append((case.name, finding.name, finding.value, is_right, evidence))
    report("Values", ["Type", "Value", "Evidence", "Count"], [(*key, n) for key, n in sorted(counts.items())])
    report("Wrong, or not in its claim", ["Answer", "Name", "Value", "Right", "Evidence"], odd)
    report(f"Of {misses} near misses, those that stand in the claim", ["Answer", "Name", "Value"], loose)


def _near_misses(value: str, wanted: Wanted) -> set[str]:
    """Wrong values that a loose match would find. A good reader gives too few of its own to show that none is."""
    if wanted.type == "date":
        return {value[:-1] + digit for digit in "0123456789"} - {value}
    near = {value[1:].strip(), value[:-1].strip()}
    if wanted.type in ("integer", "number"):
        number = Decimal(value)
        parts = [Decimal(each) for each in near if each.strip("-.")]
        near = set(map(digits_of, [*parts, -number, number + 1, number * 1000, number / 1000]))
    return near - {value, ""}


if __name__ == "__main__":
    {"capture": capture, "score": score}[sys.argv[1]](Path(sys.argv[2]))
