"""SVG figures of one sheet. Importing this imports Matplotlib."""

from collections.abc import Callable, Sequence

from ..analysis.pareto import Panel
from ..model import Figure
from ..sheet import Sheet
from .canvas import house_style
from .pareto import pareto
from .scores import scaling, scores
from .traces import alignment, curves


def draw(
    sheet: Sheet, fronts: Sequence[Panel], read: Callable[[str], bytes | None]
) -> dict[str, Figure | None]:
    """Returns the figures by kind, with None for a figure that this sheet has nothing for."""
    with house_style():
        by_size = scaling(sheet)
        return {
            "scores": None if by_size else scores(sheet),
            "pareto": pareto(sheet, [panel for panel in fronts if panel.cost != "inference_macs"]),
            "inference": pareto(
                sheet, [panel for panel in fronts if panel.cost == "inference_macs"], "inference"
            ),
            "scaling": by_size,
            "curves": curves(sheet, read),
            "alignment": alignment(sheet),
        }
