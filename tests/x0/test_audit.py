"""X0 passes on the rules as they are, and each planted fault trips the check meant for it."""

import pytest
import torch

from seatledger.adapters import SpecError, parts, rule, specs, sweep
from seatledger.adapters.catalog import RULES
from seatledger.adapters.feedback import FeedbackWiring
from seatledger.adapters.rules import bp, clean_kp, dfa, dualprop, ep, fa, ff, pepita, sdil
from seatledger.engine.x0 import FAMILIES, audit, run_checks


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_check_passes(family):
    checks = run_checks([family])
    assert [check for check in checks if not check.passed] == []
    assert {check.rule for check in checks} == set(RULES)


def test_unknown_names_are_refused():
    with pytest.raises(SpecError, match="no family 'cnn'"):
        run_checks(["cnn"])
    with pytest.raises(SpecError, match="unknown rule"):
        run_checks(rules=["hebb"])


@pytest.fixture
def plant(monkeypatch):
    """Replace a method by `fault(original, *arguments)`."""

    def plant(owner, name, fault):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: fault(original, *args, **kwargs))

    return plant


@pytest.fixture
def fails(monkeypatch):
    """Run one named check, and say whether it failed."""
    probes = audit.PROBES

    def fails(name, rule_name, family="resnet"):
        monkeypatch.setattr(audit, "PROBES", [probe for probe in probes if probe.name == name])
        (check,) = run_checks([family], [rule_name])
        return not check.passed

    return fails


@pytest.mark.parametrize("name", ["fa", "dfa", "clean_kp", "sdil"])
def test_feedback_that_reads_a_forward_weight(name, plant, fails):
    plant(FeedbackWiring, "transmit", lambda _, *args: parts.Wiring.transmit(*args))
    assert fails("feedback ignores weights", name)
    assert not fails("training MACs", name)


def test_feedback_that_starts_as_a_copy_of_the_weights(plant, fails):
    def copy_weights(setup, self):
        setup(self)
        for synapse, feedback in self.feedback.items():
            feedback.copy_(synapse.weight.detach())

    plant(fa.FeedbackAlignment, "setup", copy_weights)
    assert fails("feedback ignores weights", "fa")


def test_feedback_that_is_ignored(plant, fails):
    plant(parts.Conv, "products", lambda f, self, s, x, b, wanted: f(self, s, x, torch.ones_like(b), wanted))
    assert fails("B = W gives bp", "fa")


def test_fixed_feedback_that_drifts(plant, fails):
    def drift(learn, self, *batch):
        self.projections[0].mul_(0.999)
        return learn(self, *batch)

    plant(dfa.DirectFeedbackAlignment, "learn", drift)
    assert fails("feedback stays fixed", "dfa")


def test_learned_feedback_that_does_not_learn(plant, fails):
    plant(clean_kp.KolenPollack, "parameters", lambda _, self: fa.FeedbackAlignment.parameters(self))
    assert fails("decay alone closes W − B", "clean_kp")


@pytest.mark.parametrize("name", ["clean_kp", "sdil"])
def test_feedback_that_copies_the_forward_update(name, plant, fails):
    def copy_updates(learn, self, *batch):
        with sweep.frozen(self.feedback.values()):
            loss = learn(self, *batch)
        for synapse, feedback in self.feedback.items():
            feedback.grad = synapse.weight.grad.clone()
        return loss

    plant(clean_kp.KolenPollack, "learn", copy_updates)
    assert fails("feedback ignores updates", name)
    assert fails("feedback pays for its correlation", name)
    assert not fails("decay alone closes W − B", name)  # the numbers alone would never show it


def test_a_second_pass_with_a_mask_of_its_own(plant, fails):
    def redraw(init, self, costs, first=None):
        init(self, costs, first)
        self.masks = {soma: mask.flip(0) for soma, mask in self.masks.items()}

    plant(pepita.Recorder, "__init__", redraw)
    assert fails("one dropout mask", "pepita", "dense")


def test_peer_normalization_that_cannot_revive_a_unit(plant, fails):
    plant(ff.RevivingWiring, "soma", lambda _, *args: parts.Wiring.soma(*args))
    assert fails("Hinton's recipe", "ff", "dense")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_graph_across_a_boundary(family, plant, fails):
    def undetached(_, self, blocks, x, **__):
        for block in blocks:
            x = block(x, self.wiring)
        self.stages.append((torch.zeros(()), x))
        return x.detach()

    plant(sweep.Sweep, "ascend", undetached)
    for name in ("fa", "dualprop"):
        assert fails("graphs stay within blocks", name, family)
        assert not fails("equations", name, family)  # the numbers alone would never show it


def test_backpropagation_under_another_name(plant, fails):
    plant(ep.EquilibriumPropagation, "learn", lambda _, *args: bp.Backprop.learn(*args))
    assert fails("graphs stay within blocks", "ep")
    assert fails("equations", "ep")


