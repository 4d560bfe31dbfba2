"""Registering and revising plans, and the checks that come before them."""

from collections.abc import Iterable

from msgspec.structs import replace

from .. import InputError, Refused
from ..entries.payloads import Prereg, Selection, Signed, Withdraw
from ..entries.rules import Rules
from ..entries.values import describe, identity, spell
from ..plans.affects import CODE, NOTHING, POLICY, READING, REVISION, TEST_CODE, TRAINING
from ..plans.claims import check_new
from ..plans.diff import Diff
from ..plans.matrix import Leg, Matrix, Picks
from ..plans.plan import Plan, Stage, network_key
from ..plans.validate import validate
from ..state.records import Effect, PlanRecord, Revision, RunRecord, Seal, Touch
from ..state.state import State, is_picked, picks_of
from . import looks


def register(state: State, entry: Signed[Prereg], draft: PlanRecord | None) -> PlanRecord:
    """A new plan, or one that takes the place of a draft. It starts every leg."""
    plan = entry.payload.plan
    check_valid(state, entry.payload)
    earlier = draft.revisions if draft else []
    matrix = Matrix(entry.payload, len(earlier) + 1)
    _check_pins(matrix)
    if draft:
        check_not_withdrawn(draft)
        check_reason(draft, plan)
    elif twin := next((other.key for other in state.plans() if other.key.lower() == plan.name.lower()), None):
        raise Refused("valid-plan", f"name: {plan.name} differs from the plan {twin} only in letter case")
    looks.check_boundaries(matrix, {})
    total = _totals(matrix)
    revision = Revision(entry.index, dict.fromkeys(total, matrix.revision), _is_unsealed(state, matrix))
    record = PlanRecord(
        plan.name,
        [*earlier, revision],
        total,
        dict.fromkeys(total, 0),
        version=draft.version if draft else state.rules.version,
        drafts=len(earlier),
    )
    return looks.afresh(state, record, matrix, {})


def revise(state: State, entry: Signed[Prereg], before: PlanRecord) -> PlanRecord:
    """The plan after a revision that keeps its cells, and the results of the legs that it leaves alone."""
    check_valid(state, entry.payload)
    matrix = Matrix(entry.payload, len(before.revisions) + 1)
    _check_pins(matrix)
    check_not_withdrawn(before)
    total = _totals(matrix)
    looks.check_kept(state, before, matrix)
    carried = _check_revision(state, before, matrix)
    looks.check_boundaries(matrix, looks.kept_boundaries(state, before, carried))
    since = {name: before.revisions[-1].since[name] if name in carried else matrix.revision for name in total}
    # A selection stands only while its leg is exactly what it was made from.
    same = (leg for leg in matrix.legs() if leg.name in carried and total[leg.name] == before.total[leg.name])
    selecting = {leg.family for leg in same if leg.stage.selects}
    stand = {family: index for family, index in before.selections.items() if family in selecting}
    picks = picks_of(
        matrix, *(selection.payload for selection in state.all_signed(stand.values(), Selection).values())
    )
    settled = dict.fromkeys(total, 0) | count_settled(state, before, matrix, carried, picks)
    has_begun, is_unsealed = state.has_begun(before.key), _is_unsealed(state, matrix)
    corrects = has_begun and not is_unsealed and is_free_correction(state, before, matrix)
    informed = (has_begun or is_unsealed) and not corrects
    outdated = [index for index in before.selections.values() if index not in stand.values()]
    record = replace(
        before,
        revisions=[*before.revisions, Revision(entry.index, since, informed, corrects=corrects)],
        total=total,
        settled=settled,
        selections=stand,
        former_selections=before.former_selections + outdated,
        looked={},
    )
    return looks.afresh(state, record, matrix, picks)


def is_free_correction(state: State, before: PlanRecord, new: Matrix) -> bool:
    """Whether a revision changes only how a command's output is read, while at most one run has ended."""
    diff = Diff(before, state.matrix(before), new)
    is_reading = bool(diff.names(READING)) and not diff.others(READING, REVISION, NOTHING)
    if not (is_reading and new.plan.command) or before.revisions[-1].informed:
        return False
    records = state.view.scan(RunRecord, f"{before.key}/")
    return len({record.run.place for record in records if record.has_ended(state.view.size)}) <= 1


