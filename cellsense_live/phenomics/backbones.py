"""Backbone presets, parsing of backbone names, and retrieval of their weights."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from cellsense_live.core.cache import get_cache_directory
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.serialization import StrictRecord
from cellsense_live.phenomics.preprocessing import PAPER_PREPROCESSING, CropPreprocessing

DEFAULT_BACKBONE = "resnet18-fast"
INPUT_RANGE_PX = (16, 1024)
DEFAULT_INPUT_PX = 224

_HUB_FILE_NAME = "model.safetensors"
_FILE_AND_LAYER = re.compile(r"(.+?\.onnx)(?::(.+))?", re.IGNORECASE | re.DOTALL)


class MissingWeightsError(CellSenseError):
    """The weight file is not on this computer and cannot be downloaded."""


class BackboneSpec(StrictRecord):
    """Everything that determines a backbone's features. It is stored in the model file."""

    name: str = Field(pattern=r"^[^/\\]+$")  # of a preset or of an ONNX file
    layer: str | None = None
    input_px: int = Field(ge=INPUT_RANGE_PX[0], le=INPUT_RANGE_PX[1])
    cleaning: CropPreprocessing = PAPER_PREPROCESSING
    digest: str = Field(
        pattern=r"^[0-9a-f]{16}$"
    )  # first 16 hex digits of the weight file's SHA-256


@dataclass(frozen=True)
class BackbonePreset:
    """A named backbone's weight file and defaults."""

    file: str
    input_px: int
    crops_per_minute: int  # throughput that uses about a third of two cores
    stages: tuple[int, ...] = (4,)  # the ResNet stages whose channels are the features
    cleaning: CropPreprocessing = PAPER_PREPROCESSING

    @property
    def repository(self) -> str | None:
        """The Hugging Face repository; None for a backbone that must be exported to ONNX."""
        stem, _, extension = self.file.rpartition(".")
        return f"timm/{stem}" if extension == "safetensors" else None


# Defocus and camera noise affect fine, low-contrast detail, which shape changes do not need.
_SHAPE_PREPROCESSING = CropPreprocessing(highlights=0.5, blur=0.12, level=True, floor=0.08)

BACKBONE_PRESETS = {
    DEFAULT_BACKBONE: BackbonePreset(
        "resnet18.a1_in1k.safetensors", 32, 50_000, (2, 3), _SHAPE_PREPROCESSING
    ),
    "resnet18": BackbonePreset("resnet18.a1_in1k.safetensors", 224, 900),
    "resnet50": BackbonePreset("resnet50.a1_in1k.safetensors", 224, 400),
    "resnet101": BackbonePreset("resnet101.a1_in1k.safetensors", 224, 200),
    "alexnet": BackbonePreset("alexnet.onnx", 227, 2000),
    "googlenet": BackbonePreset("googlenet.onnx", 224, 1000),
    "nasnet-large": BackbonePreset("nasnet-large.onnx", 331, 70),
}


def get_crops_per_minute(backbone: BackboneSpec) -> int:
    """Return the backbone's crop budget per minute.

    It is a constant, so that results do not depend on the computer. A custom ONNX file gets the
    budget of ResNet-101.
    """
    preset = BACKBONE_PRESETS.get(backbone.name, BACKBONE_PRESETS["resnet101"])
    return max(1, round(preset.crops_per_minute * (preset.input_px / backbone.input_px) ** 2))


def parse_backbone_name(backbone: str | Path) -> tuple[str | Path, str | None]:
    """Parse a user's choice of backbone.

    Parameters
    ----------
    backbone
        A preset's name (ignoring case and separators), `FILE.onnx` or `FILE.onnx:LAYER`.

    Returns
    -------
    source
        The preset's name, or the resolved path of the file.
    layer
        The layer's name, if given.

    Raises
    ------
    CellSenseError
        If the preset or the file does not exist.
    """
    text = str(backbone).strip()
    if match := _FILE_AND_LAYER.fullmatch(text):
        if not (path := Path(match[1]).expanduser()).is_file():
            raise CellSenseError(f"There is no ONNX file {path}. Check its path.")
        return path.resolve(), match[2]
    preset_names = {_normalise_name(name): name for name in BACKBONE_PRESETS}
    if _normalise_name(text) not in preset_names:
        raise CellSenseError(
            f"There is no backbone {text!r}. Choose one of {', '.join(BACKBONE_PRESETS)}, "
            "or name an ONNX file as FILE.onnx or FILE.onnx:LAYER."
        )
    return preset_names[_normalise_name(text)], None


def _normalise_name(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.casefold())


def get_weights_directory() -> Path:
    """Return the directory in which an offline computer is given its weight files."""
    return Path(os.environ.get("CELLSENSE_WEIGHTS") or get_cache_directory() / "backbones")


def fetch_weights(name: str) -> Path:
    """Return a preset's weight file, downloading it once if the weights directory lacks it.

    Parameters
    ----------
    name
        A key of `BACKBONE_PRESETS`.

    Returns
    -------
    Path
        An existing file.

    Raises
    ------
    MissingWeightsError
        If the file is absent and cannot be downloaded.
    """
    preset = BACKBONE_PRESETS[name]
    path, repository = get_weights_directory() / preset.file, preset.repository
    if path.is_file():
        return path
    if repository is None:
        raise MissingWeightsError(
            f"The backbone {name} needs the file {path}. Make it on any computer with "
            f"`python -m training.export_backbones {name}`, and copy it there."
        )
    import huggingface_hub as hub

    if isinstance(cached_path := hub.try_to_load_from_cache(repository, _HUB_FILE_NAME), str):
        return Path(cached_path)
    try:
        # Offline, this request fails immediately; the download would retry for 30 s.
        url = hub.hf_hub_url(repository, _HUB_FILE_NAME)
        hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        return Path(hub.hf_hub_download(repository, _HUB_FILE_NAME))
    except Exception as error:  # huggingface_hub propagates its dependencies' exception types
        raise MissingWeightsError(
            f"The weights of {name} are not on this computer, and could not be fetched "
            f"({type(error).__name__}). Connect it to the internet once, or save "
            f"https://huggingface.co/{repository}/resolve/main/{_HUB_FILE_NAME} as {path}."
        ) from error
