import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image
from torch.nn import functional
from training_jobs import SMALL, job, run, set_up, small_data

from seatledger import adapters
from seatledger.charter import InputError
from seatledger.charter.entries.payloads import Device
from seatledger.charter.entries.values import digest
from seatledger.charter.plans.plan import NetworkPin, Origin, Pins
from seatledger.engine.builtin import pins
from seatledger.engine.data import prepared
from seatledger.engine.data.files import sha256
from seatledger.engine.host import clock
from seatledger.engine.job import CHECKPOINT
from seatledger.engine.training import tensors, train, weights
from seatledger.engine.training.evaluate import evaluate
from seatledger.engine.training.settings import parse
from seatledger.engine.training.step import Stepper, schedule


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return small_data(tmp_path_factory.mktemp("store"))


@pytest.fixture
def make(tmp_path_factory, data):
    return lambda values=(), **fields: job(tmp_path_factory.mktemp("run"), data, values, **fields)


def curve(result):
    return json.loads(Path(result.files["curve"]).read_bytes())


def repeatable(result):
    """All of a result but its times and memory."""
    counts = {name: cost for name, cost in result.costs.items() if not name.endswith(("seconds", "bytes"))}
    files = {role: sha256(Path(path)) for role, path in result.files.items()}
    return msgspec.json.encode(replace(result, costs=counts, files=files))


