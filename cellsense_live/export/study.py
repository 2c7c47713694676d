"""Export of a study's pooled results: effects, EC50s, and means by experiment and by well."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cellsense_live.comparison.control import compare_recordings
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.measures import MEASURES
from cellsense_live.core.study import Recording
from cellsense_live.export.staging import stage_output
from cellsense_live.export.tables import (
    build_dose_response_table,
    build_effect_table,
    build_gr_metric_table,
    build_growth_table,
    save_csv,
)

STUDY_FILES = (
    "effects.csv",
    "dose_responses.csv",
    "growth.csv",
    "gr_metrics.csv",
    "experiments.csv",
    "wells.csv",
)


def export_study(recordings: Sequence[Recording], out: Path) -> Comparison:
    """Write `STUDY_FILES`, all or nothing. A table without rows is not written.

    Parameters
    ----------
    recordings
        The result of `load_study`.
    out
        Output directory. It is created if necessary.

    Returns
    -------
    Comparison
        The final comparison over all experiments. Its `reason` says why there are no effects.

    Raises
    ------
    CellSenseError
        If `recordings` is empty, or an output file exists.
    """
    if not recordings:
        raise CellSenseError("The study has no position to export: all are excluded.")
    comparison = compare_recordings(recordings)
    wells = _build_well_table(comparison)
    tables = (
        build_effect_table(comparison),
        build_dose_response_table(comparison),
        build_growth_table(comparison),
        build_gr_metric_table(comparison),
        _build_experiment_table(wells),
        wells,
    )
    simulated = any(recording.simulated for recording in recordings)
    with stage_output(out, STUDY_FILES) as staging_directory:
        for file_name, table in zip(STUDY_FILES, tables, strict=True):
            if len(table):
                save_csv(table.assign(simulated=simulated), staging_directory / file_name)
    return comparison


def _build_well_table(comparison: Comparison) -> pd.DataFrame:
    rows = [
        well.model_dump(exclude={"baseline", "response"})
        | {
            prefix + MEASURES[measure].column: value
            for prefix, values in (("", well.response), ("baseline_", well.baseline))
            for measure, value in values.items()
        }
        for well in comparison.wells
    ]
    return pd.DataFrame(rows)


def _build_experiment_table(wells: pd.DataFrame) -> pd.DataFrame:
    """Average the tested wells of each experiment and condition; geometrically for a ratio."""
    groups = wells[wells["omission"].isna()].groupby(
        ["experiment", "condition", "control"], sort=False
    )
    table = groups.agg(dose=("dose", "first"), wells=("well", "size"))
    for prefix in ("", "baseline_"):
        for definition in MEASURES.values():
            if (column := prefix + definition.column) in wells:
                table[column] = groups[column].agg(
                    _compute_geometric_mean if definition.is_ratio else "mean"
                )
    return table.reset_index()


def _compute_geometric_mean(values: "pd.Series[float]") -> float:
    with np.errstate(divide="ignore"):
        return float(np.exp(values.transform(np.log).mean()))
