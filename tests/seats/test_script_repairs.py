"""Finding what a plan lacks, correcting its `read` with no new training, and getting at a run's files."""

import re
import sys
import tomllib

import pytest
from cells import commit

from scripts import script, started
from seatledger.seats import InputError, IntegrityError, Refused
from seatledger.seats.running import smoke
from seatledger.seats.running.listener import Listener
from support import cli

TRAIN = """
import os, pathlib, sys, time
print(*sys.argv[1:], file=open(os.environ["STARTED"], "a"))
if "needy" in sys.argv:
    open("data/train.bin")
score = len(sys.argv[1]) / 8 + int(sys.argv[2]) / 1024
pathlib.Path("logs/version_0").mkdir(parents=True, exist_ok=True)
pathlib.Path("logs/version_0/metrics.csv").write_text(f"step,loss\\n1,{-score}\\n")
for step in (1, 2):
    print(f"step {step}: val acc {score}, took {step}ms")
time.sleep(120 * ("slow" in sys.argv))
pathlib.Path(os.environ["SEAT_OUTPUT"], "model").write_text(str(score))
"""
EVALUATE = """
import os, pathlib, sys
print("test", *sys.argv[1:], file=open(os.environ["STARTED"], "a"))
score = float(pathlib.Path(os.environ["SEAT_OUTPUT"], "model").read_text()) / 2
print(f"step 1: val acc {score}, took 3ms")
print(f"2,{-score}", file=open("logs/version_0/metrics.csv", "a"))
"""
PYTHON = [sys.executable, "-S"]
PRINTED = {"from": "stdout", "pattern": "val acc (?P<accuracy>[^,]+)"}
IN_FILE = {"from": "logs/*/metrics.csv", "rename": {"loss": "accuracy"}}
STAGES = [{"name": "tune", "seeds": [1], "selects": True}, {"name": "confirm", "seeds": [2], "test": True}]


class Heard(Listener):
    def __init__(self):
        self.text = ""

    def notice(self, text):
        self.text += f"{text}\n"


@pytest.fixture
def heard(ada, tmp_path, monkeypatch):
    files = {"train.py": TRAIN, "evaluate.py": EVALUATE, ".gitignore": "data\n"}
    monkeypatch.chdir(commit(tmp_path / "code", files))
    monkeypatch.setenv("STARTED", str(tmp_path / "started"))
    ada.listener = Heard()
    return ada.listener


def own(*models, **changes):
    fields = {"command": [*PYTHON, "train.py", "{model}", "{seed}"], "read": [PRINTED]}
    return script(*models, **fields | changes)


def with_test(*models, **changes):
    return own(*models, **{"test_command": [*PYTHON, "evaluate.py"], "stages": STAGES} | changes)


def scores(seat):
    return [row.score for row in seat.results("own").rows]


def test_the_advised_read_uses_the_kept_output_and_nothing_trains_twice(ada, heard, tmp_path):
    metric = {"name": "val_acc", "goal": "max"}
    ada.submit("prereg", own("ab", read=[], metric=metric, attempts=2))
    assert ada.run("own").blocked == 1
    advised = tomllib.loads(re.search(r"\[\[read\]\].*?\n\n", heard.text, re.DOTALL)[0])
    assert 'from = "logs/version_*/metrics.csv"' in heard.text
    ada.revise("own", "a slip", document=own("ab", read=[PRINTED], metric=metric, attempts=2))
    assert ada.run("own").blocked == 1
    ada.revise("own", "as advised", document=own("ab", metric=metric, attempts=2, **advised))
    assert ada.run("own").receipts == {"completed": 1}
    assert ada.results("own").rows[0].receipt.payload.metrics == {"step": 2, "val_acc": 257 / 1024, "took": 2}
    assert started(tmp_path) == ["ab 1"]
    audit = ada.audit()
    assert (audit.verdict, "corrected-read" in [it.check for it in audit.problems]) == ("clean", True)


def test_a_test_step_with_no_metric_is_named_and_gets_a_read_of_its_own(ada, heard):
    trained = PRINTED | {"phase": "train"}
    ada.submit("prereg", with_test("ab", read=[trained], attempts=1))
    assert ada.run("own").blocked == 1
    assert "the test command gave no metric 'accuracy'" in heard.text
    [advised] = tomllib.loads(re.search(r"\[\[read\]\].*?\n\n", heard.text, re.DOTALL)[0])["read"]
    assert advised["phase"] == "test"
    read = [trained, advised | {"rename": {"val_acc": "accuracy"}}]
    ada.revise("own", "as advised", document=with_test("ab", read=read, attempts=1))
    ada.run("own")
    assert scores(ada) == [257 / 1024, 258 / 2048]


