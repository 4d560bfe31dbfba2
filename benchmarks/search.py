"""Searches: the race against keep-if-better on simulated candidates, and our own time for each candidate.

    python benchmarks/search.py [race|time] [--searches N]

In the simulation effects add up, and one run's noise is 1. Of candidates, 15% gain (exponential, mean s),
25% change nothing and 60% lose (exponential, mean 2s).
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from seatledger.charter.entries.payloads import Candidate, Claim, Device, Evidence, Payload, Receipt
from seatledger.charter.entries.rules import LATEST
from seatledger.charter.entries.values import digest
from seatledger.charter.search.race import Race
from seatledger.charter.search.records import START, CandidateRecord, RaceRecord
from seatledger.charter.state.state import State
from seatledger.charter.statistics.seeds import ALPHA, paired
from seatledger.seats import Seat
from seatledger.seats.writing.writer import Draft

RUNS, CONFIRM = 300, 5


class Outcome(NamedTuple):
    gain: float
    # What it reports, less its true gain.
    overstated: float
    useless_kept: int
    supported: bool = False


def effect(rng: random.Random, size: float) -> float:
    """With a size of 0 there is nothing to find."""
    kind = rng.random()
    return size * rng.expovariate(1) * (1 if kind < 0.15 else 0 if kind < 0.4 else -2)


def keep_if_better(rng: random.Random, size: float) -> Outcome:
    level, best, useless = 0.0, rng.gauss(), 0
    for _ in range(RUNS - 1):
        change = effect(rng, size)
        if (score := level + change + rng.gauss()) > best:
            level, best, useless = level + change, score, useless + (change <= 0)
    return Outcome(level, best - level, useless)


def raced(rng: random.Random, size: float) -> Outcome:
    """One seat proposes whenever the race wants no run. The confirmation's runs come on top."""
    records: dict[int, CandidateRecord] = {}
    record, numbers, levels = RaceRecord("simulated"), itertools.count(1), {START: 0.0}

    def step(what: str, *arguments: object) -> int:
        nonlocal record
        race = Race(
            LATEST.race, record, RUNS, entry := next(numbers), records.__getitem__, lambda _: next(numbers)
        )
        getattr(race, what)(*arguments)
        record = race.record
        records.update(race.changed)
        return entry

    step("open", "seat")
    while record.ended is None:
        if record.draws:
            draw = record.draws[0]
            step("begin", draw.candidate, draw.seed)
            step("score", draw.candidate, draw.seed, levels[draw.candidate] + rng.gauss())
        else:
            level = levels[record.champion] + effect(rng, size)
            levels[step("propose", "seat", record.champion)] = level
    useless = sum(levels[later] <= levels[earlier] for earlier, later in itertools.pairwise(record.champions))
    if record.champion == START:
        return Outcome(0.0, 0.0, 0)
    gain = levels[record.champion]
    found = paired(*([level + rng.gauss() for _ in range(CONFIRM)] for level in (gain, 0.0)))
    return Outcome(gain, found.mean - gain, useless, (found.p_above(0) or 1.0) < ALPHA)


def simulate(searches: int) -> None:
    def both(rows: list[list[Outcome]], field: str) -> str:
        plain, ours = ([getattr(it, field) for it in own] for own in rows)
        means = statistics.fmean(plain), statistics.fmean(ours)
        if field == "overstated" or not means[0]:
            return f"{means[0]:.2f}, {means[1]:.2f} ± {statistics.stdev(ours) / searches**0.5:.2f}"
        error = sum(
            (statistics.stdev(own) / mean) ** 2 for own, mean in zip((plain, ours), means, strict=True)
        )
        ratio = means[1] / means[0]
        return f"{means[0]:.1f}, {means[1]:.1f} ({ratio:.3f}× ± {ratio * (error / searches) ** 0.5:.3f})"

    print(
        f"{searches} searches of {RUNS} runs. Each cell: keep-if-better, then the race (± a standard error)."
    )
    print("| s | True gain | Reported gain overstated by | Changes kept that gained nothing | `supported` |")
    for size in (0, 0.5, 1, 3, 10):
        rng = random.Random(f"benchmark {size}")
        rows = [[rule(rng, size) for _ in range(searches)] for rule in (keep_if_better, raced)]
        cells = [both(rows, field) for field in ("gain", "overstated", "useless_kept")]
        print(
            f"| {size} | {' | '.join(cells)} | {statistics.fmean(it.supported for it in rows[1]):.1%} |",
            flush=True,
        )


