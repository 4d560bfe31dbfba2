"""A plan's runs with all their curves, whether they have ended or are still training."""

from collections import OrderedDict
from threading import Lock

import msgspec

from ...charter.entries.values import Values
from ...charter.results import Results, Row
from ...templates.analysis.bands import Points, points_of
from ...templates.analysis.curves import read_columns
from ..home.live import read_live
from ..home.workspace import Workspace
from ..study.artifacts import Artifacts
from ..study.study import Study

_MOST_REMEMBERED = 5000


class RunCurves(msgspec.Struct, gc=False):
    # Its receipt, or else its latest claim, if it has either.
    entry: int | None
    # Its stage, its axes and its grid point.
    cell: Values
    seed: int
    status: str
    # Only a receipt gives one, so no test score is shown before that.
    score: float | None
    seconds: float | None
    curves: dict[str, Points]


class CurveReader:
    """It remembers the curves of runs that have ended, which never change."""

    def __init__(self, study: Study) -> None:
        self._study, self._artifacts = study, Artifacts(study.folder)
        self._known, self._turn = OrderedDict[str, dict[str, Points]](), Lock()

    def runs(self, results: Results) -> list[RunCurves]:
        with self._turn:
            return list(map(self._run, results.rows))

    def _run(self, row: Row) -> RunCurves:
        cell: Values = {"stage": row.stage.name, **row.cell.axes, **(row.point or {})}
        found = RunCurves(None, cell, row.run.seed, row.status, row.score, None, {})
        if row.receipt:
            said = row.receipt.payload
            seconds, stored = said.costs.get("wall_seconds"), said.artifacts.get("curve")
            found.entry, found.seconds = row.receipt.index, None if seconds is None else float(seconds)
            found.curves = self._stored(stored.digest) if stored else {}
        elif attempts := row.record.attempts:
            found.entry = attempts[-1].claim
            found.status = row.status if attempts[-1].end else "running"
            live = read_live(Workspace(self._study.own_folder, attempts[-1].seat, row.record))
            curves = live.curves if live and live.attempt == len(attempts) else {}
            found.curves = _some(
                {name: points_of(*zip(*own, strict=True)) for name, own in curves.items() if own}
            )
        return found

    def _stored(self, digest: str) -> dict[str, Points]:
        if digest not in self._known:
            if not (columns := read_columns(self._artifacts.read(digest))):
                return {}
            steps = columns.pop("step", [])
            self._known[digest] = _some({name: points_of(steps, own) for name, own in columns.items()})
            if len(self._known) > _MOST_REMEMBERED:
                self._known.popitem(last=False)
        return self._known[digest]


def _some(curves: dict[str, Points]) -> dict[str, Points]:
    return {name: points for name, points in curves.items() if points.size}
