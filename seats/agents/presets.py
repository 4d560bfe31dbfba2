"""An agent's program, described as data. A preset is one entry of `PRESETS`. Any other command works too."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath

import msgspec

from ...ledger.errors import InputError


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one start of a program has used so far. None stands for what it does not report."""

    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None


class _UsageLine(msgspec.Struct):
    seat_usage: Usage


def usage_lines(lines: Iterable[str]) -> Usage:
    """Any program may print `{"seat_usage": {"model": …, "dollars": …}}`, with its totals for this start."""
    usage = Usage()
    for line in lines:
        if '"seat_usage"' in line:
            try:
                usage = msgspec.json.decode(line, type=_UsageLine).seat_usage
            except msgspec.DecodeError:
                continue
    return usage


class Program(msgspec.Struct, frozen=True, kw_only=True):
    """How to start a program with no terminal, and how to read what it prints."""

    # The ledger records this name.
    name: str
    # `{prompt}` stands for the prompt. With none, the prompt is the standard input. `{seat}` stands for the
    # path of the `seat` command inside the sandbox.
    arguments: tuple[str, ...]
    # These are added when the user names a model, which `{model}` stands for.
    model_arguments: tuple[str, ...] = ()
    # These are added under `--dollars`, and `{dollars}` stands for what this start may still spend.
    budget_arguments: tuple[str, ...] = ()
    # Files and folders, from the home folder. The agent gets a copy of each in a home folder of its own.
    settings: tuple[str, ...] = ()
    # The same, for files that hold secrets. No proposal or note may hold a secret from them.
    credential_files: tuple[str, ...] = ()
    # The user's variables that it is given, with shell wildcards.
    variables: tuple[str, ...] = ()
    # The same, for variables that hold secrets.
    credential_variables: tuple[str, ...] = ()
    # These are set, over the user's.
    sets: Mapping[str, str] = {}
    # It is given the lines that one start has printed so far, on both streams, and must never raise.
    read_usage: Callable[[Iterable[str]], Usage] = usage_lines
    # Whether `read_usage` gives a cost. `--dollars` is refused if it does not.
    reports_dollars: bool = False
    # If this is found at the end of the output of a start that did nothing, the launcher waits and retries.
    rate_limit: str = (
        r"(?i)rate.?limit|too many requests|usage limit|overloaded|\b(status|error|http)\W+429\b"
    )

    def command(self, prompt: str, seat: str, model: str = "", dollars: float | None = None) -> list[str]:
        """Fill in the arguments, in one pass, so that braces in a prompt stay as they are."""
        values = {"prompt": prompt, "seat": seat, "model": model, "dollars": f"{dollars or 0:.2f}"}
        more = (*self.model_arguments * bool(model), *self.budget_arguments * (dollars is not None))
        # Options go before a prompt that is the last argument.
        end = len(self.arguments) - (self.arguments[-1] == "{prompt}" and bool(more))
        return [
            re.sub(r"\{(prompt|seat|model|dollars)\}", lambda mark: values[mark[1]], argument)
            for argument in (*self.arguments[:end], *more, *self.arguments[end:])
        ]

    @property
    def takes_prompt(self) -> bool:
        return any("{prompt}" in argument for argument in self.arguments)


PRESETS: dict[str, Program] = {}


def program_named(agent: str) -> Program:
    """Find what `--agent` means: a preset's name, or a command as a shell would split it."""
    if agent in PRESETS:
        return PRESETS[agent]
    try:
        arguments = shlex.split(agent)
    except ValueError as error:
        raise InputError(f"--agent: {error}") from None
    if not arguments:
        raise InputError(f"--agent takes {', '.join(PRESETS)}, or a command such as 'my-agent {{prompt}}'")
    return Program(name=PurePath(arguments[0]).name, arguments=tuple(arguments))
