"""PEPITA: two forward passes and no derivative. The second sees the first's error on its input:

    x′ = x + F e                F fixed and uniform; for text, x is each token's one-hot vector
    G  = (h − h′) x′ᵀ / N       for a hidden synapse with second-pass input x′; a conv averages over positions
    G  = e′ x′ᵀ / N             for the head

h is the synapse's output after the ReLU that follows it (before any pool), or its own output if none does.
Normalization and position parameters do not learn, and both passes use the first's batch statistics.
With `dropout`, both passes drop the same units.
"""

import math

import torch
from torch import Tensor

from ..costs import Costs
from ..parts import BatchNorm, Soma, Synapse, Wiring
from ..rule import Rule
from ..settings import PepitaSettings
from ..survey import Survey
from ..tensors import from_rows, narrow, to_rows, unrounded


class Pepita(Rule[PepitaSettings]):
    def setup(self) -> None:
        spec = self.network.spec
        inputs = spec.task.classes if self.network.reads_text else math.prod(spec.input_shape)
        bound = self.settings.projection * math.sqrt(6 / inputs)
        draw = torch.empty(spec.task.classes, inputs).uniform_(-bound, bound, generator=self.fixed_draws)
        self.projection = self.keep("projection", draw)
        self.dropped = Survey(self.network).soma_units if self.settings.dropout else {}

    def parameters(self) -> list[Tensor]:
        return [
            parameter for synapse in self.network.synapses().values() for parameter in synapse.parameters()
        ]

    @torch.no_grad()
    def learn(self, inputs: Tensor, targets: Tensor) -> Tensor:
        # F e is as small as TF32's spacing around x, and smaller than bfloat16's.
        with unrounded(inputs.device):
            clean = Recorder(self.train_costs)
            clean.masks |= self.draw_masks(len(inputs))
            loss, error = self.query(self.network(inputs, clean), targets)
            modulated = Recorder(self.train_costs, clean)
            _, second_error = self.query(self.network(self.modulate(inputs, error), modulated), targets)
        head = self.network.head.dense
        for synapse, x in modulated.inputs.items():
            h, h_modulated = clean.activities.pop(synapse), modulated.activities.pop(synapse)
            self.correlate(synapse, second_error if synapse is head else h.sub_(h_modulated), x)
        return loss

    def draw_masks(self, examples: int) -> dict[Soma, Tensor]:
        """For each soma that drops units: 0 for those, and for the others the gain that keeps the mean."""
        kept = 1 - self.settings.dropout
        return {
            soma: self.projection.new_empty(examples, units).bernoulli_(kept, generator=self.generator) / kept
            for soma, units in self.dropped.items()
        }

    def modulate(self, inputs: Tensor, error: Tensor) -> Tensor:
        rows = to_rows(error)
        shift = rows @ self.projection
        self.train_costs.macs += len(rows) * self.projection.numel()
        if not self.network.reads_text:
            return inputs + from_rows(shift, inputs)
        index = inputs.unsqueeze(-1)
        return from_rows(shift, error).scatter_add_(-1, index, shift.new_ones(index.shape))

    def correlate(self, synapse: Synapse, signal: Tensor, x: Tensor) -> None:
        x, weight, bias = synapse.operands(x)
        _, *updates = synapse.products(narrow(signal), x, weight, (False, True, bias is not None))
        self.train_costs.macs += synapse.macs(x, signal)
        samples = signal.numel() // signal.shape[1 if signal.ndim == 4 else -1]  # N, times a conv's positions
        for parameter, update in zip((synapse.weight, synapse.bias), updates, strict=True):
            if parameter is not None and update is not None:
                parameter.grad = torch.div(update, samples, out=torch.empty_like(parameter))


class Recorder(Wiring):
    """Keeps each synapse's activity h and, in the second pass, its input."""

    def __init__(self, costs: Costs, first: "Recorder | None" = None) -> None:
        super().__init__(costs, first_pass=first is None)
        self.inputs: dict[Synapse, Tensor] = {}
        self.activities: dict[Synapse, Tensor] = {}
        self.statistics: dict[BatchNorm, tuple[Tensor, Tensor]] = first.statistics if first else {}
        self.masks: dict[Soma, Tensor] = first.masks if first else {}

    def transmit(self, synapse: Synapse, x: Tensor) -> Tensor:
        if not self.first_pass:
            self.inputs[synapse] = x
        self.activities[synapse] = super().transmit(synapse, x)
        return self.activities[synapse]

    def soma(self, soma: Soma, u: Tensor) -> Tensor:
        h = super().soma(soma, u)
        if soma in self.masks:
            h.mul_(self.masks[soma])
        synapse, output = next(reversed(self.activities.items()))
        self.activities[synapse] = h if h.shape == output.shape else output.relu_()
        return h

    def norm(self, norm: BatchNorm, x: Tensor) -> Tensor:
        if not self.first_pass:
            return norm.normalize(x, *self.statistics[norm], by_batch=False)
        # At a momentum of 1 these become the batch's own. What the kernel itself returns differs by device.
        mean, var = torch.zeros_like(norm.running_mean), torch.ones_like(norm.running_var)
        y = norm.normalize(x, mean, var, by_batch=True, momentum=1.0)
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(var, norm.momentum)
        samples = x.numel() // len(var)
        self.statistics[norm] = mean, var * (1 - 1 / samples)  # a running variance is the unbiased one
        return y
