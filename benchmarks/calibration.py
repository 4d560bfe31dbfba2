"""How often verdicts and intervals are wrong, in simulated studies whose truth is known.

    python benchmarks/calibration.py [--studies 2000] [manual] [false] [cases] [power] [intervals] [items]
                                     [sequential] [stopping]

Every study is registered, signed and admitted for real, in memory, and is judged by `templates.analysis`.
`manual` is the table of docs/statistics.md, and `sequential` and `stopping` are those of docs/sequential.md.
`stopping` has ten times the studies, and hands unsigned receipts to the function that admission stops by.
Each figure has its own random stream, so runs repeat exactly.
"""

import argparse
import math
import random
import sys
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import nctdtrinc, stdtrit

from seatledger.charter.entries.payloads import Receipt
from seatledger.charter.entries.rules import LATEST
from seatledger.charter.sequential.comparisons import comparisons
from seatledger.charter.sequential.stopping import standing
from seatledger.templates.analysis import against_baseline, summaries, verdicts

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from memory_study import Bench, item_sums

SEEDS = (1, 2, 3, 5, 10)
# Of a run that does not diverge: the mean score, and the standard deviation between seeds.
MEAN, SD = 0.8, 0.01
CHANCE, MARGIN = 0.1, 0.02
METRIC = {"name": "accuracy", "goal": "max", "chance": CHANCE}
SIZES = {"axes": {"model": ["b"], "size": [1, 2, 3]}, "families": {"f": [1, 2, 3]}}
TASKS = {"axes": {"model": ["a", "b"], "task": list(range(8))}}
BETTER = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}}
FRONTIER = {"stage": "s", "frontier": {"model": "b"}}
SCALES = {"stage": "s", "scales": {"model": "b"}, "margin": MARGIN}


class Noise(NamedTuple):
    """What seeds do to a method's score."""

    # The σ of a log-normal tail towards bad scores: 0.25 gives a skewness of 0.8, and 1 gives 6.2.
    tail: float = 0.0
    diverges: float = 0.0
    fails: float = 0.0
    # The run ends with a finite score at chance.
    collapses: float = 0.0

    def run(self, draw, mean=MEAN, seconds=10.0):
        costs = {"wall_seconds": seconds * draw.lognormvariate(0, 0.1)}
        luck, z = draw.random(), draw.gauss(0, 1)
        if luck < self.diverges + self.fails:
            return {"status": "nonfinite" if luck < self.diverges else "failed", "costs": costs}
        if luck > 1 - self.collapses:
            mean = CHANCE
        if self.tail:
            z = (1 - math.exp(self.tail * z - self.tail**2 / 2)) / math.sqrt(math.expm1(self.tail**2))
        return {"metrics": {"accuracy": mean + SD * z}, "costs": costs}


NORMAL, MILD, STRONG = Noise(), Noise(tail=0.25), Noise(tail=1.0)
# For the method that the prediction is about (or its largest size), and for what it is compared with.
NOISES = {
    "normal": (NORMAL, NORMAL),
    "10% diverge": (Noise(diverges=0.1),) * 2,
    "mild skew": (MILD, MILD),
    "strong skew": (STRONG, STRONG),
    "strong skew, 10% diverge": (Noise(tail=1.0, diverges=0.1),) * 2,
    "mild skew on one side": (MILD, NORMAL),
    "strong skew on one side": (STRONG, NORMAL),
}


class AtMost(int):
    """The seeds of a sequential stage."""


def study(seeds, outcome, rules=LATEST.version, **plan):
    bench = Bench(rules)
    if isinstance(seeds, AtMost):
        plan["stages"] = [{"name": "s", "seeds": list(range(seeds)), "sequential": True}]
    bench.register(seeds=range(seeds), **{"metric": METRIC} | plan)
    return bench.fill(outcome)


def supported(results):
    return any(it.verdict == "supported" for it in verdicts(results))


