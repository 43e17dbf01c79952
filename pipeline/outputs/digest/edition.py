"""An edition is what one page shows: a run, or a roll-up of several. It holds the wording that all formats share."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pipeline.core.records import rank
from pipeline.core.text import one_line
from pipeline.outputs.citing import Source, web_address
from pipeline.outputs.digest.stories import Story
from pipeline.outputs.digest.topics import Answer, Question, count_stories
from pipeline.outputs.digest.words import Words
from pipeline.store.summary import Summary


def stem(name: str) -> str:
    """The name of a page's files. No run id holds a tilde, so a run called "index" takes no other's name."""
    return f"{name}~run" if name.lower() == "index" else name


def href_of(name: str) -> str:
    return quote(f"{stem(name)}.html")


class Gap(NamedTuple):
    question: Question
    what: str
    """What is wrong with one of its answers, in a word or two."""


@dataclass
class Edition:
    summary: Summary
    """Of the run, or of a roll-up's last run."""
    folder: Path | None
    """Where the job's pages are. A night is linked to only if its page is there."""
    updated: datetime
    sections: dict[str, list[Question]] = field(default_factory=dict)
    """By title, which is empty for questions outside any section."""
    stories: list[Story] = field(default_factory=list)
    """The most important first. Those of a run that was not ranked come last."""
    days: int = 0
    nights: list["Edition"] = field(default_factory=list)
    """A roll-up's runs, oldest first."""
    _pages: dict[date, str | None] = field(default_factory=dict)

    @cached_property
    def words(self) -> Words:
        return Words(self.summary.info.settings.language)

    @property
    def title(self) -> str:
        return one_line(self.summary.info.settings.title or self.summary.info.job, 200)

    @property
    def name(self) -> str:
        return f"{self.summary.run_id}~{self.days}d" if self.days else self.summary.run_id

    @property
    def day(self) -> date:
        return self.summary.info.run_date

    @property
    def dateline(self) -> str:
        return self.words.period(self.day, self.days)

    @property
    def short_dateline(self) -> str:
        return self.words("roll_up", self.days, self.day) if self.days else str(self.day)

    @cached_property
    def questions(self) -> list[Question]:
        return [question for questions in self.sections.values() for question in questions]

    def in_order(self) -> Iterator[tuple[str, Question]]:
        """Each question, with its section's title if it is the first in it."""
        for section, questions in self.sections.items():
            for index, question in enumerate(questions):
                yield "" if index else section, question

    @cached_property
    def answers(self) -> list[Answer]:
        return [answer for each in self.nights or [self] for question in each.questions for answer in question.answers]

    @cached_property
    def engines(self) -> list[str]:
        return list(dict.fromkeys(answer.engine for answer in self.answers))

    @cached_property
    def ranked(self) -> list[Story]:
        return [story for story in self.stories if story.story_id]

    @property
    def top(self) -> list[Story]:
        """A roll-up has room for twice as many top stories as a night."""
        return self.ranked[: self.summary.info.settings.top_stories * (2 if self.days else 1)]

    @cached_property
    def stories_under(self) -> dict[Question, list[Story]]:
        under = defaultdict(list)
        for story in self.stories:
            for question in dict.fromkeys(telling.question for telling in story.tellings):
                under[question].append(story)
        return under

    def count(self, question: Question) -> str:
        """How much news a topic has, or nothing if it has none."""
        stories = self.stories_under[question]
        if ranked := sum(bool(story.story_id) for story in stories):
            return self.words("stories", ranked)
        new = max((len(answer.body.news) for answer in question.answers if answer.body), default=0)
        return self.words("new", new) if new else ""

    @cached_property
    def gaps(self) -> list[Gap]:
        """Each answer that is missing, cut short or without sources."""
        return [
            Gap(question, ", ".join(filter(None, [answer.label, *(self.words(f"{n}_tag") for n in answer.notes)])))
            for question in self.questions
            for answer in question.answers
            if answer.notes
        ]

    @property
    def gap_summary(self) -> str:
        kinds = Counter(self.words(f"{answer.notes[0]}_tag") for answer in self.answers if answer.notes)
        return f"{self.words('gaps', len(self.gaps))}: " + ", ".join(f"{tag} ({n:,})" for tag, n in kinds.most_common())

    @cached_property
    def counts(self) -> str:
        words = self.words
        parts = [words("stories", len(self.ranked))] if self.ranked else []
        if self.days:
            return " · ".join([*parts, words("nights", len(self.nights))])
        parts.append(words("questions", len(self.questions)))
        if self.stories and not self.ranked:
            parts.append(words("with_news", len(self.stories)))
        elif self.questions and all(question.nothing_new for question in self.questions):
            parts.append(words("nothing_new"))
        repeats = [[answer.repeats for answer in question.answers] for question in self.questions]
        told = {claim.story_id for answers in repeats for claims in answers for claim in claims if claim.story_id}
        loose = ([[claim for claim in claims if not claim.story_id] for claims in answers] for answers in repeats)
        folded = len(told) + sum(map(count_stories, loose))
        return " · ".join(parts + [words("folded", folded)] * bool(folded))

    @property
    def tally(self) -> str:
        """The counts with the gaps, for where the gaps have no notice of their own right below."""
        return self.counts + f" · {self.words('gaps', len(self.gaps))}" * bool(self.gaps)

    @property
    def notices(self) -> list[str]:
        """Warnings. They never hold a provider's own words, because a digest is made to be shared."""
        words, info = self.words, self.summary.info
        notices = [words("simulated")] * self.summary.simulated
        if self.days:
            return notices
        if self.summary.running and self.summary.counts.get("pending"):
            notices.append(words("running"))
        elif info.stopped:
            causes = dict.fromkeys(filter(None, map(words.cause, info.stop_kinds)))
            notices.append(" ".join([words("stopped"), *causes]))
        return notices

    @property
    def remarks(self) -> list[str]:
        """What a reader should know about how the page was made. It is said more quietly than a warning."""
        words = self.words
        if self.days:
            unranked = sum(bool(night.stories and not night.ranked) for night in self.nights)
            counts = {"unranked_nights": unranked, "gaps_in_nights": sum(len(night.gaps) for night in self.nights)}
            return [words(key, number) for key, number in counts.items() if number]
        remarks = list(filter(None, [self.shared_period]))
        with_news = [answer for answer in self.answers if answer.body and answer.body.news]
        unread = sum(answer.unread for answer in with_news)
        if unread and unread == len(with_news) and not self.ranked:
            return [*remarks, words("no_reader")]
        remarks += [words("unread", unread)] * bool(unread)
        is_ranked = self.ranked or not with_news or not self.summary.info.settings.top_stories
        return remarks if is_ranked else [*remarks, words("unranked")]

    @cached_property
    def shared_period(self) -> str:
        """If every question covers the same several days, that is said once, at the top."""
        periods = {answer.period for answer in self.answers}
        return periods.pop() if len(periods) == 1 else ""

    def period(self, question: Question) -> str:
        return "" if self.shared_period else next((each.period for each in question.answers if each.period), "")

    def warnings(self, answer: Answer) -> list[str]:
        """A sentence for each thing that is wrong with an answer, with its cause and what will come of it."""
        warnings = [self.words(note) for note in answer.notes]
        if warnings:
            cause = self.words.cause(answer.error_kind) if answer.status == "failed" else ""
            warnings[0] = " ".join(filter(None, [warnings[0], cause, self.words("caught_up") * answer.caught_up]))
        return warnings

    def fold_label(self, answer: Answer) -> str:
        repeats = answer.repeats
        counts = {"folded": count_stories([repeats]), "filler": len(answer.body.folded if answer.body else ())}
        counts["filler"] -= len(repeats)
        return " · ".join(self.words(key, number) for key, number in counts.items() if number)

    def in_place_of(self, answer: Answer) -> str:
        """What stands for an answer that is all folded. If another topic tells its news, the topic links there."""
        if any(aside.kind == "elsewhere" for aside in answer.asides):
            return ""
        return self.words("same_news" if answer.told_tonight else "nothing_new")

    @property
    def window(self) -> str | None:
        start, info = (self.nights or [self])[0].summary.info.window_start, self.summary.info
        if not (start and info.window_end):
            return None
        ends = (f"{end.astimezone(ZoneInfo(info.timezone)):%Y-%m-%d %H:%M}" for end in (start, info.window_end))
        return self.words("window", *ends, info.timezone)

    @property
    def small_print(self) -> str:
        return " ".join(filter(None, [self.window, self.words("caution"), self.words("headlines") * bool(self.top)]))

    @property
    def rerun(self) -> str | None:
        """The command that asks again, if it would ask anything."""
        if any(answer.status in ("failed", "fallback", "pending") for answer in self.answers):
            return f"citewell rerun {shlex.quote(self.summary.run_id)}"
        return None

    @property
    def folder_url(self) -> str | None:
        url = web_address(self.summary.info.settings.digest_url)
        return url and url.removesuffix("/index.html").rstrip("/") + "/"

    @property
    def url(self) -> str | None:
        return self.folder_url and self.folder_url + href_of(self.name)

    def page_of(self, day: date, anchor: str = "") -> str | None:
        """A relative link to the job's page of that day, if the folder has one."""
        if day not in self._pages:
            name = f"{self.summary.info.job}-{day}"
            self._pages[day] = href_of(name) if self.folder and (self.folder / f"{name}.html").exists() else None
        page = self._pages[day]
        return f"{page}#{anchor}" if page and anchor else page

    def since(self, story: Story) -> str:
        """For a story that began before this edition's first telling of it, since when it has run."""
        is_update = story.first_seen < story.tellings[0].day
        return self.words("since", self.words.short_day(story.first_seen)) if is_update else ""

    def backing(self, story: Story) -> str:
        if story.publishers:
            return self.words("publishers", story.publishers)
        return "" if any(excerpt.side.sources for excerpt in story.excerpts) else self.words("ungrounded_tag")

    @property
    def grades(self) -> dict[str, int]:
        """How good each answer is, by item, and whether there are top stories. A rise in any is worth an update."""
        grades = Counter({"top": 1} if self.top else {})
        for answer in self.answers:
            grades[answer.item_id] += rank(answer.status) + (not answer.truncated) if answer.body else 0
        return dict(grades)

    def about(self, source: Source, answer: Answer) -> str:
        """A source's domain, unless that is its name, and its date."""
        dated = ("published", source.published_on) if source.published_on else ("retrieved", answer.retrieved_on)
        domain = f"{source.domain} · " if source.domain and source.domain != source.name else ""
        return domain + self.words(*dated)
