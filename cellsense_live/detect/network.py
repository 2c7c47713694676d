"""The default detector: convolutional networks that predict centres and outlines."""

from cellsense_live.core.arrays import Floats, Image, Ints
from cellsense_live.core.detections import HIGH_CONFIDENCE, Detections
from cellsense_live.core.methods import NetworkName
from cellsense_live.detect.coverage import measure_unexplained_fraction
from cellsense_live.detect.maps import Channel
from cellsense_live.detect.outlines import draw_labels
from cellsense_live.detect.selection import select_network
from cellsense_live.detect.specifications import NETWORKS


def detect_with_network(
    frame: Image,
    diameter_px: float,
    min_confidence: float = HIGH_CONFIDENCE,
    network: NetworkName | None = None,
) -> Detections:
    """Detect cells with `network`, by default that of `select_network`; see `Detector`."""
    network = network or select_network(frame, diameter_px)
    output = NETWORKS[network].apply(frame, diameter_px, min_confidence)
    scaled, pixels, input_diameter_px, maps, cells = output
    yx, size_px = scaled.to_frame_coordinates(cells.yx), cells.size_px * scaled.step.mean()
    has_foreground = len(maps) > Channel.FOREGROUND
    confident = cells.select_where(cells.confidence >= HIGH_CONFIDENCE)
    foreground = maps[Channel.FOREGROUND] > 0 if has_foreground else None

    def make_labels() -> Ints:
        if has_foreground:
            return draw_labels(scaled, maps, yx, size_px, cells.confidence)
        return outline_cells(frame, diameter_px, yx, size_px, cells.confidence)

    return Detections(
        yx=yx,
        confidence=cells.confidence,
        size_px=size_px,
        roundness=cells.roundness,
        diameter_px=diameter_px,
        make_labels=make_labels,
        unexplained_fraction=measure_unexplained_fraction(
            pixels, input_diameter_px, confident.yx, confident.size_px, foreground
        ),
        network=network,
    )


def outline_cells(
    frame: Image, diameter_px: float, yx: Floats, size_px: Floats, confidence: Floats
) -> Ints:
    """Return the general network's instance mask for known cells; see `draw_labels`."""
    output = NETWORKS["general"].apply(frame, diameter_px, HIGH_CONFIDENCE)
    return draw_labels(output.scaled, output.maps, yx, size_px, confidence)
