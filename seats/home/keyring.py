"""Private keys as OpenSSH files: `keys/NAME`, then `keys/NAME+2` and so on. None is ever overwritten."""

import itertools
import os
import re
from pathlib import Path

from ...charter.entries.values import SEAT_NAME
from ...ledger import disk
from ...ledger.errors import InputError
from ...ledger.keys import Signer
from .paths import Home


def check_name(name: str) -> str:
    if not re.match(SEAT_NAME, name):
        raise InputError(f"{name!r} cannot name a seat: use up to 64 letters, digits, '.', '_' and '-'")
    return name


class Keyring:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._loaded: dict[tuple[str, str], Signer] = {}
        self._borrowed: set[str] = set()

    def _files(self, name: str) -> list[Path]:
        """Newest first."""
        folder = self._home.folder / "keys"
        numbers = {
            file: int(found[1] or 1)
            for file in (folder.iterdir() if folder.is_dir() else ())
            if (found := re.fullmatch(rf"{re.escape(name)}(?:\+([0-9]+))?", file.name))
        }
        return sorted(numbers, key=numbers.__getitem__, reverse=True)

    def holds(self, name: str) -> bool:
        return name in self._borrowed or bool(self._files(name))

    def borrowing(self, signer: Signer) -> "Keyring":
        """These keys and one more, which is never written to this machine's disk."""
        keyring = Keyring(self._home)
        keyring._borrowed.add(signer.name)
        keyring._loaded[signer.name, signer.key] = signer
        return keyring

    def generate(self, name: str) -> Signer:
        signer = signer_from(check_name(name), text := new_key(), "the key")
        folder = self._home.private_folder("keys")
        draft = folder / f".{os.urandom(6).hex()}.draft"
        try:
            with disk.opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600) as descriptor:
                disk.write_all(descriptor, text)
                disk.flush(descriptor)
            for number in itertools.count(1):
                try:
                    # Unlike a rename, a link fails if the name is taken.
                    (folder / (name if number == 1 else f"{name}+{number}")).hardlink_to(draft)
                    break
                except FileExistsError:
                    continue
        finally:
            draft.unlink(missing_ok=True)
        for made in (folder, folder.parent, folder.parent.parent):
            disk.sync(made)
        return signer

    def discard(self, signer: Signer) -> None:
        """Take back a key that was made for an entry which the charter then refused."""
        for file in self._files(signer.name):
            if _load(signer.name, file).key == signer.key:
                file.unlink()

    def signer(self, name: str, key: str) -> Signer:
        """The key file that has this public key; failing that the newest, for the charter to refuse."""
        if (name, key) in self._loaded:
            return self._loaded[name, key]
        signers = []
        for file in self._files(name):
            signers.append(signer := _load(name, file))
            if signer.key == key:
                self._loaded[name, key] = signer
                return signer
        if not signers:
            raise InputError(
                f"no key for seat {name} in {self._home.folder / 'keys'}; "
                f"make one with `seat keygen {name}` and send it to a steward"
            )
        return signers[0]


def new_key() -> bytes:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())


def signer_from(name: str, text: bytes, file: Path | str) -> Signer:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_ssh_private_key

    try:
        private = load_ssh_private_key(text, None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise InputError(f"{file} is not an unencrypted OpenSSH key: {error}") from None
    if not isinstance(private, Ed25519PrivateKey):
        raise InputError(f"{file} is not an Ed25519 key")
    return Signer(name, private)


def _load(name: str, file: Path) -> Signer:
    if file.stat().st_mode & 0o077:
        raise InputError(
            f"other users can read the key {file}; `chmod 600` it, and rotate it if they may have"
        )
    return signer_from(name, file.read_bytes(), file)
