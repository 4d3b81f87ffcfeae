"""The YuNet face detector, in the two forms that its makers publish."""

import ctypes
import sys
import threading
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
_WHEEL_PARTS = {
    "linux": ("libfacedetection.so.v0.0.3", "_Z14facedetect_cnnPhS_iii"),
    "win32": ("facedetection.dll", "?facedetect_cnn@@YAPEAHPEAE0HHH@Z"),
}
_RESULT_BYTES = 0x9000  # what the library asks for


def load_yunet(file: str | Path | None = None) -> YuNet:
    """The given ONNX file; or else the yuface wheel where it exists; or else the download."""
    if file is None and sys.platform in _WHEEL_PARTS and find_spec("yuface"):
        return _WheelYuNet()
    return _OnnxYuNet(YUNET.locate(file))


class _WheelYuNet:
    """Calls the wheel's library itself, since its binding leaks 36 kB a call and holds the GIL."""

    def __init__(self) -> None:
        import yuface

        library, function = _WHEEL_PARTS[sys.platform]
        self._detect = ctypes.CDLL(str(Path(yuface.__file__).with_name(library)))[function]
        self._detect.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int] * 3
        self(np.zeros((32, 32, 3), np.uint8))  # the first call sets it up, and must be alone

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        bgr, results = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), np.zeros(_RESULT_BYTES // 2, np.int16)
        self._detect(results.ctypes.data, bgr.ctypes.data, rgb.shape[1], len(rgb), bgr.strides[0])
        # A 32-bit count, and 16 numbers for each face: its score in per cent comes first.
        rows = results[2 : 2 + 16 * results[0]].reshape(-1, 16)
        # Each number has lost its fraction; a half puts it back on average.
        found = rows[rows[:, 0] > 100 * _LOWEST_SCORE] + 0.5
        return np.column_stack([found[:, 1:15], found[:, 0] / 100])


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