def two_methods(prediction, draw, seeds, own=NORMAL, rival=NORMAL, lead=0.0):
    def outcome(it):
        return own.run(draw, MEAN + lead) if it["model"] == "b" else rival.run(draw)

    return supported(study(seeds, outcome, predictions=[prediction]))


better, frontier = partial(two_methods, BETTER), partial(two_methods, FRONTIER)


def scales(draw, seeds, own=NORMAL, rival=NORMAL, lead=0.0):
    def outcome(it):
        return own.run(draw, MEAN - MARGIN + lead) if it["size"] == 3 else rival.run(draw)

    return supported(study(seeds, outcome, predictions=[SCALES], **SIZES))


def no_worse(draw, seeds, own=NORMAL, rival=NORMAL, lead=0.0):
    return two_methods(BETTER | {"margin": -MARGIN}, draw, seeds, own, rival, lead - MARGIN)


def equivalent(draw, seeds, own=NORMAL, rival=NORMAL, lead=0.0):
    """With a lead, the margin is that large and the methods are identical."""
    claim = {"stage": "s", "equivalent": {"model": "b"}, "to": {"model": "a"}, "margin": lead or 5 * SD}
    return two_methods(claim, draw, seeds, own, rival, 0.0 if lead else -5 * SD)


def above_number(draw, seeds, own=NORMAL, rival=NORMAL, lead=0.0):
    return two_methods(BETTER | {"than": MEAN}, draw, seeds, own, rival, lead)


def exact_rival(draw, seeds, own=NORMAL, rival=NORMAL, lead=0.0):
    def outcome(it):
        return own.run(draw, MEAN + lead) if it["model"] == "b" else MEAN

    overrides = [{"when": {"model": "a"}, "metric": METRIC | {"exact": True}}]
    return supported(study(seeds, outcome, predictions=[BETTER], overrides=overrides))


def across(draw, seeds, own=NORMAL, rival=NORMAL, lead=0.0, generalise=False):
    """The lead differs from task to task, and a seed moves all of one method's tasks together."""
    tilts = [draw.gauss(0, 2 * SD) * (not lead) for _ in TASKS["axes"]["task"]]
    centre = 0.0 if generalise else sum(tilts) / len(tilts)
    luck = [draw.gauss(0, SD / 2) * (not lead) for _ in range(seeds)]

    def outcome(it):
        ahead = lead + tilts[it["task"]] - centre + luck[it["seed"]]
        return own.run(draw, MEAN + ahead) if it["model"] == "b" else rival.run(draw)

    claim = BETTER | {"across": ["task"], "generalise": generalise}
    return supported(study(seeds, outcome, predictions=[claim], **TASKS))


FORMS = {
    "better": better,
    "frontier": frontier,
    "scales": scales,
    "margin = -0.02": no_worse,
    "equivalent": equivalent,
    "than = 0.8": above_number,
    "exact": exact_rival,
    "across": across,
    "generalise": partial(across, generalise=True),
}


def ignored_seeds(draw, seeds):
    scores = {model: draw.gauss(MEAN, SD) for model in "ab"}
    return supported(study(seeds, lambda it: scores[it["model"]] + draw.gauss(0, 1e-8), predictions=[BETTER]))


def five_predictions(draw, seeds, lead=0.0):
    """With a lead, only the first is true, and it is the one that is counted."""
    claims = [BETTER | {"better": {"model": model}} for model in "bcdef"]
    results = study(
        seeds,
        lambda it: NORMAL.run(draw, MEAN + lead * (it["model"] == "b")),
        axes={"model": list("abcdef")},
        predictions=claims,
    )
    return verdicts(results)[0].verdict == "supported" if lead else supported(results)


def three_matches(draw, seeds):
    results = study(
        seeds,
        lambda it: NORMAL.run(draw),
        axes={"model": list("abcd")},
        predictions=[FRONTIER | {"frontier": {"model": list("bcd")}}],
    )
    return supported(results)


def at_chance(draw, seeds):
    return supported(study(seeds, lambda it: NORMAL.run(draw, CHANCE), predictions=[SCALES], **SIZES))


