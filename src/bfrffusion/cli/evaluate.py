"""`bfrffusion evaluate`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bfrffusion.cli.console import print_table, say, tracked
from bfrffusion.cli.options import ArcFaceFile, Device, Overwrite, network_file
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.errors import UsageError, needs_extra
from bfrffusion.files import starts_with

if TYPE_CHECKING:
    from bfrffusion.evaluation.summary import Evaluation

# How each kind of report begins. An earlier report is replaced without --overwrite.
_REPORTS = {
    "json": ['{"mean":{'],
    "csv": [f"method,file,{metric}" for metric in ("psnr", "ssim", "lpips", "deg", "lmd")],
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
    metrics: Annotated[
        str | None,
        Option(help="Some of psnr,ssim,lpips,fid,deg,lmd. Default: all that can be had."),
    ] = None,
    fid_against: Annotated[
        Path | None,
        Option(exists=True, help="Real faces, or their statistics. Default: the reference."),
    ] = None,
    groups: Annotated[
        Path | None, Option(dir_okay=False, help="A CSV with a file column, for breakdowns.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Columns of --groups. Default: all.")
    ] = None,
    device: Device = "auto",
    json: Annotated[Path | None, _output("Every figure.")] = None,
    csv: Annotated[Path | None, _output("Each picture's scores.")] = None,
    summary_csv: Annotated[Path | None, _output("Each method's and each group's means.")] = None,
    html: Annotated[Path | None, _output("A report with plots and the worst cases.")] = None,
    save_statistics: Annotated[Path | None, _output("FID's of the real faces, as .npz.")] = None,
    overwrite: Overwrite = False,
    vgg: Annotated[Path | None, network_file("VGG-16, for LPIPS.")] = None,
    inception: Annotated[Path | None, network_file("Inception, for FID.")] = None,
    arcface: ArcFaceFile = None,
    landmarks: Annotated[Path | None, network_file("alignment_WFLW_4HG.pth, for LMD.")] = None,
) -> None:
    """Score any restorer's results with the paper's metrics, and see where it fails."""
    if not (reference or fid_against):
        raise UsageError("Add --reference DIR or, where there are no clean faces, --fid-against.")
    if by and not groups:
        raise UsageError("--by names columns of a CSV file: add --groups FILE.")
    if save_statistics and (save_statistics.suffix != ".npz" or Path(fid_against or ".").is_file()):
        raise UsageError("--save-statistics takes a name that ends in .npz, and a folder of faces.")

    from bfrffusion.evaluation.groups import read_groups
    from bfrffusion.evaluation.subjects import find_subjects

    subjects = find_subjects(restored, damaged, reference)
    breakdowns = read_groups(groups, by or [], list(subjects.files)) if groups else {}
    reports = {"json": json, "csv": csv, "summary": summary_csv, "html": html}
    networks = {"lpips": vgg, "fid": inception, "deg": arcface, "lmd": landmarks}
    pictures = (file for files in subjects.files.values() for file in files)
    inputs = [*pictures, *filter(None, (groups, fid_against, *networks.values()))]
    files = _output_files({**reports, "statistics": save_statistics}, overwrite, inputs)

    with needs_extra("eval"):
        from bfrffusion.devices import choose_device
        from bfrffusion.evaluation.measuring import measure
        from bfrffusion.evaluation.metrics import load_metrics, metric_names
        from bfrffusion.evaluation.summary import summarise

        writers = _writers(reports)

    names = metric_names(metrics, paired=bool(reference))
    wants_fid = bool(fid_against or save_statistics)
    if wants_fid and "fid" not in names:
        raise UsageError("--fid-against and --save-statistics need fid among --metrics.")
    if groups and names == ["fid"]:
        raise UsageError("FID is one figure for a whole set, so it has no breakdown by --groups.")
    required = names if metrics is not None else ["fid"] if wants_fid else []
    too_few = len(subjects.files) < 2 and "fid" in names
    if too_few and "fid" in required:
        raise UsageError("FID needs at least two pictures.")
    names = [name for name in names if not (too_few and name == "fid")]
    chosen = load_metrics(names, required, networks, choose_device(device))
    if chosen.missing:  # now, while stopping costs nothing; the reasons follow the table
        say(f"Going on without {', '.join(chosen.missing)}.", problem=True)

    measured = measure(subjects, chosen.metrics, fid_against, tracked)
    evaluation = summarise(subjects, chosen, measured, breakdowns, fid_against)
    _show(evaluation)
    if save_statistics and measured.fid_standard:
        with files[save_statistics].writing() as partial:
            measured.fid_standard.save(partial)
    for path, write in writers.items():
        with files[path].writing() as partial:
            write(evaluation, partial)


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
    from bfrffusion.evaluation.tables import breakdown, overview

    for table in overview(evaluation) + [breakdown(evaluation, c) for c in evaluation.groups]:
        rows = [[[f"{c.mark} {c.text}".strip(), c.detail] for c in row] for row in table.rows]
        print_table(table.title, table.headings, rows, table.labels)
    for note in evaluation.notes():
        say(note)
    for warning in evaluation.warnings:
        say(f"Warning: {warning}", problem=True)


def _writers(reports: dict[str, Path | None]) -> dict[Path, Callable[[Evaluation, Path], None]]:
    from bfrffusion.evaluation.exports import write_json, write_pictures_csv, write_summary_csv

    writers = {"json": write_json, "csv": write_pictures_csv, "summary": write_summary_csv}
    if reports["html"]:  # plotting is slow to import
        from bfrffusion.evaluation.page import write_page

        writers["html"] = write_page
    return {path: writers[kind] for kind, path in reports.items() if path}
