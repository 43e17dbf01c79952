"""Where things are in a store, and its locks. Nothing that a user names can lead outside the store.

store.json                      the format version, and whether the store is simulated
TABLE/RUN/part-NNNNN.parquet    the published tables, and nothing else
ledgers/RUN.sqlite              the record of truth
ledgers/RUN.json                the run's summary as last published
.work/open/RUN                  exists while the tables may be behind the ledger
.work/{locks,staging,snapshots,checksums}
"""

import hashlib
import json
import os
import re
import sqlite3
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.core.errors import InputError, StoreError
from pipeline.core.text import command

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 2
DEFAULT_STORE = "data/store"
_LONGEST_NAME = 150
_PART = re.compile(r"part-\d+\.parquet")
_LEAST_ROOM = 16 * 2**20


def safe_name(name: str) -> str:
    """The name itself, if it is a plain folder name that no reader takes for a glob, a partition or a hidden file."""
    name = unicodedata.normalize("NFC", name)
    kept = (c if c in " ._-()+," or unicodedata.category(c)[0] in "LNM" else "-" for c in name)
    safe = re.sub(r"^[\W_]+|[. ]+$", "", "".join(kept).encode()[:_LONGEST_NAME].decode(errors="ignore"))
    if safe == name and safe:
        return safe
    stem = safe.encode()[: _LONGEST_NAME - 7].decode(errors="ignore").rstrip("-")
    return f"{stem or 'run'}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def at_home(path: str | os.PathLike[str]) -> Path:
    """Expands `~`. Path.expanduser would raise for a name such as Excel's `~$list.xlsx`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def sync(path: Path) -> None:
    """Flushes a file, or the names in a folder, to disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        if sys.platform == "darwin":
            import fcntl

            # There, fsync leaves the data in the drive's cache, which a power cut loses. Some file systems lack this.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(path: Path, data: bytes) -> None:
    """A reader, or a crash, sees the old file or the new one and never a part."""
    aside = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        aside.write_bytes(data)
        sync(aside)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


class Store:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = at_home(path or os.environ.get("CITEWELL_STORE") or DEFAULT_STORE).absolute()
        self._marker = self.path / "store.json"
        if (found := self._facts().get("format", FORMAT)) > FORMAT:
            raise InputError(f"{self.path} has store format {found}; this Citewell reads {FORMAT}. Upgrade Citewell.")

    def _facts(self) -> dict[str, Any]:
        try:
            facts: dict[str, Any] = json.loads(self._marker.read_bytes())
            facts["format"] = int(facts["format"])
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is not a readable store ({error}). Name another with --store.") from error
        return facts

    def command(self, *arguments: str) -> str:
        """A command to suggest, which means this store from any folder."""
        return f"`{command(*arguments, '--store', str(self.path))}`"

    def must_exist(self) -> "Store":
        if not self._marker.exists():
            raise InputError(f"There is no store at {self.path}. Name one with --store, or start with `citewell run`.")
        return self

    @property
    def simulated(self) -> bool | None:
        """None until the first reply has shown which kind of store this is."""
        return self._facts().get("simulated")

    @property
    def upgraded(self) -> bool:
        """False for a store that an older Citewell wrote, until all its runs have the present format."""
        facts = self._facts()
        return facts.get("format", FORMAT) == FORMAT and not facts.get("upgrading")

    @property
    def read_only(self) -> bool:
        return not os.access(self.path / "ledgers", os.W_OK)

    def create(self, simulated: bool | None = None) -> None:
        """Makes the store if there is none. Notes `simulated` if that is not known yet."""
        with self.writing():
            (self.path / "ledgers").mkdir(parents=True, exist_ok=True)
            with self.lock("store"):
                if not self._marker.exists() or (self.simulated is None and simulated is not None):
                    self.note(simulated=simulated)

    def note(self, **facts: object) -> None:
        """Changes store.json. The caller holds the `store` lock."""
        write_whole(self._marker, json.dumps({"format": FORMAT} | self._facts() | facts).encode())

    def run_ids(self) -> list[str]:
        return sorted(path.stem for path in (self.path / "ledgers").glob("*.sqlite"))

    def known_run_ids(self) -> list[str]:
        """Those with a ledger, and those that have lost it and still have tables."""
        return sorted({*self.run_ids(), *(path.parent.name for path in self.path.glob("answers/*/part-00000.parquet"))})

    def open_run_ids(self) -> list[str]:
        """The runs that are being written, or were when their process died."""
        return sorted(path.name for path in (self.path / ".work" / "open").glob("*"))

    def is_open(self, run_id: str) -> bool:
        return os.path.exists(f"{self.path}/.work/open/{run_id}")  # noqa: PTH110

    def mark_open(self, run_id: str) -> None:
        (self.work("open") / run_id).touch()
        sync(self.work("open"))

    def ledger(self, run_id: str) -> Path:
        return self.path / "ledgers" / f"{run_id}.sqlite"

    def summary(self, run_id: str) -> Path:
        return self.path / "ledgers" / f"{run_id}.json"

    def table(self, table: str, run_id: str) -> Path:
        return self.path / table / run_id

    def part(self, table: str, run_id: str, shard: int) -> str:
        return f"{self.path}/{table}/{run_id}/part-{shard:05}.parquet"

    def parts(self, table: str, run_id: str) -> list[str]:
        """The paths of a run's files in a table. Others, such as those that a file manager leaves, are ignored."""
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(f"{self.path}/{table}/{run_id}") as entries:
            return sorted(entry.path for entry in entries if _PART.fullmatch(entry.name))
        return []

    def work(self, *names: str) -> Path:
        folder = self.path.joinpath(".work", *names)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def lock(self, name: str) -> "BaseFileLock":
        """A lock that the system releases when its process dies."""
        from filelock import FileLock

        return FileLock(self.work("locks") / f"{name}.lock", thread_local=False)

    def sweep_snapshots(self) -> None:
        """Deletes the snapshots of readers that died. The caller holds the publish lock."""
        import shutil

        from filelock import FileLock

        for folder in self.work("snapshots").iterdir():
            # A live reader holds its lock. Trying for it then raises an OSError, and the folder stays.
            with suppress(OSError), FileLock(folder / "lock", blocking=False):
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turns a failed write into one clear message."""
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise self.cannot_write(error) from error

    def cannot_write(self, error: Exception) -> StoreError:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        return StoreError(
            f"Cannot write to the store at {self.path}: {cause}. Free some disk space, or check the folder's "
            "permissions. Everything committed so far is safe."
        )

    def check_room(self) -> None:
        """Fails before the disk is quite full, so that the responses in flight, which are paid for, still fit."""
        import shutil

        if shutil.disk_usage(self.path).free < _LEAST_ROOM:
            raise OSError(f"the disk is almost full, with under {_LEAST_ROOM >> 20} MB left")
