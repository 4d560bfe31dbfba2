"""The engine on a CPU against an ordinary PyTorch script, biotorch and an expert's script.

    .venv-peers/bin/python benchmarks/engine.py PATH_OF_CIFAR10

docs/engine.md says how to make that environment.
"""

import argparse
import os
from importlib.metadata import version
from pathlib import Path

import torch
from contest import IMAGES, contest, ours, stored

from seatledger.engine.builtin import trainer

# Three turns of a side make one epoch of minicnn.
TURN = 45_000 // IMAGES["batch_size"] // 3
EXPERT = {"expert, eager": 1, "expert, compiled": 1}


def profile(cases, data, threads):
    trainer.warm_up()
    for values, _ in cases:
        ours(values | {"steps": 10}, data, "cpu", threads)  # lets the heap grow to its size
        with torch.profiler.profile() as profiler:
            ours(values, data, "cpu", threads)
        events = sorted(profiler.key_averages(), key=lambda event: -event.self_cpu_time_total)
        total = sum(event.self_cpu_time_total for event in events)
        shares = (f"{event.key} {event.self_cpu_time_total / total:.0%}" for event in events[:8])
        print(f"{values['network']} {values['rule']}: {', '.join(shares)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cifar10", type=Path, help="any edition that `seat data add` reads")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--workers", type=int, default=0, help="of the peer's DataLoader")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of steps")
    parser.add_argument("--profile", action="store_true", help="show where the engine's time goes instead")
    options = parser.parse_args()

    cases = [
        (
            IMAGES | {"network": network, "rule": rule, "lr": 0.01, "steps": round(options.scale * steps)},
            targets,
        )
        for network, rule, steps, targets in (
            ("minicnn", "bp", TURN, {"PyTorch": 2} | EXPERT),
            ("resnet20", "bp", 15, EXPERT),
            ("resnet20", "fa", 15, {"biotorch": 1.3}),
            ("resnet20", "dfa", 15, {"biotorch": 1.3}),
        )
    ]
    data = {"cifar10": stored(options.cifar10)}
    if options.profile:
        return profile(cases, data, options.threads)
    print(f"torch {torch.__version__}, biotorch {version('biotorch')}, {options.threads} threads\n")
    return contest(cases, data, "cpu", options.threads, options.workers, options.rounds)


if __name__ == "__main__":
    main()
