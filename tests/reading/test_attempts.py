"""Real commands that are stopped, resumed and tested, so that their files hold several writers' rows."""

import base64
import io
import json
import math
import random
import struct
import zlib

import msgspec
import pytest
from cells import device_request, run, script_job
from msgspec.structs import replace
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from seatledger.charter.plans.plan import Items, Metric, Read
from seatledger.engine.events import Crashed
from seatledger.engine.executors.local.executor import LocalExecutor
from seatledger.engine.executors.local.messages import Timeouts

# It does what the file named by its argument lists: [path, mode, content]. "copy" reads, then rewrites.
SCRIPT = """
import base64, sqlite3, datetime
(output / "checkpoint").touch()
for path, mode, content in json.loads(Path(sys.argv[1]).read_text()):
    path, content = os.path.expandvars(path), base64.b64decode(content)
    if mode == "exit":
        sys.exit(1)
    if mode == "print":
        sys.stdout.buffer.write(content)
        continue
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if mode == "sql":
        now = datetime.datetime.now(datetime.UTC)
        script = content.decode().replace("NOW", str(int(now.timestamp() * 1000)))
        sqlite3.connect(path).executescript(script.replace("TODAY", now.isoformat()))
    elif mode == "copy":
        Path(path).write_bytes(Path(path).read_bytes() + content)
    elif mode == "update":
        Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | json.loads(content)))
    elif mode == "read":
        Path(path).read_bytes()
    elif mode == "replace":
        Path(path).read_bytes()
        Path(path).write_bytes(content)
    elif mode == "duplicate":
        Path(content.decode()).write_bytes(Path(path).read_bytes())
    elif mode == "folder":
        Path(path).mkdir()
    else:
        with open(path, mode + "b") as file:
            file.write(content)
"""
STOP = ("", "exit", "")


@pytest.fixture(scope="module")
def executor():
    with LocalExecutor(device_request(device="cpu"), "", Timeouts(grace=0.5, signal=0.01)) as made:
        yield made


class Command:
    def __init__(self, executor, folder, read=None, files=None, **changes):
        self._executor, self._orders = executor, folder / "orders"
        reads = [msgspec.convert(read, Read)] if read else []
        self.job = script_job(folder, SCRIPT, self._orders, files=files, read=reads, **changes)

    def do(self, *orders, **changes):
        spelt = [
            (path, mode, base64.b64encode(it if isinstance(it, bytes) else it.encode()).decode())
            for path, mode, it in orders
        ]
        self._orders.write_text(json.dumps(spelt))
        ended = run(self._executor, replace(self.job, **changes))
        return ended if isinstance(ended, Crashed) else ended.result


def rows(first, last):
    return "".join(f'{{"q": {at}, "accuracy": {int(at >= 20)}}}\n' for at in range(first, last))


@pytest.mark.parametrize(("mode", "first", "items"), [("w", 0, 100), ("a", 20, 80), ("copy", 20, None)])
def test_a_test_step_counts_all_that_it_wrote_and_nothing_of_trainings(
    executor, tmp_path, mode, first, items
):
    file = "$SEAT_OUTPUT/rows.jsonl"
    command = Command(executor, tmp_path, items=Items(source="{output}/rows.jsonl", id="q"))
    command.do((file, "w", rows(0, 20)))
    # The second time, the output is only read again.
    for tested in (command.do((file, mode, rows(first, 100)), phase="test"), command.do(STOP, phase="test")):
        assert sum(tested.items.sizes) == items if items else "may have copied them" in tested.cause


@pytest.mark.parametrize(
    ("mode", "text", "score"),
    [
        ("w", "acc = 0.95\nf1 = 0.5\n", 0.95),
        ("w", "acc = 0.95\nf1 = 0.25\nf1 = 1\n", 0.95),
        ("a", "f1 = 1\n", None),
        ("copy", "f1 = 1\n", None),
        ("copy", "acc = 0.5\n", 0.5),
    ],
)
def test_a_test_score_may_equal_trainings_but_never_be_it(executor, tmp_path, mode, text, score):
    read = {"from": "scores", "pattern": r"acc = (?P<accuracy>\S+)|f1 = (?P<f1>\S+)"}
    command = Command(executor, tmp_path, read)
    command.do(("scores", "w", "acc = 0.95\nf1 = 0.25\n"))
    tested = command.do(("scores", mode, text), phase="test")
    assert tested.metrics["accuracy"] == score if score else "gave no metric" in tested.cause


