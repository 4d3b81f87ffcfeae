"""Keeping a restored face from flickering."""

import cv2
import numpy as np

from bfrffusion.faces.blending import smoothstep
from bfrffusion.media.picture import resize

_NEWEST = 0.2  # the newest frame's share, where nothing but noise has changed
_COARSE = 64, 64  # changes are judged at this size, which averages noise away
_LEAST_NOISE, _MOST_NOISE = 0.004, 0.025


class TemporalSmoother:
    """Averages one face's restorations over time, except where the face itself has changed.

    The inputs are averaged alike, and their average is what a frame is compared with. So a slow
    change adds up until it is let through, and the result never lags by more than the noise.
    """

    def __init__(self) -> None:
        self._means: list[np.ndarray] = []
        self._to_means = np.eye(3)

    def move(self, motion: np.ndarray) -> None:
        """The face has moved so within the picture."""
        self._to_means = self._to_means @ np.linalg.inv(motion)

    def __call__(
        self, to_crop: np.ndarray, original: np.ndarray, restored: np.ndarray
    ) -> np.ndarray:
        """A smoothed `restored`. Both are square RGB crops in [0, 1]."""
        crops = [original, restored]
        if self._means:
            means = self._means_within(to_crop)
            newest = resize(_share_of_newest(original, means[0]), original.shape[:2]).clip(0, 1)
            crops = [
                cv2.blendLinear(crop, mean, newest, 1 - newest)
                for crop, mean in zip(crops, means, strict=True)
            ]
        self._means, self._to_means = crops, to_crop
        return crops[1]

    def _means_within(self, to_crop: np.ndarray) -> list[np.ndarray]:
        shift = to_crop @ np.linalg.inv(self._to_means)
        if np.allclose(shift, np.eye(3), atol=1e-6):  # resampling would only blur them
            return self._means
        size, flags = self._means[0].shape[:2], cv2.INTER_CUBIC
        return [
            cv2.warpAffine(mean, shift[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
            for mean in self._means
        ]


def _share_of_newest(crop: np.ndarray, mean: np.ndarray) -> np.ndarray:
    change = np.linalg.norm(resize(crop - mean, _COARSE), axis=2) / 3**0.5
    change = cv2.dilate(cv2.GaussianBlur(change, (0, 0), 1), np.ones((3, 3), np.uint8))
    noise = np.clip(np.median(change), _LEAST_NOISE, _MOST_NOISE)
    return (_NEWEST + (1 - _NEWEST) * smoothstep(change, 1.6 * noise, 3 * noise)).astype(np.float32)
