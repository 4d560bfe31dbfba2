"""A repository to search in, and a race played in memory with made-up scores."""

import itertools

from seatledger.charter.entries.rules import LATEST
from seatledger.charter.search.judges import Declared
from seatledger.charter.search.race import Race
from seatledger.charter.search.records import Answers, RaceRecord
from support import git

# Its score is LEVEL, its setting and a little noise. Tests break the machine with the file $CONTROL/outage.
TRAIN = """\
import os, pathlib, random, sys
seed, bonus, output = int(sys.argv[1]), float(sys.argv[2]), pathlib.Path(sys.argv[3])
if pathlib.Path(os.environ.get("CONTROL", ""), "outage").exists():
    sys.exit("the machine is down")
LEVEL = 0.5
SIZE = 10
(output / "model").write_text(f"{LEVEL + bonus + random.Random(seed).uniform(-0.001, 0.001)} {SIZE}")
"""
SCORE = """\
import json, os, pathlib, sys
score, size = pathlib.Path(sys.argv[1], "model").read_text().split()
score = float(score) * float(pathlib.Path(sys.argv[2]).read_text())
pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": score, "parameters": int(size)}))
"""


def search(**changes):
    own = {"editable": ["train.py", "model/**"], "runs": 40, "confirm": 3, "at_most": {"parameters": 100}}
    return {
        "name": "hunt",
        "hypothesis": "It can be better.",
        "command": ["python3", "-S", "train.py", "{seed}", "{bonus}", "{output}"],
        "score_command": ["python3", "-S", "score.py", "{output}", "{data.validation}"],
        "test_command": ["python3", "-S", "score.py", "{output}", "{data.test}"],
        "data": ["validation", "test"],
        "sealed": ["validation", "test"],
        "settings": {"bonus": 0.0},
        "metric": {"name": "accuracy", "goal": "max"},
        "search": own | changes.pop("search", {}),
    } | changes


def edit(code, level=0.5, more="", **files):
    """Commit a `train.py` of this level, with more lines at its end."""
    (code / "train.py").write_text(TRAIN.replace("LEVEL = 0.5", f"LEVEL = {level}") + more)
    for name, text in files.items():
        (code / f"{name}.py").write_text(text)
    git(code, "add", "-A")
    git(code, "commit", "-qm", "Try something", "--allow-empty")


class Played:
    """Each call stands for one entry."""

    def __init__(self, budget=300, rules=LATEST, **declared):
        self._rules, self._declared = rules.race, Declared(**declared)
        self.record, self.candidates, self._budget = RaceRecord("hunt"), {}, budget
        self._entries, self._seeds = itertools.count(1), itertools.count()
        self.do("open", "ada")

    def do(self, what, *arguments):
        entry = next(self._entries)
        load, draw = self.candidates.get, lambda _: next(self._seeds)
        race = Race(self._rules, self.record, self._budget, entry, load, draw, self._declared)
        getattr(race, what)(*arguments)
        self.record = race.record
        self.candidates |= race.changed
        return entry

    def propose(self, seat="ada", parent=None):
        return self.do("propose", seat, self.record.champion if parent is None else parent)

    def wanted(self):
        return [it.candidate for it in self.record.draws]

    def run(self, index, *merits):
        """None is a crash, and a list has a score for each item."""
        for merit in merits:
            seed = next(it.seed for it in self.record.draws if it.candidate == index)
            self.do("begin", index, seed)
            if merit is None:
                self.do("fail", index, seed, "crashed", "")
            elif isinstance(merit, list):
                self.do("score", index, seed, sum(merit) / len(merit), Answers("", [1] * len(merit), merit))
            else:
                self.do("score", index, seed, merit)
        return self.candidates[index].outcome
