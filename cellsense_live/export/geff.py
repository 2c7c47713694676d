"""Export to GEFF, the graph exchange format of napari's and Fiji's tracking tools."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from cellsense_live.core.progress import ProgressCallback
from cellsense_live.export.lineage import LineageGraph
from cellsense_live.runs.run import Run

GEFF_VERSION = "1.3.0"

_AXIS_UNITS = {"t": "frame", "y": "micrometer", "x": "micrometer"}


def write_geff(run: Run, position: str, path: Path, progress: ProgressCallback) -> None:
    """Write the tracks of one position as a GEFF graph.

    Parameters
    ----------
    run : Run
        The run to export.
    position : str
        Position name.
    path : Path
        The Zarr store to create.
    progress : callable
        Called once, on completion.
    """
    lineage = LineageGraph.from_run(run, position)
    spots = lineage.spots
    properties = {
        "t": spots["frame"].to_numpy(np.int64),
        "y": spots["y_um"].to_numpy(float),
        "x": spots["x_um"].to_numpy(float),
        "time_s": spots["time_s"].to_numpy(float),
        "radius": spots["radius_um"].to_numpy(float),
        "track_id": spots["track_id"].to_numpy(np.int64),
        "tracklet_id": lineage.label_tracklets() + 1,
        "lineage_id": lineage.label_lineages() + 1,
    }
    # Every GEFF reader supports Zarr 2.
    group = zarr.open_group(path, mode="w-", zarr_format=2)
    arrays = {f"nodes/props/{name}/values": values for name, values in properties.items()}
    arrays["nodes/ids"] = np.arange(len(spots), dtype=np.uint64)
    arrays["edges/ids"] = np.column_stack([lineage.source, lineage.target]).astype(np.uint64)
    for name, values in arrays.items():
        group.create_array(name, data=values, chunks=(1 << 20, *values.shape[1:]))
    group.create_group("edges/props")
    group.attrs["geff"] = _build_metadata(run, position, properties)
    progress("Exporting", 1, 1)


def _build_metadata(run: Run, position: str, properties: dict[str, Any]) -> dict[str, Any]:
    axes: list[dict[str, Any]] = [
        {"name": name, "type": "time" if name == "t" else "space", "unit": unit}
        for name, unit in _AXIS_UNITS.items()
    ]
    for axis in axes:
        if len(values := properties[axis["name"]]):
            axis |= {"min": float(values.min()), "max": float(values.max())}
    axes[0] |= {"scale": run.manifest.interval_s, "scaled_unit": "second"}
    return {
        "geff_version": GEFF_VERSION,
        "directed": True,
        "axes": axes,
        "node_props_metadata": {
            name: {"identifier": name, "dtype": values.dtype.name, "varlength": False}
            for name, values in properties.items()
        },
        "edge_props_metadata": {},
        "sphere": "radius",
        "track_node_props": {"tracklet": "tracklet_id", "lineage": "lineage_id"},
        "extra": {"cellsense": {"position": position, "simulated": run.manifest.simulated}},
    }
