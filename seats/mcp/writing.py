"""The tools that sign entries or run cells."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from ...charter.entries.values import plain
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..running.replay import Declined, Replayed
from ..seat import Seat
from .long_calls import Call, long_call
from .reading import Only, one_of


def writing_tools(seat: Seat) -> list[Callable[..., Any]]:
    return [*_entries(seat), *_running(seat), *_searching(seat), *_checking(seat)]


def _entries(seat: Seat) -> list[Callable[..., Any]]:
    def submit(kind: str, document: dict[str, Any] | None = None, file: str | None = None) -> object:
        """Sign an entry for good, from `document` or from a TOML or JSON `file`. A retry is safe.

        prereg: a plan. receipt: plan, stage, seed, status, cell, metrics. note: text, to.
        request: to (a seat or role), title, detail, about. response: request or finding, text.
        finding: about, severity, title, detail. ruling: finding, decision, reason.
        """
        return _signed(seat.submit(kind, one_of(document, file)))

    def take(request: str) -> object:
        """Take a request to one of your roles, so that no other seat does it. Take it again to renew."""
        return _signed(seat.take(request))

    def approve(plan: str, text: str = "") -> object:
        """Approve another seat's plan as it now stands. Read it first."""
        return _signed(seat.approve(plan, text))

    def revise(plan: str, reason: str, keep: bool = False, file: str | None = None) -> object:
        """Pin the code as it is now, and take the plan from `file` if given.

        With `keep` every finished run stands; without, the stages that changed start again.
        """
        return _signed(seat.revise(plan, reason, keep=keep, document=Path(file).absolute() if file else None))

    def withdraw(plan: str, reason: str) -> object:
        """End a plan for good. It stays in the report with its results."""
        return _signed(seat.withdraw(plan, reason))

    def select(plan: str) -> object:
        """Sign what a plan's selection rule picks from its validation receipts."""
        return seat.select(plan).as_dict()

    def upgrade() -> object:
        """As a steward, move an older study to the latest rules; null if it follows them already."""
        return (entry := seat.upgrade()) and _signed(entry)

    async def close(call: Call) -> object:
        """As a steward, end the study. It takes no more plans or results. Gives a checkpoint to cite."""
        return {"checkpoint": await long_call(seat, call, Seat.close)}

    return [submit, take, approve, revise, withdraw, select, upgrade, close]


def _running(seat: Seat) -> list[Callable[..., Any]]:
    async def run(
        call: Call,
        plan: str,
        stage: str | None = None,
        only: Only | None = None,
        max_cells: int | None = None,
        jobs: int | None = None,
        detach: bool = False,
        executor: Literal["local", "ray", "slurm"] = "local",
        sbatch: str | None = None,
    ) -> object:
        """Claim, run and sign what is left of a plan. Cancelling it stops the cells, at no cost in attempts.

        If it may take over a minute, use `detach`, which returns at once; then `wait` with the plan.
        Under Slurm, `jobs` counts workers, and `sbatch` is like "--partition=gpu --gpus=1 --time=4:00:00".
        """
        start = Seat.detach if detach else Seat.run
        return await long_call(
            seat,
            call,
            lambda own: start(
                own,
                plan,
                stage=stage,
                only=only,
                max_cells=max_cells,
                jobs=jobs,
                executor=executor,
                sbatch=sbatch,
            ),
        )

    async def stop(call: Call, plan: str, reason: str, only: Only | None = None) -> object:
        """End and block a plan's running cells, and without `only` its runners here; or one claim's."""
        return await long_call(seat, call, lambda own: own.stop(plan, reason, only=only))

    async def stop_runners(call: Call, plan: str | None = None) -> object:
        """End detached runners on this machine. Their runs are only interrupted, and `run` resumes them."""
        return await long_call(seat, call, lambda own: own.stop_runners(plan))

    def retry(
        plan: str, reason: str, stage: str | None = None, only: Only | None = None, fresh: bool = False
    ) -> object:
        """Grant new attempts to blocked runs, once the cause is mended. It qualifies the verdict.

        With `fresh` they start from nothing, as when a checkpoint is damaged. Their files are set aside.
        """
        return _indices(seat.retry(plan, reason, stage=stage, only=only, fresh=fresh))

    def fail(plan: str, reason: str, stage: str | None = None, only: Only | None = None) -> object:
        """Sign the failure of blocked runs, for good. It qualifies the verdict."""
        return _indices(seat.fail(plan, reason, stage=stage, only=only))

    def claim(plan: str, stage: str | None = None, only: Only | None = None) -> object:
        """Take the next free run to do it yourself; null if none is free. Then submit its receipt."""
        return seat.claim(plan, stage=stage, only=only)

    def renew(claim: str | None = None) -> object:
        """Extend the lease of one claim, or of all that this seat holds."""
        return _indices(seat.renew(claim))

    def release(reason: str, claim: str | None = None) -> object:
        """Give up one claim, or all. It spends an attempt."""
        return _indices(seat.release(claim, reason))

    return [run, stop, stop_runners, retry, fail, claim, renew, release]


