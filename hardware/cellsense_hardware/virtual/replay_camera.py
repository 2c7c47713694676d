"""A camera that returns a recorded video, pixel for pixel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cellsense_hardware.virtual.parts import Camera
from cellsense_hardware.virtual.recording import open_recording
from cellsense_hardware.virtual.rig_state import RIG_STATE
from cellsense_live.core.arrays import Image
from cellsense_live.sources.stack import UnreadableFrameError
from cellsense_live.sources.video import Video


class ReplayCamera(Camera):
    def initialize(self) -> None:
        self._videos = open_recording(RIG_STATE.sample)
        self._image = _read_first_frame(self._videos[0])

    def sensor_shape(self) -> tuple[int, int]:
        return self._image.shape[0], self._image.shape[1]

    def dtype(self) -> np.dtype[Any]:
        return self._image.dtype

    def start_sequence(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], Image]
    ) -> Iterator[Mapping[str, Any]]:
        # The frame is read before its buffer is allocated, as positions may differ in size.
        self._image = self._videos[RIG_STATE.capture.position].read_frame(RIG_STATE.capture.frame)
        return super().start_sequence(n, get_buffer)

    def snap(self, buffer: Image) -> Mapping[str, Any]:
        buffer[:] = self._image
        return {}


def _read_first_frame(video: Video) -> Image:
    for frame in range(len(video) - 1):
        with suppress(UnreadableFrameError):
            return video.read_frame(frame)
    return video.read_frame(len(video) - 1)
