"""`bfrffusion restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from bfrffusion.cli.console import say
from bfrffusion.cli.options import (
    Detector,
    Device,
    Fast,
    Fidelity,
    Model,
    Overwrite,
    Sampler,
    Seed,
    Steps,
)
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.cli.startup import import_torch
from bfrffusion.errors import UsageError
from bfrffusion.jobs.ledger import Ledger
from bfrffusion.jobs.names import Names, is_input_name
from bfrffusion.media.formats import format_of, is_video_name
from bfrffusion.options import Options, Sampling, repairs_in

if TYPE_CHECKING:
    import numpy as np


def restore(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", readable=False, help="Pictures, videos, or folders of them."),
    ],
    output: Annotated[
        Path, Option("-o", "--output", file_okay=False, help="Folder for the results.")
    ],
    model: Model = "compact",
    fidelity: Fidelity = Sampling.fidelity,
    scale: Annotated[
        float | None,
        Option(
            help="Enlarge by 1 to 8. Default: 2 for a picture under 2,000 px with a face, else 1."
        ),
    ] = None,
    strength: Annotated[float, Option(help="0 leaves the faces, 1 restores them fully.")] = 1,
    repair: Annotated[
        list[str] | None,
        Option(metavar="KINDS", help="Mend the whole print: scratches, fading, halftone or all."),
    ] = None,
    mask: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A picture that is white on damage to fill."),
    ] = None,
    aligned: Annotated[
        bool, Option("--aligned", help="Inputs are aligned faces; results are 512 px.")
    ] = False,
    only_center_face: Annotated[
        bool, Option("--only-center-face", help="Restore only the face nearest the middle.")
    ] = False,
    format: Annotated[
        str | None, Option(metavar="EXT", help="Write another format, such as png or mp4.")
    ] = None,
    overwrite: Overwrite = False,
    compare: Annotated[
        bool, Option("--compare", help="Also write before and after side by side.")
    ] = False,
    save_faces: Annotated[
        bool, Option("--save-faces", help="Also write each face's crops.")
    ] = False,
    save_mask: Annotated[
        bool, Option("--save-mask", help="Also write what was filled, to edit for --mask.")
    ] = False,
    report: Annotated[
        Path | None, Option(dir_okay=False, help="Write every input's outcome as JSON.")
    ] = None,
    plan: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="An earlier report, edited to skip or add faces."),
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="The model's own output in float32, with no safeguards.")
    ] = False,
    compile: Annotated[
        bool, Option("--compile", help="Spend minutes compiling the model, to speed up many faces.")
    ] = False,
    device: Device = "auto",
    seed: Seed = Sampling.seed,
    steps: Steps = Sampling.steps,
    sampler: Sampler = Sampling.sampler,
    fast: Fast = False,
    detector: Detector = None,
    upscaler: Annotated[
        str | None, Option(help="For the background: compact, bicubic, realesrgan or a file.")
    ] = None,
    repair_model: Annotated[
        str, Option(metavar="FILE", show_default=False, help="Your own model from train repair.")
    ] = "repair",
) -> None:
    """Restore the faces in pictures and videos. Results keep their names, subfolders and formats.

    The same command goes on where it was stopped.
    """
    options = Options(scale, aligned, strength, only_center_face, repairs_in(repair))
    Sampling(seed, steps, sampler, fidelity, fast)  # refuses a wrong call before any loading
    suffix = None if format is None else f".{format.lstrip('.').lower()}"
    pillow_format = format_of(suffix) if suffix and not is_video_name(f"a{suffix}") else None
    files = [Path(file) for file in (*inputs, model, upscaler, detector, plan, mask) if file]
    report_file = _report_file(report, output, overwrite, files) if report else None
    names = Names(inputs, output, suffix)
    if not names.tasks:
        raise UsageError(f"There are no pictures in {', '.join(map(str, inputs))}.")

    from bfrffusion.jobs.plan_file import PlanFile

    plans = PlanFile.read(plan) if plan else None
    holes = _mask_for(names, mask) if mask else None

    import_torch()
    from bfrffusion.cli.outcomes import run_job
    from bfrffusion.devices import tune_allocator
    from bfrffusion.jobs.job import Job
    from bfrffusion.jobs.outputs import Outputs
    from bfrffusion.jobs.settings import fingerprint
    from bfrffusion.models.loading import locate_model, locate_upscaler
    from bfrffusion.pipeline.restorer import Restorer
    from bfrffusion.processes import ProcessGroup

    tune_allocator()
    processes, model_file = ProcessGroup(device), locate_model(model)
    upscaler_file = locate_upscaler(upscaler)
    restorer = Restorer.load(
        model_file,
        str(processes.device),
        exact=exact,
        seed=seed,
        steps=steps,
        sampler=sampler,
        fast=fast,
        fidelity=fidelity,
        detector=detector,
        upscaler=upscaler_file or upscaler,
        repair_model=repair_model,
        compile=compile,
    )
    if fidelity != Sampling.fidelity and "fidelity" not in restorer.model.sampling_options:
        say(f"{model} ignores --fidelity; --strength weakens any model.", problem=True)
    # A wrong file of the user's fails once now, not once for each picture.
    _ = detector and not aligned and restorer.detector
    _ = repair_model != "repair" and restorer.repair_networks
    settings, former, bundled = fingerprint(
        restorer, options, pillow_format, model_file, upscaler_file, holes
    )
    ledger, sources = Ledger(output), (task.input for task in names.tasks)
    ledger.rename_settings(former, settings)
    outputs = Outputs(ledger, overwrite, [*sources, *filter(None, [mask])], inputs, bundled)
    job = Job(
        restorer,
        options,
        settings,
        names,
        outputs,
        pillow_format,
        compare,
        save_faces,
        plans,
        holes,
        save_mask,
    )
    raise Exit(run_job(job, processes, report_file))


def _mask_for(names: Names, file: Path) -> np.ndarray:
    from bfrffusion.media.opening import is_single_picture
    from bfrffusion.media.reading import read_picture
    from bfrffusion.repair.masks import read_mask, require_fit

    task, *others = names.tasks
    if others or task.is_video or not is_single_picture(task.input):
        raise UsageError("A mask belongs to one still picture; give that picture alone.")
    mask = read_mask(file)
    require_fit(mask, read_picture(task.input).size)
    return mask


def _report_file(report: Path, output: Path, overwrite: bool, inputs: list[Path]) -> OutputFile:
    from bfrffusion.jobs.report import is_unedited_report

    if is_input_name(report.name) or output.resolve().is_relative_to(report.resolve()):
        raise UsageError(f"The report is a JSON file, so it cannot be {report}.")
    return OutputFile(report, overwrite, inputs, is_unedited_report)
