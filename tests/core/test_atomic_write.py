import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellsense_live.core.atomic_write import write_atomically


def test_failed_write_keeps_the_previous_content_and_no_temporary_file(tmp_path):
    def generate_parts():
        yield b"new"
        raise OSError(errno.ENOSPC, "No space left")

    write_atomically(path := tmp_path / "file", [b"o", b"ld"])
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, generate_parts())
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_content_is_synchronised_before_the_file_appears(tmp_path, monkeypatch):
    path, calls = tmp_path / "file", []
    monkeypatch.setattr(os, "fsync", lambda fd: calls.append((os.fstat(fd).st_size, path.exists())))
    write_atomically(path, [b"12345"])
    assert calls[0] == (5, False)


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_exactly_one_exclusive_writer_succeeds(tmp_path, monkeypatch, has_hard_links):
    def refuse_link(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse_link)
    path = tmp_path / "file"
    with ThreadPoolExecutor(8) as pool:
        writes = [
            pool.submit(write_atomically, path, [bytes([i])], overwrite=False) for i in range(8)
        ]
    errors = [type(write.exception()) for write in writes]
    assert errors.count(FileExistsError) == 7
    assert path.read_bytes() == bytes([errors.index(type(None))])
    assert list(tmp_path.iterdir()) == [path]
