"""SuperPlots: individual tracks, with error bars over the biological replicates."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cellsense_live.core.measures import Measure
from cellsense_live.export.report.plot_data import MIN_OBSERVATION_COUNT, PlotData
from cellsense_live.export.report.plotting import (
    ReportFigure,
    add_legend,
    assign_colours,
    assign_condition_colours,
    create_panels,
    set_category_ticks,
)

_PANELS: list[tuple[Measure, str, str]] = [  # measure, track column and axis label
    ("speed", "speed_um_min", "Speed (µm/min)"),
    ("persistence", "persistence", "Persistence (cosine of the turn)"),
]
_MAX_POINTS_PER_PANEL = 2400


def plot_superplots(plot_data: PlotData) -> ReportFigure | None:
    """Plot the speed (µm/min) and persistence of tracks, wells and experiments by condition.

    Parameters
    ----------
    plot_data : PlotData
        The tracks and wells.

    Returns
    -------
    ReportFigure or None
        None if no track has `MIN_OBSERVATION_COUNT` observations.
    """
    tracks, conditions = plot_data.select_long_tracks(), plot_data.conditions
    if tracks.empty:
        return None
    experiments = list(plot_data.wells["experiment"].unique())
    by_experiment = len(experiments) > 1
    colours = assign_colours(experiments) if by_experiment else assign_condition_colours(plot_data)
    hue = "experiment" if by_experiment else "condition"
    max_points = min(300, _MAX_POINTS_PER_PANEL // len(conditions) + 1)
    sampled_tracks = tracks.sample(frac=1, random_state=0).groupby("condition").head(max_points)
    figure, axes = create_panels(2, max_columns=2 if len(conditions) <= 6 else 1, height_in=2.9)
    for panel, (measure, column, label) in zip(axes, _PANELS, strict=True):
        wells = plot_data.wells.assign(value=plot_data.compute_well_means(measure)).dropna(
            subset="value"
        )
        for x, condition in enumerate(conditions):
            points = sampled_tracks[sampled_tracks["condition"] == condition].dropna(subset=column)
            _draw_swarm(panel, x, points[column], points[hue].map(colours))
            condition_wells = wells[wells["condition"] == condition]
            _draw_replicates(
                panel,
                x,
                condition_wells.assign(colour=condition_wells[hue].map(colours)),
                experiments,
            )
        set_category_ticks(panel, conditions, max_characters=44 if len(conditions) <= 6 else 100)
        panel.set_ylabel(label)
    # Clip the axis, so that a few outliers do not compress the distribution.
    y_max = np.nanmax(
        [tracks["speed_um_min"].quantile(0.995), *plot_data.compute_well_means("speed")]
    )
    axes[0].set_ylim(0, y_max * 1.1 or 1)
    if by_experiment:
        add_legend(figure, colours, "Experiment")
    marker_caption = (
        "Large markers are experiment means, and small rings their wells where they have several. "
        "Bars show the mean ± s.e.m. of the experiments, or of the wells of a lone experiment."
        if by_experiment
        else "Large markers are well means. Bars show the mean ± s.e.m. of the wells."
    )
    return ReportFigure(
        "superplots",
        "Speed and persistence",
        f"Each faint dot is a track of {MIN_OBSERVATION_COUNT} or more observations: up to "
        f"{max_points} a condition, chosen at random from {len(tracks):,}. {marker_caption} "
        "The fastest 0.5% of tracks may lie above the axis.",
        figure,
    )


def _draw_swarm(panel: Axes, x: int, values: "pd.Series[float]", colours: "pd.Series[str]") -> None:
    """Draw points with horizontal jitter proportional to their kernel density."""
    if len(values):
        bandwidth = (values.quantile(0.75) - values.quantile(0.25)) / 3 or 1
        density = np.exp(
            -(((values.to_numpy()[:, None] - values.to_numpy()) / bandwidth) ** 2) / 2
        ).sum(1)
        offsets = (
            np.random.default_rng(x).uniform(-0.38, 0.38, len(values)) * density / density.max()
        )
        panel.scatter(x + offsets, values, 5, colours.tolist(), alpha=0.28, linewidths=0)


def _draw_replicates(panel: Axes, x: int, wells: pd.DataFrame, experiments: list[str]) -> None:
    if wells.empty:
        return
    means = wells.groupby("experiment", sort=False).agg({"value": "mean", "colour": "first"})
    x_by_experiment = dict(zip(means.index, x + _compute_offsets(len(means), 0.13), strict=True))
    if len(experiments) == 1:
        x_values = x + _compute_offsets(len(wells), 0.15)
        panel.scatter(x_values, wells["value"], 30, wells["colour"], ec="black", lw=0.6, zorder=4)
    else:
        x_values = wells["experiment"].map(x_by_experiment).to_numpy()
        panel.scatter(x_values, wells["value"], 9, "white", ec=wells["colour"], lw=0.7, zorder=2)
        for name, (value, colour) in zip(means.index, means.to_numpy(), strict=True):
            panel.plot(
                x_by_experiment[name], value, "o", ms=6, c=colour, mec="k", mew=0.6, zorder=4
            )
    replicates = (means if len(means) > 1 else wells)["value"]
    panel.plot([x - 0.33, x + 0.33], [replicates.mean()] * 2, color="black", lw=1.1, zorder=3)
    if len(replicates) > 1:
        standard_error = replicates.std() / np.sqrt(len(replicates))
        panel.errorbar(
            x, replicates.mean(), standard_error, color="black", lw=0.8, capsize=5, zorder=5
        )


def _compute_offsets(point_count: int, step: float) -> np.ndarray:
    return np.asarray(
        (np.arange(point_count) - (point_count - 1) / 2) * min(step, 0.6 / point_count)
    )
