"""Says what a reproduction would fetch and run, before any of it is done."""

from collections.abc import Iterator
from datetime import timedelta

from ...charter.audit.problem import count
from ...charter.state.selection import finite
from ...engine import sandbox
from ...engine.sandbox.landlock import Landlock
from ..running.replay import commands_of
from ..views.text import one_line
from .hosting import Hosting, Options

_MOST_NAMED = 8


def preview(drawn: list[Hosting], origins: list[Hosting], options: Options) -> str:
    """The `origins` are runs whose weights the `drawn` ones start from."""
    return "\n".join(map(one_line, _lines(drawn, origins, options)))


def _lines(drawn: list[Hosting], origins: list[Hosting], options: Options) -> Iterator[str]:
    every = [*drawn, *origins]
    needs = dict.fromkeys(need for hosting in every for need in hosting.needs())
    got = [f"{need.what}, from {need.where}" for need in needs if not need.is_lacking]
    got += dict.fromkeys(line for hosting in every for line in _software(hosting, options))
    for hosting in every:
        if hosting.origin and (store := hosting.fetcher.store):
            got.append(
                f"the weights of receipt {hosting.origin.receipt[:12]}, from the store {store.address}"
            )
    yield from _listed("It would get:", [*dict.fromkeys(got)])
    yield from _listed("It cannot get:", [f"{need.what}: {need.where}" for need in needs if need.is_lacking])
    yield from _listed("It would run:", [line for hosting in drawn for line in _run(hosting)])
    heading = "Where their starting weights cannot be fetched, it would first run:"
    yield from _listed(heading, [line for hosting in origins for line in _run(hosting)])
    if any(hosting.matrix.plan.command for hosting in every):
        yield from ("", _confinement(options))


def _listed(heading: str, lines: list[str]) -> list[str]:
    return ["", heading, *(f"  {line}" for line in lines)] if lines else []


def _software(hosting: Hosting, options: Options) -> Iterator[str]:
    for environment in hosting.setup.environments:
        wanted = options.packages.wanted(environment)
        named = [f"{name} {package.version}" for name, package in wanted.items()] + [*options.packages.added]
        builds = [name for name in named if name.startswith("torch") and "+" in name]
        at = f", at {environment.place}" * bool(environment.place)
        which = f": {_some(named)}" * bool(named)
        yield f"{environment.python} and {count(len(named), 'package')}{at}{which}"
        if builds:
            yield f"  {_some(builds)} comes from PyTorch's own index, unless yours has it"
        if left_out := options.packages.left_out(environment):
            yield f"  not {_some(left_out)}, which the receipt does not record as coming from an index"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _run(hosting: Hosting) -> Iterator[str]:
    receipt, plan = hosting.signed.payload, hosting.matrix.plan
    seconds, device = finite(receipt.costs.get("wall_seconds")), receipt.evidence.device
    took = f", which took {timedelta(seconds=round(seconds))}" if seconds and 1 <= seconds < 1e9 else ""
    on = f" on {device.model}" if took and device and device.kind != "cpu" else ""
    yield f"#{hosting.signed.index} {hosting.matrix.label(receipt.run)}{took}{on}"
    if plan.command:
        yield from (f"    {line}" for line in commands_of(hosting.matrix, receipt)[1:])


def _confinement(options: Options) -> str:
    if sandbox.obstacle():
        return (
            "There is NO SANDBOX: this code, and the builds of its packages, run with all your permissions."
        )
    grants = options.grants
    allowed = [*["the network"] * grants.network, *grants.variables, *grants.paths]
    is_landlock = sandbox.choose().isolation is Landlock
    but = " Landlock cannot keep them from changing the modes and times of your files." * is_landlock
    return (
        "The commands get an empty home folder, few of your variables and no network, and write only in "
        f"their own folder.{but}" + f" But you have allowed them: {', '.join(allowed)}." * bool(allowed)
    )
