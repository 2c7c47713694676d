"""Figures of cell motility: time courses, mean squared displacement, paths and directions."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cellsense_live.export.palette import GREY
from cellsense_live.export.report.plot_data import PlotData
from cellsense_live.export.report.plotting import (
    FIGURE_WIDTH_IN,
    ReportFigure,
    add_legend,
    assign_condition_colours,
    create_panels,
    set_category_ticks,
    set_log_ticks,
    truncate_label,
)
from cellsense_live.motility.motion_types import MOTION_TYPES

_MAX_ROSE_PLOTS = 12
_MAX_PATHS_PER_CONDITION = 40
_SECTOR_COUNT = 12
_MAX_TIME_BINS = 36
_MOTION_TYPE_COLOURS = ("#253B5E", "#8FA9C8", "#E69F00")
_MAX_WELL_LINES = 8
WELL_LINES_CAPTION = (
    f"Thick lines are means over wells. Thin ones are wells or, past {_MAX_WELL_LINES} of them, "
    "a band holds their middle half."
)


def plot_time_course(plot_data: PlotData) -> ReportFigure | None:
    """Plot speed (µm/min) and cell count against time.

    Parameters
    ----------
    plot_data : PlotData
        The tracks and wells.

    Returns
    -------
    ReportFigure or None
        None with fewer than three time points.
    """
    time_course = plot_data.time_course
    time_point_count = time_course["hours"].round(2).nunique()
    if time_point_count < 3:
        return None
    bins = pd.cut(
        time_course["hours"], min(_MAX_TIME_BINS, time_point_count // 2 + 1), labels=False
    )
    time_course = time_course.assign(hours=time_course["hours"].groupby(bins).transform("mean"))
    weights = time_course["count"].where(time_course["speed_um_min"].notna(), 0)
    time_course = time_course.assign(weight=weights, total=weights * time_course["speed_um_min"])
    sums = time_course.groupby(["hours", "well_index"])[["total", "weight"]].sum()
    counts = time_course.groupby(["hours", "well_index", "position"])["count"].mean()
    figure, (speed_panel, count_panel) = create_panels(2)
    draw_well_lines(speed_panel, (sums["total"] / sums["weight"]).unstack(), plot_data)
    draw_well_lines(
        count_panel, counts.groupby(["hours", "well_index"]).mean().unstack(), plot_data
    )
    for panel, label in (
        (speed_panel, "Speed (µm/min)"),
        (count_panel, "Live cells in a field" if len(plot_data.survival) else "Cells in a field"),
    ):
        panel.set(
            xlabel=plot_data.time_axis_label, ylabel=label, ylim=(0, panel.get_ylim()[1] * 1.05)
        )
        if plot_data.is_dosed:
            panel.axvline(0, color=GREY, lw=0.7, ls=":")
    add_legend(figure, assign_condition_colours(plot_data))
    dosing_note = " The dotted line marks dosing." if plot_data.is_dosed else ""
    return ReportFigure(
        "time-course", "Speed and cell count over time", WELL_LINES_CAPTION + dosing_note, figure
    )


def plot_displacement(plot_data: PlotData) -> ReportFigure | None:
    """Plot mean squared displacement (µm²) against lag, and the fraction of each motion type.

    Parameters
    ----------
    plot_data : PlotData
        The tracks and wells.

    Returns
    -------
    ReportFigure or None
        None with fewer than two lags.
    """
    sums = plot_data.msd.groupby(["lag_s", "well_index"]).sum()
    curves = (sums["total"] / sums["tracks"]).where(sums["total"] > 0).unstack().dropna(how="all")
    if len(curves) < 2:
        return None
    # Wells with different frame intervals have different lags.
    curves = curves.interpolate("index", limit_area="inside").set_axis(curves.index / 60)
    conditions = plot_data.conditions
    figure, (msd_panel, type_panel) = create_panels(
        2, max_columns=2 if len(conditions) <= 12 else 1, height_in=2.7
    )
    draw_well_lines(msd_panel, curves, plot_data)
    lags = curves.index[[0, -1]].to_numpy()
    msd_panel.plot(
        lags, curves.iloc[0].quantile(0.1) / 2 * lags / lags[0], color="black", lw=0.7, ls="--"
    )
    msd_panel.set(xscale="log", yscale="log", xlabel="Lag (min)", ylabel="MSD (µm²)")
    set_log_ticks(msd_panel.xaxis)
    set_log_ticks(msd_panel.yaxis)

    confined, directed = (
        plot_data.compute_well_means("confined"),
        plot_data.compute_well_means("directed"),
    )
    shares = confined, (1 - confined - directed).clip(lower=0), directed
    fractions = pd.DataFrame(dict(zip(MOTION_TYPES, shares, strict=True)))
    fractions = fractions.groupby(plot_data.wells["condition"]).mean()
    fractions = fractions.reindex(conditions).fillna(0).astype(float)
    for motion_type, colour in zip(MOTION_TYPES, _MOTION_TYPE_COLOURS, strict=True):
        bar_bottom = fractions.cumsum(axis=1)[motion_type] - fractions[motion_type]
        type_panel.bar(
            range(len(fractions)),
            fractions[motion_type],
            0.7,
            bar_bottom,
            color=colour,
            label=motion_type,
        )
    type_panel.set(ylim=(0, 1), ylabel="Share of cells")
    type_panel.yaxis.set_major_formatter(PercentFormatter(1))
    type_panel.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), handlelength=0.8)
    set_category_ticks(type_panel, conditions, max_characters=40)
    add_legend(figure, assign_condition_colours(plot_data))
    return ReportFigure(
        "msd",
        "Mean squared displacement and kinds of motion",
        f"(a) {WELL_LINES_CAPTION} The dashed line has slope 1, as for a random walk. "
        "Localisation noise is subtracted. (b) Time in each kind of motion, as means over wells.",
        figure,
    )


def plot_paths_and_directions(plot_data: PlotData) -> ReportFigure | None:
    """Plot sample paths from a common origin, and a rose plot of directions, by condition.

    Parameters
    ----------
    plot_data : PlotData
        The tracks and wells.

    Returns
    -------
    ReportFigure or None
        None if no track is long enough.
    """
    tracks, colours = plot_data.select_long_tracks(), assign_condition_colours(plot_data)
    if not plot_data.paths:
        return None
    # Truncate all paths to one duration; otherwise longer tracks would appear faster.
    duration_s = float(
        np.quantile([path[-1, 0] for _, path in plot_data.paths], 0.25, method="lower")
    )
    conditions = plot_data.conditions[:_MAX_ROSE_PLOTS]
    paths: dict[str, list[np.ndarray]] = {name: [] for name in plot_data.conditions}
    for index in np.random.default_rng(0).permutation(len(plot_data.paths)):
        well_index, path = plot_data.paths[index]
        condition_paths = paths[plot_data.wells["condition"][well_index]]
        if path[-1, 0] >= duration_s and len(condition_paths) < _MAX_PATHS_PER_CONDITION:
            condition_paths.append(path[path[:, 0] <= duration_s][:, :0:-1])
    extent_um = (
        np.quantile(
            [np.abs(path).max() for condition_paths in paths.values() for path in condition_paths],
            0.98,
        )
        or 1
    )

    column_count = len(conditions) if len(conditions) <= 6 else math.ceil(len(conditions) / 2)
    row_count, side_in = (
        2 * math.ceil(len(conditions) / column_count),
        min(FIGURE_WIDTH_IN / column_count, 2.3),
    )
    figure = Figure(
        (max(column_count * side_in, 2.6), row_count * (side_in + 0.1)), layout="constrained"
    )
    tracks = tracks[tracks["displacement_um"] > 0]
    sectors = (
        np.rint(np.arctan2(-tracks["dy_um"], tracks["dx_um"]) / math.tau * _SECTOR_COUNT)
        % _SECTOR_COUNT
    )
    fractions = pd.crosstab(tracks["condition"], sectors, normalize="index")
    fractions = fractions.reindex(index=conditions, columns=range(_SECTOR_COUNT), fill_value=0)
    for index, name in enumerate(conditions):
        subplot_index = index + column_count * (index // column_count) + 1
        panel = figure.add_subplot(row_count, column_count, subplot_index)
        _draw_paths(
            panel, paths[name], colours[name], extent_um * 1.1, labelled=index % column_count == 0
        )
        panel.set_title(truncate_label(name, round(side_in * 15)))
        rose_panel = figure.add_subplot(
            row_count, column_count, subplot_index + column_count, projection="polar"
        )
        _draw_rose(
            rose_panel, fractions.loc[name].to_numpy(), colours[name], fractions.to_numpy().max()
        )
    truncation_note = f" The first {_MAX_ROSE_PLOTS} conditions are shown." * (
        len(colours) > _MAX_ROSE_PLOTS
    )
    return ReportFigure(
        "rose-plots",
        "Paths and directions",
        f"Above: the first {duration_s / 60:.0f} min of up to {_MAX_PATHS_PER_CONDITION} tracks, "
        "chosen at random and moved to a common origin. "
        "Below: the direction of each track's net displacement, as in "
        "the image. A sector's length is its share of tracks, and the dashed ring is an even "
        f"spread.{truncation_note}",
        figure,
    )


def draw_well_lines(panel: Axes, curves: pd.DataFrame, plot_data: PlotData) -> None:
    """Draw `curves` (one column for each well), and means where half the wells have data."""
    conditions = plot_data.wells["condition"][curves.columns].to_numpy()
    for name, colour in assign_condition_colours(plot_data).items():
        condition_curves = curves.loc[:, conditions == name]
        if condition_curves.shape[1] > _MAX_WELL_LINES:
            low, high = (condition_curves.quantile(quantile, axis=1) for quantile in (0.25, 0.75))
            panel.fill_between(condition_curves.index, low, high, color=colour, alpha=0.18, lw=0)
        elif condition_curves.shape[1] > 1:
            panel.plot(
                condition_curves.index,
                condition_curves.to_numpy(),
                color=colour,
                lw=0.4,
                alpha=0.35,
            )
        if condition_curves.shape[1]:
            mean = condition_curves.mean(axis=1).where(condition_curves.notna().mean(axis=1) >= 0.5)
            panel.plot(condition_curves.index, mean, color=colour, zorder=3)


def _draw_paths(
    panel: Axes, paths: list[np.ndarray], colour: str, extent_um: float, *, labelled: bool
) -> None:
    panel.add_collection(LineCollection(paths, colors=colour, linewidths=0.5, alpha=0.75))
    panel.plot(*np.array([path[-1] for path in paths]).reshape(-1, 2).T, "k.", ms=1.5)
    panel.set(xlim=(-extent_um, extent_um), ylim=(extent_um, -extent_um), aspect=1, xlabel="x (µm)")
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(4, symmetric=True))
    panel.set_ylabel("y (µm)" if labelled else "")
    panel.tick_params(labelleft=labelled)


def _draw_rose(panel: Axes, fractions: np.ndarray, colour: str, max_fraction: float) -> None:
    angles = np.arange(_SECTOR_COUNT) * math.tau / _SECTOR_COUNT
    panel.bar(angles, fractions, math.tau / _SECTOR_COUNT, color=colour, ec="white", lw=0.5)
    panel.plot(np.linspace(0, math.tau, 73), np.full(73, 1 / _SECTOR_COUNT), "k--", lw=0.6)
    panel.set(ylim=(0, max(max_fraction, 1 / _SECTOR_COUNT) * 1.05), yticks=[])
    panel.set_xticks(np.arange(4) * math.pi / 2, [])
    panel.grid(color="#DDDDDD", lw=0.5)
    panel.set_axisbelow(True)
    panel.spines["polar"].set_color("#BBBBBB")
