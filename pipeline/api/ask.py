"""`ask`: questions in, answers out, with no files to prepare. It keeps nothing unless the run is named."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from msgspec.structs import replace

from pipeline.api.blocking import NotebookLine, block
from pipeline.api.invoking import OnProgress, announce, check_before_sending, invoke, open_to_write, writing
from pipeline.api.opening import job_file
from pipeline.api.result import Result
from pipeline.api.show import show
from pipeline.core.errors import InputError
from pipeline.core.settings import Job, ModelSettings, RunInfo
from pipeline.core.text import command, counted
from pipeline.jobs.engines import engines_of, identity
from pipeline.jobs.job import ArrowStream, LoadedJob, load_job, remembered
from pipeline.jobs.period import new_run
from pipeline.jobs.plan import TO_ASK, Plan
from pipeline.outputs.progress import progress_line
from pipeline.readings.asking import needed_reader
from pipeline.sending.runner import Progress
from pipeline.store.layout import Store
from pipeline.store.ledger import Attempt
from pipeline.store.shown import Shown
from pipeline.store.summary import read_summaries, summarize
from pipeline.store.tables import answer_id
from pipeline.store.todo import Todo
from pipeline.store.writer import off_loop

Questions = str | Iterable[str] | ArrowStream

MOST_UNKEPT = 20
# Someone is waiting, so an outage is not ridden out as it is at night.
_WAITS = {"outage_wait": 30, "max_wait": 30, "wait_for_quota": False}
# A run's list is read with these. They do not apply to the questions that `ask` adds to it.
_ABOUT_THE_LIST = ("list", "sections", "column", "template", "encoding", "sheet")
_ABOUT_THE_DIGEST = ("digest", "notify_env")


class Answered(NamedTuple):
    """What `citewell ask` prints: an answer for each model and repeat."""

    result: Result
    answers: list[Shown]
    sent: list[Attempt]
    """The answers' attempts that were made just now."""

    @property
    def exit_code(self) -> int:
        """Of these answers alone, whatever else their run holds."""
        statuses = {each.status for each in self.answers}
        return 4 if "pending" in statuses else 0 if statuses <= {"grounded", "ungrounded"} else 3


def ask(questions: Questions, **options: Any) -> Result:
    """Asks a question, a list of them or a table's rows, and blocks until they are answered, also in a notebook.

    `options` are job-file keys. With `run="NAME"` the questions are added to that run, and any that it has already
    answered cost nothing. Without it nothing is kept, so at most 20 questions are taken.
    """
    line, latest = NotebookLine(), list[Progress]()

    def note(progress: Progress) -> None:
        latest[:] = [progress]

    def tick() -> None:
        # The table's libraries load while the model is answering.
        import_module("pipeline.outputs.export")
        if latest:
            line.show(progress_line(latest[0]))

    async def tabled() -> Result:
        async with _asking(questions, note, options) as (result, store, positions):
            from pipeline.outputs.export import to_arrow

            result.rows = await off_loop(to_arrow, store, result.summary, positions)
        return result

    try:
        return block(tabled(), tick)
    finally:
        line.show("")


async def ask_one(question: str, on_progress: OnProgress, **options: Any) -> Answered:
    """The same for the command line, which prints the answers from the ledger and needs no table."""
    began = time.time()
    async with _asking(question, on_progress, options) as (result, store, positions):
        answers = [show(answer_id(result.run_id, each, 0, 0), store=store.path) for each in positions]
    return Answered(result, answers, [each for shown in answers for each in shown.attempts if each.started_at >= began])


