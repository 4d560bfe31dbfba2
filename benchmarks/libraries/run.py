"""Runs tiny jobs of real libraries, unedited and offline, and tries every `read` that the smoke suggests.

    python benchmarks/libraries/run.py PYTHON [JOB ...] [--keep FOLDER]

PYTHON is that of an environment which has requirements.txt. It exits 1 if a number is misread, or if a job's
score cannot be reached. With --keep, each job's output is saved as a fixture for the tests.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from contextlib import chdir, suppress
from pathlib import Path

from judge import SETTLED, Fields, Reading, readings, settled, suggestions

from seatledger.engine.reading.formats import needs_no_pattern
from seatledger.seats import Seat, SeatError
from seatledger.seats.running.listener import Listener

JOBS = Path(__file__).with_name("jobs")
OFFLINE = {
    "KERAS_BACKEND": "torch",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
    "DO_NOT_TRACK": "1",
}


class Heard(Listener):
    def __init__(self) -> None:
        self.notices: list[str] = []

    def notice(self, text: str) -> None:
        self.notices.append(text)


class Trial:
    """One job in a study of its own. After its first run, each new `read` only reads the output again."""

    def __init__(self, job: str, python: str, folder: Path) -> None:
        self._job, self._folder, self._truth = job, folder, folder / "truth"
        (folder / "home").mkdir()
        self._plan = {
            "name": "job",
            "hypothesis": "Every signed number is the library's own.",
            "command": [python, f"{job}.py", "--seed", "{seed}", "--out", "{output}"],
            "env": OFFLINE | {"TRUTH": str(self._truth), "HOME": str(folder / "home")},
            "axes": {"library": ["as it is"]},
            "stages": [{"name": "only", "seeds": [1]}],
            "attempts": 1,
        }
        self._heard = Heard()
        self._seat = Seat.init(folder / "study", "ada")
        self._seat.listener = self._heard
        self.counts: Counter[str] = Counter()
        self.misread: list[Reading] = []

    def run(self) -> None:
        self._seat.submit("prereg", self._plan | {"metric": {"name": "score", "goal": "max"}})
        self._seat.smoke("job")
        if not self._truth.exists():
            sys.exit("\n".join([f"{self._job} did not run to its end:", *self._heard.notices]))
        # The suggestions are ranked by their likeness to the metric's name.
        score = self._true()["score"]
        self._revise(score, {})
        self._heard.notices.clear()
        self._seat.smoke("job")
        for metric, read in suggestions("\n\n".join(self._heard.notices), score):
            self.counts["suggestions"] += 1
            if (metrics := self._signed(metric, {"read": [read]})) is None:
                self.counts["refused"] += 1
            self._judge(list(readings(read, metrics or {}, self._true())))
        for metric, fields in SETTLED.get(self._job, []):
            value = (self._signed(metric, fields) or {}).get(metric, float("nan"))
            self._judge([settled(metric, fields, value, self._true())])

    def _true(self) -> Fields:
        truth: Fields = json.loads(self._truth.read_text())
        return truth

    def _revise(self, metric: str, fields: Fields) -> None:
        plan = self._plan | fields | {"metric": {"name": metric, "goal": "max"}}
        self._seat.revise("job", "Try another read.", document=plan)

    def _signed(self, metric: str, fields: Fields) -> dict[str, float] | None:
        self._revise(metric, fields)
        with suppress(SeatError):
            self._seat.run("job", jobs=1)
        (row,) = self._seat.results("job").rows
        return dict(row.receipt.payload.metrics) if row.receipt else None

    def _judge(self, found: list[Reading]) -> None:
        self.counts["checked"] += len(found)
        self.counts["score"] += sum(it.is_right and it.label == self._true()["score"] for it in found)
        self.misread += [reading for reading in found if not reading.is_right]

    def keep(self, archive: Path, python: str) -> None:
        """The files that can be read with no pattern, and what was printed, less this machine's paths."""
        last = [entry for entry in self._seat.log() if entry.body.kind == "receipt"][-1]
        self._seat.get(last.body.index, kept := self._folder / "kept")
        printed = (kept / "train/printed.log").read_bytes()
        for path in (Path(python).parents[1], self._folder):
            printed = printed.replace(bytes(path), b"/somewhere")
        (kept / "printed.log").write_bytes(printed)
        shutil.copyfile(self._truth, kept / "truth")
        files = [it for name in ("output", "beside") for it in (kept / name).rglob("*") if it.is_file()]
        files = [
            it for it in files if needs_no_pattern(it.name) or it.name.endswith((".db", ".db-wal", ".wandb"))
        ]
        with tarfile.open(archive, "w:xz") as fixture:
            for file in sorted([*files, kept / "printed.log", kept / "truth"]):
                member = tarfile.TarInfo(file.relative_to(kept).as_posix())
                member.size = file.stat().st_size
                with file.open("rb") as content:
                    fixture.addfile(member, content)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("jobs", nargs="*", default=sorted({it.stem for it in JOBS.glob("*.py")} - {"truth"}))
    parser.add_argument("--keep", type=lambda path: Path(path).absolute())
    options = parser.parse_args()
    columns, has_failed = ("suggestions", "refused", "checked", "score"), False
    print(f"{'job':22} suggestions  refused  numbers checked  ways to the score  misread")
    for job in options.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch).resolve()
            os.environ["SEAT_HOME"] = str(folder / "seat")
            code = shutil.copytree(JOBS, folder / "code", ignore=shutil.ignore_patterns("__pycache__"))
            author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
            for command in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "Add the jobs"]):
                subprocess.run(["git", "-C", code, *command], check=True)
            with chdir(code):
                (trial := Trial(job, options.python, folder)).run()
                if options.keep:
                    trial.keep(options.keep / f"{job}.tar.xz", options.python)
        counts = (
            f"{trial.counts[name]:>{width}}" for name, width in zip(columns, (12, 9, 17, 19), strict=True)
        )
        print(f"{job:22}{''.join(counts)}{len(trial.misread):>9}", *trial.misread, flush=True)
        has_failed |= bool(trial.misread) or not trial.counts["score"]
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
