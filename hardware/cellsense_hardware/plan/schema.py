"""The schema of a plan, the file that specifies a run."""

import os
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from cellsense_hardware.devices.configuration import BUILT_IN_MICROSCOPES
from cellsense_hardware.devices.settings import (
    DEFAULT_LONG_MOVE_UM,
    DEFAULT_MAX_LIGHT_S,
    DEFAULT_TIMEOUT_S,
)
from cellsense_hardware.plan.messages import describe_validation_error, make_problem_error
from cellsense_hardware.plan.yaml_parser import MAX_BYTES, MAX_DEPTH, parse_yaml
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.methods import DEFAULT_DETECTOR, AssayName, DetectorName

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS_PER_UNIT |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}


def parse_duration_s(value: Any) -> Any:
    """Return the seconds in `90`, `1.5 min`, `6 h`, `0:01:30`, `PT90S` or `{minutes: 1.5}`."""
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+:\d+", text):
        raise ValueError(
            f"{text} could be minutes:seconds or hours:minutes. Write it as 90 s, 10 min or 6 h"
        )
    number_match = re.fullmatch(r"([-+]?[\d.]+(?:e[-+]?\d+)?)\s*([a-z]*)", text)
    try:
        if number_match:
            unit = (
                number_match[2]
                if number_match[2] in _SECONDS_PER_UNIT
                else number_match[2].removesuffix("s")
            )
            return float(number_match[1]) * _SECONDS_PER_UNIT[unit or "s"]
        if isinstance(value, dict):
            return timedelta(**{key: float(part) for key, part in value.items()}).total_seconds()
        padded = text.zfill(8) if ":" in text else text.upper()
        return TypeAdapter(timedelta).validate_python(padded).total_seconds()
    except (ValueError, KeyError, TypeError, OverflowError):
        raise ValueError(f"expected a time such as 90, 10 min or 6 h, not {value!r}") from None


def _validate_url(text: str) -> str:
    try:
        return str(HttpUrl(text))
    except ValidationError:
        raise ValueError("expected an address that starts with http:// or https://") from None


def _validate_depth(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"a plan may be nested {MAX_DEPTH} deep")
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _validate_depth(part, depth + 1)
    return value


RawKeys = Annotated[dict[str, Any], AfterValidator(_validate_depth)]
Seconds = Annotated[float, BeforeValidator(parse_duration_s), Field(ge=0, le=366 * 86400)]
LabelText = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
PathText = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00-\x1f]*$")]


