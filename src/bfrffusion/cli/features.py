"""`bfrffusion features`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bfrffusion.cli.console import progress_bar, say
from bfrffusion.cli.options import Device, Overwrite, Sampler, Seed, Steps
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.errors import needs_extra
from bfrffusion.media.formats import format_of
from bfrffusion.options import Sampling


def features(
    face: Annotated[Path, Argument(help="An aligned face, such as restore --save-faces writes.")],
    model: Annotated[str, Option(help="A BFRffusion model: a file or a hub id.")],
    output: Annotated[Path, Option("-o", "--output", dir_okay=False, help="The picture to write.")],
    device: Device = "auto",
    seed: Seed = Sampling.seed,
    steps: Steps = Sampling.steps,
    sampler: Sampler = Sampling.sampler,
    overwrite: Overwrite = False,
) -> None:
    """Draw MFEM's feature maps across time steps and resolutions (the paper's Fig. 3)."""
    sampling, format = Sampling(seed, steps, sampler), format_of(output.suffix)
    file = OutputFile(output, overwrite, [face, Path(model)])
    with needs_extra("paper"):
        from bfrffusion.models.bfrffusion.feature_maps import feature_maps
    from bfrffusion.media.reading import read_face
    from bfrffusion.media.sheets import heat_map, sheet
    from bfrffusion.media.tensors import to_batch
    from bfrffusion.media.writing import write_picture
    from bfrffusion.pipeline.restorer import Restorer

    network = Restorer.load(model, device).model
    pixels = read_face(face, network.side)
    with progress_bar() as bar:
        row = bar.add_task("Sampling", total=1)
        rows = feature_maps(
            network, to_batch([pixels]), sampling, lambda share: bar.update(row, completed=share)
        )
    tiles = [
        [(f"F{m.block}, {len(m.values)} px, t = {m.step}", heat_map(m.values)) for m in maps]
        for maps in rows
    ]
    with file.writing() as partial:
        write_picture(sheet([[("Input", pixels), *maps] for maps in tiles]), partial, format)
    say(f"Wrote {output}.")