@pytest.mark.slow
def test_a_corrected_read_applies_to_every_run_and_to_the_test_step(ada, heard, tmp_path):
    ada.submit("prereg", with_test("ab", "abcd", read=[IN_FILE]))
    ada.run("own")
    wrong, before = scores(ada), started(tmp_path)
    with pytest.raises(Refused, match="reads every run's output again"):
        ada.revise("own", "it read the loss", keep=True, document=with_test("ab", "abcd"))
    ada.revise("own", "it read the loss", document=with_test("ab", "abcd"))
    assert ada.run("own").receipts == {"completed": 4}
    assert (scores(ada), started(tmp_path)) == ([-it for it in wrong], before)
    ada.report()
    assert "was read again" in (ada.study.folder / "documents/audit.md").read_text()
    assert wrong[2] == -258 / 2048
    assert ada.audit().verdict == "qualified"
    assert ada.replay(ada.results("own").rows[2].receipt.index, confirm=lambda _: True).agrees
    # A restart for any other reason trains again.
    ada.submit("prereg", with_test("ab", "abcd", reason="once more", restarts=["tune", "confirm"]))
    ada.run("own", only={"model": "ab"}, max_cells=1)
    assert started(tmp_path)[len(before) + 2 :] == ["ab 1"]


def test_a_retry_runs_a_command_again_that_gave_no_metric(ada, heard, tmp_path):
    ada.submit("prereg", own("ab", read=[], attempts=1))
    ada.run("own")
    ada.retry("own", "the machine is mended")
    ada.run("own")
    assert started(tmp_path) == ["ab 1"] * 2


def test_the_ignored_file_that_was_wanted_is_named(ada, heard, tmp_path):
    (tmp_path / "code/data").mkdir()
    for name in ("train.bin", "meta.pkl"):
        (tmp_path / "code/data" / name).touch()
    ada.submit("prereg", own("needy"))
    assert not ada.smoke("own").passed
    advised = tomllib.loads(heard.text[heard.text.index("inputs = ") :])
    assert advised == {"inputs": ["data/train.bin", "data/meta.pkl"]}
    ada.revise("own", "as advised", document=own("needy", **advised))
    assert (ada.run("own").receipts, ada.audit().verdict) == ({"completed": 1}, "clean")


@pytest.mark.slow
def test_a_smoke_tries_the_test_command_and_never_on_sealed_data(ada, heard, tmp_path, monkeypatch):
    for name in ("train.txt", "test.txt", "other.csv"):
        (tmp_path / name).write_text(name)
        ada.data.add(name[:-4], tmp_path / name, raw=True)
    fields = {"sealed": ["test"], "test_command": [*PYTHON, "evaluate.py", "{data.test}"]}
    ada.submit("prereg", with_test("ab", data=["other", "train", "test"], **fields))
    assert ada.smoke("own").passed
    assert started(tmp_path) == ["ab 0", f"test {tmp_path / 'train.txt'}"]
    assert ("`test_command` gave accuracy" in heard.text, "0.125" in heard.text) == (True, False)

    ada.submit("prereg", with_test("ab", name="alone", data=["other", "test"], **fields))
    assert cli("run", "alone", "--smoke").stdout == "smoke passed: 1 cell; not tried: `test_command`\n"
    assert (ada.smoke("alone").passed, len(started(tmp_path))) == (True, 4)
    assert "not tried: `test_command`, since no data" in heard.text
    assert "list an unsealed .txt file" in heard.text

    ada.submit("prereg", with_test("ab", name="typo", test_command=[*PYTHON, "evalute.py"]))
    assert ada.smoke("typo").failures == ["typo smoke model=ab seed=0: `test_command`: exit status 2"]

    monkeypatch.setattr(smoke, "SMOKE_SECONDS", 1.0)
    ada.submit("prereg", with_test("slow", name="long", read=[]))
    assert "no 'accuracy' was read within 1 s" in ada.smoke("long").failures[0]
    assert "training was cut off" in heard.text
    assert "(?P<val_acc>" in heard.text


def test_a_test_step_is_not_advised_to_read_what_training_wrote(ada, heard):
    ada.submit("prereg", with_test("ab", test_command=[*PYTHON, "-c", "print('hits 3')"]))
    assert not ada.smoke("own").passed
    assert ("(?P<hits>" in heard.text, "metrics.csv" in heard.text) == (True, False)


def test_get_unpacks_what_a_run_wrote_once_it_matches_its_digests(ada, heard, study, tmp_path):
    ada.submit("prereg", with_test("ab"))
    ada.run("own")
    receipt = ada.results("own").rows[1].receipt
    said = cli("get", f"#{receipt.index}", "--json", cwd=tmp_path).json
    folder = tmp_path / f"receipt-{receipt.index}"
    assert (said["folder"], said["absent"]) == (str(folder), {})
    assert float((folder / "output/model").read_text()) == receipt.payload.metrics["accuracy"]
    logs = [folder / step / "beside/logs/version_0/metrics.csv" for step in ("", "test")]
    assert [len(it.read_text().splitlines()) for it in logs] == [2, 3]
    assert (folder / "output.log").read_text().count("val acc") == 3
    with pytest.raises(InputError, match="not an empty folder"):
        ada.get(receipt.index, folder)
    with pytest.raises(InputError, match="not an admitted receipt"):
        ada.get(0, tmp_path / "charter")
    weights = study / "artifacts/local" / receipt.payload.artifacts["weights"].digest
    weights.chmod(0o644)
    weights.write_bytes(weights.read_bytes().replace(b"0.25", b"0.99"))
    with pytest.raises(IntegrityError, match=r"the weights of receipt .* has been altered"):
        ada.get(receipt.index, tmp_path / "altered")
    weights.unlink()
    assert list(ada.get(receipt.index, tmp_path / "partly").absent) == ["weights"]
