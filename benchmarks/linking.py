"""Compare linking with trackpy and laptrack: speed on random walks, errors on real positions."""

import argparse
from collections.abc import Callable
from functools import partial

import networkx
import numpy as np
import pandas as pd
import trackpy
from laptrack import LapTrack

from benchmarks.timing import DATA_DIRECTORY, measure_min_time, print_table
from cellsense_live import link

SEARCH_RADII_PX = (8, 12, 16, 20, 25, 30, 40, 50)
PeerLinker = Callable[[pd.DataFrame, float, int], np.ndarray]


def link_with_trackpy(positions: pd.DataFrame, radius: float, memory: int) -> np.ndarray:
    linked = trackpy.link(positions[["frame", "x", "y"]], radius, memory=memory)
    return linked["particle"].reindex(positions.index).to_numpy()


def link_with_laptrack(positions: pd.DataFrame, radius: float, memory: int) -> np.ndarray:
    tracker = LapTrack(
        cutoff=radius**2,
        gap_closing_cutoff=radius**2 if memory else False,
        gap_closing_max_frame_count=memory + 1,
    )
    # Read the graph directly: laptrack's conversion to a table takes longer than the linking.
    rows, xy = list(positions.groupby("frame").indices.values()), positions[["x", "y"]].to_numpy()
    graph = tracker.predict([xy[frame] for frame in rows])
    track_id = np.zeros(len(positions), int)
    for number, track in enumerate(networkx.weakly_connected_components(graph)):
        track_id[[rows[frame][cell] for frame, cell in track]] = number
    return track_id


PEER_LINKERS: dict[str, PeerLinker] = {"trackpy": link_with_trackpy, "laptrack": link_with_laptrack}


def simulate_random_walks(cell_count: int, frame_count: int) -> pd.DataFrame:
    """Return walks at the density of 1,000 cells per 3636 x 3030 px, with a step SD of 3 px."""
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 105 * cell_count**0.5, (cell_count, 2))
    y, x = (start + rng.normal(0, 3, (frame_count, cell_count, 2)).cumsum(axis=0)).reshape(-1, 2).T
    return pd.DataFrame({"frame": np.repeat(np.arange(frame_count), cell_count), "x": x, "y": y})


def time_linkers(cell_count: int, frame_count: int) -> dict[str, object]:
    positions = simulate_random_walks(cell_count, frame_count)
    own_s = measure_min_time(lambda: link(positions), 5)
    peer_times_s = {
        name: measure_min_time(partial(peer, positions, 15, 0), 2 if name == "trackpy" else 1)
        for name, peer in PEER_LINKERS.items()
    }
    return {
        "cells": cell_count,
        "CellSense, ms a frame": 1000 * own_s / frame_count,
        **{
            f"{name}, ms a frame": 1000 * seconds / frame_count
            for name, seconds in peer_times_s.items()
        },
        "times trackpy's speed": peer_times_s["trackpy"] / own_s,
    }


def count_link_errors(truth: pd.DataFrame, track_id: np.ndarray) -> int:
    """Count false plus missed links. A link from a parent to its daughter is not an error."""
    true_links, predicted_links = (
        _list_links(truth, ids) for ids in (truth["track_id"].to_numpy(), track_id)
    )
    ids, parents = truth["track_id"].to_numpy(), truth["parent_id"].to_numpy()
    return len(true_links - predicted_links) + sum(
        parents[target] != ids[source] for source, target in predicted_links - true_links
    )


def _list_links(positions: pd.DataFrame, ids: np.ndarray) -> set[tuple[int, int]]:
    order = np.lexsort((positions["frame"], ids))
    is_same_track = np.diff(ids[order]) == 0
    return set(zip(order[:-1][is_same_track], order[1:][is_same_track], strict=True))


def build_test_cases(truth: pd.DataFrame) -> dict[str, pd.DataFrame]:
    truth = truth.assign(frame=truth["frame"] - truth["frame"].min())
    sparse = truth[truth["frame"] % 4 == 0]
    return {
        "as is": truth,
        "every 4th frame": sparse.assign(frame=sparse["frame"] // 4),
        "5% dropped": truth[np.random.default_rng(0).random(len(truth)) >= 0.05],
    }


def tune_peer(peer: PeerLinker, truth: pd.DataFrame, memories: tuple[int, ...]) -> str:
    results = []
    for memory in memories:
        for radius in SEARCH_RADII_PX:
            try:
                results.append(
                    (count_link_errors(truth, peer(truth, radius, memory)), radius, memory)
                )
            except trackpy.SubnetOversizeException:
                break
    return "{} (radius {}, memory {})".format(*min(results))


def compare_link_errors(name: str, truth: pd.DataFrame, *, tune_memory: bool) -> dict[str, object]:
    memories = (0, 1, 2, 3) if tune_memory else (2,) if "dropped" in name else (0,)
    positions = truth[["frame", "x", "y"]]
    return {
        "C2C12 positions (real)": name,
        "links": len(truth) - truth["track_id"].nunique(),
        "CellSense": count_link_errors(truth, link(positions)["track_id"].to_numpy()),
        "munkres": count_link_errors(
            truth, link(positions, method="munkres")["track_id"].to_numpy()
        ),
        **{peer: tune_peer(PEER_LINKERS[peer], truth, memories) for peer in PEER_LINKERS},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="tune the peers' memory as well")
    tune_memory = parser.parse_args().full
    trackpy.quiet()
    print_table([time_linkers(1000, 40), time_linkers(10_000, 8)])
    truth = pd.read_csv(DATA_DIRECTORY / "c2c12-tracks" / "F0002.csv")
    print_table(
        [
            compare_link_errors(*case, tune_memory=tune_memory)
            for case in build_test_cases(truth).items()
        ]
    )


if __name__ == "__main__":
    main()
