"""The folder in which a scenario plays, and the record that describes one."""

import io
import json
import subprocess
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from seatledger.seats.cli import main


class Lost(AssertionError):
    """Something that was acknowledged, or that was the user's own, is gone."""


def kept(is_there, what):
    if not is_there:
        raise Lost(what)


def git(*arguments):
    return subprocess.run(["git", *map(str, arguments)], check=True, capture_output=True).stdout


class World:
    """It holds the study, SEAT_HOME, the index, and any remote, store or code. Each trial gets a new copy."""

    def __init__(self, folder):
        self.folder, self.study = folder, folder / "study"
        self.ledger = self.study / "ledger/000000.jsonl"
        # What the ledger must always begin with. Unless set-up says otherwise, it is all that set-up left.
        self.acknowledged = None
        # Whatever else set-up notes for the checks. A word `{name}` among the arguments is taken from here.
        self.facts = {}
        # The reply of the command, or of its retry.
        self.answer = None

    def attempt(self, *arguments):
        """Runs `seat` in this process. Gives the exit code, and what it printed."""
        out = io.TextIOWrapper(io.BytesIO())
        with redirect_stdout(out), redirect_stderr(io.StringIO()):
            try:
                main([*map(str, arguments), "--json"])
            except SystemExit as end:
                return end.code, out.buffer.getvalue().decode()

    def seat(self, *arguments):
        code, said = self.attempt(*arguments)
        assert code == 0, f"{arguments}: exit {code}: {said}"
        return json.loads(said)

    def works(self, *arguments):
        return self.attempt(*arguments)[0] == 0

    def entries(self, kind):
        return self.seat("log", "--kind", kind)


def nothing(world):
    pass


class Scenario(NamedTuple):
    set_up: Callable[[World], None]
    arguments: list[str]
    # Holds once the command, or its retry, has succeeded.
    check: Callable[[World], None]
    # Destroys what this command could lose. The rig demands that the scenario's own checks notice.
    lose: Callable[[World], None]
    # Holds straight after the fault, before a retry can cover anything up.
    always: Callable[[World], None] = nothing
    # Whether there is a whole study at that moment.
    is_whole: Callable[[World], bool] = lambda world: True
    # The command that must succeed next. None is the same command again, as a user or an agent would try.
    retry: Callable[[World], list[str] | None] = lambda world: None
    # What a failed command leaves for its user to clear away. docs/threat-model.md must own up to each.
    by_hand: Callable[[World], None] = nothing
    # Shows that the study can be used afterwards.
    then: tuple[str, ...] = ("submit", "note", "--text", "next")
    # Where the command is typed.
    folder: str = "."
    # It can take long enough for someone to press Ctrl-C.
    is_long: bool = False
