"""The words that say whose value a row holds, and what it is a value of.

A *fold* is one of several trainings or evaluations within a run, such as a fold, a seed or a task. Each has
steps of its own. A *rank* is one of several things that report at the same steps, such as a process or a
class. A *run* is numbered too, but its number may be all that a later attempt changes.
"""

import re
from functools import lru_cache
from typing import Literal, cast

from .blocks import HIDDEN
from .errors import masked

Peer = Literal["fold", "rank", "run"]

_FOLDS = "(?:k_?)?fold|seed|trial|task|split|repeat"
_RANKS = "(?:local_|global_|node_)?rank|node|worker|pid|cuda|shard|client|class|label|layer"
_PEER_COLUMN = re.compile(
    rf"{HIDDEN}?(?:(?P<fold>{_FOLDS})|(?P<rank>{_RANKS})|(?P<run>run))"
    r"(?:[_ ]?(?:id|idx|index|name|num))?",
    re.IGNORECASE,
)
# As in "Fold 2", "[rank0]" and "seed_1/", but not in "GPU 45%". "default0" is how torchrun marks a rank.
_PEER_IN_TEXT = re.compile(
    rf"(?<![a-z])(?:(?P<fold>{_FOLDS}|cv)|(?P<rank>{_RANKS}|gpu|default)|(?P<run>run))"
    r"""['"]?[\W_]{0,3}\d+(?!\.?\d|[a-z%])""",
    re.IGNORECASE,
)

SPLIT = f"{HIDDEN}split"
SPLIT_COLUMNS = frozenset([SPLIT, "split", "phase", "mode", "set", "subset", "stage", "dataset"])
_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<validation>val|valid|validation|dev|eval)|(?P<test>test))(?![a-z])",
    re.IGNORECASE,
)
# What a row that sums up the others is called.
_SUMMARIES = "mean|avg|average|median|std|stdev|sd|sum|total|overall|all|summary"
SUMMARIES = frozenset(_SUMMARIES.split("|"))
SUMMARY = re.compile(rf"(?<![a-z])(?:{_SUMMARIES})(?![a-z])", re.IGNORECASE)

# Holds a line for each of a printed row's values: its column, a tab, and the name that it was printed under.
NAMES = f"{HIDDEN}names"
# Marks a row that is a drawing of a progress bar.
DRAWN = f"{HIDDEN}drawn"
_UNIT = r"(?:[nµum]?s|sec|secs|seconds?|m|mins?|minutes?|h|hrs?|hours?|days?|[KMGT]i?B|[AP]M)\b"
# The rest of the number before a name: its unit, as in "3 ms/step". Nor is "fast" a name in "mode=fast".
_AFTER_NUMBER = re.compile(rf"^(?: ?{_UNIT}|[A-Za-zµ]{{1,3}}\b)?(?:/[^\W\d]+)?|=\w+(?= )")
# A program that picks its unit to suit the number prints one of these for some runs, and another for others.
_MULTIPLE = r"[nµμum]s(?:ecs?)?|(?:milli|micro|nano)seconds?|[kKMGT](?:i?B|b|bps|Hz|FLOPs?|FLOPS)"
_OTHER_UNIT = r"s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|B|bytes?|[kKMG]|[mb]illion|it/s|s/it"
# Each is matched where a number ends. A word that another number follows is that number's name.
SPACED_MULTIPLE, SPACED_UNIT = (
    re.compile(rf" +((?:{units})(?:/[a-z]+)?)(?![\w/])(?![:= ]+[-+.]?\d)")
    for units in (_MULTIPLE, f"{_MULTIPLE}|{_OTHER_UNIT}")
)
_WORD = r"[^\W\d][\w/'@.-]*(?<![.-])"
# Up to four words right before a number. Two spaces, a comma or a dash between spaces end a name.
_NAME = re.compile(rf"(?<![^\W\d])({_WORD}(?: {_WORD}){{0,3}})(?: ?\([^()]*\))?[^\w,;]*$")
_NUMBER = re.compile(
    r"(?<![\w.@])(?<![A-Za-z]-)(?:\d[\d.,]*(?<![.,])(?:e[-+]?\d+)?|nan\b|inf\b)|\?", re.IGNORECASE
)
_LONGEST_NAME = 200
# What differs from line to line and sets none apart: a number with its unit, a date, a path, an id.
_WORDS = re.compile(
    rf"(?:{_NUMBER.pattern})(?: ?{_UNIT}|\w*)(?:/\w+)?"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b"
    rf"|(?<!\S)[.~]*/\S+|\w*\d{{3}}\w*|(?P<word>{_WORD})"
)


@lru_cache(maxsize=4096)
def peer_of(column: str) -> Peer | None:
    # Hidden columns are numbered. A column such as `class 3` holds that class's score.
    match = _PEER_COLUMN.fullmatch(column.rstrip(" 0123456789") if column.startswith(HIDDEN) else column)
    return cast(Peer, match.lastgroup) if match else None


def peers_in_text(line: str, start: int, end: int) -> dict[str, slice]:
    """Where each numbered fold, rank or run stands in that part of a line, by the name of a hidden column."""
    found = _PEER_IN_TEXT.finditer(line, start, end)
    return {f"{HIDDEN}{peer.lastgroup} {at}": slice(*peer.span()) for at, peer in enumerate(found)}


def peers_in_path(path: str) -> dict[str, str]:
    """The folds and ranks that a path numbers, as fold2/log.csv does, by the name of a hidden column."""
    peers: dict[str, str] = {}
    for peer in _PEER_IN_TEXT.finditer(path):
        if peer.lastgroup != "run":
            column = f"{HIDDEN}{peer.lastgroup}"
            peers[column] = f"{peers.get(column, '')} {peer[0]}".strip()
    return peers


def split_in(text: str) -> str:
    """The last of the splits train, validation and test that the text names, or ""."""
    return next((match.lastgroup or "" for match in reversed(list(_SPLIT.finditer(text)))), "")


def name_before(line: str, end: int, start: int = 0) -> slice:
    """Where the name of the number at `end` stands in a line. The slice is empty if it has no name."""
    start = max(start, end - _LONGEST_NAME)
    numbers = [number.end() for number in _NUMBER.finditer(line, start, end)]
    start = numbers[-1] if numbers else start
    # Spaces keep a line's first word from being taken for a unit.
    lead = "" if numbers or line[start - 1 : start].isdigit() else "  "
    text = _AFTER_NUMBER.sub(lambda rest: "," * len(rest[0]), lead + line[start:end])
    name = _NAME.search(text, len(lead))
    return slice(*(start - len(lead) + offset for offset in name.span(1))) if name else slice(end, end)


def names_in(line: str) -> dict[str, int]:
    """The name of each number in a line, with # for its digits, and where the first of that name begins."""
    starts = [number.start() for number in _NUMBER.finditer(line)][::-1]
    return {name: start for start in starts if (name := masked(line[name_before(line, start)]))}


def words_in(line: str, start: int, end: int) -> list[slice]:
    """Where the words stand that may say what a line is about."""
    return [slice(*token.span()) for token in _WORDS.finditer(line, start, end) if token["word"]]
