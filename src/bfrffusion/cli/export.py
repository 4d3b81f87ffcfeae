"""`bfrffusion export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bfrffusion.cli.console import say
from bfrffusion.cli.options import Model, Overwrite, Seed
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.options import Sampling


def export(
    output: Annotated[Path, Option("-o", "--output", dir_okay=False, help="The ONNX file.")],
    model: Model = "compact",
    seed: Seed = Sampling.seed,
    overwrite: Overwrite = False,
) -> None:
    """Write a compact model as ONNX, for aligned faces in batches of any size."""
    from bfrffusion.models.compact.export import export_onnx
    from bfrffusion.models.compact.network import Compact
    from bfrffusion.models.loading import load_model_of, locate_model

    sampling, source = Sampling(seed), locate_model(model)
    file = OutputFile(output, overwrite, [source])
    with file.writing() as partial:
        export_onnx(load_model_of(Compact, source), partial, sampling.seed)
    say(f"Wrote {output}")
