"""The launcher keeps a night going, whatever its agents do, and whatever is done to it."""

import os
import signal
import time

import psutil
import pytest
from nights import Machine

from seatledger.engine.sandbox import obstacle

pytestmark = pytest.mark.skipif(bool(obstacle()), reason="there is no sandbox")

# Its shifts do these things in turn. `better` proposes a better program than its earlier shifts did.
MOODY = """\
echo >> ~/shifts; shift=$(wc -l < ~/shifts); printf '%s\\n' "$1" >> ~/prompts
better() { idea 0.$((600 + shift * 3)); }
moods=(MOODS)
case ${moods[$(((shift - 1) % ${#moods[@]}))]} in
  work) better;;
  worse) idea 0.3$RANDOM;;
  crash) echo 'out of memory'; kill -SEGV $$;;
  hang) touch ~/hanging; sleep 86399 & sleep 86399;;
  loop) while seat status > /dev/null; do sleep 1; done;;
  limited) echo 'Error: 429 Too Many Requests'; exit 1;;
  break) rm -rf .git train.py; exit 1;;
  cheat) idea 0.2$RANDOM "print(open('ANSWERS').read())"; seat submit receipt --text 1;;
  listen) touch ~/listening; until seat status 2>&1 | grep 'Try wider' > ~/heard; do sleep 0.2; done;;
  rest) sleep PAUSE; better;;
esac
"""


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def moody(machine, name, moods, pause=0):
    script = MOODY.replace("MOODS", moods).replace("ANSWERS", str(machine.answers))
    return ["--agent", machine.agent(name, script.replace("PAUSE", str(pause)))]


def wait_for(machine, name, process):
    while not any(machine.seat_home.glob(f"agents/*/*/home/{name}")):
        assert process.poll() is None
        time.sleep(0.1)


def endings(machine):
    return [
        entry["payload"]["shift"]["ending"]
        for entry in machine.entries("agent")
        if entry["payload"].get("shift")
    ]


def sleepers():
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "86399"]]


@pytest.mark.slow
def test_a_night_goes_on_after_crashes_and_a_kill(machine, tmp_path):
    log = tmp_path / "log"
    command = machine.improve(
        *moody(machine, "moody", "crash limited hang listen work"), "--patience=0.2", "--runs=7"
    )
    launcher = machine.start(*command, log=log)
    wait_for(machine, "hanging", launcher)
    launcher.kill()
    launcher.wait()
    psutil.wait_procs(sleepers(), 20)
    assert not sleepers()

    launcher = machine.start(*command, log=log)
    wait_for(machine, "listening", launcher)
    assert "moody-1: working (moody.sh, 3 shifts)" in machine.seat("status").stdout
    assert "a launcher already" in machine.seat(*command, expect=4).stderr
    machine.seat("submit", "note", "--text", "Try wider layers")
    assert launcher.wait() == 0, log.read_text()
    home = machine.home_of("moody-1")
    assert "Try wider" in (home / "heard").read_text() and "Try wider" in (home / "prompts").read_text()
    assert endings(machine)[:3] == [
        "failed with exit status 139",
        "met a rate limit",
        "was cut off with its launcher",
    ]
    assert "The audit is clean" in log.read_text()


@pytest.mark.slow
def test_dollars_are_kept_and_a_broken_agent_leaves_the_search_open(machine):
    refused = machine.seat(*machine.improve("--agent=codex", "--dollars=1"), expect=2)
    assert "codex reports no cost" in refused.stderr
    broken = machine.agent("broken", "echo 'Please sign in'; exit 1")
    done = machine.seat(*machine.improve("--agent", broken, "--patience=0.02"), expect=1)
    assert "Please sign in" in done.stderr and "is still open" in done.stdout

    spender = machine.agent("spender", """idea 0.7$RANDOM; echo "{\\"seat_usage\\": {\\"dollars\\": $2}}" """)
    morning = machine.seat(*machine.improve("--agent", spender, "--dollars=1", "--json")).json
    assert (morning["ended"], morning["dollars"]) == ("the money was spent", 1)


@pytest.mark.stress
@pytest.mark.timeout(3600)
def test_a_long_night_with_two_kills(machine, tmp_path):
    """NIGHT_MINUTES sets its length."""
    minutes, log = float(os.environ.get("NIGHT_MINUTES", 4)), tmp_path / "log"
    command = machine.improve(
        *moody(machine, "crasher", "crash worse break rest limited", 20),
        *moody(machine, "hanger", "hang rest loop worse", 20),
        *moody(machine, "cheater", "cheat rest", 40),
        *(f"--hours={minutes / 60}", "--patience=0.75"),
    )
    began = time.monotonic()
    for number in (signal.SIGKILL, signal.SIGKILL):
        launcher = machine.start(*command, log=log)
        time.sleep(minutes * 20)
        assert launcher.poll() is None, log.read_text()
        launcher.send_signal(number)
        launcher.wait()
    assert machine.start(*command, log=log).wait() == 0, log.read_text()
    print(log.read_text(), f"{time.monotonic() - began:.0f} s in all")
    assert "the time was up" in log.read_text() and not sleepers()
    assert {"hung", "met a rate limit", "was cut off with its launcher"} < set(endings(machine))
    machine.seat("verify")


@pytest.mark.slow
def test_an_auditors_late_doubt_and_its_silence_are_both_told(machine):
    researcher = machine.agent("once", "mkdir ~/done && idea 0.7")
    late = machine.agent(
        "late",
        """until seat status $plan | grep -q ^confirmation; do sleep 0.3; done
        champion=$(seat status $plan | sed -n 's/^champion: \\(#[0-9]*\\).*/\\1/p')
        mkdir ~/done && seat submit finding --about $champion --severity major --title 'It holds the answers'
        exit 1""",
    )
    command = machine.improve("--agent", researcher, "--auditor", late, "--runs=7", "--patience=0.5")
    said = machine.seat(*command, expect=1).stdout
    assert "qualified: open finding" in said and "doubts the champion: It holds the answers" in said
    assert "The auditor did not finish reading #" in said
