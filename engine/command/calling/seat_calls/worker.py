"""Holds the candidate's real modules for one process of the scorer, and answers that process's requests."""

from __future__ import annotations

import builtins
import importlib.util
import itertools
import operator
import os
import socket
import sys
import threading
import time
import traceback
import types
from contextlib import suppress

from .passing import receive_files
from .wire import Channel, Reader, Writer, raw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What the scorer may ask for on the socket that carries no calls.
ANOTHER_CHANNEL, FORK = b"c", b"f"
_LONGEST_TEXT = 8000
_IDLE_SECONDS = 0.01


def main() -> None:
    control, first = map(int, sys.argv[1:])
    del sys.argv[1:]
    _Worker().run(control, first)


class _Worker:
    def __init__(self) -> None:
        # These are the objects to which the scorer holds handles, and the classes of which it has a copy.
        self._held: dict[int, Any] = {}
        self._classes: dict[type, int] = {}
        self._numbers = itertools.count()
        self._loaded: set[str] = set()
        self._open: list[int] = []
        # The processor time at the last reply, if the candidate had left a thread of its own running.
        self._left_at: float | None = None

    def run(self, control: int, first: int) -> None:
        """The first channel is served by the main thread, since only that one may handle signals."""
        self._open = [control, first]
        threading.Thread(target=self._listen, args=(socket.socket(fileno=control),), daemon=True).start()
        self._serve(first)
        threading.Event().wait()

    def _listen(self, control: socket.socket) -> None:
        while True:
            wanted, files = receive_files(control)
            if wanted == ANOTHER_CHANNEL:
                self._open += files
                threading.Thread(target=self._serve, args=files, daemon=True).start()
            elif wanted != FORK:
                os._exit(0)
            elif os.fork():
                for file in files:
                    os.close(file)
            else:
                # The parent's sockets are replaced, not closed, since objects here still know their numbers.
                nothing = os.open(os.devnull, os.O_RDONLY)
                for file in self._open:
                    os.dup2(nothing, file)
                self.run(*files)

    def _serve(self, file: int) -> None:
        channel = Channel(socket.socket(fileno=file))
        try:
            while True:
                for part in self._answer(Reader(channel, lambda _, number: self._held[number])):
                    channel.end.sendall(part)
        except (EOFError, OSError):
            self._open.remove(file)
            channel.close()
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def _answer(self, reader: Reader) -> list[Any]:
        has_worked = self._left_at is not None and time.process_time() - self._left_at > _IDLE_SECONDS
        action, released, nodes = reader.document
        arguments = [*map(reader.value, nodes)]
        for number in released:
            self._held.pop(number, None)
        given = reader.containers
        before = [*map(_snapshot, given)]

        def reply(outcome: str, value: Any) -> list[Any]:
            writer = Writer(self._handle, given)
            changed = [number for number, was in enumerate(before) if _has_changed(given[number], was)]
            changes = [[number, writer.contents(given[number])] for number in changed]
            message = writer.message([changes, outcome, writer.node(value), has_worked])
            # With one channel, this process has two threads of its own.
            has_thread = len(self._open) == 2 and threading.active_count() > 2
            self._left_at = time.process_time() if has_thread else None
            return message

        try:
            return reply("returned", getattr(self, f"_{action}")(*arguments))
        except BaseException as error:
            return reply("raised", _described(error))

    def _handle(self, value: Any) -> list[Any]:
        known = (self._classes[kind] for kind in type(value).__mro__ if kind in self._classes)
        return ["handle", self._hold(value), next(known, None), callable(value)]

    def _hold(self, value: Any) -> int:
        self._held[number := next(self._numbers)] = value
        return number

    def _get(self, owner: Any, name: str) -> Any:
        return getattr(owner, name)

    def _set(self, owner: Any, name: str, value: Any) -> None:
        setattr(owner, name, value)

    def _delete(self, owner: Any, name: str) -> None:
        delattr(owner, name)

    def _call(self, function: Any, names: tuple[str, ...], *arguments: Any) -> Any:
        """The last arguments go by these names."""
        plain = len(arguments) - len(names)
        return function(*arguments[:plain], **dict(zip(names, arguments[plain:])))

    def _load(self, name: str, path: str, folders: tuple[str, ...]) -> Any:
        """Give the module, its public names, and a kind and a number for each function and class."""
        own = [folder for folder in (os.path.dirname(path), *sys.path) if folder not in folders]
        sys.path[:] = [*folders, *own]
        module = self._import(name, path)
        members = []
        for key, value in list(vars(module).items()):
            if isinstance(value, type):
                if value not in self._classes:
                    self._classes[value] = self._hold(value)
                members.append((key, "class", self._classes[value]))
            elif isinstance(value, (types.FunctionType, types.BuiltinFunctionType)):
                members.append((key, "function", self._hold(value)))
        plain = (key for key, value in vars(module).items() if not isinstance(value, types.ModuleType))
        return module, list(getattr(module, "__all__", (key for key in plain if key[:1] != "_"))), members

    def _import(self, name: str, path: str) -> types.ModuleType:
        """By its name if that leads to the file, so that the candidate's other modules get the same one."""
        is_first = name not in self._loaded
        self._loaded.add(name)
        found = None
        with suppress(ImportError, ValueError):
            found = importlib.util.find_spec(name)
        if is_first and found and found.origin and os.path.realpath(found.origin) == os.path.realpath(path):
            return importlib.import_module(name)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def _snapshot(container: Any) -> Any:
    if isinstance(container, dict):
        return [*container, *container.values()]
    if isinstance(container, (list, set, bytearray)):
        return container.copy()
    if not container.flags.writeable:
        return None
    return container.ravel().tolist() if container.dtype.hasobject else bytearray(_in_memory(container))


def _has_changed(container: Any, was: Any) -> bool:
    if isinstance(was, list):
        now = container if isinstance(container, list) else _snapshot(container) or []
        return len(now) != len(was) or not all(map(operator.is_, now, was))
    if isinstance(container, (set, bytearray)):
        return bool(was != container)
    return was is not None and bool(was != _in_memory(container))


def _in_memory(numbers: Any) -> memoryview:
    return raw(numbers.T if numbers.flags.f_contiguous else numbers)


def _described(error: BaseException) -> tuple[list[str], tuple[Any, ...], str]:
    """Give the built-in classes that an error belongs to, its arguments, and its traceback."""
    kinds = [kind for kind in type(error).__mro__ if getattr(builtins, kind.__name__, None) is kind]
    text = str(error)[:_LONGEST_TEXT]
    if kinds[0] is not type(error) or not isinstance(error, Exception):
        arguments: tuple[Any, ...] = (f"{type(error).__name__}: {text}",)
    else:
        arguments = error.args if all(type(part) in (str, int, float) for part in error.args) else (text,)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    return [kind.__name__ for kind in kinds], arguments, "".join(lines)[-_LONGEST_TEXT:]