def test_a_cell_learns_and_says_what_it_saw(make, data):
    told = []
    given = make({"steps": None, "epochs": 3, "validations": 3, "lr": 0.03}, time_limit=100.0)
    result = run(given, lambda *counts: told.append(counts))
    spec = set_up(given).feed.course.network
    steps = 3 * (162 // 8)  # of 200 images, 20 test and 18 validate

    assert (result.status, result.metrics["accuracy"], told[-1][:2]) == ("completed", 1.0, (steps, steps))
    assert told[-1][2]["accuracy"] == 1.0
    seen, costs = result.evidence, result.costs
    assert (seen.source, seen.settings) == (pins.source().digest, digest(given.values))
    assert (seen.data, seen.network) == ({"colour": prepared(data["colour"]).pin.digest}, spec.digest)
    assert (seen.steps, seen.budget, seen.threads, seen.time_limit) == (steps, 8 * steps, 1, 100.0)
    assert costs["examples"] == costs["loss_queries"] == 8 * steps
    assert 2 * 8 * steps < costs["forward_equivalents"] < 3 * 8 * steps
    assert (costs["eval_examples"], costs["eval_macs"]) == (3 * 18, 3 * 18 * spec.forward_macs)
    assert costs["parameters"] == spec.parameters
    assert all(
        costs[name] > 0 for name in ("wall_seconds", "cpu_seconds", "warmup_seconds", "peak_allocated_bytes")
    )
    assert result.alignment == pytest.approx([1, 1, 1])
    columns = curve(result)
    assert [step for step, nll in zip(columns["step"], columns["nll"], strict=True) if nll] == [20, 40, 60]
    assert result.metrics["best_nll"] == min(filter(None, columns["nll"]))


@pytest.mark.parametrize("family", ["resnet", "decoder"])
def test_rules_share_their_streams_and_seeds_do_not(make, family):
    def streams(seed=1, **values):
        seen = run(make(SMALL[family] | {"augmentation": "crop-flip"} | values, seed=seed)).evidence
        return seen.initial_weights, seen.batch_order, seen.augmentation

    first = streams()
    assert streams(rule="ff") == streams(rule="sdil", traffic_noise=1) == first
    assert [a != b for a, b in zip(streams(seed=2**64 - 1), first, strict=True)] == [1, 1, family == "resnet"]
    assert streams(augmentation="none")[:2] == first[:2]


@pytest.mark.parametrize("normalization", ["data", "unit"])
def test_batches_are_the_padded_crops_that_the_tables_name(make, data, normalization):
    feed = set_up(make({"steps": 40, "augmentation": "crop-flip", "normalization": normalization})).feed
    header = prepared(data["colour"]).header
    epochs = []
    for step in (3, 23):
        feed.draw_through(step)
        epochs.append(feed.order.flatten().tolist())
        images, labels = feed.batch(torch.tensor([step]))
        assert images.is_contiguous(memory_format=torch.channels_last)
        assert labels.equal(feed.labels[feed.order[3]])
        for image, place, (top, left, mirrored) in zip(images, feed.order[3], feed.moves[3].T, strict=True):
            padded = np.full((10, 10, 3), header.mean)
            padded[1:-1, 1:-1] = feed.pixels[place].numpy() / 255
            crop = padded[top : top + 8, left : left + 8]
            expected = crop[:, ::-1] if mirrored else crop
            expected = expected if normalization == "unit" else (expected - header.mean) / header.std
            np.testing.assert_allclose(image.permute(1, 2, 0), expected, atol=1e-5)
    assert [moves.unique().tolist() for moves in feed.moves.unbind(1)] == [[0, 1, 2], [0, 1, 2], [0, 1]]
    assert epochs[0] != epochs[1] and len(set(epochs[0])) == len(epochs[0])
    assert not set(feed.validating) & {*epochs[0], *epochs[1]}


def test_text_trains_before_the_held_out_passage_and_scores_each_character_once(make):
    given = make(SMALL["decoder"] | {"steps": 30, "validation_size": 40})
    result, cell = run(given), set_up(given)
    feed, course = cell.feed, cell.feed.course
    starts = np.concatenate([feed.draw_order(np.random.RandomState(seed)) for seed in range(200)])
    assert starts.max() + feed.context == course.training - 1
    inputs, targets = feed.sample()
    assert inputs[:, 1:].equal(targets[:, :-1])

    weights.restore(cell.rule, Path(result.files["weights"]), cell.about)
    passage = feed.tokens[course.training :][:41].long()
    logits = torch.cat([cell.rule.network(part[None])[0] for part in passage[:-1].split(16)])
    nll = functional.cross_entropy(logits, passage[1:]).item()
    assert (result.metrics["nll"], result.metrics["perplexity"]) == pytest.approx((nll, math.exp(nll)), 1e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_steps_equal_those_of_a_plain_loop(make, optimizer):
    for_head = {"head_lr": 0.02, "head_weight_decay": 0.3}
    given = make({"optimizer": optimizer, "lr": 0.01, "weight_decay": 0.1, "warmup": 0.34} | for_head)
    cell = set_up(given)
    network = cell.rule.network
    head = list(network.head.parameters())
    groups = [{"params": list(network.parameters())[: -len(head)]}, {"params": head, "weight_decay": 0.3}]
    options = {"lr": 1.0, "weight_decay": 0.1} | ({"momentum": 0.9} if optimizer == "sgd" else {})
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[optimizer]
    plain = kind(groups, **options)
    cell.feed.draw_through(0)
    for step, factor in enumerate([0.5, 1, 1, 0.853553, 0.5, 0.146447]):
        plain.param_groups[0]["lr"], plain.param_groups[1]["lr"] = 0.01 * factor, 0.02 * factor
        inputs, targets = cell.feed.batch(torch.tensor([step]))
        plain.zero_grad()
        functional.cross_entropy(network(inputs), targets).backward()
        plain.step()
    trained, _ = weights.read(Path(run(given).files["weights"]))
    torch.testing.assert_close(trained, network.state_dict(prefix="network."), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "values, rates",
    [
        ({"schedule": "Constant"}, [1] * 8),
        ({"schedule": "constant", "milestones": "0.5, 0.75"}, [1] * 4 + [0.1] * 2 + [0.01] * 2),
        ({"schedule": "constant", "milestones": 0.25}, [1] * 2 + [0.1] * 6),
        ({"schedule": "cooldown"}, [1] * 5 + [0.75, 0.5, 0.25]),
    ],
)
def test_schedules(make, values, rates):
    assert schedule(parse(make({"warmup": 0, "lr": 1} | values).values), 8).tolist() == pytest.approx(rates)


@pytest.mark.parametrize("milestones", ["50, 75", "half", "0.5,", "nan", True])
def test_milestones_are_fractions(make, milestones):
    with pytest.raises(InputError, match=r"milestones: .* give fractions of the steps"):
        parse(make({"milestones": milestones}).values)


def test_lenet_learns_from_images_resized_as_pillow_would(make):
    with pytest.raises(InputError, match="too small for LeNet"):
        set_up(make({"network": "lenet"}))
    given = make({"network": "lenet", "data": "grey", "resize": 32, "rule": "fa", "steps": 40, "lr": 0.01})
    small, large = set_up(make({"data": "grey"})).feed.pixels[0], set_up(given).feed.pixels[0]
    expected = Image.fromarray(small[..., 0].numpy()).resize((32, 32), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(large[..., 0].int(), expected, atol=1)
    assert run(given).metrics["accuracy"] > 0.6


def test_receipts_count_what_a_rule_trains_and_what_a_prediction_costs(make):
    bp, kp, ff = (run(make({"rule": rule})).costs for rule in ("bp", "clean_kp", "ff"))
    second_conv, head = 16 * 32 * 9, 32 * 2 * 2 * 4
    assert bp["parameters"] == kp["parameters"] == ff["parameters"] == bp["trained_parameters"]
    assert kp["trained_parameters"] - bp["parameters"] == second_conv + head
    assert bp["parameters"] - ff["trained_parameters"] == head + 4
    assert kp["macs"] - bp["macs"] == bp["examples"] * (second_conv * 4 * 4 + head)
    # One pass for each of four classes, without the head.
    assert (bp["inference_passes"], ff["inference_passes"]) == (1, pytest.approx(4, abs=0.03))


def test_the_peak_of_a_gpus_memory_is_that_of_training_alone(make, monkeypatch):
    meter, evaluate = [100], train.evaluate
    monkeypatch.setattr(train, "evaluate", lambda *given: (meter.append(900), evaluate(*given))[1])
    monkeypatch.setattr(train, "peak_memory", lambda _: (max(meter), max(meter)))
    monkeypatch.setattr(train, "forget_peak_memory", lambda _: meter.remove(900))
    assert run(make({"validations": 3})).costs["peak_allocated_bytes"] == 100


def test_waiting_for_a_core_is_counted_only_during_steps(make, monkeypatch):
    waited = {1: 0.0, 2: 0.0}

    def waiting(function, seconds):
        def wait(*arguments):
            waited.update({thread: before + seconds * thread for thread, before in waited.items()})
            return function(*arguments)

        return wait

    monkeypatch.setattr(clock, "_waits", waited.copy)
    monkeypatch.setattr(Stepper, "step", waiting(Stepper.step, 1))
    monkeypatch.setattr(train, "evaluate", waiting(train.evaluate, 100))
    assert run(make()).costs["waited_seconds"] == 6 * 2
    waited.clear()
    assert "waited_seconds" not in run(make()).costs


@pytest.mark.parametrize("family, metric", [("resnet", "accuracy"), ("decoder", "nll")])
def test_a_run_can_end_with_its_best_weights(make, monkeypatch, family, metric):
    rates = torch.tensor([0.1] * 20 + [0.0] * 7 + [-1.0] * 3)  # it learns, and then unlearns
    monkeypatch.setattr("seatledger.engine.training.step.schedule", lambda *_: rates)
    values = SMALL[family] | {"steps": 30, "validations": 3, "optimizer": "sgd", "lr": 0.1, "momentum": 0}
    given = make(values | {"endpoint": "best"})
    interrupt(given, 25)
    last, best = run(make(values)), run(given)
    assert best.metrics[metric] == last.metrics[f"best_{metric}"] != last.metrics[metric]
    assert best.metrics[f"last_{metric}"] == last.metrics[metric]
    columns = curve(best)
    assert columns[metric][columns["step"].index(best.metrics["endpoint_step"])] == best.metrics[metric]
    cell = set_up(given)
    weights.restore(cell.rule, Path(best.files["weights"]), cell.about)
    assert (
        evaluate(cell.rule, cell.feed.validation(), "float32", float).metrics[metric] == best.metrics[metric]
    )
    assert repeatable(run(given)) == repeatable(best)


def test_bf16_changes_the_arithmetic_and_little_else(make):
    exact, rough = (run(make({"precision": name})).metrics["nll"] for name in ("float32", "bf16"))
    assert rough != exact and rough == pytest.approx(exact, abs=0.05)


def test_only_the_test_phase_opens_the_test_split(tmp_path, data):
    copy = shutil.copytree(data["colour"], tmp_path / "data")
    pinned = Pins(data={"colour": prepared(copy).pin})
    given = job(tmp_path / "run", {"colour": copy}, {"steps": 40, "lr": 0.03}, pins=pinned)
    for path in copy.glob("test*"):
        path.unlink()
    assert run(given).status == run(replace(given, phase="test", smoke=True)).status == "completed"

    shutil.copytree(data["colour"], copy, dirs_exist_ok=True)
    tested = run(replace(given, phase="test"))
    assert (tested.metrics["accuracy"], tested.costs["examples"]) == (1.0, 20)
    with pytest.raises(InputError, match="weights of another cell"):
        run(replace(given, phase="test", values=given.values | {"rule": "fa"}))

    for phase in ("train", "test"):
        np.load(copy / f"{phase}.npy", mmap_mode="r+")[0, 0, 0, 0] ^= 1
        with pytest.raises(InputError, match="the plan pins"):
            run(replace(given, phase=phase))


@pytest.mark.parametrize("family, classes", [("plain", 4), ("decoder", 9)])
def test_a_diverged_cell_stands_at_chance(make, family, classes):
    result = run(make(SMALL[family] | {"optimizer": "sgd", "lr": 1e20, "steps": 20, "validations": 1}))
    bad = result.evidence.first_nonfinite_step
    assert (result.status, result.evidence.steps, result.costs["examples"]) == ("nonfinite", bad, 8 * bad)
    assert (result.metrics["accuracy"], result.metrics["nll"]) == (1 / classes, math.log(classes))
    assert 1 < bad < 20 and curve(result)["step"][-1] == bad - 1
    assert result.metrics["train_loss"] == curve(result)["train_loss"][-1]


def test_a_cell_that_diverges_late_keeps_its_last_finite_loss(make, monkeypatch):
    values = {"steps": 8, "validations": 4}
    healthy = curve(run(make(values)))
    rates = schedule(parse(make(values).values), 8)
    rates[4] = math.nan
    monkeypatch.setattr("seatledger.engine.training.step.schedule", lambda *_: rates)
    result = run(make(values))
    assert (result.evidence.first_nonfinite_step, result.metrics["nll"]) == (6, healthy["nll"][3])


def test_a_timed_out_cell_keeps_what_it_reached_and_can_be_replayed(make):
    values = {"steps": 100_000, "validations": 1}
    late = run(make(values, time_limit=0.05))
    assert late.status == "timeout" and late.costs["wall_seconds"] > 0.05
    assert late.costs["examples"] == 8 * late.evidence.steps < late.evidence.budget
    assert repeatable(run(make(values, time_limit=0.05, stop_after=late.evidence.steps))) == repeatable(late)


@pytest.mark.parametrize("macs, threads", [(10**5, 1), (10**9, 2)])
def test_a_small_cell_takes_fewer_threads_than_it_is_offered(make, macs, threads):
    pinned = Pins(networks={"microcnn2/colour": NetworkPin(digest="0" * 64, parameters=1, macs=macs)})
    try:
        result = run(make({"steps": 1}, pins=pinned, threads=2))
        assert result.evidence.threads == torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)


def test_a_smoke_run_is_short(make):
    result = run(make(SMALL["decoder"] | {"steps": 5000}, smoke=True))
    assert (result.status, result.evidence.steps, result.costs["eval_examples"]) == ("completed", 3, 4)


def interrupt(given, step, call=0):
    """Sends SIGTERM as progress reports this step; a second report comes from within a validation."""
    told = []

    def progress(done, *_):
        told.append(done)
        if done == step and told.count(step) == call + 1:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        run(given, progress)
    return told[0]


@pytest.mark.parametrize(
    "values",
    [
        SMALL["resnet"] | {"rule": "sdil", "traffic_noise": 0.5, "augmentation": "crop-flip"},
        SMALL["plain"] | {"rule": "ff"},
        SMALL["decoder"] | {"rule": "clean_kp", "batch_size": 16},
    ],
    ids=["sdil", "ff", "decoder"],
)
def test_a_resumed_run_is_the_uninterrupted_one(make, values):
    values = {"steps": 24, "validations": 3} | values
    given = make(values)
    assert [interrupt(given, *at) for at in ([0], [5], [8, 1], [20], [24, 1])] == [0, 0, 5, 8, 20]
    spent = set_up(given).start()[1].wall_seconds
    resumed = run(replace(given, threads=2))
    assert repeatable(resumed) == repeatable(run(make(values)))
    assert resumed.costs["wall_seconds"] == spent > 0


@pytest.mark.parametrize(
    "values, fields",
    [({"rule": rule}, {}) for rule in adapters.rule_names()]
    + [({"optimizer": "sgd", "lr": 1e20, "validations": 6}, {}), ({}, {"stop_after": 2})],
)
def test_a_run_that_is_stopped_after_its_last_step_takes_no_step_again(make, values, fields):
    given = make(values, **fields)
    first, again = run(given), run(given)
    assert repeatable(again) == repeatable(first)
    assert again.costs["wall_seconds"] == first.costs["wall_seconds"]


@pytest.mark.parametrize("family, factor", [("plain", math.nan), ("decoder", 1e6)])
def test_a_test_result_that_is_not_finite_says_so(make, family, factor):
    given = make(SMALL[family])
    path = Path(run(given).files["weights"])
    saved, about = weights.read(path)
    head = max(name for name in saved if name.endswith(".dense.weight"))
    tensors.write(path, saved | {head: saved[head] * factor}, about)
    assert run(replace(given, phase="test")).status == "nonfinite"


def test_a_crash_loses_only_the_steps_since_the_last_checkpoint(make, monkeypatch):
    given = make()
    monkeypatch.setattr(train, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(ZeroDivisionError):
        run(given, lambda done, *_: 1 / (5 - done))
    assert interrupt(given, 5) == 4


@pytest.mark.parametrize(
    "change", [{"seed": 2}, {"devices": (Device(kind="cpu", model="other", host="h"),)}, {}]
)
def test_a_checkpoint_of_another_run_or_a_damaged_one_is_not_resumed(make, change):
    given = make()
    interrupt(given, 2)
    if not change:
        Path(given.folder, CHECKPOINT).write_bytes(b"damaged")
    assert interrupt(replace(given, **change), 4) == 0


def transfer(make, source, values):
    path = run(make(source)).files["weights"]
    origin = Origin(when={}, receipt="a" * 64, weights=sha256(Path(path)), network=source["network"])
    return make(source | values, origin=origin, origin_file=path, seed=2), weights.read(Path(path))[0]


def started(given):
    cell = set_up(given)
    cell.start()
    return cell


def test_a_probe_moves_only_a_new_head(make):
    given, source = transfer(make, SMALL["resnet"] | {"rule": "fa"}, {"transfer": "probe", "steps": 40})
    result = run(given)
    after, _ = weights.read(Path(result.files["weights"]))
    moved = {name for name, tensor in after.items() if not tensor.equal(source[name])}
    assert moved == {"network.blocks.4.dense.weight", "network.blocks.4.dense.bias"}
    assert result.evidence.origin == "a" * 64 and result.metrics["accuracy"] > 0.6
    assert result.costs["forward_equivalents"] == pytest.approx(result.costs["examples"], 0.01)
    assert run(replace(given, phase="test")).metrics["accuracy"] > 0.6


@pytest.mark.parametrize("family", ["plain", "resnet"])
def test_colour_weights_see_a_grey_image_as_its_copy_in_colour(make, family):
    given, source = transfer(make, SMALL[family] | {"rule": "clean_kp"}, {"data": "grey"})
    grey, colour = started(given), started(replace(given, values=given.values | {"data": "colour"}))
    images, _ = grey.feed.sample()
    expected = colour.rule.network.features(images.expand(-1, 3, -1, -1))
    torch.testing.assert_close(grey.rule.network.features(images), expected, atol=1e-4, rtol=1e-4)
    feedback = next(name for name in source if name.startswith("rule.feedback."))
    assert weights.learned(grey.rule)[feedback].equal(source[feedback])

    tuned, scratch = run(given), run(replace(given, values=given.values | {"transfer": "scratch"}))
    assert (tuned.status, tuned.evidence.origin, scratch.evidence.origin) == ("completed", "a" * 64, "")
    alone = run(make(SMALL[family] | {"data": "grey"}, seed=2)).evidence.initial_weights
    assert tuned.evidence.initial_weights != scratch.evidence.initial_weights == alone


def test_a_character_keeps_its_rows_in_another_text(make, data):
    given, source = transfer(make, SMALL["decoder"] | {"rule": "fa"}, {"data": "numbers"})
    old, new = (prepared(data[name]).header.classes for name in ("words", "numbers"))
    fresh, tuned = weights.learned(set_up(given).rule), weights.learned(started(given).rule)
    for name in ("network.blocks.0.tokens.weight", "network.blocks.2.dense.weight"):
        assert old.index("n") != new.index("n")
        assert tuned[name][new.index("n")].equal(source[name][old.index("n")])
        assert tuned[name][new.index("w")].equal(fresh[name][new.index("w")])
    assert run(given).status == "completed"


def test_weights_that_are_not_the_pinned_ones_are_refused(make):
    given, _ = transfer(make, SMALL["plain"], {"transfer": "finetune"})
    foreign = Path(given.origin_file).with_name("curve.json")
    for change, message in (
        ({"origin": replace(given.origin, weights="b" * 64)}, "the plan pins bbbb"),
        ({"values": given.values | {"network": "microcnn3"}}, "of microcnn2, not of microcnn3"),
        (
            {"origin": replace(given.origin, weights=sha256(foreign)), "origin_file": str(foreign)},
            "not a file",
        ),
        ({"origin_file": str(foreign.with_name("absent"))}, "No such file"),
        ({"origin": None}, "needs weights"),
    ):
        with pytest.raises(InputError, match=message):
            run(replace(given, **change))


WARMED = """
import sys, msgspec, psutil, torch
from seatledger.engine.builtin import trainer
from seatledger.engine.job import EngineJob

threads = psutil.Process().num_threads()
trainer.warm_up()
assert psutil.Process().num_threads() == threads and not torch.cuda.is_initialized()
modules = set(sys.modules)
for job in msgspec.json.decode(sys.stdin.read(), type=list[EngineJob]):
    trainer.run(job, lambda *_: None)
assert set(sys.modules) == modules, set(sys.modules) - modules
"""


@pytest.mark.slow
def test_warming_up_leaves_nothing_to_import_and_no_thread(make):
    jobs = [
        make(SMALL[family] | {"rule": rule}) for family, rule in zip(SMALL, ("ff", "ep", "fa"), strict=True)
    ]
    done = subprocess.run(
        [sys.executable, "-c", WARMED], input=msgspec.json.encode(jobs), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
