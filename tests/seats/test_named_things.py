"""A folder, a hub model or another working tree that a command reaches is as it was, or the audit says so."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time

import pytest
from cells import ISOLATIONS, PREAMBLE, commit, git, isolate

from scripts import script
from seatledger.engine.command.observing import folder_digest
from seatledger.seats import Seat
from support import ROOT, cli

# It runs the Python in its first argument, with `folder` as the last path among the others.
TRAIN = f"""{PREAMBLE}
model, folder, score = os.environ["MODEL"], Path(sys.argv[-1].rpartition("=")[2]), 1
exec(sys.argv[1])
(output / "weights").touch()
report(accuracy=score)
"""
PYTHON = [sys.executable, "-S"]
OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture(autouse=True)
def code(tmp_path, monkeypatch):
    monkeypatch.chdir(
        commit(tmp_path / "code", {"train.py": TRAIN, "model.py": "width = 1", ".gitignore": "saved"})
    )
    return tmp_path / "code"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    (tmp_path / "model/model.safetensors").write_bytes(bytes(4096))
    return tmp_path / "model"


def plan(act, *arguments, env=None, **changes):
    command = [*PYTHON, "train.py", act, *map(str, arguments)]
    return script(*"abc", command=command, env={"MODEL": "{model}", **(env or {})}, **changes)


def overwrite(file):
    """One byte changes, and neither the size nor the time of writing does."""
    status = file.stat()
    with file.open("r+b") as content:
        content.seek(status.st_size // 3)
        content.write(b"\1")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def said(seat, check="differing-dependencies"):
    return " ".join(problem.message for problem in seat.audit().problems if problem.check == check)


@pytest.mark.parametrize("road", ["argument", "env", "link"])
def test_a_folder_that_is_overwritten_between_cells_is_named(ada, code, folder, study, road):
    (code / "linked").symlink_to(folder if road == "link" else "nothing")
    commit(code, {})
    fields = {
        "argument": plan("", f"--model_args=pretrained={folder},dtype=float32"),
        "env": plan("", env={"MODEL_PATH": str(folder)}),
        "link": plan(""),
    }
    ada.submit("prereg", fields[road])
    ada.run("own", only={"model": ["a", "b"]})
    assert said(ada) == ""
    overwrite(folder / "model.safetensors")
    ada.run("own")
    assert f"in folder {'linked' if road == 'link' else folder} (1 run of c)" in said(ada)
    assert ada.audit().verdict == "qualified"
    ledger = (study / "ledger/000000.jsonl").read_text()
    assert ("model.safetensors" in ledger, str(folder) in ledger) == (False, road != "link")


@pytest.mark.parametrize("during", "ab")
@pytest.mark.slow
def test_so_is_one_that_is_overwritten_while_a_cell_runs(ada, folder, during):
    ada.submit("prereg", plan(f"if model == {during!r}: (folder / 'config.json').write_text('[]')", folder))
    for model in "abc":
        ada.run("own", only={"model": model})
    assert f"in folder {folder} (" in said(ada)


def test_a_log_that_every_run_adds_to_is_no_difference_and_an_input_that_changes_is(ada, tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("one")
    ada.submit("prereg", plan("folder.open('a').write(model)", prompts, tmp_path / "all.log"))
    ada.run("own", only={"model": ["a", "b"]})
    assert said(ada) == ""
    prompts.write_text("two")
    ada.run("own")
    assert said(ada).endswith(f"from the rest in file {prompts} (1 run of c)")


@pytest.mark.slow
def test_weights_are_compared_though_runs_write_their_results_beside_them(ada, folder):
    ada.submit("prereg", plan("(folder / model).touch()", folder))
    ada.run("own", only={"model": ["a", "b"]})
    assert said(ada) == ""
    overwrite(folder / "model.safetensors")
    ada.run("own")
    assert said(ada).endswith(f"from the rest in the weights in folder {folder} (1 run of c)")
    assert f"folder {folder} (a cache or an output, so not compared)" in said(ada, "unpinned-files")


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    "act",
    [
        "(folder / model).write_text(model)",
        "(folder / 'config.json').open('a').write(model)",
        "(folder / 'model.safetensors').write_text(model * 2000)",
        "if model == 'b': (folder / 'downloaded').write_text('more')",
        "(folder / 'best').mkdir(exist_ok=True); (folder / 'best/model.pt').write_text(model * 2000)",
    ],
    ids=["logs", "one log", "saved over", "fetched once", "made by a run"],
)
@pytest.mark.slow
def test_a_folder_that_runs_write_to_raises_no_flag(ada, folder, act, jobs):
    tested = {"stages": [{"name": "only", "seeds": [1], "test": True}]}
    tested["test_command"] = [*PYTHON, "train.py", "", str(folder / "best"), str(folder)]
    ada.submit("prereg", plan(act, folder, **tested))
    assert ada.run("own", jobs=jobs).remaining == 0
    assert (said(ada), ada.audit().verdict) == ("", "clean")


def test_nor_do_caches_and_broad_folders_that_other_programs_write_to(ada, folder, tmp_path):
    (tmp_path / "hub").mkdir()
    arguments = ["/tmp", tmp_path, "/", "x" * 5000, "--cache-dir", folder]
    ada.submit("prereg", plan("", *arguments, env={"HF_HOME": str(tmp_path / "hub")}))
    for number in range(3):
        for place in (tmp_path, folder, tmp_path / "hub"):
            (place / f"other-{number}").write_text("more")
        ada.run("own", max_cells=1)
    assert ada.audit().verdict == "clean"


def test_nor_does_another_machines_copy_of_the_model_unless_it_differs(ada, folder, study, tmp_path):
    ada.submit("prereg", plan("", folder))
    ada.run("own", only={"model": "a"})
    shutil.copytree(folder.rename(tmp_path / "moved"), folder, copy_function=shutil.copyfile)
    (folder / ".cache").mkdir()
    (folder / ".cache/when it was downloaded").write_text("today")
    for name in ("second", "third"):
        shutil.copytree(ada.home.folder / "keys", tmp_path / name / "keys")
    Seat(study, "ada", home=tmp_path / "second").run("own", only={"model": "b"})
    assert said(ada) == ""
    overwrite(folder / "model.safetensors")
    Seat(study, "ada", home=tmp_path / "third").run("own")
    assert f"folder {folder} (1 run of c)" in said(ada)


def test_a_large_file_is_read_only_when_it_has_changed(folder, tmp_path, monkeypatch):
    def digest():
        return folder_digest.content_digest(folder, folder_digest.list_files(folder), str(tmp_path / "notes"))

    (folder / "large").write_bytes(bytes(20 << 20))
    # A file that has only just changed is not remembered.
    time.sleep(2.1)
    read, sha256 = [], folder_digest.sha256
    monkeypatch.setattr(folder_digest, "sha256", lambda file: read.append(file.name) or sha256(file))
    first = digest()
    assert (digest(), len(read)) == (first, 3)
    (folder / "config.json").write_text("[]")
    second = digest()
    assert (second != first, read.count("large")) == (True, 1)
    overwrite(folder / "large")
    assert digest() != second


def test_a_huge_folder_is_sampled(folder):
    digests = set()
    for last in (b"a", b"b"):
        with (folder / "huge").open("wb") as sparse:
            sparse.seek(1 << 40)
            sparse.write(last)
        digests.add(folder_digest.content_digest(folder, folder_digest.list_files(folder), ""))
    assert len(digests) == 2


# As huggingface_hub leaves a download in its cache.
DOWNLOAD = """
stored = Path(os.environ["HF_HOME"], "hub/models--org--tiny")
for revision, commit in json.loads(Path(os.environ["HF_HOME"], "online").read_text()).items():
    (stored / "snapshots" / commit).mkdir(parents=True, exist_ok=True)
    (stored / "refs").mkdir(exist_ok=True)
    (stored / "refs" / revision).write_text(commit)
