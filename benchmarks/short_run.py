"""Train every rule briefly on each family's smallest network, and compare the result with its mark.

    python benchmarks/short_run.py CIFAR10 TINYSHAKESPEARE [--rule R] [--network N] [--steps N] [--set K=V]

The cells are the engine's own, at each rule's default recipe: one seed, 150 steps, 10% warm-up and a cosine,
no augmentation. Only validation data is scored. The marks come from a separate trial implementation on
JPEG-compressed CIFAR-10; they exist to expose a broken rule, and the exit status is 1 if one is missed.
"""

import argparse
import json
import platform
import sys
import tempfile
from pathlib import Path

from seatledger.charter.entries.payloads import Device
from seatledger.charter.plans.plan import Metric, Pins
from seatledger.engine.builtin.trainer import run, warm_up
from seatledger.engine.data import prepare
from seatledger.engine.job import EngineJob

STEPS = 150
IMAGES = {"data": "images", "batch_size": 64, "validation_size": 1000, "normalization": "cifar10"}
NETWORKS = {
    "minicnn": {**IMAGES, "weight_decay": 5e-4},
    "resnet20": {**IMAGES, "weight_decay": 1e-4},
    "transformer4": {"data": "text", "batch_size": 16, "validation_size": 2048, "weight_decay": 0.1},
}
# Accuracy, accuracy and NLL, in the order of NETWORKS.
MARKS = {
    "bp": (0.47, 0.38, 2.48),
    "fa": (0.41, 0.29, 3.33),
    "dfa": (0.39, 0.22, 2.86),
    "clean_kp": (0.48, 0.29, 2.79),
    "sdil": (0.47, 0.31, 2.79),
    "dualprop": (0.47, 0.39, 2.48),
    "ep": (0.46, 0.38, 2.47),
    "pepita": (0.40, 0.24, 3.57),
    "ff": (0.21, 0.19, 3.38),
}
ACCURACY_MARGIN, NLL_MARGIN = 0.05, 0.15


def values_for(rule: str, network: str) -> dict[str, object]:
    values: dict[str, object] = {"rule": rule, "network": network, "validations": 1, **NETWORKS[network]}
    text = values["data"] == "text"
    if rule == "ep":
        values["iterations"] = 3 if text else 2
    if (rule, text) in (("ff", False), ("pepita", True)):
        values["weight_decay"] = 0.0  # these two do not use their family's optimizer
    return values


def setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path, help="CIFAR-10, in any form that `seat data add` reads")
    parser.add_argument("text", type=Path, help="Tiny Shakespeare")
    parser.add_argument("--rule", action="append", choices=MARKS)
    parser.add_argument("--network", action="append", choices=NETWORKS)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--set", action="append", type=setting, default=[], help="a setting of the cells")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    networks = args.network or list(NETWORKS)
    warm_up()
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        data = {}
        for name in sorted({NETWORKS[network]["data"] for network in networks}):
            found = prepare(getattr(args, name), Path(scratch, "data"))
            data[name] = str(found.path)
            print(f"{name}: {found.summary}. {found.header.about}")
        print(f"{'network':14}{'rule':10}{'metric':10}{'result':>8}{'mark':>7}")
        for network in networks:
            metric = "nll" if NETWORKS[network]["data"] == "text" else "accuracy"
            for rule in args.rule or MARKS:
                job = EngineJob(
                    stage="short",
                    seed=0,
                    values=values_for(rule, network) | {"steps": args.steps} | dict(args.set),
                    metric=Metric(name=metric, goal="min" if metric == "nll" else "max"),
                    pins=Pins(),
                    devices=(Device(kind="cpu", model=platform.machine(), host=platform.node()),),
                    threads=args.threads,
                    folder=f"{scratch}/{network}-{rule}",
                    data=data,
                )
                result = run(job, lambda *_: None)
                value, mark = result.metrics[metric], MARKS[rule][list(NETWORKS).index(network)]
                near = value <= mark + NLL_MARGIN if metric == "nll" else value >= mark - ACCURACY_MARGIN
                verdict = result.detail or ("" if near else "missed")
                missed |= bool(verdict)
                print(f"{network:14}{rule:10}{metric:10}{value:8.3f}{mark:7.2f}  {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
