"""A roll-up: the stories of several nights, each told once. It reads what the nights decided, and asks nothing."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.outputs.digest.edition import Edition
from pipeline.outputs.digest.night import read_edition
from pipeline.outputs.digest.stories import Story
from pipeline.outputs.digest.topics import Question
from pipeline.store.layout import Store
from pipeline.store.summary import Summary, read_summaries

# All the nights are held in memory together.
MOST_DAYS = 31


def read_nights(store: Store, last: Summary, days: int, folder: Path | None) -> Iterator[Edition]:
    """The job's runs in the `days` days that end with `last`, oldest first. Each is read when it is asked for."""
    info = last.info
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"--days takes a number from 1 to {MOST_DAYS}.")
    if not info.settings.daily:
        raise InputError(f"--days rolls up the nights of a daily job, and {info.job} is not one. Leave it out.")
    earlier = {f"{info.job}-{info.run_date - timedelta(age)}" for age in range(1, days)}
    runs = [each for each in read_summaries(store, earlier.intersection(store.run_ids())) if each.info.job == info.job]
    return (read_edition(store, summary, folder) for summary in [*runs, last])


def roll_up(nights: list[Edition], days: int) -> Edition:
    """A story scores 1/rank for each night on which it had news, so it leads by ranking high, or by lasting."""
    edition = Edition(nights[-1].summary, nights[-1].folder, max(night.updated for night in nights), days=days)
    edition.nights = nights
    topics: dict[str, Question] = {}
    sections: dict[str, str] = {}
    for night in reversed(nights):
        for title, questions in night.sections.items():
            for question in questions:
                topics.setdefault(question.text, Question(question.text, f"q{len(topics) + 1}"))
                sections.setdefault(question.text, title)

    stories: dict[str | Question, Story] = {}
    scores: dict[Story, float] = defaultdict(float)
    for night in nights:
        for rank, told in enumerate(night.stories, 1):
            tellings = [each._replace(question=topics[each.question.text]) for each in told.tellings]
            story = stories.setdefault(told.story_id or tellings[0].question, Story(told.story_id, "", told.first_seen))
            # The newest headline says where the story stands now.
            story.headline = told.headline
            story.tellings += tellings
            story.domains |= told.domains
            story.publishers = max(story.publishers, told.publishers, len(story.domains))
            scores[story] += 1 / rank if told.story_id else 0
    edition.stories = sorted(stories.values(), key=lambda story: (scores[story], story.publishers), reverse=True)
    for question in topics.values():
        if edition.stories_under[question]:
            edition.sections.setdefault(sections[question.text], []).append(question)
    return edition
