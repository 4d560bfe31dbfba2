"""The parameters and the parts of answers that several operations share."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from ...charter.entries.values import Scalar
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..views.text import one_line
from .caller import Caller
from .definition import Answer, Param


def _parse_only(pairs: Sequence[str]) -> dict[str, list[str]]:
    only: dict[str, list[str]] = {}
    for pair in pairs:
        axis, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--only takes AXIS=VALUE, not {pair!r}")
        only.setdefault(axis.strip(), []).append(value.strip())
    return only


PlanArgument = Annotated[str, Param(is_plan=True)]
AnyPlanArgument = Annotated[str | None, Param(is_plan=True)]
EntryArgument = Annotated[str, Param("'#index', or the start of an entry's id.", "ID")]
FileArgument = Annotated[str | None, Param("A TOML or JSON file.", is_path=True)]
StageOption = Annotated[str | None, Param("Only this stage.", "S")]
OnlyOption = Annotated[
    dict[str, Scalar | list[Any] | dict[str, Any]] | None,
    Param("Only these cells; may repeat.", "AXIS=V", parse=_parse_only),
]
ReasonOption = Annotated[str, Param("Why. The report shows it.")]
DeviceOption = Annotated[str | None, Param("cpu, cuda, cuda:N, mps or a GPU's UUID.", "D")]
JobsOption = Annotated[int | None, Param("Runs at once. By default, one a device.", "N", least=1, most=4096)]
DetachOption = Annotated[bool, Param("Return at once, and go on after this terminal has closed.")]
ExecutorChoice = Literal["local", "ray", "slurm"]


def acknowledged(entry: Entry) -> dict[str, object]:
    return {"id": entry.id, "index": entry.body.index, "kind": entry.body.kind, "seat": entry.body.seat}


def recorded(entry: Entry) -> str:
    return f"{entry.body.kind} #{entry.body.index} {entry.id[:12]}"


def signed(entry: Entry, done: str = "", *more: str) -> Answer:
    """Answer with one new entry, after the words for what was `done` and before any `more` lines."""
    return Answer(acknowledged(entry), [f"{done}: {recorded(entry)}" if done else recorded(entry), *more])


def signed_each(entries: Sequence[Entry], lines: Iterable[str]) -> Answer:
    """Answer with several new entries. There may be hundreds, so an agent gets only their indices."""
    return Answer(
        list(map(acknowledged, entries)), lines, brief=lambda: [entry.body.index for entry in entries]
    )


def how_to_browse(caller: Caller, plan: str | None) -> str:
    words = ["seat", "serve", *filter(None, [plan]), *["--study", caller.study or ""] * bool(caller.study)]
    return f"To see it in a browser: {shlex.join(words)}"


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} {name}" for name, number in counts.items())


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Lay rows out as lines that are never wrapped or cut, so that they can be searched."""
    from rich.cells import cell_len

    cells = [list(header), *([one_line("" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def tell_what_strangers_lack(caller: Caller) -> None:
    from ..views.lacking import what_strangers_lack

    if lacking := what_strangers_lack(caller.seat.study):
        caller.listener.notice(lacking)
