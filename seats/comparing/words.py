"""A command as it was typed on the command line, in the form that a plan takes."""

import re
import shlex
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from ...charter.entries.values import Scalar

_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~\n]|^\s*\w+=")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def command_and_variables(typed: list[str]) -> tuple[list[str], dict[str, Scalar]]:
    """Part what followed the two dashes into the command, and the variables that are set before it."""
    assignments = list(takewhile(_ASSIGNMENT.match, typed[:-1]))
    command = typed[len(assignments) :]
    if len(command) == 1 and not Path(command[0]).exists():
        command = words_of(command[0])
    return command, {name: text for name, _, text in (word.partition("=") for word in assignments)}


def words_of(line: str) -> list[str]:
    """Split a command that was given as one word. A shell is started only if it is needed."""
    if not _SHELL_SYNTAX.search(line):
        with suppress(ValueError):
            return shlex.split(line)
    # Otherwise a program that crashes within a pipe would seem to have ended well, and very soon.
    return ["bash", "-o", "pipefail", "-c", line] if "|" in line else ["sh", "-c", line]
