"""The user's own choice of package indexes. uv reads its own settings, and is told of pip's."""

import configparser
import os
import re
import sys
from contextlib import suppress
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import platformdirs

_OF_INDEXES = """
    UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS UV_INDEX_STRATEGY UV_OFFLINE
    UV_CONFIG_FILE UV_NO_CONFIG UV_NATIVE_TLS UV_SYSTEM_CERTS UV_TLS_CA_STORE UV_INSECURE_HOST UV_HTTP_*
    SSL_CERT_FILE SSL_CERT_DIR *_PROXY *_proxy XDG_CONFIG_HOME
"""
_is_of_indexes = re.compile("|".join(map(translate, _OF_INDEXES.split()))).match
_CHOOSING = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


class Indexes(NamedTuple):
    variables: dict[str, str]
    options: list[str]
    # uv must be able to read these files and folders.
    paths: list[str]
    # This says whether they hold a password, which a package's build must not see.
    are_secret: bool


def own_indexes() -> Indexes:
    variables = {name: value for name, value in os.environ.items() if _is_of_indexes(name)}
    file, text = Path(variables.get("UV_CONFIG_FILE") or _uv_folder() / "uv.toml"), ""
    with suppress(OSError):
        text = "" if "UV_NO_CONFIG" in variables else file.read_text(errors="replace")
    pip, options = _pip_settings(), list[str]()
    if not (any(map(variables.get, _CHOOSING)) or re.search(r"^[^#]*index", text, re.MULTILINE)):
        options += [f"--index-url={url}" for url in pip.get("index-url", "").split()]
        if extra := pip.get("extra-index-url", "").split():
            # Like pip, it goes on to the next index. Every version is pinned, and every content is checked.
            options += [*(f"--extra-index-url={url}" for url in extra), "--index-strategy=unsafe-first-match"]
        options += ["--no-index"] * (pip.get("no-index", "").lower() in ("1", "true", "yes", "on"))
    options += [f"--find-links={place}" for place in pip.get("find-links", "").split()]
    options += [f"--allow-insecure-host={host}" for host in pip.get("trusted-host", "").split()]
    if "cert" in pip:
        variables.setdefault("SSL_CERT_FILE", pip["cert"])
    words = re.split(r"[\s,=]+", " ".join([*variables.values(), *options]))
    places = (unquote(urlsplit(word).path) if word.startswith("file:") else word for word in words)
    paths = [place for place in places if place.startswith("/") and place != variables.get("XDG_CONFIG_HOME")]
    are_secret = bool(re.search(r"://[^/\s]*@", " ".join([*words, text])))
    return Indexes(variables, options, [*paths, str(file)], are_secret)


def _uv_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv")


def _pip_settings() -> dict[str, str]:
    """The files are in the order of pip's manual, in which later ones win."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    shared = platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    folders = [*shared, "/etc", str(Path.home() / ".pip"), platformdirs.user_config_dir("pip"), sys.prefix]
    parser = configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):
        parser.read([] if named == os.devnull else [*(Path(folder, "pip.conf") for folder in folders), named])
    found = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    found += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in found}
