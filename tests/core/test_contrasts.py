import numpy as np
import pytest
from scipy.stats import ttest_ind, ttest_rel

from cellsense_live.core.confounding import find_confounders
from cellsense_live.core.contrasts import estimate_contrasts

GROUPS, ONE_BLOCK = np.repeat([0, 1], 4), np.zeros(8, int)


def test_similar_wells_give_the_ordinary_t_test():
    values = np.random.default_rng(0).normal(size=8)
    variances = np.linspace(1, 1.5, 8)
    contrast = estimate_contrasts(values, GROUPS, ONE_BLOCK, sampling_variances=variances)[1]
    expected = ttest_ind(values[4:], values[:4])
    assert contrast.compute_p_value() == pytest.approx(expected.pvalue)
    assert contrast.compute_interval() == pytest.approx(expected.confidence_interval())
    assert contrast.coefficients @ values == pytest.approx(contrast.difference)


def test_three_experiments_are_the_replicates():
    values = np.random.default_rng(0).normal(size=(3, 2, 4))
    experiments, groups, _ = (indices.ravel() for indices in np.indices(values.shape))
    contrast = estimate_contrasts(values.ravel(), groups, experiments)[1]
    assert (contrast.replicate_unit, contrast.replicate_counts) == ("experiment", (3, 3))
    assert contrast.compute_p_value() == pytest.approx(ttest_rel(*values.mean(axis=2).T).pvalue)


def test_small_wells_do_not_raise_the_false_positive_rate():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [12, 2])
    variances = 0.3**2 / np.where(groups, 10, 100)
    p_values = [
        estimate_contrasts(
            rng.normal(0, np.sqrt(variances + 0.04**2)),
            groups,
            0 * groups,
            sampling_variances=variances,
        )[1].compute_p_value()
        for _ in range(500)
    ]
    assert np.mean(np.less(p_values, 0.05)) < 0.075  # 0.2 with equal weights


@pytest.mark.parametrize(
    ("density_ratio", "treatment_effect", "expected"),
    [(2, 0, {1: ["density"]}), (1, 0.5, {}), (1.1, 0.5, {})],
)
def test_a_confounder_must_differ_between_groups(density_ratio, treatment_effect, expected):
    rng = np.random.default_rng(0)
    density = rng.lognormal(0, 0.02, 8) * density_ratio**GROUPS
    outcome = np.log(density) + treatment_effect * GROUPS + rng.normal(0, 0.03, 8)
    covariates = {"density": density, "focus": np.full(8, np.nan)}
    assert find_confounders(outcome, GROUPS, ONE_BLOCK, covariates) == expected


@pytest.mark.parametrize(("treatment_effect", "expected"), [(0, {1: ["density"]}), (0.5, {})])
def test_overlapping_groups_are_adjusted(treatment_effect, expected):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], 20)
    density = rng.lognormal(0.5 * groups, 0.3)
    outcome = np.log(density) + treatment_effect * groups + rng.normal(0, 0.05, 40)
    assert find_confounders(outcome, groups, 0 * groups, {"density": density}) == expected
