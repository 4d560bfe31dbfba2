"""What each kind of entry says."""

from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta

from ..plans.plan import Failure, Pins, Plan, Stage
from .values import (
    SINCE_2,
    SINCE_3,
    Commit,
    Count,
    Digest,
    Name,
    Number,
    Positive,
    SeatName,
    Struct,
    Text,
    Values,
)

Role = Literal["steward", "researcher", "auditor"]
Status = Literal["completed", "nonfinite", "timeout", "failed"]
Severity = Literal["minor", "major", "blocking"]
Decision = Literal["upheld", "accepted", "dismissed"]
Verdict = Literal["rejected", "incomplete", "qualified", "clean"]
# Why an attempt ended with no result: it was interrupted, its cell broke, or ("") its seat gave it up.
Cause = Literal["", "stop", "crash"]
Hours = Annotated[float, Meta(ge=0, le=1e9)]
# Under rules 2 a receipt's `detail` holds these words if the plan would need `combine` to settle its score.
LAST_OF_SEVERAL = "several values could be the score, and the last was taken"
# A crash's `reason` begins with these words if the command ended well, and its output gave no score.
UNREAD = "no score could be read"
# Seatledger 0.2.0 gave such a crash a reason that holds one of these.
_UNREAD_IN_0_2 = (
    " gave no metric ",
    " wrote no metrics at SEAT_METRICS",
    " cannot be read: ",
    "the last value of the metric ",
    " rows at `items.from`",
)
ROLES: tuple[Role, ...] = ("steward", "researcher", "auditor")


class Payload(Struct, frozen=True, kw_only=True):
    kind: ClassVar[str]
    # The first version of the rules that has this kind.
    since: ClassVar[int] = 1


class Device(Struct, frozen=True, kw_only=True):
    kind: Literal["cpu", "cuda", "mps"]
    model: str
    host: str
    # The physical GPU's (or MIG instance's) UUID.
    uuid: str = ""


class Charter(Payload, frozen=True, kw_only=True, omit_defaults=False):
    kind = "charter"
    rules: int = 1
    cadence_minutes: Positive = 30.0
    lease_minutes: Positive = 15.0
    # UUIDs, hosts or models, with shell wildcards; "cpu" is any CPU. Empty allows every device.
    devices: list[Text] = []
    order: Literal["local", "remote"] = "local"
    closed: bool = False
    # A plan starts only once another seat has approved it.
    review: Annotated[bool, SINCE_2] = False
    # Of each plan's receipts, the share that auditors are to draw and replay.
    replay_share: Annotated[float, Meta(ge=0, le=1), SINCE_2] = 0.0
    # A cap for every seat, or caps by name, in which "*" stands for the others.
    device_hours: Annotated[Hours | dict[str, Hours], SINCE_2] = {}
    # Where seats share weights and data: a folder, or an fsspec URL.
    store: Annotated[str, SINCE_2] = ""
    # The URL of an RFC 3161 authority, which then stamps every charter, plan and round.
    timestamps: Annotated[str, SINCE_2] = ""
    # What heads the study's report.
    title: Annotated[str, Meta(max_length=200), SINCE_2] = ""
    # Where a stranger gets every plan's code, each data set or input, and the store's files.
    code_url: Annotated[str, SINCE_3] = ""
    data_urls: Annotated[dict[str, str], SINCE_3] = {}
    store_url: Annotated[str, SINCE_3] = ""

    def hours_of(self, seat: str) -> float | None:
        if not isinstance(self.device_hours, dict):
            return self.device_hours
        caps = {name.lower(): hours for name, hours in self.device_hours.items()}
        return caps.get(seat.lower(), caps.get("*"))

    def authorizes(self, device: Device) -> bool:
        names = [device.uuid, device.host, device.model, "cpu" if device.kind == "cpu" else ""]
        return not self.devices or any(
            fnmatchcase(name.lower(), allowed.lower()) for name in names if name for allowed in self.devices
        )


class SeatChange(Payload, frozen=True, kw_only=True):
    kind = "seat"
    action: Literal["admit", "revoke", "rotate"]
    name: SeatName
    roles: list[Role] = []
    key: str = ""
    reason: str = ""


class Recover(Payload, frozen=True, kw_only=True):
    kind = "recover"
    size: Count
    root: Digest
    reason: Text


class Prereg(Payload, frozen=True, kw_only=True):
    kind = "prereg"
    plan: Plan
    pins: Pins = Pins()


class Withdraw(Payload, frozen=True, kw_only=True):
    kind = "withdraw"
    since = 2
    plan: Name
    reason: Text


