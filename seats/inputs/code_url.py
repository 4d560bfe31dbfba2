"""Turns a plan's `code_url`, which may be just the name of a git remote, into an address for the public."""

import re
from pathlib import Path

from ...ledger.errors import InputError
from ...ledger.git_process import GitFailed, run_git


def public_address(code_url: str, folder: Path) -> str:
    """Git hosts serve a public repository over https at the path that its owner uses over ssh."""
    if not re.fullmatch(r"\w[\w.-]*", url := code_url):
        return re.sub(r"^(https?://)[^/]*@", r"\1", url)
    try:
        url = run_git(folder, "remote", "get-url", code_url).decode(errors="replace").strip()
    except GitFailed:
        raise InputError(
            f"code_url: this repository has no remote {code_url!r}; give an https address"
        ) from None
    forms = (
        r"https://(?:[^/]*@)?([^/]+)/([^?#]+).*",
        r"ssh://(?:[^/]*@)?([^/:]+)(?::\d+)?/(.+)",
        r"(?:[^/:]*@)?([^/:]+):(?!/)(.+)",
    )
    if not (found := next(filter(None, (re.fullmatch(form, url) for form in forms)), None)):
        raise InputError(f"code_url: the remote {code_url} is neither https nor ssh; give an https address")
    return f"https://{found[1]}/{found[2]}"
