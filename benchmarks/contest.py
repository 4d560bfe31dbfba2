"""Times the engine and a peer in turns, each in a process of its own, on the same data and torch."""

import multiprocessing
import os
import platform
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import expert
import ordinary

from seatledger.charter.entries.payloads import Device
from seatledger.charter.plans.plan import Metric, Pins
from seatledger.engine.builtin import trainer
from seatledger.engine.data import prepare
from seatledger.engine.executors.local.launcher import ENGINE_VARIABLES
from seatledger.engine.job import EngineJob
from seatledger.engine.training.hardware import keep_freed_memory

STORE = Path(__file__).parents[1] / "build" / "benchmark-data"
IMAGES = {
    "data": "cifar10",
    "batch_size": 128,
    "augmentation": "crop-flip",
    "normalization": "cifar10",
    "weight_decay": 1e-4,
    "precision": "float32",
}


def stored(source):
    return str(prepare(source, STORE).path)


def job(values, data, device, threads, deterministic=False, folder=""):
    return EngineJob(
        stage="benchmark",
        seed=0,
        values=values,
        metric=Metric(name="nll", goal="min"),
        pins=Pins(),
        devices=(Device(kind=device, model=platform.machine(), host=""),),
        threads=threads,
        folder=folder,
        data=data,
        deterministic=deterministic,
    )


def run(values, data, device, threads):
    with tempfile.TemporaryDirectory() as folder:
        # Not deterministic, since the peers let cuDNN choose its kernels too.
        return trainer.run(job(values, data, device, threads, folder=folder), lambda *_: None)


def ours(values, data, device, threads):
    """As `ordinary.train`. The rate is that of the receipt's own wall time."""
    from seatledger.engine.training.step import GraphStepper

    result = run(values | {"validations": 1, "validation_size": 64, "warmup": 0}, data, device, threads)
    timed = result.evidence.steps - (GraphStepper.warm_steps if device == "cuda" else 0)
    rate = timed * values["batch_size"] / result.costs["wall_seconds"]
    return rate, result.metrics["train_loss"], result.costs["parameters"]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def start_engine():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), trainer.warm_up)
    # As a seat starts it. The peers keep OpenMP's default, which suits an idle machine best.
    with mock.patch.dict(os.environ, ENGINE_VARIABLES | dict(os.environ)):
        pool.submit(int).result()
    return pool


def contest(cases, data, device, threads, workers, rounds):
    """Prints a row for each peer of each (values, target by peer). Only the expert tunes the allocator."""
    spawn = multiprocessing.get_context("spawn")
    heading(
        "Network",
        "Rule",
        "Steps",
        "Peer",
        "Examples/s, ours",
        "Peer's",
        "Ratio (range)",
        "Target",
        "Last losses",
    )
    with (
        start_engine() as engine,
        ProcessPoolExecutor(1, spawn) as plain,
        ProcessPoolExecutor(1, spawn, keep_freed_memory) as tuned,
    ):
        peers = {
            "PyTorch": partial(plain.submit, ordinary.train, workers=workers),
            "biotorch": partial(plain.submit, ordinary.train, workers=workers),
            "expert, eager": partial(tuned.submit, expert.train, compiled=False),
            "expert, compiled": partial(tuned.submit, expert.train, compiled=True),
        }

        def turn(values, peer):
            mine = engine.submit(ours, values, data, device, threads).result()
            theirs = peers[peer](values, data[values["data"]], device, threads).result()
            if mine[2] != theirs[2]:
                raise SystemExit(
                    f"{values['network']} has {mine[2]} parameters here and {theirs[2]} in the peer"
                )
            return mine, theirs

        for values, targets in cases:
            for peer, target in targets.items():
                turn(values | {"steps": 3}, peer)
                turns = [turn(values, peer) for _ in range(rounds)]
                ratios = [mine[0] / theirs[0] for mine, theirs in turns]
                row(
                    *(values[name] for name in ("network", "rule", "steps")),
                    peer,
                    *(f"{statistics.median(it[0] for it in side):,.0f}" for side in zip(*turns, strict=True)),
                    f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})",
                    f"{target}×",
                    ", ".join(f"{loss:.2f}" for _, loss, _ in turns[-1]),
                )
