"""Predictions for tracks, clusters and wells, and the reasons for abstaining from one."""

from dataclasses import dataclass
from enum import IntEnum

from pydantic import BaseModel, ConfigDict

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.evaluation import ValidationSummary


class AbstentionReason(IntEnum):
    """Why a track or group has no label. The integer values are stored, so they never change."""

    NONE = 0
    TOO_EARLY = 1
    TOO_SHORT = 2
    TOO_LATE = 3
    UNFAMILIAR = 4
    WRONG_INTERVAL = 5
    SIMULATED_MODEL = 6
    AT_CHANCE = 7
    AT_CHANCE_SO_EARLY = 8
    NO_APPEARANCE = 9
    NO_TRACKS = 10
    OTHER_MOTION = 11
    NO_MODEL = 12
    EXCLUDED = 13
    UNEXPLAINED_TEXTURE = 14

    @property
    def message(self) -> str | None:
        """The user-facing message; None for `NONE`."""
        return _MESSAGES.get(self)


_MESSAGES = {
    AbstentionReason.TOO_EARLY: (
        "Too early: the model was not trained for so little time after dosing."
    ),
    AbstentionReason.TOO_SHORT: "Too short: the model needs a longer track after dosing.",
    AbstentionReason.TOO_LATE: (
        "The track began after the latest time that the model was trained for."
    ),
    AbstentionReason.UNFAMILIAR: "The cells look unlike those that the model was trained on.",
    AbstentionReason.WRONG_INTERVAL: "The frame interval does not fit the model's.",
    AbstentionReason.SIMULATED_MODEL: "The model learned from simulated cells, and these are real.",
    AbstentionReason.AT_CHANCE: "The model was tested and did no better than chance.",
    AbstentionReason.AT_CHANCE_SO_EARLY: (
        "At this time after dosing, the model did no better than chance."
    ),
    AbstentionReason.NO_APPEARANCE: "The model needs image features that these cells do not have.",
    AbstentionReason.NO_TRACKS: "No cells have been tracked here.",
    AbstentionReason.OTHER_MOTION: (
        "The track shows no kind of motion that the model was trained on."
    ),
    AbstentionReason.NO_MODEL: (
        "This run has no model. Train one from labelled runs to get predictions."
    ),
    AbstentionReason.EXCLUDED: "Excluded by the user.",
    AbstentionReason.UNEXPLAINED_TEXTURE: (
        "Withheld: the detector misses much of what looks like cells in the images."
    ),
}


class GroupPrediction(BaseModel):
    """The prediction for a group of tracks: a label with probabilities, or else a reason."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str | None = None
    probabilities: dict[str, float] | None = None
    votes: dict[str, int] = {}  # track count per label
    reason: str | None = None


@dataclass(frozen=True)
class PositionPrediction:
    """The predictions for one position. A track's label is its most probable class."""

    track_ids: Ints  # (k,), every track of the field
    probabilities: Floats  # (k, classes), NaN where there is a reason
    reasons: Ints  # (k,) values of `AbstentionReason`
    clusters: dict[int, GroupPrediction]  # every cluster of the field, by ID
    group_prediction: GroupPrediction  # the position as a whole
    validation: ValidationSummary  # held-out accuracy of the model that predicted


@dataclass(frozen=True)
class PlatePrediction:
    """The predictions for every position at one frame."""

    classes: tuple[str, ...]
    positions: dict[str, PositionPrediction]  # by position name
    wells: dict[str, GroupPrediction]  # by `Position.well_name`
    trained_for_s: float | None  # training time point of the model that predicted
