"""Top stories, the links between topics and nights, the archive and the roll-up."""

import re
import shutil
from urllib.parse import unquote

import pytest

import pipeline
from pipeline.outputs.digest import archive, remove_pages
from pipeline.outputs.digest.words import Words
from pipeline.simulator import Say
from pipeline.store.layout import Store
from tests.digests import article, entries, job_file, night, read
from tests.support import citewell

WORDS = Words("en")
TOPICS = {"Business": ["Mills?", "Jobs?"], "Weather": ["Storms?"]}
SALE = "Acme Co agreed to sell its northern mills to Borg Ltd. @a @b"
STORM = "A storm closed the harbour of Velmark. @d"
FERRY = "The Quillon ferry carried 4,200 passengers. @f"


@pytest.fixture
def job(world):
    return job_file(world, TOPICS, title="Morning", digest="out")


def first_night(world, job):
    answers = {
        "Mills?": [
            "Here is what I found for you today.",
            SALE,
            "The buyer plans to keep the staff. @b",
            "No one knows.",
        ],
        "Jobs?": ["Borg Ltd is buying the northern mills of Acme Co. @c"],
        "Storms?": [STORM, FERRY],
    }
    stories = {"Storm shuts harbour": ["storm"], "Acme sells mills": ["agreed", "buyer", "No one"]}
    verdicts = {"is buying": ["repeat", "agreed"], "Here is": ["filler"]}
    return night(world, job, 1, answers, stories, verdicts).digest


def second_night(world, job, day=2):
    answers = {
        "Mills?": ["Regulators blocked the sale of the northern mills of Acme Co. @e"],
        "Jobs?": ["Cole Inc hired a new chief. @g"],
        "Storms?": ["Velmark had its harbour shut by a storm. @d"],
    }
    stories = {"Mill sale blocked": ["Regulators"], "Cole has a new chief": ["Cole"]}
    verdicts = {"Regulators": ["update", "agreed"], "shut by": ["repeat", "storm"]}
    return night(world, job, day, answers, stories, verdicts).digest


def assert_links_lead_somewhere(out):
    for page in out.glob("*.html"):
        links = re.findall(r'<a [^>]*?href="(?!http)([^"#]*)#?([^"]*)"', page.read_text(encoding="utf-8"))
        assert links
        for name, anchor in links:
            target = read(out / unquote(name or page.name))
            assert not anchor or target.count(f'id="{anchor}"') == 1, (page.name, name, anchor)


def test_top_stories_come_first_with_their_own_cited_claims(world, job):
    page = first_night(world, job)
    storm, sale = article(page, "top1"), article(page, "top2")
    assert read(page).index('id="top3"') < read(page).index('id="q1"')
    assert '<h3 dir="auto">Storm shuts harbour</h3>' in storm and "1 publisher<" in storm
    assert "agreed to sell" in sale and "keep the staff" in sale and "No one knows" not in sale
    assert "a search" in sale and "3 stories · 3 questions" in read(page)
    # The story that the reader left out has no headline, so its claim stands once.
    assert "<h3" not in article(page, "top3") and article(page, "top3").count("Quillon") == 1
    markdown = read(page.with_suffix(".md"))
    assert markdown.index("### 1. Storm shuts harbour") < markdown.index("### Mills?")
    assert entries(page.parent)[0].findtext("{*}summary").startswith("Storm shuts harbour · Acme sells mills")


def test_a_story_told_under_another_topic_is_linked_and_still_counts(world, job):
    page = first_night(world, job)
    jobs = article(page, "q2")
    assert "3 publishers" in article(page, "top2") and WORDS("nothing_new") not in read(page)
    anchor = re.search(r'Covered under:\s*<a href="#(\w+)"[^>]*>Mills\?', jobs)[1]
    assert f'id="{anchor}" class="mark"></span>Acme Co agreed' in article(page, "q1")
    assert "is buying" in jobs.split('<details class="repeats">')[1]
    assert "Here is" in article(page, "q1").split("1 remark with no news")[1]


def test_an_update_links_to_the_night_on_which_its_story_began(world, job):
    first, second = first_night(world, job), second_night(world, job)
    name, anchor = re.search(r'href="(.*?)#(\w+)"[^>]*>Running since 1 Mar', article(second, "top1")).groups()
    assert name == first.name and f'id="{anchor}" class="mark"></span>Acme Co agreed' in read(first)
    assert "Running since" not in article(second, "top2")
    assert "Nothing new · 1 repeat folded" in article(second, "q3")
    assert_links_lead_somewhere(first.parent)


