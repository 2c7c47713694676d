"""Instance masks whose values are track IDs. Outlines are not stored, so they are recomputed."""

import cv2
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Ints
from cellsense_live.detect.frames import validate_frame
from cellsense_live.detect.network import outline_cells
from cellsense_live.runs.detector_weights import has_current_weights
from cellsense_live.runs.images import PositionImages
from cellsense_live.runs.reader import RunReader


def build_label_mask(run: RunReader, position: int, frame: int, spots: pd.DataFrame) -> Ints:
    """Paint the tracked cells of one frame.

    Parameters
    ----------
    run, position, frame
        The run, the index of the position and the frame number.
    spots
        The observations of that frame, as from `build_spot_table`.

    Returns
    -------
    Ints
        Shape (rows, columns); 0 is background. If the tracks were made with other detector
        weights than the installed ones, each cell is a disc of its stored size.
    """
    images = PositionImages(run.directory, run.manifest, position)
    image = images.read_frame(frame)
    if spots.empty:
        return np.zeros(image.shape, np.uint32)
    if not has_current_weights(run):
        return _paint_discs(image.shape, spots, run.manifest.pixel_size_um)
    diameter_um = run.results.read_cell_diameter_um(position, frame)
    if diameter_um and run.manifest.analysis.detector == "network":
        pixel_size_um = run.manifest.pixel_size_um
        labels = outline_cells(
            validate_frame(image),
            diameter_um / pixel_size_um,
            spots[["y_px", "x_px"]].to_numpy(float),
            spots["size_um"].to_numpy(float) / pixel_size_um,
            spots["confidence"].to_numpy(float),
        )
        return np.concatenate([[0], spots["track_id"]]).astype(np.uint32)[labels]
    detections = images.detect_cells(frame, image, diameter_um)
    _, detection_index = KDTree(detections.yx).query(spots[["y_px", "x_px"]])
    # Label 0 is background, and KDTree returns the index len(detections) for "no neighbour".
    track_id_by_label = np.zeros(len(detections) + 2, np.uint32)
    track_id_by_label[detection_index + 1] = spots["track_id"]
    return track_id_by_label[detections.labels]


def _paint_discs(shape: tuple[int, ...], spots: pd.DataFrame, pixel_size_um: float) -> Ints:
    """Where discs overlap, a pixel belongs to the nearest centre."""
    centres_px = spots[["y_px", "x_px"]].to_numpy()
    radii_px = spots["size_um"].to_numpy() / pixel_size_um / 2
    foreground = np.zeros(shape, np.uint8)
    for (y, x), radius in zip(centres_px.tolist(), radii_px.tolist(), strict=True):
        cv2.circle(foreground, (round(x), round(y)), max(round(radius), 1), 1, cv2.FILLED)
    _, nearest = KDTree(centres_px).query(np.argwhere(foreground))
    labels = np.zeros(shape, np.uint32)
    labels[foreground > 0] = spots["track_id"].to_numpy()[nearest]
    return labels
