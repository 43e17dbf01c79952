"""Citewell's own wording. None of it is part of an item's identity, so it can improve without re-asking anything."""

from datetime import datetime
from zoneinfo import ZoneInfo

from pipeline.core.settings import Engine, RunInfo, Wanted

# Asked to tell an outage from a bad item. The first needs one search; the second costs a few tokens.
SEARCH_PROBE = "Search the web once and give one of today's headlines, in one line."
PLAIN_PROBE = "Reply with the word OK."
# How the instruction begins to list the names under [extract].
COVER = "Cover each of these points"


def instruction(engine: Engine, run: RunInfo, search: bool, window_start: datetime | None = None) -> str:
    """`window_start` is for a question that looks further back than the run does."""
    today = run.run_date if run.settings.daily else datetime.now(ZoneInfo(run.timezone)).date()
    lines = [f"Today's date is {today}."]
    if search:
        lines.append("Search the web before you answer, and base your answer on what you find.")
    else:
        lines.append(
            "Web search is not available. Answer from what you already know, give no sources or links, "
            "and say plainly what you cannot know, such as recent events."
        )
    if run.window_start and run.window_end:
        start, end = (
            at.astimezone(ZoneInfo(run.timezone)) for at in (window_start or run.window_start, run.window_end)
        )
        lines.append(f"The period of interest is {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} ({run.timezone}).")
        if search:
            lines.append(
                "Report what is new in that period, briefly, one fact to a sentence, each with its date. "
                'If there is nothing, say "Nothing new". Where sources conflict, give each side with its source '
                "and date."
            )
    if wanted := run.settings.wanted():
        facts = "; ".join(_described(name, each) for name, each in wanted.items())
        lines.append(
            # Models cite a line's last sentence more often than the others, so each point gets a line.
            f"{COVER} in a list item of its own, as one plain sentence with exact names, figures and dates, "
            f"and say so where one cannot be found: {facts}."
        )
    if engine.language:
        lines.append(f"Answer in this language: {engine.language}.")
    return " ".join(lines) + (f"\n\n{engine.instruction}" if engine.instruction else "")


def _described(name: str, wanted: Wanted) -> str:
    about = f" ({wanted.about.strip().rstrip('.')})" if wanted.about else ""
    choices = f", which is one of {', '.join(wanted.choices)}" if wanted.choices else ""
    return f"{name.replace('_', ' ')}{about}{choices}"
