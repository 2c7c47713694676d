"""The observations of one position as a directed graph, for the exchange formats."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cellsense_live.core.arrays import Bools, Ints
from cellsense_live.runs.run import Run


@dataclass(frozen=True)
class LineageGraph:
    """Observations as nodes, with edges forwards in time.

    Attributes
    ----------
    spots : DataFrame
        One row for each node, sorted by track and frame. `x_um` and `y_um` are image coordinates,
        including drift, so that they overlay the frames.
    source, target : ndarray of int, shape (n_edges,)
        Row indices into `spots`.
    """

    spots: pd.DataFrame
    source: Ints  # (m,)
    target: Ints  # (m,)

    @classmethod
    def from_run(cls, run: Run, position: str) -> Self:
        """Build the graph of the named position, without excluded tracks."""
        spots = run.spots(position).sort_values("track_id", kind="stable", ignore_index=True)
        spots[["x_um", "y_um"]] = spots[["x_px", "y_px"]] * run.manifest.pixel_size_um
        default_diameter_um = run.reader.get_cell_diameter_um(
            run.reader.get_position_index(position)
        )
        spots["radius_um"] = spots["size_um"].astype(float).fillna(default_diameter_um) / 2
        track_id, frame = spots["track_id"].to_numpy(), spots["frame"].to_numpy(np.int64)
        continuing_rows = np.flatnonzero(np.diff(track_id) == 0)
        first_rows = np.delete(np.arange(len(spots)), continuing_rows + 1)
        parent_rows, daughter_rows = _find_division_edges(
            track_id, frame, first_rows, spots["parent_id"].iloc[first_rows]
        )
        return cls(
            spots,
            np.append(continuing_rows, parent_rows),
            np.append(continuing_rows + 1, daughter_rows),
        )

    def label_lineages(self) -> Ints:
        """Return the zero-based lineage tree of each node, shape (n_nodes,)."""
        return self._label_components(np.ones(len(self.source), bool))

    def label_tracklets(self, *, split_at_gaps: bool = False) -> Ints:
        """Label the unbranched paths of the graph.

        Parameters
        ----------
        split_at_gaps : bool
            Also end a tracklet where an edge skips a frame.

        Returns
        -------
        ndarray of int, shape (n_nodes,)
            The zero-based tracklet of each node.
        """
        is_unbranched = np.bincount(self.source)[self.source] == 1
        if split_at_gaps:
            frame = self.spots["frame"].to_numpy()
            is_unbranched &= frame[self.target] - frame[self.source] == 1
        return self._label_components(is_unbranched)

    def _label_components(self, edge_mask: Bools) -> Ints:
        endpoints, node_count = (self.source[edge_mask], self.target[edge_mask]), len(self.spots)
        graph = coo_array((np.ones(edge_mask.sum(), bool), endpoints), (node_count, node_count))
        return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _find_division_edges(
    track_id: Ints, frame: Ints, first_rows: Ints, parent_ids: "pd.Series[int]"
) -> tuple[Ints, Ints]:
    """Return each parent's last row before a daughter's first row, and those daughter rows."""
    parent_index = pd.Index(track_id[first_rows]).get_indexer(
        pd.Index(parent_ids.fillna(-1).astype(np.int64))
    )
    daughter_rows, parent_index = first_rows[parent_index >= 0], parent_index[parent_index >= 0]
    frame_count = frame.max(initial=0) + 1
    sort_key = (np.searchsorted(track_id[first_rows], track_id)) * frame_count + frame
    rows = np.searchsorted(sort_key, parent_index * frame_count + frame[daughter_rows]) - 1
    has_earlier_parent = rows >= first_rows[parent_index]
    return rows[has_earlier_parent], daughter_rows[has_earlier_parent]
