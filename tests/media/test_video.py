import json
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from helpers import Filter, largest_difference, psnr

from bfrffusion import Restorer
from bfrffusion.faces.fusion import fuse
from bfrffusion.faces.geometry import translation
from bfrffusion.faces.temporal_smoothing import smoothed
from bfrffusion.faces.tracking import Tracker
from bfrffusion.media.picture import Picture, to_floats
from bfrffusion.options import Options
from bfrffusion.pipeline.plan import Plan, PlannedFace
from bfrffusion.pipeline.video import restore_video

# Small, and with an effect that is plain to see.
SHARPENER = Restorer(Filter(lambda faces: 3 * faces - (faces.roll(2, 2) + faces.roll(-2, 3)), 128))
WITH_CRF = "libx264", "libvpx-vp9"


def write_video(path, frames, times=None, rotation=0, pixels="yuv420p", sound="aac", codec=None):
    with av.open(path, "w") as file:
        file.metadata["title"] = "Großmutter"
        codec = codec or "libx264"
        video = file.add_stream(codec, 25, {"crf": "8"} if codec in WITH_CRF else {})
        context = video.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = pixels
        context.colorspace = context.color_primaries = 1  # BT.709
        if times:
            video.time_base = context.time_base = Fraction(1, 1000)
        if rotation:
            video.set_display_rotation(rotation)
        audio = sound and file.add_stream(sound, 48000, layout="mono")
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            frame = frame.reformat(format=pixels, dst_colorspace="ITU709")
            frame.pts = times[number] if times else number
            file.mux(video.encode(frame))
        file.mux(video.encode())
        if audio:
            tone = np.sin(np.arange(9600, dtype=np.float32) / 20)[None]
            samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
            samples.sample_rate, samples.pts = 48000, 0
            file.mux(audio.encode(samples) + audio.encode())
    return path


def frames_of(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


def sound_of(path):
    with av.open(path) as file:
        return [(bytes(p), p.pts * p.time_base) for p in file.demux(audio=0) if p.size]


def rgb(frame):
    return frame.to_ndarray(format="rgb24")


def test_sound_timing_rotation_and_colours_are_kept(cli, tmp_path, portrait):
    wide = np.pad(portrait, ((0, 0), (0, 128), (0, 0)), "reflect")
    wide[:, 256:] = 200, 40, 60
    times = [0, 40, 130, 170]
    given = write_video(tmp_path / "clip.MP4", [np.rot90(wide, -1)] * 4, times, rotation=90)
    call = cli("restore", given, "-o", tmp_path / "out", "--report", tmp_path / "report.json")
    assert (call.status, call.err) == (0, "")
    before, after = frames_of(given), frames_of(made := tmp_path / "out/clip.MP4")
    assert [round(frame.time * 1000) for frame in after] == times
    assert (after[0].rotation, after[0].colorspace, after[0].color_primaries) == (90, 1, 1)
    assert sound_of(made) == sound_of(given)
    with av.open(made) as file, av.open(given) as original:
        assert file.metadata["title"] == "Großmutter"
        assert file.streams.video[0].duration * file.streams.video[0].time_base == pytest.approx(
            original.streams.video[0].duration * original.streams.video[0].time_base, abs=0.002
        )
    first, second = (np.rot90(rgb(frames[0])) for frames in (before, after))
    assert largest_difference(first[:, 300:], second[:, 300:]) <= 2
    assert 25 < psnr(first[80:160, 90:165], second[80:160, 90:165]) < 38
    (face,) = json.loads((tmp_path / "report.json").read_text())[0]["faces"]
    assert (face["frame"], face["landmarks"][2]) == (1, pytest.approx([127, 120], abs=8))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {"pixels": "yuv420p10le"}),
        ("a.webm", {"codec": "libvpx-vp9", "sound": "libopus"}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p", "sound": "pcm_s16le"}),
        ("a.mpg", {"codec": "mpeg2video", "sound": "mp2"}),
        ("a.mts", {"sound": "ac3"}),
        ("a.vob", {"codec": "mpeg2video", "sound": "ac3"}),
        ("a.wmv", {"codec": "wmv2", "sound": None}),
    ],
)
def test_other_containers_keep_every_frame(cli, tmp_path, portrait, name, options):
    given = write_video(tmp_path / name, [portrait[200:]] * 12, **options)
    doubled = "--scale", 2, "--upscaler", "bicubic"
    assert cli("restore", given, "-o", tmp_path / "out", *doubled).status == 0
    before, after = frames_of(given), frames_of(tmp_path / "out" / name)
    assert (len(after), after[0].format.components[0].bits) == (
        12,
        before[0].format.components[0].bits,
    )
    times = {number: frame.time for number, frame in enumerate(after) if frame.time is not None}
    assert np.ptp([time - number / 25 for number, time in times.items()]) < 0.002
    assert len(times) > 1
    assert psnr(cv2.resize(rgb(after[5]), (256, 56)), rgb(before[5])) > 35
    if options.get("sound", True):
        assert [data for data, _ in sound_of(tmp_path / "out" / name)] == [
            data for data, _ in sound_of(given)
        ]


