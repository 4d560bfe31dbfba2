"""What admitted entries add up to. Admission writes these records, and the index only stores them.

A record refers to entries by index. Records are derived, so they may change between releases; the index
is rebuilt when they do.
"""

import msgspec

from ..entries.payloads import (
    Agent,
    Artifact,
    Cause,
    Charter,
    Decision,
    Device,
    Progress,
    Role,
    Run,
    Severity,
    Status,
    Verdict,
)
from ..entries.rules import VERSIONS, Rules
from ..plans.plan import Plan, Stage


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    # Unique among records of one type, and scanned in sorted order. "" where there is only one.
    key: str


class Drop(msgspec.Struct, frozen=True):
    table: type[Record]
    key: str


Effect = Record | Drop


def ordinal(index: int) -> str:
    """An entry's index as a key that sorts."""
    return f"{index:012}"


class Founding(Record, frozen=True):
    id: str
    time: str
    # Every charter so far, with its index.
    charters: list[tuple[int, Charter]]
    recovers: list[int] = []


class Member(Record, frozen=True):
    """A seat, keyed by its name in lower case."""

    name: str
    roles: list[Role]
    # The last is current.
    keys: list[str]
    admitted_by: str
    admitted: int
    revoked: int | None = None
    # Seats that replaced this one's key on its behalf.
    rekeyed_by: list[str] = []


class SeatActivity(Record, frozen=True):
    """A seat's admitted entries, keyed by its name."""

    kinds: dict[str, int]
    last: int
    time: str


class Refusal(Record, frozen=True):
    """A well-signed entry that broke a rule and has no effect, keyed by ordinal."""

    index: int
    rule: str
    reason: str


class Touch(Record, frozen=True):
    """The last entry that could change a plan's results or checks, other than one about a run.

    It is keyed by plan, or by "" for all plans. It only says when to work those out again.
    """

    index: int


class RunActivity(Record, frozen=True):
    """The last entry about one of a plan's runs, keyed by plan. A plan has one once its runs have begun."""

    index: int


class Revision(msgspec.Struct, frozen=True, array_like=True):
    index: int
    # For each leg (see `Leg`), the revision that last started it. Runs are filed under that one.
    since: dict[str, int]
    # Results on the same test data had been seen when this was registered.
    informed: bool
    # Each seat that has approved it, and the entry.
    approvals: dict[str, int] = {}
    # Runs had begun, but it is a free correction, as `corrections.py` explains. It is then not `informed`.
    corrects: bool = False


class Stamped(Record, frozen=True):
    """A `stamp`, keyed by `ordinal(index)`, and the entry that it is of."""

    index: int
    covered: int


class FirstStamp(Record, frozen=True):
    """The first stamp that covers a prereg, keyed by the ordinal of that prereg."""

    index: int


def cell_key(position: tuple[int, ...]) -> str:
    return ".".join(map(str, position))


class Looked(msgspec.Struct, frozen=True, array_like=True):
    """How far a sequential stage has come."""

    # For each of its comparisons, the seeds of the look that ended it, or else of the one that it waits for.
    seeds: list[int]
    ended: list[bool]
    # By `cell_key`, how many of the first seeds each cell runs.
    needed: dict[str, int]


class PlanRecord(Record, frozen=True):
    revisions: list[Revision]
    # For each leg of the current revision: runs registered and not spared, and runs that have a result.
    total: dict[str, int]
    settled: dict[str, int]
    # The selections in force, by `Leg.family`, and those that were voided or outdated.
    selections: dict[str, int] = {}
    former_selections: list[int] = []
    receipts: int = 0
    # The version of the rules under which it was first registered.
    version: int = 1
    # The entry that ended it.
    withdrawn: int | None = None
    # How many of its first revisions were replaced whole. They have no runs, and bind no later revision.
    drafts: int = 0
    # By the name of each sequential stage.
    looked: dict[str, Looked] = {}

    def spares(self, stage: Stage, run: Run) -> bool:
        """Whether no comparison needs this run of the current revision. It may have a result even so."""
        looked = self.looked.get(stage.name)
        return looked is not None and stage.seeds.index(run.seed) >= looked.needed[cell_key(run.cell)]

    @property
    def rules(self) -> Rules:
        return VERSIONS[self.version]

    def tolerance(self, plan: Plan) -> float | None:
        """The tolerance of one of its revisions. A plan keeps the default that it was registered with."""
        return self.rules.default_tolerance if plan.tolerance is None else plan.tolerance


