"""How documents write numbers."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise

from ..charter.entries.values import plain
from ..charter.state.selection import finite

ABSENT = "–"
_MAX_EXTRA = 8


def number(value: float | None, *, signed: bool = False, extra: int = 0) -> str:
    """Three significant digits at least, and four decimals near 1 so that a column of scores lines up."""
    if value is None:
        return ABSENT
    if (real := finite(value)) is None:
        return str(plain(value))[:24]
    size = abs(real)
    if size >= 1e7 or 0 < size < 1e-4:
        mantissa, exponent = f"{size:.{2 + extra}e}".split("e")
        digits = f"{mantissa}e{int(exponent)}"
    elif 0 < size < 0.01:
        digits = f"{size:.{2 - math.floor(math.log10(size)) + extra}f}"
    else:
        digits = f"{size:,.{(4 if size < 10 else 2 if size < 100 else 1 if size < 1000 else 0) + extra}f}"
    return ("−" if real < 0 else "+" if signed and real else "") + digits


def apart(
    values: Iterable[float | None], write: Callable[..., str] = number
) -> Callable[[float | None], str]:
    """Wraps `write`, to give more digits to any of these values that would otherwise read the same."""
    alike: dict[str, list[float]] = {}
    for value in sorted({real for value in values if (real := finite(value)) is not None}):
        alike.setdefault(write(value), []).append(value)
    extras: dict[float | None, int] = {}
    for group in (group for group in alike.values() if len(group) > 1):
        shown = [[write(value, extra=extra) for value in group] for extra in range(_MAX_EXTRA + 1)]
        told = [sum(a != b for a, b in pairwise(texts)) for texts in shown]
        extras |= dict.fromkeys(group, told.index(max(told)))
    return lambda value: write(value, extra=extras.get(value, 0))


def amount(value: float | None, *, extra: int = 0) -> str:
    """A cost, which is written whole if it is a count."""
    real = finite(value)
    return (
        f"{real:,.0f}"
        if real is not None and real.is_integer() and 0 <= real < 1e7
        else number(value, extra=extra)
    )


def confidence(share: float) -> str:
    """Such as "95%" or "99.83%"."""
    return f"{100 * share:.{4 if share < 0.9999 else 7}g}%"


def probability(p: float | None, *, relation: bool = False) -> str:
    if p is None:
        return ABSENT
    return "< 0.0001" if p < 1e-4 else f"{'= ' if relation else ''}{p:.4f}"
