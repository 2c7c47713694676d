"""A trained model: its predictions for a plate, and its file."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, StrictInt

from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.duplicates import RecordingSignature, match_signatures
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.evaluation import Evaluation, ModelCard
from cellsense_live.core.field_of_view import FieldOfView, compute_frame_stride
from cellsense_live.core.migration import FORMAT_VERSION, DocumentMigration, migrate_document
from cellsense_live.core.predictions import AbstentionReason, PlatePrediction, PositionPrediction
from cellsense_live.core.serialization import StrictRecord
from cellsense_live.learn.dataset.samples import TrackSamples
from cellsense_live.learn.methods import STORED_METHODS
from cellsense_live.learn.time_models import PositionFeatures, TimeModelSeries

MAX_MODEL_BYTES = 256 * 2**20  # of the decompressed JSON

_MIGRATIONS: dict[int, DocumentMigration] = {}
"""By source version. Empty while format 2 only adds keys whose defaults are true of format 1."""

_MIN_ELAPSED_FRACTION = 0.9  # of the first time point, from which predictions are made


class Model(StrictRecord):
    """A trained model. Its fields are the keys of the model file."""

    format: Literal["cellsense-model"] = "cellsense-model"
    format_version: int = FORMAT_VERSION
    method: str
    interval_s: PositiveFloat
    appearance_recipe: str | None
    alone: TimeModelSeries  # predicts control wells, and plates without a control
    with_control: TimeModelSeries | None  # trained on features relative to the plate's control
    feature_version: StrictInt = 1
    training_signatures: list[RecordingSignature] = Field(default_factory=list)  # none in format 1

    @property
    def evaluation(self) -> Evaluation:
        """The evaluation of the series that predicts treated wells on a plate with a control."""
        return (self.with_control or self.alone).evaluation

    @property
    def card(self) -> ModelCard:
        """The model's metadata and validation summary."""
        evaluation = self.evaluation
        return ModelCard(
            method=self.method,
            classes=evaluation.classes,
            simulated=evaluation.simulated,
            interval_s=self.interval_s,
            elapsed_s=tuple(stage.elapsed_s for stage in self.alone.stages),
            appearance_recipe=self.appearance_recipe,
            uses_control=self.with_control is not None,
            experiments=evaluation.experiments,
            wells=evaluation.wells,
            validation=evaluation.validation,
        )

    def get_incompatibility(self, *, simulated: bool, interval_s: float) -> str | None:
        """Check whether the model applies to a run.

        Parameters
        ----------
        simulated
            Whether the run's cells are simulated.
        interval_s
            The run's frame interval, in seconds.

        Returns
        -------
        str | None
            A message with the cause and the remedy; None if the model applies.
        """
        reason = self._check_compatibility(simulated, interval_s)
        if reason == AbstentionReason.SIMULATED_MODEL:
            return f"{reason.message} Train a model on your own runs with `cellsense train`."
        if reason == AbstentionReason.WRONG_INTERVAL:
            return (
                f"The model learned from a frame every {self.interval_s:g} s, and these are "
                f"{interval_s:g} s apart. Use the model's interval or a whole fraction of it, or "
                "train a model at this interval."
            )
        return None

    def extract_features(self, field: FieldOfView) -> PositionFeatures:
        """Extract one position's features, from dosing to now or to the last time point.

        Parameters
        ----------
        field
            The position's tracks up to the current frame.

        Returns
        -------
        PositionFeatures
            Samples for the eligible tracks, and an abstention reason for each of the others.
        """
        ids, last_s = field.tracks.ids, self.alone.stages[-1].elapsed_s
        reason = self._check_compatibility(field.simulated, field.interval_s)
        reason = reason or self._check_readiness(field)
        reasons, samples = np.full(len(ids), reason or AbstentionReason.TOO_SHORT, np.int64), None
        if not reason:
            start_s = field.tracks.time_s[field.tracks.starts[:-1]] - (field.dosed_at_s or 0)
            reasons[start_s > last_s] = AbstentionReason.TOO_LATE
            window = field.select_response_window(last_s).subsample_frames(
                round(self.interval_s / field.interval_s)
            )
            if self.appearance_recipe is None:
                window = replace(window, appearance=None)
            method = STORED_METHODS[self.method, self.feature_version]
            track_indices = np.searchsorted(ids, window.tracks.ids)
            reasons[track_indices[method.find_long_tracks(window)]] = AbstentionReason.NO_APPEARANCE
            if (eligible := method.find_eligible_tracks(window)).any():
                reasons[track_indices[eligible]] = AbstentionReason.NONE
                samples = method.describe(window, eligible)
        in_training = bool(match_signatures(field.tracks, self.training_signatures).any())
        return PositionFeatures(
            field.position, field.elapsed_s, ids, field.cluster_ids, reasons, samples, in_training
        )

    def predict(self, plate_features: Sequence[PositionFeatures]) -> PlatePrediction:
        """Predict every track, cluster, position and well of one plate.

        Parameters
        ----------
        plate_features
            The result of `extract_features` for each position.

        Returns
        -------
        PlatePrediction
            Labels with probabilities, or abstention reasons.
        """
        wells = defaultdict(list)
        for features in plate_features:
            wells[features.position.well_name].append(features)
        controls = [
            TrackSamples.concatenate(parts)
            for well in wells.values()
            if (parts := [item.samples for item in well if item.position.control and item.samples])
        ]
        positions: dict[str, PositionPrediction] = {}
        well_predictions = {}
        for name, well in wells.items():
            series = self.alone
            # A control normalised to itself would always be classified as a control.
            if self.with_control and controls and not well[0].position.control:
                series = self.with_control
                well = [
                    replace(item, samples=item.samples and item.samples.subtract_controls(controls))
                    for item in well
                ]
            predictions, well_predictions[name] = series.predict(well)
            positions.update(
                zip((features.position.name for features in well), predictions, strict=True)
            )
        times_s = [features.elapsed_s for features in plate_features if features.samples]
        return PlatePrediction(
            classes=self.evaluation.classes,
            positions={
                item.position.name: positions[item.position.name] for item in plate_features
            },
            wells=well_predictions,
            trained_for_s=self.alone.get_nearest_model(max(times_s)).elapsed_s if times_s else None,
        )

    def _check_compatibility(self, simulated: bool, interval_s: float) -> AbstentionReason:
        if self.evaluation.simulated and not simulated:
            return AbstentionReason.SIMULATED_MODEL
        return (
            AbstentionReason.NONE
            if compute_frame_stride(interval_s, self.interval_s)
            else AbstentionReason.WRONG_INTERVAL
        )

    def _check_readiness(self, field: FieldOfView) -> AbstentionReason:
        if field.elapsed_s < _MIN_ELAPSED_FRACTION * self.alone.stages[0].elapsed_s:
            return AbstentionReason.TOO_EARLY
        recipe = field.appearance.recipe if field.appearance else None
        return (
            AbstentionReason.NONE
            if self.appearance_recipe in (None, recipe)
            else AbstentionReason.NO_APPEARANCE
        )


