"""Options that several commands have."""

from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bfrffusion.cli.console import say
from bfrffusion.files import Identity, check_output, keep_aside


def network_file(help: str) -> Any:
    """An option for the user's own copy of a network that is otherwise downloaded."""
    return Option(exists=True, dir_okay=False, help=help, rich_help_panel="Networks of your own")


ArcFaceFile = Annotated[Path | None, network_file("The ResNet-18 ArcFace, for identity.")]
Detector = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="A detector that you trained, or a YuNet ONNX file."),
]
Model = Annotated[str, Option(help="compact, a model file or a hub id.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(help="Seed of the noise that every face starts from.")]
Steps = Annotated[int, Option(help="Sampling steps of a diffusion model.")]
Sampler = Annotated[str, Option(help="ddim or dpm++, for a diffusion model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]


def make_way(path: Path, overwrite: bool, inputs: Container[Identity], ours: bool = False) -> None:
    """For an output that the user names. A file of `ours` may be replaced; any other is kept."""
    check_output(path, overwrite or ours, inputs)
    if path.is_file() and not ours:
        say(f"{path} is kept as {keep_aside(path)}.")
