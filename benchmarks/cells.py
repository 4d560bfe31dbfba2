"""What a cell costs beyond its own work: process, data, claim and receipt, through `seat run`.

    python benchmarks/cells.py [--dvc PROGRAM] [--commands-only] [CIFAR10]

Commands run in a repository of one file and in one of 10,000, and then with large data. The peer is
`dvc exp run --temp` in the large repository.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from seatledger.charter.state.state import seconds_between
from seatledger.engine.command.phase import CommandPhase
from seatledger.engine.executors import Slot
from seatledger.seats import Seat
from seatledger.seats.running.jobs import Jobs

CELLS = 21
COMMAND = ["sh", "-c", """echo '{"accuracy": 1}' > "$SEAT_METRICS" """]
DVC_STAGE = """
stages:
  cell:
    cmd: echo '{"accuracy":1}' > metrics.json
    params: [seed]
    metrics: [{metrics.json: {cache: false}}]
"""


def overhead(seat, name, **how):
    stages, metric = [{"name": "all", "seeds": list(range(CELLS))}], {"name": "accuracy", "goal": "max"}
    seat.submit("prereg", {"name": name, "hypothesis": "None.", "metric": metric, "stages": stages} | how)
    subprocess.run([Path(sys.executable).with_name("seat"), "run", name], check=True, capture_output=True)
    # From one signed receipt to the next, less the second one's training and validation.
    gaps = [
        seconds_between(first.time, second.time)
        - second.payload.costs["wall_seconds"]
        - second.payload.costs.get("eval_seconds", 0)
        for first, second in pairwise(row.receipt for row in seat.results(name).rows)
    ]
    print(f"{name}: {median(gaps):.3f} s a cell, the median of {len(gaps)}", flush=True)
    if "command" in how:
        print(
            f"    of CPU time, {set_up_and_collect(seat, name):.3f} s to set it up and collect it", flush=True
        )
    return median(gaps)


def cpu_seconds():
    return sum(sum(resource.getrusage(it)[:2]) for it in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def set_up_and_collect(seat, name):
    """The part that depends on the source and the data, by a clock that other work changes far less."""
    results, times = seat.results(name), []
    jobs, row = Jobs(seat.study, results.matrix), results.rows[0]
    slot = Slot(0, (row.receipt.payload.evidence.device,), 1)
    for _ in range(7):
        with tempfile.TemporaryDirectory(dir=seat.study.own_folder) as folder:
            before = cpu_seconds()
            phase = CommandPhase(replace(jobs.job(row.run, slot, Path(folder), None), owes="nothing"))
            phase.log.touch()
            phase.result(timed_out=False, peak_bytes=0, shared=False)
            times.append(cpu_seconds() - before)
    return median(times)


def run(*arguments):
    subprocess.run(arguments, check=True, capture_output=True)


def write_files(folder, count, content):
    for number in range(count):
        file = folder / f"part{number // 50}" / f"file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content(number))


def enter_repository(folder, count):
    write_files(folder, count, lambda number: b"value = %d\n" % number * 200)
    os.chdir(folder)
    run("git", "init")
    run("git", "config", "user.name", "a")
    run("git", "config", "user.email", "a@example.invalid")
    commit()


def commit():
    run("git", "add", "-A")
    run("git", "-c", "gc.autoDetach=false", "commit", "-m", "Add the code")


def engine_cells(seat, sources):
    seat.data.fetch("digits")
    cases = {"digits": "microcnn2"} | {seat.data.add("cifar10", path).name: "minicnn" for path in sources}
    for data, network in cases.items():
        settings = {"network": network, "data": data, "steps": 2, "validations": 1, "validation_size": 100}
        overhead(seat, f"{network} on {data}", engine=True, axes={"rule": ["bp"]}, settings=settings)


def command_cells(seat, folder, dvc):
    how = {"command": COMMAND, "axes": {"model": ["a"]}}
    enter_repository(folder / "small", 1)
    small = overhead(seat, "a command", **how)

    write_files(folder / "1 GB", 16, lambda _: os.urandom(62_500_000))
    write_files(folder / "50000 files", 50_000, lambda number: b"%d" % number)
    # Up to 20,000 files are each given a link, so that a command can leave a cache beside them.
    write_files(folder / "5000 files", 5000, lambda number: b"%d" % number)
    for name, data in (("large", "1 GB"), ("many", "50000 files"), ("linked", "5000 files")):
        seat.data.add(name, folder / data, raw=True)
        took = overhead(seat, f"a command with {data} of data", data=[name], **how)
        print(f"    {took - small:+.3f} s for the data")

    enter_repository(folder / "large", 10_000)
    large = overhead(seat, "a command among 10000 files", **how)
    print(f"    {large / small:.2f}x the small repository", flush=True)
    if dvc:
        os.environ.update(DVC_NO_ANALYTICS="1", DVC_SITE_CACHE_DIR=str(folder / "dvc"))
        run(dvc, "init")
        run(dvc, "config", "core.check_update", "false")
        Path("dvc.yaml").write_text(DVC_STAGE)
        Path("params.yaml").write_text("seed: 0\n")
        commit()
        times = []
        for seed in range(1, 4):
            start, before = time.perf_counter(), cpu_seconds()
            run(dvc, "exp", "run", "--temp", "--set-param", f"seed={seed}")
            times.append((time.perf_counter() - start, cpu_seconds() - before))
        wall, cpu = map(median, zip(*times, strict=True))
        print(f"    dvc exp run --temp: {wall:.1f} s, {wall / large:.1f}x ours; {cpu:.1f} s of CPU time")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cifar10", nargs="*", type=lambda it: Path(it).resolve())
    parser.add_argument("--dvc", type=lambda it: Path(it).absolute(), help="the `dvc` program")
    parser.add_argument("--commands-only", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SEAT_HOME=f"{folder}/home", SEAT_CACHE=folder)
        seat = Seat.init(f"{folder}/study", "ada")
        if not given.commands_only:
            engine_cells(seat, given.cifar10)
        command_cells(seat, Path(folder), given.dvc)
        os.chdir("/")


if __name__ == "__main__":
    main()
