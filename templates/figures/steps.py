"""Each commit's lead over the one before it, from the oldest down."""

from collections.abc import Sequence

from ..analysis.steps import CommitStep
from ..model import Figure
from .canvas import Canvas, house_style, label
from .effects import FAILS, HOLDS
from .marks import GREY, Look
from .scale import fit

_LOOKS = {"gain": HOLDS, "loss": FAILS, "undecided": Look(GREY, "s")}


def steps_figure(steps: Sequence[CommitStep]) -> Figure | None:
    drawn = [
        (at, step, step.effect) for at, step in enumerate(steps) if step.effect and step.outcome in _LOOKS
    ]
    if not drawn:
        return None
    ends = [
        effect.gain.mean + side * (effect.gain.half_width or 0) for *_, effect in drawn for side in (-1, 1)
    ]
    scale, metric = fit([0, *ends]), drawn[0][2].own.task.metric.name
    with house_style():
        legend = [
            (look.line(), name)
            for name, look in _LOOKS.items()
            if any(step.outcome == name for step in steps)
        ]
        canvas = Canvas(1, legend, height=0.3 + 0.16 * len(steps), left=0.8, is_narrow=True)
        axes = canvas.panel("", f"lead in {metric}; to the right is better", "")
        scale.apply(axes.xaxis)
        axes.set_yticks(range(len(steps)), [label(step.commit, 10) for step in steps])
        axes.set_ylim(len(steps) - 0.4, -0.6)
        axes.axvline(0, color=GREY, linewidth=0.7)
        for at, step, effect in drawn:
            look, gain, half = _LOOKS[step.outcome], effect.gain.mean, effect.gain.half_width or 0
            axes.add_line(
                look.line([scale.place(gain + side * half) for side in (-1, 1)], [at, at], marker="")
            )
            axes.add_line(look.line([scale.place(gain)], [at]))
        caption = (
            "How far each commit is ahead of the one before it, with its interval. The oldest is at the top."
        )
        return canvas.figure("steps", "each commit's lead over the one before it", caption)
