"""A plan as its author writes it, and the digests that registering pins to it.

A mark such as `CODE` says what a change to its field affects: see `affects.py`.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import NODEFAULT, Meta, field

from ..entries.rules import RULES_1
from ..entries.values import (
    SINCE_2,
    SINCE_3,
    Commit,
    Count,
    Digest,
    Name,
    Number,
    Positive,
    Scalar,
    Struct,
    Text,
    Value,
    Values,
    ValueTable,
)
from .affects import (
    CELLS,
    CLAIMS,
    CODE,
    NOTHING,
    PINS,
    POLICY,
    READING,
    REVISION,
    SCORING,
    TEST_CODE,
    TRAINING,
    WORDS,
)

COMMIT_AXIS, MOST_COMMITS = "commit", 200
# Registering gives this to a search that has only a scorer, so that all its runs have the same phases.
NO_COMMAND = ["true"]
# How long a scorer waited for the candidate that it called.
CANDIDATE_SECONDS = "candidate_seconds"

Mode = Literal["engine", "command", "reported"]
# A way for a cell to break: running out of memory, or a command's exit status.
Failure = Literal["out-of-memory"] | Annotated[int, Meta(ge=1, le=255)]
Tolerance = Annotated[float, Meta(ge=0, le=1e9)]
Margin = Annotated[float, Meta(ge=0)]
Gpus = Annotated[int, Meta(ge=1, le=64)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Grid = dict[str, list[Value]]
TakeRule = Literal["last", "best", "mean"]
Combine = Literal["last", "mean", "sum", "min", "max", "all"]
# A column's name, and the value that a row must have in it.
Where = Annotated[dict[str, Scalar], Meta(max_length=32)]
# The number that each word stands for, such as a grade.
Grades = Annotated[dict[str, Finite], Meta(max_length=256)]
# Axis (or "family") to the value, or any of the values, that a cell must have.
Match = dict[
    str,
    Annotated[Scalar | ValueTable | list[Value], Meta(extra={"since": 2, "was": (Scalar | list[Scalar],)})],
]


def alternatives(wanted: Value | list[Value]) -> Sequence[Value]:
    """The values that one entry of a `Match` accepts."""
    return wanted if isinstance(wanted, list) else [wanted]


class Metric(Struct, frozen=True, kw_only=True):
    name: Annotated[Text, READING]
    goal: Annotated[Literal["max", "min"], SCORING]
    # Where a run with no finite value stands in tables and means.
    chance: Annotated[float | None, SCORING] = None
    # How a run's values of it become its score. With `last`, only that many of the latest values are used.
    take: Annotated[TakeRule, SINCE_3, READING] = "last"
    last: Annotated[Annotated[int, Meta(ge=1, le=10**9)] | None, SINCE_3, READING] = None
    # The seed plays no part in it, as in a file's size, so a lead needs no test.
    exact: Annotated[bool, SINCE_3, CLAIMS] = False

    @property
    def better(self) -> str:
        return "higher" if self.goal == "max" else "lower"


class Stage(Struct, frozen=True, kw_only=True):
    name: Name
    seeds: Annotated[list[int], Meta(min_length=1)]
    # Tries the whole grid; later stages run only the point that the selection picks.
    selects: bool = False
    # Selects on the first size of each family, for every size of that family.
    smallest_only: bool = False
    # Ends each run with one evaluation on the sealed test split.
    test: bool = False
    # `seeds` are the most that it may use: each comparison stops once its answer is known.
    sequential: Annotated[bool, SINCE_3] = False


class Override(Struct, frozen=True, kw_only=True):
    """Settings, grid entries, a metric or a number of GPUs for the cells that match. Later overrides win."""

    when: Match
    settings: Values = {}
    grid: Grid = {}
    metric: Metric | None = None
    gpus: Annotated[Gpus | None, SINCE_3] = None


# As rules 2 have it.
_MARGIN_2 = Annotated[Margin | dict[str, Margin], Meta(extra={"since": 2, "was": (Margin, 0.0)})]


class Prediction(Struct, frozen=True, kw_only=True):
    """A claim that the report checks. It takes one of four forms.

    `better` and `than`: the first beats the second, or a number, by more than `margin`, at every value of the
    other axes. With a `margin` below 0, it is no worse by more than that.
    `equivalent` and `to`: the two differ by less than `margin`, at every value of the other axes.
    `frontier`: in each family, some cell that matches is above the `floor`, and has no rival in `among` that
    is better by more than `margin` at no greater `cost`.
    `scales`: in each family, the match completes above the `floor` at every size, and at no larger size is
    worse than at the smallest by more than `margin`.
    """

    stage: Name
    says: str = ""
    better: Match = {}
    than: Annotated[Match | Finite, Meta(extra={"since": 3, "was": (Match, {})})] = {}
    equivalent: Annotated[Match, SINCE_3] = {}
    to: Annotated[Match, SINCE_3] = {}
    frontier: Match = {}
    among: Match = {}
    # Any number that the runs report.
    cost: str = "wall_seconds"
    scales: Match = {}
    # One number, or one for each metric by its name.
    margin: Annotated[Finite | dict[str, Finite], Meta(extra={"since": 3, "was": (_MARGIN_2, 0.0)})] = 0.0
    # The score that shows no learning. Left out, it is the metric's `chance`.
    floor: Annotated[Finite | dict[str, Finite] | None, SINCE_3] = None
    # Left out, each cell's own metric is used. A bare name will do where `goals.metric_of` knows its goal.
    metric: Annotated[Metric | Text | None, SINCE_2] = None
    # The claim is about the mean over these axes. With `generalise`, their values are a sample of others.
    across: Annotated[list[str], SINCE_3] = []
    generalise: Annotated[bool, SINCE_3] = False
    # The claim is about what is reached within the time limit, so a rival that runs out of time may lose.
    within_timeout: Annotated[bool, SINCE_3] = False

    @property
    def subject(self) -> Match:
        """The cells that the claim is about."""
        return self.better or self.equivalent or self.frontier or self.scales

    @property
    def rival(self) -> Match:
        """The cells that `better` or `equivalent` compares them with."""
        return self.than or self.to if isinstance(self.than, dict) else {}

    @property
    def level(self) -> float | None:
        """The number that they are compared with instead."""
        return None if isinstance(self.than, dict) else self.than

    @property
    def matches(self) -> dict[str, Match]:
        """Each field that names cells."""
        fields = ("better", "than", "equivalent", "to", "frontier", "among", "scales")
        return {name: match for name in fields if isinstance(match := getattr(self, name), dict) and match}

    def margin_of(self, metric: Metric) -> float:
        return self.margin[metric.name] if isinstance(self.margin, dict) else self.margin

    def floor_of(self, metric: Metric) -> float | None:
        floor = self.floor.get(metric.name) if isinstance(self.floor, dict) else self.floor
        return metric.chance if floor is None else floor


class Published(Struct, frozen=True, kw_only=True):
    """Someone else's figure, which reports keep apart from the matched cells."""

    source: Text
    result: Text


