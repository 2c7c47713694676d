"""Before an interrupted run continues: is the stage origin unchanged, and is the sample there?"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cellsense_hardware.devices.driver_client import DeviceError
from cellsense_hardware.devices.microscope import Microscope
from cellsense_hardware.devices.settings import StagePosition
from cellsense_hardware.plan.resolved_plan import ImagingSite, ResolvedPlan
from cellsense_hardware.virtual.rig_state import CaptureContext
from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.frames import DamagedFrameError, FrameReader
from cellsense_live.store.journal import STORED, JournalReader, JournalRow

_MAX_REFERENCE_COUNT = 3
_MAX_ORIGIN_SHIFT_UM = 100.0
_THUMBNAIL_SIDE_PX = 256
_MAX_SHIFT_FRACTION = 0.1  # of the field's side
_MIN_BASELINE_SIMILARITY = 0.3  # below it, a field cannot be told from an unrelated one
_MAX_REQUIRED_SIMILARITY = 0.25
_ADVICE = "Check the sample and the stage, then resume the run to continue without this check."


class _Reference(NamedTuple):
    """A position's last stored frame, and the similarity that a new image of it must reach."""

    site: ImagingSite
    row: JournalRow
    image: Image
    required_similarity: float

    def matches(self, image: Image) -> bool:
        return measure_similarity(self.image, image) >= self.required_similarity


def measure_similarity(first: Image, second: Image) -> float:
    """Return the peak correlation, -1 to 1, of two (height, width) images over small shifts."""
    first, second = _filter_thumbnail(first), _filter_thumbnail(second)
    if first.shape != second.shape or min(first.std(), second.std()) < 1e-3:
        return 0.0
    dy, dx = (int(side * _MAX_SHIFT_FRACTION) for side in first.shape)
    template = first[dy : first.shape[0] - dy, dx : first.shape[1] - dx]
    return float(cv2.matchTemplate(second, template, cv2.TM_CCOEFF_NORMED).max())


def verify_sample(
    run_directory: Path, resolved_plan: ResolvedPlan, microscope: Microscope, now_s: float
) -> None:
    """Compare new images with the last stored frames. One position that matches is enough.

    Parameters
    ----------
    run_directory, resolved_plan
        The interrupted run.
    microscope
        Its microscope, which has not moved since it was loaded.
    now_s
        The present run time in seconds.

    Raises
    ------
    DeviceError
        If a device fails, so that nothing is known yet.
    CellSenseError
        If the stage origin or the sample has changed.
    """
    all_references = _iter_references(run_directory, resolved_plan, now_s)
    if not (references := list(islice(all_references, _MAX_REFERENCE_COUNT))):
        return
    latest, current = references[0], microscope.get_position()
    shift_um = math.dist(
        (current.x_um or 0, current.y_um or 0, current.z_um or 0),
        (latest.row.x_um or 0, latest.row.y_um or 0, latest.row.z_um or 0),
    )
    # This comes before any move, as a lost origin can drive the objective into the dish. Dust on
    # the camera can make all fields match, and then proves nothing.
    if (
        shift_um > _MAX_ORIGIN_SHIFT_UM
        and not any(latest.matches(other.image) for other in references[1:])
        and latest.matches(_snap_image(microscope, latest.row, now_s))
    ):
        raise CellSenseError(
            f"The stage origin has changed: the camera still shows {latest.site.position.name}, "
            f"but the coordinates are {shift_um:.0f} µm off. Nothing was moved. {_ADVICE}"
        )
    for reference in references:
        target = reference.site.stage_position
        z_um = None if target.z_um is None else reference.row.z_um  # with the autofocus correction
        microscope.move_stage(StagePosition(x_um=target.x_um, y_um=target.y_um, z_um=z_um))
        if reference.matches(_snap_image(microscope, reference.row, now_s)):
            return
    names = ", ".join(reference.site.position.name for reference in references)
    raise CellSenseError(f"The field at {names} no longer matches its last frame. {_ADVICE}")


def _iter_references(
    run_directory: Path, resolved_plan: ResolvedPlan, now_s: float
) -> Iterator[_Reference]:
    """Yield the positions that are recognisable after this outage, the last visited first."""
    journal = JournalReader(run_directory)
    for row in sorted(journal.read_latest_rows(stored=True).values(), key=lambda row: -row.seq):
        site, outage_s = resolved_plan.sites[row.position], now_s - row.time_s
        earlier_rows = [
            other
            for other in journal.read_rows(position=row.position)
            if other.status == STORED and other.frame < row.frame
        ]
        if not earlier_rows:  # one frame does not show how fast the field changes
            continue
        with suppress(DamagedFrameError):
            frames = FrameReader(run_directory, site.position.name)
            image = frames.read(row.frame)
            # Cells move, so the baseline is how similar this field stayed over as long a time.
            earlier = min(earlier_rows, key=lambda r: abs(row.time_s - outage_s - r.time_s))
            baseline = measure_similarity(frames.read(earlier.frame), image)
            if baseline >= _MIN_BASELINE_SIMILARITY:
                yield _Reference(site, row, image, min(baseline / 2, _MAX_REQUIRED_SIMILARITY))


def _snap_image(microscope: Microscope, row: JournalRow, now_s: float) -> Image:
    context = CaptureContext(row.position, row.frame, now_s)
    result = microscope.snap_image(context, microscope.settings.max_light_s)
    if result.image is None:
        raise DeviceError(result.error)
    return result.image


def _filter_thumbnail(image: Image) -> Image:
    """Downsample, and remove pixel noise and uneven illumination."""
    scale = min(_THUMBNAIL_SIDE_PX / max(image.shape), 1)
    size = [max(round(side * scale), 1) for side in image.shape[::-1]]
    thumbnail = cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(thumbnail, (0, 0), 1) - cv2.GaussianBlur(thumbnail, (0, 0), 4)
