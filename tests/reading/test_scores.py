"""How values become a score, and when two of them could be it."""

import json
import math

import pytest
from outputs import at, printed

from seatledger.charter import InputError
from seatledger.charter.entries.payloads import LAST_OF_SEVERAL, Taken

LOSS = printed(r"loss (?P<loss>[\d.]+)")
RANKS = "step,rank,loss\n1,0,0.9\n1,1,0.7\n2,1,0.25\n2,0,0.75\n"


def csv(output, content, metric="loss", **fields):
    changes = {name: fields.pop(name) for name in ("phase", "wanted", "refuses_conflicts") if name in fields}
    return output.put("output/log.csv", content).read(metric, at("log.csv", **fields), **changes)


def test_a_renamed_column_takes_the_place_of_one_that_has_its_name(output):
    rename = {"val_loss": "loss"}
    assert csv(output, "epoch,val_loss,loss\n1,0.99,0.11\n2,,0.05\n", rename=rename).values["loss"] == 0.99
    with pytest.raises(InputError, match="gives the name 'loss' to 'val_loss'"):
        csv(output, "epoch,loss\n1,0.11\n", rename=rename)
    assert csv(output, "loss\n0.5\n", rename=rename, phase="test").values == {"loss": 0.5}
    with pytest.raises(InputError, match="two names in read"):
        csv(output, "val,test\n0.5,0.6\n", rename={"val": "loss", "test": "loss"})


def test_a_conflict_shows_both_values_with_their_lines_and_signs_neither(output):
    with pytest.raises(
        InputError, match=r"0.25 at .*log.csv, line 4\n.*0.75 at .*line 5\n.*combine"
    ) as refusal:
        csv(output, RANKS)
    assert refusal.value.cause == "'loss' has several values at one step"
    with pytest.raises(InputError, match=r"one value at .*line 4") as refusal:
        output.read("loss", at("log.csv"), smoke=True)
    assert "0.25" not in str(refusal.value)


@pytest.mark.parametrize(
    ("combine", "score"), {"last": 0.75, "mean": 0.5, "sum": 1, "min": 0.25, "max": 0.75}.items()
)
def test_combine_says_what_they_mean(output, combine, score):
    numbers = csv(output, RANKS, combine=combine)
    assert (numbers.values["loss"], numbers.curves["loss"][2]) == (score, score)


def test_where_picks_rows(output):
    assert csv(output, RANKS, where={"rank": 1}).values["loss"] == 0.25
    assert output.score("loss", at("log.csv", where={"rank": "{who}"}), values={"who": 0}) == 0.75
    with pytest.raises(InputError, match=r"no row matches.*did you mean 'rank'"):
        csv(output, RANKS, where={"ranks": 1})


def test_under_rules_2_the_last_is_taken_and_disclosed(output):
    numbers = csv(output, RANKS, refuses_conflicts=False)
    assert (numbers.values["loss"], LAST_OF_SEVERAL in numbers.notes) == (0.75, True)


@pytest.mark.parametrize(
    "text",
    [
        "step 1 loss 0.9\nstep 1 loss 0.8\nstep 2 loss 0.5\nstep 2 loss 0.4\n",
        "step 1 loss 0.9\nstep 2 loss 0.5\nstep 1 loss 0.8\nstep 2 loss 0.4\n",
        "step 1 loss 0.9\nstep 2 loss 0.5step 2 loss 0.4\n\n",
        "[rank0]: loss 0.9\n[rank1]: loss 0.5\n[rank0]: loss 0.4\n",
        "fold 1 epoch 1 loss 0.9\nfold 1 epoch 2 loss 0.5\nfold 2 epoch 1 loss 0.4\n",
        "train loss 0.1, val loss 0.5\n",
        "train loss 0.1\nval loss 0.5\n",
        "step 10 val loss 0.5\nstep 11 train loss 0.1\n",
        "g_loss 0.1 d_loss 0.5\n",
        "loss 0.1\nbalanced_loss 0.5\n",
        "loss 0.1\nbaseline loss 0.5\n",
        "top-1 loss 0.1\ntop-5 loss 0.5\n",
        "[cola] loss 0.1\n[sst2] loss 0.5\n",
        "cola: loss 0.1\nmrpc: loss 0.5\n",
        "[GPU0] loss 0.1\n[GPU1] loss 0.5\n",
        "Run 1: loss 0.1\nRun 2: loss 0.5\n",
        "[CV 1/3] END loss 0.1\n[CV 2/3] END loss 0.5\n",
        "step 10 loss 0.1\nstep 11 ema_loss 0.5\n",
        "epoch 1 loss 0.9\nepoch 2 loss 0.4\nTest loss 0.7\n",
        "fold 1 step 1 loss 0.9\nfold 2 step 2 loss 0.4\n",
        "epoch 1 loss 0.9\nepoch 2 loss 0.5\nepoch 1 loss 0.8\nepoch 2 loss 0.7\nepoch 3 loss 0.6\n",
    ],
)
def test_printed_values_that_stand_side_by_side_are_refused(output, text):
    with pytest.raises(InputError, match="combine"):
        output.put("printed.log", text).read("loss", LOSS)


