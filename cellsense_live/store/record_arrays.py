"""Structured arrays as blobs. Each blob is stored with its dtype, so a dtype can gain fields."""

import json
from functools import lru_cache

import numpy as np

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.records import RecordArray


def encode_records(records: RecordArray) -> tuple[bytes, str]:
    """Return the bytes of `records` (n,) and their dtype as JSON."""
    return records.tobytes(), _format_dtype(records.dtype)


@lru_cache(maxsize=64)
def parse_dtype(text: str) -> np.dtype[np.void]:
    """Return the dtype that `encode_records` wrote as `text`."""
    return np.dtype([(name, code, *map(tuple, shape)) for name, code, *shape in json.loads(text)])


def decode_records(
    blob: bytes, stored_dtype: np.dtype[np.void], dtype: np.dtype[np.void]
) -> RecordArray:
    """Read `blob`, which has the layout `stored_dtype`, as (n,) records of `dtype`.

    A field that `stored_dtype` lacks is NaN if it is a float, and otherwise 0.

    Raises
    ------
    CellSenseError
        If `dtype` lacks a stored field, whose values would be lost.
    """
    stored = np.frombuffer(blob, stored_dtype)
    if stored_dtype == dtype:
        return stored
    stored_names, names = set(stored_dtype.names or ()), set(dtype.names or ())
    if unknown_names := sorted(stored_names - names):
        raise CellSenseError(
            f"The results have the unknown fields {', '.join(unknown_names)}. "
            "Upgrade CellSense Live."
        )
    records = np.zeros(len(stored), dtype)
    for name in names:
        if name in stored_names:
            records[name] = stored[name]
        elif dtype[name].base.kind == "f":
            records[name] = np.nan
    return records


@lru_cache(maxsize=64)
def _format_dtype(dtype: np.dtype[np.void]) -> str:
    return json.dumps(dtype.descr, separators=(",", ":"))
