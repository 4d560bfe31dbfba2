"""What a training loop may rely on, for every rule on every family."""

from copy import deepcopy
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from seatledger.adapters import build_network, build_rule, measure_alignment

NOISY = {"sdil": {"traffic_noise": 0.5}}  # so that its generator matters


def assert_identical(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def train(rule, batch, seeds):
    optimizer = torch.optim.SGD(rule.parameters(), 1e-3, fused=True)
    for seed in seeds:
        rule.step(*batch(rule.network, seed))
        optimizer.step()


class Trace(TorchDispatchMode):
    """Every operator that runs, with the arguments that a captured graph would freeze."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((str(func), [a for a in args if isinstance(a, int | float)]))
        return func(*args, **(kwargs or {}))


def test_later_steps_can_be_captured(rule_name, small, make, batch):
    rule = make(rule_name, small, **NOISY.get(rule_name, {}))
    train(rule, batch, [0])
    addresses = {k: t.data_ptr() for k, t in rule.state_dict().items() if k.startswith(("rule.", "network."))}
    traces, charges = [], []
    for seed in (1, 2):
        data, before = batch(rule.network, seed), rule.train_costs.copy()
        with Trace() as trace:
            rule.step(*data)
        traces.append(trace.calls)
        charges.append(rule.train_costs - before)
    assert traces[0] == traces[1]
    assert charges[0] == charges[1]
    syncs = ("_local_scalar_dense", "nonzero", "lift_fresh", "aten.equal", "masked_select")
    assert [name for name, _ in traces[0] if any(sync in name for sync in syncs)] == []
    assert {k: rule.state_dict()[k].data_ptr() for k in addresses} == addresses


def test_a_restored_rule_continues_bit_for_bit(rule_name, small, make, batch):
    whole, resumed = (make(rule_name, small, seed, **NOISY.get(rule_name, {})) for seed in (0, 1))
    train(whole, batch, [0, 1])
    whole.train_costs.macs += 2**64
    resumed.load_state_dict(
        {name: tensor.contiguous().clone() for name, tensor in whole.state_dict().items()}
    )
    for rule in (whole, resumed):
        train(rule, batch, [2, 3])
    assert_identical(resumed.state_dict(), whole.state_dict())
    assert resumed.train_costs == whole.train_costs


def test_another_rules_state_is_refused(make):
    with pytest.raises(ValueError, match=r"rule\.feedback"):
        make("bp", "microcnn2").load_state_dict(make("fa", "microcnn2").state_dict())


def test_targets_of_the_wrong_shape_are_refused(make, batch):
    rule = make("ff", "microformer1")
    inputs, targets = batch(rule.network)
    with pytest.raises(ValueError, match=r"expected \(6, 16\)"):
        rule.step(inputs, targets[:, -1])


def test_a_step_replaces_the_last_and_uses_no_global_randomness(rule_name, small, make, batch):
    global_state = torch.get_rng_state()
    rule = make(rule_name, small)
    updates, generator_state = [], rule.generator.get_state()
    for _ in range(2):
        rule.generator.set_state(generator_state)
        rule.step(*batch(rule.network))
        updates.append([p.grad.clone() for p in rule.parameters()])
    assert_identical(*updates)
    assert torch.equal(torch.get_rng_state(), global_state)
    # A fused optimizer walks a parameter and its update in memory order.
    assert all(p.grad.stride() == p.stride() or 1 in p.shape for p in rule.parameters())
    assert len({p.grad.data_ptr() for p in rule.parameters()}) == len(rule.parameters())


def test_bfloat16_keeps_the_direction_of_the_update(rule_name, small, make, batch):
    exact, rounded = make(rule_name, small), make(rule_name, small)
    data = batch(exact.network, size=16)
    exact.step(*data)
    with torch.autocast("cpu", torch.bfloat16):
        log_p = rounded.predict(data[0])  # first, to leave autocast whatever it would cache without a graph
        loss = rounded.step(*data)
    a, b = (torch.cat([p.grad.flatten() for p in rule.parameters()]) for rule in (exact, rounded))
    assert loss.dtype == log_p.dtype == b.dtype == torch.float32
    assert torch.cosine_similarity(a, b, dim=0) > 0.95


def test_pepita_never_rounds_its_two_passes_to_tf32(small, make, batch, request):
    backends, seen = (torch.backends.cuda.matmul, torch.backends.cudnn.conv), set()
    for backend in backends:
        request.addfinalizer(partial(setattr, backend, "fp32_precision", backend.fp32_precision))
        backend.fp32_precision = "tf32"
    rule = make("pepita", small)
    for block in rule.network.blocks:
        block.register_forward_pre_hook(lambda *_: seen.update(it.fp32_precision for it in backends))
    rule.step(*batch(rule.network))
    assert seen == {"ieee"}
    assert {backend.fp32_precision for backend in backends} == {"tf32"}


def test_ff_predicts_and_costs_the_same_however_many_candidates_fit_a_pass(small, make, batch, monkeypatch):
    found = []
    for at_once in (1, 2**25):
        monkeypatch.setattr("seatledger.adapters.rules.ff.SCORED_AT_ONCE_ON_CPU", at_once)
        rule = make("ff", small)
        found.append((rule.predict(batch(rule.network)[0]), rule.eval_costs))
    torch.testing.assert_close(found[0][0], found[1][0])
    assert found[0][1] == found[1][1]


def test_alignment_has_no_side_effect(rule_name, small, make, batch):
    rule = make(rule_name, small, **NOISY.get(rule_name, {}))
    before = deepcopy(rule.state_dict())
    found = measure_alignment(rule, *batch(rule.network))
    assert_identical(rule.state_dict(), before)
    assert all(p.grad is None for p in rule.parameters())
    assert [a.synapse for a in found] == list(rule.network.synapses())
    assert (found[0].depth, found[-1].depth) == (0, len(rule.network.blocks) - 1)
    if rule_name in ("bp", "ep", "dualprop"):
        assert min(a.cosine for a in found) > 0.9
    else:
        assert abs(found[0].cosine) < 0.7
    assert (found[-1].cosine is None) == (rule_name == "ff")


def test_ep_reports_a_residual_that_falls_with_more_iterations(batch):
    residuals = []
    for iterations in (2, 8):
        rule = build_rule(
            "ep", build_network("microformer1").double(), {"beta": 1e-6, "iterations": iterations}
        )
        rule.step(*batch(rule.network))
        residuals.append(rule.diagnostics()["residual"])
    assert 0 < residuals[1] < residuals[0] / 10


def test_kolen_pollack_reports_feedback_turning_towards_the_weights(make, batch):
    rule = make("clean_kp", "microcnn2")
    assert abs(rule.diagnostics()["feedback_cosine"]) < 0.1
    optimizer = torch.optim.Adam(rule.parameters(), 0.03)
    for _ in range(10):
        rule.step(*batch(rule.network))
        optimizer.step()
    assert rule.diagnostics()["feedback_cosine"] > 0.5


def test_dualprop_does_not_round_away_a_small_signal(make, batch):
    rule = make("dualprop", "microcnn3", beta=1e-9)
    assert min(a.cosine for a in measure_alignment(rule, *batch(rule.network))) > 0.9999


def test_sdil_noise_is_drawn_apart_for_the_two_observations(make, batch):
    rule = make("sdil", "microcnn2", traffic_noise=0.5)
    rule.step(*batch(rule.network))
    soma, units = next(iter(rule.survey.soma_units.items()))
    h, s = torch.rand(2, 4000, units, generator=torch.Generator().manual_seed(0))
    left = (rule.teach(soma, h, s, len(h)) - s) / (0.5 * rule.signal_rms[soma])
    assert left.std().item() == pytest.approx(1, rel=0.02)
    # With shared noise, the fit would take each unit's mean out exactly; apart, the two means add.
    assert left.mean(0).var().item() == pytest.approx(2 / len(h), rel=0.3)
