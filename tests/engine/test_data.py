import gzip
import hashlib
import io
import os
import pickle
import resource
import shutil
import struct
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from seatledger.charter import InputError, Unavailable
from seatledger.engine.data import catalogue, fetch, files, fingerprint, prepare, prepared
from seatledger.engine.data.credits import CIFAR10_CLASSES

PIXELS = np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(60) % 10
BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
TEXT = "Æther and café,\nline after line.\n" * 20
SHAKESPEARE = Path(__file__).parents[2] / "../shared/data/tinyshakespeare.txt"
FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture
def add(tmp_path):
    return lambda source: prepare(source, tmp_path / "store")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def python2_pickle(rows, labels):
    """The opcodes that Python 2's cPickle and NumPy 1 wrote for the official batches."""

    def string(content):
        return b"T" + struct.pack("<I", len(content)) + content

    dtype = b"cnumpy\ndtype\n" + string(b"u1") + b"K\0K\1\x87R(K\3" + string(b"|") + b"NNN"
    dtype += b"J\xff\xff\xff\xff" * 2 + b"K\0tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + string(b"b") + b"\x87R(K\1"
    array += struct.pack("<cHcH", b"M", len(rows), b"M", 3072) + b"\x86" + dtype + b"\x89"
    array += string(rows.tobytes()) + b"tb"
    listed = b"](" + b"".join(b"K" + bytes([label]) for label in labels) + b"e"
    return b"\x80\2}(" + string(b"data") + array + string(b"labels") + listed + b"u."


def cifar(folder, edition=python2_pickle, suffix=""):
    rows = PIXELS.transpose(0, 3, 1, 2).reshape(6, 10, -1)
    for name, batch, labels in zip(BATCHES, rows, LABELS.reshape(6, 10), strict=True):
        write(folder / f"{name}{suffix}", edition(batch, labels.tolist()))
    return folder


def binary(rows, labels):
    return np.column_stack([np.uint8(labels), rows]).tobytes()


def python3_pickle(protocol):
    return lambda rows, labels: pickle.dumps({b"data": rows, b"labels": labels}, protocol)


def class_folders(folder, *, splits=("train", "test"), suffix=".png", pixels=PIXELS, names=CIFAR10_CLASSES):
    for number, (image, label) in enumerate(zip(pixels, LABELS, strict=True)):
        path = folder / splits[number >= 50] / names[label] / f"{-number}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return folder


def idx(folder, *, packed=False):
    for name, part in (("train", slice(50)), ("t10k", slice(50, None))):
        for kind, array in (("images-idx3", PIXELS[part, :, :, 0]), ("labels-idx1", np.uint8(LABELS[part]))):
            content = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
            write(
                folder / f"{name}-{kind}-ubyte{'.gz' * packed}", gzip.compress(content) if packed else content
            )
    return folder


def archive(folder, form):
    return Path(shutil.make_archive(str(folder), form, folder.parent, folder.name))


def cluttered(folder):
    for name in (".DS_Store", "train/cat/.DS_Store", "train/cat/._1.png", "__MACOSX/train/cat/1.png"):
        write(folder / name, b"junk")
    write(folder / "train/cat/Thumbs.db", b"junk")
    write(folder / "README.txt", b"about")
    return folder


EDITIONS = {
    "archive": lambda folder: archive(cifar(folder), "gztar"),
    "binary": lambda folder: cifar(folder, binary, ".bin"),
    **{f"pickle {number}": partial(cifar, edition=python3_pickle(number)) for number in (2, 4, 5)},
    "folders": class_folders,
    "cluttered zip": lambda folder: archive(cluttered(class_folders(folder)), "zip"),
    "capitals": lambda folder: archive(
        class_folders(folder, splits=("Train", "TEST"), suffix=".PNG"), "xztar"
    ),
}


def test_the_official_batches_decode_to_their_pixels_and_labels(tmp_path, add):
    data = add(cifar(tmp_path / "cifar-10-batches-py"))
    for name, part in (("train", slice(50)), ("test", slice(50, None))):
        split, found = data.load(name)
        stored = {(image.tobytes(), label) for image, label in zip(split.inputs, split.labels, strict=True)}
        assert stored == {(x.tobytes(), label) for x, label in zip(PIXELS[part], LABELS[part], strict=True)}
        assert found == data.pin.digest == data.path.name
    assert data.header.mean == pytest.approx(PIXELS[:50].mean((0, 1, 2)) / 255, abs=1e-4)
    assert data.header.std == pytest.approx(PIXELS[:50].std((0, 1, 2)) / 255, abs=1e-4)
    assert "Krizhevsky" in data.pin.about
    assert data.summary == "50 training and 10 test images, 32×32 colour, in 10 classes"


@pytest.mark.parametrize("edition", EDITIONS)
def test_editions_agree(tmp_path, add, edition):
    other = prepare(EDITIONS[edition](tmp_path / "my données"), tmp_path / "other store")
    assert other.pin == add(cifar(tmp_path / "official")).pin


def test_idx_files_agree_with_grey_pictures(tmp_path):
    sources = [
        idx(tmp_path / "plain"),
        idx(tmp_path / "packed", packed=True),
        class_folders(tmp_path / "png", pixels=PIXELS[..., 0], names="0123456789"),
    ]
    found = [prepare(source, tmp_path / f"store{number}") for number, source in enumerate(sources)]
    assert len({data.pin for data in found}) == 1
    assert found[0].header.shape == (1, 32, 32)


@pytest.mark.parametrize("number, changes_test", [(0, False), (59, True)])
def test_one_pixel_changes_the_digest(tmp_path, add, number, changes_test):
    pixels = PIXELS.copy()
    pixels[number, 5, 5, 1] ^= 1
    before, after = add(cifar(tmp_path / "a")).pin, add(class_folders(tmp_path / "b", pixels=pixels)).pin
    assert before.digest != after.digest
    assert (before.test != after.test) == changes_test


def test_what_was_done_to_the_images_is_disclosed(tmp_path, add):
    folder = class_folders(tmp_path / "photos", splits=("", ""), suffix=".jpg")
    Image.new("RGB", (300, 200)).save(folder / "cat" / "large.png")
    data = add(folder)
    assert data.header.sizes == {"train": 55, "test": 6}
    assert all(words in data.pin.about for words in ("JPEG", "scaled to 32×32", "no test split"))
    assert "is the test set" in add(class_folders(tmp_path / "two", splits=("train", "val"))).pin.about


def test_pickled_code_does_not_run(tmp_path, add):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write(cifar(tmp_path / "cifar") / "data_batch_2", pickle.dumps({"data": Trap()}))
    with pytest.raises(InputError, match=r"data_batch_2 .* pickled code is never run"):
        add(tmp_path / "cifar")
    assert not (tmp_path / "ran").exists()


def cut(path):
    return write(path, path.read_bytes()[: path.stat().st_size // 2])


def member(path, name, size=0, kind=tarfile.REGTYPE):
    """An archive of one header, with none of the content that it promises."""
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return write(path.with_suffix(".tar"), info.tobuf() + bytes(1024))


BAD = {
    "No such file": lambda folder: folder,
    "holds no CIFAR-10": lambda folder: write(folder / "notes.txt", b"x").parent,
    "lacks test_batch": lambda folder: (cifar(folder) / "test_batch").unlink() or folder,
    "data_batch_1 is not": lambda folder: cut(cifar(folder) / "data_batch_1").parent,
    "label from 0 to 9": lambda folder: cifar(folder, lambda rows, _: binary(rows, [11] * 10), ".bin"),
    "tar.gz is damaged": lambda folder: cut(archive(cifar(folder), "gztar")),
    "zip is damaged": lambda folder: cut(archive(cifar(folder), "zip")),
    "not an IDX file": lambda folder: cut(idx(folder) / "t10k-images-idx3-ubyte").parent,
    "gz is cut short": lambda folder: cut(idx(folder, packed=True) / "t10k-images-idx3-ubyte.gz").parent,
    "no file of labels": lambda folder: (idx(folder) / "t10k-labels-idx1-ubyte").unlink() or folder,
    "cannot read train/cat/-3.png": lambda folder: cut(class_folders(folder) / "train/cat/-3.png").parents[2],
    "not sorted into classes": lambda folder: class_folders(folder) / "train/cat",
    "no training images: cat": lambda folder: shutil.rmtree(class_folders(folder) / "train/cat") or folder,
    "limit of 2,147,483,648 bytes": lambda folder: member(folder, "a/1.png", 2**32),
    "leads outside": lambda folder: member(folder, "../1.png"),
    "over 1,024 characters": lambda folder: member(folder, "a/" * 600),
    "link or a device": lambda folder: member(folder, "a/1.png", kind=tarfile.SYMTYPE),
    "a pipe or a device": lambda folder: os.mkfifo(folder) or folder,
    "not UTF-8 text": lambda folder: write(folder, TEXT.encode("latin-1")),
    "UTF-16": lambda folder: write(folder, ("plain words " * 50).encode("utf-16-le")),
    "at least 200 characters": lambda folder: write(folder, b""),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_sources_are_explained(tmp_path, add, message):
    with pytest.raises(InputError, match=message):
        add(BAD[message](tmp_path / "source"))
    assert not list(tmp_path.glob("store/*"))


def tiny(folder):
    return class_folders(folder, pixels=PIXELS[:, :2, :2], splits=("", ""), names="ababababab")


@pytest.mark.parametrize(
    "build",
    [
        lambda folder: [archive(tiny(folder), "zip")] * 2,
        lambda folder: [archive(tiny(folder), "tar")] * 2,
        lambda folder: [tiny(folder), folder / "a/0.png"],
        lambda folder: [idx(folder), folder / "train-labels-idx1-ubyte"],
        lambda folder: [cifar(folder), folder / "test_batch"],
    ],
    ids=["zip", "tar", "png", "idx", "pickle"],
)
def test_damage_gives_data_or_an_explanation(tmp_path, add, build):
    source, victim = build(tmp_path / "source")
    whole, random, refused = victim.read_bytes(), np.random.default_rng(0), 0
    for _ in range(25):
        damaged = bytearray(whole)
        # Headers and directories lie at the two ends.
        for place in random.integers(-200, 200, 2):
            damaged[place % len(whole)] = random.integers(256)
        victim.write_bytes(damaged)
        try:
            add(source)
        except InputError:
            refused += 1
    assert refused


def test_a_zip_over_the_limit_is_refused_before_any_of_it_is_read(tmp_path, add, monkeypatch):
    source = archive(class_folders(tmp_path / "many"), "zip")
    monkeypatch.setattr(files, "MAX_FILES", 50)
    monkeypatch.delattr(zipfile.ZipFile, "read")
    with pytest.raises(InputError, match="limit of 50 files"):
        add(source)


def test_a_mark_and_line_ends_do_not_change_a_text(tmp_path, add):
    clean = add(write(tmp_path / "clean.txt", TEXT.encode()))
    windows = write(tmp_path / "windows.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert prepare(windows, tmp_path / "other").pin == clean.pin
    train, test = ("".join(map(chr, clean.load(name)[0].inputs)) for name in ("train", "test"))
    assert (train + test, len(test)) == (TEXT, len(TEXT) // 20)


def test_adding_again_mends_a_damaged_copy_and_writers_may_race(tmp_path, add):
    source = cifar(tmp_path / "cifar")
    with ThreadPoolExecutor(4) as pool:
        data, *others = pool.map(add, [source] * 4)
    assert others == [data] * 3
    cut(data.path / "train.npy")
    with pytest.raises(InputError, match="add it again"):
        data.load("train")
    assert add(source).load("train")[1] == data.pin.digest
    assert list((tmp_path / "store").iterdir()) == [data.path]


def test_batches_and_idx_files_name_their_splits_and_what_lies_beside_them(tmp_path, add):
    write(idx(tmp_path / "idx") / "sample.png", b"")
    assert list(add(tmp_path / "idx").found.lines())[9:] == [
        "class 9: 5 training, 1 test",
        "test split: 10 from t10k-images-idx3-ubyte",
        "train split: 50 from train-images-idx3-ubyte",
        "skipped, beside the files of the data set: 1 (sample.png)",
    ]
    assert [part.split for part in add(cifar(tmp_path / "cifar")).found.splits] == ["train"] * 5 + ["test"]


def test_the_same_content_read_again_does_not_take_the_earlier_description(tmp_path, add):
    first = add(cifar(tmp_path / "cifar"))
    source = class_folders(tmp_path / "other", splits=("train", "val"), names="abcdefghij")
    second = add(source)
    assert second.load("train")[1] == first.pin.digest
    assert second.pin.about == "The source's validation folder is the test set."
    assert prepared(second.path).header.classes == list("abcdefghij")
    assert prepared(first.path).header == first.header
    assert add(source).path == second.path


def test_a_store_that_cannot_be_written_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="cannot store"):
        prepare(write(tmp_path / "text", TEXT.encode()), write(tmp_path / "a file", b""))


def test_fingerprints_follow_raw_bytes_and_names(tmp_path):
    file = write(tmp_path / "set/a/table.csv", b"1,2\r\n")
    assert fingerprint(file).digest == hashlib.sha256(b"1,2\r\n").hexdigest()
    before = fingerprint(tmp_path / "set")
    write(tmp_path / "set/.DS_Store", b"junk")
    assert fingerprint(shutil.copytree(tmp_path / "set", tmp_path / "moved")) == before
    write(file, b"1,2\n")
    edited = fingerprint(tmp_path / "set")
    file.rename(file.with_name(".hidden.csv"))
    assert len({before, edited, fingerprint(tmp_path / "set")}) == 3
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    for path, message in ((tmp_path / "set", "link to a folder"), (tmp_path / "absent", "No such file")):
        with pytest.raises(InputError, match=message):
            fingerprint(path)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """An archive of CIFAR-10's form, which a server on loopback offers in place of the real one."""
    source = archive(cifar(tmp_path / "site/cifar-10-python"), "gztar")
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=source.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/{source.name}"
        download = catalogue.Download(url, source.stat().st_size, files.sha256(source))
        monkeypatch.setitem(catalogue.DOWNLOADS, "cifar10", download)
        yield source
        server.shutdown()


def test_a_download_is_checked_and_prepared(tmp_path, add, served):
    told = []
    data = fetch("cifar10", tmp_path / "fetched", lambda *counts: told.append(counts))
    assert data.pin == add(served).pin
    assert told[-1] == (served.stat().st_size,) * 2
    assert list((tmp_path / "fetched").iterdir()) == [data.path]


@pytest.mark.parametrize("fault, message", [(cut, "SHA-256"), (Path.unlink, "404")])
def test_a_bad_download_leaves_nothing(tmp_path, served, fault, message):
    fault(served)
    with pytest.raises(Unavailable, match=message):
        fetch("cifar10", tmp_path / "fetched")
    assert not list((tmp_path / "fetched").iterdir())


def test_built_in_sets_carry_their_credit(tmp_path):
    digits, pydoc = fetch("digits", tmp_path), fetch("pydoc", tmp_path)
    assert (sum(digits.header.sizes.values()), digits.header.shape) == (1797, (1, 8, 8))
    assert "Alpaydin" in digits.pin.about and "Python Software Foundation" in pydoc.pin.about
    with pytest.raises(InputError, match="did you mean 'cifar10'"):
        fetch("cifar-10", tmp_path)


@pytest.mark.parametrize("source, credit", [(SHAKESPEARE, "Karpathy"), (FASHION, "Zalando")])
def test_public_sets_are_recognised(add, source, credit):
    if not source.exists():
        pytest.skip(f"{source.name} is not on this machine")
    assert credit in add(source).pin.about


def test_data_and_pins_need_no_torch():
    script = "import sys, seatledger.engine.builtin.pins; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_disk_that_fills_at_the_last_byte_gives_no_data_set(tmp_path, add):
    source = write(tmp_path / "text.txt", b"one line of many\n" * 3000)
    whole = max(it.stat().st_size for it in prepare(source, tmp_path / "roomy").path.iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (whole - 1, limits[1]))
    try:
        with pytest.raises(Unavailable, match="cannot store data"):
            add(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
