"""Export of a summary workbook: wells, effects, clusters and one row for each track."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter

from cellsense_live.core.progress import ProgressCallback
from cellsense_live.export.provenance import SIMULATION_NOTICE, build_provenance
from cellsense_live.export.tables import build_tables
from cellsense_live.motility.summary import summarise_tracks
from cellsense_live.runs.fields import drop_dead_cells, iter_latest_fields
from cellsense_live.runs.run import Run

MAX_ROWS_PER_SHEET = 1_048_575  # Excel's limit, less the header

_SHEET_TABLES = (
    "wells",
    "effects",
    "dose_responses",
    "growth",
    "gr_metrics",
    "clusters",
    "events",
    "wounds",
    "alerts",
)


def write_excel(run: Run, output_directory: Path, progress: ProgressCallback) -> None:
    """Write `summary.xlsx`.

    Parameters
    ----------
    run : Run
        The run to export.
    output_directory : Path
        An existing directory.
    progress : callable
        Called after each table.
    """
    tables = {"About": _build_provenance_table(run)}
    tables |= {
        name.replace("_", " ").capitalize(): build_tables(run, name)[name] for name in _SHEET_TABLES
    }
    tables["Tracks"] = _build_track_table(run)
    options = {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": str(output_directory)}
    with (
        (output_directory / "summary.xlsx").open("wb") as file,
        xlsxwriter.Workbook(file, options) as workbook,
    ):
        workbook.use_zip64()
        for completed_count, (title, table) in enumerate(tables.items(), 1):
            # An empty table gets no worksheet, and one over the row limit gets several.
            for part, first_row in enumerate(range(0, len(table), MAX_ROWS_PER_SHEET)):
                name = f"{title} {part + 1}" if part else title
                _add_sheet(workbook, name, table.iloc[first_row : first_row + MAX_ROWS_PER_SHEET])
            progress("Exporting", completed_count, len(tables))


def _build_provenance_table(run: Run) -> pd.DataFrame:
    provenance = ({"note": SIMULATION_NOTICE} if run.manifest.simulated else {}) | build_provenance(
        run
    )
    values = [
        json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for value in provenance.values()
    ]
    return pd.DataFrame({"item": list(provenance), "value": pd.Series(values, dtype=object)})


def _build_track_table(run: Run) -> pd.DataFrame:
    parts = []
    for field in iter_latest_fields(run.reader):
        position, live_field = field.position, drop_dead_cells(field, keep_tracks=True)
        table = summarise_tracks(
            live_field.tracks, interval_s=field.interval_s, cell_diameter_um=field.cell_diameter_um
        )
        labels = {
            "position": position.name,
            "well": position.well_name,
            "condition": position.condition,
            "dose": position.dose,
            "dose_unit": position.dose_unit,
        }
        parts.append(table.assign(**labels)[[*labels, *table.columns]])
    if not parts:
        return pd.DataFrame()
    tracks = pd.concat(parts, ignore_index=True)
    predictions = run.predictions.drop(columns=["frame", "time_s", "validation", "simulated"])
    if len(predictions):
        tracks = tracks.merge(predictions, how="left", on=["position", "track_id"])
    return tracks.assign(simulated=run.manifest.simulated)


def _add_sheet(workbook: Any, title: str, table: pd.DataFrame) -> None:
    sheet = workbook.add_worksheet(title)
    header_format = workbook.add_format({"bold": True, "bottom": 1, "bg_color": "#EEF2F6"})
    decimal_format = workbook.add_format({"num_format": "0.000"})
    for column, name in enumerate(table.columns):
        is_exact = name.endswith(("_s", "dose", "ec50", "p_value", "degrees_of_freedom"))
        is_measurement = table[name].dtype.kind == "f" and not is_exact
        max_text_length = max(len(str(value)) for value in table[name].head(200))
        width = max(len(name) + 4, 10 if is_measurement else min(max_text_length + 2, 70))
        sheet.set_column(column, column, width, decimal_format if is_measurement else None)
        sheet.write_string(0, column, name, header_format)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), len(table.columns) - 1)
    # XlsxWriter's generic `write` would store text such as =A1 as a formula.
    writers = {str: sheet.write_string, bool: sheet.write_boolean}
    for row, values in enumerate(table.astype(object).where(table.notna(), None).to_numpy(), 1):
        for column, value in enumerate(values):
            if value is not None:
                writers.get(type(value), sheet.write_number)(row, column, value)
