"""The images of one position, and the detector that the run's settings select."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from cellsense_live.core.arrays import Image
from cellsense_live.core.detections import Detections
from cellsense_live.core.methods import NetworkName
from cellsense_live.detect.masks import cells_from_labels
from cellsense_live.detect.methods import detect_cells
from cellsense_live.sources.stack import UnreadableFrameError
from cellsense_live.store.frames import DamagedFrameError, FrameReader
from cellsense_live.store.inputs import MASKS_DIRECTORY, VideoInput, VideoOptions, read_inputs
from cellsense_live.store.manifest import Manifest

if TYPE_CHECKING:
    from cellsense_live.sources.video import Video

FRAME_READ_ERRORS = (DamagedFrameError, UnreadableFrameError)
"""The errors that make a single frame a gap."""


class PositionImages:
    """Reads the frames of one position and detects their cells. Use from one thread at a time."""

    def __init__(self, run_directory: Path, manifest: Manifest, position: int) -> None:
        self._run_directory = run_directory
        self._manifest = manifest
        self._position = position
        self._position_name = manifest.positions[position].name

    def read_frame(self, frame: int) -> Image:
        """Return a frame, shape (rows, columns), from the run or from its linked video."""
        return self._frame_source(frame)

    def detect_cells(
        self,
        frame: int,
        image: Image,
        cell_diameter_um: float | None,
        network: NetworkName | None = None,
    ) -> Detections:
        """Detect cells, including the low-confidence ones that a track may need.

        Parameters
        ----------
        frame
            The frame number, which selects the mask where the run has imported masks.
        image
            That frame, shape (rows, columns).
        cell_diameter_um
            None to estimate it.
        network
            None to select it for this frame.
        """
        method = self._manifest.analysis.detector
        if method == "masks":
            masks = FrameReader(self._run_directory / MASKS_DIRECTORY, self._position_name)
            return cells_from_labels(masks.read(frame))
        pixel_size_um = self._manifest.pixel_size_um
        diameter_px = cell_diameter_um and cell_diameter_um / pixel_size_um
        return detect_cells(
            image,
            diameter_px=diameter_px,
            pixel_size_um=pixel_size_um,
            method=method,
            network=network,
            doubtful=True,
        )

    @cached_property
    def _frame_source(self) -> Callable[[int], Image]:
        inputs = read_inputs(self._run_directory)
        if inputs and inputs.linked:
            video = inputs.videos[self._position]
            return open_video_input(video, inputs.options, self._run_directory).read_frame
        return FrameReader(self._run_directory, self._position_name).read


@lru_cache(maxsize=64)
def open_video_input(
    video: VideoInput, options: VideoOptions, run_directory: Path, *, is_mask: bool = False
) -> "Video":
    """Open one position of a video. Cached for each `run_directory`, as opening can be slow."""
    from cellsense_live.sources.label_masks import open_masks  # slow to import, and rarely needed
    from cellsense_live.sources.video import open_video

    if is_mask:
        return open_masks(video.path, **options.model_dump(include={"channel", "z", "time_axis"}))[
            video.place
        ]
    return open_video(video.path, pixel_size_um=1, **options.model_dump())[video.place]
