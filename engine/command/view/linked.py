"""Where nothing can be mounted, a command starts in the copy itself, and what it is lent is linked there."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ....charter.plans.plan import Source
from ...host.environment import Software
from ...job import CommandJob
from ...sandbox import Isolation
from ..code import other_trees, working_tree
from .base import CommandView
from .stand_ins import StandIn


class LinkedView(CommandView):
    def import_path(self, software: Software, variables: Mapping[str, str]) -> dict[str, str]:
        folders = [Path(name).resolve() for name in self._import_folders(software)]
        copied = [
            self.copy / folder.relative_to(root)
            for folder in folders
            for root in self.working_trees
            if folder.is_relative_to(root)
        ]
        pinned = [str(path) for path in copied if path.is_dir() and path.resolve().is_relative_to(self.copy)]
        paths = filter(None, [*pinned, variables.get("PYTHONPATH")])
        return {"PYTHONPATH": os.pathsep.join(paths)} if pinned else {}

    def _import_folders(self, software: Software) -> Iterator[str]:
        yield from software.python.folders if software.python else ()

    def _lend_environments(self) -> Iterator[Path]:
        for root in self.working_trees[:1]:
            for inner in self._environments_in(root):
                self._lend(root / inner, inner)
                yield root / inner

    def _fill(self, stand_in: StandIn) -> None:
        stand_in.link_files(stand_in.data)

    def _data_path(self, given: Path) -> Path:
        stand_in = self._stand_ins.get(given.resolve())
        return stand_in.folder if stand_in else given.absolute()


class OpenView(LinkedView):
    """With no sandbox the working trees are within reach, so this watches whether they are as pinned."""

    def __init__(self, job: CommandJob, source: Source, isolation: Isolation) -> None:
        super().__init__(job, source, isolation)
        own, others = self._own_trees, self._other_trees
        self._within_reach = [*own, *(other_trees.mentioned(own[0], source.commit, others) if others else ())]
        self._times = self._change_times()

    def may_have_run_other_code(self) -> bool:
        return self._times is None or self._times != self._change_times()

    def _change_times(self) -> list[list[int | None]] | None:
        if any(working_tree.differs(root, self._source) for root in self._within_reach):
            return None
        return [working_tree.change_times(root, self.files) for root in self._within_reach]

    def _places_of_copy(self, working_trees: list[Path]) -> list[Path]:
        return [self.copy]

    def _outside(self, path: Path) -> Path:
        return path
