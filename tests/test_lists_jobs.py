"""Job files, questions from Python, periods, and what a change to a job does to its run."""

from datetime import date

import pytest

import pipeline
from pipeline.core.errors import InputError
from pipeline.core.settings import FromEnvironment, Wanted
from pipeline.jobs import plan as planning
from pipeline.jobs.engines import engines_of
from pipeline.jobs.job import load_job
from pipeline.jobs.period import new_run
from pipeline.jobs.plan import Plan
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from tests.support import citewell


def job_file(folder, text, name="job.toml"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def listed(world):
    return [row[0] for row in world.sql("SELECT question FROM answers WHERE listed ORDER BY list_row, position")]


def ask(world, source, **options):
    return world.wait(pipeline.run(source, store=world.store, base_url=world.url, run="mine", **options))


def test_names_of_headers_and_facts_stay_as_typed(tmp_path):
    text = """questions = ["Q?"]
        headers = { x-team-id = "t", X_Token = { env = "TOKEN" } }
        [extract]
        head-office = "Its city"
        title = "Title"
        model = "The best-selling model"
        every = { type = "integer" }
        [[watch]]
        name = "Acme"
        match-case = true"""
    job = load_job(job_file(tmp_path, text))
    assert job.headers == {"x-team-id": "t", "X_Token": FromEnvironment("TOKEN")}
    assert list(job.extract) == ["head-office", "title", "model", "every"]
    assert (job.extract["every"], job.watch[0].match_case) == (Wanted(type="integer"), True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('reader = "false"', "line 2: `reader` is not a model's name.*reader = false"),
        ('[[reader]]\nname = "m"', r"line 2: `reader` is wrong.*one \[reader\] table"),
        ('[reader]\nbase_url = "https://a.example"', "`reader` is wrong.*missing.*`name`"),
        ('[reader]\nname = "m"\nbudget = 3', "line 4: unknown key `budget` in reader. Move it above"),
        ('headers = ["a: b"]', r"`headers` is wrong.*NAME = \"value\""),
        ("[headers]\nx-version = 2", r"line 3: `headers.x-version` is wrong.*NAME = \"value\""),
        ('[headers]\nx-token = { var = "T" }', "unknown key `var` in headers.x-token. The keys here are env"),
        ('[headers]\nx-team = "t"\nstore = "s"', r"line 4: `store` is under \[headers\]. Move it above"),
        ('extract = ["ceo"]', r"`extract` is wrong.*one \[extract\] table"),
        ('[extract]\nage = { type = "int" }', "`extract.age.type` is wrong: 'int' is not one of its.*integer"),
        ('date = "01/02/2027"', "`date` is wrong: it is not a date. Write it as YYYY-MM-DD"),
        ('[extract]\nstage = ["a", "b"]', "line 3: `extract.stage` is wrong"),
        ('[extract]\nstage = { choices = "a, b" }', r'choices = \["\.\.\."'),
        ('[extract]\nage = { description = "x" }', "unknown key `description`.*type, about, choices"),
        ('[extract]\nhead office = "x"', "needs quotes"),
        ('[extract]\nceo = "x"\nbudget = 3', r"line 4: `budget` is under \[extract\]. Move it above"),
        ('[extract]\nceo = "x"\nevery = "week"', r"`every` is under \[extract\].*every = { about"),
        ('[extract]\nceo = "x"\nmodel = "gemini-3.8-flash"', r"`model` is under \[extract\]"),
        ('[extract]\nceo = "x"\ntemplate = "Who leads {firm}?"', r"`template` is under \[extract\]"),
        ('[extract.age]\ntype = "integer"\nmax-attempts = 2', "line 4: .*Move it above"),
        ('[watch]\nname = "Acme"', r"line 2: `watch` is wrong.*\[\[watch\]\]"),
        ('watch = ["Acme"]', r"\[\[watch\]\] table for each name"),
        ('[[watch]]\nname = "Acme"\ndomain = ["a.com"]', "line 4: .*Did you mean `domains`"),
        ('[[watch]]\nname = "Acme"\naliases = "A"', r'aliases = \["\.\.\."'),
        ('[[watch]]\nname = "Acme"\nevery = "week"', "line 4: .*Move it above"),
        ('every = "day"', 'every = "week".*daily = true'),
        ('every = "week"\ndaily = true', "Keep one"),
    ],
)
def test_a_wrong_table_names_the_place_and_the_cure(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        load_job(job_file(tmp_path, f'questions = ["Q?"]\n{text}'))


SECRETS = 'key_env = "KEY"\nheaders = { x-token = { env = "TOKEN" } }\n'
HOME = 'base_url = "https://a.example"\n'


@pytest.mark.parametrize(
    "text",
    [
        HOME + SECRETS,
        f'[[model]]\nname = "m"\n{HOME}{SECRETS}',
        f'{SECRETS}[[model]]\nname = "m"\n{HOME}',
        f'[reader]\nname = "m"\n{HOME}{SECRETS}',
        f'{HOME}[reader]\nname = "m"\n{SECRETS}',
    ],
)
@pytest.mark.parametrize(("url", "kept"), [("https://b.example", False), ("https://a.example/v1", True)])
def test_keys_and_headers_stay_with_their_host(tmp_path, text, url, kept):
    job = load_job(job_file(tmp_path, f'questions = ["Q?"]\n{text}'), base_url=url)
    found = job.reader if "reader" in text else engines_of(job)[0]
    assert (bool(found.key_env), bool(found.headers), found.base_url or job.base_url) == (kept, kept, url)


def test_a_vendors_headers_do_not_go_to_a_gateway_and_a_reader_keeps_its_own_settings(tmp_path, caplog):
    path = job_file(tmp_path, f'questions = ["Q?"]\n{SECRETS}[reader]\nname = "m"\nthinking_level = "low"')
    job = load_job(path, base_url="https://b.example", thinking_level="high")
    assert (job.headers, job.key_env, job.reader.thinking_level) == ({}, "KEY", "low")
    assert "`headers` is left out" in caplog.text


@pytest.mark.parametrize(("every", "firsts"), [("week", ["02-23", "03-02"]), ("month", ["03-01", "03-01"])])
def test_every_gives_a_run_for_each_period_and_asks_the_questions_as_they_are(world, every, firsts):
    results = [world.run(1, every=every, date=date(2026, 3, day)) for day in (1, 2, 8)]
    assert [each.run_id for each in results] == [f"questions-2026-{day}" for day in (*firsts, firsts[1])]
    assert len(world.requests) == len(set(firsts))
    assert world.sql("SELECT count(window_start) FROM runs") == [(0,)]
    assert world.requests[0].body["tools"] == [{"google_search": {}}]
    with pytest.raises(InputError, match="has not come yet"):
        world.run(1, every=every, date=date(2999, 1, 1))


@pytest.mark.parametrize("recurs", ["daily = true", 'every = "month"'])
def test_a_recurring_job_needs_a_store_outside_its_folder(tmp_path, monkeypatch, recurs):
    path = job_file(tmp_path / "jobs", f'questions = ["Q?"]\n{recurs}')
    monkeypatch.chdir(path.parent)
    assert load_job(path).store is None
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r'top of the file: store = "data/store"$'):
        load_job(path)
    (tmp_path / "data/store/ledgers").mkdir(parents=True)
    (tmp_path / "data/store/ledgers/job-2026-03-01.sqlite").touch()
    with pytest.raises(InputError, match=r'store = "\.\./data/store"$'):
        load_job("jobs/job.toml")
    with pytest.raises(InputError, match="--store "):
        load_job(path.with_name("list.txt"), daily=True)
    assert load_job(path, store="s").store == str(tmp_path / "s")
    monkeypatch.setenv("CITEWELL_STORE", "s")
    assert load_job(path).run == "job"


