"""Export to TrackMate's session XML, in which a track is a whole lineage tree."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from cellsense_live.core.arrays import Image
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.export.lineage import LineageGraph
from cellsense_live.export.provenance import SIMULATION_NOTICE
from cellsense_live.runs.images import FRAME_READ_ERRORS, PositionImages
from cellsense_live.runs.run import Run

_MAX_TIFF_BYTES = 4 * 10**9  # beyond it, an ImageJ TIFF has only its first directory

# Each feature's name, dimension and whether it is an integer.
_FEATURES = {
    "Spot": {
        "QUALITY": ("Quality", "QUALITY", False),
        "POSITION_X": ("X", "POSITION", False),
        "POSITION_Y": ("Y", "POSITION", False),
        "POSITION_Z": ("Z", "POSITION", False),
        "POSITION_T": ("T", "TIME", False),
        "FRAME": ("Frame", "NONE", True),
        "RADIUS": ("Radius", "LENGTH", False),
        "VISIBILITY": ("Visibility", "NONE", True),
        "CELLSENSE_TRACK": ("CellSense track ID", "NONE", True),
    },
    "Edge": {
        "SPOT_SOURCE_ID": ("Source spot ID", "NONE", True),
        "SPOT_TARGET_ID": ("Target spot ID", "NONE", True),
    },
    "Track": {
        "TRACK_INDEX": ("Track index", "NONE", True),
        "TRACK_ID": ("Track ID", "NONE", True),
        "NUMBER_SPOTS": ("Number of spots in track", "NONE", True),
    },
}


def write_trackmate(run: Run, position: str, path: Path, progress: ProgressCallback) -> None:
    """Write the tracks of one position as a TrackMate session, with its frames as a TIFF.

    Parameters
    ----------
    run : Run
        The run to export.
    position : str
        Position name.
    path : Path
        The XML file to create. The TIFF gets the same stem.
    progress : callable
        Called once, on completion.
    """
    lineage = LineageGraph.from_run(run, position)
    note = f" {SIMULATION_NOTICE}" if run.manifest.simulated else ""
    frame_count = run.reader.results.read_last_frames()[run.reader.get_position_index(position)] + 1
    image_path = path.with_suffix(".tif")
    shape = _write_image_stack(run, position, frame_count, image_path)
    settings = _format_settings(run, lineage, frame_count, shape, image_path.name if shape else "")
    # The only user-supplied text is the file stem, which has no markup, so nothing needs escaping.
    with path.open("w", encoding="utf-8") as file:
        file.write(
            '<?xml version="1.0" encoding="UTF-8"?>\n<TrackMate version="7.11.1">\n'
            f"<Log>Exported by CellSense Live.{note}</Log>\n"
            '<Model spatialunits="micron" timeunits="sec">\n'
        )
        for lines in (
            _format_feature_declarations(),
            _format_spots(lineage),
            _format_tracks(lineage),
        ):
            file.writelines(lines)
        file.write(f"</Model>\n{settings}</TrackMate>\n")
    progress("Exporting", 1, 1)


def _format_feature_declarations() -> Iterator[str]:
    yield "<FeatureDeclarations>\n"
    for element_type, features in _FEATURES.items():
        yield f"<{element_type}Features>\n"
        for key, (name, dimension, is_int) in features.items():
            yield (
                f'<Feature feature="{key}" name="{name}" shortname="{name}" '
                f'dimension="{dimension}" isint="{str(is_int).lower()}" />\n'
            )
        yield f"</{element_type}Features>\n"
    yield "</FeatureDeclarations>\n"


def _format_spots(lineage: LineageGraph) -> Iterator[str]:
    spots = lineage.spots.fillna({"confidence": 1})
    names = ("track_id", "confidence", "x_um", "y_um", "radius_um", "time_s")
    *columns, time_s = (spots[name].to_numpy() for name in names)
    yield f'<AllSpots nspots="{len(spots)}">\n'
    for frame, rows in spots.groupby("frame").indices.items():
        frame_attributes = (
            f'POSITION_Z="0.0" POSITION_T="{time_s[rows[0]]}" FRAME="{frame}" VISIBILITY="1"'
        )
        values = zip(
            list(map(int, rows)), *(column[rows].tolist() for column in columns), strict=True
        )
        yield f'<SpotsInFrame frame="{frame}">\n'
        yield "".join(
            f'<Spot ID="{row}" name="{track}" QUALITY="{quality:.3f}" POSITION_X="{x:.4f}" '
            f'POSITION_Y="{y:.4f}" RADIUS="{radius:.2f}" CELLSENSE_TRACK="{track}" '
            f"{frame_attributes} />\n"
            for row, track, quality, x, y, radius in values
        )
        yield "</SpotsInFrame>\n"
    yield "</AllSpots>\n"


def _format_tracks(lineage: LineageGraph) -> Iterator[str]:
    lineage_id = lineage.label_lineages()[lineage.source]
    order = np.argsort(lineage_id, kind="stable")
    links = np.column_stack([lineage.source, lineage.target])[order]
    trees = np.split(links, np.flatnonzero(np.diff(lineage_id[order])) + 1) if len(links) else []
    yield "<AllTracks>\n"
    for tree_index, tree in enumerate(trees):
        yield (
            f'<Track name="Track_{tree_index}" TRACK_ID="{tree_index}" TRACK_INDEX="{tree_index}" '
            f'NUMBER_SPOTS="{len(tree) + 1}">\n'
        )
        edge_template = '<Edge SPOT_SOURCE_ID="%d" SPOT_TARGET_ID="%d" />\n'
        yield edge_template * len(tree) % tuple(tree.ravel().tolist())
        yield "</Track>\n"
    yield "</AllTracks>\n<FilteredTracks>\n"
    yield from (f'<TrackID TRACK_ID="{tree_index}" />\n' for tree_index in range(len(trees)))
    yield "</FilteredTracks>\n"


def _write_image_stack(
    run: Run, position: str, frame_count: int, path: Path
) -> tuple[int, ...] | None:
    """Write an ImageJ TIFF in which gaps are black. Return its frame shape, or None if no frame."""
    manifest = run.manifest
    if manifest.origin == "tracks":
        return None
    images = PositionImages(run.reader.directory, manifest, run.reader.get_position_index(position))

    def iter_frames() -> Iterator[Image | None]:
        for frame in range(frame_count):
            try:
                yield images.read_frame(frame)
            except FRAME_READ_ERRORS:
                yield None

    first = next((image for image in iter_frames() if image is not None), None)
    if first is None:
        return None
    blank = np.zeros(first.shape, first.dtype if first.dtype in ("u1", "u2") else np.float32)
    tifffile.imwrite(
        path,
        (blank if image is None else image.astype(blank.dtype) for image in iter_frames()),
        shape=(frame_count, *blank.shape),
        dtype=blank.dtype,
        imagej=True,
        truncate=frame_count * blank.nbytes > _MAX_TIFF_BYTES,
        resolution=(1 / manifest.pixel_size_um, 1 / manifest.pixel_size_um),
        metadata={"axes": "TYX", "unit": "micron", "finterval": manifest.interval_s},
    )
    return blank.shape


def _format_settings(
    run: Run, lineage: LineageGraph, frame_count: int, shape: tuple[int, ...] | None, file_name: str
) -> str:
    """Format the settings. Without a `file_name`, TrackMate shows a blank image of this size."""
    extent_px = lineage.spots[["y_px", "x_px"]].to_numpy(float).max(axis=0, initial=0)
    height, width = shape or (int(extent) + 2 for extent in extent_px)
    pixel_size_um = run.manifest.pixel_size_um
    return (
        f'<Settings>\n<ImageData filename="{file_name}" folder="" '
        f'width="{width}" height="{height}" '
        f'nslices="1" nframes="{frame_count}" '
        f'pixelwidth="{pixel_size_um}" pixelheight="{pixel_size_um}" '
        f'voxeldepth="1.0" timeinterval="{run.manifest.interval_s}" />\n'
        f'<BasicSettings xstart="0" xend="{width - 1}" ystart="0" yend="{height - 1}" '
        f'zstart="0" zend="0" tstart="0" tend="{frame_count - 1}" />\n'
        '<DetectorSettings DETECTOR_NAME="MANUAL_DETECTOR" RADIUS="5.0" />\n'
        '<InitialSpotFilter feature="QUALITY" value="0.0" isabove="true" />\n'
        '<SpotFilterCollection />\n<TrackerSettings TRACKER_NAME="MANUAL_TRACKER" />\n'
        "<TrackFilterCollection />\n<AnalyzerCollection>\n"
        "<SpotAnalyzers />\n<EdgeAnalyzers />\n<TrackAnalyzers />\n</AnalyzerCollection>\n"
        '</Settings>\n<GUIState state="ConfigureViews" />\n'
    )
