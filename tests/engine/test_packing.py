"""A large output is moved into its archive. Here "large" is a few kilobytes."""

import itertools
import os
import shutil

import pytest

from seatledger.engine.command.output import packing
from seatledger.engine.command.output.packing import Packing
from seatledger.engine.files import tree

SPARE = 16384


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run's folder, and the archive that copying its output would give."""
    monkeypatch.setattr(packing, "SPARE_BYTES", SPARE)
    (output := tmp_path / "run/output").mkdir(parents=True)
    sizes = {"big": 10 * SPARE + 1, "empty": 0, "even": 512, os.fsdecode(b"\xff" + b"long" * 40): 700}
    for name, size in (sizes | {f"shard-{it}": 5000 for it in range(9)}).items():
        (output / name).write_bytes(os.urandom(size))
    (output / "big").chmod(0o555)
    (output / "link").symlink_to("big")
    (tmp_path / "own").write_bytes(os.urandom(2 * SPARE))
    (output / "borrowed").hardlink_to(tmp_path / "own")
    tree.write_archive(tree.read_files(output, tree.list_folder(output)), tmp_path / "copied.tar")
    return tmp_path / "run", (tmp_path / "copied.tar").read_bytes()


def begin(folder, output=None):
    output = output or folder / "output"
    Packing(folder / "weights.tar").begin([(it, output / it) for it in tree.list_folder(output)])


def test_a_move_that_is_cut_off_anywhere_is_finished_with_the_same_bytes(run, tmp_path, monkeypatch):
    (folder, copied), flush = run, os.fsync
    for last in itertools.count(1):
        shutil.copytree(folder, trial := tmp_path / str(last), symlinks=True)
        begin(trial)
        calls = itertools.count(1)

        def dying(descriptor, last=last, calls=calls):
            if next(calls) == last:
                raise KeyboardInterrupt

        monkeypatch.setattr(os, "fsync", dying)
        try:
            Packing(trial / "weights.tar").finish()
            break
        except KeyboardInterrupt:
            Packing(trial / "weights.tar").finish()
            assert (trial / "weights.tar").read_bytes() == copied
    monkeypatch.setattr(os, "fsync", flush)
    assert last > 12


def test_the_users_own_files_are_left_whole(run, tmp_path):
    (folder, copied), own = run, (tmp_path / "own").read_bytes()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for where, left in ((elsewhere, 15), (folder, 2)):
        begin(where, folder / "output")
        Packing(where / "weights.tar").finish()
        assert (where / "weights.tar").read_bytes() == copied
        assert len(tree.list_folder(folder / "output")) == left
    assert (tmp_path / "own").read_bytes() == own
