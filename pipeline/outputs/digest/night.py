"""Reads one run's edition from the published tables: its listed items, in the list's order."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pipeline.core.errors import InputError
from pipeline.core.records import ANSWERED
from pipeline.core.settings import MOST_DIGEST_ITEMS, Engine
from pipeline.core.text import one_line
from pipeline.outputs.digest.answer import LONGEST, compose
from pipeline.outputs.digest.blocks import Aside, Claim
from pipeline.outputs.digest.edition import Edition
from pipeline.outputs.digest.stories import Story, Telling, anchor_of
from pipeline.outputs.digest.topics import Answer, Question
from pipeline.store.layout import Store
from pipeline.store.query import open_tables
from pipeline.store.summary import Summary

_DAY = timedelta(days=1)
# A question's window reaches back seven days at most, so the next night makes up only for a window of six or fewer.
_CAUGHT_UP_WITHIN = 6 * _DAY


class _AnswerRow(NamedTuple):
    answer_id: str
    item_id: str
    section: str | None
    question_id: str
    question: str
    provider: str
    model: str
    status: str
    answer: str | None
    query_count: int | None
    truncated: bool
    error_kind: str | None
    search_suggestions: str | None
    answered_at: float | None
    window_start: float | None


class _ClaimRow(NamedTuple):
    start_char: int
    end_char: int
    context: str | None
    novelty: str
    first_seen: date
    verdict: str | None
    story_id: str | None

    @property
    def is_news(self) -> bool:
        return self.novelty == "new" and self.verdict != "filler"


class _Rows(NamedTuple):
    """A run's rows. Those of the child tables are by `answer_id`."""

    answers: list[_AnswerRow]
    chunks: dict[str, list[Any]]
    supports: dict[str, list[Any]]
    claims: dict[str, list[_ClaimRow]]
    stories: dict[str, Story]


def read_edition(store: Store, summary: Summary, folder: Path | None = None) -> Edition:
    info = summary.info
    if summary.items > MOST_DIGEST_ITEMS:
        raise InputError(
            f"Run {info.run_id} has {summary.items:,} items, and a digest holds at most {MOST_DIGEST_ITEMS:,}. "
            "Read it with `citewell export` or `citewell coverage`."
        )
    rows = _read_rows(store, summary.run_id)
    last = max((row.answered_at for row in rows.answers if row.answered_at), default=info.created_at.timestamp())
    edition = Edition(summary, folder, datetime.fromtimestamp(int(last), UTC))
    asked: dict[Question, list[_AnswerRow]] = defaultdict(list)
    questions: dict[tuple[str, str, str], Question] = {}
    for row in rows.answers:
        key = (row.section or "", row.question_id, row.question)
        if key not in questions:
            questions[key] = Question(row.question, f"q{len(questions) + 1}")
            edition.sections.setdefault(row.section or "", []).append(questions[key])
        asked[questions[key]].append(row)

    marker = _Marker(edition)
    for question in edition.questions:
        for row in asked[question]:
            marker.note_news(question, rows.claims[row.answer_id])
    for question in edition.questions:
        for row in asked[question]:
            claims = [marker.claim(question, each) for each in rows.claims[row.answer_id]]
            question.answers.append(_answer(edition, row, rows, claims))
    _label(edition)
    edition.stories = _gather(edition, rows.stories)
    return edition


def _read_rows(store: Store, run_id: str) -> _Rows:
    with open_tables(store, [run_id]) as tables:

        def children(table: str, columns: str, order: str) -> dict[str, list[Any]]:
            rows = defaultdict(list)
            for row in tables.execute(f"SELECT answer_id, {columns} FROM {table} ORDER BY {order}").fetchall():
                rows[row[0]].append(row[1:])
            return rows

        times = ("answered_at", "window_start")
        columns = ", ".join(f"epoch({name})" if name in times else name for name in _AnswerRow._fields)
        answers = f"SELECT {columns} FROM answers WHERE listed ORDER BY list_row, repeat, position, candidate_index"
        stories = "SELECT story_id, headline, first_seen, domain_count FROM stories ORDER BY rank"
        claims = children("claims", ", ".join(_ClaimRow._fields), "start_char")
        return _Rows(
            list(map(_AnswerRow._make, tables.execute(answers).fetchall())),
            children("chunks", "chunk_index, kind, uri, url, title, domain, cited, published_on", "chunk_index"),
            children("supports", "support_index, chunk_index, start_char, end_char, NULL, placement", "support_index"),
            defaultdict(list, {key: list(map(_ClaimRow._make, some)) for key, some in claims.items()}),
            {row[0]: Story(*row) for row in tables.execute(stories).fetchall()},
        )


