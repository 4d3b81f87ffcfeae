"""FairFace (Kärkkäinen and Joo, 2021), as an ONNX copy or as its makers' PyTorch file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torchvision.models import resnet34

from bfrffusion.errors import ModelError, needs_extra
from bfrffusion.media.tensors import to_batch, to_imagenet
from bfrffusion.models.pickles import with_weights

SIDE = 224
_ANSWERS = (
    ("White", "Black", "Latino", "East Asian", "Southeast Asian", "Indian", "Middle Eastern"),
    ("male", "female"),
    ("0-2", "3-9", "10-19", "20-29", "30-39", "40-49", "50-59", "60-69", "70+"),
)
# Where each form expects eyes, nose and mouth corners, as shares of the crop.
_ARCFACE_CROP = np.divide(
    [
        (38.2946, 51.6963),
        (73.5318, 51.5014),
        (56.0252, 71.7366),
        (41.5493, 92.3655),
        (70.7299, 92.2041),
    ],
    112,
)
_DLIB_CROP = np.array([(0.3182, 0.3142), (0.6685, 0.3142)])  # its face chip, with padding 0.25

Classifier = Callable[[Tensor], Sequence[int]]


class FairFace:
    def __init__(self, path: Path, device: torch.device) -> None:
        self.weights = path
        is_onnx = path.suffix.lower() == ".onnx"
        self._choose = _onnx(path) if is_onnx else _resnet(path, device)
        self.template = SIDE * (_ARCFACE_CROP if is_onnx else _DLIB_CROP)
        """Where the first of a face's five landmarks belong in its crop."""

    def __call__(self, crop: np.ndarray) -> list[str]:
        """Race, gender and age in FairFace's own words, for RGB in [0, 1] at `SIDE`."""
        choices = self._choose(to_imagenet(to_batch([crop])))
        return [answers[choice] for answers, choice in zip(_ANSWERS, choices, strict=True)]


def _onnx(path: Path) -> Classifier:
    with needs_extra("pfhq"):
        import onnxruntime
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise ModelError(f"{path} is no ONNX model.") from error
    if len(session.get_outputs()) != len(_ANSWERS):
        raise ModelError(f"{path} is not FairFace, which gives a race, a gender and an age.")
    name = session.get_inputs()[0].name
    return lambda crop: [x.item() for x in session.run(None, {name: crop.contiguous().numpy()})]


def _resnet(path: Path, device: torch.device) -> Classifier:
    sizes = [len(answers) for answers in _ANSWERS]
    network = with_weights(resnet34(num_classes=sum(sizes)), path, "FairFace").to(device)
    return lambda crop: [int(part.argmax()) for part in network(crop.to(device))[0].split(sizes)]
