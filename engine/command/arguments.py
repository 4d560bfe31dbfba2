"""What a command is told: `{name}` in its arguments and variables.

`{{name}}` stands for the literal text `{name}`. Other braces, as in JSON, are left alone.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ...charter import InputError
from ...charter.entries.payloads import Prereg
from ...charter.entries.values import Value, Values, describe, nearest, spell
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan

# With a format such as `:.3f`, so that one is refused and not passed on unfilled.
_NAME = r"\w[\w .-]*(?::[.\d]\w*[defg])?"
_PLACEHOLDER = re.compile(rf"\{{(?P<literal>\{{{_NAME}\}})\}}|\{{(?P<name>{_NAME})\}}")
# Such as `{ lr }`, `{lr!r}`, `{sizes[0]}`, `{seed:03}` and `{data.{corpus}}`.
_NEAR_MISS = re.compile(r"(?<!\{)\{\s*(?P<name>\w[\w-]*)\s*(?:\}|[!\[]|\.\0|:[<>^0]\d)")
# This stands for `{port}` where no process is started. It is torchrun's own default.
USUAL_PORT = 29500
_ORIGIN = re.compile(r"(?<!\{)\{(origin(?:\.beside)?)\}")


def places(output: str, metrics: str, data: Mapping[str, str]) -> Values:
    """The names that stand for paths. A plan's own value of the same name comes first."""
    return {"output": output, "metrics": metrics, **{f"data.{name}": path for name, path in data.items()}}


