"""What rewrite_video keeps of a video, whatever is done to its frames."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from bfrffusion.errors import PictureError
from bfrffusion.media.picture import Picture
from bfrffusion.media.video import rewrite_video
from bfrffusion.media.video_checkpoint import open_checkpoint

RATE = 48000
FULL, LIMITED = 2, 1
DISPLAY = 13250, 34500, 7500, 3000, 34000, 16000, 15635, 16450, 10000000, 50
QUIET = "log-level=none"
X265_HDR = QUIET + ":max-cll=1000,400:master-display=G({},{})B({},{})R({},{})WP({},{})L({},{})"
HDR_BOXES = struct.pack(">I4s8H2II4s2H", 32, b"mdcv", *DISPLAY, 12, b"clli", 1000, 400)


def scene(count, width, height):
    """A pan over blotches and fine grain."""
    noise = np.random.default_rng(0).standard_normal((height, width + count, 3))
    wide = 128 + 500 * cv2.GaussianBlur(noise, (0, 0), 4) + 4 * noise[..., :1]
    wide = wide.clip(0, 255).astype(np.uint8)
    return [np.ascontiguousarray(wide[:, n : n + width]) for n in range(count)]


def clip(path, codec="libx264", layout="yuv420p", options=None, **given):
    """A click is heard 0.2 s into the sound, which starts `sound_at` seconds into the file."""
    count, size, sound = given.get("count", 3), given.get("size", (64, 48)), given.get("sound")
    with av.open(path, "w", given.get("kind")) as file:
        video = file.add_stream(codec, 25, options or {}, width=size[0], height=size[1])
        context = video.codec_context
        context.pix_fmt, context.color_range = layout, given.get("levels", 0)
        audio = sound and file.add_stream(sound, RATE, layout="stereo")
        for number, rgb in enumerate(scene(count, *size)):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame = frame.reformat(format=layout, dst_color_range=given.get("levels"))
            if given.get("beyond_rgb"):
                for plane in planes(frame):
                    plane[-8:, -8:] = 2 ** frame.format.components[0].bits - 3
            for tag, value in given.get("tags", {}).items():
                setattr(frame, tag, value)
                if not number:
                    setattr(context, tag, value)
            frame.pts, frame.time_base = number, Fraction(1, 25)
            file.mux(video.encode(frame))
        file.mux(video.encode())
        if audio:
            samples = np.zeros((2, max(count * RATE // 25, RATE // 2)), np.float32)
            samples[:, RATE // 5 : RATE // 5 + 24] = 0.9
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
            frame.sample_rate, frame.time_base = RATE, Fraction(1, RATE)
            frame.pts = round(given.get("sound_at", 0) * RATE)
            file.mux(audio.encode(frame) + audio.encode())
    return path


def rewritten(source, suffix=None, change=lambda picture: picture):
    target = source.with_name("result")
    suffix = source.suffix if suffix is None else suffix

    def batches(pictures):
        yield from (([change(picture)], {}) for picture in pictures)

    with open_checkpoint(stored := source.with_name("checkpoint"), "") as checkpoint:
        lost = rewrite_video(source, target, suffix, batches, checkpoint, lambda *_: None)
    stored.unlink()
    return target, lost


def decoded(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


def codec_of(path):
    with av.open(path) as file:
        context = file.streams.video[0].codec_context
        return context.codec.canonical_name, context.profile


def planes(frame):
    kind = "<u2" if frame.format.components[0].bits > 8 else "u1"
    return [np.frombuffer(p, kind).reshape(p.height, -1)[:, : p.width] for p in frame.planes]


def values(frame, layout):
    if layout.startswith(("rgb", "bgr")):
        return [frame.to_ndarray(format="rgb24")]
    return planes(frame.reformat(format=layout))


def darker_corner(picture):
    pixels = picture.pixels.copy()
    pixels[:8, :8] //= 2
    return Picture(pixels)


@pytest.mark.parametrize(
    ("name", "codec", "layout", "given", "suffix", "written"),
    [
        ("a.mkv", "ffv1", "yuv420p", {"levels": LIMITED, "beyond_rgb": True}, None, "ffv1"),
        ("a.mkv", "ffv1", "yuv420p", {"levels": FULL, "size": (63, 47)}, None, "ffv1"),
        ("a.mkv", "ffv1", "yuv422p10le", {"levels": LIMITED, "beyond_rgb": True}, None, "ffv1"),
        ("a.mkv", "ffv1", "yuv444p10le", {"levels": FULL, "tags": {"colorspace": 9}}, None, "ffv1"),
        ("a.mkv", "ffv1", "yuv411p", {}, None, "ffv1"),
        ("a.mkv", "ffv1", "gray", {"levels": FULL}, None, "ffv1"),
        ("a.mkv", "ffv1", "gbrp10le", {}, None, "ffv1"),
        ("a.mkv", "ffv1", "yuv422p", {"levels": FULL}, ".avi", "h264"),
        ("a.mkv", "ffv1", "yuv422p10le", {"tags": {"colorspace": 1}}, ".mp4", "ffv1"),
        ("a.mkv", "ffv1", "yuv444p12le", {}, ".mov", "hevc"),
        ("a.mkv", "ffv1", "bgr0", {}, ".mov", "h264"),
        ("a.avi", "huffyuv", "yuv422p", {}, None, "huffyuv"),
        ("a.avi", "huffyuv", "yuv422p", {}, ".mkv", "ffv1"),
        ("a.avi", "utvideo", "gbrp", {}, None, "utvideo"),
        ("a.avi", "rawvideo", "bgr24", {"size": (63, 47)}, None, "ffv1"),
        ("a.avi", "rawvideo", "yuv420p", {}, None, "ffv1"),
        ("a.mov", "v210", "yuv422p10le", {}, None, "v210"),
        ("a.mov", "qtrle", "rgb24", {}, None, "qtrle"),
        ("a.mp4", "libx264", "yuv420p", {"options": {"qp": "0"}}, None, "h264"),
        ("a.mkv", "libx264rgb", "rgb24", {"options": {"qp": "0"}}, None, "h264"),
        ("a.webm", "libvpx-vp9", "yuv444p", {"options": {"lossless": "1"}}, None, "vp9"),
        (
            "a.mp4",
            "libx265",
            "yuv420p",
            {"options": {"x265-params": f"{QUIET}:lossless=1"}},
            None,
            "hevc",
        ),
    ],
)
def test_lossless_video_changes_only_where_it_is_changed(
    tmp_path, name, codec, layout, given, suffix, written
):
    source = clip(tmp_path / name, codec, layout, **given)
    result, lost = rewritten(source, suffix, darker_corner)
    assert (lost, codec_of(result)[0]) == ([], written)
    for before, after in zip(decoded(source), decoded(result), strict=True):
        assert (after.color_range == FULL) == (before.color_range == FULL) or after.format.is_rgb
        layout = before.format.name
        kept = layout.replace("yuvj", "yuv") == after.format.name.replace("yuvj", "yuv")
        olds, news = (
            planes(f) if kept and "yuv" in layout else values(f, layout) for f in (before, after)
        )
        for old, new in zip(olds, news, strict=True):
            assert np.array_equal(old[12:], new[12:])
        corners = [f.to_ndarray(format="rgb24")[1:5, 1:4].mean() for f in (before, after)]
        assert corners[1] == pytest.approx(corners[0] / 2, abs=3)


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("levels", [LIMITED, FULL])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le"])
def test_lossy_video_keeps_its_mean_colour(tmp_path, layout, levels, scale):
    source = clip(
        tmp_path / "a.mp4", "libx264", layout, {"crf": "8"}, levels=levels, size=(192, 128)
    )
    result, _ = rewritten(source, change=lambda p: p.resized((192 * scale, 128 * scale)))
    before, after = decoded(source)[0], decoded(result)[0]
    assert (after.format.name, after.width) == (before.format.name, 192 * scale)
    level = 4 if "10" in layout else 1
    for old, new in zip(planes(before), planes(after), strict=True):
        assert new.mean() == pytest.approx(old.mean(), abs=0.1 * level)


@pytest.mark.parametrize("suffix", [".mpg", ".wmv"])
def test_full_range_is_converted_for_a_codec_that_cannot_mark_it(tmp_path, suffix):
    source = clip(tmp_path / "a.avi", "mjpeg", "yuvj420p", {"qmax": "2"}, levels=FULL)
    old, new = (planes(decoded(path)[0])[0] for path in (source, rewritten(source, suffix)[0]))
    assert new.std() == pytest.approx(old.std() * 219 / 255, rel=0.02)


@pytest.mark.parametrize(
    ("name", "codec", "layout", "options", "suffix", "written", "kept"),
    [
        ("a.mov", "prores_ks", "yuv422p10le", {"profile": "lt"}, None, ("prores", "LT"), None),
        ("a.mov", "prores_ks", "yuv422p10le", {}, ".mp4", ("h264", "High 4:2:2"), None),
        ("a.mov", "dnxhd", "yuv422p", {"profile": "dnxhr_sq"}, None, ("dnxhd", "DNXHR SQ"), None),
        (
            "a.mov",
            "dnxhd",
            "yuv444p10le",
            {"profile": "dnxhr_444"},
            None,
            ("dnxhd", "DNXHR 444"),
            None,
        ),
        ("a.mp4", "libx264", "yuv444p", {}, None, ("h264", "High 4:4:4 Predictive"), None),
        ("a.mpg", "mpeg2video", "yuv422p", {}, None, ("mpeg2video", "4:2:2"), None),
        ("a.avi", "mjpeg", "yuvj422p", {}, None, ("h264", "High 4:2:2"), None),
        ("a.mxf", "mpeg2video", "yuv422p", {}, ".mkv", ("h264", "High 4:2:2"), None),
        ("a.mkv", "libx264", "gray", {}, None, ("h264", "High"), "yuv420p"),
    ],
)
def test_depth_and_colour_resolution_are_kept(
    tmp_path, name, codec, layout, options, suffix, written, kept
):
    source = clip(tmp_path / name, codec, layout, options, size=(256, 128))
    result, lost = rewritten(source, suffix)
    before, after = decoded(source)[0], decoded(result)[0]
    assert (lost, codec_of(result), after.format.name) == ([], written, kept or layout)
    assert np.abs(planes(before)[0] / planes(after)[0].clip(1) - 1).mean() < 0.03


def test_ntsc_dv_keeps_its_colour_on_every_line(tmp_path):
    with av.open(tmp_path / "a.dv", "w") as file:
        video = file.add_stream("dvvideo", Fraction(30000, 1001), width=720, height=480)
        video.codec_context.pix_fmt = "yuv411p"
        for rgb in scene(2, 720, 480):
            file.mux(video.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
    result, lost = rewritten(tmp_path / "a.dv", ".mkv")
    assert (lost, [f.format.name for f in decoded(result)]) == (["interlacing"], ["yuv422p"] * 2)


@pytest.mark.parametrize(
    ("layout", "suffix", "lost"),
    [
        ("yuv444p10le", ".wmv", ["lossless coding", "its 10-bit depth", "its colour resolution"]),
        ("yuv422p", ".mpg", ["lossless coding"]),
        ("yuv444p16le", ".mov", ["its 16-bit depth"]),
    ],
)
def test_what_a_container_cannot_hold_is_named(tmp_path, layout, suffix, lost):
    assert rewritten(clip(tmp_path / "a.mkv", "ffv1", layout), suffix)[1] == lost


def with_boxes(path, boxes):
    """Adds to the sample description of a QuickTime or MP4 file whose header comes last."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    for name in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", None:
        at = data.index(name, at) if name else at + 16
        data[at - 4 : at] = (int.from_bytes(data[at - 4 : at]) + len(boxes)).to_bytes(4)
    data[at + 82 : at + 82] = boxes
    path.write_bytes(data)
    return path


