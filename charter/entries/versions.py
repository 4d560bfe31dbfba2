"""The payloads that each version of the rules admits. `rules.py` has all else that differs between versions.

The payload types describe the latest version, and an earlier version's are derived from them. A kind gives
the first version that has it in `since`, and a field does so with a mark such as `SINCE_3`. A field whose
type has changed is marked `Meta(extra={"since": 2, "was": (type, default)})`, and a type that has changed
wherever it is used gives `"was": (type,)`.
"""

import operator
import types
import typing
from functools import cache, reduce
from typing import Annotated, Any, TypeVar

import msgspec

from .payloads import KINDS, Charter, Payload
from .rules import LATEST, Rules
from .values import Struct, encode, plain

S = TypeVar("S", bound=Struct)


def encoded(payload: Payload, rules: Rules) -> bytes:
    """A charter spells out every field, so it must leave out those that the rules in force do not have."""
    if not isinstance(payload, Charter) or rules is LATEST:
        return encode(payload)
    known, defaults = _as_of(rules.version, Charter).__struct_fields__, plain(Charter())
    return encode(
        {name: value for name, value in plain(payload).items() if name in known or value != defaults[name]}
    )


def fields_of(struct: type[Struct], rules: Rules) -> tuple[str, ...]:
    """The fields that a payload, or a table in one, has under these rules."""
    return _struct_as_of(rules.version, struct).__struct_fields__


def without_later_fields(observed: S, rules: Rules) -> S:
    """A receipt or a check, less the observations that the study's rules have no field for."""
    known = fields_of(type(observed), rules)
    fields = {name: value for name, value in msgspec.structs.asdict(observed).items() if name in known}
    inner = {
        name: without_later_fields(value, rules)
        for name, value in fields.items()
        if isinstance(value, Struct)
    }
    return type(observed)(**fields | inner)


def payload_types(version: int) -> dict[str, Any]:
    return {kind: _as_of(version, payload) for kind, payload in KINDS.items() if payload.since <= version}


@cache
def decoder(kind: str, version: int = LATEST.version) -> "msgspec.json.Decoder[Any]":
    """Raises KeyError for a kind that this version does not have."""
    if KINDS[kind].since > version:
        raise KeyError(kind)
    # Not strict, so that numeric fields take "NaN", "Infinity" and large integers as strings.
    return msgspec.json.Decoder(_as_of(version, KINDS[kind]), strict=False)


def _as_of(version: int, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if version == LATEST.version:
        return kind
    if origin is Annotated:
        if (marks := arguments[1].extra or {}).get("since", 1) > version:
            return marks["was"][0]
        return Annotated[_as_of(version, arguments[0]), *arguments[1:]]
    if origin in (typing.Union, types.UnionType):
        return reduce(operator.or_, (_as_of(version, argument) for argument in arguments))
    if origin in (list, dict):
        return origin[*(_as_of(version, argument) for argument in arguments)]
    return _struct_as_of(version, kind) if isinstance(kind, type) and issubclass(kind, Struct) else kind


@cache
def _struct_as_of(version: int, struct: type[Struct]) -> type[msgspec.Struct]:
    fields: list[Any] = []
    declared = msgspec.structs.fields(struct)
    for field in declared:
        marks = {
            key: value
            for meta in getattr(field.type, "__metadata__", ())
            for key, value in (meta.extra or {}).items()
        }
        if marks.get("since", 1) <= version:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            fields.append((field.name, _as_of(version, field.type), default))
        elif "was" in marks:
            was, *default = marks["was"]
            fields.append((field.name, _as_of(version, was), *default))
    spelt = {field.name: field.encode_name for field in declared}
    return msgspec.defstruct(struct.__name__, fields, kw_only=True, forbid_unknown_fields=True, rename=spelt)
