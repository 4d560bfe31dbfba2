"""A rough count of a run's multiply-accumulates, to say beforehand how long it should take."""

from collections.abc import Mapping
from pathlib import Path

from ... import adapters
from ...charter.entries.values import Values
from ...charter.plans.plan import Pins, Plan, network_key
from ..data import prepared
from ..data.store import StoreHeader
from ..training.course import fit
from ..training.settings import Settings, parse

# Pins do not hold the size of a data set, so without the data these stand in: CIFAR-10 and Tiny Shakespeare.
_IMAGES = StoreHeader(
    kind="images", classes=[""] * 10, shape=(3, 32, 32), sizes={"train": 50_000, "test": 10_000}, digests={}
)
_TEXT = StoreHeader(kind="text", classes=[""] * 65, sizes={"train": 1_059_625, "test": 55_769}, digests={})


def work(plan: Plan, pins: Pins, values: Values, data: Mapping[str, Path] | None = None) -> float:
    """MACs of training and validation; 0 outside the engine. Closer if told where the prepared data is."""
    if not plan.engine:
        return 0.0
    settings = parse(values)
    is_text = isinstance(adapters.network_spec(settings.network).task, adapters.TextTask)
    usual = _TEXT if is_text else _IMAGES
    course = fit(settings, prepared(data[settings.data]).header if data and settings.data in data else usual)
    validated = (
        len(course.validations) * course.validating / (course.network.input_shape[0] if is_text else 1)
    )
    if settings.rule == "ff" and settings.transfer != "probe":
        validated *= course.network.task.classes
    passes = _passes(settings, course.network.family)
    return pins.networks[network_key(values)].macs * (course.budget * passes + validated)


def _passes(settings: Settings, family: str) -> float:
    """One example's training, in forward passes. Backpropagation's 3 stand for any rule not listed."""
    own = adapters.rule_settings(settings.rule, family, settings.for_rule)
    if settings.transfer == "probe":
        return 1
    if settings.rule == "ep":
        return 2 + 4 * getattr(own, "iterations", 1)
    if settings.rule == "dualprop":
        return 1 + 2 * getattr(own, "passes", 1)
    if settings.rule == "ff":
        # Two examples each, with no signal between blocks. A decoder also runs the clean text.
        return {"resnet": 5, "decoder": 7.4}.get(family, 4)
    return 4 if settings.rule in ("clean_kp", "sdil") else 3