def test_three_models_do_not_treble_the_counts(world):
    models = ["gemini-3.5-flash-lite", "gemini-2.5-flash", "gemini-2.5-pro"]
    job = job_file(world, {"S": ["Storms?"]}, model=models, digest="out")
    stories = {"Storm shuts harbour": ["storm"], "Ferry is busy": ["ferry"]}
    page = night(world, job, 1, {"Storms?": [STORM, FERRY]}, stories).digest
    assert read(page).count("2 stories<") == 1 and "2 stories · 1 question" in read(page)
    assert article(page, "top1").count("A storm closed") == 1
    page = night(world, job, 2, {"Storms?": [STORM, FERRY]}).digest
    assert "1 question · Nothing new · 2 repeats folded" in read(page)


@pytest.mark.parametrize(("setting", "shown"), [(0, 0), (1, 1), (50, 3)])
def test_top_stories_is_the_most_that_are_shown(world, setting, shown):
    page = first_night(world, job_file(world, TOPICS, digest="out", top_stories=setting))
    assert len(re.findall(r'id="top\d', read(page))) == shown and 'remark"' not in read(page)


@pytest.mark.parametrize(
    ("reader", "broken", "remark"),
    [(False, (), "no_reader"), (True, ("judge", "rank"), "no_reader"), (True, ("rank",), "unranked")],
)
def test_a_page_without_its_readings_says_so(world, reader, broken, remark):
    job = job_file(world, digest="out", daily=True, reader=reader)
    world.scenario.script = lambda seen: Say("{") if seen.task in broken else None
    page = world.run(job).digest
    assert 'id="top1"' not in read(page) and 'class="cite"' in article(page, "q1")
    assert all(WORDS(remark) in read(path) for path in (page, page.with_suffix(".md"), page.parent / "feed.xml"))


def test_a_run_that_is_not_news_has_no_remark_on_readers(world):
    page = world.run(job_file(world, digest="out")).digest
    assert 'remark"' not in read(page) and 'class="cite"' in article(page, "q1")


@pytest.mark.parametrize("marks", ["[1]", "[1][2]", "［1］", "¹", "[cite: 1]", "[a.example](https://a.example/story)"])
def test_a_headline_is_never_shown_as_cited(world, marks):
    job = job_file(world, {"S": ["Storms?"]}, digest="out")
    answer = ["A storm closed 1 harbour for 2 days. @a @b"]
    page = night(world, job, 1, {"Storms?": answer}, {f"Mayor resigns {marks}": ["storm"]}).digest
    for path in page.parent.iterdir():
        assert not re.search(r"Mayor resigns[^<\n]", read(path).replace('resigns"', "")), path.name
    assert re.findall(r'([^>]*)<sup class="cite">', article(page, "top1")) == ["A storm closed 1 harbour for 2 days."]
    assert WORDS("headlines") in read(page)


def test_a_question_that_covers_several_days_says_so(world):
    job = job_file(world, {"S": ["Mills?", "Storms?"]}, digest="out", timezone="UTC")
    night(world, job, 1, {"Mills?": [SALE], "Storms?": [STORM]})
    bad = night(world, job, 2, {"Mills?": [SALE], "Storms?": "bad_request"}).digest
    assert WORDS("caught_up") in article(bad, "q2")
    page = night(world, job, 3, {"Mills?": [SALE], "Storms?": [FERRY]}).digest
    assert "Covers" not in article(page, "q1") and "Covers 2 days, since 1 Mar." in article(page, "q2")
    assert "Covers 2 days" in read(page.with_suffix(".md")) and "Covers 2 days" in read(page.parent / "feed.xml")
    after_a_pause = read(night(world, job, 7, {"Mills?": [SALE], "Storms?": [FERRY]}).digest)
    assert "Covers" not in article(night(world, job, 10, {"Mills?": [SALE], "Storms?": "bad_request"}).digest, "q2")
    assert after_a_pause.count("Covers 4 days") == 1 and "Covers 4 days" in after_a_pause.split("<main>")[0]


