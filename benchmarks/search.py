"""Searches: the race on simulated candidates, and our own time for each candidate and each call.

    python benchmarks/search.py [race|harm|falling|items|time|calls] [--searches N] [--seed TEXT]

In the simulation effects add up, and one run's noise is 1. Of candidates, 15% gain (exponential, mean s),
25% change nothing and 60% lose (exponential, mean 2s). The other parts say how they differ.
"""

import argparse
import contextlib
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from seatledger.charter.entries.payloads import Candidate, Claim, Device, Evidence, Payload, Receipt
from seatledger.charter.entries.rules import LATEST, RULES_2, Rules
from seatledger.charter.entries.values import digest
from seatledger.charter.search.judges import Declared
from seatledger.charter.search.race import Race
from seatledger.charter.search.records import START, Answers, CandidateRecord, RaceRecord
from seatledger.charter.state.state import State
from seatledger.charter.statistics.items import over_items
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


class Version(NamedTuple):
    """A candidate as it truly is."""

    level: float
    noise: float = 1.0
    # In a search with items, what it adds to its ease with each.
    knack: Sequence[float] = ()


def measure(rng: random.Random, version: Version) -> tuple[float, Answers | None]:
    return version.level + version.noise * rng.gauss(), None


class Simulated:
    """The product's race, told of one entry at a time."""

    def __init__(
        self,
        rules: Rules,
        start: Version,
        run: Callable[[Version], tuple[float, Answers | None]],
        budget: int = RUNS,
        is_fixed: bool = False,
    ) -> None:
        self.record, self.versions, self.records = RaceRecord("simulated"), {START: start}, {}
        self._rules, self._run, self._budget, self._declared = rules, run, budget, Declared(fixed=is_fixed)
        self._numbers = itertools.count(1)
        self._step("open", "seat")
        self._run_drawn()

    @property
    def champion(self) -> Version:
        return self.versions[self.record.champion]

    def propose(self, version: Version) -> CandidateRecord:
        """Runs it until it is decided, and the champion for as long as the race asks."""
        self.versions[index := self._step("propose", "seat", self.record.champion)] = version
        self._run_drawn()
        return self.records[index]

    def finish(self, idea: Callable[[Version], Version]) -> "Simulated":
        while self.record.ended is None:
            self.propose(idea(self.champion))
        return self

    def _run_drawn(self) -> None:
        while self.record.draws:
            draw = self.record.draws[0]
            self._step("begin", draw.candidate, draw.seed)
            self._step("score", draw.candidate, draw.seed, *self._run(self.versions[draw.candidate]))

    def _step(self, what: str, *arguments: object) -> int:
        entry, load = next(self._numbers), self.records.__getitem__
        race = Race(self._rules.race, self.record, self._budget, entry, load, self._new_seed, self._declared)
        getattr(race, what)(*arguments)
        self.record = race.record
        self.records.update(race.changed)
        return entry

    def _new_seed(self, index: int) -> int:
        return next(self._numbers)


def raced(rules: Rules, rng: random.Random, size: float) -> Outcome:
    """One seat proposes whenever the race wants no run. The confirmation's runs come on top."""
    race = Simulated(rules, Version(0.0), partial(measure, rng))
    race.finish(lambda champion: Version(champion.level + effect(rng, size)))
    levels = [race.versions[index].level for index in race.record.champions]
    useless = sum(later <= earlier for earlier, later in itertools.pairwise(levels))
    if race.record.champion == START:
        return Outcome(0.0, 0.0, 0)
    gain = levels[-1]
    found = paired(*([level + rng.gauss() for _ in range(CONFIRM)] for level in (gain, 0.0)))
    return Outcome(gain, found.mean - gain, useless, (found.p_above(0) or 1.0) < ALPHA)


def with_error(values: Sequence[float], digits: int = 2) -> str:
    error = statistics.stdev(values) / len(values) ** 0.5
    return f"{statistics.fmean(values):.{digits}f} ± {error:.{digits}f}"