class Approve(Payload, frozen=True, kw_only=True):
    kind = "approve"
    since = 2
    plan: Name
    revision: Count
    text: str = ""


class Check(Payload, frozen=True, kw_only=True):
    kind = "check"
    name: Annotated[
        Literal["x0", "smoke", "device"],
        Meta(extra={"since": 2, "was": (Literal["x0", "smoke"], msgspec.NODEFAULT)}),
    ]
    source: Digest
    passed: bool
    plan: Name | None = None
    checked: Count = 0
    failures: list[str] = []
    # The accelerator that was compared with the CPU, on the rules and networks of this revision of `plan`.
    device: Annotated[Device | None, SINCE_2] = None
    revision: Annotated[Count, SINCE_2] = 0
    # What a smoke could not try, and so says nothing of.
    untried: Annotated[list[str], SINCE_3] = []


class Run(Struct, frozen=True, kw_only=True):
    """One registered run. `cell` holds a position in each axis, and `point` one in that cell's grid."""

    plan: Name
    revision: Count
    stage: Name
    cell: tuple[Count, ...]
    point: Count
    seed: int

    @property
    def place(self) -> tuple[str, tuple[int, ...], int, int]:
        """What tells it from the plan's other runs, in any revision."""
        return self.stage, self.cell, self.point, self.seed


class RunPayload(Payload, frozen=True, kw_only=True):
    run: Run
    # Counts from 1 within the run; 0 where results are reported by hand, with no claim.
    attempt: Count = 0


class Claim(RunPayload, frozen=True, kw_only=True):
    kind = "claim"
    device: Device
    # The rest, if the run takes several GPUs.
    further_devices: Annotated[tuple[Device, ...], SINCE_3] = ()
    # The writer judges that the live claim's lease has run out. The audit checks that.
    supersedes: bool = False
    # Identifies the checkpoint that it goes on from; "" if it starts from nothing.
    checkpoint: Annotated[str, SINCE_2] = ""


class Progress(Struct, frozen=True, kw_only=True):
    """How far a running cell has got. It never holds a number from the test split."""

    step: Number = 0
    # Steps in all; 0 if that is not known.
    total: Number = 0
    # The plan's metric, as last measured on validation data.
    score: Number | None = None
    seconds_left: float | None = None


class Renew(RunPayload, frozen=True, kw_only=True):
    kind = "renew"
    progress: Annotated[Progress | None, SINCE_2] = None


class Stop(RunPayload, frozen=True, kw_only=True):
    kind = "stop"
    since = 2
    reason: Text
    # What the signer could see of the cell, if that was more than its renewals said.
    progress: Progress | None = None


class Release(RunPayload, frozen=True, kw_only=True):
    kind = "release"
    reason: Text
    cause: Annotated[Cause, SINCE_2] = ""
    # Identifies the checkpoint that it leaves; "" if there is none.
    checkpoint: Annotated[str, SINCE_2] = ""
    # False if the cell had not begun, so that nobody can have seen how it was doing.
    started: Annotated[bool, SINCE_2] = True

    @property
    def is_unread(self) -> bool:
        """Whether the attempt lacked only a score. Its output is kept, and a later attempt reads it again."""
        return self.cause == "crash" and any(words in self.reason for words in (UNREAD, *_UNREAD_IN_0_2))


class Retry(RunPayload, frozen=True, kw_only=True):
    kind = "retry"
    since = 2
    reason: Text
    # The run starts from nothing, on whichever machine takes it, and not from its checkpoint.
    fresh: Annotated[bool, SINCE_3] = False


class Unseal(RunPayload, frozen=True, kw_only=True):
    kind = "unseal"
    weights: Digest
    # Of a note in the store, from which another seat can test the run.
    trained: Annotated[Digest | None, SINCE_2] = None


class Artifact(Struct, frozen=True, kw_only=True):
    digest: Digest
    size: Count
    mirrored: bool = False


