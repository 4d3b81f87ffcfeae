"""One optimiser step, in any number of processes."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from math import inf, isfinite

from accelerate import Accelerator
from torch import Tensor
from torch.distributed.fsdp import register_fsdp_forward_method

from bfrffusion.errors import BfrffusionError, UsageError
from bfrffusion.models.format import part_of
from bfrffusion.training.distributed import MicroBatch
from bfrffusion.training.ema import MovingAverage
from bfrffusion.training.objective import Objective
from bfrffusion.training.recipes import Recipe


class Trainer:
    """An objective with its optimisers and its moving average, spread over the processes."""

    def __init__(self, objective: Objective, recipe: Recipe, accelerator: Accelerator) -> None:
        self.objective, self.recipe, self.accelerator = objective, recipe, accelerator
        optimizers = objective.optimizers()
        if accelerator.scaler is not None and len(optimizers) > 1:
            raise UsageError(
                "This recipe has several optimisers, which fp16 cannot serve; use bf16."
            )
        if accelerator.distributed_type == "FSDP":
            if recipe.ema or not accelerator.is_fsdp2:
                raise UsageError("FSDP needs fsdp_version 2, and a recipe with ema = 0.")
            accelerator.state.fsdp_plugin.ignored_modules = objective.unsharded()
            # Autocast, as under DDP. FSDP's own casting rounds the faces too, and in some
            # releases of PyTorch it fails on weights that were frozen at the first step.
            accelerator.state.fsdp_plugin.mixed_precision_policy = None
        self.peaks = [[group["lr"] for group in each.param_groups] for each in optimizers]
        self.wrapped, *self.optimizers = accelerator.prepare(objective.train(), *optimizers)
        register_fsdp_forward_method(objective, "predict")
        self.average = MovingAverage(objective.model, recipe.ema)
        accelerator.register_for_checkpointing(self.average)

    def step(
        self, micro_batches: Sequence[MicroBatch], step: int, position: float
    ) -> dict[str, float]:
        """Take this step, from `position` in the schedule. Gives means over all processes."""
        accelerator, recipe = self.accelerator, self.recipe
        self.objective.enter_phase(position / recipe.steps)
        figures = self._accumulate_gradients(micro_batches, position / recipe.steps)
        norm = sum(
            accelerator.clip_grad_norm_(player.parameters(), recipe.clip_norm or inf)
            for player in self.objective.players()
        )
        # In fp16, gradients overflow now and then by design, and the scaler skips those steps.
        if not isfinite(figures["loss"]) or not (isfinite(norm) or accelerator.scaler):
            raise BfrffusionError(
                f"The loss or its gradient is not finite at step {step}. To go on with another"
                " rate or seed, start a new run with --set start_from=RUN/checkpoints/step-N."
            )
        share = recipe.learning_rate_share(position)
        for optimizer, peaks in zip(self.optimizers, self.peaks, strict=True):
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * share
            optimizer.step()
            optimizer.zero_grad()
        self.average.update(step)
        return figures | {"learning_rate": recipe.learning_rate * share}

    def _accumulate_gradients(
        self, micro_batches: Sequence[MicroBatch], progress: float
    ) -> dict[str, float]:
        accelerator = self.accelerator
        sums: dict[str, Tensor | float] = defaultdict(float)
        for number, (batch, weight) in enumerate(micro_batches, 1):
            # FSDP would hold whole gradients until it exchanged them, so it does so at once.
            later = number < len(micro_batches) and not accelerator.is_fsdp2
            with accelerator.no_sync(self.wrapped) if later else nullcontext():
                with accelerator.autocast():
                    terms = self.wrapped(batch, progress)
                accelerator.backward(weight * terms["loss"])
            for name, term in terms.items():
                sums[name] += weight * term.detach()
        return {name: float(mean) for name, mean in accelerator.reduce(dict(sums), "mean").items()}

    def weights(self) -> dict[str, Tensor]:
        """The result's. Every process must ask, but under FSDP only the main one gets them."""
        if self.recipe.ema:
            return self.average.state_dict()
        return part_of(self.accelerator.get_state_dict(self.wrapped))
