"""What the run needs of each reading task."""

from typing import Protocol

from pipeline.core.readings import Task


class Step(Protocol):
    """A task as it applies to one run. It is made from that run's `Book`, and none of its methods sends anything."""

    @property
    def task(self) -> Task: ...

    def prepare(self, reader: str | None) -> None:
        """Chooses the task's current readings, and freezes the input of each one that is missing.

        `reader` identifies the model that will read, and is None if there is none.
        """

    def decide(self) -> None:
        """Checks the stored replies, and saves what follows from them. It is quick when nothing has changed."""
