"""What handling does to a print: cracks, creases, scratches, flakes and dust."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

_FINE = 2  # marks are drawn this much finer, so that a crack can be narrower than a pixel
_SHIFT = 3  # OpenCV's bits for fractions of a pixel
_STRIDE = 5  # pixels between the points of a crack


def _wandering(count: int, rng: np.random.Generator) -> np.ndarray:
    """Noise of about unit size, of which neighbouring values are alike."""
    knots = rng.standard_normal(2 + int(count / rng.uniform(2, 12)))
    slow = np.interp(np.linspace(0, len(knots) - 1, count), range(len(knots)), knots)
    return slow + 0.45 * rng.standard_normal(count)


def _crack(
    start: complex, heading: float, length: float, width: float, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The points and widths of a crack, and then of its branches."""
    count = max(3, int(length / _STRIDE))
    kinks = rng.normal(0, 0.7, count) * (rng.random(count) < 0.05)
    course = heading + (rng.normal(0, rng.uniform(0, 0.1), count) + kinks).cumsum()
    headings = course + rng.uniform(0.08, 0.45) * _wandering(count, rng)
    points = start + _STRIDE * np.exp(1j * headings).cumsum()
    taper = np.linspace(1, rng.uniform(0.3, 1), count)
    yield points, width * taper * np.exp(rng.uniform(0.15, 0.55) * _wandering(count, rng))
    for at in rng.integers(count, size=rng.poisson(min(2, count / 25))):
        turn = rng.choice([-1, 1]) * rng.uniform(0.2, 1.4)
        shorter, narrower = length * rng.uniform(0.1, 0.55), width * rng.uniform(0.45, 0.95)
        yield from _crack(points[at], course[at] + turn, shorter, narrower, rng)


def _fixed(points: np.ndarray) -> np.ndarray:
    return (np.column_stack([points.real, points.imag]) * (_FINE << _SHIFT)).astype(np.int32)