class Evidence(Struct, frozen=True, kw_only=True):
    """What the process that ran a cell observed. The audit holds it against the plan and its peers."""

    source: str = ""
    # Tracked files that had changed, or untracked ones that were used.
    dirty: list[str] = []
    data: dict[str, str] = {}
    network: str = ""
    # `digest` of the run's values: settings, axes and grid point.
    settings: str = ""
    initial_weights: str = ""
    batch_order: str = ""
    augmentation: str = ""
    # Ordinary examples that the run was to see; `costs.examples` is how many it saw.
    budget: Count | None = None
    steps: Count | None = None
    first_nonfinite_step: Count | None = None
    time_limit: float | None = None
    device: Device | None = None
    further_devices: Annotated[tuple[Device, ...], SINCE_3] = ()
    threads: Count | None = None
    # Another process computed on the same GPU during the run.
    shared: bool = False
    # The id of the receipt whose weights a transfer started from.
    origin: str = ""
    # `digest` of the pinned `inputs`, as they were found.
    inputs: Annotated[str, SINCE_2] = ""
    # How a command was held to its pinned code: under bubblewrap, or only by starting in a private copy.
    isolation: Annotated[Literal["", "sandbox", "copy"], SINCE_2] = ""
    # With no sandbox: the working tree, which it could reach, was other than the pinned source meanwhile.
    tree_differed: Annotated[bool, SINCE_2] = False
    # A command's programs, files, packages and variables, as `charter.dependencies` describes them.
    dependencies: Annotated[dict[str, str], SINCE_2] = {}
    # The index of a receipt that lists them all. Then only those that differ are given, with "" for absent.
    otherwise_like: Annotated[Count, SINCE_2] = 0
    # The index of the claim, under an earlier revision, whose output was read again to give this result.
    output_of: Annotated[Count, SINCE_2] = 0

    # Of a search: `digest` of the candidate's files as they ran, and the tree that the scorer ran in.
    changes: Annotated[str, SINCE_2] = ""
    scorer: Annotated[str, SINCE_2] = ""
    # The candidate's names that the scorer used, and the kinds of code that it was left in `{output}`.
    called: Annotated[list[str], SINCE_3] = []
    output_code: Annotated[list[str], SINCE_3] = []


class ItemSums(Struct, frozen=True, kw_only=True):
    """An evaluation's rows, summed by group. A group is a cluster or, if those are too many, several."""

    # Of the items' ids and clusters, which appear nowhere else. They fix the groups and their order.
    digest: Digest
    # Where the plan names no `cluster`, each item is one.
    clusters: Count
    sizes: Annotated[list[Annotated[int, Meta(ge=1, le=10**9)]], Meta(min_length=1)]
    # For each column that the plan judges by.
    sums: dict[str, list[Number]] = {}


class Taken(Struct, frozen=True, kw_only=True):
    """The values of the plan's metric from which a run's score was taken, in the phase that is judged."""

    # How many the plan's `take` could use.
    values: Count
    # The step of the last one. Values that name no step are numbered from 1.
    last_step: Number
    # With `take = "best"`, the step of the one that was chosen.
    best_step: Number | None = None


class Receipt(RunPayload, frozen=True, kw_only=True):
    kind = "receipt"
    status: Status
    # On validation data. The engine gives final values, and the best along the way as `best_NAME`.
    metrics: dict[str, Number] = {}
    # On the test split, after the unseal.
    test: dict[str, Number] = {}
    costs: dict[str, Number] = {}
    # Cosine of the update with the true gradient, for each synapse from the input up.
    alignment: list[float] = []
    evidence: Evidence = Evidence()
    # By role: "weights", "curve", "environment", "output"; of a command also "setup" and its steps.
    artifacts: dict[str, Artifact] = {}
    detail: str = ""
    # For a failed run, which of the plan's registered `failures` it met.
    failure: Annotated[Failure | None, SINCE_2] = None
    # The rows behind the numbers that its stage is judged on.
    items: Annotated[ItemSums | None, SINCE_2] = None
    # Left out where the metric had a single value and no step, or is the mean of items.
    taken: Annotated[Taken | None, SINCE_3] = None

    @property
    def attested(self) -> bool:
        """Whether `seat run` observed the result. One that was typed in does not count, claim or not."""
        return bool(self.attempt and self.evidence.settings)

    def scores(self, stage: Stage) -> dict[str, Number]:
        """The numbers that its stage is judged on.

        Typed in for a test stage, `metrics` pass for the test's.
        """
        return self.test if stage.test and (self.test or self.attested) else self.metrics


class Selection(Payload, frozen=True, kw_only=True):
    kind = "selection"
    plan: Name
    revision: Count
    stage: Name
    # A grid point for each of the stage's cells, in registered order.
    points: list[Count]
    # Where families run apart, the one whose cells these are.
    family: Annotated[str, SINCE_2] = ""


class Candidate(Payload, frozen=True, kw_only=True):
    kind = "candidate"
    since = 2
    plan: Name
    idea: Annotated[str, Meta(min_length=1, max_length=2000)]
    # The candidate that it was built on, which under rules 2 has been a champion; 0 for the start.
    parent: Count
    # Its tree is the registered one but for these: each path's kind and SHA-256, or "" if it is removed.
    files: Annotated[dict[str, str], Meta(max_length=200)] = {}
    # Those that differ from the registered ones.
    settings: Values = {}
    commit: Commit = ""
    # The changed files. Through a remote they go only `encrypted`, under this team key, unless published.
    code: Artifact | None = None
    encrypted: Artifact | None = None
    key: str = ""
    # `seat run` picked its settings.
    sampled: bool = False


