"""X0: the audit that the learning rules do what their equations say, run on the code that trains."""

from .audit import FAMILIES, run_checks

__all__ = ["FAMILIES", "run_checks"]
