"""Gathers what the charter's audit needs, and works out again only the plans that have changed."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ...charter.audit import Audit, Problem, audit, check_plan
from ...charter.entries.values import digest
from ...charter.results import Results, results
from ...ledger.entry import now
from ...ledger.store import mark
from ..study.artifacts import Artifacts, file_digest
from ..study.snapshot import Snapshot
from ..study.study import Study

T = TypeVar("T")
# A file's mark and digest when it was last read.
_Hashed = dict[str, tuple[str, str]]


def files_stamp(folder: Path) -> str:
    """Changes when any file under a folder does: our own code after an upgrade, or a study's templates."""
    files = (
        Path(root, name) for root, _, names in os.walk(folder) if "__pycache__" not in root for name in names
    )
    return digest(sorted(f"{file} {mark(file.lstat())}" for file in files))


class Examiner:
    """One look at a study, inside one reading transaction. `examine` keeps what it has worked out."""

    def __init__(self, study: Study, state: Snapshot, *, afresh: bool) -> None:
        self.study, self.state = study, state
        self._afresh = afresh
        self._results: dict[str, Results] = {}
        self.learnt: list[tuple[str, str, Any]] = []

    def results(self, plan: str) -> Results:
        if plan not in self._results:
            # One plan at a time: a study may hold far more than fits in memory.
            self._results = {plan: results(self.state, plan)}
        return self._results[plan]

    def recall(self, key: str, stamp: str, kind: type[T]) -> T | None:
        return None if self._afresh else self.state.recall(key, stamp, kind)

    def learn(self, key: str, stamp: str, value: object) -> None:
        self.learnt.append((key, stamp, value))

    def digests(self, folder: Path, files: Iterable[Path]) -> dict[str, str]:
        """The SHA-256 of each file, by its path in the folder. Only those that have changed are read."""
        before, hashed = self.recall(folder.name, "", _Hashed) or {}, _Hashed()
        for file in files:
            with suppress(FileNotFoundError, PermissionError):
                name, found = file.relative_to(folder).as_posix(), mark(file.stat())
                known = before.get(name)
                hashed[name] = known if known and known[0] == found else (found, file_digest(file))
        if hashed != before:
            self.learn(folder.name, "", hashed)
        return {name: holds for name, (_, holds) in hashed.items()}

    def audit(self, plans: Iterable[str]) -> Audit:
        checked = {name: self._check(name, self.state.stamp(name)) for name in plans}
        return audit(self.state, checked, self._files(), now())

    def _check(self, plan: str, stamp: str) -> list[Problem]:
        if (problems := self.recall(f"audit {plan}", stamp, list[Problem])) is None:
            self.learn(f"audit {plan}", stamp, problems := check_plan(self.state, self.results(plan)))
        return problems

    def _files(self) -> dict[str, str]:
        hashed = self.digests(self.study.folder / "artifacts", Artifacts(self.study.folder).files())
        # Of two files with one name, an altered one is the one that counts.
        found = ((path.rpartition("/")[2], holds) for path, holds in hashed.items())
        return dict(sorted(found, key=lambda pair: pair[0] != pair[1]))


def examine(study: Study, look: Callable[[Examiner], T], *, afresh: bool = False) -> T:
    def inside(state: Snapshot) -> tuple[Examiner, T]:
        examiner = Examiner(study, state, afresh=afresh)
        return examiner, look(examiner)

    def action() -> T:
        study.look_again()
        examiner, answer = study.read(inside)
        with suppress(OSError):
            for key, stamp, value in examiner.learnt:
                study.memorize(key, stamp, value)
        return answer

    return study.guarded(action)


def audit_study(study: Study, plan: str | None) -> Audit:
    def look(examiner: Examiner) -> Audit:
        plans = [examiner.state.plan(plan)] if plan else examiner.state.plans()
        return examiner.audit(it.key for it in plans)

    return examine(study, look)