def test_run_from_another_folder_exits_2_and_the_line_that_it_gives_is_the_cure(world):
    path = job_file(world.folder / "jobs", f'questions = ["Q?"]\ndaily = true\nbase_url = "{world.url}"')
    refused = citewell("run", path, cwd=world.folder)
    assert (refused.returncode, world.requests, (world.folder / "data").exists()) == (2, [], False)
    path.write_text(refused.stderr.partition("top of the file: ")[2] + path.read_text())
    assert load_job(path).store == str(path.parent / "data" / "store")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_dataframe_is_a_list(world, library):
    frames = pytest.importorskip(library)
    frame = frames.DataFrame({"Firm": ["Old", "Acme", None, "Zenith"], "staff": [0, 1, 2, 3]})
    frame = frame.iloc[[1, 3, 2]] if library == "pandas" else frame[1:]
    assert ask(world, frame, template="Who runs {firm}?").asked == 2
    assert world.sql("SELECT question, cells FROM answers ORDER BY 1") == [
        ("Who runs Acme?", '{"Firm":"Acme","staff":1}'),
        ("Who runs Zenith?", '{"Firm":"Zenith","staff":3}'),
    ]
    for same in (frame["Firm"], ("Acme", "Zenith")):
        assert ask(world, same, template="Who runs {question}?").asked == 0
    assert pipeline.preview(load_job(frame, run="other", column="firm", store=world.store)).prompts == [
        "Acme",
        "Zenith",
    ]
    with pytest.raises(InputError, match=r"The table has no column named question.*'Firm', 'staff'"):
        ask(world, frame)


