"""Tensors with a note beside them, in safetensors files that appear whole or not at all."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from ...charter.entries.values import encode
from ..errors import writing

Note = TypeVar("Note")
# One key only: safetensors writes several in no fixed order, and equal weights must have equal digests.
_KEY = "seatledger"


def write(path: Path, tensors: Mapping[str, Tensor], note: object) -> None:
    partial = path.with_suffix(".partial")
    flat = {name: _flat(tensor) for name, tensor in tensors.items()}
    with writing(safetensors.SafetensorError):
        safetensors.torch.save_file(flat, partial, {_KEY: encode(note).decode()})
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)


def read(path: Path, note: type[Note]) -> tuple[dict[str, Tensor], Note] | None:
    """None if the file is missing, damaged or not one of ours."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            noted = msgspec.json.decode((file.metadata() or {}).get(_KEY, ""), type=note, strict=False)
            return {name: file.get_tensor(name) for name in file.keys()}, noted  # noqa: SIM118
    except (FileNotFoundError, safetensors.SafetensorError, msgspec.MsgspecError):
        return None


def digest(tensors: Mapping[str, Tensor]) -> str:
    hashed = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        hashed.update(f"{name}{tuple(tensor.shape)}".encode())
        hashed.update(_flat(tensor).numpy().data)
    return hashed.hexdigest()


def are_finite(tensors: Mapping[str, Tensor]) -> bool:
    # An extreme is nonfinite if any element is, and finding it makes no copy.
    extremes = [end for x in tensors.values() if x.is_floating_point() for end in (x.amin(), x.amax())]
    return bool(torch.stack(extremes).isfinite().all())


def _flat(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().contiguous()
