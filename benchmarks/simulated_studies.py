"""Compare `auto` with `cms` on simulated studies that follow the cell motion sensors paper.

A study has 14 dishes, one per run, in four classes. Tracks are the simulator's ground truth; with
`--images` they come from rendered frames, through the detector and the tracker.
"""

import argparse

import numpy as np

from benchmarks.timing import print_table
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.layout import Position
from cellsense_live.core.study import Recording
from cellsense_live.core.tracks import Tracks
from cellsense_live.detect.methods import detect_cells
from cellsense_live.learn.training import evaluate
from cellsense_live.simulate.dish import Dish, DishSettings, simulate_tracks
from cellsense_live.track.clusters import find_clusters
from cellsense_live.track.tracker import Tracker

INTERVAL_S = 60.0
DOSES_BY_CONDITION = {"0": [0, 0], "0.5-1": [0.5] * 4 + [1] * 4, "5": [5, 5], "50": [50, 50]}
DISH_SETTINGS = DishSettings(cells=150, shape_px=(600, 720), pixel_size_um=0.8, ec50=3)
LEVELS = ("track", "cluster", "well")


def simulate_paper_study(seed: int, *, frames: int = 361, images: bool = False) -> list[Recording]:
    """Return the 14 recordings of one study. With `images`, they are tracked from frames."""
    dishes = [(name, dose) for name, doses in DOSES_BY_CONDITION.items() for dose in doses]
    recordings = []
    for dish_index, (name, dose) in enumerate(dishes):
        settings = DISH_SETTINGS.model_copy(update={"seed": 100 * seed + dish_index, "dose": dose})
        create_tracks = track_rendered_frames if images else simulate_tracks
        tracks = create_tracks(settings, frames=frames, interval_s=INTERVAL_S)
        position = Position(name=f"dish {dish_index}", condition=name)
        diameter_um = settings.cell_diameter_um
        recordings.append(
            Recording(
                position, f"run {dish_index}", tracks, INTERVAL_S, diameter_um, simulated=True
            )
        )
    return recordings


def track_rendered_frames(settings: DishSettings, *, frames: int, interval_s: float) -> Tracks:
    """Render a dish's frames, and return the tracks from the detector and the tracker."""
    dish, diameter_um, pixel_size_um = (
        Dish(settings),
        settings.cell_diameter_um,
        settings.pixel_size_um,
    )
    tracker = Tracker(
        pixel_size_um=pixel_size_um, cell_diameter_um=diameter_um, interval_s=interval_s
    )
    steps = []
    for frame in range(frames):
        dish.advance_to(frame * interval_s)
        image = dish.render()
        detections = detect_cells(image, diameter_px=diameter_um / pixel_size_um, doubtful=True)
        steps.append(tracker.track_frame(dish.time_s, image, detections))
    frame_indices = np.repeat(np.arange(frames), [len(step.track_id) for step in steps])
    ids, yx_um = (
        np.concatenate([getattr(step, name) for step in steps]) for name in ("track_id", "yx_um")
    )
    return Tracks.from_observations(ids, frame_indices, frame_indices * interval_s, yx_um)


def build_field_at_frame(recording: Recording, frame: int) -> FieldOfView:
    """Return the field of view that the pipeline would have at `frame`."""
    tracks, diameter_um = recording.tracks.truncate_after_frame(frame), recording.cell_diameter_um
    return FieldOfView(
        position=recording.position,
        tracks=tracks,
        cluster_ids=find_clusters(tracks, cell_diameter_um=diameter_um).cluster_ids,
        interval_s=recording.interval_s,
        cell_diameter_um=diameter_um,
        now_s=frame * recording.interval_s,
        simulated=True,
    )


def print_report(studies: list[list[Recording]]) -> None:
    """Print the mean scores over `studies`, with whole runs held out."""
    accuracy, quality = [], []
    for method in ("auto", "cms"):
        evaluations = [evaluate(study, method=method, paper_scheme="cluster") for study in studies]
        for hours in (1, 3, 6) if method == "auto" else (3, 6):
            points = [
                point
                for evaluation in evaluations
                for point in evaluation.over_time
                if point.elapsed_s == hours * 3600
            ]
            row = {f"{level}s, %": _compute_mean_percent(points, level) for level in LEVELS}
            accuracy.append({"method": method, "hours": hours} | row)
        quality.append({"method at 6 h": method} | _summarize_quality(evaluations))
    print_table(accuracy)
    print_table(quality)


def _summarize_quality(evaluations: list[Evaluation]) -> dict[str, object]:
    row: dict[str, object] = {
        f"calibration error, {level}s": np.mean(
            [getattr(evaluation, level).calibration_error for evaluation in evaluations]
        )
        for level in LEVELS
    }
    row["tracks labelled, %"] = _compute_mean_percent(evaluations, "labelled_share")
    validated_count = sum(evaluation.validation.status == "validated" for evaluation in evaluations)
    row["validated"] = f"{validated_count} of {len(evaluations)}"
    paper_scores = [evaluation.paper.cluster for evaluation in evaluations if evaluation.paper]
    return row | {
        "clusters, one cluster left out, %": _compute_mean_percent(
            paper_scores, "balanced_accuracy"
        )
    }


def _compute_mean_percent(records: list, name: str) -> int:
    return round(100 * np.mean([getattr(record, name) for record in records]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", action="store_true", help="about 5 minutes a study")
    parser.add_argument("--studies", type=int, default=3)
    arguments = parser.parse_args()
    print_report(
        [simulate_paper_study(seed, images=arguments.images) for seed in range(arguments.studies)]
    )


if __name__ == "__main__":
    main()
