"""A model file's keys and type tags are a stored format: renaming code must not change them."""

import gzip
import json
from pathlib import Path

import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.migration import FORMAT_VERSION
from cellsense_live.learn.model import load_model, save_model
from cellsense_live.phenomics.recipe import AppearanceRecipe

FORMAT_1_MODELS = sorted((Path(__file__).parents[1] / "formats" / "v1" / "models").iterdir())


def read_document(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def assert_contains(actual, expected):
    """Assert that `actual` has every key and value of `expected`; it may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.parametrize("path", FORMAT_1_MODELS, ids=lambda path: path.stem)
def test_format_1_model_is_migrated_and_saved_with_every_key(path, tmp_path):
    model = load_model(path)
    save_model(model, tmp_path / "model")
    expected = read_document(path) | {"format_version": FORMAT_VERSION}
    assert_contains(read_document(tmp_path / "model"), expected)
    if recipe_text := model.appearance_recipe:
        assert AppearanceRecipe.from_text(recipe_text).text == recipe_text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "future"}, "newer.*'future'"),
        ({"format_version": FORMAT_VERSION + 1}, "newer"),
        ({"format_version": "1"}, "not a model"),
        ({"format": "other"}, "not a model"),
        ({"method": None}, "not a model"),
        ({"alone": None}, "not a model"),
    ],
)
def test_unsupported_document_is_rejected(change, message, tmp_path):
    document = read_document(FORMAT_1_MODELS[0]) | change
    (path := tmp_path / "model").write_bytes(gzip.compress(json.dumps(document).encode()))
    with pytest.raises(CellSenseError, match=message):
        load_model(path)
