"""What an operation knows of whoever asked for it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ...ledger.errors import InputError
from ..running.listener import Listener

if TYPE_CHECKING:
    from ..seat import Seat


class Caller:
    """It serves one call, and closes the seat on leaving. It has no terminal, unless a subclass adds one.

    The study, the name and the home are those of `Seat`, and are found in the same way if they are None.
    """

    def __init__(
        self,
        study: str | None = None,
        name: str | None = None,
        *,
        home: Path | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.study, self.name, self.home, self.listener = study, name, home, listener or Listener()
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @cached_property
    def seat(self) -> "Seat":
        """The seat is opened at its first use, because some operations need no study."""
        from ..seat import Seat

        return self.keep(Seat(self.study, self.name, home=self.home, listener=self.listener))

    def keep(self, seat: "Seat") -> "Seat":
        """Keep a seat open until the answer has been given."""
        return self._opened.enter_context(seat)

    def plan_names(self) -> list[str]:
        """List the study's plans without fetching, which is quick enough for a shell's completion."""
        return self.seat.ask(lambda state: [plan.key for plan in state.plans()])

    @contextmanager
    def progress(self, *, quiet: bool = False) -> Iterator[Listener]:
        """Show the progress of long work. Enter this before the first use of `seat`.

        With `quiet`, a single run or selection is not worth a line.
        """
        yield self.listener

    def confirm(self, commands: str, *, agreed: bool) -> bool:
        """Decide whether another seat's commands may run. The caller may have `agreed` beforehand."""
        from ..running.replay import Declined

        if not agreed:
            raise Declined(f"read this, then call again with run_their_code = true; it runs {commands}")
        return True

    def choose(self, question: str, choices: list[str]) -> int:
        """Give the place of the user's choice. Each is written as the flags that would settle it."""
        raise InputError("\n  ".join([f"{question} Add one of these:", *choices]))

    def agree(self, question: str) -> None:
        """Return only if the user wants to go on."""
        raise InputError(f"{question} To start, add --yes")

    def show_screen(self, on_finding: list[str]) -> None:
        """Show the watcher's screen until the user leaves it."""
        raise InputError("the screen needs a terminal; use --once or --headless")
