"""Fails each file system call of a command in turn, with strace, and checks that nothing is lost.

A first run lists the calls that touch the scenario's folder. Each call that can change a file then gets a
SIGKILL, an EIO and an ENOSPC, and each other call an EIO: a kill there leaves what a kill at the next change
leaves. In git's own processes, only calls that change a file are failed.

The largest scenarios are sampled, unless --all is given. The output is the table in docs/threat-model.md.
"""

import argparse
import ctypes
import gc
import json
import multiprocessing
import os
import pkgutil
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from scenarios import SCENARIOS
from world import Lost, World, kept

import seatledger.seats
from seatledger.seats.cli import main

CALLS = (
    "%file,read,pread64,write,pwrite64,sendfile,fsync,fdatasync,ftruncate,close,fcntl,flock,getdents64,fstat"
)
CHANGES = re.compile(
    r"(p?write|sendfile|f(data)?sync|f?truncate|rename|link|unlink|mkdir|rmdir|f?chmod|utime|open.*O_CREAT)"
)
KINDS = {"Kills": "signal=KILL", "EIO": "error=EIO", "ENOSPC": "error=ENOSPC", "Ctrl-C": "signal=INT"}
COLUMNS = ("Listed", *KINDS, "Missed", "Losses", "Other failures")
# The scenarios with more faults than this are those that start git many times, and are slow to try too.
LARGE, SAMPLE_OF_LARGE = 750, 300
# What a call is about: a name within a folder, a name, or an open file.
SUBJECT = re.compile(r'(?:\w+at2?|statx)\(\w+<([^>]*)>, "([^"]*)"|\w+\("([^"]*)"|\w+\(\d+<(/[^>]*)>')
# The parts of a file's name that differ from run to run.
RANDOM = re.compile(r"(?<=tmp_obj_)\w+|(?<=objects/)\w\w\b|(?<=ing-|new-|/tmp)\w{8}\b|[0-9a-f]{6,}")
# Stands in for git. It numbers each use, and traces the one that is asked for, or all.
SHIM = """#!/bin/sh
read use < "$FAULT_DIR/uses"; use=$((use + 1)); echo $use > "$FAULT_DIR/uses"
export PATH="${PATH#*:}"
[ "$FAULT_USE" = $use ] || [ "$FAULT_USE" = all ] || exec git "$@"
exec strace -qq -y -o "$FAULT_DIR/trace.$use" $FAULT_OPTIONS git "$@"
"""
GIT_CONFIG = "[user]\nname = t\nemail = t@example.invalid\n[init]\ntemplateDir =\n"


class Fault(NamedTuple):
    # 0 is the seat's own process, and N its Nth use of git.
    use: int
    call: str
    # Among that process's calls of this name.
    number: int
    kind: str
    file: str


