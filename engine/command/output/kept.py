"""What is kept of a phase whose command has ended: enough to test it, and to read its numbers again.

    weights.tar      SEAT_OUTPUT, and under .seat/ what training wrote beside the code
    train-step.tar   SEAT_METRICS, what each attempt printed, who wrote each file, and a note of how it ended
    test-step.tar    the same of the test step, and the files that it wrote
    score-step.tar   the same of a search's scorer

The weights hold nothing else, so that training which repeats exactly gives the digest that was unsealed.
Large ones are moved into their archive, and are put back if the run has to go on from them.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ....charter.entries.payloads import Evidence
from ....charter.entries.values import digest
from ...errors import SetupError, needing, writing
from ...files import beside, tree
from ...job import ENDED, ENVIRONMENT, LOG, ORIGINS, OUTPUT, SETUP, CommandJob, Result, joined, log_files
from ...reading.formats.trackers import TRACKERS
from .origins import Origins
from .packing import Packing
from .written import RunFiles, TrainedFiles, Written

OURS = ".seat"
# The name in a run's folder of each of a receipt's files.
FILES = {
    "weights": "weights.tar",
    "output": LOG,
    "environment": ENVIRONMENT,
    "setup": SETUP,
    "train-step": "train-step.tar",
    "score-step": "score-step.tar",
    "test-step": "test-step.tar",
}
_EARLIER = "earlier"
_LONGEST_LINE = 4096
# Lists the empty folders, for which an archive has no entry.
FOLDERS = "folders.json"
_OUR_FILES = (f"{OURS}/{beside.REPLACED}", f"{OURS}/{FOLDERS}")


class _Ending(msgspec.Struct):
    # Of all that decides what the command does.
    job: str
    # With no numbers or files yet.
    result: Result


class Kept:
    def __init__(self, job: CommandJob) -> None:
        self._job, self._folder = job, Path(job.folder).resolve()
        self._note = self._folder / ENDED[job.phase]
        self._weights, self._step = (self._folder / FILES[it] for it in ("weights", f"{job.phase}-step"))
        self.written, self.earlier = self._written(job.phase), self._written(_EARLIER)
        self._packing = Packing(self._weights)
        self._restored: dict[str, int] = {}
        self._origins = self._folder / ORIGINS[job.phase]

    def _written(self, name: str) -> Written:
        start = self._folder / beside.BESIDE / (self._job.pins.source.folder if self._job.pins.source else "")
        own = self._folder / name
        return Written(self._folder / OUTPUT, start, own / "metrics.json", own / "printed.log")

    def _identity(self) -> str:
        job, source = self._job, self._job.pins.source
        code = [source and source.digest, source and source.folder, job.command, job.env, *job.build]
        # Such a tracker leaves its numbers in the run's files only if the plan reads it.
        caught = sorted(
            {it.source for it in job.read if it.source in TRACKERS and TRACKERS[it.source].strays}
        )
        called = [job.called.files, job.called.values] if job.called else []
        pins = job.pins
        code += [job.origin.weights] if job.origin else []
        code += [f"{job.gpus} GPUs"] if job.gpus > 1 else []
        return digest([code, job.values, job.seed, pins.data, pins.inputs, job.files, *caught, *called])

    def ending(self) -> Result | None:
        """How this very command ended, if it has and all that it left is here."""
        self.finish_packing()
        if self._job.phase == "train" and self._packing.has_taken_files:
            with writing():
                self._unpack_weights()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            found = msgspec.msgpack.decode(self._note.read_bytes(), type=_Ending)
            if found.job == self._identity() and self._weights.is_file() and self._step.is_file():
                return found.result
        return None

    def write_note(self, ending: Result) -> None:
        self._note.write_bytes(msgspec.msgpack.encode(_Ending(self._identity(), ending)))

    def files(self) -> dict[str, str]:
        roles = ["weights", "output", "environment", f"{self._job.phase}-step"]
        # An earlier release made none.
        roles += ["setup"] * (self._folder / SETUP).exists()
        return {role: str(self._folder / FILES[role]) for role in roles} | log_files(self._folder)

    def begin(self, *, resumes: bool) -> Origins:
        """Before a command starts. If it `resumes`, what the last attempt reported is kept as earlier."""
        self._forget_endings()
        if self._job.grants:
            self.drop_links()
        if not resumes:
            shutil.rmtree(self.earlier.metrics.parent, ignore_errors=True)
        for last, earlier in zip(self.written[2:], self.earlier[2:], strict=True):
            if resumes and last.is_file():
                earlier.parent.mkdir(exist_ok=True)
                with earlier.open("ab") as all_so_far, last.open("rb") as more:
                    shutil.copyfileobj(more, all_so_far)
                    # A line that a kill broke off may end in a part of a number.
                    more.seek(max(0, more.tell() - _LONGEST_LINE))
                    if torn := re.search(rb"(?:^|(?<=[\r\n]))[^\r\n]*[\d.]\Z", more.read()):
                        all_so_far.truncate(all_so_far.tell() - len(torn[0]))
                    all_so_far.write(b"\n")
        shutil.rmtree(self.written.metrics.parent, ignore_errors=True)
        self.written.metrics.parent.mkdir()
        self.written.output.mkdir(exist_ok=True)
        origins = Origins.fresh()
        if resumes:
            origins = Origins.load(self._origins).resumed(
                self._folder, self._paths(OUTPUT, beside.BESIDE, _EARLIER)
            )
        self.keep_origins(origins)
        return origins

    def discard(self) -> None:
        """Remove all that an earlier attempt left to go on from. Its log stays."""
        for name in (OUTPUT, beside.BESIDE, beside.REPLACED, ENDED["train"]):
            _remove(self._folder / name)

    def drop_links(self) -> None:
        """A confined command may have left one beside its metrics, to be read or written through."""
        with suppress(FileNotFoundError):
            self.written.metrics.parent.chmod(0o700)
        for file in filter(Path.is_symlink, (self.written.metrics, self.written.printed)):
            file.unlink()

    def keep_origins(self, origins: Origins) -> None:
        origins.save(self._origins)

    @property
    def trained_files(self) -> list[str]:
        """In a later step, the paths of what it found among the weights."""
        return list(self._restored)

    @contextmanager
    def run_files(self, written: Written | None = None) -> Iterator[RunFiles]:
        """The phase's files, to be read. While the command runs, they are where `written` says."""
        job = self._job
        training = TrainedFiles(self._restored.__contains__, self._is_as_restored, self._extract)
        with tempfile.TemporaryDirectory(prefix="seat-") as scratch:
            yield RunFiles(
                written or self.written,
                job.values | {"seed": job.seed, "stage": job.stage},
                Origins.load(self._origins),
                Path(scratch),
                None if job.phase == "train" else training,
            )

    def _extract(self, path: str, copy: Path) -> None:
        with needing("the run's weights cannot be unpacked"):
            extract(self._weights, path, copy)

    def _forget_endings(self) -> None:
        """Remove the notes and archives of this phase and of those after it."""
        for phase in [*ENDED][[*ENDED].index(self._job.phase) :]:
            _remove(self._folder / ENDED[phase])
            _remove(self._folder / FILES[f"{phase}-step"])

    def contain(self) -> str:
        """After a candidate's training, leave the scorer only plain output. Says what was discarded.

        What it wrote beside its code is kept if its own code runs again, or if its numbers may be there.
        """
        self._forget_endings()
        output, besides = self.written.output, 0
        if not (self._job.called or self._job.is_self_scored):
            besides = len(beside.written_files(self._folder))
            for path in (self._folder / beside.BESIDE, self._folder / beside.REPLACED):
                _remove(path)
        # Followed later, a link could lead to the sealed data.
        if output.is_symlink() or not output.is_dir():
            _remove(output)
            output.mkdir()
        beside.open_up(output)
        outward = [
            link
            for root in (output, self._folder / beside.BESIDE)
            for link in filter(Path.is_symlink, (root / path for path in tree.list_folder(root)))
            if not Path(os.path.realpath(link)).is_relative_to(root)
        ]
        for link in outward:
            link.unlink()
        counts = {"files beside the code": besides, "links that lead out of its output": len(outward)}
        return "; ".join(f"{what}, discarded: {number}" for what, number in counts.items() if number)

    def observed(self, evidence: Evidence, *, resumes: bool) -> Evidence:
        """Write down what is known of this attempt. One that `resumes` has the earlier ones' as well."""
        file = self._folder / f"{self._job.phase}.observed"
        with suppress(FileNotFoundError, msgspec.DecodeError):
            if resumes:
                evidence = joined(evidence, msgspec.msgpack.decode(file.read_bytes(), type=Evidence))
        file.write_bytes(msgspec.msgpack.encode(evidence))
        return evidence

    def restore_weights(self) -> None:
        """Whatever has touched the folder since training, it now holds what training left and no more."""
        if not self._weights.is_file():
            raise SetupError("the run's folder holds no weights to test")
        _remove(self._folder / self._job.phase)
        self._unpack_weights()
        # So that any write shows, however coarse the file system's clock.
        for path in self._paths(OUTPUT, beside.BESIDE):
            status = (self._folder / path).lstat()
            times = status.st_atime_ns, status.st_mtime_ns - 2 * 10**9
            os.utime(self._folder / path, ns=times, follow_symlinks=False)
            self._restored[path] = (self._folder / path).lstat().st_mtime_ns

    def _unpack_weights(self) -> None:
        for name in (OUTPUT, beside.BESIDE, beside.REPLACED):
            _remove(self._folder / name)
        with needing("the run's weights cannot be unpacked"):
            tree.write_folder(self._replacing(map(unpacked, tree.read_archive(self._weights))), self._folder)
        self.written.output.mkdir(exist_ok=True)
        with needing("the run's weights cannot be unpacked"), suppress(FileNotFoundError):
            for path in json.loads((self._folder / FOLDERS).read_bytes()):
                if (folder := tree.inside(self._folder, path)).resolve() == folder:
                    folder.mkdir(parents=True, exist_ok=True)
        self._packing.note_unpacked()

    def restore_step(self) -> None:
        """After the weights: lay over them what the step wrote."""
        _remove(self._origins)
        with needing("what the run reported cannot be unpacked"):
            tree.write_folder(self._replacing(tree.read_archive(self._step)), self._folder)

    def _replacing(self, entries: Iterable[tree.Entry]) -> Iterator[tree.Entry]:
        for entry in (entry for entry in entries if entry.path != self._note.name):
            _remove(tree.inside(self._folder, entry.path))
            yield entry

    def pack(self, ending: Result) -> Result:
        """Gives the ending back, with anything in its `detail` that could not be kept.

        The files can still be read until `finish_packing`.
        """
        beside.open_up(self.written.output)
        ending = replace(ending, detail="; ".join(filter(None, [ending.detail, *self._tidy_links()])))
        # A later step that ran out of time has crashed, and is run again.
        if self._job.phase == "train" or ending.status != "timeout":
            self.write_note(ending)
        step = [*self._paths(self._job.phase), self._note.name, self._origins.name]
        if self._job.phase == "train":
            output = self.written.output.resolve()
            files = [(it, output / it) for it in tree.list_folder(output)]
            files += [
                (f"{OURS}/{it}", self._folder / it) for it in (*self._paths(beside.BESIDE), beside.REPLACED)
            ]
            # Weights with no file stay empty, since the audit looks for that.
            if self._list_empty_folders() and any(file.is_file() for _, file in files):
                files.append((f"{OURS}/{FOLDERS}", self._folder / FOLDERS))
            self._packing.begin(files)
            step += self._paths(_EARLIER)
        else:
            step += [it for it in self._paths(OUTPUT, beside.BESIDE) if not self._is_as_restored(it)]
        tree.write_archive(tree.read_files(self._folder, step), self._step)
        return ending

    def _list_empty_folders(self) -> bool:
        roots = (OUTPUT, beside.BESIDE)
        empty = [f"{root}/{path}" for root in roots for path in beside.empty_folders(self._folder / root)]
        _remove(self._folder / FOLDERS)
        if empty:
            (self._folder / FOLDERS).write_text(json.dumps(empty))
        return bool(empty)

    def _is_as_restored(self, path: str) -> bool:
        """Whether this phase found it among the weights, and left it alone."""
        return path in self._restored and self._restored[path] == (self._folder / path).lstat().st_mtime_ns

    def finish_packing(self) -> None:
        with writing():
            self._packing.finish()

    def _paths(self, *names: str) -> list[str]:
        return [f"{name}/{it}" for name in names for it in tree.list_folder(self._folder / name)]

    def _tidy_links(self) -> list[str]:
        root, outward = self.written.output.resolve(), 0
        for link in filter(Path.is_symlink, (root / path for path in tree.list_folder(root))):
            if not (target := Path(os.path.realpath(link))).is_relative_to(root):
                outward += 1
            elif link.readlink().is_absolute():
                # So that the weights are the same wherever the folder is.
                link.unlink()
                link.symlink_to(os.path.relpath(target, link.parent))
        return [f"links that lead out of its output, kept only as links: {outward}"] if outward else []


