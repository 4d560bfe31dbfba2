"""The study that a comparison or a search from flags goes into."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from ...charter.plans.plan import Pins
from ...charter.state.records import PlanRecord
from ...charter.state.state import State
from ...ledger.errors import InputError
from ..home.paths import Home, is_study
from ..running.listener import Listener
from ..seat import Seat

REVISED = "{} began as this, but a revision has made it ask something else, so a new plan is registered"
_FOLDER, _FOUNDER = "comparisons", "researcher"


def open_study(study: str | None, name: str | None, home: Path | None, listener: Listener) -> Seat:
    """Open the study that any other command would use. If there is none, found one, away from the code."""
    own = Home(home)
    if named := own.chosen_study(study):
        folder = Path(named).expanduser().resolve()
    elif not (own.default().study and (folder := Path(own.default().study)).exists()):
        folder = own.private_folder() / _FOLDER
    if not is_study(folder) and (not named or not folder.exists() or not any(folder.iterdir())):
        # Another command may be founding it at this moment.
        with suppress(InputError), Seat.init(folder, name or _FOUNDER, title="Comparisons", home=home):
            listener.notice(f"founded a study in {folder}")
    return Seat(folder, name, home=home, listener=listener)


@contextmanager
def scratch_study(listener: Listener) -> Iterator[Seat]:
    """A dry run's smoke needs a study, which is then thrown away."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_study(f"{scratch}/study", None, Path(scratch, "home"), Listener()) as seat,
    ):
        seat.listener = listener
        yield seat


def asks_the_same(state: State, plan: PlanRecord) -> bool:
    """Say whether it is still the plan that flags wrote, but for a mended reading or another limit."""
    first, now = state.matrix(plan, 1), state.matrix(plan)
    mended = {name: getattr(now.plan, name) for name in ("read", "timeout", "restarts", "keep", "reason")}
    search = first.plan.search and now.plan.search and replace(first.plan.search, runs=now.plan.search.runs)
    return (replace(first.plan, search=search, **mended), *_pinned(first.pins)) == (
        now.plan,
        *_pinned(now.pins),
    )


def _pinned(pins: Pins) -> tuple[object, ...]:
    return [source.digest for source in pins.sources], pins.inputs, pins.data


def latest_named(state: State, stem: str) -> tuple[PlanRecord | None, str, int]:
    """Plans of one question are named STEM, STEM-2 and so on. Give the last, the next name, and how many."""
    records, last, name, earlier = {plan.key: plan for plan in state.plans()}, None, stem, 0
    while name in records:
        last, earlier = records[name], earlier + 1
        name = f"{stem}-{earlier + 1}"
    return last, name, earlier
