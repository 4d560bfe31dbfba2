"""When our own processes collect garbage. The Python API leaves its caller's collector alone.

Left to itself, Python goes through all live objects again each time that they grow by a quarter. That is half
the time of reading a large plan, and on the screen it comes just when most is allocated: in answer to a key.
"""

import gc

# Young objects are still collected, a few milliseconds at a time, and all of them if no pause ever comes.
_THRESHOLDS = (4000, 1, 400)


def defer() -> None:
    gc.set_threshold(*_THRESHOLDS)


def exempt_all() -> None:
    """Later collections pass by all that exists now, garbage included, so this is for once in a process."""
    gc.freeze()


def collect_if_due() -> None:
    """For a pause in the work."""
    if gc.get_count()[2]:
        gc.collect()
