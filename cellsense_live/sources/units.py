"""Conversion of length and time units, and validation of calibration."""

import math

from cellsense_live.core.errors import CellSenseError

_MICROMETRES_PER_UNIT = {
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("um", "micron", "micrometer", "micrometre", "\\u00b5m"), 1.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
}
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
}
PIXEL_UNITS = ("px", "pix", "pixel", "pixels")
FRAME_UNITS = ("frame", "frames")


def get_micrometres_per_unit(unit: str | None) -> float | None:
    """Return the length of `unit` in µm, or None if it is not metric.

    Inches give None because they only come from the dpi of a screen or printer.
    """
    return _look_up_factor(_MICROMETRES_PER_UNIT, unit)


def get_seconds_per_unit(unit: str | None) -> float | None:
    """Return the duration of `unit` in seconds, or None if it is not a known time unit."""
    return _look_up_factor(_SECONDS_PER_UNIT, unit)


def scale_positive_value(value: float | str | None, factor: float | None) -> float | None:
    """Return `value * factor`, or None unless both are given and it is positive and finite."""
    scaled_value = float(value or 0) * (factor or 0)
    return scaled_value if 0 < scaled_value < math.inf else None


def check_calibration_options(pixel_size_um: float | None, interval_s: float | None) -> None:
    """Raise `CellSenseError` unless each value is None or a positive finite number."""
    for label, value in (("pixel size", pixel_size_um), ("interval", interval_s)):
        if value is not None and not 0 < value < math.inf:
            raise CellSenseError(f"The {label} must be a number above 0, not {value}.")


def require_calibration(
    source: str, pixel_size_um: float | None, interval_s: float | None
) -> tuple[float, float]:
    """Check that both calibration values are known.

    Parameters
    ----------
    source : str
        File name for the error message.
    pixel_size_um, interval_s : float or None
        The values from the user or the file.

    Returns
    -------
    pixel_size_um, interval_s : float
        The same values.

    Raises
    ------
    CellSenseError
        If either is None. The message names the option for every missing value.
    """
    if pixel_size_um is not None and interval_s is not None:
        return pixel_size_um, interval_s
    advice_by_problem = {}
    if pixel_size_um is None:
        advice_by_problem["no pixel size"] = "--pixel-size-um, for example 0.33"
    if interval_s is None:
        advice_by_problem["no interval between frames"] = "--interval-s, for example 60"
    raise CellSenseError(
        f"{source} states {' and '.join(advice_by_problem)}. "
        f"Pass {', and '.join(advice_by_problem.values())}. "
        "In a study sheet, the columns are pixel_size_um and interval_s."
    )


def _look_up_factor(factors: dict[str, float], unit: str | None) -> float | None:
    key = (unit or "").strip().casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return factors.get(key) or factors.get(key.removesuffix("s"))
