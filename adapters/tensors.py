"""Precision, layout and random streams, as every rule and network handles them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def stream(purpose: str, seed: int, device: torch.device | str = "cpu") -> torch.Generator:
    """A generator for one purpose. Were weights and feedback to share a stream, B would equal W."""
    digest = hashlib.sha256(f"{purpose}:{seed}".encode()).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest[:7], "big"))


def wide(x: Tensor) -> Tensor:
    """`x` in float32, or wider if it already is."""
    return x if x.dtype == torch.float64 else x.float()


def narrow(x: Tensor) -> Tensor:
    """`x` as autocast would feed it to a matrix product.

    Casting here bypasses autocast's cache of weights, which would outlive a pass: a rule makes several
    in one step, some with a graph and some without.
    """
    if x.dtype == torch.float32 and torch.is_autocast_enabled(x.device.type):
        return x.to(torch.get_autocast_dtype(x.device.type))
    return x


@contextmanager
def unrounded(device: torch.device) -> Iterator[None]:
    """In here products take their float32 operands whole: no autocast, and on CUDA no TF32."""
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def laid_out(x: Tensor) -> Tensor:
    """Images and convolution kernels in channels-last order; anything else unchanged."""
    return x.to(memory_format=torch.channels_last) if x.ndim == 4 else x


def to_rows(x: Tensor) -> Tensor:
    """One row an image or token and one column a unit. A view, for images in channels-last order."""
    return x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x.flatten(0, -2)


def from_rows(rows: Tensor, like: Tensor) -> Tensor:
    """The inverse of `to_rows(like)`."""
    if like.ndim == 4:
        batch, channels, height, width = like.shape
        return rows.view(batch, height, width, channels).permute(0, 3, 1, 2)
    return rows.view(like.shape)