def fill_folder(job: CommandJob, files: Mapping[str, Path], claim: int) -> bool:
    """Give a run the files, by role, of the same command's earlier run. False if they are of no use to it."""
    if not files.keys() >= FILES.keys() - {"setup", "score-step", "test-step"}:
        return False
    folder = Path(job.folder)
    for role, name in FILES.items():
        if role in files:
            shutil.copyfile(files[role], folder / name)
        if role in files and role.endswith("-step"):
            tree.write_folder(
                (it for it in tree.read_archive(files[role]) if it.path in ENDED.values()), folder
            )
    if (ending := (kept := Kept(job)).ending()) is None:
        for file in folder.iterdir():
            file.unlink()
        return False
    kept.write_note(replace(ending, evidence=replace(ending.evidence, output_of=claim)))
    return True


def unpacked(entry: tree.Entry) -> tree.Entry:
    """An entry of the weights, under its path in the run's folder."""
    is_ours = entry.path.startswith(f"{OURS}/{beside.BESIDE}/") or entry.path in _OUR_FILES
    return entry._replace(path=entry.path.removeprefix(f"{OURS}/") if is_ours else f"{OUTPUT}/{entry.path}")


def extract(weights: Path, path: str, copy: Path) -> None:
    """Copy one file out of the weights, by its path in the run's folder."""
    with copy.open("wb") as content:
        for entry in map(unpacked, tree.read_archive(weights)):
            if entry.path == path:
                shutil.copyfileobj(entry.content, content)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        beside.open_up(path)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