class _Layer:
    """How much of each pixel the marks of one colour cover. Lengths are multiplied by `zoom`."""

    def __init__(self, shape: tuple[int, ...], zoom: float, rng: np.random.Generator) -> None:
        self.pixels = np.zeros((_FINE * shape[0], _FINE * shape[1]), np.uint8)
        self.width, self.height, self.zoom, self.rng = shape[1] / zoom, shape[0] / zoom, zoom, rng

    def anywhere(self) -> complex:
        return complex(self.rng.uniform(0, self.width), self.rng.uniform(0, self.height))

    def stroke(self, points: np.ndarray, widths: np.ndarray, opacity: float) -> None:
        shades = opacity * (1 + self.rng.uniform(0.1, 0.4) * _wandering(len(points), self.rng))
        segments = pairwise(_fixed(self.zoom * points).tolist())
        for ends, width, shade in zip(segments, _FINE * self.zoom * widths, shades, strict=False):
            colour = [255 * min(1, max(0.1, shade)) * min(1, width)]
            cv2.line(self.pixels, *ends, colour, max(1, round(width)), cv2.LINE_8, _SHIFT)

    def flake(self, centre: complex, radius: float, heading: float, opacity: float) -> None:
        rng, around = self.rng, np.exp(2j * np.pi * np.arange(20) / 20)
        outline = radius * around * np.exp(rng.uniform(0.05, 0.35) * _wandering(20, rng))
        outline = (outline.real * rng.uniform(1, 2) + 1j * outline.imag) * np.exp(1j * heading)
        corners = _fixed(self.zoom * (centre + outline))
        cv2.fillPoly(self.pixels, [corners], [255 * opacity], cv2.LINE_8, _SHIFT)

    def crack(self, opacity: float) -> None:
        rng = self.rng
        length, heading = 2 ** rng.uniform(5, 8.7), rng.uniform(0, 2 * np.pi)
        start = self.anywhere() - length / 2 * np.exp(1j * heading)
        for points, widths in _crack(start, heading, length, 2 ** rng.uniform(-0.8, 1.5), rng):
            self.stroke(points, widths, opacity)
            for at in rng.integers(len(points), size=rng.poisson(len(points) / 45)):
                self.flake(points[at], widths[at] * rng.uniform(0.8, 2.6), heading, opacity)

    def crease(self, opacity: float) -> None:
        """A fold, which runs across the print as a band of short cracks."""
        rng = self.rng
        heading = rng.uniform(0, np.pi) if rng.random() < 0.5 else np.pi / 2 * rng.integers(2)
        along = np.exp(1j * (heading + rng.normal(0, 0.04)))
        distances = np.arange(-1, 1, _STRIDE / self.width) * self.width
        line = self.anywhere() + along * (distances + 0.7j * _wandering(len(distances), rng))
        width = 2 ** rng.uniform(-0.5, 1.7)
        self.stroke(line, width * np.exp(0.45 * _wandering(len(line), rng)), opacity)
        for point in rng.choice(line, rng.integers(len(line) // 3 + 1)):
            beside = point + 1j * along * rng.normal(0, 2 + width)
            for points, widths in _crack(beside, heading, rng.uniform(10, 45), width / 2, rng):
                self.stroke(points, widths, opacity * rng.uniform(0.5, 1))

    def scratch(self, opacity: float) -> None:
        rng = self.rng
        count = int(rng.integers(4, 40))
        headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.03) * np.arange(count)
        points = self.anywhere() + 3 * np.exp(1j * headings).cumsum()
        widths = 2 ** rng.uniform(-1, 0.6) * np.exp(0.35 * _wandering(count, rng))
        self.stroke(points, widths, opacity)

    def dust(self, opacity: float) -> None:
        rng = self.rng
        for _ in range(rng.poisson(self.width * self.height / 2 ** rng.uniform(10.5, 14))):
            radius = min(7, 0.6 + rng.exponential(0.8))
            self.flake(
                self.anywhere(), radius, rng.uniform(0, np.pi), opacity * rng.uniform(0.6, 1)
            )

    def cover(self) -> np.ndarray:
        size = self.pixels.shape[1] // _FINE, self.pixels.shape[0] // _FINE
        cover = cv2.resize(self.pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32)
        # Crumbs of emulsion stay in a crack, so it is beaded rather than even.
        noise = self.rng.standard_normal((size[1], size[0]), np.float32)
        crumbs = cv2.GaussianBlur(noise, (0, 0), self.zoom * self.rng.uniform(0.4, 1.2))
        cover *= (1 + crumbs * self.rng.uniform(0, 0.45) / (crumbs.std() + 1e-6)) / 255
        return cv2.GaussianBlur(cover.clip(0, 1), (0, 0), self.zoom * self.rng.uniform(0.2, 0.6))


def covered(
    rgb: np.ndarray, cover: np.ndarray, light: bool, rng: np.random.Generator
) -> np.ndarray:
    """Where `cover` is 1, an 8-bit picture shows bare paper, or dirt."""
    yellowing = np.array([0, 16, 48]) * max(0, rng.uniform(-0.4, 1.6))
    paper = rng.uniform(min(235, max(190, rgb.mean() + 60)), 255)
    colour = paper - yellowing if light else rng.uniform(15, 80) - yellowing / 2
    return cv2.blendLinear(rgb, np.full_like(rgb, colour.clip(0)), 1 - cover, cover)


def _shifted(cover: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(cover, np.column_stack([np.eye(2), offset]), cover.shape[::-1])


def _wrinkled(rgb: np.ndarray, zoom: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """Ridges that have not broken, each lit on one side and shaded on the other."""
    layer = _Layer(rgb.shape, zoom, rng)
    for opacity in rng.uniform(0.4, 1, count):
        layer.crack(opacity)
    ridges = layer.cover()
    light = ridges - _shifted(ridges, zoom * rng.normal(0, 1.2, 2)) * rng.uniform(0.5, 1.5)
    return (rgb + rng.uniform(15, 55) * light[..., None]).round().clip(0, 255).astype(np.uint8)


def cracked(rgb: np.ndarray, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """A worn copy of an 8-bit picture. At `zoom` 1, most cracks are one or two pixels wide."""
    area = rgb.shape[0] * rgb.shape[1] / (256 * zoom) ** 2
    if rng.random() < 0.3:
        rgb = _wrinkled(rgb, zoom, 1 + rng.poisson(5 * area), rng)
    for light in [True] if rng.random() < 0.8 else [False, True][: rng.integers(1, 3)]:
        layer = _Layer(rgb.shape, zoom, rng)
        rates = {layer.crack: 4 * area, layer.crease: 0.5, layer.scratch: 2 * area, layer.dust: 0.7}
        counts = rng.poisson(np.multiply([*rates.values()], rng.exponential(1, len(rates))))
        counts[0] += not counts.any()
        for draw, count in zip(rates, counts, strict=True):
            for opacity in rng.uniform(0.3, 1.25, count):
                draw(min(1, opacity))
        cover = layer.cover()
        if light and rng.random() < 0.6:  # lifted emulsion throws a shadow to one side
            shadow = _shifted(cover, zoom * rng.normal(0, 1, 2)) * rng.uniform(0.3, 1.3)
            shadow = cv2.GaussianBlur(shadow, (0, 0), zoom * rng.uniform(0.4, 1.2))
            rgb = covered(rgb, shadow.clip(0, 0.6), False, rng)
        rgb = covered(rgb, cover, light, rng)
    return rgb