def with_origin(values: Values, output: str, beside: str) -> Values:
    """Add the paths of a transfer's weights. A value may name them too, so that a cell can do without."""
    if "origin" in values:
        return values
    paths = {"origin": output, "origin.beside": beside}

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: filled(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        return _ORIGIN.sub(lambda found: paths[found[1]], value) if isinstance(value, str) else value

    return paths | {name: filled(value) for name, value in values.items()}


def shown(plan: Plan, command: list[str], values: Values) -> list[str]:
    """A command for someone to read, or to run by hand: each path is given as the variable that holds it."""
    paths = places("$SEAT_OUTPUT", "$SEAT_METRICS", {name: f"${data_variable(name)}" for name in plan.data})
    paths["port"] = USUAL_PORT
    values = with_origin(values, "$SEAT_ORIGIN", "$SEAT_ORIGIN/../beside") if plan.transfer else values
    variables = [f"{name}={text}" for name, text in fill_variables(plan.env, paths | values).items()]
    return [*(["env", *variables] if variables else []), *fill(command, paths | values)]


def fill(command: list[str], values: Values) -> list[str]:
    """An argument that is nothing but the name of a list becomes that list's items."""
    known, filled = flatten(values), []
    for argument in command:
        whole = _PLACEHOLDER.fullmatch(argument)
        if whole and whole["name"] and isinstance(items := known.get(whole["name"]), list):
            filled += [spell(item) for item in items]
        else:
            filled.append(fill_text(argument, known))
    return filled


def fill_variables(env: Mapping[str, Value], values: Values) -> dict[str, str]:
    return {name: fill_text(spell(text), values) for name, text in env.items()}


def fill_text(text: str, values: Values) -> str:
    known = flatten(values)

    def replace(found: re.Match[str]) -> str:
        if found["name"] and found["name"] not in known:
            raise _unknown("command", found["name"], known)
        return found["literal"] or spell(known[found["name"]])

    return _PLACEHOLDER.sub(replace, text)


def flatten(values: Mapping[str, Any]) -> Values:
    """The values, and what each table holds under a name such as `optimizer.lr`."""
    inner = {
        f"{name}.{key}": item
        for name, value in values.items()
        if isinstance(value, dict)
        for key, item in flatten(value).items()
    }
    return inner | dict(values)


def names_in(texts: Iterable[str]) -> set[str]:
    return {found["name"] for text in texts for found in _PLACEHOLDER.finditer(text) if found["name"]}


def data_variable(name: str) -> str:
    return "SEAT_DATA_" + re.sub(r"\W", "_", name).upper()


def check_placeholders(plan: Plan) -> None:
    """Refuse a plan whose commands could not be filled in for every cell, or not as its author meant."""
    given = {"seed": 0, "stage": "", **places("", "", dict.fromkeys(plan.data, ""))}
    options: dict[str, list[Value]] = defaultdict(list)
    for name, value in (*given.items(), *_registered(plan)):
        for inner, item in flatten({name: value}).items():
            options[inner].append(item)
    started: Values = {"gpus": 1, "port": USUAL_PORT, **(with_origin({}, "", "") if plan.transfer else {})}
    started = {name: value for name, value in started.items() if name.partition(".")[0] not in options}
    for field, texts in _templates(plan).items():
        # Only a process is told these, so no `read` may name them.
        told = {} if field.startswith(("read[", "items.")) else started
        for text in texts:
            _check_text(field, text, options | {name: [value] for name, value in told.items()})
        _check_every_cell(plan, field, names_in(texts) - given.keys() - told.keys())
    named: dict[str, str] = {}
    for name in plan.data:
        if (other := named.setdefault(data_variable(name), name)) != name:
            raise InputError(f"data {other!r} and {name!r} would both be {data_variable(name)}; rename one")


def _templates(plan: Plan) -> dict[str, list[str]]:
    return {
        "command": plan.command,
        "score_command": plan.score_command,
        "test_command": plan.test_command,
        **{f"env.{name}": [spell(text)] for name, text in plan.env.items()},
        **{f"read[{number}].from": [read.source] for number, read in enumerate(plan.read)},
        **{
            f"read[{number}].where": list(map(spell, read.where.values()))
            for number, read in enumerate(plan.read)
        },
        "items.from": [plan.items.source] if plan.items else [],
        "items.where": list(map(spell, plan.items.where.values())) if plan.items else [],
    }


def _registered(plan: Plan) -> Iterator[tuple[str, Value]]:
    for grid in (plan.axes, plan.grid, *(it.grid for it in plan.overrides)):
        yield from ((name, value) for name, values in grid.items() for value in values)
    for settings in (plan.settings, *(it.settings for it in plan.overrides)):
        yield from settings.items()


def _check_text(field: str, text: str, options: Mapping[str, list[Value]]) -> None:
    if "\0" in text:
        raise InputError(f"{field} holds a NUL character, which no argument can")
    for found in _PLACEHOLDER.finditer(text):
        if not (name := found["name"]):
            continue
        if name not in options:
            raise _unknown(field, name, options)
        if text[: found.start()].endswith("$"):
            raise InputError(
                f"{field} has ${{{name}}}, which would become $ and the value; write {{{name}}} for the "
                f"value, or ${{{{{name}}}}} to leave it to a shell or to Hydra"
            )
        for value in options[name]:
            _check_value(field, name, value, may_spread=found[0] == text and field.endswith("command"))
    stems = {name.partition(".")[0] for name in options}
    for found in _NEAR_MISS.finditer(_PLACEHOLDER.sub("\0", text)):
        if found["name"] in stems:
            raise InputError(
                f"{field} has {text!r}, which would be passed on unfilled; a placeholder is a plain name "
                "such as {lr}, {optimizer.lr} or {data.corpus}, with no space, format or index"
            )


def _check_value(field: str, name: str, value: Value, *, may_spread: bool) -> None:
    if isinstance(value, dict):
        example = f"{{{name}.{next(iter(value), 'KEY')}}}"
        raise InputError(f"{field} uses {{{name}}}, which is a table; name one of its keys, as in {example}")
    if isinstance(value, list) and not may_spread:
        raise InputError(
            f"{field} uses {{{name}}} within other text, but {spell(value)} is a list, which spreads into "
            f'several arguments; make "{{{name}}}" an argument by itself, or write the value as text'
        )
    if "\0" in spell(value):
        raise InputError(f"a value of {name} holds a NUL character, which no argument can")


def _check_every_cell(plan: Plan, field: str, used: set[str]) -> None:
    if not (used := used - {*plan.axes, *plan.settings, *plan.grid}):
        return
    for cell in Matrix(Prereg(plan=plan)).cells():
        have = set(flatten(cell.settings | cell.axes))
        for name, values in cell.grid.items():
            have |= set.intersection(*(set(flatten({name: value})) for value in values))
        if missing := used - have:
            raise InputError(
                f"{field} uses {{{min(missing)}}}, which the cell {describe(cell.axes)} does not set; "
                "give it a default in [settings], or that key in every table"
            )


def _unknown(field: str, name: str, known: Collection[str]) -> InputError:
    if name == "origin" and "command" in field:
        return InputError(
            f"{field} uses {{origin}}, so the plan needs a [transfer] that names an earlier plan"
        )
    what = "data that the plan lists" if name.startswith("data.") else "axis, setting or grid entry"
    return InputError(
        f"{field} uses {{{name}}}, which is no {what}; {nearest(name, known)} "
        f"(write {{{{{name}}}}} to pass the braces on)"
    )
