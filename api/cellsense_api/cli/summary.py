"""Console summaries of a run and of an evaluation."""

from collections import Counter
from pathlib import Path

from cellsense_api.cli.console import format_duration, print_message, print_table, print_warning
from cellsense_live.core.comparison import Comparison, Effect
from cellsense_live.core.effect_text import excludes_zero, format_effect, list_caveats
from cellsense_live.core.evaluation import AccuracyScore, Evaluation
from cellsense_live.core.measures import MEASURES
from cellsense_live.core.predictions import GroupPrediction
from cellsense_live.core.response_text import summarise_response
from cellsense_live.runs.alerts import select_current_alerts
from cellsense_live.runs.coverage import WITHHELD_REASON
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.validations import describe_validations
from cellsense_live.store.journal import STORED

_MAX_TABLE_ROWS = 12


def print_run_summary(run_directory: Path) -> None:
    """Print the frame counts, positions, effects and alerts of the run in `run_directory`."""
    reader = RunReader(run_directory)
    results = reader.results
    _print_frame_counts(reader)
    _print_positions(reader)
    for line in describe_validations(reader):
        print_message(line)
    if snapshot := results.read_snapshot():
        print_comparison(snapshot.comparison)
    alerts = [
        a for a in select_current_alerts(results.read_alerts()) if a.kind != "differs_from_control"
    ]
    for message, alert_count in Counter(alert.message for alert in alerts).items():
        print_warning(f"Alert, raised {alert_count} time(s): {message}")
    if locations := [alert.location for alert in alerts if alert.kind == "unexplained_texture"]:
        print_warning(f"Images with cells that were not detected: {'; '.join(locations)}.")
    print_message(f"The run is in {run_directory}. Next: cellsense export, report or serve.")


def print_comparison(comparison: Comparison) -> None:
    """Print every finding first, and then other effects as far as `_MAX_TABLE_ROWS` allows."""
    ranked = sorted(
        comparison.effects, key=lambda e: (not e.differs, not e.confounders, not excludes_zero(e))
    )
    row_count = max(_MAX_TABLE_ROWS, sum(bool(e.differs or e.confounders) for e in ranked))
    for sentence in summarise_response(comparison):
        print_message(sentence)
    if ranked:
        header = ["condition", "measure", "difference", "95% interval", "p", "outcome"]
        print_message(f"Against {comparison.control}:")
        print_table(header, map(_format_effect_row, ranked[:row_count]))
        if (omitted_count := len(ranked) - row_count) > 0:
            print_message(f"... and {omitted_count} more effects, none of them a finding.")
        replicates = dict.fromkeys(
            format_effect(e).replicates
            + f", {e.degrees_of_freedom} df" * bool(e.degrees_of_freedom)
            for e in ranked
            if e.interval or not any(other.interval for other in ranked)
        )
        print_message(f"Replicates: {'; '.join(replicates)}.")
    reasons = dict.fromkeys(effect.reason for effect in ranked if effect.reason)
    for sentence in [*reasons, *list_caveats(comparison)]:
        print_message(sentence)


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the accuracies, confusion matrix, top features and notes of `evaluation`."""
    print_message(
        f"Method {evaluation.method}: {len(evaluation.classes)} classes, {evaluation.wells} wells, "
        f"{evaluation.experiments} experiment(s)."
    )
    scores = {"tracks": evaluation.track, "clusters": evaluation.cluster, "wells": evaluation.well}
    if paper := evaluation.paper:
        scheme = f"the papers' {paper.scheme} scheme (optimistic)"
        scores |= {f"tracks, {scheme}": paper.track, f"clusters, {scheme}": paper.cluster}
    if rows := [(level, *_format_score(score)) for level, score in scores.items() if score]:
        print_table(["held out", "balanced accuracy", "95% interval", "count", "calibration"], rows)
    if evaluation.well:
        confusion_rows = zip(evaluation.classes, evaluation.well.confusion, strict=True)
        print_table(
            ["wells: true \\ predicted", *evaluation.classes],
            [(label, *counts) for label, counts in confusion_rows],
        )
    if len(evaluation.over_time) > 1:
        print_table(
            ["elapsed", "tracks", "wells"],
            [
                (format_duration(point.elapsed_s), *map(_format_percent, (point.track, point.well)))
                for point in evaluation.over_time
            ],
        )
    if evaluation.features:
        feature_names = ", ".join(importance.feature for importance in evaluation.features[:6])
        print_message(f"Most important features: {feature_names}.")
    for note in evaluation.notes:
        print_message(note)
    print_message(evaluation.validation.summary)


def _print_frame_counts(reader: RunReader) -> None:
    status_counts = reader.journal.count_statuses()
    subject = f"{status_counts.pop(STORED, 0)} frames" if status_counts else "Tracks"
    qualifier = " of simulated cells" if reader.manifest.simulated else ""
    gaps = "".join(f", {count} {status}" for status, count in status_counts.items())
    print_message(f"{subject}{qualifier} at {len(reader.position_names)} position(s){gaps}.")


def _print_positions(reader: RunReader) -> None:
    if reader.manifest.analysis.cell_diameter_um:
        diameter_source = "given"
    else:
        diameter_source = "assumed" if reader.manifest.origin == "tracks" else "estimated"
    has_model = reader.model_path is not None
    header = ["position", f"cell diameter ({diameter_source})", "tracks", "clusters"]
    rows = []
    for position_index, name in enumerate(reader.position_names[:_MAX_TABLE_ROWS]):
        if snapshot := reader.results.read_position_snapshot(position_index):
            diameter_um = reader.results.read_cell_diameter_um(position_index)
            diameter = diameter_um and f"{diameter_um:.3g} µm"
            row: list[object] = [name, diameter, len(snapshot.tracks)]
            row.append(len(snapshot.summary.clusters))
            if snapshot.summary.verdict.reason == WITHHELD_REASON:
                row[2:] = ["withheld"] * 2
            if has_model:
                row.append(_format_prediction(snapshot.summary.verdict))
            rows.append(row)
    print_table([*header, "prediction"] if has_model else header, rows)
    if (omitted_count := len(reader.position_names) - _MAX_TABLE_ROWS) > 0:
        print_message(f"... and {omitted_count} more positions.")


def _format_effect_row(effect: Effect) -> tuple[str, ...]:
    text = format_effect(effect)
    label = MEASURES[effect.measure].label.lower()
    return effect.condition, label, text.effect, text.interval, text.p_value, text.outcome


def _format_prediction(prediction: GroupPrediction) -> str | None:
    if prediction.label is None or prediction.probabilities is None:
        return prediction.reason
    return f"{prediction.label} ({prediction.probabilities[prediction.label]:.0%})"


def _format_score(score: AccuracyScore) -> tuple[object, ...]:
    accuracy = _format_percent(score.balanced_accuracy)
    interval = " to ".join(map(_format_percent, score.interval))
    return accuracy, interval, score.count, f"{score.calibration_error:.2f}"


def _format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.0%}"
