"""Summaries of a run or a model as JSON data, for comparison with the frozen values."""

import hashlib
import json

import numpy as np

from cellsense_live import open_run
from cellsense_live.core.field_of_view import AppearanceFeatures, FieldOfView
from cellsense_live.core.layout import Position
from cellsense_live.core.tracks import Tracks


def summarize_run(run_directory):
    run = open_run(run_directory)
    tables = {name: getattr(run, name) for name in ("frames", "clusters", "predictions", "wells")}
    tables["tracks"] = run.tracks.iloc[::7]
    images = [run.image(row.position, row.frame) for row in run.frames.itertuples()]
    return {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()} | {
        "pixels": hashlib.sha256(b"".join(image.tobytes() for image in images)).hexdigest(),
        "sightings": len(run.tracks),
        "marks": [
            annotation.model_dump(mode="json") for annotation in run.reader.read_annotations().log
        ],
        "manifest": run.manifest.model_dump(mode="json"),
        "comparison": run.comparison.model_dump(mode="json"),
        "snapshots": [snapshot.frame for snapshot in run.reader.results.read_snapshots()],
    }


def summarize_model(model, image_features):
    """Summarise a model's predictions for 12 deterministic tracks."""
    cell, frame = (values.ravel() for values in np.mgrid[1:13, 0:14])
    directions = np.sin(np.outer(cell * 37 + frame**2, [1.0, 1.7]))
    steps = (directions * (1.5 + cell[:, None] / 4)).reshape(12, 14, 2)
    yx_um = 16.0 * np.column_stack(np.divmod(cell, 4)) + steps.cumsum(axis=1).reshape(-1, 2)
    tracks = Tracks.from_observations(cell, frame, frame * 600.0, yx_um)
    values = 0.1 * np.sin(np.arange(12 * image_features).reshape(12, -1)) ** 2
    appearance = model.appearance_recipe and AppearanceFeatures(
        tracks.ids, values, model.appearance_recipe
    )
    field = FieldOfView(
        Position(name="A1"), tracks, np.ones(12, int), 600, 16, 7800, None, True, appearance
    )
    features = model.extract_features(field)
    scores = model.alone.stages[-1].fit.predict_tracks(features.samples)
    reasons = model.predict([features]).positions["A1"].reasons
    return {
        "image_features": image_features,
        "validation": model.card.validation.summary,
        "scores": np.nan_to_num(np.asarray(scores, float)).tolist(),
        "reasons": reasons.tolist(),
    }
