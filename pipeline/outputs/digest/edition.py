"""One run as its digest shows it: the listed items of the published tables, in the list's order."""

import shlex
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import groupby
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pipeline.core.errors import InputError
from pipeline.core.records import rank
from pipeline.core.settings import MOST_DIGEST_ITEMS
from pipeline.core.text import one_line
from pipeline.outputs.digest.answer import LONGEST, Body, Claim, Source, compose, web_address
from pipeline.outputs.digest.words import Words
from pipeline.store.layout import Store
from pipeline.store.query import open_tables
from pipeline.store.summary import Summary

_ANSWERED = ("grounded", "ungrounded", "fallback")


@dataclass
class Answer:
    engine: str
    status: str
    body: Body | None
    """None if there is no text to show."""
    retrieved_on: date
    searched: bool = False
    truncated: bool = False
    error_kind: str | None = None
    suggestions: str | None = None
    label: str = ""
    """What tells it from the other answers to its question."""

    @property
    def found_nothing(self) -> bool:
        """The model searched and says that nothing is new, which leaves it nothing to cite."""
        return bool(self.body and self.body.no_news and self.searched and self.status == "ungrounded")

    @property
    def nothing_new(self) -> bool:
        if self.body and self.body.no_news:
            return self.found_nothing or self.status == "grounded"
        return bool(self.body and not self.body.new.blocks)

    @property
    def notes(self) -> list[str]:
        """What a reader must be warned of, as keys of `Words`."""
        notes = [] if self.status == "grounded" or self.found_nothing else [self.status]
        if notes == ["ungrounded"] and self.body and self.body.no_news:
            notes = ["unsearched"]
        return notes + ["truncated"] * self.truncated

    @property
    def gaps(self) -> list[str]:
        return [note for note in self.notes if note not in ("ungrounded", "unsearched")]


@dataclass
class Question:
    text: str
    anchor: str
    answers: list[Answer] = field(default_factory=list)

    @property
    def columns(self) -> list[list[Answer]]:
        """The answers of each engine."""
        return [list(answers) for _, answers in groupby(self.answers, lambda answer: answer.engine)]

    @property
    def new_claims(self) -> int:
        return sum(answer.body.new_claims for answer in self.answers if answer.body and answer.status == "grounded")

    @property
    def nothing_new(self) -> bool:
        return all(answer.nothing_new for answer in self.answers)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for answer in self.answers for note in answer.notes))


@dataclass
class Edition:
    summary: Summary
    sections: dict[str, list[Question]]
    """By title, which is empty for questions outside any section."""
    updated: datetime

    @cached_property
    def words(self) -> Words:
        return Words(self.summary.info.settings.language)

    @property
    def title(self) -> str:
        return one_line(self.summary.info.settings.title or self.summary.info.job, 200)

    @cached_property
    def questions(self) -> list[Question]:
        return [question for questions in self.sections.values() for question in questions]

    @cached_property
    def answers(self) -> list[Answer]:
        return [answer for question in self.questions for answer in question.answers]

    @cached_property
    def engines(self) -> list[str]:
        return list(dict.fromkeys(answer.engine for answer in self.answers))

    @cached_property
    def gaps(self) -> list[tuple[Question, str]]:
        """Each answer that is missing or lacking, with what is wrong in a word or two."""
        return [
            (question, ", ".join([*filter(None, [answer.label]), *(self.words(f"{gap}_tag") for gap in answer.gaps)]))
            for question in self.questions
            for answer in question.answers
            if answer.gaps
        ]

    @property
    def tally(self) -> str:
        words = self.words
        with_news = sum(bool(question.new_claims) for question in self.questions)
        folded = sum(answer.body.folded_claims for answer in self.answers if answer.body)
        parts = [words("questions", len(self.questions))]
        if with_news:
            parts.append(words("with_news", with_news))
        elif self.questions and all(question.nothing_new for question in self.questions):
            parts.append(words("nothing_new"))
        parts += [words(key, number) for key, number in (("folded", folded), ("gaps", len(self.gaps))) if number]
        return " · ".join(parts)

    @property
    def notices(self) -> list[str]:
        notices = [self.words("simulated")] * self.summary.simulated
        if self.summary.running and self.summary.counts.get("pending"):
            notices.append(self.words("running"))
        elif self.summary.info.stopped:
            notices.append(self.words("stopped", one_line(self.summary.info.stopped, 300)))
        return notices

    @property
    def window(self) -> str | None:
        info = self.summary.info
        if not (info.window_start and info.window_end):
            return None
        ends = (
            f"{end.astimezone(ZoneInfo(info.timezone)):%Y-%m-%d %H:%M}" for end in (info.window_start, info.window_end)
        )
        return self.words("window", *ends, info.timezone)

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
        return self.folder_url and self.folder_url + quote(f"{stem(self.summary.run_id)}.html")

    @property
    def grade(self) -> int:
        """Rises when a run gains an answer or a better one."""
        return sum(rank(answer.status) + (not answer.truncated) for answer in self.answers if answer.body)

    def about(self, source: Source, answer: Answer) -> str:
        """A source's domain, unless that is its name, and its date."""
        dated = ("published", source.published_on) if source.published_on else ("retrieved", answer.retrieved_on)
        domain = f"{source.domain} · " if source.domain and source.domain != source.name else ""
        return domain + self.words(*dated)


