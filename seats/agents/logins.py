"""What an agent gets of the user's own settings and login for its program.

A subscription's login has an access token, which expires, and a refresh token, which works once. If an agent
renewed a copy, the user's own refresh token would be spent, and the user signed out. So a copy has none.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from ...ledger.errors import InputError
from .presets import Program

# These are the refresh token's names in the files of Claude Code, Codex and OpenCode.
_REFRESH_TOKENS = {"refreshToken", "refresh_token", "refresh"}


def copied_files(program: Program, variables: Mapping[str, str] = os.environ) -> dict[str, bytes]:
    """Give the files of an agent's home folder, by their paths in it. Copy them anew before each start."""
    files = {name: path.read_bytes() for name, path in _found(program, program.settings, variables)}
    for name, path in _found(program, program.credential_files, variables):
        files[name] = msgspec.json.encode(_without_renewal(_login(program, path)))
    return files


def login_notice(program: Program, variables: Mapping[str, str] = os.environ) -> str:
    """Say so if the agents rest on a login that may expire while they work. Otherwise the text is empty."""
    if any(variables.get(name) for name in program.credential_variables):
        return ""
    logins = [_login(program, path) for _, path in _found(program, program.credential_files, variables)]
    if all(login == _without_renewal(login) for login in logins):
        return ""
    return (
        f"agents cannot renew your login to {program.name}, since that would sign you out, so they stop when "
        f"it expires. For a login that lasts, {program.lasting_login}"
    )


def _found(
    program: Program, names: tuple[str, ...], variables: Mapping[str, str]
) -> Iterator[tuple[str, Path]]:
    for name in names:
        path = Path(variables.get("HOME") or Path.home(), name)
        for folder, variable in program.moved_by.items():
            if variables.get(variable) and Path(name).is_relative_to(folder):
                path = Path(variables[variable], Path(name).relative_to(folder))
        if path.is_file():
            yield name, path


def _login(program: Program, path: Path) -> dict[str, object]:
    try:
        login = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"the login in {path} cannot be read ({error}); sign in again") from None
    return {key: login[key] for key in program.login_keys or login if key in login}


def _without_renewal(login: object) -> object:
    if not isinstance(login, dict):
        return login
    # For Copilot, OpenCode keeps one lasting token as both `access` and `refresh`.
    spent_by_use = {key for key in _REFRESH_TOKENS if login.get(key) and login[key] != login.get("access")}
    return {key: "" if key in spent_by_use else _without_renewal(value) for key, value in login.items()}
