import io
import tarfile

import msgspec
import pytest
from cells import commit, git

from seatledger.charter import InputError
from seatledger.charter.plans.plan import Plan
from seatledger.engine.command import (
    changed_files,
    check_placeholders,
    check_source,
    export_source,
    pin_source,
)
from seatledger.engine.command.arguments import fill
from seatledger.engine.command.code import history
from seatledger.engine.command.code.source import check_out


@pytest.fixture
def code(tmp_path):
    return commit(tmp_path / "my code", {"train.py": "print(1)\n", "lib/café.py": "", ".gitignore": "*.log"})


def test_unpinned_files_are_named_and_those_aside_are_not(code):
    commit(code / "study", {"checkpoint": ""})
    for name in ("train.py", "lib/né w.py", "plan.toml", "plan.toml.bak", "ignored.log"):
        (code / name).write_text("changed")
    with pytest.raises(InputError) as refusal:
        pin_source(code / "lib", [code / "plan.toml", code / "study"])
    named = str(refusal.value).split("committed: ")[1].split(";")[0].split(", ")
    assert sorted(named) == ["lib/né w.py (untracked)", "plan.toml.bak (untracked)", "train.py (changed)"]


def test_the_digest_covers_the_tree_less_what_is_aside(code, tmp_path):
    def pin():
        return pin_source(code / "lib", [code / "plan.toml", tmp_path / "study elsewhere"])

    (code / "plan.toml").write_text("name = 'width'")
    first, root = pin()
    assert (root, first.folder, first.aside) == (code.resolve(), "lib", ["plan.toml"])
    commit(code, {})
    assert pin()[0].digest == first.digest
    assert pin()[0].commit != first.commit
    (code / "train.py").chmod(0o755)
    commit(code, {})
    executable = pin()[0]
    commit(code, {"train.py": "print(2)\n"})
    assert len({first.digest, executable.digest, pin()[0].digest}) == 3


def test_the_files_that_differ_between_two_pinned_trees_are_named(code, tmp_path):
    old, _ = pin_source(code, [])
    export_source(code, old, tmp_path / "old.tar")
    (code / "lib/café.py").unlink()
    (code / ".gitignore").chmod(0o755)
    new, _ = pin_source(commit(code, {"train.py": "print(2)\n", "README": ""}), [])
    changed = [".gitignore", "README", "lib/café.py", "train.py"]
    assert (
        changed_files(code, old, code, new) == changed_files(code, new, tmp_path / "old.tar", old) == changed
    )
    assert changed_files(tmp_path / "old.tar", old, code, old) == []
    with pytest.raises(InputError, match="but the plan pinned"):
        changed_files(code, old, tmp_path / "old.tar", new)


