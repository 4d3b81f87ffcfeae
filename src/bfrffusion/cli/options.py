"""Options that several commands have."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bfrffusion.models.registry import RESTORERS


def network_file(help: str) -> Any:
    """An option for the user's own copy of a network that is otherwise downloaded."""
    return Option(exists=True, dir_okay=False, help=help, rich_help_panel="Networks of your own")


ArcFaceFile = Annotated[Path | None, network_file("The ResNet-18 ArcFace, for identity.")]
Detector = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="A detector that you trained, or a YuNet ONNX file."),
]
Model = Annotated[str, Option(help=f"{', '.join(RESTORERS)}, a model file or a hub id.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(help="Seed of the noise that every face starts from.")]
Steps = Annotated[int, Option(help="Sampling steps of a diffusion model.")]
Sampler = Annotated[str, Option(help="ddim or dpm++, for a diffusion model.")]
Fidelity = Annotated[
    float, Option(help="For codeformer: 0 looks best, 1 stays closest to the input.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
