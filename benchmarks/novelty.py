"""How often the digest folds a repeat or an update, on pairs that the rule was not tuned to."""

import csv
import datetime
from collections import defaultdict
from pathlib import Path

from pipeline.grounding.novelty import History

PAIRS = Path(__file__).parent.parent / "tests" / "data" / "novelty_unseen.tsv"
TODAY = datetime.date(2026, 6, 2)
YESTERDAY = TODAY - datetime.timedelta(days=1)


def is_folded(before: str, after: str) -> bool:
    history = History()
    history.add(before, "", seen=YESTERDAY, first_seen=YESTERDAY)
    return history.first_seen(after, "", TODAY) is not None


def main() -> None:
    lines = [line for line in PAIRS.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    groups: dict[tuple[str, str], list[bool]] = defaultdict(list)
    misses = []
    for pair in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
        folded = is_folded(pair["before"], pair["after"])
        language = "English" if pair["language"] == "en" else "other languages"
        # A combined kind, such as "roles+voice", counts under its first part.
        for group in ("all", f"in {language}", f"kind: {pair['kind'].partition('+')[0]}"):
            groups[pair["label"], group].append(folded)
        if folded != (pair["label"] == "repeat"):
            misses.append(pair)

    print("| Label | Group | Pairs | Folded | Rate |\n|---|---|--:|--:|--:|")
    for (label, group), results in sorted(groups.items()):
        print(f"| {label} | {group} | {len(results)} | {sum(results)} | {sum(results) / len(results):.0%} |")
    print()
    for pair in misses:
        outcome = "Repeat shown" if pair["label"] == "repeat" else "Update folded"
        print(f"- {outcome} ({pair['kind']}): {pair['before']} → {pair['after']}")


if __name__ == "__main__":
    main()
