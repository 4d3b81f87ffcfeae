"""`bfrffusion pfhq`."""

from typer import Typer

from bfrffusion.cli.pfhq import build, making, sorting

app = Typer(help="Build a synthetic, balanced, paired face data set.", no_args_is_help=True)
for command in (
    making.parse,
    making.merge,
    making.train,
    making.maps,
    making.edit,
    making.generate,
    sorting.classify,
    sorting.select,
    sorting.pair,
    build.build,
):
    app.command()(command)
