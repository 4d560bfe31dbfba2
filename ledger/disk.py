"""File operations that survive a crash, and the lock that orders writers."""

import errno
import fcntl
import math
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import Unavailable

READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"{error.filename or 'the disk'}: {error.strerror or error}; nothing was lost"
        ) from error


def flush(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS, fsync stops at the drive's cache. Network file systems there have no full flush.
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full)


@contextmanager
def opened(path: Path, flags: int, mode: int = 0o666) -> Iterator[int]:
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names."""
    with opened(path, os.O_RDONLY) as descriptor:
        try:
            flush(descriptor)
        except OSError as error:
            # A read-only medium has nothing to flush, and may say so.
            if error.errno not in (errno.EINVAL, errno.EROFS):
                raise


def write_all(descriptor: int, data: bytes, offset: int = 0) -> None:
    view = memoryview(data)
    while view:
        written = os.pwrite(descriptor, view, offset)
        view, offset = view[written:], offset + written


def share(path: Path) -> None:
    """Whoever may write a folder may write what we make in it, whatever our umask: users share studies."""
    folder, own = path.parent.stat().st_mode, path.stat().st_mode
    if folder & stat.S_ISVTX:
        return
    bits = (0o070 if folder & stat.S_IWGRP else 0) | (0o007 if folder & stat.S_IWOTH else 0)
    if (bits := bits & (0o777 if stat.S_ISDIR(own) else 0o666)) & ~own:
        path.chmod(stat.S_IMODE(own) | bits)


def is_writable(folder: Path) -> bool:
    """Raises OSError if the disk cannot tell, for a failing disk must not pass for a read-only study."""
    if os.access(folder, os.W_OK):
        return True
    import tempfile

    # `os.access` gives False for any error.
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno not in (*READ_ONLY, errno.ENOENT):
            raise
        return False
    return True


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        with suppress(FileExistsError):
            path.mkdir()
            share(path)
        sync(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. Readers, and a crash, see the old file or the whole new one."""
    make_folder(path.parent)
    draft = path.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        yield draft
        share(draft)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def replace(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


# The files that this process has open in `locked`. A POSIX lock belongs to the process, and closing any
# descriptor of its file drops it, so no other thread may so much as open one of these.
_open_here: set[Path] = set()
_open_here_changed = threading.Condition()


@contextmanager
def locked(path: Path, flags: int, *, shared: bool = False, wait: bool = True) -> Iterator[int]:
    """Open one of this user's own files, and hold it against other threads, processes and hosts.

    Without `wait` it raises BlockingIOError if the file is held. The lock dies with its holder. The file
    must be opened in no other way, and always by the same path.
    """
    with _open_here_changed:
        if not _open_here_changed.wait_for(lambda: path not in _open_here, None if wait else 0):
            raise BlockingIOError(errno.EAGAIN, "held by this process", str(path))
        _open_here.add(path)
    try:
        descriptor = os.open(path, flags, 0o600)
        try:
            _lock_both_ways(descriptor, path, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, wait)
            yield descriptor
        finally:
            # The work under the lock is settled by now, and an error here would misreport it. Unlocking is
            # not left to `close`, which may fail; this process would then wait for itself.
            with suppress(OSError):
                fcntl.lockf(descriptor, fcntl.LOCK_UN)
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            with suppress(OSError):
                os.close(descriptor)
    finally:
        with _open_here_changed:
            _open_here.remove(path)
            _open_here_changed.notify_all()


def read_unless_locked(path: Path) -> bytes | None:
    """The start of a file that is used with `locked`, or None if it is held. Threads may ask at once."""
    with (
        _open_here_changed,
        suppress(BlockingIOError),
        locked(path, os.O_RDONLY, shared=True, wait=False) as held,
    ):
        return os.pread(held, 4096, 0)
    return None


def _lock_both_ways(descriptor: int, path: Path, kind: int, wait: bool) -> None:
    """The POSIX lock is the one that other hosts see: GPFS keeps an `flock` within its node.

    The `flock` is the one that Seatledger 0.1.0 sees, and it queues this host's waiters with no polling.
    """
    try:
        fcntl.flock(descriptor, kind | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    if _try_posix(descriptor, path, kind):
        return
    # On NFS, SMB and macOS the two kinds are one, so our own `flock` may be all that is in the way.
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    if not _wait_posix(descriptor, path, kind, math.inf if wait else 0):
        raise BlockingIOError(errno.EAGAIN, "held by another process", str(path))


def _try_posix(descriptor: int, path: Path, kind: int) -> bool:
    try:
        fcntl.lockf(descriptor, kind | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise Unavailable(
            f"{path} cannot be locked ({error.strerror}); its file system must have POSIX locks, which "
            "Lustre has when mounted with `flock`, and NFS with its lock service"
        ) from None
    return True


def _wait_posix(descriptor: int, path: Path, kind: int, patience: float) -> bool:
    # Polling, because a blocking wait can only be ended by a signal, and only in the main thread. The kernel
    # would also take two threads that wait for different files for a deadlock.
    deadline, pause = time.monotonic() + patience, 0.0005
    while not _try_posix(descriptor, path, kind):
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)
    return True


class Lock:
    """The lock on a study: a POSIX one, which works across NFS hosts and dies with its holder.

    POSIX locks belong to the process, and closing any descriptor of the file drops them. So all threads
    share one `Lock` for a path, through `Lock.at`, and take turns at it. A thread may enter it again.
    """

    _all: dict[Path, "Lock"] = {}

    def __init__(self, path: Path) -> None:
        self.path = path
        self._turn = threading.RLock()
        self._held = False

    @classmethod
    def at(cls, path: Path) -> "Lock":
        return cls._all.setdefault(path, cls(path))

    @contextmanager
    def hold(self, *, reading: bool = False) -> Iterator[None]:
        """A reader of a study that it may not write goes on without the lock."""
        patience = float(os.environ.get("SEAT_LOCK_SECONDS", "60"))
        if not self._turn.acquire(timeout=patience):
            raise self._stuck(patience)
        descriptor = None
        try:
            if not self._held and (descriptor := self._open(reading)) is not None:
                if not _wait_posix(descriptor, self.path, fcntl.LOCK_EX, patience):
                    raise self._stuck(patience)
                self._held = True
            yield
        finally:
            try:
                if descriptor is not None:
                    self._held = False
                    os.close(descriptor)
            finally:
                self._turn.release()

    def _open(self, reading: bool) -> int | None:
        try:
            with suppress(FileNotFoundError):
                return os.open(self.path, os.O_RDWR | os.O_NOFOLLOW)
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except OSError as error:
            if error.errno not in READ_ONLY:
                raise
            if reading:
                return None
            raise Unavailable(f"{self.path.parent} is read-only for this user; nothing was written") from None
        with suppress(PermissionError):
            share(self.path)
        return descriptor

    def _stuck(self, patience: float) -> Unavailable:
        return Unavailable(
            f"{self.path} has been locked for {patience:g} s; end the process that holds it, and try again"
        )
