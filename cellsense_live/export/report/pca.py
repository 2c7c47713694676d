"""Score plots of the first two principal components of motility and appearance features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.study import Recording
from cellsense_live.export.report.plot_data import PlotData
from cellsense_live.export.report.plotting import (
    ReportFigure,
    add_legend,
    assign_condition_colours,
    create_panels,
)
from cellsense_live.motility.invariant_features import TRACK_FEATURE_ERRORS

_MAX_POINT_COUNT = 2000
_MAX_APPEARANCE_TRACKS = 5000  # each track has thousands of features


def plot_motility_pca(plot_data: PlotData) -> ReportFigure | None:
    """Plot the principal components of the tracks' motility features.

    Parameters
    ----------
    plot_data : PlotData
        The tracks and wells.

    Returns
    -------
    ReportFigure or None
        None with fewer than 10 tracks or 3 usable features.
    """
    tracks = plot_data.select_long_tracks().set_index("well_index")
    return _plot_scores(plot_data, tracks[list(TRACK_FEATURE_ERRORS)], "pca", "motility")


def plot_appearance_pca(
    plot_data: PlotData, recordings: Sequence[Recording], evaluation: Evaluation | None
) -> ReportFigure | None:
    """Plot the principal components of image features at the last evaluated time.

    Parameters
    ----------
    plot_data : PlotData
        The wells of `recordings`.
    recordings : Sequence[Recording]
        The study's positions, in the order of `plot_data.well_indices`.
    evaluation : Evaluation or None
        Gives the time, for which the features are already cached.

    Returns
    -------
    ReportFigure or None
        None if any recording has no image features.
    """
    if not evaluation or not evaluation.over_time:
        return None
    parts, rng = [], np.random.default_rng(0)
    for recording, well_index in zip(recordings, plot_data.well_indices, strict=True):
        if recording.appearance_at is None:
            return None
        end_s = (recording.dosed_at_s or 0) + evaluation.over_time[-1].elapsed_s
        try:
            values = recording.appearance_at(end_s).values
        except CellSenseError:  # missing backbone weights, reported in the evaluation
            return None
        values = rng.permutation(values)[: _MAX_APPEARANCE_TRACKS // len(recordings) + 1]
        parts.append(pd.DataFrame(values, index=[well_index] * len(values)))
    return _plot_scores(plot_data, pd.concat(parts), "pca-appearance", "appearance")


def _plot_scores(
    plot_data: PlotData, features: pd.DataFrame, name: str, feature_group: str
) -> ReportFigure | None:
    """Plot PCA scores of `features`, which has one row for each track, indexed by well index."""
    features = features.loc[:, (features.notna().mean() >= 0.5) & (features.std() > 1e-9)]
    if len(features) < 10 or features.shape[1] < 3:
        return None
    standardized = ((features - features.mean()) / features.std()).clip(-4, 4).fillna(0).to_numpy()
    standardized = standardized - standardized.mean(axis=0)
    last_index = features.shape[1] - 1
    variance, components = eigh(
        standardized.T @ standardized, subset_by_index=(last_index - 1, last_index)
    )
    components *= np.sign(components[np.abs(components).argmax(axis=0), [0, 1]])
    pc2_fraction, pc1_fraction = variance / (standardized**2).sum()
    scores = pd.DataFrame(standardized @ components, features.index, ["y", "x"])
    colours = assign_condition_colours(plot_data)
    well_colours = plot_data.wells["condition"].map(colours)

    points = scores.sample(min(len(scores), _MAX_POINT_COUNT), random_state=0)
    wells = scores.groupby(level=0).mean()
    figure, axes = create_panels(2 if len(wells) > 2 else 1, height_in=2.8)
    axes[0].scatter(
        points["x"], points["y"], 6, well_colours[points.index], alpha=0.5, linewidths=0
    )
    for panel in axes[1:]:
        panel.scatter(wells["x"], wells["y"], 28, well_colours[wells.index], ec="black", lw=0.5)
    for panel, title in zip(axes, (f"{len(points):,} tracks", "Well means"), strict=False):
        panel.set(
            title=title, xlabel=f"PC 1 ({pc1_fraction:.0%})", ylabel=f"PC 2 ({pc2_fraction:.0%})"
        )
    add_legend(figure, colours)
    caption = (
        f"From {features.shape[1]:,} standardised features of {len(scores):,} tracks, with no use "
        "of the conditions."
    )
    if feature_group == "motility":
        top_features = features.columns[np.abs(components).argmax(axis=0)]
        caption += f" PC 1 rests most on {top_features[1]}, and PC 2 on {top_features[0]}."
    return ReportFigure(name, f"Principal components of {feature_group}", caption, figure)
