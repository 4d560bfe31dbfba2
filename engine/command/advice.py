"""The lines that a plan lacks, worked out from what its command did. They are for the terminal alone.

They give names and places, and never a number that the run reported.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import tomli_w

from ...charter import InputError
from ...charter.plan import Read
from .. import tree
from ..job import Job
from ..reading.formats import printed_lines
from ..reading.numbers import STDOUT, Numbers
from .kept import Kept
from .view import View

_WORD = re.compile(r"""[^\s=,:;'"<>|()\[\]]+""")
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_NUMBER = re.compile(r"(?<![\w./-])[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan\b|inf\b)(?![\d.]|-\d)", re.IGNORECASE)
_LABEL = re.compile(r"([A-Za-z][\w/]*(?: [A-Za-z][\w/]*)?)\W*$")
_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_MOST_SHOWN, _MOST_NAMES, _MOST_TRIED, _LARGEST_TRIED = 4, 12, 50, 32 << 20


def wanted_files(job: Job, view: View, arguments: list[str], output: str) -> str:
    """Files that a crashed command names, which are in the working tree and were not there for it."""
    if not view.working_trees:
        return ""
    root = view.working_trees[0]
    start = root / view.cwd.relative_to(view.root)
    named = [view.cwd / word for word in dict.fromkeys(_WORD.findall(" ".join([*arguments, output])))]
    for module in _NO_MODULE.findall(output):
        for folder in (start, root, root / "src"):
            found = [*folder.glob(inner := module.replace(".", "/")), *folder.glob(f"{inner}.*")]
            named += [view.root / it.relative_to(root) for it in found]

    def is_lacking(inner: Path) -> bool:
        seen = view.outside(view.root / inner)
        return os.path.exists(root / inner) and seen is not None and not os.path.exists(seen)  # noqa: PTH110

    paths = (Path(os.path.normpath(it)) for it in named)
    inside = (it.relative_to(view.root) for it in paths if it.is_relative_to(view.root))
    if not (lacking := list(dict.fromkeys(filter(is_lacking, inside)))[:_MOST_SHOWN]):
        return ""
    # A script may go on in silence without one of these, as nanoGPT does without meta.pkl.
    folders = dict.fromkeys(it.parent for it in lacking if it.parent != Path())
    others = [it / file.name for it in folders for file in sorted((root / it).iterdir()) if file.is_file()]
    others = [it for it in others if it not in lacking and is_lacking(it)]
    paths_to_add = [os.path.relpath(root / it, start) for it in (*lacking, *others[: 2 * _MOST_SHOWN])]
    wanted = ", ".join(paths_to_add[: len(lacking)])
    line = tomli_w.dumps({"inputs": [*job.pins.inputs, *paths_to_add]})
    less = ", less any that it does not need" if others else ""
    return (
        f"The command wanted {wanted}, which the pinned commit does not hold. Add this to the plan{less}, "
        f"and give the plan to `seat revise`:\n\n{line}"
    )


def numbers_seen(job: Job, kept: Kept) -> str:
    """A `read` for each place in which a command left numbers, those most like the plan's metric first."""
    words = set(re.findall(r"[a-z]{3,}", job.metric.name.lower()))

    def likeness(name: str) -> int:
        return sum(word[:3] in name.lower() for word in words) + (name == job.metric.name)

    places = [*_in_files(kept), *_in_print(kept.written.printed)]
    places.sort(key=lambda place: -max(map(likeness, place[1])))
    if not places:
        return "No number was seen in what it printed, nor in a JSON, CSV or TensorBoard file that it wrote."
    blocks = []
    for read, names in places[:_MOST_SHOWN]:
        names.sort(key=lambda name: -likeness(name))
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        lines = [
            f"[[read]]  # {', '.join(names[:_MOST_NAMES])}{more}",
            tomli_w.dumps({"from": read.source}).strip(),
        ]
        lines += [f"pattern = '{read.pattern}'"] if read.pattern else []
        lines += [f'phase = "{job.phase}"'] if job.phase != "train" else []
        blocks.append("\n".join(lines))
    return "\n\n".join(
        [
            f"Numbers were seen in these places. Add one to the plan. If it has no {job.metric.name!r}, "
            f'change the metric\'s name, or add rename = {{ "NAME" = "{job.metric.name}" }}:',
            *blocks,
        ]
    )


def rows_seen(kept: Kept) -> str:
    """Where an evaluation's rows may be, if not at `items.from`."""
    places = [read.source for read, _ in _in_files(kept) if read.source not in ("{metrics}", STDOUT)]
    return f"Files with numbers that the command wrote: {', '.join(places[:_MOST_SHOWN]) or 'none'}."


def _in_files(kept: Kept) -> Iterator[tuple[Read, list[str]]]:
    written = kept.written
    files = {"{metrics}": written.metrics, STDOUT: written.printed}
    for prefix, root in (("{output}/", written.output), ("", written.beside)):
        for path in tree.list_folder(root):
            if (path.lower().endswith(_SUFFIXES) or "tfevents" in path) and kept.is_fresh(root / path):
                # Steps, dates and host names differ from run to run.
                general = re.sub(r"(?<=tfevents\.).*|\d+(?:[-_:.T]\d+)*", "*", path)
                files[prefix + general] = root / path
    for source, file in islice(files.items(), _MOST_TRIED):
        with suppress(InputError, OSError):
            if file.stat().st_size <= _LARGEST_TRIED:
                numbers, read = Numbers(), Read(source=source)
                numbers.add(numbers.rows_of(file, read, source, cut_off=True))
                if numbers.last:
                    yield read, list(numbers.last)


def _in_print(file: Path) -> Iterator[tuple[Read, list[str]]]:
    """Lines that differ only in their numbers share a pattern. The commonest come first."""
    lines = (line for line in printed_lines(file) if len(line) < 500) if file.is_file() else ()
    for parts, _ in Counter(tuple(_NUMBER.split(line)) for line in lines).most_common(500):
        pattern, names = "", list[str]()
        for before, after in pairwise(parts):
            label = _LABEL.search(before)
            name = re.sub(r"\W", "_", label[1]) if label else ""
            if not (names or label):
                continue
            text = before[label.start() :] if label and not names else before
            ending = r"\S+" if not after[:1].strip() else rf"[^{_escaped(after[0])}\s]+"
            is_new = name and name not in names and name.isascii()
            pattern += _escaped(text) + (f"(?P<{name}>{ending})" if is_new else ending)
            names += [name] if is_new else []
        if names:
            yield Read(source=STDOUT, pattern=pattern), names


def _escaped(text: str) -> str:
    """For a regular expression within TOML's single quotes. Columns may be padded to any width."""
    escaped = re.sub(r"(?:\\\s){2,}|\\\t", r"\\s+", re.escape(text))
    return escaped.replace("\\ ", " ").replace("'", r"\x27")
