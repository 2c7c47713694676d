"""Things in an image that are not cells: debris, dust, grid lines, text, walls and borders."""

import cv2
import numpy as np
from numpy.random import Generator

from cellsense_live.core.arrays import Bools, Image
from training.detector.random_fields import sample_log_uniform, sample_sign, sample_smooth_noise

_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)
_CHARACTERS = list("0123456789" * 3 + "000:::  -.dhminsumtTABOQ")


def draw_debris(rng: Generator, shape: tuple[int, ...], zoom: float) -> Image:
    """Return the optical thickness of specks, fibres, scratches and rough plastic.

    Cells are 32 * `zoom` px wide, and a thick one has a thickness of 1.
    """
    debris = np.zeros(shape, np.float32)
    for centre in rng.random((int(sample_log_uniform(rng, 1, 50)), 2)) * shape[::-1]:
        radius_px = zoom * min(rng.lognormal(0.3, 0.5), 4.0)
        corners = centre + radius_px * rng.standard_normal((5, 2)).clip(-1.4, 1.4)
        height = sample_log_uniform(rng, 0.08, 0.9)
        cv2.fillConvexPoly(debris, cv2.convexHull(corners.astype(np.int32)), height)
    for _ in range(rng.poisson(0.4)):
        headings = rng.uniform(0, 7) + np.cumsum(rng.normal(0, rng.choice([0.01, 0.3]), 20))
        steps = sample_log_uniform(rng, 2, 25) * np.c_[np.cos(headings), np.sin(headings)]
        path = (np.cumsum(steps, 0) + rng.random(2) * shape[::-1]).astype(np.int32)
        cv2.polylines(debris, [path], False, rng.uniform(-0.3, 0.4), int(rng.integers(1, 4)))
    if rng.random() < 0.2:  # ragged flakes, as large as a cell but with no body
        patches = np.clip(2 * sample_smooth_noise(rng, shape, rng.uniform(6, 12)) - 4.2, 0, 1)
        is_solid = sample_smooth_noise(rng, shape, 1.0) > 0.4
        debris += sample_log_uniform(rng, 0.04, 0.2) * patches * is_solid
    debris = cv2.GaussianBlur(debris, (0, 0), rng.uniform(0.6, 1.3))
    roughness = sample_smooth_noise(rng, shape, sample_log_uniform(rng, 0.7, 5))
    return debris + sample_log_uniform(rng, 0.001, 0.015) * roughness


def add_transparent_artifacts(
    rng: Generator, image: Image, contrast: float, zoom: float, rate: float
) -> Image:
    """Return `image` with artifacts through which the cells stay visible.

    `contrast` is the amplitude of the cells, and `rate` multiplies each artifact's probability.
    """
    for probability, draw in ((0.2, _draw_dust_shadows), (0.18, _draw_beads), (0.05, _draw_grid)):
        if rng.random() < rate * probability:
            amplitude = min(contrast * sample_log_uniform(rng, 0.6, 4), 0.6)
            image = image + amplitude * draw(rng, image.shape, zoom)
    return image


def add_opaque_artifacts(rng: Generator, image: Image, rate: float) -> tuple[Image, Bools]:
    """Return `image` with text, a well's wall or a black border, and the pixels that they hide."""
    is_hidden = np.zeros(image.shape, bool)
    if rng.random() < rate * 0.04:
        opacity, wall = _draw_wall(rng, image.shape)
        image, is_hidden = image + opacity * (wall - image), opacity > 0.7
    if rng.random() < rate * 0.06:
        text, box = _draw_caption(rng, image.shape)
        dark, bright = rng.uniform(0, 0.5) * image.min(), rng.uniform(1, 2) * image.max()
        foreground, background = (bright, dark) if rng.random() < 0.7 else (dark, bright)
        if rng.random() < 0.3:
            image, is_hidden = np.where(box, background, image), is_hidden | box
        image = image + text * (foreground - image)
    return image.astype(np.float32, copy=False), is_hidden


def _draw_dust_shadows(rng: Generator, shape: tuple[int, ...], zoom: float) -> Image:
    """Return the soft discs and rings of dust that is far out of focus."""
    shadows = np.zeros(shape, np.float32)
    y, x = (np.arange(length, dtype=np.float32) for length in shape)
    for _ in range(rng.integers(1, 5)):
        radius_px = zoom * sample_log_uniform(rng, 6, 45)
        distance = np.hypot(y[:, None] - rng.choice(y), x - rng.choice(x)) / radius_px
        fringe_frequency = rng.uniform(2, 9) * (rng.random() < 0.6)
        profile = np.cos(fringe_frequency * distance + rng.uniform(0, 3) * (fringe_frequency > 0))
        shadows -= rng.uniform(0.3, 1) * profile * np.exp(-(distance ** rng.uniform(2, 4)))
    return cv2.GaussianBlur(shadows, (0, 0), zoom * rng.uniform(1.5, 3.5))


