import cv2
import numpy as np

from cellsense_live.core.tracks import Tracks
from cellsense_live.simulate.dish import DishSettings, simulate_tracks
from cellsense_live.track.clusters import NO_CLUSTER, find_clusters
from tests.track.simulated_frames import make_tracks


def make_colony(centre, cells, frames=40):
    rng, index = np.random.default_rng(cells), np.arange(cells)
    spiral = 9 * np.sqrt(index + 0.5) * np.exp(2.4j * index)
    start = np.column_stack([spiral.real, spiral.imag]) + centre
    return start + rng.normal(0, 0.5, (frames, cells, 2)).cumsum(axis=0)


def cluster_paths(*paths, previous=None):
    tracks = make_tracks(np.concatenate(paths, axis=1))
    return find_clusters(tracks, cell_diameter_um=16, previous=previous)


def test_cluster_needs_ten_cells():
    clusters = cluster_paths(
        make_colony((0, 0), 10), make_colony((0, 300), 25), make_colony((-300, 0), 9)
    )
    assert clusters.cluster_ids.tolist() == [1] * 10 + [2] * 25 + [NO_CLUSTER] * 9


def test_outline_contains_only_its_own_cells():
    clusters = cluster_paths(make_colony((0, 0), 12), make_colony((50, 300), 25))
    outline = clusters.outlines[2].astype(np.float32)
    assert all(
        cv2.pointPolygonTest(outline, yx, False) > 0 for yx in make_colony((50, 300), 25)[-1]
    )
    assert cv2.pointPolygonTest(outline, (0, 0), False) < 0


def test_emigrating_cell_is_unclustered():
    emigrant = np.linspace((0, 0), (0, 200), 40)[:, None]
    assert cluster_paths(make_colony((0, 0), 20), emigrant).cluster_ids.tolist() == [1] * 20 + [
        NO_CLUSTER
    ]


def test_fragments_of_one_track_are_not_a_cluster():
    fragments = np.full((40, 20, 2), np.nan)
    fragments[np.arange(40), np.arange(40) // 2] = 5.0
    assert (cluster_paths(fragments).cluster_ids == NO_CLUSTER).all()


def test_cluster_ids_are_stable_and_never_reused():
    first, second, absent = (
        make_colony((0, 0), 12),
        make_colony((0, 300), 15),
        np.full((40, 12, 2), np.nan),
    )
    early = cluster_paths(absent, second)
    later = cluster_paths(first, second, previous=early)
    assert later.cluster_ids.tolist() == [2] * 12 + [1] * 15
    latest = cluster_paths(first, second, previous=cluster_paths(absent, second, previous=later))
    assert latest.cluster_ids.tolist() == [3] * 12 + [1] * 15


def test_no_tracks_and_sparse_cultures_have_no_clusters():
    sparse = simulate_tracks(DishSettings(cells=80, cluster_size=1), frames=120, interval_s=60)
    for tracks in (Tracks.empty(), sparse):
        clusters = find_clusters(tracks, cell_diameter_um=16)
        assert (clusters.cluster_ids == NO_CLUSTER).all()
        assert not clusters.outlines


def test_simulated_colonies_keep_their_ids():
    tracks = simulate_tracks(DishSettings(cells=200, loose_share=0), frames=180, interval_s=120)
    clusters = None
    for frame in range(0, 180, 20):
        clusters = find_clusters(
            tracks.truncate_after_frame(frame), cell_diameter_um=16, previous=clusters
        )
        assert sorted(clusters.outlines) == list(range(1, 9))
        assert np.mean(clusters.cluster_ids != NO_CLUSTER) > 0.9
