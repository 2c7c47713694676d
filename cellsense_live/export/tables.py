"""Export of a run's tables as CSV and Parquet."""

import codecs
import csv
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cellsense_live.comparison.proliferation import summarise_proliferation
from cellsense_live.core.alerts import Alert
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.effect_text import describe_outcome
from cellsense_live.core.measures import MEASURES
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.export.feature_columns import describe_feature_columns, order_feature_columns
from cellsense_live.export.wide_tables import WIDE_TABLE_COLUMNS, build_wide_table
from cellsense_live.runs.run import Run
from cellsense_live.runs.track_tables import has_events

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_TREATMENT_DTYPES = {
    "well": str,
    "condition": str,
    "compound": str,
    "dose": float,
    "dose_unit": str,
}


_EFFECT_COLUMNS = [
    "condition",
    "measure",
    "unit",
    "value",
    "control_value",
    "effect",
    "effect_unit",
    "low_95",
    "high_95",
    "wells",
    "control_wells",
    "differs",
    "found_at_s",
    "reason",
    "baseline",
    "control_baseline",
    "p_value",
    "degrees_of_freedom",
    "replicate_unit",
    "replicates",
    "control_replicates",
    "outcome",
]


def build_effect_table(comparison: Comparison | None) -> pd.DataFrame:
    """Return one row for each condition and measure."""
    rows = [
        effect.model_dump()
        | _get_interval_columns(effect.interval)
        | {"unit": MEASURES[effect.measure].unit, "outcome": describe_outcome(effect)}
        for effect in (comparison.effects if comparison else [])
    ]
    return pd.DataFrame(rows, columns=_EFFECT_COLUMNS)


def build_dose_response_table(comparison: Comparison | None) -> pd.DataFrame:
    """Return one row for each compound and measure."""
    curves = comparison.dose_responses if comparison else []
    return pd.DataFrame(
        [curve.model_dump() | _get_interval_columns(curve.interval) for curve in curves],
        columns=["compound", "measure", "dose_unit", "ec50", "low_95", "high_95", "hill", "reason"],
    )


def build_growth_table(comparison: Comparison | None) -> pd.DataFrame:
    """Return one row for each condition, with its doubling time and GR value."""
    result = summarise_proliferation(comparison)
    return pd.DataFrame([dict(row) | {"reason": result.reason} for row in result.conditions])


def build_gr_metric_table(comparison: Comparison | None) -> pd.DataFrame:
    """Return one row for each compound, with its GR50 and GRmax."""
    return pd.DataFrame([dict(row) for row in summarise_proliferation(comparison).compounds])


def _build_alert_table(run: Run) -> pd.DataFrame:
    rows = [alert.model_dump(mode="json") for alert in run.alerts]
    return pd.DataFrame(rows, columns=list(Alert.model_fields)).astype({"frame": "Int64"})


def _get_interval_columns(interval: tuple[float, float] | None) -> dict[str, float]:
    return {"low_95": interval[0], "high_95": interval[1]} if interval else {}


def _add_simulated_column(
    build_table: Callable[[Run], pd.DataFrame],
) -> Callable[[Run], pd.DataFrame]:
    return lambda run: build_table(run).assign(simulated=run.manifest.simulated)