def test_a_video_without_a_face_is_copied(cli, tmp_path, portrait):
    given = write_video(tmp_path / "clip.mp4", [portrait[200:]] * 3)
    assert cli("restore", tmp_path, "-o", tmp_path / "out").status == 0
    assert (tmp_path / "out/clip.mp4").read_bytes() == given.read_bytes()


def test_bad_videos_get_one_line_each(cli, tmp_path, portrait):
    noise = np.random.default_rng(0).integers(0, 255, (50, 64, 64, 3), np.uint8)
    for name in ("short.mp4", "short.mkv", "short.avi"):
        whole = write_video(tmp_path / name, list(noise), sound=None).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.mov").touch()
    write_video(tmp_path / ".other.mp4", [portrait[200:]])
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile .other.mp4\n")
    call = cli("restore", tmp_path, "-o", tmp_path / "out")
    assert (call.status, call.err.count("cut short"), call.err.count("\n")) == (1, 4, 5)
    assert "a playlist" in call.err
    assert not list((tmp_path / "out").glob("[!.]*"))


def test_an_unknown_codec_is_named_as_the_cause(cli, tmp_path, portrait):
    video = write_video(tmp_path / "old.avi", [portrait], sound=None)
    video.write_bytes(video.read_bytes().replace(b"H264", b"ZZ99").replace(b"\0\0\1", b"ZZZ"))
    call = cli("restore", video, "-o", tmp_path / "out")
    assert (call.status, call.err.count("\n")) == (1, 1)
    assert "its codec is not one that FFmpeg can decode" in call.err


def change_between_frames(frames):
    faces = np.array([np.asarray(frame)[80:165, 90:165] for frame in frames], float)
    return np.sqrt(np.mean(np.diff(faces, axis=0) ** 2))


@pytest.mark.parametrize(("noise", "grain"), [(1, 0.1), (8, 0.1), (3, 1.5)])
@pytest.mark.slow
def test_a_still_face_varies_no_more_than_its_input(restorer, portrait, noise, grain):
    specks = np.random.default_rng(0).standard_normal((9, *portrait.shape))
    clumps = [cv2.GaussianBlur(each, (0, 0), grain) for each in specks]
    frames = [
        (portrait + noise * c / c.std()).round().clip(0, 255).astype(np.uint8) for c in clumps
    ]
    results = list(restorer.restore_frames(frames))
    assert all(
        psnr(result.image, frame) < 45 for result, frame in zip(results, frames, strict=True)
    )
    assert change_between_frames(r.image for r in results) <= change_between_frames(frames)


def test_a_moving_face_is_followed_without_jitter_or_ghosts(portrait):
    shifts = [(2.5 * number, -1.0 * number) for number in range(14)]
    frames = [
        cv2.warpAffine(portrait, np.array([[1, 0, x], [0, 1, y]]), (300, 256)) for x, y in shifts
    ]
    results = list(SHARPENER.restore_frames(frames))
    places = np.array(
        [r.faces[0].landmarks - shift for r, shift in zip(results, shifts, strict=True)]
    )
    assert np.abs(np.diff(places, axis=0)).max() < 0.6
    alone = next(SHARPENER.restore_frames(frames[-1:])).image
    assert psnr(results[-1].image, alone) > psnr(frames[-1], alone) + 8


def test_a_blink_is_not_averaged_away(portrait):
    closed = portrait.copy()
    closed[94:108, 95:160] = portrait[112:126, 95:160].mean((0, 1))
    results = list(SHARPENER.restore_frames([portrait] * 4 + [closed] + [portrait] * 2))
    first, _, _, before, shut, after, _ = (r.after.pixels[98:104, 100:155] for r in results)
    assert shut.std((0, 1)).max() < 6
    assert min(psnr(before, first), psnr(after, first)) > psnr(shut, first) + 15


