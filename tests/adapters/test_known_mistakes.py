"""Mistakes that published implementations of these rules have made."""

import math
from copy import deepcopy

import pytest
import torch
from sklearn.datasets import load_digits

from seatledger.adapters import parts, rule_spec
from seatledger.adapters.parts import BatchNorm


def test_no_hidden_layer_goes_without_an_update(rule_name, small, make, batch):
    rule = make(rule_name, small)
    rule.step(*batch(rule.network))
    trained = set(rule.parameters())
    assert all(p.grad.any() for p in trained)
    left_out = {name for name, p in rule.network.named_parameters() if p not in trained}
    by_design = {"ff": f"blocks.{len(rule.network.hidden)}.", "pepita": ("norm", "readout", "positions")}
    if rule_name == "ff":
        assert all(name.startswith(by_design["ff"]) for name in left_out)
    else:
        assert all(any(part in name for part in by_design.get(rule_name, ())) for name in left_out)


def test_a_negative_label_is_uniform_and_never_the_true_one(make):
    targets = torch.arange(10).repeat(9000)
    negatives = make("ff", "microcnn2").negatives(targets)
    counts = torch.bincount(10 * targets + negatives, minlength=100).view(10, 10)
    assert not counts.diagonal().any()
    assert ((counts - 1000).abs() < 150).sum() == 90


@pytest.mark.parametrize(
    ("name", "settings"), [("pepita", {}), ("ep", {}), ("dualprop", {"passes": 3}), ("sdil", {}), ("dfa", {})]
)
def test_batch_statistics_move_once_and_from_the_first_pass(name, settings, make, batch):
    rules = make(name, "microresnet8", **settings), make("bp", "microresnet8")
    for rule in rules:
        rule.step(*batch(rule.network))
    torch.testing.assert_close(*(dict(rule.network.named_buffers()) for rule in rules))
    assert all(m.running_mean.any() for m in rules[0].network.modules() if isinstance(m, BatchNorm))


@pytest.mark.parametrize("name", ["fa", "dfa", "clean_kp", "sdil", "pepita"])
def test_each_feedback_tensor_matters(name, small, make, batch):
    rule = make(name, small)
    data, synapses = batch(rule.network), rule.network.synapses()

    def updates():
        rule.step(*data)
        return {name: synapse.weight.grad for name, synapse in synapses.items()}

    before = updates()
    feedback = {
        k: t for k, t in rule.state_dict().items() if k.startswith(("rule.feedback", "rule.projection"))
    }
    if name == "dfa":  # these two reach only the LayerNorm beneath them, which is no synapse
        feedback = {k: t for k, t in feedback.items() if not k.endswith(("qkv", "dense"))}
    assert feedback
    for key, tensor in feedback.items():
        tensor.neg_()
        after = updates()
        tensor.neg_()
        changed = [layer for layer in synapses if not torch.allclose(before[layer], after[layer], atol=0)]
        assert changed, key
        if name == "fa":
            order = list(synapses)
            assert changed[0] == order[0]
            assert order.index(changed[-1]) == order.index(key.removeprefix("rule.feedback.")) - 1


def test_feedback_is_no_parameter_of_the_network(rule_name, small, make):
    rule = make(rule_name, small)
    assert sum(p.numel() for p in rule.network.parameters()) == rule.network.spec.parameters
    extra = set(rule.parameters()) - set(rule.network.parameters())
    assert len(extra) == (len(rule.network.synapses()) - 1 if rule_name in ("clean_kp", "sdil") else 0)


def test_feedback_is_not_the_weights_when_their_seeds_are_equal(make):
    rule = make("fa", "microformer1", seed=0)
    weights = torch.cat([p.detach().flatten() for p in rule.network.parameters()])
    assert all(torch.isin(b, weights).float().mean() < 0.05 for b in rule.feedback.values())