def _totals(matrix: Matrix) -> dict[str, int]:
    return {leg.name: matrix.total(leg.stage, leg.family) for leg in matrix.legs()}


def registered(state: State, name: str) -> Plan | None:
    """The latest revision of the plan with this name, if there is one."""
    record = state.view.get(PlanRecord, name)
    return state.matrix(record).plan if record else None


def check_valid(state: State, payload: Prereg) -> None:
    try:
        validate(payload, state.rules)
        if state.rules.misleading_plans_are_refused:
            check_new(payload.plan, registered(state, payload.plan.name))
    except InputError as error:
        raise Refused("valid-plan", str(error)) from None


def check_reason(before: PlanRecord, plan: Plan) -> None:
    if not plan.reason.strip():
        raise Refused(
            "revision-reason",
            f"plan {plan.name} is registered (#{before.revisions[-1].index}) and this differs from it; "
            'to revise it, add `reason = "…"` and `restarts = [stages to run again]`, or use `seat revise`',
        )


def count_settled(
    state: State, plan: PlanRecord, matrix: Matrix, legs: Iterable[str], picks: Picks
) -> dict[str, int]:
    return {
        leg: sum(run.settled and is_picked(matrix, run.run, picks) for run in state.leg_runs(plan, leg))
        for leg in legs
    }


def withdraw(state: State, entry: Signed[Withdraw]) -> list[Effect]:
    plan = state.view.get(PlanRecord, entry.payload.plan)
    if plan is None:
        raise Refused("open-plan", f"no plan is named {entry.payload.plan}")
    check_not_withdrawn(plan)
    return [replace(plan, withdrawn=entry.index), Touch(plan.key, entry.index)]


def check_not_withdrawn(plan: PlanRecord) -> None:
    if plan.withdrawn is not None:
        raise Refused("open-plan", f"plan {plan.key} was withdrawn (#{plan.withdrawn}); register a new one")


def repeated(state: State, seat: str, payload: Prereg) -> int | None:
    plan = state.view.get(PlanRecord, payload.plan.name)
    if plan is None:
        return None
    current = state.signed(plan.revisions[-1].index, Prereg)
    # The same file may be sent again from another commit of the same code, or from another folder.
    is_same = set(Diff(plan, current.payload, payload).others(NOTHING)) <= {"pins.source.folder"}
    return current.index if current.seat == seat and is_same and plan.withdrawn is None else None


def test_sets(matrix: Matrix) -> set[str]:
    """The test data that a plan can open. With none pinned, all such plans are taken to share theirs."""
    plan = matrix.plan
    sealed = set(plan.sealed) - plan.sealed_for(plan.score_command)
    return {pin.test for name, pin in matrix.pins.data.items() if name in sealed or not plan.sealed} or {""}


def _is_unsealed(state: State, matrix: Matrix) -> bool:
    """Whether a run of this plan or of any other has met its test data."""
    return any(state.view.get(Seal, test) for test in test_sets(matrix))


def _check_pins(matrix: Matrix) -> None:
    plan, pins = matrix.plan, matrix.pins
    if plan.mode != "reported" and pins.source is None:
        raise Refused("pinned", "a plan that runs here must pin its source")
    if pins.commits.keys() != set(plan.commits) or (
        plan.commits and pins.commits[plan.commits[0]] != pins.source
    ):
        raise Refused(
            "pinned", "a plan pins each of its `commits` and no others, and the first is its source"
        )
    if pins.inputs.keys() != set(plan.inputs):
        raise Refused("pinned", "a plan pins each of its `inputs`, and no others")
    if not plan.engine and plan.transfer and not all(map(matrix.origin, matrix.cells())):
        raise Refused("pinned", "a transfer pins the weights that each of its cells starts from")
    needed = set(plan.data)
    if plan.engine:
        for values in (cell.values(0) for cell in matrix.cells()):
            needed.add(str(values.get("data")))
            if network_key(values) not in pins.networks:
                raise Refused("pinned", f"network {network_key(values)} is not pinned")
    if missing := needed - pins.data.keys():
        raise Refused("pinned", f"data {min(missing)} is not pinned")


