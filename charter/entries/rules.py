"""All that differs between the versions of the rules, in one frozen object for each version.

A study follows the version that its charter names. A released version never changes, so a new behaviour is a
new field here, with the old behaviour as its value in every released version. `versions.py` says which kinds
and fields of payloads each version has.
"""

import msgspec
from msgspec.structs import replace


class PlanLimits(msgspec.Struct, frozen=True, kw_only=True):
    """How large a plan may be."""

    axes: int
    cells: int
    runs: int


class NearbyRules(msgspec.Struct, frozen=True, kw_only=True):
    """The constants of a race that measures its noise near the champion."""

    # The usual noise is pooled over this many of the latest candidates that were repeated.
    window: int
    # A champion whose runs are too alike for that noise, by this deviance, has all before it forgotten.
    forgetting: float
    # In a candidate's own variance, the usual one counts as this many degrees of freedom.
    usual_weight: float
    # Where a challenger's variance is over `noisier_from` times the champion's, its bar rises by up to this.
    noisier: float
    noisier_from: float
    # One run can promote from this haste on. A promotion adds at most `largest_gain` deviations to the pace.
    one_run: float
    largest_gain: float
    # A champion gives way if its runs since its promotion trail its predecessor's by this many errors.
    behind: float
    # With no noise, a score is taken as known once this many runs agree.
    agreeing: int
    # A lead must also exceed this many standard errors across items.
    across_items: float


class RaceRules(msgspec.Struct, frozen=True, kw_only=True):
    """The constants of a search's race, which `search/judges.py` explains."""

    # The start has this many runs before anything is decided.
    first_runs: int
    # With no haste, the bars for t after n runs are promote[0] + promote[1] / n and drop[0] + drop[1] · n.
    promote: tuple[float, float]
    drop: tuple[float, float]
    # In full haste, both bars are at this height.
    in_haste: float
    # Haste rises from 0 to 1 between these gains, in σ for each run. Each run fades the earlier gains.
    slow: float
    fast: float
    fading: float
    # A challenger has at most `most_trials` runs. A champion is given no spare run beyond `most_fresh`.
    most_trials: int
    most_fresh: int
    # In a close call the champion is kept at this many runs for each of the challenger's.
    champion_share: float
    # With no haste it also gets a run for so many challengers, unless only `too_late` runs are left.
    challengers_a_run: int
    too_late: int
    # With None, the noise is pooled over the whole race, which knows nothing of items or of exact scores.
    nearby: NearbyRules | None


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    limits: PlanLimits
    # A search keeps the race of the version that it was registered under.
    race: RaceRules

    # A stop spends no attempt, and a run with none left is blocked. Otherwise every claim spends one, and the
    # last ends in a receipt. `seat run` needs this.
    stops_are_free: bool
    # An attempt that is live when its study is closed may still unseal and report.
    attempts_outlast_closing: bool
    # An open blocking finding keeps seats from claiming a plan's runs.
    findings_hold_claims: bool
    # Each new revision of a plan goes to the auditors' inboxes.
    plans_are_reviewed: bool
    # An accelerator must be compared with the CPU before an engine cell runs on it.
    accelerators_are_checked: bool
    # Until a plan's first claim, candidate or result, a revision may change anything.
    drafts_may_change: bool
    # A revision pins the names of the files that it changes, and the folder that commands start in is code.
    revisions_track_code: bool
    # A new `test_command` restarts every stage, and not only those that run it.
    test_command_restarts_all: bool
    # A revision that turns a 1 into true, or a 0 into false, has changed that value.
    true_differs_from_one: bool
    # Data that a revision adds is also asked of the runs before that revision.
    added_data_binds_earlier_runs: bool
    # A receipt that says `completed` must have a finite score.
    completed_is_finite: bool
    # The tolerance of a plan that gives none. With None it follows the score and the spread among seeds.
    default_tolerance: float | None
    # On the same machine, a command's replay may differ by rounding.
    commands_may_round: bool
    # A replay on other code that disagrees qualifies the verdict, and does not reject it.
    other_code_excuses_replays: bool
    # Several values for a run's score at one step are refused. Otherwise the last is taken and disclosed,
    # since the plan has no `combine` with which to settle it.
    conflicts_are_refused: bool
    # A run whose score is its time does not resume: its script may begin again, with the clock still running.
    timed_runs_start_over: bool
    # The engine's receipts hold sums of their examples. An earlier release replays a run with none, and
    # would take that for a disagreement.
    engine_reports_items: bool
    # A receipt says how many values its score was taken from, so one that is silent had a single value.
    values_are_counted: bool
    # A new plan may not predict its selecting stage, nor have several id columns and no `cluster`.
    misleading_plans_are_refused: bool
    # Only a search's author, or a steward, may revise, conclude or withdraw it.
    searches_are_owned: bool
    # A candidate's parent may be any candidate of its search, and not only a champion.
    any_candidate_is_a_parent: bool
    # A command, a search or a plan that is reported by hand may have a `transfer`, as an engine plan may.
    any_plan_transfers: bool


