"""The tables that the report's figures use. Positions are loaded one at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Floats
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.field_of_view import FieldOfView, is_trackable
from cellsense_live.core.measures import Measure
from cellsense_live.motility.denoised_motion import DenoisedMotion
from cellsense_live.motility.invariant_features import tabulate_track_features
from cellsense_live.motility.shared_jitter import remove_shared_jitter
from cellsense_live.motility.summary import build_msd_table, summarise_tracks
from cellsense_live.runs.viability import tabulate_survival
from cellsense_live.track.walk_model import estimate_running_speed_um_min

MIN_OBSERVATION_COUNT = 5
"""A shorter track contributes to its well's mean, but is not plotted."""

_MAX_PATHS_PER_POSITION = 40
_MAX_LAG_FRAMES = 100


@dataclass(frozen=True)
class PlotData:
    """Tidy tables whose column `well_index` is a row label of `wells`.

    All except `time_course` start at dosing.

    Attributes
    ----------
    wells : DataFrame
        `experiment`, `well`, `condition`, `control`, `compound`, `dose` and `positions` (a count).
    tracks : DataFrame
        Each track's summary and `auto` features, and its net `dy_um` and `dx_um`.
    measures : DataFrame
        For each position and `measure`, the `value` and `weight` that the comparison uses.
    msd : DataFrame
        For each position and `lag_s`, the `total` noise-free MSD in µm² and its `tracks` count.
    time_course : DataFrame
        For each position and frame: `hours`, the live `count`, the running `speed_um_min` and the
        mean `area_um2`.
    paths : list of (int, ndarray of shape (n, 3))
        A well index, and (time_s, y_um, x_um) relative to the track's first observation.
    well_indices : list of int
        The well of each position.
    survival : DataFrame
        For each position and frame: `hours`, and the counts `at_risk` and `deaths`.
    is_dosed : bool
        Whether any position has a dosing time.
    has_motion : bool
        False if every position's frame interval is too long to track cells.
    """

    wells: pd.DataFrame
    tracks: pd.DataFrame
    measures: pd.DataFrame
    msd: pd.DataFrame
    time_course: pd.DataFrame
    paths: list[tuple[int, Floats]]
    well_indices: list[int]
    survival: pd.DataFrame
    is_dosed: bool
    has_motion: bool

    @property
    def conditions(self) -> list[str]:
        """Condition names: the control first, then by compound with ascending doses."""
        wells = self.wells.assign(series=pd.factorize(self.wells["compound"].fillna(""))[0])
        wells = wells.sort_values(["control", "series", "dose"], ascending=[False, True, True])
        return list(dict.fromkeys(wells["condition"]))

    @property
    def time_axis_label(self) -> str:
        return "Time after dosing (h)" if self.is_dosed else "Time (h)"

    def select_long_tracks(self) -> pd.DataFrame:
        """Return the tracks that are long enough to plot, with experiment and condition."""
        long_tracks = self.tracks[self.tracks["sightings"] >= MIN_OBSERVATION_COUNT]
        return long_tracks.join(self.wells[["experiment", "condition"]], on="well_index")

    def compute_well_means(self, measure: Measure) -> "pd.Series[float]":
        """Pool a motion measure over the positions of each well, as the comparison does.

        Returns
        -------
        Series of float
            Indexed like `wells`; NaN for a well without a value.
        """
        rows = self.measures[self.measures["measure"] == measure]
        sums = (rows["value"] * rows["weight"]).groupby(rows["well_index"]).sum()
        weights = rows.groupby("well_index")["weight"].sum()
        return (sums / weights).reindex(self.wells.index).astype(float)


