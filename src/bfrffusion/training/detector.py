"""The objective of the face detector: its two networks learn side by side."""

from collections.abc import Sequence
from math import ceil, sqrt

import torch
import torch.nn.functional as F
from torch import Tensor

from bfrffusion.data import detector_samples as columns
from bfrffusion.data.detector_samples import DetectorBatch, DetectorSamples
from bfrffusion.data.face_labels import Labels, read_labels
from bfrffusion.data.split import Example
from bfrffusion.media.tensors import from_pixels
from bfrffusion.models.base import StoredModel
from bfrffusion.models.detector.network import FACE_SIDE, FACE_SPAN, Detector, Estimate
from bfrffusion.training.objective import Objective, Prediction, starting_model
from bfrffusion.training.recipes import DetectorRecipe
from bfrffusion.training.soap import optimizers_for

_MOST_REPEATS, _LANDMARK_REPEATS = 4, 2
_LANDMARK_WEIGHT, _CHECK_WEIGHT = 20, 6
_UNRECOGNISABLE, _FALSE_FIND_COST = 0.03, 1.5


def _repeats(labels: Labels) -> int:
    """A crowd has more to teach than a portrait, and people's landmarks are scarce."""
    if any(face.has_peoples_landmarks for face in labels.faces):
        return _LANDMARK_REPEATS
    faces = sum(not face.ignore and face.box[3] >= 20 for face in labels.faces)
    return min(_MOST_REPEATS, max(1, ceil(sqrt(faces / 2))))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1)


def _cross_entropy(estimate: Estimate, labels: Tensor) -> Tensor:
    """Zero where the label is unknown."""
    entropy = F.binary_cross_entropy_with_logits(estimate.logit, labels.clamp(0), reduction="none")
    return entropy * (labels >= 0)


def _check_loss(estimate: Estimate, labels: Tensor) -> Tensor:
    """Some labelled faces are mere smudges. Insisting on those would make smudges faces."""
    missed = -torch.log(_UNRECOGNISABLE + (1 - _UNRECOGNISABLE) * estimate.logit.sigmoid())
    return missed * (labels == 1) + _FALSE_FIND_COST * F.softplus(estimate.logit) * (labels == 0)


def _pose_error(estimate: Estimate, targets: Tensor) -> Tensor:
    centre = (estimate.centre - targets[..., columns.CENTRE]).abs()
    size = (estimate.log_size - targets[..., columns.LOG_SIZE].real).abs()
    # Squared where it is large, so that a doubt between two directions shortens the vector.
    turn = (estimate.direction - targets[..., columns.DIRECTION]).abs()
    return 3 * centre + 1.5 * size + 0.5 * turn.square() + 0.3 * turn


def _landmark_error(estimate: Estimate, targets: Tensor) -> Tensor:
    return (estimate.landmarks - targets[:, columns.LANDMARKS]).abs().mean(1)


class DetectorObjective(Objective[DetectorBatch]):
    model: Detector

    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.model = starting_model(Detector, recipe.model, recipe.start_from)
        self.to(memory_format=torch.channels_last)

    def stream(self, examples: Sequence[Example], held_out: bool) -> DetectorSamples:
        recipe = self.recipe
        if held_out:
            return DetectorSamples(examples, 1, recipe.close_ups)
        examples = [each for each in examples for _ in range(_repeats(read_labels(each.target)))]
        return DetectorSamples(
            examples, recipe.scenes, recipe.close_ups, recipe.damaged, seed=recipe.seed
        )

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return optimizers_for(self.model, self.recipe.learning_rate, self.recipe.weight_decay)

    def forward(self, batch: DetectorBatch, progress: float) -> dict[str, Tensor]:
        cells, labels = self.model.proposer(batch.scenes), batch.cell_targets[..., 0].real
        positive = (labels == 1).float()
        posed = batch.cell_targets[..., columns.DIRECTION].abs()  # one, or zero where it is unknown
        terms = {
            "proposal": _cross_entropy(cells, labels).sum() / positive.sum().clamp_min(1),
            "proposal_pose": 2 * _mean(_pose_error(cells, batch.cell_targets), posed),
        }
        found, targets = self.model.refiner(batch.faces, batch.contexts), batch.targets
        labels, weights = targets[:, columns.LABEL].real, targets[:, columns.LANDMARK_WEIGHT].real
        aspect = (found.log_aspect - targets[:, columns.LOG_ASPECT].real).abs()
        terms |= {
            "check": _CHECK_WEIGHT * _check_loss(found, labels).mean(),
            "pose": 2 * _mean(_pose_error(found, targets) + aspect, (labels == 1).float()),
            "landmarks": _LANDMARK_WEIGHT * _mean(_landmark_error(found, targets), weights),
        }
        return terms | {"loss": torch.stack(list(terms.values())).sum()}

    def predict(self, model: StoredModel, batch: DetectorBatch) -> Prediction:
        assert isinstance(model, Detector)
        found, targets = model.refiner(batch.faces, batch.contexts), batch.targets
        labels, weights = targets[:, columns.LABEL].real, targets[:, columns.LANDMARK_WEIGHT].real
        scores = {
            "accuracy": ((found.logit > 0) == (labels == 1)).float()[labels >= 0],
            "landmarks": _landmark_error(found, targets)[weights == 1],
        }
        marked = from_pixels(batch.faces).clone()
        points = torch.view_as_real(found.landmarks) * FACE_SIDE / FACE_SPAN + (FACE_SIDE - 1) / 2
        for picture, places, logit in zip(marked, points, found.logit, strict=True):
            x, y = places.round().long().clamp(0, FACE_SIDE - 1).T
            if logit > 0:
                picture[:, y, x] = picture.new_tensor([[0], [1], [0]])
        return Prediction(scores, [marked])
