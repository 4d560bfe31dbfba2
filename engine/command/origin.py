"""What a command finds at `{origin}`: the weights of an earlier run, unpacked once for many runs."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..errors import needing, writing
from ..files import beside, spares, tree
from ..files.inputs import check_origin
from ..job import OUTPUT, WEIGHTS, CommandJob
from .output.kept import unpacked


def unpack_origin(job: CommandJob) -> Path:
    """Give a folder that holds `OUTPUT` and `BESIDE` as the earlier run left them."""
    assert job.origin
    folder = Path(job.origins).resolve() / job.origin.weights
    files, note = folder / "origin", folder / "digest"
    with writing():
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # With no sandbox, a run may have written there.
            if not (note.exists() and note.read_text() == _digest(job, files)):
                note.unlink(missing_ok=True)
                _unpack(job, files)
                note.write_text(_digest(job, files))
    return files


def _unpack(job: CommandJob, folder: Path) -> None:
    check_origin(job)
    shutil.rmtree(folder, ignore_errors=True)
    for name in (OUTPUT, beside.BESIDE):
        (folder / name).mkdir(parents=True)
    with needing("the starting weights cannot be unpacked"):
        paths = tree.write_folder(_entries(job), folder)
    for file in (folder / path for path in paths):
        if not file.is_symlink():
            file.chmod(file.stat().st_mode & 0o555)
        # Nothing pins what such a link leads to.
        elif not (Path(os.path.realpath(file)).is_relative_to(folder) and os.path.exists(file)):  # noqa: PTH110
            file.unlink()


def _entries(job: CommandJob) -> Iterator[tree.Entry]:
    """The engine's weights are one file, and a command's are an archive."""
    weights = Path(job.origin_file)
    if job.origin and job.origin.network:
        for entry in tree.read_files(weights.parent, [weights.name], follow=True):
            yield entry._replace(path=f"{OUTPUT}/{WEIGHTS}")
    else:
        yield from map(unpacked, tree.read_archive(weights))


def _digest(job: CommandJob, folder: Path) -> str:
    return spares.remembered(
        job.spares,
        f"origin {folder}",
        partial(spares.files_under, folder),
        lambda: tree.digest(tree.manifest(tree.read_files(folder, tree.list_folder(folder)))),
    )
