"""The resources that one analysis of a run holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cellsense_live.analysis.cell_stages.registry import CELL_STAGES
from cellsense_live.analysis.posted_findings import find_corrections, record_posted_findings
from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.alerts import Alert
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.runs.detector_weights import get_required_weights
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.status import is_analysed, is_tracked
from cellsense_live.runs.tracking_settings import TrackingSettings
from cellsense_live.store.results_writer import ResultsWriter
from cellsense_live.webhook import Webhook


@dataclass(frozen=True)
class AnalysisSession:
    """A run that is open for analysis."""

    run: RunReader
    writer: ResultsWriter
    workers: WorkerPool
    progress: ProgressCallback
    webhook: Webhook

    def send_alerts(self, alerts: Sequence[Alert]) -> None:
        """Post stored `alerts` to the run's webhook, if it has one."""
        for alert in alerts:
            self.webhook.send(alert)
        if self.webhook.is_enabled:
            record_posted_findings(self.run.directory, alerts)

    def raise_alert(self, alert: Alert) -> None:
        """Store `alert` in a transaction of its own, and post it."""
        self.writer.add_alert(alert)
        self.webhook.send(alert)


def open_results_writer(run: RunReader) -> ResultsWriter:
    """Lock a run's results. Drop them if settings, cell stages or detector weights differ."""
    settings = TrackingSettings(run.manifest.analysis, [stage.name for stage in CELL_STAGES])
    weights, version = get_required_weights(run.manifest), run.results.read_version()
    # Unfinished format 1 results that need no weights continue from their checkpoints, and so
    # keep their record, which lists no cell stages.
    is_finished = run.journal.read_state().state == "completed" and is_tracked(run)
    if version.id and weights is None and not is_finished:
        stored = TrackingSettings.from_json(version.settings)
        if stored == TrackingSettings(run.manifest.analysis, cell_stages=None):
            return ResultsWriter(run.directory, version.settings)
    return ResultsWriter(run.directory, settings.to_json(), weights)


@contextmanager
def open_session(
    run_directory: Path, workers: WorkerPool, progress: ProgressCallback
) -> Iterator[AnalysisSession]:
    """Open a run for analysis.

    Alerts go to its webhook only if the run is being recorded. Afterwards, the webhook gets only
    corrections of the findings that it has received, once the analysis is complete.
    """
    run = RunReader(run_directory)
    webhook_url = run.manifest.webhook if run.journal.read_state().active else None
    with (
        open_results_writer(run) as writer,
        run.results.keep_open(),
        Webhook(webhook_url, run_name=run.directory.name) as webhook,
    ):
        yield AnalysisSession(run, writer, workers, progress, webhook)
        if run.manifest.webhook and (corrections := find_corrections(run)) and is_analysed(run):
            with Webhook(run.manifest.webhook, run_name=run.directory.name) as late_webhook:
                AnalysisSession(run, writer, workers, progress, late_webhook).send_alerts(
                    corrections
                )
