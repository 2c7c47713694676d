"""Reader for TrackMate's XML and spots table.

A TrackMate track is a whole lineage tree. It is split here into one track for each cell.
"""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.tracks import NO_PARENT
from cellsense_live.sources.file_types import get_base_name
from cellsense_live.sources.observations import RawObservations, find_consecutive_rows
from cellsense_live.sources.raw_sheets import MAX_BYTES
from cellsense_live.sources.units import (
    PIXEL_UNITS,
    get_micrometres_per_unit,
    get_seconds_per_unit,
    scale_positive_value,
)


def read_trackmate_xml(path: Path) -> RawObservations:
    """Read a saved TrackMate session, or the output of "Export tracks to XML file".

    Parameters
    ----------
    path : Path
        XML file of up to `MAX_BYTES`.

    Returns
    -------
    RawObservations
        The spots of the tracks that passed the session's filters, as one position.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CellSenseError(f"{path.name} is over {MAX_BYTES >> 20} MB. Export it as CSV.")
        return drop_default_interval(_TrackMateDocument(path).build_observations())
    except OSError as error:
        raise CellSenseError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise CellSenseError(
            f"{path.name} is damaged or incomplete ({error}). Save it again from TrackMate."
        ) from None


def drop_default_interval(observations: RawObservations) -> RawObservations:
    """Discard the times if they are TrackMate's default for an uncalibrated image.

    Parameters
    ----------
    observations : RawObservations
        Observations from TrackMate.

    Returns
    -------
    RawObservations
        With `time_s` None if coordinates are in pixels and times equal frame numbers.
    """
    is_uncalibrated = observations.um_per_unit is None and np.array_equal(
        np.asarray(observations.time_s), observations.frame
    )
    return replace(observations, time_s=None) if is_uncalibrated else observations


def split_branching_tracks(observations: RawObservations) -> RawObservations:
    """Split each branching track of a spots table into parent and daughter tracks.

    The table contains no links, so they are inferred from distances.

    Parameters
    ----------
    observations : RawObservations
        Observations whose `track_id` identifies a lineage.

    Returns
    -------
    RawObservations
        The same rows, with one `track_id` for each cell and with `parent_id` set.
    """
    previous_rows, next_rows = find_consecutive_rows(
        observations.position_index, observations.track_id, observations.frame
    )
    _, lineage_id = np.unique(
        np.c_[observations.position_index, observations.track_id], axis=0, return_inverse=True
    )
    branching_lineages = np.unique(
        lineage_id[
            previous_rows[observations.frame[previous_rows] == observations.frame[next_rows]]
        ]
    )
    if not len(branching_lineages):
        return observations
    links = [
        np.c_[previous_rows, next_rows][~np.isin(lineage_id[previous_rows], branching_lineages)]
    ]
    order = np.lexsort(
        (observations.yx[:, 1], observations.yx[:, 0], observations.frame, lineage_id)
    )
    lineage_rows = np.split(order, np.flatnonzero(np.diff(lineage_id[order])) + 1)
    links += [
        _infer_links(lineage_rows[lineage], observations.frame, observations.yx)
        for lineage in branching_lineages
    ]
    track_id, parent_id = _split_into_tracklets(
        np.concatenate(links), observations.track_id, observations.frame, observations.yx
    )
    return replace(observations, track_id=track_id, parent_id=parent_id)


def _infer_links(rows: Ints, frame: Ints, yx: Floats) -> Ints:
    """Return (n_links, 2) links among one lineage's frame-sorted `rows`, bridging 2-frame gaps."""
    from scipy.optimize import linear_sum_assignment  # deferred: few tables need SciPy
    from scipy.spatial.distance import cdist

    open_ends, *later_frames = np.split(rows, np.flatnonzero(np.diff(frame[rows])) + 1)
    links = [np.empty((0, 2), np.int64)]
    for spots in later_frames:
        open_ends = open_ends[frame[open_ends] >= min(frame[spots[0]] - 3, frame[open_ends].max())]
        distance = cdist(yx[spots], yx[open_ends])
        source = distance.argmin(axis=1)
        matched, partner = linear_sum_assignment(distance)
        source[matched] = partner
        links.append(np.c_[open_ends[source], spots])
        open_ends = np.concatenate([np.delete(open_ends, source), spots])
    return np.concatenate(links)


def _split_into_tracklets(
    links: Ints, lineage_id: Ints, frame: Ints, yx: Floats
) -> tuple[Ints, Ints]:
    """Return each spot's track and parent ID. A lineage's first track keeps the lineage's ID.

    Attributes
    ----------

        split starts daughter tracks. A merge starts a track with no parent, as its identity is
        unknown.
    """
    from scipy.sparse import coo_array  # deferred: few tables need SciPy
    from scipy.sparse.csgraph import connected_components

    spot_count = len(frame)
    source, target = links.T
    has_single_predecessor = np.bincount(target, minlength=spot_count)[target] == 1
    has_single_successor = np.bincount(source, minlength=spot_count)[source] == 1
    is_unbranched = has_single_predecessor & has_single_successor
    graph = coo_array(
        (np.ones(is_unbranched.sum()), (source[is_unbranched], target[is_unbranched])),
        (spot_count, spot_count),
    )
    _, tracklet = connected_components(graph, directed=False)

    order = np.lexsort((yx[:, 1], yx[:, 0], frame, lineage_id))
    first_spots = order[np.sort(np.unique(tracklet[order], return_index=True)[1])]
    is_root = np.diff(lineage_id[first_spots], prepend=-1) != 0
    ids = np.empty(len(first_spots), np.int64)
    ids[tracklet[first_spots]] = np.where(
        is_root, lineage_id[first_spots], lineage_id.max() + np.cumsum(~is_root)
    )
    parents = np.full(len(first_spots), NO_PARENT)
    is_split = has_single_predecessor & ~has_single_successor
    parents[tracklet[target[is_split]]] = ids[tracklet[source[is_split]]]
    return ids[tracklet], parents[tracklet]


