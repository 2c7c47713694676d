"""The stored names of the results and annotations databases, and of checkpoints.

To extend a database, edit its statements: add a table, an index, or a column that is nullable or
has a default. `schema_migration.py` derives the migration. A released name is never changed.
"""

import numpy as np

from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.checkpoints import CheckpointError, require_keys

ANNOTATIONS_SCHEMA = "CREATE TABLE marks (revision INTEGER PRIMARY KEY, mark TEXT NOT NULL)"

RESULTS_SCHEMA = """
CREATE TABLE analysis (
    only INTEGER PRIMARY KEY CHECK (only = 1), id TEXT NOT NULL, settings TEXT NOT NULL,
    revision INTEGER NOT NULL, detector_weights TEXT
);
CREATE TABLE frames (
    position INTEGER NOT NULL, frame INTEGER NOT NULL, time_s REAL NOT NULL, status TEXT NOT NULL,
    cells INTEGER NOT NULL, cell_diameter_um REAL, drift_y_um REAL, drift_x_um REAL,
    confluence REAL, rounded_share REAL, brightness REAL, saturated_share REAL, sharpness REAL,
    unexplained_fraction REAL, image_noise REAL,
    PRIMARY KEY (position, frame)
) WITHOUT ROWID;
CREATE TABLE sightings (
    position INTEGER NOT NULL, frame INTEGER NOT NULL, cells BLOB NOT NULL, dtype TEXT,
    UNIQUE (position, frame)
);
CREATE TABLE positions (
    position INTEGER PRIMARY KEY, frame INTEGER NOT NULL, revision INTEGER NOT NULL
);
CREATE TABLE checkpoints (
    stage TEXT NOT NULL, position INTEGER NOT NULL, state BLOB NOT NULL, UNIQUE (stage, position)
);
CREATE TABLE stage_outputs (
    position INTEGER NOT NULL, kind TEXT NOT NULL, frame INTEGER NOT NULL, stage TEXT NOT NULL,
    records BLOB NOT NULL, dtype TEXT NOT NULL, UNIQUE (position, kind, frame, stage)
);
CREATE TABLE stage_checkpoints (
    position INTEGER NOT NULL, stage TEXT NOT NULL, state BLOB NOT NULL, UNIQUE (position, stage)
);
CREATE TABLE snapshots (
    frame INTEGER PRIMARY KEY, kept INTEGER NOT NULL, basis TEXT NOT NULL,
    revision INTEGER NOT NULL, snapshot TEXT NOT NULL
);
CREATE TABLE answers (
    position INTEGER NOT NULL, frame INTEGER NOT NULL, classes INTEGER NOT NULL,
    answer TEXT NOT NULL, tracks BLOB NOT NULL, dtype TEXT,
    UNIQUE (position, frame)
);
CREATE TABLE alerts (seq INTEGER PRIMARY KEY, alert TEXT NOT NULL)
"""

FORMAT_1_OBSERVATION_DTYPE = np.dtype(
    [
        ("track_id", "<i8"),
        ("parent_id", "<i8"),
        ("yx_um", "<f8", (2,)),
        ("size_um", "<f4"),
        ("roundness", "<f4"),
        ("confidence", "<f4"),
    ]
)
"""The layout of `sightings.cells` where `dtype` is NULL."""


def make_format_1_prediction_dtype(class_count: int) -> np.dtype[np.void]:
    """Return the layout of `answers.tracks` where `dtype` is NULL."""
    scalar_fields = [("track_id", "<i8"), ("cluster_id", "<i4"), ("reason", "<i4")]
    return np.dtype([*scalar_fields, ("probabilities", "<f4", (class_count,))])


_DIAMETER_KEYS = {"diameter.estimates"}
_TRACKER_KEYS = {
    "next_id",
    # The motion model and the event rates.
    *("habits_spacing", "habits_misfit", "habits_count", "habits_variance", "habits_steps"),
    *("habits_moments", "habits_looks_noise", "rates_seen", "rates_born"),
    # The active tracks.
    *("open_ids", "open_parent_ids", "open_yx", "open_last_step", "open_velocity"),
    *("open_restlessness", "open_looks", "open_former_size", "open_roundest", "open_belief"),
    *("open_first_seen", "open_last_seen", "open_sightings", "open_misses", "open_hidden"),
    # The drift and the jitter filter.
    *("course_total", "course_time", "course_since_pick"),
    *("sway_flow", "sway_jitter", "sway_unrest", "sway_frames", "sway_leapt"),
    # The landmarks.
    *("marks_patch", "marks_yx", "marks_origin", "marks_unmoved", "marks_agreed"),
    *("marks_failed", "marks_sat_out", "marks_rivalled"),
}
_APPEARANCE_KEYS = {"key", "frame", "tracks", "passed_over", "frames", "dark"}

CHECKPOINT_SCHEMAS: dict[str, tuple[set[str], ...]] = {
    "track": (_DIAMETER_KEYS, {"detection.network"}, _TRACKER_KEYS),
    "appearance": (_APPEARANCE_KEYS,),
}
"""The key groups of each stage. A checkpoint has all keys of a group, or none.

State that is added after a release gets a group of its own, which older checkpoints lack.
"""


def validate_checkpoint(stage: str, checkpoint: Checkpoint) -> None:
    """Raise `CheckpointError` if `checkpoint` has an incomplete key group or an undeclared key."""
    groups = CHECKPOINT_SCHEMAS.get(stage, ())
    for keys in groups:
        if not keys.isdisjoint(checkpoint):
            require_keys(checkpoint, keys)
    if undeclared_keys := sorted(set(checkpoint).difference(*groups)):
        raise CheckpointError(
            f"of stage {stage!r} has the undeclared keys {', '.join(undeclared_keys)}"
        )