def hdr_clip(folder, codec):
    tags = {"color_primaries": 9, "color_trc": 16, "colorspace": 9}
    if codec == "libx265":
        options = {"x265-params": X265_HDR.format(*DISPLAY)}
        return clip(folder / "a.mp4", codec, "yuv420p10le", options, tags=tags, size=(64, 64))
    name = "a.mov" if codec == "prores_ks" else "a.mp4"
    return with_boxes(clip(folder / name, codec, "yuv422p10le", tags=tags), HDR_BOXES)


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("libx265", suffix) for suffix in (".mp4", ".mkv", ".mts", ".flv")]
    + [("prores_ks", ".mov"), ("prores_ks", ".mkv"), ("prores_ks", ".mp4"), ("ffv1", ".mkv")],
)
def test_hdr_keeps_its_mastering_data(tmp_path, capfd, codec, suffix):
    result, lost = rewritten(hdr_clip(tmp_path, codec), suffix)
    frame = decoded(result)[0]
    assert (lost, frame.color_primaries, frame.color_trc, frame.colorspace) == ([], 9, 16, 9)
    fractions = struct.iter_unpack("2i", bytes(frame.side_data["MASTERING_DISPLAY_METADATA"])[:80])
    assert [top / bottom for top, bottom in fractions] == pytest.approx(
        [0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329, 0.005, 1000], abs=1e-4
    )
    assert struct.unpack("2I", frame.side_data["CONTENT_LIGHT_LEVEL"]) == (1000, 400)
    assert capfd.readouterr() == ("", "")


