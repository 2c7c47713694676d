"""Reader for AVI, MP4 and similar movies. Their frame rate is a playback rate and is ignored."""

from pathlib import Path
from threading import Lock

import cv2

from cellsense_live.core.arrays import Image
from cellsense_live.sources.file_types import get_base_name
from cellsense_live.sources.stack import ImageStack, check_image_size


def open_movie(path: Path) -> ImageStack:
    """Open a movie file.

    Parameters
    ----------
    path : Path
        Any file that OpenCV's FFmpeg backend decodes.

    Returns
    -------
    ImageStack
        An uncalibrated stack whose planes are RGB, shape (height, width, 3).
    """
    decoder = _MovieDecoder(path)
    return ImageStack(
        get_base_name(path), lambda t, c, z: decoder.read_frame(t), decoder.frame_count
    )


class _MovieDecoder:
    """Sequential decoder. It never seeks, because seeking is inexact with some codecs."""

    def __init__(self, path: Path) -> None:
        self._path = str(path.resolve())
        self._lock = Lock()
        self._reopen_capture()
        height, width, self.frame_count = (
            int(self._capture.get(key))
            for key in (
                cv2.CAP_PROP_FRAME_HEIGHT,
                cv2.CAP_PROP_FRAME_WIDTH,
                cv2.CAP_PROP_FRAME_COUNT,
            )
        )
        # Without a count in the header, OpenCV estimates one from the duration and frame rate.
        if self.frame_count < 1 or path.suffix.lower() == ".mkv":
            self.frame_count = self._count_packets()
        if self.frame_count < 1:
            raise ValueError("it contains no decodable frames")
        check_image_size(path.name, height, width, self.frame_count)

    def read_frame(self, frame: int) -> Image:
        with self._lock:
            if frame < self._grabbed_frame:
                self._reopen_capture()
            while self._grabbed_frame < frame and self._capture.grab():
                self._grabbed_frame += 1
            is_decoded, image = (
                self._capture.retrieve() if self._grabbed_frame == frame else (False, None)
            )
            if not is_decoded or image is None:
                raise ValueError(f"the movie is truncated after frame {self._grabbed_frame}.")
            return image[..., ::-1]

    def _count_packets(self) -> int:
        """Count the stored frames without decoding them."""
        capture = cv2.VideoCapture(self._path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
        return sum(iter(capture.grab, False))

    def _reopen_capture(self) -> None:
        self._capture = cv2.VideoCapture(self._path, cv2.CAP_FFMPEG)
        self._grabbed_frame = -1
