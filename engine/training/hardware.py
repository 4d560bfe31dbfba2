"""What differs between devices: set-up, precision and the memory meter."""

import ctypes
import platform
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Stops glibc from returning each large activation to the kernel, to fault it in again a step later."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def open_device(kind: str, threads: int, precision: str, *, deterministic: bool) -> torch.device:
    """The executor has hidden every GPU but the cell's own."""
    torch.set_num_threads(threads)
    if kind == "cuda":
        # Left alone, PyTorch uses TF32 in convolutions and not in matrix products.
        mode = "tf32" if precision == "tf32" else "ieee"
        torch.backends.cuda.matmul.fp32_precision = mode
        torch.backends.cudnn.conv.fp32_precision = mode  # type: ignore[attr-defined]
        set_determinism(deterministic)
        # Autograd's own thread for the device gains nothing on one GPU, and warns that it has no context.
        torch.autograd.set_multithreading_enabled(False)
    return torch.device(kind)


def set_determinism(deterministic: bool) -> None:
    """Whether CUDA must do the same sums in the same order in every run.

    Of a step's kernels, only cuDNN's convolutions and the backward pass of fused attention add in no fixed
    order. `torch.use_deterministic_algorithms` would also turn each scatter into a sort, though ours never
    write to one place twice.
    """
    torch.backends.cudnn.deterministic = deterministic
    torch.backends.cuda.enable_flash_sdp(not deterministic)
    torch.backends.cuda.enable_mem_efficient_sdp(not deterministic)
    torch.backends.cuda.enable_cudnn_sdp(not deterministic)


@contextmanager
def choosing_kernels() -> Iterator[None]:
    """In here cuDNN times its kernels on each new shape, unless the run is deterministic: timings vary."""
    torch.backends.cudnn.benchmark = not torch.backends.cudnn.deterministic
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = False


def forget_peak_memory(device: torch.device) -> None:
    """After what is no cost of training: cuDNN's trials of its kernels, or a validation."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def autocast(device: torch.device, precision: str) -> torch.autocast:
    # A cached cast would outlive its step, and a CUDA graph would not repeat it.
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16", cache_enabled=False)


def peak_memory(device: torch.device) -> tuple[int, int]:
    """Bytes allocated and reserved. Off CUDA, both are the process's peak resident size."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return resident, resident
