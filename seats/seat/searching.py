"""The methods of `Seat` that take part in a search."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ...ledger.disk import disk_errors
from ...ledger.entry import Entry
from ..inputs.parse import PathLike
from ..study.snapshot import Reference
from .running import RunningMethods
from .signing import SigningMethods

if TYPE_CHECKING:
    from ..running.checkout import CheckedOut
    from ..running.jobs import ExecutorName
    from ..running.proposing import Proposed


class SearchingMethods(RunningMethods, SigningMethods):
    @disk_errors()
    def propose(
        self,
        plan: str,
        idea: str,
        *,
        commit: str | None = None,
        settings: Mapping[str, object] | None = None,
        parent: Reference | None = None,
        run: bool = False,
        folder: PathLike = ".",
        device: str | None = None,
        executor: ExecutorName = "local",
        sbatch: str | None = None,
    ) -> Proposed:
        """Sign a candidate: a commit of the repository around `folder`, by default HEAD, and `settings`.

        It is built on what was last checked out there, or on `parent`. With `run`, it is run until it is
        decided.
        """
        from ..running.proposing import propose, proposed

        self._current()
        index, is_new = propose(
            self._signing(), plan, idea, Path(folder).absolute(), commit, settings or {}, parent
        )
        if run and self.ask(lambda state: state.candidate(plan, index).outcome) == "pending":
            self.listener.notice(f"racing candidate #{index}")
            ran = self.run(
                plan,
                stage="search",
                only={"candidate": index},
                device=device,
                executor=executor,
                sbatch=sbatch,
            )
            if ran.left_because:
                self.listener.notice(ran.left_because)
        return self.ask(lambda state: proposed(self.study, state, index, is_new))

    @disk_errors()
    def checkout(
        self,
        plan: str,
        candidate: Reference | None = None,
        *,
        folder: PathLike = ".",
        branch: str | None = None,
    ) -> CheckedOut:
        """Commit a search's champion, or another candidate, on top of HEAD in `folder`'s working tree.

        With `branch` no file changes, and that branch gets one commit for each promotion.
        """
        from ..running.checkout import check_out, make_branch

        if branch is not None:
            return make_branch(self._current(), plan, candidate, Path(folder).absolute(), branch)
        return check_out(self._current(), plan, candidate, Path(folder).absolute(), self.writer.name)

    def allow(self, *what: str) -> None:
        """Give candidates more than their plan grants, in all that this process runs from now on."""
        from ..running.allowing import allow

        allow(what)

    def conclude(self, plan: str) -> Entry:
        """Close a search to proposals. `run` then decides those that wait, and confirms the champion."""
        self._current().read(lambda state: state.search(plan))
        return self.submit("conclude", {"plan": plan})
