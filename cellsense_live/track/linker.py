"""The online linker, which assigns track IDs to the detections of each frame."""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Checkpoint, Floats, Ints
from cellsense_live.core.checkpoints import checkpoint_field, dump_checkpoint, load_checkpoint
from cellsense_live.core.detections import HIGH_CONFIDENCE
from cellsense_live.core.methods import DEFAULT_LINKER, LinkerName
from cellsense_live.track.assignment import resolve_crossings, solve_assignment
from cellsense_live.track.divisions import find_divisions, update_shape_history
from cellsense_live.track.event_rates import EventRates, classify_births
from cellsense_live.track.motion_model import (
    MotionModel,
    compute_crossing_probability,
    compute_motion_costs,
)
from cellsense_live.track.neighbours import NO_INDEX, find_nearest
from cellsense_live.track.point_registration import estimate_spacing, estimate_translation
from cellsense_live.track.track_state import (
    TENTATIVE_ID,
    VELOCITY_RATE,
    ActiveTracks,
    LinkCandidates,
)

NEIGHBOUR_COUNT = 5
MAX_GAP_FRAMES: dict[LinkerName, int] = {"evidence": 4, "munkres": 2}
MAX_OCCLUDED_FRAMES = 30  # in addition to the gap, while another cell covers the position
MAX_MISSING_FRAMES = 30  # a longer time without any frame ends every track
MUNKRES_GATE = 0.8  # in neighbour spacings
MAX_SPACING = 3.0  # in diameters; cells do not move faster in a sparser culture
CENTROID_NOISE = 0.05  # in diameters
CONFIDENCE_COST = 4.0  # per unit of difference between a detection's and a track's confidence
CROSSING_COST = 3.0  # for two cells that exchange sides in one step
CONFIDENCE_RATE = 0.35
CONFIRMATION_CONFIDENCE = 0.55
MIN_REPORTED_CONFIDENCE = 0.4
NEW_TRACK_PENALTY = 0.1


@dataclass(frozen=True)
class Links:
    """The m observations that a frame adds to confirmed tracks."""

    candidate_index: Ints  # (m,) ascending
    track_id: Ints  # (m,)
    parent_id: Ints  # (m,)
    steps: Floats  # (j, 2) uncorrected displacements of the cells also seen in the previous frame


@dataclass
class _TrackIdCounter:
    next_id: int = checkpoint_field("next_id", default=1)