def _searching(seat: Seat) -> list[Callable[..., Any]]:
    async def propose(
        call: Call,
        plan: str,
        idea: str,
        commit: str | None = None,
        settings: dict[str, Any] | None = None,
        run: bool = False,
        folder: str = ".",
    ) -> object:
        """Sign a candidate: a commit (by default HEAD) of the repository in `folder`, and `settings`.

        With `run` it is run until its `outcome` is promoted, dropped or crashed; without, that is pending.
        """
        return await long_call(
            seat,
            call,
            lambda own: own.propose(plan, idea, commit=commit, settings=settings, run=run, folder=folder),
        )

    def checkout(plan: str, candidate: str | None = None, folder: str = ".") -> object:
        """Commit a search's champion, or another candidate, on top of HEAD in `folder`."""
        return seat.checkout(plan, candidate, folder=folder)

    def conclude(plan: str) -> object:
        """Close a search to proposals, for good. Then `run` it, to confirm the champion."""
        return _signed(seat.conclude(plan))

    return [propose, checkout, conclude]


def _checking(seat: Seat) -> list[Callable[..., Any]]:
    async def replay(
        call: Call,
        receipt: str | None = None,
        sample: int | None = None,
        plan: str | None = None,
        run_their_code: bool = False,
        detach: bool = False,
    ) -> object:
        """Run again one `receipt`'s cell, or those of a `sample` of so many, and record whether they agree.

        A command is another seat's code. Without `run_their_code` this only shows it.
        With `detach` it returns at once.
        """
        if (receipt is None) == (sample is None):
            raise InputError("give either `receipt` or `sample`")

        def confirm(commands: str) -> bool:
            if not run_their_code:
                raise Declined(f"read this, then call again with run_their_code = true; it runs {commands}")
            return True

        def work(own: Seat) -> object:
            if detach:
                return own.detach_replay(receipt, sample=sample, plan=plan, confirm=confirm)
            if receipt:
                return _brief(own.replay(receipt, confirm=confirm))
            found = own.replay_sample(sample or 0, plan, confirm=confirm)
            return {"replays": list(map(_brief, found.replays)), "unfinished": found.unfinished}

        return await long_call(seat, call, work)

    async def watch(call: Call) -> object:
        """One round of the watcher: verify, audit, file a finding for each new problem, and mirror."""
        return await long_call(seat, call, lambda own: own.watcher().round())

    async def mirror(call: Call, with_source: bool = False) -> object:
        """Render the reports, commit, and push if there is a remote. `with_source` adds pinned code."""
        return await long_call(seat, call, lambda own: own.mirror(with_source=with_source))

    async def get(call: Call, receipt: str, folder: str | None = None) -> object:
        """Unpack a receipt's files and log, or a candidate's tree, into a new folder."""
        found = await long_call(seat, call, lambda own: own.get(receipt, folder))
        return plain(found) | {"files": found.files[:100], "count": len(found.files)}

    return [replay, watch, mirror, get]


def _signed(entry: Entry) -> object:
    return {"id": entry.id, "index": entry.body.index}


def _indices(entries: Iterable[Entry]) -> list[int]:
    return [entry.body.index for entry in entries]


def _brief(replayed: Replayed) -> object:
    """Without the replay's own entry, which `show` gives."""
    return {name: value for name, value in plain(replayed).items() if name != "replay"}
