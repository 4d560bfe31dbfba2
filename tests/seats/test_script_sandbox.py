"""Only pinned code runs, or the audit says otherwise: under bubblewrap and without it, through a `Seat`."""

import shutil
import sys
import venv

import pytest
from cells import ISOLATIONS, PREAMBLE, commit, git, isolate

from scripts import script
from seatledger.seats import InputError, Refused, Seat, Unavailable
from support import cli

PYTHON = [sys.executable, "-S"]
TESTED = [{"name": "only", "seeds": [1], "test": True}]
CAN = """
def can(act):
    try:
        return int(act() is not False)
    except OSError:
        return 0
"""


@pytest.fixture(params=ISOLATIONS)
def sandboxed(request, monkeypatch):
    isolate(monkeypatch, request.param)
    return request.param != "copy"


@pytest.fixture
def code(tmp_path, monkeypatch):
    def write(train, files=None):
        monkeypatch.chdir(commit(tmp_path / "code", {"train.py": PREAMBLE + CAN + train, **(files or {})}))
        return tmp_path / "code"

    return write


def register(seat, *arguments, models=("a",), **changes):
    seat.submit("prereg", script(*models, **{"command": [*PYTHON, "train.py", *arguments]} | changes))


def receipts(seat):
    assert seat.run("own").remaining == 0
    return [row.receipt.payload for row in seat.results("own").rows]


def problems(seat):
    """The note that a busy machine causes is left out."""
    return {found.check: found.level for found in seat.audit().problems if found.check != "contended-time"}


@pytest.mark.parametrize("road", ["absolute", "link", "editable"])
def test_every_road_to_the_code_leads_to_the_pinned_bytes(ada, code, sandboxed, tmp_path, road):
    files = {
        "src/model.py": "score = 1",
        "run.sh": ". ./my/tools/bin/activate; cd /; python $OLDPWD/train.py",
    }
    root = code("sys.path.append(sys.path[0] + '/src'); import model; report(accuracy=model.score)", files)
    (tmp_path / "link").symlink_to(root)
    if road == "editable":
        # Nothing tells git to ignore it.
        venv.create(root / "my/tools", symlinks=True)
        (next(root.glob("my/tools/lib/*/site-packages")) / "model.pth").write_text(str(root / "src"))
    start = {"absolute": root / "train.py", "link": tmp_path / "link/train.py"}
    register(ada, command=[*PYTHON, str(start[road])] if road in start else ["sh", "run.sh"])
    (root / "src/model.py").write_text("score = 22")
    [receipt] = receipts(ada)
    if sandboxed:
        assert (receipt.metrics, receipt.evidence.isolation) == ({"accuracy": 1}, "sandbox")
        assert ada.audit().verdict == "clean"
    else:
        assert (receipt.metrics, receipt.evidence.isolation) == ({"accuracy": 22}, "copy")
        assert problems(ada)["unpinned-code"] == "qualified"


def test_no_sandbox_means_a_private_copy_and_an_edit_that_was_undone_still_counts(
    ada, code, tmp_path, monkeypatch
):
    monkeypatch.setenv("SEAT_SANDBOX", "landlock-0")
    undo = f"for text in ('new', ''): Path({str(tmp_path / 'code/notes')!r}).write_text(text)"
    code(f"if sys.argv[1] == 'b':\n    {undo}\nreport(accuracy=1)", {"notes": ""})
    register(ada, "{model}", models="ab")
    said = cli("run", "own", "--only", "model=a").stderr
    assert "so commands run in a private copy" in said
    assert problems(ada) == {"missing-runs": "incomplete", "no-sandbox": "noted"}
    assert [it.evidence.tree_differed for it in receipts(ada)] == [False, True]
    assert ada.audit().verdict == "qualified"


def test_a_cell_cannot_reach_keys_other_runs_or_the_study(ada, code, study, monkeypatch):
    isolate(monkeypatch, "sandbox")
    home = ada.home.folder
    code(f"""
home, study = Path({str(home)!r}), Path({str(study)!r})
(output / "weights").touch()
report(
    accuracy=1,
    key=can((home / "keys/ada").read_text),
    key_through_proc=can(Path(f"/proc/{{os.getppid()}}/root{{home}}/keys/ada").read_text),
    other_runs=len(set(home.glob("studies/*/runs/*/*")) - set(output.parents)),
    other_weights=len(list(study.glob("artifacts/local/*"))),
    write_study=can(lambda: (study / "checkpoint").open("a")),
    write_home=can(lambda: (home / "default.json").open("a")),
    read_study=can((study / "checkpoint").read_text),
    write_elsewhere=can((study.parent / "elsewhere/new").touch),
    history=subprocess.run(["git", "show", "HEAD:train.py"]).returncode,
)""")
    (study.parent / "elsewhere").mkdir()
    (ada.study.own_folder / "runs/bob/other").mkdir(parents=True)
    register(ada, models="ab")
    allowed = [name for name, value in receipts(ada)[1].metrics.items() if value]
    assert allowed == ["accuracy", "read_study", "write_elsewhere"]


