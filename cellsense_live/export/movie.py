"""Export of one position as an MP4 movie with its tracks."""

from pathlib import Path

import cv2

from cellsense_live.core.progress import ProgressCallback
from cellsense_live.export.overlay import TrackOverlayRenderer
from cellsense_live.runs.run import Run

MAX_SIDE_PX = 1920


def write_movie(run: Run, position: str, path: Path, progress: ProgressCallback) -> None:
    """Write an MP4 with one image for each time slot, including gaps.

    Parameters
    ----------
    run : Run
        A run with images.
    position : str
        Position name.
    path : Path
        The file to create.
    progress : callable
        Called after each frame.

    Raises
    ------
    OSError
        If the file is incomplete.
    """
    renderer = TrackOverlayRenderer(run, position, max_side_px=MAX_SIDE_PX)
    frames_per_second = min(max(renderer.frame_count // 10, 5), 30)
    file_name = str(path.resolve())
    writer = cv2.VideoWriter(
        file_name,
        cv2.CAP_FFMPEG,
        cv2.VideoWriter.fourcc(*"mp4v"),
        frames_per_second,
        renderer.size_px,
    )
    try:
        for frame in range(renderer.frame_count):
            writer.write(cv2.cvtColor(renderer.render_frame(frame), cv2.COLOR_RGB2BGR))
            progress("Exporting", frame + 1, renderer.frame_count)
    finally:
        writer.release()
    # OpenCV does not report write errors, such as a full disk, so verify the file.
    capture = cv2.VideoCapture(file_name, cv2.CAP_FFMPEG)
    written_frame_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
    capture.release()
    if written_frame_count != renderer.frame_count:
        raise OSError(f"the movie of {position} is incomplete")
