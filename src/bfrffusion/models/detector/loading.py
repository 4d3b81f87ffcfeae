"""From the `--detector` option to something that finds faces."""

from pathlib import Path

from bfrffusion.errors import ModelError
from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.models.detector.network import Detector
from bfrffusion.models.detector.yunet import YuNet
from bfrffusion.models.loading import BUNDLED_DETECTOR, load_model_of
from bfrffusion.models.weight_files import is_safetensors


def load_detector(file: str | Path | None = None) -> FaceFinder:
    """The bundled one, one from `train detector`, or YuNet in place of the first stage."""
    path = Path(file or BUNDLED_DETECTOR)
    if not path.is_file():
        raise ModelError(f"{path}: no such file.")
    if is_safetensors(path):
        return FaceFinder(load_model_of(Detector, path))
    return FaceFinder(load_model_of(Detector, BUNDLED_DETECTOR), YuNet(path).propose)