def test_hdr_that_cannot_be_kept_is_named(tmp_path):
    source = hdr_clip(tmp_path, "libx265")
    assert rewritten(source, ".mpg")[1] == ["its 10-bit depth", "its HDR mastering data"]


def dolby_vision(folder, profile):
    box = struct.pack(">I4s2BHB19x", 32, b"dvvC", 1, 0, profile << 9 | 0b1101, 0x10)
    return with_boxes(hdr_clip(folder, "libx265"), box)


def test_dolby_vision_is_named_and_no_longer_claimed(tmp_path):
    result, lost = rewritten(dolby_vision(tmp_path, 8))
    assert lost == ["Dolby Vision"]
    assert b"dvvC" not in result.read_bytes()
    with pytest.raises(PictureError, match=r"profile 5.*HDR10"):
        rewritten(dolby_vision(tmp_path, 5))


def clicks(path):
    """When each is heard, in seconds after the first frame."""
    start, heard = decoded(path)[0].time, []
    with av.open(path) as file:
        if file.format.name == "avi":  # which stores no times, so that FFmpeg's are a guess
            start = 0
        for frame in file.decode(audio=0):
            mono = av.AudioResampler("fltp", "mono").resample(frame)[0].to_ndarray()[0]
            for index in np.flatnonzero(mono > 0.4)[:1]:
                heard.append(frame.time + index / RATE - start)
    return heard