def _check_revision(state: State, before: PlanRecord, new: Matrix) -> set[str]:
    """Returns the legs whose results carry over."""
    old, plan = state.matrix(before), new.plan
    check_reason(before, plan)
    if plan.keep and plan.restarts:
        raise Refused(
            "keep-all", "`keep` keeps every finished run, never a choice of them; remove `restarts`"
        )
    if list(plan.axes) != list(old.plan.axes):
        raise Refused("keep-cells", f"a revision keeps the axes {', '.join(old.plan.axes)}, in that order")
    for name, values in old.plan.axes.items():
        kept = set(map(identity, plan.axes[name]))
        if dropped := [value for value in values if identity(value) not in kept]:
            raise Refused("keep-cells", f"a revision cannot drop {name} = {spell(dropped[0])}")
    for cell in old.cells() if plan.exclude else ():
        position = tuple(new.place(name, value) or 0 for name, value in cell.axes.items())
        if not new.includes(None, new.cell(position)):
            raise Refused("keep-cells", f"a revision cannot exclude the cell {describe(cell.axes)}")
    stages = [stage.name for stage in old.plan.stages]
    if [stage.name for stage in plan.stages if stage.name in stages] != stages:
        raise Refused("keep-cells", f"a revision keeps the stages {', '.join(stages)}, in that order")
    if plan.apart or old.plan.apart:
        _check_families(old, new, has_begun=state.has_begun(before.key))

    changed = restarted_legs(state, before, new)
    for name in (leg.name for leg in new.legs() if leg.name in changed and not _is_listed(new, leg)):
        if plan.keep:
            problem = f"`keep` is for a change of code alone, and in stage {name} {changed[name]}"
            if plan.commits:
                problem += ". What a compared commit holds is the question itself, so its runs cannot be kept"
            if plan.command and Diff(before, old, new).names(READING):
                problem += "; without `keep`, `seat run` reads every run's output again and trains none twice"
            raise Refused("keep-all", problem)
        raise Refused("restart-changed", f"stage {name} must be listed in `restarts`: {changed[name]}")
    carried = before.total.keys() - changed.keys()

    explored = {
        seed
        for revision in range(before.drafts + 1, new.revision)
        for stage in state.matrix(before, revision).plan.stages
        if not stage.test
        for seed in stage.seeds
    }
    for stage in plan.stages:
        if stage.test and (reused := explored.intersection(stage.seeds)):
            raise Refused(
                "fresh-seeds", f"an earlier revision explored with seed {min(reused)}; it cannot confirm"
            )
    return carried


def _check_families(old: Matrix, new: Matrix, *, has_begun: bool) -> None:
    """Families are kept, or a size that did badly could be moved out of sight, or a good one moved in."""
    if old.plan.apart != new.plan.apart:
        raise Refused(
            "keep-cells", "a revision cannot change `apart`; withdraw the plan and register another"
        )
    for family, sizes in old.plan.families.items():
        kept = set(map(identity, new.plan.families.get(family, [])))
        if old.size_axis != new.size_axis or not kept.issuperset(map(identity, sizes)):
            raise Refused("keep-cells", f"a revision keeps the family {family}, and every size in it")
        if has_begun and (family in old.plan.ladders) != (family in new.plan.ladders):
            raise Refused("keep-cells", f"runs have begun, so {family} cannot join or leave `ladders`")
    for family, sizes in new.plan.families.items() if has_begun else ():
        if family not in new.plan.ladders and len(sizes) > len(old.plan.families.get(family, [])):
            raise Refused(
                "keep-cells",
                f"runs have begun, so the primary family {family} takes no new size; "
                "put new sizes in a family of their own, and list that in `ladders`",
            )