def _append_treatments(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Append the well and treatment of each row's `position`."""
    positions = run.reader.read_annotations().positions
    layout = pd.DataFrame([p.model_dump() | {"well": p.well_name} for p in positions])
    layout = layout.set_index("name")[list(_TREATMENT_DTYPES)].astype(_TREATMENT_DTYPES)
    return table.join(layout, on="position") if len(table) else table


def _build_run_effect_table(run: Run) -> pd.DataFrame:
    comparison = run.comparison
    positions = {(p.well_name, p.dose): p for p in run.reader.read_annotations().positions}
    treatments = {
        well.condition: position.model_dump()
        for well in (comparison.wells if comparison else [])
        if (position := positions.get((well.well, well.dose)))
    }
    columns = ["compound", "dose", "dose_unit"]
    layout = pd.DataFrame(treatments.values(), pd.Index(treatments, dtype=str), columns)
    table = build_effect_table(comparison).astype({"condition": str})
    return table.join(layout.astype({"dose": float}), on="condition")


def _build_cluster_table(run: Run) -> pd.DataFrame:
    """Return the clusters or, since this file is always written, one row that says why not."""
    if len(table := run.clusters):
        return table
    row = {"reason": "The cells form no clusters.", "simulated": run.manifest.simulated}
    return pd.DataFrame([row], columns=table.columns).astype({"position": str})


TABLE_BUILDERS: dict[str, Callable[[Run], pd.DataFrame]] = {
    "features": _add_simulated_column(lambda run: run.features),  # slowest, so submitted first
    "tracks": lambda run: run.tracks,
    "predictions": lambda run: run.predictions,
    "clusters": _build_cluster_table,
    "wells": lambda run: run.wells,
    "effects": _add_simulated_column(_build_run_effect_table),
    "dose_responses": _add_simulated_column(lambda run: build_dose_response_table(run.comparison)),
    "growth": _add_simulated_column(lambda run: build_growth_table(run.comparison)),
    "gr_metrics": _add_simulated_column(lambda run: build_gr_metric_table(run.comparison)),
    "census": _add_simulated_column(lambda run: run.census),
    "events": _add_simulated_column(
        lambda run: run.events if has_events(run.reader) else pd.DataFrame()
    ),
    "survival": _add_simulated_column(lambda run: run.survival),
    "wounds": _add_simulated_column(lambda run: run.wounds),
    "alerts": _build_alert_table,
    "frames": lambda run: run.frames,
}

TABLE_NAMES = (*TABLE_BUILDERS, "feature_columns", *WIDE_TABLE_COLUMNS)


def build_tables(run: Run, name: str) -> dict[str, pd.DataFrame]:
    """Return, by name, a table of `TABLE_BUILDERS` and those derived from it; some may be empty."""
    table = TABLE_BUILDERS[name](run)
    if "position" in table:
        table = _append_treatments(table, run)
    if name == "features":
        table = order_feature_columns(table)
        return {name: table, "feature_columns": describe_feature_columns(table)}
    if name == "census":
        annotations = run.reader.read_annotations()
        return {name: table} | {
            key: build_wide_table(table, column, annotations.positions, annotations.dosed_at_s)
            for key, column in WIDE_TABLE_COLUMNS.items()
            if column in table
        }
    return {name: table}


def write_csv(run: Run, output_directory: Path, progress: ProgressCallback) -> None:
    """Write each table of `TABLE_NAMES` that has rows as `<name>.csv`.

    Parameters
    ----------
    run : Run
        The run to export.
    output_directory : Path
        An existing directory.
    progress : callable
        Called after each table.
    """
    _write_tables(
        run, lambda name, table: save_csv(table, output_directory / f"{name}.csv"), progress
    )


def write_parquet(run: Run, output_directory: Path, progress: ProgressCallback) -> None:
    """Write the tables as `<name>.parquet`; see `write_csv`."""

    def save_table(name: str, table: pd.DataFrame) -> None:
        table.attrs["simulated"] = run.manifest.simulated
        table.to_parquet(output_directory / f"{name}.parquet", index=False)

    _write_tables(run, save_table, progress)


def save_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table as UTF-8 CSV that is safe to open in a spreadsheet.

    Text that would be evaluated as a formula, such as `+FGF2`, gets a leading apostrophe. Non-ASCII
    content gets a byte-order mark, without which Excel misreads `µM`.

    Parameters
    ----------
    table : pd.DataFrame
        Written without its index.
    path : Path
        The file to write.
    """
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(
        table.columns.str.replace(_FORMULA_START, r"'\1", regex=True)
    )
    text_values = []
    for name in table.columns:
        if pd.api.types.infer_dtype(table[name]) == "string":
            codes, labels = pd.factorize(table[name].astype(str))
            escaped = labels.str.replace(_FORMULA_START, r"'\1", regex=True)
            table = table.assign(**{name: escaped.array.take(codes, allow_fill=True)})
            text_values += escaped.tolist()
    text = "".join(text_values)
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        batch_size=1 << 14,
        # Excel also splits at semicolons and tabs in locales where those separate lists.
        quoting_style="needed" if set(text) & set(',;"\t\r\n') else "none",
    )
    with path.open("wb") as file:
        file.write(b"" if (header.getvalue() + text).isascii() else codecs.BOM_UTF8)
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), file, options)


def _write_tables(
    run: Run, save_table: Callable[[str, pd.DataFrame], None], progress: ProgressCallback
) -> None:
    names = [name for name in TABLE_BUILDERS if name != "frames" or run.manifest.origin != "tracks"]

    def save_tables(name: str) -> None:
        for table_name, table in build_tables(run, name).items():
            if len(table):
                save_table(table_name, table)

    progress("Exporting", 0, len(names))
    with ThreadPoolExecutor(2) as pool:
        for completed_count, _ in enumerate(pool.map(save_tables, names), 1):
            progress("Exporting", completed_count, len(names))
