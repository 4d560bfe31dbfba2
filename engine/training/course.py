"""A cell's settings fitted to its data: which network, how many steps, what validates. Imports no torch."""

import msgspec

from ... import adapters
from ...charter import InputError
from ..data.store import StoreHeader
from .settings import MAX_STEPS, Settings

SMOKE_STEPS = 3
SMOKE_VALIDATION = 64


class Course(msgspec.Struct, frozen=True, kw_only=True):
    network: adapters.NetworkSpec
    # Images or characters: those that train, those held out, and those of the latter that are evaluated.
    training: int
    held_out: int
    validating: int
    epoch_steps: int
    steps: int
    batch_size: int
    # The steps after which the network is validated.
    validations: tuple[int, ...]

    @property
    def budget(self) -> int:
        return self.steps * self.batch_size


def fit(settings: Settings, data: StoreHeader, *, smoke: bool = False) -> Course:
    network = _network(settings, data)
    if data.kind == "text":
        held_out = data.sizes["test"]
        # The first character of a passage is not predicted, and an example is one context of characters.
        available, example = held_out - 1, network.input_shape[0]
    else:
        held_out = available = max(1, round(settings.holdout * data.sizes["train"]))
        example = 1
    training = data.sizes["train"] - held_out
    examples = (training - (data.kind == "text")) // example
    if examples < settings.batch_size:
        raise InputError(
            f"batch_size: data {settings.data} has only {examples} training examples, "
            f"fewer than one batch of {settings.batch_size}"
        )
    if data.kind == "images" and settings.normalization == "cifar10" and data.shape[0] != 3:
        raise InputError(f'normalization: "cifar10" is for colour images, and {settings.data} is grey')
    epoch_steps = examples // settings.batch_size
    steps = settings.steps or max(1, round((settings.epochs or 0) * epoch_steps))
    if steps > MAX_STEPS:
        raise InputError(f"epochs: these make {steps:,} steps and the limit is {MAX_STEPS:,}")
    validating, count = min(available, settings.validation_size or available), settings.validations
    if smoke:
        steps, validating, count = min(steps, SMOKE_STEPS), min(validating, SMOKE_VALIDATION), 1
    return Course(
        network=network,
        training=training,
        held_out=held_out,
        validating=validating,
        epoch_steps=epoch_steps,
        steps=steps,
        batch_size=settings.batch_size,
        validations=spaced(steps, count),
    )


def spaced(steps: int, count: int) -> tuple[int, ...]:
    """At most `count` evenly spaced steps, ending with the last."""
    return tuple(sorted({-(-steps * part // count) for part in range(1, count + 1)}))


def _network(settings: Settings, data: StoreHeader) -> adapters.NetworkSpec:
    classes = len(data.classes)
    task: adapters.Task = adapters.TextTask(classes)
    if data.kind == "images":
        task = adapters.ImageTask(
            channels=data.shape[0], size=settings.resize or data.shape[1], classes=classes
        )
    try:
        return adapters.network_spec(settings.network, task)
    except adapters.SpecError as error:
        raise InputError(f"data: {settings.data} holds {data.kind}, and {error}") from error
