"""What a smoke suggests, on invented lines and on the kept output of real libraries."""

import json
import runpy
import tarfile

import pytest

from seatledger.charter import InputError
from seatledger.engine.errors import OutputError
from support import ROOT

JUDGE = runpy.run_path(ROOT / "benchmarks/libraries/judge.py")
JOBS = sorted({job.stem for job in (ROOT / "benchmarks/libraries/jobs").glob("*.py")} - {"truth"})


def first(output, text, metric="loss"):
    return next(JUDGE["suggestions"](output.put("printed.log", text).advice(metric), metric))


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("train-logloss:0.07 valid-logloss:0.70", {"train_logloss": 0.07, "valid_logloss": 0.7}),
        ("tok/sec: 1,205,000, loss 7.5e-05.", {"tok_sec": 1_205_000, "loss": 7.5e-05}),
        ("step    5 | val loss -0.25 | took 3ms", {"step": 5, "val_loss": -0.25, "took": 3}),
        ("2027-01-04 12:00:01,123 INFO top-1 acc@5=91.5% f1 0.5", {"INFO_top_1_acc_5": 91.5, "f1": 0.5}),
        ("test loss, test acc: [0.2, 0.96]", {"number_1": 0.2, "number_2": 0.96}),
        ("precision, recall, f1: 0.61 0.72 0.66", {"number_1": 0.61, "number_2": 0.72, "number_3": 0.66}),
        ("0.93", {"number_1": 0.93}),
        ("it's 3/10 done, mode=fast lr=1e-3", {"it_s": 3, "it_s_total": 10, "lr": 0.001}),
    ],
)
def test_a_suggestion_offers_every_number_whole_under_its_whole_label(output, line, values):
    metric, read = first(output, f"starting\n{line}\nbye\n")
    assert output.read(metric, read).values == values


def test_a_suggestion_shows_its_line_and_no_digit_of_it(output):
    advice = output.put("printed.log", "epoch 17: val\x07 loss 0.4321 (best)\n").advice("loss")
    assert "# epoch «##»: val  loss «#.####» (best)" in advice
    assert not {"17", "4321", "\x07"} & {
        advice[at : at + size] for at in range(len(advice)) for size in (1, 2, 4)
    }


@pytest.mark.parametrize(
    ("smoke", "run", "score"),
    [
        ("loss 0.5\n", "loss 0.25\nloss5 0.9\nfinal test loss 0.7\n", 0.25),
        ("took 3ms loss 0.5\n", "took 3ms loss 0.5\ntook 2s loss 0.25 *\n", 0.25),
        ("[  9] loss 0.5\n", "[  9] loss 0.5\n[100] loss  1e-05\n", 1e-05),
        ("Epoch 1 [45s] loss 0.5\n", "Epoch 1 [45s] loss 0.5\nEpoch 2 [1m 0s] loss 0.25\n", 0.25),
        ("Epoch 1 45 s loss 0.5\n", "Epoch 1 45 s loss 0.5\nEpoch 2 2 min loss 0.25\n", 0.25),
        ("Epoch 1 (warmup): loss 0.5\n", "Epoch 1 (warmup): loss 0.5\nEpoch 2 (cosine): loss 0.25\n", 0.25),
        ("epoch 1 loss 0.5\n", "epoch 1 loss 0.5\n* epoch 2 loss 0.25\n", 0.25),
        ("I0104 23:59:58.1 12 a.py:55] loss 0.5\n", "I0105 00:00:01.1 345 a.py:55] loss 0.25\n", 0.25),
        (
            "[val] step 1 loss 0.5\n[val] step 2 loss 0.5\n[train] step 2 loss 0.1\n",
            "[val] step 2 loss 0.25\n[train] step 3 loss 0.1\n",
            0.25,
        ),
        ("loss 0.5\n", "loss 0.5\n\r 50%|#  | 1/2 [00:01<00:01,  1.00it/s]loss 0.25\n", 0.25),
    ],
)
def test_a_suggestion_holds_for_lines_that_the_smoke_did_not_see(output, smoke, run, score):
    metric, read = first(output, smoke)
    assert output.put("printed.log", run).score(metric, read) == score


def test_a_path_leaves_open_what_differs_between_runs(output):
    output.put("output/adam_3/Jan31_10-00-00_host/log[a].csv", "loss\n0.5\n")
    assert 'from = "{output}/*_*/*/log[[]a].csv"' in output.advice("loss", values={"optimizer": "adam"})


@pytest.mark.parametrize("job", JOBS)
def test_the_output_of_a_real_library(output, job):
    with tarfile.open(ROOT / f"tests/libraries/{job}.tar.xz") as kept:
        kept.extractall(output.folder, filter="data")
    truth, found = json.loads((output.folder / "truth").read_text()), []
    score = truth["score"]
    for metric, read in JUDGE["suggestions"](output.advice(score), score):
        try:
            numbers = output.read(metric, read)
        except InputError as refusal:
            assert "several values" in refusal.cause
        else:
            found += JUDGE["readings"](read, numbers.values, truth)
    for metric, fields in JUDGE["SETTLED"].get(job, []):
        numbers = output.read(metric, *fields.get("read", []), items=fields.get("items"))
        found.append(JUDGE["settled"](metric, fields, numbers.values[metric], truth))
        assert numbers.items is None or sorted(numbers.items.sums[metric]) == pytest.approx(
            sorted(truth["items"].values())
        )
    assert [reading for reading in found if not reading.is_right] == []
    assert score in [reading.label for reading in found]


@pytest.mark.parametrize("tracker", ["wandb", "mlflow", "trackio"])
def test_a_trackers_whole_curve(output, tracker):
    with tarfile.open(ROOT / f"tests/libraries/{tracker}_log.tar.xz") as kept:
        kept.extractall(output.folder, filter="data")
    true = json.loads((output.folder / "truth").read_text())["values"]["train/loss"]
    assert list(output.read("train/loss", {"from": tracker}).curves["train/loss"].values()) == true


@pytest.mark.parametrize(("smoke", "later"), [("800 ms", "1.5 s"), ("1.5 s", "800 ms"), ("9 it/s", "2 s/it")])
def test_a_suggestion_never_takes_a_number_in_another_unit(output, smoke, later):
    metric, read = first(output, f"loss {smoke} per loop\n")
    assert output.score(metric, read) == float(smoke.split()[0])
    for text in (f"loss {later} per loop\n", f"loss {smoke} per loop\nloss {later} per loop\n"):
        with pytest.raises(OutputError):
            output.put("printed.log", text).score(metric, read)
