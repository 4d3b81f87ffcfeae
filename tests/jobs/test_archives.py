"""Running again, being stopped, and sharing a folder's work."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import files_in, launch
from PIL import Image

from bfrffusion.jobs import job
from bfrffusion.jobs.ledger import Ledger
from bfrffusion.models.compact.network import Compact
from bfrffusion.pipeline.restorer import Restorer


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Forty small pictures without a face, in nested folders."""
    monkeypatch.chdir(tmp_path)
    for number in range(40):
        path = Path("archive", str(number % 3), str(number % 2), f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (200, 200), number).save(path)
    return Path("archive")


def stamps(folder):
    return {name: Path(folder, name).stat().st_ctime_ns for name in files_in(folder)}


def test_running_again_does_only_what_is_missing(cli, album):
    cli("restore", album, "-o", "out", "--report", "first.json")
    Path("out/face.png").unlink()
    before = stamps("out")
    call = cli("restore", album, "-o", "out", "--report", "second.json")
    assert (call.status, "Restored 1 face in 1 file; 2 already done" in call.out) == (0, True)
    assert before.items() < stamps("out").items()
    assert Path("first.json").read_text() == Path("second.json").read_text()


@pytest.mark.parametrize(
    "options", [("--strength", 0.5), ("--seed", 1), ("--exact",), ("--scale", 1)], ids=str
)
@pytest.mark.slow
def test_a_result_of_other_settings_is_neither_done_nor_lost(cli, album, options):
    cli("restore", "album/face.png", "-o", "out")
    before = files_in("out")
    call = cli("restore", "album/face.png", "-o", "out", *options)
    assert (call.status, "other settings" in call.err, files_in("out")) == (1, True, before)
    assert cli("restore", "album/face.png", "-o", "out", *options, "--overwrite").status == 0
    assert files_in("out") != before


def test_a_model_counts_by_its_contents(cli, album):
    from bfrffusion.models.format import save_model
    from bfrffusion.models.loading import load_model

    save_model(model := load_model("compact"), Path("mine.safetensors"))
    cli("restore", "album/collar.jpg", "-o", "out", "--model", "mine.safetensors")
    save_model(Compact(model.settings), Path("mine.safetensors"))
    call = cli("restore", "album/collar.jpg", "-o", "out", "--model", "mine.safetensors")
    assert "other settings" in call.err


def test_another_input_of_the_same_name_size_and_date_is_not_done(cli, tmp_path):
    Image.new("L", (8, 8), 1).save(path := tmp_path / "a.bmp")
    cli("restore", path, "-o", tmp_path / "out")
    before, status = files_in(tmp_path / "out"), path.stat()
    Image.new("L", (8, 8), 2).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "from another input" in cli("restore", path, "-o", tmp_path / "out").err
    assert files_in(tmp_path / "out") == before


def test_a_result_that_was_edited_since_is_kept(cli, album):
    cli("restore", "album/collar.jpg", "-o", "out")
    Path("out/collar.jpg").write_text("retouched")
    assert cli("restore", "album/collar.jpg", "-o", "out").status == 1
    assert files_in("out") == {"collar.jpg": b"retouched"}


def test_side_products_can_be_asked_for_later(cli, album):
    cli("restore", "album/face.png", "-o", "out")
    for summary in ("Restored 1 face", "1 already done"):
        assert summary in cli("restore", "album/face.png", "-o", "out", "--save-faces").out
    assert len(files_in("out")) == 3


def test_side_products_never_take_a_results_name(cli, tmp_path):
    (tmp_path / "in/compare").mkdir(parents=True)
    for width, name in enumerate(["a.png", "a.bmp", "compare/a.png"], 1):
        Image.new("L", (width, 1)).save(tmp_path / "in" / name)
    assert cli("restore", tmp_path / "in", "-o", tmp_path / "out", "--compare").status == 0
    assert len(files_in(tmp_path / "out")) == 6
    assert Image.open(tmp_path / "out/compare/a.png").width == 3


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
@pytest.mark.slow
def test_a_stopped_command_goes_on_where_it_was(cli, archive, stop):
    command = [sys.executable, "-m", "bfrffusion", "restore", archive, "-o", "out", "--scale", "2"]
    restore_interrupts = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=restore_interrupts
    ) as process:
        process.stdout.readline()
        process.send_signal(stop)
        errors = process.communicate()[1].decode()
    if stop == signal.SIGINT:
        assert (process.returncode, errors) == (
            130,
            "Interrupted. The same command does the rest.\n",
        )
    whole = {name: stamp for name, stamp in stamps("out").items() if name.endswith(".png")}
    assert 0 < len(whole) < 40
    Path("out/0/0", f".{'0' * 32}.partial").write_text("half")
    call = cli("restore", archive, "-o", "out", "--scale", 2)
    assert (call.status, f"{len(whole)} already done" in call.out) == (0, True)
    assert whole.items() < stamps("out").items()
    assert files_in("out").keys() == files_in(archive).keys()


