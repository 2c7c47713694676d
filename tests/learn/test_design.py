import numpy as np
import pytest

from cellsense_live.learn.dataset.design import StudyDesign
from cellsense_live.learn.validation.significance import get_untestable_reason


def make_design(*experiments, reference=None):
    """Each experiment is a string with a digit, the class, for each well."""
    labels = np.array([int(label) for wells in experiments for label in wells])
    experiment_index = np.repeat(np.arange(len(experiments)), [len(wells) for wells in experiments])
    return StudyDesign(labels, experiment_index, labels != reference)


@pytest.mark.parametrize(
    ("experiments", "held_out", "confounded", "partition_count"),
    [
        (["0", "1"], None, True, 1),
        (["0", "0", "1", "1"], "experiment", True, 3),
        (["0"] * 3 + ["1"] * 4, "experiment", True, 35),
        (["0000", "1111"], "well", True, 1),
        (["00001111"], "well", False, 35),
        (["01"] * 5, "experiment", False, 16),
        (["01"] * 6, "experiment", False, 32),
        (["0123"] * 2, "experiment", False, 24),
    ],
)
def test_design_determines_holdout_confounding_and_testability(
    experiments, held_out, confounded, partition_count
):
    design = make_design(*experiments)
    assert (design.held_out, design.confounded) == (held_out, confounded)
    assert 1 + len(design.make_permutations(199)) == partition_count
    assert (get_untestable_reason(design) is None) == (partition_count >= 20)


def test_no_fold_splits_an_experiment_or_holds_out_a_whole_class():
    design = make_design(*["00", "11"] * 2, *["22"] * 20)
    folds = design.make_folds()
    assert np.sum(folds, axis=0).tolist() == [1] * 48
    for is_held_out in folds:
        assert not set(design.experiments[is_held_out]) & set(design.experiments[~is_held_out])
        assert set(design.labels[~is_held_out]) == {0, 1, 2}


def test_permutations_respect_the_design():
    observed = make_design("0112", "0122", "11", "222", reference=0)
    for permuted in observed.make_permutations(50):
        labels = "".join(map(str, permuted.labels))
        assert (labels[0], labels[4]) == ("0", "0")
        assert (sorted(labels[:4]), sorted(labels[4:8])) == (list("0112"), list("0122"))
        assert labels[8:] in ("11222", "22111")