@pytest.mark.parametrize(
    ("orders", "score"),
    [
        ([("update", '{"n": 9, "test_accuracy": 0.5}')], None),
        ([("update", '{"accuracy": 0.5}')], 0.5),
        ([("replace", '{"accuracy": 0.9123, "n": 9}')], None),
        ([("duplicate", "copy.json")], None),
        ([("w", '{"accuracy": 0.912345, "n": 9}'), ("read", "")], 0.912345),
    ],
)
def test_what_a_test_step_carries_over_from_training_is_not_its_own(executor, tmp_path, orders, score):
    command = Command(executor, tmp_path, {"from": "*.json"})
    command.do(("all.json", "w", '{"accuracy": 0.912345, "n": 5}'))
    tested = command.do(*(("all.json", *order) for order in orders), phase="test")
    assert tested.metrics["accuracy"] == score if score else "gave no metric" in tested.cause


def lines(form, *rows):
    return "".join(form.format(*row) + "\n" for row in rows)


PRINTED = {"from": "stdout", "pattern": r"acc (?P<accuracy>\S+)"}
FOLD = "fold {} epoch {} acc {}"


@pytest.mark.parametrize(
    ("read", "before", "after"),
    [
        (
            {"from": "*.json"},
            [("fold0.json", "w", '{"accuracy": 1}'), ("fold1.json", "w", '{"accuracy": 7}')],
            [("fold1.json", "w", '{"accuracy": 2}'), ("fold2.json", "w", '{"accuracy": 6}')],
        ),
        (
            {"from": "log.csv"},
            [("log.csv", "a", "fold,epoch,accuracy\n0,1,9\n0,2,1\n1,1,9\n")],
            [("log.csv", "a", "1,2,2\n2,1,9\n2,2,6\n")],
        ),
        (
            PRINTED,
            [("", "print", lines(FOLD, (0, 1, 9), (0, 2, 1), (1, 1, 9), (1, 2, 7)))],
            [("", "print", lines(FOLD, (1, 1, 2), (2, 1, 9), (2, 2, 9), (2, 3, 6)))],
        ),
    ],
)
def test_folds_that_were_finished_before_a_stop_still_count(executor, tmp_path, read, before, after):
    command = Command(executor, tmp_path, read | {"combine": "mean"})
    command.do(*before, STOP)
    assert command.do(*after).metrics["accuracy"] == 3
    assert "several" in command.do(read=[msgspec.convert(read, Read)]).cause


@pytest.mark.parametrize(
    ("read", "before", "after"),
    [
        ({"from": "*.json"}, ("cola.json", "w", '{"accuracy": 1}'), ("rte.json", "w", '{"accuracy": 2}')),
        (PRINTED, ("", "print", "[cola] acc 1\n"), ("", "print", "[rte] acc 2\n")),
        (
            PRINTED,
            ("", "print", lines("epoch {} acc {}", (1, 9), (2, 1), (1, 9))),
            ("", "print", "epoch 2 acc 2\n"),
        ),
    ],
)
def test_what_may_be_a_finished_fold_is_not_dropped(executor, tmp_path, read, before, after):
    command = Command(executor, tmp_path, read | {"combine": "mean"})
    command.do(before, STOP)
    assert "stopped attempt" in command.do(after).cause


@pytest.mark.parametrize(
    ("mode", "after"),
    [("w", "step,accuracy\n30,1\n40,2\n50,3\n"), ("a", "40,2\n50,3\n"), ("w", "accuracy\n1\n2\n3\n")],
)
def test_the_best_is_not_taken_of_a_curve_that_a_stop_has_left_a_gap_in(executor, tmp_path, mode, after):
    command = Command(
        executor, tmp_path, {"from": "log.csv"}, metric=Metric(name="accuracy", goal="max", take="best")
    )
    command.do(("log.csv", "w", "step,accuracy\n10,9\n20,1\n"), STOP)
    assert "may lack values from before a stop" in command.do(("log.csv", mode, after)).cause
    recent = Metric(name="accuracy", goal="max", take="mean", last=2)
    assert command.do(metric=recent).metrics["accuracy"] == 2.5


@pytest.mark.parametrize(
    ("mode", "text", "best"),
    [("a", "0.5\n", 0.5), ("copy", "0.5\n", 0.5), ("w", "accuracy\n0.9\n0.5\n", 0.9)],
)
def test_rows_that_the_commit_holds_are_not_the_runs(executor, tmp_path, mode, text, best):
    metric = Metric(name="accuracy", goal="max", take="best")
    command = Command(executor, tmp_path, {"from": "log.csv"}, {"log.csv": "accuracy\n0.9\n"}, metric=metric)
    assert command.do(("log.csv", mode, text)).metrics == {"accuracy": best}


