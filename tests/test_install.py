"""Citewell as a user installs it, used outside the checkout. Its dependencies are those of the test environment."""

import os
import shlex
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.manual import ROOT
from tests.support import serving

PIP = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", folder, ROOT], check=True)
    return next(folder.glob("citewell-*.whl"))


def git_url(folder):
    """A repository of the files that a commit would have, so that the test does not depend on what is committed."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    git = ["git", "--git-dir", folder / "repo.git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "-q", "--bare"], ["--work-tree", ROOT, "add", "."], ["--work-tree", ROOT, "commit", "-qm."]):
        subprocess.run([*git, *step], cwd=ROOT, check=True)
    return f"git+{(folder / 'repo.git').as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_ask_and_each_starter_work_once_installed(tmp_path, source):
    home = tmp_path / "env"
    venv.create(home)
    packages = sysconfig.get_path("purelib", vars={"base": home})
    # A folder that a .pth file names has its own .pth files ignored, so an editable Citewell there is not found.
    (tmp_path / packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{home / 'bin'}:{environment['PATH']}"

    def shell(*arguments):
        done = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    shell("python", *PIP[1:], "install", "--ignore-installed", *OFFLINE, source(tmp_path))
    assert shell("python", "-c", "import pipeline; print(pipeline.__file__)").startswith(packages)
    with serving() as simulator:
        assert "Sources" in shell("citewell", "ask", "What is new in wind power?", "--base-url", simulator.url)
        for kind in ("digest", "research", "tracking"):
            shell("citewell", "init", kind, kind)
            last = shell("citewell", "run", f"{kind}/job.toml", "--base-url", simulator.url).splitlines()[-1]
            if kind != "digest":
                shell(*shlex.split(last.partition(": ")[2]))
    assert all(
        (tmp_path / name).exists() for name in ("digest/pages/index.html", "research-answers.xlsx", "report.html")
    )
