"""Turns a commit and some settings into a candidate."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...charter.admission.searches import champion_under, not_editable
from ...charter.entries.payloads import Candidate
from ...charter.entries.values import Value, Values, identity
from ...charter.plans.plan import Range, Source
from ...charter.search.changes import Changes, is_editable, listing
from ...charter.search.matrix import SearchMatrix
from ...charter.search.records import START
from ...charter.state.state import State
from ...ledger.errors import InputError
from .parse import convert
from .resolve import find_value


def working_tree(matrix: SearchMatrix, folder: Path) -> tuple[Path, Source]:
    from ...engine.command.code.candidate import repository_with

    source = matrix.pins.source
    assert source
    if matrix.plan.engine:
        raise InputError(
            f"search {matrix.plan.name} runs in the engine, so its candidates have only settings"
        )
    if not (root := repository_with(folder, source)):
        raise InputError(
            f"search {matrix.plan.name} starts from commit {source.commit[:12]}, and {folder} is in no "
            "repository that has it; go to a clone of the code"
        )
    return root, source


def read_code(matrix: SearchMatrix, folder: Path, revision: str | None) -> tuple[Changes, str]:
    """The changes at a commit of the repository around `folder`, and that commit."""
    try:
        root, source = working_tree(matrix, folder)
    except InputError:
        if matrix.search.editable or revision:
            raise
        return {}, ""
    from ...engine.command.code import candidate

    may_change = partial(is_editable, matrix.plan, source)
    if revision is None:
        candidate.require_committed(root, may_change, "commit them, or leave them out with --commit HEAD")
    commit = candidate.commit_named(root, revision or "HEAD")
    found = candidate.differences(root, source, commit)
    if frozen := [it.path for it in found if not may_change(it.path)]:
        raise not_editable(matrix, frozen)
    return candidate.read_changes(root, found), commit


def settings_of(state: State, index: int) -> Values:
    """Those of a candidate's settings that differ from the registered ones."""
    return {} if index == START else state.signed(index, Candidate).payload.settings


def draft(
    state: State, plan: str, idea: str, parent: int, changes: Changes, given: Mapping[str, object]
) -> Candidate:
    """It has its parent's settings, but for those `given`, and does not name its stored code yet."""
    if not idea.strip():
        raise InputError("--idea: say what it changes and why; other seats read it, and so does the report")
    matrix = state.search(plan)
    settings = settings_of(state, parent)
    if not state.rules.any_candidate_is_a_parent:
        parent = champion_under(state, plan, parent)
    fields = {"plan": plan, "idea": idea.strip(), "parent": parent, "files": listing(changes)}
    typed = typed_settings(matrix, given)
    registered = matrix.plan.settings
    own = {
        name: it for name, it in (settings | typed).items() if identity(it) != identity(registered.get(name))
    }
    return convert(fields | {"settings": own}, Candidate)


def typed_settings(matrix: SearchMatrix, given: Mapping[str, object]) -> Values:
    return convert({name: _typed(matrix, name, value) for name, value in given.items()}, Values)


def _typed(matrix: SearchMatrix, name: str, given: object) -> object:
    """Text from a command line takes the type of the setting that it is for."""
    options, registered = matrix.search.space.get(name), matrix.plan.settings.get(name)
    if not isinstance(given, str):
        return given
    if isinstance(options, list) and (place := find_value(given, options)) is not None:
        return options[place]
    if isinstance(registered, str) and not isinstance(options, Range):
        return given
    for read in (int, float, _toml):
        with suppress(ValueError):
            return read(given)
    return given


def _toml(text: str) -> Value:
    value: Value = tomllib.loads(f"it = {text.lower() if text.lower() in ('true', 'false') else text}")["it"]
    return value
