"""How many attempts a run has left, and what it takes to give it more."""

from ..plans.matrix import Matrix
from ..state.records import RunRecord
from ..state.state import State


def attempts_left(state: State, matrix: Matrix, record: RunRecord) -> int:
    """Under rules 1 every claim spends one. From rules 2 only a crash or a release by hand does, and
    `seat stop` takes all that are left."""
    made = record.attempts[max(record.forgiven, record.granted) :]
    if made and made[-1].end == "stop":
        return 0
    if state.rules.stops_are_free:
        made = [attempt for attempt in made if attempt.end == "release" and attempt.cause != "stop"]
    return max(0, matrix.plan.attempts - len(made))


def is_blocked(state: State, matrix: Matrix, record: RunRecord) -> bool:
    """A blocked run is open but out of attempts. It waits for a retry, or for a signed failure."""
    return bool(record.attempts) and not (
        record.settled or record.live or attempts_left(state, matrix, record)
    )


def is_left_unread(record: RunRecord) -> bool:
    """Whether its last attempt gave no score. Another would only read the same output again."""
    return bool(record.attempts) and record.attempts[-1].unread and not record.settled


def ran_out_under_rules_1(state: State, matrix: Matrix, record: RunRecord) -> bool:
    """Rules 1 closed a run as failed on its last attempt, whatever had ended the attempts."""
    counted = record.counted
    return (
        counted is not None
        and counted.status == "failed"
        and not counted.tested
        and counted.attempt - record.forgiven >= matrix.plan.attempts
        and not state.rules_at(record.attempts[counted.attempt - 1].claim).stops_are_free
    )
