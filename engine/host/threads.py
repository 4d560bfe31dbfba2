"""How many threads a cell gets: what the plan's `env` or the user says, or else its share of the cores."""

from collections.abc import Mapping

# OpenMP's variable gives a cell's count. The other libraries follow it, unless their own is set.
OPENMP = "OMP_NUM_THREADS"
VARIABLES = (OPENMP, "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_MOST_DIGITS = 4


def counts_in(variables: Mapping[str, str]) -> dict[str, int]:
    """The counts that these variables set. A value that is not a positive whole number sets none."""
    values = {name: variables.get(name, "").strip() for name in VARIABLES}
    return {
        name: int(value)
        for name, value in values.items()
        if value.isdecimal() and len(value) <= _MOST_DIGITS and int(value)
    }


def settle(asked: Mapping[str, int], share: int) -> tuple[int, dict[str, int]]:
    """A cell's count, and the variables that are to give a library some other count."""
    threads = asked.get(OPENMP, share)
    return threads, {name: count for name, count in asked.items() if count != threads}


def as_variables(threads: int, library_threads: Mapping[str, int]) -> dict[str, str]:
    return {name: str(library_threads.get(name, threads)) for name in VARIABLES}
