"""Stored records of a method's accuracy on held-out data."""

from typing import Literal, Self

from pydantic import Field

from cellsense_live.core.serialization import StrictRecord

SIGNIFICANCE_LEVEL = 0.05

HoldoutScheme = Literal["experiment", "well", "cluster", "half"]
"""The held-out unit. The papers' schemes, `cluster` and `half`, overestimate accuracy."""

ValidationStatus = Literal["validated", "not validated", "no better than chance"]


class AccuracyScore(StrictRecord):
    """Class-balanced accuracy on tracks, clusters or wells."""

    balanced_accuracy: float
    interval: tuple[float, float]  # 95%, over experiments and wells
    count: int
    calibration_error: float
    confusion: list[list[int]]  # rows are true classes, columns predicted ones


class TimePointAccuracy(StrictRecord):
    """Balanced accuracy at one time after dosing."""

    elapsed_s: float
    track: float | None
    cluster: float | None
    well: float | None


class FeatureImportance(StrictRecord):
    """The drop in held-out wells' true-class probability when a feature is permuted."""

    feature: str
    loss: float
    medians: dict[str, float | None]  # by class; empty for a family of features


class FeatureFamilyAccuracy(StrictRecord):
    """Held-out balanced accuracy with one family of features alone."""

    name: str
    track: float | None
    well: float | None


class PaperScores(StrictRecord):
    """Accuracy under a scheme whose training and test sets share videos."""

    scheme: HoldoutScheme
    track: AccuracyScore | None
    cluster: AccuracyScore | None


class ValidationSummary(StrictRecord):
    """The short form of an evaluation, attached to every prediction."""

    status: ValidationStatus
    summary: str
    track_accuracy: float | None
    well_accuracy: float | None
    chance: float
    p_value: float | None
    unvalidated_classes: tuple[str, ...] = Field(
        (), description="Labels that `status` does not cover, though the model is validated."
    )
    training_well: bool = Field(False, description="The model was trained on these very cells.")

    def select_label(self, label: str | None) -> Self:
        """Return the summary for a prediction of `label`, which `status` may not cover."""
        if self.status != "validated" or label not in self.unvalidated_classes:
            return self
        return self._withdraw_status(f"The model does not tell {label} from every other condition.")

    def mark_as_training_well(self) -> Self:
        """Return the summary for a well that the model was trained on."""
        marked = self._withdraw_status(
            "The model was trained on this well, so its label is no test."
        )
        return marked.model_copy(update={"training_well": True})

    def _withdraw_status(self, reason: str) -> Self:
        status = "not validated" if self.status == "validated" else self.status
        summary = f"{status.capitalize()}. {reason}"
        if "(simulated cells)" in self.summary:
            summary += " It learned from simulated cells."
        return self.model_copy(update={"status": status, "summary": summary})