TRAIN = 'echo "$1" > "$2/model"\n'
SCORE = 'echo "{\\"score\\": $(cat "$1/model")}" > "$SEAT_METRICS"\n'
PLAN = {
    "name": "timed",
    "hypothesis": "Nothing: the scripts take no time, so all of it is ours.",
    "command": ["sh", "train.sh", "{level}", "{output}"],
    "score_command": ["sh", "score.sh", "{output}"],
    "settings": {"level": 0},
    "metric": {"name": "score", "goal": "max"},
    "search": {"editable": ["train.sh"], "runs": 5000},
}


def fill(seat: Seat, candidates: int) -> None:
    """Candidates with made-up receipts, which are admitted as any are. One in twenty is promoted."""
    device = Device(kind="cpu", model="none", host="none")

    def following(state: State) -> Payload | None:
        race = state.race("timed")
        if not race.draws:
            level = (race.proposed + 1) * (1 if race.proposed % 20 == 0 else -1)
            said = Candidate(
                plan="timed", idea=f"Level {level}", parent=race.champion, settings={"level": level}
            )
            return said if race.proposed < candidates else None
        draw = race.draws[0]
        run = state.search("timed").run_of("search", draw.candidate, draw.seed)
        if not draw.has_begun:
            return Claim(run=run, attempt=1, device=device)
        values = state.matrix_for(run).values(run)
        evidence, score = Evidence(settings=digest(values)), float(str(values["level"]))
        return Receipt(run=run, attempt=1, status="completed", metrics={"score": score}, evidence=evidence)

    while all(seat.writer.append([Draft(following) for _ in range(500)])):
        pass


def time_candidates(root: Path) -> None:
    os.environ |= {"SEAT_HOME": str(root / "home"), "SEAT_CACHE": str(root)}
    (code := root / "code").mkdir()
    os.chdir(code)
    (code / "score.sh").write_text(SCORE)

    def commit(comment: str) -> None:
        (code / "train.sh").write_text(f"# {comment}\n{TRAIN}")
        for words in (
            ["init", "-q"],
            ["add", "-A"],
            ["-c", "user.name=b", "-c", "user.email=b@b.invalid", "commit", "-qm", "Edit"],
        ):
            subprocess.run(["git", *words], check=True)

    commit("the start")
    seats = {size: Seat.init(root / f"study-{size}", "ada") for size in (10, 2000)}
    for size, seat in seats.items():
        seat.submit("prereg", PLAN)
        fill(seat, size)
    command = [sys.executable, "-m", "seatledger.seats"]

    def cli(seat: Seat, *words: str) -> None:
        subprocess.run([*command, "--study", seat.study.folder, *words], check=True, capture_output=True)

    ways = {
        "`Seat.propose(run=True)`": lambda seat: seat.propose("timed", "A comment", run=True),
        "`seat propose --run`": lambda seat: cli(seat, "propose", "timed", "--idea", "A comment", "--run"),
        "`seat status PLAN`": lambda seat: cli(seat, "status", "timed"),
    }
    print("| Median of 9, in turns | At 10 candidates | At 2,000 |")
    for number, (name, way) in enumerate(ways.items()):
        times: dict[int, list[float]] = {size: [] for size in seats}
        for turn, (size, seat) in itertools.product(range(9), seats.items()):
            commit(f"{number} {turn} {size}")
            began = time.perf_counter()
            way(seat)
            times[size].append(time.perf_counter() - began)
        print(
            f"| {name} | {' | '.join(f'{statistics.median(it):.2f} s' for it in times.values())} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", choices=["race", "time"])
    parser.add_argument("--searches", type=int, default=4000)
    given = parser.parse_args()
    if given.part != "time":
        simulate(given.searches)
    if given.part != "race":
        with tempfile.TemporaryDirectory() as scratch:
            time_candidates(Path(scratch))
