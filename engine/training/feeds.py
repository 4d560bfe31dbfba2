"""Batches, cut on the device from data that stays there.

The host draws one epoch's choices at a time into two tables, from streams that depend only on the seed and
the epoch. A step finds its row by a clock on the device, so it can be captured, and a resumed run needs no
generator state.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.store import Array, Split, StoreHeader
from .course import Course
from .settings import Settings

Batch = tuple[Tensor, Tensor]

# As Dual Propagation's authors normalize CIFAR-10.
_CIFAR10 = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
_LEAST_EVALUATION_BATCH = 32


def _stream(purpose: str, seed: int, epoch: int) -> np.random.RandomState:
    key = hashlib.sha256(f"{purpose}:{seed}:{epoch}".encode()).digest()
    return np.random.RandomState(np.frombuffer(key, "<u4"))


def _resized(pixels: Tensor, side: int | None) -> Tensor:
    """Bilinear and in bytes, as Pillow does it. On the CPU, so that every device gets the same images."""
    if side in (None, pixels.shape[1]):
        return pixels
    scaled = functional.interpolate(pixels.permute(0, 3, 1, 2), side, mode="bilinear", antialias=True)
    return scaled.permute(0, 2, 3, 1).contiguous()


class Feed(ABC):
    """One split of a data set. `order` and `moves` have a row for each step of the present epoch."""

    def __init__(self, course: Course, seed: int, device: torch.device) -> None:
        self.course, self.seed, self.device = course, seed, device
        self.rows = min(course.epoch_steps, course.steps)
        self.order = torch.zeros(self.rows, course.batch_size, dtype=torch.long, device=device)
        self.moves = torch.zeros(self.rows, 3, course.batch_size, dtype=torch.long, device=device)
        self.order_hash, self.moves_hash = hashlib.sha256(), hashlib.sha256()
        self.epochs_drawn = 0
        self.evaluation_batch = max(course.batch_size, _LEAST_EVALUATION_BATCH)

    def draw_through(self, step: int) -> None:
        """Fills the tables for the epoch that holds this step, counted from 0, and hashes all so far."""
        while (epoch := self.epochs_drawn) <= step // self.rows:
            used = min(self.rows, self.course.steps - epoch * self.rows)
            for table, hashed, drawn in (
                (self.order, self.order_hash, self.draw_order(_stream("order", self.seed, epoch))),
                (self.moves, self.moves_hash, self.draw_moves(_stream("augmentation", self.seed, epoch))),
            ):
                hashed.update(drawn[:used].astype("<i8").data)
                table.copy_(torch.from_numpy(drawn))
            self.epochs_drawn += 1

    def batch(self, clock: Tensor) -> Batch:
        """The batch of the step that the one-element `clock` counts."""
        row = clock % self.rows
        return self.cut(self.order.index_select(0, row)[0], self.moves.index_select(0, row)[0])

    def draw_moves(self, stream: np.random.RandomState) -> Array:
        return np.zeros(self.moves.shape, np.int64)

    @abstractmethod
    def draw_order(self, stream: np.random.RandomState) -> Array: ...

    @abstractmethod
    def cut(self, places: Tensor, moves: Tensor | None = None) -> Batch: ...

    @abstractmethod
    def sample(self) -> Batch:
        """A fixed batch of training examples, not augmented."""

    @abstractmethod
    def validation(self) -> Iterator[Batch]: ...

    @abstractmethod
    def everything(self) -> Iterator[Batch]: ...


class ImageFeed(Feed):
    def __init__(
        self,
        split: Split,
        header: StoreHeader,
        settings: Settings,
        course: Course,
        seed: int,
        device: torch.device,
    ) -> None:
        super().__init__(course, seed, device)
        self.pixels = _resized(torch.from_numpy(split.inputs), settings.resize).to(
            device
        )  # (N, H, W, C), uint8
        self.labels = torch.from_numpy(split.labels).to(device)
        # RandomState, because NumPy promises that its stream will never change.
        shuffled = np.random.RandomState(settings.split_seed).permutation(header.sizes["train"])
        self.training, self.validating = shuffled[course.held_out :], shuffled[: course.validating]

        mean, std = map(
            torch.tensor, _CIFAR10 if settings.normalization == "cifar10" else (header.mean, header.std)
        )
        # "unit" leaves pixels between 0 and 1. They are still centred at first, for the padding's sake.
        self.mean_colour = mean.to(device) if settings.normalization == "unit" else None
        std = torch.ones_like(std) if settings.normalization == "unit" else std
        # Spread over a whole image: a broadcast over three channels would not be vectorized.
        self.scale, self.shift = (
            x.expand(self.pixels.shape[1:]).contiguous().to(device) for x in (1 / (255 * std), -mean / std)
        )
        side = self.pixels.shape[1]
        self.padding = 0 if settings.augmentation == "none" else max(1, round(side / 8))
        self.flips = settings.augmentation == "crop-flip"
        span = torch.arange(side, device=device)
        self.spans = torch.stack((span, span.flip(0)))
        self.tops = torch.arange(course.batch_size, device=device) * (side + 2 * self.padding)

    def draw_order(self, stream: np.random.RandomState) -> Array:
        return stream.permutation(self.training)[: self.order.numel()].reshape(self.order.shape)

    def draw_moves(self, stream: np.random.RandomState) -> Array:
        """For each image: its first row and column within the padding, and whether it is mirrored."""
        offsets = 2 * self.padding + 1
        ends = (offsets, offsets, 1 + self.flips)
        return np.stack([stream.randint(end, size=self.order.shape, dtype=np.int64) for end in ends], axis=1)

    def cut(self, places: Tensor, moves: Tensor | None = None) -> Batch:
        images = self.pixels.index_select(0, places).float().mul_(self.scale).add_(self.shift)
        if moves is not None and self.padding:
            top, left, mirrored = moves
            padded = functional.pad(images, (0, 0, *[self.padding] * 4))  # 0 is now the mean colour
            rows = (self.tops + top)[:, None] + self.spans[0]  # (B, H), among the rows of the whole batch
            columns = left[:, None] + self.spans.index_select(0, mirrored)  # (B, W)
            index = rows[:, :, None] * padded.shape[2] + columns[:, None, :]
            images = padded.flatten(0, 2).index_select(0, index.flatten()).view(images.shape)
        if self.mean_colour is not None:
            images.add_(self.mean_colour)
        return images.permute(0, 3, 1, 2), self.labels.index_select(0, places)

    def sample(self) -> Batch:
        return next(self._batches(self.training[: self.course.batch_size]))

    def validation(self) -> Iterator[Batch]:
        return self._batches(self.validating)

    def everything(self) -> Iterator[Batch]:
        return self._batches(np.arange(len(self.pixels)))

    def _batches(self, places: Array) -> Iterator[Batch]:
        return map(self.cut, torch.split(torch.tensor(places, device=self.device), self.evaluation_batch))


class TextFeed(Feed):
    """An example is one context of characters from a random place, each with the next as its target."""

    def __init__(
        self, split: Split, header: StoreHeader, course: Course, seed: int, device: torch.device
    ) -> None:
        super().__init__(course, seed, device)
        points = [ord(character) for character in header.classes]
        token_of = np.zeros(max(points) + 1, np.int32)
        token_of[points] = range(len(points))
        self.tokens = torch.from_numpy(token_of.take(split.inputs, mode="clip")).to(device)
        self.context = course.network.input_shape[0]
        self.window = torch.arange(self.context + 1, device=device)

    def draw_order(self, stream: np.random.RandomState) -> Array:
        return stream.randint(self.course.training - self.context, size=self.order.shape, dtype=np.int64)

    def cut(self, places: Tensor, moves: Tensor | None = None) -> Batch:
        windows = self.tokens.index_select(0, (places[:, None] + self.window).flatten()).view(len(places), -1)
        return windows[:, :-1].long(), windows[:, 1:].long()

    def sample(self) -> Batch:
        return self.cut(torch.arange(self.course.batch_size, device=self.device) * self.context)

    def validation(self) -> Iterator[Batch]:
        return self._passage(self.tokens[self.course.training :][: self.course.validating + 1])

    def everything(self) -> Iterator[Batch]:
        return self._passage(self.tokens)

    def _passage(self, tokens: Tensor) -> Iterator[Batch]:
        """Every character but the first is a target once, in contexts that do not overlap."""
        inputs, targets = tokens[:-1].long(), tokens[1:].long()
        whole = len(inputs) - len(inputs) % self.context
        if whole:
            parts = (
                torch.split(x[:whole].view(-1, self.context), self.evaluation_batch)
                for x in (inputs, targets)
            )
            yield from zip(*parts, strict=True)
        if whole < len(inputs):
            yield inputs[None, whole:], targets[None, whole:]


def open_feed(
    split: Split, header: StoreHeader, settings: Settings, course: Course, seed: int, device: torch.device
) -> Feed:
    if header.kind == "text":
        return TextFeed(split, header, course, seed, device)
    return ImageFeed(split, header, settings, course, seed, device)