@asynccontextmanager
async def _asking(
    questions: Questions, on_progress: OnProgress, options: dict[str, Any]
) -> AsyncIterator[tuple[Result, Store, list[int]]]:
    """The result, its store, and the positions of the questions' items. An unkept store lasts until the block ends."""
    options = {name: value for name, value in options.items() if value is not None}
    _refuse_mistakes(questions, options)
    kept = "run" in options
    # One question can be typed again in a minute. A list is worth waiting out a quota for.
    waits = _WAITS if isinstance(questions, str) else {"outage_wait": _WAITS["outage_wait"]}
    for_now = {name: value for name, value in waits.items() if name not in options}
    with ExitStack() as stack:
        if not kept:
            options |= {"run": "ask", "store": stack.enter_context(TemporaryDirectory(prefix="citewell-ask-"))}
        elif named := job_file(options["run"], options.get("store")):
            options |= {"run": named.run, "store": named.store}
        job = load_job([questions] if isinstance(questions, str) else questions, **options)
        store = Store(job.store)
        job, info = _in_run(job, store, options)
        engines = engines_of(job)
        reader = needed_reader(info.settings, engines)
        await check_before_sending(store, job, engines, reader)
        await open_to_write(store)
        async with writing(store, info.run_id) as ledger:
            earlier = summarize(ledger) if ledger.has_run() else None
            positions = await off_loop(Plan(ledger, job, engines).add, info)
            if kept:
                announce(store, earlier)
            elif (count := len(positions) // len(engines)) > MOST_UNKEPT:
                raise InputError(
                    f"{counted(count, 'question')} are too many to ask without keeping the answers; the limit is "
                    f'{MOST_UNKEPT}. Add run="NAME", so that no paid answer can be lost.'
                )
            todo = await off_loop(Todo, ledger, TO_ASK, "wanted")
            result = await invoke(ledger, todo, reader, earlier, on_progress, positions, for_now)
        result.store = store.path if kept else None
        yield result, store, positions


def _refuse_mistakes(questions: Questions, options: dict[str, Any]) -> None:
    if isinstance(questions, str):
        if not questions.strip():
            raise InputError("The question is empty.")
        # A question can be too long for a file's name.
        with suppress(OSError):
            if Path(questions).suffix and Path(questions).is_file():
                raise InputError(f"`ask` takes a question, and this is a file. Use: {command('run', questions)}")
    if "store" in options and "run" not in options:
        raise InputError("Answers are kept only in a named run. Add --run NAME, or leave out --store.")
    if options.get("dry_run"):
        raise InputError("`ask` sends requests. For a dry run, call `preview`.")
    if options.keys() & _ABOUT_THE_DIGEST:
        raise InputError("`ask` writes and delivers no digest. Use `run`.")


def _in_run(job: LoadedJob, store: Store, options: dict[str, Any]) -> tuple[LoadedJob, RunInfo]:
    """The job to ask with, and the run as it is to be saved. A run that exists lends its settings."""
    fresh = new_run(job, store)
    alike = read_summaries(store, [run_id for run_id in store.run_ids() if run_id.startswith(fresh.run_id)])
    joined = next((each for each in alike if each.run_id == fresh.run_id), None)
    if joined is None:
        # A plain run of this name would hide the job's runs from every command that takes the job's name.
        if periods := [each.run_id for each in alike if each.info.job == fresh.run_id]:
            raise InputError(
                f"The job {fresh.run_id} has a run for each period. Name one, as in --run {periods[-1]}, "
                "or choose another name."
            )
        return job, fresh
    stored = joined.info.settings
    staying = [*_ABOUT_THE_LIST, *_ABOUT_THE_DIGEST, "run"]
    lent = {name: getattr(stored, name) for name in Job.__struct_fields__ if name not in (*staying, "questions")}
    job = load_job(replace(job, **lent), **options)
    # With other models in its settings, the run would get another reader, and pay to read every answer again.
    if joined.answered_from and _identities(job) != _identities(stored):
        staying += ["model", *ModelSettings.__struct_fields__]
    settings = replace(remembered(job), **{name: getattr(stored, name) for name in staying})
    return job, replace(joined.info, settings=settings)


def _identities(job: Job) -> list[str]:
    return [identity(each) for each in engines_of(job)]
