"""Options that several commands have."""

from typing import Annotated

from typer import Option

Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(help="Seed of the noise that every face starts from.")]
Steps = Annotated[int, Option(help="Sampling steps of a diffusion model.")]
Sampler = Annotated[str, Option(help="ddim or dpm++, for a diffusion model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
