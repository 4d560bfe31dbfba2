"""What the screen knows at present. The app writes it, and every region reads it."""

from collections import Counter
from dataclasses import dataclass, field

from ...charter.audit import Audit
from ...charter.state.records import Case
from ..views.overview import LastLook, StudyOverview, look_at


@dataclass
class ScreenState:
    overview: StudyOverview
    # Entries from its size on are new. At a first look, it is the study as the screen found it.
    last_look: LastLook
    first_look: bool
    # None until the first audit is in, and while the ledger is damaged.
    audit: Audit | None = None
    # Entries that the audit rejects, or that an open finding is about.
    flagged: set[int] = field(default_factory=set)
    # The plan and stage that the matrix and the Pareto view share; "" leaves the choice to them.
    plan: str = ""
    stage: str = ""

    def update(self, overview: StudyOverview, audit: Audit | None) -> None:
        self.overview, self.audit = overview, None if overview.damage else audit
        problems = self.audit.problems if self.audit else []
        self.flagged = {index for it in problems if it.level == "rejected" for index in it.entries}
        self.flagged.update(index for case in overview.cases if not case.decision for index in case.about)

    def mark_seen(self) -> None:
        """What lies beyond damage has not been seen, and what was seen before it stays seen."""
        if self.overview.status.size >= self.last_look.size or not self.overview.damage:
            verdict = self.audit.verdict if self.audit else self.last_look.verdict
            self.last_look, self.first_look = look_at(self.overview, verdict), False

    def is_new(self, *entries: int | None) -> bool:
        return any(index is not None and index >= self.last_look.size for index in entries)

    def has_news(self, case: Case) -> bool:
        return self.is_new(case.index, case.ruling, *case.responses)

    def case_at(self, index: int) -> Case | None:
        """The finding that this entry is, or else an open one about it."""
        cases = self.overview.cases
        own = (it for it in cases if it.index == index)
        return next(own, None) or next((it for it in cases if index in it.about and not it.decision), None)

    @property
    def new_entries(self) -> int:
        return max(0, self.overview.status.size - self.last_look.size)

    @property
    def new_kinds(self) -> Counter[str]:
        return self.overview.kinds - Counter(self.last_look.kinds)

    def new_results(self, plan: str) -> int:
        return max(0, self.overview.settled[plan] - self.last_look.settled.get(plan, 0))


@dataclass
class Activity:
    """What goes on behind the screen."""

    # None until the watcher has said.
    seconds_to_round: float | None = None
    in_round: bool = False
    # The time of the last round made here. It is in no ledger if this seat cannot sign.
    last_round: str = ""
    ended: bool = False
    replaying: int | None = None
    # What last went wrong in reading, auditing or a round, by which of these; and whether it was integrity.
    faults: dict[str, tuple[str, bool]] = field(default_factory=dict)
