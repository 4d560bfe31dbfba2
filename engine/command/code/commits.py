"""Commits that a plan compares. Each must run its own code, and not something that all of them share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from git import Git

from ....charter import InputError
from ....charter.plans.plan import Plan, Source
from .candidate import commit_named
from .source import check_source
from .working_tree import environments, is_under, listed

_EXTENSIONS = (".so", ".pyd", ".dylib")
_COMPILED = (*_EXTENSIONS, ".a", ".o", ".jar", ".class", ".wasm")
# ELF, and Mach-O for one processor or for several.
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def first_parents(root: Path, start: str, end: str) -> list[str]:
    """List the commit that a range begins from, and then its own commits, oldest first."""
    ends = f"{commit_named(root, start)}..{commit_named(root, end)}"
    lines = [
        line.split()
        for line in Git(root).rev_list("--first-parent", "--reverse", "--parents", ends).splitlines()
    ]
    if not lines:
        raise InputError(f"{end} has no commit that {start} lacks; did you mean {end}..{start}?")
    if len(lines[0]) < 2:
        raise InputError(f"the first parents of {end} do not lead back to {start}; is this a shallow clone?")
    return [lines[0][1], *(line[0] for line in lines)]


def described(root: Path, commits: Sequence[str]) -> list[tuple[str, str]]:
    """Give each commit's short name, and the first line of its message."""
    said = Git(root).log(
        "--no-walk=unsorted",
        "--no-show-signature",
        "-z",
        "--format=%h %s",
        *commits,
        "--",
        stdout_as_string=False,
    )
    lines = said.decode(errors="replace").split("\0")[: len(commits)]
    return [(short, subject) for short, _, subject in (line.partition(" ") for line in lines)]


def refuse_shared_programs(plan: Plan, root: Path, sources: Sequence[Source], inputs: Iterable[str]) -> None:
    """Refuse what was compiled in the working tree, from whichever commit was there at the time."""
    inputs, known = list(inputs), environments(root)
    program = (
        os.path.relpath(root / sources[0].folder / plan.command[0], root) if "/" in plan.command[0] else ""
    )
    if program in inputs:
        raise InputError(
            f"inputs: {program} is the command's program, so every commit would run the same one"
        )
    if program.startswith("..") and _is_loose_program(root / program):
        raise InputError(
            f"{plan.command[0]} lies outside the repository, so every commit would run the same one. Have "
            "the build leave it in the commit's tree. If it is a tool that reads the commit's files, put "
            "its folder on PATH"
        )
    if plan.build:
        return

    def found() -> Iterator[str]:
        is_inside = program and not program.startswith("..") and not is_under(program, known)
        if (
            is_inside
            and (root / program).is_file()
            and any(program not in check_source(root, source) for source in sources)
        ):
            yield program
        yield from (path for path in inputs if _is_compiled(root / path))
        elsewhere = [f":(exclude,literal){folder}" for folder in known] + [
            ":(exclude,glob)**/node_modules/**"
        ]
        wanted = [f"*{ending}" for ending in _EXTENSIONS]
        yield from listed(
            root, "ls-files", "--others", "--ignored", "--exclude-standard", "--", *wanted, *elsewhere
        )

    if shared := next(found(), None):
        raise InputError(
            f"git does not hold {shared}, so no commit would run its own build of it. Give the command that "
            'makes it, as in `--build make`, or build = ["make"] in a plan. '
            "If the runs do not use it, give `true` as the build"
        )


def _is_loose_program(file: Path) -> bool:
    """Say whether it is compiled, and is no part of an installation, as an interpreter is."""
    folder = file.parent.resolve()
    is_on_path = any(folder == Path(listed).resolve() for listed in os.get_exec_path())
    is_installed = is_on_path or (
        folder.name == "bin" and (folder.parent / "lib").is_dir() and not _is_build(folder)
    )
    return not is_installed and file.is_file() and _is_compiled(file)


def _is_build(folder: Path) -> bool:
    return any((folder.parent / name).exists() for name in ("CMakeCache.txt", "build.ninja", "Makefile"))


def _is_compiled(file: Path) -> bool:
    with file.open("rb") as content:
        return file.suffix in _COMPILED or content.read(4) in _PROGRAM_STARTS