class Evaluation(StrictRecord):
    """Held-out results. The scores are those at the last time in `over_time`."""

    method: str
    classes: tuple[str, ...]
    simulated: bool
    experiments: int
    wells: int
    fewest_wells: int = 0  # of any one class
    held_out: HoldoutScheme | None  # None where a study is too small to hold anything out
    uses_control: bool = False
    confounded: bool = False
    chance: float
    track: AccuracyScore | None = None
    cluster: AccuracyScore | None = None
    well: AccuracyScore | None = None
    p_value: float | None = None
    p_value_reason: str | None = None  # why no test is possible
    permutations: int = 0
    # Told from every other class. None unless the test passed, and in format 1.
    distinct_classes: tuple[str, ...] | None = None
    confounders: tuple[str, ...] = ()  # keys of `COVARIATES` that could explain the accuracy
    confounding: str | None = None  # a sentence that names them
    labelled_share: float | None = None  # fraction of held-out tracks that are not outliers
    over_time: list[TimePointAccuracy] = Field(default_factory=list)
    features: list[FeatureImportance] = Field(default_factory=list)
    families: list[FeatureFamilyAccuracy] = Field(
        default_factory=list
    )  # where the method has both motility and appearance
    paper: PaperScores | None = None
    notes: list[str] = Field(default_factory=list)

    @property
    def validation(self) -> ValidationSummary:
        """The validation summary at the last time point."""
        status, detail = self._get_status(), self.p_value_reason or ""
        if self.well and self.p_value is not None:
            low, high = self.well.interval
            detail = (
                f"{self.well.balanced_accuracy:.0%} of wells right ({low:.0%} to {high:.0%}) with "
                f"whole {self.held_out}s held out; chance is {self.chance:.0%}, "
                f"p = {self.p_value:.2g}."
            )
            if self.p_value <= SIGNIFICANCE_LEVEL:
                detail += self._describe_unvalidated_classes()
            elif status == "not validated":
                detail += f" {self.fewest_wells} wells of a condition are too few to rule out luck."
        return ValidationSummary(
            status=status,
            summary=self._format_summary(status, detail),
            track_accuracy=self.track.balanced_accuracy if self.track else None,
            well_accuracy=self.well.balanced_accuracy if self.well else None,
            chance=self.chance,
            p_value=self.p_value,
            unvalidated_classes=self._list_unvalidated_classes() if status == "validated" else (),
        )

    def get_validation_at(self, elapsed_s: float) -> ValidationSummary:
        """Return the validation summary at one training time point.

        Parameters
        ----------
        elapsed_s
            Time after dosing, in seconds.

        Returns
        -------
        ValidationSummary
            The summary with that time point's accuracy; the final one if the model is not validated
            or `elapsed_s` is not an earlier entry of `over_time`.
        """
        final = self.validation
        point = next((p for p in self.over_time[:-1] if p.elapsed_s == elapsed_s), None)
        if final.status != "validated" or point is None or point.well is None:
            return final
        status: ValidationStatus = (
            "validated" if point.well > self.chance else "no better than chance"
        )
        detail = (
            f"At {elapsed_s / 3600:g} h, {point.well:.0%} of wells right with whole "
            f"{self.held_out}s held out; chance is {self.chance:.0%}. At "
            f"{self.over_time[-1].elapsed_s / 3600:.2g} h, {final.well_accuracy:.0%}, "
            f"p = {self.p_value:.2g}.{self._describe_unvalidated_classes()}"
        )
        accuracies = {"track_accuracy": point.track, "well_accuracy": point.well}
        summary = self._format_summary(status, detail)
        return final.model_copy(update={"status": status, "summary": summary, **accuracies})

    def _get_status(self) -> ValidationStatus:
        if self.p_value is None or self.well is None:
            return "not validated"
        if self.well.balanced_accuracy <= self.chance:
            return "no better than chance"
        if self.p_value <= SIGNIFICANCE_LEVEL:
            is_any_distinct = len(self._list_unvalidated_classes()) < len(self.classes)
            return "validated" if is_any_distinct else "not validated"
        # With one training well per class, the test has too little power to show a null result.
        return "not validated" if self.fewest_wells <= 2 else "no better than chance"

    def _list_unvalidated_classes(self) -> tuple[str, ...]:
        """List the classes that a passed test does not cover: one distinct class can pass it."""
        distinct = self.distinct_classes
        if distinct is None:  # format 1 stored no pairwise tests, so the recall decides
            rows = enumerate(self.well.confusion if self.well else [])
            distinct = tuple(self.classes[i] for i, row in rows if 2 * row[i] > sum(row))
        return tuple(name for name in self.classes if name not in distinct)

    def _describe_unvalidated_classes(self) -> str:
        if not (names := self._list_unvalidated_classes()):
            return ""
        cause = f" {self.confounding}" if self.confounding else ""
        return f" Not shown to be told from every other condition: {', '.join(names)}.{cause}"

    def _format_summary(self, status: ValidationStatus, detail: str) -> str:
        heading = status.capitalize()
        if status == "validated" and (unvalidated := self._list_unvalidated_classes()):
            names = (name for name in self.classes if name not in unvalidated)
            heading += f" only for {', '.join(names)}"
        return f"{heading}{' (simulated cells)' if self.simulated else ''}. {detail}"


class ModelCard(StrictRecord):
    """A model's metadata and validation summary."""

    method: str
    classes: tuple[str, ...]
    simulated: bool
    interval_s: float
    elapsed_s: tuple[float, ...]  # training time points, after dosing
    appearance_recipe: str | None  # JSON of the required image features' recipe, if any
    uses_control: bool
    experiments: int
    wells: int
    validation: ValidationSummary
