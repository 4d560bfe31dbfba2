"""The screen of `seat watch`, as a real process on a pseudo-terminal.

    python benchmarks/tui.py build      a ledger of 100,000 entries, indexed and rendered; needed once
    python benchmarks/tui.py paint      from the start of the process to the head and plans on the screen
    python benchmarks/tui.py keys       from a key to its answer: at rest, beside a writer, during a round
    python benchmarks/tui.py rounds     memory and open files of all its processes, over 1,000 rounds

Each part but `build` exits 1 if it misses its target.
"""

import argparse
import fcntl
import itertools
import math
import multiprocessing
import os
import pty
import random
import re
import select
import statistics
import struct
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from seatledger.charter.state.records import Cadence
from seatledger.seats import Seat

ESCAPES = re.compile(r"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")
UP, DOWN, RIGHT, LEFT, ENTER = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\r"
# As the kitty protocol spells it, since a lone escape byte is held back in case more follows.
ESCAPE = "\x1b[27u"
# The plan in view: 10,000 cells of two seeds. `build` leaves some runs for the writer in `keys`.
WIDE = ("wide", 100, 100, 2)
# The target: this share of the keys is answered within this time.
KEY_SHARE, KEY_SECONDS = 0.95, 0.1


def receipts(name, rules, networks, seeds):
    draw = random.Random(name)
    return [
        {
            "plan": name,
            "cell": {"rule": f"r{rule}", "network": f"n{network}"},
            "seed": seed,
            "metrics": {"accuracy": draw.random()},
            "costs": {"wall_seconds": draw.lognormvariate(3, 1)},
        }
        for rule, network, seed in itertools.product(range(rules), range(networks), range(seeds))
    ]


def fill(seat, name, rules, networks, seeds, leave=0):
    axes = {"rule": [f"r{it}" for it in range(rules)], "network": [f"n{it}" for it in range(networks)]}
    seat.submit(
        "prereg",
        {
            "name": name,
            "hypothesis": "Made up, to time the screen.",
            "axes": axes,
            "metric": {"name": "accuracy", "goal": "max"},
            "stages": [{"name": "main", "seeds": list(range(seeds))}],
        },
    )
    done = receipts(name, rules, networks, seeds)[: -leave or None]
    for start in range(0, len(done), 5000):
        seat.submit_many("receipt", done[start : start + 5000])


def found(study):
    with Seat.init(study, "ada") as seat:
        seat.admit("eve", "auditor")
    return Seat(study, "ada")


def build(options):
    with found(options.folder / "study") as seat:
        for number in range(7):
            fill(seat, f"plan{number}", 20, 50, 10)
        fill(seat, *WIDE, leave=2000)
        findings = (
            {"about": 10 + 400 * it, "severity": "minor", "title": f"Doubt {it}"} for it in range(200)
        )
        seat.submit_many("finding", findings)
        left = 100_000 - seat.status().size
        seat.submit_many("note", ({"text": f"Note {it}"} for it in range(left)))
        print(f"{seat.status().size:,} entries, {seat.audit().verdict}", flush=True)
        seat.mirror()


