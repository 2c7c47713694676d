"""Fingerprints: digests of the inputs of a derived result."""

import hashlib

from pydantic_core import to_json

_FINGERPRINT_LENGTH = 24


def compute_fingerprint(**inputs: object) -> str:
    """Hash named inputs.

    Parameters
    ----------
    **inputs
        JSON-compatible values, pydantic models or dataclasses. The order of the arguments does
        not matter; the order of items within a value does.

    Returns
    -------
    str
        24 hexadecimal digits, the same on every platform and safe as a file name.
    """
    return hashlib.sha256(to_json(sorted(inputs.items()))).hexdigest()[:_FINGERPRINT_LENGTH]
