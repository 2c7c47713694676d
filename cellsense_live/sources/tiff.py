"""Reader for TIFF stacks, ImageJ hyperstacks, MetaMorph stacks and OME-TIFF."""

import weakref
from collections import Counter
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import RESUNIT, TiffFile, TiffPageSeries

from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.file_types import TIFF_SUFFIXES, get_base_name
from cellsense_live.sources.stack import ImageStack, check_image_size
from cellsense_live.sources.units import (
    get_micrometres_per_unit,
    get_seconds_per_unit,
    scale_positive_value,
)
from cellsense_live.sources.wells import format_well_name

_UM_PER_RESOLUTION_UNIT = {
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1.0,
}


def open_tiff(path: Path) -> list[ImageStack]:
    """Open the positions that start in a TIFF file.

    Parameters
    ----------
    path : Path
        The file. Positions that start in other files of an OME set are omitted.

    Returns
    -------
    list[ImageStack]
        One stack for each position; empty for a continuation file.

    Raises
    ------
    CellSenseError
        If the file is truncated or its time axis is unknown.
    """
    file = _SharedTiffFile(path)
    tiff = file.tiff
    _check_not_truncated(tiff)
    if tiff.series[0].kind == "ome":
        return _open_ome_series(file, path)
    first_series = tiff.series[0]
    matching_series = [series for series in tiff.series if series.shape == first_series.shape]
    stacks = [_open_series(file, series, get_base_name(path)) for series in matching_series]
    if len(matching_series) > 1 and len(first_series) == 1:  # written page by page, one series each
        page_stacks = stacks
        stacks = [
            replace(
                page_stacks[0],
                frame_count=len(page_stacks),
                read_plane=lambda t, c, z: page_stacks[t].read_plane(0, c, z),
            )
        ]
    stacks = [_apply_tiff_calibration(stack, tiff, path) for stack in stacks]
    is_array = first_series.kind == "shaped" and first_series.keyframe.axes == "SYX"
    return (
        [_split_samples_into_planes(stack, first_series.keyframe.shape[0]) for stack in stacks]
        if is_array
        else stacks
    )


def _split_samples_into_planes(stack: ImageStack, sample_count: int) -> ImageStack:
    """Treat samples as planes: tifffile saves 3 or 4 frames or channels as colour samples."""
    if stack.frame_count > 1:
        return replace(
            stack,
            channel_names=[""] * sample_count,
            read_plane=lambda t, c, z: stack.read_plane(t, 0, z)[..., c],
        )
    return replace(
        stack,
        z_count=sample_count,
        has_ambiguous_z=True,
        read_plane=lambda t, c, z: stack.read_plane(t, c, 0)[..., z],
    )


