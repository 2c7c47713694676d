import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.runs.run import open_run
from cellsense_live.store.manifest import replace_manifest

SPECIAL_LABEL = '=1+1, "µ" <script>alert($x$)</script>'


def simulate_random_walks(position, seed, speed=1.0, cell_count=12, frame_count=70):
    rng = np.random.default_rng(seed)
    steps = rng.normal(0, speed * rng.uniform(0.95, 1.05), (cell_count, frame_count, 2))
    x, y = (steps.cumsum(axis=1) + rng.uniform(50, 300, (cell_count, 1, 2))).reshape(-1, 2).T
    track_id, frame = np.indices((cell_count, frame_count)).reshape(2, -1)
    return pd.DataFrame(
        {"position": position, "track_id": track_id + 1, "frame": frame, "x": x, "y": y}
    )


@pytest.fixture(scope="session")
def special_label():
    return SPECIAL_LABEL


@pytest.fixture(scope="session")
def plate_run_directory(tmp_path_factory):
    """A run of 12 simulated wells: three doses, and a control named with special characters."""
    directory = tmp_path_factory.mktemp("plate")
    doses = {f"{row}{n}": dose for n, dose in enumerate((0, 0.1, 1, 10), 1) for row in "ABC"}
    tables = [
        simulate_random_walks(w, seed, 1 - 0.6 * d / (d + 1))
        for seed, (w, d) in enumerate(doses.items())
    ]
    pd.concat(tables).to_csv(directory / "tracks.csv", index=False)
    layout = pd.DataFrame({"well": list(doses), "dose": list(doses.values()), "dose_unit": "µM"})
    layout["control"] = layout["dose"] == 0
    layout["condition"] = np.where(layout["control"], SPECIAL_LABEL, "_薬")
    layout.to_csv(directory / "plate.csv", index=False)
    options = {"pixel_size_um": 0.5, "interval_s": 60, "plate": directory / "plate.csv"}
    return analyze_files(directory / "tracks.csv", directory / "run", **options)


@pytest.fixture
def plate_run(plate_run_directory, tmp_path):
    """A copy of that run, which a test may annotate."""
    run = open_run(shutil.copytree(plate_run_directory, tmp_path / "run"))
    replace_manifest(run.reader.directory, run.manifest.model_copy(update={"simulated": True}))
    return open_run(run.reader.directory)


@pytest.fixture(scope="session")
def lineage_run(tmp_path_factory):
    """Track 5 skips frame 2 and divides into 6 and 7. Track 9 has one observation."""
    directory = tmp_path_factory.mktemp("family")
    rows = [(5, "", f, 10 + f, 20) for f in (0, 1, 3)] + [(9, "", 2, 80, 80)]
    rows += [(track, 5, f, 10 + f, y) for track, y in ((6, 15), (7, 25)) for f in (4, 5)]
    table = pd.DataFrame(rows, columns=["track_id", "parent_id", "frame", "x", "y"])
    table.to_csv(directory / "family.csv", index=False)
    options = {"pixel_size_um": 0.5, "interval_s": 60}
    return open_run(analyze_files(directory / "family.csv", directory / "run", **options))


@pytest.fixture(scope="session")
def video_directory(tmp_path_factory):
    """Three discs that move to the right, with their masks. Frame 3 of 6 is missing."""
    directory = tmp_path_factory.mktemp("video")
    rows, columns = np.indices((96, 128))
    for name in ("dish", "masks"):
        (directory / name).mkdir()
    for frame in (0, 1, 2, 4, 5):
        mask = np.zeros((96, 128), np.uint16)
        for cell, (y, x) in enumerate([(20, 20), (48, 60), (76, 30)], 1):
            mask[np.hypot(rows - y, columns - x - cell * frame) < 7] = cell * 1000
        noise = np.random.default_rng(frame).integers(0, 20, mask.shape)
        tifffile.imwrite(directory / f"dish/t{frame}.tif", (noise + 200 * (mask > 0)).astype("u2"))
        Image.fromarray(mask).save(directory / f"masks/t{frame}.png")
    options = {"pixel_size_um": 0.5, "interval_s": 60, "masks": [directory / "masks"]}
    analyze_files(directory / "dish", directory / "run", warn=lambda message: None, **options)
    return directory


@pytest.fixture(scope="session")
def video_run(video_directory):
    return open_run(video_directory / "run")
