"""Figures of a run's image quality, and its last frames with tracks."""

import base64

import numpy as np
import pandas as pd

from cellsense_live.core.records import FrameMetrics
from cellsense_live.export.palette import CATEGORICAL_COLOURS
from cellsense_live.export.report.plotting import (
    ReportFigure,
    add_legend,
    assign_colours,
    create_panels,
)
from cellsense_live.runs.coverage import (
    WITHHELD_REASON,
    DetectionCoverage,
    find_withheld_positions,
    read_coverage,
)
from cellsense_live.runs.run import Run
from cellsense_live.store.frames import DamagedFrameError

_MAX_IMAGE_COUNT = 6
_MAX_POINTS_PER_LINE = 120  # each point aggregates consecutive frames
# The axis label and the aggregation function of each metric.
_METRICS = {
    "sharpness": ("Sharpness (% of start)", "min"),
    "brightness": ("Brightness (% of start)", "min"),
    "drift": ("Drift (µm)", "max"),
    "saturated_share": ("Saturated pixels (%)", "max"),
    "confluence": ("Confluence (%)", "mean"),
    "rounded_share": ("Rounded cells (%)", "mean"),
}


def plot_image_quality(run: Run) -> ReportFigure | None:
    """Plot image quality metrics against time, with one line for each position.

    Parameters
    ----------
    run : Run
        The run to describe.

    Returns
    -------
    ReportFigure or None
        None if the run has no images.
    """
    excluded = run.reader.read_annotations().excluded_positions
    metrics_by_position = {
        name: _aggregate_metrics(
            run.reader.results.read_frame_metrics(index), read_coverage(run.reader, index)
        )
        for index, name in enumerate(run.reader.position_names)
        if name not in excluded and run.manifest.origin != "tracks"
    }
    available_metrics = [
        key
        for key in _METRICS
        if any(table[key].notna().any() for table in metrics_by_position.values())
    ]
    if not available_metrics:
        return None
    has_distinct_colours = len(metrics_by_position) <= len(CATEGORICAL_COLOURS)
    colours = (
        assign_colours(list(metrics_by_position))
        if has_distinct_colours
        else dict.fromkeys(metrics_by_position, CATEGORICAL_COLOURS[0])
    )
    figure, axes = create_panels(len(available_metrics), height_in=1.9)
    for panel, key in zip(axes, available_metrics, strict=True):
        for name, table in metrics_by_position.items():
            line = table[key]
            panel.plot(
                line.index,
                line,
                color=colours[name],
                lw=0.9,
                alpha=1 if has_distinct_colours else 0.3,
            )
        y_max = max(panel.get_ylim()[1] * 1.1, 1)
        panel.set(xlabel="Time (h)", ylabel=_METRICS[key][0], ylim=(-y_max / 50, y_max))
    add_legend(figure, colours if has_distinct_colours else {}, "Position")
    return ReportFigure(
        "image-quality",
        "Image quality",
        "A line for each position, broken at a long gap. Sharpness is fine over coarse "
        "contrast at the scale of a cell. Drift is how far the dish has moved, and has been taken "
        "out of the tracks.",
        figure,
    )


def render_last_frames(run: Run) -> list[tuple[str, str]]:
    """Render the last frame of the first position of each condition and dose.

    Withheld positions come first, each with its last unreliable frame.

    Parameters
    ----------
    run : Run
        The run to describe.

    Returns
    -------
    list[tuple[str, str]]
        Up to six (caption, base64 JPEG) pairs.
    """
    if run.manifest.origin == "tracks":
        return []
    import cv2  # deferred: a run from track tables does not need OpenCV

    from cellsense_live.export.overlay import TrackOverlayRenderer

    annotations = run.reader.read_annotations()
    images_by_condition: dict[object, tuple[str, str]] = {}
    withheld = find_withheld_positions(run.reader)
    for position in sorted(annotations.positions, key=lambda item: item.name not in withheld):
        is_withheld = position.name in withheld
        key = position.name if is_withheld else (position.condition or position.name, position.dose)
        if key in images_by_condition or position.name in annotations.excluded_positions:
            continue
        try:
            renderer = TrackOverlayRenderer(run, position.name, max_side_px=1000)
        except DamagedFrameError:  # no frame was stored here
            continue
        if renderer.stored_frames:
            frame = max(renderer.stored_frames)
            caption = ": ".join(filter(None, (position.name, position.condition)))
            if is_withheld:
                coverage = read_coverage(run.reader, run.reader.get_position_index(position.name))
                frame = int(coverage.unreliable_frames[-1])
                caption += f", frame {frame}. {WITHHELD_REASON}"
            image = cv2.cvtColor(renderer.render_frame(frame), cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
            images_by_condition[key] = caption, base64.b64encode(jpeg.tobytes()).decode()
        if len(images_by_condition) == _MAX_IMAGE_COUNT:
            break
    return list(images_by_condition.values())


def _aggregate_metrics(
    frame_metrics: list[FrameMetrics], coverage: DetectionCoverage
) -> pd.DataFrame:
    table = pd.DataFrame(frame_metrics, columns=list(FrameMetrics._fields)).drop(columns="status")
    table = table.astype(float)
    is_withheld = table["frame"].isin(coverage.unreliable_frames) | coverage.is_withheld
    table.loc[is_withheld, ["confluence", "rounded_share"]] = np.nan
    drift = (table["drift_y_um"] ** 2 + table["drift_x_um"] ** 2) ** 0.5
    table["drift"] = drift.where(table["brightness"].notna())
    for key in ("sharpness", "brightness"):
        table[key] /= table[key].dropna().head(5).median() or np.nan
    table[[key for key in _METRICS if key != "drift"]] *= 100
    aggregations = {key: aggregation for key, (_, aggregation) in _METRICS.items()} | {
        "time_s": "mean"
    }
    table = table.groupby(table.index // (len(table) // _MAX_POINTS_PER_LINE + 1)).agg(aggregations)
    return table.set_index(table["time_s"] / 3600)
