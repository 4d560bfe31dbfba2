"""Where in a run a row stands.

A *counter* is a column that counts a run's progress, such as `epoch` or `batch`. Two rows are at one step
if they agree in every counter. Only known names are counters: a column such as `rank` or `fold` rises too,
but its rows stand side by side.
"""

import re
from collections.abc import Iterable

from .blocks import HIDDEN

# The counters with their spellings, from what is usually the coarsest to the finest.
# "progress" is the 640 of a printed 640/60000.
_COUNTERS = {
    "round": "round generation",
    "epoch": "epoch ep",
    "episode": "episode",
    "global_step": "global_step total_timesteps timesteps timestep",
    "step": "step train_step",
    "iteration": "iteration iter itr iter_num update",
    "batch": "batch batch_idx batch_index batch_id batch_num minibatch",
    "progress": "",
    "_step": "_step",
}
ORDER = tuple(_COUNTERS)
TRACKERS_OWN = "_step"
# The counter of values that name no step, and are numbered in order.
ORDINAL = "ordinal"
PROGRESS = f"{HIDDEN}progress"
# A curve is drawn over the first of these that rises.
AXES = ("step", "global_step", "_step", "iteration", "epoch", "episode", "round", "batch")
_SPELLINGS = {word: counter for counter, words in _COUNTERS.items() for word in words.split()}
_GROUPS = re.compile(r"^(?:time|train|trainer|global)[/.]")
_WORDS = "|".join(sorted((word.replace("_", "[_ ]") for word in _SPELLINGS), key=len, reverse=True))
# As in "epoch 3", "Epoch [3/10]", "global_step=300" and "'epoch': '1.5'", but not in "3ms/step - 0.5".
_IN_TEXT = re.compile(
    rf"""(?<![A-Za-z_/])(?P<word>{_WORDS})['"]?\s*[:=#]?\s*['"\[(]?\s*(?P<count>\d[\d,]*(?<!,)(?:\.\d+)?)(?!\.?\w)""",
    re.IGNORECASE,
)
_IN_PATH = re.compile(
    r"(?<![a-z])(checkpoint|ckpt|step|iter|iteration|epoch)[-_=]?(\d+)(?!\d)", re.IGNORECASE
)


def counter_of(name: str) -> str | None:
    if name == PROGRESS:
        return "progress"
    return _SPELLINGS.get(_GROUPS.sub("", name.removeprefix(HIDDEN).strip().lower().replace(" ", "_")))


def counters_among(names: Iterable[str]) -> dict[str, str]:
    """The first column of each counter, from the coarsest counter to the finest."""
    columns: dict[str | None, str] = {}
    for name in names:
        columns.setdefault(counter_of(name), name)
    return {counter: columns[counter] for counter in ORDER if counter in columns}


def counters_in_text(line: str, start: int, end: int) -> dict[str, slice]:
    """Where the first count of each counter stands in that part of a line, by the name of a hidden column."""
    counts: dict[str, slice] = {}
    for match in _IN_TEXT.finditer(line, start, end):
        counts.setdefault(f"{HIDDEN}{counter_of(match['word'])}", slice(*match.span("count")))
    return counts


def counters_in_path(path: str) -> dict[str, int]:
    """Such as the step of checkpoint-90/eval.json, by the name of a hidden column."""
    return {f"{HIDDEN}{counter_of(word) or 'step'}": int(count) for word, count in _IN_PATH.findall(path)}