def simulate(searches: int, seed: str) -> None:
    print(f"{searches} searches of {RUNS} runs. Each cell: keep-if-better, the race of rules 2, the latest.")
    print("| s | True gain | Reported gain overstated by | Changes kept that gained nothing | `supported` |")
    for size in (0, 0.5, 1, 3, 10):
        rng = random.Random(f"{seed} {size}")
        ways = (keep_if_better, partial(raced, RULES_2), partial(raced, LATEST))
        rows = [[way(rng, size) for _ in range(searches)] for way in ways]
        cells = [
            ", ".join(with_error([getattr(outcome, field) for outcome in own]) for own in rows)
            for field in ("gain", "overstated", "useless_kept")
        ]
        supported = (f"{statistics.fmean(outcome.supported for outcome in own):.1%}" for own in rows[1:])
        print(f"| {size} | {' | '.join(cells)} | {', '.join(supported)} |", flush=True)


def harm(searches: int, seed: str) -> None:
    """Every idea loses half a deviation."""

    def loss(rules: Rules, start: float = 1.0, noisier: float = 0.0, leap: float = 0.0) -> float:
        race = Simulated(rules, Version(0.0, start), partial(measure, rng))
        if leap:
            race.propose(Version(leap))
        race.finish(lambda champion: Version(champion.level - 0.5, 5.0 if rng.random() < noisier else 1.0))
        return leap - race.champion.level

    print(f"| Deviations lost in {searches} searches | Rules 2 | The latest |")
    for name, how in (
        ("Equal noise", {}),
        ("A fifth of candidates five times noisier", {"noisier": 0.2}),
        ("A start with no noise", {"start": 0.0}),
        ("After a first idea that gained 100", {"leap": 100.0}),
    ):
        rng = random.Random(f"{seed} {name}")
        cells = (with_error([loss(rules, **how) for _ in range(searches)]) for rules in (RULES_2, LATEST))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def falling(searches: int, seed: str) -> None:
    """A time falls from 1,000 to 1 with noise of 10%, and after each fall a candidate halves it."""

    def timed(level: float) -> Version:
        return Version(-level, level / 10)

    def halvings(rules: Rules, falls: list[float], idle: int) -> list[bool]:
        race, kept = Simulated(rules, timed(1000), partial(measure, rng), 100_000), []
        for fall in falls:
            for _ in range(idle):
                race.propose(timed(-race.champion.level * rng.choice((1, 1.1, 1.5))))
            if fall > 1:
                race.propose(timed(-race.champion.level / fall))
            kept.append(race.propose(timed(-race.champion.level / 2)).outcome == "promoted")
        return kept

    print(f"| Halvings promoted at the worst stage, in {searches} searches | Rules 2 | The latest |")
    for name, falls, idle in (
        ("Ten halvings in a row", [1] * 10, 0),
        ("With five useless ideas before each", [1] * 10, 5),
        ("After one fall of a thousandfold", [1000], 0),
        ("The same, after 50 useless ideas", [1000], 50),
    ):
        rng = random.Random(f"{seed} {name}")
        stages = (
            zip(*(halvings(rules, falls, idle) for _ in range(searches)), strict=True)
            for rules in (RULES_2, LATEST)
        )
        cells = (f"{min(map(statistics.fmean, own)):.1%}" for own in stages)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def items(searches: int, seed: str) -> None:
    """Each prompt answers 200 questions, and the confirmation 200 others, by a model that samples or not.

    An answer is right if the question's ease, the prompt's level, its knack with that question and the
    run's noise add up to more than 0. A new prompt keeps most of the champion's knacks.
    """
    questions = 200
    sizes = [1] * questions

    def right(version: Version, noise: float, among: range) -> list[float]:
        return [float(ease[at] + version.level + version.knack[at] + noise * rng.gauss() > 0) for at in among]

    def answer(noise: float, is_paired: bool, version: Version) -> tuple[float, Answers | None]:
        sums = right(version, noise, range(questions))
        return sum(sums) / questions, Answers("same", sizes, sums) if is_paired else None

    def reworded(size: float, champion: Version) -> Version:
        knack = [0.8 * old + 0.6 * rng.gauss(0, 0.7) for old in champion.knack]
        return Version(champion.level + effect(rng, size), knack=knack)

    def search(noise: float, size: float, is_paired: bool) -> tuple[float, bool]:
        ease[:] = [rng.gauss() for _ in range(2 * questions)]
        start = Version(0.0, knack=[rng.gauss(0, 0.7) for _ in ease])
        race = Simulated(LATEST, start, partial(answer, noise, is_paired), 60, is_paired)
        champion = race.finish(partial(reworded, size)).champion
        if champion is start:
            return 0.0, False
        held_out = range(questions, 2 * questions)
        sides = [[right(own, noise, held_out) for _ in range(CONFIRM)] for own in (champion, start)]
        means = ([statistics.fmean(run) for run in side] for side in sides)
        found = over_items(sizes, questions, sides, fixed=True) if is_paired else paired(*means)
        p = found.p_above(0)
        return champion.level, p is not None and p < ALPHA

    ease: list[float] = []
    print(f"| {searches} searches of 60 runs: `supported`, and the true gain | No `[items]` | With it |")
    for noise, size in itertools.product((0.2, 0.05, 0), (0, 0.2)):
        rng, cells = random.Random(f"{seed} {noise} {size}"), []
        for is_paired in (False, True):
            gains, supported = zip(*(search(noise, size, is_paired) for _ in range(searches)), strict=True)
            cells.append(f"{statistics.fmean(supported):.1%}, {with_error(gains)}")
        print(f"| Noise {noise}, s = {size} | {' | '.join(cells)} |", flush=True)


