"""A screen driven by keys, on a study whose clock stands still."""

import asyncio
import json
import os
import re
import sys
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from textual.events import Key, Paste

from seatledger.charter.entries.payloads import Device, Evidence, Receipt
from seatledger.charter.entries.values import digest
from seatledger.ledger import entry
from seatledger.seats import Seat
from seatledger.seats.study.artifacts import Artifacts
from seatledger.seats.tui.app import Watch
from seatledger.seats.tui.workers import Background
from seatledger.seats.tui.workers.pools import ThreadWorker
from seatledger.seats.watcher import Watcher
from support import commit_code, plan

SNAPSHOTS = Path(__file__).parent / "snapshots"
# Seconds. Only a test that fails waits this long.
PATIENCE = float(os.environ.get("PATIENCE", 120))
GPU = Device(kind="cuda", model="H100", host="node1", uuid="GPU-one")
TRAIN = """\
import json, os, pathlib
pathlib.Path({ran!r}).touch()
json.dump({{"accuracy": 0.5}}, open(os.environ["SEAT_METRICS"], "w"))
"""


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    class Clock(datetime):
        time = datetime(2030, 5, 6, 9, 0, tzinfo=UTC)

        @classmethod
        def now(cls, tz=None):
            return cls.time

        @classmethod
        def advance(cls, **span):
            cls.time += timedelta(**span)

    monkeypatch.setattr(entry, "datetime", Clock)
    return Clock


class User:
    """Someone at the screen. Nothing is asked of it at a given time, only in the end."""

    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    async def until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds():
            if self.app._exception or time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.01)
        return True

    async def settle(self):
        def idle():
            # A replay's worker waits for the answer to its question.
            return self.app.screen.query("#commands") or all(it.is_finished for it in self.app.workers)

        # A message takes a few turns of the event loop to be handled, and may then send another.
        calm = 0
        while calm < 20:
            nodes = [self.app, *self.app.screen.walk_children(with_self=True)]
            calm = calm + 1 if idle() and not any(it.message_queue_size for it in nodes) else 0
            if calm == 10:
                await self.pilot.pause(0)
            assert await self.until(idle) and not self.app._exception
            await asyncio.sleep(0)

    async def press(self, *keys):
        """Unlike `Pilot.press`, it waits for the work that a key starts, and not for the CPU to fall idle."""
        for key in keys:
            self.app.post_message(Key(key, key if len(key) == 1 else None))
            await self.settle()

    async def type(self, words):
        self.app.post_message(Paste(words))
        await self.settle()

    async def poll(self):
        self.app.refresher.poll()
        await self.settle()

    @property
    def text(self):
        return "\n".join(it.text.rstrip() for it in self.app.screen._compositor.render_strips()) + "\n"

    @property
    def said(self):
        return "\n".join(it.message for it in self.app._notifications)

    async def sees(self, *words, without=()):
        def holds():
            text = self.text
            return all(it in text for it in words) and not any(it in text for it in without)

        assert await self.until(holds), self.text

    async def matches(self, name):
        """Run with SNAPSHOTS=update to write them again, and read the difference before you commit it."""

        def masked():
            return re.sub(r"\b[0-9a-f]{8,64}\b", lambda found: "x" * len(found[0]), self.text)

        file = SNAPSHOTS / f"{name}.txt"
        if os.environ.get("SNAPSHOTS") == "update":
            await asyncio.sleep(1)
            file.write_text(masked())
        await self.until(lambda: masked() == file.read_text())
        assert masked() == file.read_text()


@pytest.fixture
def watching(monkeypatch):
    """Time passes only by `User.poll`. Unless `rounds`, the next round is always half an hour off."""
    monkeypatch.setattr(Watch, "POLL_SECONDS", 3600)

    @asynccontextmanager
    async def watching(seat, *, size=(80, 24), rounds=False, worker=ThreadWorker, hook=(), toasts=False):
        if not rounds:
            monkeypatch.setattr(Watcher, "seconds_to_next", lambda _: 1800.0)
        with Background(seat, list(hook), worker) as background:
            app = Watch(background)
            async with app.run_test(size=size, notifications=toasts) as pilot:
                user = User(app, pilot)
                assert await user.until(lambda: app.activity.seconds_to_round is not None)
                await user.settle()
                yield user

    return watching


@pytest.fixture
def stranger(ada, study, tmp_path):
    """Holds no key."""
    with Seat(study, home=tmp_path / "stranger") as seat:
        yield seat


@pytest.fixture
def commanded(bob, tmp_path, monkeypatch):
    """Registers a plan whose command leaves the file `ran` behind."""

    def register(**changes):
        code = commit_code(tmp_path / "code", {"train.py": TRAIN.format(ran=str(tmp_path / "ran"))})
        command = [sys.executable, "train.py", "--seed", "{seed}"]
        monkeypatch.chdir(code)
        return bob.submit("prereg", plan(command=command, **changes))

    return register


@pytest.fixture
def busy(ada, bob, eve, commanded, clock, study, tmp_path):
    """A study in mid-flight, with a cell in every state and a finding that is open."""
    commanded(
        name="rules",
        hypothesis="Local rules keep up with backpropagation.",
        axes={"rule": ["bp", "fa", "dfa", "sdil"], "network": ["cnn", "resnet", "decoder"]},
        stages=[{"name": "explore", "seeds": [1, 2]}],
        baseline="bp",
        predictions=[{"stage": "explore", "better": {"rule": "sdil"}, "than": {"rule": "fa"}}],
    )
    matrix = bob.results("rules").matrix

    def claim(rule, network, seed):
        cell = {"rule": rule, "network": network}
        signed = bob.submit("claim", {"plan": "rules", "cell": cell, "seed": seed, "device": GPU})
        return bob.ask(lambda state: state.admitted(signed.body.index))

    def run(rule, network, accuracy, seconds, status="completed", seeds=(1, 2)):
        for seed in seeds:
            held, steps = claim(rule, network, seed), range(1, 11)
            curve = {"step": [*steps], "accuracy": [accuracy * (1 - 0.6**it) for it in steps]}
            (tmp_path / "curve").write_text(json.dumps(curve | {"train_loss": [2 / it for it in steps]}))
            receipt = Receipt(
                run=held.run,
                attempt=held.attempt,
                status=status,
                metrics={"accuracy": accuracy} if accuracy else {},
                costs={"wall_seconds": seconds, "macs": 1000 * len(rule)},
                evidence=Evidence(
                    source=matrix.pins.source.digest, settings=digest(matrix.values(held.run)), device=GPU
                ),
                artifacts={"curve": Artifacts(study).put(tmp_path / "curve", mirrored=True)},
            )
            signed = bob.submit("receipt", receipt)
        return signed

    claim("bp", "cnn", 1)
    bob.release(reason="preempted")
    run("bp", "cnn", 0.91, 10)
    run("bp", "resnet", 0.94, 40)
    doubted = run("fa", "cnn", 0.72, 12)
    run("fa", "resnet", 0, 2, "nonfinite")
    run("dfa", "cnn", 0.8, 6)
    run("dfa", "resnet", 0, 1, "failed")
    run("sdil", "cnn", 0.9, 20, seeds=[1])
    eve.submit("finding", {"about": doubted.id, "severity": "major", "title": "The curve is too smooth"})
    clock.advance(minutes=3)
    claim("sdil", "resnet", 1)
    clock.advance(minutes=2)
