"""Effects and dose-response curves for one measure across a plate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cellsense_live.comparison.dose_response import fit_hill_curve
from cellsense_live.comparison.wells import Well
from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.comparison import DoseResponse, Effect
from cellsense_live.core.confounding import describe_confounders, find_confounders
from cellsense_live.core.contrasts import Contrast, estimate_contrasts
from cellsense_live.core.covariates import COVARIATES
from cellsense_live.core.evaluation import SIGNIFICANCE_LEVEL
from cellsense_live.core.layout import Position
from cellsense_live.core.measures import MEASURES, Measure, MeasureDefinition

_MIN_RATIO_VALUE = 1e-6  # the floor before the logarithm if every well is at 0
_MOLAR_FACTORS = {"M": 1, "mM": 1e-3, "uM": 1e-6, "µM": 1e-6, "μM": 1e-6, "nM": 1e-9, "pM": 1e-12}


class SequentialTest(NamedTuple):
    """One test of one measure, in the sequence of a run."""

    alpha: float  # for all conditions together
    elapsed_s: float  # after dosing; the `found_at_s` of a new finding
    is_final: bool
    previous_effects: Mapping[tuple[str, Measure], Effect]  # by condition and measure


@dataclass(frozen=True)
class MeasureTable:
    """One measure of the w wells that have it, on its tested scale: a ratio's is logarithmic."""

    measure: Measure
    wells: list[Well]
    conditions: list[str]  # other than the control
    responses: Floats  # (w,)
    baselines: Floats | None  # (w,)
    sampling_variances: Floats | None  # (w,) of `changes`
    groups: Ints  # (w,) 0 for the control, else 1 + the index into `conditions`
    experiments: Ints  # (w,)

    @classmethod
    def from_wells(
        cls, measure: Measure, wells: Sequence[Well], from_baseline: bool
    ) -> Self | None:
        """Collect `measure`; return None unless both a control and a treated well have it.

        With `from_baseline`, a measure that uses a baseline is a change from each well's own.
        """
        definition = MEASURES[measure]
        from_baseline &= definition.uses_baseline
        wells = [
            well
            for well in wells
            if measure in well.response and (measure in well.baseline or not from_baseline)
        ]
        records = [well.record for well in wells]
        if len({record.control for record in records}) < 2:
            return None
        conditions = list(dict.fromkeys(item.condition for item in records if not item.control))
        groups = np.array([0 if r.control else 1 + conditions.index(r.condition) for r in records])
        periods = [[well.response[measure] for well in wells]]
        periods += [[well.baseline[measure] for well in wells]] if from_baseline else []
        values, _, errors = np.array(periods, float).transpose(2, 0, 1)
        if definition.is_ratio:
            # Arrested cells have a speed of 0 plus estimation error, hence the floor.
            floor = max(definition.floor_fraction * values.mean(), _MIN_RATIO_VALUE)
            values = np.maximum(values, floor)
            values, errors = np.log(values), errors / values
        cell_counts = np.array([record.cells for record in records])
        return cls(
            measure,
            wells,
            conditions,
            values[0],
            values[1] if from_baseline else None,
            _smooth_variances((errors**2).sum(axis=0), cell_counts, groups),
            groups,
            np.unique([record.experiment for record in records], return_inverse=True)[1],
        )

    @property
    def definition(self) -> MeasureDefinition:
        """The registry's entry for the measure."""
        return MEASURES[self.measure]

    @property
    def changes(self) -> Floats:
        """(w,) the values that are tested."""
        return self.responses if self.baselines is None else self.responses - self.baselines

    def to_effect_unit(self, difference: Any) -> Any:
        """Convert a difference on the tested scale to the reported unit: per cent for a ratio."""
        return 100 * np.expm1(difference) if self.definition.is_ratio else difference

    def estimate_effects(self, test: SequentialTest) -> list[Effect]:
        """Estimate and test the effect of each of `conditions`.

        A finding needs a p-value below `test.alpha`, adjusted over conditions, for an effect
        beyond the measure's `min_effect`. An earlier one stands while the reported interval
        excludes 0 on the same side. Neither survives a confounder.
        """
        design = self.changes, self.groups, self.experiments
        contrasts = estimate_contrasts(*design, sampling_variances=self.sampling_variances)
        significant_groups = {
            group
            for group, contrast in contrasts.items()
            if contrast.reason is None and contrast.compute_p_value() < SIGNIFICANCE_LEVEL
        }
        covariates = {
            name: np.array([well.covariates.get(name, np.nan) for well in self.wells])
            for name in COVARIATES
        }
        confounders = find_confounders(*design, covariates) if significant_groups else {}
        return [
            self._build_effect(
                group, contrast, test, confounders.get(group, []) * (group in significant_groups)
            )
            for group, contrast in contrasts.items()
        ]

    def fit_dose_responses(self, effects: Sequence[Effect]) -> Iterator[DoseResponse]:
        """Fit a Hill curve to each compound's wells, relative to their experiment's control.

        Parameters
        ----------
        effects
            The result of `estimate_effects`. A confounded dose rules out an EC50.

        Returns
        -------
        Iterator[DoseResponse]
            One curve per compound and family of dose units.
        """
        is_control, values = self.groups == 0, self.changes
        experiment_controls = [
            is_control & (self.experiments == experiment) for experiment in self.experiments
        ]
        changes = values - [
            values[controls if controls.any() else is_control].mean()
            for controls in experiment_controls
        ]
        dose_series = defaultdict(list)
        for index, position in enumerate(well.position for well in self.wells):
            if position.dose is not None and not position.control:
                unit_family = "M" if position.dose_unit in _MOLAR_FACTORS else position.dose_unit
                dose_series[position.compound, unit_family].append(index)
        for (compound, _), indices in dose_series.items():
            wells = [self.wells[index] for index in indices]
            unit = wells[0].position.dose_unit
            doses = [_convert_dose(well.position, unit) for well in wells] + [0] * is_control.sum()
            conditions = {well.record.condition for well in wells}
            dose_effects = [effect for effect in effects if effect.condition in conditions]
            outcomes = [effect.differs for effect in dose_effects if effect.differs is not None]
            fields = fit_hill_curve(
                np.array(doses, np.float64),
                np.append(changes[indices], changes[is_control]),
                to_effect_unit=self.to_effect_unit,
                any_dose_differs=any(outcomes) if outcomes else None,
            )
            if confounded := next((effect for effect in dose_effects if effect.confounders), None):
                fields = {"points": fields["points"], "reason": f"No EC50. {confounded.reason}"}
            yield DoseResponse(compound=compound, measure=self.measure, dose_unit=unit, **fields)

    def _build_effect(
        self, group: int, contrast: Contrast, test: SequentialTest, confounders: list[str]
    ) -> Effect:
        condition, is_testable = self.conditions[group - 1], contrast.reason is None
        value, control_value = self._compute_means(self.responses, group, contrast)
        baselines = (
            self._compute_means(self.baselines, group, contrast)
            if self.baselines is not None
            else (None, None)
        )
        interval = p_value = found_at_s = None
        if is_testable:
            family_size = len(self.conditions) if test.is_final else 1
            interval = self.to_effect_unit(
                np.array(contrast.compute_interval(family_size))
            ).tolist()
        if interval and not confounders:
            condition_count, margin = len(self.conditions), self.definition.min_effect
            p_value = contrast.compute_p_value(condition_count) if test.is_final else None
            previous = test.previous_effects.get((condition, self.measure))
            if previous and previous.effect * interval[0] > 0 < previous.effect * interval[1]:
                found_at_s = previous.found_at_s
            margin_p_value = contrast.compute_p_value(condition_count, margin=margin)
            if found_at_s is None and margin_p_value < test.alpha:
                found_at_s = test.elapsed_s
        return Effect(
            condition=condition,
            measure=self.measure,
            value=value,
            control_value=control_value,
            baseline=baselines[0],
            control_baseline=baselines[1],
            effect=self.to_effect_unit(contrast.difference),
            effect_unit="%" if self.definition.is_ratio else self.definition.unit,
            interval=interval,
            wells=(self.groups == group).sum(),
            control_wells=(self.groups == 0).sum(),
            differs=found_at_s is not None if is_testable else None,
            found_at_s=found_at_s,
            reason=describe_confounders(confounders) if confounders else contrast.reason,
            p_value=p_value,
            degrees_of_freedom=contrast.degrees_of_freedom if is_testable else None,
            replicate_unit=contrast.replicate_unit,
            replicates=contrast.replicate_counts[0],
            control_replicates=contrast.replicate_counts[1],
            confounders=confounders,
        )

    def _compute_means(self, values: Floats, group: int, contrast: Contrast) -> tuple[float, float]:
        """Return the means of a group and the control, weighted so that they give the contrast."""
        mean = (contrast.coefficients * (self.groups == group)) @ values
        means = np.array([mean, mean - contrast.coefficients @ values])
        group_mean, control_mean = (np.exp(means) if self.definition.is_ratio else means).tolist()
        return group_mean, control_mean


def _smooth_variances(variances: Floats, cell_counts: Floats, groups: Ints) -> Floats | None:
    """Model the (w,) sampling variances as a variance per cell, over the cell count.

    A small well's own estimate is too noisy to weight by. The variance per cell is its
    condition's mean, or the plate's median if that is larger. Returns None if all are unknown.
    """
    cell_variances = variances * cell_counts
    is_known = ~np.isnan(cell_variances)
    if not (cell_variances[is_known] > 0).any():
        return None
    sums, counts = (np.bincount(groups, x) for x in (np.nan_to_num(cell_variances), is_known))
    floor = np.median(cell_variances[cell_variances > 0])
    smoothed: Floats = np.maximum(sums / np.maximum(counts, 1), floor)[groups] / cell_counts
    return smoothed


def _convert_dose(position: Position, unit: str | None) -> float:
    """Return the position's dose in `unit`, which is its own unit or another molar one."""
    factor = _MOLAR_FACTORS.get(position.dose_unit or "", 1) / _MOLAR_FACTORS.get(unit or "", 1)
    return float(f"{(position.dose or 0) * factor:.12g}")
