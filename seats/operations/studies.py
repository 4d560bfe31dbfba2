"""Operations on studies and their seats."""

import os
import shlex
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from ...charter.entries.payloads import ROLES
from ...ledger.errors import InputError
from .caller import Caller
from .common import acknowledged, recorded, signed, tell_what_strangers_lack
from .definition import Answer, Param, operation

if TYPE_CHECKING:
    from ..seat import Seat

_CHOOSES_STUDY = "a server is given its study and its seat when it starts"
_MANAGES_KEYS = "keys, and who holds them, are for a person to manage"

FolderArgument = Annotated[str, Param(metavar="DIR", is_path=True)]
KeyOption = Annotated[
    str | None,
    Param("The public key that `seat keygen` printed, or a file that holds it. With none, one is made here."),
]


def _about(seat: "Seat") -> dict[str, str]:
    study_id = seat.ask(lambda state: state.founding.id)
    return {"id": study_id, "study": study_id, "path": str(seat.folder), "seat": seat.writer.name}


def _other_default(seat: "Seat") -> list[str]:
    """Unless the user is told, the next plan is signed into a study that they had finished with."""
    if (default := seat.home.default().study) in ("", str(seat.folder)):
        return []
    use = shlex.join(["seat", "use", str(seat.folder)])
    return [f"commands outside this folder still go to your default study, {default}; to change that: {use}"]


def _key(key: str | None) -> str | None:
    from ..inputs.parse import read_text

    return read_text(key) if key and not key.startswith("ssh-") and os.path.isfile(key) else key  # noqa: PTH113


@operation(
    "init study --as ada",
    "init study --as ada --remote git@example.org:lab/study.git",
    why_no_tool=_CHOOSES_STUDY,
)
def init(
    caller: Caller,
    folder: FolderArgument,
    *,
    remote: Annotated[str | None, Param("An empty git repository to push to.", "URL")] = None,
    order: Annotated[
        Literal["local", "remote"] | None,
        Param(
            "What orders entries. With --remote, the remote does, so clones can write; `local` only mirrors."
        ),
    ] = None,
    title: Annotated[str, Param("What heads the study's report. A later charter can change it.")] = "",
) -> Answer:
    """Found a study, in which you hold all three roles."""
    from ..seat import Seat

    if not (name := caller.name or os.environ.get("SEAT_NAME")):
        raise InputError("say who founds the study, with --as NAME")
    seat = caller.keep(Seat.init(folder, name, remote=remote, order=order, title=title, home=caller.home))
    about = _about(seat)
    lines = [
        f"founded study {about['id'][:12]} in {about['path']}, as {name}",
        f"your key is in {seat.home.folder / 'keys'}, and without it nobody can steward this study",
        "back that folder up, or run `seat spare FILE` and put the file away",
        *_other_default(seat),
        "next: seat new script > plan.toml",
    ]
    return Answer(about, lines)


@operation("clone git@example.org:lab/study.git study --as bob", why_no_tool=_CHOOSES_STUDY)
def clone(caller: Caller, url: str, folder: FolderArgument) -> Answer:
    """Clone a study, and verify it."""
    from ..seat import Seat

    seat = caller.keep(Seat.clone(url, folder, caller.name, home=caller.home))
    about = _about(seat)
    lines = [f"cloned and verified study {about['id'][:12]} in {about['path']}", *_other_default(seat)]
    if seat.ask(lambda state: state.charter.order) == "local":
        lines.append(seat.ask(seat.study.marker.why_read_only))
    return Answer(about, lines)


@operation("use study --as bob", why_no_tool=_CHOOSES_STUDY)
def use(caller: Caller, folder: FolderArgument) -> Answer:
    """Remember a default study and seat."""
    caller.study = folder
    caller.seat.use()
    about = _about(caller.seat)
    return Answer(about, [f"using {about['path']}" + (f" as {about['seat']}" if about["seat"] else "")])


@operation("keygen bob", why_no_tool=_MANAGES_KEYS)
def keygen(caller: Caller, name: str) -> Answer:
    """Make a key, and print its public half for a steward."""
    from ..home.keyring import Keyring
    from ..home.paths import Home

    signer = Keyring(Home(caller.home)).generate(name)
    return Answer({"name": name, "key": signer.key}, [signer.key])


@operation(
    "admit bob --role researcher --key 'ssh-ed25519 AAAA…'",
    "admit eve --role auditor",
    why_no_tool=_MANAGES_KEYS,
)
def admit(
    caller: Caller,
    name: str,
    *,
    role: Annotated[list[str], Param(f"{', '.join(ROLES)}; may repeat.", "ROLE")],
    key: KeyOption = None,
) -> Answer:
    """Give someone a seat."""
    roles: Any = [word for listed in role for word in listed.split(",")]
    return signed(caller.seat.admit(name, roles, _key(key)), f"admitted {name}")


@operation("revoke bob --reason 'left the lab'", why_no_tool=_MANAGES_KEYS)
def revoke(caller: Caller, name: str, *, reason: Annotated[str, Param("Why.")] = "") -> Answer:
    """End a seat. Its entries stay valid."""
    return signed(caller.seat.revoke(name, reason), f"revoked {name}")


@operation("rotate", "rotate bob --key 'ssh-ed25519 AAAA…'", why_no_tool=_MANAGES_KEYS)
def rotate(caller: Caller, name: str | None = None, *, key: KeyOption = None) -> Answer:
    """Replace your key or, as a steward, another seat's."""
    return signed(caller.seat.rotate(name, _key(key)), "rotated the key")


@operation(
    "spare /media/stick/spare.key", "spare /media/stick/spare.key --use --as ada", why_no_tool=_MANAGES_KEYS
)
def spare(
    caller: Caller,
    file: Annotated[str, Param(is_path=True)],
    *,
    use: Annotated[bool, Param("Your key is lost: use the spare to give your seat a new one.")] = False,
) -> Answer:
    """Make a spare steward's key, to put away.

    Whoever has the file is a steward of this study.
    """
    done = "you have a new key" if use else f"wrote {file}, which belongs on another machine or a stick"
    return signed(caller.seat.spare(file, use=use), done)


@operation("charter > charter.toml", "submit charter charter.toml", effect="reads")
def charter(caller: Caller) -> Answer:
    """Print the charter as TOML, to edit and submit."""
    import tomli_w

    current = caller.seat.charter()
    return Answer(current, tomli_w.dumps(msgspec.to_builtins(current)).splitlines())


@operation("upgrade", for_agents="It gives null if the study follows them already.")
def upgrade(caller: Caller) -> Answer:
    """Move an older study to the latest rules.

    For a steward. Results and verdicts stand. Older installs then stop, and say that they need an upgrade.
    """
    entry, rules = caller.seat.upgrade(), caller.seat.charter().rules
    if entry is None:
        return Answer({"rules": rules}, [f"the study follows rules {rules} already"], brief=lambda: None)
    return Answer(
        {"rules": rules} | acknowledged(entry), [f"the study now follows rules {rules}: {recorded(entry)}"]
    )


@operation("close > checkpoint.txt", for_agents="For a steward. The study takes no more plans or results.")
def close(caller: Caller) -> Answer:
    """End the study, and print a checkpoint to cite.

    It is refused while a cell is running, since that checkpoint would lack its result.
    """
    checkpoint = caller.seat.close()
    tell_what_strangers_lack(caller)
    caller.listener.notice("the study is closed; cite this checkpoint, and keep a copy of it elsewhere")
    return Answer({"checkpoint": checkpoint}, checkpoint.splitlines())