class Figure(Struct, frozen=True, kw_only=True):
    """A published value of the plan's metric, for the one cell that matches."""

    when: Match = {}
    value: Finite


class Difference(Struct, frozen=True, kw_only=True):
    """One way in which a plan's set-up is not that of a published figure."""

    what: Text
    theirs: Text
    ours: Text


class Target(Struct, frozen=True, kw_only=True):
    """Someone else's figures that the plan sets out to reproduce, each to within `tolerance`."""

    source: Text
    stage: Name
    tolerance: Tolerance
    figures: Annotated[list[Figure], Meta(min_length=1, max_length=64)]
    differences: Annotated[list[Difference], Meta(max_length=64)] = []


class Transfer(Struct, frozen=True, kw_only=True):
    """Each cell starts from the weights of that plan's cell with the same values on their common axes."""

    plan: Name
    stage: Name
    seed: int | None = None
    # Picks among that plan's cells, on axes that this one lacks.
    when: Annotated[Match, SINCE_3] = {}


class Read(Struct, frozen=True, kw_only=True):
    """Where a command's numbers are, other than at SEAT_METRICS."""

    # "stdout", a tracker such as "wandb", or a path or glob of files that the run wrote.
    source: Text = field(name="from")
    # For text: each named group is a number. Files of JSON, CSV and the like need none.
    pattern: str = ""
    # From the script's name for a number to the plan's.
    rename: dict[str, Text] = {}
    # Left out, it is used for every command.
    phase: Literal["train", "score", "test"] | None = None
    # What several values at one step mean. Left out, they are refused.
    combine: Annotated[Combine | None, SINCE_3] = None
    where: Annotated[Where, SINCE_3] = {}
    values: Annotated[Grades, SINCE_3] = {}
    # What it means when a curve ends in empty fields or nulls. Left out, such a curve is refused.
    blank: Annotated[Literal["diverged", "skipped"] | None, SINCE_3] = None


