"""A page-wide grid of panels under one legend, saved as the same SVG wherever it is drawn.

The layout is fixed in inches. Matplotlib's own layout engines draw everything twice.
"""

import io
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib.figure
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..escaping import visible
from ..model import Figure
from ..sheet import Sheet

MAX_PANELS = 12

_WIDTH, _NARROW = 7.0, 4.2
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.56, 0.14, 0.24, 0.44
_LEGEND_LINE = 0.17
_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 8,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "seatledger",
    # TrueType. Many publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
}
# Matplotlib's settings belong to the whole process.
_DRAWING = threading.Lock()


@contextmanager
def house_style() -> Iterator[None]:
    """Sets aside the user's `matplotlibrc`."""
    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Text stays text in the SVG, so the reader's fonts supply any script that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def label(text: str, room: int) -> str:
    """A seat's text, cut to so many characters."""
    text = visible(text)
    return text if len(text) <= room else f"{text[: room - 1]}…"


class Canvas:
    def __init__(
        self,
        panels: int,
        legend: Sequence[tuple[Line2D, str]],
        *,
        across: int = 3,
        height: float | Sequence[float] = 1.6,
        left: float = _LEFT,
        is_narrow: bool = False,
    ) -> None:
        """`height` is that of a panel or of each row, and `left` the room for labels, in inches."""
        self._across, self._left = min(panels, across), left
        rows = math.ceil(min(panels, MAX_PANELS) / self._across)
        self._heights = list(height) if isinstance(height, Sequence) else [height] * rows
        self._panels, self._added, self._is_narrow = panels, 0, is_narrow
        self._width = _NARROW if is_narrow else _WIDTH
        texts = [label(text, 28) for _, text in legend]
        fit = max(1, int(self._width / (0.56 + 0.062 * max(map(len, texts), default=0))))
        lines = math.ceil(len(legend) / fit)
        self._top = lines * _LEGEND_LINE + 0.1
        self._tall = self._top + self._depth(rows)
        self._figure = matplotlib.figure.Figure(figsize=(self._width, self._tall))
        if legend:
            # Matplotlib fills a legend by columns, and people read it by rows.
            columns = math.ceil(len(legend) / lines)
            order = sorted(range(len(legend)), key=lambda at: at % columns)
            self._figure.legend(
                [legend[at][0] for at in order],
                [texts[at] for at in order],
                loc="upper center",
                ncols=columns,
                columnspacing=1.3,
                handlelength=2.4,
                handletextpad=0.5,
            )

    def _depth(self, rows: int) -> float:
        # Not `sum`, whose rounding differs between versions of Python.
        return math.fsum(_ABOVE + height + _BELOW for height in self._heights[:rows])

    def panel(self, title: str, x: str, y: str) -> Axes:
        row, column = divmod(self._added, self._across)
        self._added += 1
        pitch = self._width / self._across
        width, height = pitch - self._left - _RIGHT, self._heights[row]
        bottom = self._tall - self._top - self._depth(row + 1) + _BELOW
        box = (
            (column * pitch + self._left) / self._width,
            bottom / self._tall,
            width / self._width,
            height / self._tall,
        )
        axes = self._figure.add_axes(box)
        axes.set_title(label(title, int(width * 13.5)), loc="left")
        axes.set_xlabel(label(x, int(width * 17)))
        axes.set_ylabel(label(y, int(height * 19)))
        axes.xaxis.set_label_coords(0.5, -0.24 / height)
        axes.yaxis.set_label_coords(-(self._left - 0.17) / width, 0.5)
        return axes

    def figure(self, name: str, title: str, caption: str) -> Figure:
        svg = self._saved("svg", ("Date", "Creator", "Format", "Type"))
        return Figure(name, title, caption, svg, self._is_narrow, self._pdf)

    def _pdf(self) -> bytes:
        with house_style():
            return self._saved("pdf", ("CreationDate", "Creator", "Producer"))

    def _saved(self, form: str, left_out: Sequence[str]) -> bytes:
        saved = io.BytesIO()
        self._figure.savefig(saved, format=form, metadata=dict.fromkeys(left_out))
        return saved.getvalue()

    def finish(self, sheet: Sheet, kind: str, title: str, notes: Sequence[str]) -> Figure:
        cut = (
            f"Only the first {MAX_PANELS} of {self._panels:,} panels are drawn."
            if self._panels > MAX_PANELS
            else ""
        )
        caption = " ".join(filter(None, (f"{sheet.subject}: {title}.", *notes, cut, sheet.about)))
        return self.figure(f"{sheet.name}-{kind}", title, caption)