@pytest.mark.parametrize("sound_at", [0, 0.1])
@pytest.mark.parametrize(
    ("name", "codec", "sound", "suffix"),
    [("a.mpg", "mpeg2video", "mp2", s) for s in (".mpg", ".vob", ".mts", ".mkv", ".mp4", ".avi")]
    + [("a.mp4", "libx264", "aac", s) for s in (".mp4", ".mov", ".mkv", ".3gp", ".3g2", ".flv")]
    + [("a.mp4", "libx264", "aac", s) for s in (".avi", ".mts", ".wmv")]
    + [("a.mts", "libx264", "ac3", s) for s in (".mts", ".mpg", ".mp4")]
    + [("a.webm", "libvpx-vp9", "libopus", s) for s in (".webm", ".mp4")]
    + [("a.avi", "mpeg4", "pcm_s16le", s) for s in (".avi", ".mov")]
    + [("a.wmv", "wmv2", "mp2", ".wmv"), ("a.flv", "flv", "aac", ".flv")]
    + [("a.vob", "mpeg2video", "pcm_dvd", s) for s in (".vob", ".mkv")]
    + [("a.ogv", "libvpx", "libopus", ".mkv"), ("a.mov", "libx264", "pcm_s16le", ".avi")],
)
def test_sound_stays_in_step(tmp_path, name, codec, sound, suffix, sound_at):
    source = clip(tmp_path / name, codec, count=12, sound=sound, sound_at=sound_at)
    result, lost = rewritten(source, suffix)
    assert (lost, len(decoded(result)), len(clicks(source))) == ([], 12, 1)
    assert clicks(result) == pytest.approx(clicks(source), abs=0.002)


def test_reordered_frames_in_an_avi_keep_their_places(tmp_path):
    result, _ = rewritten(clip(tmp_path / "a.avi", count=12), ".mkv")
    assert [frame.time for frame in decoded(result)] == pytest.approx(np.arange(12) / 25)


