"""Type aliases for arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Image = NDArray[Any]
"""A grey frame, (rows, columns), of any numeric type."""

Checkpoint = dict[str, NDArray[Any]]
"""The state of a stage as named arrays, which `numpy.savez` stores without pickle."""
