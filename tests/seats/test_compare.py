"""`seat compare`, from a repository and a command line to a verdict."""

import os
import pty
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

from seatledger.seats import Seat
from support import SEAT, cli, commit_code, git

# Seeds share most of their noise between commits, as they do in training.
TRAIN = """
import random, sys
seed = int(sys.argv[1]) if sys.argv[1:] else 7
loss = {loss} + random.Random(seed).gauss(0, 0.05) + random.Random(f"{{seed}} {loss}").gauss(0, 0.002)
print(f"epoch 1: train loss 9.0, val loss 2.0")
print(f"epoch 2: train loss 0.1, val loss {{loss:.5f}}")
"""
COMMAND = ["--", sys.executable, "-S", "train.py", "{seed}"]


@pytest.fixture
def history(tmp_path, monkeypatch):
    """Commits one version of some files after another, and tags them v0, v1 and so on."""
    monkeypatch.chdir(commit_code(tmp_path / "code", {"README": ""}))

    def commit(*versions):
        for number, version in enumerate(versions):
            files = version if isinstance(version, dict) else {"train.py": TRAIN.format(loss=version)}
            git(commit_code(Path.cwd(), files), "tag", f"v{number}")

    return commit


def compare(*arguments, expect=0):
    return cli("compare", *arguments, expect=expect)


def test_a_better_commit_is_supported_once_and_tries_are_counted(history):
    history(1.0, 0.8)
    Path("train.py").write_text("uncommitted")
    asked = ["v0", "v1", "--metric", "val_loss", "--json"]
    done = compare(*asked, *COMMAND)
    found = done.json
    assert (found["verdict"], found["audit"], found["runs"]) == ("supported", "clean", 8)
    low, high = found["claims"][0]["interval"]
    assert 0.1 < low < 0.2 < high < 0.3
    assert "not compared: train.py" in done.stderr
    assert git(".", "status", "--porcelain", "--ignored") == "M train.py"
    assert "v1 leads v0" in (Path(found["study"]) / "documents/report.html").read_text()

    size = len(cli("log", "--json").json)
    assert compare(*asked, *COMMAND).json == found
    assert len(cli("log", "--json").json) == size

    other = compare("v1", "v0", "--metric", "val_loss", *COMMAND, expect=1).stdout
    assert "not supported" in other and "the evidence is against it" in other
    assert f"also compared by 1 other plan ({found['plan']})" in other


@pytest.mark.slow
def test_a_range_calls_each_step_and_leaves_out_what_does_not_run(history):
    comment = {"train.py": TRAIN.format(loss=0.7) + "# A comment\n"}
    history(1.0, 0.7, comment, {"train.py": "raise SystemExit(3)"}, 0.8)
    asked = ["v0..HEAD", "--metric", "val_loss", "--jobs", "2", "--json"]
    assert "5 commits in 20 to 120 runs" in compare(*asked, *COMMAND, expect=2).json["error"]
    found = compare(*asked, "--yes", *COMMAND).json
    assert [step["step"] for step in found["steps"]] == ["gain", "undecided", "loss"]
    assert found["claims"][0]["effect"] == pytest.approx(0.2, abs=0.01)
    assert any("is left out" in caveat for caveat in found["caveats"])
    folder = Path(found["study"], "documents/plans", found["plan"])
    assert "1 gain, 1 undecided, 1 loss" in (folder / "README.md").read_text()
    assert list(folder.rglob("steps.svg"))


@pytest.mark.slow
def test_a_fixed_seed_is_not_a_fact_unless_the_score_is_exact(history):
    history(1.0, 0.8)
    asked = ["v0", "v1", "--metric", "val_loss"]
    assert "{seed}" in compare(*asked, *COMMAND[:-1], expect=2).stderr
    assert not Seat().ask(lambda state: state.plans())
    # This one is given a seed, and ignores it.
    assert "agree exactly" in compare(*asked, *COMMAND[:-1], "7", "{seed}", expect=2).stderr
    assert compare(*asked, "--exact", "--json", *COMMAND[:-1]).json["runs"] == 4


