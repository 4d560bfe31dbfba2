"""Signing entries onto the end of a study, in the order that its charter asks for."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property

import msgspec

from ...charter.admission import authorize, repeated
from ...charter.admission.ownership import require_owner
from ...charter.entries.payloads import KINDS, Payload, Receipt, Role
from ...charter.entries.values import encode
from ...charter.entries.versions import encoded
from ...charter.state.state import State
from ...ledger import disk
from ...ledger import entry as entries
from ...ledger.checkpoint import sign_head
from ...ledger.disk import disk_errors
from ...ledger.entry import Entry, NewerFormat
from ...ledger.errors import InputError, IntegrityError, Refused, SeatError, Unavailable
from ...ledger.keys import Signer
from ..home.keyring import Keyring
from ..home.outbox import Held, Outbox
from ..study.snapshot import Snapshot
from ..study.study import Study
from ..study.transaction import Transaction
from . import local_order

# Finished work, which waits in the outbox while the remote is down. The rest would be stale by then.
_CAN_WAIT = frozenset(("receipt", "release", "check", "replay", "finding", "response", "note"))
# If the charter names an authority. Closing a study is a change of its charter.
_STAMPED = frozenset(("charter", "prereg", "round"))

# Says what to sign, given the ledger as it stands under the lock; None if there is nothing to say.
Compose = Callable[[Snapshot], Payload | None]


class Draft(msgspec.Struct):
    compose: Compose
    nonce: str = msgspec.field(default_factory=entries.new_nonce)
    # Where to start looking for an entry that an earlier try may have left.
    since: int | None = None

    @classmethod
    def of(cls, payload: Payload) -> "Draft":
        return cls(lambda _: payload)


class NotYetRecorded(Unavailable):
    """It waits in the outbox, and this seat's next command sends it."""