def test_nothing_carries_over_a_cut(portrait):
    other = portrait.copy()  # the face itself could be followed across this cut
    other[:, :60] = other[:, 200:] = other[200:] = 0
    other[60:200, 60:200] -= other[60:200, 60:200] // 50
    results = list(SHARPENER.restore_frames([portrait, portrait, other, np.zeros_like(other)]))
    assert np.array_equal(results[2].image, next(SHARPENER.restore_frames([other])).image)
    assert np.array_equal(results[1].image, list(SHARPENER.restore_frames([portrait] * 2))[1].image)
    assert not results[3].faces


def test_only_a_few_frames_are_read_ahead(portrait):
    frames = iter([portrait[200:]] * 100)
    next(SHARPENER.restore_frames(frames))
    assert len(list(frames)) >= 60


def test_a_batch_ends_once_it_has_a_face_for_each_core(portrait, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    for frame, sizes in (portrait, [3, 2]), (np.hstack([portrait] * 2), [2, 2, 1]):
        batches = restore_video(SHARPENER, [Picture(frame)] * 5, Options())
        assert [len(results) for results, _ in batches] == sizes


@pytest.mark.parametrize("aligned", [False, True])
def test_exact_and_aligned_frames_are_restored_each_on_its_own(portrait, aligned):
    restorer = Restorer(SHARPENER.model, exact=not aligned)
    frames = [portrait, portrait - portrait // 50]
    *_, (results, _) = restore_video(restorer, map(Picture, frames), Options(aligned=aligned))
    last = results[-1]
    plan = Plan([PlannedFace(face.box, face.landmarks) for face in last.faces])
    assert np.array_equal(
        last.image, restorer.restore(frames[1], 1, aligned=aligned, plan=plan).image
    )


def test_frames_may_come_in_one_array(portrait):
    def frames(array):
        for level in range(6):
            array[:] = level
            yield array

    results = SHARPENER.restore_frames(frames(portrait[200:].copy()))
    assert [result.after.pixels.max() for result in results] == list(range(6))


def bent(picture, step):
    """The middle slides sideways and the rest stays, which no alignment can undo."""
    x, y = np.meshgrid(*[np.arange(len(picture), dtype=np.float32)] * 2)
    x -= step * np.exp(-((y - 130) ** 2) / 40**2)
    return cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def test_neighbouring_frames_remove_noise_from_a_face_that_bends(astronaut):
    clean = [bent(np.ascontiguousarray(astronaut[:256, 96:352]), 1.5 * n) for n in range(7)]
    noise = np.random.default_rng(0).normal(0, 8, np.shape(clean))
    noisy = list((clean + noise).clip(0, 255).astype(np.uint8))
    results = list(Restorer(Filter(lambda faces: faces, 256)).restore_frames(noisy))
    face = np.s_[90:160, 95:160]
    made, given, true = results[4].after.pixels[face], noisy[4][face], clean[4][face]
    assert psnr(made, true) > psnr(given, true) + 3


def test_texture_moves_with_the_face(astronaut):
    head = np.ascontiguousarray(astronaut[:256, 96:352])
    specks = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((256, 256), "f"), (0, 0), 1)
    frames = [bent(head, 2 * number) for number in range(2)]
    # A model that adds texture to the first frame alone.
    first = fuse(to_floats(frames[0]), None, [])
    second = fuse(to_floats(frames[1]), first.past, [])
    _, detail = smoothed(first, first.crop + specks[..., None] / 20, None)
    carried = (smoothed(second, second.crop, detail)[0] - second.crop)[115:145, 100:155, 0]
    moved, still = (
        np.corrcoef(carried.ravel(), each[115:145, 100:155].ravel())[0, 1]
        for each in (bent(specks, 2), specks)
    )
    assert moved > 0.7 > still


def test_strong_new_detail_is_limited_and_shading_is_not(portrait):
    face = fuse(to_floats(portrait), None, [])
    stripes = np.resize(np.float32([1, -1]), 256)[:, None]

    def share_shown(change):
        return np.abs(smoothed(face, face.crop + change, None)[0] - face.crop).mean() / change.max()

    assert share_shown(0.003 * stripes) > 0.7
    assert share_shown(0.3 * stripes) < 0.15
    assert share_shown(0.3 * abs(stripes)) == pytest.approx(1, abs=0.01)


def presences(detector, frames):
    tracker = Tracker(detector)
    return [[track.presence for track in tracker.advance(frame)] for frame in frames]


def test_a_face_fades_in_when_it_enters_and_returns_at_once_after_a_flash(restorer, portrait):
    shown = np.pad(portrait, ((0, 0), (0, 700), (0, 0)))
    hidden = shown.copy()
    hidden[50:190, 60:195] = 128
    entering = presences(restorer.detector, [hidden] + [shown] * 9)
    assert entering[5:] == [[], [0.25], [0.5], [0.75], [1]]
    assert presences(restorer.detector, [shown, hidden, hidden, shown])[-1] == [1]


def test_the_detector_corrects_a_track_that_has_drifted(restorer, portrait):
    tracker = Tracker(restorer.detector)
    (track,) = tracker.advance(portrait)
    true = track.face.landmarks
    track.face = track.face.moved(translation(8, 0))
    gaps = [np.abs(tracker.advance(portrait)[0].face.landmarks - true).max() for _ in range(24)]
    assert gaps[-1] < 1
    assert np.abs(np.diff(gaps)).max() <= 2.1


def test_the_centre_face_stays_one_person(portrait):
    pair = np.hstack([portrait, portrait])
    frames = [np.roll(pair, shift, 1) for shift in (4, 0, -4, 0, 4)]
    results = SHARPENER.restore_frames(frames, only_center_face=True)
    assert [[face.centre[0] < 256 for face in r.faces] for r in results] == [[True]] * 5


def test_interlacing_odd_sides_and_a_damaged_frame_are_borne(cli, tmp_path, portrait):
    combed = np.zeros((64, 64, 3), np.uint8)
    with av.open(tmp_path / "tape.mkv", "w") as file:
        video = file.add_stream("libx264", 25, {"flags": "+ildct+ilme"}, width=64, height=64)
        for number in range(6):
            combed[::2], combed[1::2] = 40 * number, 40 * number + 20
            file.mux(video.encode(av.VideoFrame.from_ndarray(combed, "rgb24")))
        file.mux(video.encode())
    odd = write_video(
        tmp_path / "odd.avi", [portrait[200:255, :255]] * 6, None, 0, "yuvj444p", None, "mjpeg"
    )
    before, start, after = odd.read_bytes().rpartition(b"\xff\xd8")
    odd.write_bytes(before + bytes(len(start) + 600) + after[600:])
    call = cli("restore", tmp_path, "-o", tmp_path / "out", "--format", "mp4")
    assert (call.status, "interlacing" in call.out, "damaged frames (1)" in call.out) == (
        0,
        True,
        True,
    )
    tape, even = (frames_of(tmp_path / f"out/{name}.mp4") for name in ("tape", "odd"))
    assert [frame.time for frame in tape] == pytest.approx(np.arange(6) / 25)
    assert rgb(tape[3])[8:-8].std() < 3
    assert (len(even), even[0].width, "444" in even[0].format.name) == (5, 255, True)


def test_a_title_that_is_not_utf_8_keeps_its_bytes(cli, tmp_path, portrait):
    given = write_video(tmp_path / "a.mkv", [portrait[200:]] * 2, sound=None)
    title = "Großmütter!".encode("latin-1")
    given.write_bytes(given.read_bytes().replace("Großmutter".encode(), title))
    assert cli("restore", given, "-o", tmp_path / "out", "--scale", 2).status == 0
    assert title in (tmp_path / "out/a.mkv").read_bytes()


def test_subtitles_are_copied(cli, tmp_path, portrait):
    plain = write_video(tmp_path / ".plain.mkv", [portrait[200:]] * 5, sound=None)
    (text := tmp_path / "a.srt").write_text("1\n00:00:00,040 --> 00:00:00,160\nNana\n\n")
    with av.open(plain) as video, av.open(text) as words, av.open(tmp_path / "a.mkv", "w") as both:
        streams = [both.add_stream_from_template(file.streams[0], True) for file in (video, words)]
        for file, stream in zip((video, words), streams, strict=True):
            for packet in (packet for packet in file.demux() if packet.size):
                packet.stream = stream
                both.mux(packet)
    assert cli("restore", tmp_path, "-o", tmp_path / "out", "--scale", 2).status == 0
    with av.open(tmp_path / "out/a.mkv") as result:
        assert [(bytes(p), p.pts) for p in result.demux(subtitles=0) if p.size] == [(b"Nana", 40)]
