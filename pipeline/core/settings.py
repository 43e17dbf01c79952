"""Every setting of a job, with its type, range and default. A job file's keys are these names."""

import builtins
import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

DEFAULT_MODEL = "gemini-3.5-flash-lite"
# A digest is one page, made in memory. This is over three days of a paid key's searches.
MOST_DIGEST_ITEMS = 5000

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Seconds = Annotated[float, Meta(gt=0, le=7 * 86_400)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
Name = Annotated[str, Meta(min_length=1)]


class Price(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """USD for a million tokens, and for a thousand searches or prompts with search."""

    input: Dollars
    output: Dollars
    search: Dollars | None = None
    grounded_prompt: Dollars | None = None
    cached_input: Dollars | None = None


class FromEnvironment(Struct, forbid_unknown_fields=True, frozen=True):
    """A header's value that is a secret. Settings are stored, so only the variable's name is kept."""

    env: Name


class ModelSettings(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """What a job sets for all its models, and a `[[model]]` table for one."""

    base_url: Name | None = None
    auth: Literal["auto", "google", "bearer"] = "auto"
    key_env: Name | None = None
    allow_http: bool = False
    project: Name | None = None
    location: Name | None = None
    service_tier: Literal["standard", "flex", "priority"] | None = None
    headers: dict[str, str | FromEnvironment] = {}

    instruction: str | None = None
    language: Name | None = None
    thinking_level: Name | None = None
    url_context: bool = False
    exclude_domains: list[Name] = []
    preset: Literal["openrouter", "perplexity"] | None = None
    max_uses: Count | None = None
    generation: dict[str, Any] = {}
    extra_body: dict[str, Any] = {}


# These shape the answer, so they are part of an item's identity. The endpoint and the tier are not.
IDENTITY = (
    "instruction",
    "language",
    "thinking_level",
    "url_context",
    "exclude_domains",
    "preset",
    "max_uses",
    "generation",
    "extra_body",
)
ENDPOINT = tuple(name for name in ModelSettings.__struct_fields__ if name not in IDENTITY)


class ModelTable(ModelSettings, kw_only=True):
    name: Name


class Engine(ModelSettings, kw_only=True):
    """One model at one endpoint, with everything that shapes its requests."""

    provider: str
    model: str

    @property
    def label(self) -> str:
        return self.model if self.provider == "gemini" else f"{self.provider}:{self.model}"


class Questions(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[sections]]` table, or the questions at the top of a job."""

    title: str | None = None
    questions: builtins.list[str] = []
    list: Name | None = None
    column: Name | None = None
    template: Name | None = None
    encoding: Name | None = None
    sheet: Name | None = None


class Wanted(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A name under `[extract]`: a fact to take from each answer."""

    type: Literal["text", "integer", "number", "boolean", "date", "list"] = "text"
    about: str | None = None
    choices: list[Name] = []


class Watch(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[watch]]` table: a name whose mentions and citations are counted."""

    name: Name
    aliases: list[Name] = []
    domains: list[Name] = []
    match_case: bool = False


class Job(ModelSettings, kw_only=True):
    run: Name | None = None
    store: Name | None = None

    list: Name | None = None
    questions: builtins.list[str] = []
    sections: builtins.list[Questions] = []
    column: Name | None = None
    template: Name | None = None
    encoding: Name | None = None
    sheet: Name | None = None
    model: Name | Annotated[builtins.list[Name | ModelTable], Meta(min_length=1)] = DEFAULT_MODEL
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 1
    limit: Count | None = None
    replace: bool = False
    dry_run: bool = False

    daily: bool = False
    date: datetime.date | None = None
    timezone: Name | None = None
    lookback_hours: Annotated[float, Meta(ge=1, le=366 * 24)] = 25
    no_news: bool = False
    every: Literal["week", "month"] | None = None

    reader: bool | Name | ModelTable = True
    """True stands for the job's first model."""
    top_stories: Annotated[int, Meta(ge=0, le=50)] = 5
    extract: dict[str, str | Wanted] = {}
    watch: builtins.list[Watch] = []

    rpm: Count | None = None
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 4
    timeout: Seconds | None = None
    no_fallback: bool = False
    budget: Dollars = 25
    wait_for_quota: bool = False
    max_wait: Seconds = 900
    outage_wait: Annotated[float, Meta(ge=30, le=86_400)] = 900
    allow_ungrounded: bool = False
    prices: dict[str, Price] = {}

    title: str | None = None
    digest: Name | None = None
    digest_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    notify_env: Name | None = None
    categories: Name | None = None

    def wanted(self) -> dict[str, Wanted]:
        """`extract`, with the short form `name = "about"` spelled out."""
        return {name: Wanted(about=each) if isinstance(each, str) else each for name, each in self.extract.items()}


# What `rerun` may change: how requests are sent, never what they ask.
SENDING = (
    *ENDPOINT,
    *("rpm", "concurrency", "max_attempts", "timeout", "no_fallback", "budget"),
    *("wait_for_quota", "max_wait", "outage_wait", "allow_ungrounded", "prices"),
)


class RunInfo(Struct, kw_only=True):
    """A run as its ledger records it. The date and the window never change once it exists."""

    run_id: str
    job: str
    run_date: datetime.date
    timezone: str
    window_start: datetime.datetime | None = None
    window_end: datetime.datetime | None = None
    created_at: datetime.datetime
    settings: Job
    settings_at: datetime.datetime | None = None
    """When `run` last gave the run its settings."""
    stopped: str | None = None
    """Why the last invocation left work undone. It may quote the provider, so it is not for sharing."""
    stop_kinds: list[str] = []
