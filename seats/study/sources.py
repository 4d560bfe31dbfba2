"""Finds the code that a plan pinned, and publishes it in the study."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Source
from ...charter.search.changes import pack
from ...charter.search.records import CandidateRecord
from ...charter.state.state import State
from ...ledger import disk
from ...ledger.errors import InputError, Unavailable
from .artifacts import Artifacts
from .candidate_code import changes_of
from .study import Study

if TYPE_CHECKING:
    from .published import Locate


def note_repository(study: Study, source: Source, root: Path) -> None:
    study.home.save(f"sources/{source.digest}.json", str(root))


def find_source(
    study: Study, matrix: Matrix, locate: "Locate | None" = None, of: Source | None = None
) -> str:
    """The repository or archive that holds a command plan's pinned tree, or that `of` one of its commits.

    `locate` finds the sealed data that a published archive may need to be made whole.
    """
    from ...engine import command
    from . import published

    pinned = of or matrix.pins.source
    assert pinned

    def places() -> Iterator[Path]:
        yield from filter(None, (_around(), _remembered(study, pinned)))
        yield published.whole(study, pinned, locate)

    for place in places():
        with suppress(InputError):
            if place.exists():
                command.check_source(place, pinned)
                return str(place)
    raise InputError(
        f"plan {matrix.plan.name} runs commit {pinned.commit[:12]}, which is not here; run this inside a "
        "clone of its repository, or have its author run `seat mirror --with-source`"
    )


def _around() -> Path | None:
    return next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists()), None)


def _remembered(study: Study, source: Source) -> Path | None:
    return Path(path) if (path := study.home.load(f"sources/{source.digest}.json", str)) else None


def working_trees(study: Study, matrix: Matrix, repository: str) -> list[Path]:
    """List the trees that a plan's commands may reach: where it runs from, and where it was registered."""
    assert matrix.pins.source
    known = dict.fromkeys([Path(repository), _remembered(study, matrix.pins.source)])
    return [it for it in known if it and (it / ".git").exists()]


def find_inputs(root: Path, repository: Path, source: Source, patterns: list[str]) -> dict[str, list[str]]:
    """The files under `root` that each of a plan's `inputs` names."""
    from ...engine import command

    pinned = command.check_source(repository, source) if patterns else {}
    return {pattern: command.input_files(root, source.folder, pattern, pinned) for pattern in patterns}


def matching_inputs(study: Study, matrix: Matrix, repository: str) -> tuple[Path, dict[str, list[str]]]:
    """Where the pinned inputs are. Others of the same names are refused before anything is claimed."""
    from ...engine import command

    source, pinned = matrix.pins.source, matrix.pins.inputs
    assert source
    problems = []
    for root in dict.fromkeys([*working_trees(study, matrix, repository), _around() or Path.cwd()]):
        found = find_inputs(root, Path(repository), source, list(pinned))
        wrong = [it for it, paths in found.items() if command.input_digest(root, paths) != pinned[it]]
        if not wrong:
            return root, found
        problems.append(f"{wrong[0]!r} in {root} {'has changed' if found[wrong[0]] else 'names no file'}")
    raise InputError(
        f"plan {matrix.plan.name} pinned its inputs, and {problems[0]}; put the registered files there, "
        "or revise the plan"
    )


def check_engine(matrix: Matrix) -> None:
    """Refuse to run an engine plan on other code than it pinned."""
    from ...engine.builtin import pins

    pinned, here, name = matrix.pins.source, pins.source(matrix.plan), matrix.plan.name
    assert pinned
    if here.digest != pinned.digest:
        files = f" in {', '.join(changed[:5])}" if (changed := _differing(pinned, here)) else ""
        raise InputError(
            f"plan {name} pinned engine code {pinned.digest[:12]} (Seatledger {pinned.version}), and this "
            f"install's differs{files}. Install the pinned code, or go on with this code and keep every "
            f"finished run: `seat revise {shlex.quote(name)} --keep --reason WHY`"
        )


def keep_engine(study: Study, matrix: Matrix) -> Path | None:
    """This user's archive of an engine plan's code, made while that code is installed so as to outlast it."""
    from ...engine.builtin import pins

    assert matrix.pins.source
    archive = study.home.private_folder("sources") / f"{matrix.pins.source.digest}.tar"
    with suppress(InputError):
        if not archive.exists():
            check_engine(matrix)
            with disk.replacing(archive) as draft:
                pins.export_source(matrix.plan, draft)
        return archive
    return None


def changed_files(study: Study, old: Matrix, new: Matrix) -> list[str]:
    """Empty if the old code is not at hand."""
    before, after = old.pins.source, new.pins.source
    if not (before and after) or before.digest == after.digest or old.plan.mode != new.plan.mode:
        return []
    if new.plan.engine:
        return _differing(before, after)
    from ...engine import command

    with suppress(InputError):
        names = command.changed_files(find_source(study, old), before, find_source(study, new), after)
        # A file's name need not be valid text.
        return [os.fsencode(name).decode(errors="replace") for name in names]
    return []


def export_sources(study: Study) -> list[str]:
    """Put the pinned code of each revision of each plan into the study. Says what was left out."""
    from . import published

    matrices = study.read(published.revisions)
    publisher, done, missing = published.Publisher(study, matrices), set[str](), list[str]()
    pinned = [(matrix, source) for matrix in matrices for source in matrix.pins.sources]
    for matrix, source in pinned:
        if source.digest in done:
            continue
        done.add(source.digest)
        if published.path_of(study, source).exists() and (matrix.plan.engine or not publisher.seals_data):
            continue
        try:
            place = (
                keep_engine(study, matrix)
                if matrix.plan.engine
                else Path(find_source(study, matrix, of=source))
            )
        except InputError:
            if published.path_of(study, source).exists():
                continue
            raise
        if place:
            missing += filter(None, [publisher.publish(place, source)])
        else:
            missing.append(
                f"the engine code of plan {matrix.plan.name}, revision {matrix.revision} "
                f"(Seatledger {source.version}) is not on this machine, so it was not published"
            )
    return missing + study.read(lambda state: [*_export_candidates(study, state)])


def _export_candidates(study: Study, state: State) -> Iterator[str]:
    """Export the candidates that were proposed before a revision of their search said `publish`."""
    artifacts = Artifacts(study.folder)
    for plan in (it for it in state.plans() if (search := state.matrix(it).plan.search) and search.publish):
        for it in state.view.scan(CandidateRecord, f"{plan.key}/"):
            try:
                # Unpacked first, or a candidate could name another seat's private file as its code.
                if changes := changes_of(study, state, it.index):
                    artifacts.put_bytes(pack(changes), mirrored=True)
            except (InputError, Unavailable) as error:
                yield str(error)


def _differing(old: Source, new: Source) -> list[str]:
    """Seatledger 0.1.0 listed no files, so nothing can be said of what it pinned."""
    paths = old.files.keys() | new.files.keys() if old.files else ()
    return sorted(path for path in paths if old.files.get(path) != new.files.get(path))
