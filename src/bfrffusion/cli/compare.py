"""`bfrffusion compare`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bfrffusion.cli import options
from bfrffusion.cli.console import say, tracked
from bfrffusion.cli.evaluate import announce_missing, exit_status, show_notes
from bfrffusion.cli.restore import restore
from bfrffusion.errors import UsageError, list_some, needs_extra
from bfrffusion.jobs.ledger import LEDGER_FOLDER
from bfrffusion.options import Sampling

if TYPE_CHECKING:
    from bfrffusion.evaluation.comparison import Dataset, Method


def _figure_option(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Figures", **more)


def compare(
    sources: Annotated[
        list[str],
        Argument(metavar="[NAME=]METHOD...", help="Models, runs, or folders of results."),
    ],
    test: Annotated[
        list[str],
        Option(metavar="[NAME=]DIR", help="Aligned faces, or pairs in lq/ and hq/. Repeat it."),
    ],
    output: Annotated[
        Path, Option("-o", "--output", file_okay=False, help="Folder for tables and figures.")
    ],
    reference: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]DIR", help="A test set's clean faces, if they lie elsewhere."),
    ] = None,
    metrics: options.Metrics = None,
    fid_against: options.FidAgainst = None,
    real_faces: options.RealFaces = None,
    exact: Annotated[
        bool, Option(help="Score each model's own output, or what restore gives by default.")
    ] = True,
    fidelity: options.Fidelity = Sampling.fidelity,
    seed: options.Seed = Sampling.seed,
    steps: options.Steps = Sampling.steps,
    sampler: options.Sampler = Sampling.sampler,
    fast: options.Fast = False,
    device: options.Device = "auto",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Restore again where a model or a setting has changed.")
    ] = False,
    faces: Annotated[int, _figure_option("How many of each test set to show.", min=0, max=20)] = 3,
    show: Annotated[
        list[str] | None, _figure_option("A face to show, by its file's name.", metavar="NAME")
    ] = None,
    detail: Annotated[
        list[str] | None,
        _figure_option("A square to enlarge. Default: eye and mouth.", metavar="LEFT,TOP,SIDE"),
    ] = None,
    vgg: options.VggFile = None,
    inception: options.InceptionFile = None,
    arcface: options.ArcFaceFile = None,
    landmarks: options.LandmarksFile = None,
    dino: options.DinoFile = None,
    resnet: options.ResNetFile = None,
) -> None:
    """Compare methods on test sets, and write the paper's tables and figures.

    The same command goes on where it was stopped, and restores nothing twice.
    """
    sampling = Sampling(seed, steps, sampler, fidelity, fast)  # a wrong call is refused at once
    with needs_extra("eval"):
        from bfrffusion.cli.documents import show_table, write_documents
        from bfrffusion.devices import choose_device
        from bfrffusion.evaluation.comparison import find_datasets, find_methods, subjects_of
        from bfrffusion.evaluation.documents import documents
        from bfrffusion.evaluation.figures import read_details
        from bfrffusion.evaluation.measuring import Standards, measure
        from bfrffusion.evaluation.metrics import load_metrics, metric_names
        from bfrffusion.evaluation.paper_tables import paper_tables
        from bfrffusion.evaluation.score_cache import score_cache
        from bfrffusion.evaluation.summary import summarise

    details, datasets = read_details(detail or []), find_datasets(test, reference or [], output)
    shown = _shown(datasets, show or [], faces)
    names = metric_names(metrics, any(each.reference for each in datasets), bool(fid_against))
    methods = find_methods(sources, datasets, output)
    networks = options.networks_by_metric(vgg, inception, arcface, landmarks, dino, resnet)
    announce_missing(loaded := load_metrics(names, networks, choose_device(device)))

    _restore(methods, datasets, exact=exact, device=device, overwrite=overwrite, **asdict(sampling))
    standards, evaluations = Standards(fid_against, real_faces), {}
    with score_cache(output / LEDGER_FOLDER / "scores.sqlite") as recall:
        for dataset in datasets:
            subjects = subjects_of(dataset, methods)
            chosen = loaded.suited_to(subjects, bool(fid_against))
            measured = measure(subjects, chosen.metrics, standards, tracked, recall)
            evaluations[dataset.name] = summarise(subjects, chosen, measured, {}, standards)

    tables = paper_tables(methods, evaluations)
    write_documents(output, documents(tables, evaluations, shown, details))
    for table in tables.values():
        show_table(table)
    show_notes(evaluations.values())
    for name in (name for name, evaluation in evaluations.items() if not evaluation.metrics):
        say(f"{name} is in no table, since none of the metrics applies to it.", problem=True)
    say(f"The results are in {output}, where report.tex shows every table and figure.")
    raise Exit(exit_status(loaded, names if metrics is not None else [], bool(fid_against)))


def _shown(datasets: Sequence[Dataset], wishes: Sequence[str], count: int) -> dict[str, list[str]]:
    """For each test set, those of the wished faces that it has, or else an even choice."""
    from bfrffusion.data.matching import name_of
    from bfrffusion.evaluation.figures import spread

    known = {name for each in datasets for name in each.files}
    names = [wish if wish in known else name_of(wish or "?") for wish in wishes]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"No test set has {list_some(unknown)}.")
    return {
        each.name: [n for n in names if n in each.files] or spread(list(each.files), count)
        for each in datasets
    }


def _restore(methods: Sequence[Method], datasets: Sequence[Dataset], **settings: Any) -> None:
    """As `restore --aligned --format png` does, and so with its ledger."""
    for method in (method for method in methods if method.is_model):
        for dataset in datasets:
            say(f"{method.label} on {dataset.name}:")
            folder = method.folders[dataset.name]
            try:
                restore(
                    [dataset.inputs], folder, method.source, aligned=True, format="png", **settings
                )
            except Exit as end:
                if end.exit_code:
                    raise
