"""What a plan froze, where it departs from its sources, and what it does not claim."""

from collections.abc import Iterator

from ...charter.entries.values import describe, spell
from ...charter.plans.plan import NO_COMMAND, Failure, Grid, Items, Override, Plan, Search
from ...charter.results import Results
from ...charter.search.validate import in_words
from ..model import Block, Bullets, Code, Column, Inline, Line, Section
from ..numbers import amount
from . import links
from .phrases import moment, table, where
from .scoring import scoring

_MAX_VALUES = 40


def caveats(results: Results) -> Iterator[Section]:
    plan, pins = results.matrix.plan, results.matrix.pins
    if deviations := [*plan.deviations, *pins.deviations]:
        yield Section("Deviations", [Bullets(deviations)], links.section(plan.name, "", "deviations").anchor)
    if plan.published:
        columns = [Column("Source", prose=True), Column("Result", prose=True)]
        caption = (
            "On their own setups: not matched with the cells of this plan, and not checked by its ledger."
        )
        listed = table(
            caption,
            columns,
            plan.published,
            lambda published: Line([published.source, published.result]),
            name="published",
        )
        yield Section("Published by others", listed)


def registration(results: Results) -> Section:
    pins = results.matrix.pins
    blocks: list[Block] = [Bullets([*_revisions(results), *_design(results.matrix.plan), *_pins(results)])]
    blocks += table(
        "Pinned networks, with the multiply-accumulates of one forward example.",
        [
            Column("Network/data"),
            Column("Parameters", numeric=True),
            Column("MACs", numeric=True),
            Column("Digest"),
        ],
        list(pins.networks.items()),
        lambda deviation: Line(
            [
                deviation[0],
                f"{deviation[1].parameters:,}",
                amount(deviation[1].macs),
                Code(deviation[1].digest[: links.ID_DIGITS]),
            ]
        ),
        name="networks",
    )
    return Section("Registration", blocks, links.details(results.record.key, "", "registration").anchor)


def _revisions(results: Results) -> Iterator[Inline]:
    for number, revision in enumerate(results.revisions, 1):
        plan = revision.payload.plan
        what = f"Revision {number} in" if number > 1 else "Registered in"
        restarts = f" It restarts {', '.join(plan.restarts)}." if plan.restarts else ""
        if 1 < number <= results.record.drafts + 1:
            restarts = " No run had been recorded, so it replaces the plan whole."
        restarts += " It keeps every finished run." if plan.keep else ""
        restarts += f" It changes {', '.join(changed)}." if (changed := revision.payload.pins.changed) else ""
        reason = f" Reason: {plan.reason}" if plan.reason else ""
        when = f" by {revision.seat} on {moment(revision.time)}.{restarts}{reason}"
        approvals = results.record.revisions[number - 1].approvals.items()
        when += "".join(f" Approved by {seat} in #{index}." for seat, index in approvals)
        yield [f"{what} #{revision.index} ", Code(revision.id[: links.ID_DIGITS]), when]


def _options(grid: Grid) -> str:
    return "; ".join(
        f"{name} = {', '.join(map(spell, values[:_MAX_VALUES]))}"
        + (f", … ({len(values):,} values)" if len(values) > _MAX_VALUES else "")
        for name, values in grid.items()
    )


def _design(plan: Plan) -> Iterator[str]:
    for title, said in (
        *(_search(plan.search) if plan.search else [("Axes", _options(plan.axes))]),
        ("Families, from the smallest size up", _options(plan.families)),
        ("Ladders, apart from the primary cells", ", ".join(plan.ladders)),
        ("Baseline", "" if plan.baseline is None else spell(plan.baseline)),
        ("Settings", describe(plan.settings)),
        ("Grid", _options(plan.grid)),
        *map(_override, plan.overrides[:_MAX_VALUES]),
        ("Further overrides", f"{len(plan.overrides[_MAX_VALUES:]) or ''}"),
        (
            "Cells left out",
            "; ".join(" ".join(f"{k}={spell(v)}" for k, v in match.items()) for match in plan.exclude),
        ),
        ("Variables", describe(plan.env)),
        ("Command", "" if plan.search and plan.command == NO_COMMAND else " ".join(plan.command)),
        ("Scorer, from the registered code", " ".join(plan.score_command)),
        ("Modules that it calls, in a sandbox", ", ".join(plan.search.calls) if plan.search else ""),
        ("Test command", " ".join(plan.test_command)),
        ("Numbers are read from", "; ".join(f"{read.source} {read.pattern}".strip() for read in plan.read)),
        ("How a run is scored", " ".join(scoring(plan))),
        ("Pinned inputs", ", ".join(plan.inputs)),
        ("Sealed data", ", ".join(plan.sealed)),
        ("Items", _items(plan.items) if plan.items else ""),
        ("GPUs for each run", str(plan.gpus) if plan.gpus > 1 else ""),
        ("Time limit", _time_limit(plan)),
        ("Attempts at each run", f"up to {plan.attempts}" if plan.mode != "reported" else ""),
        ("Failures that count as results", ", ".join(map(_failure, plan.failures))),
    ):
        if said:
            yield f"{title}: {said}"


def _override(override: Override) -> tuple[str, str]:
    changes = {
        "settings": describe(override.settings),
        "grid": _options(override.grid),
        "metric": override.metric.name if override.metric else "",
        "GPUs": str(override.gpus or ""),
    }
    said = "; ".join(f"{what} {own}" for what, own in changes.items() if own)
    return where(override.when), said


def _search(search: Search) -> list[tuple[str, str]]:
    limits = [("at most", search.at_most), ("at least", search.at_least)]
    space = "; ".join(f"{name}, {in_words(options)}" for name, options in search.space.items())
    return [
        ("Candidates may change", ", ".join(search.editable) or "only settings"),
        ("Budget", f"{search.runs:,} runs, and then a confirmation on {search.confirm} seeds"),
        (
            "Limits",
            ", ".join(f"{name} {side} {limit:,}" for side, own in limits for name, limit in own.items()),
        ),
        (
            "Candidates are given",
            ", ".join([*["the network"] * search.network, *search.pass_env, *search.visible]),
        ),
        (f"Settings proposed by the sampler {search.sampler}", space),
    ]


def _items(items: Items) -> str:
    named = items.id if isinstance(items.id, str) else " and ".join(items.id)
    clusters = (
        f", in clusters by {items.cluster}"
        if items.cluster
        else ", all declared independent" * (items.cluster is False)
    )
    return f"paired by {named}{clusters}" + "; the models are declared fixed" * items.fixed


def _failure(kind: Failure) -> str:
    return f"exit status {kind}" if isinstance(kind, int) else kind


def _time_limit(plan: Plan) -> str:
    limits = [f"{plan.timeout:g} s"] if plan.timeout else []
    if plan.timeout_multiple:
        floor = f" and at least {plan.timeout_floor:g} s" if plan.timeout_floor else ""
        limits.insert(0, f"{plan.timeout_multiple:g} times the baseline's time{floor}")
    return ", or else ".join(limits)


def _pins(results: Results) -> Iterator[Inline]:
    pins = results.matrix.pins
    for name, source in (pins.commits or dict.fromkeys([""] * bool(pins.source), pins.source)).items():
        assert source
        found = describe(
            {name: value for name, value in (("version", source.version), ("commit", source.commit)) if value}
        )
        yield [
            f"Source of {name} " if name else "Source ",
            Code(source.digest[: links.ID_DIGITS]),
            f" {found}",
        ]
    for name, pin in pins.data.items():
        yield [f"Data {name} ", Code(pin.digest[: links.ID_DIGITS]), f" {pin.about}"]
