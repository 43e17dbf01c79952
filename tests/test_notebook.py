"""Citewell in a real Jupyter kernel, whose own event loop is already running."""

import sys
import threading
import time
from contextlib import contextmanager

import pytest
from jupyter_client.manager import KernelManager

from pipeline.simulator import Scenario
from tests.manual import blocks, page
from tests.support import serving, sql


@contextmanager
def kernel(folder):
    manager = KernelManager(transport="ipc", connection_file=str(folder / "k.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=folder)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def cell(code):
        """What the cell showed, in order, and how it ended."""
        shown = []

        def keep(message):
            content = message["content"]
            shown.extend(filter(None, [content.get("data", {}).get("text/plain"), content.get("text")]))

        reply = client.execute_interactive(code, output_hook=keep, timeout=90)["content"]
        return shown, reply.get("ename", "ok"), reply.get("evalue")

    try:
        yield manager, cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nb")
    with serving(Scenario(latency=0.6)) as simulator, kernel(folder) as (manager, cell):
        cell("import os; os.environ['CITEWELL_API_KEY'] = 'simulated'; os.environ.pop('CITEWELL_STORE', None)")
        yield folder, simulator, manager, cell


def test_the_manuals_cell_takes_a_dataframe_and_gives_one_with_typed_findings(notebook):
    _, simulator, _, cell = notebook
    code = blocks(page("python.md"), "python")[0].replace("budget=2", f"base_url={simulator.url!r}")
    shown, *ended = cell(code)
    assert ended == ["ok", None]
    assert any("in flight" in line for line in shown)
    shown, *_ = cell("t = result.to_pandas(); print(list(t.company), t.founded.dtype, t.founded.gt(1800).all())")
    assert "".join(shown) == "['Airbus', 'IKEA'] Int64 True\n"
    (summary,), *_ = cell("result")
    assert ("2 grounded" in summary, len(summary) < 500) == (True, True)


def test_the_async_calls_are_awaited_in_a_cell(notebook):
    _, simulator, _, cell = notebook
    code = f"import pipeline; (await pipeline.run(['Why?'], run='awaited', base_url={simulator.url!r})).exit_code"
    assert cell(code) == (["0"], "ok", None)


def test_the_stop_button_acts_like_ctrl_c(notebook):
    folder, simulator, manager, cell = notebook
    before = len(simulator.requests)

    def press():
        while len(simulator.requests) < before + 3:
            time.sleep(0.01)
        manager.interrupt_kernel()

    threading.Thread(target=press, daemon=True).start()
    options = f"run='stopped', concurrency=2, base_url={simulator.url!r}"
    assert cell(f"import pipeline; pipeline.ask([f'Q{{n}}?' for n in range(40)], {options})")[1] == "KeyboardInterrupt"
    query = "SELECT count(*) FROM answers WHERE run_id = 'stopped' AND status = 'grounded'"
    assert 3 <= sql(folder / "data/store", query)[0][0] == len(simulator.requests) - before < 40
