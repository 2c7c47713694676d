"""A directory that the test process cannot write to."""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

UNPRIVILEGED_USER_ID = 65534


@contextmanager
def read_only_copy(directory):
    """Yield a read-only copy of `directory`. Root ignores modes, so it drops its privileges."""
    with tempfile.TemporaryDirectory() as parent:
        copy = shutil.copytree(directory, Path(parent) / directory.name)
        for path in [*copy.rglob("*"), copy, copy.parent]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        is_root = sys.platform != "win32" and os.geteuid() == 0
        if is_root:
            os.seteuid(UNPRIVILEGED_USER_ID)
        try:
            yield copy
        finally:
            if is_root:
                os.seteuid(0)
