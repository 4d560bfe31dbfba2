"""One cell in, one result out: all that passes between a seat and the process that runs a cell."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self, TypeAlias

import msgspec
from msgspec.structs import replace

from ..charter.entries.payloads import Device, Evidence, ItemSums, Status, Taken
from ..charter.entries.values import Number, Scalar, Values
from ..charter.plans.plan import Items, Metric, Origin, Pins, Plan, Read
from ..charter.results.dependencies import merged
from ..charter.search.withholding import WITHHELD
from .files import beside, tree

# In a run's folder: an engine cell's checkpoint and weights, a command's SEAT_OUTPUT, and the log of either.
CHECKPOINT, WEIGHTS, OUTPUT, LOG = "checkpoint.safetensors", "weights.safetensors", "output", "output.log"
ENVIRONMENT, SETUP = "environment.txt", "setup.json"
# The steps after training print here if their plan withholds their output.
WITHHELD_LOG = "withheld.log"
# By phase: says that a command has run to its end, so that it is read again and not run again.
ENDED = {"train": "train.ended", "score": "score.ended", "test": "test.ended"}
# By phase: says who wrote each part of the files.
ORIGINS = {phase: f"{phase}.origins" for phase in ENDED}
Phase = Literal["train", "score", "test", "device"]
# This names the field of a plan that holds each phase's command.
COMMAND_FIELDS: dict[Phase, str] = {"train": "command", "score": "score_command", "test": "test_command"}
# A script that reports a number under one of these names has that number as its cost.
REPORTABLE_COSTS = ("cpu_seconds", "waited_seconds")


class Copies(msgspec.Struct, frozen=True):
    """This says where else a sealed data set's content is, among the things that a plan pins."""

    # Files of the pinned tree or of `inputs`, by their paths in the repository.
    paths: list[str] = []
    # By the name of each unsealed data set, files and folders within it.
    in_data: dict[str, list[str]] = {}


class Grants(msgspec.Struct, frozen=True):
    """A search's candidates get these, and nothing else of the user's."""

    network: bool = False
    variables: list[str] = []
    paths: list[str] = []
    # In words, those that the user has allowed and the plan does not name.
    beyond_plan: list[str] = []


class Called(msgspec.Struct, frozen=True):
    """A candidate that its scorer calls. A scorer's own job holds nothing else of it."""

    modules: list[str]
    values: Values
    changes: bytes
    files: dict[str, str]
    grants: Grants
    # With no `command`, a scorer that makes no call has not run the candidate at all.
    is_required: bool


class Foreign(msgspec.Struct, frozen=True):
    """What was built here for a stranger's command, and how its author's paths lead there."""

    # The first is the one that `python` means.
    environments: list[str] = []
    # By its path in the repository, each environment that the commands look for there.
    places: dict[str, str] = {}
    # By the path of each program on the author's machine, the one that takes its place.
    moved: dict[str, str] = {}
    # These are as the receipt's `Setup` has them.
    root: str = ""
    data: dict[str, str] = {}
    import_folders: list[str] = []
    # This folder ends PATH.
    tools: str = ""


class BuiltTree(msgspec.Struct, frozen=True):
    """A pinned tree as the plan's `build` left it."""

    archive: str
    digest: str


class BaseJob(msgspec.Struct, frozen=True, kw_only=True):
    """These fields are common to both kinds of job."""

    # "score", a search's scorer, and "test", after the unseal, evaluate what "train" left in `folder`.
    phase: Phase = "train"
    stage: str
    seed: int
    values: Values
    metric: Metric
    pins: Pins
    devices: tuple[Device, ...]
    # The plan's number, which the CPU stands in for too.
    gpus: int = 1
    threads: int
    # By its variable, each library that is to have another count than `threads`.
    library_threads: dict[str, int] = {}
    # This run's own folder. It lasts across attempts, so a checkpoint left there is resumed.
    folder: str
    # Where each pinned data set is on this machine.
    data: dict[str, str] = {}
    # A transfer: the pinned weights, and the file that must hold them.
    origin: Origin | None = None
    origin_file: str = ""
    # Seconds of training, over all attempts, after which the run ends as "timeout".
    time_limit: float | None = None
    # A smoke only checks mechanics. The engine then takes a few steps, and makes a small evaluation.
    smoke: bool = False

    @property
    def device(self) -> Device:
        """All of a job's devices are of this one's model."""
        return self.devices[0]


class EngineJob(BaseJob, frozen=True, kw_only=True, tag=True):
    """The built-in trainer runs this job."""

    # The phase "device" compares a few steps of each of these on the device with the same on the CPU.
    cells: list[Values] = []
    # End as "timeout" after exactly this many steps: how a timed-out receipt is replayed.
    stop_after: int | None = None
    # Run even if the engine's code is not what `pins` says, as a replay may. The evidence says what ran.
    any_source: bool = False
    # On CUDA, use only kernels that give the same bits in every run.
    deterministic: bool = True
    # Before rules 3, a receipt of the engine holds no sums of its examples.
    reports_items: bool = True

    def in_phase(self, phase: Phase, plan: Plan) -> Self:
        return replace(self, phase=phase, stop_after=None)


