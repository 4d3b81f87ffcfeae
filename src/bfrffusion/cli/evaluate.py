"""`bfrffusion evaluate`."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bfrffusion.cli import options
from bfrffusion.cli.console import say, tracked
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.errors import BfrffusionError, UsageError, needs_extra
from bfrffusion.files import starts_with

if TYPE_CHECKING:
    from bfrffusion.evaluation.metrics import Chosen
    from bfrffusion.evaluation.summary import Evaluation

# How each kind of report begins. An earlier report is replaced without --overwrite.
_REPORTS = {
    "json": ['{"mean":{'],
    "csv": [f"method,file,{metric}" for metric in ("psnr", "ssim", "lpips", "deg", "lmd", "dino")],
    "summary": ["method,metric,column,group,pictures,"],
    "html": ['<!doctype html><html lang="en" data-report="bfrffusion">'],
}


def _output(help: str) -> Any:
    return Option(dir_okay=False, help=help, rich_help_panel="Files to write")


def evaluate(
    restored: Annotated[
        list[Path], Argument(metavar="RESTORED...", help="A folder of results for each method.")
    ],
    reference: Annotated[Path | None, Option(help="The clean faces.")] = None,
    damaged: Annotated[
        Path | None, Option("--input", help="The damaged faces, for the first row.")
    ] = None,
    metrics: options.Metrics = None,
    fid_against: options.FidAgainst = None,
    real_faces: options.RealFaces = None,
    groups: Annotated[
        Path | None, Option(dir_okay=False, help="A CSV with a file column, for breakdowns.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Columns of --groups. Default: all.")
    ] = None,
    device: options.Device = "auto",
    json: Annotated[Path | None, _output("Every figure.")] = None,
    csv: Annotated[Path | None, _output("Each picture's scores.")] = None,
    summary_csv: Annotated[Path | None, _output("Each method's and each group's means.")] = None,
    html: Annotated[Path | None, _output("A report with plots and the worst cases.")] = None,
    save_statistics: Annotated[Path | None, _output("FID's of the real faces, as .npz.")] = None,
    overwrite: options.Overwrite = False,
    vgg: options.VggFile = None,
    inception: options.InceptionFile = None,
    arcface: options.ArcFaceFile = None,
    landmarks: options.LandmarksFile = None,
    dino: options.DinoFile = None,
    resnet: options.ResNetFile = None,
) -> None:
    """Score any restorer's results with the paper's metrics, and see where it fails."""
    if by and not groups:
        raise UsageError("--by names columns of a CSV file: add --groups FILE.")
    if save_statistics and (save_statistics.suffix != ".npz" or Path(fid_against or ".").is_file()):
        raise UsageError("--save-statistics takes a name that ends in .npz, and a folder of faces.")

    from bfrffusion.evaluation.groups import read_groups
    from bfrffusion.evaluation.subjects import find_subjects

    subjects = find_subjects(restored, damaged, reference)
    breakdowns = read_groups(groups, by or [], list(subjects.files)) if groups else {}
    reports = {"json": json, "csv": csv, "summary": summary_csv, "html": html}
    networks = options.networks_by_metric(vgg, inception, arcface, landmarks, dino, resnet)
    pictures = (file for files in subjects.files.values() for file in files)
    inputs = [*pictures, *filter(None, (groups, fid_against, *networks.values()))]
    files = _output_files({**reports, "statistics": save_statistics}, overwrite, inputs)

    with needs_extra("eval"):
        from bfrffusion.devices import choose_device
        from bfrffusion.evaluation.measuring import Standards, measure
        from bfrffusion.evaluation.metrics import load_metrics, metric_names
        from bfrffusion.evaluation.summary import summarise

        writers = _writers(reports)

    names = metric_names(metrics, bool(reference), bool(fid_against))
    wants_fid = bool(fid_against or save_statistics)
    if wants_fid and "fid" not in names:
        raise UsageError("--fid-against and --save-statistics need fid among --metrics.")
    if real_faces and "unreality" not in names:
        raise UsageError("--real-faces needs unreality among --metrics.")
    if groups and set(names) <= {"fid", "unreality"}:
        raise UsageError("FID and unreality are figures for a whole set, with no --groups.")
    loaded = load_metrics(names, networks, choose_device(device))
    chosen = loaded.suited_to(subjects, bool(fid_against))
    announce_missing(chosen)

    standards = Standards(fid_against, real_faces)
    measured = measure(subjects, chosen.metrics, standards, tracked)
    evaluation = summarise(subjects, chosen, measured, breakdowns, standards)
    _show(evaluation)
    if save_statistics and measured.fid_standard:
        with files[save_statistics].writing() as partial:
            measured.fid_standard.save(partial)
    for path, write in writers.items():
        with files[path].writing() as partial:
            write(evaluation, partial)
    raise Exit(exit_status(chosen, names if metrics is not None else [], wants_fid))


def exit_status(chosen: Chosen, named: Collection[str], wants_fid: bool) -> int:
    """A missing metric is a failure only if an option asked for it."""
    return int(any(name in named or (name == "fid" and wants_fid) for name in chosen.missing))


def announce_missing(chosen: Chosen) -> None:
    """Before the work, while stopping costs nothing. The reasons follow the tables."""
    if not chosen.metrics:
        reasons = " ".join(f"{name}: {why}" for name, why in chosen.missing.items())
        raise BfrffusionError(f"No metric can be computed. {reasons}")
    if chosen.missing:
        say(f"Going on without {', '.join(chosen.missing)}.", problem=True)


def _output_files(
    outputs: dict[str, Path | None], overwrite: bool, inputs: list[Path]
) -> dict[Path, OutputFile]:
    paths = {kind: path for kind, path in outputs.items() if path}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UsageError("Each kind of output needs a file of its own.")
    return {
        path: OutputFile(path, overwrite, inputs, _is_report(kind)) for kind, path in paths.items()
    }


def _is_report(kind: str) -> Callable[[Path], bool]:
    return lambda path: starts_with(path, *_REPORTS.get(kind, []))


def _show(evaluation: Evaluation) -> None:
    from bfrffusion.cli.documents import show_table
    from bfrffusion.evaluation.tables import breakdown, overview

    for table in overview(evaluation) + [breakdown(evaluation, c) for c in evaluation.groups]:
        show_table(table)
    show_notes([evaluation])


def show_notes(evaluations: Collection[Evaluation]) -> None:
    """Each once."""
    for note in dict.fromkeys(note for each in evaluations for note in each.notes()):
        say(note)
    for warning in dict.fromkeys(warning for each in evaluations for warning in each.warnings):
        say(f"Warning: {warning}", problem=True)


def _writers(reports: dict[str, Path | None]) -> dict[Path, Callable[[Evaluation, Path], None]]:
    from bfrffusion.evaluation.exports import write_json, write_pictures_csv, write_summary_csv

    writers = {"json": write_json, "csv": write_pictures_csv, "summary": write_summary_csv}
    if reports["html"]:  # plotting is slow to import
        from bfrffusion.evaluation.page import write_page

        writers["html"] = write_page
    return {path: writers[kind] for kind, path in reports.items() if path}