class Conclude(Payload, frozen=True, kw_only=True):
    kind = "conclude"
    since = 2
    plan: Name


class Share(Payload, frozen=True, kw_only=True):
    kind = "share"
    since = 2
    # The SHA-256 of a team key, and that key sealed to each of some seats' public keys.
    key: Digest
    holders: Annotated[dict[str, str], Meta(min_length=1)]


class Finding(Payload, frozen=True, kw_only=True):
    kind = "finding"
    about: Annotated[list[Digest], Meta(min_length=1)]
    severity: Severity
    title: Text
    detail: str = ""
    # The audit check that found it, if one did.
    check: str = ""


class Ruling(Payload, frozen=True, kw_only=True):
    kind = "ruling"
    finding: Digest
    decision: Decision
    reason: Text


class Response(Payload, frozen=True, kw_only=True):
    kind = "response"
    # It answers a finding or a request.
    finding: Annotated[Digest | None, Meta(extra={"since": 2, "was": (Digest, msgspec.NODEFAULT)})] = None
    text: Text
    request: Annotated[Digest | None, SINCE_2] = None


class Request(Payload, frozen=True, kw_only=True):
    kind = "request"
    since = 2
    # A seat or a role.
    to: SeatName
    title: Text
    detail: str = ""
    about: list[Digest] = []


class Take(Payload, frozen=True, kw_only=True):
    kind = "take"
    since = 2
    request: Digest


class Note(Payload, frozen=True, kw_only=True):
    kind = "note"
    text: Text
    to: SeatName | None = None
    # A note about a search's candidate is a lesson.
    about: Annotated[list[Digest], Meta(max_length=16), SINCE_3] = []


class Replay(Payload, frozen=True, kw_only=True):
    kind = "replay"
    receipt: Digest
    status: Status
    metrics: dict[str, Number] = {}
    test: dict[str, Number] = {}
    evidence: Evidence = Evidence()
    # Digest of the replay's environment list. Exact agreement is asked only where it is the receipt's.
    environment: str = ""
    agrees: bool
    items: Annotated[ItemSums | None, SINCE_2] = None


class Sample(Payload, frozen=True, kw_only=True):
    kind = "sample"
    since = 2
    count: Annotated[int, Meta(ge=1, le=2**53)]
    # Left out, it draws from all plans.
    plan: Name | None = None


class Round(Payload, frozen=True, kw_only=True):
    kind = "round"
    size: Count
    root: Digest
    verdict: Verdict


class Stamp(Payload, frozen=True, kw_only=True):
    kind = "stamp"
    since = 2
    entry: Digest
    # An authority's TimeStampResp for that id, in DER.
    reply: bytes


class Shift(Struct, frozen=True, kw_only=True):
    """One start of an agent's program. The model, tokens and cost are as that program reported them."""

    seconds: Count
    ending: Annotated[str, Meta(max_length=100)]
    model: Annotated[str, Meta(max_length=100)] = ""
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    dollars: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    # The SHA-256 of all that it printed, which stays on the launcher's machine.
    transcript: Digest
    candidates: Annotated[list[Count], Meta(max_length=1000)] = []


class Agent(Payload, frozen=True, kw_only=True):
    """A launcher signs this before an agent's first shift, and again with each shift that has ended."""

    kind = "agent"
    since = 3
    seat: SeatName
    program: Annotated[str, Meta(max_length=100)]
    plans: list[Name] = []
    is_confined: bool
    # Landlock's ABI, if that is what confined it.
    landlock: Count = 0
    # What the user granted it, in words.
    given: Annotated[list[Text], Meta(max_length=64)] = []
    shift: Shift | None = None


KINDS: dict[str, type[Payload]] = {
    payload.kind: payload
    for payload in (
        Charter,
        SeatChange,
        Recover,
        Prereg,
        Withdraw,
        Approve,
        Check,
        Claim,
        Renew,
        Release,
        Stop,
        Retry,
        Selection,
        Unseal,
        Receipt,
        Candidate,
        Conclude,
        Share,
        Finding,
        Ruling,
        Response,
        Request,
        Take,
        Note,
        Sample,
        Replay,
        Round,
        Stamp,
        Agent,
    )
}

P = TypeVar("P", bound=Payload, covariant=True)


class Signed(msgspec.Struct, Generic[P], frozen=True):
    """An entry with its payload decoded."""

    index: int
    id: str
    seat: str
    time: str
    payload: P
