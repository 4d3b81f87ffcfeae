"""Scores and a sample sheet for faces that training never sees."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

import torch

from bfrffusion.data.pairs import Batch
from bfrffusion.media.picture import Picture, to_integers
from bfrffusion.media.tensors import to_arrays
from bfrffusion.media.writing import write_picture
from bfrffusion.models.base import FaceModel
from bfrffusion.options import Sampling
from bfrffusion.training.objective import Objective

_SHEET_FACES = 8


@torch.no_grad()
def validate(model: FaceModel, objective: Objective, faces: Batch, sheet: Path) -> dict[str, float]:
    """Mean scores. The sheet has a column for each face: damaged, restored, clean."""
    device = model.device
    scores = defaultdict(list)
    columns = []
    for damaged, clean in zip(faces.damaged.split(1), faces.clean.split(1), strict=True):
        restored = model.restore(damaged.to(device), Sampling())
        for name, value in objective.score(restored, clean.to(device)).items():
            scores[name].append(float(value))
        columns.append(torch.cat([damaged, restored.cpu(), clean], 2))
    pixels = to_arrays(torch.cat(columns[:_SHEET_FACES], 3))[0]
    write_picture(Picture(to_integers(pixels)), sheet)
    return {f"validation_{name}": fmean(values) for name, values in scores.items()}
