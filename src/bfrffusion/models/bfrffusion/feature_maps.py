"""What MFEM extracts while a face is being sampled: the paper's Fig. 3."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bfrffusion.errors import ModelError, UsageError
from bfrffusion.models.base import FaceModel
from bfrffusion.models.bfrffusion.mfem import BLOCK_LEVELS
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.sampling import time_steps
from bfrffusion.options import Sampling
from bfrffusion.progress import Progress

_CLEAREST_STEP = 200  # according to the paper


class FeatureMap(NamedTuple):
    step: int
    block: int
    """From 1 to 9."""
    values: np.ndarray
    """The mean over channels, `(height, width)`."""


@torch.inference_mode()
def feature_maps(
    model: FaceModel, face: Tensor, sampling: Sampling, progress: Progress
) -> tuple[list[FeatureMap], list[FeatureMap]]:
    """The last block across time steps, and every block at one step, for a batch of one face."""
    if not isinstance(model, BFRffusion):
        raise UsageError(f"Only the paper's model has MFEM's features; this one is '{model.kind}'.")
    steps = time_steps(sampling)
    shown = {
        steps[index] for index in np.linspace(0, len(steps) - 1, len(BLOCK_LEVELS)).astype(int)
    }
    clearest = min(steps, key=lambda step: abs(step - _CLEAREST_STEP))
    image, noise = model.image_terms(face.to(model.device)), model.noise(1, sampling.seed)
    entering = chain([noise], model.latents(image, noise, sampling))
    across_time, across_blocks = [], []
    # The latent that leaves the last step is never needed, so that step is not run.
    for done, (step, latent) in enumerate(zip(steps, entering, strict=False), 1):
        if step in shown or step == clearest:
            maps = list(_averaged(model.features(latent, image, model.terms_at(step)), step))
            if step in shown:
                across_time.append(maps[-1])
            if step == clearest:
                across_blocks = maps
        progress(done / len(steps))
    return across_time, across_blocks


def _averaged(features: list[Tensor], step: int) -> Iterator[FeatureMap]:
    for block, feature in enumerate(features, 1):
        if not feature.isfinite().all():
            raise ModelError(f"The model's features are not finite at time step {step}.")
        yield FeatureMap(step, block, feature[0].float().mean(0).cpu().numpy())
