"""`Seat`: everything that a seat can do in a study. The command line, the TUI and MCP only call this.

Methods import what they alone need, so that a quick command stays quick.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from msgspec.structs import replace

from ..charter.entries.payloads import Charter, Payload, Prereg, Release, Renew, Role
from ..charter.entries.rules import LATEST
from ..charter.state.records import Lease
from ..charter.state.state import State
from ..ledger.disk import disk_errors, is_writable
from ..ledger.entry import Entry
from ..ledger.errors import InputError, SeatError, Unavailable
from .home.keyring import Keyring, check_name
from .home.paths import Home
from .inputs import resolve
from .inputs.parse import (
    Document,
    PathLike,
    checkpoint_in,
    convert,
    fields_of,
    kind_named,
    naming,
    read_text,
    roots_in,
)
from .running.listener import Listener
from .study.snapshot import Reference, Snapshot
from .study.study import FOLLOWS, Study
from .writing.writer import Draft, Writer

if TYPE_CHECKING:
    from ..charter.audit import Audit
    from ..charter.entries.payloads import Check
    from ..charter.results import Results
    from .home.datasets import Datasets
    from .home.runners import Runner
    from .running.checks import X0
    from .running.forecast import Forecast
    from .running.jobs import ExecutorName
    from .running.loop import Ran
    from .running.proposing import CheckedOut, Proposed
    from .running.replay import Confirm, Replayed
    from .running.sampling import Sampled
    from .running.scheduler import Only
    from .running.work import Claimed, Stopped, Work
    from .store.cleaning import Cleaned
    from .store.sending import Moved
    from .study.repair import Repaired
    from .study.verify import Proof, Verified
    from .views.advice import CheckedPlan
    from .views.files import Unpacked
    from .views.inbox import Inbox
    from .views.live import Tail
    from .views.report import Report
    from .views.status import Status
    from .views.waiting import Waited
    from .watcher import Watcher
    from .writing.mirror import Mirrored

T = TypeVar("T")


class Seat:
    """A study, as one seat. Reading needs no key. One object may be shared by threads.

    With no arguments, the study and the name are found as the command line finds them. Every method raises
    a `SeatError` on failure. As a context manager, it signs a checkpoint on leaving if it has written.
    """

    def __init__(
        self,
        study: PathLike | None = None,
        name: str | None = None,
        *,
        home: PathLike | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.home = Home(home)
        self.listener = listener or Listener()
        self._keyring = Keyring(self.home)
        self._asked = name or os.environ.get("SEAT_NAME")
        with disk_errors():
            self.study = Study(self.home.find_study(study), self.home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The entries are safe already; a checkpoint may lag.
        with suppress(SeatError):
            if "writer" in vars(self) and self.writer.is_past_checkpoint:
                self.writer.checkpoint()
        self.study.close()

    @classmethod
    def init(
        cls,
        folder: PathLike,
        name: str,
        *,
        remote: str | None = None,
        order: Literal["local", "remote"] | None = None,
        title: str = "",
        home: PathLike | None = None,
    ) -> Self:
        """Found a study in which `name` holds every role. With a remote, that remote orders its entries."""
        from .study.create import found
        from .writing.mirror import mirror

        path, own = Path(folder).expanduser().resolve(), Home(home)
        charter = convert(
            {"rules": LATEST.version, "order": order or ("remote" if remote else "local"), "title": title},
            Charter,
        )
        with disk_errors():
            found(own, path, name, charter, remote)
            if not Path(own.default().study or path / "nothing").exists():
                own.set_default(path, name)
        seat = cls(path, name, home=home)
        mirror(seat.writer, lambda: seat.ask(lambda state: (state.head, state.tip)))
        return seat

    @classmethod
    def clone(
        cls, url: str, folder: PathLike, name: str | None = None, *, home: PathLike | None = None
    ) -> Self:
        """Clone a study and verify it. The clone then follows its remote."""
        from .study.create import clone

        path = Path(folder).expanduser().resolve()
        with disk_errors():
            clone(url, path)
        seat = cls(path, name, home=home)
        seat.use(default=not seat.home.default().study)
        seat.pull()
        return seat

    def use(self, *, default: bool = True) -> None:
        """Accept the study that is now in this folder, and remember it and this seat as the default."""
        study_id = self.study.peek(lambda state: state.founding.id)
        name = self._asked and check_name(self._asked)
        with disk_errors():
            place = self.home.place(self.study.folder)
            name = name or (place.name if place and place.study == study_id else "")
            self.home.set_place(self.study.folder, study_id, name)
            if default:
                self.home.set_default(self.study.folder, name)

    # Who is asking.

    @cached_property
    def writer(self) -> Writer:
        if self._asked:
            return Writer(self.study, self._keyring, check_name(self._asked))
        with disk_errors():
            held, place = self._held(), self.home.place(self.study.folder)
            chosen = [it.name for it in (place, self.home.default()) if it and it.name in held]
        return Writer(self.study, self._keyring, chosen[0] if chosen else held[0] if len(held) == 1 else "")

    def _held(self) -> list[str]:
        members = self.study.peek(State.members)
        return [it.name for it in members if it.revoked is None and self._keyring.holds(it.name)]

    @property
    def name(self) -> str:
        return self._signing().name

    def _signing(self) -> Writer:
        if not self.writer.name:
            if held := self._held():
                raise InputError(f"say which seat you are with --as: you hold keys for {', '.join(held)}")
            raise InputError(
                "you hold no key of a seat of this study; run `seat keygen NAME` and send the key to a "
                "steward. If you have been admitted, ask the steward to run `seat mirror`"
            )
        return self.writer

    def may_write(self, role: Role | None = None) -> bool:
        writer = self.writer
        return self.study.peek(lambda state: writer.may_write(state, role))

    # Reading.

    @disk_errors()
    def pull(self) -> None:
        """Bring a clone up to its remote, and send what waits in the outbox. Others read as they stand."""
        study = self.study
        if study.marker.is_here and study.last_seen()[0] == "local":
            return
        is_clone, ordered = study.peek(
            lambda state: (study.marker.is_clone(state), state.charter.order == "remote")
        )
        follows = (study.folder / FOLLOWS).exists() or (ordered and self.may_write())
        if is_clone and follows and is_writable(study.folder):
            from .writing.remote_order import sync

            study.guarded(lambda: sync(study))
            if self.may_write():
                self.writer.flush()

    def _current(self) -> Study:
        try:
            self.pull()
        except Unavailable as error:
            self.listener.notice(f"using what was last fetched: {error}")
        return self.study

    def ask(self, query: Callable[[Snapshot], T]) -> T:
        """Put any question to the verified ledger as it stands here, in one consistent view."""
        return self.study.read(query)

    def charter(self) -> Charter:
        return self._current().read(lambda state: state.charter)

    def status(self, plan: str | None = None) -> Status:
        from .views.status import status

        return self._current().read(lambda state: status(self.study, state, plan))

    def inbox(self) -> Inbox:
        from .views.inbox import inbox

        self._current()
        name, outbox = self.name, self.writer.outbox
        return self.ask(lambda state: inbox(self.study, state, name, outbox))

    def wait(self, plan: str | None = None, *, timeout: float | None = None) -> Waited:
        """Block until this seat has something to do; or with `plan`, until that is done or stuck."""
        from .views.waiting import Waiting

        def fetch() -> None:
            # A remote that is away is simply waited for.
            with suppress(Unavailable):
                self.pull()

        self._current()
        waiting = Waiting(self.writer if plan else self._signing(), fetch, self.listener.is_cancelled)
        return waiting.for_plan(plan, timeout) if plan else waiting.for_work(timeout)

    def tail(self, target: Reference, *, lines: int = 40) -> Tail:
        """The numbers, curve and last `lines` of output of a plan's latest attempt, or of an entry's."""
        from .views.live import find_attempt, tail

        return self._current().read(
            lambda state: tail(self.study, state, find_attempt(state, target), lines=lines)
        )

    def follow(self, target: Reference, *, lines: int = 40) -> Iterator[Tail]:
        """The same, and then what is new, until it ends."""
        from .views.live import follow

        return follow(self._current, target, lines)

    def log(
        self,
        *,
        kind: str | None = None,
        seat: str | None = None,
        since: int = 0,
        last: int | None = None,
        words: str = "",
    ) -> Iterator[Entry]:
        """Entries from index `since` on, oldest first. With `words`, only those that hold them all."""
        from .views.log import entries

        return entries(self._current(), kind and kind_named(kind), seat, since, last, words)

    def show(self, reference: Reference) -> dict[str, Any]:
        """An entry's body with its `id`; also the `run` that it is about, or the rule that it `broke`.

        Of a search's candidate, also its `diff` and, under `candidate`, its outcome and runs.
        """
        from .views.log import shown

        return self._current().read(lambda state: shown(self.study, state, state.find(reference)))

    @disk_errors()
    def get(self, receipt: Reference, folder: PathLike | None = None) -> Unpacked:
        """Unpack a receipt's files and log, or a candidate's tree, into a new folder. Digests are checked."""
        from .views.files import unpack

        return unpack(
            self._current(), receipt, None if folder is None else Path(folder), self.listener.notice
        )

    def results(self, plan: str) -> Results:
        """Every registered run of a plan, with its receipt."""
        from ..charter.results import results

        return self._current().read(lambda state: results(state, plan))

    def export(
        self, plan: str | None = None, *, what: Literal["runs", "curves", "items", "groups"] = "runs"
    ) -> list[dict[str, Any]]:
        """Flat rows with the same keys, as `pandas.DataFrame` takes them. With no plan, of every plan."""
        return list(self.export_rows(plan, what=what))

    def export_rows(
        self, plan: str | None = None, *, what: Literal["runs", "curves", "items", "groups"] = "runs"
    ) -> Iterator[dict[str, Any]]:
        """The rows of `export` one by one, for when there are millions."""
        from .views.export import export

        return export(self._current(), plan, what, self.listener.notice)

    # Checking.

    def verify(self, against: PathLike | None = None, *, trust: PathLike | None = None) -> Verified:
        """Check everything again, trusting no index. Raises IntegrityError, naming the first bad entry.

        Timestamps are checked against the root certificates in the file `trust`.
        """
        from .study.verify import summarize, verify

        saved, roots = checkpoint_in(against), roots_in(trust)
        verify(self.study)
        return self._current().read(lambda state: summarize(self.study, state, saved, roots))

    def audit(self, plan: str | None = None) -> Audit:
        from .views.audit import audit_study

        return audit_study(self._current(), plan)

    def prove(self, reference: Reference, *, since: PathLike | None = None) -> Proof:
        """Prove that an entry is in the ledger, and that the ledger extends the checkpoint file `since`."""
        from .study.verify import prove

        return prove(self._current(), reference, checkpoint_in(since), self.writer.current_signer)

    def report(self, *, check: bool = False) -> Report:
        """Render `documents/`; or with `check`, only say which of them differ from the ledger."""
        from .views.report import checked, report

        return (
            checked(self.study, self._current, self.listener.notice) if check else report(self._current())[0]
        )

    def paper(self, folder: PathLike, plan: str | None = None) -> list[str]:
        """Write PDF figures, LaTeX tables and methods under `folder`, of one plan or all. Lists them."""
        from .views.report import paper

        with disk_errors():
            return paper(self._current(), Path(folder).expanduser(), plan)

    def watcher(self, on_finding: list[str] | None = None) -> Watcher:
        """`on_finding` is a command that gets each new finding as JSON on its standard input."""
        from .watcher import Watcher

        return Watcher(self, on_finding)

    # Writing.

    def submit(self, kind: str, document: Document) -> Entry:
        """Sign one entry. Sending the same prereg, receipt or finding again gives the first entry back."""
        kind, is_ready = kind_named(kind), isinstance(document, Payload)
        if kind == "recover" and not is_ready:
            from .writing.recover import recover

            with naming(document):
                form = convert(fields_of(document), resolve.RecoverForm)
            return recover(self._signing(), form.reason, form.size, form.root)
        writer = self._signing()
        if isinstance(document, Payload) and document.kind == kind:
            return writer.send(document)
        # What a document names may be in entries that this clone has not fetched.
        study = self.study if kind == "note" else self._current()
        payload = study.read(resolve.resolver(study, writer.name, kind, document))
        if isinstance(payload, Charter) and payload.closed:
            from .running.closing import closing

            study.read(closing)
        return writer.send(payload)

    def check_plan(self, document: Document) -> CheckedPlan:
        """Check a plan as registering it would, and say what its seeds can detect. It signs nothing."""
        from .views.advice import check_plan

        study, name = self._current(), self.writer.name
        prereg = study.read(resolve.resolver(study, name, "prereg", document))
        assert isinstance(prereg, Prereg)
        return study.read(lambda state: check_plan(state, name, prereg))

    def submit_many(self, kind: str, documents: Iterable[Document]) -> list[Entry]:
        """Sign many entries with one flush to disk, or one push. All are recorded, or none."""
        kind, writer = kind_named(kind), self._signing()
        drafts = [Draft(resolve.resolver(self.study, writer.name, kind, it)) for it in documents]
        return [entry for entry in writer.append(drafts) if entry]

    def note(self, text: str, *, to: str | None = None) -> Entry:
        return self.submit("note", {"text": text, "to": to})

    def admit(self, name: str, roles: Role | Sequence[Role], key: str | None = None) -> Entry:
        """With no key, one is made here, for a seat that works under this same user."""
        return self._with_key({"action": "admit", "name": name, "roles": roles}, key)

    def rotate(self, name: str | None = None, key: str | None = None) -> Entry:
        """Replace a seat's key: this seat's own, or as a steward another's. Old entries stay valid."""
        # Key files go by the seat's own spelling of its name.
        member = self._current().read(lambda state: state.member(name or self.name))
        return self._with_key({"action": "rotate", "name": member.name if member else name or self.name}, key)

    def _with_key(self, fields: dict[str, Any], key: str | None) -> Entry:
        from .writing.seat_keys import sign_with_key

        return sign_with_key(
            self.writer, fields["name"], key, lambda it: self.submit("seat", fields | {"key": it})
        )

    @disk_errors()
    def spare(self, file: PathLike, *, use: bool = False) -> Entry:
        """Admit a steward whose key is only in `file`. With `use`, that key gives this seat a new one."""
        from .writing.spare import make_spare, use_spare

        self._current()
        path = Path(file).expanduser()
        if not use:
            return make_spare(self._signing(), path)
        with naming(file):
            text = read_text(path)
        return use_spare(self.writer, path, text.encode())

    def revoke(self, name: str, reason: str = "") -> Entry:
        return self.submit("seat", {"action": "revoke", "name": name, "reason": reason})

    def take(self, request: Reference) -> Entry:
        """Take a request to one of this seat's roles, or renew the lease on it."""
        return self.submit("take", {"request": request})

    def approve(self, plan: str, text: str = "") -> Entry:
        """Approve the current revision of another seat's plan."""
        revision = self._current().read(lambda state: len(state.plan(plan).revisions))
        return self.submit("approve", {"plan": plan, "revision": revision, "text": text})

    def select(self, plan: str) -> Entry:
        """Sign what the plan's rule picks, in each family that is ready; `run` and `claim` do this too."""
        from .views.advice import edge_warnings
        from .writing.selections import sign_selections

        entry = sign_selections(self._signing(), plan)
        for warning in self.ask(lambda state: edge_warnings(state, plan)):
            self.listener.notice(warning)
        return entry

    def revise(
        self, plan: str, reason: str, *, keep: bool = False, document: Document | None = None
    ) -> Entry:
        """Pin the code as it is now, and take the plan from `document` if one is given.

        With `keep` every finished run stands; without, the stages that changed start again.
        """
        from .inputs.revision import revision

        return self._signing().send(revision(self._current(), plan, reason, keep, document))

    def withdraw(self, plan: str, reason: str) -> Entry:
        """End a plan. It stays in the report with its results, and no longer leaves the study incomplete."""
        return self.submit(
            "withdraw", {"plan": self._current().read(lambda it: it.plan(plan).key), "reason": reason}
        )

    def upgrade(self) -> Entry | None:
        """Move the study to the latest rules, as a steward. None if it follows them already."""
        return self._signing().compose(
            lambda state: replace(state.charter, rules=LATEST.version) if state.rules is not LATEST else None
        )

    def close(self) -> str:
        """End the study and its cadence, unless a cell is running. Returns a checkpoint to cite."""
        from .running.closing import closing

        self._signing().compose(closing)
        checkpoint = self.writer.checkpoint()
        self.mirror()
        return checkpoint

    # Running.

    @property
    def data(self) -> Datasets:
        from .study.data import datasets_of

        return datasets_of(self.study)

    def _work(self, plan: str, stage: str | None, only: Only | None) -> Work:
        from .running.work import Work

        self._current()
        return Work(self._signing(), plan, stage, only or {})

    @disk_errors()
    def run(
        self,
        plan: str,
        *,
        stage: str | None = None,
        only: Only | None = None,
        jobs: int | None = None,
        max_cells: int | None = None,
        device: str | None = None,
        executor: ExecutorName = "local",
        sbatch: str | None = None,
    ) -> Ran:
        """Claim, run and sign whatever is left of a plan, stage by stage.

        Under Slurm, `jobs` counts workers, and `sbatch` holds options for each, as a shell would split them.
        """
        return self._work(plan, stage, only).run(
            executor, device, jobs, max_cells, sbatch, self.listener, self.pull
        )

    @disk_errors()
    def detach(
        self, plan: str, *, stage: str | None = None, only: Only | None = None, **options: Any
    ) -> Runner:
        """Start `run`, with the same arguments, in a process that outlives this one."""
        return self._work(plan, stage, only).detach(options, self.listener)

    @disk_errors()
    def stop(self, target: Reference, reason: str, *, only: Only | None = None) -> Stopped:
        """End a plan's running cells, or that of one claim, whoever holds them, and block their runs.

        If the whole plan is stopped, its runners here end too.
        """
        from .views.live import plan_or_attempt

        plan, claim = self.ask(lambda state: plan_or_attempt(state, target))
        stopped = self._work(plan, None, only).stop(reason, claim)
        stopped.runners = [] if only or claim else self.stop_runners(plan)
        return stopped

    @disk_errors()
    def stop_runners(self, plan: str | None = None) -> list[Runner]:
        """End this user's detached runners on this machine. Their runs are only interrupted."""
        from .home.runners import Runners

        return Runners(self.ask(lambda _: self.study.own_folder)).end(plan)

    @disk_errors()
    def smoke(
        self,
        plan: str,
        *,
        only: Only | None = None,
        jobs: int | None = None,
        device: str | None = None,
        executor: ExecutorName = "local",
        sbatch: str | None = None,
    ) -> Check:
        """Start every cell briefly. It records a `check`, and fills no cell."""
        return self._work(plan, None, only).smoke(executor, device, jobs, sbatch, self.listener)

    def forecast(self, plan: str, *, stage: str | None = None, only: Only | None = None) -> Forecast:
        """What `run` would do, and how long it should take."""
        from .running.forecast import forecast
        from .running.race import scheduler_for

        data = {it.name: it.prepared for it in self.data.all() if it.prepared}
        return self._current().read(
            lambda state: forecast(
                state, scheduler_for(self.study, state.matrix(state.plan(plan)), stage, only or {}), data
            )
        )

    def claim(
        self, plan: str, *, stage: str | None = None, only: Only | None = None, device: str | None = None
    ) -> Claimed | None:
        """Take the next free run, to do it yourself; then `renew`, and `submit` a receipt or `release`."""
        return self._work(plan, stage, only).claim(device)

    def retry(
        self,
        plan: str,
        reason: str,
        *,
        stage: str | None = None,
        only: Only | None = None,
        fresh: bool = False,
    ) -> list[Entry]:
        """Grant new attempts to runs that have none left. The audit discloses it.

        With `fresh` they start from nothing, on any machine, and their earlier files are set aside.
        """
        return self._work(plan, stage, only).retry(reason, fresh, self.listener)

    def fail(
        self, plan: str, reason: str, *, stage: str | None = None, only: Only | None = None
    ) -> list[Entry]:
        """Sign the failure of blocked runs. The audit discloses it."""
        return self._work(plan, stage, only).fail(reason)

    def renew(self, claim: Reference | None = None) -> list[Entry]:
        """Keep one claim alive, or all that this seat holds."""
        return [self.writer.send(Renew(run=it.run, attempt=it.number)) for it in self._leases(claim)]

    def release(self, claim: Reference | None = None, reason: str = "released by hand") -> list[Entry]:
        """Give up one claim, or all that this seat holds. It spends an attempt."""
        leases = self._leases(claim)
        return [self.writer.send(Release(run=it.run, attempt=it.number, reason=reason)) for it in leases]

    def _leases(self, claim: Reference | None) -> list[Lease]:
        name = self.name
        return self._current().read(lambda state: resolve.find_leases(state, name, claim))

    def x0(self) -> X0:
        """Audit the learning rules. A researcher's outcome is recorded, and lets engine plans start."""
        from .running.checks import run_x0

        plans = self._current().read(lambda state: [state.matrix(plan).plan for plan in state.plans()])
        x0, payloads = run_x0([plan for plan in plans if plan.engine])
        if self.may_write("researcher") and not self.charter().closed:
            x0.recorded = [self.writer.send(payload).body.index for payload in payloads]
        return x0

    @disk_errors()
    def replay(
        self,
        receipt: Reference,
        *,
        record: bool = True,
        device: str | None = None,
        confirm: Confirm = lambda _: False,
    ) -> Replayed:
        """Run a receipt's cell again. A command is another seat's code, and runs only if `confirm` agrees."""
        from .running.replay import replay, require_auditor

        study = self._current()
        if record:
            require_auditor(self._signing())
        replayed = replay(study, receipt, device, confirm, self.listener)
        if record:
            replayed.recorded = self.writer.send(replayed.replay).body.index
        return replayed

    def replay_sample(
        self,
        count: int,
        plan: str | None = None,
        *,
        record: bool = True,
        device: str | None = None,
        confirm: Confirm = lambda _: False,
    ) -> Sampled:
        """Draw so many receipts at random, and replay each. Those of an unfinished sample come first."""
        from .running import sampling

        study = self._current()
        drawn = (
            sampling.draw(self._signing(), count, plan)
            if record
            else sampling.draw_unrecorded(study, count, plan)
        )
        return sampling.replay_each(
            drawn, lambda it: self.replay(it, record=record, device=device, confirm=confirm)
        )

    @disk_errors()
    def detach_replay(
        self,
        receipt: Reference | None = None,
        *,
        sample: int | None = None,
        plan: str | None = None,
        device: str | None = None,
        confirm: Confirm = lambda _: False,
    ) -> Runner:
        """Start `replay` or `replay_sample` in a process that outlives this one. It asks `confirm` now."""
        from .running.sampling import detach

        self._current()
        return detach(self._signing(), receipt, sample, plan, device, confirm)

    # Large files.

    @disk_errors()
    def send_files(self, plan: str | None = None) -> Moved:
        """Send the weights and data that this machine has, and that the charter's store lacks."""
        from .store.sending import required_store, send

        return send(self._current(), required_store(self.study), plan)

    @disk_errors()
    def fetch_files(self, plan: str | None = None) -> Moved:
        """Fetch every stored file that receipts name, so that the audit checks it."""
        from .store.fetching import fetch

        return fetch(self._current(), plan, self.listener.notice)

    @disk_errors()
    def clean(self, *, dry_run: bool = False) -> Cleaned:
        """Remove the folders of runs that are over, and the files that the store gives back whole."""
        from .store.cleaning import clean

        return clean(self._current(), self.listener.notice, dry_run=dry_run)

    # Searching.

    @disk_errors()
    def propose(
        self,
        plan: str,
        idea: str,
        *,
        commit: str | None = None,
        settings: Mapping[str, object] | None = None,
        run: bool = False,
        folder: PathLike = ".",
        device: str | None = None,
        executor: ExecutorName = "local",
        sbatch: str | None = None,
    ) -> Proposed:
        """Sign a candidate: a commit of the repository around `folder`, by default HEAD, and `settings`.

        With `run`, it is run until it is decided.
        """
        from .running.proposing import propose, proposed

        self._current()
        index, is_new = propose(self._signing(), plan, idea, Path(folder).absolute(), commit, settings or {})
        if run and self.ask(lambda state: state.candidate(plan, index).outcome) == "pending":
            self.listener.notice(f"racing candidate #{index}")
            ran = self.run(
                plan,
                stage="search",
                only={"candidate": index},
                device=device,
                executor=executor,
                sbatch=sbatch,
            )
            if ran.left_because:
                self.listener.notice(ran.left_because)
        return self.ask(lambda state: proposed(self.study, state, index, is_new))

    @disk_errors()
    def checkout(
        self, plan: str, candidate: Reference | None = None, *, folder: PathLike = "."
    ) -> CheckedOut:
        """Commit a search's champion, or another candidate, on top of HEAD in `folder`'s working tree."""
        from .running.proposing import check_out

        return check_out(self._current(), plan, candidate, Path(folder).absolute(), self.writer.name)

    def conclude(self, plan: str) -> Entry:
        """Close a search to proposals. `run` then decides those that wait, and confirms the champion."""
        self._current().read(lambda state: state.search(plan))
        return self.submit("conclude", {"plan": plan})

    # Publishing and mending.

    @disk_errors()
    def mirror(self, *, with_source: bool = False) -> Mirrored:
        """Render the documents, sign a checkpoint, commit, and push if there is a remote."""
        from .store.sending import Sender
        from .study.sources import export_sources
        from .views.report import report
        from .writing.mirror import mirror

        if self.may_write():
            self.writer.flush()
        if with_source:
            for missing in export_sources(self._current()):
                self.listener.notice(missing)
        mirrored = mirror(self.writer, lambda: report(self.study)[1:])
        for path in mirrored.too_large:
            self.listener.notice(f"{path} is over the 100 MB that git hosts take, so it was not mirrored")
        if self.may_write():
            # Leaving it waits for what is due. A store that is away costs only a notice.
            with Sender(self.study, None, self.listener.notice, self.listener.is_cancelled):
                pass
        return mirrored

    def stamp(self, authority: str | None = None) -> Entry:
        """Record an RFC 3161 timestamp of the head, from this URL or else the charter's `timestamps`."""
        from .writing.stamps import stamp

        self._current()
        entry = stamp(self._signing(), authority)
        # No later round would publish it.
        if self.charter().closed:
            self.mirror()
        return entry

    def repair(self) -> Repaired:
        """Restore a damaged ledger from the copies at hand. What is not restored goes to `quarantine/`."""
        from .study.repair import repair

        return repair(self.study, lambda state: self.writer.current_signer(state))