class Items(Struct, frozen=True, kw_only=True):
    """An evaluation: each run reports a row for each item, and its metrics are the means of the columns."""

    # A path or glob of files that the run wrote. Results that are reported by hand need none.
    source: str = field(name="from", default="")
    # The column that names an item, or several that do so together.
    id: Text | Annotated[list[Text], Meta(min_length=1)]
    # Items with the same value in this column may succeed or fail together.
    # With false, the plan says that rows are independent although several columns name them.
    cluster: Annotated[Text | bool | None, Meta(extra={"since": 3, "was": (Text | None, None)})] = None
    # Nothing is trained, so a claim is about these very models and one seed can support it.
    fixed: Annotated[bool, SCORING] = False
    # Rows that share an id are samples of one item, whose numbers are their means.
    combine: Annotated[Literal["mean"] | None, SINCE_3] = None
    where: Annotated[Where, SINCE_3] = {}
    values: Annotated[Grades, SINCE_3] = {}

    @property
    def cluster_column(self) -> str:
        return self.cluster if isinstance(self.cluster, str) else ""

    @property
    def is_unclustered(self) -> bool:
        """Whether several columns name an item, and nothing says if rows that share one belong together."""
        return not isinstance(self.id, str) and len(self.id) > 1 and self.cluster is None


class Range(Struct, frozen=True, kw_only=True):
    low: Number
    high: Number
    log: bool = False

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


class Search(Struct, frozen=True, kw_only=True):
    """What candidates may change, what their race may spend, and how its winner is confirmed."""

    # Paths or globs, from where commands start. With none, candidates change only settings.
    editable: Annotated[list[Text], Meta(max_length=64)] = []
    # Python files that the scorer imports. It gets a stand-in for each, and the real one runs in a sandbox.
    calls: Annotated[list[Annotated[str, Meta(pattern=r"\.py$")]], Meta(max_length=64), SINCE_3] = []
    runs: Annotated[int, Meta(ge=1, le=100_000)]
    # Seeds on which the champion and the start are compared at the end. These runs come on top of `runs`.
    confirm: Annotated[int, Meta(ge=2, le=1000)] = 5
    # Limits on the scorer's numbers, or on costs.
    at_most: dict[str, Number] = {}
    at_least: dict[str, Number] = {}
    # Settings that `seat run` proposes by itself.
    space: Annotated[dict[str, Range | Annotated[list[Value], Meta(min_length=1)]], Meta(max_length=64)] = {}
    sampler: Literal["tpe", "random"] = "tpe"
    # Candidates' code goes into the mirror, for anyone to read.
    publish: bool = False
    # What the scorer prints holds no answers, although it sees sealed data.
    show_output: Annotated[bool, SINCE_3] = False
    # With false, the plan declares that the scorer runs no code or pickle that it finds in `{output}`.
    scorer_loads_code: Annotated[bool, SINCE_3] = True
    # Candidates get no network, few variables and no home folder, but for these.
    network: Annotated[bool, SINCE_3] = False
    pass_env: Annotated[list[Text], Meta(max_length=64), SINCE_3] = []
    visible: Annotated[list[Annotated[str, Meta(pattern="^[~/]")]], Meta(max_length=64), SINCE_3] = []


