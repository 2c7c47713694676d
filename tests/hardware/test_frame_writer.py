import errno
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from cellsense_hardware.acquisition import frame_writer
from cellsense_hardware.acquisition.frame_writer import BackgroundWriter, DiskFullError
from cellsense_hardware.plan.resolved_plan import DISK_MARGIN_BYTES
from cellsense_live.core.layout import Position
from cellsense_live.store.frames import FrameWriter
from cellsense_live.store.journal import JournalReader, JournalRow, JournalWriter
from cellsense_live.store.manifest import Manifest


@pytest.fixture
def writer(tmp_path):
    positions = [Position(name="A1")]
    manifest = Manifest(
        origin="microscope", source="", pixel_size_um=1, interval_s=60, positions=positions
    )
    with JournalWriter(tmp_path) as journal:
        writer = BackgroundWriter(tmp_path, journal, manifest, frame_bytes=1000)
        writer.open_stores(3, [0])
        yield writer
        writer.close("stopped", None)


def test_a_transient_write_error_is_retried_and_a_persistent_one_is_a_gap(
    writer, tmp_path, monkeypatch
):
    write, failures = FrameWriter.write, {0: 2, 1: 99, 2: 0}

    def write_unreliably(self, frame, image, header):
        failures[frame] -= 1
        if failures[frame] >= 0:
            raise OSError(errno.EIO, "Input/output error")
        write(self, frame, image, header)

    monkeypatch.setattr(FrameWriter, "write", write_unreliably)
    monkeypatch.setattr(frame_writer, "_RETRY_DELAYS_S", (0, 0))
    for frame in range(3):
        writer.store_frame(JournalRow(0, frame, 60.0 * frame), np.ones((4, 4), np.uint8))
    writer.flush()
    journal = JournalReader(tmp_path)
    assert [row.status for row in journal.read_rows()] == ["stored", "write_failed", "stored"]
    assert "Input/output error" in journal.read_alerts()[0].message


def test_a_filling_disk_warns_every_half_hour_and_then_stops(writer, tmp_path, monkeypatch):
    disk = SimpleNamespace(free=DISK_MARGIN_BYTES + 50_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    writer.check_disk_space(JournalRow(0, 0, 0.0), remaining_frame_count=50)
    for frame in range(1, 40):
        writer.check_disk_space(JournalRow(0, frame, 60.0 * frame), remaining_frame_count=51)
    writer.flush()
    alerts = JournalReader(tmp_path).read_alerts()
    assert [(alert.kind, alert.frame) for alert in alerts] == [("low_disk", 1), ("low_disk", 31)]
    disk.free = DISK_MARGIN_BYTES + 1000
    with pytest.raises(DiskFullError, match="resume"):
        writer.check_disk_space(JournalRow(0, 40, 2400.0), remaining_frame_count=10)
