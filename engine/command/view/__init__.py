"""What a command finds on the machine: the pinned tree in the repository's place, its data, and no more."""

from ....charter.plans.plan import Source
from ...job import CommandJob
from ...sandbox import Access, isolate
from .base import CommandView
from .fenced import FencedView
from .linked import OpenView
from .mounted import MountedView

__all__ = ["CommandView", "open_view"]


def open_view(job: CommandJob, source: Source) -> CommandView:
    """Fill the run's folder for one phase. `beside.move_out` clears it again."""
    isolation = isolate(Access(is_read_only=job.contained))
    view = MountedView if isolation.can_mount else FencedView if isolation.can_hide else OpenView
    return view(job, source, isolation)
