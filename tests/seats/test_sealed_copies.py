"""Sealed data is known by its content: no copy of it reaches training or the mirror, on any seat."""

import shutil
import sys

import pytest
from cells import PREAMBLE, commit, git, isolate
from msgspec.structs import replace

from scripts import script
from seatledger.seats import InputError, Seat
from support import cli

ROWS = "id,label\n1,hunter2\n2,dog\n"
CLASSES = "cat\ndog\nand many other animals\n"
# It reports each file that it can read, and what git will tell it.
TRAIN = f"""{PREAMBLE}
seen = {{}}
for prefix, root in (("", "."), ("train:", os.environ.get("SEAT_DATA_TRAIN", "absent"))):
    for file in Path(root).rglob("*"):
        if file.is_file() and not file.relative_to(root).parts[0].startswith(".git") and file.suffix != ".py":
            seen[prefix + str(file.relative_to(root))] = len(file.read_bytes())
questions = dict(describe="describe --dirty", code="show HEAD:train.py", diff="diff --exit-code")
for name, asked in questions.items():
    seen["git:" + name] = subprocess.run(["git", *asked.split()], capture_output=True).returncode
objects = subprocess.run(["git", "cat-file", "--batch-all-objects", "--batch"], capture_output=True).stdout
(output / "weights").touch()
report(accuracy=1, in_git=int(b"hunter" + b"2" in objects), **seen)
"""
GIT_WORKS = {"accuracy": 1, "in_git": 0, "git:describe": 0, "git:code": 0, "git:diff": 0}


@pytest.fixture
def lab(ada, tmp_path, monkeypatch):
    """Gives a function that commits files, names data that lies outside the repository, and registers."""
    isolate(monkeypatch, "sandbox")

    def register(files, *, inputs=(), **data):
        monkeypatch.chdir(root := commit(tmp_path / "code", {"train.py": TRAIN, **files}))
        git(root, "tag", "--annotate", "--message", "First", "v1")
        for name, content in data.items():
            for inner, text in ({"": content} if isinstance(content, str) else content).items():
                (tmp_path / name / inner).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name / inner).write_bytes(text.encode())
            ada.data.add(name, tmp_path / name, raw=True)
        command = [sys.executable, "-S", "train.py"]
        fields = {"data": list(data), "sealed": ["test"], "inputs": list(inputs)}
        fields["stages"] = [{"name": "only", "seeds": [1], "test": True}]
        ada.submit("prereg", script("a", command=command, test_command=[*command, "{data.test}"], **fields))
        return root

    return register


def seen_by(seat):
    """The files that training could read, and those that the test step could."""
    seat.run("own")
    receipt = seat.results("own").rows[0].receipt.payload
    assert GIT_WORKS.items() <= receipt.metrics.items()
    assert seat.audit().verdict == "clean"
    return sorted(receipt.metrics.keys() - GIT_WORKS.keys()), sorted(receipt.test.keys() - GIT_WORKS.keys())


def published(study):
    return b"".join(file.read_bytes() for file in study.glob("source/*"))


def test_on_a_seat_whose_data_came_from_the_store(ada, lab, study, tmp_path):
    (tmp_path / "store").mkdir()
    ada.submit("charter", replace(ada.charter(), store=str(tmp_path / "store")))
    lab({"test.csv": ROWS, "old/renamed.txt": ROWS, "empty": "", "notes": "other"}, test=ROWS)
    ada.send_files()
    shutil.copytree(ada.home.folder / "keys", tmp_path / "home/keys")
    assert (
        "sees its copies: old/renamed.txt, test.csv"
        in cli("run", "own", "--study", study, home=tmp_path / "home").stderr
    )
    assert seen_by(ada) == (["empty", "notes"], ["empty", "notes", "old/renamed.txt", "test.csv"])


def test_of_a_folder_the_telling_files_and_whole_copies_are_hidden_and_innocent_ones_are_not(ada, lab):
    test = {"rows": ROWS, "labels/1": "1", "labels/2": "0", "classes": CLASSES, "keep": ""}
    innocent = {"version": "1", "classes": CLASSES, "marker": "", "other/labels/1": "1"}
    copies = {f"data/{name}": text for name, text in test.items() if text} | {"example": ROWS}
    lab(innocent | copies, test=test, train={"classes": CLASSES, "labels/1": "0", "labels/2": "1"})
    assert seen_by(ada)[0] == sorted([*innocent, "train:classes", "train:labels/1", "train:labels/2"])


