"""This user's data sets, under the names that they have in one study."""

from collections import defaultdict
from contextlib import closing

from ...charter.state.state import State
from ...ledger.disk import disk_errors
from ...ledger.errors import InputError, SeatError
from ..home.data_names import Scope
from ..home.datasets import Datasets
from ..home.paths import Home
from .study import Study


def datasets_of(study: Study, *, is_chosen: bool = True) -> Datasets:
    def scope(state: State) -> Scope:
        pinned = defaultdict(set)
        for plan in state.plans():
            for name, pin in state.matrix(plan).pins.data.items():
                pinned[name].add(pin.digest)
        return Scope(state.founding.id, study.folder, dict(pinned), is_chosen)

    return Datasets(study.home, study.peek(scope))


@disk_errors()
def datasets_here(home: Home, given: str | None) -> Datasets:
    """The study is found as for any command. Data can also be named before there is one."""
    is_chosen = bool(home.chosen_study(given))
    try:
        folder = home.find_study(given)
    except InputError:
        if given:
            raise
        return Datasets(home)
    try:
        with closing(Study(folder, home)) as study:
            return datasets_of(study, is_chosen=is_chosen)
    except SeatError:
        if is_chosen:
            raise
        return Datasets(home)
