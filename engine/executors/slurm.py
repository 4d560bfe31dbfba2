"""Slurm's commands: submit a job, list those of one name, cancel them, and ask after the one we are in."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import msgspec

from ...charter import InputError, Unavailable

_COMMAND_SECONDS, _ASKING_SECONDS = 120.0, 15.0
_OVER = re.compile(
    "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|REVOKED|TIMEOUT"
)
_WAITING = {
    "PENDING",
    "REQUEUED",
    "REQUEUE_FED",
    "REQUEUE_HOLD",
    "RESV_DEL_HOLD",
    "SPECIAL_EXIT",
    "EXPEDITING",
}
# To the batch script alone, ahead of the time limit. A site's KillWait may be too short to save a checkpoint.
_WARNING = "--signal=B:TERM@30"
# With these a job would not be one worker that can be found, and whose log can be read.
_OURS = re.compile(
    r"-[aJoeDMW]|--(array|job-name|output|error|open-mode|chdir|clusters?|wait|wrap|export|test-only)(=|$)"
)
_GPUS = re.compile(r"-G|--gpus")
# One entry of --gres or --tres-per-task that is a GPU or a share of one. Others are disks, licences or cores.
_GPU_RESOURCE = re.compile(r"(gres[/:])?(gpu|shard|mps)([:=]|$)")
# Variables that would change what a command lists, cancels or submits. And those of a job that we may be in,
# or of this host's GPUs, which a new job would inherit and take for its own.
_DROPPED = re.compile(
    r"SQUEUE_|SCANCEL_|SBATCH_(ARRAY_INX|CLUSTERS|WAIT|ERROR)$|SLURMD?_(?!(CONF|CONF_SERVER|CLUSTERS|JWT)$)"
    r"|CUDA_VISIBLE_DEVICES$"
)


class QueuedJob(msgspec.Struct, frozen=True):
    id: str
    state: str
    # Why it waits, in Slurm's word; and where it runs.
    reason: str
    nodes: str

    @property
    def is_over(self) -> bool:
        return bool(_OVER.fullmatch(self.state))

    @property
    def is_waiting(self) -> bool:
        return self.state in _WAITING


def parse_options(text: str, *, gpus: int) -> list[str]:
    """A user's options for sbatch, with our defaults before them, for a worker that needs so many GPUs."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--sbatch: {error}") from None
    if taken := next(filter(_OURS.match, words), None):
        raise InputError(f"--sbatch: leave out {taken}; `seat run` names, places and follows its jobs itself")
    generic = _resources(words, "--gres", "SBATCH_GRES")
    has_gpus = (
        any(map(_GPUS.match, words))
        or any(name.startswith("SBATCH_GPUS") for name in os.environ)
        or any(
            map(_GPU_RESOURCE.match, generic + _resources(words, "--tres-per-task", "SBATCH_TRES_PER_TASK"))
        )
    )
    # Only the last --gres counts, so ours comes last and repeats the user's.
    ours = [f"--gres={','.join([*generic, f'gpu:{gpus}'])}"] if gpus and not has_gpus else []
    if 0 < (asked := _counted_gpus(words, generic)) < gpus:
        raise InputError(f"--sbatch: a run takes {gpus} GPUs, and a worker would get {asked}")
    # Slurm may otherwise spread --gpus over several nodes.
    return [_WARNING, *(["--nodes=1"] if gpus > 1 else []), *words, *ours]


def _counted_gpus(words: Sequence[str], generic: list[str]) -> int:
    """Give the number of GPUs that the options ask for outright, or 0. Each is `[TYPE:]COUNT`."""
    counts = (
        [resource for resource in generic if resource.partition(":")[0] == "gpu"]
        or _resources(words, "--gpus", "SBATCH_GPUS")
        or _resources(words, "--gpus-per-node", "SBATCH_GPUS_PER_NODE")
    )
    return sum(int(last) if (last := count.rpartition(":")[2]).isdecimal() else 1 for count in counts)


