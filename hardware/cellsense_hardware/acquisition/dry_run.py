"""A dry run: one real time point, with a picture of each position and its detections."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from cellsense_hardware.acquisition.position_capture import PositionCapturer
from cellsense_hardware.clock import RealClock, get_monotonic_s
from cellsense_hardware.devices.microscope import SHUTTER_STUCK_MESSAGE, Microscope
from cellsense_hardware.plan.resolved_plan import ResolvedPlan
from cellsense_live.analysis.frame_alerts import MAX_SATURATED_SHARE
from cellsense_live.core.alerts import AlertKind
from cellsense_live.core.arrays import Image
from cellsense_live.core.detections import MAX_UNEXPLAINED_FRACTION, Detections
from cellsense_live.detect.methods import detect_cells
from cellsense_live.export.staging import make_safe_file_names, stage_output
from cellsense_live.store.journal import JournalRow

_MAX_PICTURE_SIDE_PX = 1600
_MARKER_BGR = (0, 220, 255)


@dataclass
class DryRunReport:
    """The outcome of a dry run. `problems` would cost frames, and `notes` are warnings."""

    cycle_s: float = 0.0  # the measured duration of the time point
    cell_counts: dict[str, int] = field(default_factory=dict)  # by position name
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _DryRunSink:
    """Keeps the images on disk until the cycle has been timed, and lists the alerts."""

    directory: Path
    position_names: list[str]
    report: DryRunReport
    image_paths: dict[str, Path] = field(default_factory=dict)

    def store_frame(self, row: JournalRow, image: Image) -> None:
        path = self.directory / f"{row.position}.npy"
        np.save(path, image)
        self.image_paths[self.position_names[row.position]] = path

    def add_gaps(self, rows: list[JournalRow]) -> None:
        self.report.problems += [
            f"{self.position_names[row.position]} has no image: {row.status}." for row in rows
        ]

    def write_file(self, path: Path, content: bytes) -> None:
        """Discard the focus state: the run finds its own."""

    def raise_alert(
        self, kind: AlertKind, message: str, row: JournalRow, *, whole_run: bool = False
    ) -> None:
        text = message if whole_run else f"{self.position_names[row.position]}: {message}"
        if text not in self.report.problems:
            self.report.problems.append(text)


def perform_dry_run(
    resolved_plan: ResolvedPlan, output_directory: Path, data_directory: Path
) -> DryRunReport:
    """Visit, focus and snap every position as a run does, and write one PNG file for each.

    Parameters
    ----------
    resolved_plan
        A plan that has passed its check.
    output_directory
        Receives the pictures. No existing file is overwritten.
    data_directory
        The parent directory of the runs that compete for a virtual microscope.
    """
    report, names = DryRunReport(), [site.position.name for site in resolved_plan.sites]
    file_names = {name: f"{stem}.png" for name, stem in make_safe_file_names(names).items()}
    with stage_output(output_directory, list(file_names.values())) as directory:
        sink = _DryRunSink(directory, names, report)
        _capture_time_point(resolved_plan, sink, data_directory)
        for name, path in sink.image_paths.items():
            image = np.load(path)
            path.unlink()
            cells = _inspect_image(image, name, resolved_plan, report)
            (directory / file_names[name]).write_bytes(_render_picture(image, cells))
    if resolved_plan.is_real_time and report.cycle_s > resolved_plan.interval_s:
        # Software autofocus searches at every position only in the first time point.
        (report.notes if resolved_plan.plan.autofocus else report.problems).append(
            f"The time point took {report.cycle_s:.3g} s, and the interval is "
            f"{resolved_plan.interval_s:g} s. Lengthen the interval, or use fewer positions."
        )
    return report


def _capture_time_point(
    resolved_plan: ResolvedPlan, sink: _DryRunSink, data_directory: Path
) -> None:
    settings = resolved_plan.device_settings
    with Microscope(settings, data_directory, require_settings=True) as microscope:
        if not microscope.configuration.virtual:
            microscope.launch_standby_driver()
        microscope.open()
        capturer = PositionCapturer(sink.directory, resolved_plan, microscope, sink, RealClock(0))
        started_s = get_monotonic_s()
        for index in range(len(resolved_plan.sites)):
            # A deadline in the past allows no retry, so that every fault shows.
            if capturer.capture_slot(JournalRow(index, 0, 0.0), deadline_s=0) == "device_lost":
                break
        sink.report.cycle_s = get_monotonic_s() - started_s
    if microscope.light_may_be_on and SHUTTER_STUCK_MESSAGE not in sink.report.problems:
        sink.report.problems.append(SHUTTER_STUCK_MESSAGE)


def _inspect_image(
    image: Image, name: str, resolved_plan: ResolvedPlan, report: DryRunReport
) -> Detections:
    plan = resolved_plan.plan
    diameter_px = plan.cell_diameter_um and plan.cell_diameter_um / (plan.pixel_size_um or 1)
    cells = detect_cells(image, diameter_px=diameter_px, method=plan.detector)
    report.cell_counts[name] = len(cells)
    if not len(cells):
        report.notes.append(f"{name}: no cells are found. Check the focus, light and position.")
    elif cells.unexplained_fraction > MAX_UNEXPLAINED_FRACTION:
        report.notes.append(f"{name}: most cells are missed. Check the focus and cell diameter.")
    if image.max() > image.min() and (image == image.max()).mean() > MAX_SATURATED_SHARE:
        report.notes.append(f"{name}: the image is saturated. Lower the exposure.")
    return cells


def _render_picture(image: Image, cells: Detections) -> bytes:
    """Return a PNG file of the contrast-stretched image, with a circle around each cell."""
    scale = min(_MAX_PICTURE_SIDE_PX / max(image.shape), 1)
    size = [max(round(side * scale), 1) for side in image.shape[::-1]]
    grey = cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    low, high = np.percentile(grey, [0.1, 99.9])
    stretched = np.clip(255 * (grey - low) / ((high - low) or 1), 0, 255).astype(np.uint8)
    picture = cv2.cvtColor(stretched, cv2.COLOR_GRAY2BGR)
    for (y, x), size_px in zip(cells.yx * scale, cells.size_px * scale, strict=True):
        cv2.circle(picture, (round(x), round(y)), round(size_px / 2), _MARKER_BGR, 1, cv2.LINE_AA)
    return cv2.imencode(".png", picture)[1].tobytes()
