"""Commands about studies and their seats."""

import os
from typing import Any

import click
import msgspec

from ...charter.entries.payloads import ROLES
from ...ledger.errors import InputError
from ..home.keyring import Keyring
from ..home.paths import Home
from ..seat import Seat
from .common import answer, command, given, open_seat, receipt_of, recorded, warn

_KEY_HELP = "The public key that `seat keygen` printed, or a file that holds it. With none, one is made here."


def _about(seat: Seat) -> dict[str, str]:
    study_id = seat.ask(lambda state: state.founding.id)
    return {"id": study_id, "study": study_id, "path": str(seat.study.folder), "seat": seat.writer.name}


def _key(key: str | None) -> str | None:
    from ..inputs.parse import read_text

    return read_text(key) if key and not key.startswith("ssh-") and os.path.isfile(key) else key  # noqa: PTH113


@command("init study --as ada", "init study --as ada --remote git@example.org:lab/study.git")
@click.argument("folder", metavar="DIR", type=click.Path())
@click.option("--remote", metavar="URL", help="An empty git repository to push to.")
@click.option(
    "--order",
    type=click.Choice(["local", "remote"], case_sensitive=False),
    help="What orders entries. With --remote, the remote does, so clones can write; `local` only mirrors.",
)
@click.option("--title", default="", help="What heads the study's report. A later charter can change it.")
def init(folder: str, remote: str | None, order: Any, title: str) -> None:
    """Found a study, in which you hold all three roles."""
    if not (name := given("name") or os.environ.get("SEAT_NAME")):
        raise InputError("say who founds the study, with --as NAME")
    with Seat.init(folder, name, remote=remote, order=order, title=title) as seat:
        about = _about(seat)
        answer(
            about,
            f"founded study {about['id'][:12]} in {about['path']}, as {name}",
            f"your key is in {seat.home.folder / 'keys'}, and without it nobody can steward this study",
            "back that folder up, or run `seat spare FILE` and put the file away",
            "next: seat new script > plan.toml",
        )


@command("clone git@example.org:lab/study.git study --as bob")
@click.argument("url")
@click.argument("folder", metavar="DIR", type=click.Path())
def clone(url: str, folder: str) -> None:
    """Clone a study, and verify it."""
    with Seat.clone(url, folder, given("name")) as seat:
        about = _about(seat)
        said = [f"cloned and verified study {about['id'][:12]} in {about['path']}"]
        if seat.ask(lambda state: state.charter.order) == "local":
            said.append(seat.ask(seat.study.marker.why_read_only))
        answer(about, *said)


@command("use study --as bob")
@click.argument("folder", metavar="DIR", type=click.Path())
def use(folder: str) -> None:
    """Remember a default study and seat."""
    with Seat(folder, given("name")) as seat:
        seat.use()
        about = _about(seat)
        answer(about, f"using {about['path']}" + (f" as {about['seat']}" if about["seat"] else ""))


@command("keygen bob")
@click.argument("seat_name", metavar="NAME")
def keygen(seat_name: str) -> None:
    """Make a key, and print its public half for a steward."""
    signer = Keyring(Home()).generate(seat_name)
    answer({"name": seat_name, "key": signer.key}, signer.key)


@command("admit bob --role researcher --key 'ssh-ed25519 AAAA…'", "admit eve --role auditor")
@click.argument("seat_name", metavar="NAME")
@click.option(
    "--role", "roles", multiple=True, required=True, metavar="ROLE", help=f"{', '.join(ROLES)}; may repeat."
)
@click.option("--key", help=_KEY_HELP)
def admit(seat_name: str, roles: tuple[str, ...], key: str | None) -> None:
    """Give someone a seat."""
    each: Any = [role for listed in roles for role in listed.split(",")]
    entry = open_seat().admit(seat_name, each, _key(key))
    answer(receipt_of(entry), f"admitted {seat_name}: {recorded(entry)}")


@command("revoke bob --reason 'left the lab'")
@click.argument("seat_name", metavar="NAME")
@click.option("--reason", default="", help="Why.")
def revoke(seat_name: str, reason: str) -> None:
    """End a seat. Its entries stay valid."""
    entry = open_seat().revoke(seat_name, reason)
    answer(receipt_of(entry), f"revoked {seat_name}: {recorded(entry)}")


@command("rotate", "rotate bob --key 'ssh-ed25519 AAAA…'")
@click.argument("seat_name", metavar="[NAME]", required=False)
@click.option("--key", help=_KEY_HELP)
def rotate(seat_name: str | None, key: str | None) -> None:
    """Replace your key or, as a steward, another seat's."""
    entry = open_seat().rotate(seat_name, _key(key))
    answer(receipt_of(entry), f"rotated the key: {recorded(entry)}")


@command("spare /media/stick/spare.key", "spare /media/stick/spare.key --use --as ada")
@click.argument("file", type=click.Path())
@click.option("--use", is_flag=True, help="Your key is lost: use the spare to give your seat a new one.")
def spare(file: str, use: bool) -> None:
    """Make a spare steward's key, to put away.

    Whoever has the file is a steward of this study.
    """
    entry = open_seat().spare(file, use=use)
    said = "you have a new key" if use else f"wrote {file}, which belongs on another machine or a stick"
    answer(receipt_of(entry), f"{said}: {recorded(entry)}")


@command("charter > charter.toml", "submit charter charter.toml")
def charter() -> None:
    """Print the charter as TOML, to edit and submit."""
    import tomli_w

    current = open_seat().charter()
    answer(current, *tomli_w.dumps(msgspec.to_builtins(current)).splitlines())


@command("upgrade")
def upgrade() -> None:
    """Move an older study to the latest rules.

    For a steward. Results and verdicts stand. Older installs then stop, and say that they need an upgrade.
    """
    seat = open_seat()
    entry, rules = seat.upgrade(), seat.charter().rules
    said = f"now follows rules {rules}: {recorded(entry)}" if entry else f"follows rules {rules} already"
    answer({"rules": rules} | (receipt_of(entry) if entry else {}), f"the study {said}")


@command("close > checkpoint.txt")
def close() -> None:
    """End the study, and print a checkpoint to cite.

    It is refused while a cell is running, since that checkpoint would lack its result.
    """
    checkpoint = open_seat().close()
    warn("the study is closed; cite this checkpoint, and keep a copy of it elsewhere")
    answer({"checkpoint": checkpoint}, *checkpoint.splitlines())
