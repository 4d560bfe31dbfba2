"""One cell in, one result out: all that passes between a seat and the process that runs a cell."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec

from ..charter.entries.payloads import Device, Evidence, ItemSums, Status, Taken
from ..charter.entries.values import Number, Scalar, Values
from ..charter.plans.plan import Items, Metric, Origin, Pins, Read
from ..charter.results.dependencies import merged
from .files import beside, tree

# In a run's folder: an engine cell's checkpoint and weights, a command's SEAT_OUTPUT, and the log of either.
CHECKPOINT, WEIGHTS, OUTPUT, LOG = "checkpoint.safetensors", "weights.safetensors", "output", "output.log"
ENVIRONMENT = "environment.txt"
# By phase: says that a command has run to its end, so that it is read again and not run again.
ENDED = {"train": "train.ended", "score": "score.ended", "test": "test.ended"}
# By phase: says who wrote each part of the files.
ORIGINS = {phase: f"{phase}.origins" for phase in ENDED}
Phase = Literal["train", "score", "test", "device"]


class Copies(msgspec.Struct, frozen=True):
    """Where else a sealed data set's content is, among the things that a plan pins."""

    # Files of the pinned tree or of `inputs`, by their paths in the repository.
    paths: list[str] = []
    # By the name of each unsealed data set, files and folders within it.
    in_data: dict[str, list[str]] = {}


class Job(msgspec.Struct, frozen=True, kw_only=True):
    # "score", a search's scorer, and "test", after the unseal, evaluate what "train" left in `folder`.
    # "device" compares a few steps of each of `cells` on the device with the same on the CPU.
    phase: Phase = "train"
    cells: list[Values] = []
    stage: str
    seed: int
    values: Values
    metric: Metric
    pins: Pins
    device: Device
    threads: int
    # By its variable, each library that is to have another count than `threads`.
    library_threads: dict[str, int] = {}
    # This run's own folder. It lasts across attempts, so a checkpoint left there is resumed.
    folder: str
    # Where each pinned data set is on this machine.
    data: dict[str, str] = {}
    # Seconds of training, over all attempts, after which the run ends as "timeout".
    time_limit: float | None = None
    # A few steps and a small evaluation, to check mechanics.
    smoke: bool = False
    # End as "timeout" after exactly this many steps: how a timed-out receipt is replayed.
    stop_after: int | None = None
    # Run even if the engine's code is not what `pins` says, as a replay may. The evidence says what ran.
    any_source: bool = False
    # The plan's: on CUDA, use only kernels that give the same bits in every run.
    deterministic: bool = True

    # A transfer: the pinned weights, and the file that must hold them.
    origin: Origin | None = None
    origin_file: str = ""

    # A command cell: its arguments before filling in, and the repository that holds the pinned commit.
    command: list[str] = []
    env: dict[str, Scalar] = {}
    repository: str = ""
    # A hidden folder in which cells leave one another their copy of the source and their data's digests.
    spares: str = ""
    # An evaluation: where its rows are, and what training owes. In a plan with a test step that is only the
    # metric, and nothing in a test stage.
    items: Items | None = None
    owes: Literal["rows", "metric", "nothing"] = "metric"
    # Where its numbers are, and the names of those that the plan judges by.
    read: list[Read] = []
    wanted: list[str] = []
    # False under rules 2, where the last of several values at one step is taken, and the receipt says so.
    refuses_conflicts: bool = True
    # Other working trees of the repository, which the pinned tree is to cover as well.
    working_trees: list[str] = []
    # Its further working trees. The pinned tree covers those too, but for what the command names in them.
    other_trees: list[str] = []
    # A hidden folder in which this plan's cells note what they have learnt of the folders that they name.
    folder_notes: str = ""
    # For each of the plan's `inputs`, its files under `inputs_root`.
    inputs: dict[str, list[str]] = {}
    inputs_root: str = ""
    # Those of `data` that only a test command which names them may see, and where the seat has them.
    sealed: dict[str, str] = {}
    copies: dict[str, Copies] = {}
    # Folders that a command may not see, and those that it may not write.
    hidden: list[str] = []
    read_only: list[str] = []
    # Keys the digests of what must not be guessed, such as a variable's value. It signs nothing.
    secret: bytes = b""

    # A search: a candidate's packed changes, and the listing of them that it signed.
    changes: bytes = b""
    files: dict[str, str] = {}
    # Nothing that the command writes lasts, but for SEAT_OUTPUT.
    contained: bool = False


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """How a phase ended. A crash is no result: it raises, and ends the attempt."""

    status: Status
    metrics: dict[str, Number] = {}
    costs: dict[str, Number] = {}
    items: ItemSums | None = None
    taken: Taken | None = None
    alignment: list[float] = []
    evidence: Evidence = Evidence()
    # Paths by artifact role. "curve" holds JSON: columns of equal length, "step" among them.
    files: dict[str, str] = {}
    detail: str = ""
    # What the plan seems to lack. It is for the terminal alone.
    advice: str = ""


# Told the steps done, the steps in all, and the latest validation's numbers.
OnStep = Callable[[int, int, dict[str, Number]], None]


def joined(evidence: Evidence, other: Evidence) -> Evidence:
    """With what was observed in another attempt or phase of the same run."""
    return msgspec.structs.replace(
        evidence,
        shared=evidence.shared or other.shared,
        isolation="copy" if other.isolation == "copy" else evidence.isolation,
        tree_differed=evidence.tree_differed or other.tree_differed,
        dependencies=merged(evidence.dependencies, other.dependencies),
    )


def checkpoint_files(folder: Path) -> list[Path]:
    """The files in a run's folder that its next attempt would go on from."""
    paths = [folder / CHECKPOINT, *(folder / OUTPUT / path for path in tree.list_folder(folder / OUTPUT))]
    paths += [*beside.written_files(folder), folder / ENDED["train"]]
    return [path for path in paths if path.is_file() or path.is_symlink()]
