"""Checks an engine plan against its data and pins what its cells will run. Imports no torch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from ... import adapters
from ...charter import InputError, Unavailable
from ...charter.entries.payloads import Prereg
from ...charter.entries.values import Value, Values, describe, nearest
from ...charter.plans.matrix import Cell, Matrix
from ...charter.plans.plan import NetworkPin, Origin, Pins, Plan, Source, network_key
from ..data import Prepared, prepared
from ..files import tree
from ..training.course import Course, fit
from ..training.settings import Settings, parse
from .estimate import work
from .source import Plugin, entries, own_code, plugin_code, with_plugins

__all__ = ["data_names", "export_source", "options", "pin", "source", "work"]

_GOALS = {"accuracy": "max", "nll": "min", "perplexity": "min"}
# Runs that are compared must agree on these, to see the same examples and be judged on the same ones.
_MATCHED = (
    "data",
    "batch_size",
    "holdout",
    "split_seed",
    "augmentation",
    "normalization",
    "resize",
    "precision",
    "endpoint",
)
_FAMILY_DEVIATIONS = {
    "resnet": "Residual networks: our rebuilding of the usual 6n+2 design, with zero-padded shortcuts.",
    "decoder": "Decoders: our own design (characters, pre-LayerNorm, ReLU units, learned positions).",
}
_PROBE_DEVIATION = (
    "Linear probes read the network's ordinary forward pass, whichever rule trained it, and learn by the "
    "exact gradient. Forward-Forward's label overlay and normalization between blocks are not applied."
)


def pin(plan: Plan, data: Mapping[str, Path], origins: Sequence[Origin] = ()) -> Pins:
    """Refuses a plan with a cell that could not run, or with a comparison that the audit would reject."""
    matrix = Matrix(Prereg(plan=plan))
    sets = {name: _open(name, data) for name in data_names(plan)}
    is_compared = plan.method is not None or matrix.method_axis == "rule"
    networks: dict[str, NetworkPin] = {}
    deviations: dict[str, None] = {}
    firsts: dict[object, tuple[Values, int, Values]] = {}
    for cell in matrix.cells():
        peers = tuple(
            at
            for name, at in zip(cell.axes, cell.position, strict=True)
            if not (is_compared and name == matrix.method_axis)
        )
        for point in range(cell.points):
            values, label = cell.values(point), cell.axes | cell.point(point)
            with _in_cell(label):
                settings = parse(values)
                course = fit(settings, sets[settings.data].header)
                _check_metric(cell, sets[settings.data])
                terms = _terms(settings, course)
                _check_matched(cell.points, terms, *firsts.setdefault(peers, (label, cell.points, terms)))
            spec = course.network
            networks[network_key(values)] = NetworkPin(
                digest=spec.digest, parameters=spec.parameters, macs=spec.forward_macs
            )
            deviations |= dict.fromkeys(_deviations(settings, spec.family))
    return Pins(
        source=source(plan),
        data={name: each.pin for name, each in sets.items()},
        networks=networks,
        origins=_starting_points(matrix, origins),
        deviations=sorted(deviations),
    )


def data_names(plan: Plan) -> list[str]:
    """The data sets that a plan's cells read, in any mode."""
    used = options(plan, "data") if plan.engine else []
    return list(dict.fromkeys([*plan.data, *map(str, used)]))


def source(plan: Plan | None = None) -> Source:
    """The training code and adapters as installed, and any plugin that the plan uses."""
    return with_plugins(own_code(), _rules_and_networks(plan) if plan else [])


def export_source(plan: Plan, file: Path) -> None:
    """Write the files of `source(plan)` as a tar archive. The same files always give the same bytes."""
    code = own_code() | plugin_code(_rules_and_networks(plan))[0]
    try:
        tree.write_archive(entries(code), file)
    except OSError as error:
        raise Unavailable(f"cannot write {file}: {error.strerror}") from None


