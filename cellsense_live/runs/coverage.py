"""Detection coverage: whether the detections of a position explain what its images show.

A frame is *unreliable* if its `unexplained_fraction` exceeds `MAX_UNEXPLAINED_FRACTION`; it has
no counts, and is a gap in the measures of its well. A position is *withheld* while unreliable
frames persist or are frequent; it then has no counts, clusters or predictions, and no part in
findings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Bools, Ints
from cellsense_live.core.detections import MAX_UNEXPLAINED_FRACTION
from cellsense_live.core.predictions import AbstentionReason
from cellsense_live.core.records import FrameMetrics
from cellsense_live.runs.reader import RunReader

WINDOW_FRAMES = 3
MIN_UNRELIABLE_FRAMES = 2
"""A position is withheld if this many of its last `WINDOW_FRAMES` frames are unreliable."""

MAX_UNRELIABLE_FRACTION = 0.1
"""It is also withheld if `MIN_UNRELIABLE_FRAMES` or more exceed this fraction of its frames."""

_MAX_SATURATED_SHARE = 0.25  # beyond it, the exposure explains the missed cells

WITHHELD_REASON = str(AbstentionReason.UNEXPLAINED_TEXTURE.message)


@dataclass(frozen=True)
class DetectionCoverage:
    """The coverage of one position, as of one frame."""

    is_withheld: bool
    unreliable_frames: Ints  # (u,) frame numbers, ascending
    frame_metrics: Sequence[FrameMetrics]  # of all frames so far; empty without images


def is_unreliable_frame(metrics: FrameMetrics) -> bool:
    """Return True if the frame's `unexplained_fraction` exceeds `MAX_UNEXPLAINED_FRACTION`."""
    return (metrics.unexplained_fraction or 0.0) > MAX_UNEXPLAINED_FRACTION


def compute_withheld_flags(frame_metrics: Sequence[FrameMetrics]) -> Bools:
    """Decide after each frame, from that frame and earlier ones, if the position is withheld.

    Parameters
    ----------
    frame_metrics
        The n frames of one position, in order. A gap or a saturated frame keeps the flag of the
        frame before it.

    Returns
    -------
    Bools
        Shape (n,). A single unreliable frame sets a flag only while it is the only measured one.
    """
    is_measured = np.array(
        [
            m.unexplained_fraction is not None
            and (m.saturated_share or 0.0) <= _MAX_SATURATED_SHARE
            for m in frame_metrics
        ],
        bool,
    )
    measured_count = np.cumsum(is_measured)
    unreliable_count = np.cumsum(
        is_measured & np.array([*map(is_unreliable_frame, frame_metrics)], bool)
    )
    before_window = np.searchsorted(measured_count, measured_count - WINDOW_FRAMES, side="right")
    recent_count = unreliable_count - np.append(0, unreliable_count)[before_window]
    is_frequent = unreliable_count > MAX_UNRELIABLE_FRACTION * measured_count
    flags: Bools = (
        (recent_count >= MIN_UNRELIABLE_FRAMES)
        | (is_frequent & (unreliable_count >= MIN_UNRELIABLE_FRAMES))
        | ((measured_count == 1) & (unreliable_count == 1))
    )
    return flags


def read_coverage(
    run: RunReader, position: int, last_frame: int | None = None
) -> DetectionCoverage:
    """Return the coverage of a position as of `last_frame`, by default its last analysed one."""
    frame_range = () if last_frame is None else (0, last_frame)
    has_images = run.manifest.origin != "tracks"
    frame_metrics = run.results.read_frame_metrics(position, *frame_range) if has_images else []
    unreliable_frames = [metrics.frame for metrics in frame_metrics if is_unreliable_frame(metrics)]
    return DetectionCoverage(
        is_withheld=bool(unreliable_frames and compute_withheld_flags(frame_metrics)[-1]),
        unreliable_frames=np.array(unreliable_frames, np.int64),
        frame_metrics=frame_metrics,
    )


def find_withheld_positions(run: RunReader, last_frame: int | None = None) -> list[str]:
    """Return the names of the positions that are withheld as of `last_frame` and not excluded."""
    excluded = run.read_annotations().excluded_positions
    return [
        name
        for position, name in enumerate(run.position_names)
        if name not in excluded and read_coverage(run, position, last_frame).is_withheld
    ]