class PlanSection(BaseModel):
    """An immutable mapping of a plan. An empty value selects the default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}


class LightSettings(PlanSection):
    settle_ms: float | None = Field(None, ge=0, le=600_000)  # 100; none on the demo microscope
    max_s: float = Field(
        DEFAULT_MAX_LIGHT_S, gt=0, le=3600
    )  # for one frame, with its retries and autofocus
    manual: bool = False  # the lamp is switched by hand, and stays on
    keep_open: tuple[LabelText, ...] = Field((), max_length=100)  # shutters that are not switched


class StageSettings(PlanSection):
    settle_ms: float | None = Field(None, ge=0, le=60_000)  # 50; none on a virtual microscope
    x_limits_um: tuple[float, float] | None = None
    y_limits_um: tuple[float, float] | None = None
    z_limits_um: tuple[float, float] | None = None
    travel_z_um: float | None = None  # held during a move of over `long_move_um`
    long_move_um: float = Field(DEFAULT_LONG_MOVE_UM, ge=0)


class CameraSettings(PlanSection):
    binning: int | None = Field(None, ge=1, le=64)
    # x, y, width and height, in binned pixels
    roi_px: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None


class AutofocusSettings(PlanSection):
    z_limits_um: tuple[float, float]
    range_um: float = Field(20.0, gt=0, le=1000)  # searched on either side of the last focus
    steps: int = Field(9, ge=5, le=99)
    every: int = Field(10, ge=1)  # frames
    contrast: Literal["lowest", "highest"] = "lowest"  # at true focus


class Treatment(PlanSection):
    """What is in a well."""

    condition: LabelText | None = None
    control: bool = False
    compound: LabelText | None = None
    dose: float | None = Field(None, ge=0)
    dose_unit: LabelText | None = None


class ReplaySettings(PlanSection):
    video: PathText
    channel: LabelText | None = None
    z: int | None = Field(None, ge=1)
    time_axis: LabelText | None = None


class AlertSettings(PlanSection):
    webhook: Annotated[str, AfterValidator(_validate_url)] | None = None
    heartbeat: Annotated[str, AfterValidator(_validate_url)] | None = None


class Plan(PlanSection):
    """A run's specification. A check validates `sequence`, `simulator` and what needs devices."""

    microscope: PathText
    pixel_size_um: float | None = Field(None, ge=0.001, le=1000)
    sequence: RawKeys = Field({}, description="A useq MDASequence.")
    exposure_ms: float | None = Field(None, gt=0, le=600_000)
    light: LightSettings = LightSettings()
    camera: CameraSettings = CameraSettings()
    stage: StageSettings = StageSettings()
    autofocus: AutofocusSettings | None = None
    device_timeout_s: float = Field(DEFAULT_TIMEOUT_S, ge=0.1, le=3600)
    stage_mm_per_s: float = Field(25.0, ge=0.001)

    wells: dict[LabelText, Treatment] = {}
    plate_map: PathText | None = None
    control: LabelText | None = None  # a condition, a well or a position
    control_runs: tuple[PathText, ...] = Field((), max_length=100)
    dosed_at_s: Seconds | None = None

    cell_diameter_um: float | None = Field(None, gt=0, le=10_000)
    detector: DetectorName = DEFAULT_DETECTOR
    assay: AssayName | None = None
    model: PathText | None = None
    alerts: AlertSettings = AlertSettings()

    clock: Literal["real", "fast"] = "real"
    clock_speed: float | None = Field(None, ge=0.001)  # a cap on the fast clock
    simulator: RawKeys = Field({}, description="Settings of the virtual dish.")
    replay: ReplaySettings | None = None

    def map_paths(self, function: Callable[[str], str]) -> Self:
        """Return this plan with `function` applied to every path except the microscope's."""
        replay = self.replay and self.replay.model_copy(
            update={"video": function(self.replay.video)}
        )
        return self.model_copy(
            update={
                "model": self.model and function(self.model),
                "plate_map": self.plate_map and function(self.plate_map),
                "control_runs": tuple(map(function, self.control_runs)),
                "replay": replay,
            }
        )

    def resolve_paths(self, base_directory: Path) -> Self:
        """Return this plan with absolute paths. Relative ones start from `base_directory`."""

        def resolve_path(path: str) -> str:
            return str((base_directory / os.path.expanduser(path.replace("\\", "/"))).resolve())  # noqa: PTH111

        name = self.microscope.lower().removesuffix(".cfg")
        file_path = resolve_path(self.microscope)
        is_built_in = name in BUILT_IN_MICROSCOPES and (
            name == self.microscope or not Path(file_path).is_file()
        )
        microscope = name if is_built_in else file_path
        return self.map_paths(resolve_path).model_copy(update={"microscope": microscope})


_SECTIONS = (
    Plan,
    LightSettings,
    CameraSettings,
    StageSettings,
    AutofocusSettings,
    Treatment,
    ReplaySettings,
    AlertSettings,
)
PLAN_KEYS = tuple(key for section in _SECTIONS for key in section.model_fields)
"""The keys of all sections, from which a misspelt key gets its suggestion."""


def read_plan(path: Path) -> Plan:
    """Read a YAML or JSON plan. Its relative paths start from its directory."""
    return _parse_strictly(str(path), read_plan_keys(path)).resolve_paths(path.parent)


def parse_plan(source: bytes | str) -> Plan:
    """Read the text of a plan, and leave its paths as they are."""
    return _parse_strictly("The plan", _require_plan_mapping(parse_yaml(source)))


def read_plan_keys(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of a plan file, not yet validated."""
    try:
        with path.open("rb") as file:
            return _require_plan_mapping(parse_yaml(file.read(MAX_BYTES + 1)))
    except OSError as error:
        raise CellSenseError(f"Cannot read the plan {path}: {error.strerror}.") from None
    except CellSenseError as error:
        raise CellSenseError(f"{path}: {error}") from None


def parse_valid_keys(keys: dict[str, Any]) -> tuple[Plan | None, list[str]]:
    """Return the plan that the valid `keys` make, if any, and the problems of the others."""
    try:
        return Plan.model_validate(keys), []
    except ValidationError as error:
        invalid_keys = {details["loc"][0] for details in error.errors()}
        valid_keys = {key: value for key, value in keys.items() if key not in invalid_keys}
        plan = Plan.model_validate(valid_keys) if "microscope" in valid_keys else None
        return plan, describe_validation_error(error, "", PLAN_KEYS)


def _require_plan_mapping(data: Any) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise CellSenseError(
            "Expected lines such as `microscope: demo`, with a space after the colon."
        )
    if "sequence" not in data and {"time_plan", "stage_positions"} & data.keys():
        raise CellSenseError(
            "This looks like a bare useq sequence. Indent it under `sequence:`, and add "
            "`microscope:` and `pixel_size_um:` above it."
        )
    return data


def _parse_strictly(subject: str, keys: dict[str, Any]) -> Plan:
    plan, problems = parse_valid_keys(keys)
    if plan is None or problems:
        raise make_problem_error(subject, problems)
    return plan