def failed_grid_point(draw, seeds):
    """Two equal methods, but the rival's better rate fails in the selection."""

    def outcome(it):
        if (it["stage"], it["model"], it["lr"]) == ("pick", "a", 1):
            return {"status": "failed"}
        return NORMAL.run(draw, MEAN if it["lr"] == 1 else MEAN - 0.2)

    stages = [{"name": "pick", "seeds": [100], "selects": True}, {"name": "s", "seeds": list(range(seeds))}]
    return supported(study(seeds, outcome, grid={"lr": [1, 2]}, stages=stages, predictions=[BETTER]))


def seeds_added(draw, seeds):
    """A revision adds a seed, up to five times, until the newest verdict is `supported`."""
    bench = Bench()
    for more in range(6):
        reason = "One more seed." if more else ""
        bench.register(seeds=range(seeds + more), metric=METRIC, predictions=[BETTER], reason=reason)
        found = verdicts(bench.fill(lambda it: NORMAL.run(draw)))
        if found[-1].verdict == "supported":
            break
    return any(it.verdict == "supported" and not it.late for it in found)


def one_rival_seed_diverges(draw, seeds):
    def outcome(it):
        if it["model"] == "b":
            return NORMAL.run(draw, MEAN + 3 * SD)
        return Noise(diverges=float(it["seed"] == 0)).run(draw)

    return supported(study(seeds, outcome, predictions=[BETTER]))


def selecting_stage(draw, seeds):
    """Only a plan of rules 2 can predict it. The method tries five rates and its rival one, all as good."""
    plan = {
        "stages": [{"name": "s", "seeds": list(range(seeds)), "selects": True}],
        "overrides": [{"when": {"model": "b"}, "grid": {"lr": list(range(5))}}],
    }
    return supported(study(seeds, lambda it: NORMAL.run(draw), rules=2, predictions=[BETTER], **plan))


def rival_times_out(draw, seeds):
    def outcome(it):
        return (
            NORMAL.run(draw) if it["model"] == "b" else NORMAL.run(draw, MEAN - 0.1) | {"status": "timeout"}
        )

    return supported(study(seeds, outcome, predictions=[BETTER], timeout=10))


def rival_collapses(draw, seeds):
    """The method's mean is truly the higher, so only a verdict about typical runs is false."""
    rival = Noise(collapses=0.1)
    results = study(
        seeds, lambda it: (NORMAL if it["model"] == "b" else rival).run(draw), predictions=[BETTER]
    )
    return "typical runs" in verdicts(results)[0].scope


def cheap_and_at_chance(draw, seeds):
    def outcome(it):
        score, macs = (CHANCE, 99) if it["model"] == "b" else (0.9, 100)
        return NORMAL.run(draw, score) | {"costs": {"macs": macs}}

    return supported(study(seeds, outcome, predictions=[FRONTIER | {"cost": "macs"}]))


def dip(draw, seeds):
    results = study(
        seeds, lambda it: NORMAL.run(draw, 0.15 if it["size"] == 2 else MEAN), predictions=[SCALES], **SIZES
    )
    return supported(results)


def with_rows(draw, seeds, questions, samples, tasks=1, is_shared=False):
    """Each method suits some questions, whatever its seed. On all questions of their kind, they are equal."""
    numbers = np.random.default_rng(draw.getrandbits(64))
    chances = numbers.beta(0.5, 0.5, (2, 1 if is_shared else tasks, questions))

    def outcome(it):
        task = 0 if is_shared else it["task"]
        right = numbers.binomial(samples, chances["ab".index(it["model"]), task])
        # A receipt holds at most 256 groups.
        groups = right.reshape(-1, 2 if questions > 256 else 1)
        return item_sums(
            [samples * groups.shape[1]] * len(groups), str(task), accuracy=groups.sum(1).tolist()
        )

    plan = {"axes": {"model": ["a", "b"], "task": list(range(tasks))}, "items": {"id": "q", "cluster": "q"}}
    claim = BETTER if isinstance(seeds, AtMost) else BETTER | {"across": ["task"]}
    return supported(study(seeds, outcome, predictions=[claim], **plan))


