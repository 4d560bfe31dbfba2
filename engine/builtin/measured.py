"""One of X0's measurements. It stands apart from `x0/`, so that it can be read without torch."""

import msgspec


class Measured(msgspec.Struct, frozen=True):
    """`error` is a relative difference or a count of violations, and NaN never passes."""

    family: str
    rule: str
    name: str
    error: float
    tolerance: float
    passed: bool
