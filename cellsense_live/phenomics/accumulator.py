"""Incremental image features of one position's tracks, updated frame by frame."""

from collections.abc import Callable

import numpy as np

from cellsense_live.core.arrays import Bools, Checkpoint, Floats, Image, Ints
from cellsense_live.core.field_of_view import AppearanceFeatures
from cellsense_live.detect.frames import validate_frame
from cellsense_live.phenomics import crops, running_moments, shape_features
from cellsense_live.phenomics.network import BackboneNetwork, open_recorded_backbone
from cellsense_live.phenomics.recipe import AppearanceRecipe

MIN_CROP_COUNT = 8
"""Crops needed to estimate variation. Of a track's ten observations, two may be at the edge."""

_MOMENT_ORDERS = {"variation": 2, "unsuppressed": 2, "single-time": 0, "shape": 4}
_EVICTION_FRAMES = 60  # without a crop, after which a track with too few crops is dropped
_MIN_POLARITY = 0.6  # absolute polarity above which the image overrides the recipe


class AppearanceAccumulator:
    """Running statistics of the image features of a sample of tracks."""

    def __init__(
        self,
        recipe: AppearanceRecipe,
        *,
        pixel_size_um: float,
        max_cell_count: int,
        state: Checkpoint | None = None,
    ) -> None:
        """Start with no tracks, or resume from a checkpoint.

        Parameters
        ----------
        recipe
            How the features are computed.
        pixel_size_um
            Pixel size of the frames.
        max_cell_count
            The maximum number of cells sampled in one frame.
        state
            A result of `get_state`.
        """
        self._recipe, self._max_cell_count = recipe, max_cell_count
        self._diameter_px = recipe.cell_diameter_um / pixel_size_um
        self._network = open_recorded_backbone(recipe.backbone) if recipe.backbone else None
        feature_count = (
            self._network.feature_count if self._network else len(shape_features.SHAPE_FEATURES)
        )
        track_fields = [
            ("id", "<i8", ()),
            ("seen", "<i8", ()),
            ("histogram", "<f4", (crops.QUANTILE_COUNT,)),
        ]
        empty_records = np.zeros(
            0,
            track_fields
            + running_moments.get_dtype_fields(feature_count, _MOMENT_ORDERS[recipe.measure]),
        )
        self._records, self._rejected_ids = empty_records, np.zeros(0, np.int64)
        self._frame_count, self._dark_cells = 0, recipe.dark_cells
        if state:
            self._records, self._rejected_ids = state["tracks"].copy(), state["passed_over"]
            self._frame_count, self._dark_cells = int(state["frames"]), bool(state["dark"])

    def get_state(self) -> Checkpoint:
        """Return a checkpoint. Its keys and its records' field names are stored."""
        return {
            "tracks": self._records.copy(),
            "passed_over": self._rejected_ids,
            "frames": np.array(self._frame_count),
            "dark": np.array(self._dark_cells),
        }

    def get_features(self) -> AppearanceFeatures:
        """Return the features of the tracks that have at least `MIN_CROP_COUNT` crops."""
        records = self._records[self._records["looks"] >= MIN_CROP_COUNT]
        return AppearanceFeatures(
            records["id"].copy(), running_moments.compute_statistics(records), self._recipe.text
        )

    def add_frame(
        self, image: Image, track_ids: Ints, yx: Floats, labels: Callable[[], Ints] | None = None
    ) -> None:
        """Add the next frame. Cells cut by the image border, and flat crops, are skipped.

        Parameters
        ----------
        image
            (rows, columns) frame.
        track_ids
            (n,) track of each cell.
        yx
            (n, 2) cell centres, in pixels.
        labels
            Returns the frame's label image; called only for the measure "shape".
        """
        frame, radius = validate_frame(image), max(self._diameter_px / 2, 1)
        is_inside = ((yx >= radius) & (yx <= np.subtract(frame.shape, 1 + radius))).all(axis=1)
        if not is_inside.any():
            return
        if not self._frame_count:
            # Contrast inverts on the other side of the focal plane.
            polarity = crops.estimate_polarity(frame, diameter_px=self._diameter_px)
            self._dark_cells = polarity < 0 if abs(polarity) > _MIN_POLARITY else self._dark_cells
        self._frame_count += 1
        is_sampled = self._sample_tracks(track_ids[is_inside])
        rows = np.searchsorted(self._records["id"], track_ids[is_inside][is_sampled])
        yx = yx[is_inside][is_sampled]
        self._records["seen"][rows] = self._frame_count
        if self._network:
            self._add_network_features(self._network, frame, rows, yx)
        elif labels:
            features = shape_features.compute_shape_features(
                frame, labels(), yx, diameter_px=self._diameter_px
            )
            self._add_features(rows, features)

    def _sample_tracks(self, ids: Ints) -> Bools:
        """Return which of the (n,) tracks are sampled: from their first frame or never."""
        records = self._records
        is_sampled = np.isin(ids, records["id"])
        candidates = np.flatnonzero(~is_sampled & ~np.isin(ids, self._rejected_ids))
        # IDs increase down the image, so a golden-ratio order samples the field evenly.
        candidates = candidates[np.argsort(ids[candidates] * 0.6180339887498949 % 1, kind="stable")]
        accepted, rejected = np.split(
            candidates, [max(self._max_cell_count - int(is_sampled.sum()), 0)]
        )
        self._rejected_ids = np.append(self._rejected_ids, ids[rejected])
        is_evicted = (records["looks"] < MIN_CROP_COUNT) & (
            records["seen"] < self._frame_count - _EVICTION_FRAMES
        )
        is_evicted &= ~np.isin(records["id"], ids)
        if len(accepted) or is_evicted.any():
            added = np.zeros(len(accepted), records.dtype)
            added["id"], records = np.sort(ids[accepted]), records[~is_evicted]
            self._records = np.insert(records, np.searchsorted(records["id"], added["id"]), added)
        is_sampled[accepted] = True
        return is_sampled

    def _add_network_features(
        self, network: BackboneNetwork, frame: Image, rows: Ints, yx: Floats
    ) -> None:
        assert self._recipe.backbone
        preprocessing = (
            self._recipe.backbone.cleaning
        )  # the model's settings, even if the preset has changed
        for batch, batch_crops in crops.extract_crops(
            frame,
            yx,
            diameter_px=self._diameter_px,
            side_px=network.crop_px,
            preprocessing=preprocessing,
        ):
            batch_rows = rows[batch]
            if self._recipe.measure == "unsuppressed":
                batch_crops /= np.iinfo(frame.dtype).max if frame.dtype.kind == "u" else 1
            else:
                batch_crops = crops.suppress_background(
                    batch_crops, dark_cells=self._dark_cells, preprocessing=preprocessing
                )
                visible = crops.stretch_contrast(batch_crops).any(axis=(1, 2))
                batch_rows = batch_rows[visible]
                batch_crops = self._match_first_histogram(batch_crops[visible], batch_rows)
            self._add_features(batch_rows, network(batch_crops))

    def _match_first_histogram(self, batch_crops: Floats, rows: Ints) -> Floats:
        histograms, is_first = self._records["histogram"], self._records["looks"][rows] == 0
        histograms[rows[is_first]] = crops.compute_histogram_quantiles(
            crops.stretch_contrast(batch_crops[is_first])
        )
        return crops.match_histograms(batch_crops, histograms[rows])

    def _add_features(self, rows: Ints, values: Floats) -> None:
        is_finite = np.isfinite(values).all(axis=1)
        running_moments.update_moments(self._records, rows[is_finite], values[is_finite])