def _draw_beads(rng: Generator, shape: tuple[int, ...], zoom: float) -> Image:
    """Return refractile spheres of up to a third of a cell's diameter, some of them in clumps."""
    beads = np.zeros(shape, np.float32)
    mean_radius_px, rim = zoom * rng.uniform(2, 5.2), sample_sign(rng)
    interior = -rim * rng.uniform(-0.2, 1)
    centre = rng.random(2) * shape[::-1]
    for _ in range(int(sample_log_uniform(rng, 2, 45))):
        angle = rng.uniform(0, 2 * np.pi)
        adjacent = centre + 2.1 * mean_radius_px * np.array([np.cos(angle), np.sin(angle)])
        centre = adjacent if rng.random() < 0.45 else rng.random(2) * shape[::-1]
        radius_px, gain = round(mean_radius_px * rng.uniform(0.8, 1.1)), rng.uniform(0.5, 1.2)
        xy = centre.astype(int).tolist()
        cv2.circle(beads, xy, radius_px, gain * interior, cv2.FILLED)
        cv2.circle(beads, xy, radius_px, gain * rim, int(rng.integers(1, 3)))
    beads *= 1 + rng.uniform(0, 0.5) * sample_smooth_noise(rng, shape, 1.0)
    beads = cv2.GaussianBlur(beads, (0, 0), rng.uniform(0.5, 1.1))
    return 1.5 * (beads - rng.uniform(0, 1) * cv2.GaussianBlur(beads, (0, 0), 2))


def _draw_grid(rng: Generator, shape: tuple[int, ...], zoom: float) -> Image:
    """Return the single or triple lines of a counting chamber."""
    y, x = np.indices(shape, np.float32)
    angle = rng.normal(0, 0.05) if rng.random() < 0.7 else rng.uniform(0, np.pi)
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    pitch_px, width_px = zoom * sample_log_uniform(rng, 40, 260), rng.uniform(1.2, 5)
    line_count = rng.choice([1, 1, 3])
    lines = np.zeros(shape, np.float32)
    for coordinate in (cosine * y + sine * x, cosine * x - sine * y):
        phase = (coordinate + rng.uniform(0, pitch_px)) % pitch_px / width_px
        lines[(phase < 3 * line_count) & (phase % 3 < 1)] = 1
    lines = cv2.GaussianBlur(lines, (0, 0), rng.uniform(0.6, 2))
    return sample_sign(rng) * (lines - rng.uniform(0, 1) * cv2.GaussianBlur(lines, (0, 0), 3))


def _draw_wall(rng: Generator, shape: tuple[int, ...]) -> tuple[Image, Image]:
    """Return the opacity and the intensity of a well's wall or of a uniform border."""
    y, x = np.indices(shape, np.float32) - shape[0] / 2
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    radius_px = sample_log_uniform(rng, 300, 20_000)
    offset_px = radius_px - rng.uniform(0.1, 0.45) * shape[0]
    depth_px = np.hypot(y - offset_px * np.cos(angle), x - offset_px * np.sin(angle)) - radius_px
    if rng.random() < 0.5:
        return np.clip(depth_px, 0, 1), np.full(shape, rng.choice([0, 0, 0.1, 2]), np.float32)
    depth_px += rng.uniform(0, 1.5) * sample_smooth_noise(rng, shape, 5)
    streaks = sample_smooth_noise(rng, (8, 400), sample_log_uniform(rng, 1, 10))[0]
    streaks = sample_log_uniform(rng, 0.02, 0.5) * streaks[depth_px.astype(int) % 400]
    grain = sample_smooth_noise(rng, shape, sample_log_uniform(rng, 0.7, 4))
    wall = (rng.uniform(0, 1.6) + streaks) * (1 + sample_log_uniform(rng, 0.01, 0.2) * grain)
    return np.clip(depth_px / sample_log_uniform(rng, 1, 12), 0, 1), wall


def _draw_caption(rng: Generator, shape: tuple[int, ...]) -> tuple[Image, Bools]:
    """Return the opacity of a time stamp or a scale bar, and its bounding box."""
    canvas = np.zeros(shape, np.uint8)
    scale = sample_log_uniform(rng, 0.3, 1.8)
    left, baseline = int(rng.integers(-20, shape[1] // 2)), int(rng.integers(15, shape[0]))
    text = "".join(rng.choice(_CHARACTERS, rng.integers(3, 14)))
    thickness = max(round(scale * rng.uniform(1, 3.5)), 1)
    font = _FONTS[rng.integers(len(_FONTS))]
    cv2.putText(canvas, text, (left, baseline), font, scale, 255, thickness, cv2.LINE_AA)
    if rng.random() < 0.5:
        top = baseline + int(rng.integers(4, 14))
        canvas[top : top + rng.integers(2, 16), max(left, 0) : left + rng.integers(30, 200)] = 255
    x, y, width, height = cv2.boundingRect(canvas)
    box = np.zeros(shape, bool)
    box[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4] = True
    return cv2.GaussianBlur(canvas / np.float32(255), (0, 0), 0.6), box
