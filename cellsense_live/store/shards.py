"""One image as one shard of the Zarr 3 `sharding_indexed` codec.

A shard holds an optional header, checksummed Zstandard chunks, and their index. The index gives
each chunk's offset, so other Zarr readers skip the header. zarr itself is slower
(`python -m benchmarks.shards`), cannot write the header, and never calls fsync.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs.zstd import Zstd

from cellsense_live.core.arrays import Image

CHUNK_SIZE_PX = 512
CODEC = Zstd(level=1, checksum=True)

Shape = tuple[int, int]

_HEADER_MAGIC = b"CSLFRAME"
_HEADER_LENGTH_BYTES = 2
_CHECKSUM_BYTES = 4
_INDEX_ENTRY_BYTES = 16

_ENCODER_POOL = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))


def get_chunk_layout(shape: Shape) -> tuple[Shape, Shape]:
    """Return the shape of a chunk in pixels, and the number of chunks along y and x."""
    chunk_shape = min(CHUNK_SIZE_PX, shape[0]), min(CHUNK_SIZE_PX, shape[1])
    return chunk_shape, (-(-shape[0] // chunk_shape[0]), -(-shape[1] // chunk_shape[1]))


def encode_shard(image: Image, header: bytes = b"") -> list[bytes]:
    """Encode one image.

    Parameters
    ----------
    image
        The pixels, of shape (height, width).
    header
        Up to 65,535 bytes that `read_header` returns.

    Returns
    -------
    list of bytes
        The parts of the shard, in file order.
    """
    (height, width), grid_shape = get_chunk_layout(image.shape)

    def encode_chunk_row(row: int) -> list[bytes]:
        chunk = np.empty((height, width), image.dtype.newbyteorder("<"))
        encoded = []
        for column in range(grid_shape[1]):
            block = image[row * height : (row + 1) * height, column * width : (column + 1) * width]
            if block.shape != chunk.shape:
                chunk[:] = 0
            chunk[: block.shape[0], : block.shape[1]] = block
            encoded.append(CODEC.encode(chunk))
        return encoded

    map_rows = _ENCODER_POOL.map if grid_shape[0] > 1 else map
    chunks = list(chain.from_iterable(map_rows(encode_chunk_row, range(grid_shape[0]))))
    header_length = len(header).to_bytes(_HEADER_LENGTH_BYTES, "little")
    prefix = _HEADER_MAGIC + header_length + _append_checksum(header) if header else b""
    sizes = np.array([len(chunk) for chunk in chunks])
    offsets = len(prefix) + np.cumsum(sizes) - sizes
    index = np.column_stack([offsets, sizes]).astype("<u8").tobytes()
    return [prefix, *chunks, _append_checksum(index)]


def read_header(path: Path) -> bytes:
    """Return the header of the shard at `path`.

    Raises OSError if the file is unreadable, and ValueError if it has no intact header.
    """
    with path.open("rb") as file:
        if file.read(len(_HEADER_MAGIC)) != _HEADER_MAGIC:
            raise ValueError("the shard has no header")
        length = int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")
        return _verify_checksum(file.read(length + _CHECKSUM_BYTES))


def decode_shard(
    path: Path, shape: Shape, dtype: np.dtype[Any], rows: range, columns: range
) -> Image:
    """Read a region of a shard, decoding only the chunks that it overlaps.

    Parameters
    ----------
    path
        The shard's file.
    shape, dtype
        The whole image's (height, width) in pixels, and its pixel type.
    rows, columns
        The region, in pixels, with a step of 1.

    Returns
    -------
    ndarray
        The pixels, of shape (len(rows), len(columns)).

    Raises
    ------
    OSError, ValueError, RuntimeError
        If the file is missing, truncated or corrupt.
    """
    (height, width), grid_shape = get_chunk_layout(shape)
    chunk = np.empty((height, width), dtype.newbyteorder("<"))
    image = np.empty((len(rows), len(columns)), dtype)
    with path.open("rb") as file:
        index_bytes = _INDEX_ENTRY_BYTES * grid_shape[0] * grid_shape[1]
        file.seek(-index_bytes - _CHECKSUM_BYTES, os.SEEK_END)
        index = np.frombuffer(_verify_checksum(file.read()), "<u8").reshape(*grid_shape, 2).tolist()
        for (row, image_y, chunk_y), (column, image_x, chunk_x) in product(
            _find_overlaps(rows, height), _find_overlaps(columns, width)
        ):
            offset, size = index[row][column]
            file.seek(offset)
            CODEC.decode(file.read(size), out=chunk)
            image[image_y, image_x] = chunk[chunk_y, chunk_x]
    return image


def _find_overlaps(region: range, chunk_size: int) -> list[tuple[int, slice, slice]]:
    """Return (chunk index, slice of the region, slice of the chunk) for each overlapped chunk."""
    overlaps = []
    first_start = region.start // chunk_size * chunk_size
    for start in range(first_start, region.stop if region else 0, chunk_size):
        low, high = max(start, region.start), min(start + chunk_size, region.stop)
        region_slice = slice(low - region.start, high - region.start)
        overlaps.append((start // chunk_size, region_slice, slice(low - start, high - start)))
    return overlaps


def _append_checksum(data: bytes) -> bytes:
    return data + int(google_crc32c.value(data)).to_bytes(_CHECKSUM_BYTES, "little")


def _verify_checksum(data: bytes) -> bytes:
    """Return `data` without its trailing checksum. Raises ValueError on a mismatch."""
    payload = data[:-_CHECKSUM_BYTES]
    if _append_checksum(payload) != data:
        raise ValueError("the CRC-32C checksum does not match")
    return payload
