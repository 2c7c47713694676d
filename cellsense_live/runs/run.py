"""The public interface to a run: tidy tables, records and images."""

from os import PathLike
from pathlib import Path

import pandas as pd

from cellsense_live.core.alerts import Alert
from cellsense_live.core.arrays import Image, Ints
from cellsense_live.core.comparison import Comparison
from cellsense_live.learn.model import Model, load_model
from cellsense_live.runs import snapshot_tables, track_tables
from cellsense_live.runs.alerts import read_current_alerts
from cellsense_live.runs.detector_weights import has_current_weights, read_recorded_weights
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.status import is_analysed
from cellsense_live.runs.wounds import summarise_closure


def open_run(path: str | PathLike[str]) -> "Run":
    """Open a run for reading. It may still be recorded or analysed.

    Parameters
    ----------
    path
        A directory made by `cellsense run` or `cellsense analyze`.

    Returns
    -------
    Run
        Reading from it never changes the run.
    """
    return Run(Path(path))


class Run:
    """A run's results. Each table is read on every access, and omits what the user has excluded.

    Coordinates in µm are drift-corrected; x counts the columns and y the rows of the image.

    Attributes
    ----------
    manifest
        Calibration, positions and settings.
    reader
        The stores behind the tables, for the exports. It is not part of the public interface.
    """

    def __init__(self, run_directory: Path) -> None:
        self.reader = RunReader(run_directory)
        self.manifest = self.reader.manifest

    @property
    def frames(self) -> pd.DataFrame:
        """One row for each slot and position: `stored`, or the reason for the gap."""
        return track_tables.build_journal_table(self.reader)

    @property
    def tracks(self) -> pd.DataFrame:
        """One row for each observation. `parent_id` and `cluster_id` may be missing."""
        return track_tables.build_observation_table(self.reader)

    @property
    def features(self) -> pd.DataFrame:
        """One row for each track, with its motility features and quality."""
        return track_tables.build_track_feature_table(self.reader)

    @property
    def census(self) -> pd.DataFrame:
        """One row for each slot and position, with culture and image metrics."""
        return track_tables.build_census_table(self.reader)

    @property
    def events(self) -> pd.DataFrame:
        """One row for each event in the life of a track: a `division` or a `death`."""
        return track_tables.build_event_table(self.reader)

    @property
    def survival(self) -> pd.DataFrame:
        """One row for each position and frame since dosing, with the Kaplan-Meier estimate."""
        return track_tables.build_survival_table(self.reader)

    @property
    def wounds(self) -> pd.DataFrame:
        """One row for each position of a scratch assay, with its closure rate; otherwise empty."""
        if self.manifest.analysis.assay != "scratch":
            return pd.DataFrame()
        return summarise_closure(self.census, self.reader.read_annotations().dosed_at_s)

    @property
    def clusters(self) -> pd.DataFrame:
        """One row for each cluster of the last snapshot, with its prediction."""
        return snapshot_tables.build_cluster_table(self.reader)

    @property
    def predictions(self) -> pd.DataFrame:
        """One row for each track of the last snapshot: a label and probabilities, or a reason."""
        return snapshot_tables.build_prediction_table(self.reader)

    @property
    def wells(self) -> pd.DataFrame:
        """One row for each well, excluded ones too: its treatment, measures and prediction."""
        return snapshot_tables.build_well_table(self.reader)

    @property
    def comparison(self) -> Comparison | None:
        """Each condition against the control, at the last snapshot."""
        snapshot = self.reader.results.read_snapshot()
        return snapshot.comparison if snapshot else None

    @property
    def alerts(self) -> list[Alert]:
        """The alerts of acquisition and analysis, oldest first, without withdrawn findings."""
        return read_current_alerts(self.reader)

    @property
    def model(self) -> Model | None:
        """The run's model, or None if it has none."""
        model_path = self.reader.model_path
        return load_model(model_path) if model_path else None

    @property
    def detector_weights(self) -> str | None:
        """SHA-256 of the detector weights behind the results; None if unknown or unused."""
        return read_recorded_weights(self.reader)

    @property
    def is_current(self) -> bool:
        """Whether the results match all their inputs, including the installed detector weights."""
        return is_analysed(self.reader) and has_current_weights(self.reader)

    def image(self, position: str, frame: int) -> Image:
        """Return a stored frame, shape (rows, columns), of the position with this name."""
        from cellsense_live.runs.images import PositionImages  # tables need no image library

        index = self.reader.get_position_index(position)
        return PositionImages(self.reader.directory, self.manifest, index).read_frame(frame)

    def spots(self, position: str, first: int = 0, last: int = 2**62) -> pd.DataFrame:
        """Return observations in pixels of the image, with their size and shape.

        Parameters
        ----------
        position
            The name of the position.
        first, last
            The range of frame numbers, inclusive.
        """
        index = self.reader.get_position_index(position)
        return track_tables.build_spot_table(self.reader, index, first, last)

    def labels(self, position: str, frame: int) -> Ints:
        """Compute a frame's instance mask, shape (rows, columns), with track IDs as values."""
        from cellsense_live.runs.label_masks import build_label_mask  # tables need no image library

        index = self.reader.get_position_index(position)
        return build_label_mask(self.reader, index, frame, self.spots(position, frame, frame))
