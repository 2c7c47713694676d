"""Figures of effects against the control, dose responses and predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cellsense_live.core.comparison import Comparison, DoseResponse
from cellsense_live.core.effect_text import format_number
from cellsense_live.core.measures import MEASURES, Measure
from cellsense_live.core.records import Snapshot
from cellsense_live.export.palette import GREY
from cellsense_live.export.report.plot_data import PlotData
from cellsense_live.export.report.plotting import (
    ReportFigure,
    add_legend,
    assign_condition_colours,
    create_panels,
    set_log_ticks,
    truncate_label,
    wrap_label,
)

_MAX_PANEL_COUNT = 12


def plot_effects(plot_data: PlotData, comparison: Comparison | None) -> ReportFigure | None:
    """Plot each condition's effect and 95% interval, with one panel for each measure.

    Parameters
    ----------
    plot_data : PlotData
        Gives the order and colours of the conditions.
    comparison : Comparison or None
        The comparison with the control.

    Returns
    -------
    ReportFigure or None
        None if there are no effects.
    """
    if not comparison or not comparison.effects:
        return None
    colours = assign_condition_colours(plot_data)
    compared_conditions = dict.fromkeys(effect.condition for effect in comparison.effects)
    names = [name for name in colours | compared_conditions if name in compared_conditions]
    measures = list(dict.fromkeys(effect.measure for effect in comparison.effects))
    height_in = 0.9 + 0.2 * len(names)
    figure, axes = create_panels(len(measures), max_columns=5, height_in=height_in, lettered=False)
    for panel, measure in zip(axes, measures, strict=True):
        panel.axvline(0, color=GREY, lw=0.7, ls=":")
        for effect in (effect for effect in comparison.effects if effect.measure == measure):
            y, colour = names.index(effect.condition), colours.get(effect.condition, GREY)
            if effect.interval:
                panel.plot(effect.interval, [y, y], color=colour)
            face_colour = colour if effect.differs else "white"
            panel.plot(effect.effect, y, "o", ms=5, color=colour, mfc=face_colour)
        labels = [truncate_label(name, 26) if panel is axes[0] else "" for name in names]
        panel.set_yticks(range(len(names)), labels)
        panel.set(xlabel=_format_axis_label(measure), ylim=(len(names) - 0.4, -0.6))
        panel.locator_params(axis="x", nbins=3)
        panel.margins(x=0.1)
    baseline_note = " Each well's own value before dosing is taken off." * comparison.from_baseline
    return ReportFigure(
        "effects",
        f"Difference from {comparison.control}",
        "Lines are 95% intervals over replicates; a condition with too few has none. A filled "
        "marker is a finding that holds 5% false alarms over all conditions, measures and times, "
        f"which is stricter than an interval that misses 0.{baseline_note}",
        figure,
    )


def plot_dose_responses(comparison: Comparison | None) -> ReportFigure | None:
    """Plot dose-response curves: speed for each compound, and any other measure with an EC50.

    Parameters
    ----------
    comparison : Comparison or None
        The comparison with the control.

    Returns
    -------
    ReportFigure or None
        None if no compound has two or more non-zero doses.
    """
    curves = [
        curve
        for curve in (comparison.dose_responses if comparison else [])
        if len({dose for dose, _ in curve.points if dose > 0}) > 1
        and (curve.measure == "speed" or curve.ec50)
    ][:_MAX_PANEL_COUNT]
    if not curves:
        return None
    figure, axes = create_panels(len(curves), height_in=2.6)
    for panel, curve in zip(axes, curves, strict=True):
        _draw_dose_response(panel, curve)
    return ReportFigure(
        "dose-response",
        "Dose and response",
        "Each dot is a well, as its difference from the control, whose own wells stand at 0. The "
        "line is a Hill curve, and the band the 95% interval of its EC50.",
        figure,
    )


def plot_predictions(
    plot_data: PlotData, snapshots: Sequence[Snapshot], dosed_at_s: float
) -> ReportFigure | None:
    """Plot each well's class probabilities against time.

    Parameters
    ----------
    plot_data : PlotData
        Gives the condition of each well.
    snapshots : Sequence[Snapshot]
        The run's snapshots in time order.
    dosed_at_s : float
        Time of dosing in seconds, the origin of the time axis.

    Returns
    -------
    ReportFigure or None
        None if no well has a prediction.
    """
    conditions = plot_data.wells.drop_duplicates("well").set_index("well")["condition"]
    rows = [
        {
            "hours": (snapshot.time_s - dosed_at_s) / 3600,
            "well": well,
            "class": label,
            "probability": probability,
        }
        for snapshot in snapshots
        for well, prediction in snapshot.wells.items()
        if well in conditions.index
        for label, probability in (prediction.probabilities or {}).items()
    ]
    if not rows:
        return None
    table, colours = pd.DataFrame(rows), assign_condition_colours(plot_data)
    classes = snapshots[-1].classes[:_MAX_PANEL_COUNT]
    figure, axes = create_panels(len(classes), max_columns=4, height_in=2.3)
    for panel, label in zip(axes, classes, strict=True):
        curves = table[table["class"] == label].pivot_table("probability", "hours", "well")
        for well, curve in curves.items():
            colour = colours[conditions[str(well)]]
            panel.plot(curve.index, curve, color=colour, lw=0.9, marker=".", markevery=[-1])
        panel.set(
            title=truncate_label(label, 24), xlabel=plot_data.time_axis_label, ylim=(-0.03, 1.03)
        )
    axes[0].set_ylabel("Predicted probability")
    add_legend(figure, colours, "Condition")
    return ReportFigure(
        "predictions",
        "Predictions over time",
        "The probability of each of the model's classes, with a line for each well. Each value "
        "uses only the frames up to its time.",
        figure,
    )


def _format_axis_label(measure: Measure) -> str:
    definition = MEASURES[measure]
    unit = "%" if definition.is_ratio else definition.unit
    return f"{definition.label} ({unit})" if unit == "%" or "/" in unit else definition.label


def _draw_dose_response(panel: Axes, curve: DoseResponse) -> None:
    dose, effect = np.array(curve.points).T
    low, high, unit = dose[dose > 0].min(), dose.max(), truncate_label(curve.dose_unit or "", 12)
    zero_position = low / 10  # where dose 0 is drawn on the log axis
    panel.axhline(0, color=GREY, lw=0.7, ls=":")
    colours = np.where(dose > 0, "#0072B2", GREY).tolist()
    panel.scatter(
        np.maximum(dose, zero_position), effect, 20, colours, ec="black", lw=0.5, zorder=3
    )
    if curve.curve:
        panel.plot(*np.array(curve.curve).T, color="#0072B2")
    title = wrap_label(curve.reason or "", 40)
    if curve.ec50 and curve.interval:
        panel.axvspan(*curve.interval, color="#0072B2", alpha=0.12, lw=0)
        interval = " to ".join(map(format_number, curve.interval))
        title = f"EC50 {format_number(curve.ec50)} {unit} ({interval})"
    name = truncate_label(curve.compound or "Dose", 24)
    panel.set(xscale="log", xlim=(zero_position / 1.6, high * 3), title=title)
    panel.set(xlabel=f"{name} ({unit})" if unit else name)
    panel.set_ylabel(f"Change in {_format_axis_label(curve.measure).lower()}")
    set_log_ticks(panel.xaxis)
    ticks = [tick for tick in panel.get_xticks() if low / 3 < tick <= high * 3]
    panel.set_xticks([zero_position, *ticks], ["0", *(f"{tick:g}" for tick in ticks)])
    panel.set_xticks([], minor=True)
