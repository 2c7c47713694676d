"""A study's design: its cross-validation folds and its exchangeable labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cellsense_live.core.arrays import Bools, Ints

_MAX_FOLD_COUNT = 10
_DRAWS_PER_PERMUTATION = 20  # random draws allowed per distinct permutation


@dataclass(frozen=True)
class StudyDesign:
    """The class and experiment of w wells."""

    labels: Ints  # (w,)
    experiments: Ints  # (w,) numbered from 0
    is_scored: Bools  # (w,) False for a control well to which the others are normalised

    @cached_property
    def _well_counts(self) -> Ints:
        """The (experiments, classes) well counts."""
        counts = np.zeros((self.experiments.max() + 1, self.labels.max() + 1), np.int64)
        np.add.at(counts, (self.experiments, self.labels), 1)
        return counts

    @cached_property
    def held_out(self) -> Literal["experiment", "well"] | None:
        """The largest unit that can be held out with two classes still trained and scored."""
        scored_classes = np.unique(self.labels[self.is_scored])
        if ((self._well_counts > 0).sum(axis=0)[scored_classes] > 1).sum() > 1:
            return "experiment"
        return "well" if (self._well_counts.sum(axis=0)[scored_classes] > 1).sum() > 1 else None

    @property
    def confounded(self) -> bool:
        """Whether there are two conditions that share no experiment."""
        present = self._well_counts[:, self._well_counts.any(axis=0)] > 0
        return not (present.T @ present).all()

    def make_folds(self, max_count: int = _MAX_FOLD_COUNT) -> list[Bools]:
        """Assign the held-out units to folds, round-robin.

        Parameters
        ----------
        max_count
            The maximum number of folds.

        Returns
        -------
        list[Bools]
            One (w,) mask of held-out wells per fold.
        """
        if self.held_out == "experiment":
            # Sorting experiments by their set of classes stratifies the round-robin assignment.
            class_set = np.unique(self._well_counts > 0, axis=0, return_inverse=True)[1]
            first_experiment = np.unique(class_set, return_index=True)[1]
            experiment_rank = np.argsort(np.argsort(first_experiment[class_set], kind="stable"))
            fold = experiment_rank[self.experiments] % max_count
        else:
            same_class = self.labels[:, None] == self.labels
            rank = np.tril(same_class, -1).sum(axis=1)
            fold = np.where(same_class.sum(axis=1) > 1, rank % max_count, -1)
        return [fold == index for index in np.unique(fold[fold >= 0])]

    def make_permutations(self, max_count: int) -> list["StudyDesign"]:
        """Draw seeded label permutations that partition the wells in distinct ways.

        Wells exchange labels within their experiment. Single-class experiments exchange labels as
        units.

        Parameters
        ----------
        max_count
            The maximum number of permutations.

        Returns
        -------
        list['StudyDesign']
            Permuted designs, without this design's own partition.
        """
        groupings = {_get_partition_key(self.labels)}
        permutations = []
        for _, labels in zip(
            range(_DRAWS_PER_PERMUTATION * max_count),
            self._generate_permuted_labels(),
            strict=False,
        ):
            if (grouping := _get_partition_key(labels)) not in groupings:
                groupings.add(grouping)
                permutations.append(StudyDesign(labels, self.experiments, self.is_scored))
                if len(permutations) == max_count:
                    break
        return permutations

    def _generate_permuted_labels(self) -> Iterator[Ints]:
        rng = np.random.default_rng(0)
        is_single_class = (self._well_counts > 0).sum(axis=1) == 1
        in_single_class = is_single_class[self.experiments]
        exchangeable = np.flatnonzero(self.is_scored & ~in_single_class)
        exchangeable = exchangeable[np.argsort(self.experiments[exchangeable], kind="stable")]
        experiment_labels = self._well_counts.argmax(axis=1)
        while True:
            labels = self.labels.copy()
            labels[exchangeable] = labels[
                exchangeable[
                    np.argsort(self.experiments[exchangeable] + rng.random(len(exchangeable)))
                ]
            ]
            experiment_labels[is_single_class] = rng.permutation(experiment_labels[is_single_class])
            yield np.where(
                in_single_class & self.is_scored, experiment_labels[self.experiments], labels
            )


def _get_partition_key(labels: Ints) -> bytes:
    """Return a key that is equal for labellings that differ only in the class names."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first[inverse].tobytes()
