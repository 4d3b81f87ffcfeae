"""`bfrffusion train`."""

import time
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bfrffusion.cli.console import progress_bar, say
from bfrffusion.errors import UsageError, needs_extra

if TYPE_CHECKING:
    from rich.progress import Progress

    from bfrffusion.training.recipes import Recipe

Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one key of the recipe.")
]


def train(
    recipe: Annotated[
        str, Argument(help="A TOML file, or a preset such as compact, paper or paper-tiny.")
    ],
    data: Annotated[
        Path, Option(help="A folder of clean, aligned faces, or one with pairs in hq/ and lq/.")
    ],
    output: Annotated[Path, Option("-o", "--output", help="The run's folder.")],
    inputs: Annotated[
        Path | None, Option(help="Each face's ready input, under the same name as in --data.")
    ] = None,
    changes: Changes = None,
) -> None:
    """Train a model. The same command resumes a run that was stopped."""
    with needs_extra("train"):
        from bfrffusion.training import loop
        from bfrffusion.training.presets import load_recipe
        from bfrffusion.training.recipes import DetectorRecipe, PhotoRecipe
        from bfrffusion.training.run import Run
    from bfrffusion.data.split import split_folder, split_labelled
    from bfrffusion.devices import tune_process_for_training

    run = Run(output)
    settings = load_recipe(recipe, changes or [], run.defaults())
    if inputs and isinstance(settings, DetectorRecipe | PhotoRecipe):
        raise UsageError(
            f"{settings.objective} damages its own photographs, and takes no --inputs."
        )
    if isinstance(settings, DetectorRecipe):
        faces = split_labelled(data, settings.validation_faces, skip=output)
    else:
        faces = split_folder(data, settings.validation_faces, inputs, skip=output)
    tune_process_for_training()
    bar = progress_bar()
    try:
        loop.train(settings, faces, run, _Terminal(bar, settings))
    finally:
        if bar.live.is_started:
            bar.stop()


class _Terminal:
    """Shows a run as a progress bar, with a line for each entry of its log."""

    def __init__(self, bar: Progress, recipe: Recipe) -> None:
        self.bar, self.recipe = bar, recipe

    def started(self, step: int) -> None:
        if step:
            say(f"resuming from step {step}")
        self.first_step, self.start_time = step, time.monotonic()
        self.row = self.bar.add_task("starting", total=1)
        self.first_share: float | None = None
        self.bar.start()

    def stepped(self, step: int, share: float) -> None:
        seconds = time.monotonic() - self.start_time
        if self.first_share is None:
            self.first_share = share - 1 / self.recipe.steps
        self.left = timedelta(seconds=round(seconds * (1 - share) / (share - self.first_share)))
        speed = self.recipe.batch_size * (step - self.first_step) / seconds
        total = "" if self.recipe.minutes else f" of {self.recipe.steps}"
        self.status = f"step {step}{total}, {speed:.3g} faces/s"
        self.bar.update(self.row, completed=share, description=self.status)

    def logged(self, step: int, figures: Mapping[str, float]) -> None:
        # A cluster's log file has no bar, so the line carries the time left too.
        values = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        if step:
            say(f"{self.status}, {self.left} left: {values}")
        else:
            say(f"before training: {values}")
            self.start_time = time.monotonic()  # validating says nothing of the pace

    def finished(self, model_file: Path) -> None:
        say(f"the trained model is {model_file}")
