"""Where things are under `documents/`, and the anchors that name them there and in the single page."""

import hashlib

from ..model import Link

INDEX = "README.md"
AUDIT = "audit.md"
PAGE = "report.html"
ROUNDS = "rounds"
# In each plan's folder, beside its `README.md`.
DETAILS, RECEIPTS = "details.md", "receipts.md"
ID_DIGITS = 12


def plan_folder(name: str) -> str:
    return f"plans/{name}"


def plan(name: str) -> Link:
    # A name may hold spaces and any script, which git hosts treat differently in an anchor.
    anchor = f"plan-{hashlib.sha256(name.encode()).hexdigest()[:ID_DIGITS]}"
    return Link(name, anchor, f"{plan_folder(name)}/README.md")


def details(name: str, text: str, part: str = "details") -> Link:
    return Link(text, f"{plan(name).anchor}-{part}", f"{plan_folder(name)}/{DETAILS}")


def section(name: str, text: str, part: str) -> Link:
    """Links to a section of a plan's report."""
    return Link(text, f"{plan(name).anchor}-{part}", plan(name).path)


def receipts(name: str, text: str) -> Link:
    return Link(text, f"{plan(name).anchor}-receipts", f"{plan_folder(name)}/{RECEIPTS}")


def head(text: str) -> Link:
    return Link(text, "head", INDEX)


def audit(text: str) -> Link:
    return Link(text, "audit", AUDIT)


def finding(index: int) -> Link:
    return Link(f"#{index}", f"finding-{index}", AUDIT)


def receipt_anchor(entry_id: str) -> str:
    return f"receipt-{entry_id[:ID_DIGITS]}"


def receipt(name: str, entry_id: str, text: str) -> Link:
    return Link(text, receipt_anchor(entry_id), f"{plan_folder(name)}/{RECEIPTS}")


def foreign_receipt(name: str, entry_id: str) -> Link:
    """A receipt in another plan's report."""
    return receipt(name, entry_id, f"{name} {entry_id[:ID_DIGITS]}")
