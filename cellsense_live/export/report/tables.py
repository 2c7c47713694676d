"""The report's summary sentences and tables, formatted as text."""

import pandas as pd

from cellsense_live.core.comparison import Comparison, Effect
from cellsense_live.core.effect_text import (
    excludes_zero,
    format_effect,
    format_number,
    list_caveats,
)
from cellsense_live.core.measures import MEASURES
from cellsense_live.core.response_text import summarise_response
from cellsense_live.export.report.methods import format_count
from cellsense_live.export.report.plot_data import PlotData
from cellsense_live.export.tables import build_gr_metric_table, build_growth_table
from cellsense_live.runs.run import Run

_MAX_ALERT_ROWS = 100
_GROWTH_COLUMNS = {
    "condition": "Condition",
    "wells": "Wells",
    "doublings_per_day": "Doublings a day",
    "doubling_time_h": "Doubling time (h)",
    "low_95_h": "95% from",
    "high_95_h": "to",
    "gr": "GR",
}
_GR_METRIC_COLUMNS = {
    "compound": "Compound",
    "gr50": "GR50",
    "dose_unit": "Unit",
    "gr_max": "GRmax",
    "reason": "Remark",
}
_WOUND_COLUMNS = {
    "position": "Position",
    "initial_width_um": "Initial width (µm)",
    "closed_percent": "Closed (%)",
    "closure_um_per_h": "Closure (µm/h)",
    "closure_um2_per_h": "Closure (µm²/h)",
    "half_closure_h": "Half closed (h)",
    "reason": "Remark",
}
_WELL_COLUMNS = {
    "well": "Well",
    "condition": "Condition",
    "dose": "Dose",
    "dose_unit": "Unit",
    "cells": "Cells in view",
    "speed_um_min": "Speed (µm/min)",
    "persistence": "Persistence",
    "doublings_per_day": "Doublings a day",
    "deaths_per_cell_day": "Deaths a cell-day",
    "area_um2": "Area (µm²)",
    "label": "Prediction",
    "remark": "Remark",
}
_EFFECT_COLUMNS = {
    "effect": "Difference",
    "interval": "95% interval",
    "replicates": "Replicates",
    "test": "Test",
    "outcome": "Outcome",
}


def format_headline_counts(plot_data: PlotData | None) -> dict[str, str]:
    """Return formatted counts of experiments, conditions, wells, positions and tracks, by noun."""
    if plot_data is None:
        return {}
    wells = plot_data.wells
    counts = {
        "experiment": wells["experiment"].nunique(),
        "condition": wells["condition"].nunique(),
        "well": len(wells),
        "position": int(wells["positions"].sum()),
        "track": len(plot_data.tracks),
    }
    pairs = (format_count(number, noun).split() for noun, number in counts.items())
    return {noun: number for number, noun in pairs}


def describe_findings(comparison: Comparison | None) -> list[str]:
    """Summarise a comparison with the control.

    Parameters
    ----------
    comparison : Comparison or None
        The comparison, if there is one.

    Returns
    -------
    list[str]
        Sentences on the conditions that differ, do not differ, or could not be tested.
    """
    if comparison is None:
        return []
    by_condition: dict[str, list[Effect]] = {}
    for effect in comparison.effects:
        by_condition.setdefault(effect.condition, []).append(effect)
    lines, unaffected = summarise_response(comparison), []
    untested: dict[str, list[str]] = {}
    for name, effects in by_condition.items():
        if differences := [_describe_effect(effect) for effect in effects if effect.differs]:
            lines.append(f"{name} differs from {comparison.control}: {'; '.join(differences)}.")
        elif confounded := [effect for effect in effects if effect.confounders]:
            lines.append(f"No finding for {name}. {confounded[0].reason}")
        elif unconfirmed := [_describe_effect(e) for e in effects if excludes_zero(e)]:
            lines.append(f"Not confirmed for {name}: {'; '.join(unconfirmed)}.")
        elif any(effect.differs is False for effect in effects):
            unaffected.append(name)
        else:
            untested.setdefault(effects[0].reason or "", []).append(name)
    if unaffected:
        lines.append(
            f"No difference from {comparison.control} was found for {', '.join(unaffected)}."
        )
    lines += [f"Not tested: {', '.join(names)}. {reason}" for reason, names in untested.items()]
    return [*lines, *filter(None, [comparison.reason]), *list_caveats(comparison)]


