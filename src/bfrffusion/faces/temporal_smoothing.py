"""Keeping a restored face from flickering."""

import cv2
import numpy as np

from bfrffusion.faces.flow import COARSE, aligned, mean_square
from bfrffusion.faces.fusion import Fused
from bfrffusion.media.picture import resize

_PAST = 0.75  # the earlier frames' share, where the face has only moved
_SHADING_SIGMA, _LIMIT_SIGMA = 1.5, 4  # in coarse pixels
_FAINT = 0.75  # the share that is shown of faint new detail
_LIMIT = 0.16  # of the face's contrast; stronger new detail hardly shows more
_FACE = np.s_[32:112, 32:96]  # from the brows to the chin, in coarse pixels


def smoothed(
    fused: Fused, restored: np.ndarray, detail: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The crop to show, and the `detail` for the next frame. All are aligned RGB, with 1 as white.

    Detail is a moving average that follows the face's motion, and starts anew where the face has
    changed. Shading is always the present frame's, so that it never lags.
    """
    shading = _shading(fused.crop)
    new = restored - shading
    if detail is not None and fused.motion:
        # Sharp detail in the wrong place shows sooner than a soft input would.
        past = cv2.resize(_PAST * fused.motion.likeness**3, restored.shape[:2])
        new = cv2.blendLinear(new, aligned(detail, fused.motion.flow), 1 - past, past)
    return _limited(new + shading, fused.crop), new


def _shading(crop: np.ndarray) -> np.ndarray:
    return resize(cv2.GaussianBlur(resize(crop, COARSE), (0, 0), _SHADING_SIGMA), crop.shape[:2])


def _limited(restored: np.ndarray, original: np.ndarray) -> np.ndarray:
    """New shading and texture pass, while strong new edges are weakened.

    A video codec keeps the contrast of edges and drops faint detail. A model takes that for blur,
    and overdoes every edge.
    """
    shaded = original + _shading(restored - original)
    contrast = float(cv2.cvtColor(resize(original, COARSE), cv2.COLOR_RGB2GRAY)[_FACE].std())
    power = cv2.GaussianBlur(mean_square(restored - shaded), (0, 0), _LIMIT_SIGMA)
    share = _FAINT * (1 + power / (_LIMIT * contrast + 1e-4) ** 2) ** -0.5
    share = cv2.resize(share, original.shape[:2])
    return cv2.blendLinear(restored, shaded, share, 1 - share)