def test_nights_link_to_their_neighbours_also_after_a_purge(world, job):
    def neighbours(page):
        return {rel: name for name, rel in re.findall(r'<a href="([^"]*)" rel="(prev|next)"', read(page))}

    first, second, third = first_night(world, job), second_night(world, job), second_night(world, job, 3)
    assert neighbours(first) == {"next": second.name}
    assert neighbours(second) == {"prev": first.name, "next": third.name}
    remove_pages(Store(world.store), [second.stem], second.parent)
    assert (neighbours(first), neighbours(third)) == ({"next": third.name}, {"prev": first.name})
    assert "Cole" not in read(first.parent / "index.html")


def test_the_archive_has_each_nights_headlines_and_every_word_of_its_stories(world, job):
    first, _ = first_night(world, job), second_night(world, job)
    index = read(first.parent / "index.html")
    assert index.index("Mill sale blocked") < index.index("Storm shuts harbour")
    for text in (SALE, STORM, FERRY, "Borg Ltd is buying", "Regulators blocked the sale"):
        assert text.split(" @")[0] in index
    assert "shut by" not in index and "Here is" not in index
    link = re.search(r'<a href="([^"]*)">Acme sells mills</a>[^<]*staff', index)
    assert link[1].startswith(f"{first.name}#s")


def test_months_beyond_the_indexes_size_get_a_page_of_their_own(world, job, monkeypatch):
    monkeypatch.setattr(archive, "_INDEX_BYTES", 10)
    out = first_night(world, job).parent
    assert "staff" not in read(out / "index.html") and "Acme sells mills" in read(out / "index.html")
    assert "staff" in read(out / "index~2026-03.html")
    assert_links_lead_somewhere(out)
    remove_pages(Store(world.store), ["news-2026-03-01"], out)
    assert sorted(path.name for path in out.iterdir()) == ["feed.xml", "index.html"]


def test_a_roll_up_tells_each_story_once_and_asks_nothing(world, job):
    first, _ = first_night(world, job), second_night(world, job)
    asked = len(world.requests)
    done = citewell("digest", job, "--days", "7", "--store", world.store)
    page = first.with_name("news-2026-03-02~7d.html")
    assert (done.returncode, done.stdout.strip(), len(world.requests)) == (0, str(page), asked)
    assert "7 days to Monday, 2 March 2026" in read(page) and "4 stories · 2 digests" in read(page)
    sale = article(page, "top1")
    assert "Mill sale blocked</h3>" in sale and sale.index("agreed to sell") < sale.index("Regulators blocked")
    assert "4 publishers" in sale and read(page).count("agreed to sell") == 1 and "shut by" not in read(page)
    assert page.name in read(page.parent / "index.html")
    assert_links_lead_somewhere(page.parent)
    assert "agreed to sell" not in read(pipeline.write_digest(job, store=world.store, days=1))

    pipeline.purge([first.stem], store=world.store)
    assert not any("agreed" in read(path) for path in page.parent.iterdir())


def test_a_roll_up_keeps_the_news_of_nights_that_had_no_reader(world):
    job = job_file(world, TOPICS, digest="out", reader=False)
    first_night(world, job)
    second_night(world, job)
    page = read(pipeline.write_digest(job, store=world.store, days=7))
    assert "agreed to sell" in page and "Regulators blocked" in page and WORDS("unranked_nights", 2) in page


@pytest.mark.parametrize(("daily", "days", "message"), [(True, 0, "from 1 to"), (False, 7, "is not one")])
def test_a_roll_up_that_cannot_be_made_says_why(world, daily, days, message):
    job = job_file(world, digest="out", daily=daily)
    world.run(job)
    with pytest.raises(pipeline.InputError, match=message):
        pipeline.write_digest(job, store=world.store, days=days)


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_a_moved_or_copied_project_writes_its_own_pages(world, job, relocate, tmp_path_factory):
    page = first_night(world, job)
    page.unlink()
    elsewhere = relocate(world.folder, tmp_path_factory.mktemp("moved") / "project")
    assert pipeline.write_digest("news", store=elsewhere / "store") == elsewhere / "out" / page.name
    assert not page.exists()
    assert not any(str(elsewhere) in read(path) for path in (elsewhere / "out").iterdir())
    assert_links_lead_somewhere(elsewhere / "out")


def test_a_file_is_refused_as_the_digests_folder(world, job):
    page = first_night(world, job)
    with pytest.raises(pipeline.InputError, match="is a file, and a digest is a folder"):
        pipeline.write_digest(job, out=page, store=world.store)
