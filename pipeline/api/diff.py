"""`diff`: the findings that changed between two runs."""

from pipeline.api.opening import Where, locate_run, locate_runs
from pipeline.core.errors import InputError
from pipeline.outputs.diff import Diff
from pipeline.store.earlier import has_findings, runs_with_findings
from pipeline.store.summary import Summary


def diff(run: Where = None, later: Where = None, *, store: Where = None) -> Diff:
    """Compares a job's two newest runs, a run with the job's run before it, or two runs, the older with the newer."""
    if later is None:
        found, newest = locate_run(run, store)
        earlier = [each for each in runs_with_findings(found, newest.info.job) if each.age_order() < newest.age_order()]
        pair = [*earlier[-1:], newest]
        alone = (
            "is the first run of its job with findings, so there is nothing to compare it with. "
            'With every = "week" or every = "month" in the job file, each period has a run of its own.'
        )
    else:
        found, pair = locate_runs([run, later], store, whole_jobs=False)
        alone = "is named twice. Name two runs, or only their job."
    for each in pair:
        _require_findings(each)
    if len(pair) < 2:
        raise InputError(f"{pair[0].run_id} {alone}")
    related = [each.run_id for each in runs_with_findings(found, pair[1].info.job)]
    return Diff(found, pair[0].run_id, pair[1].run_id, related)


def _require_findings(run: Summary) -> None:
    if not has_findings(run):
        cure = (
            "Run its job again to have" if run.info.settings.extract else "Add [extract] to its job, and run it to have"
        )
        raise InputError(f"The run {run.run_id} has no findings. {cure} its answers read.")
