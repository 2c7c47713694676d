"""The figure of survival and cell area over time."""

import pandas as pd

from cellsense_live.export.report.motion import WELL_LINES_CAPTION, draw_well_lines
from cellsense_live.export.report.plot_data import PlotData
from cellsense_live.export.report.plotting import (
    ReportFigure,
    add_legend,
    assign_condition_colours,
    create_panels,
)

_MAX_TIME_BINS = 48


def plot_survival_and_area(plot_data: PlotData) -> ReportFigure | None:
    """Plot each well's Kaplan-Meier curve and the mean area (µm²) of its live cells.

    Parameters
    ----------
    plot_data : PlotData
        The tracks and wells.

    Returns
    -------
    ReportFigure or None
        None if neither is measured at two or more times.
    """
    sums = plot_data.survival.groupby(["hours", "well_index"])[["deaths", "at_risk"]].sum()
    survival = 100 * (1 - sums["deaths"] / sums["at_risk"]).unstack().cumprod().ffill()
    curves = {"Survival (%)": survival}
    if len(areas := plot_data.time_course.dropna(subset="area_um2")):
        bins = pd.cut(areas["hours"], _MAX_TIME_BINS, labels=False)
        areas = areas.assign(hours=areas["hours"].groupby(bins).transform("mean"))
        curves["Area of live cells (µm²)"] = areas.pivot_table("area_um2", "hours", "well_index")
    curves = {label: table for label, table in curves.items() if len(table) > 1}
    if not curves:
        return None
    figure, axes = create_panels(len(curves))
    for panel, (label, table) in zip(axes, curves.items(), strict=True):
        draw_well_lines(panel, table, plot_data)
        top = 1.05 * table.max().max()
        panel.set(xlabel=plot_data.time_axis_label, ylabel=label, ylim=(0, max(top, 1)))
    add_legend(figure, assign_condition_colours(plot_data))
    survival_note = (
        " Survival is the Kaplan-Meier estimate, with cells that leave the view censored. It ends "
        "an hour before the run, since a death takes at least that long to confirm. Slow deaths "
        "are still missing from its last hour."
    )
    caption = WELL_LINES_CAPTION + survival_note * (len(survival) > 1)
    return ReportFigure("viability", "Survival and cell area over time", caption, figure)
