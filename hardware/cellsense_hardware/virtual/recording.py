"""The video that the replay camera reads."""

from pathlib import Path

from cellsense_hardware.virtual.rig_state import VirtualSample
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.video import Video, open_video


def open_recording(sample: VirtualSample, interval_s: float | None = None) -> list[Video]:
    """Return one video for each position of `sample.replay`. `interval_s` overrides the file's."""
    if sample.replay is None:
        raise CellSenseError("The replay microscope needs a video. Add `replay: {video: PATH}`.")
    return open_video(
        Path(sample.replay.video),
        pixel_size_um=sample.pixel_size_um,
        interval_s=interval_s,
        channel=sample.replay.channel,
        z=sample.replay.z,
        time_axis=sample.replay.time_axis,
    )