def _check_not_truncated(tiff: TiffFile) -> None:
    """Raise if the last page's next-page offset is not zero. tifffile only logs this."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise CellSenseError(
            f"{tiff.filename} is truncated. Copy it again or, if that is all there is, open it in "
            "Fiji and save what is left."
        )


def _read_linked_ome_xml(tiff: TiffFile, path: Path) -> str | None:
    """Return the OME-XML that a `BinaryOnly` file refers to, which tifffile does not load."""
    xml = tiff.ome_metadata or ""
    link = ElementTree.fromstring(xml).find("{*}BinaryOnly") if "BinaryOnly" in xml else None
    if link is None:
        return None
    metadata_path = path.with_name(Path(link.attrib["MetadataFile"]).name)
    if not metadata_path.is_file():
        tiff.close()
        raise CellSenseError(
            f"{path.name} has its axes and calibration in {metadata_path.name}, which is missing. "
            "Copy that file into the same directory."
        )
    if metadata_path.suffix.lower() not in TIFF_SUFFIXES:
        return metadata_path.read_text("utf-8")
    with TiffFile(metadata_path) as metadata_file:
        return metadata_file.ome_metadata


class _SharedTiffFile:
    """A thread-safe TIFF file that closes when it is garbage collected."""

    def __init__(self, path: Path) -> None:
        # Micro-Manager's OME metadata has the position names and timestamps that its index lacks.
        self.tiff = TiffFile(path, is_mmstack=False)
        if linked_xml := _read_linked_ome_xml(self.tiff, path):
            self.tiff.close()
            self.tiff = TiffFile(path, is_mmstack=False, omexml=linked_xml)
        self._lock = Lock()
        weakref.finalize(self, self.tiff.close)

    def read_plane(self, series: TiffPageSeries, plane_index: int) -> Image:
        page = series.keyframe
        with self._lock:
            if series.dataoffset is not None:  # contiguous; ImageJ files over 4 GB list one page
                handle = self.tiff.filehandle
                handle.seek(series.dataoffset + plane_index * page.nbytes)
                image = handle.read_array(self.tiff.byteorder + series.dtype.char, page.size)
            else:
                stored_page = series[plane_index]
                if stored_page is None:
                    raise ValueError("it was not recorded.")
                handle = stored_page.parent.filehandle
                is_external_file = handle.closed
                handle.open()
                try:
                    image = stored_page.asarray()
                finally:
                    if is_external_file:
                        handle.close()
        image = image.reshape(page.shape)
        return np.moveaxis(image, 0, -1) if page.axes == "SYX" else image


def _open_series(file: _SharedTiffFile, series: TiffPageSeries, name: str) -> ImageStack:
    page, source = series.keyframe, file.tiff.filename
    outer_axes = [
        (axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1
    ]
    outer_axes = outer_axes[: len(outer_axes) - sum(size > 1 for size in page.shape)]
    axes, shape = "".join(axis for axis, _ in outer_axes), [size for _, size in outer_axes]
    if "T" not in axes and axes.count("I") + axes.count("Q") == 1:
        axes = axes.replace("I", "T").replace("Q", "T")
    if set(axes) - set("TCZ") or page.axes not in ("YX", "YXS", "SYX"):
        raise CellSenseError(
            f"{source} has the shape {series.shape}, and does not say which axis is time. "
            "Save it as an ImageJ hyperstack or as OME-TIFF."
        )
    check_image_size(source, page.imagelength, page.imagewidth, int(np.prod(shape)))
    sizes = dict(zip(axes, shape, strict=True))

    def get_plane_index(t: int, c: int, z: int) -> int:
        indices = {"T": t, "C": c, "Z": z}
        return int(np.ravel_multi_index([indices[axis] for axis in axes], shape)) if axes else 0

    frame_count = sizes.get("T", 1)
    is_ome = series.kind == "ome"
    return ImageStack(
        name,
        lambda t, c, z: file.read_plane(series, get_plane_index(t, c, z)),
        frame_count,
        [""] * sizes.get("C", 1),
        sizes.get("Z", 1),
        missing_frames=frozenset(
            t for t in range(frame_count) if is_ome and series[get_plane_index(t, 0, 0)] is None
        ),
    )


def _apply_tiff_calibration(stack: ImageStack, tiff: TiffFile, path: Path) -> ImageStack:
    """Add TIFF and ImageJ calibration, ignoring dots per inch and the playback rate `fps`."""
    page = tiff.pages.first
    imagej: dict[str, Any] = tiff.imagej_metadata or {}
    if imagej.get("images", 1) > stack.frame_count * stack.z_count * len(stack.channel_names):
        raise CellSenseError(
            f"{path.name} declares {imagej['images']} images, but is truncated. Copy it again."
        )
    unit_um = get_micrometres_per_unit(imagej.get("unit")) or _UM_PER_RESOLUTION_UNIT.get(
        RESUNIT(page.resolutionunit)
    )
    units_um = unit_um, get_micrometres_per_unit(imagej.get("yunit")) or unit_um
    x, y = (
        scale_positive_value(1 / pixels_per_unit, axis_unit_um) if pixels_per_unit else None
        for pixels_per_unit, axis_unit_um in zip(page.resolution, units_um, strict=True)
    )
    return replace(
        stack,
        pixel_yx_um=_read_metamorph_pixel_size(tiff)
        or ((y, x) if "XResolution" in page.tags else (None, None)),
        interval_s=scale_positive_value(
            imagej.get("finterval"), get_seconds_per_unit(imagej.get("tunit", "s"))
        ),
        has_ambiguous_z=bool(imagej)
        and imagej.get("spacing", 1) == 1
        and len(stack.channel_names) == 1,
    )


def _read_metamorph_pixel_size(tiff: TiffFile) -> tuple[float | None, float | None] | None:
    """Return (y, x) in µm from MetaSeries or STK metadata, or None if it is not calibrated."""
    plane = (tiff.metaseries_metadata or {}).get("PlaneInfo", {})
    stk = tiff.stk_metadata or {}
    if plane.get("spatial-calibration-state"):
        y, x, unit = (plane.get(f"spatial-calibration-{key}") for key in ("y", "x", "units"))
    elif stk.get("SpatialCalibration"):
        y, x, unit = (stk.get(key) for key in ("YCalibration", "XCalibration", "CalibrationUnits"))
    else:
        return None
    unit_um = get_micrometres_per_unit(unit)
    return scale_positive_value(y, unit_um), scale_positive_value(x, unit_um)


def _open_ome_series(file: _SharedTiffFile, path: Path) -> list[ImageStack]:
    root = ElementTree.fromstring(file.tiff.ome_metadata or "")
    images = root.findall("{*}Image")
    wells_by_image_id = {
        reference.get("ID"): format_well_name(int(well.attrib["Row"]), int(well.attrib["Column"]))
        for well in root.iterfind("{*}Plate/{*}Well")
        for reference in well.iterfind("{*}WellSample/{*}ImageRef")
        if len(root.findall("{*}Plate")) == 1
    }
    images_by_name = {image.get("Name"): image for image in images}
    if len(images) != len(file.tiff.series):  # the files of some positions are missing
        name_counts = Counter(image.get("Name") for image in images)
        images = [
            images_by_name[series.name]
            for series in file.tiff.series
            if name_counts[series.name] == 1
        ]
    stacks = []
    for series, image in zip(file.tiff.series, images, strict=True):
        first_page = next((page for page in series if page is not None), None)
        if first_page is not None and first_page.parent.filename == file.tiff.filename:
            stage_label = image.find("{*}StageLabel")
            name = None if stage_label is None else stage_label.get("Name")
            name = name or (image.get("Name") if len(images) > 1 else None) or get_base_name(path)
            stack = _apply_ome_calibration(_open_series(file, series, name), image)
            stacks.append(replace(stack, well=wells_by_image_id.get(image.get("ID"))))
    return stacks


def _apply_ome_calibration(stack: ImageStack, image: ElementTree.Element) -> ImageStack:
    pixels = image.findall("{*}Pixels")[0]
    y, x = (
        scale_positive_value(
            pixels.get(key), get_micrometres_per_unit(pixels.get(f"{key}Unit", "um"))
        )
        for key in ("PhysicalSizeY", "PhysicalSizeX")
    )
    times_s = np.full(stack.frame_count, np.nan)
    for plane in pixels.iterfind("{*}Plane[@DeltaT]"):
        unit_s, t = get_seconds_per_unit(plane.get("DeltaTUnit", "s")), int(plane.attrib["TheT"])
        if unit_s and t < stack.frame_count:
            times_s[t] = np.fmin(times_s[t], float(plane.attrib["DeltaT"]) * unit_s)
    channel_names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
    increment_unit_s = get_seconds_per_unit(pixels.get("TimeIncrementUnit", "s"))
    # An aborted acquisition still lists all planned frames.
    frame_count = max(set(range(stack.frame_count)) - stack.missing_frames, default=0) + 1
    return replace(
        stack,
        frame_count=frame_count,
        missing_frames=frozenset(t for t in stack.missing_frames if t < frame_count),
        channel_names=channel_names
        if len(channel_names) == len(stack.channel_names)
        else stack.channel_names,
        pixel_yx_um=(y, x),
        interval_s=scale_positive_value(pixels.get("TimeIncrement"), increment_unit_s),
        times_s=times_s[:frame_count],
    )
