"""The state that the virtual devices of one driver process share."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class DishPlacement:
    """The stage coordinates of a simulated dish, and its dose."""

    x_um: float = 0.0
    y_um: float = 0.0
    z_um: float = 0.0
    dose: float = 0.0


@dataclass(frozen=True)
class ReplaySource:
    """The path of a video, and the arguments of `open_video` that select its planes."""

    video: str
    channel: str | None = None
    z: int | None = None
    time_axis: str | None = None


@dataclass(frozen=True)
class VirtualSample:
    """What a virtual camera images."""

    pixel_size_um: float | None = None
    dosed_at_s: float | None = None
    simulator_keys: dict[str, Any] = field(default_factory=dict)  # not yet validated
    dishes: tuple[DishPlacement, ...] = ()
    replay: ReplaySource | None = None


@dataclass(frozen=True)
class CaptureContext:
    """The position index, frame index and run time of the image being taken."""

    position: int = 0
    frame: int = 0
    time_s: float = 0.0


@dataclass
class VirtualRigState:
    """The core gives devices no access to each other, but an image depends on stage and lamp."""

    sample: VirtualSample = field(default_factory=VirtualSample)
    capture: CaptureContext = field(default_factory=CaptureContext)
    x_um: float = 0.0
    y_um: float = 0.0
    z_um: float = 0.0
    is_lamp_on: bool = False


RIG_STATE = VirtualRigState()