@pytest.mark.parametrize("kind", ["vob", "mpegts"])
def test_joined_recordings_play_one_after_the_other_in_step(tmp_path, kind):
    source = clip(tmp_path / "a", "mpeg2video", count=30, sound="mp2", kind=kind)
    (click,) = clicks(source)
    source.write_bytes(source.read_bytes() * 2)
    result, _ = rewritten(source, ".mkv")
    times = [frame.time for frame in decoded(result)]
    assert (len(times), times[-1] - times[0]) == (60, pytest.approx(59 / 25, abs=0.1))
    assert clicks(result) == pytest.approx([click, times[30] - times[0] + click], abs=0.002)


def test_a_recording_that_stops_anywhere_is_restored(tmp_path):
    source = clip(tmp_path / "tv.ts", "mpeg2video", count=30, sound="mp2")
    source.write_bytes(source.read_bytes()[:-1000])
    assert len(decoded(rewritten(source)[0])) == len(decoded(source)) > 25


@pytest.mark.parametrize(
    ("name", "codec", "mark"),
    [
        ("a.mp4", "libx264", slice(4, 12)),
        ("a.mov", "libx264", slice(4, 12)),
        ("a.3gp", "libx264", slice(4, 11)),
        ("a.mkv", "libx264", slice(0, 32)),
        ("a.webm", "libvpx-vp9", slice(0, 28)),
        ("a.avi", "mpeg4", slice(8, 12)),
        ("a.wmv", "wmv2", slice(0, 16)),
        ("a.mpg", "mpeg2video", slice(0, 5)),
        ("a.vob", "mpeg2video", slice(0, 5)),
        ("a.ts", "mpeg2video", slice(0, 600, 188)),
        ("a.m2ts", "libx264", slice(4, 600, 192)),
    ],
)
def test_a_video_with_no_known_extension_keeps_its_container(tmp_path, name, codec, mark):
    source = clip(tmp_path / name, codec).rename(tmp_path / "MOVIE.bak")
    result, _ = rewritten(source)
    assert (result.read_bytes()[mark], len(decoded(result))) == (source.read_bytes()[mark], 3)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ogv", "libvpx"), ("a.mxf", "mpeg2video"), ("a.rm", "rv20")]
)
def test_a_container_that_is_only_read_says_what_to_do(tmp_path, name, codec):
    source = clip(tmp_path / name, codec)
    with pytest.raises(PictureError, match="read but not written; pass --format mkv"):
        rewritten(source)
    assert len(decoded(rewritten(source, ".mkv")[0])) == 3


@pytest.mark.parametrize("suffix", [".webm", ".mpg", ".mts"])
def test_sound_that_does_not_fit_is_named(tmp_path, suffix):
    with pytest.raises(PictureError, match=r"sound \(pcm_s16le\).*--format mkv"):
        rewritten(clip(tmp_path / "a.mov", sound="pcm_s16le"), suffix)


def test_an_unsupported_container_is_not_called_damaged(tmp_path):
    with pytest.raises(PictureError, match="unsupported container"):
        rewritten(clip(tmp_path / "a.ivf", "libvpx"), ".mkv")


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"crf": "32"}),
        ("a.mp4", "libx265", {"crf": "32", "x265-params": QUIET}),
        ("a.webm", "libvpx-vp9", {"crf": "45", "b": "0"}),
        ("a.mpg", "mpeg2video", {"qmin": "12"}),
        ("a.wmv", "wmv2", {"qmin": "12"}),
    ],
)
def test_compression_follows_the_input_and_keeps_new_detail(tmp_path, name, codec, options):
    source = clip(tmp_path / name, codec, options=options, count=75, size=(256, 160))
    sharp = scene(75, 256, 160)
    restored = iter(sharp)
    result, _ = rewritten(source, change=lambda _: Picture(next(restored)))
    assert result.stat().st_size < 3 * source.stat().st_size
    before, after = (
        np.mean(
            [cv2.PSNR(f.to_ndarray(format="rgb24"), s) for f, s in zip(frames, sharp, strict=True)]
        )
        for frames in (decoded(source), decoded(result))
    )
    assert after > before
