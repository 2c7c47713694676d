"""Reads the deaths of a position from the log of the death stage."""

from cellsense_live.core.deaths import Deaths
from cellsense_live.core.tracks import Tracks
from cellsense_live.events.death_log import DEATH_STAGE, resolve_deaths
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.tracking_settings import TrackingSettings


def read_deaths(run: RunReader, position: int, tracks: Tracks) -> Deaths | None:
    """Return the deaths among `tracks`, as known at their last frame.

    The result is None if deaths are not measured: for imported tracks, and in format 1.
    """
    if run.manifest.origin == "tracks":
        return None
    version = run.results.read_version()
    stages = TrackingSettings.from_json(version.settings).cell_stages if version.id else None
    if DEATH_STAGE not in (stages or ()):
        return None
    last_frame = int(tracks.frame.max(initial=0))
    outputs = run.results.read_stage_outputs(position, "event", 0, last_frame)
    return resolve_deaths([output for output in outputs if output.stage == DEATH_STAGE], tracks)
