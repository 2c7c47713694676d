"""Read access to the stores of one run directory."""

from pathlib import Path

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.tracks import Tracks
from cellsense_live.runs.track_cache import TrackCache
from cellsense_live.store.annotations import Annotations, read_annotations
from cellsense_live.store.journal import JournalReader
from cellsense_live.store.manifest import MODEL_FILE, read_manifest
from cellsense_live.store.results import ResultsReader

DEFAULT_CELL_DIAMETER_UM = 15.0
"""For tracks that have no images and no stated diameter."""

MAX_CACHED_OBSERVATIONS = 100_000_000
"""At 36 bytes each: enough for 96 positions of 1,000 cells over 12 hours."""

_MAX_LISTED_POSITIONS = 20


class RunReader:
    """Thread-safe reader of a run, which may still be recorded or analysed.

    Throughout `runs` and `analysis`, a `position` is an index into `manifest.positions`.

    Parameters
    ----------
    run_directory
        The directory that holds the run's manifest.
    max_cached_observations
        Size limit of the track cache.
    """

    def __init__(
        self, run_directory: Path, *, max_cached_observations: int = MAX_CACHED_OBSERVATIONS
    ) -> None:
        self.directory = run_directory.resolve()
        self.manifest = read_manifest(run_directory)
        self.position_names = [position.name for position in self.manifest.positions]
        self.journal = JournalReader(self.directory)
        self.results = ResultsReader(self.directory)
        self._track_cache = TrackCache(self.results, max_cached_observations)

    @property
    def model_path(self) -> Path | None:
        """The run's own copy of its model, or None if it has no model."""
        path = self.directory / MODEL_FILE
        return path if path.is_file() else None

    def get_position_index(self, name: str) -> int:
        """Return the index of the position `name`, or raise `CellSenseError` if there is none."""
        if name not in self.position_names:
            listed = ", ".join(self.position_names[:_MAX_LISTED_POSITIONS])
            if len(self.position_names) > _MAX_LISTED_POSITIONS:
                listed += ", ..."
            raise CellSenseError(f"{self.directory.name} has no position {name}. It has: {listed}.")
        return self.position_names.index(name)

    def read_annotations(self) -> Annotations:
        """Return the current layout, dosing time and exclusions."""
        return read_annotations(self.directory, self.manifest)

    def read_tracks(self, position: int) -> Tracks:
        """Return all tracks of a position so far, including excluded ones."""
        return self._track_cache.read_tracks(position)

    def get_cell_diameter_um(self, position: int) -> float:
        """Return a position's cell diameter in µm: as given, estimated, or the default."""
        return self.results.read_cell_diameter_um(position) or DEFAULT_CELL_DIAMETER_UM
