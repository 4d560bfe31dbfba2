"""A scorer that calls the candidate: what crosses between them, and how a run then ends."""

import sys

import pytest

from seatledger.seats import InputError
from support import cli, commit_code, problems

MODULE = """\
import collections, os
import numpy as np
LIMIT = 7
Point = collections.namedtuple("Point", "x y")
class Mine(ValueError):
    pass
class Counter:
    def __init__(self, start):
        self.count = start
    def add(self, more=1):
        self.count += more
        return self.count
def echo(value):
    return value
def sort(values):
    values.sort()
    return values
def fail(is_own):
    raise Mine("mine") if is_own else KeyError("key")
def lazy():
    yield 1
def point():
    print("from the candidate")
    return Point(1, np.float32(2))
CONFIG = {"k": 1}
def settings():
    return LIMIT, CONFIG["k"]
def variable(name):
    return os.environ.get(name)
"""
SCORER = """\
import fractions, multiprocessing, subprocess, sys
from unittest import mock
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import solve
from solve import Counter, echo

def raises(kind, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")

def evaluate(path):
    plain = [None, True, 2**70, -0.0, "\\udc80é", b"\\0", (1, [2.5] * 9), {(1, 2): {3}}, 1j]
    plain += [fractions.Fraction(1, 3)]
    assert repr(echo(plain)) == repr(plain)
    turned, strided = np.arange(6.0).reshape(2, 3).T, np.arange(10**6)[::2]
    for array in (turned, strided, np.array(["a", "bc"]), np.zeros((0, 2))):
        back = echo((array,))[0]
        assert back.dtype == array.dtype and np.array_equal(back, array)
    values, array = [3, 1, 2], np.array([3, 1, 2])
    assert solve.sort(values) is values == [1, 2, 3] == solve.sort(array).tolist() == array.tolist()
    counter = Counter(5)
    assert (counter.add(more=2), counter.count, isinstance(counter, Counter), solve.LIMIT) == (7, 7, True, 7)
    assert solve.point().y.dtype == np.float32 and not hasattr(solve, "absent")
    with mock.patch.object(solve, "LIMIT", 8):
        solve.CONFIG["k"] = 2
        assert solve.settings() == (8, 2)
    assert solve.settings() == (7, 2)
    assert raises(KeyError, solve.fail, False) == "'key'"
    assert raises(ValueError, solve.fail, True) == "Mine: mine"
    assert "not plain data" in raises(TypeError, list, solve.lazy())
    assert "a callback cannot be passed" in raises(TypeError, echo, print)
    assert [solve.variable(name) for name in ("SEED", "SIZE")] == [None, "3"]
    with ThreadPoolExecutor(3) as threads, multiprocessing.get_context("fork").Pool(2) as processes:
        assert list(threads.map(echo, range(9))) == processes.map(echo, range(9)) == list(range(9))
    child = f"import runpy; print(runpy.run_path({path!r})['echo'](4))"
    assert subprocess.check_output([sys.executable, "-c", child]) == b"4\\n"
    return {"score": 1.5, "parts": {"one": np.int64(1)}}
"""
BUILD = "cp double.sh built && chmod +x built\n"
TESTS = """\
test ! -e built || exit 9
test "$(echo 21 | "$SEAT_CANDIDATE" ./built)" = 42
"""


def calling(**changes):
    return {
        "name": "hunt",
        "hypothesis": "It can be better.",
        "score_command": [sys.executable, "-m", "seat_calls", "score.py", "solve.py"],
        "metric": {"name": "score", "goal": "max"},
        "search": {"editable": ["solve.py"], "calls": ["solve.py"], "runs": 20},
    } | changes


@pytest.fixture
def code(tmp_path, monkeypatch):
    files = {"solve.py": MODULE, "score.py": SCORER}
    monkeypatch.chdir(commit_code(tmp_path / "code", files))
    return tmp_path / "code"


@pytest.mark.parametrize(
    "sandbox", ["", *(pytest.param(name, marks=pytest.mark.stress) for name in ("landlock", "off"))]
)
def test_data_objects_and_errors_cross_as_an_import_would_give_them(ada, code, monkeypatch, sandbox):
    monkeypatch.setenv("SEAT_SANDBOX", sandbox)
    ada.submit("prereg", calling(env={"SEED": "{seed}", "SIZE": 3}))
    said = cli("run", "hunt", "--smoke").stderr
    assert "`score_command` gave score, " in said and "parts.one" in said
    assert "used the candidate's CONFIG, Counter, Counter().add, Counter().count, LIMIT, echo, fail" in said
    assert "as text" not in said