class Attempt(msgspec.Struct, frozen=True, array_like=True):
    seat: str
    claim: int
    device: Device
    since: str
    # The time of the claim or its last renewal.
    renewed: str
    revision: int
    # The checkpoint that it began with.
    found: str
    # "" while it lives; then the kind of the entry that ended it, or "superseded"; and that entry.
    end: str = ""
    ended: int | None = None
    # As its release gave them. From rules 2, one that is superseded was stopped.
    cause: Cause = ""
    left: str = ""
    started: bool = True
    # The latest that the ledger holds.
    progress: Progress | None = None
    # Its command ended well, and it crashed only because its output gave no score.
    unread: bool = False
    further_devices: tuple[Device, ...] = ()

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.device, *self.further_devices


class Outcome(msgspec.Struct, frozen=True, array_like=True):
    receipt: int
    seat: str
    attempt: int
    status: Status
    tested: bool
    # It closes a run that was out of attempts, and is no attempt's own report.
    by_proxy: bool
    # From rules 2, a failure that is none of those which the plan registered.
    failed_by_hand: bool
    # The ruling that voided it, or the retry that reopened its run.
    voided: int | None = None


class RunRecord(Record, frozen=True):
    run: Run
    attempts: list[Attempt] = []
    outcomes: list[Outcome] = []
    # Attempts made before an upheld finding last reopened the run. They are not held against it.
    forgiven: int = 0
    unseals: list[int] = []
    weights: str = ""
    # Unsealed and then voided: the run has no result and can never get one.
    spent: bool = False
    # Each retry, and the attempts made before the last. These count no longer, but their checkpoint stays.
    retries: list[int] = []
    granted: int = 0
    # Those of the retries after which it starts from nothing.
    fresh_starts: list[int] = []

    @property
    def counted(self) -> Outcome | None:
        """The earliest attempt's result, so that trying again cannot improve on one. A result that met the
        test split comes before all, so that a late receipt cannot hide it."""
        standing = (outcome for outcome in self.outcomes if outcome.voided is None and not self.spent)
        return min(
            standing,
            key=lambda outcome: (not outcome.tested, outcome.attempt, outcome.by_proxy),
            default=None,
        )

    @property
    def first_entry(self) -> int | None:
        """The run's first claim, unseal or receipt. A run that a search has only drawn has none."""
        claims = (attempt.claim for attempt in self.attempts)
        return min([*claims, *self.unseals, *(outcome.receipt for outcome in self.outcomes)], default=None)

    def has_ended(self, before: int) -> bool:
        """Whether, before that entry, it had a result or an attempt that was not merely interrupted."""
        ends = [attempt.ended for attempt in self.attempts if attempt.ended and attempt.cause != "stop"]
        return any(index < before for index in [*ends, *(outcome.receipt for outcome in self.outcomes)])

    def last_trained(self, number: int) -> int:
        """The attempt in which a command last ran, up to this one. Any after it only read its output."""
        while number > 1 and (before := self.attempts[number - 2]).unread:
            if before.left != self.attempts[number - 1].found:
                break
            number -= 1
        return number

    @property
    def settled(self) -> bool:
        return self.counted is not None or self.spent

    @property
    def live(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and not self.attempts[-1].end else None


class Lease(Record, frozen=True):
    """A live claim, under its run's key, so that they can be listed without reading every run."""

    run: Run
    number: int
    attempt: Attempt


class Blocked(Record, frozen=True):
    """An open run with no attempt left, under its run's key."""

    run: Run
    # The release or stop that ended the last.
    index: int


class AgentSeat(Record, frozen=True):
    """A seat that a launcher has run as an agent, keyed by its name."""


class ShiftRecord(Record, frozen=True):
    """An `agent` entry, keyed by one of its plans and its index."""

    index: int
    said: Agent


class Usage(Record, frozen=True):
    """How long a seat has held devices, by signed times, keyed by its name."""

    seconds: float


class Gate(Record, frozen=True):
    """The latest X0 outcome, keyed by source digest."""

    index: int
    passed: bool


class DeviceCheck(msgspec.Struct, frozen=True, array_like=True):
    index: int
    seat: str
    revision: int
    passed: bool


class DeviceChecks(Record, frozen=True):
    """Each comparison of one accelerator with the CPU, keyed by plan and the device's digest."""

    device: Device
    checks: list[DeviceCheck] = []


class Seal(Record, frozen=True):
    """A test set that has been opened, keyed by its digest: how many runs of each plan did so."""

    plans: dict[str, int]


class Stored(Record, frozen=True):
    """An artifact that a receipt names, keyed by digest and plan."""

    artifact: Artifact
    plan: str
    receipt: int


class Case(Record, frozen=True):
    """A finding and what became of it, keyed by ordinal."""

    index: int
    id: str
    seat: str
    severity: Severity
    title: str
    check: str
    about: list[int]
    # The authors of those entries: they owe the answer, and may not rule.
    authors: list[str]
    # Empty if it concerns the whole study.
    plans: list[str]
    responses: list[int] = []
    answered: list[str] = []
    decision: Decision | None = None
    ruling: int | None = None

    def concerns(self, plan: str) -> bool:
        return not self.plans or plan in self.plans

    @property
    def owing(self) -> list[str]:
        return [] if self.decision else [name for name in self.authors if name not in self.answered]


class Hold(Record, frozen=True):
    """An open blocking finding, keyed by ordinal, so that a claim need not read every finding."""

    index: int
    plans: list[str]


class OpenRequest(Record, frozen=True):
    """A request that has no response yet, keyed by ordinal."""

    index: int
    seat: str
    time: str
    # A seat or a role.
    to: str
    title: str
    about: list[int]
    # The seat that last took it, and when.
    taker: str = ""
    taken: str = ""


class Drawn(Record, frozen=True):
    """A receipt that a sample has drawn, keyed by plan and ordinal."""

    receipt: int


class Filed(Record, frozen=True):
    """A finding, under two digests: of its seat and payload, and of its check and entries."""

    index: int


class ReplayRecord(Record, frozen=True):
    """A replay and the receipt that it ran again, keyed by plan and ordinal."""

    index: int
    receipt: int


class Mailbox(Record, frozen=True):
    """The latest notes and responses to one seat, keyed by its name in lower case, or to all, under ""."""

    notes: list[int]


class Cadence(Record, frozen=True):
    """The latest round."""

    index: int
    time: str
    rounds: int
    missed: int
    # Entries of each kind up to then.
    kinds: dict[str, int]


class RoundDay(Record, frozen=True):
    """A day on which rounds were signed, keyed by its date."""

    rounds: int

    def round_key(self, number: int) -> str:
        return f"{self.key}/{ordinal(number)}"


class RoundRecord(Record, frozen=True):
    """The study as one round saw it, keyed by its day's `round_key`, counting from 0."""

    index: int
    seat: str
    time: str
    verdict: Verdict
    # Rounds missed just before this one.
    missed: int
    new: dict[str, int]
    # Each open finding's index, with the seats that owed it an answer.
    open: list[tuple[int, list[str]]]
    seats: dict[str, dict[str, int]]
    # Requests that had gone unanswered for a whole cadence.
    unanswered: list[OpenRequest] = []
