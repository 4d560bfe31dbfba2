"""What a command finds on the machine: the pinned tree in the repository's place, its data, and no more."""

from ....charter.plans.plan import Source
from ...job import CommandJob
from ...sandbox import Access, isolate
from .base import CommandView
from .linked import LinkedView
from .mounted import MountedView

__all__ = ["CommandView", "open_view"]


def open_view(job: CommandJob, source: Source) -> CommandView:
    """Fill the run's folder for one phase. `beside.move_out` clears it again."""
    isolation = isolate(Access(is_read_only=job.contained))
    return (MountedView if isolation.can_mount else LinkedView)(job, source, isolation)