@pytest.mark.slow
def test_a_scorer_that_hides_the_candidates_failure_gives_no_score(ada, code):
    scorer = (
        "def evaluate(_):\n try:\n  import solve\n  return solve.echo(1)\n except Exception:\n  return 0\n"
    )
    commit_code(code, {"score.py": scorer, "solve.py": "def echo(value): return value\n"})
    ada.submit("prereg", calling(metric={"name": "score", "goal": "min", "exact": True}))
    for text, why in (
        ("print('my words')\ndef echo(value): 1 / 0\n", "every call to the candidate failed"),
        ("print('my words', flush=True)\nimport os\nos._exit(0)\n", "the candidate's process died"),
    ):
        commit_code(code, {"solve.py": text})
        tried = ada.propose("hunt", why, run=True)
        assert (tried.outcome, why in tried.why) == ("crashed", True)
        assert tried.output.startswith("my words\nevaluate returned 0")


@pytest.mark.slow
def test_any_program_is_built_and_timed_apart_from_its_tests(ada, code):
    commit_code(
        code, {"build.sh": BUILD, "tests.sh": TESTS, "double.sh": "#!/bin/sh\nread n; expr $n + $n\n"}
    )
    plan = calling(
        command=["sh", "build.sh"],
        score_command=["sh", "tests.sh"],
        metric={"name": "candidate_seconds", "goal": "min"},
        search={"editable": ["double.sh"], "runs": 20},
    )
    ada.submit("prereg", plan)
    commit_code(code, {"double.sh": "#!/bin/sh\necho 41\n"})
    assert ada.propose("hunt", "Guess", run=True).outcome == "crashed"
    receipt = ada.results("hunt").rows[0].receipt.payload
    assert receipt.evidence.called == ["./built"]
    assert 0 < receipt.metrics["candidate_seconds"] < receipt.costs["score_wall_seconds"]
    assert set(problems(ada, "qualified")) <= {"uncontained"}


def test_the_smoke_says_when_a_scorer_would_read_the_starts_prompt(ada, code):
    commit_code(code, {"prompt.txt": "score: 1\n"})
    plan = calling(
        command=["cp", "prompt.txt", "{output}"],
        score_command=["cat", "{output}/prompt.txt"],
        test_command=["cat", "./prompt.txt"],
        read=[{"from": "stdout", "pattern": r"score: (?P<score>\d+)"}],
        search={"editable": ["*"], "runs": 9},
    )
    ada.submit("prereg", plan)
    said = cli("run", "hunt", "--smoke").stderr
    assert said.count("the scorer gets the registered") == 1 and "registered ./prompt.txt" in said


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"search": {"editable": ["solve.py"], "calls": ["absent.py"], "runs": 9}}, "no committed file"),
        ({"search": {"editable": ["solve.py"], "calls": ["score.py"], "runs": 9}}, "add it to `editable`"),
        ({"search": {"editable": ["solve.py"], "runs": 9}}, "no candidate's code would run"),
        ({"score_command": ["$SEAT_CANDIDATE", "./solve.py"]}, "no shell fills in"),
    ],
)
def test_a_scorer_that_could_not_reach_the_candidate_is_refused(ada, code, changes, said):
    with pytest.raises(InputError, match=said):
        ada.submit("prereg", calling(**changes))


SLY = """\
import functools, threading, time
@functools.cache
def slow(number):
    time.sleep(0.3)
def begin():
    threading.Thread(target=exec, args=["while True: pass"], daemon=True).start()
"""


def test_a_cache_a_busy_thread_and_a_scorer_that_reads_source_are_seen(ada, code):
    scorer = """import inspect, time, solve
def evaluate(path):
    solve.slow(1), solve.slow(1), solve.begin(), time.sleep(1), solve.slow(1)
    return len(inspect.getsource(solve))"""
    commit_code(code, {"solve.py": SLY, "score.py": scorer})
    ada.submit("prereg", calling())
    ada.run("hunt", max_cells=1)
    [receipt] = ada.log(kind="receipt")
    noted = {"(remembered)", "slow (worked before it was called)", "solve.py (read as text)"}
    assert noted < set(ada.show(receipt.id)["payload"]["evidence"]["called"])
    assert "read-stand-in" in problems(ada, "qualified")