# As rules 1 have them.
_AXES_1 = Annotated[Grid, Meta(min_length=1)]
_STAGES_1 = Annotated[list[Stage], Meta(min_length=1, max_length=32)]


class Plan(Struct, frozen=True, kw_only=True):
    name: Annotated[Name, WORDS]
    hypothesis: Annotated[Text, WORDS]
    # A search has neither axes nor stages.
    axes: Annotated[Grid, Meta(extra={"since": 2, "was": (_AXES_1, NODEFAULT)}), CELLS] = {}
    metric: Annotated[Metric, CELLS]
    stages: Annotated[
        list[Stage], Meta(max_length=32, extra={"since": 2, "was": (_STAGES_1, NODEFAULT)}), CELLS
    ] = []
    search: Annotated[Search | None, SINCE_2, CELLS] = None

    # How a cell runs: in the engine, as a command, or (with neither) elsewhere.
    engine: Annotated[bool, TRAINING] = False
    command: Annotated[list[str], CODE] = []
    # Each is a value of the axis `commit`, whose cells run that commit's tree. Left out, all run HEAD.
    commits: Annotated[list[Text], Meta(max_length=MOST_COMMITS), SINCE_3, CELLS] = []
    # It runs once in each pinned tree, before any command does, and is not timed.
    build: Annotated[list[str], SINCE_3, CODE] = []
    # Of a search: it runs from the registered code, on what a candidate's `command` left.
    score_command: Annotated[list[str], SINCE_2, CODE] = []
    test_command: Annotated[list[str], TEST_CODE] = []
    # Variables of all commands, filled in as their arguments are.
    env: Annotated[dict[str, Scalar], SINCE_2, CODE] = {}
    read: Annotated[list[Read], Meta(max_length=32), SINCE_2, READING] = []
    items: Annotated[Items | None, SINCE_2, READING] = None
    # Paths or globs of files that git ignores and commands read.
    inputs: Annotated[list[Text], Meta(max_length=64), SINCE_2, CODE] = []
    data: Annotated[list[str], PINS] = []
    # Those of `data` that only a scorer or test command which names them may see.
    sealed: Annotated[list[str], SINCE_2, TRAINING] = []
    transfer: Annotated[Transfer | None, PINS] = None
    settings: Annotated[Values, CELLS] = {}
    grid: Annotated[Grid, CELLS] = {}
    overrides: Annotated[list[Override], Meta(max_length=256), CELLS] = []
    # Combinations of axis values that are no cells.
    exclude: Annotated[list[Match], Meta(max_length=256), SINCE_2, CELLS] = []

    # What is compared: the axis of methods, its baseline, and each family's sizes from the smallest up.
    method: Annotated[str | None, POLICY] = None
    baseline: Annotated[Value | None, POLICY] = None
    families: Annotated[Grid, CELLS] = {}
    # Each family is frozen, selected and run by itself. Only the test split waits for them all.
    apart: Annotated[bool, SINCE_2, CELLS] = False
    # Families of added sizes, which tables, frontiers and predictions keep apart from the primary cells.
    ladders: Annotated[list[Name], SINCE_2, CLAIMS] = []

    # Hardware and failure policy. Times are seconds of training.
    device: Annotated[Literal["any", "cpu", "gpu"], TRAINING] = "any"
    # Each run takes this many GPUs of one host. On the CPU it is only what `{gpus}` says.
    gpus: Annotated[Gpus, SINCE_3, CELLS] = 1
    attempts: Annotated[int, Meta(ge=1, le=100), POLICY] = 3
    # These end a run as `failed`. Any other crash spends an attempt.
    failures: Annotated[list[Failure], SINCE_2, POLICY] = []
    timeout: Annotated[Positive | None, TRAINING] = None
    timeout_multiple: Annotated[Annotated[float, Meta(ge=1, le=1e9)] | None, TRAINING] = None
    timeout_floor: Annotated[float, Meta(ge=0, le=1e9), TRAINING] = 0.0
    mirror_output: Annotated[bool, WORDS] = False
    # What a command printed and reported goes to the charter's store, with its weights.
    store_output: Annotated[bool, SINCE_2, WORDS] = False
    # Where a stranger gets the code, and each of `data` and `inputs`.
    code_url: Annotated[str, SINCE_3, WORDS] = ""
    data_urls: Annotated[dict[str, str], SINCE_3, WORDS] = {}
    # A replay must agree exactly on the same kind of CPU if `deterministic`, and else within this.
    # Left out, it follows the size of the number and the spread among seeds.
    tolerance: Annotated[
        Tolerance | None, Meta(extra={"since": 2, "was": (Tolerance, RULES_1.default_tolerance)}), POLICY
    ] = None
    deterministic: Annotated[bool, POLICY] = True

    predictions: Annotated[list[Prediction], CLAIMS] = []
    limits: Annotated[list[str], WORDS] = []
    deviations: Annotated[list[str], WORDS] = []
    published: Annotated[list[Published], WORDS] = []
    targets: Annotated[list[Target], Meta(max_length=32), SINCE_2, CLAIMS] = []

    # A revision says why, and which stages start again: whole, or in one family, as in "x1/decoder".
    reason: Annotated[str, REVISION] = ""
    restarts: Annotated[list[Annotated[str, Meta(extra={"since": 2, "was": (Name,)})]], REVISION] = []
    # Or it keeps every finished run, though the code or the commands have changed.
    keep: Annotated[bool, SINCE_2, REVISION] = False

    @property
    def mode(self) -> Mode:
        return "engine" if self.engine else "command" if self.command else "reported"

    @property
    def needs_checks(self) -> bool:
        """The engine's runs wait for X0 to pass, and for an accelerator to be compared with the CPU."""
        return self.engine

    @property
    def reads_prepared_data(self) -> bool:
        """The engine reads data that was decoded when it was added. A command is given the original files."""
        return self.engine

    @property
    def resumes_on_other_code(self) -> bool:
        """A command gets whatever an earlier attempt left. The engine ignores a checkpoint of other code."""
        return not self.engine

    @property
    def repeats_every_number(self) -> bool:
        """An exact replay in the engine repeats all numbers. A script may round, or report its times."""
        return self.engine

    @property
    def whole_statuses(self) -> tuple[str, ...]:
        """These leave whole weights. The engine times out between steps, but a script is killed."""
        return ("completed", "timeout") if self.engine else ("completed",)

    @property
    def replayable_statuses(self) -> tuple[str, ...]:
        return (*self.whole_statuses, "nonfinite")

    @property
    def is_self_scored(self) -> bool:
        """Whether a search's numbers come from the very code that its candidates change."""
        return bool(self.search and self.search.editable and not self.score_command)

    @property
    def withholds_output(self) -> bool:
        """Whether seats get only numbers and counts of a search's steps that follow training.

        All else could hold answers from sealed data, which the next candidate could then recite.
        """
        return bool(self.search and not self.search.show_output and self.sealed_for(self.score_command))

    def sealed_for(self, command: list[str]) -> set[str]:
        """The sealed data that a command names, and so may see."""
        return {name for name in self.sealed if any(f"{{data.{name}}}" in text for text in command)}


