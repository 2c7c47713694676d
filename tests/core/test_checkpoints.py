import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from cellsense_live.core.checkpoints import (
    CheckpointError,
    checkpoint_field,
    dump_checkpoint,
    load_checkpoint,
)


@dataclass
class Original:
    count: int = checkpoint_field("stored_count", default=0)


@dataclass
class Renamed:
    frame_count: int = checkpoint_field("stored_count", default=0)


def test_renamed_attribute_loads_the_same_stored_key():
    assert load_checkpoint(Renamed, dump_checkpoint(Original(3))) == Renamed(3)


def test_missing_key_raises_although_the_field_has_a_default():
    with pytest.raises(CheckpointError, match="lacks the keys stored_count") as error:
        load_checkpoint(Original, {"count": np.array(3)})
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)  # as from a worker


def test_field_without_a_stored_key_raises():
    @dataclass
    class Extended(Original):
        total: float = 0.0

    with pytest.raises(TypeError, match="total"):
        dump_checkpoint(Extended())
