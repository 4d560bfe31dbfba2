"""Turns a plan into a preregistration by pinning what its cells will use."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from ... import charter
from ...charter.admission.plans import registered
from ...charter.entries.payloads import Prereg
from ...charter.entries.values import Values, describe, nearest
from ...charter.plans.claims import check_new
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import COMMIT_AXIS, NO_COMMAND, Pins, Plan, Range
from ...charter.plans.validate import validate
from ...charter.search.changes import is_editable
from ...charter.state.records import PlanRecord
from ...charter.state.state import State
from ...ledger.disk import disk_errors
from ...ledger.errors import InputError
from ..study import sources
from ..study.study import Study
from .boundaries import with_boundaries
from .code_url import public_address
from .matches import with_plain_matches
from .origins import find_origins

# Of the files that a revision changes. An entry has room for no more.
_MOST_NAMED = 100


def shipped_plans() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(charter.__file__).parent / "plans").glob("*.toml"))}


def shipped_plan(name: str) -> Path:
    if name not in (plans := shipped_plans()):
        raise InputError(f"no shipped plan is named {name!r}; {nearest(name, plans)}")
    return plans[name]


@disk_errors()
def prereg(study: Study, plan: Plan, aside: Sequence[Path], folder: Path) -> Prereg:
    """A command's code is that of the repository around `folder`, less the files `aside` and the study."""
    pinned = _pinned(study, plan, aside, folder)
    return study.read(lambda state: with_boundaries(state, pinned))


def prereg_on(study: Study, plan: Plan, pins: Pins) -> Prereg:
    """The same for a plan whose code and data were pinned for an earlier draft of it."""
    pins = replace(pins, commits={name: pins.commits[name] for name in plan.commits})
    return study.read(lambda state: with_boundaries(state, Prereg(plan=_spelt_out(plan), pins=pins)))


def _spelt_out(plan: Plan) -> Plan:
    if plan.commits and not plan.search:
        plan = replace(plan, axes={COMMIT_AXIS: [*plan.commits]} | plan.axes)
    if plan.search and plan.score_command and not (plan.command or plan.engine):
        plan = replace(plan, command=NO_COMMAND)
    return with_plain_matches(plan)


def _pinned(study: Study, plan: Plan, aside: Sequence[Path], folder: Path) -> Prereg:
    plan = replace(_spelt_out(plan), code_url=public_address(plan.code_url, folder))
    validate(Prereg(plan=plan), study.read(lambda state: state.rules))
    check_new(plan, study.read(lambda state: registered(state, plan.name)))
    if plan.read or plan.items:
        from ...engine.command import check_reads

        check_reads(plan)
    origins = study.read(lambda state: find_origins(state, plan))
    if plan.mode == "reported" and not plan.data:
        return Prereg(plan=plan, pins=Pins(origins=origins))
    from ..home.datasets import pin_of
    from ..study.data import datasets_of

    datasets = datasets_of(study)
    if plan.engine:
        from ...engine.builtin import pins as engine

        pins = engine.pin(plan, datasets.locate(plan, engine.data_names(plan)), origins)
        for name, options in plan.search.space.items() if plan.search else ():
            for value in [options.low, options.high] if isinstance(options, Range) else options:
                check_engine_settings(study, plan, pins, {name: value})
        sources.keep_engine(study, Matrix(Prereg(plan=plan, pins=pins)))
    else:
        data = {name: pin_of(plan, path) for name, path in datasets.locate(plan, plan.data).items()}
        pins = _command_pins(study, plan, aside, folder) if plan.command else Pins()
        pins = replace(pins, data=data, origins=origins)

    def current(state: State) -> Matrix | None:
        record = state.view.get(PlanRecord, plan.name)
        return state.matrix(record) if record and state.rules.revisions_track_code else None

    if before := study.read(current):
        changed = sources.changed_files(study, before, Matrix(Prereg(plan=plan, pins=pins)))
        more = [f"{len(changed) - _MOST_NAMED:,} more"] if len(changed) > _MOST_NAMED else []
        pins = replace(pins, changed=[*changed[:_MOST_NAMED], *more])
    return Prereg(plan=plan, pins=pins)


def check_engine_settings(study: Study, plan: Plan, pins: Pins, settings: Values) -> None:
    """A candidate's must be ones that the engine takes, and must leave the pinned network as it is."""
    from ...engine.builtin import pins as engine
    from ..study.data import datasets_of

    plan = replace(plan, settings=plan.settings | settings)
    datasets, data = datasets_of(study), {}
    for name in engine.data_names(plan):
        pin = pins.data.get(name)
        data[name] = datasets.pinned(plan, name, pin.digest) if pin else datasets.locate(plan, [name])[name]
    if engine.pin(plan, data, pins.origins).networks != pins.networks:
        raise InputError(f"{describe(settings)} would change the network, which the plan pins")


def _command_pins(study: Study, plan: Plan, aside: Sequence[Path], folder: Path) -> Pins:
    from ...engine import command

    command.check_placeholders(plan)
    pinned = []
    for revision in plan.commits or [""]:
        source, root = command.pin_source(folder, [study.folder, *aside], revision)
        sources.note_repository(study, source, root)
        pinned.append(source)
    source = pinned[0]
    files = command.check_source(root, source) if plan.search and plan.search.editable else None
    if files is not None and not any(is_editable(plan, source, path) for path in files):
        raise InputError(f"search.editable: it names no committed file, starting from {root / source.folder}")
    inputs = sources.find_inputs(root, root, source, plan.inputs)
    if missing := [pattern for pattern, paths in inputs.items() if not paths]:
        raise InputError(
            f"inputs: {missing[0]!r} names no file that git ignores, starting from {root / source.folder}; "
            "make the files first, or remove it if git tracks them"
        )
    digests = {pattern: command.input_digest(root, paths) for pattern, paths in inputs.items()}
    if pinned[1:]:
        command.refuse_shared_programs(plan, root, pinned, chain(*inputs.values()))
    return Pins(
        source=source,
        commits=dict(zip(plan.commits, pinned, strict=False)),
        inputs=digests,
        calls_candidate=command.calls_candidate(plan, root, source),
    )
