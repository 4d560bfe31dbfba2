"""The training loop: steps, validations, the time limit and checkpoints."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from ...charter.entries.payloads import Status
from ..host.clock import Waiting
from ..host.signals import noting_stops
from ..job import EngineJob, OnStep
from . import tensors
from .endpoint import Endpoint
from .evaluate import Evaluation, evaluate
from .feeds import Batch
from .hardware import forget_peak_memory, peak_memory
from .step import Stepper

CHECKPOINT_SECONDS = 60.0


class Journal(msgspec.Struct, kw_only=True):
    """What a run has measured so far, over all its attempts."""

    # Says which run a checkpoint is of.
    identity: str
    threads: int
    initial_weights: str = ""
    wall_seconds: float = 0.0
    # In those same steps: processor time, and time without a core where the kernel counts it.
    cpu_seconds: float = 0.0
    waited_seconds: float | None = None
    warmup_seconds: float = 0.0
    peak_allocated_bytes: int = 0
    peak_reserved_bytes: int = 0
    validations: dict[int, Evaluation] = {}
    first_nonfinite_step: int | None = None


class Training:
    """`now` gives the seconds spent running, so a pause is charged to nobody."""

    def __init__(
        self,
        job: EngineJob,
        stepper: Stepper,
        endpoint: Endpoint,
        journal: Journal,
        checkpoint: Path,
        now: Callable[[], float],
    ) -> None:
        self.job, self.stepper, self.journal, self.checkpoint = job, stepper, journal, checkpoint
        self.course, self.endpoint, self.now = stepper.feed.course, endpoint, now
        # Since the first of the timed steps that have followed one another. It is too slow to read in each.
        self.waiting: Waiting | None = None
        self.stop_signals: list[int] = []

    @property
    def done(self) -> int:
        return self.stepper.rule.steps

    def run(self, progress: OnStep) -> Status:
        """Trains until the run ends. Told to stop, it leaves a checkpoint and exits."""
        journal, warm_until = self.journal, self.done + self.stepper.warm_steps
        due = self.now() + CHECKPOINT_SECONDS
        with noting_stops() as self.stop_signals:
            while journal.first_nonfinite_step is None:
                self.report(progress)
                is_late = self.is_late()
                if (is_late or self.done in self.course.validations) and self.done not in journal.validations:
                    self.validate(progress)
                if journal.first_nonfinite_step is not None or is_late or self.done == self.course.steps:
                    break
                self.exit_if_stopped()
                if self.now() >= due:
                    self.save()
                    due = self.now() + CHECKPOINT_SECONDS
                self.train(is_warm_up=self.done < warm_until)
            # A stop may yet come between here and the seat's taking the result.
            self.save()
        if self.stop_signals:
            raise SystemExit(128 + self.stop_signals[0])
        # A dead unit can hide a nonfinite weight from the loss.
        if journal.first_nonfinite_step is None and not tensors.are_finite(
            self.stepper.rule.network.state_dict()
        ):
            journal.first_nonfinite_step = self.done
        if journal.first_nonfinite_step is not None:
            return "nonfinite"
        return "timeout" if self.is_late() else "completed"

    def report(self, progress: OnStep) -> None:
        latest = next(reversed(self.journal.validations.values()), None)
        progress(self.done, self.course.steps, dict(latest.metrics) if latest else {})

    def is_late(self) -> bool:
        if self.job.stop_after is not None:
            return self.done >= self.job.stop_after
        return self.job.time_limit is not None and self.journal.wall_seconds > self.job.time_limit

    def train(self, *, is_warm_up: bool) -> None:
        """Steps up to the next one at which the host has something to do."""
        start = self.done
        periods = (1 if is_warm_up else self.stepper.stride, self.course.epoch_steps)
        ends = [start - start % period + period for period in periods]
        ends.append(next(step for step in self.course.validations if step > start))
        if not is_warm_up and self.waiting is None:
            self.waiting = Waiting()
        began, used = self.now(), time.process_time()
        losses = self.stepper.advance(min(*ends, self.job.stop_after or self.course.steps) - start)
        seconds = self.now() - began
        if is_warm_up:
            self.journal.warmup_seconds += seconds
        else:
            self.journal.wall_seconds += seconds
            self.journal.cpu_seconds += time.process_time() - used
        self.note_memory()
        bad = (step for step, loss in enumerate(losses, start + 1) if not math.isfinite(loss))
        self.journal.first_nonfinite_step = next(bad, None)

    def validate(self, progress: OnStep) -> None:
        def batches() -> Iterator[Batch]:
            for batch in self.stepper.feed.validation():
                self.exit_if_stopped()
                self.report(progress)  # a sign of life
                yield batch

        self.note_waiting()
        found = evaluate(self.stepper.rule, batches(), self.stepper.precision, self.now)
        forget_peak_memory(self.stepper.feed.device)
        self.journal.validations[self.done] = found
        self.endpoint.consider(self.journal.validations)
        if not math.isfinite(found.metrics["nll"]):
            self.journal.first_nonfinite_step = self.done

    def note_waiting(self) -> None:
        if self.waiting and (seconds := self.waiting.longest()) is not None:
            self.journal.waited_seconds = (self.journal.waited_seconds or 0.0) + seconds
        self.waiting = None

    def note_memory(self) -> None:
        allocated, reserved = peak_memory(self.stepper.feed.device)
        self.journal.peak_allocated_bytes = max(self.journal.peak_allocated_bytes, allocated)
        self.journal.peak_reserved_bytes = max(self.journal.peak_reserved_bytes, reserved)

    def save(self) -> None:
        self.note_waiting()
        tensors.write(self.checkpoint, self.stepper.state_dict() | self.endpoint.state_dict(), self.journal)

    def exit_if_stopped(self) -> None:
        if self.stop_signals:
            self.save()
            raise SystemExit(128 + self.stop_signals[0])
