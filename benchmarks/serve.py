"""`seat serve` and TensorBoard on the same curves, in Chromium.

    python benchmarks/serve.py [--runs 1000] [--points 500]

It times each from the start of its command until every run's curve is drawn, and then how long a running
script's new point takes to show in `seat serve`.
"""

import argparse
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from browsing import browser, serving
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from seatledger.seats import Seat
from support import SEAT, commit_code

SEEDS, REPEATS = 10, 3
# It logs the time at which it wrote each line.
TRAIN = """\
import json, time
for step in range(60):
    print(json.dumps({"step": step, "loss": time.time() % 1000}), flush=True)
    time.sleep(0.37)
"""
IS_DRAWN = "document.querySelector('#plot img')?.naturalWidth > 0"


def write(seat, logs, runs, points):
    draw, receipts = random.Random(0), []
    for number in range(runs):
        width, seed = divmod(number, SEEDS)
        losses = [2 / (1 + step * (width + 1) / 999) + draw.gauss(0, 0.03) for step in range(points)]
        (folder := logs / f"width{width}-seed{seed}").mkdir(parents=True)
        with (folder / "events.out.tfevents.1").open("wb") as file:
            for step, loss in enumerate(losses):
                summary = Summary(value=[Summary.Value(tag="loss", simple_value=loss)])
                RecordWriter(file).write(
                    Event(step=step, wall_time=step, summary=summary).SerializeToString()
                )
        receipts.append({"plan": "wide", "cell": {"width": width}, "seed": seed, "metrics": str(folder)})
    plan = {"name": "wide", "hypothesis": "Width helps.", "metric": {"name": "loss", "goal": "min"}}
    plan |= {
        "axes": {"width": [*range(-(-runs // SEEDS))]},
        "stages": [{"name": "all", "seeds": [*range(SEEDS)]}],
    }
    seat.submit("prereg", plan)
    for receipt in receipts:
        seat.submit("receipt", receipt)


def ours(page, view):
    began = time.monotonic()
    with serving("wide") as server:
        page.goto(server.address + view)
        page.wait_for_function(f"() => {IS_DRAWN}")
        return time.monotonic() - began


def tensorboard(page, logs, runs):
    """It is given until its server answers with every run's points, and is spared the drawing."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    began, command = time.monotonic(), [sys.executable, "-m", "tensorboard.main", f"--logdir={logs}"]
    address = f"http://127.0.0.1:{port}/data/plugin/timeseries/timeSeries"
    asked = {"requests": json.dumps([{"plugin": "scalars", "tag": "loss"}])}
    with subprocess.Popen(
        [*command, "--host=127.0.0.1", f"--port={port}"], stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                time.sleep(0.1)
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)):
                        continue
                known = page.request.get(f"http://127.0.0.1:{port}/data/plugin/scalars/tags", timeout=0)
                if known.ok and len(known.json()) == runs:
                    assert (
                        len(page.request.get(address, params=asked, timeout=0).json()[0]["runToSeries"])
                        == runs
                    )
                    return time.monotonic() - began
            raise SystemExit("TensorBoard ended early")
        finally:
            server.terminate()


def delays(page, seat, folder):
    os.chdir(commit_code(folder / "code", {"train.py": TRAIN}))
    plan = {"name": "live", "hypothesis": "It shows.", "metric": {"name": "loss", "goal": "min"}}
    plan |= {"command": [sys.executable, "train.py"], "read": [{"from": "stdout"}], "axes": {"only": [1]}}
    seat.submit("prereg", plan | {"stages": [{"name": "one", "seeds": [1]}]})
    with (
        serving("live") as server,
        subprocess.Popen([*SEAT, "run", "live"], stdout=subprocess.DEVNULL) as runner,
    ):
        page.goto(server.address)
        page.wait_for_function(f"() => {IS_DRAWN}")
        # The point after the last that is shown was written 0.37 s later, and has been waiting since.
        while runner.poll() is None and "running" in (cells := page.locator("td").all_inner_texts()):
            yield (time.time() - float(cells[-2].replace(",", "")) - 0.37 + 500) % 1000 - 500
            time.sleep(0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--points", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, browser() as chromium:
        folder, page = Path(scratch), chromium.new_page()
        os.environ |= {"SEAT_HOME": str(folder / "home"), "SEAT_STUDY": str(folder / "study")}
        with Seat.init(folder / "study", "ada") as seat:
            write(seat, folder / "logs", options.runs, options.points)
            for name, trial in {
                "seat serve, a band for each cell": lambda: ours(page, ""),
                "seat serve, a line for each run": lambda: ours(page, "?group=(each run)"),
                "TensorBoard, until it has sent the points": lambda: tensorboard(
                    page, folder / "logs", options.runs
                ),
            }.items():
                print(f"{name}: {statistics.median(trial() for _ in range(REPEATS)):.1f} s", flush=True)
            print(f"a new point shows within {max(delays(page, seat, folder)):.1f} s")


if __name__ == "__main__":
    main()
