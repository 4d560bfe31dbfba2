"""What an engine cell may be told, and what each setting means. Imports no torch."""

import re
from collections.abc import Callable, Container
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ... import adapters
from ...adapters.catalog import NETWORKS, RULES
from ...charter import InputError
from ...charter.entries.values import LARGEST_EXACT, Value, Values, nearest, spell

MAX_STEPS = 10_000_000

Whole = Annotated[int, Meta(ge=1, le=MAX_STEPS)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    rule: str
    network: str
    data: str
    # A label with no effect, for an axis whose overrides give it meaning.
    variant: Value = ""

    # The budget: exactly one of `epochs` and `steps`. An epoch leaves out its last, partial batch.
    epochs: Annotated[float, Meta(gt=0, le=MAX_STEPS)] | None = None
    steps: Whole | None = None
    batch_size: Annotated[int, Meta(ge=2, le=2**16)] = 64

    # Left out, these two come from the rule's recipe for the network's family.
    optimizer: Literal["sgd", "adam", "adamw"]
    lr: Amount
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Amount = 0.0
    # For the map that gives the logits, where they differ from `lr` and `weight_decay`.
    head_lr: Amount | None = None
    head_weight_decay: Amount | None = None
    # The rate climbs in a line for `warmup`, a fraction of the steps, and then follows the schedule.
    # "cooldown" holds it for half of the steps that remain, and then takes it down in a line.
    schedule: Literal["cosine", "constant", "cooldown"] = "cosine"
    warmup: Annotated[float, Meta(ge=0, le=1)] = 0.1
    # Fractions of the steps, written as "0.5, 0.75". After each, the rate is cut tenfold.
    milestones: tuple[Annotated[float, Meta(gt=0, lt=1)], ...] = ()
    precision: Literal["float32", "tf32", "bf16"] = "float32"

    # For images; a text ignores them. `holdout` is the fraction of the training images that validates.
    augmentation: Literal["none", "crop", "crop-flip"] = "none"
    normalization: Literal["data", "cifar10", "unit"] = "data"
    resize: Annotated[int, Meta(ge=2, le=64)] | None = None
    holdout: Annotated[float, Meta(gt=0, le=0.5)] = 0.1
    split_seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    # Evenly spaced, the last at the end; each on at most `validation_size` images or characters.
    validations: Annotated[int, Meta(ge=1, le=300)] = 10
    validation_size: Annotated[int, Meta(ge=1)] | None = None
    # The weights that are reported, kept and tested: the last step's, or those of the best validation.
    endpoint: Literal["last", "best"] = "last"

    # Left out, a cell fine-tunes if the plan gives it weights.
    transfer: Literal["probe", "finetune", "scratch"] | None = None

    # Not a key of plans: the values that belong to the rule, such as `beta`.
    for_rule: Values = {}


def _choices(kind: msgspec.inspect.Type) -> list[object]:
    if isinstance(kind, msgspec.inspect.UnionType):
        return [choice for each in kind.types for choice in _choices(each)]
    return list(kind.values) if isinstance(kind, msgspec.inspect.LiteralType) else []


_FIELDS = {field.name: field for field in msgspec.structs.fields(Settings) if field.name != "for_rule"}
_CHOICES = {name: _choices(msgspec.inspect.type_info(field.type)) for name, field in _FIELDS.items()}


def parse(values: Values) -> Settings:
    """One run's flat values, checked and with the defaults filled in."""
    values = {name: _whole(value) for name, value in values.items()}
    rule = _known("rule", values, RULES, adapters.rule_names)
    network = _known("network", values, NETWORKS, adapters.network_names)
    try:
        spec, family = adapters.rule_spec(rule), adapters.network_family(network)
        own = {name: values.pop(name) for name in spec.settings.__struct_fields__ if name in values}
        adapters.rule_settings(rule, family, own)
    except adapters.SpecError as error:
        raise InputError(str(error)) from error

    if unknown := next((name for name in values if name not in _FIELDS), None):
        raise InputError(f"{unknown}: {_not_a_setting(unknown, rule)}")
    if recipe := spec.recipes.get(family):
        values.setdefault("optimizer", recipe.optimizer)
        # The recipe's rate suits only its own optimizer.
        if str(values["optimizer"]).lower() == recipe.optimizer:
            values.setdefault("lr", recipe.rate)
    checked = {name: _convert(name, value) for name, value in values.items()}
    if missing := next((name for name in _FIELDS if _FIELDS[name].required and name not in values), None):
        raise InputError(f"{missing}: this cell has none; add it to the plan's settings")
    if ("epochs" in values) == ("steps" in values):
        raise InputError("steps: give a cell its budget as either `steps` or `epochs`")
    return Settings(**checked, for_rule=own)  # type: ignore[arg-type]


def _whole(value: Value) -> Value:
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT:
        return int(value)
    return value


def _known(field: str, values: Values, built_in: Container[Value], every: Callable[[], list[str]]) -> str:
    if field not in values:
        close = nearest(field, values)
        hint = close.replace("did you mean", "is it misspelt as") if close.startswith("did") else "add one"
        raise InputError(f"{field}: an engine plan needs an axis or a setting of this name; {hint}")
    # Listing plugins reads the metadata of every installed package, so built-in names come first.
    if values[field] not in built_in and values[field] not in (names := every()):
        raise InputError(f"{field}: there is none named {values[field]!r}; {nearest(values[field], names)}")
    return str(values[field])


def _not_a_setting(name: str, rule: str) -> str:
    settings = {each: adapters.rule_spec(each).settings.__struct_fields__ for each in adapters.rule_names()}
    if owners := [each for each, fields in settings.items() if name in fields]:
        where = f'an override with when = {{ rule = "{owners[0]}" }}'
        return f"it is a setting of {' and '.join(owners)}, not of {rule}; put it in {where}"
    meant = "lr" if name.lower() in ("learning_rate", "rate") else name
    return f"the engine has no such setting; {nearest(meant, [*_FIELDS, *settings[rule]])}"


def _convert(name: str, value: Value) -> object:
    kind = _FIELDS[name].type
    if name == "milestones":
        try:
            return msgspec.convert([float(part) for part in str(value).split(",") if value != ""], kind)
        except ValueError:
            raise InputError(
                f'{name}: {spell(value)} will not do; give fractions of the steps, as in "0.5, 0.75"'
            ) from None
    choices = _CHOICES[name]
    try:
        return msgspec.convert(value.lower() if choices and isinstance(value, str) else value, kind)
    except msgspec.ValidationError as error:
        fix = nearest(value, choices) if choices else re.sub(r"`| \| null", "", str(error)).lower()
        raise InputError(f"{name}: {spell(value)} will not do; {fix}") from error
