"""A run's phases: it trains, a search's scorer scores it, and in a test stage it meets the test split.

A replay does the same.
"""

from typing import Literal

from msgspec.structs import replace

from ...charter.entries.payloads import Run
from ...charter.entries.values import Number, nearest
from ...charter.plans.matrix import Matrix
from ...charter.search.matrix import SearchMatrix
from ...engine.events import Crashed, Ended, Finished, Interrupted
from ...engine.job import Job, Result, joined

Step = Job | Result | Crashed | Interrupted


class Phases:
    """Start `job`, and tell `after` how it ended, until that gives no further job."""

    def __init__(self, matrix: Matrix, run: Run, job: Job) -> None:
        self.matrix, self._run, self._stage = matrix, run, matrix.stage(run.stage)
        self.job = job
        # The run's result so far, once training has ended.
        self.trained: Result | None = None
        self.test_metrics: dict[str, Number] = {}
        self.phase = job.phase

    @property
    def is_training(self) -> bool:
        return self.trained is None

    def after(self, ended: Ended) -> Step:
        """The next phase, if one is due; or the whole run's result; or why it has none."""
        plan = self.matrix.plan
        if not isinstance(ended, Finished):
            return ended
        result = ended.result
        if self.trained is None:
            self.trained = result
            if plan.score_command:
                # Only the scorer's numbers count.
                status: Literal["timeout", "completed"] = (
                    "timeout" if result.status == "timeout" else "completed"
                )
                self.trained = replace(result, status=status, metrics={}, taken=None)
                return self.trained if status == "timeout" else self._later("score", plan.score_command)
        elif result.status == "timeout":
            return Crashed(f"the {self.phase} step ran out of time")
        elif self.phase == "test":
            self.test_metrics = result.metrics
            return self._joined(self.trained, result)
        else:
            scored = self._joined(self.trained, result)
            # The digest is of the pinned tree before any candidate's changes, so it is given only with none.
            scorer = "" if result.evidence.changes else result.evidence.source
            self.trained = replace(
                scored, metrics=result.metrics, evidence=replace(scored.evidence, scorer=scorer)
            )
        return self._when_validated(self.trained)

    def _when_validated(self, trained: Result) -> Step:
        plan = self.matrix.plan
        if plan.search and trained.status == "completed":
            given = trained.metrics | trained.costs
            if lacking := [it for it in (*plan.search.at_most, *plan.search.at_least) if it not in given]:
                return Crashed(
                    f"it gave no {lacking[0]!r}, which the search limits", nearest(lacking[0], given)
                )
        # The engine's timed-out weights are whole; a killed script's may not be.
        if self._stage.test and trained.status in ("completed", "timeout" if plan.engine else ""):
            return self._later("test", plan.test_command)
        # A test stage is judged on the test step's rows, never on those of training.
        return replace(trained, items=None, taken=None) if self._stage.test else trained

    def _later(self, phase: Literal["score", "test"], command: list[str]) -> Job:
        matrix, self.phase = self.matrix, phase
        job = replace(self.job, phase=phase, command=command, time_limit=matrix.plan.timeout, stop_after=None)
        if isinstance(matrix, SearchMatrix) and matrix.plan.score_command:
            return replace(job, values=matrix.scoring_values(self._run), changes=b"", files={})
        return job

    def _joined(self, trained: Result, later: Result) -> Result:
        phase, diverged = self.phase, later.status == "nonfinite"
        notes = [f"the {phase} step gave no finite score" if diverged else trained.detail]
        if self.matrix.plan.command and later.detail:
            notes.append(f"in the {phase} step, {later.detail}")
        own = ("output", f"{phase}-step")
        return replace(
            trained,
            status="nonfinite" if diverged else trained.status,
            detail="; ".join(filter(None, notes)),
            items=later.items,
            taken=later.taken,
            advice="\n\n".join(filter(None, [trained.advice, later.advice])),
            costs=trained.costs | {f"{phase}_{name}": value for name, value in later.costs.items()},
            evidence=joined(trained.evidence, later.evidence),
            files=trained.files | {role: path for role, path in later.files.items() if role in own},
        )
