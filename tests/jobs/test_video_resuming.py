"""A stopped video goes on where it was, and gives the file of an unbroken run."""

import io
import shutil
import sqlite3
from contextlib import closing
from fractions import Fraction
from itertools import count
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import Filter
from rich.console import Console

from bfrffusion.cli import console
from bfrffusion.errors import PictureError
from bfrffusion.media import video_checkpoint, video_encoder
from bfrffusion.media.picture import Picture
from bfrffusion.media.video import rewrite_video
from bfrffusion.media.video_checkpoint import open_checkpoint


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(video_encoder, "_SEGMENT", 8)
    monkeypatch.setattr(video_checkpoint, "_SAVE_SECONDS", -1)


def clip(path, frames, codec="libx264", sound="aac", uneven=True, layout="yuv420p"):
    with av.open(path, "w") as file:
        options = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        video = file.add_stream(codec, 25, options, width=frames[0].shape[1], height=len(frames[0]))
        video.codec_context.pix_fmt = layout
        tick = Fraction(1, 1000 if uneven else 25)
        video.time_base = video.codec_context.time_base = tick
        audio = file.add_stream(sound, 48000, layout="mono")
        # Frames that are far apart after close ones make a new encoder's first times run backwards.
        times = np.cumsum(np.resize([20] * 9 + [150] * 2 if uneven else [1], len(frames)))
        for rgb, time in zip(frames, times - times[0], strict=True):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts, frame.time_base = int(time), tick
            file.mux(video.encode(frame))
        tone = np.sin(np.arange(40000, dtype=np.float32) / 20)[None]
        samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
        samples.sample_rate, samples.pts = 48000, 0
        file.mux(video.encode() + audio.encode(samples) + audio.encode())
    return path


def pan(frames):
    noise = np.random.default_rng(0).standard_normal((64, 96 + frames, 3))
    wide = (128 + 200 * cv2.GaussianBlur(noise, (0, 0), 2)).clip(0, 255).astype(np.uint8)
    return [np.ascontiguousarray(wide[:, n : n + 96]) for n in range(frames)]


def packets_of(path):
    with av.open(path) as file:
        return [(p.stream.type, bytes(p), p.pts, p.dts, p.is_keyframe) for p in file.demux()]


