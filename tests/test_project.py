"""The project's shape, and its docs against its code."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

import pipeline
from pipeline.cli import cli
from pipeline.core.settings import Job
from pipeline.jobs.job import load_job
from pipeline.providers import faults
from pipeline.store.tables import TABLES
from tests.manual import ROOT, blocks, follow, install_command, page
from tests.support import serving

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_no_module_lies_loose():
    assert {path.name for path in (ROOT / "pipeline").glob("*.py")} == {"__init__.py", "__main__.py"}


def test_no_class_hides_a_name_from_its_own_annotations():
    """From Python 3.14 they are read after the whole class is made, so a field `list` breaks `list[str]` above it."""
    hidden = []
    for path in (ROOT / "pipeline").rglob("*.py"):
        for cls in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ClassDef)):
            fields = [node for node in cls.body if isinstance(node, ast.AnnAssign)]
            own = {field.target.id for field in fields} | {getattr(node, "name", None) for node in cls.body}
            used = {node.id for field in fields for node in ast.walk(field.annotation) if isinstance(node, ast.Name)}
            hidden += [(cls.name, name) for name in own & used]
    assert hidden == []


def test_status_imports_nothing_heavy(world):
    world.run(1)
    code = "import sys; from pipeline.cli import cli; cli(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, "status", "--store", world.store], text=True)
    assert not {"aiohttp", "pyarrow", "duckdb", "asyncio", "rich"} & set(output.split())


def test_every_command_setting_column_and_error_kind_is_documented():
    missing = [
        name for name, command in cli.commands.items() if not command.help or f"`{name}" not in page("commands.md")
    ]
    missing += [name for name in Job.__struct_fields__ if not re.search(rf"`\[*{name}\]*`", page("job-file.md"))]
    missing += [name for columns in TABLES.values() for name in columns if f"`{name}`" not in page("tables.md")]
    missing += [kind for kind in faults._ACTIONS if f"`{kind}`" not in page("failures.md")]
    assert missing == []


def test_every_option_of_run_is_a_job_key_and_every_api_name_exists():
    assert {param.name for param in cli.commands["run"].params} - set(Job.__struct_fields__) == {"source", "quiet"}
    assert all(callable(getattr(pipeline, name)) for name in pipeline.__all__)


def test_links_between_pages_lead_somewhere():
    links = [(path, link) for path in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", path.read_text("utf-8"))]
    assert [link for path, link in links if not (path.parent / link).exists()] == []


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.stem)
def test_example_jobs_name_their_store_and_fit_their_budget(path, tmp_path):
    assert load_job(path).store == str(ROOT / "data/store")
    preview = pipeline.preview(path, store=tmp_path)
    assert preview.prompts
    assert not any("budget" in note for note in preview.notes)


@pytest.fixture
def home(tmp_path):
    """A home folder with a clone's examples, and a `citewell` whose runs go to the simulator."""
    for folder, files in (("configs", "*.toml"), ("data", "*.txt")):
        (tmp_path / "citewell" / folder).mkdir(parents=True)
        for path in (ROOT / folder).glob(files):
            shutil.copy(path, tmp_path / "citewell" / folder)
    with serving() as simulator:
        install_command(tmp_path / ".local/bin", simulator.url)
        yield tmp_path, simulator.url


def test_the_readmes_commands(tmp_path):
    printed = follow(PAGES[0].read_text("utf-8").partition("## Use it")[2], tmp_path)
    assert all((tmp_path / name).exists() for name in ("news/pages/index.html", "firms.xlsx", "report.html"))
    assert all(words in printed for words in ("Sources", "sourced", "share"))


def test_the_manuals_program(home):
    folder, url = home
    program = blocks(page("python.md"), "python")[1].replace("budget=5", f"base_url={url!r}")
    assert ".example" in subprocess.check_output([sys.executable, "-c", program], cwd=folder / "citewell", text=True)


def test_the_cron_lines_work_from_anywhere_and_are_silent(home):
    folder, _ = home
    (folder / ".citewell.env").write_text("GEMINI_API_KEY=simulated\n")
    pipeline.init("digest", folder / "news")
    for line in blocks(page("scheduling.md"), "cron")[0].splitlines():
        environment = {"HOME": str(folder), "PATH": "/usr/bin:/bin"}
        done = subprocess.run(line.split(" ", 5)[5], shell=True, cwd="/", env=environment, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert (folder / "news/pages/feed.xml").exists()
