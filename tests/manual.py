"""Following a page of the manual as its reader would, with the simulator in place of the service."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import serving

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def install_command(folder, url):
    """Puts a `citewell` into the folder, whose requests go to that URL."""
    folder.mkdir(parents=True, exist_ok=True)
    redirect = f'case "$1" in run|rerun|ask|check) set -- "$@" --base-url {url};; esac'
    (folder / "citewell").write_text(f'#!/bin/sh\n{redirect}\nexec "{sys.executable}" -m pipeline "$@"\n')
    (folder / "citewell").chmod(0o755)


def follow(text, folder, scenario=None):
    """Runs the page's `sh` blocks in order, in one shell that starts in `folder`, and returns what they printed.

    A block of another language whose first line is `# NAME` is written to that file, without that line. Show a
    command that cannot be run here, such as an installation, in a `console` block.
    """
    script = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            script.append(block)
        elif named := re.match(r"# (\S+\.\w+)\n", block):
            script.append(f"cat > {named[1]} <<'END_OF_FILE'\n{block[named.end() :]}END_OF_FILE\n")
    with serving(scenario) as simulator:
        install_command(folder / ".local/bin", simulator.url)
        environment = os.environ | {"PATH": f"{folder}/.local/bin:/usr/bin:/bin", "HOME": str(folder)}
        done = subprocess.run(
            ["sh", "-ec", "".join(script)], cwd=folder, env=environment, capture_output=True, text=True, timeout=180
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
