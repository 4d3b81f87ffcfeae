"""Aligning faces to the FFHQ template. In all coordinates, pixel centres are whole numbers."""

import cv2
import numpy as np

from bfrffusion.media.picture import resize, to_rgb, zoomed

TEMPLATE_SIDE = 512
TEMPLATE = np.array(
    [
        (192.98138, 239.94708),
        (318.90277, 240.1936),
        (256.63416, 314.01935),
        (201.26117, 371.41043),
        (313.08905, 371.15118),
    ]
)
"""Eyes, nose and mouth corners, left to right in the picture."""

_CUBIC_REACH = 3  # pixels


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def scaling(across: float, down: float | None = None) -> np.ndarray:
    """The 3 x 3 transform from a picture to its resized copy, whose outer edges stay in place."""
    factors = np.diag([across, across if down is None else down, 1])
    return translation(-0.5, -0.5) @ factors @ translation(0.5, 0.5)


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move `(..., 2)` points."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The turn, zoom and shift that best take `(n, 2)` points to others, by least squares."""
    source, target = (points[:, 0] + 1j * points[:, 1] for points in (source, target))
    (turn, shift), *_ = np.linalg.lstsq(np.stack([source, np.ones(len(source))], 1), target)
    return np.array(
        [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    )


def alignment(landmarks: np.ndarray, side: int = TEMPLATE_SIDE) -> np.ndarray:
    """The transform from a picture with these `(5, 2)` landmarks to an aligned crop."""
    return scaling(side / TEMPLATE_SIDE) @ similarity(landmarks, TEMPLATE)


def footprint(
    matrix: np.ndarray, size: tuple[int, int], within: tuple[int, int], margin: float = 0
) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of where `matrix` puts a picture of `size`, inside `within`."""
    corners = transform(matrix, np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * size - 0.5)
    left, top = np.clip(np.floor(corners.min(0) - margin), 0, np.subtract(within, 1))
    right, bottom = np.clip(np.ceil(corners.max(0) + margin) + 1, 1, within)
    return int(left), int(top), int(right), int(bottom)


def warp(
    pixels: np.ndarray, matrix: np.ndarray, size: tuple[int, int], border: int = cv2.BORDER_REFLECT
) -> np.ndarray:
    """Resample to float32 at (width, height) without aliasing, reading only the part needed."""
    zoom = float(np.sqrt(abs(np.linalg.det(matrix))))
    height, width = pixels.shape[:2]
    reach = _CUBIC_REACH / min(zoom, 1)
    left, top, right, bottom = footprint(np.linalg.inv(matrix), size, (width, height), reach)
    part = pixels[top:bottom, left:right]
    matrix = matrix @ translation(left, top)
    if zoom < 0.9:  # warpAffine only samples, so average down first
        height, width = part.shape[:2]
        small = zoomed((width, height), zoom)
        part = resize(part, small)
        matrix = matrix @ scaling(width / small[0], height / small[1])
    floats = part.astype(np.float32, copy=False)
    return cv2.warpAffine(floats, matrix[:2], size, flags=cv2.INTER_CUBIC, borderMode=border)


def cut_out(pixels: np.ndarray, matrix: np.ndarray, side: int) -> np.ndarray:
    """A `(side, side, 3)` RGB crop in [0, 1], mirrored where it runs past the picture's edge."""
    crop = warp(pixels, matrix, (side, side)) / np.iinfo(pixels.dtype).max
    return to_rgb(crop.clip(0, 1))
