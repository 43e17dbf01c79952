"""`init`: a job to start from, in a folder of its own. It replaces no file."""

import os
from pathlib import Path

from pipeline.api.opening import writing_to
from pipeline.core.errors import InputError
from pipeline.store.layout import at_home, safe_name

_STARTERS = Path(__file__).with_name("starters")


def init(kind: str, folder: str | os.PathLike[str] = ".") -> list[Path]:
    """Writes a `digest`, `research` or `tracking` job and its list, and returns them, the job file first.

    The job is named after its folder, so that the pages and exports of two jobs of one kind have different names.
    """
    kinds = sorted(path.name for path in _STARTERS.iterdir())
    if kind not in kinds:
        raise InputError(f"There is no {kind!r} job to start from. Choose from {', '.join(kinds)}.")
    starters = sorted((_STARTERS / kind).iterdir(), key=lambda path: path.suffix != ".toml")
    copies = [at_home(folder) / path.name for path in starters]
    if taken := [path for path in copies if os.path.lexists(path)]:
        raise InputError(f"{taken[0]} is already there, so nothing was written. Name another folder.")
    name = at_home(folder).name
    if safe_name(name) != name:
        name = kind
    with writing_to(folder):
        copies[0].parent.mkdir(parents=True, exist_ok=True)
        for starter, copy in zip(starters, copies, strict=True):
            with copy.open("xb") as file:
                file.write(starter.read_bytes().replace(f'run = "{kind}"'.encode(), f'run = "{name}"'.encode()))
    return copies
