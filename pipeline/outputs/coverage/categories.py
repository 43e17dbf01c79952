"""The user's own grouping of domains. A row that cannot mean one domain and one category is refused, not guessed."""

import re
from contextlib import suppress
from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.core.text import tidy
from pipeline.grounding.sources import locate
from pipeline.jobs.lists import read_list
from pipeline.jobs.lists.columns import find, listing
from pipeline.jobs.lists.values import as_text

OTHER = "Uncategorised"


class Categories:
    def __init__(self, path: Path) -> None:
        self._by_domain: dict[str, str] = {}
        spellings = {OTHER.casefold(): OTHER}
        lines: dict[str, int] = {}
        rows = read_list(path, column="domain")
        try:
            entries = list(rows)
        except InputError as error:
            # Advice about questions and the options of `run` is no help here.
            if not re.search("--column|has no questions", str(error)):
                raise
            raise InputError(
                f"{path} is not a file of categories. Its first row must name the columns, domain and category, "
                "with a row such as `example.com,News` under it."
            ) from error
        column = _category_column(path, list(entries[0].cells), rows.question_column)
        for row in entries:
            place = f"{path}, {rows.unit} {row.line}"
            if not (name := " ".join(tidy(as_text(row.cells.get(column))).split())):
                continue
            domain = _domain(row.question, place)
            name = spellings.setdefault(name.casefold(), name)
            if (earlier := self._by_domain.setdefault(domain, name)) != name:
                raise InputError(
                    f"{place}: {row.question!r} puts {domain} under {name!r}, but {rows.unit} {lines[domain]} puts it "
                    f"under {earlier!r}. A domain and its subdomains are one publisher: keep one of the two."
                )
            lines.setdefault(domain, row.line)
        if not lines:
            raise InputError(f"{path}: column {column!r} is empty. Put a category beside each domain.")

    def of(self, domain: str) -> str:
        """The category of the domain, or else of its longest listed ending."""
        labels = _ascii(domain).split(".")
        endings = (".".join(labels[start:]) for start in range(len(labels)))
        return next((self._by_domain[ending] for ending in endings if ending in self._by_domain), OTHER)


def _category_column(path: Path, names: list[str], domain_column: str | None) -> str:
    others = [name for name in names if name != domain_column]
    if column := find("category", others) or (others[0] if len(others) == 1 else None):
        return column
    raise InputError(f"{path} has the columns {listing(names)}. Name the one with the categories `category`.")


def _domain(text: str, place: str) -> str:
    """The publisher that a host name or a link stands for, or an ending such as `.gov`."""
    name = text.strip("<>").lstrip("*.")
    if name.isalpha() and text.startswith(("*.", ".")):
        return _ascii(name.lower())
    if domain := locate(name if "://" in name else f"https://{name}")[1]:
        return _ascii(domain)
    raise InputError(f"{place}: {text!r} is not a domain. Write one such as example.com, or an ending such as .gov.")


def _ascii(domain: str) -> str:
    with suppress(UnicodeError):
        return domain.encode("idna").decode()
    return domain
