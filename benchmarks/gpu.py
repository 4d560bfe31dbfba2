"""Checks and measures the engine on a GPU.

    .venv-peers/bin/python benchmarks/gpu.py PATH_OF_CIFAR10 PATH_OF_TINY_SHAKESPEARE

    agree     each pair: captured steps against uncaptured ones, a resumed run, and the GPU against the CPU
    rounding  each pair: the update in TF32 and in bfloat16 against that in float32
    pace      each pair: the time of a step, with the crossover's settings
    study     a plan through `seat run`, and replays that must give the same numbers
    script    the scripts in lab/, in the sandbox: torchrun on two GPUs if there are two, and then fine-tuning
    peers     the engine against an ordinary script, biotorch and an expert's script
    traced    each rule's step compiled by Inductor, against the engine's
    native    the plan native-resnet, for --minutes. The next call goes on where this one stopped
    decoders  the plan crossover-decoders, in the same way. On a CPU it is cut to tiny networks and --steps

Each part runs in a process of its own, and one that fails does not stop the others. The exit status is then
1. A speed under its target is no failure. Set CUDA_VISIBLE_DEVICES to choose the GPU.
"""

import argparse
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path

import pairs
import torch
import traced
from contest import STORE, contest, heading, row, stored
from pairs import tabulate, usual

from seatledger.adapters.catalog import RULES
from seatledger.seats import Seat
from seatledger.seats.inputs.prereg import shipped_plan

# The crossover's, with the smallest of each family first.
CROSSOVER = [
    *("minicnn", "resnet20", "transformer4"),
    *("vgglike", "vgg16", "resnet32", "resnet56", "transformer8", "transformer12"),
]


def cases(options, networks=None):
    return [usual(network, rule) for network in options.networks[:networks] for rule in options.rules]


def agree(options):
    titles = "Error against uncaptured steps", "Resumed", "Against the CPU"
    return tabulate(pairs.check, cases(options), options, *titles)


def rounding(options):
    return tabulate(pairs.rounding, cases(options), options, "Cosine in TF32", "In bfloat16")


def pace(options):
    return tabulate(pairs.pace, cases(options), options, "Milliseconds a step", "10¹² MACs a second")


def founded(folder, options):
    seat = Seat.init(folder / "study", "researcher", home=folder / "home")
    for name in options.data:
        seat.data.add(name, getattr(options, name))
    return seat


def study(options):
    networks = options.networks[:3]
    plan = {
        "name": "gpu",
        "hypothesis": "A replay on the same device gives the same numbers.",
        "engine": True,
        "axes": {"rule": options.rules, "network": networks},
        "metric": {"name": "nll", "goal": "min"},
        "settings": {"steps": options.steps, "batch_size": 16, "validations": 2, "validation_size": 256},
        "overrides": [{"when": {"network": it}, "settings": {"data": usual(it)["data"]}} for it in networks],
        "stages": [{"name": "once", "seeds": [1]}],
    }
    with tempfile.TemporaryDirectory() as folder, founded(Path(folder), options) as seat:
        seat.submit("prereg", plan)
        seat.run("gpu", device=options.device)
        heading("Network", "Rule", "Status", "Peak allocated MiB", "Replay")
        passed = []
        for it in seat.results("gpu").rows:
            receipt, axes, replayed = it.receipt.payload, it.cell.axes, ""
            passed.append(it.status == "completed")
            # One rule on each network. `agree` shows that every pair repeats itself.
            if axes["rule"] == options.rules[-1]:
                again = seat.replay(it.receipt.index, device=options.device).replay
                passed.append(again.metrics == receipt.metrics)
                replayed = "same" if passed[-1] else "DIFFERS"
            row(
                axes["network"],
                axes["rule"],
                it.status,
                receipt.costs["peak_allocated_bytes"] >> 20,
                replayed,
            )
        verdict = seat.audit().verdict
    print(f"\nThe audit's verdict is {verdict}.")
    return all(passed) and verdict == "clean"


def script(options):
    is_on_cpu = options.device == "cpu"
    gpus = 2 if is_on_cpu else min(2, torch.cuda.device_count())
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    text = options.tinyshakespeare.read_bytes()
    with tempfile.TemporaryDirectory() as name:
        folder, passed = Path(name), []
        shutil.copytree(
            Path(__file__).with_name("lab"), folder / "code", ignore=shutil.ignore_patterns("__*")
        )
        author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Add the scripts"]):
            subprocess.run(["git", *words], cwd=folder / "code", check=True)
        with chdir(folder / "code"), Seat.init(folder / "study", "researcher", home=folder / "home") as seat:
            for data, part in (("text", text[:-50_000]), ("held-out", text[-50_000:])):
                (folder / data).write_bytes(part)
                seat.data.add(data, folder / data, raw=True)
            heading("Plan", "Devices", "Isolation", "Peak MiB", "Loss", "Replay")
            for plan, changes in (("pretrain", {"gpus": gpus}), ("finetune", {})):
                seat.submit("prereg", tomllib.loads(Path(f"{plan}.toml").read_text()) | changes)
                seat.run(plan, device=options.device)
                first = seat.results(plan).rows[0]
                receipt = first.receipt.payload
                evidence, peak = receipt.evidence, int(receipt.costs.get("peak_allocated_bytes", 0))
                again = seat.replay(first.receipt.index, record=False, confirm=lambda _: True)
                devices = f"{1 + len(evidence.further_devices)} of {evidence.device.model}"
                replayed = "agrees" if again.agrees else "DIFFERS"
                row(plan, devices, evidence.isolation, peak >> 20, f"{first.score:.4f}", replayed)
                passed += [again.agrees, evidence.isolation == "sandbox", peak > 0]
            verdict = seat.audit().verdict
    print(f"\nThe audit's verdict is {verdict}.")
    return all(passed) and verdict == "clean"