@pytest.mark.parametrize(
    "text",
    [
        "loss 0.9\nloss 0.4\n",
        "step 1 loss 0.9\nstep 1 loss 0.8\nstep 2 loss 0.4\n",
        "step 2 loss 0.4\nstep 2 loss 0.4\n",
        "epoch 1 batch 1 loss 0.9\nepoch 1 batch 2 loss 0.4\n",
        "Train Epoch: 1 [640/6000 (10%)] loss 0.9\nTrain Epoch: 1 [1280/6000 (20%)] loss 0.4\n",
        "epoch 1 step 9 loss 0.9\nepoch 2 step 1 loss 0.4\n",
        "at first, loss 2\nepoch 1 loss 0.9\nepoch 2 loss 0.4\nin the end, loss 0.4\n",
        "Mon Jan 31 23:59 took 59s loss 0.9\nTue Feb 1 00:00 took 1m 2s loss 0.4\n",
        "I0104 23:59 train.py:5] loss 0.9\nI0105 00:00 train.py:5] loss 0.4\n",
        "3 ms/step, GPU 45% loss 0.9\n2 s/step, GPU 50% loss 0.4\n",
        "\repoch 1 loss 0.9\repoch 1 loss 0.4\n",
        "step 999 loss 0.9\nstep 1,000 loss 0.4\n",
    ],
)
def test_printed_values_that_follow_one_another_are_a_series(output, text):
    assert output.put("printed.log", text).score("loss", LOSS) == 0.4


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([{"loss": 0.25}], [{"loss": 0.75}]),
        ([{"loss": 1}, {"loss": 0.25}], [{"loss": 2}, {"loss": 0.75}]),
        ([{"step": 1, "loss": 0.25}], [{"step": 1, "loss": 0.75}]),
        ([{"step": 1, "loss": 0.25}], [{"loss": 0.75}]),
    ],
)
def test_a_file_for_each_rank(output, first, second):
    for rank, rows in enumerate((first, second)):
        output.put(f"output/rank{rank}.json", json.dumps(rows))
    with pytest.raises(InputError, match=r"(?s)rank0.*rank1"):
        output.read("loss", at("rank*.json"))
    assert output.score("loss", at("rank*.json", combine="mean")) == 0.5


def test_one_tag_in_two_folders_whose_steps_differ(output):
    output.put("output/train/log.csv", "step,acc\n9,0.8\n10,0.9\n11,0.99\n")
    output.put("output/val/log.csv", "step,acc\n5,0.4\n10,0.5\n")
    for combine in ({}, {"combine": "mean"}):
        with pytest.raises(InputError, match="end at different steps"):
            output.read("acc", at("*/log.csv", **combine))


def test_rows_of_different_things_are_no_series(output):
    with pytest.raises(InputError, match="model=a"):
        csv(output, "model,loss\na,0.1\nb,0.2\n")
    assert csv(output, "time,loss\n2027-01-01,0.1\n2027-01-02,0.2\n").values == {"loss": 0.2}
    with pytest.raises(InputError, match="which of its values to combine"):
        csv(output, "loss\n0.1\n0.2\n", combine="mean")