class CommandJob(BaseJob, frozen=True, kw_only=True, tag=True):
    """A user's own program runs this job."""

    # The program's arguments before filling in, and the repository that holds the pinned commit.
    command: list[str] = []
    env: dict[str, Scalar] = {}
    repository: str = ""
    # The plan's `build`, the hidden folder that keeps what it makes, and what it has made for this job.
    build: list[str] = []
    builds: str = ""
    built: BuiltTree | None = None
    # It is tried before there is a plan. Its user wrote flags, so advice names those.
    has_flags: bool = False
    # The metric is the time that the command takes.
    is_timed: bool = False
    # So an attempt begins with none of the files and none of the time of one that was cut off.
    starts_over: bool = False
    # A hidden folder in which cells leave one another their copy of the source and their data's digests.
    spares: str = ""
    # The hidden folder in which a transfer's weights are unpacked.
    origins: str = ""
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
    # The pinned tree covers these further working trees too, but for what the command names in them.
    other_trees: list[str] = []
    # A hidden folder in which this plan's cells note what they have learnt of the folders that they name.
    folder_notes: str = ""
    # For each of the plan's `inputs`, its files under `inputs_root`.
    inputs: dict[str, list[str]] = {}
    inputs_root: str = ""
    # Only a later command that names one of these data sets may see it. The paths are the seat's.
    sealed: dict[str, str] = {}
    copies: dict[str, Copies] = {}
    # Folders that a command may not see, and those that it may not write.
    hidden: list[str] = []
    read_only: list[str] = []
    # These take the place of the user's own variables, and None removes one.
    variables: dict[bytes, bytes | None] = {}
    # What the first result of its stage depended on.
    usual: dict[str, str] = {}
    # Keys the digests of what must not be guessed, such as a variable's value. It signs nothing.
    secret: bytes = b""

    # A search: a candidate's packed changes, and the listing of them that it signed.
    changes: bytes = b""
    files: dict[str, str] = {}
    # Nothing that the command writes lasts, but for SEAT_OUTPUT.
    contained: bool = False
    # It has no scorer, so its numbers are read from what the candidate leaves.
    is_self_scored: bool = False
    # Its score is a time, so it waits until no other such job runs on this host's processor.
    runs_alone: bool = False
    # A search that has begun cannot correct how its numbers are read.
    in_search: bool = False
    # None where the command is the registered code, which gets all that its user has.
    grants: Grants | None = None
    called: Called | None = None
    # The plan itself is a stranger's, so every step is confined, and nothing that it names is trusted.
    foreign: Foreign | None = None
    # The file in `folder` that takes all that this phase prints.
    log: str = LOG

    @property
    def owed(self) -> Literal["rows", "metric", "nothing"]:
        """A scorer or a test step owes everything, unless it is timed, or its metric is yet to be found."""
        return self.owes if self.phase == "train" or self.is_timed or self.has_flags else "rows"

    def in_phase(self, phase: Phase, plan: Plan) -> Self:
        grants = self.grants if phase == "train" or plan.is_self_scored or self.foreign else None
        if grants and not self.foreign and plan.sealed_for(getattr(plan, COMMAND_FIELDS[phase])):
            grants = replace(grants, network=False)
        log = WITHHELD_LOG if plan.withholds_output and phase != "train" else LOG
        return replace(
            self, phase=phase, command=getattr(plan, COMMAND_FIELDS[phase]), grants=grants, log=log
        )


Job: TypeAlias = EngineJob | CommandJob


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


# This is told the steps done, the steps in all, and the latest validation's numbers.
OnStep = Callable[[int, int, dict[str, Number]], None]


def joined(evidence: Evidence, other: Evidence) -> Evidence:
    """Add to the evidence what was observed in another attempt or phase of the same run."""
    return replace(
        evidence,
        shared=evidence.shared or other.shared,
        isolation="copy" if other.isolation == "copy" else evidence.isolation,
        tree_differed=evidence.tree_differed or other.tree_differed,
        dependencies=merged(evidence.dependencies, other.dependencies),
        called=sorted({*evidence.called, *other.called}),
    )


def log_files(folder: Path) -> dict[str, str]:
    """Give the logs that a run's folder holds, by their roles in a receipt."""
    names = {"output": LOG, WITHHELD: WITHHELD_LOG}
    return {role: str(folder / name) for role, name in names.items() if (folder / name).is_file()}


def checkpoint_files(folder: Path) -> list[Path]:
    """List the files in a run's folder that its next attempt would go on from."""
    paths = [folder / CHECKPOINT, *(folder / OUTPUT / path for path in tree.list_folder(folder / OUTPUT))]
    paths += [*beside.written_files(folder), folder / ENDED["train"]]
    return [path for path in paths if path.is_file() or path.is_symlink()]
