"""When our own processes collect garbage. The Python API leaves its caller's collector alone.

Left to itself, Python goes through all live objects again each time that they grow by a quarter. That is half
the time of reading a large plan, and on the screen it comes just when most is allocated: in answer to a key.
"""

import gc

# Young objects are still collected, a few milliseconds at a time, and all of them if no pause ever comes.
_THRESHOLDS = (4000, 1, 400)
# Seconds of pause, times young collections since the last full one: half a minute after ten of those.
_PATIENCE = 300


def defer() -> None:
    gc.set_threshold(*_THRESHOLDS)


def exempt_all() -> None:
    """Later collections pass by all that exists now, garbage included, so this is for once in a process."""
    gc.freeze()


def collect_if_due() -> None:
    """For when nobody waits."""
    if gc.get_count()[2]:
        gc.collect()


def collect_in_pause(seconds: float) -> None:
    """For when a key may come at any moment. The less there is to collect, the longer a pause it takes."""
    if gc.get_count()[2] * seconds > _PATIENCE:
        gc.collect()
