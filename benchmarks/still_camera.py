"""A camera with no latency: every snap returns the same stored image."""

from pathlib import Path

import numpy as np

from cellsense_hardware.virtual.parts import Camera
from cellsense_live.core.arrays import Image


class StillCamera(Camera):
    def __init__(self) -> None:
        super().__init__()
        self.register_property("File", default_value="", is_pre_init=True)

    def initialize(self) -> None:
        self._image = np.load(self.get_property_value("File"))

    def sensor_shape(self) -> tuple[int, int]:
        return self._image.shape

    def dtype(self) -> np.dtype:
        return self._image.dtype

    def snap(self, buffer: Image) -> dict:
        buffer[:] = self._image
        return {}


def write_camera_config(output_directory: Path, image: Image) -> Path:
    """Write a Micro-Manager configuration whose camera returns `image`, and return its path."""
    np.save(output_directory / "still.npy", image)
    lines = [
        f"#py pyDevice,Camera,{__name__},StillCamera",
        "#py pyDevice,Lamp,cellsense_hardware.virtual.parts,Lamp",
        f"#py Property,Camera,File,{output_directory / 'still.npy'}",
        "Property,Core,Initialize,1",
        "#py Property,Core,Camera,Camera",
        "#py Property,Core,Shutter,Lamp",
    ]
    (output_directory / "still.cfg").write_text("\n".join(lines), encoding="utf-8")
    return output_directory / "still.cfg"
