"""Parsing maps: `(height, width)` arrays with a class for each pixel, in CelebAMask-HQ's order."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from bfrffusion.errors import PictureError
from bfrffusion.media.opening import explaining_faults
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import require_square

# The names are those of CelebAMask-HQ's files. Trained generators depend on these colours.
_COLOURS = {
    "background": (0, 0, 0),
    "skin": (255, 128, 128),
    "nose": (255, 255, 0),
    "eye_g": (0, 255, 255),
    "l_eye": (0, 0, 255),
    "r_eye": (0, 128, 255),
    "l_brow": (0, 128, 0),
    "r_brow": (0, 128, 128),
    "l_ear": (255, 128, 0),
    "r_ear": (255, 0, 255),
    "mouth": (255, 255, 255),
    "u_lip": (255, 0, 0),
    "l_lip": (128, 0, 128),
    "hair": (128, 0, 0),
    "hat": (128, 255, 128),
    "ear_r": (0, 255, 0),
    "neck_l": (128, 255, 255),
    "neck": (128, 128, 0),
    "cloth": (128, 128, 255),
}
CLASSES = list(_COLOURS)
PALETTE = np.array(list(_COLOURS.values()), np.uint8)
_MIRRORED = np.array([0, 1, 2, 3, 5, 4, 7, 6, 9, 8, *range(10, len(CLASSES))], np.uint8)


def read_map(path: Path) -> np.ndarray:
    """A square PNG whose grey levels or palette indices are the classes."""
    with explaining_faults(path), Image.open(path) as image:
        lossless, values = image.format == "PNG", np.atleast_3d(np.asarray(image))[..., :3]
    classes = values[..., 0]
    if not lossless or classes.max() >= len(CLASSES) or (values != classes[..., None]).any():
        raise PictureError(
            f"{path}: a map is a PNG whose pixels are classes from 0 to {len(CLASSES) - 1}."
        )
    require_square(Picture(classes, file=path))
    return classes.astype(np.uint8)


def map_image(classes: np.ndarray) -> Image.Image:
    """With a palette, so that any viewer shows the classes in colour."""
    image = Image.fromarray(classes)
    image.putpalette(PALETTE.tobytes())
    return image


def resize_map(classes: np.ndarray, side: int) -> np.ndarray:
    """Each new pixel takes the class that covers most of it."""
    if classes.shape == (side, side):
        return classes
    present = np.flatnonzero(np.bincount(classes.ravel())).astype(np.uint8)
    method = cv2.INTER_AREA if side < len(classes) else cv2.INTER_LINEAR
    masks = ((classes == label) * np.uint8(255) for label in present)
    cover = [cv2.resize(mask, (side, side), interpolation=method) for mask in masks]
    return present[np.argmax(cover, 0)]


def mirror_map(classes: np.ndarray) -> np.ndarray:
    """The map of the mirrored face, whose left eye was the right one."""
    return _MIRRORED[classes[:, ::-1]]
