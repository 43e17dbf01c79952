"""What a coverage report says, as numbers. None means that a figure is undefined or unknown, never that it is 0."""

from datetime import date
from typing import Generic, Literal, TypeVar

from msgspec import Struct

Kind = Literal["name", "publisher"]
T = TypeVar("T")


class Some(Struct, Generic[T]):
    """The first rows of a list that may be too long for a page, and the length of the whole list."""

    rows: list[T] = []
    total: int = 0

    @property
    def left_out(self) -> int:
        return self.total - len(self.rows)


class Standing(Struct):
    """A name or a publisher in a set of answered items."""

    answered: int
    hits: int
    """The items that mention the name, or cite the publisher."""
    low: float
    high: float
    """The ends of the 95% interval of `rate`."""
    linked: int
    """The items that cite one of the name's domains, or have the publisher among their sources, cited or not."""
    share: float | None
    """A name's part of all the names' hits, or a publisher's part of all pairs of answer and domain."""
    mean_place: float | None

    @property
    def rate(self) -> float:
        return self.hits / self.answered

    @property
    def linked_rate(self) -> float:
        return self.linked / self.answered


class Comparison(Struct):
    """Two stretches of a job's runs, each as the dates of its runs."""

    before: list[date]
    after: list[date]
    questions: int = 0
    """The questions that can be compared, because a model answered them in both."""
    moved: int = 0
    """The names and publishers that moved beyond the noise, listed or not."""


class Move(Struct):
    """A rate in the two stretches of a comparison."""

    comparison: Comparison
    before: float
    after: float
    beyond_noise: bool


class Link(Struct):
    domain: str | None
    title: str | None
    href: str | None
    published_on: date | None


class Quote(Struct):
    """A claim, with the heading or sentence that it depends on and the sources that back it."""

    text: str
    context: str
    links: Some[Link]


class Backing(Struct):
    """A question whose answers mention a name or cite a publisher, and the newest such answer."""

    question: str
    hits: int
    answered: int
    day: date
    model: int
    quotes: Some[Quote]
    suggestions: list[tuple[str, str]]
    """The text and address of Google's Search Suggestions for that answer."""


class Absence(Struct):
    """A question whose newest answers mention other watched names, but not this one."""

    question: str
    day: date
    rivals: list[str]
    earlier: int
    """How many of its earlier answers did mention the name."""


class Subject(Struct, kw_only=True):
    """A watched name or a publisher that the report lists."""

    kind: Kind
    name: str
    category: str | None = None
    has_domains: bool = True
    standings: dict[tuple[int | None, date | None], Standing] = {}
    """By the model's place in the job and the period's first day. None stands for all of them together."""
    moves: list[Move] = []
    questions: Some[Backing]
    absences: Some[Absence]

    @property
    def overall(self) -> Standing:
        return self.standings[None, None]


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
    """What one model's answers to a question rest on. Quiet nights are left out."""

    runs: int
    weak_runs: int
    cited_domains: float
    """The mean over the runs."""
    only: str | None
    """The domain, if it is the only one that was ever cited."""
    unknown_sources: int


class Cause(Struct):
    """One model's gaps of one kind."""

    status: str
    cause: str
    items: int


class Gap(Struct):
    """A question that a model failed to answer with a search, and the last time that it did so."""

    question: str
    model: int
    status: str
    cause: str
    day: date
    items: int
    """In all the runs."""


class Quiet(Struct):
    """A question to which a search found nothing new."""

    question: str
    quiet: int
    answered: int
    day: date
    """Of the last such answer."""


class Model(Struct, kw_only=True):
    """One model over all of a job's runs."""

    label: str
    counts: dict[str, int]
    answered: int
    quiet: int
    grounded_rate: float | None
    span_coverage: float | None
    sources: int
    unknown_sources: int
    known_cost_usd: float | None
    unpriced: int
    queries_per_answer: float | None
    hhi: float | None = None
    gini: float | None = None
    tallies: list[int] = []
    """The answers of each domain, largest first."""
    cited_domains: int = 0
    repeat_agreement: float | None = None
    weak_rate: float | None = None
    groups: dict[str, Group] = {}
    nights: list[Night] = []
    change: Change | None = None
    footings: dict[int, Footing] = {}
    """By the question's index in the job's `weakest`."""
    causes: list[Cause] = []


class Agreement(Struct):
    label: str
    other_label: str
    questions: int
    jaccard: float | None
    cited_jaccard: float | None


class JobCoverage(Struct, kw_only=True):
    name: str
    run_ids: list[str]
    days: list[date]
    """Of those runs, which come oldest first."""
    running: bool
    scope: str
    """A SQL condition on `run_id` that selects these runs."""
    unit: str
    """What a period of the trends is: a day, week, month, quarter or year."""
    periods: list[date]
    """Their first days, oldest first."""
    comparisons: list[Comparison]
    names: Some[Subject]
    publishers: Some[Subject]
    gaps: Some[Gap]
    quiet: Some[Quiet]
    weakest: Some[str]
    categories: Some[str]
    questions: int = 0
    failed_questions: int = 0
    """Those with a gap in the newest run."""
    models: list[Model] = []
    most_cited: int = 0
    """The most domains that any question cites, which gives the weakest a scale."""
    agreements: list[Agreement] = []

    @property
    def answered(self) -> int:
        return sum(model.answered for model in self.models)


class Coverage(Struct):
    jobs: list[JobCoverage]
    simulated: bool
