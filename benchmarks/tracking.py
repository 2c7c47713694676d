"""Compare detection and tracking with tuned peers: traccuracy errors, time per frame and drift."""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import cv2
import networkx
import numpy as np
import pandas as pd
import trackpy
from traccuracy import TrackingGraph
from traccuracy.matchers import Matched
from traccuracy.metrics import BasicMetrics

from benchmarks.linking import link_with_trackpy
from benchmarks.timing import DATA_DIRECTORY, measure_min_time, print_table
from cellsense_live import detect_cells, link
from cellsense_live.core.detections import Detections
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.track.assignment import solve_assignment
from cellsense_live.track.neighbours import NO_INDEX, find_nearest
from cellsense_live.track.tracker import Tracker

PeerDetector = Callable[[np.ndarray], np.ndarray]  # a frame -> (n, 2) yx
METRIC_KEYS = [
    f"False {sign} {item}" for item in ("Nodes", "Edges") for sign in ("Positive", "Negative")
]
METRIC_LABELS = ("false cells", "missed cells", "false links", "missed links")


@dataclass(frozen=True)
class LabelledVideo:
    name: str
    images: list[np.ndarray]
    truth: pd.DataFrame  # frame, track_id, parent_id, y, x
    diameter_px: float
    interval_s: float
    drift_px: np.ndarray | None = None  # (frames, 2)


def load_c2c12_video() -> LabelledVideo:
    video_directory = DATA_DIRECTORY / "c2c12-phase-video"
    images = [cv2.imread(str(path), 0) for path in sorted((video_directory / "frames").iterdir())]
    return LabelledVideo(
        "C2C12 (real)", images, pd.read_csv(video_directory / "truth.csv"), 28, 300
    )


def simulate_video(settings: DishSettings, frame_count: int, interval_s: float) -> LabelledVideo:
    dish, images, rows, drifts = Dish(settings), [], [], []
    for frame in range(frame_count):
        dish.advance_to(frame * interval_s)
        images.append(dish.render())
        cells, (y, x) = dish.cells, dish.yx_px.T
        truth = {"track_id": cells.ids, "parent_id": cells.parent_ids, "y": y, "x": x}
        rows.append(pd.DataFrame(truth).assign(frame=frame)[dish.in_view])
        drifts.append(dish.drift_um / settings.pixel_size_um)
    diameter_px = settings.cell_diameter_um / settings.pixel_size_um
    truth, drift_px = pd.concat(rows, ignore_index=True), np.array(drifts) - drifts[0]
    return LabelledVideo(
        "virtual dish (simulated)", images, truth, diameter_px, interval_s, drift_px
    )


def track_video(video: LabelledVideo, detections: Sequence[Detections]) -> pd.DataFrame:
    """Return the tracks in image pixels, with each frame's drift."""
    tracker = Tracker(
        pixel_size_um=1, cell_diameter_um=video.diameter_px, interval_s=video.interval_s
    )
    rows = []
    for frame, (image, cells) in enumerate(zip(video.images, detections, strict=True)):
        step = tracker.track_frame(frame * video.interval_s, image, cells)
        (y, x), (dy, dx) = cells.yx[step.detection_index].T, step.drift_um
        observations = {"track_id": step.track_id, "parent_id": step.parent_id, "y": y, "x": x}
        rows.append(pd.DataFrame(observations).assign(frame=frame, drift_y=dy, drift_x=dx))
    return pd.concat(rows, ignore_index=True)


def convert_to_graph(tracks: pd.DataFrame) -> TrackingGraph:
    graph, last_nodes = networkx.DiGraph(), {}
    for row in tracks.sort_values("frame").itertuples():
        graph.add_node(row.Index, t=row.frame, y=row.y, x=row.x)
        previous_node = last_nodes.get(
            row.track_id, last_nodes.get(getattr(row, "parent_id", None))
        )
        if previous_node is not None:
            graph.add_edge(previous_node, row.Index)
        last_nodes[row.track_id] = row.Index
    return TrackingGraph(graph, location_keys=("y", "x"))


def match_centres(detections: np.ndarray, truth: np.ndarray, diameter: float) -> np.ndarray:
    """Return each true centre's matched detection within `diameter / 2`, or NO_INDEX."""
    candidates, squared_distances = find_nearest(detections, truth, 4, diameter / 2)
    return solve_assignment(candidates, squared_distances - 1e6, len(detections))


