"""The location of data that can be recomputed or downloaded again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return the cache of tracks, image features and networks; CELLSENSE_CACHE overrides it."""
    return Path(os.environ.get("CELLSENSE_CACHE") or user_cache_path("cellsense", appauthor=False))