def build_growth_tables(comparison: Comparison | None) -> dict[str, pd.DataFrame]:
    """Return the tables of doubling times and of GR metrics, keyed by title."""
    growth, metrics = build_growth_table(comparison), build_gr_metric_table(comparison)
    if len(metrics):
        metrics["gr50"] = metrics["gr50"].map("{:.3g}".format, na_action="ignore")
    return {
        title: _format_table(table[list(columns)].rename(columns=columns))
        for title, table, columns in (
            ("Doubling time and GR", growth, _GROWTH_COLUMNS),
            ("Growth rate inhibition", metrics, _GR_METRIC_COLUMNS),
        )
        if len(table)
    }


def build_run_tables(run: Run) -> dict[str, pd.DataFrame]:
    """Return the tables of a run's wells and alerts, keyed by title."""
    wells = run.wells
    remark = wells["reason"] if run.reader.model_path else pd.Series(None, wells.index, str)
    remark = remark.astype(object).mask(wells["control"] & remark.isna(), "Control")
    wells = wells.assign(remark=remark.mask(wells["excluded"], "Excluded"))
    wells["dose"] = wells["dose"].map("{:g}".format, na_action="ignore")
    alerts = pd.DataFrame(
        [
            {
                "Time (h)": None if alert.time_s is None else alert.time_s / 3600,
                "Position": alert.location or None,
                "Alert": alert.message,
            }
            for alert in run.alerts
        ]
    )
    title = "Alerts" if len(alerts) <= _MAX_ALERT_ROWS else f"The first {_MAX_ALERT_ROWS} alerts"
    return {
        "Wells": _format_table(wells[list(_WELL_COLUMNS)].rename(columns=_WELL_COLUMNS)),
        "Wound closure": _format_table(run.wounds.rename(columns=_WOUND_COLUMNS)),
        title: _format_table(alerts.head(_MAX_ALERT_ROWS)),
    }


def build_study_tables(plot_data: PlotData | None) -> dict[str, pd.DataFrame]:
    """Return the table of a study's design, keyed by title."""
    if plot_data is None:
        return {}
    wells = plot_data.wells.assign(
        speed=plot_data.compute_well_means("speed"),
        persistence=plot_data.compute_well_means("persistence"),
        tracks=plot_data.tracks.groupby("well_index")
        .size()
        .reindex(plot_data.wells.index, fill_value=0),
    )
    columns = {
        "Wells": ("well", "size"),
        "Positions": ("positions", "sum"),
        "Tracks": ("tracks", "sum"),
        "Speed (µm/min)": ("speed", "mean"),
        "Persistence": ("persistence", "mean"),
    }
    table = wells.groupby(["experiment", "condition"], sort=False).agg(**columns)
    return {"Design": _format_table(table.rename_axis(["Experiment", "Condition"]).reset_index())}


def build_effect_tables(comparison: Comparison | None) -> dict[str, pd.DataFrame]:
    """Return the table of all effects, keyed by title; nothing if there are none."""
    if not comparison or not comparison.effects:
        return {}
    rows = [
        {"Condition": effect.condition, "Measure": MEASURES[effect.measure].label}
        | {
            _EFFECT_COLUMNS[name]: text or None
            for name, text in format_effect(effect)
            if name in _EFFECT_COLUMNS
        }
        for effect in comparison.effects
    ]
    return {f"Effects against {comparison.control}": _format_table(pd.DataFrame(rows))}


def _describe_effect(effect: Effect) -> str:
    text, definition = format_effect(effect), MEASURES[effect.measure]
    unit = f" {effect.effect_unit}" * ("/" in effect.effect_unit)
    details = ", ".join(filter(None, [text.interval, text.test, text.replicates]))
    return f"{definition.label.lower()} {text.effect}{unit} ({details})"


def _format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Format cells as text and drop empty columns. `attrs["numeric"]` lists numeric columns."""
    table = table.dropna(axis=1, how="all").infer_objects()
    numeric_columns = [name for name in table if table[name].dtype.kind in "if" or name == "Dose"]
    for name in table.select_dtypes(float):
        table[name] = table[name].map(format_number, na_action="ignore")
    table = table.astype(object).where(table.notna(), "")
    table.attrs["numeric"] = numeric_columns
    return table
