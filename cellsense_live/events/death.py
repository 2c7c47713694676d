"""Label-free detection of death: a cell rounds or shrinks, stops changing, and does not divide.

A rounded cell opens a *candidate*, which belongs to a location and not to a track, so a dead cell
stays dead when its track breaks or swaps with a neighbour's. A candidate is confirmed when its
image has been constant for `CONFIRMATION_S`, or when the cell detaches. It is revoked, confirmed
or not, when the cell divides, spreads again or migrates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.checkpoints import checkpoint_field
from cellsense_live.core.records import FrameMetrics, RecordArray
from cellsense_live.events.death_log import CONFIRMATION_S, LOG_DTYPE, Change
from cellsense_live.events.patches import PATCH_SIZE, PatchSampler
from cellsense_live.events.rounding import HISTORY_DTYPE, RoundingResult, detect_rounding

_MAX_DISPLACEMENT_DIAMETERS = 0.25
_MAX_STEP_DIAMETERS = 0.7  # a track that moves further in one frame has jumped to another cell
_MAX_ROUNDNESS_LOSS = 0.12
_ROUNDING_LAG_S = 480.0  # from the start of rounding until it is detected
_MIN_SUSPECTED_S = 240.0
_MIN_AGE_AT_DETACHMENT_S = 900.0
_MAX_CONTRAST_AFTER_DETACHMENT = 0.6  # relative to the template
_MAX_ABSENT_S = 7200.0
# Each pair is a duration in seconds and a frame count, both of which must be reached.
_MIN_CONSTANT = (CONFIRMATION_S, 2)
_MIN_CHANGED = (360.0, 2)
_MIN_ABSENT = (900.0, 2)
_MIN_SPREAD = (600.0, 2)
_MIN_SPREAD_IF_CONFIRMED = (1800.0, 3)
_NO_TRACK = -1

_CANDIDATE_DTYPE = np.dtype(
    [
        ("id", "<i8"),
        ("track_id", "<i8"),
        ("logged_track_id", "<i8"),
        ("is_logged", "?"),
        ("is_confirmed", "?"),
        ("has_history", "?"),
        ("has_vanished", "?"),  # its cell was gone from one frame to the next
        ("yx_um", "<f8", (2,)),
        ("size_um", "<f8"),
        ("roundness", "<f8"),
        ("template", "<f4", (PATCH_SIZE,)),
        # Each is (time_s, frame).
        ("opened", "<f8", (2,)),
        ("sampled", "<f8", (2,)),  # when `template` was
        ("last_similar", "<f8", (2,)),
        ("last_rounded", "<f8", (2,)),
        ("last_present", "<f8", (2,)),
    ]
)


@dataclass
class DeathCheckpoint:
    """The state of `DeathDetector`."""

    history: RecordArray = checkpoint_field(
        "history", default_factory=lambda: np.zeros(0, HISTORY_DTYPE)
    )
    candidates: RecordArray = checkpoint_field(
        "candidates", default_factory=lambda: np.zeros(0, _CANDIDATE_DTYPE)
    )
    next_id: int = checkpoint_field("next_id", default=1)


class DeathDetector:
    """Applies one frame to a checkpoint.

    Parameters
    ----------
    metrics, observations
        The frame, which has a cell diameter, and its m > 0 cells, of `OBSERVATION_DTYPE`.
    sampler
        Its image.
    interval_s
        The nominal frame interval, in seconds.
    """

    def __init__(
        self,
        metrics: FrameMetrics,
        observations: RecordArray,
        sampler: PatchSampler,
        interval_s: float,
    ) -> None:
        self._frame, self._time_s = metrics.frame, metrics.time_s
        self._now = np.array([metrics.time_s, metrics.frame])
        self._diameter_um = metrics.cell_diameter_um or 0.0
        self._lag_frames = round(_ROUNDING_LAG_S / interval_s)
        self._observations, self._sampler = observations, sampler
        self._patches = sampler.sample_patches(observations["yx_um"], observations["size_um"])
        self._log: list[tuple[int, int, int, int]] = []

    def update_checkpoint(self, checkpoint: DeathCheckpoint) -> RecordArray:
        """Update `checkpoint` in place, and return this frame's log entries, of `LOG_DTYPE`."""
        rounding = detect_rounding(
            checkpoint.history,
            self._observations,
            self._patches.std(axis=1),
            frame=self._frame,
            time_s=self._time_s,
            cell_diameter_um=self._diameter_um,
        )
        checkpoint.history = rounding.history
        candidates, occupied_rows = self._update_candidates(checkpoint.candidates, rounding)
        new_rows = np.setdiff1d(np.flatnonzero(rounding.is_rounded), occupied_rows)
        new = np.zeros(len(new_rows), _CANDIDATE_DTYPE)
        new["id"] = checkpoint.next_id + np.arange(len(new))
        new["track_id"] = self._observations["track_id"][new_rows]
        new["logged_track_id"] = _NO_TRACK
        new["has_history"] = rounding.has_history[new_rows]
        new["opened"] = new["last_rounded"] = new["last_present"] = self._now
        self._sample_templates(new, np.arange(len(new)), new_rows)
        checkpoint.next_id += len(new)
        checkpoint.candidates = np.concatenate([candidates, new])
        return np.array(self._log, LOG_DTYPE)

    def _update_candidates(
        self, candidates: RecordArray, rounding: RoundingResult
    ) -> tuple[RecordArray, Ints]:
        """Return the candidates that remain, and the rows of the cells that occupy them."""
        cells, sampler = self._observations, self._sampler
        distance_um, rows = KDTree(cells["yx_um"]).query(candidates["yx_um"])
        is_matched = distance_um <= _MAX_DISPLACEMENT_DIAMETERS * self._diameter_um
        # Of several candidates at one cell, the oldest keeps it.
        first_matches = np.unique(np.where(is_matched, rows, -1), return_index=True)[1]
        is_duplicate = is_matched & ~np.isin(np.arange(len(rows)), first_matches)
        is_matched &= ~is_duplicate
        templates, size_um = candidates["template"], candidates["size_um"]
        is_similar = sampler.match_templates(templates, candidates["yx_um"], size_um)
        retry = is_matched & ~is_similar
        is_similar[retry] = sampler.match_templates(
            templates[retry], cells["yx_um"][rows[retry]], size_um[retry]
        )
        is_confirmed = candidates["is_confirmed"].copy()
        has_left = self._has_migrated_or_divided(candidates)
        is_lost = ~is_similar & ~has_left & (candidates["track_id"] != _NO_TRACK)
        candidates["has_vanished"][is_lost] = self._has_vanished(candidates[is_lost], rounding)
        candidates["has_vanished"] &= ~is_similar
        is_matched &= ~candidates["has_vanished"]  # a neighbour may move into the free space
        is_present = is_matched | is_similar
        # A swelling cell regains its size and loses its contrast, but stays round.
        is_round = cells["roundness"][rows] >= candidates["roundness"] - _MAX_ROUNDNESS_LOSS
        is_round |= rounding.is_rounded[rows] | (is_confirmed & is_similar)
        is_elsewhere = ~is_matched & np.isin(candidates["track_id"], cells["track_id"])
        candidates["track_id"][is_elsewhere | ~is_present] = _NO_TRACK
        candidates["track_id"][is_matched] = cells["track_id"][rows[is_matched]]
        candidates["last_present"][is_present] = self._now
        candidates["last_similar"][is_similar] = self._now
        candidates["last_rounded"][np.where(is_matched, is_round, is_similar)] = self._now
        is_changed = is_matched & self._has_elapsed(candidates["last_similar"], _MIN_CHANGED)
        is_changed &= is_round
        self._sample_templates(candidates, np.flatnonzero(is_changed), rows[is_changed])

        is_absent = self._has_elapsed(candidates["last_present"], _MIN_ABSENT)
        is_constant = is_matched & is_similar & is_round
        is_constant &= self._has_elapsed(candidates["sampled"], _MIN_CONSTANT)
        is_dead = is_constant | (is_absent & candidates["has_vanished"] & candidates["is_logged"])
        has_spread = is_matched & np.where(
            is_confirmed,
            self._has_elapsed(candidates["last_rounded"], _MIN_SPREAD_IF_CONFIRMED),
            self._has_elapsed(candidates["last_rounded"], _MIN_SPREAD),
        )
        is_revoked = (has_left & ~is_present) | has_spread | (is_duplicate & ~is_confirmed)
        is_revoked |= is_absent & ~is_dead & ~is_confirmed
        self._log_changes(candidates, is_dead & ~is_confirmed & ~is_revoked, is_revoked)
        is_expired = self._time_s - candidates["last_present"][:, 0] > _MAX_ABSENT_S
        is_kept = ~(
            is_revoked | is_duplicate | ((is_expired | candidates["has_vanished"]) & is_absent)
        )
        return candidates[is_kept], rows[is_kept & is_matched]

    def _has_elapsed(self, since: Floats, minimum: tuple[float, int]) -> Bools:
        """Return whether both the time and the frame count since (n, 2) `since` reach `minimum`."""
        return np.asarray((self._now - since >= minimum).all(axis=1))

    def _has_migrated_or_divided(self, candidates: RecordArray) -> Bools:
        """Test whether each candidate's track has daughters, or continues without a jump."""
        cells = self._observations
        has_left = np.isin(candidates["track_id"], cells["parent_id"])
        has_left &= candidates["track_id"] != _NO_TRACK
        _, indices, rows = np.intersect1d(
            candidates["track_id"], cells["track_id"], return_indices=True
        )
        step_um = np.hypot(*(cells["yx_um"][rows] - candidates["yx_um"][indices]).T)
        has_left[indices] |= step_um < _MAX_STEP_DIAMETERS * self._diameter_um
        return has_left

    def _has_vanished(self, candidates: RecordArray, rounding: RoundingResult) -> Bools:
        """Test whether cells that had rounded up are gone from the image, without a successor."""
        patches = self._sampler.sample_patches(candidates["yx_um"], candidates["size_um"])
        max_contrast = _MAX_CONTRAST_AFTER_DETACHMENT * candidates["template"].std(axis=1)
        age_s = candidates["last_present"][:, 0] - candidates["opened"][:, 0]
        is_successor = rounding.is_rounded | ~rounding.has_history
        successors = KDTree(self._observations["yx_um"][is_successor])
        return np.asarray(
            candidates["has_history"]
            & (age_s >= _MIN_AGE_AT_DETACHMENT_S)
            & (patches.std(axis=1) < max_contrast)
            & (successors.query(candidates["yx_um"])[0] > 0.5 * self._diameter_um)
            & self._sampler.is_inside(candidates["yx_um"], 0.5 * self._diameter_um)
        )

    def _sample_templates(self, candidates: RecordArray, indices: Ints, rows: Ints) -> None:
        for name in ("yx_um", "size_um"):
            candidates[name][indices] = self._observations[name][rows]
        candidates["roundness"][indices] = np.fmax(
            candidates["roundness"][indices], self._observations["roundness"][rows]
        )
        candidates["template"][indices] = self._patches[rows]
        candidates["sampled"][indices] = candidates["last_similar"][indices] = self._now

    def _log_changes(self, candidates: RecordArray, is_dead: Bools, is_revoked: Bools) -> None:
        rounded_duration_s = candidates["last_rounded"][:, 0] - candidates["opened"][:, 0]
        is_suspected = rounded_duration_s >= _MIN_SUSPECTED_S
        has_new_track = candidates["track_id"] != candidates["logged_track_id"]
        for index in np.flatnonzero(is_suspected & has_new_track & ~is_revoked):
            candidate, frame = candidates[index], self._frame
            if not candidate["is_logged"]:
                first_frame = int(candidate["has_history"])  # it was alive in an earlier frame
                frame = max(int(candidate["opened"][1]) - self._lag_frames, first_frame)
            self._log.append((candidate["track_id"], frame, candidate["id"], Change.OCCUPIED))
            candidate["logged_track_id"], candidate["is_logged"] = candidate["track_id"], True
        candidates["is_confirmed"] |= is_dead
        for candidate in candidates[is_dead]:
            change = Change.DIED if candidate["has_history"] else Change.FOUND_DEAD
            self._log.append((candidate["track_id"], self._frame, candidate["id"], change))
        for candidate in candidates[is_revoked & candidates["is_logged"]]:
            self._log.append((candidate["track_id"], self._frame, candidate["id"], Change.REVOKED))
