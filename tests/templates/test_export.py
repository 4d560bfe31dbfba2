import csv
import io

from seatledger.templates.export import exported, rows, to_csv


def parse(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_every_registered_run_has_a_row(bench):
    bench.register(grid={"lr": [0.1]}, stages=[{"name": "s", "seeds": [7], "test": True}])
    receipt = {"metrics": {"accuracy": 0.9}, "test": {"accuracy": 0.8}, "costs": {"macs": 2**60 + 1}}
    results = bench.fill(lambda it: receipt if it["model"] == "a" else None)
    common = {"stage": "s", "seed": 7, "lr": 0.1}
    done = {"receipt": results.rows[0].receipt.id, "accuracy": 0.9, "test_accuracy": 0.8, "macs": 2**60 + 1}
    assert rows(results) == [
        common | {"model": "a", "status": "completed"} | done,
        common | {"model": "b", "status": "missing"} | dict.fromkeys(done),
    ]


def test_a_grid_setting_is_blank_until_it_is_selected(bench):
    stages = [{"name": "pick", "seeds": [1], "selects": True}, {"name": "s", "seeds": [2]}]
    bench.register(
        grid={"lr": [1, 2]}, stages=stages, overrides=[{"when": {"model": "b"}, "settings": {"lr": 5}}]
    )
    assert [(it["stage"], it["lr"]) for it in rows(bench.results())] == [
        *[("pick", 1), ("pick", 2), ("pick", 5)],
        *[("s", None), ("s", 5)],
    ]


def test_clashing_names_overwrite_nothing(bench):
    bench.register(axes={"model": ["a"], "metric_seed": ["axis"]})
    metrics = {"accuracy": 1, "seed": 2, "model": 3, "test_accuracy": 4}
    (row,) = rows(
        bench.fill(lambda it: {"metrics": metrics, "test": {"accuracy": 5}, "costs": {"accuracy": 6}})
    )
    del row["receipt"], row["stage"], row["status"]
    assert row == {
        "seed": 1,
        "model": "a",
        "metric_seed": "axis",
        "accuracy": 1,
        "metric_metric_seed": 2,
        "metric_model": 3,
        "metric_test_accuracy": 4,
        "test_accuracy": 5,
        "cost_accuracy": 6,
    }


def test_csv_keeps_numbers_exact():
    row = {"a": -0.1 - 0.2, "b": 2**70, "c": float("nan"), "d": float("-inf"), "e": True, "f": None}
    (read,) = parse(to_csv([row]))
    assert list(read.values()) == ["-0.30000000000000004", str(2**70), "NaN", "-Infinity", "true", ""]


def test_csv_defuses_formulas_and_controls_in_names_and_values():
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a\r\n=1", "\x1b[2J\u202e", 'say "so", then']
    read = parse(to_csv([{"=name": text} for text in texts]))
    assert [it["'=name"] for it in read] == [
        *["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1"],
        *["\\t=1", "a\\r\\n=1", "\\x1b[2J\\u202e", 'say "so", then'],
    ]


def test_plans_with_other_columns_share_one_table(bench):
    bench.register(name="one", axes={"model": ["a"]})
    bench.register(name="two", axes={"width": [8]})
    plans = [bench.fill(lambda it: 0.5, "one"), bench.results("two")]
    first, second = exported(plans, "runs", bench.artifacts.get, lambda _: [], is_named=True)
    assert list(first) == list(second) and next(iter(first)) == "plan"
    found = [(it["plan"], it["model"], it["width"], it["accuracy"]) for it in (first, second)]
    assert found == [("one", "a", None, 0.5), ("two", None, 8, None)]


def test_a_curve_has_a_row_for_each_step_and_an_unreadable_one_says_so(bench):
    bench.register(axes={"model": list("abc")})
    curves = {"a": {"curve": {"step": [1, 2], "seed": [0.5]}}, "b": {"curve": b"[]"}, "c": {}}
    results = bench.fill(lambda it: {"metrics": {"accuracy": 0.5}} | curves[it["model"]])
    found = exported([results], "curves", bench.artifacts.get, lambda _: [], is_named=False)
    assert [(it["model"], it["step"], it["curve_seed"], bool(it["problem"])) for it in found] == [
        ("a", 1, 0.5, False),
        ("a", 2, None, False),
        ("b", None, None, True),
    ]
