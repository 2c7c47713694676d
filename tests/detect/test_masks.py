import numpy as np
import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.detect.masks import cells_from_labels


@pytest.fixture
def labels():
    mask = np.zeros((60, 80), np.uint16)
    y, x = np.indices(mask.shape)
    mask[np.hypot(y - 20, x - 20) <= 10] = 40_000
    mask[50:54, 30:70] = 7
    return mask


@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32])
def test_cells_are_measured_in_order_of_value(labels, dtype):
    cells = cells_from_labels(labels.astype(dtype))
    np.testing.assert_allclose(cells.yx, [[51.5, 49.5], [20, 20]])
    assert cells.size_px[1] == pytest.approx(20, abs=0.2)
    assert cells.roundness[0] < 0.1
    assert cells.roundness[1] > 0.95
    np.testing.assert_array_equal(cells.labels, (labels == 7) + 2 * (labels == 40_000))


@pytest.mark.parametrize("value", [True, 1, 255])
def test_a_binary_mask_is_split_into_regions(labels, value):
    np.testing.assert_allclose(cells_from_labels((labels > 0) * value).yx, [[20, 20], [51.5, 49.5]])


def test_an_empty_mask_has_no_cells():
    cells = cells_from_labels(np.zeros((5, 6), int))
    assert (cells.yx.shape, cells.diameter_px, cells.labels.shape) == ((0, 2), None, (5, 6))


@pytest.mark.parametrize(
    "invalid",
    [np.zeros((5, 5, 3)), np.full((5, 5), 0.3), np.full((5, 5), -1), np.full((5, 5), np.nan)],
)
def test_invalid_mask_is_rejected(invalid):
    with pytest.raises(CellSenseError, match="A label mask"):
        cells_from_labels(invalid)
