"""Citewell's Python API. Each name is imported when first used, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.errors import CitewellError, InputError, StoreError
    from pipeline.preflight import check, preview
    from pipeline.reports import coverage_report, export_run, status, write_digest
    from pipeline.running import Result, rerun, run
    from pipeline.sending.runner import Progress
    from pipeline.settings import Job
    from pipeline.showing import show
    from pipeline.sql import connect
    from pipeline.store.summary import Summary
    from pipeline.upkeep import purge, rebuild

_HOMES = {
    "errors": ("CitewellError", "InputError", "StoreError"),
    "preflight": ("check", "preview"),
    "reports": ("coverage_report", "export_run", "status", "write_digest"),
    "running": ("Result", "rerun", "run"),
    "sending.runner": ("Progress",),
    "settings": ("Job",),
    "showing": ("show",),
    "sql": ("connect",),
    "store.summary": ("Summary",),
    "upkeep": ("purge", "rebuild"),
}

__all__ = [
    "CitewellError",
    "InputError",
    "Job",
    "Progress",
    "Result",
    "StoreError",
    "Summary",
    "check",
    "connect",
    "coverage_report",
    "export_run",
    "preview",
    "purge",
    "rebuild",
    "rerun",
    "run",
    "show",
    "status",
    "write_digest",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"pipeline.{module}"), name)
    raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
