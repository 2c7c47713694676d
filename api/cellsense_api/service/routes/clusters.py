"""Clusters and their predictions, as of a snapshot."""

from fastapi import APIRouter

from cellsense_api.service.dependencies import PositionQuery, RunDependency, SnapshotFrameQuery
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import PredictionFields, build_prediction_fields
from cellsense_api.service.track_queries import select_snapshot

router = APIRouter(prefix="/runs/{run_id}", tags=["clusters"])


class ClusterResponse(PredictionFields):
    position: str
    cluster_id: int
    frame: int
    tracks: int
    outline_yx_um: list[tuple[float, float]]
    simulated: bool


@router.get("/clusters")
def list_clusters(
    run: RunDependency,
    paginator: PaginatorDependency,
    position: PositionQuery = None,
    frame: SnapshotFrameQuery = None,
) -> Page[ClusterResponse]:
    """List the clusters of one position or of all."""
    if (selection := select_snapshot(run, position, frame)) is None:
        return paginator.paginate([])
    reader, snapshot_frame = run.reader, selection.snapshot.frame

    def read_clusters(position_index: int, rows: slice) -> list[ClusterResponse]:
        position_snapshot = reader.results.read_position_snapshot(position_index, snapshot_frame)
        if position_snapshot is None:
            return []
        summary = position_snapshot.summary
        return [
            ClusterResponse(
                position=reader.position_names[position_index],
                cluster_id=cluster_id,
                frame=snapshot_frame,
                tracks=cluster.tracks,
                outline_yx_um=cluster.outline_yx_um,
                simulated=reader.manifest.simulated,
                **vars(build_prediction_fields(cluster.verdict, summary.validation)),
            )
            for cluster_id, cluster in list(summary.clusters.items())[rows]
        ]

    return paginator.paginate_positions(selection.cluster_counts, read_clusters)
