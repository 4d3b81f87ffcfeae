"""Choosing the encoder and the settings that keep the most of a video in a container."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av
from av.codec.codec import PixFmtLoss, find_best_pix_fmt_of_list
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from bfrffusion.media.video_reading import Survey

_H264 = ["libx264", "libx264rgb"]
_MODERN = ["libx264", "libx265"], [*_H264, "libx265"]
ENCODERS = {
    "3g2": (["libx264"], _H264),
    "3gp": (["libx264"], _H264),
    "asf": (["wmv2"], []),
    "avi": (["libx264"], ["ffv1", *_H264]),
    "flv": (["libx264"], _H264),
    "matroska": (_MODERN[0], ["ffv1", *_MODERN[1]]),
    "mov": _MODERN,
    "mp4": _MODERN,
    "mpeg": (["mpeg2video"], []),
    "mpegts": _MODERN,
    "vob": (["mpeg2video"], []),
    # Not SVT-AV1: under root it gives its caller real-time priority, which stalls the machine.
    "webm": (["libvpx-vp9"], ["libvpx-vp9"]),
}
"""For each container that can be written, its lossy and its lossless encoders, the best first."""

# Editors and archives ask for these by name.
_STUDIO = {"prores": "prores_ks", "dnxhd": "dnxhd"}
_ARCHIVAL = {"ffv1", "huffyuv", "png", "qtrle", "utvideo", "v210"}
_PRORES = ["Proxy", "LT", "Standard", "HQ", "4444", "XQ"]
_DNXHR_BITS_A_PIXEL = {"dnxhr_lb": 0.7, "dnxhr_sq": 2.3, "dnxhr_hq": 3.5}
_LOSSY = {
    "libvpx-vp9": {"crf": "20", "cpu-used": "4", "row-mt": "1"},
    # Under a ceiling on the rate, the threads of these two would make each run differ.
    "libx264": {"crf": "16", "preset": "fast", "threads": "1", "forced-idr": "1"},
    "libx265": {"crf": "16", "preset": "fast", "x265-params": "const-vbv=1:frame-threads=1"},
    "mpeg2video": {"qmin": "2", "g": "15"},
    "wmv2": {"qmin": "2", "g": "250"},
}
_LOSSLESS = {
    "ffv1": {"level": "3", "g": "1"},  # with checksums, and each frame on its own
    "libvpx-vp9": {"lossless": "1", "cpu-used": "4", "row-mt": "1"},
    "libx264": {"qp": "0"},
    "libx264rgb": {"qp": "0"},
    "libx265": {"x265-params": "lossless=1"},
}
# With the encoder's grant for key frames, these add up to less than three times the input.
_RATE_SHARE, _BUFFER_SHARE = 2, 0.75
# More would mark the stream with a level that players refuse.
_MOST_RATE, _MOST_BUFFER = 240e6, 60e6
_COLOUR_LAYOUTS = r"(yuv4\d\dp|gbrp)(\d+le)?|bgr0|rgb24|rgb48be"


class ParameterNames(NamedTuple):
    """For an encoder that takes parameters of its own, all in one option."""

    option: str
    mastering_display: str
    light_level: str


PARAMETER_NAMES = {
    **dict.fromkeys(_H264, ParameterNames("x264-params", "mastering-display", "cll")),
    "libx265": ParameterNames("x265-params", "master-display", "max-cll"),
}


@dataclass(frozen=True)
class Coding:
    encoder: str
    layout: av.VideoFormat
    lossless: bool
    limited_range: bool
    """The result has no way to say that its range is full."""
    lost: list[str]


def choose(video: av.VideoStream, facts: Survey, writer: OutputContainer) -> Coding:
    """The source's own codec where it loses no more than another."""
    kind, own = writer.format.name, video.codec_context.codec
    lossy, lossless = ENCODERS[kind]
    fits = bool(lossless) and own.name in writer.supported_codecs
    if fits and own.name in _STUDIO:
        return _coding(_STUDIO[own.name], False, facts, kind)
    if fits and own.name in _ARCHIVAL:
        lossless = [own.name, *lossless]
    codings = [_coding(name, True, facts, kind) for name in lossless if facts.lossless]
    codings += [_coding(name, False, facts, kind) for name in lossy]
    return min(codings, key=lambda c: (len(c.lost), av.Codec(c.encoder, "w").id != own.id))


def _coding(encoder: str, lossless: bool, facts: Survey, kind: str) -> Coding:
    given = facts.first.format
    known = _COLOUR_LAYOUTS + (r"|gray(\d+le)?" if lossless else "")  # few players show plain grey
    layouts = [f for f in av.Codec(encoder, "w").video_formats or [] if re.fullmatch(known, f.name)]
    layout, loss = find_best_pix_fmt_of_list(layouts, given.name.replace("yuvj", "yuv"))
    assert layout
    limited = encoder in ("mpeg2video", "wmv2") or (kind == "avi" and encoder not in _H264)
    limited &= layout.name.startswith("yuv")
    full = facts.first.color_range == ColorRange.JPEG and not given.is_rgb
    exact = lossless and given.is_rgb == layout.is_rgb and not (limited and full)
    losses = {
        "lossless coding": facts.lossless and not exact,
        f"its {given.components[0].bits}-bit depth": loss & PixFmtLoss.DEPTH,
        "its colour resolution": loss & PixFmtLoss.RESOLUTION,
    }
    return Coding(encoder, layout, lossless, limited, [name for name in losses if losses[name]])


def settings(coding: Coding, video: av.VideoStream, facts: Survey, pixels: int) -> dict[str, str]:
    """The encoder's options for frames of that many pixels."""
    if coding.lossless:
        return dict(_LOSSLESS.get(coding.encoder, {}))
    given = facts.first.width * facts.first.height
    if coding.encoder == "prores_ks":
        profile = video.codec_context.profile
        return {"profile": str(_PRORES.index(profile))} if profile in _PRORES else {}
    if coding.encoder == "dnxhd":
        return {"profile": _dnxhr_profile(coding.layout, facts.bits / facts.frames / given)}
    bits = facts.bits * Fraction(pixels, given)
    rate = str(round(min(_RATE_SHARE * bits / facts.seconds, _MOST_RATE)))
    ceiling = {"maxrate": rate, "bufsize": str(round(min(_BUFFER_SHARE * bits, _MOST_BUFFER)))}
    # The others take a rate to aim for as a reason to ignore their quality setting.
    aims = coding.encoder in ("libvpx-vp9", "mpeg2video", "wmv2")
    return _LOSSY[coding.encoder] | ceiling | {"b": rate if aims else "0"}


def _dnxhr_profile(layout: av.VideoFormat, bits_a_pixel: float) -> str:
    if layout.components[0].bits > 8:
        return "dnxhr_hqx" if "422" in layout.name else "dnxhr_444"
    return min(_DNXHR_BITS_A_PIXEL, key=lambda name: abs(_DNXHR_BITS_A_PIXEL[name] - bits_a_pixel))
