"""Released versions of Seatledger, taken from this repository's history."""

import io
import subprocess
import tarfile

import pytest

from support import ROOT, cli

COMMITS = {"0.1.0": "99aaa17", "0.2.0": "d20b6f8"}


def unpack(version, folder):
    """Puts that release into the folder as `seatledger`, with its manual. The folder goes on PYTHONPATH."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMITS[version]], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks commit {COMMITS[version]}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "seatledger", filter="data")
    (metadata := folder / f"seatledger-{version}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: seatledger\nVersion: {version}\n")
    assert cli("--version", env={"PYTHONPATH": str(folder)}).stdout == f"seatledger {version}\n"
    return folder
