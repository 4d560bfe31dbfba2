"""What a plan's receipts show. Summaries and frontiers import neither SciPy nor NumPy.

cells = summaries(results, "confirm")        # one for each cell and grid point
panels(cells, "wall_seconds")                # Pareto points, flagged, in comparable panels
against_baseline(results.matrix, cells)      # paired differences with Holm's correction
verdicts(results)                            # each prediction's verdict and reason
detectable(results)                          # how large a difference the seeds can detect
grid_edges(results)                          # selected values at the edge of their grid
"""

from ...charter.statistics.seeds import Estimate
from .cells import Summary, Task, summaries
from .contrasts import Comparison, Contrast, against_baseline, scaling
from .edges import Edge, grid_edges
from .pareto import Panel, Point, panels, stability
from .power import Power, detectable
from .predictions import Judgement, verdicts
from .statistics import Rate

__all__ = [
    "Comparison",
    "Contrast",
    "Edge",
    "Estimate",
    "Judgement",
    "Panel",
    "Point",
    "Power",
    "Rate",
    "Summary",
    "Task",
    "against_baseline",
    "detectable",
    "grid_edges",
    "panels",
    "scaling",
    "stability",
    "summaries",
    "verdicts",
]
