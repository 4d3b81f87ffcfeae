"""YuNet (Wu, Peng and Yu), from an ONNX file of the user's."""

import threading
from pathlib import Path

import cv2
import numpy as np

from bfrffusion.errors import ModelError
from bfrffusion.models.detector.proposals import Proposal, turned
from bfrffusion.models.detector.pyramid import Pose, direction_of

_LOWEST_SCORE = 0.5


def _logit(score: float) -> float:
    """On about the scale of our own first stage's."""
    return 15 * (score - 0.7)


class YuNet:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()  # the input size is state of the network
        level = cv2.utils.logging.getLogLevel()
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it warns about backends
        try:
            # From memory, since OpenCV cannot open every path on Windows.
            weights, no_config = np.fromfile(path, np.uint8), np.empty(0, np.uint8)
            self._network = cv2.FaceDetectorYN.create(
                "onnx", weights, no_config, (32, 32), _LOWEST_SCORE
            )
            self(np.zeros((32, 32, 3), np.uint8))
        except cv2.error as error:
            raise ModelError(
                f"{path} is not a YuNet file such as face_detection_yunet_2023mar.onnx."
            ) from error
        finally:
            cv2.utils.logging.setLogLevel(level)

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """From 8-bit RGB to a row for each face: x, y, width, height, five landmarks, score."""
        with self._lock:
            self._network.setInputSize((rgb.shape[1], rgb.shape[0]))
            _, rows = self._network.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        return np.empty((0, 15)) if rows is None else rows.astype(float)

    def propose(self, tile: np.ndarray) -> list[Proposal]:
        """YuNet knows only upright faces, so it sees the tile at each quarter turn."""
        return [found for turns in range(4) for found in turned(self._upright, turns)(tile)]

    def _upright(self, tile: np.ndarray) -> list[Proposal]:
        proposals = []
        for x, y, width, height, *points, score in self(tile).tolist():
            axis = (direction_of(np.array(points).view(complex)) or 1) * (width * height) ** 0.5
            proposals.append((_logit(score), Pose(complex(x + width / 2, y + height / 2), axis)))
        return proposals