def test_a_full_disk_ends_the_job_with_one_line_and_no_half_file(cli, archive, monkeypatch):
    save, written = Image.Image.save, []

    def fill_the_disk(self, file, *arguments, **options):
        if len(written) == 3:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(save(self, file, *arguments, **options))

    monkeypatch.setattr(Image.Image, "save", fill_the_disk)
    call = cli("restore", archive, "-o", "out", "--scale", 2, "--report", "report.json")
    assert (call.status, call.err.count("\n"), "No space left" in call.err) == (1, 1, True)
    assert len(files_in("out")) == len(json.loads(Path("report.json").read_text())) == 3


def test_reading_and_writing_overlap_with_the_model_and_stay_near_it(cli, archive, monkeypatch):
    started = {"read_picture": [], "encode_picture": []}
    for name, calls in started.items():
        real = getattr(job, name)
        monkeypatch.setattr(
            job, name, lambda *a, real=real, calls=calls, **k: calls.append(1) or real(*a, **k)
        )
    restore, seen = Restorer.restore_batch, []

    def restore_slowly(*arguments):
        number, deadline = len(seen), time.monotonic() + 10
        due = min(40, number + 2), number
        while tuple(map(len, started.values())) != due and time.monotonic() < deadline:
            time.sleep(0.002)
        seen.append(tuple(map(len, started.values())) == due)
        assert all(seen)
        return restore(*arguments)

    monkeypatch.setattr(Restorer, "restore_batch", restore_slowly)
    assert (cli("restore", archive, "-o", "out").status, len(seen)) == (0, 40)


def test_a_second_command_waits_for_the_folder(tmp_path):
    order, waiting = [], threading.Event()

    def second():
        with Ledger(tmp_path).claimed(waiting.set):
            order.append("second")

    with Ledger(tmp_path).claimed(pytest.fail):
        (thread := threading.Thread(target=second)).start()
        assert waiting.wait(30)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_a_damaged_ledger_is_explained(cli, album):
    cli("restore", "album/collar.jpg", "-o", "out")
    Path("out/.bfrffusion/ledger.sqlite").write_text("no database at all")
    call = cli("restore", "album/collar.jpg", "-o", "out")
    assert (call.status, "rename it" in call.err, "--overwrite" in call.err) == (1, True, False)
    Path("out/.bfrffusion/ledger.sqlite").rename("out/.bfrffusion/damaged")
    before = files_in("out")
    call = cli("restore", album, "-o", "out")
    assert ("collar.jpg already exists" in call.err, len(files_in("out"))) == (True, 3)
    assert before.items() < files_in("out").items()


@pytest.mark.slow
def test_two_processes_share_the_files_and_one_report(cli, archive):
    said = launch("restore", archive, "-o", "out", "--scale", 2, "--report", "shared.json")
    assert (said.count("no face found"), said.count("40 without a face")) == (40, 1)
    call = cli("restore", archive, "-o", "out", "--scale", 2, "--report", "alone.json")
    assert "40 already done" in call.out
    assert Path("shared.json").read_text() == Path("alone.json").read_text()


def test_aligned_files_share_batches_and_fail_alone(cli, tmp_path, portrait, monkeypatch):
    sizes = []
    monkeypatch.setattr(Restorer, "batch_size", 3)
    monkeypatch.setattr(
        Compact, "forward", lambda _, faces, noise: sizes.append(len(faces)) or faces
    )
    for number in range(5):
        Image.fromarray(portrait[: 200 if number == 1 else 256] // (number + 1)).save(
            tmp_path / f"{number}.png"
        )
    call = cli("restore", tmp_path, "-o", tmp_path / "out", "--aligned")
    assert (sizes, call.err.count("square")) == ([2, 2], 1)
    for number in (0, 2, 3, 4):
        means = [np.mean(Image.open(f / f"{number}.png")) for f in (tmp_path, tmp_path / "out")]
        assert means[0] == pytest.approx(means[1], abs=1)


def test_results_in_an_earlier_output_folder_are_not_restored_again(cli, album):
    cli("restore", "album/face.png", "-o", "album/1961")
    assert cli("restore", album, "-o", "album/softer", "--strength", 0.5).status == 0
    assert files_in("album/softer").keys() == {"face.png", "collar.jpg", "1961/Großmutter [b].JPG"}
