"""What the next request is likely to cost, and so how much of the budget to hold back for it."""

# The dearest answer seen in published trials made 50 searches.
_DEAREST = 0.70
# Whole lists have been reported at 20 searches an answer.
_DEAR = 0.30


class Meter:
    """Learns what one model's answers cost."""

    def __init__(self, estimate: float, answers: int = 0) -> None:
        self.expected = self._most = estimate
        self._answers = answers

    def observe(self, charge: float) -> None:
        self._answers += 1
        self.expected += (charge - self.expected) / min(self._answers, 200)
        self._most = charge if self._answers == 1 else max(self._most, charge)

    def jump(self) -> float:
        """What each answer would cost if the list suddenly turned to much harder questions."""
        return min(10 * self.expected, _DEAR)

    def reserve(self) -> float:
        """Generous while few answers have been seen: an estimate can be wrong tenfold."""
        return min(self._most, 2 * self.expected) + _DEAREST / (1 + self._answers) ** 2