def score_tracks(video: LabelledVideo, tracks: pd.DataFrame) -> dict[str, int]:
    """Count traccuracy's false and missed nodes and edges.

    Centres are matched here, because traccuracy 0.3's PointMatcher pairs them at any distance.
    """
    mapping = []
    for frame, truth in video.truth.groupby("frame"):
        detections = tracks[tracks["frame"] == frame]
        match = match_centres(
            detections[["y", "x"]].to_numpy(), truth[["y", "x"]].to_numpy(), video.diameter_px
        )
        mapping += zip(
            truth.index[match != NO_INDEX], detections.index[match[match != NO_INDEX]], strict=True
        )
    matcher_info = {"name": "centres", "matching type": "one-to-one"}
    with warnings.catch_warnings(action="ignore"):
        matched = Matched(
            convert_to_graph(video.truth), convert_to_graph(tracks), mapping, matcher_info
        )
        results = BasicMetrics().compute(matched).results
    counts = {
        heading: results[kind] for heading, kind in zip(METRIC_LABELS, METRIC_KEYS, strict=True)
    }
    return counts | {"errors": sum(counts.values())}


def detect_opencv_circles(
    image: np.ndarray, diameter: float, edge_threshold: float, vote_threshold: float
) -> np.ndarray:
    radii = {"minRadius": round(0.3 * diameter), "maxRadius": round(0.64 * diameter)}
    detections = cv2.HoughCircles(
        image,
        cv2.HOUGH_GRADIENT,
        1,
        0.7 * diameter,
        param1=edge_threshold,
        param2=vote_threshold,
        **radii,
    )
    return (
        np.zeros((0, 2))
        if detections is None
        else detections.reshape(-1, 3)[:, 1::-1].astype(float)
    )


def detect_hough_cells(image: np.ndarray, diameter: float) -> tuple[np.ndarray, np.ndarray]:
    detections = detect_cells(image, diameter_px=diameter, method="hough", doubtful=True)
    return detections.yx, detections.confidence


def detect_trackpy_spots(
    image: np.ndarray, diameter: float, invert: bool
) -> tuple[np.ndarray, np.ndarray]:
    size = 2 * round(diameter / 2) + 1
    with warnings.catch_warnings(action="ignore"):
        detections = trackpy.locate(
            image, size, invert=invert, noise_size=size / 8, characterize=False
        )
    return detections[["y", "x"]].to_numpy(), detections["mass"].to_numpy()


