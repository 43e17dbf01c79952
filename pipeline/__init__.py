"""Citewell's Python API. Each name is imported when first used, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.api.ask import ask
    from pipeline.api.check import check
    from pipeline.api.coverage import coverage_report
    from pipeline.api.diff import diff
    from pipeline.api.digest import write_digest
    from pipeline.api.export import export_run
    from pipeline.api.init import init
    from pipeline.api.preview import preview
    from pipeline.api.purge import purge
    from pipeline.api.rebuild import rebuild
    from pipeline.api.rerun import rerun
    from pipeline.api.result import Result
    from pipeline.api.run import run
    from pipeline.api.show import show
    from pipeline.api.sql import connect
    from pipeline.api.status import status
    from pipeline.core.errors import CitewellError, InputError, StoreError
    from pipeline.core.settings import Job
    from pipeline.sending.runner import Progress
    from pipeline.store.summary import Summary

_HOMES = {
    "api.ask": ("ask",),
    "api.check": ("check",),
    "api.coverage": ("coverage_report",),
    "api.diff": ("diff",),
    "api.digest": ("write_digest",),
    "api.export": ("export_run",),
    "api.init": ("init",),
    "api.preview": ("preview",),
    "api.purge": ("purge",),
    "api.rebuild": ("rebuild",),
    "api.rerun": ("rerun",),
    "api.result": ("Result",),
    "api.run": ("run",),
    "api.show": ("show",),
    "api.sql": ("connect",),
    "api.status": ("status",),
    "core.errors": ("CitewellError", "InputError", "StoreError"),
    "core.settings": ("Job",),
    "sending.runner": ("Progress",),
    "store.summary": ("Summary",),
}

__all__ = [
    "CitewellError",
    "InputError",
    "Job",
    "Progress",
    "Result",
    "StoreError",
    "Summary",
    "ask",
    "check",
    "connect",
    "coverage_report",
    "diff",
    "export_run",
    "init",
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
