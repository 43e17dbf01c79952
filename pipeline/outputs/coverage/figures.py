"""What a coverage report says, as numbers. None means that a figure is undefined or unknown, never that it is 0."""

from datetime import date

from msgspec import Struct


class Share(Struct):
    """A domain's part in one model's answers. The rates are among answered items."""

    answers: int
    share: float
    rate: float
    cited_rate: float
    rate_low: float
    rate_high: float


class Group(Struct):
    """A category's part in one model's answers."""

    domains: int
    share: float


class Night(Struct):
    """One model in one run."""

    day: date
    grounded_rate: float | None
    span_coverage: float | None
    domains: int | None
    hhi: float | None
    jaccard: float | None
    rates: dict[str, float]
    """Of the job's leading domains. Empty if nothing was answered."""


class Change(Struct):
    """One model's newest run against the run before. The domains with most answers come first."""

    run_id: str
    previous_run_id: str
    answered: int
    previous_answered: int
    jaccard: float | None
    gained: list[str]
    lost: list[str]


class Footing(Struct):
    """What one model's answers to a question rest on."""

    runs: int
    weak_runs: int
    cited_domains: float
    """The mean over the runs."""
    only: str | None
    """The domain, if it is the only one that was ever cited."""
    unknown_sources: int


class Failure(Struct):
    status: str
    cause: str
    items: int


class Model(Struct, kw_only=True):
    """One model over all of a job's runs. Its dicts have only the domains and questions that the report lists."""

    label: str
    counts: dict[str, int]
    answered: int
    grounded_rate: float | None
    span_coverage: float | None
    sources: int
    unknown_sources: int
    known_cost_usd: float | None
    unpriced: int
    hhi: float | None = None
    gini: float | None = None
    tallies: list[int] = []
    """The answers of each domain, largest first."""
    cited_domains: int = 0
    queries_per_answer: float | None = None
    repeat_agreement: float | None = None
    weak_rate: float | None = None
    shares: dict[str, Share] = {}
    groups: dict[str, Group] = {}
    nights: list[Night] = []
    change: Change | None = None
    footings: dict[int, Footing] = {}
    """By the question's index in the job's `weakest`."""
    failures: list[Failure] = []


class Agreement(Struct):
    label: str
    other_label: str
    questions: int
    jaccard: float | None
    cited_jaccard: float | None


class JobCoverage(Struct, kw_only=True):
    name: str
    run_ids: list[str]
    first_day: date
    last_day: date
    running: bool
    models: list[Model] = []
    top_domains: dict[str, str | None] = {}
    """Each with its category, if it has one."""
    categories: list[str] = []
    weakest: list[str] = []
    most_cited: int = 0
    """The most domains that any question cites, which gives the weakest a scale."""
    agreements: list[Agreement] = []


class Coverage(Struct):
    jobs: list[JobCoverage]
    simulated: bool