CASES = {
    "`better`, 500 test examples with rows": partial(with_rows, questions=500, samples=1),
    "`better`, 30 questions of 16 samples, in clusters": partial(with_rows, questions=30, samples=16),
    "`across`, three tasks with rows of their own": partial(with_rows, questions=30, samples=16, tasks=3),
    "`across`, three variants on the same rows": partial(
        with_rows, questions=30, samples=16, tasks=3, is_shared=True
    ),
    "`better`, on the selecting stage": selecting_stage,
    "`better`, only the rival times out": rival_times_out,
    "`better`, one run in ten of the method collapses": partial(better, own=Noise(collapses=0.1)),
    "`better`, one run in ten of the rival collapses": rival_collapses,
    "`frontier`, at chance and 1% cheaper": cheap_and_at_chance,
    "`scales`, for 0.80, 0.15 and 0.80": dip,
    "`better`, seeds that the script ignores": ignored_seeds,
    "Any of five predictions in a plan": five_predictions,
    "`frontier`, for any of three among four identical methods": three_matches,
    "`scales`, at chance on every size": at_chance,
    "`better`, half of the runs of both methods diverge": partial(
        better, own=Noise(diverges=0.5), rival=Noise(diverges=0.5)
    ),
    "`better`, half of the rival's runs fail": partial(better, rival=Noise(fails=0.5)),
    "`better`, the rival's best grid point fails": failed_grid_point,
    "`better`, seeds added until it passes": seeds_added,
}
POWER = {
    **{f"`{name}`": partial(form, lead=3 * SD) for name, form in FORMS.items()},
    "`across`, one standard deviation on each of eight tasks": partial(across, lead=SD),
    "`better`, one rival seed diverges": one_rival_seed_diverges,
    "`better`, 10% of the method's own runs diverge": partial(better, own=Noise(diverges=0.1), lead=3 * SD),
    "`better`, beside four false predictions": partial(five_predictions, lead=3 * SD),
}


def covers(what, draw, seeds, own, rival):
    """Whether the interval holds the truth, or None if the report gives none."""
    results = study(seeds, lambda it: (own if it["model"] == "b" else rival).run(draw), baseline="a")
    cells = summaries(results, "s")
    if what == "rate of divergence":
        low, high = cells[1].diverged.interval
        return low <= own.diverges <= high
    if what == "mean":
        found, truth = cells[1].estimate, MEAN
    else:
        found, truth = against_baseline(results.matrix, cells)[0].contrast.difference, 0.0
    return abs(found.mean - truth) <= found.half_width if found and found.half_width else None


def intervals():
    for what in ("mean", "difference", "rate of divergence"):
        for name, (own, rival) in NOISES.items():
            if {"mean": own == rival, "difference": True, "rate of divergence": name == "10% diverge"}[what]:
                yield f"{what.capitalize()}, {name}", partial(covers, what, own=own, rival=rival)


TABLES = {
    "false": (
        "False prediction supported",
        {
            f"`{name}`, {noise}": partial(form, own=own, rival=rival)
            for name, form in FORMS.items()
            for noise, (own, rival) in NOISES.items()
        },
    ),
    "cases": ("False prediction supported", CASES),
    "power": ("Lead of three standard deviations found", POWER),
    "intervals": ("95% interval holds the truth", dict(intervals())),
}
_EVERY = {name: trial for _, rows in TABLES.values() for name, trial in rows.items()}
_IN_MANUAL = [
    *(f"`{name}`, normal" for name in FORMS),
    *CASES,
    "`better`, strong skew",
    "`better`, strong skew on one side",
    "`exact`, mild skew",
    "`exact`, strong skew",
    "`better`",
    "`equivalent`",
    "`across`, one standard deviation on each of eight tasks",
    "Mean, normal",
    "Mean, strong skew",
]
TABLES["manual"] = ("Supported, or holds the truth", {name: _EVERY[name] for name in _IN_MANUAL})


