"""Starting from another run's weights, fitted to a new task.

    images   The head is new. Where the channels differ, the first kernels are summed or shared out over them,
             which gives the same response to a grey image as to its copy in colour.
    text     A character that both texts have keeps its rows of the embedding and the head. Others start anew.

A probe always learns a new head. Fine-tuning by the rule that made the weights also takes over the feedback
of its hidden synapses, which they have come to align with.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...adapters import Rule, Settings
from ...adapters.parts import Embedding, Wiring
from ...charter import InputError
from ...charter.plans.plan import Origin
from . import weights


class LinearProbe(Rule[Settings]):
    """Trains the head's dense map alone. The rest is frozen, BatchNorm's statistics included."""

    def parameters(self) -> list[Tensor]:
        return list(self.network.head.dense.parameters())

    def learn(self, inputs: Tensor, targets: Tensor) -> Tensor:
        wiring = Wiring(self.train_costs)
        with self.network.mode(training=False), torch.no_grad():
            features = self.network.features(inputs, wiring)
        logits = wiring.synapse(self.network.head.dense, features)
        loss, error = self.query(logits.detach(), targets)
        torch.autograd.backward(logits, error / targets.numel())
        return loss


def inherit(rule: Rule[Any], about: weights.About, origin: Origin, path: Path) -> None:
    saved, source = _open(path, about)
    names = {part: name for name, part in rule.network.synapses().items()}
    first, head = next(iter(names)), names[rule.network.head.dense]
    place = {character: token for token, character in enumerate(source.classes)}
    new = [token for token, character in enumerate(about.classes) if character in place]
    old = [place[about.classes[token]] for token in new]
    keeps_head = rule.network.reads_text and not isinstance(rule, LinearProbe)

    for name, tensor in weights.learned(rule).items():
        is_feedback = name.startswith("rule.feedback.") and source.rule == about.rule
        if not (name.startswith("network.") or is_feedback):
            continue
        is_head = name.startswith(f"network.{head}.") or name == f"rule.feedback.{head}"
        is_first = name == f"network.{names[first]}.weight"
        given = saved[name].to(tensor.device)
        if is_head and not keeps_head:
            continue
        if is_head or (is_first and isinstance(first, Embedding)):
            tensor[new] = given[old]
        elif given.shape == tensor.shape:
            tensor.copy_(given)
        elif is_first and given.ndim == 4:
            tensor.copy_(given.sum(1, keepdim=True) / tensor.shape[1])
        else:
            raise InputError(
                f"the weights of receipt {origin.receipt[:12]} do not fit this data: {name} has shape "
                f"{tuple(given.shape)} and needs {tuple(tensor.shape)}; use images of the source's size"
            )


def _open(path: Path, about: weights.About) -> tuple[dict[str, Tensor], weights.About]:
    saved, source = weights.read(path)
    if (source.network, source.architecture) != (about.network, about.architecture):
        changed = ", as it was then defined" if source.network == about.network else ""
        raise InputError(f"the starting weights are of {source.network}{changed}, not of {about.network}")
    return saved, source
