"""Other people's face restorers, in spandrel's implementations."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import spandrel
import torch
import torch.nn.functional as F
from torch import Tensor

from bfrffusion.errors import ModelError
from bfrffusion.faces.geometry import TEMPLATE_SIDE
from bfrffusion.models.base import FaceModel
from bfrffusion.models.outside.fast_layers import InFloat32, cast_convolutions, use_fast_layers
from bfrffusion.models.outside.spandrel_files import bearable, recognise
from bfrffusion.models.registry import REGISTRY
from bfrffusion.options import Sampling
from bfrffusion.progress import Progress


@dataclass(frozen=True)
class RivalSettings:
    side: int = TEMPLATE_SIDE


class Rival(FaceModel):
    """Any network from RGB to RGB. One that enlarges gets the face reduced by its factor."""

    kind = "face-model"
    sampling_options: ClassVar[tuple[str, ...]] = ()
    convertible = False

    def __init__(self, descriptor: spandrel.ImageModelDescriptor[Any]) -> None:
        super().__init__()
        self.settings, self._descriptor, self._dtype = RivalSettings(), descriptor, torch.float32
        self.network = descriptor.model.eval().requires_grad_(False)

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        self._dtype = bearable(self._descriptor, dtype)
        return self.to(device)

    def _restore(self, faces: Tensor, sampling: Sampling, progress: Progress) -> Tensor:
        dtype = self._dtype
        with torch.autocast(faces.device.type, dtype) if dtype != torch.float32 else nullcontext():
            restored = self(faces, sampling.fidelity)
        progress(1)
        return restored.float()

    def forward(self, faces: Tensor, fidelity: float) -> Tensor:
        small = _resized(faces, round(self.side / self._descriptor.scale)).clamp(0, 1)
        return _resized(self._descriptor(small.contiguous()).float(), self.side)


def _resized(faces: Tensor, side: int) -> Tensor:
    if faces.shape[-1] == side:
        return faces
    return F.interpolate(faces, (side, side), mode="bicubic", antialias=True)


class _Published(Rival):
    """Takes and gives RGB in [-1, 1], which spandrel's own call ignores for two of the three."""

    def __init__(self, descriptor: spandrel.ImageModelDescriptor[Any]) -> None:
        super().__init__(descriptor)
        use_fast_layers(self.network)

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        super().place(device, dtype)
        cast_convolutions(self.network, self._dtype)
        return self

    def forward(self, faces: Tensor, fidelity: float) -> Tensor:
        signed = (2 * faces - 1).contiguous(memory_format=torch.channels_last)
        return (self.network(signed, **self._keywords(fidelity))[0].float() + 1) / 2

    def _keywords(self, fidelity: float) -> dict[str, Any]:
        return {}


class GFPGAN(_Published):
    kind = "gfpgan"

    def __init__(self, descriptor: spandrel.ImageModelDescriptor[Any]) -> None:
        super().__init__(descriptor)
        # The network flattens this layer's output with `view`, which channels-last forbids.
        self.network.final_conv.register_forward_hook(lambda _, __, out: out.contiguous())

    def _keywords(self, fidelity: float) -> dict[str, Any]:
        # With the noise that the file stores, a face always gives the same result.
        return {"return_rgb": False, "randomize_noise": False}


class CodeFormer(_Published):
    kind = "codeformer"
    sampling_options = ("fidelity",)

    def __init__(self, descriptor: spandrel.ImageModelDescriptor[Any]) -> None:
        super().__init__(descriptor)
        # Coarsely rounded scores would tie, and the wrong codes would be chosen.
        self.network.idx_pred_layer = InFloat32(self.network.idx_pred_layer)

    def _keywords(self, fidelity: float) -> dict[str, Any]:
        return {"weight": fidelity}


class RestoreFormer(_Published):
    kind = "restoreformer"

    def __init__(self, descriptor: spandrel.ImageModelDescriptor[Any]) -> None:
        super().__init__(descriptor)
        # The distances to the codes are small differences of large numbers.
        self.network.quantize = InFloat32(self.network.quantize)


def from_spandrel(weights: Mapping[str, Tensor]) -> Rival | None:
    """None if spandrel does not know the architecture."""
    if (descriptor := recognise(weights)) is None:
        return None
    name, channels = descriptor.architecture.name, descriptor.input_channels
    if not isinstance(descriptor, spandrel.ImageModelDescriptor):
        raise ModelError(f"this {name} is for {descriptor.purpose.lower()}, not for faces.")
    if (channels, descriptor.output_channels) != (3, 3):
        raise ModelError(f"this {name} does not take and give RGB.")
    row = REGISTRY.get(name.lower()) if descriptor.purpose == "FaceSR" else None
    return (row.resolve() if row else Rival)(descriptor)
