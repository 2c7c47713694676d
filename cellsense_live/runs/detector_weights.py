"""Which detector weights a run's results were made with, and which a new analysis would use."""

from cellsense_live.detect.weight_files import get_weights_digest
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.manifest import Manifest


def get_required_weights(manifest: Manifest) -> str | None:
    """Return the SHA-256 of the weights that analysis would use now; None if it uses none.

    The Hough detector needs the weights only to estimate the cell diameter.
    """
    settings = manifest.analysis
    if manifest.origin == "tracks" or settings.detector == "masks":
        return None
    if settings.detector == "hough" and settings.cell_diameter_um is not None:
        return None
    return get_weights_digest()


def read_recorded_weights(run: RunReader) -> str | None:
    """Return the SHA-256 of the weights behind the stored results; None if unknown or unused."""
    return run.results.read_version().detector_weights


def has_current_weights(run: RunReader) -> bool:
    """Return False if the next analysis would redo the stored results with other weights."""
    version = run.results.read_version()
    return not version.id or version.detector_weights == get_required_weights(run.manifest)


def has_mixed_weights(*runs: RunReader) -> bool:
    """Return True if the runs that use weights were not all analysed with the same ones."""
    digests = {read_recorded_weights(run) for run in runs if get_required_weights(run.manifest)}
    return len(digests) > 1