SIMULATIONS = {"race": simulate, "harm": harm, "falling": falling, "items": items}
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


def commit_files(files: dict[str, str]) -> None:
    for name, text in files.items():
        Path(name).write_text(text)
    for words in (
        ["init", "-q"],
        ["add", "-A"],
        ["-c", "user.name=b", "-c", "user.email=b@b.invalid", "commit", "-qm", "Edit"],
    ):
        subprocess.run(["git", *words], check=True)


def time_candidates(root: Path) -> None:
    def commit(comment: str) -> None:
        commit_files({"score.sh": SCORE, "train.sh": f"# {comment}\n{TRAIN}"})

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


CALLED = "def copied(value):\n    return value.copy() if hasattr(value, 'copy') else value\n"
CALLER = """\
import os, statistics, subprocess, time
import numpy, solve

def median_ms(action, times):
    spans = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        spans.append(time.perf_counter() - began)
    return 1000 * statistics.median(spans)

def evaluate():
    arrays = {size: numpy.random.random(size * 125_000) for size in (1, 32)}
    launch = [os.environ["SEAT_CANDIDATE"], "true"]
    return {
        "small": median_ms(lambda: solve.copied(1.5), 5000),
        **{f"mb{size}": median_ms(lambda: solve.copied(array), 50) / size for size, array in arrays.items()},
        "program": median_ms(lambda: subprocess.run(launch, check=True), 20),
    }
"""
CALLS = {
    "small": "A call with one number",
    "mb1": "An array of 1 MB, there and back",
    "mb32": "Each MB of an array of 32 MB, there and back",
    "program": "`$SEAT_CANDIDATE true`",
}


def time_calls(root: Path) -> None:
    """The scorer of a real search times the calls. The start's five runs each give their medians."""
    commit_files({"solve.py": CALLED, "score.py": CALLER})
    seat = Seat.init(root / "study", "ada")
    plan = {
        "name": "calls",
        "hypothesis": "Nothing: the candidate only copies its argument, so nearly all the time is ours.",
        "score_command": [sys.executable, "-m", "seat_calls", "score.py"],
        "metric": {"name": "small", "goal": "min"},
        "search": {"editable": ["solve.py"], "calls": ["solve.py"], "runs": 6},
    }
    seat.submit("prereg", plan)
    seat.run("calls")
    runs = [row.receipt.payload.metrics for row in seat.results("calls").rows if row.receipt]
    print("| Through the stand-in | Median of 5 runs | Range |")
    for name, words in CALLS.items():
        times = [run[name] for run in runs]
        print(f"| {words} | {statistics.median(times):.3f} ms | {min(times):.3f} to {max(times):.3f} |")


TIMINGS = {"time": time_candidates, "calls": time_calls}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", choices=[*SIMULATIONS, *TIMINGS])
    parser.add_argument("--searches", type=int, default=2000)
    parser.add_argument("--seed", default="benchmark")
    given = parser.parse_args()
    for part, simulation in SIMULATIONS.items():
        if given.part in (None, part):
            simulation(given.searches, given.seed)
    for part, timing in TIMINGS.items():
        if given.part in (None, part):
            with tempfile.TemporaryDirectory() as scratch:
                os.environ |= {"SEAT_HOME": f"{scratch}/home", "SEAT_CACHE": scratch}
                (code := Path(scratch, "code")).mkdir()
                with contextlib.chdir(code):
                    timing(Path(scratch))
