"""Checks and timings of each pair of a rule and a network, with the crossover's settings, several at once."""

import fcntl
import multiprocessing
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

import msgspec
import torch
from contest import STORE, heading, job, row

from seatledger.charter.entries.payloads import Prereg
from seatledger.charter.plans.matrix import Matrix
from seatledger.charter.plans.plan import Plan
from seatledger.engine.training.setup import Setup
from seatledger.engine.training.step import GraphStepper, Stepper
from seatledger.engine.x0.agreement import compare_with_cpu
from seatledger.seats.inputs.prereg import shipped_plan

# Two steps warm up and two are replays, before a checkpoint and again after it.
STEPS = 8
# Of the change in all weights. Rounding flips a few ReLUs; a stale batch or rate is out by far more.
TOLERANCE = 0.05
LEAST_COSINE = 0.9


@cache
def crossover():
    plan = msgspec.toml.decode(shipped_plan("crossover").read_bytes(), type=Plan)
    cells = Matrix(Prereg(plan=plan)).cells()
    return {(cell.axes["network"], cell.axes["rule"]): cell.values(0) for cell in cells}


def usual(network, rule="bp", **changes):
    """The crossover's values at its lowest rate, with no budget."""
    values = crossover()[network, rule]
    return {name: value for name, value in values.items() if name not in ("epochs", "steps")} | changes


@contextmanager
def turn(*, alone):
    """Workers set up side by side, and each times its steps while no other uses the device."""
    with (STORE / "turn.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


def opened(values, options, *, captured=True, deterministic=True):
    cell = Setup(job(values, options.data, options.device, 1, deterministic), "train", source="")
    kind = GraphStepper if captured and options.device == "cuda" else Stepper
    return kind(cell.rule, cell.feed, cell.settings)


def weights(stepper):
    return torch.cat([it.detach().cpu().flatten() for it in stepper.rule.network.parameters()])


@turn(alone=False)
def check(values, options):
    """Captured steps against uncaptured ones, a resumed run against a whole one, and the CPU."""
    # SGD, since Adam would blow the rounding in a tiny update up to a whole step.
    values = values | {"optimizer": "sgd", "lr": 1e-3, "weight_decay": 0, "steps": STEPS, "batch_size": 8}
    plain, whole, resumed = (opened(values, options, captured=it) for it in (False, True, True))
    before = weights(plain)
    plain.advance(STEPS)
    whole.advance(STEPS // 2)
    resumed.load_state_dict({name: it.cpu().clone() for name, it in whole.state_dict().items()})
    for stepper in (whole, resumed):
        stepper.advance(STEPS // 2)
    error = ((weights(whole) - weights(plain)).norm() / (weights(plain) - before).norm()).item()
    is_charged = plain.rule.train_costs == whole.rule.train_costs == resumed.rule.train_costs
    is_same = torch.equal(weights(whole), weights(resumed))
    (found,) = compare_with_cpu(options.device, [values])
    return error < TOLERANCE and is_charged and is_same and found.passed, [
        f"{error:.1e}" if is_charged else "other costs",
        "same bits" if is_same else "differs",
        f"{found.error:.1e} ({found.name})",
    ]


def update(values, options):
    stepper = opened(values | {"steps": 1}, options, captured=False)
    stepper.advance(1)
    return torch.cat([it.grad.flatten() for it in stepper.rule.parameters()]).double()


@turn(alone=False)
def rounding(values, options):
    """The cosine of the first update in each lower precision with that in float32."""
    whole, *rounded = (update(values | {"precision": it}, options) for it in ("float32", "tf32", "bf16"))
    cosines = [torch.cosine_similarity(whole, it, dim=0, eps=0).item() for it in rounded]
    return all(it > LEAST_COSINE for it in cosines), [f"{it:.4f}" for it in cosines]


def step_seconds(stepper, steps, rounds=3):
    best = float("inf")
    for _ in range(rounds):
        began = time.perf_counter()
        stepper.advance(steps)
        best = min(best, time.perf_counter() - began)
    return best / steps


def pace(values, options):
    with turn(alone=False):
        stepper = opened(values | {"steps": 40}, options)
        stepper.advance(4)
    with turn(alone=True):
        seconds = step_seconds(stepper, 4)
    macs = stepper.rule.train_costs.macs / stepper.rule.steps
    return True, [f"{1e3 * seconds:.2f}", f"{macs / seconds / 1e12:.2f}"]


def _tried(trial, options, values):
    try:
        return trial(values, options)
    except Exception as error:
        traceback.print_exc()
        return False, [type(error).__name__, str(error).partition("\n")[0][:200]]
    finally:
        torch.cuda.empty_cache()


def tabulate(trial, cases, options, *titles):
    """Prints a row for each case. `trial` gives whether it passed, and the cells under `titles`."""
    heading("Network", "Rule", *titles, "")
    passed = True
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        for values, (ok, cells) in zip(cases, pool.map(partial(_tried, trial, options), cases), strict=True):
            row(values["network"], values["rule"], *cells, "ok" if ok else "FAILED")
            passed &= ok
    return passed