def options(plan: Plan, key: str) -> list[Value]:
    """Every value that some run of the plan has for this key."""
    found: dict[Value, None] = dict.fromkeys(plan.axes.get(key, []))
    for cell in () if found else Matrix(Prereg(plan=plan)).cells():
        found |= dict.fromkeys(cell.grid.get(key) or ([cell.settings[key]] if key in cell.settings else []))
    return list(found)


def _rules_and_networks(plan: Plan) -> list[Plugin]:
    rules: list[Plugin] = [("rule", str(name)) for name in options(plan, "rule")]
    return [*rules, *(("network", str(name)) for name in options(plan, "network"))]


def _open(name: str, data: Mapping[str, Path]) -> Prepared:
    if name not in data:
        raise InputError(f"data: {name!r} is not on this machine; add it with `seat data add {name} PATH`")
    return prepared(data[name])


@contextmanager
def _in_cell(label: Values) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} (in the cell {describe(label)})") from error


def _check_metric(cell: Cell, data: Prepared) -> None:
    final = [name for name in _GOALS if data.kind == "text" or name != "perplexity"]
    names, metric = [*final, *(f"best_{name}" for name in final)], cell.metric
    if metric.name not in names:
        raise InputError(f"metric.name: {data.kind} give no {metric.name!r}; {nearest(metric.name, names)}")
    if metric.goal != (goal := _GOALS[metric.name.removeprefix("best_")]):
        raise InputError(f'metric.goal: for {metric.name} it must be "{goal}"')


def _terms(settings: Settings, course: Course) -> Values:
    terms: Values = {name: getattr(settings, name) for name in _MATCHED}
    terms |= {"steps": course.steps, "validations": len(course.validations)}
    terms["validation_size"] = course.validating
    if isinstance(course.network.task, adapters.TextTask):
        terms["network context"] = course.network.input_shape[0]
    return terms


def _check_matched(points: int, terms: Values, first: Values, first_points: int, first_terms: Values) -> None:
    if points != first_points:
        raise InputError(
            f"grid: compared methods need grids of one size, but this has {points} points "
            f"and that of {describe(first)} has {first_points}"
        )
    for name, value in terms.items():
        if value != first_terms[name]:
            raise InputError(
                f"{name}: compared runs must get the same budget, batches and validation, but it is {value} "
                f"here and {first_terms[name]} for {describe(first)}; to vary it, make it an axis of its own"
            )


def _deviations(settings: Settings, family: str) -> Iterator[str]:
    rule = adapters.rule_spec(settings.rule)
    if rule.ours:
        yield f"{rule.title} ({settings.rule}), where the design is ours: {rule.ours}"
    if family in _FAMILY_DEVIATIONS:
        yield _FAMILY_DEVIATIONS[family]
    if settings.transfer == "probe":
        yield _PROBE_DEVIATION


def _starting_points(matrix: Matrix, origins: Sequence[Origin]) -> list[Origin]:
    """An origin for each cell that starts from one, and none that a cell trained from scratch would match."""
    starts: dict[int, list[Cell]] = {}
    from_scratch = []
    for cell in matrix.cells():
        with _in_cell(cell.axes):
            if "transfer" in cell.grid:
                raise InputError("transfer: it cannot be selected from a grid; make it an axis")
            mode = str(cell.settings.get("transfer", cell.axes.get("transfer", ""))).lower()
            if mode == "scratch" or not (mode or matrix.plan.transfer):
                from_scratch.append(cell)
                continue
            number = next((at for at, origin in enumerate(origins) if cell.matches(origin.when)), None)
            if number is None:
                raise InputError(
                    "transfer: no weights to start from; [transfer] must name a plan that has them"
                )
            for network in {cell.values(point)["network"] for point in range(cell.points)}:
                if network != origins[number].network:
                    made_by = origins[number].network or "a command"
                    raise InputError(f"network: its weights are of {made_by}, not {network}")
            starts.setdefault(number, []).append(cell)
    pinned = []
    for number, cells in sorted(starts.items()):
        origin = origins[number]
        is_too_wide = any(cell.matches(origin.when) for cell in from_scratch)
        pinned += [replace(origin, when=cell.axes) for cell in cells] if is_too_wide else [origin]
    return pinned
