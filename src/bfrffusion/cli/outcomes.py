"""Running a job of `bfrffusion restore`, and telling the user how it goes."""

import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from bfrffusion.cli.console import VideoProgress, count, progress_bar, say
from bfrffusion.cli.output_file import OutputFile
from bfrffusion.errors import DiskFullError
from bfrffusion.jobs.job import Job
from bfrffusion.jobs.report import Outcome, is_restored, write_report
from bfrffusion.processes import ProcessGroup

_INTERRUPTED = 130  # as shells report Ctrl-C


def run_job(job: Job, processes: ProcessGroup, report: OutputFile | None) -> int:
    """Gives the exit status."""
    start, tally, entries = time.monotonic(), Counter[str](), list[tuple[int, str]]()
    tasks, status = job.names.tasks, 0
    numbers = processes.batches(range(len(tasks)), job.files_at_once)
    mine = [number for batch in numbers for number in batch]
    with ExitStack() as stack:
        if processes.is_main:
            waiting = f"Waiting for another command that is writing to {job.outputs.folder}."
            stack.enter_context(job.outputs.claimed(job.names.subfolders(), lambda: say(waiting)))
        processes.gather([])
        try:
            with progress_bar(shown=processes.is_main) as bar:
                row, restored = bar.add_task("Restoring", total=len(numbers)), 0

                def show(share: float) -> None:
                    # Writing lags a batch behind the model.
                    ahead = min(restored // job.files_at_once + bool(restored), len(numbers) - 1)
                    bar.update(row, completed=max(ahead + share, bar.tasks[row].completed))

                job = replace(job, on_frames=VideoProgress(bar))
                batches = ([tasks[number] for number in batch] for batch in numbers)
                with closing(job.run(batches, show)) as outcomes:
                    for restored, outcome in enumerate(outcomes, 1):
                        show(0)
                        tally.update(
                            _tell(outcome, bool(job.options.repair) or job.mask is not None)
                        )
                        if report:
                            entries.append((mine[restored - 1], outcome.as_json()))
        except (KeyboardInterrupt, DiskFullError) as error:
            status = _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
            cause = "Interrupted." if status == _INTERRUPTED else error
            say(f"{cause} The same command does the rest.", problem=True)
        # An interrupted launcher ends its processes, so they cannot wait for each other.
        if status != _INTERRUPTED:
            tally, entries = sum(processes.gather([tally]), Counter()), processes.gather(entries)
            status = max(processes.gather([status]))
        if processes.is_main:
            say(_summary(tally, time.monotonic() - start, job.outputs.folder))
            if older := tally["outdated"]:
                say(
                    f"An earlier release's model made {count(older, 'result')}."
                    " To restore again with the newer one, add --overwrite."
                )
            if report:
                with report.writing() as partial:
                    write_report((entry for _, entry in sorted(entries)), partial)
    return status or int(tally["failed"] > 0)


def _tell(outcome: Outcome, repairing: bool) -> dict[str, int]:
    """Say what needs saying, and give what is to be counted."""
    if outcome.error:
        say(outcome.error, problem=True)
        return {"failed": 1}
    for notice in outcome.notices:
        say(f"{outcome.input}: {notice}")
    if outcome.earlier:
        return {"already done": 1, "outdated": outcome.outdated}
    if not outcome.faces and repairing:
        say(f"{outcome.input}: no face found, so only the repairs were applied.")
    elif not outcome.faces:
        say(f"{outcome.input}: no face found, so none was restored.")
        return {"without a face": 1}
    return {"files": 1, "faces": sum(map(is_restored, outcome.faces))}


def _summary(tally: Counter[str], seconds: float, folder: Path) -> str:
    parts = [f"Restored {count(tally['faces'], 'face')} in {count(tally['files'], 'file')}"]
    kinds = "already done", "without a face", "failed"
    parts += [f"{tally[kind]:,} {kind}" for kind in kinds if tally[kind]]
    where = f" Results are in {folder}" if tally.total() > tally["failed"] else ""
    return f"{'; '.join(parts)} ({seconds:.1f} s).{where}"
