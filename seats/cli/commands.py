"""Makes a click command from an operation."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import click

from ...ledger.errors import SeatError
from ..operations import REQUIRED, Answer, Caller, Operation, OperationGroup, Parameter
from .terminal import TerminalCaller


def _keep(context: click.Context, parameter: click.Parameter, value: object) -> None:
    # `meta` is shared by a command and its group, so these may stand before or after the command's name.
    if value:
        context.meta[f"seat.{parameter.name}"] = value


def shared_options() -> list[click.Parameter]:
    kept: dict[str, Any] = {"callback": _keep, "expose_value": False}
    return [
        click.Option(["--json"], is_flag=True, help="Print one JSON value.", **kept),
        click.Option(["--as"], metavar="NAME", help="The seat to act as [SEAT_NAME].", **kept),
        click.Option(["--study"], metavar="DIR", type=click.Path(), help="The study [SEAT_STUDY].", **kept),
    ]


class _CommandBeforeDashes(click.Command):
    """Click would run the words after `--` together with the arguments before it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["seat.dashed"] = tuple(args[end + 1 :])
        try:
            return super().parse_args(ctx, args[:end])
        except click.NoSuchOption as error:
            hint = "" if "--" in args else " If it is your command's, put -- before that command."
            raise click.UsageError(error.format_message() + hint, ctx) from None

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


def command_for(name: str, defined: Operation | OperationGroup) -> click.Command:
    if isinstance(defined, OperationGroup):
        members = [command_for(member.name.removeprefix(f"{name}_"), member) for member in defined.members]
        epilog = _epilog(defined.members[0].examples[:1])
        return click.Group(name, members, params=shared_options(), help=defined.help, epilog=epilog)
    parameters = [parameter for parameter in defined.parameters if parameter.in_command]

    def callback(**words: Any) -> int:
        given, exit_code = click.get_current_context().meta.get, 0
        values = {
            parameter.name: _value(parameter, words.get(parameter.name, given("seat.dashed")))
            for parameter in parameters
        }
        wants_json = bool(given("seat.json"))
        with TerminalCaller(given("seat.study"), given("seat.as"), wants_json=wants_json) as caller:
            answers = defined.function(caller, **values)
            for answer in [answers] if isinstance(answers, Answer) else answers:
                caller.show(answer)
                exit_code = answer.exit_code
        return exit_code

    plain = [parameter for parameter in parameters if not parameter.marks.after_dashes]
    params = [*map(_click_parameter, plain), *shared_options()]
    return (click.Command if plain == parameters else _CommandBeforeDashes)(
        name, callback=callback, params=params, help=defined.help, epilog=_epilog(defined.examples)
    )


def _epilog(examples: Sequence[str]) -> str:
    return "\b\nExample:\n" + "\n".join(f"  seat {example}" for example in examples)


def _click_parameter(parameter: Parameter) -> click.Parameter:
    marks, is_required = parameter.marks, parameter.default is REQUIRED
    repeats = get_origin(parameter.value_type) in (list, dict)
    settings: dict[str, Any] = {"required": is_required, "type": _click_type(parameter)}
    if not is_required and parameter.default is not None:
        settings["default"] = parameter.default
    if marks.is_plan:
        settings["shell_complete"] = _plan_names
    if not parameter.is_option:
        # Click adds the brackets and the dots only to a metavar that it has made itself.
        metavar = marks.metavar and (marks.metavar if is_required else f"[{marks.metavar}]") + "..." * repeats
        return click.Argument([parameter.name], metavar=metavar, nargs=-1 if repeats else 1, **settings)
    flags = marks.flags or [f"--{parameter.name.replace('_', '-')}"]
    settings |= {"is_flag": True} if parameter.value_type is bool else {"multiple": repeats}
    return click.Option([*flags, parameter.name], metavar=marks.metavar, help=marks.help, **settings)


def _click_type(parameter: Parameter) -> Any:
    kind, marks = parameter.value_type, parameter.marks
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    if marks.least is not None or marks.most is not None:
        return (click.IntRange if kind is int else click.FloatRange)(marks.least, marks.most)
    if marks.is_path:
        return click.Path(allow_dash=True)
    return kind if kind in (int, float) else None


def _value(parameter: Parameter, words: Any) -> object:
    """Click gives a tuple for whatever may repeat, even if it was left out."""
    if not isinstance(words, tuple):
        return words
    return (parameter.marks.parse or list)(words) if words else parameter.default


def _plan_names(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    with suppress(SeatError), Caller(context.meta.get("seat.study")) as caller:
        return [name for name in caller.plan_names() if name.startswith(start)]
    return []
