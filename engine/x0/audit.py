"""The table of X0's checks, and the loop that runs them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import torch

from ...adapters.catalog import RULES
from ...adapters.registry import rule_spec
from ...adapters.specs import SpecError
from ..builtin.measured import Measured
from . import counters, equations, isolation
from .case import NETWORKS, Case

FAMILIES = tuple(NETWORKS)
ROUNDING = 1e-9  # relative, in float64


@dataclass(frozen=True)
class Probe:
    name: str
    measure: Callable[[Case], float]
    tolerance: float
    rules: tuple[str, ...] | None = None  # None for every rule, plugins included
    families: tuple[str, ...] = FAMILIES


PROBES = (
    Probe("true sizes match their specs", counters.true_sizes, 0, ("bp",)),
    Probe("same network at the start", isolation.same_start, ROUNDING),
    Probe("B = W gives bp", equations.symmetric_limit, ROUNDING, ("fa", "clean_kp", "sdil")),
    Probe("feedback ignores weights", isolation.blind_feedback, ROUNDING, ("fa", "dfa", "clean_kp", "sdil")),
    Probe("feedback stays fixed", isolation.fixed_feedback, 0, ("fa", "dfa", "pepita")),
    Probe("feedback ignores updates", isolation.blind_to_updates, ROUNDING, ("clean_kp", "sdil")),
    Probe("feedback pays for its correlation", counters.own_correlation, 0, ("clean_kp", "sdil")),
    Probe("decay alone closes W − B", equations.feedback_decay, ROUNDING, ("clean_kp", "sdil")),
    Probe("graphs stay within blocks", isolation.boundary_crossings, 0),
    Probe("statistics move once", isolation.statistics_moves, 0, families=("resnet",)),
    Probe("equations", equations.backprop, ROUNDING, ("bp",)),
    Probe("equations", equations.feedback_alignment, ROUNDING, ("fa", "clean_kp")),
    Probe("equations", equations.direct_feedback, ROUNDING, ("dfa",)),
    Probe("equations", equations.pepita, ROUNDING, ("pepita",)),
    Probe("one dropout mask", equations.pepita_dropout, ROUNDING, ("pepita",), ("dense",)),
    Probe("Hinton's recipe", equations.hintons_recipe, ROUNDING, ("ff",), ("dense",)),
    Probe("equations", equations.forward_forward, ROUNDING, ("ff",)),
    Probe("scores of all candidates", equations.candidate_scores, ROUNDING, ("ff",)),
    Probe("equations", equations.ep_schedule, ROUNDING, ("ep",)),
    Probe("minimum of the energy", equations.ep_minimum, 1e-6, ("ep",)),
    Probe("equations", equations.dualprop_sweep, ROUNDING, ("dualprop",)),
    Probe("layer-by-layer fixed point", equations.dualprop_fixed_point, 1e-6, ("dualprop",)),
    Probe("no traffic gives clean_kp", partial(equations.sdil_as_kp, traffic=0), 0, ("sdil",)),
    Probe("innovation recovers the signal", partial(equations.sdil_as_kp, traffic=4), ROUNDING, ("sdil",)),
    Probe("raw signal", partial(equations.sdil_control, signal="raw"), ROUNDING, ("sdil",)),
    Probe("matched signal", partial(equations.sdil_control, signal="matched"), ROUNDING, ("sdil",)),
    Probe("predictor is least squares", equations.sdil_predictor, ROUNDING, ("sdil",)),
    Probe("predictor ignores teaching", isolation.blind_predictor, ROUNDING, ("sdil",)),
    Probe("float32 follows float64", equations.single_precision, 2e-3, tuple(RULES)),
    Probe("training MACs", counters.training_macs, 0),
    Probe("evaluation MACs", counters.evaluation_macs, 0),
    Probe("other counters", counters.other_counters, 0, tuple(RULES)),
)


def run_checks(families: Collection[str] = FAMILIES, rules: Collection[str] = tuple(RULES)) -> list[Measured]:
    """Run every check that applies, on the CPU. A plugin's rule gets those that need no equations."""
    if unknown := set(families) - set(FAMILIES):
        raise SpecError(f"X0 has no family {min(unknown)!r}; choose from {', '.join(FAMILIES)}")
    for rule in rules:
        rule_spec(rule)
    checks = []
    with torch.enable_grad():
        for family in families:
            for rule in rules:
                for probe in PROBES:
                    if family in probe.families and (probe.rules is None or rule in probe.rules):
                        error = float(probe.measure(Case(family, rule)))
                        passed = error <= probe.tolerance
                        checks.append(Measured(family, rule, probe.name, error, probe.tolerance, passed))
    return checks
