"""Builds a plan's next revision from the code as it is now."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ...charter.admission.plans import restarted_legs
from ...charter.admission.searches import UPGRADE_FREES_DRAFTS
from ...charter.entries.payloads import Prereg
from ...charter.plans.affects import NOTHING, REVISION
from ...charter.plans.diff import Diff
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan
from ...ledger.errors import InputError
from ..study.sources import find_source
from ..study.study import Study
from .parse import Document, convert, fields_of, file_of, naming
from .prereg import prereg


def revision(study: Study, name: str, reason: str, keep: bool, document: Document | None) -> Prereg:
    """`document` is the plan as its author now has it. Without one, only the pins are taken afresh."""
    before, is_draft, rules = study.read(lambda state: (state.plan(name), state.is_draft(name), state.rules))
    old = study.read(lambda state: state.signed(before.revisions[-1].index, Prereg).payload)
    plan, aside, is_free = old.plan, [], is_draft and rules.drafts_may_change
    if document is not None:
        with naming(document):
            plan = convert(fields_of(document), Plan)
            if plan.name != name:
                raise InputError(f"name: this is plan {plan.name}, not {name}")
        aside = [file.absolute()] if (file := file_of(document)) else []
    if old.plan.search and not is_free:
        return _of_a_search(old, plan, reason, is_draft)
    folder = Path.cwd()
    if old.plan.command and old.pins.source:
        # Commands start where they did, and the plan's file is still no part of the code.
        with suppress(InputError):
            if (root := Path(find_source(study, Matrix(old)))).is_dir():
                folder = root / old.pins.source.folder
                aside += [root / path for path in old.pins.source.aside]
    new = prereg(study, replace(plan, reason=reason, keep=keep, restarts=[]), aside, folder)
    if not Diff(before, old, new).others(NOTHING, REVISION):
        if (old.plan.reason, old.plan.keep) == (reason, keep):
            return old
        raise InputError(
            f"plan {name} already pins this code and data; commit a change first, or give an edited plan file"
        )
    if keep or is_free:
        return new
    restarts = study.read(lambda state: restarted_legs(state, before, Matrix(new)))
    return replace(new, plan=replace(new.plan, restarts=list(restarts)))


def _of_a_search(old: Prereg, plan: Plan, reason: str, is_draft: bool) -> Prereg:
    """It keeps its pins: HEAD is by now some candidate."""
    if replace(plan, reason=old.plan.reason) == old.plan and reason != old.plan.reason:
        problem = f"search {plan.name} keeps the code that it started from; give an edited plan file"
        raise InputError(f"{problem}. {UPGRADE_FREES_DRAFTS}" if is_draft else problem)
    if plan.command:
        from ...engine.command import check_placeholders

        check_placeholders(plan)
    return Prereg(plan=replace(plan, reason=reason), pins=replace(old.pins, changed=[]))
