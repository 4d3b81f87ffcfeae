"""`bfrffusion convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bfrffusion.cli.console import say
from bfrffusion.cli.options import Overwrite
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.errors import UsageError


def convert(
    model: Annotated[str, Argument(help="The authors' checkpoint, a model file or a hub id.")],
    output: Annotated[
        Path, Option("-o", "--output", dir_okay=False, help="The .safetensors file to write.")
    ],
    half: Annotated[bool, Option("--half", help="Store float16, for half the size.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a model in this project's format, which carries its own settings."""
    import torch

    from bfrffusion.models.format import save_model
    from bfrffusion.models.loading import load_model, locate_model

    source = locate_model(model)
    file = OutputFile(output, overwrite, [source])
    network = load_model(source)
    if not network.convertible:
        raise UsageError(f"{model} runs from its makers' file as it is, and cannot be converted.")
    with file.writing() as partial:
        save_model(network, partial, torch.float16 if half else torch.float32)
    say(f"Wrote {output} ({output.stat().st_size / 1e6:,.0f} MB).")
