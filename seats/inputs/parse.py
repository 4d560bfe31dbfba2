"""Users' files and values, turned into typed payloads. Messages name the field and the fix."""

import os
import re
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, Union

import msgspec

from ...charter.entries.payloads import KINDS, Artifact, Payload
from ...charter.entries.values import NAME, SEAT_NAME, nearest
from ...ledger.errors import InputError

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

T = TypeVar("T")
PathLike = str | os.PathLike[str]
# A TOML or JSON file ("-" is standard input), or the same as a mapping, or a payload ready to sign.
Document = PathLike | Mapping[str, Any] | Payload

MAX_DOCUMENT_BYTES = 1 << 20
# A receipt's tables of numbers, and the phase that each comes from.
PHASES = {"metrics": "train", "test": "test"}
_PATTERNS = {
    NAME: "up to 64 letters, digits, spaces, '.', '_' and '-'",
    SEAT_NAME: "up to 64 letters, digits, '.', '_' and '-'",
}


class Reported(msgspec.Struct):
    """What takes the place of a receipt's own fields, once its numbers have been read."""

    fields: dict[str, Any] = {}
    artifacts: dict[str, Artifact] = {}


def is_plain(fields: Any) -> bool:
    """Whether a receipt's numbers are flat tables of nothing else, as most are."""
    tables = (fields.get(name, {}) for name in PHASES)
    return all(type(it) is dict and set(map(type, it.values())) <= {int, float} for it in tables)


def kind_named(word: str) -> str:
    if (kind := word.strip().lower()) not in KINDS:
        hint = nearest("prereg" if kind == "plan" else word, KINDS)
        raise InputError(f"{word!r} is not a kind of entry; {hint}")
    return kind


def fields_of(document: Any) -> Mapping[str, Any]:
    return document if isinstance(document, Mapping) else parse_document(read_text(document))


def file_of(document: Any) -> Path | None:
    return None if isinstance(document, Mapping) or document == "-" else Path(document).expanduser()


@contextmanager
def naming(document: object) -> Iterator[None]:
    """Put the file's name before any complaint about what is in it."""
    try:
        yield
    except InputError as error:
        if isinstance(document, Mapping):
            raise
        raise InputError(f"{'standard input' if document == '-' else document}: {error}") from None


