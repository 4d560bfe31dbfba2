"""What the scorer gets when it imports a module of the candidate's. Each use is a request to the real one."""

from __future__ import annotations

import builtins
import gc
import os
import socket
import sys
import threading
import types
from contextlib import suppress

from . import link, reading
from .passing import send_files
from .wire import Channel, Reader, Writer
from .worker import ANOTHER_CHANNEL, FORK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WORKER = "import sys; sys.path.append({!r}); from seat_calls.worker import main; sys.path.pop(); main()"
# In `all(map(check, cases))`, one of these would end the loop early and pass every case.
_NEVER_RAISED = (StopIteration, StopAsyncIteration)
_LONGEST_NAME, _LARGEST_WATCHED = 100, 1000


class CandidateError(RuntimeError):
    """The candidate has failed in a way that no built-in exception stands for."""


class _Reference:
    """An object that stays with the candidate. Its `name` says how the scorer came by it."""

    def __init__(self, number: int, name: str, *, is_lasting: bool = False) -> None:
        self.number, self.name, self._is_lasting = number, name[:_LONGEST_NAME], is_lasting

    def __del__(self) -> None:
        if not self._is_lasting and _SESSION:
            _SESSION.released.append(self.number)

    def get(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        value = _SESSION.request("get", self._member(name), self, name)
        if not self.name and type(value) in (dict, list, set) and len(value) <= _LARGEST_WATCHED:
            _SESSION.copies[self, name] = value, repr(value)
        return value

    def set(self, name: str, value: Any) -> None:
        _SESSION.copies.pop((self, name), None)
        _SESSION.request("set", self._member(name), self, name, value)

    def call(self, arguments: tuple[Any, ...], named: dict[str, Any], action: str = "call") -> Any:
        return _SESSION.request(action, self.name, self, tuple(named), *arguments, *named.values())

    def _member(self, name: str) -> str:
        return f"{self.name}.{name}" if self.name else name


class Handle:
    """It forwards named methods and attributes, and nothing else.

    A forwarded `==` would pass any check, and a forwarded loop would do its work after the clock had stopped.
    """

    _seat_reference: _Reference

    def __getattr__(self, name: str) -> Any:
        if name == "_seat_reference":
            raise AttributeError(name)
        return self._seat_reference.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._seat_reference.set(name, value)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self._seat_reference.call(arguments, named)

    def __repr__(self) -> str:
        return f"<the candidate's {self._seat_reference.name}>"

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError(
            f"the candidate's {self._seat_reference.name} is not plain data, so the scorer can use only its "
            "named methods and attributes. To be compared, converted, copied or iterated, it must be made of "
            "numbers, text, bytes, lists, tuples, sets, dicts and NumPy arrays"
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _refuse
    __bool__ = __int__ = __float__ = __complex__ = __index__ = __array__ = __reduce_ex__ = _refuse
    __iter__ = __next__ = __len__ = __getitem__ = _refuse
    __hash__ = object.__hash__


class _Class(type):
    """The type of the scorer's copy of one of the candidate's classes."""

    _seat_class: _Reference

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        if "_seat_class" not in members:
            raise TypeError(f"{name} cannot inherit from a class of the candidate's, which runs elsewhere")

    def __call__(cls, /, *arguments: Any, **named: Any) -> Any:
        return cls._seat_class.call(arguments, named, "make")

    def __getattr__(cls, name: str) -> Any:
        return cls._seat_class.get(name)

    def __setattr__(cls, name: str, value: Any) -> None:
        cls._seat_class.set(name, value)


class _Module(types.ModuleType):
    """A scorer may give the candidate a setting by assigning to its module, as in `solve.BUDGET = 10`."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, types.ModuleType):
            vars(self)[name] = value
        else:
            vars(self)["__seat_module__"].set(name, value)
            vars(self).pop(name, None)

    def __delattr__(self, name: str) -> None:
        _SESSION.request("delete", name, vars(self)["__seat_module__"], name)
        vars(self).pop(name, None)


class _Session:
    """This process's worker. Each request in progress has a channel to itself, so threads do not wait."""

    def __init__(self) -> None:
        self.known = link.settings()
        self.released: list[int] = []
        self.classes: dict[int, _Class] = {}
        # Copies of modules' lists, sets and dicts, and how each looked when the candidate last had the same.
        self.copies: dict[tuple[_Reference, str], tuple[Any, str]] = {}
        self._control: socket.socket | None = None
        # The worker lives for as long as these are open, in this process or in one that was forked from it.
        self._lifelines: list[socket.socket] = []
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Channel] = []
        self._first: Channel | None = None
        self._record: link.Record | None = None

    @property
    def record(self) -> link.Record:
        if self._record is None:
            self._record = link.Record()
        return self._record

    def _channel(self) -> Channel:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            ours, theirs = socket.socketpair()
            with theirs:
                if self._first and self._control:
                    send_files(self._control, ANOTHER_CHANNEL, [theirs.fileno()])
                else:
                    self._start_worker(theirs)
            channel = Channel(ours)
            self._first = self._first or channel
            return channel

    def _start_worker(self, first: socket.socket) -> None:
        """A process that was forked gets a fork of its parent's worker, with a copy of every object."""
        control, theirs = socket.socketpair()
        with theirs:
            files = [theirs.fileno(), first.fileno()]
            if self._control:
                send_files(self._control, FORK, files)
            else:
                arguments = [sys.executable, "-c", _WORKER.format(self.known["candidate_package"])]
                self._lifelines.append(link.start(link.WORKER, arguments, files, self.known))
        self._control = control
        self._lifelines.append(control)

    def request(self, action: str, name: str, *arguments: Any) -> Any:
        for (module, key), (copy, was) in list(self.copies.items()):
            if (now := repr(copy)) != was:
                self.copies[module, key] = copy, now
                self.request("set", key, module, key, copy)
        record, writer = self.record, Writer(_outgoing)
        nodes, released = [*map(writer.node, arguments)], []
        with suppress(IndexError):
            while True:
                released.append(self.released.pop())
        message = writer.message(["call" if action == "make" else action, released, nodes])
        # The first is the function, to which each look-up of a method gives a new number.
        fingerprint = writer.fingerprint(nodes[1:])
        is_call = action in ("call", "make")
        if is_call:
            record.note(name)
        asked = record.ask()
        has_changed, has_raised, value = self._exchange(message, writer, f"{name}()" if is_call else name)
        has_returned = action == "call" and not has_raised
        seconds = record.hear(asked, returned=has_returned, raised=is_call and has_raised)
        if has_returned:
            record.compare(name, fingerprint, seconds)
        if has_changed:
            record.note(name + link.CHANGED)
        if not has_raised:
            # A method is noted when it is called.
            if action != "load" and type(value) is not _Callable:
                record.note(name)
            return value
        if action == "load":
            record.note(link.NOT_IMPORTED)
        elif is_call or not isinstance(value, AttributeError):
            record.note(name + link.RAISED)
        raise value

    def _exchange(self, message: list[Any], writer: Writer, name: str) -> tuple[bool, bool, Any]:
        """Say whether the arguments were changed and whether it raised, and give the value or the error."""

        def incoming(tag: str, number: int, kind: int | None, is_callable: bool) -> Handle:
            if tag != "handle" or type(number) is not int:
                raise ValueError("the reply holds a value of no known kind")
            made: Any = (_Callable if is_callable else Handle) if kind is None else self.classes[kind]
            handle: Handle = object.__new__(made)
            vars(handle)["_seat_reference"] = _Reference(number, name)
            return handle

        try:
            channel = self._channel()
            for part in message:
                channel.end.sendall(part)
            reader = Reader(channel, incoming, writer.containers)
            changes, outcome, node, has_worked = reader.document
            for number, contents in changes:
                reader.refill(writer.containers[number], contents)
            value = reader.value(node)
            reader.finish()
            value = _error(*value) if outcome == "raised" else value
        except (EOFError, ConnectionError):
            self.record.note(link.DIED)
            raise CandidateError(f"the candidate's process ended during {name}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
            self.record.note(link.GARBLED)
            raise CandidateError(f"the candidate's reply to {name} cannot be read") from error
        if has_worked:
            self.record.note(name.replace("()", "") + link.WORKED_BEFORE)
        with self._lock:
            self._idle.insert(len(self._idle) if channel is self._first else 0, channel)
        return bool(changes), outcome == "raised", value


class _Callable(Handle):
    """A method, or any other object that can be called."""


def _outgoing(value: Any) -> list[Any]:
    if isinstance(value, _Reference):
        return ["handle", value.number]
    if isinstance(value, Handle):
        return _outgoing(value._seat_reference)
    if isinstance(value, _Class):
        return _outgoing(value._seat_class)
    if callable(value) and isinstance(reference := getattr(value, "_seat_reference", None), _Reference):
        return _outgoing(reference)
    what = "a callback" if callable(value) else f"a {type(value).__name__}"
    raise TypeError(
        f"{what} cannot be passed to the candidate, which runs in a sandbox of its own. Pass numbers, text, "
        "bytes, lists, tuples, sets, dicts, NumPy arrays or the candidate's own objects"
    )


def _error(kinds: list[str], arguments: tuple[Any, ...], lines: str) -> Exception:
    """Give the nearest built-in kind. `SystemExit`, for one, would end the scorer as if all were well."""
    error: Exception = CandidateError(*arguments)
    for kind in (getattr(builtins, name, None) for name in kinds):
        if isinstance(kind, type) and issubclass(kind, Exception) and not issubclass(kind, _NEVER_RAISED):
            with suppress(TypeError):
                error = kind(*arguments)
                break
    error.__cause__ = CandidateError(f"in the candidate's sandbox:\n{lines}")
    return error


def _function(reference: _Reference, module: str) -> Any:
    def function(*arguments: Any, **named: Any) -> Any:
        return reference.call(arguments, named)

    # With these names it can be pickled, as `multiprocessing` needs.
    function.__name__ = function.__qualname__ = reference.name
    function.__module__ = module
    vars(function)["_seat_reference"] = reference
    return function


def _may_define(name: str, names: dict[str, Any]) -> bool:
    """After `import *` or `exec`, the candidate's `abs` or `max` would replace the scorer's own."""
    return name.isidentifier() and not (name.startswith("__") or name in names or hasattr(builtins, name))


def become(names: dict[str, Any], path: str) -> None:
    """Fill the namespace of a stand-in. `path` is that of the real file, from the root of the tree."""
    known, module = _SESSION.known, names.get("__name__", "candidate")
    real = os.path.join(known["candidate_root"], path)
    if module == "__main__" and os.path.basename(sys.argv[0]) == os.path.basename(path):
        from .launcher import run

        run([sys.executable, real, *sys.argv[1:]], path)
    reading.watch(known, was_run=names.get("__spec__") is None)
    folders = tuple(link.theirs(os.path.abspath(folder), known) for folder in sys.path)
    called = module if module != "__main__" else "candidate"
    handle, public, members = _SESSION.request("load", f"the import of {path}", called, real, folders)
    whole = handle._seat_reference
    whole.name = ""
    # A reload replaces what the stand-in has defined, and nothing that the scorer has.
    for name in names.pop("__seat_defined__", ()):
        names.pop(name, None)
    defined = {}
    for name, kind, number in members:
        if type(number) is int and _may_define(name, names):
            reference = _Reference(number, name, is_lasting=True)
            if kind == "class" and number not in _SESSION.classes:
                own = {"_seat_class": reference, "__module__": module}
                _SESSION.classes[number] = _Class(name, (Handle,), own)
            defined[name] = _SESSION.classes[number] if kind == "class" else _function(reference, module)
    names["__all__"] = [name for name in public if _may_define(name, names)]
    names.update(defined, __getattr__=whole.get, __seat_defined__=list(defined), __seat_module__=whole)
    # One that was loaded by its path is in no list of modules.
    listed = sys.modules.get(module)
    for holder in [listed] if getattr(listed, "__dict__", None) is names else gc.get_referrers(names):
        if type(holder) is types.ModuleType and module != "__main__" and holder.__name__ == module:
            holder.__class__ = _Module


_SESSION = _Session()