class Terminal:
    def __init__(self, study, size):
        self.port, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        environment = {name: it for name, it in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.started = time.perf_counter()
        self.process = psutil.Popen(
            [sys.executable, "-P", "-m", "seatledger.seats", "watch", "--study", study, "--as", "eve"],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=environment | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            start_new_session=True,
        )
        os.close(theirs)
        # Since the last key, and since whoever reads `record` last emptied it.
        self.seen, self.record = bytearray(), bytearray()

    def read(self, seconds):
        if ready := select.select([self.port], [], [], seconds)[0]:
            try:
                data = os.read(self.port, 1 << 16)
            except OSError:
                last = ESCAPES.sub("", self.record.decode(errors="replace"))[-4000:]
                sys.exit(f"{last}\nthe screen ended with {self.process.wait()}")
            self.seen += data
            self.record += data
        return bool(ready)

    def shows(self, pattern):
        return re.search(pattern, ESCAPES.sub("", self.seen.decode(errors="replace")))

    def wait_for(self, *patterns, seconds=900):
        deadline = time.monotonic() + seconds
        while not all(map(self.shows, patterns)):
            if not self.read(max(0, deadline - time.monotonic())):
                sys.exit(f"the screen did not show {patterns}")

    def idle(self, seconds):
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.read(left)

    def cpu(self):
        return sum(self.process.cpu_times()[:2])

    def press(self, key, *patterns):
        """Seconds until the screen shows the patterns, and the CPU seconds that its process spent on that."""
        self.idle(random.uniform(0.15, 0.3))
        self.seen, cpu, start = bytearray(), self.cpu(), time.perf_counter()
        os.write(self.port, key.encode())
        self.wait_for(*patterns, seconds=120)
        return time.perf_counter() - start, self.cpu() - cpu

    def family(self):
        return [self.process, *self.process.children()]


@contextmanager
def terminal(study, size):
    screen = Terminal(study, size)
    try:
        yield screen
    finally:
        if screen.process.poll() is None:
            screen.process.terminate()
        screen.process.wait()
        os.close(screen.port)


def paint(options):
    times = []
    for _ in range(options.repeats):
        with terminal(options.folder / "study", options.size) as screen:
            screen.wait_for("intact", r"head #\d{5}", "plan0", "10,000/10,000")
            times.append(time.perf_counter() - screen.started)
            cpu = screen.cpu()
            screen.wait_for("QUALIFIED|INCOMPLETE")
            verdict = time.perf_counter() - screen.started
        print(f"painted in {times[-1]:.2f} s ({cpu:.2f} s of CPU); the verdict came at {verdict:.2f} s")
    print(f"median {statistics.median(times):.2f} s; the target is 1 s")
    return statistics.median(times) < 1


def tour(screen):
    """Each step names what the key does, and text that only its answer paints."""
    press = screen.press
    yield "change tab", press("2", "of 20,000 runs─|Reading the results")
    screen.wait_for("of 20,000 runs─")
    for key, cell in ((DOWN, "r1 network=n0"), (RIGHT, "r1 network=n1"), (UP, "r0 network=n1")):
        yield "move in 10,000 cells", press(key, f"rule={cell}")
    yield "move in 10,000 cells", press(LEFT, "rule=r0 network=n0")
    yield "open a receipt", press(ENTER, r"receipt #\d+", "reported by hand")
    yield "go back", press(ESCAPE, "of 20,000 runs─")
    yield "change tab", press("3", "200 open, of")
    yield "move in findings", press(DOWN, "Doubt 198")
    yield "move in findings", press(UP, "Doubt 199")
    yield "open a form", press("f", "Sign a finding")
    yield "type in a form", press("Z", "Z")
    yield "go back", press(ESCAPE, "200 open, of")
    yield "change tab", press("4", "Devices in use")
    yield "change tab", press("5", r"of 10\d,\d+ entries")
    yield "move in the ledger", press("\x1b[F", "order local")
    yield "move in the ledger", press("\x1b[H", r"#10\d{4}  \d")
    yield "change tab", press("6", "frontier|Reading the results")
    screen.wait_for("frontier")
    yield "move in 10,000 points", press(DOWN, "◉")
    yield "move in 10,000 points", press(UP, "◉")
    yield "open the help", press("?", "Keys and signs")
    yield "go back", press(ESCAPE, "frontier")
    yield "change tab", press("1", "Plans")


def report(title, steps):
    print(f"{title}: median and worst ms, and the screen's mean CPU ms")
    for name in dict.fromkeys(name for name, _ in steps):
        times, cpu = zip(*(cost for other, cost in steps if other == name), strict=True)
        figures = (statistics.median(times), max(times), statistics.mean(cpu))
        print(f"  {name:24}", *(f"{1000 * it:6.0f}" for it in figures), f"  ({len(times)} keys)")
    times = [seconds for _, (seconds, _) in steps]
    share = sum(it <= KEY_SECONDS for it in times) / len(times)
    median, high, worst = (
        statistics.median(times),
        sorted(times)[math.ceil(KEY_SHARE * len(times)) - 1],
        max(times),
    )
    print(
        f"  all {len(times)}: median {1000 * median:.0f}, 95th percentile {1000 * high:.0f}, "
        f"worst {1000 * worst:.0f}; {share:.1%} within {1000 * KEY_SECONDS:.0f} ms",
        flush=True,
    )
    return share >= KEY_SHARE


@contextmanager
def writer(study):
    """Another process adds a receipt to the plan in view, twice a second."""

    def write():
        with Seat(study, "ada") as seat:
            done = seat.ask(lambda state: state.plan(WIDE[0]).receipts)
            for receipt in receipts(*WIDE)[done:-1]:
                seat.submit("receipt", receipt)
                time.sleep(0.5)

    process = multiprocessing.get_context("fork").Process(target=write)
    process.start()
    yield
    if not process.is_alive():
        sys.exit("the writer has run out of cells; remove the folder, and build again")
    process.terminate()
    process.join()


def keys(options):
    study = options.folder / "study"
    with terminal(study, options.size) as screen:

        def tours():
            return (step for _ in range(options.repeats) for step in tour(screen))

        screen.wait_for("QUALIFIED|INCOMPLETE")
        # Too few keys for a share of them to be judged.
        report("at first use", list(tour(screen)))
        if not re.search(rb"next in(?![\s\S]*round under way)", screen.record):
            screen.wait_for(r"next in \d")
        met = report("at rest", list(tours()))
        with writer(study):
            met &= report("beside a writer", list(tours()))
        steps, screen.record = [], bytearray(b"next in")
        for step in tours():
            if b"next in" not in screen.record:
                steps.append(step)
            elif step[0] == "change tab":
                # A new seat changes every document, so the round audits and renders all the plans again.
                with Seat(study, "ada") as seat:
                    seat.admit(f"guest{seat.status().size}", "researcher")
                os.write(screen.port, b"w")
                screen.wait_for("round under way")
                screen.record.clear()
        met &= report("during a round", steps)
    print("the target is 95% of keys within 100 ms: at rest, beside a writer and during a round")
    return met


def rounds(options):
    study = options.folder / f"rounds-{os.getpid()}" if options.small else options.folder / "study"
    if options.small:
        with found(study) as seat:
            fill(seat, "plan0", 3, 3, 2)
    samples = []
    with terminal(study, options.size) as screen, Seat(study, "ada") as seat:
        screen.wait_for("QUALIFIED|INCOMPLETE", r"next in \d")
        for tab, shown in ("2", "runs"), ("6", "frontier"), ("5", "entries"):
            screen.press(tab, shown)
        first = seat.ask(lambda state: state.view.get(Cadence).rounds)
        print("rounds   MiB: screen    all   open files   threads   processes")
        for number in range(1, options.rounds + 1):
            seat.note(f"Before round {number}")
            screen.seen.clear()
            screen.record.clear()
            os.write(screen.port, b"w")
            screen.wait_for(r"round under way[\s\S]*next in \d")
            if number % max(1, options.rounds // 10) == 0:
                # Until the audit that follows a round is done.
                screen.idle(3)
                family = screen.family()
                # Without mapped files, which the system drops and reads again as it sees fit.
                memory = [(it.rss - it.shared) / 2**20 for it in map(psutil.Process.memory_info, family)]
                files, threads = sum(it.num_fds() for it in family), sum(it.num_threads() for it in family)
                samples.append((sum(memory), files))
                print(
                    f"{number:6} {memory[0]:13.1f} {sum(memory):6.1f} {files:12} {threads:9} {len(family):11}"
                )
                sys.stdout.flush()
        signed = seat.ask(lambda state: state.view.get(Cadence).rounds) - first
    (memory, files), (last_memory, last_files) = samples[len(samples) // 5], samples[-1]
    print(
        f"{signed:,} rounds were signed; the target is within 2% and no more files than at the third sample"
    )
    return signed == options.rounds and last_memory < 1.02 * memory and last_files <= files


def main():
    parts = {it.__name__: it for it in (build, paint, keys, rounds)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "build" / "benchmark-tui")
    parser.add_argument("--size", type=int, nargs=2, default=(120, 36), metavar=("COLUMNS", "LINES"))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--small", action="store_true", help="make the rounds on a new, small study")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    os.environ["SEAT_HOME"], os.environ["SEAT_CACHE"] = str(options.folder / "home"), str(options.folder)
    sys.exit(parts[options.part](options) is False)


if __name__ == "__main__":
    main()
