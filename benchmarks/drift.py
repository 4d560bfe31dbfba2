"""How often a program is found to be faster than itself, on a machine whose load drifts.

    python benchmarks/drift.py [--pairs 200] [--seeds 3]

Each pair is a plan of its own, which goes through `seat run`. Its two cells run the same program, and it
predicts that the first has the lower `wall_seconds`. The target is that at most 8% are supported.

The load is one process, on the same core as the programs. It computes for a share of each hundredth of a
second, and that share swings between none and all. It needs Linux, to keep both on one core.
"""

import argparse
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

from seatledger.seats import Seat
from seatledger.templates.analysis import verdicts

TARGET = 0.08
# Each plan runs one cell at a time, and this many plans run side by side.
PLANS_AT_ONCE = 2
SLICE_SECONDS = 0.01
# The load is the sum of two waves, so that it cannot fall into step with the plans.
PERIODS_SECONDS = (4.7, 7.9)
PROGRAM = """
import os, sys
os.sched_setaffinity(0, {int(sys.argv[1])})
total = sum(number * number for number in range(250_000))
with open(os.environ["SEAT_METRICS"], "w") as metrics:
    metrics.write('{"total": %d}' % total)
"""


def drifting_load(core: int) -> None:
    os.sched_setaffinity(0, {core})
    while multiprocessing.parent_process().is_alive():
        began = time.monotonic()
        wave = sum(math.sin(math.tau * began / period) for period in PERIODS_SECONDS)
        share = min(1.0, max(0.0, 0.5 + 0.5 * wave))
        while time.monotonic() - began < share * SLICE_SECONDS:
            pass
        time.sleep((1 - share) * SLICE_SECONDS)


def commit_program(repository: Path) -> None:
    repository.mkdir()
    (repository / "program.py").write_text(PROGRAM)
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init"], ["add", "program.py"], ["commit", "--message", "Add the program"]):
        subprocess.run(["git", *author, *arguments], cwd=repository, check=True, capture_output=True)


def pair_plan(name: str, seeds: int, core: int) -> dict[str, object]:
    faster = {"better": {"copy": "first"}, "than": {"copy": "second"}, "metric": "wall_seconds"}
    return {
        "name": name,
        "hypothesis": "The first copy is faster than the second.",
        "command": [os.path.realpath(sys.executable), "-I", "-S", "program.py", str(core)],
        "axes": {"copy": ["first", "second"]},
        "metric": {"name": "total", "goal": "max"},
        "stages": [{"name": "timed", "seeds": list(range(seeds))}],
        "predictions": [{"stage": "timed", **faster}],
    }


def run_plan(name: str) -> str:
    command = [Path(sys.executable).with_name("seat"), "run", name, "--jobs", "1"]
    subprocess.run(command, check=True, capture_output=True)
    return name


def time_pairs(seat: Seat, pairs: int, seeds: int, core: int) -> None:
    outcomes, walls, began = Counter[str](), list[float](), time.monotonic()
    names = [f"pair-{number}" for number in range(pairs)]
    for name in names:
        seat.submit("prereg", pair_plan(name, seeds, core))
    with ThreadPoolExecutor(PLANS_AT_ONCE) as pool:
        for name in pool.map(run_plan, names):
            results = seat.results(name)
            (judgement,) = verdicts(results)
            outcomes[judgement.verdict] += 1
            walls += [row.receipt.payload.costs["wall_seconds"] for row in results.rows]
            if outcomes.total() % 20 == 0:
                print(
                    f"after {time.monotonic() - began:.0f} s: {dict(outcomes)}", file=sys.stderr, flush=True
                )
    low, *_, high = deciles = quantiles(walls, n=10)
    print(f"wall times: median {deciles[4]:.3f} s, and eight in ten from {low:.3f} s to {high:.3f} s")
    print(", ".join(f"{verdict}: {count}" for verdict, count in outcomes.most_common()))
    print(f"supported: {outcomes['supported'] / pairs:.1%} of {pairs} pairs (target: at most {TARGET:.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    core = max(os.sched_getaffinity(0))
    load = multiprocessing.Process(target=drifting_load, args=(core,), daemon=True)
    load.start()
    with tempfile.TemporaryDirectory(prefix="seat-drift-") as scratch:
        folder = Path(scratch)
        os.environ.pop("SEAT_NAME", None)
        os.environ.update(
            SEAT_HOME=str(folder / "home"), SEAT_CACHE=str(folder / "cache"), SEAT_STUDY=str(folder / "study")
        )
        commit_program(folder / "code")
        os.chdir(folder / "code")
        with Seat.init(folder / "study", "ada") as seat:
            time_pairs(seat, options.pairs, options.seeds, core)
    load.terminate()


if __name__ == "__main__":
    main()
