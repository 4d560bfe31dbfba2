"""Timestamps. Whose word to take is each reader's choice, so no rule here asks who signed one."""

from urllib.parse import urlsplit

from .. import Refused
from ..entries.payloads import Signed, Stamp
from ..state.records import Effect, FirstStamp, Stamped, Touch, ordinal
from ..state.state import State
from .messages import locate


def stamp(state: State, entry: Signed[Stamp]) -> list[Effect]:
    said = entry.payload
    covered = locate(state, said.entry)
    if bytes.fromhex(said.entry) not in said.reply:
        raise Refused("known-entry", f"this is no timestamp of entry #{covered}")
    effects: list[Effect] = [Stamped(ordinal(entry.index), entry.index, covered)]
    for plan in state.plans():
        for key in (ordinal(revision.index) for revision in plan.revisions if revision.index <= covered):
            if not state.view.get(FirstStamp, key):
                effects += [FirstStamp(key, entry.index), Touch(plan.key, entry.index)]
    return effects


def check_authority(url: str) -> None:
    """A refusal never repeats the address, which may hold a secret."""
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and "@" not in parts.netloc
    except ValueError:
        is_sound = False
    if not (is_sound and url.isprintable()):
        raise Refused("well-formed", "give a timestamp authority as an http or https URL, with no password")
