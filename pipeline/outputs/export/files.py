"""An export is written in a scratch folder beside its file and then renamed, so a failure leaves the old file whole."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from pipeline.core.errors import InputError
from pipeline.store.layout import Store, at_home, sync
from pipeline.store.summary import Summary
from pipeline.store.tables import TABLES

_PREFIX = ".export-"
# A folder that holds one of these is an export's own. Release 0.1.0 wrote the second.
_SIGNS = ("export", "rows.sqlite")


def refuse_to_overwrite(store: Store, summary: Summary, out: Path) -> None:
    def same(one: Path, other: Path) -> bool:
        return one == other.resolve() or (one.exists() and other.exists() and one.samefile(other))

    job = summary.info.settings
    inputs = [job.list, job.categories, *(section.list for section in job.sections)]
    if any(same(out, at_home(name)) for name in inputs if name):
        raise InputError(f"{out} is a list that run {summary.run_id} reads. Give --out another name.")
    if any(same(parent, store.path / name) for parent in out.parents for name in (*TABLES, "ledgers", ".work")):
        raise InputError(f"{out} is among the store's own files. Give --out a path outside {store.path}.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """The path to write in place of `out`. Its folder is free for other scratch files."""
    out.parent.mkdir(parents=True, exist_ok=True)
    _sweep(out.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=out.parent) as folder, FileLock(Path(folder, "lock")):
        aside = Path(folder, _SIGNS[0])
        aside.touch()
        yield aside
        sync(aside)
        aside.replace(out)


def _sweep(parent: Path) -> None:
    """Deletes the scratch folders of exports that were killed. One that is running holds its folder's lock."""
    for folder in parent.glob(f"{_PREFIX}*"):
        # A lock that is held times out, which is an OSError.
        with suppress(OSError):
            if any((folder / name).is_file() for name in _SIGNS):
                with FileLock(folder / "lock", blocking=False):
                    pass
                shutil.rmtree(folder)
