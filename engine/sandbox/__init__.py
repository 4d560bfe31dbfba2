"""An `Access` describes what a process may see, and an `Isolation` starts the process and enforces that."""

import os
import re
import sys
from typing import NamedTuple

from ..errors import SetupError
from . import bubblewrap, landlock
from .access import Access
from .bubblewrap import Bubblewrap, can_overlay
from .isolation import Isolation, NoIsolation
from .landlock import Landlock

__all__ = ["Access", "Isolation", "can_overlay", "choose", "isolate", "obstacle"]


class Choice(NamedTuple):
    isolation: type[Bubblewrap | Landlock | NoIsolation]
    # This says why no stronger one is used. It is "" for bubblewrap.
    reason: str


def choose() -> Choice:
    """Choose the strongest isolation that works here, unless SEAT_SANDBOX asks for a weaker one."""
    asked = os.environ.get("SEAT_SANDBOX", "")
    if not re.fullmatch(r"|off|landlock(-[0-9]{1,3})?", asked):
        raise SetupError("SEAT_SANDBOX is not understood", f"it is {asked!r}, and may be off or landlock")
    if asked == "off":
        return Choice(NoIsolation, "SEAT_SANDBOX is off")
    if sys.platform != "linux":
        return Choice(NoIsolation, "the sandbox is for Linux")
    if not (reason := f"SEAT_SANDBOX is {asked}" if asked else bubblewrap.obstacle()):
        return Choice(Bubblewrap, "")
    if also := landlock.obstacle():
        return Choice(NoIsolation, f"{reason}, and {also}")
    return Choice(Landlock, reason)


def obstacle() -> str:
    """Say why there is no sandbox at all, or give "" if there is one."""
    isolation, reason = choose()
    return "" if isolation.can_hide else reason


def isolate(access: Access) -> Isolation:
    return choose().isolation(access)
