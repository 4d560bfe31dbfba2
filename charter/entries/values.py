"""The scalar types of payloads, and their one canonical spelling in JSON."""

import hashlib
import math
import re
from collections.abc import Hashable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

# What a name may not hold: controls, punctuation other than "._-", odd spaces and unseen marks.
# Nor four-byte characters, since names become file names.
# Spelt as ranges, not as \W, so that a name's validity does not change with the Unicode version.
_BARRED = r"\x00-\x1f!-,/:-@\[-^`{-\xbf\u061c\u1680\u180e\u2000-\u206f\u3000\ufeff\U00010000-\U0010ffff"
SEAT_NAME = rf"^(?![_.-])[^ {_BARRED}]{{1,64}}\Z"
NAME = rf"^(?![ _.-])[^{_BARRED}]{{1,64}}\Z"

SeatName = Annotated[str, Meta(pattern=SEAT_NAME)]
Name = Annotated[str, Meta(pattern=NAME)]
Text = Annotated[str, Meta(min_length=1)]
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Commit = Annotated[str, Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?\Z")]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Number = int | float
Scalar = bool | int | float | str
# A list spreads into arguments, and a table's keys are named as in `{optimizer.lr}`.
ValueTable = dict[str, Scalar | list[Scalar] | dict[str, Scalar | list[Scalar]]]
Value = Annotated[Scalar | list[Scalar] | ValueTable, Meta(extra={"since": 2, "was": (Scalar,)})]
Values = dict[str, Value]
# Marks a field that rules 1 do not have, as in `keep: Annotated[bool, SINCE_2] = False`.
SINCE_2 = Meta(extra={"since": 2})
SINCE_3 = Meta(extra={"since": 3})

LARGEST_EXACT = 2**53
_LONG_INTEGER = re.compile(rb"[:,\[]-?[0-9]{16}")


class Struct(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Base of everything that is signed. Defaults are left out, so a default may never change."""


def plain(value: Any) -> Any:
    """JSON-ready builtins, with the numbers that JSON readers would lose written as strings."""
    return _spell(msgspec.to_builtins(value))


def _spell(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _spell(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [_spell(item) for item in value]
    if kind is float and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if kind is int and abs(value) > LARGEST_EXACT:
        return str(value)
    return value


def encode(value: Any) -> bytes:
    # msgspec writes a nonfinite number as null. Most values hold neither that nor a long integer.
    text = msgspec.json.encode(value)
    return msgspec.json.encode(plain(value)) if b"null" in text or _LONG_INTEGER.search(text) else text


def digest(value: Any) -> str:
    """SHA-256 of a value's meaning: key order does not count, and 1.0 is 1."""
    return hashlib.sha256(msgspec.json.encode(_whole(plain(value)), order="sorted")).hexdigest()


def _whole(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def identity(value: object) -> Hashable:
    """A dictionary key under which 1 and 1.0 are the same value, and 1 and true are not."""
    if isinstance(value, list):
        return "list", *map(identity, value)
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    return isinstance(value, bool), value


def spell(value: object) -> str:
    """A value as TOML and command lines write it. Lists and tables have no quotes or spaces, for labels."""
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={spell(item)}" for key, item in value.items()) + "}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe(values: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in values.items())


def nearest(word: object, choices: Any) -> str:
    """The end of a message about a wrong word: the likeliest right one, or else the choices."""
    import difflib

    names = [spell(choice) for choice in choices]
    folded = {name.casefold(): name for name in names}
    if close := difflib.get_close_matches(str(word).casefold(), folded, n=1):
        return f"did you mean {folded[close[0]]!r}?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
