"""The types of a report and a ranking. Their keys are those of the stored JSON."""

from typing import Final, Literal, NotRequired, TypedDict

FORMAT_VERSION: Final = 1

Exposure = Literal["seen", "unseen", "unknown"]
OverallExposure = Literal[Exposure, "partly seen"]

MeanReturn = TypedDict("MeanReturn", {"return": NotRequired[float]})
"""The return is present only for a game without a goal."""


class Counts(MeanReturn):
    episodes: int
    clears: int
    flawless: int
    progress: float


class SuiteKey(TypedDict):
    suite: str
    sticky: float


class LevelRow(SuiteKey, Counts):
    level: str
    """The level's name, which is unique in its suite."""
    exposure: Exposure
    copy_of: NotRequired[str]
    """The earlier level in the suite of which this is a near duplicate. Totals exclude the row."""
    is_identical: NotRequired[bool]
    """Present if a task that ignores its seed repeated the first level's episode. Intervals
    exclude the row."""
    tells_success: NotRequired[bool]
    """For a task without a goal, whether `clears` counts the task's `is_success`."""


class Totals(Counts):
    levels: int
    exposure: OverallExposure
    interval: list[float]
    return_interval: NotRequired[list[float] | None]
    no_interval: NotRequired[str]
    """The reason that `return_interval` is None."""
    tells_success: NotRequired[bool]
    """Present if any of its rows has it."""


class SuiteResult(SuiteKey, Totals):
    pass


class DeathRow(TypedDict):
    cause: str
    column: int
    row: int
    progress: float


class Failure(TypedDict):
    cause: str | None
    """None for a clear."""
    progress: float
    deaths: list[DeathRow]


class FailureRow(SuiteKey, Failure):
    level: str
    episode: int


class CauseRow(SuiteKey):
    cause: str
    failures: int
    deaths: int


class ReportModel(TypedDict):
    hash: str
    decisions: int | None


class ReportVersions(TypedDict):
    lab: str
    game: str
    engine: int
    generator: int


class ReportLevel(TypedDict):
    name: str
    seed: int | None
    text: str


class ReportSuite(TypedDict):
    name: str
    episodes: int
    levels: list[ReportLevel]


class SamplingAdvantage(TypedDict):
    """The clear rates, or a task's mean returns, of greedy and sampled play on the same levels."""

    episodes: int
    greedy: float
    sampled: float
    description: str


class Report(TypedDict):
    format_version: int
    verdict: str
    details: list[str]
    results: list[SuiteResult]
    rows: list[LevelRow]
    causes: list[CauseRow]
    mishaps: list[FailureRow]
    """One row for each episode that was not flawless."""
    model: ReportModel
    settings: dict[str, object]
    versions: ReportVersions
    suites: list[ReportSuite]
    sampling_advantage: NotRequired[SamplingAdvantage]
    """Present if sampling the actions scored clearly higher."""


class Standing(Totals, ReportModel):
    model: str
    entrant: int
    """The model's index in the arena's input."""
    rank: int
    share: float
    results: list[SuiteResult]
    """One result for each sticky probability."""
    has_clears: bool
    """False for a task that does not report success."""


class Ranking(TypedDict):
    format_version: int
    details: list[str]
    ranking: list[Standing]
    """Sorted by rank. Models with equal clears, or equal returns, have the same rank."""
    settings: dict[str, object]
