"""`bfrffusion train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bfrffusion.cli.console import progress_bar, say
from bfrffusion.errors import needs_extra

if TYPE_CHECKING:
    from rich.progress import Progress


def train(
    recipe: Annotated[str, Argument(help="A preset's name, such as compact, or a TOML file.")],
    data: Annotated[Path, Option(help="A folder of clean, aligned faces.")],
    output: Annotated[Path, Option("-o", "--output", help="The run's folder.")],
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one key of the recipe.")
    ] = None,
) -> None:
    """Train a model. The same command resumes a run that was stopped."""
    with needs_extra("train"):
        from bfrffusion.training import loop
        from bfrffusion.training.compact import CompactObjective
        from bfrffusion.training.presets import load_recipe
        from bfrffusion.training.run import Run
    from bfrffusion.data.split import split_folder
    from bfrffusion.devices import tune_process_for_training

    settings = load_recipe(recipe, changes or [])
    faces = split_folder(data, settings.validation_faces, skip=output)
    tune_process_for_training()
    with progress_bar() as bar:
        watcher = _Terminal(bar, settings.steps)
        loop.train(lambda: CompactObjective(settings), settings, faces, Run(output), watcher)


class _Terminal:
    """Shows a run as a progress bar, with a line for each event."""

    def __init__(self, bar: "Progress", steps: int) -> None:
        self.bar, self.steps = bar, steps

    def started(self, step: int) -> None:
        if step:
            say(f"resuming from step {step}")
        self.row = self.bar.add_task("starting", total=self.steps, completed=step)

    def stepped(self, step: int) -> None:
        self.bar.update(self.row, completed=step, description=f"step {step} of {self.steps}")

    def validated(self, step: int, scores: dict[str, float]) -> None:
        say(f"step {step}: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))

    def finished(self, model_file: Path) -> None:
        say(f"wrote {model_file}")