class _Marker:
    """Decides what the page says of each claim. A story's home is the first topic that has news of it tonight."""

    def __init__(self, edition: Edition) -> None:
        self._edition = edition
        self._homes: dict[str, Question] = {}
        self._anchored: set[str] = set()

    def note_news(self, question: Question, claims: list[_ClaimRow]) -> None:
        for row in claims:
            if row.is_news and row.story_id:
                self._homes.setdefault(row.story_id, question)

    def claim(self, question: Question, row: _ClaimRow) -> Claim:
        claim = Claim(row.start_char, row.end_char, self._aside(question, row), row.context or "", row.story_id)
        if row.story_id and not claim.aside and row.story_id not in self._anchored:
            self._anchored.add(row.story_id)
            claim.anchor = anchor_of(row.story_id)
        return claim

    def _aside(self, question: Question, row: _ClaimRow) -> Aside | None:
        if row.novelty == "new":
            return None if row.is_news else Aside("filler")
        edition, words = self._edition, self._edition.words
        anchor = anchor_of(row.story_id) if row.story_id else ""
        home = self._homes.get(row.story_id or "")
        if home and home is not question:
            return Aside("elsewhere", words("elsewhere", one_line(home.text, 60)), f"#{anchor}", home.text)
        if row.first_seen < edition.day:
            return Aside("earlier", words("first_seen", row.first_seen), edition.page_of(row.first_seen, anchor))
        # If the answer that told it first has since left the list, the claim is shown, or its news would be lost.
        return Aside("here", words("here"), f"#{anchor}") if home else None


def _answer(edition: Edition, row: _AnswerRow, rows: _Rows, claims: list[Claim]) -> Answer:
    info, words, key = edition.summary.info, edition.words, row.answer_id
    zone, body = ZoneInfo(info.timezone), None
    if row.status in ANSWERED and row.answer:
        body = compose(row.answer, rows.chunks[key], rows.supports[key], claims)
    answer = Answer(
        item_id=row.item_id,
        engine=Engine(provider=row.provider, model=row.model).label,
        status=row.status,
        body=body,
        retrieved_on=datetime.fromtimestamp(row.answered_at, zone).date() if row.answered_at else info.run_date,
        searched=bool(row.query_count),
        truncated=bool(body and (row.truncated or len(row.answer or "") > LONGEST)),
        error_kind=row.error_kind,
        suggestions=row.search_suggestions,
        unread=not any(claim.verdict for claim in rows.claims[key]),
    )
    if row.window_start and info.window_end:
        start = datetime.fromtimestamp(row.window_start, zone)
        span = info.window_end - start
        has_searched = answer.searched or row.status == "grounded"
        if has_searched and (days := round(span / _DAY)) > 1:
            answer.period = words("several_days", days, words.short_day(start.date()))
        answer.caught_up = not has_searched and span <= _CAUGHT_UP_WITHIN
    return answer


def _label(edition: Edition) -> None:
    """Names the answers of a question that has several, and gives each engine the same column under every question."""
    columns = {engine: number for number, engine in enumerate(edition.engines)}
    for question in edition.questions:
        has_samples = len(question.answers) > len({answer.engine for answer in question.answers})
        seen: Counter[str] = Counter()
        for answer in question.answers:
            seen[answer.engine] += 1
            parts = [answer.engine] * (len(columns) > 1) + [edition.words("sample", seen[answer.engine])] * has_samples
            answer.label = " · ".join(parts)
        question.answers.sort(key=lambda answer: columns[answer.engine])


def _gather(edition: Edition, ranked: dict[str, Story]) -> list[Story]:
    """Gives each ranked story its claims. A topic's other news becomes one story with no headline."""
    loose: dict[Question, Story] = {}
    for question in edition.questions:
        for answer in question.answers:
            if not (body := answer.body):
                continue
            told: dict[Story, list[Claim]] = defaultdict(list)
            for claim in body.news:
                story = ranked.get(claim.story_id or "") or loose.setdefault(question, Story(None, "", edition.day))
                told[story].append(claim)
            for story, claims in told.items():
                story.tellings.append(Telling(edition.day, question, answer, claims))
            for story_id in ranked.keys() & {claim.story_id or "" for claim in answer.repeats}:
                ranked[story_id].also_under.append(question)
            for claim in (*body.news, *answer.repeats):
                if claim.story_id in ranked:
                    domains = (body.sources[number].domain for number in claim.sources)
                    ranked[claim.story_id].domains.update(filter(None, domains))
    return [*(story for story in ranked.values() if story.tellings), *loose.values()]
