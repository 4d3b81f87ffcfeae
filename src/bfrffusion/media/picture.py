"""A decoded picture, upright, in its own depth."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from PIL import Image

from bfrffusion.media.metadata import Metadata
from bfrffusion.media.profiles import grey_to_srgb
from bfrffusion.media.tiff_pages import StoredPage


def to_floats(pixels: np.ndarray) -> np.ndarray:
    """8-bit or 16-bit values as float32 in [0, 1]."""
    return pixels.astype(np.float32) / np.float32(np.iinfo(pixels.dtype).max)


def to_integers(floats: np.ndarray, dtype: np.typing.DTypeLike = np.uint8) -> np.ndarray:
    """Floats as the nearest 8-bit or 16-bit values, with 1 as white."""
    white = np.iinfo(np.dtype(dtype).name).max
    return (floats * white).round().clip(0, white).astype(dtype)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Grey `(height, width)` or RGB `(height, width, 3)` as RGB."""
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=1 / 257)


def widened(values: np.ndarray, white: int) -> np.ndarray:
    """Values from 0 to `white`, over the whole range of 8 bits, or of 16 if they need more."""
    dtype = np.uint8 if white < 256 else np.uint16
    if white in (255, 65535):
        return values.astype(dtype, copy=False)
    return to_integers(np.arange(65536) / white, dtype)[values.astype(dtype, copy=False)]


def narrowed(pixels: np.ndarray, bits: int) -> np.ndarray:
    """16-bit pixels as values of this many bits, which undoes `widened`."""
    if bits in (8, 16):
        return pixels
    return np.linspace(0, 2**bits - 1, 65536).round().astype(np.uint16)[pixels]


def unpremultiplied(channels: np.ndarray) -> np.ndarray:
    """From colours that were multiplied by the last channel, their alpha."""
    colours = channels[..., :-1] / channels[..., -1:].clip(1).astype(np.float32)
    return np.dstack([to_integers(colours, channels.dtype), channels[..., -1]])


def zoomed(size: tuple[int, int], zoom: float) -> tuple[int, int]:
    """Width and height in whole pixels, of which there is at least one."""
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A copy at (width, height): averaged when it shrinks, so that nothing aliases."""
    shrinks = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray
    """Grey `(height, width)` or RGB `(height, width, 3)`, 8-bit or 16-bit."""
    alpha: np.ndarray | None = None
    """`(height, width)`, as deep as `pixels`."""
    metadata: Metadata = field(default_factory=Metadata)
    file: Path | None = None
    format: str | None = None
    """What `file` really holds, whatever its extension says."""
    encoded: bytes | StoredPage | None = field(default=None, repr=False)
    """The file or page as it was read, for as long as the pixels are its own."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def bits(self) -> int:
        """Per sample: the input's own number, where that lay between 8 and 16."""
        stored = self.metadata.storage.bits
        return 8 if self.pixels.dtype == np.uint8 else stored if stored > 8 else 16

    def noting(self, unread: Mapping[str, object], **changes: Any) -> Self:
        """With changes to the metadata, and the names in `unread` whose values are true."""
        names = *self.metadata.unread, *(name for name, present in unread.items() if present)
        return replace(self, metadata=replace(self.metadata, unread=names, **changes))

    def rgb(self) -> np.ndarray:
        """`(height, width, 3)`, 8-bit."""
        return to_rgb(to_8_bits(self.pixels))

    def is_opaque(self) -> bool:
        return self.alpha is None or bool(self.alpha.min() == np.iinfo(self.alpha.dtype).max)

    def channels(self) -> np.ndarray:
        """The pixels with alpha, if any, as the last channel."""
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])

    def to_pillow(self) -> Image.Image:
        """The picture in 8 bits, with its colour profile."""
        image = Image.fromarray(to_8_bits(self.channels()))
        if self.metadata.icc_profile:
            image.info["icc_profile"] = self.metadata.icc_profile
        return image

    def with_palette(self, colours: int) -> Image.Image:
        """Dithered, so that few colours make no bands."""
        image = self.to_pillow().convert("RGB" if self.alpha is None else "RGBA")
        palette = image.quantize(colours)
        return image.quantize(palette=palette) if self.alpha is None else palette

    def resized(self, size: tuple[int, int]) -> Self:
        """A copy with pixels of its own, which prints at the same size."""
        pixels, alpha = resize(self.pixels, size), None
        if self.alpha is not None:
            alpha = resize(self.alpha, size)
            if size != self.size and not self.is_opaque():
                opacity = to_floats(self.alpha)
                # Weigh by opacity, or the colour of invisible pixels would fringe a cut-out.
                sums = np.atleast_3d(
                    resize(np.atleast_3d(to_floats(self.pixels)) * opacity[..., None], size)
                )
                weights = resize(opacity, size)[..., None]
                means = to_integers(sums / weights.clip(1e-3), pixels.dtype).reshape(pixels.shape)
                pixels[alpha > 0] = means[alpha > 0]
        metadata = self.metadata.scaled(size[0] / self.size[0], size[1] / self.size[1])
        return replace(self, pixels=pixels, alpha=alpha, metadata=metadata, encoded=None)

    def in_colour(self) -> Self:
        """The picture as RGB, which a grey colour profile would not fit."""
        if self.pixels.ndim == 3:
            return self
        profile, metadata = self.metadata.icc_profile, replace(self.metadata, icc_profile=None)
        grey = grey_to_srgb(self.pixels, profile) if profile else self.pixels
        return replace(self, pixels=to_rgb(grey), metadata=metadata, encoded=None)
