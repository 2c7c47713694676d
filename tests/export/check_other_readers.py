"""Exports, read by third-party libraries. `.ci/check-readers` gives those their own environment."""

import geff
import numpy as np
import pycellin
from geff.validate.data import ValidationConfig
from ome_zarr.io import parse_url
from ome_zarr.reader import Label, Reader

from cellsense_live.export.formats import export_run


def test_geff_validates_structure_graph_and_tracks(lineage_run, tmp_path):
    export_run(lineage_run, tmp_path, format="geff")
    checks = ValidationConfig(graph=True, sphere=True, lineage=True, tracklet=True)
    graph, metadata = geff.read(tmp_path / "geff/family.geff", data_validation=checks)
    assert (len(graph.nodes), len(graph.edges), graph.out_degree[2]) == (8, 6, 2)
    assert [axis.name for axis in metadata.axes] == ["t", "y", "x"]


def test_pycellin_reads_trackmate_xml(lineage_run, tmp_path):
    export_run(lineage_run, tmp_path, format="trackmate")
    model = pycellin.load_TrackMate_XML(tmp_path / "trackmate/family.xml")
    (lineage,) = model.get_cell_lineages()
    assert (len(lineage.nodes), len(lineage.get_divisions())) == (7, 1)
    assert (model.get_space_unit(), model.get_time_step()) == ("micron", 60)


def test_ome_zarr_py_reads_image_and_labels(video_run, tmp_path):
    export_run(video_run, tmp_path, format="labels")
    nodes = list(Reader(parse_url(str(tmp_path / "labels/dish.ome.zarr")))())
    (labels,) = (node for node in nodes if node.load(Label))
    assert nodes[0].data[0].shape == labels.data[0].shape == (6, 96, 128)
    np.testing.assert_array_equal(labels.data[0][4], video_run.labels("dish", 4))