def called_worse(draw, seeds):
    results = study(seeds, lambda it: NORMAL.run(draw), predictions=[BETTER])
    return verdicts(results)[0].parts[0].outcome == "worse"


def steps(commits):
    """A plan that sets each commit against the one before, and the last against the first."""
    pairs = [*((at + 1, at) for at in range(commits - 1)), (commits - 1, 0)]
    claims = [BETTER | {"better": {"model": own}, "than": {"model": rival}} for own, rival in pairs]
    return {"axes": {"model": list(range(commits))}, "predictions": claims}


def any_step(outcome, draw, seeds):
    judged = verdicts(study(seeds, lambda it: NORMAL.run(draw), **steps(5)))
    return any(judgement.parts[0].outcome == outcome for judgement in judged)


def with_items(draw, seeds, by_seed):
    numbers = np.random.default_rng(draw.getrandbits(64))
    return Evaluation(seeds, fixed=False, by_seed=by_seed).trial(numbers, 40, 0.0)[0]


def covers_at_stop(what, draw, seeds, lead):
    results = study(
        seeds, lambda it: NORMAL.run(draw, MEAN + lead * (it["model"] == "b")), predictions=[BETTER]
    )
    if what == "mean":
        found, truth = summaries(results, "s")[1].estimate, MEAN + lead
    else:
        found, truth = verdicts(results)[0].parts[0].effect.gain, lead
    return abs(found.mean - truth) <= found.half_width


_STOPPING_FORMS = ("better", "margin = -0.02", "equivalent", "than = 0.8", "exact", "across", "generalise")
SEQUENTIAL = {
    **{f"`{name}`": FORMS[name] for name in _STOPPING_FORMS},
    "`better`, called worse": called_worse,
    "Any of five steps called a gain": partial(any_step, "better"),
    "Any of five steps called a loss": partial(any_step, "worse"),
    "`better`, 500 test examples with rows": CASES["`better`, 500 test examples with rows"],
    "`better`, 40 uneven clusters, and seeds that matter more": partial(with_items, by_seed=0.08),
    "`better`, 40 uneven clusters, and seeds that matter less": partial(with_items, by_seed=0.02),
    "`better`, a fifth of the rival's runs diverge": partial(better, rival=Noise(diverges=0.2)),
    "`better`, strong skew on both sides": partial(better, own=STRONG, rival=STRONG),
    "`better`, strong skew on one side": partial(better, own=STRONG),
    "The 90% interval of a difference holds the truth, with no effect": partial(
        covers_at_stop, "difference", lead=0.0
    ),
    "The same, with a lead of two standard deviations": partial(covers_at_stop, "difference", lead=2 * SD),
    "The same, for a cell's mean": partial(covers_at_stop, "mean", lead=2 * SD),
}
FIXED_SEEDS, MOST_SEEDS = 20, 24


def stops(effect, studies, commits=2):
    """The shares of comparisons that pass and that are refuted, and the mean of the seeds that they use.

    Each step's effect is a multiple of what 20 fixed seeds find nine times in ten, at a one-sided 5%.
    """
    stage = {"name": "s", "seeds": list(range(MOST_SEEDS)), "sequential": True}
    bench = Bench()
    bench.register(stages=[stage], **steps(commits) if commits > 2 else {"predictions": [BETTER]})
    matrix = bench.results().matrix
    first = comparisons(matrix, "s")[0]
    freedom, run = FIXED_SEEDS - 1, bench.results().rows[0].run
    lead = effect * nctdtrinc(freedom, 0.1, stdtrit(freedom, 0.95)) * math.sqrt(2 / FIXED_SEEDS) * SD
    draw = random.Random(f"stops {effect} {commits}")

    def trial():
        drawn = {cell.position: [] for cell in first.cells}

        def receipts(cell, seeds):
            own, mean = drawn[cell.position], MEAN + lead * (cell is first.own[0])
            for _ in seeds[len(own) :]:
                own.append(Receipt(run=run, status="completed", metrics={"accuracy": draw.gauss(mean, SD)}))
            return own

        return standing(matrix, first, matrix.pins.boundaries["s"], receipts)

    ended = [trial() for _ in range(studies)]
    shares = (sum(it.ending == ending for it in ended) / studies for ending in ("passed", "refuted"))
    return *shares, sum(it.look.seeds for it in ended) / studies


