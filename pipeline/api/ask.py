"""`ask`: questions in, answers out, with no files to prepare. It keeps nothing unless the run is named."""

from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from msgspec.structs import replace

from pipeline.api.blocking import NotebookLine, block
from pipeline.api.invoking import OnProgress, announce, check_before_sending, invoke, open_to_write, writing
from pipeline.api.result import Result
from pipeline.api.run import resumed
from pipeline.api.show import show
from pipeline.core.errors import InputError
from pipeline.core.settings import Job
from pipeline.core.text import counted
from pipeline.jobs.engines import engines_of
from pipeline.jobs.job import ArrowStream, LoadedJob, load_job
from pipeline.jobs.period import new_run
from pipeline.jobs.plan import TO_ASK, Plan
from pipeline.outputs.progress import progress_line
from pipeline.readings.asking import needed_reader
from pipeline.sending.runner import Progress
from pipeline.store.layout import Store
from pipeline.store.shown import Shown
from pipeline.store.summary import read_summaries
from pipeline.store.tables import answer_id
from pipeline.store.todo import Todo
from pipeline.store.writer import off_loop

Questions = str | Iterable[str] | ArrowStream

MOST_UNKEPT = 20
# Someone is waiting, so an outage is not ridden out as it is at night.
_WAIT_SECONDS = 30
# A run's list is read with these. They do not apply to the questions that `ask` adds to it.
_ABOUT_THE_LIST = ("list", "sections", "column", "template", "encoding", "sheet")


class Answered(NamedTuple):
    """What `citewell ask` prints: an answer for each model and repeat."""

    result: Result
    answers: list[Shown]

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
    async with _asking(question, on_progress, options) as (result, store, positions):
        return Answered(result, [show(answer_id(result.run_id, each, 0, 0), store=store.path) for each in positions])


@asynccontextmanager
async def _asking(
    questions: Questions, on_progress: OnProgress, options: dict[str, Any]
) -> AsyncIterator[tuple[Result, Store, list[int]]]:
    """The result, its store, and the positions of the questions' items. An unkept store lasts until the block ends."""
    options = {name: value for name, value in options.items() if value is not None}
    kept = "run" in options
    if "store" in options and not kept:
        raise InputError("Answers are kept only in a named run. Add --run NAME, or leave out --store.")
    # One question can be typed again in a minute. A list is worth waiting out a quota for.
    waits = ("outage_wait", "max_wait") if isinstance(questions, str) else ("outage_wait",)
    for_now = {name: _WAIT_SECONDS for name in waits if name not in options}
    with ExitStack() as stack:
        if not kept:
            options |= {"run": "ask", "store": stack.enter_context(TemporaryDirectory(prefix="citewell-ask-"))}
        job = load_job([questions] if isinstance(questions, str) else questions, **options)
        if job.dry_run:
            raise InputError("`ask` sends requests. For a dry run, call `preview`.")
        store = Store(job.store)
        job, remembered = _in_run(job, store, options)
        engines = engines_of(job)
        reader = needed_reader(job, engines)
        await check_before_sending(store, job, engines, reader)
        await open_to_write(store)
        fresh = new_run(job, store)
        async with writing(store, fresh.run_id) as ledger:
            info, earlier = resumed(ledger, fresh)
            info.settings = replace(info.settings, **remembered)
            positions = await off_loop(Plan(ledger, job, engines).add, info)
            if kept:
                announce(store, earlier)
            elif (count := len(positions) // len(engines)) > MOST_UNKEPT:
                raise InputError(
                    f"{counted(count, 'question')} are too many to ask without keeping the answers; the limit is "
                    f'{MOST_UNKEPT}. Add run="NAME", so that no paid answer can be lost.'
                )
            todo = await off_loop(Todo, ledger, TO_ASK, "wanted")
            result = await invoke(ledger, todo, reader, earlier, on_progress, for_now)
        result.store = store.path if kept else None
        yield result, store, positions


def _in_run(job: LoadedJob, store: Store, options: dict[str, Any]) -> tuple[LoadedJob, dict[str, Any]]:
    """The job with the settings of the run that it joins, and that run's settings about its list, which stay."""
    found = read_summaries(store, [job.run]) if job.run in store.run_ids() else []
    if not found:
        return job, {}
    stored, plain = found[0].info.settings, Job()
    own = {name: getattr(stored, name) for name in Job.__struct_fields__}
    own |= {name: getattr(plain, name) for name in _ABOUT_THE_LIST} | {"questions": job.questions, "store": job.store}
    return load_job(replace(job, **own), **options), {name: getattr(stored, name) for name in _ABOUT_THE_LIST}
