"""Replays several receipts, such as those that a sample draws at random."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from ...charter.admission import samples
from ...charter.entries.payloads import Sample
from ...charter.state.records import PlanRecord
from ...charter.state.state import State
from ...ledger.errors import InputError, SeatError
from ..home.runners import Runner, Runners
from ..study.snapshot import Reference, Snapshot
from ..study.study import Study
from ..writing.writer import Writer
from .listener import Cancelled
from .replay import Confirm, Declined, Replayed, prepare, require_auditor

R = TypeVar("R", bound=Reference)


class Sampled(msgspec.Struct):
    replays: list[Replayed] = []
    # Why each of the others could not be run again here. They stay drawn.
    unfinished: dict[str, str] = {}


def draw(writer: Writer, count: int, plan: str | None) -> list[int]:
    """Receipts that earlier samples left unreplayed, and then as many new ones as `count` has room for."""

    def waiting(state: State) -> list[int]:
        return [index for it in _plans(state, plan) for index in samples.awaiting_replay(state, it)]

    def compose(state: State) -> Sample | None:
        more = count - len(waiting(state))
        is_left = more > 0 and any(samples.undrawn(state, it) for it in _plans(state, plan))
        return Sample(count=more, plan=plan) if is_left else None

    writer.compose(compose)
    return _some(writer.study.read(waiting)[:count])


def draw_unrecorded(study: Study, count: int, plan: str | None) -> list[int]:
    """For a reader with no key: by the head's root."""

    def query(state: Snapshot) -> list[int]:
        pool = [index for it in _plans(state, plan) for index in samples.replayable(state, it)]
        return samples.shuffled(pool, state.head.root)[:count]

    return _some(study.read(query))


def replay_each(receipts: Sequence[R], replay: Callable[[R], Replayed]) -> Sampled:
    sampled = Sampled()
    for index in receipts:
        try:
            sampled.replays.append(replay(index))
        except (Cancelled, Declined):
            raise
        except SeatError as error:
            sampled.unfinished[f"#{index}" if isinstance(index, int) else str(index)] = str(error)
    return sampled


def detach(
    writer: Writer,
    receipt: Reference | None,
    count: int | None,
    plan: str | None,
    device: str | None,
    confirm: Confirm,
) -> Runner:
    """The draw is made and the commands are confirmed here, so the runner runs only what was shown."""
    study = writer.study
    require_auditor(writer)
    references: list[Reference] = [*draw(writer, count or 0, plan)] if receipt is None else [receipt]
    indices = [prepare(study, it, confirm)[0].index for it in references]
    arguments = [f"--study={study.folder}", "--yes", *([f"--device={device}"] if device else [])]
    return Runners(study.own_folder).start(
        writer.name, "replay", "", [*arguments, *(f"#{it}" for it in indices)], study.home.folder
    )


def _plans(state: State, plan: str | None) -> list[PlanRecord]:
    return [state.plan(plan)] if plan else state.plans()


def _some(receipts: list[int]) -> list[int]:
    if not receipts:
        raise InputError("no receipt is left to draw; results by hand and failed runs cannot be replayed")
    return receipts
