"""The test of whether a covariate, rather than the treatment, could explain a difference."""

from collections.abc import Mapping, Sequence

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.contrasts import Contrast, estimate_contrasts
from cellsense_live.core.covariates import COVARIATES

_ALPHA = 0.05
_MAX_OVERLAP_SDS = 3.0  # groups further apart have no wells at common values of the covariate


def find_confounders(
    outcome: Floats, groups: Ints, blocks: Ints, covariates: Mapping[str, Floats]
) -> dict[int, list[str]]:
    """Find the covariates that alone could explain a group's difference from group 0.

    Such a covariate differs between the two groups significantly, and by its `min_ratio` or more.
    Also, either the groups do not overlap in it, so that no adjustment can be trusted, or the
    difference in `outcome` is not significant after adjustment for it.

    Parameters
    ----------
    outcome
        (w,) the value of each well.
    groups, blocks
        (w,) group and experiment index of each well.
    covariates
        (w,) positive values by key of `COVARIATES`; NaN where unknown.

    Returns
    -------
    dict[int, list[str]]
        Keys of `covariates`, for each group that has a confounder.
    """
    confounders: dict[int, list[str]] = {}
    for name, values in covariates.items():
        is_known = (values > 0) & np.isfinite(outcome)
        log_values, min_difference = np.log(values[is_known]), np.log(COVARIATES[name].min_ratio)
        design = groups[is_known], blocks[is_known]
        if 0 not in design[0] or np.ptp(log_values) < min_difference:
            continue
        imbalances = {
            group: contrast
            for group, contrast in estimate_contrasts(
                log_values, *design, pool_experiments=False
            ).items()
            if abs(contrast.difference) >= min_difference and _is_significant(contrast)
        }
        if not imbalances:
            continue
        unadjusted, adjusted = (
            estimate_contrasts(outcome[is_known], *design, covariate=term, pool_experiments=False)
            for term in (None, log_values)
        )
        for group, imbalance in imbalances.items():
            if (
                abs(imbalance.difference) > _MAX_OVERLAP_SDS * imbalance.residual_sd
                or not _is_significant(adjusted[group])
                or adjusted[group].difference * unadjusted[group].difference <= 0
            ):
                confounders.setdefault(group, []).append(name)
    return confounders


def describe_confounders(names: Sequence[str]) -> str:
    """Return a sentence that names the confounders; `names` are keys of `COVARIATES`."""
    labels = " and ".join(COVARIATES[name].label for name in names)
    return (
        f"The conditions differed in {labels} from the first frames, "
        "and that alone could explain the result."
    )


def _is_significant(contrast: Contrast) -> bool:
    return contrast.degrees_of_freedom > 0 and contrast.compute_p_value() < _ALPHA
