"""Verifies a study, draws a sample, asks the user, and replays each result as `seat replay` would."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ...charter.admission import samples
from ...charter.entries.payloads import Receipt
from ...charter.plans.plan import Origin
from ...charter.results.lineage import ancestors
from ...engine import sandbox
from ...ledger.disk import disk_errors
from ...ledger.errors import InputError, IntegrityError, SeatError, Unavailable
from ..home.paths import Home
from ..running.allowing import NO_SANDBOX, allowed
from ..running.listener import Cancelled, Listener
from ..running.replay import replay
from ..seat import Seat
from ..study.artifacts import file_digest
from ..study.snapshot import Snapshot
from ..views.text import one_line
from .draw import draw
from .hosting import Host, Hosting, Options
from .outcome import Attempt, Reproduced, ReproducedPlan, judge, of_study, overall
from .preview import preview
from .workplace import Workplace, workplace


@disk_errors()
def reproduce(
    url: str,
    plan: str | None,
    options: Options,
    agree: Callable[[str], None],
    listener: Listener,
    *,
    size: int,
    into: str | None = None,
    against: str | None = None,
    device: str | None = None,
    home: Path | None = None,
) -> Reproduced:
    """`agree` is shown what would be fetched and run, and returns only if the user wants that."""
    with workplace(url, into) as place, Seat(place.study, home=place.home, listener=listener) as seat:
        verified, audit = seat.verify(against), seat.audit(plan, pull=False)
        records = seat.ask(lambda state: [state.plan(plan)] if plan else state.plans())
        pools = seat.ask(lambda state: {one.key: len(samples.replayable(state, one)) for one in records})
        plans = [
            ReproducedPlan(
                one.key, audit.plans[one.key], pools[one.key], sum(one.settled.values()) - pools[one.key]
            )
            for one in records
        ]
        drawn = seat.ask(
            lambda state: [index for one in records for index in draw(state, one, size, place.nonce)]
        )
        host = Host(
            seat.study, place.folder, options, [str(Home(home).folder), str(place.home)], listener.notice
        )
        replayer = _Replayer(host, place, listener, device)
        if drawn:
            audits = ", ".join(f"{one.name} is {one.audit}" for one in plans)
            heading = f"The ledger of study {verified.study[:12]} is intact, with {verified.size:,} entries."
            agree(f"{heading} By its audit, {audits}.\n{replayer.preview(drawn)}")
        attempts = replayer.replay_all(drawn)
    for one in plans:
        one.outcome = overall([attempt for attempt in attempts if attempt.plan == one.name])
    return Reproduced(
        verified.study, verified.size, verified.root, str(place.folder), of_study(plans), plans, attempts
    )


class _Replayer:
    def __init__(self, host: Host, place: Workplace, listener: Listener, device: str | None) -> None:
        self._host, self._listener, self._device = host, listener, device
        self._weights = place.home / "weights"
        self._hostings: dict[int, Hosting] = {}
        self._attempts: dict[int, Attempt] = {}
        # A drawn result may start from the weights of these receipts.
        self._origins: dict[str, int] = {}

    def _hosting(self, index: int) -> Hosting:
        if index not in self._hostings:
            signed = self._host.study.read(lambda state: state.signed(index, Receipt))
            self._hostings[index] = Hosting(self._host, signed)
        return self._hostings[index]

    def preview(self, drawn: list[int]) -> str:
        hostings = list(map(self._hosting, drawn))

        def lineage(state: Snapshot) -> Iterator[tuple[str, int]]:
            for hosting in hostings:
                yield from ((one.receipt.id, one.receipt.index) for one in ancestors(state, hosting.origin))

        self._origins = self._host.study.read(lambda state: dict(lineage(state)))
        origins = [self._hosting(index) for index in sorted(self._origins.values()) if index not in drawn]
        runs_code = any(hosting.matrix.plan.command for hosting in self._hostings.values())
        if runs_code and NO_SANDBOX not in allowed() and (why := sandbox.obstacle()):
            raise InputError(
                f"{why}, so the study's code would run with all your permissions. In a container or an "
                f"account that holds nothing of yours, add --allow {NO_SANDBOX}"
            )
        if all(any(need.is_lacking for need in hosting.needs()) for hosting in hostings):
            lacks = dict.fromkeys(need for hosting in hostings for need in hosting.needs() if need.is_lacking)
            said = (one_line(f"  {need.what}: {need.where}") for need in lacks)
            raise InputError("\n".join(["nothing can be replayed, since these cannot be had:", *said]))
        return preview(hostings, origins, self._host.options)

    def replay_all(self, drawn: list[int]) -> list[Attempt]:
        self._listener.planned(len(drawn))
        for index in drawn:
            self._replay(index)
        return list(self._attempts.values())

    def _replay(self, index: int) -> Attempt:
        if index in self._attempts:
            return self._attempts[index]
        hosting = self._hosting(index)
        run, matrix = hosting.signed.payload.run, hosting.matrix
        attempt = Attempt(index, run.plan, matrix.label(run))
        try:
            if lacking := [f"{need.what}: {need.where}" for need in hosting.needs() if need.is_lacking]:
                raise InputError("\n".join(lacking))
            guest = hosting.guest()
            attempt.differences, attempt.is_unfaithful = [*hosting.differences], hosting.is_unfaithful
            if hosting.origin:
                origin, file = self._starting_weights(hosting, hosting.origin, attempt)
                guest = guest._replace(origin=origin, origin_file=str(file))
            if index in self._origins.values():
                self._weights.mkdir(parents=True, exist_ok=True)
                guest = guest._replace(weights_to=self._weights / str(index))
            judge(
                attempt, replay(self._host.study, index, self._device, lambda _: True, self._listener, guest)
            )
        except (Cancelled, IntegrityError):
            raise
        except SeatError as error:
            attempt.problems = str(error).split("\n")
        self._attempts[index] = attempt
        return attempt

    def _starting_weights(self, hosting: Hosting, origin: Origin, attempt: Attempt) -> tuple[Origin, Path]:
        """Fetch them, or else make them by replaying the run that they came from."""
        with suppress(Unavailable):
            if file := hosting.fetcher.file(origin.weights, f"the weights of receipt {origin.receipt[:12]}"):
                return origin, file
        if (index := self._origins.get(origin.receipt)) is None:
            raise InputError("the weights that it starts from cannot be fetched, and are of no known run")
        if self._replay(index).outcome == "incomplete":
            raise InputError(f"it starts from the weights of #{index}, which could not be replayed")
        file = self._weights / str(index)
        if (found := file_digest(file)) != origin.weights:
            attempt.is_unfaithful = True
            attempt.differences.append(
                f"it started from the replay of #{index}, whose weights are not the same bytes"
            )
        return replace(origin, weights=found), file
