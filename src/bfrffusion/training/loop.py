"""The one training loop."""

import time
from contextlib import ExitStack

import torch
from accelerate.utils import gather_object

from bfrffusion.data.split import Split
from bfrffusion.errors import UsageError
from bfrffusion.models.format import save_model
from bfrffusion.training.clock import Clock
from bfrffusion.training.distributed import make_accelerator, require_readable, steps_of
from bfrffusion.training.logger import Callback, RunLogger
from bfrffusion.training.presets import make_objective
from bfrffusion.training.recipes import Recipe
from bfrffusion.training.run import Run
from bfrffusion.training.trainer import Trainer
from bfrffusion.training.validation import validate


def train(recipe: Recipe, faces: Split, run: Run, callback: Callback) -> None:
    """Train to the recipe's last step, from the run's newest checkpoint if it has one."""
    run.check(recipe, faces.fingerprint)
    accelerator = make_accelerator(recipe)
    finished = run.model_file.exists()  # its checkpoints may have been deleted since
    start = max(run.saved_steps(), default=recipe.steps if finished else 0)
    if len(set(gather_object([start]))) > 1:
        raise UsageError(f"The machines see different checkpoints; they must share {run.folder}.")
    if finished:
        if accelerator.is_main_process:
            callback.started(start)
            callback.finished(run.model_file)
        return
    torch.manual_seed(recipe.seed)
    # The model that an earlier release's run started from may have been replaced since.
    migrated = start and run.defaults()
    objective = make_objective(
        recipe.model_copy(update={"start_from": None}) if migrated else recipe
    )
    samples = objective.stream(faces.training, held_out=False)
    if not start:  # a resumed run has the same files, by their fingerprint
        require_readable(samples, [*faces.held_out, *faces.training], accelerator)
    trainer = Trainer(objective, recipe, accelerator)
    clock = Clock(recipe, accelerator, start)
    if start:
        # FSDP expects an optimiser's state for just those weights that train.
        objective.enter_phase((start - 1) / recipe.steps)
        run.load_checkpoint(trainer, clock, start)
    accelerator.wait_for_everyone()

    with ExitStack() as stack:
        logger = None
        if accelerator.is_main_process:
            stack.enter_context(run.claimed(recipe, faces.fingerprint))
            logger = stack.enter_context(RunLogger(run.folder, start, callback))

        def validate_at(step: int) -> None:
            # Every process takes part, since under FSDP each holds a part of the weights.
            scores, sheet = validate(objective, trainer.average.model, faces, accelerator)
            if logger:
                logger.validated(step, scores, sheet)

        if faces.held_out and not start:
            objective.enter_phase(0)  # FSDP notes at its first pass which weights train
            validate_at(0)
        batches, step = steps_of(samples, recipe, start, accelerator), start
        while not clock.over:
            step += 1
            began = time.perf_counter()
            micro_batches = next(batches)
            waited = time.perf_counter() - began
            figures = trainer.step(micro_batches, step, clock.position)
            figures["waiting"] = waited / (time.perf_counter() - began)
            clock.tick()
            last = clock.over
            if logger:
                callback.stepped(step, clock.position / recipe.steps)
                logger.stepped(step, figures, write=last or step % recipe.log_every == 0)
            if faces.held_out and (last or step % recipe.validate_every == 0):
                validate_at(step)
            if last or step % recipe.checkpoint_every == 0:
                run.save_checkpoint(accelerator, objective.model, step, recipe.keep_checkpoints)
        weights = trainer.weights()
        if logger:
            dtype = getattr(torch, recipe.model_dtype)
            save_model(objective.model, run.model_file, dtype, weights)
            callback.finished(run.model_file)
    accelerator.wait_for_everyone()
