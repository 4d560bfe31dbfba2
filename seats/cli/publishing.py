"""Commands that hand results on, and those that lead into the product."""

import shlex
from pathlib import Path
from typing import Literal

import click

from ...ledger.errors import InputError
from .common import answer, command, given, open_seat, plan_names, tally, write


@command("report", "report --check", "report sweep --paper paper/")
@click.argument("plan", required=False, shell_complete=plan_names)
@click.option("--check", is_flag=True, help="Write nothing; exit 1 unless the documents match the ledger.")
@click.option(
    "--paper",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Instead, write figures as PDF, tables and a paragraph of methods under DIR.",
)
def report(plan: str | None, check: bool, paper: Path | None) -> int:
    """Render the documents: Markdown, SVG, LaTeX and one HTML page.

    They cover every plan. With PLAN, it also lists that plan's own files.
    """
    seat = open_seat()
    if paper:
        if check:
            raise InputError("--check writes nothing, so it cannot go with --paper")
        files = seat.paper(paper, plan)
        answer({"files": files}, *(files or ["no plan has been registered"]))
        return 0
    it = seat.report(check=check)
    if plan:
        seat.ask(lambda state: state.plan(plan))
    if check:
        verdict = (
            "these differ from what the ledger gives: they are edited, from another release, or older than "
            "its last entries. `seat mirror` renders them again"
            if it.differing
            else f"all {len(it.documents)} documents match the ledger"
        )
        answer(it, *it.differing, verdict)
        return int(bool(it.differing))
    own = [
        str(seat.study.folder / name)
        for name in it.documents
        if plan and name.startswith(f"documents/plans/{plan}/")
    ]
    answer(it, *own, it.page)
    return 0


@command("export sweep --format csv > sweep.csv", "export --what curves > curves.csv")
@click.argument("plan", required=False, shell_complete=plan_names)
@click.option(
    "--what",
    type=click.Choice(["runs", "curves", "items", "groups"], case_sensitive=False),
    default="runs",
    help="A row for each run (the default), step of its curve, item that it answered, or group of items.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "json"], case_sensitive=False),
    default="csv",
    help="By default, CSV.",
)
def export(plan: str | None, what: Literal["runs", "curves", "items", "groups"], form: str) -> None:
    """Print runs, curves or items as rows.

    With no PLAN, it covers every plan, and the first column names the plan. Items are read from the
    runs' files on this machine. Their groups are in the ledger.
    """
    from ...templates.export import csv_parts, json_parts

    rows = open_seat().export_rows(plan, what=what)
    for part in json_parts(rows) if form == "json" or given("json") else map(str.encode, csv_parts(rows)):
        write(part)


@command("mirror", "mirror --with-source")
@click.option(
    "--with-source", is_flag=True, help="Publish the code that the plans pin, so anyone can replay."
)
def mirror(with_source: bool) -> None:
    """Render, commit, and push if there is a remote."""
    seat = open_seat()
    it = seat.mirror(with_source=with_source)
    pushed = f"pushed to {it.pushed_to}" if it.pushed_to else "there is no remote to push to"
    answer(
        it,
        f"committed {it.size:,} entries as {it.commit[:12]}; {pushed}",
        f"read {seat.study.folder / 'documents' / 'report.html'}",
    )


@command("mcp --study study --as agent-1")
def mcp() -> None:
    """Serve this seat to an agent, over MCP on stdio."""
    from importlib.util import find_spec

    if find_spec("mcp") is None:
        raise InputError("this needs the MCP SDK: install Seatledger with its `mcp` extra")
    from ..mcp import serve

    serve(open_seat())


@command("demo")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
def demo(folder: Path | None) -> int:
    """Run a whole study offline, in a few minutes.

    Nine learning rules on six small networks, through selection, validation and a sealed test. It keeps
    its own keys, and leaves yours alone.
    """
    from ..demo import demo as run_demo
    from .progress import Bars

    with Bars(quiet=True) as bars:
        it = run_demo(folder, bars)
    answer(
        it,
        f"{sum(it.receipts.values())} runs signed ({tally(it.receipts)}).",
        f"The auditor's replay of #{it.replayed} {'agrees' if it.agrees else 'DISAGREES'}, and the "
        f"audit is {it.verdict}.",
        "",
        f"The report is {it.page}",
        "",
        "Try next:",
        f"  export SEAT_HOME={shlex.quote(it.home)}  # the demo's keys",
        "  seat status demo",
        "  seat watch --as auditor",
        "  seat verify",
        "Or, in a new shell, start your own: seat init my-study --as YOUR_NAME",
    )
    return int(it.verdict in ("rejected", "incomplete"))


@command("completion bash >> ~/.bashrc")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that makes a shell complete `seat`."""
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    script = kind(click.get_current_context().find_root().command, {}, "seat", "_SEAT_COMPLETE").source()
    answer({"script": script}, *script.splitlines())
