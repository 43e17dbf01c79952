"""Helpers for running Citewell against the simulator, over real HTTP, in real or virtual time."""

import asyncio
import os
import selectors
import subprocess
import sys
import threading
from contextlib import contextmanager

import pyarrow as pa

import pipeline
from pipeline.simulator import Scenario, Simulator
from pipeline.store.unnest import NESTED, unnest

KEY = "test-key-0123456789"


class _SkippingSelector(selectors.DefaultSelector):
    """When no socket is ready, moves the clock to the next timer instead of waiting for it."""

    now = 0.0

    def select(self, timeout=None):
        ready = super().select(0)
        if ready or timeout == 0:
            return ready
        if timeout is None:
            ready = super().select(5)
            assert ready, "deadlock: nothing is ready and no timer is set"
            return ready
        self.now += timeout
        assert self.now < 3 * 86_400, "the run never ends"
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Minutes of waiting take no time. Work for threads is done at once, so the clock cannot pass it by."""

    def __init__(self):
        self._skipping = _SkippingSelector()
        super().__init__(self._skipping)
        self._clock_resolution = 1e-6

    def time(self):
        return self._skipping.now

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


class World:
    """A simulator and a store in virtual time. The `world` fixture gives one; its methods block."""

    def __init__(self, folder, scenario=None):
        self.folder = folder
        self.store = folder / "store"
        self.scenario = scenario or Scenario()
        self.loop = VirtualLoop()
        self.simulator = self.wait(Simulator(self.scenario).__aenter__())
        self.url = self.simulator.url
        self.requests = self.simulator.requests
        self.elapsed = 0

    def close(self):
        self.wait(self.simulator.__aexit__())
        self.loop.close()

    def wait(self, awaitable):
        started = self.loop.time()
        try:
            return self.loop.run_until_complete(awaitable)
        finally:
            self.elapsed = self.loop.time() - started

    def list(self, questions, name="questions.txt"):
        """Writes a list. A number gives that many questions: `Question 0?`, `Question 1?` and so on."""
        return write_list(self.folder / name, questions)

    def run(self, source, **options):
        """`source` is a path, or what `list` takes."""
        source = self.list(source) if isinstance(source, int | list) else source
        return self.wait(pipeline.run(source, **{"store": self.store, "base_url": self.url, **options}))

    def rerun(self, run=None, **options):
        return self.wait(pipeline.rerun(run, store=self.store, **options))

    def sql(self, query):
        return sql(self.store, query)

    def outcomes(self, *names):
        return sum(seen.outcome in names for seen in self.requests)


def support_rows(candidate):
    """The candidate's rows of `supports`, from `support_index` on, as publishing makes them."""
    nested = pa.array([("id", candidate.queries, candidate.chunks, candidate.citations)], NESTED)
    return list(zip(*(column.to_pylist() for column in unnest(nested)["supports"][1:]), strict=True))


def write_list(path, questions):
    lines = [f"Question {n}?" for n in range(questions)] if isinstance(questions, int) else questions
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def number_of(seen):
    """The n of a request for `Question n?`, or -1 for a probe."""
    return int(seen.question[9:-1]) if seen.question.startswith("Question ") else -1


def sql(store, query):
    from pipeline.api.opening import open_store
    from pipeline.api.sql import querying

    with querying(open_store(store), query) as connection:
        return connection.sql(query).fetchall()


@contextmanager
def serving(scenario=None):
    """A simulator in real time on a thread, for tests that start the command as a process."""
    loop = asyncio.new_event_loop()
    simulator = loop.run_until_complete(Simulator(scenario).__aenter__())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield simulator
    finally:
        asyncio.run_coroutine_threadsafe(simulator.__aexit__(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def command(*arguments):
    return [sys.executable, "-m", "pipeline", *map(os.fspath, arguments)]


def citewell(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, check=False, **options)


def assert_whole(store, items):
    """One row for each item, and no child row that is doubled, missing or without its answer."""
    assert sql(store, "SELECT count(*), count(DISTINCT (run_id, item_id)) FROM answers") == [(items, items)]
    keys = {"queries": "query_index", "chunks": "chunk_index", "supports": "support_index, chunk_index"}
    for table, key in keys.items():
        assert sql(store, f"SELECT count(*) - count(DISTINCT (answer_id, {key})) FROM {table}") == [(0,)]
        assert sql(store, f"FROM {table} ANTI JOIN answers USING (answer_id)") == []
    assert sql(store, "SELECT sum(chunk_count) = (SELECT count(*) FROM chunks) FROM answers") == [(True,)]
    assert sql(store, "SELECT sum(attempt_count) = (SELECT count(*) FROM attempts) FROM answers") == [(True,)]
