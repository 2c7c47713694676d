"""Time-by-well sheets, in the layout of an XY table in Prism."""

from collections.abc import Sequence

import pandas as pd

from cellsense_live.core.layout import Position

WIDE_TABLE_COLUMNS = {
    "wide_count": "count",
    "wide_live_count": "live_count",
    "wide_dead_count": "dead_count",
    "wide_speed_um_min": "denoised_speed_um_min",
    "wide_area_um2": "area_um2",
    "wide_confluence": "confluence",
    "wide_wound_width_um": "wound_width_um",
}
"""The column of the census behind each sheet."""


def build_wide_table(
    census: pd.DataFrame, column: str, positions: Sequence[Position], dosed_at_s: float | None
) -> pd.DataFrame:
    """Pivot one column of the census.

    Parameters
    ----------
    census, column
        `Run.census`, and the column to pivot.
    positions, dosed_at_s
        The plate layout, and the origin of the time axis.

    Returns
    -------
    pandas.DataFrame
        `time_h`, and a column for each well, with the control first and replicates adjacent. A
        value is the mean over the well's positions, and is missing if any of them lacks one. There
        are no rows if `column` has no value.
    """
    values = census.pivot(index="frame", columns="position", values=column).astype(float)
    values = values.dropna(axis=1, how="all")
    if values.empty:
        return pd.DataFrame()
    names_by_header: dict[str, list[str]] = {}
    for position in sorted(
        positions, key=lambda p: (not p.control, p.compound or "", p.dose or 0, p.condition or "")
    ):
        if position.name in values:
            names_by_header.setdefault(_format_header(position), []).append(position.name)
    time_h = (census.groupby("frame")["time_s"].mean() - (dosed_at_s or 0)) / 3600
    wells = {
        key: values[names].mean(axis=1, skipna=False) for key, names in names_by_header.items()
    }
    return pd.DataFrame({"time_h": time_h} | wells).reset_index(drop=True)


def _format_header(position: Position) -> str:
    treatment = position.condition or position.compound or ""
    if position.dose and f"{position.dose:g}" not in treatment.split():
        treatment = f"{treatment} {position.dose:g} {position.dose_unit or ''}"
    return f"{treatment.strip()} ({position.well_name})".strip()
