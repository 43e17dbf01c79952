"""What `run`, `rerun` and `ask` return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.core.errors import InputError
from pipeline.outputs.terminal import details
from pipeline.store.layout import Store
from pipeline.store.summary import Summary


@dataclass(repr=False)
class Result:
    """How an invocation ended. The summary and the exit code describe all the run's listed items."""

    summary: Summary
    store: Path | None
    """None if `ask` kept nothing."""
    asked: int = 0
    """Items that this invocation finished asking."""
    read: int = 0
    """Readings that it finished."""
    stopped: list[str] = field(default_factory=list)
    """The kinds of cause that stopped it early; `summary.info.stopped` has the words."""
    needs: list[str] = field(default_factory=list)
    """Command-line options without which it would stop again."""
    reading_error: str | None = None
    """Why a news run went on without some of its readings."""
    digest: Path | None = None
    delivered: str | None = None
    delivery_error: str | None = None
    rows: Any = None
    """The table of the questions that `ask` was given."""

    @property
    def run_id(self) -> str:
        return self.summary.run_id

    @property
    def gaps(self) -> dict[str, int]:
        """How many items are `failed`, `fallback` or `blocked`, and how many readings are missing (`unread`)."""
        gaps = {status: self.summary.counts[status] for status in ("failed", "fallback", "blocked")}
        unread = sum(each.get("pending", 0) + each.get("failed", 0) for each in self.summary.readings.values())
        return {name: number for name, number in (gaps | {"unread": unread}).items() if number}

    @property
    def exit_code(self) -> int:
        if self.stopped or self.summary.counts["pending"]:
            return 4
        return 3 if self.gaps or self.delivery_error else 0

    def to_arrow(self) -> Any:
        """The list's rows with their answers, as a `pyarrow.Table` with the columns of `export`."""
        from pipeline.outputs.export import to_arrow

        return to_arrow(Store(self.store), self.summary) if self.rows is None else self.rows

    def to_pandas(self) -> Any:
        """The same as a pandas DataFrame, in which a column of whole numbers stays one where some are missing."""
        import pyarrow as pa

        pandas = _optional("pandas")
        nullable = {pa.int64(): pandas.Int64Dtype(), pa.int32(): pandas.Int32Dtype(), pa.bool_(): pandas.BooleanDtype()}
        return self.to_arrow().to_pandas(types_mapper=nullable.get)

    def to_polars(self) -> Any:
        return _optional("polars").from_arrow(self.to_arrow())

    def __repr__(self) -> str:
        problems = filter(None, [self.reading_error, self.delivery_error])
        return "\n".join([*details(self.summary), *problems, "The answers: .to_pandas(), .to_polars() or .to_arrow()"])


def _optional(name: str) -> Any:
    from importlib import import_module

    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{name} is not installed. Install it with `pip install {name}`, or use to_arrow()."
        ) from error