def _is_listed(matrix: Matrix, leg: Leg) -> bool:
    return not {leg.name, leg.stage.name}.isdisjoint(matrix.plan.restarts)


def restarted_legs(state: State, before: PlanRecord, new: Matrix) -> dict[str, str]:
    """Why each leg that a revision cannot or does not carry over starts again."""
    old, changed = state.matrix(before), dict[str, str]()
    diff = Diff(before, old, new)
    for leg in (leg for leg in new.legs() if leg.name in before.total):
        earlier = (Leg(stage, leg.family).name for stage in new.earlier(leg.stage))
        if _is_listed(new, leg):
            change = "the revision says so"
        elif after := [name for name in earlier if name in changed or name not in before.total]:
            change = f"it comes after {after[0]}, which starts afresh"
        else:
            change = "" if new.plan.keep else _code_change(state.rules, diff, leg.stage)
            change = change or _change(state.rules, diff, old, new, leg)
        if change:
            changed[leg.name] = change
    return changed


def _code_change(rules: Rules, diff: Diff, stage: Stage) -> str:
    marks = (CODE, TEST_CODE) if stage.test or rules.test_command_restarts_all else (CODE,)
    if fields := diff.fields(*marks):
        return f"`{fields[0]}` changed"
    if diff.names(CODE) == ["pins.source.folder"]:
        return "the folder that commands start in changed" if rules.revisions_track_code else ""
    return "the source changed" if diff.names(CODE) else ""


def _change(rules: Rules, diff: Diff, old: Matrix, new: Matrix, leg: Leg) -> str:
    """Why results of the old leg would not be results of the new one, or "" if they would."""

    def differ(first: object, second: object) -> bool:
        return identity(first) != identity(second) if rules.true_differs_from_one else first != second

    was, now = old.stage(leg.stage.name), leg.stage
    if replace(was, seeds=now.seeds) != now:
        return "its kind changed"
    if not set(was.seeds) <= set(now.seeds):
        return "it drops a seed"
    if old.plan.mode != new.plan.mode:
        return "`mode` changed"
    for field in diff.fields(TRAINING, POLICY, READING):
        if rules.true_differs_from_one or getattr(old.plan, field) != getattr(new.plan, field):
            return f"`{field}` changed"
    data, networks = _pins_used(old, leg.family)
    if any(
        name not in new.pins.data or new.pins.data[name].digest != old.pins.data[name].digest for name in data
    ):
        return "the data changed"
    if any(new.pins.inputs.get(pattern, pinned) != pinned for pattern, pinned in old.pins.inputs.items()):
        return "the files that `inputs` names changed"
    if any(new.pins.networks.get(name) != old.pins.networks[name] for name in networks):
        return "a network changed"
    for cell in old.cells(was, leg.family):
        if not new.has_position(cell.position) or differ((twin := new.cell(cell.position)).axes, cell.axes):
            return "axis values moved; add new ones at the end"
        ran, runs = old.pins.source_of(cell.axes), new.pins.source_of(twin.axes)
        if (old.plan.commits or new.plan.commits) and (ran and ran.digest) != (runs and runs.digest):
            return f"the code of {describe(cell.axes)} changed"
        if differ(
            [twin.settings, list(twin.grid), twin.grid, twin.metric],
            [cell.settings, list(cell.grid), cell.grid, cell.metric],
        ):
            return "its settings, grid or metric changed"
        if twin.gpus != cell.gpus:
            return "`gpus` changed"
        if new.selector(twin).position != old.selector(cell).position or new.origin(twin) != old.origin(cell):
            return "a family's smallest size or the starting weights changed"
    return ""


def _pins_used(matrix: Matrix, family: str) -> tuple[set[str], set[str]]:
    """The pinned data and networks that a family's cells can read. A command is given all the data."""
    data, networks = set(matrix.pins.data), set(matrix.pins.networks)
    if family and matrix.plan.engine:
        used = [cell.values(point) for cell in matrix.cells(None, family) for point in range(cell.points)]
        data &= {str(values.get("data")) for values in used}
        networks &= set(map(network_key, used))
    return data, networks
