"""Scores and a sample sheet for examples that training never sees."""

from collections import defaultdict
from statistics import fmean

import numpy as np
import torch
from accelerate import Accelerator

from bfrffusion.data.split import Split
from bfrffusion.media.picture import to_integers
from bfrffusion.media.tensors import to_arrays
from bfrffusion.models.base import StoredModel
from bfrffusion.training.objective import Objective

_SHEET_FACES = 8
_PIXELS_AT_ONCE = 512**2


@torch.no_grad()
def validate(
    objective: Objective, model: StoredModel, faces: Split, accelerator: Accelerator
) -> tuple[dict[str, float], np.ndarray]:
    """Mean scores, and an 8-bit RGB sheet with a column for each of the first examples."""
    stream, numbers = objective.stream(faces.held_out, held_out=True), range(len(faces.held_out))
    size = max(1, _PIXELS_AT_ONCE // model.side**2)
    scores: dict[str, list[float]] = defaultdict(list)
    columns: list[torch.Tensor] = []
    for first in numbers[::size]:
        batch = stream[numbers[first : first + size]].on(accelerator.device)
        prediction = objective.predict(model, batch)
        for name, values in prediction.scores.items():
            scores[name] += values.tolist()
        columns += torch.cat(prediction.pictures, 2).split(1)[: _SHEET_FACES - len(columns)]
    means = {f"validation_{name}": fmean(values) for name, values in scores.items() if values}
    return means, to_integers(to_arrays(torch.cat(columns, 3))[0])
