"""What requests are likely to cost, and whether the run can pay for one more. It is arithmetic only."""

from msgspec import Struct

# The promise is a tenth. The rest is a margin, since an answer that searches more is a little longer too.
_OVERSHOOT = 0.09
# An average follows about this many of the latest requests.
_MEMORY = 200


class Meter:
    """Learns what one kind of request costs."""

    def __init__(self, expected: float, dear: float, surprise: float, seen: int = 0, follow_up: float = 0) -> None:
        """`surprise` is how far off the first estimate may be, and `seen` how many real requests it rests on."""
        self.expected = self._most = expected
        self.dear = max(dear, expected)
        """What each would cost if the list suddenly turned to much harder questions."""
        self.follow_up = follow_up
        """What each commits the run to later, such as the readings of an answer."""
        self._surprise = surprise
        self._seen = seen
        self._seen_dear = 0

    def observe(self, charge: float, dear: float) -> None:
        self._seen += 1
        self._seen_dear += 1
        self.expected += (charge - self.expected) / min(self._seen, _MEMORY)
        self.dear += (max(dear, charge) - self.dear) / min(self._seen_dear, _MEMORY)
        self._most = charge if self._seen == 1 else max(self._most, charge)

    def reserve(self) -> float:
        """What to set aside for one in flight. It is generous at first, because an estimate can be wrong tenfold."""
        return min(self._most, 2 * self.expected) + self._surprise / (1 + self._seen) ** 2


class Hold(Struct):
    """What is set aside for one request in flight."""

    likely: float
    worst: float


class Budget:
    def __init__(self, limit: float, spent: float) -> None:
        self.limit = limit
        self.spent = spent
        self.promised = 0.0
        """Kept back for follow-ups that have not been asked yet."""
        self._holds = 0
        self._likely = self._worst = 0.0

    def affords(self, meter: Meter) -> bool:
        """Whether one more request fits, if it and those in flight cost what they are likely to."""
        return self.spent + self.promised + self._likely + meter.expected + meter.follow_up <= self.limit

    def bears_a_jump(self, meter: Meter) -> bool:
        """Whether the overshoot would stay within a tenth, or one request, if it and all in flight turned out dear."""
        allowed = self.limit + max(_OVERSHOOT * self.limit, meter.dear)
        return not self._holds or self.spent + self._worst + meter.dear <= allowed

    def hold(self, meter: Meter) -> Hold:
        held = Hold(meter.reserve() + meter.follow_up, meter.dear)
        self._holds += 1
        self._likely += held.likely
        self._worst += held.worst
        return held

    def release(self, held: Hold, charge: float) -> None:
        self._holds -= 1
        self.spent += charge
        # Starting again from zero keeps rounding errors from adding up.
        self._likely = self._likely - held.likely if self._holds else 0
        self._worst = self._worst - held.worst if self._holds else 0