def save_model(model: Model, path: Path) -> None:
    """Write a model atomically, as gzipped JSON.

    Parameters
    ----------
    model
        The result of `train`.
    path
        The file to create. Missing parent directories are created.

    Raises
    ------
    CellSenseError
        If `path` exists or cannot be written.
    """
    content = gzip.compress(model.model_dump_json().encode(), mtime=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, [content], overwrite=False)
    except FileExistsError as error:
        existing_path = path if path.parent.is_dir() else error.filename
        raise CellSenseError(f"{existing_path} already exists. Choose another name.") from error
    except OSError as error:
        raise CellSenseError(f"Cannot write the model to {path}: {error.strerror}.") from error


def load_model(path: Path) -> Model:
    """Read a model file of any released format.

    Parameters
    ----------
    path
        A file written by `save_model`. It is not modified.

    Returns
    -------
    Model
        The model, migrated to the current format.

    Raises
    ------
    CellSenseError
        If the file is unreadable, corrupt or from a newer version.
    """
    advice = "Give a file that `cellsense train` wrote."
    try:
        with gzip.open(path) as file:
            text = file.read(MAX_MODEL_BYTES)
        document = migrate_document(json.loads(text), _MIGRATIONS, path)
        method, version = document.get("method"), document.get("feature_version", 1)
        if document.get("format") != "cellsense-model":
            raise ValueError("`format` is not 'cellsense-model'")
        if (
            isinstance(method, str)
            and isinstance(version, int)
            and (method, version) not in STORED_METHODS
        ):
            raise CellSenseError(
                f"{path} is a model from a newer CellSense Live (method {method!r}). "
                "Upgrade to use it."
            )
        return Model.model_validate(document)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise CellSenseError(f"{path} is not a model, or is damaged. {advice}") from error
    except OSError as error:
        raise CellSenseError(f"Cannot read the model {path}: {error.strerror}. {advice}") from error