@pytest.mark.parametrize("others", [1, 130])
@pytest.mark.parametrize("test", [ROWS, {"rows": ROWS, "label": "1"}], ids=["file", "folder"])
def test_a_whole_copy_within_unsealed_data(ada, lab, test, others):
    copy = {"test": ROWS} if test == ROWS else {f"test/{name}": text for name, text in test.items()}
    own = {f"{number}.txt": "1" for number in range(others)}
    lab({}, test=test, train=own | copy)
    assert seen_by(ada)[0] == sorted(f"train:{name}" for name in own)


def test_a_smokes_test_command_sees_no_copy(ada, lab):
    check = "import os; assert not os.path.exists('test.csv')\n"
    lab({"test.csv": ROWS, "train.py": check + TRAIN}, test=ROWS, train="other")
    assert ada.smoke("own").failures == []


def test_among_inputs_and_in_an_earlier_commit(ada, lab, tmp_path):
    commit(tmp_path / "code", {"test.csv": ROWS + "3,a row that was dropped later\n"})
    (tmp_path / "code/test.csv").unlink()
    lab({".gitignore": "made", "made/tokens": "other", "made/rows": ROWS}, inputs=["made"], test=ROWS)
    assert seen_by(ada) == (["made/tokens"], ["made/rows", "made/tokens"])


@pytest.mark.parametrize("form", ["plain", "converted", "lfs"])
def test_published_source_lacks_it_and_is_made_whole_for_a_replay(
    ada, lab, study, tmp_path, monkeypatch, form
):
    if form == "lfs":
        if not shutil.which("git-lfs"):
            pytest.skip("needs Git LFS")
        git(tmp_path, "lfs", "install", "--skip-repo")
    attributes = {"plain": "", "converted": "* text=auto", "lfs": "*.csv filter=lfs -text"}[form]
    rows = ROWS.replace("\n", "\r\n") if form == "converted" else ROWS
    root = lab({".gitattributes": attributes, "test.csv": rows}, test=rows)
    assert seen_by(ada) == ([], ["test.csv"])
    assert "published without its files that are sealed data" in cli("mirror", "--with-source").stderr
    assert (b"hunter2" in published(study), b"SEAT_DATA_TRAIN" in published(study)) == (False, True)

    shutil.rmtree(root)
    monkeypatch.chdir(tmp_path)
    outsider, receipt = Seat(study, home=tmp_path / "outsider"), ada.results("own").rows[0].receipt
    with pytest.raises(InputError, match=r"leaves out files that are sealed data.*seat data add test PATH"):
        outsider.replay(receipt.index, record=False, confirm=lambda _: True)
    outsider.data.add("test", tmp_path / "test", raw=True)
    replayed = outsider.replay(receipt.index, record=False, confirm=lambda _: True)
    assert (replayed.agrees, replayed.other_code) == (True, False)
    assert ("test.csv" in replayed.replay.metrics, replayed.replay.test["test.csv"]) == (False, len(ROWS))


def test_what_one_plan_seals_is_taken_out_of_the_source_that_another_published(
    ada, lab, study, tmp_path, monkeypatch
):
    monkeypatch.chdir(commit(tmp_path / "code", {"test.csv": ROWS}))
    ada.submit("prereg", script("a", name="earlier"))
    ada.mirror(with_source=True)
    assert b"hunter2" in published(study)
    lab({}, test=ROWS)
    assert "remains in the history" in cli("mirror", "--with-source").stderr
    assert (b"hunter2" in published(study), len(list(study.glob("source/*")))) == (False, 2)
    assert "sealed" not in cli("mirror", "--with-source").stderr


def test_a_seat_that_lacks_the_sealed_data_cannot_publish_it(ada, lab, study, tmp_path):
    lab({"test.csv": ROWS}, test=ROWS)
    commit(tmp_path / "code", {"notes": "later"})
    ada.submit("prereg", script("a", name="later"))
    (tmp_path / "test").unlink()
    assert "was not published: plan own seals 'test'" in cli("mirror", "--with-source").stderr
    assert (b"hunter2" in published(study), len(list(study.glob("source/*")))) == (False, 1)
