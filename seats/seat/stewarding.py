"""The methods of `Seat` that change a study's seats and rules, end it, or repair it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ...charter.entries.payloads import Role
from ...charter.entries.rules import LATEST
from ...ledger.disk import disk_errors
from ...ledger.entry import Entry
from ..inputs.parse import PathLike, naming, read_text
from .publishing import PublishingMethods
from .signing import SigningMethods

if TYPE_CHECKING:
    from ..study.repair import Repaired


class StewardingMethods(PublishingMethods, SigningMethods):
    def admit(self, name: str, roles: Role | Sequence[Role], key: str | None = None) -> Entry:
        """Give someone a seat. With no key, one is made here, for a seat that works under this user."""
        return self._with_key({"action": "admit", "name": name, "roles": roles}, key)

    def rotate(self, name: str | None = None, key: str | None = None) -> Entry:
        """Replace a seat's key: this seat's own, or as a steward another's. Old entries stay valid."""
        # Key files go by the seat's own spelling of its name.
        member = self._current().read(lambda state: state.member(name or self.name))
        return self._with_key({"action": "rotate", "name": member.name if member else name or self.name}, key)

    def _with_key(self, fields: dict[str, Any], key: str | None) -> Entry:
        from ..writing.seat_keys import sign_with_key

        return sign_with_key(
            self.writer, fields["name"], key, lambda public: self.submit("seat", fields | {"key": public})
        )

    @disk_errors()
    def spare(self, file: PathLike, *, use: bool = False) -> Entry:
        """Admit a steward whose key is only in `file`. With `use`, that key gives this seat a new one."""
        from ..writing.spare import make_spare, use_spare

        self._current()
        path = Path(file).expanduser()
        if not use:
            return make_spare(self._signing(), path)
        with naming(file):
            text = read_text(path)
        return use_spare(self.writer, path, text.encode())

    def revoke(self, name: str, reason: str = "") -> Entry:
        return self.submit("seat", {"action": "revoke", "name": name, "reason": reason})

    def upgrade(self) -> Entry | None:
        """Move the study to the latest rules, as a steward. It gives None if there is nothing to do."""
        return self._signing().compose(
            lambda state: replace(state.charter, rules=LATEST.version) if state.rules is not LATEST else None
        )

    def close(self) -> str:
        """End the study and its cadence, unless a cell is running. Returns a checkpoint to cite."""
        from ..running.closing import closing

        self._signing().compose(closing)
        checkpoint = self.writer.checkpoint()
        self.mirror()
        return checkpoint

    def repair(self) -> Repaired:
        """Restore a damaged ledger from the copies at hand. What is not restored goes to `quarantine/`."""
        from ..study.repair import repair

        return repair(self.study, lambda state: self.writer.current_signer(state))