@pytest.mark.parametrize("name", [name for name in RULES if name not in ("ff", "sdil")])
def test_an_error_of_the_wrong_sign(name, plant, fails):
    def flipped(query, *args):
        loss, error = query(*args)
        return loss, -error

    plant(rule.Rule, "query", flipped)
    assert fails("equations", name, "plain")


def test_a_flipped_sign_within_a_rule(plant, fails):
    plant(pepita.Pepita, "modulate", lambda modulate, self, x, error: modulate(self, x, -error))
    plant(
        ff.ForwardForward,
        "ascend",
        lambda ascend, self, x, labels, *rest: ascend(self, x, labels.flip(0), *rest),
    )
    plant(sdil, "fit_predictor", lambda fit, h, neutral: fit(h, -neutral))
    assert fails("equations", "pepita")
    assert fails("equations", "ff")
    assert fails("innovation recovers the signal", "sdil")
    assert fails("predictor is least squares", "sdil")
    assert fails("matched signal", "sdil")


@pytest.mark.parametrize("family", FAMILIES)
def test_states_that_never_relax(family, plant, fails):
    plant(dualprop.DyadicWiring, "mean_state", lambda _, self, u, delta: u.relu())
    assert fails("layer-by-layer fixed point", "dualprop", family)


def test_an_equilibrium_of_another_energy(plant, fails):
    def overshoot(iterate, *args):
        loss, pulls = iterate(*args)
        return loss, [1.001 * pull for pull in pulls]

    plant(ep.EquilibriumPropagation, "iterate", overshoot)
    assert fails("minimum of the energy", "ep")


def test_a_pass_that_is_not_charged(plant, fails):
    def free_second_pass(init, self, costs, first=None):
        init(self, None if first else costs, first)

    plant(pepita.Recorder, "__init__", free_second_pass)
    plant(rule.Rule, "scores", lambda _, self, inputs: self.network(inputs))
    assert fails("training MACs", "pepita")
    assert fails("evaluation MACs", "pepita")
    assert not fails("equations", "pepita")


def test_a_miscounted_relaxation(plant, fails):
    def one_short(learn, self, inputs, targets):
        self.train_costs.relaxation_passes -= len(inputs)
        return learn(self, inputs, targets)

    plant(ep.EquilibriumPropagation, "learn", one_short)
    assert fails("other counters", "ep")


def test_a_miscounted_network(plant, fails):
    plant(specs.ResNet, "count", lambda count, *args: (count(*args)[0], count(*args)[1] + 1))
    assert fails("true sizes match their specs", "bp")


def test_a_predictor_that_sees_the_teaching_signal(plant, fails):
    def peeking(_, self, soma, h, s, examples):
        apical = s + self.gain[soma] * self.coupling[soma] * h
        slope, offset = sdil.fit_predictor(h, apical)
        return apical - slope * h - offset

    plant(sdil.Sdil, "teach", peeking)
    assert fails("predictor ignores teaching", "sdil")
    assert fails("no traffic gives clean_kp", "sdil")


def test_traffic_that_is_never_added(plant, fails):
    plant(sdil.Sdil, "teach", lambda _, self, soma, h, s, examples: s.clone())
    assert fails("raw signal", "sdil")
    assert fails("other counters", "sdil")


def test_a_negative_that_is_the_true_label(plant, fails):
    plant(ff.ForwardForward, "negatives", lambda negatives, self, targets: negatives(self, targets) * 0)
    assert fails("equations", "ff", "decoder")


def test_candidates_that_see_each_other(plant, fails):
    plant(ff.CandidateWiring, "attend", lambda _, *args: parts.Wiring.attend(*args))
    assert fails("scores of all candidates", "ff", "decoder")


def test_statistics_that_move_in_every_pass(plant, fails):
    plant(parts.Wiring, "__init__", lambda init, self, costs=None, **_: init(self, costs))
    assert fails("statistics move once", "ep")


def test_a_rule_that_changes_the_initial_weights(plant, fails):
    plant(rule.Rule, "setup", lambda _, self: self.network.head.dense.weight.data.mul_(1.01))
    assert fails("same network at the start", "dualprop")


def test_a_fault_only_in_float32(plant, fails):
    def lossy(affine, self, x, *args):
        return affine(self, x.bfloat16().float() if x.dtype == torch.float32 else x, *args)

    plant(parts.Conv, "affine", lossy)
    assert fails("float32 follows float64", "pepita")


def test_nan_never_passes(plant, fails):
    def nan_in_the_second_step(teach, self, *args):
        return teach(self, *args) * (torch.nan if self.steps else 1)

    plant(sdil.Sdil, "teach", nan_in_the_second_step)
    assert fails("innovation recovers the signal", "sdil")
