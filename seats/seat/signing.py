"""The methods of `Seat` that sign plans, results and what seats say to each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ...charter.entries.payloads import Charter, Payload, Prereg
from ...ledger.entry import Entry
from ..inputs.parse import Document, convert, fields_of, kind_named, naming
from ..study.snapshot import Reference
from ..writing.writer import Draft
from .base import SeatBase

if TYPE_CHECKING:
    from ..views.advice import CheckedPlan


class SigningMethods(SeatBase):
    def submit(self, kind: str, document: Document) -> Entry:
        """Sign one entry. Sending the same prereg, receipt or finding again gives the first entry back."""
        from ..inputs import resolve

        kind, is_ready = kind_named(kind), isinstance(document, Payload)
        if kind == "recover" and not is_ready:
            from ..writing.recover import recover

            with naming(document):
                form = convert(fields_of(document), resolve.RecoverForm)
            return recover(self._signing(), form.reason, form.size, form.root)
        writer = self._signing()
        if isinstance(document, Payload) and document.kind == kind:
            return writer.send(document)
        # What a document names may be in entries that this clone has not fetched.
        names_none = kind == "note" and isinstance(document, Mapping) and "about" not in document
        study = self.study if names_none else self._current()
        payload = study.read(resolve.resolver(study, writer.name, kind, document))
        if isinstance(payload, Charter) and payload.closed:
            from ..running.closing import closing

            study.read(closing)
        return writer.send(payload)

    def check_plan(self, document: Document) -> CheckedPlan:
        """Check a plan as registering it would, and say what its seeds can detect. It signs nothing."""
        from ..inputs import resolve
        from ..views.advice import check_plan

        study, name = self._current(), self.writer.name
        prereg = study.read(resolve.resolver(study, name, "prereg", document))
        assert isinstance(prereg, Prereg)
        return study.read(lambda state: check_plan(state, name, prereg))

    def submit_many(self, kind: str, documents: Iterable[Document]) -> list[Entry]:
        """Sign many entries with one flush to disk, or one push. All are recorded, or none."""
        from ..inputs import resolve

        kind, writer = kind_named(kind), self._signing()
        drafts = [Draft(resolve.resolver(self.study, writer.name, kind, document)) for document in documents]
        return [entry for entry in writer.append(drafts) if entry]

    def note(self, text: str, *, to: str | None = None, about: Reference | None = None) -> Entry:
        """Sign a note. One `about` a search's candidate is a lesson, which that search's status shows."""
        return self.submit("note", {"text": text, "to": to} | ({} if about is None else {"about": [about]}))

    def take(self, request: Reference) -> Entry:
        """Take a request to one of this seat's roles, or renew the lease on it."""
        return self.submit("take", {"request": request})

    def approve(self, plan: str, text: str = "") -> Entry:
        """Approve the current revision of another seat's plan."""
        revision = self._current().read(lambda state: len(state.plan(plan).revisions))
        return self.submit("approve", {"plan": plan, "revision": revision, "text": text})

    def select(self, plan: str) -> Entry:
        """Sign what the plan's rule picks, in each family that is ready; `run` and `claim` do this too."""
        from ..views.advice import edge_warnings
        from ..writing.selections import sign_selections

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
        from ..inputs.revision import revision

        return self._signing().send(revision(self._current(), plan, reason, keep, document))

    def withdraw(self, plan: str, reason: str) -> Entry:
        """End a plan. It stays in the report with its results, and no longer leaves the study incomplete."""
        return self.submit(
            "withdraw", {"plan": self._current().read(lambda state: state.plan(plan).key), "reason": reason}
        )