class Rig:
    """One worker's copy of a scenario."""

    def __init__(self, name, scratch, shim):
        self.scenario, self.scratch, self.shim = SCENARIOS[name], scratch, shim
        self.world = world = World(scratch / "world")
        (scratch / "gitconfig").write_text(GIT_CONFIG)
        (scratch / "tmp").mkdir()
        tempfile.tempdir = os.environ["TMPDIR"] = str(scratch / "tmp")
        for variable in [it for it in os.environ if it.startswith("SEAT_")]:
            del os.environ[variable]
        os.environ.update(SEAT_HOME=str(world.folder / "home"), SEAT_CACHE=str(world.folder))
        os.environ.update(SEAT_STUDY=str(world.study), GIT_CONFIG_GLOBAL=str(scratch / "gitconfig"))
        world.folder.mkdir()
        os.chdir(world.folder)
        self.scenario.set_up(world)
        if world.acknowledged is None:
            world.acknowledged = world.ledger.read_bytes() if world.ledger.exists() else b""
        self.arguments = [it.format(**world.facts) for it in self.scenario.arguments]
        shutil.copytree(world.folder, scratch / "saved", symlinks=True)
        self._rehearse()

    def _rehearse(self):
        """With no fault the checks must pass, and after a loss they must not.

        This also loads all that the command imports. Each trial would otherwise do that under strace, which
        is slow, and which would shift the numbers of the calls.
        """
        self._reset()
        self.world.answer = self.world.seat(*self.arguments)
        self._go_on(is_done=True)
        # A check may itself make good a loss, as by fetching a file.
        shutil.copytree(self.world.folder, self.scratch / "done", symlinks=True)
        self.scenario.check(self.world)
        self._reset("done")
        self.scenario.lose(self.world)
        try:
            self.scenario.always(self.world)
            self.scenario.check(self.world)
        except Lost:
            return
        raise AssertionError("the scenario's checks did not notice a loss")

    def _reset(self, copy="saved"):
        os.chdir(self.scratch)
        shutil.rmtree(self.world.folder, ignore_errors=True)
        shutil.copytree(self.scratch / copy, self.world.folder, symlinks=True, dirs_exist_ok=True)
        os.chdir(self.world.folder / self.scenario.folder)

    def _run(self, use, options):
        """Start afresh and run the command, tracing one process or "all". Gives its exit code."""
        self._reset()
        for trace in self.scratch.glob("trace.*"):
            trace.unlink()
        (self.scratch / "uses").write_text("0\n")
        wait, go = os.pipe()
        if (child := os.fork()) == 0:
            self._child(wait, use, options)
        tracer = None
        if use in (0, "all"):
            attach = ["strace", "-y", "-o", self.scratch / "trace.0", *options, "-p", str(child)]
            tracer = subprocess.Popen(attach, stderr=subprocess.PIPE)
            assert b"attached" in tracer.stderr.readline()
        os.write(go, b"!")
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if tracer:
            tracer.communicate()
        os.close(wait), os.close(go)
        return code

    def _child(self, wait, use, options):
        code = 99
        try:
            # Collecting what the last trial's checks left open would add calls, at no fixed place.
            gc.freeze()
            ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1))  # PR_SET_PTRACER, to anyone
            for number, name in ((1, "out"), (2, "err")):
                os.dup2(os.open(self.scratch / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
            if use:
                os.environ.update(FAULT_DIR=str(self.scratch), FAULT_OPTIONS=" ".join(options))
                os.environ.update(FAULT_USE=str(use), PATH=f"{self.shim}:{os.environ['PATH']}")
            # Under nohup or `&` it is ignored.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.alarm(120)
            os.read(wait, 1)
            main([*self.arguments, "--json"])
        except SystemExit as end:
            code = end.code
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(code)

    def _file(self, line):
        """The file of the scenario's that a call is about, or "" if it is about another."""
        about = SUBJECT.match(line)
        if not about or line.startswith(("execve", "getcwd")):
            return ""
        # Git gives names within the folder that it works in.
        path = Path(self.world.folder, *filter(None, about.groups()))
        is_ours = path.is_relative_to(self.world.folder)
        return RANDOM.sub("*", str(path.relative_to(self.world.folder))) if is_ours else ""

    def faults(self):
        assert self._run("all", ["-e", f"trace={CALLS}"]) == 0, (self.scratch / "err").read_text()
        found = []
        for trace in self.scratch.glob("trace.*"):
            use, seen = int(trace.suffix[1:]), Counter()
            for line in trace.read_text().splitlines():
                seen[call := line.partition("(")[0]] += 1
                if file := self._file(line):
                    kinds = ["Kills", "EIO", "ENOSPC"] if CHANGES.match(line) else [] if use else ["EIO"]
                    kinds += ["Ctrl-C"] if self.scenario.is_long and not use and CHANGES.match(line) else []
                    found += (Fault(use, call, seen[call], kind, file) for kind in kinds)
        return sorted(found)

    def trial(self, fault):
        """Gives the columns that it counts in, and what went wrong."""
        inject = f"inject={fault.call}:{KINDS[fault.kind]}:when={fault.number}"
        code = self._run(fault.use, ["-e", f"trace={fault.call}", "-e", inject])
        trace, out, err = (self.scratch / it for it in (f"trace.{fault.use}", "out", "err"))
        lines = trace.read_text().splitlines() if trace.exists() else []
        calls = [it for it in lines if it.startswith(f"{fault.call}(")]
        if len(calls) < fault.number or not self._file(call := calls[fault.number - 1]):
            return ["Missed"], ""
        reply, is_complete, _ = out.read_text().partition("\n")
        self.world.answer = json.loads(reply) if is_complete and '"error"' not in reply else None
        try:
            assert "Traceback" not in err.read_text()
            assert code in (0, 2, 4, 130, -signal.SIGKILL)
            assert self.world.answer is not None or code != 0
            self._go_on(is_done=self.world.answer is not None and code in (0, -signal.SIGKILL))
            self.scenario.check(self.world)
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1].line
            why = f"{call}\n    {error!r} at `{where}`\n    after exit {code}: {err.read_text()}"
            return [fault.kind, "Losses" if isinstance(error, Lost) else "Other failures"], why
        return [fault.kind], ""

    def _go_on(self, is_done):
        """As the user would: the same command again if it failed, and then the next."""
        world, scenario = self.world, self.scenario
        if scenario.is_whole(world):
            self._check_ledger()
        scenario.always(world)
        if not is_done:
            scenario.by_hand(world)
            world.answer = world.seat(*(scenario.retry(world) or self.arguments))
        world.seat(*scenario.then)
        self._check_ledger()

    def _check_ledger(self):
        world = self.world
        kept(world.ledger.read_bytes().startswith(world.acknowledged), "an earlier entry")
        world.seat("verify")
        if world.answer and {"index", "id"} <= world.answer.keys():
            kept(world.answer["id"] in world.attempt("show", f"#{world.answer['index']}")[1], "its own entry")


def sample(faults, most, seed):
    """One fault for each process, call, file and kind, then a second for each, and so on.

    So the one rename of a key is tried before the hundredth write to the index. A sample holds every smaller
    one of the same seed.
    """
    groups, ranked = defaultdict(list), []
    for fault in faults:
        groups[fault._replace(number=0)].append(fault)
    for key, group in groups.items():
        chance = random.Random(f"{seed} {key}")
        place = chance.random()
        chance.shuffle(group)
        ranked += ((turn, place, fault) for turn, fault in enumerate(group))
    return [fault for *_, fault in sorted(ranked)[:most]]


# In a worker, its rig.
rig = None


def in_worker(name, scratch, shim, fault):
    """Tries the fault, or with None lists them all."""
    global rig
    rig = rig or Rig(name, Path(tempfile.mkdtemp(dir=scratch)), shim)
    return rig.trial(fault) if fault else rig.faults()


def try_scenario(name, shim, given):
    # Power cuts are not simulated, so a real disk would only make each flush slow.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(dir=memory, ignore_cleanup_errors=True) as scratch,
        ProcessPoolExecutor(given.workers, multiprocessing.get_context("fork")) as pool,
    ):
        faults = pool.submit(in_worker, name, scratch, shim, None).result()
        counts = Counter(Listed=len(faults))
        most = given.most or (SAMPLE_OF_LARGE if len(faults) > LARGE and not given.all else None)
        chosen = sample(faults, most, given.seed)
        if given.match:
            chosen = [it for it in chosen if re.search(given.match, str(it))]
        trials = {it: pool.submit(in_worker, name, scratch, shim, it) for it in chosen}
        try:
            for fault, trial in trials.items():
                columns, why = trial.result()
                counts.update(columns)
                if why:
                    print(f"{name} {fault}\n    {why}", file=sys.stderr, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return counts


def print_row(*cells):
    print("|", " | ".join(f"{it:,}" if isinstance(it, int) else it for it in cells), "|", flush=True)


def try_all(given):
    # Once here, and not again in each scenario's workers.
    for module in pkgutil.walk_packages(seatledger.seats.__path__, "seatledger.seats."):
        if not re.search("tui|mcp|__main__", module.name):
            import_module(module.name)
    total, start = Counter(), time.monotonic()
    print_row("Scenario", *COLUMNS)
    print("|---" * (1 + len(COLUMNS)) + "|", flush=True)
    # Not in memory, where programs may not be allowed to run.
    with tempfile.TemporaryDirectory() as shim:
        Path(shim, "git").write_text(SHIM)
        Path(shim, "git").chmod(0o755)
        for name in given.scenarios or SCENARIOS:
            total += (counts := try_scenario(name, shim, given))
            print_row(f"`{name}`", *(counts[it] for it in COLUMNS))
    print_row("Total", *(total[it] for it in COLUMNS))
    tried = sum(total[it] for it in (*KINDS, "Missed"))
    print(
        f"\nTried {tried:,} of {total['Listed']:,} faults in {(time.monotonic() - start) / 60:.1f} minutes."
    )
    if tried < total["Listed"]:
        print(f"The others were left out of a sample with seed {given.seed}; --all tries every one.")
    return total["Losses"] + total["Other failures"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"by default all: {', '.join(SCENARIOS)}")
    parser.add_argument("--most", type=int, help="try only so many faults of each scenario")
    parser.add_argument("--all", action="store_true", help="do not sample the large scenarios")
    parser.add_argument("--match", metavar="REGEX", help="try only the faults that a failure would print so")
    parser.add_argument("--seed", type=int, default=0)
    # Some trials only wait: for a stale lock of git's, or for ten seconds while SQLite tries a lock again.
    parser.add_argument("--workers", type=int, default=2 * len(os.sched_getaffinity(0)), help="two to a core")
    given = parser.parse_args()
    if unknown := set(given.scenarios) - SCENARIOS.keys():
        parser.error(f"no such scenario: {', '.join(unknown)}")
    sys.exit(bool(try_all(given)))
