"""An `Access` describes what a process may see, and an `Isolation` starts the process and enforces that."""

from .access import Access
from .bubblewrap import Bubblewrap, can_overlay, obstacle
from .isolation import Isolation, NoIsolation

__all__ = ["Access", "Isolation", "can_overlay", "isolate", "obstacle"]


def isolate(access: Access) -> Isolation:
    """Choose the strongest isolation that works on this machine."""
    return NoIsolation(access) if obstacle() else Bubblewrap(access)
