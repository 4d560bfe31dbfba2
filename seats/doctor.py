"""What this machine can do for a seat, and how to mend what it cannot."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from ..charter.audit.problem import count
from ..charter.state.state import State
from ..engine import sandbox
from ..engine.builtin import extra
from ..engine.host import devices
from ..engine.sandbox import landlock
from ..ledger.disk import disk_errors
from ..ledger.errors import InputError, SeatError
from .home.paths import Home
from .inputs.parse import PathLike
from .seat import Seat

# "limited" works, with less assurance or fewer features. "broken" stops some command.
Health = Literal["ok", "limited", "broken"]
Found = tuple[Health, str]
_EXTRAS = {
    "engine": extra.TRAINER + extra.DIGITS,
    "mcp": ("mcp",),
    "optuna": ("optuna",),
    "ray": ("ray",),
    "s3": ("s3fs",),
}
# Ubuntu sets this from 24.04 on.
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Part(msgspec.Struct):
    name: str
    health: Health
    detail: str


def examine(
    study: PathLike | None = None, name: str | None = None, home: PathLike | None = None
) -> list[Part]:
    """The study is found as for any command. With none, only the machine is examined."""
    own = Home(home)
    parts = [
        _part("git", _git),
        _part("sandbox", _sandbox),
        _part("devices", _devices),
        _part("extras", _extras),
    ]
    parts.append(_part("home", lambda: ("ok", f"{own.private_folder()}, with the index in {own.cache()}")))
    try:
        seat = Seat(study, name, home=home)
    except InputError as error:
        return [*parts, Part("study", "broken" if study else "limited", str(error))]
    with seat:
        return [*parts, *_of_study(seat)]


def _part(name: str, check: Callable[[], Found]) -> Part:
    try:
        with disk_errors():
            return Part(name, *check())
    except SeatError as error:
        return Part(name, "broken", str(error))


def _git() -> Found:
    if not shutil.which("git"):
        return "broken", "git is not on PATH; install it"
    return "ok", subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()


def _sandbox() -> Found:
    isolation, why = sandbox.choose()
    if not isolation.can_hide:
        return "limited", f"{why}, so commands can reach your keys and sealed data. {_sandbox_remedy()}"
    if not isolation.can_mount:
        return "limited", (
            f"{why}, so commands run under Landlock (ABI {landlock.usable_abi()}). It hides keys, sealed "
            f"data and the working tree, but keeps less from a search's candidates. {_sandbox_remedy()}"
        )
    if not sandbox.can_overlay([Path.home()]):
        return "limited", (
            "it works, but a search's commands cannot write to the home folder or to caches. That takes "
            "bubblewrap 0.11, and a file system that allows overlays"
        )
    return "ok", "commands run under bubblewrap"


def _sandbox_remedy() -> str:
    if os.environ.get("SEAT_SANDBOX"):
        return "Unset SEAT_SANDBOX for the strongest sandbox that works here"
    if not (program := shutil.which("bwrap")):
        return "On Linux, install bubblewrap"
    if not (_APPARMOR.is_file() and _APPARMOR.read_text().strip() == "1"):
        return "For bubblewrap, allow user namespaces"
    profile = f'abi <abi/4.0>, profile bwrap "{Path(program).resolve()}" flags=(unconfined) {{ userns, }}'
    return (
        "AppArmor forbids user namespaces here. To allow them to bubblewrap, and so to whoever starts it, "
        f"run: echo {shlex.quote(profile)} | sudo tee /etc/apparmor.d/bwrap && "
        "sudo apparmor_parser -r /etc/apparmor.d/bwrap"
    )


def _devices() -> Found:
    gpus, cores = devices.visible_gpus(), count(devices.usable_cores(), "core")
    usable = devices.usable_by_torch(gpus) if extra.is_installed() else gpus
    if unusable := [it.model for it in gpus if it not in usable]:
        return "limited", (
            f"{cores}; the engine cannot use {', '.join(unusable)}, though scripts may. Install a build of "
            "torch for that GPU and its driver"
        )
    return "ok", ", ".join([cores, *([it.model for it in gpus] or ["no GPU"])])


def _extras() -> Found:
    if missing := ",".join(name for name, modules in _EXTRAS.items() if not extra.is_installed(modules)):
        return (
            "ok",
            f'for those not installed, run `pip install ".[{missing}]"` in the source',
        )
    return "ok", ", ".join(_EXTRAS)


def _of_study(seat: Seat) -> Iterator[Part]:
    yield (ledger := _part("study", lambda: _ledger(seat)))
    if ledger.health != "broken":
        for name, check in (("keys", _keys), ("locks", _locks), ("remote", _remote), ("store", _store)):
            yield _part(name, lambda: check(seat))  # noqa: B023


def _ledger(seat: Seat) -> Found:
    size, order = seat.ask(lambda state: (state.size, state.charter.order))
    found = f"{seat.study.folder}: {size:,} entries in {order} order"
    if order == "local" and seat.ask(seat.study.marker.is_clone):
        return "limited", f"{found}. {seat.ask(seat.study.marker.why_read_only)}"
    return "ok", found


def _keys(seat: Seat) -> Found:
    keyring, members = seat.writer.keyring, [it for it in seat.ask(State.members) if it.revoked is None]
    held = [it for it in members if keyring.holds(it.name)]
    if not held:
        return (
            "limited",
            "you hold no key, so you can only read. Run `seat keygen NAME`, and send it to a steward",
        )
    if stale := [it.name for it in held if keyring.signer(it.name, it.keys[-1]).key != it.keys[-1]]:
        return "broken", f"your key for {stale[0]} is not its current one; have a steward run `seat rotate`"
    found = f"you can sign as {', '.join(it.name for it in held)}"
    if all(it in held for it in members if "steward" in it.roles):
        return "limited", f"{found}. Every steward's key is in this one folder; run `seat spare FILE`"
    return "ok", found


def _locks(seat: Seat) -> Found:
    with seat.study.store.lock.hold(reading=not seat.may_write()):
        return "ok", "the study's lock can be taken"


def _remote(seat: Seat) -> Found:
    from ..ledger.transport import Repository

    repository = Repository(seat.study.folder)
    if not (seat.study.has_git and (remote := repository.remote())):
        return "limited", "there is none, so the study is only on this disk; add one with `git remote add`"
    if not seat.may_write():
        repository.fetch(remote)
        return "ok", f"{remote} can be read"
    repository.rehearse_push(remote)
    # A rehearsal sends nothing, so the remote runs none of its hooks and applies no rule of a branch.
    return "ok", f"{remote} lets you begin a push. Only `seat mirror` can tell if its branch is protected"


def _store(seat: Seat) -> Found:
    from .store.sending import store_of

    if (store := store_of(seat.study)) is None:
        return "ok", "there is none, so weights stay on the machine that made them"
    return "ok", f"{store.address} holds {count(len(store.sizes()), 'file')}"
