"""Commands that are really killed at a chosen step, and commands that really cannot write."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import command

_DOOMED = """
import os, signal, sys
from pipeline.cli import main

event, words, left = sys.argv[1], sys.argv[2], int(sys.argv[3])

def watch(name, arguments):
    global left
    if name == event and words in repr(arguments) and not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)

del sys.argv[1:4]
sys.addaudithook(watch)
main()
"""


def kill_at(event, words, number, *arguments):
    """Runs the command until the `number`th audit event of this name with these words in its arguments."""
    program = [sys.executable, "-c", _DOOMED, event, words, str(number), *map(os.fspath, arguments)]
    done = subprocess.run(program, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == -signal.SIGKILL, done.stderr


def read_only(store, *arguments):
    """Runs the command while the store is read-only. Root gives up its right to write all the same."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root can write anything")
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", store], check=True)
    try:
        program = [*unprivileged, *command(*arguments, "--store", store)]
        return subprocess.run(program, capture_output=True, text=True, timeout=120, check=False)
    finally:
        subprocess.run(["chmod", "-R", "u+w", store], check=True)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
