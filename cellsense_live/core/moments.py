"""Skewness and kurtosis from central moments."""

import numpy as np

from cellsense_live.core.arrays import Floats


def standardise_moments(
    variance: Floats, third_moment: Floats, fourth_moment: Floats
) -> tuple[Floats, Floats]:
    """Convert population central moments to skewness and kurtosis.

    Parameters
    ----------
    variance, third_moment, fourth_moment
        Central moments of order 2, 3 and 4, all of one shape.

    Returns
    -------
    skewness, kurtosis
        Of that shape; NaN where `variance` is not positive. A normal distribution has kurtosis 3.
    """
    variance = np.where(variance > 0, variance, np.nan)
    return third_moment / variance**1.5, fourth_moment / variance**2