def test_places_that_cannot_be_pinned(code, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    with pytest.raises(InputError, match="not a git repository"):
        pin_source(tmp_path, [])
    with pytest.raises(InputError, match="is the study"):
        pin_source(code, [code])
    git(tmp_path, "init", "empty")
    with pytest.raises(InputError, match="no commit yet"):
        pin_source(tmp_path / "empty", [])


def test_a_repository_a_bundle_and_an_export_give_the_same_tree(code, tmp_path):
    commit(code, {"secret.txt": "hunter2"})
    (code / "secret.txt").unlink()
    (code / "link").symlink_to("train.py")
    commit(code, {"plan.toml": "unpublished", ".gitattributes": "* text eol=crlf\nlib export-ignore"})
    source, _ = pin_source(code, [code / "plan.toml"])
    commit(code, {"train.py": "later"})
    git(code, "bundle", "create", tmp_path / "code.bundle", "--all")
    export_source(code, source, tmp_path / "export")
    export_source(tmp_path / "code.bundle", source, tmp_path / "again")
    exported = (tmp_path / "export").read_bytes()
    assert exported == (tmp_path / "again").read_bytes()
    assert b"hunter2" not in exported
    assert b"unpublished" not in exported
    for number, origin in enumerate([code, tmp_path / "code.bundle", tmp_path / "export"]):
        root = tmp_path / str(number)
        assert set(check_out(origin, source, root)) == {
            *(".gitattributes", ".gitignore", "lib/café.py", "link", "train.py")
        }
        assert (root / "link").read_bytes() == b"print(1)\n"
    history.lend(code, source.commit, tmp_path / "0")
    assert git(tmp_path / "0", "rev-parse", "HEAD") == source.commit


def test_submodules_are_part_of_the_source(code, tmp_path):
    git(code, "submodule", "add", commit(tmp_path / "library", {"layers.py": "width = 3"}), "vendor")
    source, _ = pin_source(commit(code, {}), [])
    check_out(code, source, tmp_path / "out")
    assert (tmp_path / "out/vendor/layers.py").read_text() == "width = 3"
    git(code, "submodule", "deinit", "vendor")
    with pytest.raises(InputError, match="submodule vendor is missing"):
        check_source(code, source)


def test_a_source_that_is_missing_or_altered_is_refused(code, tmp_path):
    source, _ = pin_source(code, [])
    export = tmp_path / "export"
    export_source(code, source, export)
    git(code, "bundle", "create", tmp_path / "bundle", "--all")
    whole = export.read_bytes()
    for content, message in [
        (whole.replace(b"print(1)", b"print(2)"), "the plan pinned"),
        (whole[: whole.index(b"print(1)") + 3], "cut short"),
        ((tmp_path / "bundle").read_bytes()[:-40], "damaged"),
        (b"", "not a usable archive"),
    ]:
        export.write_bytes(content)
        with pytest.raises(InputError, match=message):
            check_source(export, source)
    with pytest.raises(InputError, match="does not hold the pinned commit"):
        check_source(commit(tmp_path / "other", {"a": ""}), source)
    with pytest.raises(InputError, match="cannot read the source"):
        check_source(tmp_path / "nowhere", source)
    blob = git(code, "rev-parse", "HEAD:train.py")
    (code / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(InputError, match="lacks a file"):
        check_source(code, source)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("../outside/file", tarfile.REGTYPE)], "does not stay inside"),
        ([("{outside}/file", tarfile.REGTYPE)], "does not stay inside"),
        ([("out", tarfile.SYMTYPE), ("out/file", tarfile.REGTYPE)], "two entries"),
        ([("out", tarfile.SYMTYPE), ("out/link", tarfile.SYMTYPE)], "two entries"),
        ([("twice", tarfile.REGTYPE), ("twice", tarfile.REGTYPE)], "two entries"),
        ([(".Git/config", tarfile.REGTYPE)], "no commit can"),
        ([("hard", tarfile.LNKTYPE)], "not a plain file"),
        ([("pipe", tarfile.FIFOTYPE)], "not a plain file"),
    ],
)
def test_an_export_cannot_write_outside_its_checkout(code, tmp_path, members, message):
    outside = tmp_path / "outside"
    outside.mkdir()
    with tarfile.open(tmp_path / "export", "w") as archive:
        for name, kind in members:
            member = tarfile.TarInfo(name.format(outside=outside))
            member.type, member.linkname = kind, str(outside)
            archive.addfile(member, io.BytesIO())
    with pytest.raises(InputError, match=message):
        check_out(tmp_path / "export", pin_source(code, [])[0], tmp_path / "checkout")
    assert list(outside.iterdir()) == []


def plan(**changes):
    fields = {
        "name": "width",
        "hypothesis": "Wider is better.",
        "command": ["train", "{model}", "{lr}", "{seed}-{stage}"],
        "axes": {"model": ["narrow", "wide"]},
        "grid": {"lr": [0.1]},
        "metric": {"name": "accuracy", "goal": "max"},
        "stages": [{"name": "only", "seeds": [1]}],
    }
    return msgspec.convert(fields | changes, Plan)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"command": ["train", "--model={modle}"]}, "command uses {modle}.*did you mean 'model'"),
        ({"test_command": ["test", "{lr:.3f}"]}, "test_command uses {lr:.3f}"),
        (
            {"command": ["{depth}"], "overrides": [{"when": {"model": "wide"}, "settings": {"depth": 2}}]},
            "the cell model=narrow does not set",
        ),
        ({"data": ["my-text", "my_text"]}, "both be SEAT_DATA_MY_TEXT"),
    ],
)
def test_placeholders_are_checked_at_registration(changes, message):
    check_placeholders(plan())
    with pytest.raises(InputError, match=message):
        check_placeholders(plan(**changes))


def test_filling_in_leaves_other_braces_alone():
    command = ['{"a":{"lr":{lr}}}', "${{HOME}}", "{}", "{batch size}{fast}", "{text}"]
    values = {"lr": 1e-05, "batch size": 8, "fast": True, "text": "{lr}"}
    assert fill(command, values) == ['{"a":{"lr":1e-05}}', "${HOME}", "{}", "8true", "{lr}"]
