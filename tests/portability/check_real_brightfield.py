"""Real brightfield, replayed through pymmcore-plus. CI runs these checks under Wine."""

import cv2
import numpy as np
import tifffile
import yaml

from cellsense_live import open_run
from tests.portability.check_end_to_end import run_command
from tests.serving import create_client, get_json

FRAME_COUNT = 12
STEP_PX = np.array([3, -2])
CROP_PX = 900


def replay_video(directory, video, **plan):
    plan |= {"microscope": "replay", "replay": {"video": str(video)}}
    plan["sequence"] = {"time_plan": {"interval": 600}}
    (directory / "plan.yaml").write_text(yaml.safe_dump(plan), encoding="utf-8")
    run_command("run", directory / "plan.yaml", "--out", directory / "run")
    return open_run(directory / "run")


def write_shifted_video(path, image):
    """Write crops of `image` in which the content moves by STEP_PX a frame, with fresh noise."""
    rng = np.random.default_rng(0)
    corners = 90 - np.outer(range(FRAME_COUNT), STEP_PX)
    frames = np.array([image[y : y + CROP_PX, x : x + CROP_PX] for y, x in corners])
    noisy = np.clip(frames + rng.normal(0, 0.7, frames.shape), 0, 255).round().astype(np.uint8)
    tifffile.imwrite(path, noisy, imagej=True, metadata={"axes": "TYX"})


def test_round_cells_are_tracked(tmp_path, data):
    run = replay_video(tmp_path, data / "hsc-brightfield-video" / "frames", pixel_size_um=0.65)
    cell_counts = run.tracks.groupby("frame").size()
    assert len(cell_counts) == 30
    assert cell_counts.between(125, 165).all()
    assert (run.tracks.groupby("track_id").size() >= 25).sum() > 0.75 * cell_counts.median()
    assert "unexplained_texture" not in {alert.kind for alert in run.alerts}


def test_flat_cells_follow_known_steps_and_show_no_effect(tmp_path, data):
    (tmp_path / "videos").mkdir()
    image_directory = data / "u2os-brightfield-stills" / "val" / "images"
    for well, name in {"A1": "DMSO_r04c14f05_a", "A2": "quinidine_r06c10f05_a"}.items():
        image = cv2.imread(image_directory / f"{name}.png", cv2.IMREAD_GRAYSCALE)
        write_shifted_video(tmp_path / "videos" / f"{well}.tif", image)
    wells = {"A1": {"condition": "DMSO"}, "A2": {"condition": "quinidine"}}
    run = replay_video(
        tmp_path, tmp_path / "videos", pixel_size_um=0.6, wells=wells, control="DMSO"
    )

    for position in wells:
        tracks = run.spots(position).groupby("track_id")
        is_complete = tracks.size() == FRAME_COUNT
        assert is_complete.sum() > 0.75 * len(run.spots(position)) / FRAME_COUNT > 40
        first, last = tracks[["y_px", "x_px"]].first(), tracks[["y_px", "x_px"]].last()
        # A cell that the border cuts is centred on its visible part.
        is_whole = (np.abs(np.hstack([first, last]) - CROP_PX / 2) < CROP_PX / 2 - 50).all(axis=1)
        shifts = (last - first)[is_complete & is_whole]
        errors_px = np.linalg.norm(shifts - (FRAME_COUNT - 1) * STEP_PX, axis=1)
        assert np.median(errors_px) < 3
    client = create_client(tmp_path)
    assert get_json(client.get("runs/run/tracks"))["total"] > 100
    assert get_json(client.get("runs/run/clusters"))["total"] > 0
    assert run.comparison.control == "DMSO"
    assert run.comparison.effects
    assert not any(effect.differs for effect in run.comparison.effects)
