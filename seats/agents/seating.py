"""Gives each agent a seat and a folder, and the same ones when the same command is given again."""

import itertools
import os
import re
from contextlib import ExitStack
from pathlib import Path

from ...ledger import disk
from ..home.launches import AgentRole
from ..seat import Seat
from .presets import Program


def take_seat(seat: Seat, folder: Path, program: Program, role: AgentRole, held: ExitStack) -> str:
    """Give the first name that is an agent's, or nobody's, and that no running launcher holds."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", Path(program.name).stem).strip("-").lower()[:40] or "agent"
    for number in itertools.count(1):
        name = f"{stem}-{'auditor-' * (role == 'auditor')}{number}"
        member = seat.ask(lambda state: state.member(name))  # noqa: B023
        # A person's seat may have such a name, but it has no folder here.
        is_own = member and member.revoked is None and member.roles == [role] and (folder / name).is_dir()
        if member and not is_own:
            continue
        (folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            held.enter_context(disk.locked(folder / name / "lock", os.O_RDWR | os.O_CREAT, wait=False))
        except BlockingIOError:
            continue
        if not member:
            seat.admit(name, role)
        return name
    raise AssertionError("there is always another name")