def test_a_summary_beside_a_history_could_be_either(output):
    output.put(
        "metrics", json.dumps({"loss": 0.1, "history": [{"step": 1, "loss": 0.1}, {"step": 2, "loss": 0.3}]})
    )
    with pytest.raises(InputError, match="several values"):
        output.read("loss")
    assert output.score("history.loss") == 0.3


def test_two_reads_must_agree_but_for_rounding(output):
    output.put("printed.log", "loss 0.96\n").put("metrics", '{"loss": 2.7}')
    for refuses in (True, False):
        with pytest.raises(InputError, match=r"(?s)read\[0\] and SEAT_METRICS give.*0.96 at stdout.*2.7 at"):
            output.read("loss", LOSS, refuses_conflicts=refuses)
    assert output.score("loss", LOSS, {"from": "{metrics}", "rename": {"loss": "other"}}) == 0.96
    assert output.put("metrics", '{"loss": 0.960004}').score("loss", LOSS) == 0.960004
    with pytest.raises(InputError):
        output.put("printed.log", "loss 1000\n").put("metrics", '{"loss": 1004}').read("loss", LOSS)


def test_only_a_conflict_in_what_is_judged_is_refused(output):
    content = "epoch,loss,acc\n1,0.9,\n1,0.8,0.5\n"
    numbers = csv(output, content, "acc")
    assert (numbers.values, "no single last value" in numbers.notes[0]) == ({"epoch": 1, "acc": 0.5}, True)
    with pytest.raises(InputError, match="'loss' has several"):
        csv(output, content, "acc", wanted=["loss"])


def taking(take, last=None):
    return {"name": "loss", "goal": "min", "take": take, "last": last}


def test_take_uses_every_value_and_not_only_those_of_the_curve(output):
    values = [1 + step % 7 for step in range(20_000)]
    values[12_346] = 0.5
    content = "step,loss,acc\n" + "".join(f"{step},{it},{step / 10}\n" for step, it in enumerate(values))
    best = csv(output, content, taking("best"))
    assert best.values == {"step": 12_346, "loss": 0.5, "acc": 1234.6}
    assert best.taken == Taken(values=20_000, last_step=19_999, best_step=12_346)
    assert 0.5 not in best.curves["loss"].values()
    assert csv(output, content, taking("mean")).values["loss"] == math.fsum(values) / 20_000
    assert csv(output, content, taking("mean", 100)).values["loss"] == sum(values[-100:]) / 100
    assert csv(output, content, taking("best", 3)).values["loss"] == min(values[-3:])


def test_with_best_a_number_of_another_step_is_left_out_and_a_constant_stays(output):
    rows = [
        {"size": 7},
        {"step": 1, "loss": 1},
        {"step": 1, "acc": 0.9},
        {"step": 2, "loss": 2, "acc": 0.1, "f1": 0.3},
    ]
    numbers = output.put("metrics", "\n".join(map(json.dumps, rows))).read(taking("best"))
    assert numbers.values == {"size": 7, "step": 1, "loss": 1, "acc": 0.9}
    assert numbers.notes == ["numbers that were not given at the best step, and are only in its files: 1"]


def test_a_final_nan_is_divergence_whatever_is_taken(output):
    for take in ("best", "mean"):
        assert math.isnan(csv(output, "loss\n0.1\nnan\n", taking(take)).values["loss"])
    assert csv(output, "loss\nnan\n0.1\n0.2\n", taking("best")).values["loss"] == 0.1


def test_a_conflict_counts_wherever_the_score_looks(output):
    content = "step,loss\n1,0.1\n1,0.2\n2,0.5\n3,0.4\n"
    assert csv(output, content, taking("best", 2)).values["loss"] == 0.4
    with pytest.raises(InputError, match="line 2"):
        csv(output, content, taking("best"))
    assert csv(output, content, taking("best"), combine="max").values["loss"] == 0.2


def test_a_test_step_never_takes_the_best(output):
    assert csv(output, "step,loss\n1,0.1\n2,0.5\n", taking("best"), phase="test").values["loss"] == 0.5
    with pytest.raises(InputError, match="never takes the best"):
        csv(output, RANKS, taking("last"), combine="min", phase="test")
    assert csv(output, RANKS, taking("last"), combine="max", phase="test").values["loss"] == 0.75


