import json
import os
import venv

import pytest

from seatledger.engine.host.devices import cpu
from seatledger.engine.host.environment import inspect

COMMIT = "ab" * 20


def make_environment(folder):
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    origins = {
        "Private_Lib-1.2": {"url": "https://ada:hunter2@example.org/lib", "vcs_info": {"commit_id": COMMIT}},
        "mine-0.1": {"url": "file:///home/ada/my%20code", "dir_info": {"editable": True}},
    }
    for name, origin in origins.items():
        (packages / f"{name}.dist-info").mkdir()
        (packages / f"{name}.dist-info/direct_url.json").write_text(json.dumps(origin))
    return folder / "bin"


def listing(arguments, folder, programs):
    variables = {"PATH": f"{programs}:{os.defpath}", "API_TOKEN": "hunter2"}
    return inspect(arguments, folder, variables).listing(cpu()).decode()


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return make_environment(tmp_path_factory.mktemp("environment"))


def test_the_list_is_the_scripts_own_and_the_same_wherever_it_is(programs, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('the working folder was imported')")
    listed = listing(["python3", "train.py"], tmp_path, programs)
    assert listed.splitlines()[1].startswith("python: cpython 3.")
    assert listed.splitlines()[2:] == ["mine==0.1 editable", f"private-lib==1.2 commit {COMMIT}"]
    assert listed == listing(["python", "other.py"], tmp_path, make_environment(tmp_path / "copy"))


def test_the_folder_of_an_editable_install_is_known(programs, tmp_path):
    assert "/home/ada/my code" in inspect([str(programs / "python")], tmp_path, {}).python.folders


@pytest.mark.parametrize("arguments", [["./train"], ["env", "TOKEN=hunter2", "python3", "train"]])
def test_the_interpreter_is_found_behind_a_shebang_or_a_launcher(programs, tmp_path, arguments):
    (tmp_path / "train").write_text("#!/usr/bin/env python3\nopen('ran', 'w')")
    (tmp_path / "train").chmod(0o755)
    assert listing(arguments, tmp_path, programs) == listing(["python3"], tmp_path, programs)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("arguments", [["sh", "train.sh", "python"], ["env", "-i", "./train.sh", "python"]])
def test_another_program_is_named_by_digest_and_never_run(programs, tmp_path, arguments):
    (tmp_path / "train.sh").write_text("#!/bin/sh\n: > ran")
    (tmp_path / "train.sh").chmod(0o755)
    lines = listing(arguments, tmp_path, programs).splitlines()
    assert lines[1].startswith(f"program: {arguments[0]} sha256:")
    assert lines[2].startswith("python3 on PATH: cpython")
    assert not (tmp_path / "ran").exists()
