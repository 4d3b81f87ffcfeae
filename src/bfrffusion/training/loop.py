"""The one training loop."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from math import inf, isfinite

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.distributed.fsdp import register_fsdp_forward_method

from bfrffusion.data.split import Split
from bfrffusion.errors import BfrffusionError, UsageError
from bfrffusion.models.format import save_model
from bfrffusion.training.ema import MovingAverage
from bfrffusion.training.journal import Journal, Watcher
from bfrffusion.training.objective import Objective
from bfrffusion.training.presets import make_objective
from bfrffusion.training.recipes import Recipe
from bfrffusion.training.run import Run
from bfrffusion.training.sharing import Piece, make_accelerator, require_readable, steps_of
from bfrffusion.training.validation import validate


class Learner:
    """An objective with its optimisers and its moving average, spread over the processes."""

    def __init__(self, objective: Objective, recipe: Recipe, accelerator: Accelerator) -> None:
        self.objective, self.recipe, self.accelerator = objective, recipe, accelerator
        optimizers = objective.optimizers()
        if accelerator.scaler is not None and len(optimizers) > 1:
            raise UsageError("This recipe has two optimisers, which fp16 cannot serve; use bf16.")
        if accelerator.distributed_type == "FSDP" and (recipe.ema or not accelerator.is_fsdp2):
            raise UsageError("FSDP needs fsdp_version 2, and a recipe with ema = 0.")
        self.peaks = [[group["lr"] for group in each.param_groups] for each in optimizers]
        self.wrapped, *self.optimizers = accelerator.prepare(objective.train(), *optimizers)
        register_fsdp_forward_method(objective, "attempt")
        self.average = MovingAverage(objective.model, recipe.ema)
        accelerator.register_for_checkpointing(self.average)

    def step(self, pieces: Sequence[Piece], done: int) -> dict[str, float]:
        """The step that follows `done` finished ones. Gives means over all processes."""
        accelerator, recipe = self.accelerator, self.recipe
        self.objective.enter_phase(done / recipe.steps)
        figures = self._accumulate_gradients(pieces, done / recipe.steps)
        norm = accelerator.clip_grad_norm_(self.objective.parameters(), recipe.clip_norm or inf)
        # In fp16, gradients overflow now and then by design, and the scaler skips those steps.
        if not isfinite(figures["loss"]) or not (norm.isfinite() or accelerator.scaler):
            raise BfrffusionError(
                f"The loss or its gradient is not finite at step {done + 1}; checkpoints are kept."
            )
        share = recipe.learning_rate_share(done)
        for optimizer, peaks in zip(self.optimizers, self.peaks, strict=True):
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * share
            optimizer.step()
            optimizer.zero_grad()
        self.average.update(done + 1)
        return figures | {"learning_rate": recipe.learning_rate * share}

    def _accumulate_gradients(self, pieces: Sequence[Piece], progress: float) -> dict[str, float]:
        accelerator = self.accelerator
        sums: dict[str, Tensor | float] = defaultdict(float)
        for number, (batch, weight) in enumerate(pieces, 1):
            # FSDP would hold whole gradients until it exchanged them, so it does so at once.
            later = number < len(pieces) and not accelerator.is_fsdp2
            with accelerator.no_sync(self.wrapped) if later else nullcontext():
                terms = self.wrapped(batch, progress)
                accelerator.backward(weight * terms["loss"])
            for name, term in terms.items():
                sums[name] += weight * term.detach()
        return {name: float(mean) for name, mean in accelerator.reduce(dict(sums), "mean").items()}

    def weights(self) -> dict[str, Tensor]:
        """The result's. Every process must ask, but under FSDP only the main one gets them."""
        if self.recipe.ema:
            return self.average.state_dict()
        whole = self.accelerator.get_state_dict(self.wrapped)
        return {name[6:]: weight for name, weight in whole.items() if name.startswith("model.")}


def train(recipe: Recipe, faces: Split, run: Run, watcher: Watcher) -> None:
    """Train to the recipe's last step, from the run's newest checkpoint if it has one."""
    run.check(recipe, faces.fingerprint)
    start = max(run.saved_steps(), default=0)
    accelerator = make_accelerator(recipe)
    torch.manual_seed(recipe.seed)
    objective = make_objective(recipe)
    samples = objective.stream(faces.training, held_out=False)
    if not start:  # a resumed run has the same files, by their fingerprint
        require_readable(samples, [*faces.held_out, *faces.training], accelerator)
    learner = Learner(objective, recipe, accelerator)
    if start:
        # FSDP expects an optimiser's state for just those weights that train.
        objective.enter_phase((start - 1) / recipe.steps)
        run.load_checkpoint(accelerator, start)
    accelerator.wait_for_everyone()

    with ExitStack() as stack:
        journal = None
        if accelerator.is_main_process:
            stack.enter_context(run.claimed(recipe, faces.fingerprint))
            journal = stack.enter_context(Journal(run.folder, start, watcher))
        for step, pieces in enumerate(steps_of(samples, recipe, start, accelerator), start + 1):
            last = step == recipe.steps
            figures = learner.step(pieces, step - 1)
            if journal:
                journal.stepped(step, figures, write=last or step % recipe.log_every == 0)
            if faces.held_out and (last or step % recipe.validate_every == 0):
                # Every process takes part, since under FSDP each holds a part of the weights.
                scores, sheet = validate(objective, learner.average.model, faces, accelerator)
                if journal:
                    journal.validated(step, scores, sheet)
            if last or step % recipe.checkpoint_every == 0:
                run.save_checkpoint(accelerator, step, recipe.keep_checkpoints)
        weights = learner.weights()
        if journal:
            dtype = getattr(torch, recipe.model_dtype)
            save_model(objective.model, run.model_file, dtype, weights)
            watcher.finished(run.model_file)
    accelerator.wait_for_everyone()
