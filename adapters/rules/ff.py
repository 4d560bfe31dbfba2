"""Forward-Forward. A candidate label is laid over the input, and each block learns to tell if it is true:

    goodness   g = mean(y²)       over the block's output for one image or token
    loss       softplus(γ(θ − g⁺)) + softplus(γ(g⁻ − θ))     g⁺ for the true label, g⁻ for a uniform wrong one
    output     y / √g, detached

γ is `sharpness`. θ is a constant or, when "paired", (g⁺ + g⁻)/2. A class's score is the log-odds that
this loss fits, γ·g (half that when paired) under its candidate, averaged over all hidden blocks but the
first. The head is never used.

An image's candidate is a 4×4 pattern tiled over it. A token's is a code added to its embedding; candidates
attend to themselves and to earlier tokens that carry none, since an earlier true candidate is the next input.

Dense networks also have the three parts of Hinton's own recipe, each behind a setting:

    label                the candidate is a one-hot code in place of the first pixels, and the input is then
                         normalized as every output is
    peer normalization   each block's loss gains λ·mean((m − mean m)²), where m ← 0.9 m + 0.1 y⁺ is a unit's
                         mean activity on positives. Its slope passes a ReLU that is off, to revive the unit
    linear readout       a softmax classifier of the normalized outputs of the blocks that score, under the
                         mean of all candidates. It learns by its own gradient, and predicts in one pass
"""

import math
from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..costs import Costs
from ..parts import Soma, Wiring
from ..rule import Rule
from ..settings import FfSettings
from ..specs import SpecError
from ..survey import Survey
from ..tensors import from_rows, to_rows, wide

TILE = 4
PEER_MOMENTUM, PEER_START = 0.9, 0.5
# Floats in one block's output, above which `scores` takes fewer candidates a pass. A CPU is fastest on what
# fits its cache, and a GPU on few, large operations.
SCORED_AT_ONCE_ON_CPU, SCORED_AT_ONCE = 2**19, 2**25
T = TypeVar("T")


