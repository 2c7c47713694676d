"""Studies for evaluating image features: simulated dishes, and deformed crops of real cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image as PillowImage

from benchmarks.timing import DATA_DIRECTORY
from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.layout import Position
from cellsense_live.core.study import Recording
from cellsense_live.core.tracks import Tracks
from cellsense_live.phenomics.accumulator import AppearanceAccumulator
from cellsense_live.phenomics.backbones import get_crops_per_minute
from cellsense_live.phenomics.network import open_backbone
from cellsense_live.phenomics.recipe import AppearanceRecipe
from cellsense_live.simulate.dish import Dish, DishSettings

FRAME_COUNT = 12
INTERVAL_S = 300.0
CONDITIONS = ("control", "treated")

PIXEL_SIZE_UM = 0.65
_CROP_SIZE_PX = 72
_MDA_DIAMETER_PX = 26.0
_STRAIN_SD = 0.25  # of the added stretch and shear


@dataclass(frozen=True)
class ImagingSettings:
    """Imaging conditions. `bias` is a fraction of the camera's range."""

    defocus_um: float = 0.0
    light: float = 1.0
    bias: float = 0.0
    gain: float = 1.0
    gradient: float = 0.0  # relative change in illumination across the image
    clipped: bool = True  # to 8 bits; otherwise saved as 16 bits

    def render_frame(self, dish: Dish) -> Image:
        image = dish.render(self.defocus_um, self.light)
        illumination = 1 + self.gradient * np.linspace(-0.5, 0.5, image.shape[1])
        intensity = np.rint(image * self.gain * illumination + 255 * self.bias)
        return (
            intensity.clip(0, 255).astype(np.uint8) if self.clipped else intensity.astype(np.uint16)
        )


DEFAULT_IMAGING = ImagingSettings()


def write_simulated_study(
    output_directory: Path,
    *,
    seed: int,
    experiment_count: int,
    cell_count: int,
    shape_effect: float = 1.0,
    imaging: tuple[ImagingSettings, ImagingSettings] = (DEFAULT_IMAGING, DEFAULT_IMAGING),
) -> Path:
    """Write one video per condition and experiment, and return the path of the study sheet.

    The treatment only slows shape changes. `imaging` is for the control and the treated dishes.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = ["path,condition,experiment,pixel_size_um,interval_s,cell_diameter_um"]
    for well_index in range(2 * experiment_count):
        experiment, treated = divmod(well_index, 2)
        settings = DishSettings(
            seed=seed + well_index,
            shape_px=(round(64 * cell_count**0.5),) * 2,
            pixel_size_um=PIXEL_SIZE_UM,
            cells=cell_count,
            cluster_size=1,
            speed_um_per_min=0.3,
            spreading=1.0,
            dose=1000 * treated,
            onset_s=1,
            motility_effect=0,
            shape_effect=shape_effect,
        )
        dish, images = Dish(settings), []
        for frame in range(FRAME_COUNT):
            dish.advance_to(60 + frame * INTERVAL_S)
            images.append(imaging[treated].render_frame(dish))
        tifffile.imwrite(
            output_directory / f"{well_index}.tif", np.array(images), metadata={"axes": "TYX"}
        )
        rows.append(
            f"{well_index}.tif,{CONDITIONS[treated]},{experiment},{PIXEL_SIZE_UM},{INTERVAL_S},16"
        )
    (output_directory / "study.csv").write_text("\n".join(rows), encoding="utf-8")
    return output_directory / "study.csv"


def build_reshaped_study(
    backbone: str, *, first_frame: int, experiment_count: int = 6
) -> list[Recording]:
    """Build a study from segments of real MDA-MB-231 tracks. Each cell is in one experiment.

    Every segment is deformed, so that interpolation artefacts do not reveal the class: a control
    by one strain for all its frames, and a treated segment by a new strain in each frame.
    """
    rng, wells = np.random.default_rng(first_frame), [[] for _ in range(2 * experiment_count)]
    for cell_id, crops in _iter_track_segments(first_frame):
        treated = int(rng.integers(2))
        strains = rng.normal(0, _STRAIN_SD, (FRAME_COUNT if treated else 1, 2))
        pairs = zip(crops, np.broadcast_to(strains, (FRAME_COUNT, 2)), strict=True)
        wells[2 * (cell_id % experiment_count) + treated].append(
            [_apply_strain(*pair) for pair in pairs]
        )
    return [
        _build_recording(well_index, np.array(well), backbone)
        for well_index, well in enumerate(wells)
    ]


def _iter_track_segments(first_frame: int) -> Iterator[tuple[int, list[Image]]]:
    """Yield a cell's ID and its crops in every second frame, for seven time windows."""
    video_directory = DATA_DIRECTORY / "mdamb231-qpi-video"
    for start in range(first_frame, first_frame + 7 * 2 * FRAME_COUNT, 2 * FRAME_COUNT):
        crops: dict[int, list[Image]] = {}
        for frame in range(start, start + 2 * FRAME_COUNT, 2):
            image, labels = (
                np.array(PillowImage.open(video_directory / kind / f"t{frame:03}.png"))
                for kind in ("frames", "labels")
            )
            for cell_id in np.unique(labels)[1:].tolist():
                y, x = np.argwhere(labels == cell_id).mean(axis=0)
                if min(y, x, len(image) - y, len(image) - x) > _MDA_DIAMETER_PX:
                    crop = cv2.getRectSubPix(image, (_CROP_SIZE_PX, _CROP_SIZE_PX), (x, y))
                    crops.setdefault(cell_id, []).append(crop)
        yield from (
            (cell_id, cell_crops)
            for cell_id, cell_crops in crops.items()
            if len(cell_crops) == FRAME_COUNT
        )


def _apply_strain(crop: Image, strain: Floats) -> Image:
    stretch, shear = strain
    matrix = np.array([[1 + stretch, shear], [shear, 1 - stretch]])
    matrix /= np.sqrt(np.linalg.det(matrix))
    shift = (np.eye(2) - matrix).sum(axis=1) * (_CROP_SIZE_PX - 1) / 2
    return cv2.warpAffine(crop, np.c_[matrix, shift], crop.shape, borderMode=cv2.BORDER_REFLECT)


def _build_recording(well_index: int, segments: Image, backbone: str) -> Recording:
    """Tile `segments`, of shape (n, FRAME_COUNT, y, x), side by side as the cells of one video."""
    backbone_info, ids = open_backbone(backbone).backbone, np.arange(len(segments))
    recipe = AppearanceRecipe(
        backbone=backbone_info,
        cell_diameter_um=_MDA_DIAMETER_PX,
        crops_per_minute=get_crops_per_minute(backbone_info),
    )
    accumulator = AppearanceAccumulator(recipe, pixel_size_um=1, max_cell_count=len(segments))
    yx = np.c_[0 * ids, _CROP_SIZE_PX * ids] + (_CROP_SIZE_PX - 1) / 2
    for frame in range(FRAME_COUNT):
        accumulator.add_frame(np.hstack(segments[:, frame]), ids, yx)
    frames = np.tile(np.arange(FRAME_COUNT), len(ids))
    tracks = Tracks.from_observations(
        ids.repeat(FRAME_COUNT), frames, frames * INTERVAL_S, yx.repeat(FRAME_COUNT, axis=0)
    )
    position = Position(name=str(well_index), condition=CONDITIONS[well_index % 2])
    features = accumulator.get_features()
    return Recording(
        position,
        str(well_index // 2),
        tracks,
        INTERVAL_S,
        _MDA_DIAMETER_PX,
        appearance_at=lambda _: features,
    )