FOLDS = "fold,epoch,loss\n0,1,0.9\n0,2,0.5\n1,1,0.8\n1,2,0.7\n1,3,0.25\n"


def test_folds_that_stop_early_each_give_their_last_value(output):
    assert csv(output, FOLDS, combine="mean").values["loss"] == 0.375
    assert csv(output, "_step,fold,loss\n0,0,0.5\n1,1,0.25\n", combine="mean").values["loss"] == 0.375
    with pytest.raises(InputError, match=r'(?s)fold=1.*fold=0.*combine = "mean"'):
        csv(output, FOLDS)
    for content, metric in ((FOLDS, taking("best")), (FOLDS.replace("fold", "k"), "loss")):
        with pytest.raises(InputError, match="end at different steps"):
            csv(output, content, metric, combine="mean")
    with pytest.raises(InputError, match="ends in blanks"):
        csv(output, FOLDS.replace("1,1,0.8", "0,3,\n1,1,0.8"), combine="mean")


def test_episodes_that_each_have_a_seed_are_one_series(output):
    assert csv(output, "episode,seed,loss\n1,7,0.5\n2,8,0.25\n", taking("mean")).values["loss"] == 0.375


def test_a_row_that_sums_up_the_others_is_not_taken_for_one_of_them(output):
    for metric in ("loss", taking("mean")):
        with pytest.raises(InputError, match="values with a step and values with none"):
            csv(output, "epoch,loss\n1,0.9\n2,0.1\nmean,0.5\nstd,0.4\n", metric)
    content = "fold,loss\n0,0.9\n1,0.1\nmean,0.5\nstd,0.4\n"
    with pytest.raises(InputError, match="may sum up the others"):
        csv(output, content, combine="mean")
    assert csv(output, content, where={"fold": "mean"}).values["loss"] == 0.5


def test_the_log_says_which_counter_is_the_outer_loop(output):
    rows = "".join(f"{outer},{inner},{10 * outer + inner}\n" for outer in range(3) for inner in range(4))
    for header in ("iteration,episode", "episode,iteration", "batch,epoch"):
        assert csv(output, f"{header},loss\n{rows}", taking("mean", 4)).values["loss"] == 21.5


def test_a_trackers_own_step_does_not_hide_that_epochs_begin_again(output):
    content = "_step,epoch,loss\n0,0,0.9\n1,1,0.5\n2,0,0.9\n3,1,0.25\n"
    with pytest.raises(InputError, match="several values at one step"):
        csv(output, content)
    assert csv(output, content, combine="mean").values["loss"] == 0.375


def test_steps_that_go_back_are_one_series_only_if_the_plan_says_so(output):
    content = "epoch,loss\n1,0.5\n2,0.1\n1,0.75\n2,0.25\n"
    with pytest.raises(InputError, match='combine = "all"'):
        csv(output, content, taking("best"), combine="last")
    scores = [
        csv(output, content, take, combine="all").values["loss"]
        for take in ("loss", taking("best"), taking("mean", 2))
    ]
    assert scores == [0.25, 0.1, 0.5]


def test_files_with_no_steps_have_no_last_values_between_them(output):
    output.put("output/0.csv", "loss,t\n1,0.1\n2,0.9\n").put("output/1.csv", "loss,t\n8,0.2\n9,0.3\n4,0.8\n")
    with pytest.raises(InputError, match="rename a column of times"):
        output.read(taking("mean", 2), at("*.csv", combine="all"))
    assert output.score(taking("mean", 2), at("*.csv", combine="last", rename={"t": "step"})) == 3


def test_a_mean_is_not_taken_over_the_drawings_of_a_bar(output):
    bars = (
        f"\r 50%|#  | {at}/2 [00:01<00:01,  1.00it/s, loss {loss}]"
        for at, loss in ((1, 0.5), (2, 0.5), (2, 0.25))
    )
    with pytest.raises(InputError, match="progress bar"):
        output.put("printed.log", "".join(bars)).read(taking("mean"), LOSS)
    assert output.score("loss", LOSS) == 0.25
    assert (
        output.put("printed.log", "\repoch 1 loss 0.5\repoch 2 loss 0.25\n").score(taking("mean"), LOSS)
        == 0.375
    )
