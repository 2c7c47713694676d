"""A plan's useq sequence: one image at each position, at one interval. No key is ignored."""

import math
import re
import warnings
from dataclasses import dataclass
from typing import Any

import useq
from pydantic import BaseModel, Field, ValidationError

from cellsense_hardware.devices.settings import HardwareFocus
from cellsense_hardware.plan.messages import describe_unknown_key, describe_validation_error
from cellsense_hardware.plan.plate_alignment import (
    ReferenceWells,
    parse_reference_wells,
    parse_well_index,
)
from cellsense_hardware.plan.resolved_plan import MAX_FRAMES, MAX_POSITIONS
from cellsense_hardware.plan.schema import PLAN_KEYS, PlanSection, Seconds, Treatment

DEFAULT_INTERVAL_S = 60.0
DEFAULT_DURATION_S = 6 * 3600.0

_LABEL_KEYS = ("well", *Treatment.model_fields)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_TEXT_KEYS = {
    "name",
    "config",
    "group",
    "autofocus_device_name",
    "metadata",
    "channels",
    *_LABEL_KEYS,
}
_UNSUPPORTED_KEYS = {
    "z_plan": "A run takes one plane; give each position its z",
    "setup": "Put device settings in the .cfg or in a channel preset",
    "keep_shutter_open_across": "The light goes off after every image",
    "sequence": "A position's own sequence may hold only an `autofocus_plan`",
    "properties": "Put device settings in the .cfg or in a channel preset",
    "z_offset": "Give each position its z",
    "acquire_every": "The channel is taken at every time point",
    "camera": "The configuration's own camera is used",
}


class TimePlan(PlanSection):
    interval: Seconds | None = None
    loops: int | None = Field(None, ge=1, le=MAX_FRAMES)
    duration: Seconds | None = None
    prioritize_duration: bool = False  # useq writes it; a fixed grid keeps both count and duration

    def resolve_timing(self, default_interval_s: float = DEFAULT_INTERVAL_S) -> tuple[float, int]:
        """Return the interval in seconds and the number of frames. Raises ValueError."""
        interval_s, loops, duration_s = self.interval, self.loops, self.duration
        if interval_s is None:
            is_evenly_spread = duration_s is not None and loops is not None and loops > 1
            interval_s = (
                (duration_s or 0) / ((loops or 0) - 1) if is_evenly_spread else default_interval_s
            )
        if loops is not None and (duration_s is None or self.interval is None):
            return interval_s, loops
        if not interval_s:
            raise ValueError("an interval of 0 needs `loops`, and no `duration`")
        span_s = DEFAULT_DURATION_S if duration_s is None else duration_s
        interval_count = int(min(span_s / interval_s + 1e-9, 1e15))
        if loops not in (None, interval_count + 1):
            raise ValueError(
                f"`duration` gives {interval_count + 1} frames, not {loops}. Keep only one"
            )
        if interval_count >= MAX_FRAMES:
            raise ValueError(
                f"this is {interval_count + 1:,} frames, and the limit is {MAX_FRAMES:,}"
            )
        return interval_s, interval_count + 1


@dataclass(frozen=True)
class ParsedSequence:
    """The valid parts of a sequence. `mda` is None where the positions cannot be known."""

    time_plan: TimePlan
    mda: useq.MDASequence | None
    position_labels: list[dict[str, Any]]  # of each listed position
    channel: useq.Channel | None
    hardware_focus: HardwareFocus | None
    focus_offsets: dict[int, float]  # of the listed positions that have their own, by index
    reference_wells: ReferenceWells  # of a plate


def parse_sequence(keys: dict[str, Any], problems: list[str]) -> ParsedSequence:
    """Return the valid parts of a plan's `sequence`, and append its errors to `problems`."""
    known_keys = [*useq.MDASequence.model_fields, "uid"]
    problems += [
        describe_unknown_key(f"sequence.{key}", known_keys) for key in keys if key not in known_keys
    ]
    raw = (key for key in keys if key in known_keys[:-1] and keys[key] not in (None, [], {}))
    keys = {key: _convert_numbers(key, keys[key]) for key in raw}
    time_plan = _parse_time_plan(keys.pop("time_plan", {}), problems)
    position_labels = _pop_position_labels(keys)
    position_focus = _pop_position_focus(keys.get("stage_positions"), problems)
    reference_wells = parse_reference_wells(keys.get("stage_positions"), problems)
    _convert_well_names(keys.get("stage_positions"), problems)
    sections = {key: _parse_key(key, value, problems) for key, value in keys.items()}
    channels = list(sections.get("channels") or ())
    if len(channels) > 1:
        problems.append(
            f"`sequence.channels` has {len(channels)} entries. A run takes one channel."
        )
    _check_axis_order(sections.get("axis_order") or "t", sections, problems)
    position_sections = {
        key: sections[key] for key in ("stage_positions", "grid_plan") if key in sections
    }
    return ParsedSequence(
        time_plan,
        None
        if None in position_sections.values()
        else useq.MDASequence.model_construct(**position_sections),
        position_labels,
        channels[0] if len(channels) == 1 else None,
        _merge_focus_plans(sections.get("autofocus_plan"), list(position_focus.values()), problems),
        {
            index: focus.autofocus_motor_offset
            for index, focus in position_focus.items()
            if focus.autofocus_motor_offset is not None
        },
        reference_wells,
    )


