"""A cell takes over the last one's copy of the source and digests of data, and misses no change to either."""

import os
import shutil
from contextlib import suppress

import pytest
from cells import commit, script_job
from msgspec.structs import replace

from seatledger.engine.command import input_digest, pin_source
from seatledger.engine.command.code import working_tree
from seatledger.engine.command.code.source import check_out
from seatledger.engine.data import fingerprint
from seatledger.engine.errors import SetupError
from seatledger.engine.files import beside, inputs, spares, tree

FILES = {"train.py": "print(1)\n", "lib/deep/model.py": "width = 1\n", "untouched.py": ""}


def rewrite(file):
    """Other bytes, with the same size and the same time of writing."""
    before = file.stat()
    # Until the file system's clock has moved on.
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(b"2" * before.st_size)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def link_in_place_of_folder(root):
    (root / "lib").rename(root.parent / "moved")
    (root / "lib").symlink_to(root.parent / "moved")


def folder_in_place_of_file(root):
    (root / "train.py").unlink()
    (root / "train.py/inner").mkdir(parents=True)


def leave_things(root):
    (root / "lib/__pycache__").mkdir()
    (root / "lib/__pycache__/model.pyc").touch()
    (root / "empty").mkdir()
    (root / "stray.py").touch()
    (root / "lib").chmod(0o700)
    with suppress(AttributeError, OSError):
        os.setxattr(root / "lib", "user.model", b"trained")


def contents(root):
    paths = [it for it in tree.list_folder(root) if it.split("/")[0] != ".git"]
    attributes = getattr(os, "listxattr", lambda _: [])
    about = {it: ((root / it).lstat().st_mode, attributes(root / it)) for it in paths}
    return tree.manifest(tree.read_files(root, paths)), about


@pytest.mark.parametrize("is_spare_yet", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda root: rewrite(root / "lib/deep/model.py"),
        lambda root: (root / "train.py").chmod(0o755),
        lambda root: shutil.rmtree(root / "lib"),
        link_in_place_of_folder,
        folder_in_place_of_file,
        leave_things,
    ],
)
def test_a_copy_that_is_used_again_is_the_pinned_tree(tmp_path, change, is_spare_yet):
    source, code = pin_source(commit(tmp_path / "code", FILES), [])
    first, second, kept = tmp_path / "1" / beside.COPY, tmp_path / "2" / beside.COPY, tmp_path / "spares"
    files = check_out(code, source, first, str(kept))
    pinned, untouched = contents(first), (first / "untouched.py").stat()
    beside.move_in(first.parent, files, {".git"})
    if not is_spare_yet:
        change(first)
    beside.move_out(first.parent, str(kept))
    if is_spare_yet:
        change(*kept.glob("*.copy"))
    second.parent.mkdir()
    assert check_out(code, source, second, str(kept)) == files
    assert contents(second) == pinned
    assert (second / "untouched.py").stat().st_ctime_ns == untouched.st_ctime_ns


def test_a_spare_is_not_taken_for_other_code_or_for_older_than_what_was_built(tmp_path):
    code, kept = commit(tmp_path / "repository", FILES), str(tmp_path / "spares")
    old, root = pin_source(code, [])[0], tmp_path / beside.COPY
    check_out(code, old, root, kept)
    before = (root / "train.py").stat()
    spares.put_copy(kept, root)
    check_out(code, pin_source(commit(code, {"train.py": "print(2)\n"}), [])[0], root, kept)
    assert (root / "train.py").read_text() == "print(2)\n"
    spares.put_copy(kept, root)
    (tmp_path / beside.BESIDE).mkdir()
    check_out(code, old, root, kept)
    assert (root / "train.py").stat().st_ino == before.st_ino
    assert (root / "train.py").stat().st_mtime_ns > before.st_mtime_ns


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """A job that has one folder as its data and as its inputs, and each time that either was read."""
    data, reads = tmp_path / "data", []
    (data / "inner").mkdir(parents=True)
    (tmp_path / "elsewhere").write_text("1")
    (data / "inner/a").write_text("1")
    (data / "link").symlink_to(tmp_path / "elsewhere")
    job, names = script_job(tmp_path, ""), ["inner/a", "link"]
    pins = replace(job.pins, data={"set": fingerprint(data)}, inputs={"*": input_digest(data, names)})
    monkeypatch.setattr(inputs, "fingerprint", lambda it: reads.append(it) or fingerprint(it))
    monkeypatch.setattr(working_tree, "input_digest", lambda *it: reads.append(it) or input_digest(*it))
    places = {"data": {"set": str(data)}, "inputs_root": str(data), "spares": str(tmp_path / "spares")}
    return replace(job, pins=pins, inputs={"*": names}, **places), reads


@pytest.mark.parametrize("check", [inputs.raw_data, inputs.pinned_inputs])
@pytest.mark.parametrize(
    "change",
    [
        lambda data: rewrite(data / "inner/a"),
        lambda data: rewrite(data.parent / "elsewhere"),
        lambda data: (data / "inner/a").rename(data / "inner/b"),
        lambda data: (data.parent / "elsewhere").unlink(),
    ],
)
def test_data_is_read_once_and_a_change_is_caught(pinned, tmp_path, monkeypatch, check, change):
    job, reads = pinned
    monkeypatch.setattr(spares, "_TICK_NS", -(10**9))
    assert check(job) == check(job)
    assert len(reads) == 1
    change(tmp_path / "data")
    with pytest.raises(SetupError):
        check(job)


def test_data_that_has_only_just_changed_is_read_every_time(pinned, monkeypatch):
    job, reads = pinned
    monkeypatch.setattr(spares, "_TICK_NS", 3600 * 10**9)
    assert inputs.raw_data(job) == inputs.raw_data(job)
    assert len(reads) == 2
