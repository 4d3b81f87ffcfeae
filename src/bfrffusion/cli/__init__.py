"""The command line. Commands import their machinery when run, so that --help is quick."""

import sys
import warnings

import typer

from bfrffusion.cli import (
    align,
    compare,
    convert,
    degrade,
    describe,
    evaluate,
    export,
    features,
    models,
    pfhq,
    restore,
    serve,
    train,
)
from bfrffusion.cli.console import say
from bfrffusion.errors import BfrffusionError, UsageError

app = typer.Typer(
    help="Restore the faces in old, small or blurred photographs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(restore.restore)
app.command()(serve.serve)
app.command()(models.models)
app.command()(align.align)
app.command()(train.train)
app.command()(degrade.degrade)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(describe.describe)
app.command()(convert.convert)
app.command()(export.export)
app.command()(features.features)
app.add_typer(pfhq.app, name="pfhq")


def main(arguments: list[str] | None = None) -> None:
    # Pillow warns of large pictures and odd tags, and users can act on neither.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        app(arguments, prog_name="bfrffusion")
    except (BfrffusionError, OSError) as error:
        say(str(error), problem=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
