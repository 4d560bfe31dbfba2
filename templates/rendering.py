"""Fills templates. A study may replace any of them, so they all run in Jinja's sandbox."""

import base64
import posixpath
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import quote

from jinja2 import ChoiceLoader, FunctionLoader, PackageLoader, StrictUndefined, TemplateSyntaxError
from jinja2.bccache import Bucket, BytecodeCache
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup, escape

from ..charter import InputError
from . import escaping
from .model import Code, Link, Mark, ServedLink, Span


def _markdown(span: Span, folder: str) -> str:
    if isinstance(span, str):
        return escaping.markdown(span)
    if isinstance(span, Code):
        return f"`{span.text}`"
    text = escaping.markdown(span.text)
    if isinstance(span, Mark):
        return f"**{text.strip()}**"
    path = quote(posixpath.relpath(f"/{span.path}", f"/{folder}")) if span.path else ""
    return f"[{text}]({path}{'#' if span.anchor else ''}{span.anchor})"


def _html(span: Span, folder: str) -> str:
    if isinstance(span, str):
        return escape(escaping.visible(span))
    text = escape(escaping.visible(span.text))
    if isinstance(span, Code):
        return f"<code>{text}</code>"
    if isinstance(span, Mark):
        return f'<strong class="{span.tone}">{text}</strong>'
    if isinstance(span, ServedLink):
        return f'<a href="{quote(span.path)}#{span.anchor}">{text}</a>'
    return f'<a href="{f"#{span.anchor}" if span.anchor else quote(span.path)}">{text}</a>'


def _latex(span: Span, folder: str) -> str:
    text = escaping.latex(span if isinstance(span, str) else span.text)
    return rf"\textbf{{{text}}}" if isinstance(span, Mark) else text


_FORMATS: dict[str, Callable[[Span, str], str]] = {"md": _markdown, "html": _html, "tex": _latex}


def _write(form: Callable[[Span, str], str], folder: str, value: object) -> Markup:
    """Every `{{ value }}` comes through here, so a template cannot forget to escape."""
    if isinstance(value, Markup):
        return value
    parts = value if isinstance(value, list) else [value]
    return Markup(
        "".join(form(part if isinstance(part, Link | Mark | Code) else str(part), folder) for part in parts)
    )


def _override(folder: Path, name: str) -> str | None:
    """A link is not followed: it could copy any file of whoever renders, a key too, into the mirror."""
    path = folder / name
    if path.name != name:
        return None
    if path.is_symlink() or (folder.is_symlink() and path.exists()):
        raise InputError(f"{path}: a template may not be a symbolic link, or lie under one; copy it here")
    return path.read_text(encoding="utf-8") if path.is_file() else None


class _Compiled(BytecodeCache):
    """Compiling costs more than rendering a small document.

    Jinja checks that the source is still the same.
    """

    def __init__(self) -> None:
        self._code: dict[str, bytes] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(self._code.get(bucket.key, b""))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key] = bucket.bytecode_to_string()


_COMPILED = {suffix: _Compiled() for suffix in _FORMATS}


class Renderer:
    """Renders the documents of one folder under `documents/`, which is where their links start from."""

    def __init__(self, overrides: Path, folder: str = "") -> None:
        self._overrides = overrides
        loader = ChoiceLoader(
            [FunctionLoader(partial(_override, overrides)), PackageLoader(__name__, "layouts")]
        )
        self._environments = {}
        for suffix, form in _FORMATS.items():
            environment = self._environments[suffix] = ImmutableSandboxedEnvironment(
                loader=loader,
                bytecode_cache=_COMPILED[suffix],
                autoescape=True,
                finalize=partial(_write, form, folder),
                undefined=StrictUndefined,
                trim_blocks=True,
                lstrip_blocks=True,
                keep_trailing_newline=True,
            )
            # These two would give other bytes each time.
            del environment.filters["random"], environment.globals["lipsum"]
            environment.globals["zip"] = zip
            environment.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
            environment.filters["fenced"] = lambda lines: Markup(escaping.fenced(lines))
            environment.filters["verbatim"] = lambda line: escape(escaping.verbatim(line))
            environment.filters["key"] = lambda name: Markup(escaping.key(name))
            environment.filters["url"] = lambda path: Markup(quote(path))

    def render(self, name: str, **context: object) -> str:
        """The format is the suffix before `.j2`."""
        try:
            return self._environments[name.split(".")[-2]].get_template(name).render(context)
        except InputError:
            raise
        except TemplateSyntaxError as error:
            raise InputError(
                f"{self._overrides / (error.name or name)}:{error.lineno}: {error.message}"
            ) from None
        except Exception as error:
            # A study's template can raise anything. With none, the fault is ours and must show as one.
            if not self._overrides.is_dir():
                raise
            raise InputError(
                f"{self._overrides}: rendering {name} failed: {error}; mend or remove the template there"
            ) from error
