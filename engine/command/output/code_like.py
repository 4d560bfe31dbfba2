"""Finds code and pickles among the files that a candidate leaves for the scorer, by their content.

A scorer that loads either runs whatever the candidate put there. Nothing is loaded or run to find out.
"""

import ast
import bz2
import io
import lzma
import pickletools
import re
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ...files import tree

PICKLE, SOURCE, PROGRAM = "a pickle", "source code", "a compiled program"
UNOPENED = "an archive that could not be examined"

_HEAD_BYTES = 1 << 18
_DEEPEST = 3
_SOURCE_ENDINGS = {".py", ".ipynb", ".sh", ".js", ".mjs", ".ts", ".lua", ".r", ".jl", ".rb", ".pl"}
_SOURCE_ENDINGS |= {".c", ".cc", ".cpp", ".cu", ".rs", ".go", ".java"}
# ELF, WebAssembly, a static library, Mach-O or a Java class, Python's bytecode, and Windows.
_PROGRAM = re.compile(
    rb"\x7fELF|\0asm|!<arch>\n|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|.[\x0c-\x0f]\r\n[\0-\3]\0\0\0"
    rb"|MZ.{62,1024}PE\0\0",
    re.DOTALL,
)
_OBJECT_ARRAY = re.compile(rb"\x93NUMPY.{4,6}\{[^\n]*'[|<>]?O\d*'", re.DOTALL)
_SCRIPT = re.compile(rb"\A#! ?/|(?:^|: |- )!!python/(?:object|name|module)|^#include [<\"]", re.MULTILINE)
# LZ4 and Zstandard, which the standard library cannot read. joblib writes the first.
_UNREADABLE = (b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd")
_COMPRESSED: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"): lambda: zlib.decompressobj(47),
    (b"BZh",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ\0", b"\x5d\0\0"): lambda: lzma.LZMADecompressor(memlimit=1 << 28),
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Lambda)
_IMPORTS = {"GLOBAL", "STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4"}
_CALLS = {"REDUCE", "INST", "OBJ", "NEWOBJ", "NEWOBJ_EX"}


def code_in(folder: Path) -> list[str]:
    """Give the kinds that were found. A file's name is the candidate's to choose, so it is not given."""
    kinds: set[str] = set()
    for file in (folder / path for path in tree.list_folder(folder)):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as content:
                kinds.update(_kinds(file.name, content, 0))
    return sorted(kinds)


def _kinds(name: str, content: IO[bytes], depth: int) -> Iterator[str]:
    if not (head := content.read(_HEAD_BYTES)):
        return
    if _OBJECT_ARRAY.match(head) or _is_pickle(head):
        yield PICKLE
    elif _PROGRAM.match(head):
        yield PROGRAM
    elif head.startswith(_UNREADABLE):
        yield UNOPENED
    elif head.startswith(b"PK\3\4") or head[257:262] == b"ustar":
        yield from _in_archive(content, depth, is_zip=head.startswith(b"PK\3\4"))
    elif inner := _decompressed(head, content):
        yield from (
            _kinds(name.rpartition(".")[0], io.BytesIO(inner), depth + 1) if depth < _DEEPEST else [UNOPENED]
        )
    elif PurePosixPath(name).suffix.lower() in _SOURCE_ENDINGS or _is_source(head):
        yield SOURCE


def _in_archive(content: IO[bytes], depth: int, *, is_zip: bool) -> Iterator[str]:
    if depth >= _DEEPEST:
        yield UNOPENED
        return
    content.seek(0)
    try:
        if is_zip:
            with zipfile.ZipFile(content) as zipped:
                for entry in zipped.infolist():
                    with zipped.open(entry) as inner:
                        yield from _kinds(entry.filename, inner, depth + 1)
        else:
            with tarfile.open(fileobj=content, mode="r:") as archive:
                for member in (member for member in archive if member.isfile()):
                    yield from _kinds(member.name, archive.extractfile(member) or io.BytesIO(), depth + 1)
    # A damaged archive can raise nearly anything.
    except Exception:
        yield UNOPENED


def _decompressed(head: bytes, content: IO[bytes]) -> bytes:
    """Give the beginning of what is inside. bzip2 gives nothing until it has a whole block of 900 kB."""
    for signs, decompressor in _COMPRESSED.items():
        if head.startswith(signs):
            with suppress(OSError, EOFError, zlib.error, lzma.LZMAError):
                return bytes(decompressor().decompress(head + content.read(1 << 24), 1 << 24))
    return b""


def _is_pickle(head: bytes) -> bool:
    """Text can begin like a pickle, so this follows the stack until the pickle calls something, or ends."""
    stack: list[object] = []
    has_header = has_import = False
    with (
        suppress(ValueError, IndexError, OverflowError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        for step, argument, place in pickletools.genops(head):
            has_header |= step.name == "PROTO" and not place
            if step.name in ("GLOBAL", "INST") and not re.fullmatch(r"[\w.]+ [\w.]+", str(argument)):
                return False
            taken = step.stack_before
            if pickletools.markobject in taken:
                while stack.pop() is not pickletools.markobject:
                    pass
                taken = taken[: taken.index(pickletools.markobject)]
            for _ in taken:
                stack.pop()
            stack += step.stack_after
            has_import |= step.name in _IMPORTS
            # A frame says how long it is, which may be far longer than the head.
            if (has_import and step.name in _CALLS) or (has_header and step.name in ("FRAME", "BINPUT")):
                return True
            if step.name == "STOP":
                return has_header or has_import or (not stack and b"p0\n" in head[:place])
    return False


def _is_source(head: bytes) -> bool:
    if b"\0" in head:
        return False
    if _SCRIPT.search(head):
        return True
    if not re.search(rb"\b(?:def|class|import|lambda)\b", head):
        return False
    if len(head) == _HEAD_BYTES:
        return bool(
            re.search(rb"^(?:def \w+\(.*\).*:|import [\w.]+|from [\w.]+ import .+)$", head, re.MULTILINE)
        )
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return any(isinstance(node, _DEFINITIONS) for node in ast.walk(ast.parse(head)))
    return False
