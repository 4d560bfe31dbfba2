"""The lines that a plan lacks, worked out from what its command did. They are for the terminal alone.

They give names and places, and never a number that the run reported.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import tomli_w

from ....charter.entries.values import spell
from ....charter.plans.plan import Read
from ...files import tree
from ...job import CommandJob
from ...reading.errors import Conflict, Unreadable
from ...reading.formats import STDOUT, needs_no_pattern
from ...reading.formats.trackers import TRACKERS
from ...reading.gathering import Gathering, ReadingRule
from ...reading.numbers import Numbers
from ...reading.spool import Spool
from ..view import CommandView
from ..view.confined import homes, private_folders
from .lines import printed_kinds
from .metrics import METRICS, sources_of
from .written import RunFiles

_WORD = re.compile(r"""[^\s=,:;'"<>|()\[\]]+""")
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_NO_NETWORK = re.compile(
    "Network is unreachable|name resolution|service not known|Connection refused|OfflineMode|offline mode"
)
_DATE = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\d\d|\d{4}-\d\d-\d\d|\d{8}"
_MOST_SHOWN, _MOST_NAMES, _MOST_TRIED, _LARGEST_TRIED = 4, 12, 50, 32 << 20
_MOST_PLACES, _MOST_KINDS = 6, 500


class Place(NamedTuple):
    read: Read
    # Empty where a tracker is in use, and has left nothing to look at.
    names: list[str]
    # The line that a pattern came from.
    line: str = ""


def wanted_files(job: CommandJob, view: CommandView, arguments: list[str], output: str) -> str:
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
    if job.has_flags:
        flags = " ".join(f"--input {shlex.quote(path)}" for path in paths_to_add)
        return f"The command wanted {wanted}, which git does not hold. To let it read, add{less}: {flags}"
    return (
        f"The command wanted {wanted}, which the pinned commit does not hold. Add this to the plan{less}, "
        f"and give the plan to `seat revise`:\n\n{line}"
    )


def wanted_account(job: CommandJob, output: str) -> str:
    """After a crash: W&B stops a script that has no account, unless the plan reads it."""
    if "wandb" not in (read.source for read in job.read) and re.search(
        r"wandb.*(login|api.key)", output, re.I
    ):
        what = "--from wandb" if job.has_flags else 'this to the plan:\n\n[[read]]\nfrom = "wandb"\n'
        return f"To run it with no W&B account, add {what}"
    return ""


def wanted_network(job: CommandJob, output: str) -> str:
    """After a crash of a stranger's command. No variable or path is offered, since it could name any."""
    if job.grants and not job.grants.network and _NO_NETWORK.search(output):
        return "It seems to want the network. If you trust it with that, add --allow network"
    return ""


def wanted_grants(job: CommandJob, view: CommandView, variables: Mapping[str, str], output: str) -> str:
    """After a crash of a search's start: what it seems to need, of all that candidates are kept from."""
    # A candidate could print whatever it would like to be given.
    if not job.grants or job.files:
        return ""
    words, fields = list(dict.fromkeys(_WORD.findall(output))), dict[str, object]()
    if not job.grants.network and _NO_NETWORK.search(output):
        fields["network"] = True
    if names := [word for word in words if word in os.environ and word not in variables and len(word) > 2]:
        fields["pass_env"] = [*job.grants.variables, *names[:_MOST_SHOWN]]
    unseen = (
        f"~/{path.relative_to(told)}"
        for path in map(Path, words)
        for home in homes()
        # Under Landlock, a candidate is told of an empty home folder at another path.
        for told in (home, Path(variables.get("HOME", home)))
        if told in path.parents
        if os.path.exists(real := home / path.relative_to(told)) and view.outside(real) is None  # noqa: PTH110
    )
    private = private_folders()
    elsewhere = (
        str(path)
        for path in map(Path, words)
        if any(map(path.is_relative_to, private)) and not any(map(path.is_relative_to, homes()))
        if os.path.exists(path) and view.outside(path) is None  # noqa: PTH110
    )
    if paths := list(dict.fromkeys([*unseen, *elsewhere]))[:_MOST_SHOWN]:
        fields["visible"] = [*job.grants.paths, *paths]
    if not fields:
        return ""
    allows = " ".join(
        f"--allow {shlex.quote(word)}"
        for word in [*["network"] * ("network" in fields), *names[:_MOST_SHOWN], *paths]
    )
    in_plan = f" Or, if the search has not begun, add this to its [search]:\n\n{tomli_w.dumps(fields)}"
    return (
        "Candidates get no network, none of your files and few variables. If every seat's code may have "
        f"what the command wanted, give `seat run` {allows}.{in_plan * job.smoke}"
    )


def places_seen(job: CommandJob, files: RunFiles) -> list[Place]:
    """Each place in which a command left numbers. What is most like the metric comes first."""
    metric = job.metric.name
    words = set(re.findall(r"[a-z]{3,}", metric.lower()))

    def likeness(name: str) -> tuple[bool, int]:
        return plain_name(name) == plain_name(metric), sum(word[:3] in name.lower() for word in words)

    places = [*_in_files(job, files), *_in_print(files.written.printed)]
    places.sort(key=lambda place: max(map(likeness, place.names or [metric])), reverse=True)
    return [place._replace(names=sorted(place.names, key=likeness, reverse=True)) for place in places]


def numbers_seen(job: CommandJob, files: RunFiles) -> str:
    """A `read` for each of those places."""
    metric, places = job.metric.name, places_seen(job, files)
    if not places:
        return "No number was seen in what it printed, nor in a JSON, CSV or TensorBoard file that it wrote."
    blocks = [_suggestion(job, files, place) for place in places[:_MOST_PLACES]]
    marks = " A pattern captures what is marked «so»." if any("«" in block for block in blocks) else ""
    return "\n\n".join(
        [
            f"Numbers were seen in these places. Add one to the plan.{marks} If it has no {metric!r}, "
            f'change the metric\'s name, or add rename = {{ "NAME" = "{metric}" }}:',
            *blocks,
        ]
    )


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


def _suggestion(job: CommandJob, files: RunFiles, place: Place) -> str:
    read, names, line = place
    shown = names if line else names[:_MOST_NAMES]
    more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    lines = [
        f"[[read]]  # {_printable(', '.join(shown))}{more}" if names else "[[read]]  # what it logs there"
    ]
    lines += [f"# {line}"] if line else []
    lines.append(tomli_w.dumps({"from": read.source}).strip())
    lines += [f"pattern = '{read.pattern}'"] if read.pattern else []
    if names and names[0] != job.metric.name and plain_name(names[0]) == plain_name(job.metric.name):
        lines.append(f"rename = {{ {tomli_w.dumps({names[0]: job.metric.name}).strip()} }}")
    lines += [f'phase = "{job.phase}"'] if job.phase != "train" else []
    unsettled = _tried(job, files, read).unsettled
    if several := [name for name in shown if isinstance(unsettled.get(name), Conflict)]:
        lines.append(f"# {_printable(', '.join(several))}: several values could be the last; add `combine`.")
    return "\n".join(lines)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def rows_seen(job: CommandJob, files: RunFiles) -> str:
    """Where an evaluation's rows may be, if not at `items.from`."""
    places = list(_general_paths(job, files))[:_MOST_SHOWN]
    return f"Files that the command wrote, and that may hold rows: {', '.join(places) or 'none'}."


def _tried(job: CommandJob, files: RunFiles, read: Read) -> Numbers:
    with suppress(Unreadable, OSError), Spool() as spool:
        sources = sources_of(read, files)
        if sum(source.file.stat().st_size for source, _ in sources) <= _LARGEST_TRIED:
            gathering = Gathering(ReadingRule(job.metric, cut_off=True), spool)
            gathering.add("", read, sources)
            return gathering.settle()
    return Numbers()


def _in_files(job: CommandJob, files: RunFiles) -> Iterator[Place]:
    for source in (METRICS, STDOUT, *TRACKERS, *islice(_general_paths(job, files), _MOST_TRIED)):
        numbers = _tried(job, files, read := Read(source=source))
        several = [name for name, error in numbers.unsettled.items() if isinstance(error, Conflict)]
        if names := [*numbers.values, *several]:
            yield Place(read, names)
        elif source in TRACKERS and read not in job.read and _has_printed(files, TRACKERS[source].sign):
            yield Place(read, [])


def _has_printed(files: RunFiles, sign: str) -> bool:
    with suppress(OSError), files.written.printed.open("rb") as printed:
        return sign.encode() in printed.read(1 << 20)
    return False


def _general_paths(job: CommandJob, files: RunFiles) -> dict[str, None]:
    """A glob for each file that needs no pattern, which leaves open whatever may differ from run to run."""
    values = [spell(value) for value in job.values.values() if isinstance(value, str) and len(value) > 1]
    varying = "|".join(
        [*(rf"(?<![a-z]){re.escape(value)}(?![a-z])" for value in values), r"\d+(?:[-_:.T]\d+)*"]
    )
    paths: dict[str, None] = {}
    for prefix, root in (("{output}/", files.written.output), ("", files.written.beside)):
        for path in filter(needs_no_pattern, tree.list_folder(root)):
            *folders, name = path.split("/")
            stem, dot, ending = name.rpartition(".") if "tfevents" not in name else (name, "", "")
            # A file that is named for its time is often in a folder that is named for the model.
            if folders and dot and re.search(_DATE, stem):
                folders[-1] = "\0"
            parts = (
                re.sub(rf"(?<=tfevents\.).*|(?:{_DATE}).*|{varying}", "\0", it) for it in (*folders, stem)
            )
            general = re.sub("\0+", "*", glob.escape("/".join(parts) + dot + ending))
            paths[prefix + re.sub(r"[{}]", "?", general)] = None
    return paths


def _in_print(file: Path) -> Iterator[Place]:
    for line in islice(printed_kinds(file), _MOST_KINDS) if file.is_file() else ():
        # A line of JSON is read better with no pattern.
        if not line.shown.startswith('{"'):
            yield Place(Read(source=STDOUT, pattern=line.pattern), line.names, line.shown)
