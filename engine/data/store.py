"""The prepared form of a data set: a folder named by the digest of its decoded content.

    header.json            what the arrays mean, and the digest of each split
    train.npy, test.npy    images as uint8 (count, height, width, channels), or text as code points
    *-labels.npy           for images, their classes

Validation data is part of `train`. The whole digest is formed from those of the two splits, so that a cell
can confirm everything that it trains on without opening the test files. If the same content is read again
with other class names or another `about`, that reading gets a folder of its own, named DIGEST-SUFFIX.
"""

import hashlib
import math
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ...charter import InputError, Unavailable
from ...charter.entries.values import digest
from ...charter.plans.plan import DataPin
from .findings import Findings

Kind = Literal["images", "text"]
SplitName = Literal["train", "test"]
Array = NDArray[Any]


class Split(msgspec.Struct, frozen=True):
    inputs: Array
    labels: Array | None = None

    def digest(self) -> str:
        hashed = hashlib.sha256()
        for array in (self.inputs, self.labels):
            if array is not None:
                hashed.update(f"{array.dtype.str}{array.shape}".encode())
                hashed.update(np.ascontiguousarray(array).data)
        return hashed.hexdigest()


class StoreHeader(msgspec.Struct, frozen=True, kw_only=True):
    kind: Kind
    # Class names, or the characters of a text in order.
    classes: list[str]
    # Channels, height and width; and the training images' statistics by channel, on a scale of 0 to 1.
    shape: tuple[int, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    # Images or characters in each split. For a text, the end of `train` is as long as `test` and validates.
    sizes: dict[SplitName, int]
    digests: dict[SplitName, str]
    about: str = ""

    def digest(self, **observed: str) -> str:
        """Covers all that changes a result. Editions name the same classes differently, so names do not."""
        classes = self.classes if self.kind == "text" else len(self.classes)
        splits = {name: observed.get(name, stored) for name, stored in self.digests.items()}
        return digest([self.kind, classes, self.shape, self.mean, self.std, self.sizes, splits])


class Prepared(msgspec.Struct, frozen=True):
    path: Path
    header: StoreHeader
    # Known only when the source has just been read.
    found: Findings = Findings()

    @property
    def kind(self) -> Kind:
        return self.header.kind

    @property
    def pin(self) -> DataPin:
        return DataPin(digest=self.header.digest(), test=self.header.digests["test"], about=self.header.about)

    @property
    def summary(self) -> str:
        header = self.header
        train, test, classes = header.sizes["train"], header.sizes["test"], len(header.classes)
        if self.kind == "text":
            return (
                f"{train + test:,} characters of text, {classes} distinct; the last {test:,} are the test set"
            )
        channels, height, width = header.shape
        colour = "grey" if channels == 1 else "colour"
        return f"{train:,} training and {test:,} test images, {width}×{height} {colour}, in {classes} classes"

    def load(self, name: SplitName) -> tuple[Split, str]:
        """Maps one split. Also gives the data set's digest, with this split as it is found on disk."""
        files = [f"{name}.npy", f"{name}-labels.npy"][: 2 if self.kind == "images" else 1]
        try:
            # Copy on write: torch wants a writable array, and the file must never change.
            split = Split(*(np.load(self.path / file, mmap_mode="c") for file in files))
        except (OSError, ValueError, EOFError) as error:
            raise _damaged(self.path) from error
        return split, self.header.digest(**{str(name): split.digest()})


def prepared(path: Path) -> Prepared:
    """Opens a data set that `prepare` or `fetch` has stored."""
    try:
        return Prepared(path, msgspec.json.decode((path / "header.json").read_bytes(), type=StoreHeader))
    except (OSError, msgspec.MsgspecError) as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> InputError:
    return InputError(f"the prepared data in {path} is missing or damaged; add it again with `seat data add`")


def save(store: Path, kind: Kind, classes: list[str], train: Split, test: Split, about: str) -> Prepared:
    """Writes the folder whole and then names it, so that a crash or a second writer leaves no half of it."""
    splits: dict[SplitName, Split] = {"train": train, "test": test}
    header = StoreHeader(
        kind=kind,
        classes=classes,
        sizes={name: len(split.inputs) for name, split in splits.items()},
        digests={name: split.digest() for name, split in splits.items()},
        about=about,
        **(_statistics(train.inputs) if kind == "images" else {}),
    )
    target = store.absolute() / header.digest()
    with suppress(InputError):  # nothing is stored there, or nothing that opens
        if (stored := prepared(target).header) != header and stored.digest() == target.name:
            target = target.with_name(f"{target.name}-{digest(header)[:12]}")
    try:
        store.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store, prefix=".new-") as scratch:
            if not _is_whole(target):
                _write(Path(scratch, "data"), header, splits)
                _publish(Path(scratch, "data"), target)
    except OSError as error:
        raise Unavailable(f"cannot store data in {store}: {error.strerror or error}") from error
    return prepared(target)


def _write(folder: Path, header: StoreHeader, splits: dict[SplitName, Split]) -> None:
    folder.mkdir()
    (folder / "header.json").write_bytes(msgspec.json.encode(header))
    for name, split in splits.items():
        _write_array(folder / f"{name}.npy", split.inputs)
        if split.labels is not None:
            _write_array(folder / f"{name}-labels.npy", split.labels)
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _write_array(path: Path, array: Array) -> None:
    """`np.save` writes through a buffer of C's, and does not tell if the disk refuses the last of it."""
    array = np.ascontiguousarray(array)
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
        file.write(array.data)


def _publish(folder: Path, target: Path) -> None:
    try:
        folder.rename(target)
    except OSError:
        if not _is_whole(target):  # a damaged copy is in the way, not another writer's good one
            shutil.rmtree(target)
            folder.rename(target)


def _is_whole(path: Path) -> bool:
    try:
        data = prepared(path)
        return data.load("train")[1] == data.load("test")[1] == path.name.partition("-")[0]
    except InputError:
        return False


def _statistics(images: Array) -> dict[str, Any]:
    """From integer sums, so that the digest is the same on every machine."""
    _, height, width, channels = images.shape
    count = images.size // channels
    means, deviations = [], []
    for channel in range(channels):
        plane = np.ascontiguousarray(images[..., channel])
        total = int(plane.sum(dtype=np.int64))
        squares = int(np.square(plane, dtype=np.uint16).sum(dtype=np.int64))
        means.append(round(total / count / 255, 4))
        deviations.append(round(math.sqrt(squares * count - total**2) / count / 255, 4) or 1.0)
    return {"shape": (channels, height, width), "mean": tuple(means), "std": tuple(deviations)}
