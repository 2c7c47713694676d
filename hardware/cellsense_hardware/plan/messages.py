"""Turns the validation errors of a plan into sentences that say what to change."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from cellsense_hardware.devices.configuration import BUILT_IN_MICROSCOPES
from cellsense_live.core.errors import CellSenseError

_PARENT_KEYS = (
    dict.fromkeys(("interval", "loops", "duration"), "sequence.time_plan")
    | dict.fromkeys(("time_plan", "stage_positions", "grid_plan", "channels"), "sequence")
    | dict.fromkeys(("webhook", "heartbeat"), "alerts")
    | dict.fromkeys(("binning", "roi_px"), "camera")
    | dict.fromkeys(("x_limits_um", "y_limits_um", "travel_z_um", "long_move_um"), "stage")
    | {"settle_ms": "light", "max_s": "light", "video": "replay"}
)


def describe_validation_error(
    error: ValidationError, parent_path: str, known_keys: Iterable[str]
) -> list[str]:
    """Return one sentence for each error in `error`.

    Parameters
    ----------
    error
        Pydantic's errors for one section of a plan.
    parent_path
        The dotted path of that section; empty for the top level.
    known_keys
        The keys to suggest for an unknown one.
    """
    known_keys = list(known_keys)
    return [_describe_error(details, parent_path, known_keys) for details in error.errors()]


def describe_unknown_key(key_path: str, known_keys: Iterable[str]) -> str:
    """Return the problem for the dotted `key_path`, with the closest of `known_keys`."""
    key = key_path.rpartition(".")[2]
    matches = get_close_matches(key.lower(), [name for name in known_keys if name != key], 1)
    advice = f"Did you mean `{matches[0]}`?" if matches else "Remove it, or check its indentation."
    if key in _PARENT_KEYS and not key_path.endswith(f"{_PARENT_KEYS[key]}.{key}"):
        advice = f"It belongs under `{_PARENT_KEYS[key]}`."
    elif key.isdecimal():
        advice = "Write numbers with a decimal point, not a comma."
    return f"`{key_path}` is not a key of a plan. {advice}"


def make_problem_error(subject: str, problems: list[str]) -> CellSenseError:
    """Return one error that lists all `problems` of `subject`, such as a plan's path."""
    if len(problems) == 1:
        return CellSenseError(f"{subject}: {problems[0]}")
    return CellSenseError("\n- ".join([f"{subject} has {len(problems)} problems:", *problems]))


def _describe_error(details: Mapping[str, Any], parent_path: str, known_keys: list[str]) -> str:
    key_path = ".".join(str(part) for part in (parent_path, *details["loc"]) if part != "")
    if details["type"] == "extra_forbidden":
        return describe_unknown_key(key_path, known_keys)
    if details["type"] == "missing":
        choices = f": {', '.join(BUILT_IN_MICROSCOPES)} or a .cfg file"
        return f"`{key_path}` is missing. Add it{choices if key_path == 'microscope' else ''}."
    if details["type"] == "value_error":
        return f"`{key_path}`: {details['ctx']['error']}."
    value = repr(details["input"])[:80]
    if details["type"] == "float_parsing":
        return f"`{key_path}` is {value}. Write a plain number, with a decimal point and no unit."
    if details["type"] in ("model_type", "dict_type"):
        return f"`{key_path}` is {value}. Expected keys below it, each as `key: value`."
    return f"`{key_path}` is {value}. {details['msg']}."
