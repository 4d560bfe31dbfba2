"""Numbers from files in the formats that training libraries write."""

import json
import math
import sqlite3
import time
from contextlib import closing

import pytest
from outputs import at, printed

from seatledger.charter import InputError


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_one_object_with_nested_keys_and_things_that_are_no_numbers(output):
    text = b'\xef\xbb\xbf{"a": 1e-2,\r\n"b": -Infinity, "c": "NaN", "d": true, "e": [1], '
    numbers = output.put("metrics", text + b'"f": {"g": {"h": 3}}, "i": "7"}').read("a")
    assert math.isnan(numbers.values.pop("c"))
    assert (numbers.values, numbers.curve()) == ({"a": 0.01, "b": -math.inf, "f.g.h": 3}, {})


def test_json_lines_give_a_curve_and_the_last_value_not_the_best(output):
    rows = [{"step": 0, "loss": 3}, {"step": 5, "loss": 1, "val": {"acc": 0.9}}, {"step": 9, "loss": 2}]
    numbers = output.put("metrics", lines(*rows, {"step": 9, "val": {"acc": 0.8}, "loss": None})).read(
        "val.acc"
    )
    assert numbers.values == {"step": 9, "loss": 2, "val.acc": 0.8}
    assert numbers.curve() == {"step": [0, 5, 9], "loss": [3, 1, 2], "val.acc": [None, 0.9, 0.8]}


def test_a_pattern_reads_through_colours_and_progress_bars(output):
    output.put("printed.log", b"\xff 10%|#\rstep 1: loss \x1b[1m2.5\x1b[0m\r\n50%|##step 2: loss nan\n")
    numbers = output.read("loss", printed(r"step (?P<step>\d+): loss (?P<loss>[\d.]+)"))
    assert math.isnan(numbers.values["loss"])
    assert (numbers.curve()["step"], numbers.curve()["loss"][0]) == ([1, 2], 2.5)


def test_json_that_is_printed_after_a_bar_or_onto_another_object(output):
    bar = "\r 50%|#####     | 4/8 [00:00<00:00,  8.29it/s, lr=0.1]"
    output.put("printed.log", f'{{"loss": 9}}\n{bar}{{"loss": 2}}\n{bar}{{"a": 1}}{{"loss": 1}}\n{bar}\n')
    assert output.read("loss", printed()).curves == {"loss": {1: 9, 2: 2, 3: 1}}


def test_json_after_other_text_is_neither_taken_nor_passed_over(output):
    output.put("printed.log", 'config {"loss": 5}\n{"loss": 9}\n')
    assert output.score("loss", printed()) == 9
    output.put("printed.log", '{"loss": 9}\n....{"loss": 1}\n')
    with pytest.raises(InputError, match="line 2, a JSON object that follows other text"):
        output.read("loss", printed())


@pytest.mark.parametrize(
    ("line", "pattern", "why"),
    [
        ("loss 7.5e-05", r"loss (?P<loss>[\d.]+)", "ends inside"),
        ("loss 1,205,000", r"loss (?P<loss>[\d.]+)", "ends inside"),
        ("loss 0,95", r"loss (?P<loss>[\d.]+)", "ends inside"),
        ("loss 1.2k", r"loss (?P<loss>[\d.]+)", "ends inside"),
        ("loss 3.25", r"loss (?P<loss>\d+)", "ends inside"),
        ("loss 95.5%", r"(?P<loss>\d+)%", "begins inside"),
        ("loss -0.5", r"loss.*?(?P<loss>[\d.]+)", "begins inside"),
        ("loss 0.25", r"loss.*(?P<loss>[\d.]+)", "begins inside"),
        ("loss -0.5", r"loss (?P<loss>[\d.]+)", "passes over"),
        ("loss 1e-05,", r"loss (?P<loss>\d+\.\d+),", "passes over"),
        ("loss 1", r"loss (?P<loss>\d+\.\d+)", "passes over"),
        ("step 1,000 loss 0.5", r"step (?P<step>\d+)", "gave no metric"),
    ],
)
def test_a_part_of_a_number_is_never_read(output, line, pattern, why):
    with pytest.raises(InputError, match=why):
        output.put("printed.log", f"loss 2.0,\n{line}\n").read("loss", printed(pattern))


