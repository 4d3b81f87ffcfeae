"""Opening a video, learning what it holds, and decoding its frames."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.filter import Graph
from av.stream import Disposition, Stream

from bfrffusion.errors import PictureError

LONGEST_SIDE = 8192
_USUAL_RATE = Fraction(25)
_SLACK_SECONDS = 0.5
_JUMP_SECONDS = 10
_AGAIN = "Copy it again from the original."
_CONVERT = "Convert it to MKV or MP4 with a program that plays it."
# By content, but never a playlist, which could name any other file or address.
_READABLE = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,dv,flv,ogg,mxf,rm,wtv,nut,yuv4mpegpipe",
    "protocol_whitelist": "file",
}
# These have no end mark, and recorders and DVDs stop, split and join them anywhere.
_ENDLESS = "mpeg", "mpegts"
# The side data, of a stream or a frame, that cannot be handed to an encoder.
_EXTRAS = {
    "Dolby Vision": {"dovi_conf", "DOVI_RPU_BUFFER"},
    "HDR10+": {"DYNAMIC_HDR_PLUS"},
    "HDR Vivid": {"DYNAMIC_HDR_VIVID"},
    "closed captions": {"A53_CC"},
    "its 360° projection": {"spherical"},
}


@contextmanager
def opened(source: Path) -> Iterator[InputContainer]:
    """Faults within the block are explained too."""
    try:
        try:
            reader = av.open(str(source.absolute()), options=_READABLE)
        except av.ArgumentError as error:
            raise PictureError(f"a playlist, or an unsupported container. {_CONVERT}") from error
        with reader:
            yield reader
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        fault = f"not a video, or cut short or damaged ({error.strerror}). {_AGAIN}"
        raise PictureError(fault) from error


def main_stream(reader: InputContainer) -> av.VideoStream:
    streams = [s for s in reader.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise PictureError("the file holds no video, so there is nothing to restore.")
    context = streams[0].codec_context
    if context is None:
        raise PictureError(f"its codec is not one that FFmpeg can decode. {_CONVERT}")
    if max(context.width, context.height) > LONGEST_SIDE:
        raise PictureError(
            f"larger than the limit of {LONGEST_SIDE} pixels a side for video. Scale it down first."
        )
    if context.coded_side_data.get("dovi_conf", b"")[2:3] == b"\5":
        raise PictureError(
            "it is Dolby Vision of profile 5, whose colours would come out wrong."
            " Export it as HDR10 or HLG first."
        )
    return streams[0]


def packets(reader: InputContainer) -> Iterator[av.Packet[Any]]:
    """On one timeline, even where the clock starts anew with each recording in the file."""
    shifts, end = [0.0], -math.inf
    latest: dict[Stream | None, float] = {}
    for packet in reader.demux():
        if reader.format.name in _ENDLESS and packet.dts is not None:
            tick, shift = float(packet.time_base), shifts[-1]
            if packet.stream in (*reader.streams.video, *reader.streams.audio):
                time, last = packet.dts * tick, latest.get(packet.stream)
                low = end - _JUMP_SECONDS if last is None else last - _SLACK_SECONDS
                high = end + _JUMP_SECONDS if latest else math.inf
                # Tracks cross a joint one by one, and must all move alike to stay in step.
                shift = next((s for s in shifts[-2:] if low < time + s < high), end - time)
                if shift not in shifts[-2:]:
                    shifts.append(shift)
                latest[packet.stream] = time + shift
                end = max(end, _span(packet)[1] + shift)
            packet.dts += round(shift / tick)
            if packet.pts is not None:
                packet.pts += round(shift / tick)
        yield packet


def _span(packet: av.Packet[Any]) -> tuple[float, float]:
    start, tick = (packet.dts or 0) if packet.pts is None else packet.pts, float(packet.time_base)
    return start * tick, (start + (packet.duration or 0)) * tick


@dataclass(frozen=True)
class Survey:
    """What must be known of a video's picture before any of it is written."""

    first: av.VideoFrame
    frames: int
    rate: Fraction
    seconds: float
    bits: int
    lossless: bool


