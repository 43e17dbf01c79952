"""`python -m benchmarks [PART...]` prints Markdown tables. Everything is sent to loopback."""

import sys
from pkgutil import resolve_name

PARTS = {
    "peers": "throughput:main",
    "quotas": "quotas:main",
    "parsing": "parsing:main",
    "nights": "nights:main",
    "novelty": "novelty:main",
    "history": "history:main",
    "research": "research:main",
    "scale": "scale:main",
    "shapes": "scale:shapes",
    "start": "commands:first_minutes",
    "commands": "commands:main",
    "upkeep": "upkeep:main",
    "digest": "digest:main",
    "million": "scale:million",
}

for part in sys.argv[1:] or ("peers", "quotas", "novelty", "scale"):
    if part not in PARTS:
        sys.exit(f"There is no part {part!r}. Choose from {', '.join(PARTS)}.")
    resolve_name(f"benchmarks.{PARTS[part]}")()