@pytest.mark.parametrize(
    ("line", "pattern", "value"),
    [
        ("loss 7.5e-05.", r"loss (?P<loss>\S+)\.", 7.5e-05),
        ("loss 1,205,000", r"loss (?P<loss>\S+)", 1_205_000),
        ("1,0.99,0.11", r"^\d+,(?P<loss>[\d.]+)", 0.99),
        ("loss 5ms", r"loss (?P<loss>\d+)", 5),
        ("loss 1.2M", r"loss (?P<loss>[\d.]+)M", 1.2),
        ("top-1 loss-0.5", r"loss-(?P<loss>[\d.]+)", 0.5),
        ("Test set: loss: 0.03, right: 9899/10000", r"loss: (?P<loss>[\d.]+)", 0.03),
        ("top1 0.4\ntop5 0.9", r"top1 (?P<loss>\S+)", 0.4),
    ],
)
def test_whole_numbers_are_read(output, line, pattern, value):
    assert output.put("printed.log", f"{line}\n").score("loss", printed(pattern)) == value


def test_a_series_does_not_end_where_its_pattern_stops_matching(output):
    read, start = printed(r"^epoch \d+ \[\d+s\] loss (?P<loss>\S+)"), "epoch 1 [59s] loss 0.5\n"
    with pytest.raises(InputError, match=r"line 2 .loss., a line of the same series"):
        output.put("printed.log", f"{start}epoch 2 [1m 5s] loss 0.25\n").read("loss", read)
    assert output.score("loss", read | {"combine": "last"}) == 0.5
    for other in ("epoch 2 [test] loss 0.25\n", "epoch 2: best loss 0.25\n", "epoch 1, loss 0.25\n"):
        assert output.put("printed.log", start + other).score("loss", read) == 0.5
    passed_over = f"epoch 0 [disc] loss 1\n{start}epoch 10 [disc] loss 1\n"
    assert output.put("printed.log", passed_over).score("loss", read) == 0.5


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", "epoch,loss\n1,0.9\n2,0.5\n3,\n"),
        ("log.csv", "epoch,loss\n1,\n2,0.9\n3,\n4,0.5\n5,\n6,\n"),
        ("log.jsonl", lines(*({"epoch": at, "loss": loss} for at, loss in enumerate([0.9, 0.5, None])))),
    ],
)
def test_a_curve_that_ends_in_blanks_may_have_diverged(output, name, content):
    with pytest.raises(InputError, match=r"(?s)ends in blanks.*a blank at .*line \d"):
        output.put(f"output/{name}", content).read("loss", at(name))
    assert output.score("loss", at(name, blank="skipped")) == 0.5
    assert math.isnan(output.score("loss", at(name, blank="diverged")))


@pytest.mark.parametrize(
    "content",
    ["epoch,loss,test\n1,0.9,\n2,0.5,\n3,,0.7\n", "step,loss,lr\n1,0.9,\n2,,1\n3,0.5,\n4,,1\n"],
)
def test_rows_of_other_numbers_are_no_blanks(output, content):
    assert output.put("output/log.csv", content).score("loss", at("log.csv")) == 0.5


def test_a_part_of_a_number_that_is_not_judged_is_left_out(output):
    numbers = output.put("printed.log", "loss 0.5 lr 7.5e-05\n").read(
        "loss", printed(r"loss (?P<loss>\S+) lr (?P<lr>[\d.]+)")
    )
    assert (numbers.values, "only in its files: 1" in numbers.notes[0]) == ({"loss": 0.5}, True)


def test_a_pattern_that_backtracks_is_given_up(output):
    output.put("printed.log", "a" * 60 + "!\n")
    with pytest.raises(InputError, match="takes too long"):
        output.read("loss", printed(r"^(?:a|aa)+ (?P<loss>\d+)|^(?:a|aa)+$"))