# Seatledger 0.1.0.
RULES_1 = Rules(
    version=1,
    limits=PlanLimits(axes=16, cells=100_000, runs=1_000_000),
    # Searches came with rules 2. These were chosen on the simulation in benchmarks/search.py, with other
    # random numbers than it reports.
    race=RaceRules(
        first_runs=5,
        promote=(1.5, 1.1),
        drop=(0.35, 0.11),
        in_haste=1.0,
        slow=0.03,
        fast=0.26,
        fading=0.99,
        most_trials=9,
        most_fresh=10,
        champion_share=1.5,
        challengers_a_run=4,
        too_late=10,
        nearby=None,
    ),
    stops_are_free=False,
    attempts_outlast_closing=False,
    findings_hold_claims=False,
    plans_are_reviewed=False,
    accelerators_are_checked=False,
    drafts_may_change=False,
    revisions_track_code=False,
    test_command_restarts_all=True,
    true_differs_from_one=False,
    added_data_binds_earlier_runs=True,
    completed_is_finite=False,
    default_tolerance=0.02,
    commands_may_round=False,
    other_code_excuses_replays=False,
    conflicts_are_refused=False,
    timed_runs_start_over=False,
    engine_reports_items=False,
    values_are_counted=False,
    misleading_plans_are_refused=False,
    searches_are_owned=False,
    any_candidate_is_a_parent=False,
    any_plan_transfers=False,
)
# Seatledger 0.2.0.
RULES_2 = replace(
    RULES_1,
    version=2,
    stops_are_free=True,
    findings_hold_claims=True,
    plans_are_reviewed=True,
    accelerators_are_checked=True,
    revisions_track_code=True,
    test_command_restarts_all=False,
    added_data_binds_earlier_runs=False,
    completed_is_finite=True,
    default_tolerance=None,
    commands_may_round=True,
    other_code_excuses_replays=True,
)
# These are not released, and may still change.
RULES_3 = replace(
    RULES_2,
    version=3,
    # These too were chosen on other random numbers than the benchmark reports.
    race=replace(
        RULES_2.race,
        fast=0.2,
        nearby=NearbyRules(
            window=16,
            forgetting=8.0,
            usual_weight=2.0,
            noisier=1.5,
            noisier_from=2.0,
            one_run=0.5,
            largest_gain=5.0,
            behind=0.5,
            agreeing=2,
            across_items=0.9,
        ),
    ),
    attempts_outlast_closing=True,
    drafts_may_change=True,
    true_differs_from_one=True,
    conflicts_are_refused=True,
    timed_runs_start_over=True,
    engine_reports_items=True,
    values_are_counted=True,
    misleading_plans_are_refused=True,
    searches_are_owned=True,
    any_candidate_is_a_parent=True,
    any_plan_transfers=True,
)

VERSIONS = {rules.version: rules for rules in (RULES_1, RULES_2, RULES_3)}
LATEST = RULES_3
HOW_TO_UPGRADE = f"a steward moves this study to rules {LATEST.version} with `seat upgrade`"
