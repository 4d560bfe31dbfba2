"""Picks a search's next settings with Optuna. The ledger is the only record of trials."""

from typing import TYPE_CHECKING, Any

from ...charter.entries.payloads import Candidate
from ...charter.entries.values import Value, Values, identity
from ...charter.plans.plan import Range
from ...charter.search.matrix import SearchMatrix
from ...charter.search.noise import mean
from ...charter.search.records import START, CandidateRecord
from ...charter.search.validate import is_within
from ...charter.state.state import State
from ...ledger.errors import InputError
from ..views.space import champion_of, first_untried, if_untried

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial

# So that a proposal takes the same time however long the search is, it learns from so many: the best, and
# the latest.
_MOST_TRIALS = 200
# Asks of the plan's sampler, and then of a random one, before the settings are gone through in order.
_ASKS, _RANDOM_ASKS = 3, 200


class Sampler:
    def __init__(self, matrix: SearchMatrix) -> None:
        try:
            import optuna
        except ImportError:
            raise InputError("`search.space` needs Optuna: pip install 'seatledger[optuna]'") from None
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._matrix, self._space = matrix, matrix.search.space
        self._distributions = {name: _distribution(it) for name, it in self._space.items()}
        # Of decided candidates by index: their files, and their trial if their settings are in the space.
        self._known: dict[int, tuple[dict[str, str], FrozenTrial | None]] = {}

    def next(self, state: State) -> Candidate | None:
        """The champion with other settings. None if all have been tried."""
        import optuna

        name, seed = self._matrix.plan.name, state.view.size
        base = champion_of(state, name)
        is_tpe = self._matrix.search.sampler == "tpe"
        random = optuna.samplers.RandomSampler(seed)
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed) if is_tpe else random
        )
        study.add_trials(self._trials(state, base.files) if is_tpe else [])
        for ask in range(_ASKS + _RANDOM_ASKS):
            study.sampler = study.sampler if ask < _ASKS else random
            asked = study.ask(self._distributions).params
            # A narrow range has few values of four digits.
            chosen = {
                key: self._value(key, it, rounds=ask < _ASKS + _RANDOM_ASKS // 2) for key, it in asked.items()
            }
            if said := if_untried(state, name, chosen):
                return said
        return first_untried(state, name)

    def _entry(self, state: State, index: int) -> Candidate:
        start = Candidate(plan=self._matrix.plan.name, idea="the start", parent=START)
        return start if index == START else state.signed(index, Candidate).payload

    def _trials(self, state: State, files: dict[str, str]) -> "list[FrozenTrial]":
        """Other code would score otherwise, so only candidates with these files count."""
        for it in state.view.scan(CandidateRecord, f"{self._matrix.plan.name}/"):
            if it.index not in self._known and it.outcome != "pending" and (it.merits or it.index != START):
                said = self._entry(state, it.index)
                self._known[it.index] = said.files, self._trial(said.settings, it)
        trials = [trial for own, trial in self._known.values() if trial and own == files]
        earlier, latest = trials[: -_MOST_TRIALS // 2], trials[-_MOST_TRIALS // 2 :]
        scored = (it for it in earlier if it.value is not None)
        return [*sorted(scored, key=lambda it: it.value or 0.0)[-_MOST_TRIALS // 2 :], *latest]

    def _trial(self, own: Values, it: CandidateRecord) -> "FrozenTrial | None":
        from optuna.trial import TrialState, create_trial

        params: dict[str, Any] = {}
        for name, options in self._space.items():
            if not is_within(options, value := own.get(name, self._matrix.plan.settings[name])):
                return None
            params[name] = (
                value if isinstance(options, Range) else [*map(identity, options)].index(identity(value))
            )
        # TPE counts a pruned trial among the bad ones, where it would ignore a failed one.
        state, merit = (TrialState.COMPLETE, mean(it.merits)) if it.merits else (TrialState.PRUNED, None)
        return create_trial(state=state, value=merit, params=params, distributions=self._distributions)

    def _value(self, name: str, asked: Any, *, rounds: bool) -> Value:
        if not isinstance(options := self._space[name], Range):
            return options[int(asked)]
        # Four digits are enough, and can be read and typed.
        rounded: Value = asked if options.is_whole else float(f"{asked:.4g}")
        return rounded if (rounds or options.is_whole) and is_within(options, rounded) else float(asked)


def _distribution(options: Range | list[Value]) -> "BaseDistribution":
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if not isinstance(options, Range):
        # By their places, since Optuna takes no list or table as a choice.
        return CategoricalDistribution(range(len(options)))
    if options.is_whole:
        return IntDistribution(int(options.low), int(options.high), log=options.log)
    return FloatDistribution(options.low, options.high, log=options.log)