def peers(options):
    races = [
        (usual(network, rule, lr=rate, steps=options.steps, precision=options.precision), targets)
        for network, rule, rate, targets in (
            ("resnet20", "bp", 0.1, {"PyTorch": 3, "expert, compiled": 1.2}),
            ("resnet20", "fa", 0.01, {"biotorch": 3}),
            ("resnet20", "dfa", 0.01, {"biotorch": 3}),
            ("vgg16", "bp", 0.01, {"PyTorch": 3, "expert, compiled": 1.2}),
            ("transformer12", "bp", 1e-3, {"PyTorch": 3, "expert, compiled": 1.2}),
        )
        if network in options.networks
    ]
    contest(races, options.data, options.device, options.threads, workers=min(8, options.threads), rounds=2)
    return True


def traces(options):
    titles = "Precision", "Seconds to compile", "Speed over the engine's", "Losses after 5 steps"
    return tabulate(traced.trial, cases(options, 3), options, *titles)


def continued(plan, options):
    """Runs a plan for --minutes, in a study that lasts from call to call, and then renders its report."""
    name = plan["name"]
    folder = STORE.with_name(f"{name}-{options.device}")
    exists = (folder / "study").exists()
    with Seat(folder / "study", home=folder / "home") if exists else founded(folder, options) as seat:
        if not seat.status().plans:
            seat.submit("prereg", plan)
    variables = os.environ | {"SEAT_HOME": str(folder / "home"), "SEAT_STUDY": str(folder / "study")}
    command = [sys.executable, "-m", "seatledger.seats"]
    with subprocess.Popen([*command, "run", name, "--device", options.device], env=variables) as running:
        try:
            failed, is_paused = running.wait(60 * options.minutes), False
        except subprocess.TimeoutExpired:
            # It leaves a checkpoint, and spends no attempt.
            running.send_signal(signal.SIGINT)
            failed, is_paused = False, True
    failed = subprocess.call([*command, "report", name], env=variables) or failed
    if is_paused:
        print(f"\n{name} is paused in {folder}. The same command goes on with it.")
    return not failed


def shipped(name):
    return tomllib.loads(shipped_plan(name).read_text(encoding="utf-8"))


def native(options):
    return continued(shipped("native-resnet"), options)


def decoders(options):
    plan = shipped("crossover-decoders")
    if options.device == "cpu":
        networks = ["microformer1", "microformer2"]
        plan |= {"device": "cpu", "timeout_floor": 60, "families": {"decoder": networks}}
        plan["axes"]["network"] = networks
        plan["settings"] |= {"steps": options.steps, "validation_size": 512}
        plan["grid"]["lr"] = [0.003, 0.01]
        plan["stages"][-1]["seeds"] = [101, 102]
        plan["limits"].insert(
            0, "A rehearsal on a CPU, with tiny networks, two rates and two confirming seeds."
        )
    return continued(plan, options)


PARTS = {
    "agree": agree,
    "rounding": rounding,
    "pace": pace,
    "study": study,
    "script": script,
    "peers": peers,
    "traced": traces,
    "native": native,
    "decoders": decoders,
}


def perform(part, options):
    sys.exit(not PARTS[part](options))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cifar10", type=Path, help="decoders and script do not read it")
    parser.add_argument("tinyshakespeare", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the script")
    parser.add_argument(
        "--networks", nargs="+", default=CROSSOVER, help="study and traced take the first three"
    )
    parser.add_argument("--rules", nargs="+", default=list(RULES))
    parser.add_argument(
        "--workers", type=int, default=4, help="pairs at once; each takes up to 5 GB of the GPU"
    )
    parser.add_argument("--precision", choices=["float32", "tf32", "bf16"], default="tf32", help="of peers")
    parser.add_argument("--steps", type=int, default=300, help="of each run and timing; at most an epoch")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    # The default leaves two minutes of a ten-minute command for starting, stopping and the report.
    parser.add_argument("--minutes", type=float, default=8, help="for each of native and decoders")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("this torch sees no CUDA GPU")
    is_text_only = set(options.parts) <= {"decoders", "script"}
    needed = ["tinyshakespeare"] if is_text_only else ["cifar10", "tinyshakespeare"]
    options.data = {name: stored(getattr(options, name)) for name in needed}

    # This process must not hold the GPU, or a seat would find it shared.
    print(f"torch {torch.__version__} on {options.device}")
    failed = []
    for part in options.parts:
        print(f"\n## {part}\n", flush=True)
        process = multiprocessing.get_context("spawn").Process(target=perform, args=(part, options))
        process.start()
        process.join()
        failed += [part] if process.exitcode else []
    sys.exit(f"\nfailed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
