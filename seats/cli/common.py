"""What every command shares: `--study`, `--as`, `--json`, and output that stays text."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import click

from ...charter.entries.values import encode
from ...ledger.entry import Entry
from ...ledger.errors import InputError, SeatError
from ..running.listener import Listener
from ..seat import Seat
from ..views.text import one_line, printable

F = TypeVar("F", bound=Callable[..., Any])


def _keep(context: click.Context, parameter: click.Parameter, value: object) -> None:
    # `meta` is shared by a command and its group, so these may stand before or after the command's name.
    if value:
        context.meta[f"seat.{parameter.name}"] = value


def global_options(function: F) -> F:
    kept: dict[str, Any] = {"callback": _keep, "expose_value": False}
    for option in (
        click.option("--json", is_flag=True, help="Print one JSON value.", **kept),
        click.option("--as", "name", metavar="NAME", help="The seat to act as [SEAT_NAME].", **kept),
        click.option("--study", metavar="DIR", type=click.Path(), help="The study [SEAT_STUDY].", **kept),
    ):
        function = option(function)
    return function


def command(
    *examples: str, group: click.Group | None = None, name: str | None = None
) -> Callable[[Callable[..., Any]], click.Command]:
    """A command whose help ends in examples. Its function may return an exit code."""
    epilog = "\b\nExample:\n" + "\n".join(f"  seat {example}" for example in examples)

    def decorate(function: Callable[..., Any]) -> click.Command:
        made: click.Command = global_options(click.command(name, epilog=epilog)(function))
        if group:
            group.add_command(made)
        return made

    return decorate


def _parse_only(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    only: dict[str, list[str]] = {}
    for pair in pairs:
        axis, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--only takes AXIS=VALUE, not {pair!r}")
        only.setdefault(axis.strip(), []).append(value.strip())
    return only


only_option = click.option(
    "--only", multiple=True, metavar="AXIS=V", callback=_parse_only, help="Only these cells; may repeat."
)


def given(name: str) -> Any:
    return click.get_current_context().meta.get(f"seat.{name}")


class Notices(Listener):
    def notice(self, text: str) -> None:
        warn(text)


def open_seat(listener: Listener | None = None) -> Seat:
    seat = Seat(given("study"), given("name"), listener=listener or Notices())
    return click.get_current_context().with_resource(seat)


def say(text: str = "", end: str = "\n") -> None:
    """Characters that the terminal's encoding lacks are spelt out too."""
    sys.stdout.buffer.write((printable(text) + end).encode(sys.stdout.encoding, "backslashreplace"))
    if sys.stdout.line_buffering:
        sys.stdout.buffer.flush()


def warn(text: str) -> None:
    with suppress(OSError):
        print(printable(text), file=sys.stderr)


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)


def emit(value: object) -> None:
    write(encode(value) + b"\n")


def answer(value: object, *lines: str) -> None:
    """The value with `--json`, and else the lines."""
    if given("json"):
        emit(value)
    else:
        for line in lines:
            say(one_line(line))
    # Said before the checkpoint is written, so that a crash there does not look like a failure.
    sys.stdout.flush()


def receipt_of(entry: Entry) -> dict[str, object]:
    return {"id": entry.id, "index": entry.body.index, "kind": entry.body.kind, "seat": entry.body.seat}


def recorded(entry: Entry) -> str:
    return f"{entry.body.kind} #{entry.body.index} {entry.id[:12]}"


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} {name}" for name, number in counts.items())


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Lines that are never wrapped or cut, so that they can be searched."""
    from rich.cells import cell_len

    cells = [list(header), *([one_line("" if it is None else str(it)) for it in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(it + " " * (width - cell_len(it)) for it, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def plan_names(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    """For shell completion."""
    with suppress(SeatError):
        plans = Seat(context.meta.get("seat.study")).ask(lambda state: state.plans())
        return [plan.key for plan in plans if plan.key.startswith(start)]
    return []
