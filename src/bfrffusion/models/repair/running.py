"""The networks of `repair` as functions of arrays."""

from dataclasses import dataclass

import numpy as np
import torch

from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.repair.fading import unfaded
from bfrffusion.models.repair.network import Repair

_TONES = 1024
_SURE = 1.5  # a logit; changing a good photograph is worse than leaving a slightly faded one


@dataclass(frozen=True)
class RepairNetworks:
    model: Repair

    @property
    def are_light(self) -> bool:
        """Whether each core can run a tile of its own."""
        return self.model.device.type == "cpu"

    def _given(self, rgb: np.ndarray) -> torch.Tensor:
        return to_batch([rgb]).to(self.model.device)

    @torch.inference_mode()
    def finder(self, rgb: np.ndarray) -> np.ndarray:
        chances: np.ndarray = self.model.finder(self._given(rgb)).sigmoid()[0, 0].cpu().numpy()
        return chances

    @torch.inference_mode()
    def filler(self, rgb: np.ndarray, holes: np.ndarray) -> np.ndarray:
        given = self._given(rgb), self._given(holes[..., None].astype(np.float32))
        return to_arrays(self.model.filler(*given))[0]

    @torch.inference_mode()
    def curves(self, thumbnail: np.ndarray) -> np.ndarray | None:
        levels, logit = self.model.fading(self._given(thumbnail))
        ramp = torch.linspace(0, 1, _TONES, device=levels.device).expand(1, 3, 1, -1)
        return to_arrays(unfaded(ramp, levels))[0, 0] if logit > _SURE else None
