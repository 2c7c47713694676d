"""Figures of a classifier's accuracy on held-out data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cellsense_live.core.evaluation import AccuracyScore, Evaluation
from cellsense_live.export.palette import CATEGORICAL_COLOURS, GREY
from cellsense_live.export.report.plotting import (
    ReportFigure,
    create_panels,
    set_category_ticks,
    truncate_label,
)

_LEVELS = ("track", "cluster", "well")
_MAX_FEATURE_COUNT = 10


def plot_confusion_matrices(evaluation: Evaluation | None) -> ReportFigure | None:
    """Plot a confusion matrix for each level: tracks, clusters and wells.

    Parameters
    ----------
    evaluation : Evaluation or None
        The held-out evaluation.

    Returns
    -------
    ReportFigure or None
        None if there are no held-out scores.
    """
    scores = {level: score for level in _LEVELS if (score := getattr(evaluation, level, None))}
    if not evaluation or not scores:
        return None
    has_many_classes = len(evaluation.classes) > 8
    figure, axes = create_panels(
        len(scores),
        max_columns=1 if has_many_classes else 3,
        height_in=5 if has_many_classes else 2.7,
    )
    for panel, (level, score) in zip(axes, scores.items(), strict=True):
        _draw_confusion_matrix(panel, score, evaluation.classes)
        low, high = score.interval
        panel.set_title(
            f"{score.count:,} {level}s\n{score.balanced_accuracy:.0%} ({low:.0%} to {high:.0%})"
        )
    return ReportFigure(
        "confusion",
        "Held-out predictions",
        f"Counts in the study that the classifier learned from, with whole {evaluation.held_out}s "
        "held out, shaded by their share of each row. "
        "Above each matrix is the balanced accuracy with its 95% interval; chance is "
        f"{evaluation.chance:.0%}.",
        figure,
    )


def plot_accuracy_details(evaluation: Evaluation | None) -> ReportFigure | None:
    """Plot accuracy against observation time, and feature importances.

    Parameters
    ----------
    evaluation : Evaluation or None
        The held-out evaluation.

    Returns
    -------
    ReportFigure or None
        None if the evaluation has neither.
    """
    if not evaluation:
        return None
    parts = []
    if len(evaluation.over_time) > 1:
        parts.append(
            (_draw_accuracy_over_time, "Held-out accuracy by how long the cells were watched.")
        )
    # The feature importances of an unvalidated model are noise.
    if evaluation.features and evaluation.validation.status == "validated":
        caption = "What held-out wells lose of their true class's probability without a feature."
        parts.append((_draw_feature_importance, caption))
    if not parts:
        return None
    figure, axes = create_panels(len(parts), height_in=2.5)
    for panel, (draw, _) in zip(axes, parts, strict=True):
        draw(panel, evaluation)
    letters = ("(a) ", "(b) ") if len(parts) > 1 else ("",)
    caption = " ".join(letter + text for letter, (_, text) in zip(letters, parts, strict=True))
    return ReportFigure("accuracy", "Accuracy in that study", caption, figure)


def _draw_confusion_matrix(panel: Axes, score: AccuracyScore, classes: tuple[str, ...]) -> None:
    counts = np.array(score.confusion)
    row_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edges = np.arange(len(classes) + 1) - 0.5
    panel.pcolormesh(edges, edges, row_fractions, cmap="Blues", vmin=0, vmax=1, ec="white", lw=0.8)
    for (row, column), count in np.ndenumerate(counts):
        if count or len(classes) <= 8:
            text_colour = "white" if row_fractions[row, column] > 0.55 else "black"
            panel.text(
                column, row, f"{count:,}", ha="center", va="center", size=7, color=text_colour
            )
    set_category_ticks(panel, classes, max_characters=24)
    panel.set_yticks(range(len(classes)), [truncate_label(name, 14) for name in classes])
    panel.set(aspect=1, xlim=edges[[0, -1]], ylim=edges[[-1, 0]], xlabel="Predicted", ylabel="True")
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)


def _draw_accuracy_over_time(panel: Axes, evaluation: Evaluation) -> None:
    hours = [point.elapsed_s / 3600 for point in evaluation.over_time]
    for level, colour, marker in zip(_LEVELS, CATEGORICAL_COLOURS, "os^", strict=False):
        values = np.array([getattr(point, level) for point in evaluation.over_time], float)
        if not np.isnan(values).all():
            panel.plot(hours, values, marker=marker, ms=3.5, color=colour, label=f"{level}s")
    panel.axhline(evaluation.chance, color=GREY, lw=0.7, ls="--", label="chance")
    panel.set(ylim=(0, 1.04), xlabel="Time watched (h)", ylabel="Balanced accuracy")
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.legend(ncols=4, loc="lower center", columnspacing=1, handlelength=1.6)


def _draw_feature_importance(panel: Axes, evaluation: Evaluation) -> None:
    ranked = sorted(evaluation.features, key=lambda feature: feature.loss)[-_MAX_FEATURE_COUNT:]
    panel.barh(
        range(len(ranked)), [feature.loss for feature in ranked], 0.7, color=CATEGORICAL_COLOURS[0]
    )
    panel.set_yticks(
        range(len(ranked)), [truncate_label(feature.feature, 30) for feature in ranked]
    )
    panel.set_xlabel("Loss of probability")
