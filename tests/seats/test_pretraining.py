"""A lab pretrains under torchrun and fine-tunes three ways, across pauses and from several shells."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cells import commit, isolate, until

from seatledger.charter.results.dependencies import LANDLOCK
from support import ROOT, SEAT, cli


def shell(**variables):
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | variables


@pytest.mark.stress
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("isolation", ["sandbox", "landlock-4"])
def test_it_is_clean(ada, tmp_path, monkeypatch, isolation):
    isolate(monkeypatch, isolation)
    code = shutil.copytree(ROOT / "benchmarks/lab", tmp_path / "code", ignore=shutil.ignore_patterns("__*"))
    monkeypatch.chdir(commit(code, {}))
    for seed, name in enumerate(("text", "held-out")):
        words = random.Random(seed).choices(["the", "lab", "trains", "a", "model", "twice"], k=4000)
        (tmp_path / name).write_text(" ".join(words))
        cli("data", "add", name, tmp_path / name, "--raw")

    # The first pause comes before the stage has any result.
    cli("submit", "prereg", "pretrain.toml", env=shell())
    with subprocess.Popen([*SEAT, "run", "pretrain"], env=os.environ | shell(CARGO_HOME="/cargo")) as running:
        until(lambda: any(ada.home.folder.rglob("checkpoint.pt")) or running.poll() is not None, 300)
        running.send_signal(signal.SIGINT)
    assert running.returncode == 128 + signal.SIGINT
    cli("run", "pretrain", env=shell(NVM_DIR="/nvm"))
    [base] = ada.results("pretrain").rows
    assert (len(base.record.attempts), base.receipt.payload.metrics["ranks"]) == (2, 2)
    marks = base.receipt.payload.evidence.dependencies
    assert any(name.startswith(LANDLOCK.format("")) for name in marks) == ("SEAT_SANDBOX" in os.environ)

    # The next shell has no Python environment, and lacks a variable that the script reads.
    cli("submit", "prereg", "finetune.toml", env=shell())
    cli("run", "finetune", "--max-cells=2", env=shell(LAB_BATCH="32"))
    (code / "model.py").write_text("raise SystemExit('half-edited')")
    told = cli("run", "finetune", env={"PATH": os.defpath, "NVM_DIR": "/nvm"}).stderr
    assert "this shell's NVM_DIR, PATH set aside; LAB_BATCH restored" in told

    audit = cli("audit", "--json").json
    assert audit["plans"] == {"pretrain": "clean", "finetune": "clean"}, audit["problems"]
    rows = ada.results("finetune").rows
    assert {row.receipt.payload.evidence.origin for row in rows} == {base.receipt.id}
    assert {row.receipt.payload.evidence.isolation for row in rows} == {"sandbox"}
    assert "supported" in cli("status", "finetune").stdout
    cli("replay", rows[-1].receipt.index, "--no-record", "--yes", env=shell(LAB_BATCH="32"))