def test_an_empty_folder_is_there_at_the_test_step(executor, tmp_path):
    command = Command(executor, tmp_path)
    report = ("$SEAT_METRICS", "w", '{"accuracy": 1}')
    command.do(("$SEAT_OUTPUT/plots/a", "folder", ""), ("results", "folder", ""), report)
    for folder in ("$SEAT_OUTPUT/plots/a", "results"):
        (tmp_path / "run/test.ended").unlink(missing_ok=True)
        assert "FileExistsError" in command.do((folder, "folder", ""), report, phase="test").local_detail


def test_values_with_no_steps_are_not_guessed_to_continue(executor, tmp_path):
    command = Command(executor, tmp_path, {"from": "stdout", "pattern": r"acc (?P<accuracy>\S+)"})
    command.do(("", "print", "acc 0.9\nacc 0.4"), STOP)
    assert command.do(("", "print", "acc 0.5\n")).taken.last_step == 2
    assert "stopped attempt" in command.do(metric=Metric(name="accuracy", goal="max", take="best")).cause


def test_the_counter_that_goes_on_after_a_stop_is_the_step(executor, tmp_path):
    command = Command(executor, tmp_path, PRINTED, metric=Metric(name="accuracy", goal="max", take="mean"))
    form = "episode {} timesteps {} acc {}"
    command.do(("", "print", lines(form, (0, 100, 1), (1, 200, 2))), STOP)
    assert command.do(("", "print", lines(form, (0, 300, 3), (1, 400, 6)))).metrics["accuracy"] == 3


def test_a_trackers_step_that_begins_again_does_not_show_a_fresh_start(executor, tmp_path):
    command = Command(executor, tmp_path, {"from": "*.csv"})
    command.do(("a.csv", "w", "_step,accuracy\n0,9\n1,2\n"), STOP)
    assert command.do(("b.csv", "w", "_step,accuracy\n0,3\n1,4\n")).metrics["accuracy"] == 4
    assert "before a stop" in command.do(metric=Metric(name="accuracy", goal="max", take="best")).cause


def test_a_start_that_is_measured_again_replaces_only_itself(executor, tmp_path):
    metric = Metric(name="accuracy", goal="max", take="mean")
    command = Command(
        executor, tmp_path, {"from": "stdout", "pattern": r"(?P<step>\d+) (?P<accuracy>\S+)"}, metric=metric
    )
    command.do(("", "print", "0 100\n1 1\n2 100\n"), STOP)
    assert command.do(("", "print", "0 2\n2 3\n")).metrics["accuracy"] == 2


# Each form gives what a script does to log these points in an attempt, and the `read` that finds them.
MONTHS = ["Jan31", "Feb01", "Apr02", "Mar03", "Dec04"]


def as_csv(points):
    return "step,accuracy,twice\n" + "".join(f"{step},{it},{2 * it}\n" for step, it in points)


def objects(points):
    return [{"step": step, "accuracy": it, "twice": 2 * it} for step, it in points]


def as_lines(points, before=""):
    return "".join(f"{before}{json.dumps(row)}\n" for row in objects(points))


def as_events(points):
    writer = RecordWriter(content := io.BytesIO())
    for step, it in points:
        for tag, value in (("accuracy", it), ("twice", 2 * it)):
            event = Event(step=step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=value)]))
            writer.write(event.SerializeToString())
    return content.getvalue()


def as_wandb(points):
    def field(key, content):
        return key + bytes([len(content)]) + content

    log = b":W&B\xe1\xbe\x00"
    for row in objects(points):
        items = (
            field(b"\x12", name.encode()) + field(b"\x82\x01", str(it).encode()) for name, it in row.items()
        )
        record = field(b"\x12", b"".join(field(b"\x0a", item) for item in items))
        log += struct.pack("<IHB", zlib.crc32(b"\x01" + record), len(record), 1) + record
    return log


def as_mlflow(points, run_id):
    values = (
        f"('accuracy', {it}, NOW, '{run_id}', {step}, 0), ('twice', {2 * it}, NOW, '{run_id}', {step}, 0)"
        for step, it in points
    )
    return f"""
        CREATE TABLE IF NOT EXISTS latest_metrics (key);
        CREATE TABLE IF NOT EXISTS runs (run_uuid, lifecycle_stage);
        CREATE TABLE IF NOT EXISTS metrics (key, value, timestamp, run_uuid, step, is_nan);
        INSERT INTO metrics VALUES {", ".join(values)};
    """


def as_trackio(points):
    values = (f"('run', 'TODAY', {row.pop('step')}, '{json.dumps(row)}')" for row in objects(points))
    return f"""
        CREATE TABLE IF NOT EXISTS configs (id);
        CREATE TABLE IF NOT EXISTS metrics (id INTEGER PRIMARY KEY, run_name, timestamp, step, metrics);
        INSERT INTO metrics (run_name, timestamp, step, metrics) VALUES {", ".join(values)};
    """


