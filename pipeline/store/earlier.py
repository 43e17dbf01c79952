"""The findings of a job's previous run, looked up by question. Its ledger is only read."""

from pipeline.core.settings import RunInfo
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from pipeline.store.readings import decode_findings
from pipeline.store.summary import Summary, age_of, read_summaries


def has_findings(run: Summary) -> bool:
    return any(any(counts.values()) for counts in run.findings.values())


def runs_with_findings(store: Store, job: str) -> list[Summary]:
    """The job's runs in which any answer has been read, oldest first."""
    summaries = read_summaries(store, [run_id for run_id in store.run_ids() if run_id.startswith(job)])
    return [each for each in summaries if each.info.job == job and has_findings(each)]


def previous_run_id(store: Store, run: RunInfo) -> str | None:
    earlier = [each for each in runs_with_findings(store, run.job) if each.age_order() < age_of(run)]
    return earlier[-1].run_id if earlier else None


class EarlierFindings:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._labels = {number: engine.label for number, engine in ledger.engines().items()}
        # A temporary table is on disk and private to this connection, so memory stays flat and the ledger unchanged.
        ledger.db.executescript(
            """CREATE TEMP TABLE read AS SELECT question_id, item_id, engine, position
            FROM findings JOIN states USING (position) JOIN items USING (position) WHERE listed AND attempt = best;
            CREATE INDEX temp.read_questions ON read (question_id)"""
        )

    def values(self, question_id: str, item_id: str, model: str) -> dict[str, list[str]]:
        """By name. Of several answers to the question it takes the same item's, else the same model's, else the first.

        The view `finding_changes` pairs answers by the same rule.
        """
        rows = self._ledger.db.execute(
            "SELECT item_id, engine, position FROM read WHERE question_id = ?", [question_id]
        )
        choices = [(item != item_id, self._labels[engine] != model, position) for item, engine, position in rows]
        values: dict[str, list[str]] = {}
        if choices:
            kept = self._ledger.one("SELECT rows FROM findings WHERE position = ?", min(choices)[-1])
            for finding in decode_findings(kept or b"[]"):
                if finding.value is not None:
                    values.setdefault(finding.name, []).append(finding.value)
        return values
