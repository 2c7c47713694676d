"""The names of the detection and linking methods, as they are typed and stored."""

from typing import Literal, get_args

DetectorName = Literal["network", "hough"]
NetworkName = Literal["general", "phase", "compact"]
LinkerName = Literal["evidence", "munkres"]
AssayName = Literal["scratch"]

DETECTOR_NAMES: tuple[DetectorName, ...] = get_args(DetectorName)
LINKER_NAMES: tuple[LinkerName, ...] = get_args(LinkerName)

DEFAULT_DETECTOR: DetectorName = "network"
DEFAULT_LINKER: LinkerName = "evidence"