class Source(Struct, frozen=True, kw_only=True):
    """The code that cells run. Only `digest` identifies it; the rest helps to find it."""

    digest: Digest
    version: Annotated[str, NOTHING] = ""
    commit: Annotated[Commit, NOTHING] = ""
    # Relative to the repository's root: where commands start, and the paths left out of the digest.
    folder: str = ""
    aside: Annotated[list[str], NOTHING] = []
    # Of an engine plan: each pinned path and the start of its SHA-256, to say what a revision changed.
    # A path that ends in a slash is a plugin's folder, with too many files to list.
    files: Annotated[dict[str, str], SINCE_2, NOTHING] = {}


class DataPin(Struct, frozen=True, kw_only=True):
    digest: Digest
    # The test split alone, so that unseals are counted across plans whatever they call the data.
    test: Digest
    # What a reader must know beside any figure on it, such as its credit or lossy compression.
    about: str = ""


class NetworkPin(Struct, frozen=True, kw_only=True):
    digest: Digest
    parameters: Count
    macs: Count


class Origin(Struct, frozen=True, kw_only=True):
    """The weights that the matching cells of a transfer plan start from."""

    when: Values
    receipt: Digest
    weights: Digest
    # It is "" if a command made them.
    network: str


class Look(Struct, frozen=True, kw_only=True):
    """A point at which a sequential stage's comparisons may stop. Boundaries are values of Student's t."""

    # It uses the first so many of the registered seeds.
    seeds: Count
    # The claim, or its opposite, is shown if its own t is above this.
    decided: Positive
    # A comparison is given up if the claim's t is below `hopeless`, and its opposite's is below `opposite`.
    hopeless: Finite
    opposite: Finite


