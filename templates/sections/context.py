"""What every report says of its study, so that shopping among plans or auditors shows."""

from ...charter.audit.problem import count
from ...charter.results.overview import Setting, TestSet
from ...charter.state.records import Member
from ..model import Bullets, Code, Inline, Section, Span, joined
from . import links
from .phrases import quoted


def study_context(setting: Setting, plan: str | None = None) -> Section:
    """In a plan's report it lists the other plans. The index has a table of them instead."""
    items: list[Inline] = []
    if plan is not None:
        others = [links.plan(name) for name in setting.plans if name != plan]
        items.append(["Other plans: ", *joined(others), "."] if others else "The study has no other plan.")
    items += [_test_set(test_set) for test_set in setting.test_sets] or ["No test set has been unsealed."]
    auditors = [member for member in setting.members if "auditor" in member.roles]
    items += [_auditor(auditor) for auditor in auditors] or ["The study has no auditor."]
    return Section("Plans, test sets and auditors", [Bullets(items)])


def admission(member: Member) -> str:
    how = (
        f"admitted by {member.admitted_by} in #{member.admitted}" if member.admitted else "founded the study"
    )
    if member.rekeyed_by:
        how += f"; key replaced by {', '.join(member.rekeyed_by)}"
    return how if member.revoked is None else f"{how}; revoked in #{member.revoked}"


def _auditor(member: Member) -> str:
    also = " and ".join(role for role in member.roles if role != "auditor")
    return f"Auditor “{member.name}”{f' (also {also})' if also else ''}: {admission(member)}."


def _test_set(test_set: TestSet) -> Inline:
    name: list[Span] = ["Test data that no plan pins"]
    if test_set.digest:
        name = [
            f"Test set {quoted(test_set.names) if test_set.names else 'of an earlier revision'} ",
            Code(test_set.digest[: links.ID_DIGITS]),
        ]
    by_plan = ", ".join(f"{number:,} by {plan}" for plan, number in test_set.unseals.items())
    return [
        *name,
        f": {count(sum(test_set.unseals.values()), 'unseal')}{f' ({by_plan})' if by_plan else ''}.",
    ]
