"""Batch linking of a table of positions: a loop over the online linker."""

from itertools import pairwise

import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Floats
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.methods import DEFAULT_LINKER, LINKER_NAMES, LinkerName
from cellsense_live.track.linker import Linker
from cellsense_live.track.track_state import LinkCandidates


def link(table: pd.DataFrame, *, method: LinkerName = DEFAULT_LINKER) -> pd.DataFrame:
    """Link positions into tracks.

    The search distance is estimated from the data, and a track may have gaps of a few frames.

    Parameters
    ----------
    table
        The columns `frame`, `x` and `y`, in any unit and row order. Each value of an optional
        `position` column is linked separately.
    method
        "evidence", or "munkres" for the papers' assignment by distance.

    Returns
    -------
    pandas.DataFrame
        The rows of `table` in their order, with a `track_id` column that starts at 1.
    """
    if method not in LINKER_NAMES:
        raise CellSenseError(
            f"There is no linker {method!r}. Choose from: {', '.join(LINKER_NAMES)}."
        )
    if not isinstance(table, pd.DataFrame):
        raise CellSenseError(
            f"Linking needs a pandas DataFrame with the columns frame, x and y, but got "
            f"{type(table).__name__}. Wrap it in pandas.DataFrame, or read it with pandas.read_csv."
        )
    frame, x, y = (_read_numeric_column(table, name) for name in ("frame", "x", "y"))
    groups = table.groupby("position", dropna=False).indices if "position" in table else {}
    sort_key = y + x / np.pi**9  # practically unique per point, and faster than two keys
    track_id = np.zeros(len(table), np.int64)
    for rows in groups.values() or [np.arange(len(table))]:
        rows = np.asarray(rows)[np.argsort(frame[rows], kind="stable")]
        starts = np.flatnonzero(np.diff(frame[rows], prepend=-np.inf, append=np.inf))
        frame_steps = np.diff(frame[rows[starts[:-1]]])
        interval = np.quantile(frame_steps, 0.5, method="lower") if len(frame_steps) else 1.0
        bounds = np.array([[np.inf, np.inf], [-np.inf, -np.inf]])
        linker, id_offset = Linker(method=method), track_id.max(initial=0)
        for start, end in pairwise(starts):
            frame_rows = rows[start:end]
            # Sorting by coordinates makes the result independent of the row order.
            frame_rows = frame_rows[np.argsort(sort_key[frame_rows])]
            ys, xs = y[frame_rows], x[frame_rows]
            # The field of view is the bounding box of all points so far.
            bounds[0] = np.minimum(bounds[0], (ys.min(), xs.min()))
            bounds[1] = np.maximum(bounds[1], (ys.max(), xs.max()))
            candidates = LinkCandidates.from_positions(np.column_stack([ys, xs]))
            links = linker.link_frame(frame[frame_rows[0]] / interval, candidates, bounds)
            track_id[frame_rows] = id_offset + links.track_id
    return table.assign(track_id=track_id)


def _read_numeric_column(table: pd.DataFrame, name: str) -> Floats:
    """Return the column `name`, matched case-insensitively, as finite numbers."""
    columns = list(table.columns)
    matches = [i for i, column in enumerate(columns) if str(column).strip().lower() == name]
    matches = [i for i in matches if columns[i] == name] or matches
    if len(matches) != 1:
        raise CellSenseError(
            f"Linking needs one column named {name}, but the table has {len(matches)} among "
            f"{', '.join(map(str, columns)) or 'no columns'}. Name the columns frame, x and y."
        )
    column = table.iloc[:, matches[0]]
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    invalid_rows = np.flatnonzero(~np.isfinite(values))
    if len(invalid_rows):
        raise CellSenseError(
            f"Column {name} must hold numbers, but row {table.index[invalid_rows[0]]} has "
            f"'{column.iloc[invalid_rows[0]]}' ({len(invalid_rows)} invalid rows in all). "
            "Correct or drop those rows."
        )
    return values
