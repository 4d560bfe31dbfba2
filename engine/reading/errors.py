"""Why no score can be read."""

import re

from ...charter import InputError


def masked(text: str) -> str:
    return re.sub(r"\d", "#", text)


class Unreadable(InputError):
    """`problem` holds no path and nothing that was read, so it can be signed as the cause of a crash.

    `hint` may quote the output, so it stays on this machine.
    """

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(f"{problem}; {hint}" if hint else problem)
        self.problem, self.hint = problem, hint

    def explanation(self, *, hides_values: bool) -> str:
        """The hint. A smoke `hides_values`, since it shows no score."""
        where, is_quoting, quote = self.hint.partition(" it is ")
        return f"{where}{is_quoting}{masked(quote) if hides_values else quote}"


class Conflict(Unreadable):
    """Two values could be the score. `values` shows each with its place, and `remedy` says what to add."""

    def __init__(self, problem: str, values: list[tuple[object, str]], remedy: str) -> None:
        self.values, self.remedy = values, remedy
        super().__init__(problem, self.explanation(hides_values=False))

    def explanation(self, *, hides_values: bool) -> str:
        lines = (f"  {'one value' if hides_values else value} at {place}" for value, place in self.values)
        return "\n".join(["", *lines, self.remedy])
