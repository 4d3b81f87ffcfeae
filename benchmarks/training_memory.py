"""What training the paper's model needs on each GPU, computed from the tensors' shapes.

python benchmarks/training_memory.py
"""

import torch
from torch._subclasses import FakeTensorMode

from bfrffusion.training.paper import PaperObjective
from bfrffusion.training.presets import load_recipe

GB = 1e9


def activations(objective, faces):
    """Bytes kept for the backward pass, in float32."""
    model, kept = objective.model, {}
    weights = {weight.untyped_storage()._cdata for weight in model.parameters()}

    def keep(tensor):
        if (storage := tensor.untyped_storage())._cdata not in weights:
            kept[storage._cdata] = storage
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        image = model.image_terms(torch.empty(faces, 3, model.side, model.side))
        time = model.time_terms(torch.zeros(faces))
        model(torch.empty(faces, 4, model.side // 8, model.side // 8), image, time)
    return sum(storage.nbytes() for storage in kept.values())


for checkpointing in ("false", "true"):
    recipe = load_recipe("paper", ["stable_diffusion=", f"gradient_checkpointing={checkpointing}"])
    with FakeTensorMode(allow_non_fake_inputs=True):
        objective = PaperObjective(recipe)
        for unfreeze, progress in (("decoder", 0), ("decoder", 1), ("all", 1)):
            objective.recipe = recipe.model_copy(update={"unfreeze": unfreeze})
            objective.enter_phase(progress)
            weights = sum(weight.numel() for weight in objective.parameters())
            trained = sum(w.numel() for w in objective.parameters() if w.requires_grad)
            print(
                f"checkpointing {checkpointing}, {trained / 1e6:,.0f} M of {weights / 1e6:,.0f} M"
                f" trained: with gradients and AdamW {(4 * weights + 12 * trained) / GB:.1f} GB,"
                f" half-precision copies {2 * weights / GB:.1f} GB,"
                f" activations {activations(objective, 1) / GB:.2f} GB a face"
            )
