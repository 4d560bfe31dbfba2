"""The pinned code that a study publishes in `source/`, which never holds sealed data."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan, Source
from ...charter.state.state import State
from ...engine.command import check_source
from ...engine.command.code import withheld
from ...engine.command.code.sealed import SealedData
from ...ledger import disk
from ...ledger.errors import InputError
from .data import datasets_of
from .study import Study

# Finds a plan's data set by its name and digest.
Locate = Callable[[Plan, str, str], Path]
FOLDER = "source"


def path_of(study: Study, source: Source) -> Path:
    return study.folder / FOLDER / f"{source.digest}.tar"


def revisions(state: State) -> list[Matrix]:
    return [state.matrix(plan, at + 1) for plan in state.plans() for at in range(len(plan.revisions))]


def whole(study: Study, source: Source, locate: Locate | None) -> Path:
    """The published archive or, if sealed files were left out of it, a private one that has them again."""
    if not withheld.withheld_from(published := path_of(study, source)):
        return published

    def find(digest: str) -> Path:
        for matrix in study.read(revisions):
            for name in (name for name, pin in matrix.pins.data.items() if pin.digest == digest):
                return (locate or datasets_of(study).pinned)(matrix.plan, name, digest)
        raise InputError(f"no plan pins the data {digest[:12]}")

    private = study.home.private_folder("sources") / published.name
    with suppress(InputError):
        check_source(private, source)
        return private
    try:
        with disk.replacing(private) as draft:
            withheld.make_whole(published, find, draft)
    except InputError as error:
        raise InputError(
            f"the published source of commit {source.commit[:12]} leaves out files that are sealed data, "
            f"and they cannot be put back: {error}"
        ) from None
    return private


class Publisher:
    """What any plan of the study seals is left out of every plan's source, since plans share their code."""

    def __init__(self, study: Study, matrices: list[Matrix]) -> None:
        self._study = study
        self._sealed: list[tuple[str, SealedData]] = []
        # The digests of all the sealed data, whether or not it is here.
        self._digests: set[str] = set()
        # By a source's digest and a plan's name, the sealed data that is not here to be looked for.
        self._unchecked: dict[tuple[str, str], list[str]] = {}
        datasets, places, seen = datasets_of(study), dict[str, Path | None](), set()
        for matrix in (matrix for matrix in matrices if not matrix.plan.engine):
            plan, pins = matrix.plan, matrix.pins.data
            for name in (name for name in pins if plan.sealed and pins[name].digest not in places):
                places[pins[name].digest] = None
                with suppress(InputError):
                    places[pins[name].digest] = datasets.pinned(plan, name, pins[name].digest)
            self._digests |= {pins[name].digest for name in plan.sealed if name in pins}
            here = {name: place for name, pin in pins.items() if (place := places.get(pin.digest))}
            unsealed = tuple(place for name, place in here.items() if name not in plan.sealed)
            for name in (name for name in plan.sealed if name in here and (here[name], unsealed) not in seen):
                seen.add((here[name], unsealed))
                self._sealed.append((pins[name].digest, SealedData(here[name], unsealed)))
            for source in matrix.pins.sources:
                # A later revision may have replaced the data, and then only its own counts.
                self._unchecked[source.digest, plan.name] = [name for name in plan.sealed if name not in here]

    @property
    def seals_data(self) -> bool:
        return bool(self._digests)

    def publish(self, repository: Path, source: Source) -> str:
        """Gives what the user must be told, if anything."""
        target, commit = path_of(self._study, source), source.commit[:12]
        for (digest, plan), names in self._unchecked.items():
            if digest == source.digest and names and not target.exists():
                return (
                    f"commit {commit} was not published: plan {plan} seals {names[0]!r}, which is not here "
                    f"to be kept out of it; add it with `seat data add {names[0]} PATH --raw`"
                )
        before, was_published = withheld.withheld_from(target), target.exists()
        secret = withheld.to_withhold(repository, source, self._sealed, self._digests) | before
        if was_published and secret == before:
            return ""
        with disk.replacing(target) as draft:
            withheld.export_without(repository, source, secret, draft)
        if was_published:
            return (
                f"the published source of commit {commit} held sealed data, which has now been taken out; "
                "if it was mirrored, it remains in the history of the study's git repository"
            )
        return (
            f"the source of commit {commit} is published without its files that are sealed data"
            if secret
            else ""
        )