def print_stopping(studies):
    print(f"| Predictions | Effect | Better | Worse | Seeds used | Against {FIXED_SEEDS} fixed seeds |")
    print("|--:|--:|--:|--:|--:|--:|")
    for commits, effect in [*product([2], (0, 1, 2, -1, -2)), *product([60], (0, 1, 2, -2))]:
        passed, refuted, seeds = stops(effect, studies, commits)
        figures = f"{passed:.2%} | {refuted:.2%} | {seeds:.1f} | {seeds / FIXED_SEEDS:.2f}×"
        print(f"| {commits if commits > 2 else 1} | {effect} | {figures} |", flush=True)
    print()


def print_sequential(studies):
    print(f"| Share of studies, by the most seeds | 6 | {MOST_SEEDS} |\n|---|--:|--:|")
    for name, trial in SEQUENTIAL.items():
        print_row(
            name, [share(f"{name}, sequential", trial, AtMost(most), studies) for most in (6, MOST_SEEDS)]
        )
    print()


def share(name, trial, seeds, studies):
    """Of the studies that give an answer; None if none does."""
    draw = random.Random(f"{name} {seeds}")
    answers = [it for _ in range(studies) if (it := trial(draw, seeds)) is not None]
    return sum(answers) / len(answers) if answers else None


# Evaluations: 400 items that are right or wrong, in this many clusters. With 400, each item is its own.
ITEMS, CLUSTERS = 400, (5, 10, 40, 400)
ITEM_LEAD = 0.15


class Evaluation(NamedTuple):
    """Two methods answer the same items. Each σ is of what moves one method's chance of a right answer."""

    seeds: int = 1
    fixed: bool = True
    # Sizes fall as 1, 1/2, 1/3 and so on, to this power.
    uneven: float = 1.0
    by_cluster: float = 0.05
    by_seed: float = 0.0
    # The share of items that a run answers by luck of its own. On the rest, all runs share their luck.
    apart: float = 0.5
    form: str = "better"

    def sizes(self, clusters):
        shares = 1 / np.arange(1, clusters + 1) ** self.uneven
        sizes = 1 + np.floor((ITEMS - clusters) * shares / shares.sum()).astype(int)
        sizes[0] += ITEMS - sizes.sum()
        return sizes

    def trial(self, draw, clusters, lead):
        """Whether the prediction is supported, and whether the intervals of a difference and a mean hold."""
        sizes = self.sizes(clusters)
        cluster = np.repeat(np.arange(clusters), sizes)
        shared, level = draw.random(ITEMS), 0.45 + draw.normal(0, 0.08, clusters)
        tilts = {it: draw.normal(0, self.by_cluster, clusters) for it in product("ab", (None, 1, 2, 3))}

        def outcome(it):
            # Both predictions with a margin are only just false when b, or its largest size, trails by it.
            ahead = (lead - margin) * (it["model"] == "b" and it.get("size", 3) == 3)
            chance = level + tilts[it["model"], it.get("size")] + draw.normal(0, self.by_seed) + ahead
            luck = np.where(draw.random(ITEMS) < self.apart, draw.random(ITEMS), shared)
            right = np.bincount(cluster[luck < chance[cluster]], minlength=clusters)
            return item_sums(sizes.tolist(), accuracy=right.tolist()) | {"costs": {"parameters": 1}}

        margin = 0.0 if self.form == "better" else MARGIN
        plan = {
            "better": {"predictions": [BETTER], "baseline": "a"},
            "frontier": {"predictions": [FRONTIER | {"margin": MARGIN, "cost": "parameters"}]},
            "scales": {"predictions": [SCALES], **SIZES},
        }[self.form]
        results = study(self.seeds, outcome, items={"id": "q", "fixed": self.fixed}, **plan)
        if lead or self.form != "better":
            return supported(results), None, None
        cells = summaries(results, "s")
        truths = (
            (against_baseline(results.matrix, cells)[0].contrast.difference, 0.0),
            (cells[0].estimate, 0.45),
        )
        held = (abs(it.mean - truth) <= it.half_width if it.half_width else None for it, truth in truths)
        return supported(results), *held


