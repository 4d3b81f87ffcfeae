"""The YuNet face detector, in the two forms that its makers publish."""

import threading
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from bfrffusion.errors import ModelError
from bfrffusion.pretrained.sources import YUNET

YuNet = Callable[[np.ndarray], np.ndarray]
"""From 8-bit RGB to a row for each face: x, y, width, height, five x, y landmarks, score."""

_LOWEST_SCORE = 0.5


def load_yunet(file: str | Path | None = None) -> YuNet:
    """The given ONNX file; or else the yuface wheel where it exists; or else the download."""
    if file is None and find_spec("yuface"):
        # Past 960 px it warns of being slow, yet it takes as long for each pixel.
        warnings.filterwarnings("ignore", "Image size", module="yuface")
        return _run_wheel
    return _OnnxYuNet(YUNET.locate(file))


def _run_wheel(rgb: np.ndarray) -> np.ndarray:
    import yuface

    percent, boxes, landmarks = yuface.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _LOWEST_SCORE)
    # The wheel drops each number's fraction; a half puts it back on average.
    return np.column_stack([boxes + 0.5, landmarks + 0.5, (percent + 0.5) / 100])


class _OnnxYuNet:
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
            raise ModelError(f"{path} is not a YuNet file such as {YUNET.filename}.") from error
        finally:
            cv2.utils.logging.setLogLevel(level)

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        with self._lock:
            self._network.setInputSize((rgb.shape[1], rgb.shape[0]))
            _, rows = self._network.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        return np.empty((0, 15)) if rows is None else rows.astype(float)
