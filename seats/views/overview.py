"""An overview of a study, from stored counts, and the last look, which says what is new in it."""

from collections import Counter

import msgspec

from ...charter.entries.payloads import ROLES, Role, Verdict
from ...charter.state.records import Case
from ...ledger.disk import disk_errors
from ...ledger.entry import now
from ...ledger.errors import IntegrityError
from ..study.snapshot import Snapshot
from ..study.study import Study
from ..writing.writer import Writer
from .status import Status, status


class StudyOverview(msgspec.Struct, frozen=True):
    status: Status
    # What is wrong with the ledger. The rest then describes the entries before the damage.
    damage: str
    # Who is looking, whether they can sign anything here, and in which roles.
    name: str
    may_write: bool
    roles: list[Role]
    cases: list[Case]
    # By plan: how many runs have a result, the entry of its current revision, and its `State.stamp`.
    settled: dict[str, int]
    preregs: dict[str, int]
    stamps: dict[str, str]

    @property
    def kinds(self) -> Counter[str]:
        return sum((Counter(seat.entries) for seat in self.status.seats), Counter[str]())


class LastLook(msgspec.Struct, frozen=True):
    """The study as a seat last saw it. It stays in that user's home, and is no part of the ledger."""

    size: int
    time: str
    kinds: dict[str, int]
    settled: dict[str, int]
    verdict: Verdict | None = None


def overview(writer: Writer) -> StudyOverview:
    def look(state: Snapshot, damage: str = "") -> StudyOverview:
        writes = not damage and not state.charter.closed and writer.may_write(state)
        return StudyOverview(
            status(writer.study, state, None),
            damage,
            writer.name,
            writes,
            [role for role in ROLES if writes and writer.may_write(state, role)],
            state.view.scan(Case),
            {plan.key: sum(plan.settled.values()) for plan in state.plans()},
            {plan.key: plan.revisions[-1].index for plan in state.plans()},
            {plan.key: state.stamp(plan.key) for plan in state.plans()},
        )

    try:
        return writer.study.read(look)
    except IntegrityError as error:
        damage = str(error)
    return writer.study.peek(lambda state: look(state, damage))


def look_at(seen: StudyOverview, verdict: Verdict | None) -> LastLook:
    return LastLook(seen.status.size, now(), dict(seen.kinds), seen.settled, verdict)


def load_last_look(study: Study, seen: StudyOverview) -> LastLook | None:
    with disk_errors():
        return study.home.load(_file(seen), LastLook)


def save_last_look(study: Study, seen: StudyOverview, last_look: LastLook) -> None:
    with disk_errors():
        study.home.save(_file(seen), last_look)


def _file(seen: StudyOverview) -> str:
    return f"studies/{seen.status.study}/looked-{seen.name}.json"
