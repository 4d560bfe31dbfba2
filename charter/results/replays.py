"""When a replay agrees with its receipt. The runner, the audit and the report share this rule."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

import msgspec

from ..entries.payloads import Receipt, Replay, Run, Signed
from ..entries.values import Number
from ..plans.goals import is_timed
from ..plans.matrix import Matrix
from ..state.records import RunRecord
from ..state.selection import finite
from . import Results
from .items import replay_faults

# The default tolerance, as shares of the number's size and as multiples of the spread among other seeds.
_SHARE_WITH_NO_SPREAD, _LEAST_SHARE, _MOST_SHARE, _SPREADS = 0.02, 0.005, 0.2, 3.0
# What a script's sums may lose to rounding, on the very machine that ran it first.
_ROUNDING_SHARE, _ROUNDING_SPREADS = 1e-4, 0.1
# Makes the median absolute deviation of normal values their standard deviation.
_TO_DEVIATION = 1.4826

RESUMED = "the run went on from a checkpoint, which may have lacked its random state"


class ReplayedNumber(msgspec.Struct, frozen=True):
    # The name begins with "test " if the number is of the test split.
    name: str
    said: Number
    got: Number | None
    tolerance: float
    agrees: bool

    @property
    def fault(self) -> str:
        why = f"the tolerance is {self.tolerance:.3g}" if self.tolerance else "exact agreement is due"
        return f"{self.name} is {self.said} in the receipt and {self.got} replayed; {why}"


class ReplayComparison(msgspec.Struct, frozen=True):
    # The same machine and code were used, so only rounding was allowed for.
    exact: bool
    # It ran on other code than the receipt did.
    other_code: bool
    faults: list[str]
    # The machine and code were the same, but the run had resumed, so the ordinary tolerance was allowed.
    resumed: bool = False
    # With none of these and no fault, the replay shows only that the run ends as its receipt says.
    numbers: list[ReplayedNumber] = []


class Replays:
    def __init__(self, results: Results) -> None:
        self._results, self._matrices = results, results.matrices()

    def compare(
        self, receipt: Receipt, replay: Replay, before: float = math.inf, *, other_origin: bool = False
    ) -> ReplayComparison:
        """`before` is the replay's index: later receipts do not change what it was allowed.

        With `other_origin`, it started from weights that were trained again, and are not the same bytes.
        """
        matrix = self._matrices[receipt.run.revision]
        pinned = matrix.pins.source_of(matrix.cell(receipt.run.cell).axes)
        source = receipt.evidence.source or (pinned.digest if pinned else "")
        other_code = replay.evidence.source not in ("", source)
        is_alike = not (other_code or other_origin) and _same_arithmetic(matrix, receipt, replay)
        # The engine's checkpoint holds its random state. A script's may not, and a replay never pauses.
        resumed = is_alike and bool(matrix.plan.command) and self._has_resumed(receipt)
        exact = is_alike and not resumed
        numbers = [*self._numbers(receipt, replay, before, exact=exact)]
        faults = self.faults(receipt, replay, before, exact=exact)
        return ReplayComparison(exact, other_code, faults, resumed, numbers)

    def faults(self, receipt: Receipt, replay: Replay, before: float, *, exact: bool) -> list[str]:
        """How they differ by more than rounding if `exact`, and else by more than the tolerance."""
        matrix = self._matrices[receipt.run.revision]
        if receipt.status != replay.status:
            return [f"the receipt says {receipt.status} and the replay {replay.status}"]
        numbers = self._numbers(receipt, replay, before, exact=exact)
        return [
            *(number.fault for number in numbers if not number.agrees),
            *replay_faults(receipt, replay, matrix.cell(receipt.run.cell).metric.name, exact=exact),
        ]

    def _numbers(
        self, receipt: Receipt, replay: Replay, before: float, *, exact: bool
    ) -> Iterator[ReplayedNumber]:
        matrix = self._matrices[receipt.run.revision]
        metric, stage = matrix.cell(receipt.run.cell).metric.name, matrix.stage(receipt.run.stage)
        # Another machine, or this one at another hour, takes another time.
        if is_timed(matrix.plan, metric) or receipt.status != replay.status:
            return
        tested = receipt.scores(stage) if stage.test and receipt.status != "nonfinite" else receipt.test
        splits: list[
            tuple[str, dict[str, Number], dict[str, Number], Callable[[Receipt], dict[str, Number]]]
        ] = [
            (
                "",
                {} if tested is receipt.metrics else receipt.metrics,
                replay.metrics,
                lambda other: other.metrics,
            ),
            ("test ", tested, replay.test, lambda other: other.test),
        ]
        for split, said, got, read in splits:
            for name in said if exact and matrix.plan.repeats_every_number else said.keys() & {metric}:
                others = (finite(read(it).get(name)) for it in self._other_seeds(receipt.run, before))
                allowed = self._tolerance(
                    matrix,
                    exact,
                    finite(got.get(name)) or 0.0,
                    [value for value in others if value is not None],
                )
                agrees = _close(said[name], got.get(name), allowed)
                yield ReplayedNumber(split + name, said[name], got.get(name), allowed, agrees)

    def _has_resumed(self, receipt: Receipt) -> bool:
        """Whether the training behind a receipt went on from the files of an earlier attempt.

        That attempt must be in the ledger, where it is counted. Output that is read again was trained
        under the claim that the receipt names.
        """
        records = self._records.get(receipt.run.place, [])
        origin = receipt.evidence.output_of
        for record in records:
            claims = [attempt.claim for attempt in record.attempts]
            if origin in claims:
                number = claims.index(origin) + 1
            elif not origin and record.run.revision <= receipt.run.revision and claims:
                number = receipt.attempt
            else:
                continue
            # An attempt that begins after the unseal only tests the weights.
            number = sum(claim < min(record.unseals, default=math.inf) for claim in claims[:number])
            number = record.last_trained(number)
            return number > 1 and bool(record.attempts[number - 1].found)
        return False

    @cached_property
    def _records(self) -> dict[object, list[RunRecord]]:
        """Maps each run to its records, one for each time that its leg was started, the latest first."""
        found = defaultdict(list)
        for record in sorted(self._results.runs, key=lambda record: -record.run.revision):
            found[record.run.place].append(record)
        return dict(found.items())

    def _tolerance(self, matrix: Matrix, exact: bool, replayed: float, others: list[float]) -> float:
        plan = self._results.record
        if exact and (matrix.plan.repeats_every_number or not plan.rules.commands_may_round):
            return 0.0
        fixed = plan.tolerance(matrix.plan)
        if exact:
            return min(default_tolerance(replayed, others, exact=True), math.inf if fixed is None else fixed)
        return default_tolerance(replayed, others) if fixed is None else fixed

    def _other_seeds(self, run: Run, before: float) -> Iterator[Receipt]:
        for other in self._observed.get((run.stage, run.cell, run.point), []):
            if other.index < before and other.payload.run.seed != run.seed:
                yield other.payload

    @cached_property
    def _observed(self) -> dict[object, list[Signed[Receipt]]]:
        """Numbers that were typed in widen no tolerance."""
        found = defaultdict(list)
        for row in self._results.rows:
            if row.receipt and row.status == "completed" and row.receipt.payload.attested:
                found[row.run.stage, row.run.cell, row.run.point].append(row.receipt)
        return dict(found.items())


def default_tolerance(replayed: float, others: list[float], *, exact: bool = False) -> float:
    """`others` are the same cell's scores on other seeds. The number under test has no say in it."""
    size = abs(replayed)
    if len(others) < 2:
        return size * (_ROUNDING_SHARE if exact else _SHARE_WITH_NO_SPREAD)
    middle = statistics.median(others)
    spread = _TO_DEVIATION * statistics.median(abs(value - middle) for value in others)
    allowed = spread * (_ROUNDING_SPREADS if exact else _SPREADS)
    # Where scores lie on both sides of zero, their size says nothing.
    if min(others) * max(others) > 0:
        allowed = min(allowed, _MOST_SHARE * size)
    return max(allowed, size * (_ROUNDING_SHARE if exact else _LEAST_SHARE))


def _same_arithmetic(matrix: Matrix, receipt: Receipt, replay: Replay) -> bool:
    """The same kind of CPU, thread count and software do the same sums."""
    first, second = receipt.evidence, replay.evidence
    environment = receipt.artifacts.get("environment")
    return (
        matrix.plan.deterministic
        and first.device is not None
        and second.device is not None
        and first.device.kind == second.device.kind == "cpu"
        and (first.device.model, first.threads) == (second.device.model, second.threads)
        and (environment is None or environment.digest == replay.environment)
    )


def _close(said: Number, got: Number | None, tolerance: float) -> bool:
    first, second = finite(said), finite(got)
    if first is None or second is None:
        return got is not None and first == second
    return math.isclose(first, second, rel_tol=0, abs_tol=tolerance)
