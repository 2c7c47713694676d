"""The pyramid of a position's OME-Zarr 0.5 image, and its `zarr.json` documents."""

import json
from typing import Any

from cellsense_live.store.shards import CHUNK_SIZE_PX, CODEC, Shape, get_chunk_layout


def get_level_shapes(shape: Shape) -> list[Shape]:
    """Return the (height, width) of each level: at least two, halved until one chunk holds it."""
    shapes = [shape]
    while len(shapes) < 2 or max(shapes[-1]) > CHUNK_SIZE_PX:
        shapes.append((max(1, shapes[-1][0] // 2), max(1, shapes[-1][1] // 2)))
    return shapes


def encode_array_metadata(shape: Shape, dtype: str, frame_count: int) -> bytes:
    """Return the `zarr.json` of one level. It is built in memory because zarr calls no fsync."""
    import zarr  # slow to import, and readers never need it
    from zarr.codecs import ZstdCodec

    chunk_shape, grid_shape = get_chunk_layout(shape)
    memory_store: dict[str, Any] = {}
    zarr.create_array(
        memory_store,
        shape=(frame_count, *shape),
        dtype=dtype,
        chunks=(1, *chunk_shape),
        shards=(1, chunk_shape[0] * grid_shape[0], chunk_shape[1] * grid_shape[1]),
        compressors=ZstdCodec(level=CODEC.level, checksum=CODEC.checksum),
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=("t", "y", "x"),
    )
    return bytes(memory_store["zarr.json"].to_bytes())


def encode_group_metadata(
    name: str, level_count: int, interval_s: float, pixel_size_um: float
) -> bytes:
    """Return the `zarr.json` of the image. `pixel_size_um` is that of level 0."""

    def describe_level(level: int) -> dict[str, Any]:
        size_um = pixel_size_um * 2**level
        shift_um = (size_um - pixel_size_um) / 2
        return {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [interval_s, size_um, size_um]},
                {"type": "translation", "translation": [0.0, shift_um, shift_um]},
            ],
        }

    multiscale = {
        "name": name,
        "axes": [
            {"name": "t", "type": "time", "unit": "second"},
            {"name": "y", "type": "space", "unit": "micrometer"},
            {"name": "x", "type": "space", "unit": "micrometer"},
        ],
        "datasets": [describe_level(level) for level in range(level_count)],
        "type": "mean",
    }
    ome = {"version": "0.5", "multiscales": [multiscale]}
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"ome": ome}}
    return json.dumps(group, indent=2).encode()