def test_a_history_within_json_and_checkpoints_in_the_order_of_their_numbers(output):
    history = [{"step": step, "epoch": step / 100, "eval_loss": 1 / step} for step in (10, 90, 100)]
    for count in (2, 3):
        step = history[count - 1]["step"]
        state = {"best_metric": None, "global_step": step, "log_history": history[:count]}
        output.put(f"output/checkpoint-{step}/state.json", json.dumps(state, indent=2))
        output.put(f"output/checkpoint-{step}/eval.json", json.dumps({"eval_loss": 1 / step}))
    numbers = output.read("eval_loss", at("checkpoint-*/state.json"))
    assert (numbers.values["eval_loss"], numbers.curve()["step"]) == (0.01, [10, 90, 100])
    assert output.read("eval_loss", at("checkpoint-*/eval.json")).curves == {
        "eval_loss": {90: 1 / 90, 100: 0.01}
    }


def test_several_histories_are_told_apart(output):
    output.put("metrics", json.dumps({name: [{"epoch": 1, "loss": len(name)}] for name in ("train", "val")}))
    assert output.read("val.loss").values == {"epoch": 1, "train.loss": 5, "val.loss": 3}


def test_a_list_of_named_objects(output):
    timings = [{"name": "fast", "stats": {"mean": 1}}, {"name": "slow[2]", "stats": {"mean": 2}}]
    assert (
        output.put("metrics", json.dumps({"benchmarks": timings})).score("benchmarks.slow[2].stats.mean") == 2
    )
    output.put("metrics", json.dumps(timings))
    assert (
        output.score("fast.stats.mean")
        == output.score("stats.mean", {"from": "{metrics}", "where": {"name": "fast"}})
        == 1
    )


def test_a_sparse_csv_file_beside_the_code(output):
    output.put(
        "beside/logs/a*/metrics.csv", "epoch,step,loss,val_acc\r\n0,4,0.5,\r\n0,4,,0.7\r\n1,9,0.4,\r\n"
    )
    output.put("beside/logs/ab/metrics.csv", "val_acc\n0.99\n")
    read = {"from": "logs/{model}/metrics.csv", "rename": {"val_acc": "accuracy"}}
    numbers = output.read("accuracy", read, values={"model": "a*"})
    assert numbers.values == {"epoch": 1, "step": 9, "loss": 0.4, "accuracy": 0.7}


TABLE = "step,loss,lr\n1,0.5,0.1\n2,0.25,0.1\n"


@pytest.mark.parametrize(
    "content",
    [
        '#{"t_start": 1.5, "env_id": "CartPole-v1"}\n' + TABLE,
        "# run 3\n# seed 1, fast, cpu\n\n" + TABLE,
        "# " + TABLE,
        "Results of run 3,,\n,,\n" + TABLE + ",,\n",
        "sep=;\n" + TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ", "),
        TABLE.encode("utf-16"),
        TABLE + "3,NA,0.1\n4,n/a,0.1\n",
        "step,loss,lr\n1,0.5,0.1\n# resumed\nlr,loss,step\n0.1,0.25,2\n",
        TABLE + "a,b,c\n7,8,9\n",
        ',step,loss,note\n0,1,0.5,"a\nb"\n1,2,0.25,c',
    ],
    ids=range(12),
)
def test_tables_as_people_save_them(output, content):
    assert output.put("output/log.csv", content).read("loss", at("log.csv")).curves["loss"] == {
        1: 0.5,
        2: 0.25,
    }


def test_grades_become_numbers(output):
    output.put("output/log.csv", "step,grade\n1,I\n2,C\n")
    assert output.read("grade", at("log.csv", values={"C": 1, "I": 0})).curves == {"grade": {1: 0, 2: 1}}


@pytest.mark.parametrize("content", [f'{{"a": {10**30}}}', f'{{"a": {10**30}}}\n' * 2])
def test_an_integer_too_long_to_store_is_a_float(output, content):
    assert repr(output.put("metrics", content).score("a")) == "1e+30"