def test_a_decoder_score_ignores_later_tokens(rule_name, make, batch):
    rule = make(rule_name, "microformer2")
    inputs, _ = batch(rule.network)
    altered = inputs.clone()
    altered[:, 9:] = (altered[:, 9:] + 1) % 65
    scores, altered_scores = rule.predict(inputs), rule.predict(altered)
    torch.testing.assert_close(scores[:, :9], altered_scores[:, :9])
    torch.testing.assert_close(scores[:, :9], rule.predict(inputs[:, :9]))
    assert not torch.allclose(scores[:, 9], altered_scores[:, 9])


def test_evaluation_sees_no_label_or_relaxed_state(rule_name, small, make, batch):
    """Whatever labels the last step had, predictions are those of a rule that has never taken one."""
    settings = {"passes": 3} if rule_name == "dualprop" else {}
    rule, fresh = make(rule_name, small, **settings), make(rule_name, small, **settings)
    inputs, targets = batch(rule.network)
    rule.step(inputs, targets)
    fresh.network.load_state_dict(rule.network.state_dict())
    before = deepcopy(rule.network.state_dict())
    log_p = rule.predict(inputs)
    assert torch.equal(log_p, fresh.predict(inputs))
    torch.testing.assert_close(log_p[:1], rule.predict(inputs[:1]))
    torch.testing.assert_close(log_p.exp().sum(-1), torch.ones(targets.shape))
    torch.testing.assert_close(rule.network.state_dict(), before, rtol=0, atol=0)


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    images = (torch.tensor(data.images, dtype=torch.float32)[:, None] - 4.9) / 6
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    return images[order], torch.tensor(data.target)[order]


@pytest.fixture(scope="module")
def walks():
    """Sequences over 20 tokens in which each token has two equally likely successors."""
    generator = torch.Generator().manual_seed(0)
    tokens = [torch.randint(20, (1800,), generator=generator)]
    for _ in range(16):
        tokens.append((7 * tokens[-1] + torch.randint(2, (1800,), generator=generator)) % 20)
    sequences = torch.stack(tokens, dim=1)
    return sequences[:, :-1], sequences[:, 1:]


@pytest.mark.parametrize("network", ["microcnn2", "microresnet8", "microformer1"])
@pytest.mark.slow
def test_default_settings_learn(rule_name, network, make, digits, walks):
    rule = make(rule_name, network)
    text = rule.network.reads_text
    (inputs, targets), size = (walks, 8) if text else (digits, 32)
    steps = 200 if text and rule_name in ("ff", "dfa") else 80
    recipe = rule_spec(rule_name).recipes[rule.network.spec.family]
    if recipe.optimizer == "sgd":
        optimizer = torch.optim.SGD(rule.parameters(), recipe.rate, momentum=0.9, fused=True)
    else:
        optimizer = torch.optim.Adam(rule.parameters(), recipe.rate, fused=True)
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = recipe.rate * (1 + math.cos(math.pi * step / steps)) / 2
        chosen = torch.randint(1500, (size,), generator=generator)
        rule.step(inputs[chosen], targets[chosen])
        optimizer.step()
    held_out = slice(1500, 1520 if text else None)
    accuracy = (rule.predict(inputs[held_out]).argmax(-1) == targets[held_out]).float().mean()
    assert accuracy > 2 * (0.05 if text else 0.1)  # twice chance


@pytest.mark.parametrize("name", ["bp", "pepita"])
def test_batch_norm_on_metal_gets_no_channels_last_input(name, make, batch, monkeypatch):
    """There its gradients would be wrong. The CPU plays that part here."""
    usual, careful = make(name, "microresnet8"), make(name, "microresnet8")
    usual.step(*batch(usual.network))
    contiguous, batch_norm = [], torch.batch_norm
    monkeypatch.setattr(parts, "CHANNELS_FIRST_NORM", ("cpu",))
    monkeypatch.setattr(
        torch, "batch_norm", lambda x, *rest: contiguous.append(x.is_contiguous()) or batch_norm(x, *rest)
    )
    careful.step(*batch(usual.network))
    assert set(contiguous) == {True}
    for ours, expected in zip(careful.parameters(), usual.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, expected.grad, atol=1e-4, rtol=1e-3)