def _resources(words: Sequence[str], option: str, variable: str) -> list[str]:
    """List what sbatch takes an option to ask for: its last use replaces earlier ones, and its variable."""
    listed = os.environ.get(variable, "")
    for word, following in pairwise([*words, ""]):
        name, joined, value = word.partition("=")
        if name == option:
            listed = value if joined else following
    return [resource for resource in listed.split(",") if resource.lower() not in ("", "none")]


class Queue:
    """This user's jobs of one name, and no others."""

    def __init__(self, name: str, logs: Path) -> None:
        if missing := [it for it in ("sbatch", "squeue", "scancel") if not shutil.which(it)]:
            raise InputError(f"--executor slurm needs {missing[0]}; run it on a login node of the cluster")
        if "\\" in str(logs):
            raise InputError(f"Slurm cannot write logs in {logs}, since its path has a backslash")
        self.name, self._logs = name, logs
        self._ours = [f"--user={os.getuid()}", f"--name={name}"]

    def log(self, job: str) -> Path:
        return self._logs / f"{job}.log"

    def submit(self, command: Sequence[str], options: Sequence[str], variables: Mapping[str, str]) -> str:
        """Gives the job's id. It starts in this folder, with this environment."""
        log = f"{str(self._logs).replace('%', '%%')}/%j.log"
        fixed = [
            "--parsable",
            f"--job-name={self.name}",
            f"--output={log}",
            "--open-mode=append",
            "--export=ALL",
        ]
        # `exec`, because Slurm may signal nothing but the script's own process. With --wrap first, a stray
        # word among the options is an error, and is not taken for a script.
        said = _call(["sbatch", f"--wrap=exec {shlex.join(command)}", *options, *fixed], variables)
        # A site's plugin may print lines of its own.
        if not (found := re.findall(r"^(\d+)(?:;\S+)?$", said, re.MULTILINE)):
            raise Unavailable(f"sbatch gave no job's id: {said.strip()[-400:]}")
        return str(found[-1])

    def jobs(self) -> list[QueuedJob]:
        """Jobs that are over stay in the list for the site's MinJobAge, five minutes by default."""
        said = _call(["squeue", *self._ours, "--all", "--states=all", "--noheader", "--format=%i|%T|%N|%r"])
        rows = (line.split("|", 3) for line in said.splitlines() if line.count("|") >= 3)
        return [QueuedJob(job, state, reason, nodes) for job, state, nodes, reason in rows]

    def cancel(self, *, only_waiting: bool = False) -> None:
        _call(["scancel", *self._ours, *(["--state=PENDING"] if only_waiting else [])])


def is_ending_this_job() -> bool:
    """Whether Slurm has begun to end the job that this process is in. False with no job, or no answer."""
    if job := os.environ.get("SLURM_JOB_ID"):
        columns = "--Format=JobID:24,State:24,PreemptTime:24"
        with suppress(Unavailable):
            said = _call(
                ["squeue", f"--jobs={job}", "--states=all", "--noheader", columns], {}, _ASKING_SECONDS
            )
            # An array's own id lists all its tasks. A preempted job runs on, for its GraceTime.
            return bool(re.search(rf"^{re.escape(job)} +(COMPLETING|RUNNING +\d)", said, re.MULTILINE))
    return False


def _call(arguments: list[str], variables: Mapping[str, str] = {}, seconds: float = _COMMAND_SECONDS) -> str:
    kept = {name: it for name, it in os.environ.items() if not _DROPPED.match(name)}
    try:
        # In a session of its own, so that Ctrl-C cannot leave it unknown whether a job was submitted.
        done = subprocess.run(
            arguments,
            env=kept | dict(variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{arguments[0]} gave no answer in {seconds:g} s") from None
    except OSError as error:
        raise Unavailable(f"{arguments[0]} cannot be run: {error.strerror}") from None
    if done.returncode:
        raise Unavailable("; ".join(done.stderr.strip().splitlines()) or f"{arguments[0]} failed")
    return done.stdout
