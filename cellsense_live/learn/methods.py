"""The registry of methods, by the name used on the command line and in model files."""

from dataclasses import replace

from cellsense_live.core.errors import CellSenseError
from cellsense_live.learn.algorithms import auto, auto_format_1, cms, phenomics
from cellsense_live.learn.algorithms.interface import Method

METHODS: dict[str, Method] = {"auto": auto.AUTO_METHOD, **cms.VARIANTS, **phenomics.VARIANTS}

STORED_METHODS: dict[tuple[str, int], Method] = {
    ("auto", 1): replace(auto.AUTO_METHOD, describe=auto_format_1.extract_features),
    **{(name, method.feature_version): method for name, method in METHODS.items()},
}
"""By name and feature version: a model predicts from the features that it was trained on."""


def get_method(name: str) -> Method:
    """Return the method registered as `name`, or raise `CellSenseError` listing the names."""
    if name not in METHODS:
        raise CellSenseError(f"There is no method {name!r}. Choose one of: {', '.join(METHODS)}.")
    return METHODS[name]
