"""What the tests of devices, commands and executors share."""

import json
import os
import runpy
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pynvml
import pytest

from seatledger.charter.plans.plan import Metric, Pins
from seatledger.engine.command import pin_source
from seatledger.engine.events import Advanced
from seatledger.engine.executors.choice import DeviceRequest
from seatledger.engine.host.devices import cpu
from seatledger.engine.job import CommandJob, EngineJob
from seatledger.engine.sandbox import obstacle

STAND_INS = Path(__file__).with_name("stand_ins")
ISOLATIONS = ["sandbox", "copy"]


def isolate(monkeypatch, isolation):
    """Commands then run in the machine's own sandbox, under Landlock, or in a private copy."""
    if isolation != "sandbox":
        monkeypatch.setenv("SEAT_SANDBOX", "off" if isolation == "copy" else isolation)
    if isolation != "copy" and (why := obstacle()):
        pytest.skip(why)


def device_request(**changes):
    return DeviceRequest(
        **{"allowed": lambda _: True, "policy": "any", "device": None, "jobs": None} | changes
    )


def git(repository, *arguments):
    settings = [
        "user.name=Ada",
        "user.email=ada@example.org",
        "commit.gpgsign=false",
        "protocol.file.allow=always",
    ]
    command = ["git", *(part for each in settings for part in ("-c", each)), *map(str, arguments)]
    return subprocess.run(command, cwd=repository, check=True, capture_output=True, text=True).stdout.strip()


def commit(repository, files):
    """Write and commit the files, making the repository if need be."""
    repository.mkdir(parents=True, exist_ok=True)
    git(repository, "init")
    for name, text in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(textwrap.dedent(text))
    git(repository, "add", "--all")
    git(repository, "commit", "--allow-empty", "--message", "Work")
    return repository


def job(folder, kind=EngineJob, **changes):
    fields = {
        "stage": "select",
        "seed": 1,
        "values": {},
        "metric": Metric(name="accuracy", goal="max"),
        "pins": Pins(),
        "devices": (cpu(),),
        "threads": 1,
        "folder": str(folder),
    }
    return kind(**fields | changes)


PREAMBLE = """
import json, os, signal, subprocess, sys, time
from pathlib import Path
output = Path(os.environ["SEAT_OUTPUT"])
def report(**metrics):
    Path(os.environ["SEAT_METRICS"]).write_text(json.dumps(metrics))
"""


def script_job(folder, script, *arguments, files=None, **changes):
    """A job that runs this Python text from a new repository."""
    repository = commit(folder / "code", {"train.py": PREAMBLE + textwrap.dedent(script), **(files or {})})
    fields = {
        "pins": Pins(source=pin_source(repository, [])[0]),
        "repository": str(repository),
        "command": [sys.executable, "-S", "train.py", *map(str, arguments)],
    }
    return job(folder / "run", CommandJob, **fields | changes)


def ending(executor):
    """The next event that ends a job."""
    while True:
        events = executor.poll(60)
        assert events, "no job ended"
        for _, event in events:
            if not isinstance(event, Advanced):
                return event


def run(executor, job):
    slot = executor.acquire()
    try:
        executor.start(slot, job)
        return ending(executor)
    finally:
        executor.release(slot)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class FakeGpus:
    """Puts these cards behind NVML, in this process and in those that it starts."""

    def __init__(self, monkeypatch, folder, cards):
        self.folder = folder / "nvml"
        self.folder.mkdir()
        (self.folder / "cards.json").write_text(json.dumps(cards))
        monkeypatch.setenv("FAKE_NVML", str(self.folder / "cards.json"))
        monkeypatch.setenv("SEAT_GPU_LOCKS", str(self.folder))
        monkeypatch.setenv("PYTHONPATH", str(STAND_INS / "nvml"), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.delenv("SLURM_JOB_ID", raising=False)
        monkeypatch.setattr("platform.machine", lambda: "x86_64")
        monkeypatch.setattr(pynvml, "nvmlLib", None)
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
        runpy.run_path(str(STAND_INS / "nvml" / "sitecustomize.py"))

    def compute(self, uuid, pid, **how):
        """List a process on a GPU, until the file that is given back is removed."""
        (self.folder / uuid).mkdir(exist_ok=True)
        (self.folder / uuid / str(pid)).write_text(json.dumps(how) if how else "")
        return self.folder / uuid / str(pid)
