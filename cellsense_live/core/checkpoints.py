"""Conversion between dataclasses and checkpoints, by explicit stored keys.

A stored key never depends on the name of an attribute, so renaming code cannot change a format.
`store/schema.py` declares the keys of each analysis stage.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, field, fields
from functools import cache
from typing import Any, TypeVar

import numpy as np

from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.errors import CellSenseError

_STORED_KEY = "checkpoint_key"

_Dataclass = TypeVar("_Dataclass")


class CheckpointError(CellSenseError):
    """The keys of a checkpoint differ from the declared ones."""

    def __str__(self) -> str:
        return (
            f"The analysis checkpoint {self.args[0]}. No frame is affected. To analyse the run "
            "again, delete its results.sqlite and use `cellsense resume`."
        )


def checkpoint_field(
    key: str, *, default: Any = MISSING, default_factory: Callable[[], Any] | Any = MISSING
) -> Any:
    """Declare a dataclass field, an array or a number, that is stored under `key`.

    The defaults apply to a new instance only, never to a checkpoint that lacks `key`.
    """
    return field(default=default, default_factory=default_factory, metadata={_STORED_KEY: key})


def dump_checkpoint(instance: object) -> Checkpoint:
    """Copy every field of a dataclass `instance` into a checkpoint, under its stored key."""
    cls: type = type(instance)
    stored_keys = _get_stored_keys(cls)
    return {key: np.array(getattr(instance, name)) for name, key in stored_keys.items()}


def load_checkpoint(cls: type[_Dataclass], checkpoint: Checkpoint) -> _Dataclass:
    """Build the dataclass `cls` from copies of its keys in `checkpoint`, ignoring other keys.

    Raises
    ------
    CheckpointError
        If `checkpoint` lacks a key of `cls`.
    """
    stored_keys = _get_stored_keys(cls)  # type: ignore[arg-type]
    require_keys(checkpoint, stored_keys.values())
    arrays = {name: checkpoint[key] for name, key in stored_keys.items()}
    return cls(**{name: a.copy() if a.ndim else a.item() for name, a in arrays.items()})


def require_keys(checkpoint: Checkpoint, keys: Iterable[str]) -> None:
    """Raise `CheckpointError` unless `checkpoint` has all of `keys`."""
    if missing_keys := sorted(set(keys) - checkpoint.keys()):
        raise CheckpointError(f"lacks the keys {', '.join(missing_keys)}")


@cache
def _get_stored_keys(cls: type) -> Mapping[str, str]:
    """Map each field name of the dataclass `cls` to its stored key."""
    if undeclared := [item.name for item in fields(cls) if _STORED_KEY not in item.metadata]:
        raise TypeError(f"{cls.__name__} must declare {undeclared} with checkpoint_field(key).")
    return {item.name: item.metadata[_STORED_KEY] for item in fields(cls)}