def test_tensorboard_events_old_and_new(output):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(output.written.output / "tb") as board:
        for step in (1, 2):
            board.add_scalar("val/acc", step / 10, step)
            board.add_scalar("loss", 0.3 / step, step, new_style=True)
            board.add_scalar("exact", 1 / 3, step, new_style=True, double_precision=True)
        board.add_text("note", "hunter2")
    read = at("**/events.out.tfevents.*")
    expected = {"step": [1, 2], "val/acc": [0.1, 0.2], "loss": [0.3, 0.15], "exact": [1 / 3, 1 / 3]}
    assert output.read("loss", read).curve() == expected
    [file] = (output.written.output / "tb").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short"):
        output.read("loss", read)


def test_mlflows_two_stores_and_its_spelling_of_divergence(output):
    now = time.time_ns() // 10**6
    output.put("beside/mlruns/1/abc/meta.yaml", "").put(
        "beside/mlruns/1/abc/metrics/val/loss", f"{now} 2 0\n{now} 1 0\n"
    )
    assert output.read("val/loss", {"from": "mlflow"}).curves == {"val/loss": {1: 2, 2: 1}}
    with closing(sqlite3.connect(output.written.beside / "mlflow.db")) as database:
        database.executescript(f"""
            CREATE TABLE latest_metrics (key); CREATE TABLE runs (run_uuid, lifecycle_stage);
            CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
            INSERT INTO metrics VALUES ('a', 1, {now}, 'r', 0, 0), ('a', 0, {now}, 'r', 1, 1),
                ('b', -1.7976931348623157e308, {now}, 'r', 0, 0);
        """)
    values = output.read("a", {"from": "mlflow"}).values
    assert (math.isnan(values["a"]), values["b"]) == (True, -math.inf)


def test_a_broken_line_is_passed_over_only_where_the_result_cannot_be(output):
    numbers = output.put("metrics", '{"a": 1}\n{"a": 2, "b{"a": 3}\n{"a": 4}\n').read("a")
    assert (numbers.values, numbers.notes) == ({"a": 4}, ["damaged records passed over in SEAT_METRICS: 1"])
    for content, metric in (
        ('{"a": 1}\n{"a": 2, "b{"a": 3}\n{"a": 4}\n', {"name": "a", "take": "best"}),
        ('{"a": 1}\n{"a": 2, "b\n{"c": 4}\n', "a"),
        ('{"a": 1}\n{"a": 2', "a"),
    ):
        with pytest.raises(InputError, match="line 2 is not a JSON object"):
            output.put("metrics", content).read(metric)
    assert output.score("a", cut_off=True) == 1


def test_a_run_that_was_cut_off_is_not_scored_on_a_part_of_a_number(output):
    output.put("output/log.csv", "step,loss\n1,0.5\n2,0.4").put("printed.log", "loss 0.5\nloss 0.4")
    for read in (at("log.csv"), printed(r"loss (?P<loss>\S+)")):
        assert (output.score("loss", read, cut_off=True), output.score("loss", read)) == (0.5, 0.4)


def test_too_many_numbers_cost_no_run_and_a_long_curve_keeps_its_end(output):
    rows = [{"step": step, "loss": step} for step in range(5000)]
    numbers = output.put(
        "metrics", lines(*rows, {f"class {it}": it for it in range(5000)} | {"accuracy": 1})
    ).read("accuracy")
    kept = numbers.results(["accuracy"])
    assert (kept["accuracy"], len(json.dumps(kept)) < 20_000) == (1, True)
    assert numbers.notes == [f"{5003 - len(kept):,} more numbers are only in its files, for lack of room"]
    assert (len(numbers.curve()["loss"]), numbers.curve()["loss"][-1]) == (500, 4999)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"Accuracy": 1, "loss": 2}', "no metric 'accuracy': did you mean 'Accuracy'"),
        (b'{"accuracy": 1}\n{"accuracy": "hunter2"}', "is not a number"),
        (b"{'accuracy': 1} hunter2", "not JSON"),
        (b"", "not JSON"),
        (b"0.9", "must hold a JSON object"),
        (b"\xff\xfe{\0}\0", "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_bad_metrics_are_explained_and_not_quoted_in_public(output, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        output.put("metrics", content).read("accuracy")
    assert "hunter2" not in refusal.value.cause
