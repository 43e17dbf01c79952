"""Makes a run's items those of its job, and refuses a change that looks like a mistake."""

import hashlib
import logging
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.settings import MOST_DIGEST_ITEMS, Engine, Job, Questions, RunInfo
from pipeline.core.text import counted, tidy
from pipeline.jobs.engines import identity
from pipeline.jobs.job import LoadedJob
from pipeline.jobs.lists import QuestionList, Row, Template, read_list
from pipeline.jobs.lists.limits import MAX_QUESTION
from pipeline.jobs.period import reach_back
from pipeline.store.ledger import Ledger
from pipeline.store.plan import StagedRow, Staging, Unanswered, text_id
from pipeline.store.plan import item_id as item_id

log = logging.getLogger("citewell")

# The items that `run` asks.
TO_ASK = ("pending", "failed", "fallback")
MOST_ITEMS = 20_000_000
_FEW_UNLISTED = 20


class Plan:
    """Reads the job's lists once. Afterwards the temporary table `wanted` holds the positions of their items."""

    def __init__(self, ledger: Ledger, job: LoadedJob, engines: list[Engine]) -> None:
        self._ledger, self._job = ledger, job
        self._engines = {identity(engine): engine for engine in engines}
        self._staging = Staging(ledger, self._engines)
        self._sources = _sources(job)
        self._lists: dict[int, QuestionList] = {}

    def save(self, run: RunInfo) -> None:
        """Makes the run's listed items those of the job. Lists that have not changed are not read again."""
        fingerprint = self._fingerprint()
        changed = fingerprint is None or fingerprint != self._ledger.get("fingerprint")
        if changed:
            self.stage()
        with self._ledger.transaction():
            self._staging.save_engines()
            if changed:
                # A pilot reads only the first rows, so it cannot tell which questions have left the list.
                self._apply(run, unlist=not self._job.limit)
            self._ledger.put("fingerprint", fingerprint)
            self._ledger.put("files", msgspec.json.encode(self._files(self._job)))
            self._ledger.save_info(run)

    def add(self, run: RunInfo) -> list[int]:
        """Adds the job's questions after the run's rows, unlists nothing, and returns their items' positions."""
        self._read(adding=True)
        with self._ledger.transaction():
            self._staging.save_engines()
            self._staging.place_after_existing()
            self._apply(run, unlist=False)
            self._ledger.put("fingerprint", None)
            self._ledger.save_info(run)
        return self.positions()

    def size(self) -> int:
        """How many items the job has, once its lists have been read."""
        return self._staging.size()

    def positions(self) -> list[int]:
        """Those of the job's items, once its lists have been read."""
        return self._staging.positions()

    def stage(self) -> None:
        """Reads and checks everything that `save` would, and leaves the ledger as it is."""
        self._read()
        if not self._job.replace:
            self._refuse_another_file()
        if not self._job.limit:
            self._check_unlisting()

    def unanswered(self, shown: int) -> list[Unanswered]:
        """After `stage`: what `run` would ask of each model."""
        return list(self._staging.unanswered(TO_ASK, shown))

    def _apply(self, run: RunInfo, unlist: bool) -> None:
        reach_back(self._ledger, run, self._staging.apply(unlist))

    def _fingerprint(self) -> str | None:
        """A hash of all that decides the items, or None if that cannot be known without reading the lists."""
        if self._job.limit or self._job.table is not None:
            return None
        digest = hashlib.sha256(msgspec.json.encode([self._sources, list(self._engines), self._job.repeats]))
        for path in (Path(source.list) for source in self._sources if source.list):
            try:
                if path == Path("-") or not path.is_file():
                    return None
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError:
                return None
        return digest.hexdigest()

    def _read(self, adding: bool = False) -> None:
        job, staging = self._job, self._staging
        staging.open()
        with self._ledger.transaction("DEFERRED"):
            count = staging.add_rows(islice(self._rows(staging.untidy_spellings()), job.limit))
            if not count:
                raise InputError("The job has no questions: they are all empty.")
            if (items := count * len(self._engines) * job.repeats) > MOST_ITEMS:
                raise InputError(f"The job has {items:,} items, and the limit is {MOST_ITEMS:,}. Split the list.")
            if items > MOST_DIGEST_ITEMS and (job.digest or job.notify_env):
                raise InputError(
                    f"The job has {items:,} items, and a digest holds at most {MOST_DIGEST_ITEMS:,}. "
                    "Split the list, or leave out `digest` and `notify_env`."
                )
            if clash := staging.tell_rows_apart():
                named = "; ".join(
                    f"{self._lists[n].name}, {self._lists[n].unit} {line}" for n, line in clash.places[:5]
                )
                raise InputError(f"The id {clash.question_id!r} is used more than once: {named}. Make ids unique.")
            if adding:
                staging.adopt_ids()
            staging.match(job.repeats)
        for found in self._lists.values():
            for note in found.notes():
                log.warning("%s", note)

    def _rows(self, spellings: dict[str, list[str]]) -> Iterator[StagedRow]:
        encode, number = msgspec.json.encode, 0
        for index, source in enumerate(self._sources):
            for rows in (_inline(source), self._listed(index, source)):
                for line, own_id, question, cells in rows:
                    found = self._lists.get(index)
                    own = (found.question_column, found.id_column) if found else ("question",)
                    fields = {name: value for name, value in cells.items() if name not in own}
                    if own_id is None and spellings.get(question):
                        question = spellings[question].pop(0)
                    yield StagedRow(
                        n=number,
                        list_row=number,
                        source=index,
                        line=line,
                        own_id=own_id is not None,
                        question_id=own_id or text_id(question),
                        section=source.title,
                        question=question,
                        fields=encode(fields).decode(),
                        cells=encode(cells).decode(),
                    )
                    number += 1

    def _listed(self, index: int, source: Questions) -> Iterator[Row]:
        # A table from Python stands in the place of the list at the top of the job.
        found = Path(source.list) if source.list else self._job.table if index == 0 else None
        if found is not None:
            options = {name: getattr(source, name) for name in ("column", "template", "encoding", "sheet")}
            self._lists[index] = read_list(found, **options)
            yield from self._lists[index]

    def _files(self, job: Job) -> list[str]:
        """The files that hold the job's questions, relative to the store so that both can be moved together."""
        lists = [name for name in (job.list, *(section.list for section in job.sections)) if name]
        own = [job.file] if isinstance(job, LoadedJob) and job.file else []
        return [_relative(name, self._ledger.store.path) for name in lists or own]

    def _refuse_another_file(self) -> None:
        """Runs are named after files, so two clients' `questions.csv` would otherwise become one run."""
        ledger = self._ledger
        if not ledger.has_run():
            return
        stored = ledger.get("files")
        before = msgspec.json.decode(stored) if stored else self._files(ledger.info().settings)
        now = self._files(self._job)
        if before and now and set(before).isdisjoint(now) and not self._staging.shares_a_question():
            old, new = (
                name if name == "-" else os.path.normpath(ledger.store.path / name) for name in (before[0], now[0])
            )
            raise InputError(
                f"Run {ledger.run_id} was made from {old}, and {new} has none of its questions. "
                "Use --run NEW to keep both runs, or --replace."
            )

    def _check_unlisting(self) -> None:
        leaving, answers = self._staging.answers_unlisted()
        what = (
            f"{leaving:,} of the {counted(answers, 'answer')} in run {self._ledger.run_id}, "
            "because the questions, the model or its settings changed"
        )
        if leaving > max(_FEW_UNLISTED, answers / 2) and not self._job.replace:
            raise InputError(f"This would unlist {what}. Use --run NEW to keep both runs, or --replace.")
        if leaving:
            log.info("This unlists %s. They stay in the tables, and cost nothing if they are listed again.", what)


def _relative(name: str, folder: Path) -> str:
    # On Windows there is no relative path to another drive.
    return os.path.relpath(name, folder) if Path(name).anchor == folder.anchor else name


def _sources(job: LoadedJob) -> list[Questions]:
    reading = {name: getattr(job, name) for name in ("column", "template", "encoding")}
    top = Questions(questions=job.questions, list=job.list, sheet=job.sheet, **reading)
    sources = [top] if job.list or job.questions or job.table is not None else []
    for section in job.sections:
        if not (section.list or section.questions):
            raise InputError(f"Section {section.title!r} has no questions. Give it `questions` or `list`.")
        own = {name: getattr(section, name) or value for name, value in reading.items()}
        sources.append(msgspec.structs.replace(section, **own))
    return sources


def _inline(source: Questions) -> Iterator[Row]:
    template = Template(source.template) if source.template and source.questions else None
    for number, typed in enumerate(source.questions, 1):
        cells = {"question": typed}
        if tidy(typed):
            question = tidy(template.render(cells) if template else typed)
            if len(question) > MAX_QUESTION:
                raise InputError(f"Question {number} has over {MAX_QUESTION:,} characters. Shorten it.")
            yield Row(number, None, question, cells)