class Linker:
    """Links consecutive frames, in any one unit of length. Time is in frame intervals.

    Every candidate is tracked, but a track is reported only while its mean confidence is high, so
    a faint cell keeps its track and an intermittent false detection gets none. The translation
    common to all cells is removed before matching, so a moving field links like a stationary one.

    Parameters
    ----------
    method
        "evidence" for likelihood ratio costs, "munkres" for squared distances.
    diameter
        The typical cell diameter. Without it, merges and divisions are not modelled.
    interval_s
        The frame interval.
    """

    def __init__(
        self,
        *,
        method: LinkerName = DEFAULT_LINKER,
        diameter: float | None = None,
        interval_s: float = 60.0,
    ) -> None:
        self._method, self._interval_s = method, interval_s
        self._diameter = diameter if method == "evidence" else None
        self._max_spacing = MAX_SPACING * (self._diameter or np.inf)
        self._motion, self._rates = MotionModel(), EventRates()
        no_candidates = LinkCandidates.from_positions(np.zeros((0, 2)))
        self._tracks = ActiveTracks.from_candidates(0, no_candidates)
        self._counter = _TrackIdCounter()

    def link_frame(self, time: float, cells: LinkCandidates, bounds: Floats) -> Links:
        """Link the candidates of the next frame.

        Parameters
        ----------
        time
            The time of the frame, in frame intervals.
        cells
            The candidates; at least one has a confidence of HIGH_CONFIDENCE or more.
        bounds : (2, 2)
            The top left and bottom right corners of the field of view.

        Returns
        -------
        Links
            The candidates that belong to reported tracks.
        """
        is_confident = cells.confidence >= HIGH_CONFIDENCE
        confident_yx = cells.yx.compress(is_confident, axis=0)
        spacing = min(estimate_spacing(confident_yx), self._max_spacing)
        if time - self._tracks.last_time.max(initial=-np.inf) > MAX_MISSING_FRAMES + 1:
            self._motion.update_from_frame(len(confident_yx), spacing, np.nan)
            self._tracks = ActiveTracks.from_candidates(time, cells)
            rows = np.flatnonzero(is_confident)
            self._assign_ids(rows)
            return self._build_links(np.arange(len(cells)), rows, np.zeros((0, 2)))

        # A frame with few of the cells is out of focus or badly lit, and must end no track.
        is_degraded = len(confident_yx) < 0.5 * self._motion.cell_count - 2
        shift, extra_variance = self._register(confident_yx, np.nan if is_degraded else spacing)
        elapsed = time - self._tracks.last_time
        predicted_yx, variance = self._motion.predict_positions(self._tracks, elapsed)
        variance += extra_variance
        if self._method == "munkres":
            matches = self._match_by_distance(cells)
        else:
            matches = self._match_by_likelihood(
                cells, predicted_yx, variance, bounds, update_rates=not is_degraded
            )

        rows = np.flatnonzero(matches != NO_INDEX)
        matched = matches[rows]
        unmatched = np.flatnonzero(np.bincount(matched, minlength=len(cells)) == 0)
        linked_tracks, linked_cells = self._tracks.take(rows), cells.take(matched)
        steps = linked_cells.yx - linked_tracks.yx + shift
        steps = steps.compress(linked_tracks.miss_count == 0, axis=0)
        self._update_linked(linked_tracks, time, linked_cells, predicted_yx.take(rows, axis=0))
        other_tracks = []
        if len(unmatched):
            new_tracks = ActiveTracks.from_candidates(time, cells.take(unmatched))
            new_tracks.confidence -= NEW_TRACK_PENALTY
            other_tracks.append(new_tracks)
        if len(rows) < len(matches):
            missed = self._tracks.take(np.flatnonzero(matches == NO_INDEX))
            other_tracks.append(missed if is_degraded else self._age_missed(missed, confident_yx))
        self._tracks = linked_tracks.concatenate(*other_tracks)
        reported_rows = self._confirm_tracks(len(cells), is_degraded)
        return self._build_links(np.concatenate([matched, unmatched]), reported_rows, steps)

    def to_checkpoint(self) -> Checkpoint:
        """Return a copy of the state."""
        return (
            dump_checkpoint(self._motion)
            | dump_checkpoint(self._rates)
            | dump_checkpoint(self._tracks)
            | dump_checkpoint(self._counter)
        )

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the state with a result of `to_checkpoint`."""
        self._motion = load_checkpoint(MotionModel, checkpoint)
        self._rates = load_checkpoint(EventRates, checkpoint)
        self._tracks = load_checkpoint(ActiveTracks, checkpoint)
        self._counter = load_checkpoint(_TrackIdCounter, checkpoint)

    def _register(self, yx: Floats, spacing: float) -> tuple[Floats, float]:
        """Translate all active tracks by the (2,) shift common to the cells `yx`, and return it.

        Also returns the variance that a poor fit adds, as when a dish was replaced rotated.
        """
        tracks, motion = self._tracks, self._motion
        staleness = tracks.miss_count + 1000 * (tracks.ids == TENTATIVE_ID)
        recent_yx = tracks.yx.compress(staleness == staleness.min(), axis=0)
        typical_spacing = float(np.fmin(spacing, motion.spacing))
        shift, residual = estimate_translation(
            recent_yx, yx, spacing=typical_spacing, typical_residual=motion.registration_residual
        )
        if shift.any():
            tracks.yx = tracks.yx + shift
        if np.isnan(typical_spacing):  # a single cell has no neighbour
            spacing = self._max_spacing if self._diameter else 20 * (residual or 1.0)
        is_poor_fit = residual > 2 * motion.registration_residual and len(yx) > 5
        motion.update_from_frame(len(yx), spacing, residual)
        return shift, residual**2 if is_poor_fit else 0.0

    def _match_by_distance(self, cells: LinkCandidates) -> Ints:
        """Return the (n,) candidate index of each active track, or NO_INDEX."""
        gate = MUNKRES_GATE * self._motion.spacing
        neighbours, squared = find_nearest(cells.yx, self._tracks.yx, NEIGHBOUR_COUNT, gate)
        return solve_assignment(neighbours, squared / gate**2 - 1, len(cells))

    def _match_by_likelihood(
        self,
        cells: LinkCandidates,
        predicted_yx: Floats,
        variance: Floats,
        bounds: Floats,
        *,
        update_rates: bool,
    ) -> Ints:
        """Return the (n,) candidate index of each active track, or NO_INDEX.

        A cost is the negative log likelihood ratio of a link against a missed track plus a new
        cell. Only links of negative cost are made, so the gate follows from the data.
        """
        tracks, motion, rates = self._tracks, self._motion, self._rates
        neighbours, squared = find_nearest(cells.yx, predicted_yx, NEIGHBOUR_COUNT)
        if self._diameter:
            variance = variance + (CENTROID_NOISE * self._diameter) ** 2
            squared[squared > (1.5 * self._diameter) ** 2 + 36 * variance[:, None]] = np.inf
        birth_types = classify_births(
            cells.confidence >= HIGH_CONFIDENCE, neighbours, squared < motion.spacing**2
        )
        p_exit = compute_crossing_probability(predicted_yx, bounds, variance)
        p_entry = compute_crossing_probability(cells.yx, bounds, 1.5 * motion.step_variance)
        birth_density = rates.compute_birth_density(birth_types, p_entry, motion.spacing)
        costs = compute_motion_costs(squared, variance)
        costs += np.log(rates.compute_miss_odds(tracks, p_exit))[:, None]
        costs += np.log(birth_density).take(neighbours)
        if cells.appearance.size:
            row, rank = np.nonzero(costs < 3)
            cell_index = neighbours[row, rank]
            costs[row, rank] += motion.compute_appearance_costs(
                tracks.appearance[row], cells.appearance[cell_index], cells.appearance
            )
            confidence_change = tracks.confidence[row] - cells.confidence[cell_index]
            costs[row, rank] += CONFIDENCE_COST * np.abs(confidence_change)
        matches = solve_assignment(neighbours, costs, len(cells))
        resolve_crossings(matches, neighbours, costs, tracks.yx, cells.yx, CROSSING_COST)
        if update_rates:
            rates.update_detection_counts(tracks, matches != NO_INDEX, p_exit)
            is_new = np.bincount(matches - NO_INDEX, minlength=len(cells) + 1)[1:] == 0
            rates.update_birth_counts(birth_types, is_new, p_entry)
        return matches

    def _update_linked(
        self, tracks: ActiveTracks, time: float, cells: LinkCandidates, predicted_yx: Floats
    ) -> None:
        """Update the motion model, and `tracks` in place, from their matched `cells`."""
        if not len(tracks):
            return
        elapsed = time - tracks.last_time
        steps = (cells.yx - tracks.yx) / np.maximum(elapsed, 1)[:, None]
        dy, dx = (cells.yx - predicted_yx).T
        tracks.relative_variance = self._motion.update_from_links(
            tracks, steps, dy * dy + dx * dx, elapsed
        )
        if cells.appearance.size:
            self._motion.update_appearance_noise(cells.appearance - tracks.appearance)
            update_shape_history(tracks, cells.appearance, elapsed * self._interval_s)
            tracks.appearance += 0.5 * (cells.appearance - tracks.appearance)
        tracks.confidence += CONFIDENCE_RATE * (cells.confidence - tracks.confidence)
        tracks.velocity += VELOCITY_RATE * (steps - tracks.velocity)
        tracks.yx, tracks.last_step = cells.yx, steps
        tracks.observation_count += 1
        tracks.last_time[:], tracks.miss_count[:], tracks.occluded_count[:] = time, 0, 0

    def _age_missed(self, tracks: ActiveTracks, cell_yx: Floats) -> ActiveTracks:
        """Count a miss for each of `tracks`, and return those within their maximum gap."""
        tracks.miss_count += 1
        is_confirmed = tracks.ids != TENTATIVE_ID
        if self._diameter:
            occluder = find_nearest(cell_yx, tracks.yx, 1, 0.8 * self._diameter)[0][:, 0]
            is_occluded = (occluder != NO_INDEX) & is_confirmed & (tracks.observation_count >= 3)
            is_occluded &= tracks.occluded_count < MAX_OCCLUDED_FRAMES
            tracks.occluded_count += is_occluded
            offsets = cell_yx[occluder[is_occluded]] - tracks.yx[is_occluded]
            tracks.yx[is_occluded] += 0.2 * offsets
        max_gap = np.where(is_confirmed, MAX_GAP_FRAMES[self._method], 1)
        return tracks.take(np.flatnonzero(tracks.miss_count - tracks.occluded_count <= max_gap))

    def _confirm_tracks(self, observed_count: int, is_degraded: bool) -> Ints:
        """Assign IDs among the first `observed_count` tracks, and return the rows to report."""
        tracks = self._tracks
        is_tentative = tracks.ids[:observed_count] == TENTATIVE_ID
        threshold = np.where(is_tentative, CONFIRMATION_CONFIDENCE, MIN_REPORTED_CONFIDENCE)
        is_reported = tracks.confidence[:observed_count] >= threshold
        new_rows = np.flatnonzero(is_reported & is_tentative)
        if self._diameter and len(new_rows) and not is_degraded:
            mothers, sisters = find_divisions(
                tracks, new_rows, diameter=self._diameter, interval_s=self._interval_s
            )
            tracks.parent_ids[sisters] = tracks.parent_ids[mothers] = tracks.ids[mothers]
            tracks.first_time[mothers] = tracks.last_time[mothers]
            self._assign_ids(mothers)
        self._assign_ids(new_rows)
        return np.flatnonzero(is_reported)

    def _assign_ids(self, rows: Ints) -> None:
        self._tracks.ids[rows] = self._counter.next_id + np.arange(len(rows))
        self._counter.next_id += len(rows)

    def _build_links(self, candidate_of_row: Ints, rows: Ints, steps: Floats) -> Links:
        """Return the observations of the active tracks `rows`, in candidate order."""
        row_of_candidate = np.full(len(candidate_of_row), NO_INDEX)
        row_of_candidate[candidate_of_row[rows]] = rows
        candidate_index = np.flatnonzero(row_of_candidate != NO_INDEX)
        rows = row_of_candidate[candidate_index]
        return Links(candidate_index, self._tracks.ids[rows], self._tracks.parent_ids[rows], steps)
