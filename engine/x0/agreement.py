"""Whether a device computes what the CPU does, on which X0 has checked the rules.

Both sides take each step from the CPU's state, on the same random batch and with the same random draws, so
that rounding cannot build up. The arithmetic is float32, and no step is captured as a graph.
"""

import math
from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ...adapters import Network, build_network, build_rule
from ...charter.entries.values import Values, digest
from ..builtin.measured import Measured
from ..training import weights
from ..training.hardware import open_device
from ..training.settings import Settings, parse
from ..training.step import build_optimizer, parameter_groups
from .case import Tensors, difference, random_batch

# Relative, for any one tensor. Rounding flips a few ReLUs, which in resnet56 moves an update by up to 0.03.
TOLERANCE = 0.2
_IMAGES, _CONTEXTS = 8, 2
_RATE = 1e-3


def compare_with_cpu(
    kind: str, cells: Iterable[Values], steps: int = 2, *, deterministic: bool = True
) -> list[Measured]:
    """For each rule and network among these runs' values, what differed most on a device of this kind.

    It needs no data. `family` holds the network's name. The device is opened in the calling process.
    """
    device = open_device(kind, torch.get_num_threads(), "float32", deterministic=deterministic)
    distinct = {digest([it.rule, it.network, it.for_rule, it.optimizer]): it for it in map(parse, cells)}
    found = []
    for settings in distinct.values():
        name, error = max(
            _errors(settings, device, steps), key=lambda it: math.inf if math.isnan(it[1]) else it[1]
        )
        found.append(Measured(settings.network, settings.rule, name, error, TOLERANCE, error <= TOLERANCE))
    return found


def placed(network: Network, device: torch.device) -> Network:
    return deepcopy(network).to(device)


def _errors(settings: Settings, device: torch.device, steps: int) -> Iterator[tuple[str, float]]:
    network = build_network(settings.network)
    tried, trusted = _Side(placed(network, device), settings), _Side(network, settings)
    for number in range(steps):
        batch = random_batch(
            network.spec, number, torch.float32, _CONTEXTS if network.reads_text else _IMAGES
        )
        tried.take_state(trusted)
        expected = trusted.step(*batch)
        try:
            actual = tried.step(*batch, updates=expected["updates"])
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError) as error:  # as for a kernel or a type that the device lacks
            yield f"a step raised {type(error).__name__}", math.inf
            return
        yield from (
            (name, difference(actual[name], tensors)) for name, tensors in expected.items() if tensors
        )


class _Side:
    """A rule and its optimizer on one device. What it reports is on the CPU."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self.rule = build_rule(settings.rule, network, settings.for_rule)
        self.like = network.head.dense.weight
        groups = parameter_groups(self.rule, replace(settings, head_lr=None, head_weight_decay=None))
        self.optimizer = build_optimizer(groups, settings, torch.full((1,), _RATE, device=self.like.device))
        self.draws = _CpuDraws()

    def take_state(self, other: "_Side") -> None:
        theirs = weights.learned(other.rule)
        for name, tensor in weights.learned(self.rule).items():
            tensor.copy_(theirs[name])

    def step(self, inputs: Tensor, targets: Tensor, updates: Tensors | None = None) -> dict[str, Tensors]:
        """The optimizer gets `updates` if given, since Adam would make a whole step of a rounding error."""
        rule, parameters = self.rule, {str(at): it for at, it in enumerate(self.rule.parameters())}
        inputs = inputs.to(self.like if inputs.is_floating_point() else self.like.device)
        with self.draws:
            loss = rule.step(inputs, targets.to(self.like.device))
        own = {name: it.grad for name, it in parameters.items() if it.grad is not None}
        found = {
            "loss": _on_cpu({"loss": loss}),
            "updates": _on_cpu(own),
            "batch statistics": _on_cpu(dict(rule.network.named_buffers())),
            "predictions": _on_cpu({"log-probabilities": rule.predict(inputs)}),
        }
        for name in own.keys() & (updates or {}).keys():
            own[name].copy_((updates or {})[name])
        before = self.flat_weights()
        self.optimizer.step()
        return found | {"the optimizer's step": {"change": self.flat_weights() - before}}

    def flat_weights(self) -> Tensor:
        return torch.cat([it.detach().cpu().flatten() for it in self.rule.parameters()])


def _on_cpu(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}


class _CpuDraws(TorchDispatchMode):
    """Makes a rule's random draws on the CPU, because each kind of device has a generator of its own."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.generator = torch.Generator().manual_seed(0)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (asked := kwargs.get("generator")) is None:
            return func(*args, **kwargs)
        here = {"generator": self.generator} | ({"device": torch.device("cpu")} if "device" in kwargs else {})
        drawn = func(*(it.cpu() if isinstance(it, Tensor) else it for it in args), **kwargs | here)
        return args[0].copy_(drawn) if func.overloadpacket.__name__.endswith("_") else drawn.to(asked.device)