def _pop_position_focus(positions: Any, problems: list[str]) -> dict[int, useq.AxesBasedAF]:
    """Remove and parse each listed position's own `autofocus_plan`, by the position's index."""
    focus_plans = {}
    for index, position in enumerate(positions if isinstance(positions, list) else []):
        sequence = position.get("sequence") if isinstance(position, dict) else None
        if not isinstance(sequence, dict) or not sequence.get("autofocus_plan"):
            continue
        if focus := _parse_key("autofocus_plan", sequence.pop("autofocus_plan"), problems):
            focus_plans[index] = focus
        if not any(value for key, value in sequence.items() if key not in ("axis_order", "uid")):
            del position["sequence"]
    return focus_plans


def _merge_focus_plans(
    default: useq.AxesBasedAF | None, position_plans: list[useq.AxesBasedAF], problems: list[str]
) -> HardwareFocus | None:
    if not (focus_plans := [focus for focus in (default, *position_plans) if focus]):
        return None
    devices = sorted({f.autofocus_device_name for f in focus_plans if f.autofocus_device_name})
    if len(devices) > 1:
        problems.append(f"`autofocus_device_name` is {' and '.join(devices)}. A run uses one.")
    offsets = [focus.autofocus_motor_offset or 0 for focus in focus_plans]
    if not all(map(math.isfinite, offsets)):
        problems.append("`autofocus_motor_offset` must be a finite number.")
        return None
    return HardwareFocus(
        device=next(iter(devices), None), offset=default.autofocus_motor_offset if default else None
    )


def _convert_numbers(key: str, value: Any) -> Any:
    """Return a copy of `value` with numeric strings converted, except under `_TEXT_KEYS`."""
    if isinstance(value, dict):
        return {name: _convert_numbers(name, section) for name, section in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_numbers(key, section) for section in value]
    if key in _TEXT_KEYS:
        return value if value is None else str(value)
    if isinstance(value, str) and len(value) < 40 and _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdecimal() else float(value)
    return value


def _parse_time_plan(keys: Any, problems: list[str]) -> TimePlan:
    phases = keys.get("phases", [keys]) if isinstance(keys, dict) else keys
    if isinstance(phases, list) and len(phases) > 1:
        problems.append("`sequence.time_plan` has several phases. A run has one interval.")
        return TimePlan()
    if isinstance(keys, dict) and "phases" in keys:
        unknown_keys = keys.keys() - {"phases", "prioritize_duration"}
        problems += [
            describe_unknown_key(f"sequence.time_plan.{key}", ["phases"]) for key in unknown_keys
        ]
    try:
        time_plan = TimePlan.model_validate(
            phases[0] if isinstance(phases, list) and phases else phases
        )
        time_plan.resolve_timing()
    except ValidationError as error:
        problems += describe_validation_error(error, "sequence.time_plan", TimePlan.model_fields)
    except ValueError as error:
        problems.append(f"`sequence.time_plan`: {error}.")
    else:
        return time_plan
    return TimePlan()


def _pop_position_labels(keys: dict[str, Any]) -> list[dict[str, Any]]:
    """Remove our own keys from the listed positions, as useq does not know them."""
    stage_positions = keys.get("stage_positions")
    if not isinstance(stage_positions, list):
        return []
    stage_positions[:] = [
        dict(zip("xyz", p, strict=False)) if isinstance(p, list) and len(p) in (2, 3) else p
        for p in stage_positions
    ]
    return [
        {k: p.pop(k) for k in _LABEL_KEYS if isinstance(p, dict) and k in p}
        for p in stage_positions
    ]


