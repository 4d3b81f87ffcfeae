"""Aligning one view of a face to another, pixel by pixel."""

from functools import cache

import cv2
import numpy as np

from bfrffusion.media.picture import resize

COARSE = 128, 128
"""The size at which motion is measured and views are compared."""
_TOLERANCE = 0.04  # the difference at which likeness has fallen to 1 / e
_MOST_NOISE = 0.03  # beyond this, a difference all over the face is no longer taken for noise


def optical_flow(view: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where each point of `view` lies in `other`, in coarse pixels. Both are RGB in [0, 1]."""
    first, second = (
        cv2.convertScaleAbs(resize(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), COARSE), alpha=255)
        for each in (view, other)
    )
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(1)
    return search.calc(first, second, None)  # type: ignore[call-overload]


def aligned(other: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """A square picture of any size, moved to where the flow starts."""
    side = len(other)
    places = cv2.scaleAdd(cv2.resize(flow, (side, side)), side / len(flow), _grid(side))
    return cv2.remap(other, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def likeness(view: np.ndarray, other: np.ndarray) -> np.ndarray:
    """At the coarse size: 1 where aligned views differ only by noise, and 0 at a blink."""
    squares = cv2.GaussianBlur(mean_square(resize(view - other, COARSE)), (0, 0), 2)
    noise = min(float(np.median(squares[::4, ::4])), _MOST_NOISE**2)
    return np.exp(np.minimum(noise - squares, 0) / _TOLERANCE**2)


def mean_square(rgb: np.ndarray) -> np.ndarray:
    """Over the colours, and over each coarse pixel."""
    return resize(cv2.transform(rgb * rgb, np.full((1, 3), 1 / 3)), COARSE)


@cache
def _grid(side: int) -> np.ndarray:
    return np.dstack(np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2))
