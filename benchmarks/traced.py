"""What compiling would gain: each rule's step, traced whole and given to Inductor, against the engine's own.

The engine does not do this. It is a trial, to learn on a given device whether it should.
"""

import math
import time

import torch
from pairs import opened, step_seconds, turn
from torch.fx.experimental.proxy_tensor import make_fx

from seatledger.engine.training.hardware import autocast

# After the first, which lets a rule calibrate itself: enough to compile, and to capture a graph.
WARM_STEPS = 4


def compile_step(rule, inputs, targets, precision):
    """Replaces `rule.step`. The rule's tensors become inputs of the trace, not constants in it."""
    parameters = rule.parameters()
    state = list(dict.fromkeys([*rule.network.parameters(), *rule.network.buffers(), *rule._state.values()]))

    def whole(inputs, targets, *_):
        with autocast(inputs.device, precision):
            return type(rule).step(rule, inputs, targets), *(it.grad for it in parameters)

    steps = rule.steps
    trace = make_fx(whole)(inputs, targets, *state)
    rule.steps, plain = steps, [it.detach() for it in state]
    # Straight to Inductor: `torch.compile` would trace it again, and stop at an operator with `out=`.
    # Its reordering of loops fails an assertion on `ep`'s operations over lists of tensors.
    with torch.no_grad():
        settings = {"loop_ordering_after_fusion": False}
        compiled = torch._inductor.compile(trace, [inputs, targets, *plain], settings)

    def step(inputs, targets):
        # The trace holds its own casts and its own backward operations.
        with torch.no_grad(), autocast(inputs.device, "float32"):
            loss, *updates = compiled(inputs, targets, *plain)
        for parameter, update in zip(parameters, updates, strict=True):
            # A fused optimizer walks both as flat memory.
            is_alike = update.stride() == parameter.stride()
            parameter.grad = update if is_alike else torch.empty_like(parameter).copy_(update)
        rule.steps += 1
        return loss

    rule.step = step


def trial(values, options):
    """Seconds to compile, best speed over the engine's best, and both losses after the first steps."""
    with turn(alone=False):
        steppers = plain, compiled = [opened(values | {"steps": 100}, options) for _ in range(2)]
        for stepper in steppers:
            if values["rule"] == "ff":
                # A trace cannot hold the rule's generator, so the next class is the wrong one.
                stepper.rule.negatives = lambda targets: (targets + 1) % len(plain.rule.codes)
            stepper.advance(1)
    buffers = list(compiled.rule.network.buffers())
    saved, began = [it.clone() for it in buffers], time.perf_counter()
    compile_step(compiled.rule, *compiled.feed.batch(compiled.clock), values["precision"])
    compiling = time.perf_counter() - began
    for buffer, before in zip(buffers, saved, strict=True):
        buffer.copy_(before)  # tracing ran a step
    with turn(alone=True):
        expected, loss = (it.advance(WARM_STEPS)[-1] for it in steppers)
        ratio = step_seconds(plain, 4, rounds=10) / step_seconds(compiled, 4, rounds=10)
    cells = [values["precision"], f"{compiling:.0f}", f"{ratio:.2f}×", f"{expected:.4f}, {loss:.4f}"]
    return math.isclose(loss, expected, rel_tol=0.01), cells