"""


@pytest.fixture
def online(tmp_path, monkeypatch):
    """Gives a function that sets what the hub has, for a cache that starts empty."""
    (tmp_path / "hf").mkdir()
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    return lambda **revisions: (tmp_path / "hf/online").write_text(json.dumps(revisions))


@pytest.mark.parametrize("word", ["--model_args=pretrained=org/tiny,dtype=float32", "hf/org/tiny"])
def test_a_hub_models_commit_is_recorded_from_its_first_download(ada, online, word):
    online(main=OLD)
    ada.submit("prereg", plan(DOWNLOAD, word))
    for model in "ab":
        ada.run("own", only={"model": model})
    assert OLD in ada.results("own").rows[0].receipt.payload.evidence.dependencies.values()
    assert said(ada) == ""
    online(main=NEW)
    ada.run("own")
    assert said(ada).endswith(f"org/tiny from the hub (commit {OLD[:12]} or {NEW[:12]}; 1 run of c)")


def test_revisions_that_a_plan_compares_on_purpose_raise_no_flag(ada, online):
    online(main=OLD, a=OLD, b=NEW, c="c" * 40)
    ada.submit("prereg", plan(DOWNLOAD, "pretrained=org/tiny,revision={model}"))
    ada.run("own")
    assert (ada.audit().verdict, "org/tiny@b from the hub" in said(ada, "unpinned-files")) == ("clean", True)


@pytest.fixture
def other(code, tmp_path):
    """Another working tree of the repository, in which the code has been edited."""
    git(code, "worktree", "add", tmp_path / "other")
    (tmp_path / "other/model.py").write_text("width = 22")
    return tmp_path / "other"


@pytest.mark.parametrize("isolation", ISOLATIONS)
@pytest.mark.parametrize("road", ["written in the script", "PYTHONPATH", "none"])
def test_an_import_from_another_working_tree(ada, code, other, monkeypatch, isolation, road):
    isolate(monkeypatch, isolation)
    first = repr(str(other)) if road == "written in the script" else "*sys.path[1:]"
    commit(code, {"uses.py": f"import sys; sys.path[:0] = [{first}]; from model import width"})
    if road == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(other), prepend=os.pathsep)
    ada.submit("prereg", plan("import uses; score = uses.width"))
    ada.run("own")
    escapes = isolation == "copy" and road == "written in the script"
    scores = {row.score for row in ada.results("own").rows}
    assert (scores, ada.audit().verdict) == (({22}, "qualified") if escapes else ({1}, "clean"))


def test_a_script_that_the_plan_names_in_another_working_tree_runs_as_it_is(ada, other):
    act = "from model import width as score"
    ada.submit("prereg", plan(act) | {"command": [*PYTHON, "-B", str(other / "train.py"), act]})
    ada.run("own", only={"model": ["a", "b"]})
    (other / "model.py").write_text("width = 333")
    ada.run("own")
    assert [row.score for row in ada.results("own").rows] == [22, 22, 333]
    assert f"code beside {other}/train.py (1 run of c)" in said(ada)


def test_a_folder_that_the_plan_names_there_is_lent_without_the_code(ada, code, other, monkeypatch):
    isolate(monkeypatch, "sandbox")
    (other / "saved").mkdir()
    (other / "saved/weights").write_text("40")
    act = "sys.path[:0] = [str(folder.parent)]; from model import width\n"
    act += "score = width + int((folder / 'weights').read_text())"
    ada.submit("prereg", plan(act, other / "saved"))
    assert "other working trees too" in cli("run", "own").stderr
    assert ({row.score for row in ada.results("own").rows}, ada.audit().verdict) == ({41}, "clean")


@pytest.mark.slow
def test_a_stage_that_the_last_release_began_is_finished_clean_in_the_eyes_of_both(
    code, folder, online, study, tmp_path
):
    archive = subprocess.run(["git", "-C", ROOT, "archive", "d20b6f8"], capture_output=True)
    if archive.returncode:
        pytest.skip("this clone lacks the last release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "release/seatledger", filter="data")
    released = {"PYTHONPATH": str(tmp_path / "release")}
    (code / "linked").symlink_to(folder)
    commit(code, {})
    (tmp_path / "logs").mkdir()
    online(main=OLD)
    # Commands get the same PYTHONPATH under both, since its code would count as a dependency.
    fields = plan(
        DOWNLOAD + "(folder / model).touch()", "org/tiny", folder, tmp_path / "logs", env={"PYTHONPATH": ""}
    )
    cli("init", study, "--as", "ada", env=released)
    assert cli("charter", "--json").json["rules"] == 2
    cli("submit", "prereg", "-", stdin=json.dumps(fields), env=released)
    cli("run", "own", "--max-cells", 1, env=released)
    cli("run", "own", env={"MKL_NUM_THREADS": "3"})
    assert [cli("audit", "--json", env=env).json["verdict"] for env in ({}, released)] == ["clean", "clean"]
    assert "org/tiny from the hub" in said(Seat(study), "unpinned-files")
