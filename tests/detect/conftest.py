import pytest

from benchmarks.detection_sets import render_dishes


@pytest.fixture(scope="session")
def field():
    """Sixty virtual cells, 25 px across, in clusters."""
    return next(render_dishes([1], shape_px=(384, 448), cells=60, cluster_size=15))