def collect_plot_data(
    fields: Iterable[tuple[str, FieldOfView]], comparison: Comparison | None
) -> PlotData | None:
    """Compute the tables for the figures.

    Parameters
    ----------
    fields : Iterable[tuple[str, FieldOfView]]
        (experiment name, position data) pairs, consumed one at a time.
    comparison : Comparison or None
        If given, wells take their conditions and values from it; those it omits are skipped.

    Returns
    -------
    PlotData or None
        None if `fields` is empty.
    """
    compared_wells = comparison.wells if comparison else []
    compared = {(w.experiment, w.well, w.control, w.dose): w for w in compared_wells}
    well_indices: dict[tuple[object, ...], int] = {}
    wells, tracks, msd_curves, time_courses, paths = [], [], [], [], []
    measures, survival_curves, is_dosed, has_motion = [], [], False, False
    for position_index, (experiment, field) in enumerate(fields):
        position = field.position
        key = experiment, position.well_name, position.control, position.dose
        if key in compared and compared[key].omission:
            continue
        well_index = well_indices.setdefault(key, len(well_indices))
        well = compared.get(key)
        condition = well.condition if well else position.condition or position.well_name
        labels = {"experiment": experiment, "well": position.well_name, "condition": condition}
        wells.append(position.model_dump() | labels | {"well_index": well_index})
        is_dosed |= bool(field.dosed_at_s)
        time_courses.append(
            _compute_time_course(field).assign(well_index=well_index, position=position_index)
        )
        survival = tabulate_survival(field).assign(well_index=well_index)
        # Rounding to slots aligns the positions of a well, which are visited in turn.
        slots = ((survival["time_s"] - (field.dosed_at_s or 0)) / field.interval_s).round()
        survival_curves.append(survival.assign(hours=slots * field.interval_s / 3600))
        field = field.select_response_window()
        tracks.append(_compute_track_features(field).assign(well_index=well_index))
        motion = DenoisedMotion.from_field(field)
        if well:  # the comparison may have cut or subsampled the well
            measures += [(well_index, name, value, 1.0) for name, value in well.response.items()]
        else:
            estimates = motion.estimate_measures().items()
            measures += [(well_index, name, item.value, item.weight) for name, item in estimates]
        has_motion |= is_trackable(field.interval_s)
        msd_curves.append(_compute_msd_sums(motion).assign(well_index=well_index))
        paths += [(well_index, path) for path in _sample_paths(field)]
    if not wells:
        return None
    positions = pd.DataFrame(wells).astype({"dose": float})
    by_well = positions.groupby("well_index")
    return PlotData(
        by_well.first().assign(positions=by_well.size()),
        pd.concat(tracks, ignore_index=True),
        pd.DataFrame(measures, columns=["well_index", "measure", "value", "weight"]),
        pd.concat(msd_curves, ignore_index=True),
        pd.concat(time_courses, ignore_index=True),
        paths,
        positions["well_index"].tolist(),
        pd.concat(survival_curves, ignore_index=True),
        is_dosed,
        has_motion,
    )


def _compute_track_features(field: FieldOfView) -> pd.DataFrame:
    tracks = field.tracks
    table = summarise_tracks(
        tracks, interval_s=field.interval_s, cell_diameter_um=field.cell_diameter_um
    )
    net_um = tracks.yx_um[tracks.starts[1:] - 1] - tracks.yx_um[tracks.starts[:-1]]
    return table.assign(dy_um=net_um[:, 0], dx_um=net_um[:, 1], **tabulate_track_features(field))


def _compute_msd_sums(motion: DenoisedMotion) -> pd.DataFrame:
    """Sum the MSD over tracks, for lags up to a third of the duration; longer ones are noisy."""
    frame_span = int(np.ptp(motion.tracks.frame)) if len(motion.tracks) else 0
    max_lag = int(np.clip(frame_span // 3, 2, _MAX_LAG_FRAMES))
    by_track = build_msd_table(motion.tracks, interval_s=motion.interval_s, max_lag=max_lag)
    values = by_track.to_numpy() - motion.noise_um2
    counts = np.isfinite(values).sum(axis=1)
    return pd.DataFrame({"lag_s": by_track.index, "total": np.nansum(values, 1), "tracks": counts})


def _compute_time_course(field: FieldOfView) -> pd.DataFrame:
    tracks, frame = field.tracks, field.tracks.frame
    counts = np.bincount(frame)
    time_s = np.bincount(frame, tracks.time_s) / np.maximum(counts, 1)
    frame_table = pd.DataFrame({"time_s": time_s, "count": counts})[counts > 0].assign(
        speed_um_min=estimate_running_speed_um_min(remove_shared_jitter(tracks), field.interval_s)
    )
    if not is_trackable(field.interval_s):
        frame_table["speed_um_min"] = np.nan
    frame_table["area_um2"] = np.nan
    if tracks.area_um2 is not None:
        frame_table["area_um2"] = (
            np.bincount(frame, tracks.area_um2)[counts > 0] / counts[counts > 0]
        )
    return frame_table.assign(hours=(frame_table["time_s"] - (field.dosed_at_s or 0)) / 3600)


def _sample_paths(field: FieldOfView) -> list[Floats]:
    tracks = field.tracks
    long_tracks = np.flatnonzero(tracks.lengths >= MIN_OBSERVATION_COUNT)
    paths = []
    for track_index in np.random.default_rng(0).permutation(long_tracks)[:_MAX_PATHS_PER_POSITION]:
        rows = slice(tracks.starts[track_index], tracks.starts[track_index + 1])
        path = np.column_stack([tracks.time_s[rows], tracks.yx_um[rows]])
        paths.append((path - path[0])[:: len(path) // 200 + 1])
    return paths