class ForwardForward(Rule[FfSettings]):
    def setup(self) -> None:
        spec = self.network.spec
        self.units = Survey(self.network).block_units
        if self.network.reads_text:
            # Orthonormal, if there are as many features as tokens.
            codes = nn.init.orthogonal_(
                torch.empty(spec.task.classes, self.units[0]), generator=self.fixed_draws
            )
            codes = functional.normalize(codes)
        else:
            channels, side, _ = spec.input_shape
            tiles = torch.randint(2, (spec.task.classes, channels, TILE, TILE), generator=self.fixed_draws)
            index = torch.arange(side) % TILE
            codes = to_rows(2.0 * tiles[:, :, index][..., index] - 1)
        self.codes = self.keep(
            "codes", self.pixel_codes() if self.settings.label == "pixels" else self.settings.overlay * codes
        )
        hidden = self.units[:-1]
        self.mean_activities = [
            self.keep(f"mean_activity.{k}", torch.full((units,), PEER_START))
            for k, units in enumerate(hidden if self.settings.peer_normalization else ())
        ]
        self.readout: Tensor | None = None
        if self.settings.readout == "linear":
            self.readout = self.keep("readout", torch.zeros(spec.task.classes, sum(_scoring(hidden))))

    def pixel_codes(self) -> Tensor:
        spec = self.network.spec
        if spec.task.classes >= math.prod(spec.input_shape):
            raise SpecError(
                f'label = "pixels": a code for {spec.task.classes} classes would hide the whole image'
            )
        return torch.eye(spec.task.classes)

    def parameters(self) -> list[Tensor]:
        hidden = [parameter for block in self.network.hidden for parameter in block.parameters()]
        return hidden + self.head_parameters()

    def head_parameters(self) -> list[Tensor]:
        return [] if self.readout is None else [self.readout]

    def negatives(self, targets: Tensor) -> Tensor:
        classes = len(self.codes)
        return (targets + torch.empty_like(targets).random_(1, classes, generator=self.generator)) % classes

    def learn(self, inputs: Tensor, targets: Tensor) -> Tensor:
        # One batch holds both, so that batch statistics cannot tell a positive from a negative.
        candidates = torch.stack((targets, self.negatives(targets)))
        sharpness, threshold = self.settings.sharpness, self.settings.threshold
        losses = []
        embedded, wirings = self.read(inputs, self.train_costs)
        for k, (y, goodness) in enumerate(self.ascend(embedded, candidates, wirings, self.train_costs)):
            positive, negative = goodness.view(2, -1)
            theta = (positive + negative) / 2 if threshold == "paired" else threshold
            margins = sharpness * torch.stack((theta - positive, negative - theta))
            losses.append(functional.softplus(margins).sum(0).mean())
            # The loss's slope in g, then g's in y. A paired θ has no slope, as its two margins are equal.
            slopes = margins.sigmoid() * (4 * sharpness / y.numel())
            slopes[0].neg_()
            signal = to_rows(y.detach()) * slopes.view(-1, 1)
            if self.mean_activities:
                signal[: len(inputs)] += self.peer_slope(self.mean_activities[k], y.detach()[: len(inputs)])
            torch.autograd.backward(y, from_rows(signal, y))
        if self.readout is not None:
            features, logits = self.classify(inputs, self.readout, self.train_costs)
            _, error = self.query(logits, targets)
            self.train_costs.macs += len(inputs) * self.readout.numel()
            self.readout.grad = wide(error.T @ features) / len(inputs)
        return torch.stack(losses).mean()

    def peer_slope(self, mean: Tensor, positives: Tensor) -> Tensor:
        """Moves the units' mean activities, and gives the slope of their spread in one positive's output."""
        mean.lerp_(wide(positives).mean(0), 1 - PEER_MOMENTUM)
        gain = 2 * self.settings.peer_normalization * (1 - PEER_MOMENTUM) / positives.numel()
        return gain * (mean - mean.mean())

    @torch.no_grad()
    def classify(self, inputs: Tensor, readout: Tensor, costs: Costs) -> tuple[Tensor, Tensor]:
        """The linear readout's features and logits."""
        y, features = self.overlaid(inputs, self.codes.mean(0).repeat(1, len(inputs), 1)), []
        for block in self.network.hidden:
            y = block(y, Wiring(costs))
            y = _normalized(y, _goodness(y))
            features.append(y)
        rows = torch.cat(_scoring(features), dim=1)
        costs.macs += len(rows) * readout.numel()
        return rows, rows @ readout.T

    def scores(self, inputs: Tensor) -> Tensor:
        if self.readout is not None:
            return self.classify(inputs, self.readout, self.eval_costs)[1]
        shape = inputs.shape if self.network.reads_text else inputs.shape[:1]
        classes = torch.arange(len(self.codes), device=inputs.device)
        at_once = SCORED_AT_ONCE_ON_CPU if inputs.is_cpu else SCORED_AT_ONCE
        embedded, wirings = self.read(inputs, self.eval_costs)
        scores, shared = [], list(wirings)
        for some in torch.split(classes, max(1, at_once // (shape.numel() * max(self.units)))):
            candidates = some.view(-1, *[1] * len(shape)).expand(-1, *shape)
            goodness = [g for _, g in self.ascend(embedded, candidates, iter(shared), self.eval_costs)]
            scores.append(torch.stack(_scoring(goodness)).mean(0).view(candidates.shape))
        gain = self.settings.sharpness / (2 if self.settings.threshold == "paired" else 1)
        return gain * torch.cat(scores).movedim(0, -1)

    def overlaid(self, images: Tensor, codes: Tensor) -> Tensor:
        """One batch of all images under all their (candidate, batch, value) codes, which it may overwrite."""
        if self.settings.label == "pixels":
            rest = to_rows(images)[:, codes.shape[-1] :].expand(len(codes), -1, -1)
            rows = torch.cat((codes, rest), dim=-1).flatten(0, 1)
            rows = _normalized(rows, _goodness(rows))
        else:
            rows = codes.add_(to_rows(images)).flatten(0, 1)
        return from_rows(rows, images[:1].expand(len(rows), -1, -1, -1))

    def read(self, inputs: Tensor, costs: Costs) -> tuple[Tensor, Iterator[Wiring]]:
        """What the candidates are laid over, and a wiring for each block that they pass through."""
        first, *rest = self.network.hidden
        if self.network.reads_text:
            embedded = first(inputs, Wiring(costs))
            return embedded, _contexts(rest, embedded, costs)
        return inputs, iter([(RevivingWiring if self.mean_activities else Wiring)(costs)] * (1 + len(rest)))

    def ascend(
        self, inputs: Tensor, candidates: Tensor, wirings: Iterator[Wiring], costs: Costs
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each hidden block's output and goodness, for (candidate, batch[, position]) labels."""
        first, *rest = self.network.hidden
        codes = functional.embedding(candidates, self.codes)
        if self.network.reads_text:
            y = (inputs + codes).flatten(0, 1)
        else:
            y = first(self.overlaid(inputs, codes), next(wirings))
        for block in (*rest, None):
            goodness = _goodness(y)
            costs.local_observations += len(goodness)
            yield y, goodness
            if block is not None:
                y = block(_normalized(y, goodness), next(wirings))


def _contexts(blocks: list[nn.Module], clean: Tensor, costs: Costs) -> Iterator[Wiring]:
    """Takes the clean text through each block only when asked, so that training holds one block's graph."""
    for block in blocks:
        wiring = CandidateWiring(costs)
        clean = block(_normalized(clean, _goodness(clean)), wiring)
        yield wiring


def _scoring(by_block: list[T]) -> list[T]:
    """The first block has a say in predictions only if there is no other."""
    return by_block[1:] or by_block


def _goodness(y: Tensor) -> Tensor:
    rows = wide(to_rows(y.detach()))
    return torch.square(rows.norm(dim=1)) / rows.shape[1]


def _normalized(y: Tensor, goodness: Tensor) -> Tensor:
    return from_rows(to_rows(y.detach()) * (goodness + 1e-8).rsqrt().unsqueeze(1), y)


class RevivingWiring(Wiring):
    """A signal passes a soma that is off. That of goodness, 2y, is zero there anyway."""

    def soma(self, soma: Soma, u: Tensor) -> Tensor:
        return u - u.detach().clamp(max=0)


class CandidateWiring(Wiring):
    """Runs one decoder block on clean tokens, keeping their keys and values, and then on any candidates."""

    context: tuple[Tensor, Tensor] | None = None

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self.context is None:
            self.context = k, v
            return super().attend(q, k, v)
        keys, values = self.context  # (B, H, T, D)
        length, features = keys.shape[2:]
        q, k, v = (x.view(-1, *keys.shape).movedim(0, 2) for x in (q, k, v))  # (B, H, C, T, D)
        q = q.contiguous() * features**-0.5
        not_earlier = q.new_full((length, length), -torch.inf).triu()
        scores = (q.flatten(2, 3) @ keys.mT).view(*q.shape[:-1], length) + not_earlier  # (B, H, C, T, T)
        scores.diagonal(dim1=-2, dim2=-1).copy_((q * k).sum(-1))  # a candidate stands in for its clean token
        weights = scores.softmax(-1)
        own = weights.diagonal(dim1=-2, dim2=-1).unsqueeze(-1)
        y: Tensor = (weights.flatten(2, 3) @ values).view(q.shape) + own * (v - values.unsqueeze(2))
        macs = 2 * q.numel() * length
        self.charge(y, macs, descent=2 * macs)
        return y.movedim(2, 0).flatten(0, 1)
