"""Options that several commands have."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from bfrffusion.errors import UsageError
from bfrffusion.files import same_file

Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(help="Seed of the noise that every face starts from.")]
Steps = Annotated[int, Option(help="Sampling steps of a diffusion model.")]
Sampler = Annotated[str, Option(help="ddim or dpm++, for a diffusion model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]


def check_output(output: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    """For commands that write one file."""
    if any(same_file(output, given) for given in inputs):
        raise UsageError(f"{output} is an input, which is never overwritten.")
    if output.exists() and not overwrite:
        raise UsageError(f"{output} already exists; pass --overwrite to replace it.")
