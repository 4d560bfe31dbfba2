"""A plan's workers under Slurm. Each job runs a plain `seat run`, and ends its log with the JSON answer."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ...charter.entries.values import digest
from ...engine.executors.local.crashes import tail
from ...engine.executors.slurm import Queue, QueuedJob
from ...engine.host.signals import STOP_SIGNALS
from ...ledger import disk
from ...ledger.errors import SeatError, Unavailable
from ..writing.writer import Writer

# For cancelled workers to save their checkpoints and release their claims.
_LEAVING_SECONDS = 60
_ANSWER_BYTES = 1 << 20
# The keys of a failure, of a run and of a smoke.
_ANSWERS = ({"ok", "error", "exit_code"}, {"plan", "receipts", "remaining"}, {"name", "source", "passed"})


class Ending(NamedTuple):
    job: str
    # Slurm's, or "" if it has forgotten the job.
    state: str
    # What `seat run --json` printed; empty if it never did.
    answer: dict[str, Any]
    log: Path

    @property
    def was_signalled(self) -> bool:
        return self.answer.get("exit_code") in [128 + number for number in STOP_SIGNALS]

    def error(self) -> SeatError:
        """With the worker's own words and exit code, if it gave them."""
        if "error" in self.answer:
            said = str(self.answer["error"])
        elif self.log.exists():
            last = tail(self.log, 0).strip().rpartition("\n")[2]
            said = f"it ended as {self.state or 'unknown'}{last and f' ({last})'}"
        else:
            said = (
                "it left no log; SEAT_HOME, the study and Seatledger must be on storage that the nodes share"
            )
        error = SeatError(f"Slurm job {self.job}: {said}; see {self.log}")
        error.exit_code = self.answer.get("exit_code", Unavailable.exit_code)
        return error


class Workers:
    """The jobs' name follows from what they run, so a command finds those that a killed one left."""

    def __init__(self, writer: Writer, plan: str, arguments: Sequence[str], options: Sequence[str]) -> None:
        """`arguments` are for `seat run`, and `options` for sbatch."""
        study = writer.study
        self._folder, self._home = study.own_folder / "slurm", study.home.folder
        self._command = [
            sys.executable,
            "-P",
            "-m",
            "seatledger.seats",
            "run",
            "--json",
            f"--as={writer.name}",
        ]
        self._command += [f"--study={study.folder}", *arguments]
        self._plan, self._options = plan, options
        tag = digest([os.fsencode(it).hex() for it in (str(self._home), *self._command[4:])])
        self._queue = Queue(f"seat-{plan}-{tag[:10]}", self._folder)
        # Those that are queued or running, by id.
        self.active: dict[str, QueuedJob] = {}

    @contextmanager
    def kept(self) -> Iterator[None]:
        """One process at a time keeps them. Any that are left when it ends are cancelled."""
        disk.make_folder(self._folder)
        with ExitStack() as lock:
            try:
                lock.enter_context(
                    disk.locked(self._folder / self._queue.name, os.O_RDWR | os.O_CREAT, wait=False)
                )
            except BlockingIOError:
                raise Unavailable(
                    f"another `seat run` keeps these workers; see `squeue --name={self._queue.name}`"
                ) from None
            self.look()
            try:
                yield
            finally:
                self._cancel_all()

    def submit(self, *arguments: str) -> str:
        variables = {"SEAT_HOME": str(self._home), "PYTHONUNBUFFERED": "1"}
        job = self._queue.submit([*self._command, *arguments, "--", self._plan], self._options, variables)
        self.active[job] = QueuedJob(job, "PENDING", "None", "")
        return job

    def look(self) -> list[Ending]:
        """Ask Slurm. Gives those that have ended since the last look. One that is requeued has not."""
        listed = {it.id: it for it in self._queue.jobs()}
        before, self.active = self.active, {job: it for job, it in listed.items() if not it.is_over}
        return [
            Ending(job, listed[job].state if job in listed else "", _answer(self.log(job)), self.log(job))
            for job in before
            if job not in self.active
        ]

    def log(self, job: str) -> Path:
        return self._queue.log(job)

    @property
    def running(self) -> list[QueuedJob]:
        return [it for it in self.active.values() if not it.is_waiting]

    def cancel_waiting(self) -> None:
        if len(self.active) > len(self.running):
            self._queue.cancel(only_waiting=True)

    def in_words(self) -> str:
        """Such as "2 running (job 7 on gpu1, job 8 on gpu2), 3 queued (Priority), 1 queued (Resources)"."""
        places = [f"job {it.id} on {it.nodes}" for it in self.running]
        reasons = Counter(it.reason for it in self.active.values() if it.is_waiting)
        said = (
            [f"{len(places)} running ({', '.join(places[:4])}{', …' * (len(places) > 4)})"] if places else []
        )
        said += [f"{n} queued{'' if why == 'None' else f' ({why})'}" for why, n in sorted(reasons.items())]
        return ", ".join(said)

    def _cancel_all(self) -> None:
        try:
            # Even if none is known: sbatch may have timed out, and still have submitted one.
            self._queue.cancel()
            deadline, pause = time.monotonic() + _LEAVING_SECONDS, 0.25
            while self.active and time.monotonic() < deadline:
                time.sleep(pause := min(1.5 * pause, 5))
                self.look()
        except Unavailable as error:
            if self.active:
                raise Unavailable(
                    f"the workers were not cancelled ({error}); try `scancel --name={self._queue.name}`"
                ) from None


def _answer(log: Path) -> dict[str, Any]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _ANSWER_BYTES))
        # The log also has progress, the output of cells that crashed, and whatever the site prints.
        for line in reversed(file.read().splitlines()):
            with suppress(msgspec.DecodeError, UnicodeError):
                said = msgspec.json.decode(line, type=dict[str, Any])
                if any(keys <= said.keys() for keys in _ANSWERS):
                    return said
    return {}
