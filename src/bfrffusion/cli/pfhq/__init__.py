"""`bfrffusion pfhq`."""

from typer import Typer

from bfrffusion.cli.pfhq import balancing, build, generation

app = Typer(help="Build a synthetic, balanced, paired face data set.", no_args_is_help=True)
for command in (
    generation.parse,
    generation.merge,
    generation.train,
    generation.maps,
    generation.edit,
    generation.generate,
    balancing.classify,
    balancing.select,
    balancing.pair,
    build.build,
):
    app.command()(command)