def count_detection_errors(video: LabelledVideo, yx: np.ndarray) -> int:
    """Count false plus missed cells in the middle frame."""
    truth = video.truth.loc[video.truth["frame"] == len(video.images) // 2, ["y", "x"]].to_numpy()
    return (
        len(yx)
        + len(truth)
        - 2 * int(np.sum(match_centres(yx, truth, video.diameter_px) != NO_INDEX))
    )


def tune_threshold(video: LabelledVideo, detect_with_scores: Callable) -> tuple[int, PeerDetector]:
    """Return the minimum error count over score thresholds, and the detector that achieves it."""
    yx, scores = detect_with_scores(video.images[len(video.images) // 2])
    thresholds = np.quantile(scores, np.linspace(0, 1, 100)) if len(scores) else [0]
    min_error_count, threshold = min(
        (count_detection_errors(video, yx[scores >= threshold]), threshold)
        for threshold in thresholds
    )

    def detect(image: np.ndarray) -> np.ndarray:
        yx, scores = detect_with_scores(image)
        return yx[scores >= threshold]

    return min_error_count, detect


def tune_hough(video: LabelledVideo) -> PeerDetector:
    """Return the best of OpenCV's Hough transform and ours, over diameters and thresholds."""
    sizes, middle = video.diameter_px * np.array([0.6, 0.8, 1.0]), len(video.images) // 2
    candidates = [
        tune_threshold(video, partial(detect_hough_cells, diameter=size)) for size in sizes
    ]
    for size, edge_threshold, vote_threshold in product(sizes, (20, 40, 80), (8, 11, 15, 20)):
        detect = partial(
            detect_opencv_circles,
            diameter=size,
            edge_threshold=edge_threshold,
            vote_threshold=vote_threshold,
        )
        candidates.append((count_detection_errors(video, detect(video.images[middle])), detect))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def tune_trackpy_locate(video: LabelledVideo) -> PeerDetector:
    options = product(video.diameter_px * np.array([0.6, 0.8, 1.0, 1.2, 1.4]), (False, True))
    candidates = [
        tune_threshold(video, partial(detect_trackpy_spots, diameter=size, invert=invert))
        for size, invert in options
    ]
    return min(candidates, key=lambda candidate: candidate[0])[1]


def score_peer(video: LabelledVideo, detect: PeerDetector) -> dict[str, int]:
    """Return the best score over the papers' Munkres linker and trackpy's radius and memory."""
    frames = [pd.DataFrame(detect(image), columns=["y", "x"]) for image in video.images]
    cells = pd.concat(
        [table.assign(frame=frame) for frame, table in enumerate(frames)], ignore_index=True
    )
    linked = [link(cells, method="munkres")]
    for radius_diameters, memory in ((0.3, 0), (0.5, 0), (0.75, 0), (0.5, 2)):
        linked.append(
            cells.assign(
                track_id=link_with_trackpy(cells, radius_diameters * video.diameter_px, memory)
            )
        )
    return min(
        (score_tracks(video, tracks) for tracks in linked), key=lambda counts: counts["errors"]
    )


def compare_accuracy(video: LabelledVideo) -> None:
    detections = [
        detect_cells(image, diameter_px=video.diameter_px, doubtful=True) for image in video.images
    ]
    tracks = track_video(video, detections)
    scores = {
        "CellSense": score_tracks(video, tracks),
        "Hough + Munkres, tuned": score_peer(video, tune_hough(video)),
        "trackpy, tuned": score_peer(video, tune_trackpy_locate(video)),
    }
    own_error_count = scores["CellSense"]["errors"]
    rows = []
    for method, counts in scores.items():
        ratio = own_error_count / counts["errors"] if counts["errors"] else np.nan
        rows.append({video.name: method, **counts, "ours / theirs": ratio})
    print_table(rows)
    if video.drift_px is not None:
        drift = tracks.groupby("frame")[["drift_y", "drift_x"]].first()
        errors_px = np.hypot(*(drift.to_numpy() - video.drift_px[drift.index]).T)
        print_table([{"drift error, px: mean": errors_px.mean(), "largest": errors_px.max()}])


def time_full_size_frames(frame_count: int) -> None:
    """Time a 3636 x 3030 frame with 1,000 cells, at frame 60 and at `frame_count`."""
    settings = DishSettings(seed=5, cells=1000, cycle_h=None, drift_um_per_h=0)
    dish, diameter = Dish(settings), settings.cell_diameter_um / settings.pixel_size_um
    tracker = Tracker(pixel_size_um=1, cell_diameter_um=diameter, interval_s=60)
    image, durations_s, images = dish.render(), {}, []
    for frame in range(frame_count):
        dish.advance_to(60 * frame)
        if 52 <= frame < 60 or frame >= frame_count - 8:
            image = dish.render()
            images = [*images[-3:], image]
            start = time.perf_counter()
            cells = detect_cells(image, diameter_px=diameter, doubtful=True)
            tracker.track_frame(60 * frame, image, cells)
            durations_s[frame] = time.perf_counter() - start
        else:  # the detector is stateless, so true positions suffice to advance the tracker
            yx = dish.yx_px[dish.in_view]
            ones = np.ones(len(yx))
            tracker.track_frame(
                60 * frame, image, Detections(yx, ones, diameter * ones, ones, None, list)
            )
    early_s, late_s = (
        np.median([durations_s[timed_frame] for timed_frame in range(end - 5, end)])
        for end in (60, frame_count)
    )

    def run_peer() -> int:
        detections = (
            detect_opencv_circles(image, diameter, edge_threshold=80, vote_threshold=15)
            for image in images
        )
        return [len(ids) for _, ids in trackpy.link_iter(detections, diameter / 3)][-1]

    peer_s = measure_min_time(run_peer, 2) / len(images)
    state_kb = sum(part.nbytes for part in tracker.to_checkpoint().values()) / 1000
    row = {"frame 60, ms": 1000 * early_s, f"frame {frame_count}, ms": 1000 * late_s}
    row |= {"HoughCircles + trackpy, ms": 1000 * peer_s, "its circles": run_peer()}
    print_table([row | {"ours / theirs": early_s / peer_s, "tracker state, kB": state_kb}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "time"])
    only = parser.parse_args().only
    trackpy.quiet()
    if only != "time":
        compare_accuracy(load_c2c12_video())
        settings = DishSettings(
            seed=2027, shape_px=(700, 900), pixel_size_um=0.66, cells=150, jitter_um=1
        )
        compare_accuracy(simulate_video(settings, frame_count=30, interval_s=180))
    if only != "accuracy":
        time_full_size_frames(720)


if __name__ == "__main__":
    main()