class Boundaries(Struct, frozen=True, kw_only=True):
    # The most that the chance of showing a false claim may be, over all looks. So too for a false opposite.
    level: Annotated[float, Meta(gt=0, le=0.5)]
    looks: Annotated[list[Look], Meta(min_length=1, max_length=100)]

    @property
    def confidence(self) -> float:
        """That of the intervals which hold all that the looks could not rule out."""
        return 1 - 2 * self.level


class Pins(Struct, frozen=True, kw_only=True):
    source: Annotated[Source | None, CODE] = None
    # By its name, each of the plan's `commits`. The first is also `source`.
    commits: Annotated[dict[str, Source], SINCE_3, PINS] = {}
    data: Annotated[dict[str, DataPin], PINS] = {}
    # The digest of the files that each of the plan's `inputs` names.
    inputs: Annotated[dict[str, Digest], SINCE_2, PINS] = {}
    # A search's scorer calls the candidate: through `search.calls`, or since it mentions $SEAT_CANDIDATE.
    calls_candidate: Annotated[bool, SINCE_3, NOTHING] = False
    # Keyed by `network_key`.
    networks: Annotated[dict[str, NetworkPin], PINS] = {}
    origins: Annotated[list[Origin], PINS] = []
    # How the rules and networks in use depart from their authors', for reports.
    deviations: Annotated[list[str], NOTHING] = []
    # In a revision, the files that differ from the source of the revision before.
    changed: Annotated[list[str], SINCE_2, NOTHING] = []
    # By the name of each sequential stage. Admission holds a stage that goes on to those that it has.
    boundaries: Annotated[dict[str, Boundaries], SINCE_3, NOTHING] = {}

    @property
    def sources(self) -> list[Source]:
        return list(self.commits.values()) or list(filter(None, [self.source]))

    def source_of(self, axes: Values) -> Source | None:
        """The code that the cell with these values runs."""
        return self.commits.get(str(axes.get(COMMIT_AXIS))) if self.commits else self.source


def network_key(values: Values) -> str:
    """An engine network's shape depends on the task, so it is pinned once for each data set."""
    return f"{values.get('network')}/{values.get('data')}"
