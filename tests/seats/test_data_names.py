"""One name may mean other data in each study, and no plan gets another study's in silence."""

import json

import pytest

from scripts import script
from seatledger.engine.data import fingerprint
from seatledger.seats import InputError, Seat
from support import cli, commit_code

TRAIN = """
import json, os, pathlib
size = len(pathlib.Path(os.environ["SEAT_DATA_TEST"]).read_text())
pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": size}))
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Three data sets, each of which a run scores by its length."""
    for size in (1, 2, 3):
        (tmp_path / f"{size}.txt").write_text("x" * size)
    monkeypatch.chdir(commit_code(tmp_path / "code", {"train.py": TRAIN}))


@pytest.fixture
def second(ada, tmp_path):
    """Another study of the same user, which is not the default."""
    with Seat.init(tmp_path / "second", "ada") as seat:
        yield seat


def add(size, *options, **how):
    cli("data", "add", "test", f"../{size}.txt", "--raw", *options, **how)


def register(seat, name):
    seat.submit("prereg", script("a", name=name, data=["test"]))


def score(seat, name):
    seat.run(name)
    return seat.results(name).rows[0].score


def as_released(seat, file):
    """Store the name as Seatledger 0.2.0 did."""
    said = {"name": "test", "summary": "files", "path": str(file), "digest": fingerprint(file).digest}
    (seat.home.private_folder("data") / "test.json").write_text(json.dumps(said))


@pytest.mark.parametrize("way", ["option", "variable", "folder"])
def test_a_name_given_in_one_study_changes_nothing_in_another(ada, second, way):
    add(1)
    register(ada, "old")
    there = str(second.study.folder)
    add(
        2,
        *["--study", there] * (way == "option"),
        cwd=there if way == "folder" else None,
        env={"SEAT_STUDY": there * (way == "variable")},
    )
    register(second, "own")
    register(ada, "new")
    assert [score(ada, "old"), score(ada, "new"), score(second, "own")] == [1, 1, 2]
    listed = cli("data", "list", "--json", "--study", there).json
    assert [dataset["path"][-5:] for dataset in listed] == ["2.txt"]


@pytest.mark.parametrize("default", ["study", "second"])
@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.slow
def test_with_no_study_named_a_new_plan_asks_and_an_old_one_runs(ada, second, tmp_path, default, is_released):
    as_released(ada, tmp_path / "1.txt") if is_released else add(1)
    register(ada, "old")
    cli("use", tmp_path / default)
    add(2)
    register(second, "own")
    assert [score(ada, "old"), score(second, "own")] == [1, 2]
    with pytest.raises(InputError, match=r"2\.txt.*say which this study is to use.*--study"):
        register(ada, "new")
    add(3, "--study", ada.study.folder)
    register(ada, "new")
    register(second, "more")
    assert [score(ada, "new"), score(second, "more")] == [3, 2]


def test_a_study_with_no_plan_yet_is_asked_too(ada, second):
    add(1)
    second.use()
    add(2)
    with pytest.raises(InputError, match=r"1\.txt in this study, but was since added as .*2\.txt"):
        register(ada, "own")


def test_so_is_one_whose_name_was_given_anew_before_the_other_was_founded(ada, tmp_path):
    add(1)
    register(ada, "old")
    add(2)
    register(Seat.init(tmp_path / "second", "ada"), "own")
    with pytest.raises(InputError, match="pinned other data by that name"):
        register(ada, "new")


def test_a_name_that_a_release_stored_serves_every_study_and_may_be_edited_in_place(ada, second, tmp_path):
    as_released(ada, tmp_path / "1.txt")
    for seat in (ada, second):
        register(seat, "own")
        assert score(seat, "own") == 1
    (tmp_path / "1.txt").write_text("four")
    register(ada, "new")
    assert score(ada, "new") == 4


def test_a_user_with_one_study_is_never_asked(ada, tmp_path):
    add(1)
    register(ada, "first")
    add(2)
    register(ada, "second")
    as_released(ada, tmp_path / "3.txt")
    register(ada, "third")
    assert [score(ada, name) for name in ("first", "second", "third")] == [1, 2, 3]


def test_data_can_be_named_before_its_study_is_founded(study):
    add(2, env={"SEAT_STUDY": str(study)})
    register(seat := Seat.init(study, "ada"), "own")
    assert score(seat, "own") == 2