def frames_of(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


class Killed(BaseException):
    """Nothing handles it, so nothing more is saved."""


def rewrite(source, stop=None, scale=1, grain=0):
    """Darkens each frame by its number, which it knows from the state. Gives those it changed."""
    changed = []

    def change(pictures):
        for number, picture in enumerate(pictures, checkpoint.state.get("frames", 0)):
            if number == stop:
                raise Killed
            changed.append(number)
            pixels = picture.resized((96 * scale, 64 * scale)).pixels
            noise = np.random.default_rng(number).integers(0, grain + 1, pixels.shape)
            darker = (pixels - noise - number).clip(0).astype(pixels.dtype)
            yield [Picture(darker)], {"frames": number + 1}

    with open_checkpoint(source.with_name("checkpoint"), "key") as checkpoint:
        target = source.with_stem("result")
        rewrite_video(source, target, source.suffix, change, checkpoint, lambda *_: None)
    source.with_name("checkpoint").unlink()
    return changed


@pytest.mark.parametrize(
    ("name", "given", "scale"),
    [
        ("a.mp4", {}, 1),
        ("a.mov", {"codec": "libx265", "layout": "yuv420p10le"}, 1),
        ("a.mkv", {"codec": "ffv1"}, 2),
        ("a.flv", {}, 2),
        ("a.webm", {"codec": "libvpx-vp9", "sound": "libopus"}, 1),
        ("a.mts", {"sound": "ac3", "uneven": False}, 1),
        ("a.avi", {"codec": "mpeg4", "sound": "pcm_s16le", "uneven": False}, 1),
        ("a.vob", {"codec": "mpeg2video", "sound": "ac3", "uneven": False}, 1),
        ("a.wmv", {"codec": "wmv2", "sound": "mp2", "uneven": False}, 1),
    ],
)
def test_a_video_that_is_killed_again_and_again_comes_out_the_same(tmp_path, name, given, scale):
    source = clip(tmp_path / name, pan(25), **given)
    assert rewrite(source, scale=scale) == list(range(25))
    unbroken = packets_of(result := source.with_stem("result"))
    for stop in 3, 8, 20:
        with pytest.raises(Killed):
            rewrite(source, stop, scale)
    assert rewrite(source, scale=scale) == list(range(20, 25))
    assert packets_of(result) == unbroken

    before, after = frames_of(source), frames_of(result)
    means = [[f.to_ndarray(format="rgb24").mean() for f in frames] for frames in (before, after)]
    darkening = np.arange(25) / (257 if "layout" in given else 1)
    assert np.subtract(*means) == pytest.approx(darkening, abs=1.5)
    if given.get("uneven", True):
        assert [f.time for f in after] == pytest.approx([f.time for f in before], abs=0.001)


def test_segments_share_one_allowance_of_bits(tmp_path):
    source = clip(tmp_path / "a.mp4", pan(80), uneven=False)
    rewrite(source, grain=40)
    given, made = (
        sum(len(data) for kind, data, *_ in packets_of(path) if kind == "video")
        for path in (source, source.with_stem("result"))
    )
    assert made < 3 * given + 10 * 800  # x264 writes its settings into each segment


def test_a_checkpoint_gives_back_a_change_in_any_part_of_a_frame(tmp_path):
    before, other = np.random.default_rng(0).integers(65536, size=(2, 300, 301, 3), dtype=np.uint16)
    patched = before.copy()
    patched[170:190, 250:] = other[170:190, 250:]
    afters = before, before.copy(), patched
    with open_checkpoint(tmp_path / "checkpoint", "key") as checkpoint:
        checkpoint.add_pictures([(before, after) for after in afters], {})
        assert np.array_equal([checkpoint.picture(number, before) for number in range(3)], afters)


def test_a_damaged_checkpoint_is_dropped(tmp_path):
    source = clip(tmp_path / "a.mp4", pan(6))
    (stored := tmp_path / "checkpoint").write_text("not a database")
    with pytest.raises(Killed):
        rewrite(source, 4)
    with closing(sqlite3.connect(stored)) as database, database:
        database.execute("UPDATE pictures SET change = x'0000000000000000'")
    with pytest.raises(PictureError, match="starts anew"):
        rewrite(source)
    assert rewrite(source) == list(range(6))


@pytest.fixture
def restore(cli, tmp_path, portrait, monkeypatch):
    """The command, on two heads that sway. It gives the number of faces that the model saw."""
    monkeypatch.chdir(tmp_path)
    pair = cv2.resize(np.hstack([portrait, portrait]), (256, 128))
    clip("clip.mp4", [np.roll(pair, shift, 1) for shift in range(3, -11, -1)])
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)

    def call(*options, stop=None):
        faces = count()

        def sharpen(batch):
            if next(faces) == stop:
                raise KeyboardInterrupt
            return 2 * batch - batch.roll(1, 2)

        model = Filter(sharpen, 64)
        monkeypatch.setattr("bfrffusion.pipeline.restorer.load_model", lambda _: model)
        done = cli("restore", "clip.mp4", "--only-center-face", *options)
        assert done.status == (0 if stop is None else 130), done.err
        return next(faces), done.out

    return call


def test_the_command_goes_on_where_it_was_stopped(restore):
    assert restore("-o", "whole", "--report", "whole.json")[0] == 14
    restore("-o", "parts", stop=11)
    (checkpoint,) = Path("parts/.bfrffusion").glob("*.checkpoint")
    assert (checkpoint.stat().st_mode & 0o077, Path("parts/clip.mp4").exists()) == (0, False)
    faces, said = restore("-o", "parts", "--report", "parts.json")
    assert faces <= 5
    assert f"went on after frame {14 - faces}" in said
    assert Path("parts/clip.mp4").read_bytes() == Path("whole/clip.mp4").read_bytes()
    assert Path("parts.json").read_text() == Path("whole.json").read_text().replace(
        "whole", "parts"
    )
    assert not checkpoint.exists()


def test_another_setting_or_input_starts_anew(restore):
    restore("-o", "out", stop=6)
    shutil.copytree("out", "copy")
    assert restore("-o", "out", "--strength", 0.5)[0] == 14
    with Path("clip.mp4").open("ab") as file:
        file.write(b"\0\0\0\x08free")
    assert restore("-o", "copy")[0] == 14


def test_speed_and_time_left_leave_out_what_was_done_earlier(monkeypatch, capsys):
    times = iter([0, 1, 20, 25, 40])
    monkeypatch.setattr(console, "monotonic", lambda: next(times))
    show = console.VideoProgress(bar := console.progress_bar())
    for done in 1000, 1002, 1022, 1082:
        show(Path("a.mp4"), done, 1562)
    text = "frame 1,082 of 1,562, 4 frames a second"
    assert capsys.readouterr().err == f"a.mp4: {text}, 0:02:00 left.\n"
    Console(file=(screen := io.StringIO()), width=120).print(bar)
    assert text in screen.getvalue()