def as_ranks(points):
    return "".join(
        f"[rank {rank}] step {step} acc {it + rank - 0.5} x {2 * it}\n"
        for step, it in points
        for rank in (1, 0)
    )


BAR = "\r 50%|#####     | 4/8 [00:00<00:00,  8.29it/s]"
PATTERN = r"acc (?P<accuracy>\S+) x (?P<twice>\S+)"
FORMS = {
    "SEAT_METRICS": (None, lambda points, at: ("$SEAT_METRICS", "a", as_lines(points))),
    "printed JSON": ({"from": "stdout"}, lambda points, at: ("", "print", as_lines(points, BAR))),
    "printed ranks": (
        {"from": "stdout", "pattern": PATTERN, "combine": "mean"},
        lambda points, at: ("", "print", as_ranks(points)),
    ),
    "text": (
        {"from": "log.txt", "pattern": PATTERN},
        lambda points, at: ("log.txt", "a", "".join(f"iter {n}: acc {it} x {2 * it}\n" for n, it in points)),
    ),
    "one CSV": (
        {"from": "{output}/log.csv"},
        lambda points, at: ("$SEAT_OUTPUT/log.csv", "a", as_csv(points)),
    ),
    "dated CSV": (
        {"from": "runs/*/a.csv"},
        lambda points, at: (f"runs/{MONTHS[at]}/a.csv", "w", as_csv(points)),
    ),
    "JSON Lines": ({"from": "log.jsonl"}, lambda points, at: ("log.jsonl", "a", as_lines(points))),
    "JSON": (
        {"from": "*.json"},
        lambda points, at: (f"{MONTHS[at]}.json", "w", json.dumps({"log": objects(points)}, indent=1)),
    ),
    "TensorBoard": (
        {"from": "runs/*/*"},
        lambda points, at: (f"runs/{MONTHS[at]}/tfevents", "w", as_events(points)),
    ),
    "wandb": (
        {"from": "wandb"},
        lambda points, at: (f"$WANDB_DIR/run-{MONTHS[at]}.wandb", "w", as_wandb(points)),
    ),
    "mlflow": ({"from": "mlflow"}, lambda points, at: ("mlflow.db", "sql", as_mlflow(points, MONTHS[at]))),
    "trackio": (
        {"from": "trackio"},
        lambda points, at: ("$TRACKIO_DIR/project.db", "sql", as_trackio(points)),
    ),
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize("form", FORMS)
def test_a_known_curve_is_read_back_across_stops_and_phases(executor, tmp_path, form, seed):
    """Each attempt goes on from some step at or before the last one's end, with other values."""
    draw, (read, log) = random.Random(f"{form} {seed}"), FORMS[form]

    def points(first, last):
        # Exact in 32 bits and in few digits.
        return [(step, draw.randrange(-4000, 4000) / 8) for step in range(first, last + 1)]

    command, curve = Command(executor, tmp_path, read), {}
    for attempt in range(stops := draw.randint(1, 3)):
        first = draw.randint(1, max(curve, default=0) + 1)
        own = points(first, first + draw.randint(1, 30))
        curve = {step: it for step, it in curve.items() if step < first} | dict(own)
        assert isinstance(command.do(log(own, attempt), STOP), Crashed)
    own = points(first := draw.randint(1, max(curve) + 1), first + draw.randint(1, 30))
    curve = {step: it for step, it in curve.items() if step < first} | dict(own)
    values, last = list(curve.values()), draw.randint(1, 40)

    trained = command.do(log(own, stops))
    drawn = json.loads((tmp_path / "run/curve.json").read_text())
    assert (drawn["step"], drawn["accuracy"]) == (list(curve), values)
    assert (trained.metrics["accuracy"], trained.taken.last_step) == (values[-1], max(curve))
    mean = command.do(metric=Metric(name="accuracy", goal="max", take="mean", last=last)).metrics
    assert mean["accuracy"] == math.fsum(values[-last:]) / len(values[-last:])
    best = command.do(metric=Metric(name="accuracy", goal="max", take="best")).metrics
    assert (best["accuracy"], best["twice"]) == (max(values), 2 * max(values))

    own = points(1, draw.randint(1, 3))
    metric = Metric(name="accuracy", goal="max", take="mean")
    tested = command.do(log(own, stops + 1), phase="test", metric=metric)
    assert tested.metrics["accuracy"] == math.fsum(it for _, it in own) / len(own)