def survey(source: Path) -> Survey:
    """Decodes one frame and reads through the rest, so that a bad file fails before the work."""
    with opened(source) as reader:
        video = main_stream(reader)
        video.codec_context.options = {"export_side_data": "venc_params"}
        first, opening, cut = None, b"", False
        frames, size, start, end, file_end = 0, 0, math.inf, -math.inf, 0.0
        for packet in packets(reader):
            if packet.stream is video and not first:
                opening = opening or bytes(packet)
                with suppress(av.InvalidDataError):
                    first = next(iter(video.decode(packet)), None)
            if not packet.size:
                continue
            since, until = _span(packet)
            cut, file_end = packet.is_corrupt, max(file_end, until)
            if packet.stream is video:
                frames, size = frames + 1, size + packet.size
                if packet.pts is not None or packet.dts is not None:
                    start, end = min(start, since), max(end, until)
        # Matroska's reader just stops, and leaves it to the header to tell that more was due.
        due = (reader.duration or 0) / av.time_base if "matroska" in reader.format.name else 0
        if (cut and reader.format.name not in _ENDLESS) or file_end < due - _SLACK_SECONDS:
            raise PictureError(f"the video is cut short. {_AGAIN}")
        if not first:
            raise PictureError(f"no frame can be decoded: it is damaged or encrypted. {_AGAIN}")
        guess = video.guessed_rate or _USUAL_RATE
        rate = Fraction(guess.numerator, guess.denominator)
        seconds = max(end - start, float(1 / rate))
        return Survey(first, frames, rate, seconds, 8 * size, _is_lossless(video, first, opening))


def _is_lossless(video: av.VideoStream, first: av.VideoFrame, opening: bytes) -> bool:
    context = video.codec_context
    codec = context.codec
    if codec.name in ("h264", "vp9"):
        coding = first.side_data.get("VIDEO_ENC_PARAMS")
        return coding is not None and coding.qp == 0
    if codec.name == "hevc":  # only the settings that x265 records tell
        return b" lossless " in (context.extradata or b"") + opening
    # JPEG 2000 and its like can be either, and archives use them for being lossless.
    return context.profile == "Lossless" or (
        codec.lossless and (codec.intra_only or not codec.lossy)
    )


class Decoder:
    """Gives whole frames, and goes on past a damaged one as a player does."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stream, self._damaged = stream, 0
        self._deinterlacer: Graph | None = None
        self._extras = set[str](stream.codec_context.coded_side_data)

    def frames(self, packet: av.Packet[Any]) -> Iterator[av.VideoFrame]:
        try:
            frames = self._stream.decode(packet)
        except av.InvalidDataError:
            self._damaged += 1
            return
        for frame in frames:
            self._extras.update(kind.name for kind in frame.side_data)
            # A combed face cannot be restored.
            if frame.interlaced_frame and not self._deinterlacer:
                self._deinterlacer = graph = Graph()
                source = graph.add_buffer(template=self._stream)
                whole = graph.add("bwdif", "mode=send_frame:deint=interlaced")
                graph.link_nodes(source, whole, graph.add("buffersink")).configure()
            yield from self._deinterlaced(frame) if self._deinterlacer else [frame]

    def rest(self) -> Iterator[av.VideoFrame]:
        return self._deinterlaced(None) if self._deinterlacer else iter([])

    def lost(self) -> list[str]:
        layout = self._stream.codec_context.format
        clear = layout and any(component.is_alpha for component in layout.components)
        losses = {
            "interlacing": self._deinterlacer,
            "transparency": clear or self._stream.metadata.get("alpha_mode") == "1",
            f"its damaged frames ({self._damaged:,})": self._damaged,
        } | {name: self._extras & kinds for name, kinds in _EXTRAS.items()}
        return [name for name, happened in losses.items() if happened]

    def _deinterlaced(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        assert self._deinterlacer
        self._deinterlacer.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield self._deinterlacer.vpull()
