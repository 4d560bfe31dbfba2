"""The caller at a terminal: it prints answers as text that stays text, or as JSON, and it asks questions."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from ...charter.entries.values import encode
from ..operations import Answer, Caller
from ..running.listener import Listener
from ..views.text import one_line, printable


def warn(text: str) -> None:
    with suppress(OSError):
        print(printable(text), file=sys.stderr)


def emit(value: object) -> None:
    sys.stdout.buffer.write(encode(value) + b"\n")


class _Notices(Listener):
    def notice(self, text: str) -> None:
        warn(text)


class TerminalCaller(Caller):
    def __init__(self, study: str | None, name: str | None, *, wants_json: bool) -> None:
        super().__init__(study, name, listener=_Notices())
        self._wants_json = wants_json

    def show(self, answer: Answer) -> None:
        if self._wants_json:
            sys.stdout.buffer.writelines(answer.json or [encode(answer.value) + b"\n"])
        else:
            for piece in answer.text or (one_line(line) + "\n" for line in answer.lines):
                # Characters that the terminal's encoding lacks are spelt out too.
                sys.stdout.buffer.write(
                    printable(piece).encode(sys.stdout.encoding, "backslashreplace")
                    if isinstance(piece, str)
                    else piece
                )
        # This comes before the checkpoint is written, so that a crash there does not look like a failure.
        sys.stdout.flush()

    @contextmanager
    def progress(self, *, quiet: bool = False) -> Iterator[Listener]:
        from .progress import Bars

        with Bars(quiet=quiet) as self.listener:
            yield self.listener

    def confirm(self, commands: str, *, agreed: bool) -> bool:
        warn(f"This runs the plan's code with your permissions, whoever wrote it, {commands}")
        if agreed:
            return True
        print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def choose(self, question: str, choices: list[str]) -> int:
        if self._can_ask():
            listed = (f"  {number}. {one_line(choice)}" for number, choice in enumerate(choices, 1))
            warn("\n".join([question, *listed]))
            return int(click.prompt("Number", type=click.IntRange(1, len(choices)), err=True)) - 1
        return super().choose(question, choices)

    def agree(self, question: str) -> None:
        if not (self._can_ask() and click.confirm(f"{question} Start?", err=True)):
            super().agree(question)

    def _can_ask(self) -> bool:
        """The bars are taken down, since they would draw over a question."""
        self.listener.pause()
        return sys.stdin.isatty() and sys.stderr.isatty()

    def show_screen(self, on_finding: list[str]) -> None:
        if self._wants_json or not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
            return super().show_screen(on_finding)
        from ..tui import watch

        return watch(self.seat, on_finding)
