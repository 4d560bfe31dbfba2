"""Where bubblewrap cannot run, Landlock is the sandbox, and it is credited with only what it enforces."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from cells import PREAMBLE, commit, isolate
from searches import search

from scripts import script
from seatledger.charter.audit.landlock import left_open
from seatledger.engine import sandbox
from seatledger.engine.sandbox import Access, bubblewrap, landlock
from seatledger.seats import doctor
from support import cli

CAN = """
import json, os, socket, sys
def can(**acts):
    def works(act):
        try:
            act()
        except OSError:
            return 0
        return 1
    return {name: works(act) for name, act in acts.items()}
"""


@pytest.fixture
def forbidden(tmp_path, monkeypatch):
    """As on Ubuntu 24.04, bubblewrap is installed and may not make a namespace."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.delenv("SEAT_SANDBOX", raising=False)
    if why := sandbox.obstacle():
        pytest.skip(why)


def test_a_command_is_kept_from_keys_sealed_data_and_the_working_tree(forbidden, ada, tmp_path, monkeypatch):
    (sealed := tmp_path / "answers").write_text("sealed")
    ada.data.add("answers", sealed, raw=True)
    probe = f"""{PREAMBLE}{CAN}
(output / "weights").touch()
report(accuracy=int(Path("score").read_text()), **can(
    key=Path({str(ada.home.folder / "keys/ada")!r}).read_text,
    sealed=Path({str(sealed)!r}).read_text,
    live=Path({str(tmp_path / "code/score")!r}).read_text,
    study=Path({str(ada.study.folder / "new")!r}).touch,
    seats_variables=Path("/proc/{os.getpid()}/environ").read_bytes,
))"""
    monkeypatch.chdir(commit(tmp_path / "code", {"probe.py": probe, "score": "7"}))
    command = [sys.executable, "probe.py"]
    plan = script("a", command=command, test_command=[*command, "{data.answers}"], data=["answers"])
    stages = [{"name": "only", "seeds": [1], "test": True}]
    ada.submit("prereg", plan | {"sealed": ["answers"], "stages": stages})
    Path("score").write_text("99")
    ada.run("own")
    receipt = ada.results("own").rows[0].receipt.payload
    assert {name: value for name, value in receipt.metrics.items() if value} == {"accuracy": 7}
    assert {name for name, value in receipt.test.items() if value} == {"accuracy", "sealed"}
    [note] = [problem for problem in ada.audit().problems if problem.check == "landlock"]
    assert f"Landlock (ABI {landlock.usable_abi()})" in note.message
    assert ada.audit().verdict == "clean"


@pytest.mark.parametrize("abi", [3, 4, 6, 9])
def test_the_audit_names_just_what_a_candidate_can_do_at_each_abi(ada, hunt, tmp_path, monkeypatch, abi):
    isolate(monkeypatch, f"landlock-{abi}")
    if landlock.usable_abi() < abi:
        pytest.skip("this kernel's Landlock is older")
    (home := tmp_path / "user").mkdir()
    access = Access(is_read_only=True)
    access.has_network = False
    access.hide(home)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as service:
        monkeypatch.chdir(home)
        service.bind("service")
        service.listen()
        probe = f"""{CAN}
os.chdir({str(home)!r})
print(json.dumps(can(
    network=lambda: socket.create_connection({server.getsockname()}),
    udp=lambda: socket.socket(type=socket.SOCK_DGRAM),
    write=lambda: open({str(tmp_path / "left")!r}, "w"),
    sockets=lambda: socket.socket(socket.AF_UNIX).connect("service"),
    signal=lambda: os.kill({os.getpid()}, 0),
)))"""
        arguments = [*sandbox.isolate(access).prefix(Path("/")), sys.executable, "-S", "-c", probe]
        possible = {name for name, works in json.loads(subprocess.check_output(arguments)).items() if works}
    monkeypatch.chdir(hunt)
    ada.submit("prereg", search())
    said = left_open(ada.results("hunt").matrix, abi)
    assert possible == {name for name in ("sockets", "signal") if name in said}


def test_the_doctor_gives_apparmors_remedy_and_an_old_landlock_is_none(forbidden, tmp_path, monkeypatch):
    (restricted := tmp_path / "restricted").write_text("1\n")
    monkeypatch.setattr(doctor, "_APPARMOR", restricted)
    health, said = doctor._sandbox()
    assert (health, "under Landlock" in said, "apparmor_parser -r" in said) == ("limited", True, True)
    monkeypatch.setenv("SEAT_SANDBOX", "landlock-2")
    assert "has ABI 2 here, and needs 3" in cli("doctor").stdout
    assert sandbox.isolate(Access()).name == "copy"


def test_a_folder_of_a_supplementary_group_takes_writes_and_keeps_none(tmp_path):
    groups = set(os.getgroups()) - {os.getegid()}
    if not (os.geteuid() and groups) or bubblewrap.obstacle() or not sandbox.can_overlay([tmp_path]):
        pytest.skip("needs overlays, and an ordinary user with a supplementary group")
    variables = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path / "job"), "HF_HOME": str(tmp_path / "hub")}
    for folder in (tmp_path, tmp_path / "job", tmp_path / "hub"):
        folder.mkdir(exist_ok=True)
        os.chown(folder, -1, min(groups))
    access = Access(is_read_only=True)
    access.discard_writes("sh", variables, [])
    isolation = bubblewrap.Bubblewrap(access)
    write = ["/bin/sh", "-ec", ': > "$HOME/new"; : > "$TMPDIR/new"; : > "$HF_HOME/new"']
    subprocess.run(
        [*isolation.prefix(tmp_path), *write], env=variables | isolation.adapt(variables), check=True
    )
    assert list(tmp_path.rglob("new")) == []
