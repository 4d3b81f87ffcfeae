"""From the `--detector` option to something that finds faces."""

from functools import cache
from pathlib import Path

from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.models.detector.network import Detector
from bfrffusion.models.loading import load_model_of
from bfrffusion.models.registry import REGISTRY
from bfrffusion.models.weight_files import is_safetensors


@cache
def bundled_detector() -> FaceFinder:
    return FaceFinder(load_model_of(Detector, "detector"))


def load_detector(file: str | Path | None = None) -> FaceFinder:
    """The bundled one, one from `train detector`, or YuNet in place of the first stage."""
    if file is None:
        return bundled_detector()
    yunet = REGISTRY["yunet"]
    if is_safetensors(path := yunet.locate(file)):
        return FaceFinder(load_model_of(Detector, path))
    return FaceFinder(bundled_detector().detector, yunet.resolve()(path).propose)
