"""The peer that an expert would write for backpropagation, with the networks of `ordinary`.

It keeps the data on the device and augments whole batches there, and has channels-last tensors, a fused
optimizer and no wait for the device. Compiled, it uses `torch.compile`, with CUDA graphs on a GPU.
"""

import time
from pathlib import Path

import numpy as np
import ordinary
import torch
from torch import nn
from torch.nn import functional

# The first calls compile, and record the graphs.
WARM_STEPS = 4


def picture_batches(folder, size, device):
    pixels = torch.from_numpy(np.load(folder / "train.npy")).to(device)
    labels = torch.from_numpy(np.load(folder / "train-labels.npy")).to(device)
    pixels = functional.pad(pixels, (0, 0, 4, 4, 4, 4))
    mean, std = (255 * torch.tensor(it, device=device) for it in (ordinary.MEAN, ordinary.STD))
    span = torch.arange(32, device=device)
    while True:
        order = torch.randperm(len(labels), device=device)[: len(labels) // size * size]
        top, left = torch.randint(9, (2, len(order), 1), device=device)
        mirrored = torch.rand(len(order), 1, device=device) < 0.5
        moves = order, top + span, left + torch.where(mirrored, 31 - span, span)
        for places, rows, columns in zip(*(it.split(size) for it in moves), strict=True):
            crops = pixels[places[:, None, None], rows[:, :, None], columns[:, None, :]]
            yield ((crops - mean) / std).permute(0, 3, 1, 2), labels[places]


def passage_batches(folder, size, device):
    windows = ordinary.Passages(folder).tokens.to(device).unfold(0, 65, 1)
    while True:
        chosen = windows[torch.randint(len(windows), (size,), device=device)]
        yield chosen[:, :-1], chosen[:, 1:]


def pooled_first(model):
    """A max-pool and a ReLU commute, and after the pool the ReLU has a quarter of the work."""
    for at in range(len(model) - 1) if isinstance(model, nn.Sequential) else ():
        if isinstance(model[at], nn.ReLU) and isinstance(model[at + 1], nn.MaxPool2d):
            model[at], model[at + 1] = model[at + 1], model[at]
    return model


def train(values, folder, device, threads, *, compiled):
    """As `ordinary.train`. Neither compiling nor the first steps are timed."""
    ordinary.set_up(values, device, threads)
    model = pooled_first(ordinary.NETWORKS[values["network"]]()).to(device, memory_format=torch.channels_last)
    optimizer = ordinary.optimizer_for(model, values, fused=True)
    steps, size = values["steps"], values["batch_size"]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, WARM_STEPS + steps)
    batches = (passage_batches if ordinary.reads_text(values) else picture_batches)(
        Path(folder), size, device
    )

    def loss_of(inputs, targets):
        with torch.autocast(device, torch.bfloat16, enabled=values["precision"] == "bf16"):
            return functional.cross_entropy(model(inputs), targets)

    if compiled:
        mode = "reduce-overhead" if device == "cuda" else "default"
        loss_of = torch.compile(loss_of, mode=mode, fullgraph=True, dynamic=False)

    def take(count):
        for _ in range(count):
            optimizer.zero_grad()
            torch.compiler.cudagraph_mark_step_begin()
            loss = loss_of(*next(batches))
            loss.backward()
            optimizer.step()
            schedule.step()
        return loss.item()

    take(WARM_STEPS)
    began = time.perf_counter()
    last = take(steps)
    return steps * size / (time.perf_counter() - began), last, sum(it.numel() for it in model.parameters())
