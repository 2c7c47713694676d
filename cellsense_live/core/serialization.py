"""The base class of records that serialize to JSON without loss, and their array type."""

from base64 import b64decode, b64encode
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from cellsense_live.core.arrays import Floats

_STORED_DTYPE = np.dtype("<f4")


class StrictRecord(BaseModel):
    """An immutable record that rejects unknown keys, NaN and infinity.

    Field names are the stored keys: to rename a field, keep its key as an alias.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _decode_array(value: Any) -> Floats:
    if isinstance(value, dict):
        try:
            value = np.frombuffer(b64decode(value["float32"]), _STORED_DTYPE).reshape(
                value["shape"]
            )
        except (KeyError, TypeError) as error:
            raise ValueError("an array needs `shape` and `float32`") from error
    return np.asarray(value, _STORED_DTYPE)


def _encode_array(array: Floats) -> dict[str, Any]:
    return {"shape": list(array.shape), "float32": b64encode(array.tobytes()).decode("ascii")}


Float32Array = Annotated[Floats, PlainValidator(_decode_array), PlainSerializer(_encode_array)]
"""Cast to float32 on validation, so that predictions are equal before and after saving."""
