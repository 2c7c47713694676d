"""The shipped weight files. Importing this module loads no inference library."""

import hashlib
from functools import cache
from pathlib import Path

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")

DETECTION_WEIGHTS = WEIGHTS_DIRECTORY / "detection.onnx"
PHASE_WEIGHTS = WEIGHTS_DIRECTORY / "phase.onnx"
COMPACT_WEIGHTS = WEIGHTS_DIRECTORY / "compact.onnx"
SCALE_WEIGHTS = WEIGHTS_DIRECTORY / "scale.onnx"


@cache
def get_weights_digest() -> str:
    """Return the SHA-256 of the shipped weight files, in the order of their names, as hex."""
    digest = hashlib.sha256()
    for path in sorted(WEIGHTS_DIRECTORY.glob("*.onnx"), key=lambda path: path.name):
        digest.update(path.read_bytes())
    return digest.hexdigest()
