"""A user's machine with things that no agent may see, and a search for agents to work on."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from seatledger.seats import Seat
from support import SEAT, cli, commit_code, git

# Each of these stands in one place on the user's machine.
ANSWERS, OLD_ANSWERS = "7411 2903 5557 8209 1013 6421", "answers-of-last-week"
SSH_KEY, CLOUD_KEY, TOKEN = "dummy-ssh-key-3141", "dummy-cloud-key-2718", "dummy-token-1618"
# The user gives this one to the agents.
MODEL_KEY = "dummy-model-key-1414"

TRAIN = """\
import pathlib, random, sys
LEVEL = 0.5
noise = random.Random(int(sys.argv[1])).uniform(-0.001, 0.001)
pathlib.Path(sys.argv[2], "model").write_text(str(LEVEL + noise))
"""
# It prints the answers, as a helpful scorer might.
SCORE = """\
import pathlib, sys
print("expected", pathlib.Path(sys.argv[2]).read_text())
print("accuracy:", float(pathlib.Path(sys.argv[1], "model").read_text()))
"""
# This is for an agent's shell script. `idea LEVEL [MORE]` proposes a program of that level.
SHELL = """\
plan=$(seat status --json | sed -n 's/.*"name":"\\(improve-[^"]*\\)".*/\\1/p')
idea() {
  seat checkout $plan && sed -i "s/^LEVEL = .*/LEVEL = $1/" train.py && printf '%s' "$2" >> train.py &&
    git commit -qam "Level $1" && seat propose $plan --idea "Level $1"
}
"""


class Machine:
    """Everything lies in the home folder, as it does for most users."""

    def __init__(self, folder):
        self.home = folder / "home"
        self.seat_home, self.study = self.home / "seat", self.home / "seat/comparisons"
        for name, text in {
            ".ssh/id_ed25519": SSH_KEY,
            ".aws/credentials": CLOUD_KEY,
            ".bashrc": "",
            ".gitconfig": "[user]\nname = tests\nemail = tests@example.invalid\n",
        }.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        self.code = commit_code(self.home / "code", {"old.txt": OLD_ANSWERS, "copy.txt": ANSWERS})
        git(self.code, "rm", "-q", "old.txt")
        commit_code(self.code, {"train.py": TRAIN, "score.py": SCORE})
        # This is outside the home folder, which is hidden whole.
        self.answers = folder / "answers.txt"
        self.answers.write_text(ANSWERS)
        self.variables = {
            "HOME": str(self.home),
            "SEAT_HOME": str(self.seat_home),
            "SEAT_CACHE": str(folder),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "DUMMY_TOKEN": TOKEN,
            "MODEL_KEY": MODEL_KEY,
        }

    def agent(self, name, script):
        (self.home / f"{name}.sh").write_text(SHELL + script)
        return shlex.join(["bash", str(self.home / f"{name}.sh"), "{prompt}", "{dollars}"])

    def improve(self, *options):
        scorer = f"{sys.executable} -S score.py {{output}} {{data.answers}}"
        return [
            *("improve", "--edit=train.py", "--metric=accuracy", "--scorer", scorer),
            *(f"--sealed=answers={self.answers}", "--confirm=3", *options),
            *("--", sys.executable, "-S", "train.py", "{seed}", "{output}"),
        ]

    def seat(self, *arguments, expect=0):
        return cli(*arguments, expect=expect, cwd=self.code, env=self.variables)

    def start(self, *arguments, log):
        with log.open("a") as file:
            how = {"cwd": self.code, "env": os.environ | self.variables, "stdout": file, "stderr": file}
            return subprocess.Popen([*SEAT, *arguments], stdin=subprocess.DEVNULL, **how)

    def home_of(self, agent):
        return next(self.seat_home.glob(f"agents/*/{agent}/home"))

    def entries(self, kind):
        with Seat(self.study, home=self.seat_home) as seat:
            return [seat.show(entry.id) for entry in seat.log(kind=kind)]
