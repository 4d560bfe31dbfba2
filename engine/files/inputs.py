"""Checks that a job's source, data and starting weights are here, and are what its plan pins.

Each check raises `SetupError`. None imports torch.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...charter.entries.values import digest
from .. import data
from ..builtin.source import Code, own_code, plugins_of, with_plugins
from ..data.files import fingerprint, sha256
from ..errors import SetupError, needing, writing
from ..job import WEIGHTS, CommandJob, EngineJob, Job
from . import spares

if TYPE_CHECKING:
    from ..data.store import Split, SplitName, StoreHeader

SOURCE_IS_GONE = "the pinned source is missing or has changed"


def check_inputs(job: Job) -> None:
    """Make every check at once. After a crash, this tells whether the set-up was to blame."""
    with writing():
        Path(job.folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=job.folder, buffering=0) as probe:
            probe.write(bytes(4096))
    if isinstance(job, CommandJob):
        # GitPython needs git, which an engine plan does not.
        from ..command import check_source

        if job.pins.source:
            with needing(SOURCE_IS_GONE):
                check_source(job.repository, job.pins.source)
        raw_data(job)
        pinned_inputs(job)
        check_origin(job)
        return
    engine_source(job, own_code())
    check_weights(job)
    if "data" in job.values:
        load_data(job, str(job.values["data"]), "test" if job.phase == "test" and not job.smoke else "train")


def engine_source(job: EngineJob, own: Code) -> str:
    """Give the digest of this code together with the plan's plugins."""
    pinned = job.pins.source
    try:
        found = with_plugins(own, plugins_of(pinned)).digest
    # Finding a plugin imports it, which may raise anything.
    except Exception as error:
        raise SetupError(
            "a plugin of the plan cannot be loaded", f"{type(error).__name__}: {error}"
        ) from error
    if pinned and found != pinned.digest and not job.any_source:
        raise SetupError(
            "the engine's code is not what the plan pins",
            f"it has digest {found[:12]} and the plan pins {pinned.digest[:12]}; "
            "install the pinned code, or revise the plan",
        )
    return found


def check_weights(job: EngineJob) -> None:
    """Check the weights that an engine cell reads: its own to test, or another run's to start from."""
    if job.phase == "test":
        if not Path(job.folder, WEIGHTS).is_file():
            raise SetupError("the run's folder holds no weights to test")
    else:
        check_origin(job)


def check_origin(job: Job) -> None:
    if job.origin:
        with needing("the starting weights are missing"):
            found = sha256(Path(job.origin_file))
        if found != job.origin.weights:
            raise SetupError(
                "the starting weights are not what the plan pins",
                f"{job.origin_file} has digest {found[:12]} and the plan pins {job.origin.weights[:12]}",
            )


def load_data(job: EngineJob, name: str, split_name: "SplitName") -> "tuple[StoreHeader, Split, str]":
    """Give one split of an engine cell's data, and the data's digest as it was found."""
    if name not in job.data:
        raise SetupError(f"data {name!r} is not on this machine", "add it with `seat data add`")
    with needing(f"data {name!r} is missing or damaged"):
        prepared = data.prepared(Path(job.data[name]))
        split, found = prepared.load(split_name)
    return prepared.header, split, _as_pinned(job, name, found)


def raw_data(job: CommandJob) -> dict[str, str]:
    """Give the digest of each data set of a command."""
    found = {}
    for name, path in job.data.items():
        with needing(f"data {name!r} is missing or cannot be read"):
            found[name] = _as_pinned(job, name, _data_digest(job, path))
    return found


def _data_digest(job: CommandJob, path: str) -> str:
    files = partial(spares.files_under, Path(path))
    return spares.remembered(job.spares, f"data {path}", files, lambda: fingerprint(Path(path)).digest)


def _inputs_digest(job: CommandJob, pattern: str) -> str:
    from ..command.code.working_tree import input_digest

    root, paths = job.inputs_root, job.inputs.get(pattern, [])
    return spares.remembered(
        job.spares,
        f"inputs {pattern}",
        partial(spares.named_files, root, paths),
        lambda: input_digest(Path(root), paths),
    )


def pinned_inputs(job: CommandJob) -> str:
    """Give one digest of the files that a command plan's `inputs` name, or "" if it has none."""
    for pattern, pinned in job.pins.inputs.items():
        with needing(f"the inputs {pattern!r} cannot be read"):
            found = _inputs_digest(job, pattern)
        if found != pinned:
            raise SetupError(
                f"the inputs {pattern!r} are missing, or not what the plan pins",
                f"in {job.inputs_root}; put the registered files back, or revise the plan",
            )
    return digest(job.pins.inputs) if job.pins.inputs else ""


def _as_pinned(job: Job, name: str, found: str) -> str:
    if (pinned := job.pins.data.get(name)) and pinned.digest != found:
        raise SetupError(
            f"data {name!r} is not what the plan pins",
            f"{job.data[name]} has digest {found[:12]} and the plan pins {pinned.digest[:12]}; "
            "add the registered data again with `seat data add`",
        )
    return found