def stem(run_id: str) -> str:
    """The name of a run's files. No run id holds a tilde, so a run called "index" takes no other's name."""
    return f"{run_id}~run" if run_id.lower() == "index" else run_id


def read_edition(store: Store, summary: Summary) -> Edition:
    info = summary.info
    if summary.items > MOST_DIGEST_ITEMS:
        raise InputError(
            f"Run {info.run_id} has {summary.items:,} items, and a digest holds at most {MOST_DIGEST_ITEMS:,}. "
            "Read it with `citewell export` or `citewell coverage`."
        )
    with open_tables(store, [summary.run_id]) as tables:

        def children(table: str, columns: str, order: str) -> dict[str, list[Any]]:
            rows = defaultdict(list)
            for row in tables.execute(f"SELECT answer_id, {columns} FROM {table} ORDER BY {order}").fetchall():
                rows[row[0]].append(row[1:])
            return rows

        chunks = children("chunks", "chunk_index, kind, uri, url, title, domain, cited, published_on", "chunk_index")
        supports = children("supports", "support_index, chunk_index, start_char, end_char, NULL, placement", "2")
        claims = children(
            "claims", "start_char, end_char, if(novelty = 'repeat', first_seen, NULL), coalesce(context, '')", "2"
        )
        rows = tables.execute(
            """SELECT answer_id, coalesce(section, ''), question_id, question, provider, model, status, answer,
                query_count > 0, truncated, error_kind, search_suggestions, epoch(answered_at)
            FROM answers WHERE listed ORDER BY list_row, repeat, position, candidate_index"""
        ).fetchall()

    zone = ZoneInfo(info.timezone)
    sections: dict[str, list[Question]] = {}
    questions: dict[tuple[str, str, str], Question] = {}
    for key, section, question_id, asked, provider, model, status, text, *rest in rows:
        searched, truncated, cause, suggestions, at = rest
        if (question := questions.get((section, question_id, asked))) is None:
            question = questions[section, question_id, asked] = Question(asked, f"q{len(questions) + 1}")
            sections.setdefault(section, []).append(question)
        body = None
        if status in _ANSWERED and text:
            body = compose(text, chunks[key], supports[key], [Claim(*claim) for claim in claims[key]])
        question.answers.append(
            Answer(
                engine=model if provider == "gemini" else f"{provider}:{model}",
                status=status,
                body=body,
                retrieved_on=datetime.fromtimestamp(at, zone).date() if at else info.run_date,
                searched=searched,
                truncated=bool(body and (truncated or len(text) > LONGEST)),
                error_kind=cause,
                suggestions=suggestions,
            )
        )
    last = max((row[-1] for row in rows if row[-1]), default=info.created_at.timestamp())
    edition = Edition(summary, sections, datetime.fromtimestamp(int(last), UTC))
    _label(edition)
    return edition


def _label(edition: Edition) -> None:
    """Gives each engine the same column under every question."""
    for question in edition.questions:
        engines = [answer.engine for answer in question.answers]
        seen = dict.fromkeys(engines, 0)
        for answer in question.answers:
            seen[answer.engine] += 1
            parts = [answer.engine] * (len(edition.engines) > 1)
            if len(engines) > len(seen):
                parts.append(edition.words("sample", seen[answer.engine]))
            answer.label = " · ".join(parts)
        question.answers.sort(key=lambda answer: edition.engines.index(answer.engine))
