"""Times the reading of a large log in each format, beside the bare parser on the same file.

    python benchmarks/reading.py [MEGABYTES] [FORM ...]

Each reading has a process of its own, whose peak resident memory is given.
"""

import csv
import json
import multiprocessing
import random
import re
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from seatledger.charter.entries.payloads import Device
from seatledger.charter.plans.plan import Items, Metric, Pins, Read
from seatledger.engine.command.output.metrics import read_numbers
from seatledger.engine.command.output.origins import Origins
from seatledger.engine.command.output.written import RunFiles, Written
from seatledger.engine.job import CommandJob

PATTERN = r"step (?P<step>\d+): loss (?P<loss>\S+) acc (?P<acc>\S+)"
draw = random.Random(0).random


class Form(NamedTuple):
    file: str
    header: str
    line: Callable[[int], str]
    # What the plan says besides the file: fields of its `read`, or of its `items` if they have an id.
    fields: dict[str, Any]
    take: str = "last"


def wide(at: int) -> str:
    return f"{at // 1000},{at},{draw()},{draw():.4f},{draw() / 1000:.3e}\n"


FORMS = {
    "csv": Form("log.csv", "epoch,step,loss,acc,lr\n", wide, {}),
    "csv-best": Form("log.csv", "epoch,step,loss,acc,lr\n", wide, {}, "best"),
    "csv-narrow": Form("log.csv", "step,loss\n", lambda at: f"{at},{draw():.6f}\n", {}),
    "csv-ranks": Form(
        "log.csv",
        "step,rank,loss,acc\n",
        lambda at: f"{at // 2},{at % 2},{draw()},{draw()}\n",
        {"combine": "mean"},
    ),
    "jsonl": Form(
        "log.jsonl", "", lambda at: f'{{"step": {at}, "loss": {draw()}, "acc": {draw():.4f}}}\n', {}
    ),
    "text": Form(
        "log.txt",
        "",
        lambda at: f"step {at}: loss {draw():.4f} acc {draw():.4f} took {draw() * 99:.2f}ms\n",
        {"pattern": PATTERN},
    ),
    "items": Form(
        "log.jsonl",
        "",
        lambda at: f'{{"id": "q{at}", "loss": {at % 2}, "tokens": {at % 97}, "reply": "forty-two"}}\n',
        {"id": "id"},
    ),
}


def read(name: str, folder: Path) -> tuple[float, float]:
    form = FORMS[name]
    fields, is_items = {"from": form.file, **form.fields}, "id" in form.fields
    job = CommandJob(
        stage="benchmark",
        seed=0,
        values={},
        metric=msgspec.convert({"name": "loss", "goal": "min", "take": form.take}, Metric),
        pins=Pins(),
        devices=(Device(kind="cpu", model="", host=""),),
        threads=1,
        folder=str(folder),
        read=[] if is_items else [msgspec.convert(fields, Read)],
        items=msgspec.convert(fields, Items) if is_items else None,
    )
    files = RunFiles(
        Written(folder / "output", folder, folder / "none", folder / "none"), {}, Origins([0]), folder
    )
    began = time.perf_counter()
    read_numbers(job, files, cut_off=False)
    seconds = time.perf_counter() - began
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[1]) / 1024 if peak else float("nan")


def parse(file: Path) -> float:
    """The standard library's parser, with nothing done to what it gives."""
    began = time.perf_counter()
    with file.open() as lines:
        parsers = {".csv": csv.reader(lines), ".jsonl": map(json.loads, lines)}
        deque(parsers.get(file.suffix, map(re.compile(PATTERN).search, lines)), maxlen=0)
    return time.perf_counter() - began


def main() -> None:
    size = int(sys.argv[1] if sys.argv[1:] else 200) * 10**6
    print(f"{'form':12}{'rows':>12}{'seconds':>9}{'× parser':>10}{'MB':>6}")
    for name in sys.argv[2:] or FORMS:
        with tempfile.TemporaryDirectory() as scratch:
            form, rows = FORMS[name], 0
            with (file := Path(scratch, form.file)).open("w") as log:
                written = log.write(form.header)
                while written < size:
                    written += log.write("".join(map(form.line, range(rows, rows := rows + 10_000))))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, megabytes = process.submit(read, name, Path(scratch)).result()
            print(
                f"{name:12}{rows:>12,}{seconds:>9.1f}{seconds / parse(file):>10.1f}{megabytes:>6.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