@pytest.mark.parametrize("files", [2, 130])
def test_a_cache_beside_the_data_harms_nothing(ada, code, sandboxed, tmp_path, files):
    (corpus := tmp_path / "corpus/inner").mkdir(parents=True)
    for number in range(files):
        (corpus / f"{number}.txt").write_text("ab")
    ada.data.add("corpus", corpus.parent, raw=True)
    code(f"""
data = Path(sys.argv[1], "inner")
size = sum(len(file.read_text()) for file in data.iterdir())
(data / "cache").write_text("tokens")
report(accuracy=size, changed={sandboxed} and can(lambda: (data / "0.txt").write_text("x")))""")
    register(ada, "{data.corpus}", models="ab", data=["corpus"])
    for receipt in receipts(ada):
        assert (receipt.metrics["accuracy"], receipt.metrics.get("changed", 0)) == (2 * files, 0)
        assert receipt.detail == "files left beside the data, and not kept: 1"
    assert (len(list(corpus.iterdir())), ada.audit().verdict) == (files, "clean")


@pytest.mark.parametrize("where", ["elsewhere/test.txt", "train/test/rows", "code/test.txt"])
def test_sealed_data_is_seen_only_by_the_test_command(ada, code, sandboxed, tmp_path, where):
    for path in (sealed := tmp_path / where, tmp_path / "train/rows"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("12345")
    code(f"""
report(
    accuracy=len(Path(sys.argv[1]).read_text()),
    by_path=can(Path({str(sealed)!r}).read_text),
    in_repository=can(Path("test.txt").read_text),
    in_copy=can(lambda: bool((output.parent / "code/test.txt").read_text())),
    in_git=int(not subprocess.run(["git", "show", "HEAD:test.txt"]).returncode),
    by_variable=int("SEAT_DATA_TEST" in os.environ),
)""")
    ada.data.add("train", tmp_path / "train", raw=True)
    ada.data.add("test", sealed, raw=True)
    fields = {"data": ["train", "test"], "sealed": ["test"], "stages": TESTED}
    test = {"test_command": [*PYTHON, "train.py", "{data.test}"]}
    with pytest.raises(InputError, match="only `test_command` may name it"):
        register(ada, "{data.test}", **fields | test)
    with pytest.raises(InputError, match="only the sealed data that it names"):
        register(ada, **fields, test_command=["true"])
    register(ada, "{data.train}/rows", **fields | test)
    if sandboxed and where == "elsewhere/test.txt":
        ada.data.add("spare", shutil.copy(sealed, tmp_path / "spare.txt"), raw=True)
        peeking = {"data": ["spare", "test"], "test_command": ["cat", "{data.test}", str(sealed)]}
        register(ada, "{data.spare}", **fields | peeking, name="peek")
        assert ada.smoke("peek").failures[0].endswith("`test_command`: exit status 1")
        ada.withdraw("peek", "it was only a smoke")
    [receipt] = receipts(ada)
    assert (receipt.test["accuracy"], receipt.test["by_variable"]) == (5, 1)
    seen = [name for name, value in receipt.metrics.items() if value and name != "accuracy"]
    if sandboxed:
        assert (seen, ada.audit().verdict) == ([], "clean")
    else:
        assert (seen[0], problems(ada)) == ("by_path", {"no-sandbox": "qualified", "no-weights": "noted"})


def test_ignored_files_are_there_only_if_they_are_pinned_as_inputs(ada, code, sandboxed):
    root = code(
        f"""
size = sum(len(file.read_text()) for file in Path("data").glob("*.bin"))
changed = {sandboxed} and can(lambda: Path("data/large.bin").write_text("x"))
report(accuracy=size, other=can(Path("secret.bin").read_text), changed=int(changed))""",
        {".gitignore": "*.bin", "data/prepare.py": ""},
    )
    for name in ("secret", *(f"data/{number}" for number in range(130))):
        (root / f"{name}.bin").write_text("a")
    (root / "data/large.bin").write_text("a" * 70)
    (root / "another.toml").write_text("name = 'x'\nhypothesis = 'y'\n[metric]")
    for pattern, message in {"data/*.npy": "names no file", "../study": "not a path within"}.items():
        with pytest.raises(InputError, match=message):
            register(ada, inputs=[pattern])
    register(ada, models="ab", inputs=["data"])
    ada.run("own", max_cells=1)
    (root / "data/0.bin").write_text("b")
    with pytest.raises(InputError, match=r"'data' in .* has changed"):
        ada.run("own")
    with pytest.raises(Refused, match="`inputs` names changed"):
        ada.revise("own", "new tokens", keep=True)
    (root / "data/0.bin").write_text("a")
    assert [it.metrics for it in receipts(ada)] == [{"accuracy": 200, "other": 0, "changed": 0}] * 2
    assert ada.audit().verdict == "clean"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_git_lfs_files_have_their_content(ada, code, sandboxed, study, tmp_path, monkeypatch):
    git(tmp_path, "lfs", "install", "--skip-repo")
    files = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text", "a.bin": "7", "deep/b.bin": "7"}
    root = code("report(accuracy=int(open('a.bin').read() + open('deep/b.bin').read()))", files)
    assert git(root, "show", "HEAD:a.bin").startswith("version https://git-lfs")
    register(ada, models="ab")
    ada.run("own", max_cells=1)
    ada.mirror(with_source=True)
    [stored] = root.glob(".git/lfs/objects/*/*/*")
    stored.chmod(0o644)
    stored.write_text("8")
    with pytest.raises(Unavailable, match="source is missing or has changed"):
        ada.run("own")
    shutil.rmtree(root)
    monkeypatch.chdir(tmp_path)
    assert [it.metrics["accuracy"] for it in receipts(Seat(study, "ada"))] == [77, 77]
    assert ada.audit().verdict == "clean"