class Writer:
    def __init__(self, study: Study, keyring: Keyring, name: str) -> None:
        """The name is "" for a reader, and where it is not clear which seat is meant."""
        self.study, self.keyring, self.name = study, keyring, name
        self.clock: Callable[[], str] = entries.now
        self.is_past_checkpoint = False

    @cached_property
    def outbox(self) -> Outbox:
        return Outbox(self.study.peek(lambda _: self.study.own_folder) / "outbox" / self.name)

    def signer(self, state: State) -> Signer:
        member = state.member(self.name)
        return self.keyring.signer(self.name, member.keys[-1] if member else "")

    def current_signer(self, state: State) -> Signer | None:
        """None for a reader: someone with no seat here, or no current key."""
        member = state.member(self.name)
        if member is None or member.revoked is not None or not self.keyring.holds(self.name):
            return None
        return signer if (signer := self.signer(state)).key == member.keys[-1] else None

    def authorize(self, state: State, role: Role | None) -> None:
        authorize(state, self.name, self.signer(state).key, role)

    def require(self, state: State, role: Role | None) -> None:
        """Refuse now, before the work is done, what an entry that needs this role would be refused for."""
        self.authorize(state, role)
        local_order.require_original(self.study, state)

    def may_write(self, state: State, role: Role | None = None) -> bool:
        if not self.current_signer(state):
            return False
        with suppress(Refused):
            self.require(state, role)
            return disk.is_writable(self.study.store.folder)
        return False

    def send(self, payload: Payload, *, keep_turn: bool = False) -> Entry:
        """Record one thing that has been said, once, even across a crash.

        With `keep_turn` another write follows at once, and need not queue for the remote again.
        """
        order, size = self.study.last_seen()
        waits = (
            payload.kind in _CAN_WAIT
            if order == "remote"
            else isinstance(payload, Receipt) and payload.attested
        )
        data = encode(payload)
        if len(data) > entries.MAX_BYTES:
            raise entries.too_large(payload.kind, len(data))
        with disk_errors(), ExitStack() as stack:
            own = self._flush(stack, retry=(payload.kind, data))
            if own is None and not waits and isinstance(payload, Receipt):
                # A retry finds it by its content, so it needs no letter.
                return self._only(Draft.of(payload))
            held = own or self.outbox.post(stack, payload.kind, data, size, waits=waits)
            if held.letter.waits:
                held.make_durable()
            try:
                entry = self._deliver(held, payload, keep_turn)
            except (Unavailable, IntegrityError, NewerFormat) as error:
                if not held.letter.waits:
                    raise
                kept = f"the {payload.kind} is not yet recorded: it waits in the outbox for your next command"
                raise (IntegrityError if isinstance(error, IntegrityError) else NotYetRecorded)(
                    f"{error}; {kept}"
                ) from None
            except SeatError:
                held.discard()
                raise
            held.discard()
            return entry

    def flush(self) -> None:
        """Send what waits in the outbox, as far as that can be done now."""
        with disk_errors(), ExitStack() as stack:
            self._flush(stack, retry=None)

    def _flush(self, stack: ExitStack, retry: tuple[str, bytes] | None) -> Held | None:
        """Returns the letter left by an earlier try at `retry`, if there is one."""
        own, reachable = None, True
        for held, lock in self.outbox.left_behind():
            letter = held.letter
            if own is None and (letter.kind, bytes(letter.payload)) == retry:
                own = held
                stack.enter_context(lock.pop_all())
            elif letter.waits and reachable:
                payload = msgspec.json.decode(letter.payload, type=KINDS[letter.kind], strict=False)
                try:
                    self._deliver(held, payload)
                except NewerFormat:
                    # No refusal: a later release will send it.
                    raise
                except (Refused, InputError) as refusal:
                    held.set_aside(str(refusal))
                except (Unavailable, IntegrityError):
                    reachable = False
                else:
                    # A receipt is recognised by its content, and may be sent anew once it is voided.
                    held.discard() if isinstance(payload, Receipt) else held.stop_waiting()
        return own

    def _deliver(self, held: Held, payload: Payload, keep_turn: bool = False) -> Entry:
        return self._only(Draft(lambda _: payload, held.letter.nonce, held.letter.since), keep_turn)

    def _only(self, draft: Draft, keep_turn: bool = False) -> Entry:
        (entry,) = self.append([draft], keep_turn=keep_turn)
        assert entry
        return entry

    def compose(self, compose: Compose) -> Entry | None:
        """Record something that depends on the very head it is signed on, such as a claim."""
        self.flush()
        return self.append([Draft(compose)])[0]

    def append(self, drafts: Sequence[Draft], *, keep_turn: bool = False) -> list[Entry | None]:
        """All of them durably, or none, in whichever order the charter asks for."""
        study, answers = self.study, list[Entry | None]()

        def fill(made: Transaction) -> None:
            answers[:] = [self._add(made, draft) for draft in drafts]

        def action() -> None:
            if study.last_seen()[0] == "local" and (made := local_order.append(study, fill)):
                self.is_past_checkpoint |= bool(made.entries)
            else:
                # Only this order needs git, which is slow to import.
                from . import remote_order

                remote_order.append(study, fill, self.signer, keep_turn=keep_turn)

        study.guarded(action)
        if any(it and it.body.kind in _STAMPED for it in answers):
            from .stamps import stamp_soon

            # The entries are recorded, whatever becomes of this.
            with suppress(OSError, SeatError):
                stamp_soon(self)
        return answers

    def _add(self, made: Transaction, draft: Draft) -> Entry | None:
        """The entry that says it: one from an earlier try, or else a new one."""
        state = made.state
        if draft.since is None:
            draft.since = state.size
        elif (earlier := state.with_nonce(self.name, draft.nonce, draft.since)) is not None:
            return state.entry(earlier)
        if (payload := draft.compose(state)) is None:
            return None
        if (earlier := repeated(state, self.name, payload)) is not None:
            return state.entry(earlier)
        if not state.rules.searches_are_owned:
            require_owner(state, self.name, payload)
        return made.add(
            self.signer(state), payload.kind, encoded(payload, state.rules), draft.nonce, self.clock()
        )

    def checkpoint(self) -> str:
        """Sign the head. Under the ledger's lock, so that a slow signer cannot put an older one back."""
        study = self.study

        def sign(state: Snapshot) -> tuple[str, str]:
            # After a rotation to a key held elsewhere, the key at hand may be no key of this study's.
            self.authorize(state, None)
            return sign_head(state.head, self.signer(state)), state.founding.id

        def action() -> str:
            with study.store.lock.hold():
                self.is_past_checkpoint = False
                note, study_id = study.read(sign)
                disk.replace(study.folder / "checkpoint", note.encode())
            # The next command need not check our own signature.
            study.memorize("checkpoint", note, study_id)
            return note

        return study.guarded(action)
