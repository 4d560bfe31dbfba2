"""The methods of `Seat` that start and stop a team of agents."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from ...ledger.disk import disk_errors
from .base import SeatBase

if TYPE_CHECKING:
    from ..agents.morning import Morning
    from ..agents.team import Team
    from ..home.runners import Runner
    from . import Seat


class LaunchingMethods(SeatBase):
    @disk_errors()
    def agents(self, plan: str | None, team: Team) -> Morning:
        """Keep a team at work on a search, or with None on requests and audits, and end the night."""
        from ..agents.launcher import Launcher

        return Launcher(cast("Seat", self), plan, team).run()

    @disk_errors()
    def detach_agents(self, plan: str | None, team: Team) -> Runner:
        """Start `agents` in a process that outlives this one."""
        from ..agents.launcher import Launcher

        return Launcher(cast("Seat", self), plan, team).detach()

    @disk_errors()
    def stop_agents(self, plan: str | None = None) -> list[Runner]:
        """End this user's launchers on this machine, with their agents. Runs are only interrupted."""
        from ..home.launches import Launches
        from ..home.runners import end_runners

        launches = Launches(self.home, self.ask(lambda state: state.founding.id))
        return end_runners([launch.process for launch in launches.running(plan)])
