"""Times the digest of 200 questions with a year of runs behind it: `python -m benchmarks.digest`.

The answers are made up, at the size of real ones: 15 cited sentences, 10 sources behind long redirect links, and
Search Suggestions. Each timing is of a new process, so it includes starting Python and all imports.
"""

import base64
import html
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.core.settings import Job, RunInfo
from pipeline.outputs.digest import render
from pipeline.outputs.digest.folder import Entry
from pipeline.store.layout import Store
from pipeline.store.parquet import schema
from pipeline.store.summary import Summary, count_statuses, read_summaries
from pipeline.store.tables import TABLES

JOB = "news"
LAST_DAY = date(2026, 12, 31)
_SENTENCES, _SOURCES = 15, 10
_COMMAND = """
import sys
from pathlib import Path
from pipeline.outputs.digest import write_digest
from pipeline.store.layout import Store
from pipeline.store.summary import find_run
store = Store(sys.argv[1])
write_digest(store, find_run(store, None), Path(sys.argv[2]))
"""


def build_store(path: Path, questions: int = 200, days: int = 365) -> Store:
    """A store of nightly runs of `JOB` up to `LAST_DAY`. It has published tables and summaries, and empty ledgers."""
    store = Store(path)
    store.create(simulated=True)
    tables = _one_night(questions)
    for age in range(days):
        day = LAST_DAY - timedelta(age)
        run_id = f"{JOB}-{day}"
        for name, table in tables.items():
            constants = {"run_id": run_id, "run_date": day}
            for column in constants.keys() & table.column_names:
                values = pa.repeat(pa.scalar(constants[column]), len(table))
                table = table.set_column(table.column_names.index(column), column, values)
            if "answer_id" in table.column_names:
                keys = pa.array([f"{key}-{age}" for key in table["answer_id"].to_pylist()], pa.string())
                table = table.set_column(table.column_names.index("answer_id"), "answer_id", keys)
            store.table(name, run_id).mkdir(parents=True)
            pq.write_table(table, store.table(name, run_id) / "part-00000.parquet", compression="zstd")
        created = datetime(day.year, day.month, day.day, 5, tzinfo=UTC)
        info = RunInfo(run_id=run_id, job=JOB, run_date=day, timezone="UTC", created_at=created, settings=Job())
        summary = Summary(info, True, *count_statuses([("grounded", None, questions)]), {})
        store.summary(run_id).write_bytes(msgspec.json.encode(summary))
        store.ledger(run_id).touch()
    return store


def _one_night(questions: int) -> dict[str, Any]:
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in TABLES}
    chance = random.Random(0)

    def redirect() -> str:
        return "https://redirect.example/" + base64.urlsafe_b64encode(chance.randbytes(170)).decode()

    for number in range(questions):
        key = {"answer_id": f"a{number}"}
        text = "Here is the latest:\n"
        for index in range(_SENTENCES):
            text += f"\n### Topic {index // 5}\n" * (index % 5 == 0) + "* "
            sentence = (
                f"**Firm {number}-{index}:** On 30 December it reported sales of **{chance.randrange(900)} million**, "
                f"up {chance.randrange(30)}% on the year, and said that its northern plant would open in the spring."
            )
            span = key | {"start_char": len(text), "end_char": len(text) + len(sentence), "text": sentence}
            text += sentence + "\n"
            for source in chance.sample(range(_SOURCES), 2):
                rows["supports"].append(span | {"support_index": index, "chunk_index": source, "placement": "exact"})
            novelty = "repeat" if index % 3 == 0 else "new"
            rows["claims"].append(span | {"claim_index": index, "novelty": novelty, "first_seen": LAST_DAY})
        for source in range(_SOURCES):
            domain = f"paper{chance.randrange(500)}.example"
            page = {"kind": "web", "uri": redirect(), "title": domain, "domain": domain, "cited": True}
            rows["chunks"].append(key | page | {"chunk_index": source})
        style = ".chip { display: inline-block; border: solid 1px; border-radius: 16px; }\n" * 50
        chips = "".join(f'<a class="chip" href="{redirect()}">search {each}</a>' for each in range(4))
        rows["answers"].append(
            key
            | {"position": number, "list_row": number, "question_id": str(number), "question": f"Question {number}?"}
            | {"section": f"Section {number // 20}", "provider": "gemini", "model": "simulated", "listed": True}
            | {"item_id": str(number), "repeat": 0, "candidate_index": 0, "status": "grounded", "answer": text}
            | {"search_suggestions": f"<style>{style}</style><div>{chips}</div>"}
        )
    rows["runs"].append({"job": JOB, "timezone": "UTC", "simulated": True, "items": questions})
    return {name: pa.Table.from_pylist(rows[name], schema(name)) for name in TABLES}


def write_history(store: Store, out: Path) -> None:
    """Stands in for earlier nights' pages. The index and the feed read only the start of each."""
    out.mkdir()
    for summary in read_summaries(store)[:-1]:
        info = summary.info
        entry = Entry(info.run_id, JOB, JOB, info.run_date, info.created_at, info.created_at, "en", True, "", None)
        head = html.escape(msgspec.json.encode(entry).decode())
        page = f'<meta name="citewell-entry" content="{head}">{" " * 100_000}{render.SIGNATURE} · {info.run_id}'
        (out / entry.href).write_text(page, encoding="utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store, out = build_store(Path(folder, "store")), Path(folder, "digest")
        write_history(store, out)
        seconds = []
        for _ in range(5):
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", _COMMAND, store.path, out], check=True)
            seconds.append(time.perf_counter() - started)
        size = (out / f"{JOB}-{LAST_DAY}.html").stat().st_size / 1e6
        listed = (out / "index.html").read_text(encoding="utf-8").count("<li>")
    print(f"200 questions, {listed} runs in the index, a page of {size:.1f} MB")
    print(f"median {statistics.median(seconds):.2f} s, best {min(seconds):.2f} s, worst {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
