"""A run's phases: it trains, a search's scorer scores it, and in a test stage it meets the test split.

A replay does the same.
"""

from msgspec.structs import replace

from ...charter.entries.payloads import Run
from ...charter.entries.values import Number, nearest
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan
from ...charter.search.withholding import WHY_WITHHELD, WITHHELD
from ...engine.events import Crashed, Ended, Finished, Interrupted
from ...engine.job import REPORTABLE_COSTS, Job, Phase, Result, joined

Step = Job | Result | Crashed | Interrupted


def phase_order(plan: Plan, *, tests: bool) -> list[Phase]:
    """List the phases of a run, a replay or a smoke. `tests` says whether it meets the test split."""
    is_due: dict[Phase, bool] = {"train": True, "score": bool(plan.score_command), "test": tests}
    return [phase for phase in is_due if is_due[phase]]


def _without_output(ended: Ended) -> Ended:
    """Advice quotes what a step printed or wrote, as the detail of a crash does."""
    if isinstance(ended, Finished):
        return Finished(replace(ended.result, advice=""))
    return replace(ended, local_detail=ended.local_detail and WHY_WITHHELD)


class Phases:
    """Start `job`, and tell `after` how it ended, until that gives no further job."""

    def __init__(self, matrix: Matrix, run: Run, job: Job) -> None:
        self.matrix, self._run, self.job = matrix, run, job
        self.phase, *self._due = phase_order(matrix.plan, tests=matrix.stage(run.stage).test)
        # This is the run's result so far, once training has ended.
        self.trained: Result | None = None
        self.test_metrics: dict[str, Number] = {}

    @property
    def is_training(self) -> bool:
        return self.trained is None

    def after(self, ended: Ended) -> Step:
        """Give the next phase's job if one is due, or the whole run's result, or why it has none."""
        if self.phase != "train" and self.matrix.plan.withholds_output:
            ended = _without_output(ended)
        if not isinstance(ended, Finished):
            return ended
        result = ended.result
        if self.trained is None:
            self.trained = result
            if "score" in self._due:
                # Only the scorer's numbers count.
                status = "timeout" if result.status == "timeout" else "completed"
                self.trained = replace(result, status=status, metrics={}, taken=None)
                return self.trained if status == "timeout" else self._next_job()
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
            for name in (*plan.search.at_most, *plan.search.at_least):
                if name not in given:
                    return Crashed(f"it gave no {name!r}, which the search limits", nearest(name, given))
        if not self._due:
            return trained
        if trained.status in plan.whole_statuses:
            return self._next_job()
        # A test stage is judged on the test step's rows, never on those of training.
        return replace(trained, items=None, taken=None)

    def _next_job(self) -> Job:
        matrix, self.phase = self.matrix, self._due.pop(0)
        job = replace(self.job.in_phase(self.phase, matrix.plan), time_limit=matrix.plan.timeout)
        if matrix.plan.score_command:
            return replace(job, values=matrix.scoring_values(self._run), changes=b"", files={})
        return job

    def _joined(self, trained: Result, later: Result) -> Result:
        phase, diverged = self.phase, later.status == "nonfinite"
        notes = [f"the {phase} step gave no finite score" if diverged else trained.detail]
        if self.matrix.plan.command and later.detail:
            notes.append(f"in the {phase} step, {later.detail}")
        own = ("output", WITHHELD, f"{phase}-step")
        # Training's measured time must not hide a number that this step reports under the same name.
        hiding = later.metrics.keys() & REPORTABLE_COSTS
        costs = {name: value for name, value in trained.costs.items() if name not in hiding}
        return replace(
            trained,
            status="nonfinite" if diverged else trained.status,
            detail="; ".join(filter(None, notes)),
            items=later.items,
            taken=later.taken,
            advice="\n\n".join(filter(None, [trained.advice, later.advice])),
            costs=costs | {f"{phase}_{name}": value for name, value in later.costs.items()},
            evidence=joined(trained.evidence, later.evidence),
            files=trained.files | {role: path for role, path in later.files.items() if role in own},
        )
