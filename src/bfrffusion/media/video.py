"""Rewriting a video's frames, and copying the rest of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.sidedata.sidedata import Type as SideData
from av.stream import Disposition, Stream
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from bfrffusion.errors import PictureError
from bfrffusion.media.metadata import SOFTWARE
from bfrffusion.media.picture import Picture

LONGEST_SIDE = 8192
_MISSING_SECONDS, _USUAL_RATE = 0.5, Fraction(25)
# By content, but never a playlist, which could name any other file or address.
_READABLE = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf", "protocol_whitelist": "file"}
_H264 = "libx264", {"crf": "16", "preset": "fast"}
_FINEST = {"qmin": "2", "qmax": "2"}
_ENCODERS = {
    "avi": ("libx264", _H264[1] | {"bf": "0"}),  # AVI cannot put reordered frames back in order
    "asf": ("wmv2", _FINEST),
    "mpeg": ("mpeg2video", _FINEST),
    "webm": ("libvpx-vp9", {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"}),
}
# Without these, every round trip through RGB darkens the picture a little.
_CAREFULLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_BT601 = 6
_MATRICES = {1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M, 9: Colorspace.BT2020}
_COLOUR_TAGS = "color_primaries", "color_trc"


@contextmanager
def _opened(source: Path) -> Iterator[InputContainer]:
    """Faults within the block are explained too."""
    try:
        with av.open(str(source.absolute()), options=_READABLE, metadata_errors="replace") as given:
            yield given
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise PictureError(f"not a video, or cut short or damaged ({error.strerror}).") from error


def _count_packets(source: Path) -> int:
    """Reads through without decoding, so that a file that is cut short fails before the work."""
    with _opened(source) as given:
        _main_stream(given)
        count, end, cut = 0, 0.0, False
        for packet in (packet for packet in given.demux() if packet.size):
            count, cut = count + 1, packet.is_corrupt
            end = max(end, float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base))
        # Matroska's reader just stops, and leaves it to the header to tell that more was due.
        due = (given.duration or 0) / av.time_base if "matroska" in given.format.name else 0
        if cut or end < due - _MISSING_SECONDS:
            raise PictureError("the video is cut short.")
    return count


def rewrite_video(
    source: Path,
    target: Path,
    kind: str,
    change: Callable[[Picture], Picture],
    progress: Callable[[float], None],
) -> list[str]:
    """Pass each frame, upright, through `change`, into a container of this `kind`.

    Gives the tracks that could not be copied.
    """
    packets = _count_packets(source)
    with (
        _opened(source) as given,
        av.open(str(target.absolute()), "w", kind, options=_container_options(kind)) as made,
    ):
        video = _main_stream(given)
        encoder = _Encoder(video, made, kind)
        copies, lost = _copies(given, video, made)
        waiting: list[av.Packet] = []  # the header needs the first frame's size and rotation
        for done, packet in enumerate(given.demux()):
            if packet.stream is video:
                for frame in video.decode(packet):
                    encoder.write(frame, change)
                progress(done / max(done, packets, 1))
            elif packet.stream in copies and packet.size:
                packet.stream = copies[packet.stream]
                waiting.append(packet)
            if encoder.frames:
                made.mux(waiting)
                waiting.clear()
        if not encoder.frames:
            raise PictureError("the video has no frame that can be decoded.")
        encoder.encode(None)
    return lost


def _container_options(kind: str) -> dict[str, str]:
    # Phones keep the place and the camera in tags that these drop unless asked.
    return {"movflags": "use_metadata_tags"} if kind in ("mp4", "mov") else {}


def _main_stream(given: InputContainer) -> av.VideoStream:
    streams = [s for s in given.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise PictureError("the file holds no video.")
    if max(streams[0].width, streams[0].height) > LONGEST_SIDE:
        raise PictureError(f"larger than the limit of {LONGEST_SIDE} pixels a side for video.")
    return streams[0]


def _copies(
    given: InputContainer, video: Stream, made: OutputContainer
) -> tuple[dict[Stream, Stream], list[str]]:
    made.metadata.update(given.metadata | {"encoded_by": SOFTWARE})
    made.set_chapters(given.chapters())
    copies, lost = {}, []
    for stream in (stream for stream in given.streams if stream is not video):
        if stream.type == "data":  # timed sensor readings, for which FFmpeg has no writer
            lost.append("a data track")
            continue
        try:
            copies[stream] = made.add_stream_from_template(stream, opaque=True)
        except ValueError:
            if stream.type == "audio":
                raise PictureError(
                    "its sound does not fit that container; try --format mkv."
                ) from None
            lost.append(f"a {stream.type} track")
        else:
            copies[stream].metadata.update(stream.metadata)
            copies[stream].disposition = stream.disposition
    return copies, lost


class _Encoder:
    """Keeps each frame's time, and the first one's size, depth, colours and rotation."""

    def __init__(self, source: av.VideoStream, made: OutputContainer, kind: str) -> None:
        codec, options = _ENCODERS.get(kind, _H264)
        rate = source.guessed_rate or _USUAL_RATE
        assert source.time_base
        self._tick = 1 / rate if kind == "mpeg" else source.time_base  # MPEG-2 counts in frames
        self._ticks = source.time_base / self._tick
        stream = made.add_stream(codec, rate, options, time_base=self._tick)
        assert isinstance(stream, av.VideoStream)
        self.source, self.made, self.stream, self.frames = source, made, stream, 0
        self._next_time, self._last_time = 0, -(2**63)
        self._durations: dict[int, int] = {}
        self._to_rgb, self._to_yuv = VideoReformatter(), VideoReformatter()

    def write(self, frame: av.VideoFrame, change: Callable[[Picture], Picture]) -> None:
        deep = frame.format.components[0].bits > 8
        layout, turns = "rgb48le" if deep else "rgb24", round(frame.rotation / 90)
        stored = self._to_rgb.reformat(frame, format=layout, interpolation=_CAREFULLY).to_ndarray()
        upright = change(Picture(np.ascontiguousarray(np.rot90(stored, turns)))).pixels
        made = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(upright, -turns)), layout)
        if not self.frames:
            self._describe(frame, made.width, made.height, deep)
        context = self.stream.codec_context
        made = self._to_yuv.reformat(
            made,
            context.width,
            context.height,
            context.pix_fmt,
            dst_colorspace=self._matrix,
            dst_color_range=context.color_range,
            interpolation=_CAREFULLY,
        )
        made.pts, made.time_base = self._time_of(frame), self._tick
        self.frames += 1
        self.encode(made)

    def encode(self, frame: av.VideoFrame | None) -> None:
        """None ends the stream."""
        try:
            packets = self.stream.encode(frame)
        except av.FFmpegError as error:
            raise PictureError("its frames do not fit that container; try --format mkv.") from error
        for packet in packets:
            # Encoders take every frame to be as long as the average one.
            packet.duration = self._durations.pop(packet.pts or 0, 0) or packet.duration
            self.made.mux(packet)

    def _time_of(self, frame: av.VideoFrame) -> int:
        time = self._next_time if frame.pts is None else round(frame.pts * self._ticks)
        if time <= self._last_time:  # AVI and MPEG streams give some frames none, or a wrong one
            time = self._next_time
        self._durations[time] = round(frame.duration * self._ticks)
        self._last_time, self._next_time = time, time + max(1, self._durations[time])
        return time

    def _describe(self, frame: av.VideoFrame, width: int, height: int, deep: bool) -> None:
        context = self.stream.codec_context
        context.width, context.height = width, height
        chroma = "444" if width % 2 or height % 2 else "420"
        context.pix_fmt = f"yuv{chroma}p{'10le' if deep else ''}"
        for tag in _COLOUR_TAGS:
            setattr(context, tag, getattr(frame, tag))
        self._matrix = _MATRICES.get(frame.colorspace, Colorspace.ITU601)
        context.colorspace = _BT601 if frame.format.is_rgb else frame.colorspace
        context.color_range = ColorRange.MPEG if frame.format.is_rgb else frame.color_range
        if ratio := self.source.sample_aspect_ratio:
            context.sample_aspect_ratio = ratio
        if matrix := frame.side_data.get(SideData.DISPLAYMATRIX):
            self.stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
        self.stream.metadata.update(self.source.metadata)
