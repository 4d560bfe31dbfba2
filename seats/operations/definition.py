"""How an operation is defined, and how it is called with plain data.

An operation is a function under `@operation`. Its docstring is its help. It takes a `Caller`, then what
the command line takes as arguments, then, after a `*`, what that takes as options. It returns an `Answer`.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from ...charter.entries.values import plain
from ...ledger.errors import InputError
from .caller import Caller
from .pages import Paged

REQUIRED = inspect.Parameter.empty


class Param(msgspec.Struct, frozen=True):
    """What a parameter's type and default do not say, as in `Annotated[int, Param("How many.", least=1)]`."""

    help: str = ""
    metavar: str | None = None
    # The option's spellings on the command line, where they are not simply its name.
    flags: tuple[str, ...] = ()
    least: int | None = None
    most: int | None = None
    is_path: bool = False
    # The shell completes it with the names of plans.
    is_plan: bool = False
    # On the command line, it is all that follows `--`.
    after_dashes: bool = False
    # This turns the words of a repeated option into the table that the operation takes.
    parse: Callable[[Sequence[str]], object] | None = None
    # The parameter is only on the command line, as it needs a terminal, or only in the tool.
    only_in: Literal["command", "tool"] | None = None
    # In place of this flag, an agent calls the operation of this name, which takes fewer arguments.
    as_tool: str = ""
    # An agent has less room and less patience than a terminal, so its default may differ.
    tool_default: object = REQUIRED


class Parameter(msgspec.Struct, frozen=True):
    """One parameter of an operation, as it is read from the function's signature."""

    name: str
    type: Any
    default: object
    is_option: bool
    marks: Param

    @property
    def value_type(self) -> Any:
        """This is its type without the None that stands for leaving it out."""
        is_union = get_origin(self.type) in (Union, UnionType)
        return next(kind for kind in get_args(self.type) if kind is not NoneType) if is_union else self.type

    @property
    def in_command(self) -> bool:
        return self.marks.only_in != "tool"

    @property
    def in_tool(self) -> bool:
        return self.marks.only_in != "command" and not self.marks.as_tool

    @property
    def tool_default(self) -> object:
        return self.default if self.marks.tool_default is REQUIRED else self.marks.tool_default

    def checked(self, value: Any) -> object:
        """Do for a value from plain data what the command line's parser does for a word."""
        least, most = self.marks.least, self.marks.most
        if value is None:
            return None
        if least is not None and value < least:
            raise InputError(f"{self.name}: it must be at least {least}, not {value}")
        if most is not None and value > most:
            raise InputError(f"{self.name}: it must be at most {most}, not {value}")
        # A path is made absolute so that "-" is never standard input, which may carry a protocol.
        return str(Path(value).expanduser().absolute()) if self.marks.is_path and value else value


class Answer(msgspec.Struct, frozen=True):
    """What an operation gives back. A part that is costly to make should be a generator or a function."""

    # `--json` prints this, and an agent gets it.
    value: object
    # The command prints these otherwise. Nothing in one can start another line.
    lines: Iterable[str] = ()
    exit_code: int = 0
    # This makes what an agent gets, where `value` would be too long.
    brief: Callable[[], object] | None = None
    # These are printed piece by piece, in place of `lines` and of `value`. Bytes are printed as they are.
    text: Iterable[str | bytes] | None = None
    json: Iterable[bytes] | None = None


_PAGING = (
    Parameter("start", int, 0, True, Param("Where the page starts, counting from 0.", only_in="tool")),
    Parameter("limit", int | None, None, True, Param("How many; by default, what fits.", only_in="tool")),
)


class Operation(msgspec.Struct, frozen=True, dict=True):
    # One that yields its answer may go on working after it. A tool gives the last of them.
    function: Callable[..., Answer | Iterator[Answer]]
    examples: tuple[str, ...]
    effect: Literal["reads", "writes", "removes"]
    is_paged: bool
    for_agents: str
    why_no_tool: str

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def help(self) -> str:
        return inspect.cleandoc(self.function.__doc__ or "")

    @cached_property
    def parameters(self) -> list[Parameter]:
        found = []
        for declared in list(inspect.signature(self.function).parameters.values())[1:]:
            is_marked = get_origin(declared.annotation) is Annotated
            kind, marks = get_args(declared.annotation) if is_marked else (declared.annotation, Param())
            is_option = declared.kind is declared.KEYWORD_ONLY
            found.append(Parameter(declared.name, kind, declared.default, is_option, marks))
        return [*found, *_PAGING] if self.is_paged else found

    def call(self, caller: Caller, arguments: Mapping[str, object]) -> Any:
        """Do it for an agent. The arguments and the result are plain data, as JSON has them."""
        if self.why_no_tool:
            raise InputError(f"{self.name} is only on the command line, because {self.why_no_tool}")
        values = {parameter.name: parameter.tool_default for parameter in self.parameters}
        values |= self._checked(arguments)
        paging = {parameter.name: values.pop(parameter.name) for parameter in _PAGING if self.is_paged}
        answer = self.function(caller, **values)
        if not isinstance(answer, Answer):
            *_, answer = answer
        result: Any = answer.brief() if answer.brief else answer.value
        return plain(result.page(**paging) if isinstance(result, Paged) else result)  # type: ignore[arg-type]

    def answer(self, caller: Caller, arguments: Mapping[str, object]) -> Answer:
        """Do it as the command line would, with arguments that come as plain data."""
        values = {parameter.name: parameter.default for parameter in self.parameters} | self._checked(
            arguments
        )
        answer = self.function(
            caller,
            **{name: values[name] for name in inspect.signature(self.function).parameters if name in values},
        )
        return answer if isinstance(answer, Answer) else [*answer][-1]

    def _checked(self, arguments: Mapping[str, object]) -> dict[str, object]:
        from ..inputs.parse import convert

        taken = [parameter for parameter in self.parameters if parameter.in_tool]
        fields: list[Any] = [
            (field.name, field.type, *([] if field.tool_default is REQUIRED else [field.tool_default]))
            for field in taken
        ]
        form = msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True)
        given = convert(arguments, form)
        return {parameter.name: parameter.checked(getattr(given, parameter.name)) for parameter in taken}


class OperationGroup(msgspec.Struct, frozen=True):
    """Commands under one word. The operation `data_add` is the command `seat data add`."""

    help: str
    members: Sequence[Operation]


def operation(
    *examples: str,
    effect: Literal["reads", "writes", "removes"] = "writes",
    paged: bool = False,
    for_agents: str = "",
    why_no_tool: str = "",
) -> Callable[[Callable[..., Answer | Iterator[Answer]]], Operation]:
    """Make a function an operation. The examples are command lines, less the word `seat`.

    If it is `paged`, its answer's `brief` may give a `Paged`, and its tool takes `start` and `limit`.
    `for_agents` is added to the help of its tool. It has no tool if `why_no_tool` gives a reason.
    """
    return lambda function: Operation(function, examples, effect, paged, for_agents, why_no_tool)
