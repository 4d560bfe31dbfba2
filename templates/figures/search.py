"""A search's course: every candidate's score in order, with the champion's line and the band of noise."""

from matplotlib.ticker import MaxNLocator

from ...charter.search.standings import Standings
from ..analysis.searches import course
from ..model import Figure
from .canvas import Canvas, house_style
from .marks import BAND, GREY, PLAIN, Look
from .scale import fit

_LOOKS = {
    "dropped": Look(GREY, "o"),
    "pending": Look("#e69f00", "s"),
    "promoted": Look("#009e73", "D"),
    "no score": Look("black", "x"),
}


def course_figure(found: Standings) -> Figure | None:
    drawn, metric, noise = course(found), found.matrix.plan.metric, found.race.noise or 0.0
    if len(drawn.candidates) < 2 or not drawn.line:
        return None
    last, (places, levels) = len(drawn.candidates) - 1, zip(*drawn.line, strict=True)
    x, y = fit([0, last]), fit([drawn.low, drawn.high])
    points: dict[str, list[tuple[int, float]]] = {name: [] for name in _LOOKS}
    for place, (candidate, score) in enumerate(zip(drawn.candidates, drawn.scores, strict=True)):
        kind = "no score" if score is None and candidate.outcome != "pending" else candidate.outcome
        if place and (score is not None or kind == "no score"):
            points[kind if kind in points else "dropped"].append(
                (place, y.place(score, float(metric.goal == "min")))
            )
    with house_style():
        legend = [(_LOOKS[name].line(linestyle="none"), name) for name, own in points.items() if own]
        legend.append((PLAIN.line(marker=""), "champion"))
        legend += [(PLAIN.line(marker="", color=BAND, linewidth=6), "noise of one run")] * bool(noise)
        canvas = Canvas(1, legend, height=2.2, left=0.7, is_narrow=True)
        axes = canvas.panel("", "candidate, in order of proposal", metric.name)
        x.apply(axes.xaxis)
        y.apply(axes.yaxis)
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]))
        low, high = ([y.place(level + side * noise) for level in levels] for side in (-1, 1))
        axes.fill_between(places, low, high, color=BAND, linewidth=0)
        axes.add_line(PLAIN.line(places, list(map(y.place, levels)), marker=""))
        for name, own in points.items():
            xs, ys = [spot[0] for spot in own], [spot[1] for spot in own]
            axes.add_line(_LOOKS[name].line(xs, ys, linestyle="none", markersize=4 if last < 200 else 2))
        caption = (
            f"Each candidate's mean {metric.name}; {metric.better} is better. "
            "These scores were selected on, so they flatter the promoted. The line is each champion's mean "
            "over its runs after promotion, and the band is one standard deviation on either side. "
            "A point on the frame has no score, or one beyond it."
        )
        return canvas.figure("search", f"{metric.name} of each candidate", caption)
