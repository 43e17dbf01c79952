"""Question templates. Only the template is parsed, once: a cell's text is inserted as it stands."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pipeline.core.errors import InputError
from pipeline.jobs.lists.columns import find, listing
from pipeline.jobs.lists.values import as_text

_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


class Template:
    """Text with `{Column Name}` places; `{{` and `}}` are literal braces."""

    def __init__(self, text: str) -> None:
        self.names: list[str] = []

        def place(token: re.Match[str]) -> str:
            if token[0] in ("{{", "}}"):
                return token[0]
            if not (token[1] or "").strip():
                raise InputError(
                    f"--template has a stray {token[0]!r} at character {token.start() + 1}. "
                    "Write {Column Name} for a cell, and {{ or }} for a brace."
                )
            self.names.append(token[1].strip())
            return "{}"

        # Names never reach str.format, so its attribute, index and format syntax cannot apply.
        self._format = _TOKEN.sub(place, text).format
        if not self.names:
            raise InputError(
                "--template names no column, so every row would ask the same question. "
                "Put a column's name in braces, such as {question}."
            )

    def columns(self, names: Sequence[str], source: str = "The list") -> list[str]:
        """The column for each place, in order."""
        found = []
        for name in self.names:
            if (column := find(name, names)) is None:
                raise InputError(
                    f"{source} has no column {name!r}, which the template names. Its columns are {listing(names)}. "
                    "For a literal brace, write {{ or }}."
                )
            found.append(column)
        return found

    def bind(self, columns: Sequence[str]) -> Callable[[Mapping[str, Any]], str]:
        """A function from a row to its question, or to "" if a cell is empty: a question with a hole is not asked."""
        fill = self._format

        def render(cells: Mapping[str, Any]) -> str:
            values = [as_text(cells.get(column)).strip() for column in columns]
            return fill(*values) if all(values) else ""

        return render

    def render(self, cells: Mapping[str, Any]) -> str:
        return self.bind(self.columns(list(cells)))(cells)
