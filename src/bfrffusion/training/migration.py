"""Recipes and runs of `compact` from format 1, with its one discriminator and smaller network."""

from pathlib import Path
from typing import Any

import torch

from bfrffusion.models.format import part_of
from bfrffusion.models.weight_files import read_weights
from bfrffusion.training.clock import Clock
from bfrffusion.training.recipes import CompactRecipe
from bfrffusion.training.trainer import Trainer

_FIRST_WEIGHT = 0.024  # the default of `adversarial_weight`
_THEN_ABSENT = {"recoloured": 0, "scratched": 0, "copied": 0}


def with_adversarial_ratio(values: dict[str, Any]) -> dict[str, Any]:
    """`adversarial_weight` becomes the same multiple of its successor's default."""
    values = dict(values)
    try:
        multiple = float(values["adversarial_weight"]) / _FIRST_WEIGHT
    except KeyError, TypeError, ValueError:  # if it is no number, the recipe's own check names it
        return values
    del values["adversarial_weight"]
    return values | {"adversarial_ratio": multiple * CompactRecipe().adversarial_ratio}


def migrated_recipe(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's recipe, with every key of today's."""
    recipe = CompactRecipe.model_validate(_THEN_ABSENT | with_adversarial_ratio(stored))
    return recipe.model_dump(mode="json")


def load_if_of_first_format(checkpoint: Path, trainer: Trainer, clock: Clock) -> bool:
    """Weights, their average and the schedule go on. Optimisers and discriminators start anew."""
    weights, _ = read_weights(checkpoint / "model.safetensors")
    if not part_of(weights, "discriminator"):
        return False
    trainer.objective.model.load_state_dict(part_of(weights))
    trainer.average.load_state_dict(torch.load(checkpoint / "custom_checkpoint_0.pkl", "cpu"))
    if trainer.recipe.minutes:
        clock.load_state_dict(torch.load(checkpoint / "custom_checkpoint_1.pkl"))
    return True