def test_what_is_no_list_of_questions_is_refused():
    pandas = pytest.importorskip("pandas")
    wrong = {
        "a Python list of questions": {"question": ["Who?"]},
        r"`questions\[1\]` is wrong": ["Who?", ["Why?"]],
        "has no questions": [],
        "column id.*one type": pandas.DataFrame({"id": [1, "a"], "question": ["Who?", "Why?"]}),
    }
    for words, source in wrong.items():
        with pytest.raises(InputError, match=words):
            load_job(source, run="mine")
    with pytest.raises(InputError, match='run="NAME"'):
        load_job(["Who?"])


def test_added_questions_follow_the_runs_rows_and_unlist_nothing(world):
    world.run(world.list(["firm,question", "Acme,A?", "Orb,B?"], "list.csv"))
    job, store = load_job(["C?", "A?", "D?"], run="list", base_url=world.url), Store(world.store)
    with Ledger(store, "list") as ledger:
        assert Plan(ledger, job, engines_of(job)).add(new_run(job, store)) == [2, 0, 3]
    assert world.rerun().asked == 2
    assert listed(world) == ["A?", "B?", "C?", "D?"]
    assert world.sql("SELECT cells FROM answers WHERE position = 0") == [('{"firm":"Acme","question":"A?"}',)]


@pytest.mark.parametrize(("name", "text"), [("questions.csv", "{}?\nAnd {}?"), ("job.toml", 'questions = ["{}?"]')])
def test_another_file_with_none_of_the_runs_questions_is_refused(world, name, text):
    first, second = (job_file(world.folder / who, text.replace("{}", who), name) for who in "AB")
    world.run(first)
    for options in ({}, {"limit": 1}):
        with pytest.raises(InputError, match=r"made from .*A.*B.* has none of its questions.*--run NEW"):
            world.run(second, **options)
    assert listed(world)[0] == "A?"
    moved = first.parent.rename(world.folder / "moved") / name
    assert world.run(moved).asked == 0
    moved.write_text(text.replace("{}", "Edited"))
    world.run(moved)
    world.run(second, replace=True)
    assert listed(world)[0] == "B?"


def test_a_question_is_the_same_in_a_job_file_and_in_a_list(world):
    world.run(job_file(world.folder, 'questions = ["Who\xa0won?\u200b"]', "questions.toml"))
    assert world.run(["Who\xa0won?"]).asked == 0


def test_a_question_that_was_stored_untidied_is_not_paid_for_again(world, monkeypatch):
    typed = ["Who\xa0won?", "Who won?", "Why\r\nnot?", "Who\xa0won?"]
    with monkeypatch.context() as released:
        released.setattr(planning, "tidy", str.strip)
        ask(world, typed)
    assert ask(world, [*typed, "New?"]).asked == 1
    assert listed(world) == [*typed, "New?"]
    assert world.run(["Who won?", '"Why\nnot?"'], run="mine").asked == 0


def test_a_dry_run_counts_fallbacks(world):
    world.scenario.script = lambda seen: "search_refused" if seen.search and seen.question == "B?" else None
    path = world.list(["A?", "B?"])
    assert world.run(path).summary.counts["fallback"] == 1
    preview = pipeline.preview(path, store=world.store)
    assert (preview.prompts, preview.estimates[0].items) == (["B?"], 1)
