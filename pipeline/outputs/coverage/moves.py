"""Which names and publishers rose or fell by more than chance would explain.

Only like is compared with like: a question counts for a model if that model answered it in both stretches, so an
edited list, an added model or a run that stopped early moves nobody. Fallbacks and quiet nights are left out, because
they have no sources whoever is doing well. As in the intervals, the question is the unit.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from pipeline.outputs.coverage.figures import Comparison, Move
from pipeline.outputs.coverage.working import Working

# Each further publisher that is tested makes a real change harder to tell from luck, and rare ones cannot show any.
TESTED_PUBLISHERS = 50
FALSE_ALARMS = 0.05

# An item weighs one over the number of its question's items for that model and stretch, negative in the earlier one.
_WEIGHTS = """
CREATE OR REPLACE TABLE weights AS
SELECT item, q, engine, side / count(*) OVER (PARTITION BY q, engine, side) AS weight
FROM (
    SELECT item, q, engine, CASE WHEN day >= $split THEN 1 ELSE -1 END AS side
    FROM asked WHERE comparable AND day IN $days::DATE[]
)
QUALIFY min(side) OVER (PARTITION BY q, engine) < max(side) OVER (PARTITION BY q, engine)
"""
_MOVES = f"""
WITH tested AS (
    SELECT subject, kind FROM hits SEMI JOIN weights USING (item) JOIN subjects USING (subject) WHERE hit
    GROUP BY subject, kind, name
    QUALIFY kind = 'name' OR row_number() OVER (PARTITION BY kind ORDER BY count(*) DESC, name) <= {TESTED_PUBLISHERS}
)
SELECT subject, kind, sum(before), sum(after), sqrt(sum(pow(after - before, 2)))
FROM (
    SELECT subject, q, sum(greatest(-weight, 0)) AS before, sum(greatest(weight, 0)) AS after
    FROM hits SEMI JOIN tested USING (subject) JOIN weights USING (item) WHERE hit GROUP BY ALL
)
JOIN tested USING (subject) GROUP BY ALL
"""


def read_moves(working: Working) -> dict[int, list[Move]]:
    """Each tested subject's moves, in the order of the job's comparisons."""
    moves: dict[int, list[Move]] = defaultdict(list)
    chances: dict[str, list[tuple[float, Move]]] = defaultdict(list)
    for comparison in working.job.comparisons:
        pairs = _weigh(working, comparison)
        for subject, kind, before, after, spread in working.rows(_MOVES):
            moves[subject].append(move := Move(comparison, before / pairs, after / pairs, False))
            # If nothing changed, each question was as likely to go down as up, and their sum has this spread.
            chances[kind].append((math.erfc(abs(after - before) / spread / math.sqrt(2)) if spread > 1e-9 else 1, move))
    for family in chances.values():
        limit = _limit([chance for chance, _ in family])
        for chance, move in family:
            move.beyond_noise = chance <= limit
            move.comparison.moved += move.beyond_noise
    return moves


def _weigh(working: Working, comparison: Comparison) -> int:
    """Fills `weights`, and returns the number of pairs of question and model that can be compared."""
    working.rows(_WEIGHTS, split=comparison.after[0], days=comparison.before + comparison.after)
    ((comparison.questions, pairs),) = working.rows(
        "SELECT count(DISTINCT q), count(DISTINCT (q, engine)) FROM weights"
    )
    return int(pairs)


def _limit(chances: Sequence[float]) -> float:
    """The largest p-value that counts as a change when all these are tested at once, by Benjamini and Hochberg."""
    ranked = enumerate(sorted(chances), 1)
    return max((chance for rank, chance in ranked if chance <= FALSE_ALARMS * rank / len(chances)), default=-1)
