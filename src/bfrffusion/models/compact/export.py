"""`compact` as an ONNX file."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from bfrffusion.errors import needs_extra
from bfrffusion.files import atomic
from bfrffusion.models.base import starting_noise
from bfrffusion.models.compact.network import Compact

OPSET = 18


class _WithItsNoise(nn.Module):
    noise: Tensor

    def __init__(self, model: Compact, seed: int) -> None:
        super().__init__()
        self.model = model.float()
        self.register_buffer("noise", starting_noise(model.noise_shape, seed))

    def forward(self, faces: Tensor) -> Tensor:
        return self.model(faces, self.noise).clamp(0, 1)


def export_onnx(model: Compact, path: Path, seed: int) -> None:
    """One file, from `faces` to `restored`: `(batch, 3, side, side)` float32 RGB in [0, 1]."""
    with needs_extra("export"):
        import onnxscript  # noqa: F401 (the exporter would fail later, and less clearly)
    example = torch.zeros(2, 3, model.side, model.side)  # a batch of one would be taken as fixed
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WithItsNoise(model, seed).eval(),
            (example,),
            input_names=["faces"],
            output_names=["restored"],
            dynamic_shapes={"faces": {0: "batch"}},
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph:  # these hold stack traces, with the paths of this machine
        node.metadata_props.clear()
    with atomic(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
