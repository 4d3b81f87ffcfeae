"""The one training loop."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Protocol

import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, send_to_device
from torch.utils.data import DataLoader

from bfrffusion.data.pairs import Batch, DegradedFaces
from bfrffusion.data.split import Split, require_readable
from bfrffusion.devices import choose_device, fast_dtype
from bfrffusion.errors import BfrffusionError, UsageError
from bfrffusion.models.format import save_model
from bfrffusion.training.ema import MovingAverage
from bfrffusion.training.objective import Objective
from bfrffusion.training.recipes import Recipe
from bfrffusion.training.run import Run
from bfrffusion.training.validation import validate


class Watcher(Protocol):
    """Follows a run. Only the main process calls it."""

    def started(self, step: int) -> None: ...
    def stepped(self, step: int) -> None: ...
    def validated(self, step: int, scores: dict[str, float]) -> None: ...
    def finished(self, model_file: Path) -> None: ...


def train(
    make_objective: Callable[[], Objective],
    recipe: Recipe,
    faces: Split,
    run: Run,
    watcher: Watcher,
) -> None:
    """Train to the recipe's last step, from the run's newest checkpoint if it has one."""
    run.check(recipe, faces.fingerprint)
    accelerator = _accelerator(recipe)
    require_readable([*faces.held_out, *faces.training])
    torch.manual_seed(recipe.seed)
    objective = make_objective()
    optimizers = objective.optimizers()
    peaks = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers]
    wrapped, *optimizers = accelerator.prepare(objective, *optimizers)
    average = MovingAverage(objective.model, recipe.ema)
    accelerator.register_for_checkpointing(average)

    start = max(run.saved_steps(), default=0)
    if start:
        run.load_checkpoint(accelerator, start)
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        run.begin(recipe, faces.fingerprint, start)
        watcher.started(start)

    side = objective.model.side
    held_out = DegradedFaces(faces.held_out, side, {"paper": 1})
    samples = DegradedFaces(
        faces.training, side, recipe.mix, recipe.monochrome, recipe.seed, recipe.misaligned
    )
    history = defaultdict(list)
    for done, batch in enumerate(_batches(samples, recipe, start, accelerator), start):
        step = done + 1
        terms = wrapped(batch, done / recipe.steps)
        means = accelerator.reduce({name: term.detach() for name, term in terms.items()}, "mean")
        if not means["loss"].isfinite():
            raise BfrffusionError(f"The loss is not finite at step {step}; checkpoints are kept.")
        accelerator.backward(terms["loss"])
        accelerator.clip_grad_norm_(objective.parameters(), recipe.clip_norm)
        for optimizer, rates in zip(optimizers, peaks, strict=True):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * recipe.learning_rate_share(done)
            optimizer.step()
            optimizer.zero_grad()
        average.update(step)

        last = step == recipe.steps
        if accelerator.is_main_process:
            for name, mean in means.items():
                history[name].append(float(mean))
            if last or step % recipe.log_every == 0:
                run.log(step, {name: fmean(values) for name, values in history.items()})
                history.clear()
            if faces.held_out and (last or step % recipe.validate_every == 0):
                pairs = held_out[range(len(faces.held_out))]
                scores = validate(average.model, objective, pairs, run.sample_sheet(step))
                run.log(step, scores)
                watcher.validated(step, scores)
            watcher.stepped(step)
        if last or step % recipe.checkpoint_every == 0:
            run.save_checkpoint(accelerator, step, recipe.keep_checkpoints)

    if accelerator.is_main_process:
        save_model(average.model, run.model_file, getattr(torch, recipe.model_dtype))
        watcher.finished(run.model_file)
    accelerator.end_training()


def _accelerator(recipe: Recipe) -> Accelerator:
    # Parts of an objective may rest during some phases.
    resting = DistributedDataParallelKwargs(find_unused_parameters=True)
    # Never float16: accelerate's loss scaler serves one optimiser, and an objective may have more.
    half = recipe.mixed_precision and fast_dtype(choose_device()) == torch.bfloat16
    accelerator = Accelerator(mixed_precision="bf16" if half else "no", kwargs_handlers=[resting])
    if recipe.batch_size % accelerator.num_processes:
        raise UsageError(
            f"batch_size ({recipe.batch_size}) counts all processes together,"
            f" so it must be a multiple of their number ({accelerator.num_processes})."
        )
    return accelerator


def _batches(
    samples: DegradedFaces, recipe: Recipe, start: int, accelerator: Accelerator
) -> Iterator[Batch]:
    """This process's share of each remaining step's batch."""
    size, processes = recipe.batch_size, accelerator.num_processes
    numbers = (
        range(step * size + accelerator.process_index, (step + 1) * size, processes)
        for step in range(start, recipe.steps)
    )
    loader = DataLoader(samples, batch_size=None, sampler=numbers, num_workers=recipe.workers)
    for batch in loader:
        yield send_to_device(batch, accelerator.device)
