"""What real pictures have besides damage. Each is done alike to a face's damaged and clean copy,
so that a restorer learns to keep it."""

import string
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

SEPIA = np.array([1.0, 0.85, 0.65])
_LETTERS = [*string.ascii_letters, *string.digits, *"     .-/"]

Faces = Sequence[np.ndarray]


def monochrome(faces: Faces, rng: np.random.Generator) -> Faces:
    """One grey or sepia print, which may be faded or harsh."""
    tint = SEPIA ** rng.uniform(0, 1) if rng.random() < 0.5 else np.ones(3)
    contrast, middle = 2 ** rng.uniform(-0.7, 1), rng.uniform(100, 155)
    tones = (middle + contrast * (np.arange(256)[:, None] - 128)).clip(0, 255)
    palette = (tones * tint).round().astype(np.uint8)
    return [cv2.applyColorMap(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), palette[:, None]) for x in faces]


def faded(faces: Faces, rng: np.random.Generator) -> Faces:
    """A colour print whose dyes have paled, each at its own pace."""
    saturation = rng.uniform(0.35, 1)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    black, white = rng.uniform(0, 50) + rng.uniform(0, 25, 3), rng.uniform(205, 255, 3)
    matrix = np.column_stack([mixing * (white - black)[:, None] / 255, black])
    return [cv2.transform(face, matrix) for face in faces]


def recoloured(faces: Faces, rng: np.random.Generator) -> Faces:
    """In other light, so that a small set's faces are not known again by their colours."""
    saturation, contrast = rng.uniform(0.75, 1.3), np.exp(rng.normal(0, 0.12))
    gains = np.exp(rng.normal(0, 0.05, 3) + rng.normal(-0.04, 0.12))
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    matrix = gains[:, None] * np.column_stack([mixing, [110 * (1 - contrast)] * 3])
    return [cv2.transform(face, matrix) for face in faces]


def misaligned(faces: Faces, rng: np.random.Generator) -> Faces:
    """Off the template by about as much as the detector's landmarks leave a face."""
    side = len(faces[0])
    matrix = np.eye(2, 3)
    matrix[:, 2] = rng.normal(0, 0.012 * side, 2).round()
    flags = cv2.INTER_NEAREST
    if rng.random() < 0.6:  # the others are only shifted, which keeps their finest texture
        zoom, middle = rng.normal(1.01, 0.05), np.array([0.5, 0.6]) * side
        turn = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 4), zoom)[:, :2]
        matrix[:, :2] = turn * rng.normal(1, 0.025, 2)
        matrix[:, 2] += middle - matrix[:, :2] @ middle
        flags = cv2.INTER_CUBIC
    border = cv2.BORDER_REFLECT
    return [cv2.warpAffine(x, matrix, (side, side), flags=flags, borderMode=border) for x in faces]


def cut_off(faces: Faces, rng: np.random.Generator) -> Faces:
    """Running past one edge of the picture, and mirrored there as `cut_out` does it."""
    turns, lost = int(rng.integers(4)), int(rng.uniform(0.05, 0.35) * len(faces[0]))
    kept = (np.rot90(face, turns)[lost:] for face in faces)
    whole = (cv2.copyMakeBorder(part, lost, 0, 0, 0, cv2.BORDER_REFLECT) for part in kept)
    return [np.ascontiguousarray(np.rot90(face, -turns)) for face in whole]


def lettered(faces: Faces, rng: np.random.Generator) -> Faces:
    """Under a caption or a watermark, which is sharp however damaged the face is."""
    side = len(faces[0])
    layer = Image.new("L", (side, side))
    font = ImageFont.load_default(side * 2 ** rng.uniform(-5, -2.7))
    for _ in range(rng.integers(1, 4)):
        text = "".join(rng.choice(_LETTERS, rng.integers(5, 24)))
        x, y = rng.uniform(0.15, 0.85, 2) * side
        ImageDraw.Draw(layer).text((x, y), text, 255, font, "mm", stroke_width=int(rng.integers(2)))
    layer = layer.rotate(rng.uniform(-45, 45) * rng.integers(2), Image.Resampling.BICUBIC)
    cover = np.asarray(layer, np.float32) * min(1, rng.uniform(0.3, 1.4)) / 255
    colour = [(255, 255, 255), (0, 0, 0), rng.integers(256, size=3)][rng.integers(3)]
    ink = np.full_like(faces[0], colour)
    return [cv2.blendLinear(face, ink, 1 - cover, cover) for face in faces]