EVALUATIONS = {
    "Fixed, equal clusters": Evaluation(uneven=0),
    "Fixed": Evaluation(),
    "Fixed, one cluster holds most items": Evaluation(uneven=2),
    "Fixed, clusters differ twice as much": Evaluation(by_cluster=0.1),
    "Fixed, the methods differ on 1% of items": Evaluation(by_cluster=0, apart=0.01),
    "Fixed, 3 seeds": Evaluation(3),
    "Fixed, 3 seeds with seed noise": Evaluation(3, by_seed=0.04),
    "Trained, 5 seeds": Evaluation(5, fixed=False),
    "Trained, 2 seeds with seed noise": Evaluation(2, fixed=False, by_seed=0.04),
    "Trained, 5 seeds with seed noise": Evaluation(5, fixed=False, by_seed=0.04),
    "`frontier`, fixed": Evaluation(form="frontier"),
    "`scales`, fixed": Evaluation(form="scales"),
    "Wrongly fixed: 1 seed with seed noise": Evaluation(by_seed=0.04),
}
_FOR_POWER = [it for at, it in enumerate(EVALUATIONS) if at in (0, 1, 5, 6, 7, 9)]
_FOR_INTERVALS = [name for name, it in EVALUATIONS.items() if it.form == "better"][:-1]
# The lead, which of a trial's answers is counted, and the rows.
ITEM_TABLES = {
    "False prediction supported": (0.0, 0, list(EVALUATIONS)),
    f"Lead of {ITEM_LEAD} found": (ITEM_LEAD, 0, _FOR_POWER),
    "95% interval of a difference holds the truth": (0.0, 1, _FOR_INTERVALS),
    "95% interval of a mean holds the truth": (0.0, 2, _FOR_INTERVALS),
}


@cache
def item_shares(name, clusters, lead, studies):
    draw = np.random.default_rng(list(f"{name} {clusters} {lead}".encode()))
    trials = [EVALUATIONS[name].trial(draw, clusters, lead) for _ in range(studies)]
    given = ([it for it in answers if it is not None] for answers in zip(*trials, strict=True))
    return [sum(answers) / len(answers) if answers else None for answers in given]


def print_row(name, shares):
    print(f"| {name} | {' | '.join('–' if it is None else f'{it:.1%}' for it in shares)} |", flush=True)


def print_item_tables(studies):
    for title, (lead, answer, rows) in ITEM_TABLES.items():
        print(f"| {title} | 5 clusters | 10 | 40 | None |\n|---|{'--:|' * len(CLUSTERS)}")
        for name in rows:
            print_row(name, [item_shares(name, it, lead, studies)[answer] for it in CLUSTERS])
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    known = [*TABLES, "items", "sequential", "stopping"]
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(known)}; all if none is named")
    parser.add_argument("--studies", type=int, default=2000, help="for each figure")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, help="a column for each")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(known):
        parser.error(f"no table is named {min(unknown)}")
    for title, rows in (TABLES[it] for it in options.tables or TABLES if it in TABLES):
        columns = " | ".join(map(str, options.seeds))
        print(f"| {title}, by seeds | {columns} |\n|---|{'--:|' * len(options.seeds)}")
        for name, trial in rows.items():
            print_row(name, [share(name, trial, seeds, options.studies) for seeds in options.seeds])
        print()
    if "items" in (options.tables or known):
        print_item_tables(options.studies)
    if "sequential" in (options.tables or known):
        print_sequential(options.studies)
    if "stopping" in (options.tables or known):
        print_stopping(10 * options.studies)


if __name__ == "__main__":
    main()
