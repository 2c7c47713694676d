"""Rendering of frames with their tracks, for movies and reports."""

import cv2
import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.core.checkpoints import load_checkpoint
from cellsense_live.export.palette import OVERLAY_COLOURS
from cellsense_live.morphology.wound import WoundCheckpoint, measure_wound
from cellsense_live.runs.run import Run
from cellsense_live.runs.wounds import WOUND_STAGE
from cellsense_live.store.frames import DamagedFrameError, FrameReader
from cellsense_live.store.journal import STORED

TRAIL_FRAME_COUNT = 30

_SUBPIXEL_BITS = 4  # OpenCV's fixed-point coordinates: 1/16 pixel
_FONT = cv2.FontFace("sans")
_WHITE = (255, 255, 255)
_UNLABELLED_COLOUR = (190, 190, 190)
_MIN_SIDE_PX = 480  # smaller frames are upscaled so that the text fits
WOUND_EDGE_COLOUR = (255, 64, 64)


class TrackOverlayRenderer:
    """Renders the frames of one position with tracks, at a constant contrast.

    Cells are coloured by their latest prediction or, without a model, by track ID.

    Parameters
    ----------
    run : Run
        A run with images.
    position : str
        Position name.
    max_side_px : int
        Upper limit for the longer side of the output.

    Attributes
    ----------
    size_px : tuple of int
        (width, height) of the output.
    frame_count : int
        Number of analysed time slots, including gaps.
    stored_frames : list of int
        The analysed frames that have an image.
    """

    def __init__(self, run: Run, position: str, *, max_side_px: int) -> None:
        position_index = run.reader.get_position_index(position)
        self._frame_reader = FrameReader(run.reader.directory, position)
        self._frame_metrics = {
            metrics.frame: metrics
            for metrics in run.reader.results.read_frame_metrics(position_index)
        }
        self.frame_count = max(self._frame_metrics, default=-1) + 1
        rows = run.reader.journal.read_rows(position=position_index)
        self.stored_frames = [
            row.frame for row in rows if row.status == STORED and row.frame < self.frame_count
        ]
        shape = np.array(self._frame_reader.level_shapes[0])
        zoom = min(max_side_px / shape.max(), max(1, _MIN_SIDE_PX / shape.min()))
        self.size_px = tuple(
            max(2, round(side * zoom / 2) * 2) for side in shape[::-1]
        )  # even, as video codecs require
        self._pyramid_level = int(
            np.clip(-np.log2(zoom), 0, len(self._frame_reader.level_shapes) - 1)
        )
        self._um_per_px = run.manifest.pixel_size_um / zoom
        self._intensity_range = self._estimate_intensity_range()
        self._title = position + ("  (simulated cells)" if run.manifest.simulated else "")

        spots = run.spots(position)
        self._frame, self._track_id = (
            spots[column].to_numpy(np.int64) for column in ("frame", "track_id")
        )
        xy = (spots[["x_px", "y_px"]].to_numpy(float) + 0.5) * self.size_px / shape[::-1] - 0.5
        self._xy = xy * (1 << _SUBPIXEL_BITS)
        self._radius_px = spots["size_um"].fillna(0).to_numpy(float) / 2 / self._um_per_px
        self._legend, self._track_colours = _assign_prediction_colours(run, position_index)
        stored = run.reader.results.read_stage_checkpoints(position_index).get(WOUND_STAGE)
        self._wound = load_checkpoint(WoundCheckpoint, stored) if stored else WoundCheckpoint()

    def render_frame(self, frame: int) -> Image:
        """Render one frame with its tracks, time, legend and scale bar.

        Parameters
        ----------
        frame : int
            Zero-based frame index.

        Returns
        -------
        ndarray of uint8, shape (height, width, 3)
            RGB image. A gap is black, with its reason as text.
        """
        metrics = self._frame_metrics.get(frame)
        try:
            image = self._frame_reader.read(frame, self._pyramid_level).astype(np.float32)
        except DamagedFrameError:
            canvas: Image = np.zeros((*self.size_px[::-1], 3), np.uint8)
            self._draw_text(
                canvas, f"No frame: {metrics.status if metrics else 'missing'}", line_index=2
            )
        else:
            low, high = self._intensity_range
            scaled = np.nan_to_num((image - low) * (255 / (high - low))).clip(0, 255)
            grey = cv2.resize(scaled.astype(np.uint8), self.size_px, interpolation=cv2.INTER_AREA)
            canvas = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
            self._draw_cells(canvas, frame)
            self._draw_wound_edge(canvas, image)
        self._draw_text(canvas, self._title, line_index=0)
        if metrics:
            minutes, seconds = divmod(round(metrics.time_s), 60)
            self._draw_text(canvas, f"{minutes // 60}:{minutes % 60:02}:{seconds:02}", line_index=1)
        for line_index, (label, colour) in enumerate(self._legend.items(), 3):
            self._draw_text(canvas, f"predicted {label}", line_index=line_index, colour=colour)
        self._draw_scale_bar(canvas)
        return canvas

    def _estimate_intensity_range(self) -> tuple[float, float]:
        ranges = []
        for frame in self.stored_frames[:: max(1, len(self.stored_frames) // 5)]:
            try:
                sample = self._frame_reader.read(frame, self._pyramid_level)[::2, ::2]
            except DamagedFrameError:
                continue
            ranges.append(np.percentile(np.nan_to_num(sample), [0.05, 99.95]))
        low, high = np.median(ranges, axis=0) if ranges else (0, 1)
        return float(low), float(high if high > low else low + 1)

    def _draw_wound_edge(self, canvas: Image, image: Image) -> None:
        # The checkpoint fixes the working scale, so the cell diameter has no effect.
        if self._wound.mask.size and (wound := measure_wound(image, 1, self._wound)):
            points = (wound.edge_yx + 0.5) * canvas.shape[:2] / image.shape - 0.5
            radius = max(1, round(len(canvas) / len(self._wound.mask)))
            for y, x in points.round().astype(int).tolist():
                cv2.circle(canvas, (x, y), radius, WOUND_EDGE_COLOUR, cv2.FILLED)

    def _draw_cells(self, canvas: Image, frame: int) -> None:
        trail_start, frame_start, frame_end = np.searchsorted(
            self._frame, [frame - TRAIL_FRAME_COUNT, frame, frame + 1]
        )
        rows = np.arange(trail_start, frame_end)
        rows = rows[np.isin(self._track_id[rows], self._track_id[frame_start:frame_end])]
        if not len(rows):
            return
        rows = rows[np.argsort(self._track_id[rows], kind="stable")]
        # Shift earlier points by the drift since then, so that the trail stays on the dish.
        drift_um = np.zeros((TRAIL_FRAME_COUNT + 1, 2))
        for age in range(TRAIL_FRAME_COUNT + 1):
            if metrics := self._frame_metrics.get(frame - age):
                drift_um[age] = metrics.drift_x_um, metrics.drift_y_um
        shift = (
            (drift_um[0] - drift_um[frame - self._frame[rows]])
            / self._um_per_px
            * (1 << _SUBPIXEL_BITS)
        )
        points = np.rint(self._xy[rows] + shift).astype(np.int32)
        trail_ends = np.flatnonzero(np.diff(self._track_id[rows], append=-1)) + 1
        line_width = max(2, round(max(self.size_px) / 700))
        for trail, row in zip(np.split(points, trail_ends[:-1]), rows[trail_ends - 1], strict=True):
            track_id = int(self._track_id[row])
            colour = (
                self._track_colours.get(track_id, _UNLABELLED_COLOUR)
                if self._legend
                else _get_overlay_rgb(track_id)
            )
            radius = round(self._radius_px[row] * (1 << _SUBPIXEL_BITS))
            cv2.polylines(canvas, [trail], False, colour, line_width, cv2.LINE_AA, _SUBPIXEL_BITS)
            cv2.circle(
                canvas, trail[-1].tolist(), radius, colour, line_width, cv2.LINE_AA, _SUBPIXEL_BITS
            )

    def _draw_scale_bar(self, canvas: Image) -> None:
        width, height = self.size_px
        max_length_um = width * self._um_per_px / 5
        decade = 10 ** np.floor(np.log10(max_length_um))
        length_um = max(step * decade for step in (1, 2, 5) if step * decade <= max_length_um)
        font_px = self._font_px
        left, top = width - font_px - round(length_um / self._um_per_px), height - font_px
        backdrop_top = max(top - 2 * font_px + font_px // 2, 0)
        canvas[backdrop_top : top + font_px * 2 // 3, left - font_px // 2 : -font_px // 2] //= 6
        canvas[top : top + font_px // 4, left : width - font_px] = _WHITE
        cv2.putText(canvas, f"{length_um:g} µm", (left, top - font_px // 3), _WHITE, _FONT, font_px)

    def _draw_text(
        self, canvas: Image, text: str, *, line_index: int, colour: tuple[int, ...] = _WHITE
    ) -> None:
        font_px, text = self._font_px, " ".join(text.split())[:80]
        top = font_px // 2 + line_index * (font_px * 3 // 2)
        origin = font_px, top + font_px * 9 // 8
        width = cv2.getTextSize((0, 0), text, origin, _FONT, font_px)[2]
        canvas[top : top + font_px * 3 // 2, font_px // 2 : font_px * 3 // 2 + width] //= 6
        cv2.putText(canvas, text, origin, colour, _FONT, font_px)

    @property
    def _font_px(self) -> int:
        return max(14, max(self.size_px) // 45)


def _get_overlay_rgb(index: int) -> tuple[int, ...]:
    return tuple(bytes.fromhex(OVERLAY_COLOURS[index % len(OVERLAY_COLOURS)][1:]))


def _assign_prediction_colours(
    run: Run, position_index: int
) -> tuple[dict[str, tuple[int, ...]], dict[int, tuple[int, ...]]]:
    """Return the RGB colour of each class, and of each track that has a prediction."""
    snapshot = run.reader.results.read_snapshot()
    predictions = (
        run.reader.results.read_position_snapshot(position_index, snapshot.frame)
        if snapshot
        else None
    )
    if not snapshot or not predictions or not snapshot.classes:
        return {}, {}
    labelled = predictions.tracks[predictions.tracks["reason"] == 0]
    class_indices = labelled["probabilities"].argmax(axis=1).tolist()
    if not class_indices:
        return {}, {}
    legend = {label: _get_overlay_rgb(index) for index, label in enumerate(snapshot.classes)}
    return legend, dict(
        zip(labelled["track_id"].tolist(), map(_get_overlay_rgb, class_indices), strict=True)
    )
