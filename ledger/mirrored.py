"""What a study's git repository holds, and what it never does."""

import re
from pathlib import Path

from . import disk

# GitHub refuses a push that holds a file of more than 100 MiB, and other hosts have like limits.
LARGEST_FILE = 100_000_000
ARTIFACT = re.compile(r"artifacts/[0-9a-f]{64}")
# Beside the ledger, its checkpoint and artifacts, a mirror holds these, and nothing else in the folder.
MIRRORED = {
    ".gitattributes": "",
    ".gitignore": "",
    "AGENTS.md": "",
    "README.md": "",
    "documents": r"/(README\.md|audit\.md|report\.html|(plans/[^/]+|rounds)/[^./][^/]*)",
    "quarantine": r"/[\w-]+\.txt",
    "source": r"/[0-9a-f]{64}\.tar",
    "templates": r"/[\w.]+\.(j2|css)",
}
MIRRORED_PATH = re.compile("|".join(re.escape(top) + rest for top, rest in MIRRORED.items()))
GIT_RULES = {
    # Signed bytes must survive every checkout, and a ledger must never be merged.
    ".gitattributes": b"* -text -merge\n",
    ".gitignore": b"/.lock\n/artifacts/local/\n.*.draft\n.DS_Store\n",
}


def read_git_rules(study: Path) -> dict[str, bytes]:
    """A link counts as empty: git does not follow one here, and what it leads to may be private."""
    files = {name: study / name for name in GIT_RULES}
    return {
        name: file.read_bytes() if file.is_file() and not file.is_symlink() else b""
        for name, file in files.items()
    }


def add_git_rules(study: Path, wanted: dict[str, bytes] = GIT_RULES) -> None:
    """Add the lines that these files lack. They go last, where they prevail."""
    for name, present in read_git_rules(study).items():
        if lacking := [line for line in wanted[name].splitlines() if line not in present.splitlines()]:
            disk.replace(study / name, b"".join(line + b"\n" for line in (*present.splitlines(), *lacking)))
