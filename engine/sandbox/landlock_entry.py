"""A program that puts itself under Landlock, and then becomes the command that follows its first argument.

It is run by its path, without Seatledger's imports. See https://docs.kernel.org/userspace-api/landlock.html.
"""

import ctypes
import errno
import json
import os
import signal
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

# What may be done at a path and beneath it. `USE` is to write what is already there, such as a device.
NOTHING, READ, USE, WRITE = range(4)
_CANNOT_RUN = 127

# As root, a command keeps only CAP_CHOWN, DAC_OVERRIDE, FOWNER, IPC_LOCK and SYS_NICE, none of which gets
# past Landlock. With CAP_SYS_ADMIN or PERFMON it could read another process's variables in /proc.
_KEPT_CAPABILITIES = sum(1 << number for number in (0, 1, 3, 14, 23))
_CAPABILITY_VERSION = 0x20080522
_AF_UNIX, _TIOCSTI = 1, 0x5412
# Landlock sees none of these calls. Each fails as it may on any machine, so that programs do without it.
_UNSEEN_CALLS: dict[int, list[str | int]] = {
    # A ring makes sockets and sets attributes out of seccomp's sight. The others reach what outlasts a run.
    errno.ENOSYS: [
        *("io_uring_setup", "add_key", "keyctl", "request_key", "mq_open", "mq_unlink"),
        *("shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv", "msgctl"),
        *("semget", "semop", "semtimedop", "semctl"),
        # These are setxattrat and removexattrat, which older releases of libseccomp cannot name.
        *(463, 466),
    ],
    # Attributes could carry data to a later run, on a file that cannot be written.
    errno.ENOTSUP: ["setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"],
    # A watch would tell the names of hidden files as others open them.
    errno.EMFILE: ["inotify_init", "inotify_init1", "fanotify_init"],
}


def rules(levels: Mapping[str, int]) -> Iterator[tuple[int, int]]:
    """Give an open file and its level for each rule that is needed. `levels` must have one for "/".

    A rule allows things at a path and at all that is beneath it, and no rule can take that back. So a folder
    gets only the lowest level of anything beneath it, and each of its other entries gets a rule of its own.
    """
    lowest: dict[str, int] = {}
    ways: dict[str, set[str]] = {}
    for path, level in levels.items():
        lowest[path] = min(level, lowest.get(path, level))
        while path != "/":
            path, name = os.path.split(path)
            lowest[path] = min(level, lowest.get(path, level))
            ways.setdefault(path, set()).add(name)
    # A rule belongs to an inode, and a hard link or a bind mount gives one inode two paths.
    ceilings: dict[tuple[int, int], int] = {}
    for path, level in lowest.items():
        with suppress(OSError):
            status = os.lstat(path)
            inode = status.st_dev, status.st_ino
            ceilings[inode] = min(level, ceilings.get(inode, level))

    waiting = [("/", NOTHING, NOTHING)]
    while waiting:
        path, level, granted = waiting.pop()
        level = levels.get(path, level)
        try:
            file = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        status = os.fstat(file)
        own = min(level, ceilings.get((status.st_dev, status.st_ino), level))
        # What a link leads to is judged by its own path.
        if own > granted and not stat.S_ISLNK(status.st_mode):
            yield file, own
        # A file of /proc keeps its inode, and so its rule, only while something holds it open.
        if path.startswith("/proc/"):
            os.set_inheritable(file, True)
        else:
            os.close(file)
        if stat.S_ISDIR(status.st_mode) and (names := ways.get(path)):
            with suppress(OSError):
                names = names.union(os.listdir(path) if own < level else ())  # noqa: PTH208
            waiting += ((os.path.join(path, name), level, max(own, granted)) for name in names)  # noqa: PTH118


def _restrict_files(levels: Mapping[str, int], abi: int, *, is_confined: bool) -> None:
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope, fs_for_abi, scope_for_abi

    read = AccessFS.EXECUTE | AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.RESOLVE_UNIX
    use = read | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
    write = use | AccessFS.REFER | AccessFS.REMOVE_DIR | AccessFS.REMOVE_FILE | AccessFS.MAKE_DIR
    write |= AccessFS.MAKE_REG | AccessFS.MAKE_SOCK | AccessFS.MAKE_FIFO | AccessFS.MAKE_SYM
    handled = (write | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK) & fs_for_abi(abi)
    scopes = (Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) & scope_for_abi(abi) if is_confined else Scope.NONE
    with Ruleset(handled_fs=handled, handled_net=AccessNet.NONE, scoped=scopes, best_effort=False) as ruleset:
        for file, level in rules(levels):
            rights = {READ: read, USE: use, WRITE: write}[level]
            if not stat.S_ISDIR(os.fstat(file).st_mode):
                rights &= use & ~AccessFS.READ_DIR
            try:
                ruleset.allow_path(f"/proc/self/fd/{file}", rights)
            except OSError as error:
                # The kernel's own objects, such as a mounted namespace, take no rule and need none.
                if error.errno != errno.EBADFD:
                    raise
        ruleset.restrict()


def _restrict_calls(*, is_confined: bool, has_network: bool) -> None:
    import pyseccomp

    # libseccomp kills a thread that calls the kernel as another architecture, which these rules would miss.
    calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for number, names in _UNSEEN_CALLS.items():
        for name in names if is_confined else [name for name in names if name == "io_uring_setup"]:
            calls.add_rule(pyseccomp.ERRNO(number), name)
    # This types into a terminal. The kernel reads only 32 bits of the request.
    typing = pyseccomp.Arg(1, pyseccomp.MASKED_EQ, 0xFFFFFFFF, _TIOCSTI)
    calls.add_rule(pyseccomp.ERRNO(errno.EPERM), "ioctl", typing)
    for name in () if has_network else ("socket", "socketpair"):
        calls.add_rule(pyseccomp.ERRNO(errno.ENETUNREACH), name, pyseccomp.Arg(0, pyseccomp.NE, _AF_UNIX))
    calls.load()


def _drop_capabilities() -> None:
    """They cannot come back, even to root, since Landlock forbids new privileges."""
    libc = ctypes.CDLL(None, use_errno=True)
    # The effective, permitted and inheritable sets, first their lower halves and then their upper ones.
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    if libc.capget(header, sets) == 0:
        sets[:] = [*(each & _KEPT_CAPABILITIES for each in sets[:3]), 0, 0, 0]
        if libc.capset(header, sets) == 0:
            return
    raise OSError(ctypes.get_errno(), "capabilities cannot be dropped")


def main() -> None:
    settings, arguments, levels = json.loads(sys.argv[1]), sys.argv[2:], {}
    while arguments[0] != "--":
        level, _, path = arguments.pop(0).partition(":")
        levels[path] = int(level)
    sys.path += settings["libraries"]
    try:
        # Python may have changed the variables as it started.
        with open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            variables = dict(pair.split(b"=", 1) for pair in file.read().split(b"\0") if b"=" in pair)
        if settings["is_confined"] or not settings["has_network"]:
            _restrict_calls(is_confined=settings["is_confined"], has_network=settings["has_network"])
        _restrict_files(levels, settings["abi"], is_confined=settings["is_confined"])
        _drop_capabilities()
        os.chdir(settings["cwd"])
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        os.execvpe(arguments[1], arguments[1:], variables)
    except OSError as error:
        print(f"{arguments[1]} cannot be started under Landlock: {error}", file=sys.stderr)
        sys.exit(_CANNOT_RUN)


if __name__ == "__main__":
    main()
