"""Making a study, or a clone of one."""

import shutil
from pathlib import Path

from ...charter.entries.payloads import Charter
from ...charter.entries.rules import VERSIONS
from ...charter.entries.versions import encoded
from ...ledger import disk
from ...ledger.checkpoint import Head, sign_head
from ...ledger.entry import new_nonce, now, sign
from ...ledger.errors import InputError
from ...ledger.merkle import Tree
from ...ledger.mirrored import GIT_RULES, MIRRORED, add_git_rules
from ...ledger.store import segment_name
from ...ledger.transport import Repository
from ..home.keyring import Keyring, check_name
from ..home.paths import Home, is_study
from .original import MARKER, mark
from .study import FOLLOWS


def found(home: Home, folder: Path, name: str, charter: Charter, remote: str | None) -> None:
    """The first entry is written last, so an interrupted `init` leaves no study and can be run again."""
    check_name(name)
    if charter.order == "remote" and not remote:
        raise InputError('order = "remote" needs --remote URL')
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the study")
    _refuse_study(folder)
    # What an interrupted `init` left is its own. A user's files of these names would be published.
    own = [] if (folder / MARKER).exists() else [*MIRRORED, "artifacts", "checkpoint", "ledger"]
    if taken := [it for it in own if it not in GIT_RULES and (folder / it).exists()]:
        raise InputError(f"{folder / taken[0]} is in the way of the study's own; name a new folder")
    disk.make_folder(folder)
    # A repository that is being made again after an interrupted `init` may be too broken to ask.
    if (folder / ".git").exists() and not (folder / MARKER).exists() and _has_commits(folder):
        raise InputError(
            f"{folder} is a git repository with its own history; a study needs a folder of its own"
        )
    repository = Repository.create(folder, remote)
    mark(folder)
    if remote:
        repository.set_remote(remote)
        repository.rehearse_push("origin")
        if repository.segments(repository.fetch("origin")):
            raise InputError(f"{remote} already holds a study; join it with `seat clone`")

    keyring = Keyring(home)
    signer = keyring.signer(name, "") if keyring.holds(name) else keyring.generate(name)
    entry = sign(signer, Tree(), charter.kind, encoded(charter, VERSIONS[charter.rules]), new_nonce(), now())
    guides = {
        path.name: path.read_text("utf-8") for path in (Path(__file__).parents[1] / "guides").glob("*.md")
    }
    with repository.lock.hold():
        _refuse_study(folder)
        add_git_rules(folder)
        for file, text in guides.items():
            before = (folder / file).read_bytes() if (folder / file).exists() else b""
            if text.encode() not in before:
                disk.replace(folder / file, (before and before + b"\n") + text.encode())
        home.set_place(folder, entry.id, name)
        (folder / "checkpoint").unlink(missing_ok=True)
        disk.replace(folder / segment_name(0), entry.line + b"\n")
        disk.replace(folder / "checkpoint", sign_head(Head(entry.id, 1, entry.id), signer).encode())


def _refuse_study(folder: Path) -> None:
    if is_study(folder):
        raise InputError(f"{folder} is already a study")


def _has_commits(folder: Path) -> bool:
    return (folder / ".git").is_file() or Repository(folder).has_commits()


def clone(url: str, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; name a new one")
    Repository.clone(url, folder)
    if not is_study(folder):
        shutil.rmtree(folder)
        raise InputError(
            f"{url} holds no study; if one was founded with it as its remote, run `seat mirror` there"
        )
    (folder / FOLLOWS).touch()