def read_text(path: str | Path) -> str:
    """A small UTF-8 file, or standard input for "-"."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1)
        else:
            with Path(path).expanduser().open("rb") as file:
                data = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"it is larger than {MAX_DOCUMENT_BYTES:,} bytes, and an entry holds at most 64 KiB"
            )
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"it is not UTF-8 (see byte {error.start}); save it as UTF-8") from None


def checkpoint_in(file: PathLike | None) -> str | None:
    """As pasted from a paper or a mail, it may have other line endings and space around it."""
    if file is None:
        return None
    with naming(file):
        return "\n".join(line.strip() for line in read_text(os.fspath(file)).strip().splitlines()) + "\n"


def roots_in(file: PathLike | None) -> "list[Certificate] | None":
    if file is None:
        return None
    from cryptography.x509 import load_pem_x509_certificates

    with naming(file):
        text = read_text(os.fspath(file))
        try:
            return load_pem_x509_certificates(text.encode())
        except ValueError:
            raise InputError("it holds no certificates in PEM form") from None


def parse_document(text: str) -> dict[str, Any]:
    """JSON if it opens with a brace, which TOML cannot; else TOML."""
    is_json = text.lstrip().startswith("{")
    if re.match(r'\s*\[\s*([{\]]|("[^"\n]*"|[-0-9.]+)\s*,)', text):
        raise InputError("it is a JSON array; give one object, as in {…}, and send each entry by itself")
    try:
        if is_json:
            import json

            return dict(json.loads(text, object_pairs_hook=_unique))
        import tomllib

        return tomllib.loads(text)
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"it is not valid {'JSON' if is_json else 'TOML'}: {error}") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"{key}: given twice; keep one")
        found[key] = value
    return found


def convert(value: object, kind: type[T]) -> T:
    """Takes what people write: a fixed word in any case, one item for a list, NumPy and torch scalars."""
    try:
        data = msgspec.to_builtins(value, enc_hook=_builtin)
        msgspec.json.encode(data)
        try:
            return msgspec.convert(data, kind, strict=False)
        except msgspec.ValidationError:
            return msgspec.convert(_tidy(data, kind, ""), kind, strict=False)
    except msgspec.ValidationError as error:
        raise _in_words(error, "") from None
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    except UnicodeEncodeError:
        raise InputError("it holds text that is not valid Unicode") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(str(error)) from None


def _in_words(error: msgspec.ValidationError, within: str) -> InputError:
    problem, _, field = str(error).partition(" - at `$")
    for pattern, meaning in _PATTERNS.items():
        problem = problem.replace(f"`str` matching regex {pattern!r}", meaning)
    where = (within + field.rstrip("`")).lstrip(".")
    return InputError(f"{where or 'top level'}: {problem[0].lower()}{problem[1:]}")


def _builtin(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    if not hasattr(value, "dtype"):
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value[:100_001])
        raise TypeError(f"a {type(value).__name__} cannot be recorded; give numbers, text, lists and tables")
    if value.ndim:
        return list(value)
    # By its shortest spelling, so that a float32 0.1 is 0.1 and not 0.10000000149.
    return float(str(value[()])) if value.dtype.kind == "f" else value.item()


def _tidy(value: Any, kind: Any, field: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _tidy(value, arguments[0], field)
    if origin in (Union, types.UnionType):
        options = [option for option in arguments if option is not type(None)]
        if len(options) == 1 and value is not None:
            return _tidy(value, options[0], field)
        tables = [it for it in options if typing.get_origin(it) is dict]
        if len(tables) == 1 and isinstance(value, dict):
            return _tidy(value, tables[0], field)
        if set(options) == {int, float} and not _is_number(value):
            raise InputError(f"{field}: expected a number, got {value!r:.40}")
        return value
    if origin is Literal:
        word = value.strip().lower() if isinstance(value, str) else value
        if word not in arguments:
            raise InputError(f"{field}: {value!r:.40} is not allowed; {nearest(value, arguments)}")
        return word
    if origin is list:
        if field.endswith("command") and not isinstance(value, list):
            raise InputError(
                f'{field}: give a list of arguments, as in ["python3", "train.py"]; no shell is used'
            )
        items = value if isinstance(value, list | tuple) else [value]
        return [_tidy(item, arguments[0], f"{field}[{at}]") for at, item in enumerate(items)]
    if origin is dict and isinstance(value, dict):
        tidied = {key: _tidy(item, arguments[1], f"{field}.{key}") for key, item in value.items()}
        # msgspec's own messages put `[...]` for a key.
        for key, item in tidied.items():
            try:
                msgspec.convert(key, arguments[0], strict=False)
                msgspec.convert(item, arguments[1], strict=False)
            except msgspec.ValidationError as error:
                raise _in_words(error, f"{field}.{key!s:.80}") from None
        return tidied
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(value, dict):
        return _tidy_table(value, kind, f"{field}." if field else "")
    return value


def _is_number(value: object) -> bool:
    try:
        msgspec.convert(value, int | float, strict=False)
    except msgspec.ValidationError:
        return False
    return True


def _tidy_table(table: dict[str, Any], kind: type[msgspec.Struct], prefix: str) -> dict[str, Any]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    for key in table:
        if key not in fields:
            raise InputError(f"{prefix}{key}: no such field; {nearest(key, fields)}")
    for name, field in fields.items():
        if field.required and name not in table:
            raise InputError(f"{prefix}{name}: missing; add it")
    return {key: _tidy(item, fields[key].type, f"{prefix}{key}") for key, item in table.items()}
