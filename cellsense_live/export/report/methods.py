"""The report's methods paragraph, generated from the settings that were used."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version

import yaml

from cellsense_live.comparison.proliferation import summarise_proliferation
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.study import Recording
from cellsense_live.events.death_log import CONFIRMATION_S
from cellsense_live.export.report.plot_data import PlotData
from cellsense_live.runs.coverage import find_withheld_positions
from cellsense_live.runs.detector_weights import get_required_weights
from cellsense_live.runs.fields import find_excluded_tracks
from cellsense_live.runs.run import Run
from cellsense_live.store.journal import STORED

_DETECTOR_DESCRIPTIONS = {
    "network": "Cells were detected by the program's convolutional network",
    "hough": "Cells were detected by a circular Hough transform",
    "masks": "Cells were taken from the supplied label masks",
}
_LINKER_DESCRIPTIONS = {
    "evidence": "linked frame by frame, with gap closing and divisions",
    "munkres": "linked frame by frame by Munkres assignment",
}
_DEATH_DESCRIPTION = (
    " A cell was scored as dead, without a dye, if it rounded or shrank and then either detached "
    f"or kept a constant image for {CONFIRMATION_S / 60:g} min, and did not later divide, spread "
    "or migrate. Dead cells were left out of motion, growth and area. The death rate is the "
    "number of deaths over the time at risk, with cells that left the view censored."
)


def format_count(number: int, noun: str) -> str:
    """Format a count with its noun: "1 well", "1,200 tracks"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_run_methods(
    run: Run, plot_data: PlotData | None, evaluation: Evaluation | None
) -> str:
    """Generate the methods paragraph of a run's report.

    Parameters
    ----------
    run : Run
        The run to describe.
    plot_data : PlotData or None
        Its tracks and wells; None if all are excluded.
    evaluation : Evaluation or None
        The evaluation of its model, if it has one.

    Returns
    -------
    str
        Plain text.
    """
    manifest, annotations = run.manifest, run.reader.read_annotations()
    software = f"CellSense Live {manifest.software.get('cellsense-live', '')}".strip()
    hours = (
        max(
            (metrics.time_s for metrics in run.reader.results.read_latest_frame_metrics().values()),
            default=0,
        )
        / 3600
    )
    sampling = f"every {manifest.interval_s:g} s for {hours:.3g} h"
    positions = format_count(len(run.reader.position_names), "position")
    sentences = ["All cells were simulated."] * manifest.simulated
    if manifest.origin == "tracks":
        sentences.append(
            f"Tracks from {positions}, sampled {sampling}, "
            f"were imported and analysed with {software}. "
            f"The cell diameter was taken as {_format_diameters(run)} µm."
        )
    else:
        diameter_source = (
            "given" if manifest.analysis.cell_diameter_um else "estimated at the start"
        )
        sentences += [
            f"Images of {positions} were taken {sampling}, "
            f"at {manifest.pixel_size_um:g} µm a pixel, "
            f"and analysed with {software}.",
            _describe_acquisition(run),
            f"{_DETECTOR_DESCRIPTIONS[manifest.analysis.detector]}, "
            f"with a cell diameter of {_format_diameters(run)} µm ({diameter_source}), "
            f"and {_LINKER_DESCRIPTIONS[manifest.analysis.linker]}. "
            "Stage drift was measured from the images and subtracted.",
        ]
        if get_required_weights(manifest):
            weights = f"SHA-256 {run.detector_weights}" if run.detector_weights else "not recorded"
            sentences.append(f"Detector weights: {weights}.")
        if withheld_positions := find_withheld_positions(run.reader):
            sentences.append(
                f"We left out {format_count(len(withheld_positions), 'position')} where the "
                "detections did not explain the cell-like texture of the images."
            )
    if manifest.analysis.assay == "scratch":
        sentences.append(
            "The wound was segmented as the region of low texture. Its width is its area over "
            "the length of the scratch, and its closure rate a linear fit up to 90% closure."
        )
    if annotations.dosed_at_s:
        sentences.append(
            f"Treatment was added at {annotations.dosed_at_s / 60:.4g} min, "
            "and measures start there."
        )
    excluded_track_count = sum(
        len(find_excluded_tracks(run.reader, index, annotations))
        for index in range(len(run.reader.position_names))
    )
    if excluded_track_count or annotations.excluded_positions:
        excluded_counts = (
            format_count(len(annotations.excluded_positions), "position"),
            format_count(excluded_track_count, "single track"),
        )
        sentences.append("We excluded {} and {}.".format(*excluded_counts))
    sentences += [
        _describe_measures(plot_data),
        _describe_comparison(run.comparison),
        _describe_growth(run.comparison),
        _describe_validation(evaluation),
    ]
    return " ".join(filter(None, sentences))


