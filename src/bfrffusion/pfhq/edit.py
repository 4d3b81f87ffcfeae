"""Changing one part of a map, as in Fig. 5."""

import cv2
import numpy as np

from bfrffusion.errors import UsageError
from bfrffusion.faces.geometry import TEMPLATE, TEMPLATE_SIDE
from bfrffusion.faces.maps import CLASSES, resize_map

PARTS = {
    "earrings": ["ear_r"],
    "hair": ["hair"],
    "glasses": ["eye_g"],
    "hat": ["hat"],
    "mouth": ["mouth", "u_lip", "l_lip"],
}
_SURFACES = ["background", "skin", "l_ear", "r_ear", "hair", "neck", "cloth"]
_EYES = ["r_eye", "l_eye"]  # from the picture's left
_FEATURES = ["nose", *_EYES, *PARTS["mouth"]]
# What stays in front of each part when it is taken from another map.
_IN_FRONT = {"hair": [*_FEATURES, "eye_g", "hat", "ear_r"], "hat": [*_FEATURES, "eye_g"]}
_EYE_RADII = 22, 9  # at 512 px


def _where(classes: np.ndarray, names: list[str]) -> np.ndarray:
    return np.isin(classes, [CLASSES.index(name) for name in names])


def _mask(classes: np.ndarray, part: str) -> np.ndarray:
    if part not in PARTS:
        raise UsageError(f"There is no part '{part}'; choose from {', '.join(PARTS)}.")
    return _where(classes, PARTS[part])


def remove_part(classes: np.ndarray, part: str) -> np.ndarray:
    if not _mask(classes, part).any():
        raise UsageError(f"The map has no {part} to remove.")
    result = _filled(classes, part)
    if part == "glasses":  # which hid the eyes, so put them where alignment has them
        zoom = len(classes) / TEMPLATE_SIDE
        for name, centre in zip(_EYES, TEMPLATE * zoom, strict=False):
            if not _where(classes, [name]).any():
                size = 2 * zoom * _EYE_RADII[0], 2 * zoom * _EYE_RADII[1]
                cv2.ellipse(result, (tuple(centre - 0.5), size, 0), [CLASSES.index(name)], -1)
    return result


def take_part(classes: np.ndarray, part: str, donor: np.ndarray) -> np.ndarray:
    """The map with the donor's part in place of its own."""
    donor = resize_map(donor, len(classes))
    if not _mask(donor, part).any():
        raise UsageError(f"The other map has no {part} to take.")
    result = _filled(classes, part)
    if part in ("hair", "hat"):  # the donor shows what lies around its own
        bared = _mask(classes, part) & _where(donor, _SURFACES)
        result[bared] = donor[bared]
    layer, in_front = np.where(_mask(donor, part), donor, 0), _IN_FRONT.get(part, [])
    if part == "glasses" and (eyes := _where(donor, _EYES)).any():  # clear lenses show the eyes
        layer[eyes], in_front = CLASSES.index("eye_g"), _EYES
    moved = _moved(layer, part, classes, donor)
    return np.where((moved > 0) & ~_where(result, in_front), moved, result)


def _filled(classes: np.ndarray, part: str) -> np.ndarray:
    """Each of the part's pixels takes the nearest surface."""
    hole = _mask(classes, part)
    behind = ["skin"] if part == "mouth" else _SURFACES
    surface = _where(classes, behind) & ~hole
    if not surface.any():
        return np.where(hole, 0, classes)
    _, nearest = cv2.distanceTransformWithLabels(
        (~surface).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.where(hole, classes[surface][np.asarray(nearest, int) - 1], classes)


def _moved(layer: np.ndarray, part: str, classes: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """Alignment fixes the eyes; a mouth and earrings must follow the face that they join."""
    anchor = {"mouth": PARTS["mouth"], "earrings": ["skin"]}.get(part, [])
    here, there = (np.argwhere(_where(each, anchor))[:, ::-1] for each in (classes, donor))
    if not (len(here) and len(there)):
        return layer
    if part == "mouth":
        return _shifted(layer, *(here.mean(0) - there.mean(0)))
    left = layer * (np.arange(len(layer)) < there[:, 0].mean())
    to_left, to_right = here[:, 0].min() - there[:, 0].min(), here[:, 0].max() - there[:, 0].max()
    return _shifted(left, float(to_left), 0) | _shifted(layer - left, float(to_right), 0)


def _shifted(layer: np.ndarray, across: float, down: float) -> np.ndarray:
    matrix = np.array([[1, 0, across], [0, 1, down]], float)
    return cv2.warpAffine(layer, matrix, layer.shape, flags=cv2.INTER_NEAREST)
