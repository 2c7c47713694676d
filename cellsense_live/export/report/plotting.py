"""The shared Matplotlib style, plotting helpers and SVG rendering of the report."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from string import ascii_lowercase
from threading import Lock
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from cellsense_live.export.palette import CATEGORICAL_COLOURS, GREY
from cellsense_live.export.report.plot_data import PlotData

FIGURE_WIDTH_IN = 7.2  # a journal's two-column width
MAX_LEGEND_ENTRIES = 24

_STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.7,
    "ytick.major.width": 0.7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "cellsense",
    "text.parse_math": False,  # labels may contain $
    "text.usetex": False,
}
_MATPLOTLIB_LOCK = Lock()  # Matplotlib's settings are global


@dataclass(frozen=True)
class ReportFigure:
    """A Matplotlib figure with its title and caption."""

    name: str  # stem of the downloaded SVG file
    title: str
    caption: str
    figure: Figure


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's Matplotlib settings, holding a lock because they are global."""
    with _MATPLOTLIB_LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser renders the text with its own fonts, so missing glyphs do not matter.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        yield


def create_panels(
    panel_count: int,
    *,
    max_columns: int = 3,
    height_in: float = 2.4,
    lettered: bool = True,
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of panels.

    Parameters
    ----------
    panel_count : int
        Number of panels.
    max_columns : int
        Maximum number of panels in a row.
    height_in : float
        Height of each row in inches.
    lettered : bool
        Label the panels a, b, c if there are several.
    **options
        Passed to `Figure.add_subplot`.

    Returns
    -------
    tuple[Figure, list[Axes]]
        The figure, and its panels in row-major order.
    """
    column_count, row_count = min(panel_count, max_columns), math.ceil(panel_count / max_columns)
    width_in = FIGURE_WIDTH_IN if column_count > 1 or max_columns == 1 else FIGURE_WIDTH_IN * 0.6
    figure = Figure((width_in, row_count * height_in), layout="constrained")
    axes = [
        figure.add_subplot(row_count, column_count, index + 1, **options)
        for index in range(panel_count)
    ]
    for letter, panel in zip(
        ascii_lowercase if lettered and panel_count > 1 else "", axes, strict=False
    ):
        panel.annotate(
            letter, (0, 1), (-26, 7), "axes fraction", "offset points", weight="bold", size=10
        )
    return figure, axes


def assign_condition_colours(plot_data: PlotData) -> dict[str, str]:
    """Return a hex colour for each condition: grey for the control, a ramp for a dose series."""
    wells, names = plot_data.wells, plot_data.conditions
    control_names = set(wells.loc[wells["control"], "condition"])
    grey_names = names[:1] if control_names else []
    other_names = names[len(grey_names) :]
    treated = wells[~wells["control"]]
    is_dose_series = (
        treated["compound"].nunique() <= 1 and treated["dose"].nunique() == len(other_names) > 2
    )
    return dict.fromkeys(grey_names, GREY) | assign_colours(other_names, ramp=is_dose_series)


def assign_colours(names: Sequence[str], *, ramp: bool = False) -> dict[str, str]:
    """Return a hex colour for each name, from a ramp if `ramp` is set or the palette is short."""
    if ramp or len(names) > len(CATEGORICAL_COLOURS):
        shades = matplotlib.colormaps["viridis"](np.linspace(0.85, 0.0, len(names)))
        return dict(zip(names, map(to_hex, shades), strict=True))
    return dict(zip(names, CATEGORICAL_COLOURS, strict=False))


def add_legend(figure: Figure, colours: Mapping[str, str], title: str | None = None) -> None:
    """Add a legend beside the panels, if there are 2 to `MAX_LEGEND_ENTRIES` entries."""
    if 1 < len(colours) <= MAX_LEGEND_ENTRIES:
        handles = [
            Line2D([], [], color=colour, marker="s", linestyle="") for colour in colours.values()
        ]
        figure.legend(
            handles,
            [truncate_label(name, 22) for name in colours],
            loc="outside right upper",
            title=title,
            alignment="left",
            handletextpad=0.1,
            ncols=math.ceil(len(colours) / 12),
        )


def set_category_ticks(panel: Axes, names: Sequence[str], *, max_characters: int = 30) -> None:
    """Label x = 0, 1, ... with `names`, rotated if they need more than `max_characters`."""
    labels = [truncate_label(name, 22) for name in names]
    needs_rotation = max(map(len, labels)) * len(labels) > max_characters
    rotation_options = {
        "rotation": 40 if len(names) < 30 else 90,
        "ha": "right",
        "rotation_mode": "anchor",
    }
    panel.set_xticks(range(len(names)), labels, **(rotation_options if needs_rotation else {}))  # type: ignore[arg-type]
    panel.tick_params(axis="x", labelsize=7 if len(names) < 50 else 4.5)
    panel.set_xlim(-0.6, len(names) - 0.4)


def set_log_ticks(axis: Axis) -> None:
    """Label a log axis 0.1, 1, 10, adding multiples of 2 and 5 if its range is narrow."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 60 else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def truncate_label(text: str, max_length: int) -> str:
    """Return one line of up to `max_length` characters, eliding the middle to keep the suffix."""
    text = " ".join(re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text).split())
    half_length = max_length // 2
    return text if len(text) <= max_length else f"{text[:half_length]}…{text[1 - half_length :]}"


def wrap_label(text: str, max_length: int) -> str:
    """Wrap a truncated label to lines of up to `max_length` characters."""
    return textwrap.fill(truncate_label(text, 4 * max_length), max_length)


def render_svg(figure: Figure, *, simulated: bool) -> str:
    """Render a figure as an inline SVG element.

    Parameters
    ----------
    figure : Figure
        The figure. It is modified if `simulated` is set.
    simulated : bool
        Add a "Simulated cells" label inside the figure, so that it survives a download.

    Returns
    -------
    str
        The `<svg>` element, without an XML declaration.
    """
    if simulated:
        figure.supxlabel("Simulated cells", x=0.995, ha="right", size=7, color=GREY, style="italic")
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer, format="svg", metadata=no_metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]
