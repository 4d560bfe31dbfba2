import ast
import pkgutil
import re
from typing import Literal, get_origin

import msgspec
import pytest

from support import ROOT

MAY_IMPORT = {
    "ledger": set(),
    "charter": {"ledger"},
    "adapters": set(),
    "engine": {"adapters", "charter"},
    "templates": {"charter"},
    "seats": {"ledger", "charter", "adapters", "engine", "templates"},
}

# Inside `seats`, a folder imports only those before it.
SEATS_ORDER = ["home", "study", "store", "writing", "inputs", "views", "running"]

FRONT_ENDS = ["cli", "mcp", "tui"]
# A front end acts through these modules, hears through a listener, and may hold `Seat`'s watcher.
WAYS_IN = ("seats.seat.", "seats.operations.", "seats.running.listener.", "seats.watcher.", "ledger.errors.")
# These functions only word or arrange a result that they are given. They touch no study.
WORDING = {
    "charter.audit.problem.count",
    "charter.entries.values.encode",
    "charter.entries.values.nearest",
    "charter.search.records.candidate_name",
    "charter.state.state.seconds_between",
    "ledger.entry.now",
    "seats.views.overview.look_at",
    "seats.views.text.one_line",
    "seats.views.text.printable",
    "seats.views.text.progress_in_words",
    "templates.analysis.curves.curve",
    "templates.numbers.amount",
    "templates.numbers.number",
}


def imported(path):
    """The dotted names of ours that a file imports, less the namespace."""
    package = ("seatledger", *path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            start = [
                *(package[: len(package) - level + 1] if level else ()),
                *(module.split(".") if module else ()),
            ]
            for name in node.names:
                top, *rest = [*start, *name.name.split(".")]
                if top == "seatledger" or top in MAY_IMPORT:
                    yield rest if top == "seatledger" else [f"{top}, outside the namespace"]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_go_one_way(package):
    used = {name[0] for path in (ROOT / package).rglob("*.py") for name in imported(path)}
    assert used - {package} == MAY_IMPORT[package]


@pytest.mark.parametrize("folder", SEATS_ORDER)
def test_the_folders_of_seats_have_no_cycle(folder):
    paths = (ROOT / "seats" / folder).glob("*.py")
    used = {name[1] for path in paths for name in imported(path) if name[0] == "seats"}
    assert used <= set(SEATS_ORDER[: SEATS_ORDER.index(folder) + 1])


def is_plain(name):
    """Whether this names a type of result, a choice of words, or a constant."""
    value = pkgutil.resolve_name(f"seatledger.{name}")
    is_result = isinstance(value, type) and issubclass(value, msgspec.Struct)
    return is_result or get_origin(value) is Literal or isinstance(value, str | dict)


@pytest.mark.parametrize("front", FRONT_ENDS)
def test_a_front_end_acts_only_through_seat_and_its_operations(front):
    paths = list((ROOT / "seats" / front).rglob("*.py"))
    names = {".".join(name) for path in paths for name in imported(path)}
    allowed = (*WAYS_IN, *(f"seats.{folder}." for folder in FRONT_ENDS))
    assert [name for name in names - WORDING if not name.startswith(allowed) and not is_plain(name)] == []
    insides = r"seat\.(?:study|writer|home|ask)\b(?!\")"
    assert [path.name for path in paths if re.search(insides, path.read_text())] == []


@pytest.mark.parametrize(
    ("lower", "higher"),
    [
        ("watcher.py", {"seat"}),
        ("seat/*.py", {"operations", *FRONT_ENDS}),
        ("operations/*.py", set(FRONT_ENDS)),
    ],
)
def test_nothing_imports_what_is_built_on_it(lower, higher):
    used = {name[1] for path in (ROOT / "seats").glob(lower) for name in imported(path) if name[0] == "seats"}
    assert used and not used & higher


def test_the_architecture_page_maps_every_folder():
    page = (ROOT / "docs/architecture.md").read_text()
    files = (file for package in MAY_IMPORT for file in (ROOT / package).rglob("*") if file.is_file())
    folders = {file.parent.relative_to(ROOT).as_posix() for file in files if "__pycache__" not in file.parts}
    assert [folder for folder in sorted(folders) if f"`{folder}/`" not in page] == []