def _convert_well_names(plate: Any, problems: list[str]) -> None:
    """Convert `selected_wells` from names such as B2 to useq's rows and columns, in place."""
    wells = plate.get("selected_wells") if isinstance(plate, dict) else None
    if isinstance(wells, list) and all(isinstance(well, str) for well in wells):
        indices = [parse_well_index(well) for well in wells]
        plate["selected_wells"] = [[index[axis] for index in indices if index] for axis in (0, 1)]
        if invalid_names := [well for well, index in zip(wells, indices, strict=True) if not index]:
            problems.append(
                f"`selected_wells` has {invalid_names[0]!r}. Expected a name such as B2."
            )


def _parse_key(key: str, value: Any, problems: list[str]) -> Any:
    """Return useq's value for one key, or None. Separate parsing lets no error hide another."""
    key_path = f"sequence.{key}"
    if key in _UNSUPPORTED_KEYS:
        problems.append(_describe_unsupported_key(key_path))
        return None
    if _count_plate_wells(value) > MAX_POSITIONS:  # useq would list them all
        problems.append(f"`{key_path}.plate` may have {MAX_POSITIONS:,} wells at most.")
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            section = getattr(
                useq.MDASequence.model_validate({key: _convert_numbers(key, value)}), key
            )
    except Exception as error:  # useq's validators raise many exception types
        problems.append(f"`{key_path}` cannot be read: {_describe_useq_error(key, value, error)}")
        return None
    problems += _describe_ignored_keys(key_path, value, section)
    return section


def _count_plate_wells(positions: Any) -> float:
    plate = positions.get("plate") if isinstance(positions, dict) else None
    sides = [plate.get("rows"), plate.get("columns")] if isinstance(plate, dict) else []
    return math.prod(abs(side) or 1 for side in sides if isinstance(side, int | float))


def _describe_useq_error(key: str, value: Any, error: Exception) -> str:
    if key == "stage_positions" and not (isinstance(value, dict) and "plate" in value):
        if not isinstance(error, ValidationError) or error.errors()[0]["type"] == "value_error":
            return "Expected a plate, or a list such as [{x: 0, y: 0, name: A1}]."
    elif key == "stage_positions":
        try:  # useq hides the plate's own error
            useq.WellPlatePlan.model_validate(value)
        except Exception as plate_error:
            error = plate_error
    if not isinstance(error, ValidationError):
        return f"{error}."
    # Of a union's members, the one with the fewest errors is the one that was meant.
    sentences_by_member: dict[str, list[str]] = {}
    for details, sentence in zip(
        error.errors(), describe_validation_error(error, "", PLAN_KEYS), strict=True
    ):
        sentences_by_member.setdefault(str(details["loc"][1:2]), []).append(sentence)
    return re.sub(r"function-\w+\[.*?\]\.", "", min(sentences_by_member.values(), key=len)[0])


def _describe_ignored_keys(key_path: str, raw: Any, parsed: Any) -> list[str]:
    """Return problems for keys that useq ignored, or parsed although a run does not use them."""
    if isinstance(raw, list) and isinstance(parsed, tuple):
        pairs = enumerate(zip(raw, parsed, strict=False), 1)
        return [
            text for n, (g, r) in pairs for text in _describe_ignored_keys(f"{key_path}.{n}", g, r)
        ]
    if not isinstance(raw, dict) or not isinstance(parsed, BaseModel):
        return []
    fields = type(parsed).model_fields
    if isinstance(parsed, useq.RelativePosition) and raw.keys() - fields.keys():
        # useq takes any grid that it cannot read for a single point.
        return [
            f"`{key_path}` has {', '.join(raw)}, which make no grid. Give rows and columns, width "
            "and height, the four edges, or num_points."
        ]
    problems = []
    for key, value in raw.items():
        if key not in fields:
            problems.append(describe_unknown_key(f"{key_path}.{key}", [*fields, *_LABEL_KEYS]))
        elif key not in _UNSUPPORTED_KEYS:
            problems += _describe_ignored_keys(f"{key_path}.{key}", value, getattr(parsed, key))
        elif getattr(parsed, key) not in (fields[key].default, []):
            problems.append(_describe_unsupported_key(f"{key_path}.{key}"))
    return problems


def _describe_unsupported_key(key_path: str) -> str:
    return f"`{key_path}` is not supported. {_UNSUPPORTED_KEYS[key_path.rpartition('.')[2]]}."


def _check_axis_order(order: Any, sections: dict[str, Any], problems: list[str]) -> None:
    expected_axes = "t" + "p" * ("stage_positions" in sections) + "g" * ("grid_plan" in sections)
    axes = "".join(str(axis) for axis in order if str(axis) in expected_axes)
    if "axis_order" in sections and axes != expected_axes:
        problems.append(
            f"`sequence.axis_order` is {''.join(map(str, order))}. Every position is imaged at "
            "each time point, so write tpgcz or leave it out."
        )