class _TrackMateDocument:
    """The spots, links and units of a TrackMate XML file, parsed incrementally."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.spots: dict[str, tuple[float, float, float, float]] = {}  # frame, time, y, x
        self.links: dict[int, list[tuple[str, str]]] = {}
        self.detections: list[tuple[float, float, float, float]] = []  # track, frame, y, x
        self.visible_track_ids: set[int] | None = None
        self.settings: dict[str, str] = {}
        self._particle_count = 0
        with path.open("rb") as file:
            for _, element in ElementTree.iterparse(file):
                self._parse_element(element)

    def _parse_element(self, element: ElementTree.Element) -> None:
        attributes = element.attrib
        match element.tag:
            case "Spot":
                frame, y, x = (
                    float(attributes[key]) for key in ("FRAME", "POSITION_Y", "POSITION_X")
                )
                self.spots[attributes["ID"]] = (
                    frame,
                    float(attributes.get("POSITION_T", "nan")),
                    y,
                    x,
                )
            case "Track":
                self.links[int(attributes["TRACK_ID"])] = [
                    (edge.attrib["SPOT_SOURCE_ID"], edge.attrib["SPOT_TARGET_ID"])
                    for edge in element
                ]
            case "FilteredTracks":
                self.visible_track_ids = {int(track.attrib["TRACK_ID"]) for track in element}
            case "particle":
                for spot in element:
                    frame, y, x = (float(spot.attrib[key]) for key in "tyx")
                    self.detections.append((self._particle_count, frame, y, x))
                self._particle_count += 1
            case "Model" | "ImageData" | "Tracks":
                self.settings |= {key.lower(): value for key, value in attributes.items()}
            case _:
                return
        element.clear()

    def build_observations(self) -> RawObservations:
        unit = self.settings.get("spatialunits", self.settings.get("spaceunits"))
        if unit is None:
            raise CellSenseError(
                f"{self.path.name} is XML, but not TrackMate's. Export the tracks as CSV."
            )
        track_id, parent_id, frame, time, yx = (
            self._read_exported_tracks() if self.detections else self._read_session_tracks()
        )
        if not np.isfinite(yx).all():
            raise ValueError("a spot has no position")
        um_per_unit = get_micrometres_per_unit(unit)
        units_per_pixel = (
            1.0 if unit in PIXEL_UNITS else scale_positive_value(self.settings.get("pixelwidth"), 1)
        )
        if not um_per_unit and not units_per_pixel:
            raise CellSenseError(
                f"{self.path.name} is in '{unit}', not in pixels or a metric unit. "
                "Give the saved TrackMate session, or set the image's scale and export again."
            )
        unit_s = get_seconds_per_unit(self.settings.get("timeunits"))
        return RawObservations(
            self.path.name,
            [get_base_name(self.path)],
            np.zeros_like(frame),
            track_id,
            parent_id,
            frame,
            yx,
            um_per_unit,
            units_per_pixel,
            time_s=time * unit_s if unit_s and np.isfinite(time).all() else None,
        )

    def _read_exported_tracks(self) -> tuple[Ints, Ints, Ints, Floats, Floats]:
        rows = np.array(self.detections)
        track_id, frame = rows[:, :2].astype(np.int64).T
        if len(np.unique(rows[:, :2], axis=0)) < len(rows):
            raise CellSenseError(
                f"{self.path.name} has branching tracks, which this export cannot describe. "
                "Give the XML file that TrackMate's Save button writes."
            )
        time = frame * float(self.settings.get("frameinterval", "nan"))
        return track_id, np.full(len(rows), NO_PARENT), frame, time, rows[:, 2:]

    def _read_session_tracks(self) -> tuple[Ints, Ints, Ints, Floats, Floats]:
        """Return the spots of the tracks that passed the session's filters."""
        visible_ids = [
            lineage
            for lineage in self.links
            if self.visible_track_ids is None or lineage in self.visible_track_ids
        ]
        lineage_id = {
            spot: lineage
            for lineage in visible_ids
            for link in self.links[lineage]
            for spot in link
        }
        if not lineage_id:
            raise CellSenseError(f"{self.path.name} has no tracks. Finish tracking, and save.")
        spot_rows = {spot: index for index, spot in enumerate(lineage_id)}
        links = np.array(
            [
                (spot_rows[source], spot_rows[target])
                for lineage in visible_ids
                for source, target in self.links[lineage]
            ]
        )
        spots = np.array([self.spots[spot] for spot in lineage_id])
        frame, yx = spots[:, 0].astype(np.int64), spots[:, 2:]
        links = np.take_along_axis(links, frame[links].argsort(axis=1), axis=1)
        links = links[frame[links[:, 0]] != frame[links[:, 1]]]
        ids = _split_into_tracklets(links, np.array(list(lineage_id.values())), frame, yx)
        return *ids, frame, spots[:, 1], yx