def describe_study_methods(
    recordings: Sequence[Recording],
    plot_data: PlotData | None,
    comparison: Comparison,
    evaluation: Evaluation | None,
) -> str:
    """Generate the methods paragraph of a study's report.

    Parameters
    ----------
    recordings : Sequence[Recording]
        The study's positions.
    plot_data : PlotData or None
        Their tracks and wells.
    comparison : Comparison
        The comparison with the control.
    evaluation : Evaluation or None
        The classifier's evaluation, if one was possible.

    Returns
    -------
    str
        Plain text.
    """
    simulated_count = sum(recording.simulated for recording in recordings)
    experiment_count = len({recording.experiment for recording in recordings})
    sentences = [
        f"The cells of {format_count(simulated_count, 'position')} were simulated."
        if simulated_count
        else "",
        f"Tracks from {format_count(len(recordings), 'position')} "
        f"of {format_count(experiment_count, 'experiment')}, "
        f"sampled every {_format_range(recording.interval_s for recording in recordings)} s, "
        f"were analysed with CellSense Live {version('cellsense-live')}, for a cell diameter of "
        f"{_format_range(recording.cell_diameter_um for recording in recordings)} µm.",
        "Measures are from the time of dosing on." if plot_data and plot_data.is_dosed else "",
        _describe_measures(plot_data),
        _describe_comparison(comparison),
        _describe_growth(comparison),
        _describe_validation(evaluation),
    ]
    return " ".join(filter(None, sentences))


def _format_range(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in (ordered[0], ordered[-1])))


def _format_diameters(run: Run) -> str:
    return _format_range(
        round(run.reader.get_cell_diameter_um(index), 1)
        for index in range(len(run.reader.position_names))
    )


def _describe_acquisition(run: Run) -> str:
    rows = run.reader.journal.read_rows()
    stored_rows = [row for row in rows if row.status == STORED]
    sentences = []
    plan = run.reader.directory / "plan.yaml"
    if plan.is_file() and (exposure_ms := yaml.safe_load(plan.read_bytes()).get("exposure_ms")):
        sentences.append(f"The exposure was {exposure_ms:g} ms.")
    if light_s := sum(row.light_s for row in rows):
        sentences.append(f"The light was on for {light_s / len(rows):.2g} s a frame on average.")
    if gap_count := len(rows) - len(stored_rows):
        sentences.append(
            f"Of {format_count(len(rows), 'frame')}, {gap_count:,} had to be left as gaps."
        )
    return " ".join(sentences)


def _describe_measures(plot_data: PlotData | None) -> str:
    if plot_data is None or plot_data.tracks.empty:
        return ""
    return (
        "Speed and persistence (the mean cosine of the turn between steps) are those of a "
        "persistent random walk fitted to the growth of the mean squared displacement, which is "
        "free of localisation noise and stage jitter. "
        "Positions in missed frames were not filled in. The well is the unit "
        f"of replication ({format_count(len(plot_data.tracks), 'track')} in "
        f"{format_count(len(plot_data.wells), 'well')}), and tracks are weighted by their length."
    ) + _DEATH_DESCRIPTION * (len(plot_data.survival) > 0)


def _describe_comparison(comparison: Comparison | None) -> str:
    if not comparison or not comparison.effects:
        return ""
    baseline_clause = (
        ", as changes from each well's own time before dosing" * comparison.from_baseline
    )
    has_ec50 = any(curve.ec50 for curve in comparison.dose_responses)
    if all(effect.differs is None for effect in comparison.effects):
        return (
            f"Conditions were compared with {comparison.control}{baseline_clause}; "
            "no test was possible."
        )
    units = dict.fromkeys(effect.replicate_unit or "well" for effect in comparison.effects)
    final_clause = (
        " P-values and intervals are Šidák-adjusted over conditions." * comparison.is_final
    )
    return (
        f"Conditions were compared with {comparison.control} by t-tests in a linear model of "
        f"{' or '.join(units)} means{baseline_clause}, blocked by experiment, with effects in per "
        "cent tested on a logarithmic scale and replicates of unequal precision weighted by their "
        "inverse variance. A 5% chance of any false finding was shared among the "
        f"conditions, measures and fixed times of testing.{final_clause}"
    ) + " EC50s are from least-squares Hill curves, with 95% profile intervals." * has_ec50


def _describe_growth(comparison: Comparison | None) -> str:
    proliferation = summarise_proliferation(comparison)
    if not proliferation.conditions:
        return ""
    gr_sentence = "GR values, GR50 and GRmax are as in Hafner et al. (2016)."
    return (
        "Doubling times are from the slope of the log cell count, with t-intervals over wells. "
        + (proliferation.reason or gr_sentence)
    )


def _describe_validation(evaluation: Evaluation | None) -> str:
    if evaluation is None:
        return ""
    well_prefix = "simulated " * evaluation.simulated
    text = (
        f"The classifier (method {evaluation.method}) learned {', '.join(evaluation.classes)} from "
        f"{format_count(evaluation.wells, well_prefix + 'well')} of "
        f"{format_count(evaluation.experiments, 'experiment')}."
    )
    if evaluation.held_out:
        text += f" Its balanced accuracy was measured with whole {evaluation.held_out}s held out"
        permutations = format_count(evaluation.permutations, "permutation")
        permutation_clause = f", and tested against {permutations} of the labels"
        text += f"{permutation_clause if evaluation.p_value is not None else ''}."
    return f"{text} {evaluation.validation.summary}"
