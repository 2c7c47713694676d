import numpy as np
import pytest
from PIL import Image

from cellsense_live import CellSenseError, embed_cells
from cellsense_live.simulate.dish import Dish, DishSettings


@pytest.fixture(scope="module")
def scene():
    dish = Dish(DishSettings(shape_px=(400, 400), pixel_size_um=1, cells=70))
    image, yx = dish.render(), dish.yx_px[dish.in_view]
    return image, yx, embed_cells(image, yx, diameter_px=16)


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: image / 255 + 0.5,
        lambda image: image.astype(np.uint16) * 16 + 900,
        lambda image: 255 - image,
        lambda image: np.dstack([image] * 3),
        lambda image: image.astype(">u2"),
    ],
)
def test_features_are_invariant_to_brightness_gain_polarity_and_dtype(scene, transform):
    image, yx, features = scene
    actual = embed_cells(transform(image), yx, diameter_px=16)
    assert np.abs(actual - features).max() < 0.01 * features.std()


def test_features_are_invariant_to_an_illumination_gradient(scene):
    image, yx, features = scene
    inside = ((yx > 25) & (yx < 375)).all(axis=1)
    actual = embed_cells(image + np.linspace(0, 60, 400), yx, diameter_px=16)
    assert np.abs(actual - features)[inside].max() < 0.01 * features.std()


def test_a_cell_does_not_depend_on_the_others(scene):
    image, yx, features = scene
    assert features.shape == (len(yx), 384)
    assert embed_cells(image, yx[-1].tolist(), diameter_px=16)[0] == pytest.approx(features[-1])
    assert embed_cells(image, [], diameter_px=16).shape == (0, 384)


def test_edges_flat_crops_and_nan_give_finite_values(scene):
    with_nan = np.where(np.eye(400), np.nan, scene[0])
    for image in scene[0], np.full((400, 400), 7, np.uint8), with_nan, np.zeros((3, 3)):
        assert np.isfinite(embed_cells(image, [[0, 0], [-3, 2.5]], diameter_px=16)).all()


def test_a_real_cell_is_most_like_itself_a_frame_later(data):
    actual = []
    for name in "t100.png", "t101.png":
        image, labels = (
            np.array(Image.open(data / "mdamb231-qpi-video" / subdirectory / name))
            for subdirectory in ("frames", "labels")
        )
        cells = np.unique(labels)[1:]
        yx = [np.argwhere(labels == cell).mean(axis=0) for cell in cells]
        actual.append((cells, embed_cells(image, yx, diameter_px=26)))
    (cells, before), (later, after) = actual
    nearest = np.linalg.norm(before[:, None] - after, axis=2).argmin(axis=1)
    assert np.mean(later[nearest] == cells) > 0.5  # of about 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"yx": [[1, 2, 3]]}, r"shape \(1, 3\)"),
        ({"yx": [[np.nan, 2]]}, "nan"),
        ({"yx": [[10, 900]]}, "row before the column"),
        ({"yx": "here"}, "detect_cells"),
        ({"diameter_px": 0}, "diameter_px"),
        ({"diameter_px": None}, "diameter_px"),
        ({"input_px": 3}, "16 to 1024"),
        ({"backbone": "vgg"}, "resnet50"),
        ({"backbone": "none.onnx:pool"}, "no ONNX file"),
    ],
)
def test_invalid_argument_error_names_the_cause(scene, arguments, message):
    with pytest.raises(CellSenseError, match=message):
        embed_cells(scene[0], **{"yx": [[5, 5]], "diameter_px": 16} | arguments)