@pytest.mark.slow
def test_doubt_is_asked_about_and_the_printed_plan_runs(history, ada):
    script = 'import sys\nprint("score", 0.9)\nopen("log.csv", "w").write(f"step,score\\n1,{sys.argv[1]}\\n")'
    history({"train.py": script})
    asked = ["--vary", "lr=0.1,0.2", "--dry-run", "--metric"]
    command = ["--", sys.executable, "-S", "train.py", "{lr}", "{seed}"]
    assert "--metric score " in compare(*asked, "scor", *command, expect=2).stderr
    said = compare(*asked, "score", *command, expect=2).stderr
    assert "--from log.csv" in said and "--pattern" in said and "0.9" not in said
    assert "--goal max" in compare(*asked, "score", "--from", "log.csv", *command, expect=2).stderr

    ours, theirs = pty.openpty()
    os.write(ours, b"1\n2\n")
    arguments = [*SEAT, "compare", *asked, "score", *command]
    text = subprocess.run(arguments, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True).stdout
    plan = tomllib.loads(text)
    assert (plan["read"], plan["metric"]["goal"]) == ([{"from": "log.csv"}], "min")
    assert not ada.ask(lambda state: state.plans())
    ada.submit("prereg", plan)
    ada.run(plan["name"], only={"lr": 0.2}, max_cells=1)
    assert [row.score for row in ada.results(plan["name"]).rows if row.receipt] == [0.2]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["v0", "v1"], "after --"),
        (["v0", "--", "true"], "two commits"),
        (["v1", "HEAD", "--", "true"], "hold the same files"),
        (["v0", "v9", "--", "true"], "'v9' names no commit"),
        (["v1..v0", "--", "true"], "did you mean v0..v1"),
        (["--vary", "lr=1,2", "--", "true"], "has no {lr}"),
        (["v0", "v1", "--", "false"], "commit=v0 does not run"),
    ],
)
def test_a_slip_is_named_and_registers_nothing(history, ada, arguments, complaint):
    history(1.0, 0.8)
    assert complaint in compare(*arguments, expect=2).stderr
    assert not ada.ask(lambda state: state.plans())


def test_a_number_in_another_unit_is_never_compared(history):
    history(*({"t.py": f"print('latency: {said}')"} for said in ("800.0 ms", "1.500 s")))
    asked = ["v0", "v1", "--metric", "latency"]
    command = ["--", sys.executable, "-S", "t.py", "{seed}"]
    assert "it is '#.### s'" in compare(*asked, *command, expect=2).stderr
    done = compare(*asked, "--pattern", r"latency: (?P<latency>\S+)", *command, expect=2)
    assert "leaves out the unit ms" in done.stderr and "leads" not in done.stdout


def test_a_crash_within_a_pipe_is_no_speed_up_and_a_program_outside_is_refused(history, tmp_path):
    history({"bench.sh": "sleep 0.1"}, {"bench.sh": "exit 3"})
    assert "does not run: exit status 3" in compare("v0", "v1", "--", "sh bench.sh | cat", expect=2).stderr
    shutil.copy("/bin/true", tmp_path / "bench")
    assert "outside the repository" in compare("v0", "v1", "--build=true", "--", "../bench", expect=2).stderr


@pytest.mark.slow
def test_a_plan_that_was_revised_to_other_code_answers_no_more(history):
    history(*({"size.py": f"print('size {size}')"} for size in (100, 150, 50)))
    asked = [
        "v0",
        "HEAD",
        "--metric=size",
        "--goal=min",
        "--exact",
        "--json",
        "--",
        sys.executable,
        "size.py",
    ]
    git(".", "checkout", "-q", "v1")
    name = compare(*asked, expect=1).json["plan"]
    git(".", "checkout", "-q", "v2")
    cli("revise", name, "--reason", "Other code")
    git(".", "checkout", "-q", "v1")
    found = compare(*asked, expect=1).json
    assert (found["plan"], [cell["mean"] for cell in found["cells"]]) == (f"{name}-2", [100, 150])


@pytest.mark.slow
def test_a_timed_run_that_was_cut_off_starts_over(history, tmp_path):
    # Its first real run leaves a file, and waits for the signal. Time is carried over only with such files.
    stall = f"[ $1 != 0 ] && mkdir {tmp_path}/stalled && touch begun && touch {tmp_path}/late && sleep 99"
    history({"b.sh": f"[ -e begun ] && exit 1\n{stall}\ntrue"})
    asked = ["compare", "--vary", "a=1,2", "--seeds=2", "--json", "--", "sh", "b.sh", "{seed}", "{a}"]
    with subprocess.Popen([*SEAT, *asked], stdout=subprocess.DEVNULL) as first:
        while not (tmp_path / "late").exists():
            assert first.poll() is None
            time.sleep(0.05)
        first.terminate()
    found = cli(*asked, expect=None).json
    assert (found["runs"], found["audit"]) == (4, "clean")
