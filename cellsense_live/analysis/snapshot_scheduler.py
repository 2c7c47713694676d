"""Decides which snapshot is due, gathers its inputs, and commits it with its alerts."""

from collections.abc import Callable

from cellsense_live.analysis.findings import update_derived_alerts
from cellsense_live.analysis.session import AnalysisSession
from cellsense_live.analysis.snapshot_records import PlateSnapshot
from cellsense_live.analysis.snapshot_stages import SnapshotInput
from cellsense_live.learn.model import load_model
from cellsense_live.runs.controls import ControlRuns, open_control_runs
from cellsense_live.runs.status import compute_input_fingerprint, get_due_snapshot


class SnapshotScheduler:
    """Runs `compute_snapshot` for each snapshot that is missing or out of date."""

    def __init__(
        self, session: AnalysisSession, compute_snapshot: Callable[[SnapshotInput], PlateSnapshot]
    ) -> None:
        self._session = session
        self._compute_snapshot = compute_snapshot
        model_path = session.run.model_path
        self._model = load_model(model_path) if model_path else None
        self._cached_controls: dict[str, ControlRuns] = {}

    def process_next(self, *, at_rest: bool) -> bool:
        """Make the next due snapshot; return False if all are current.

        `at_rest` means that no frame is pending or expected.
        """
        snapshot_input = self._gather_input(at_rest=at_rest)
        if snapshot_input is None:
            return False
        self._commit_snapshot(snapshot_input, self._compute_snapshot(snapshot_input))
        last_frame = max(self._session.run.results.read_last_frames().values())
        self._session.progress("Clusters and predictions", snapshot_input.frame + 1, last_frame + 1)
        return True

    def _gather_input(self, *, at_rest: bool) -> SnapshotInput | None:
        run, annotations = self._session.run, self._session.run.read_annotations()
        # Computed before the inputs are read, so that a concurrent change causes another pass.
        fingerprint = compute_input_fingerprint(run, annotations)
        # Appearance features accumulate frame by frame, which rules out skipping ahead.
        uses_appearance = bool(self._model and self._model.appearance_recipe)
        due = get_due_snapshot(
            run, fingerprint, at_rest=at_rest, may_skip_ahead=not uses_appearance
        )
        if due is None:
            return None
        if fingerprint not in self._cached_controls:
            self._cached_controls = {fingerprint: open_control_runs(run)}
        latest_metrics = run.results.read_latest_frame_metrics(due.frame).values()
        return SnapshotInput(
            session=self._session,
            frame=due.frame,
            time_s=max((metrics.time_s for metrics in latest_metrics), default=0),
            kept=due.kept,
            fingerprint=fingerprint,
            annotations=annotations,
            model=self._model,
            controls=self._cached_controls[fingerprint],
            previous=run.results.read_kept_snapshot_before(due.frame),
        )

    def _commit_snapshot(self, snapshot_input: SnapshotInput, plate: PlateSnapshot) -> None:
        results = self._session.run.results
        kept_frames = [key.frame for key in results.read_snapshot_keys() if key.kept]
        changes = update_derived_alerts(
            results.read_alerts(),
            plate.snapshot,
            previous_comparison=snapshot_input.previous_comparison,
            control_problems=snapshot_input.controls.problems,
            is_latest=snapshot_input.frame >= max(kept_frames, default=0),
        )
        self._session.writer.add_snapshot(plate.snapshot, plate.positions, changes.entries)
        self._session.send_alerts(changes.notifications)
