"""The fingerprint of a run's inputs, and whether its results match it.

Installing other detector weights does not by itself make results incomplete: they stay as they
are until analysis next runs for another reason. See `detector_weights.has_current_weights`.
"""

import hashlib

from cellsense_live.core.fingerprint import compute_fingerprint
from cellsense_live.runs.controls import open_control_runs
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.snapshot_schedule import DueSnapshot, select_next_snapshot
from cellsense_live.runs.tracking_settings import TrackingSettings
from cellsense_live.store.annotations import Annotations


def compute_input_fingerprint(run: RunReader, annotations: Annotations) -> str:
    """Hash all inputs of a run's snapshots, except for the number of its frames.

    Parameters
    ----------
    run
        Supplies the identity of the frames, the calibration, the settings, the detector weights
        behind the tracks, the model and the content of the control runs.
    annotations
        The annotations that the snapshots apply.

    Returns
    -------
    str
        A snapshot is current only while its own fingerprint equals this one.
    """
    manifest, version = run.manifest, run.results.read_version()
    model_path = run.model_path
    model_bytes = model_path.read_bytes() if model_path else b""
    is_format_1 = version.id and TrackingSettings.from_json(version.settings).cell_stages is None
    # Format 1 did not record the content of control runs, so such results can never match.
    if is_format_1 and not manifest.controls:
        return _compute_format_1_fingerprint(run, annotations, model_bytes)
    return compute_fingerprint(
        run_id=manifest.id,
        calibration=(manifest.pixel_size_um, manifest.interval_s, manifest.simulated),
        settings=manifest.analysis,
        detector_weights=version.detector_weights,
        positions=annotations.positions,
        dosed_at_s=annotations.dosed_at_s,
        annotations=annotations.log,
        model=hashlib.sha256(model_bytes).hexdigest(),
        controls=open_control_runs(run).compute_fingerprint(),
    )


def get_due_snapshot(
    run: RunReader, input_fingerprint: str, *, at_rest: bool, may_skip_ahead: bool = True
) -> DueSnapshot | None:
    """Return the snapshot to make next, or None if all match `input_fingerprint`.

    `at_rest` means that no frame is pending or expected. For `may_skip_ahead`, see
    `select_next_snapshot`.
    """
    last_frames = run.results.read_last_frames()
    if not last_frames:
        return None
    complete_frame = newest_frame = max(last_frames.values())
    # Videos may differ in length, but a microscope records a row for every position in each slot.
    if run.manifest.origin == "microscope" or not at_rest:
        complete_frame = min(last_frames.get(index, -1) for index in range(len(run.position_names)))
    return select_next_snapshot(
        run.results.read_snapshot_keys(),
        input_fingerprint,
        complete_frame=complete_frame,
        final_frame=newest_frame if at_rest else None,
        may_skip_ahead=may_skip_ahead,
    )


def is_tracked(run: RunReader) -> bool:
    """Return True if every frame of the run is tracked, with the settings of its manifest."""
    last_frames, version = run.results.read_last_frames(), run.results.read_version()
    if not version.id:
        return False
    if TrackingSettings.from_json(version.settings).analysis != run.manifest.analysis:
        return False
    if run.manifest.origin != "microscope" and (
        len(last_frames) < len(run.position_names) or run.journal.read_state().state != "completed"
    ):
        return False
    latest_rows = run.journal.read_latest_rows()
    return all(last_frames.get(position) == row.frame for position, row in latest_rows.items())


def is_analysed(run: RunReader) -> bool:
    """Return True if the run is tracked and all its snapshots match the current inputs."""
    if not is_tracked(run):
        return False
    input_fingerprint = compute_input_fingerprint(run, run.read_annotations())
    return get_due_snapshot(run, input_fingerprint, at_rest=True) is None


def _compute_format_1_fingerprint(
    run: RunReader, annotations: Annotations, model_bytes: bytes
) -> str:
    position_fields = {"name", "well", "condition", "control", "compound", "dose", "dose_unit"}
    layout = run.manifest.model_dump_json(
        include={"positions": {"__all__": position_fields}, "dosed_at_s": True, "controls": True}
    )
    digest = hashlib.sha256(layout.encode() + model_bytes).hexdigest()
    return f"{annotations.revision}-{digest[:16]}"
