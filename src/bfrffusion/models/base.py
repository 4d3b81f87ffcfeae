"""What every face model offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from bfrffusion.errors import ModelError
from bfrffusion.options import Sampling
from bfrffusion.progress import Progress, ignore_progress

_LIGHT = 30_000_000  # parameters; GFPGAN has nearly three times as many


class StoredModel(nn.Module):
    """A network that a model file can hold."""

    kind: ClassVar[str]
    """The name under which model files record this class."""
    settings: Any
    """A frozen dataclass from which the network can be built again."""

    @property
    def side(self) -> int:
        """Width and height of the pictures that the model gives."""
        return int(self.settings.side)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class FaceModel(StoredModel, ABC):
    """A network that restores faces aligned to the FFHQ template."""

    sampling_options: ClassVar[tuple[str, ...]] = ("seed",)
    """The fields of `Sampling` that change its result."""
    convertible: ClassVar[bool] = True
    """Whether our model files can hold it."""

    @property
    def is_light(self) -> bool:
        """Whether each core can restore a face of its own, with no progress told within a face."""
        if "steps" in self.sampling_options or self._compiled_call_impl:
            return False
        is_small = sum(parameter.numel() for parameter in self.parameters()) < _LIGHT
        return is_small and self.device.type == "cpu"

    @abstractmethod
    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Move to `device` and compute in `dtype`, wherever the network bears that precision."""

    def compile_pass(self) -> None:
        """After `place`: compile one pass, and on CUDA replay it as a graph."""
        on_cuda = self.device.type == "cuda"
        # Freezing keeps a second copy of the weights, in the layout that the CPU's kernels want.
        options = {"triton.cudagraphs": True} if on_cuda else {"freezing": True}
        self.compile(options=options, dynamic=False, fullgraph=True)

    @torch.no_grad()
    def restore(
        self, faces: Tensor, sampling: Sampling, progress: Progress = ignore_progress
    ) -> Tensor:
        """Restore `(batch, 3, side, side)` float32 RGB in [0, 1], each face on its own."""
        restored = self._restore(faces, sampling, progress)
        if not restored.isfinite().all():
            raise ModelError(
                "the model's result is not finite; try --exact, or check the model file."
            )
        return restored.clamp(0, 1)

    @abstractmethod
    def _restore(self, faces: Tensor, sampling: Sampling, progress: Progress) -> Tensor:
        """The network's result as it is."""


def starting_noise(shape: Sequence[int], seed: int) -> Tensor:
    """The noise that every face starts from, `(1, *shape)`; drawn on the CPU for every device."""
    return torch.randn(1, *shape, generator=torch.Generator().manual_seed(seed))


def zeroed(layer: nn.Module) -> nn.Module:
    """Start a layer at zero, so that its branch changes nothing until it is trained."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
