"""Data sets that are known by name: downloads with their checksums, and two that need no network."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ...charter import InputError, Unavailable
from ...charter.entries.values import nearest
from ..builtin import extra
from .credits import DIGITS, PYDOC
from .files import sha256
from .formats import prepare
from .images import from_parts, save_images
from .store import Prepared
from .text import save_text


class Download(NamedTuple):
    url: str
    size: int
    sha256: str


DOWNLOADS = {
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        170_498_071,
        "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
    ),
    "tinyshakespeare": Download(
        "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
        1_115_394,
        "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    ),
}


def _digits(store: Path) -> Prepared:
    extra.require_engine("the data set digits", extra.DIGITS)
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)[..., None]
    images = from_parts([(pixels, digits.target, False)], [str(digit) for digit in range(10)], [DIGITS])
    return save_images(store, images, "digits")


def _pydoc(store: Path) -> Prepared:
    from pydoc_data.topics import topics

    # Kept short and plain for the demo's sake: Forward-Forward tries every character at every position.
    text = " ".join(topics[name] for name in sorted(topics)).lower()
    return save_text(store, re.sub(r"[^a-z.,:()]+", " ", text)[:100_000], PYDOC)


_BUILT_IN: dict[str, Callable[[Path], Prepared]] = {"digits": _digits, "pydoc": _pydoc}
FETCHABLE = (*DOWNLOADS, *_BUILT_IN)


def fetch(name: str, store: Path, progress: Callable[[int, int], None] | None = None) -> Prepared:
    """Stores a data set of the catalogue. `progress` is told the bytes received and expected."""
    if name in _BUILT_IN:
        return _BUILT_IN[name](store)
    if name not in DOWNLOADS:
        raise InputError(f"there is no data set {name!r} to fetch; {nearest(name, FETCHABLE)}")
    from http.client import HTTPException
    from urllib.request import urlopen

    url, size, expected = DOWNLOADS[name]
    otherwise = f"try again, or get the file another way and run `seat data add {name} PATH`"
    try:
        store.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store, prefix=".download-") as scratch:
            path = Path(scratch, PurePosixPath(url).name)
            with urlopen(url, timeout=30) as response, path.open("wb") as file:
                while file.tell() <= size and (chunk := response.read(2**18)):
                    file.write(chunk)
                    if progress:
                        progress(file.tell(), size)
            if (found := sha256(path)) != expected:
                raise Unavailable(f"{url} came with SHA-256 {found}, not {expected}; {otherwise}")
            return prepare(path, store)
    except (OSError, HTTPException) as error:
        raise Unavailable(f"cannot download {url}: {error}; {otherwise}") from error
