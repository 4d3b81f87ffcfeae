"""`bfrffusion restore`."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from bfrffusion.cli.console import count, progress_bar, say
from bfrffusion.cli.shared import Device, Overwrite, Sampler, Seed, Steps
from bfrffusion.errors import UsageError
from bfrffusion.files import check_output, identities
from bfrffusion.media.formats import format_of, is_picture_name
from bfrffusion.options import Sampling, check_options

if TYPE_CHECKING:
    from bfrffusion.jobs.pictures import Job


def restore(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", readable=False, help="Pictures, or folders of them."),
    ],
    output: Annotated[
        Path, Option("-o", "--output", file_okay=False, help="Folder for the results.")
    ],
    model: Annotated[str, Option(help="compact, a model file or a hub id.")] = "compact",
    scale: Annotated[
        float | None,
        Option(
            help="Enlarge by 1 to 8. Default: 2 for a picture under 2,000 px with a face, else 1."
        ),
    ] = None,
    strength: Annotated[float, Option(help="0 keeps the input, 1 is the full restoration.")] = 1,
    aligned: Annotated[
        bool, Option("--aligned", help="Inputs are aligned faces; results are 512 px.")
    ] = False,
    only_center_face: Annotated[
        bool, Option("--only-center-face", help="Restore only the face nearest the middle.")
    ] = False,
    format: Annotated[
        str | None, Option(metavar="EXT", help="Write another format, such as png.")
    ] = None,
    overwrite: Overwrite = False,
    compare: Annotated[
        bool, Option("--compare", help="Also write before and after side by side.")
    ] = False,
    save_faces: Annotated[
        bool, Option("--save-faces", help="Also write each face's crops.")
    ] = False,
    report: Annotated[
        Path | None, Option(dir_okay=False, help="Write every input's outcome as JSON.")
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="The model's own output in float32, with no safeguards.")
    ] = False,
    device: Device = "auto",
    seed: Seed = Sampling.seed,
    steps: Steps = Sampling.steps,
    sampler: Sampler = Sampling.sampler,
    detector: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A YuNet ONNX file.")
    ] = None,
) -> None:
    """Restore the faces in pictures. Results keep their names, subfolders and formats."""
    check_options(scale, aligned, strength)
    suffix = None if format is None else f".{format.lstrip('.').lower()}"
    pillow_format = suffix and format_of(suffix)
    if report:
        _check_report(report, output, overwrite, [*inputs, Path(model)])

    from bfrffusion.jobs.outputs import Outputs

    outputs = Outputs(inputs, output, suffix, overwrite)
    if not outputs.tasks:
        raise UsageError(f"There are no pictures in {', '.join(map(str, inputs))}.")

    from bfrffusion.jobs.pictures import Job
    from bfrffusion.restorer import Restorer

    restorer = Restorer.load(
        model, device, exact=exact, seed=seed, steps=steps, sampler=sampler, detector=detector
    )
    if not aligned:
        _ = restorer.detector  # fail once now, not once for each picture
    restore_one = partial(
        restorer.restore,
        scale=scale,
        aligned=aligned,
        strength=strength,
        only_center_face=only_center_face,
    )
    job = Job(restore_one, outputs, pillow_format, compare, save_faces)
    raise Exit(0 if _run(job, report) else 1)


def _check_report(report: Path, output: Path, overwrite: bool, inputs: list[Path]) -> None:
    from bfrffusion.jobs.report import is_report

    if is_picture_name(report.name) or output.resolve().is_relative_to(report.resolve()):
        raise UsageError(f"The report is a JSON file, so it cannot be {report}.")
    check_output(report, overwrite or is_report(report), identities(inputs))


def _run(job: "Job", report: Path | None) -> bool:
    """Do every task, telling the user how it goes. True if none failed."""
    from bfrffusion.jobs.report import Outcome, write_report

    tasks, start = job.outputs.tasks, time.monotonic()
    outcomes: list[Outcome] = []
    if report:
        write_report(outcomes, report)  # if it cannot be written, say so before the work
    try:
        with progress_bar() as bar:
            row = bar.add_task("", total=len(tasks))
            for done, task in enumerate(tasks):
                bar.update(row, completed=done, description=f"Picture {done + 1} of {len(tasks)}")
                outcome = job.run(
                    task, lambda share: bar.update(row, completed=len(outcomes) + share)
                )
                outcomes.append(outcome)
                if outcome.error:
                    say(outcome.error, problem=True)
                elif not outcome.faces:
                    say(f"{task.input}: no face found, so it was copied without restoring.")
    finally:  # after Ctrl-C too, the report tells what was done
        if report:
            write_report(outcomes, report)

    failed = sum(outcome.error is not None for outcome in outcomes)
    restored = [len(outcome.faces) for outcome in outcomes if outcome.faces]
    parts = [f"Restored {count(sum(restored), 'face')} in {count(len(restored), 'picture')}"]
    if faceless := len(outcomes) - len(restored) - failed:
        parts.append(f"{faceless:,} without a face")
    if failed:
        parts.append(f"{failed:,} failed")
    where = f" Results are in {job.outputs.folder}" if failed < len(outcomes) else ""
    say(f"{'; '.join(parts)} ({time.monotonic() - start:.1f} s).{where}")
    return not failed
