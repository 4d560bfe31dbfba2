"""What a command's result visibly depends on beyond its pins, as receipts record it.

Each name, such as `package numpy` or `variable BOOST`, has a mark: a version, a digest, or a keyed digest.
A keyed one is `~KEY:DIGEST`, and says nothing of the value to anyone who lacks that user's key.
"""

import re
from collections.abc import Mapping

from ..entries.payloads import Receipt, Signed
from ..state.state import State

Dependencies = dict[str, str]

# Begins the name of a package that is an installed copy of the repository's code, and not of the pinned code.
STALE = "stale copy of "
# Between the marks that one name had in different attempts or phases of a run.
_OR = "|"
_KEYED = re.compile(r"~(\w+):")

# Every release compares the mark of a file or a program only among the runs that have its name. The names
# below begin with those words, so a run of an earlier release does not differ from the rest by lacking them.

# These are for a folder's content, a model's weights in it, and the fact that it is a cache or an output.
FOLDER, WEIGHTS, WRITTEN = "file {}/*", "file {}/* (weights)", "file {}/* (written)"
# These are for a model's commit on the Hugging Face hub, and the code of another working tree.
HUB, BESIDE_SCRIPT = "file {} (hub)", "file {} (code beside)"
_IN_WORDS = {
    FOLDER: "folder {}",
    WEIGHTS: "the weights in folder {}",
    WRITTEN: "folder {} (a cache or an output, so not compared)",
    HUB: "{} from the hub",
    BESIDE_SCRIPT: "code beside {}",
}
# The mark of a log or a folder that was written to while the command ran, perhaps by the command itself.
REWRITTEN = "rewritten"
# This is for what a user has allowed a search's candidates, beyond its plan.
ALLOWED = "program with access to {}"
# A receipt whose `isolation` is "sandbox" ran under bubblewrap, unless it has this name, with Landlock's ABI.
LANDLOCK = "program under Landlock {}"
LEFT_IN_MEMORY = "program that left files in /dev/shm"
# A count of threads stands in the name, so that `audit.threads` alone judges it.
LIBRARY_THREADS = "program with {}={}"
_LIBRARY_THREADS = re.compile(LIBRARY_THREADS.format("([A-Z]+_NUM_THREADS)", "([0-9]{1,4})"))


def keyed(key: str, digest: str) -> str:
    return f"~{key}:{digest}"


def key_of(mark: str) -> str:
    """Returns the name of the key behind a mark. Only marks with the same key can be compared."""
    return found[1] if (found := _KEYED.search(mark)) else ""


def parts(mark: str) -> list[str]:
    return mark.split(_OR)


def merged(first: Mapping[str, str], second: Mapping[str, str]) -> Dependencies:
    """Joins the marks of two parts of a run. A package or variable that one lacked also gets the mark ""."""
    # A run that an earlier release trained has none.
    if not (first and second):
        return {**first, **second}
    found = {}
    for name in sorted(first.keys() | second.keys()):
        marks = [side.get(name, "") for side in (first, second) if name in side or counts_if_absent(name)]
        had = {part for mark in marks for part in parts(mark)}
        # A later phase only finds in a folder what the earlier one wrote there.
        found[name] = REWRITTEN if REWRITTEN in had else _OR.join(sorted(had))
    return found


def counts_if_absent(name: str) -> bool:
    """Whether a run differs by lacking this name. The plan itself says which runs name a file or program."""
    return not name.startswith(("file ", "program "))


def subject(form: str, name: str) -> str | None:
    """What a name of this form, such as `FOLDER`, is about. None if it has another form."""
    start, _, end = form.partition("{}")
    return name[len(start) : -len(end)] if name.startswith(start) and name.endswith(end) else None


def in_words(name: str) -> str:
    said = (words.format(about) for form, words in _IN_WORDS.items() if (about := subject(form, name)))
    return next(said, name)


def difference(whole: Mapping[str, str], base: Mapping[str, str]) -> Dependencies:
    """What a receipt must say, if it is otherwise like another."""
    names = sorted(whole.keys() | base.keys())
    return {name: whole.get(name, "") for name in names if whole.get(name) != base.get(name)}


def completed(said: Mapping[str, str], base: Mapping[str, str]) -> Dependencies:
    return {name: mark for name, mark in {**base, **said}.items() if mark}


def library_threads(whole: Mapping[str, str]) -> dict[str, int]:
    """Maps the variable of each library that had another count of threads than the run to that count."""
    matches = filter(None, map(_LIBRARY_THREADS.fullmatch, whole))
    return dict(sorted((match[1], int(match[2])) for match in matches))


class Recorded:
    """Gives all of a receipt's dependencies, though it may list only those that differ from another's."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._bases: dict[int, Dependencies] = {0: {}}
        self._wholes: dict[tuple[int, tuple[tuple[str, str], ...]], Dependencies] = {}

    def of(self, receipt: Signed[Receipt]) -> Dependencies:
        """Receipts that say the same get the very same object."""
        evidence = receipt.payload.evidence
        like = evidence.otherwise_like if evidence.otherwise_like < receipt.index else 0
        if like not in self._bases:
            base = self._state.admitted(like)
            self._bases[like] = base.evidence.dependencies if isinstance(base, Receipt) else {}
        if (said := (like, tuple(evidence.dependencies.items()))) not in self._wholes:
            self._wholes[said] = completed(evidence.dependencies, self._bases[like])
        return self._wholes[said]
