"""Rewriting a video's frames, and copying the rest of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.filter import Graph
from av.stream import Disposition, Stream

from bfrffusion.errors import PictureError
from bfrffusion.media.formats import VIDEO_FORMATS
from bfrffusion.media.metadata import SOFTWARE
from bfrffusion.media.picture import Picture
from bfrffusion.media.video_encoder import VideoEncoder

LONGEST_SIDE = 8192
_MISSING_SECONDS = 0.5
# By content, but never a playlist, which could name any other file or address.
_READABLE = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,dv,flv",
    "protocol_whitelist": "file",
}


@contextmanager
def _opened(source: Path) -> Iterator[InputContainer]:
    """Faults within the block are explained too."""
    try:
        with av.open(str(source.absolute()), options=_READABLE) as reader:
            yield reader
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise PictureError(f"not a video, or cut short or damaged ({error.strerror}).") from error


def _count_packets(source: Path) -> int:
    """Reads through without decoding, so that a file that is cut short fails before the work."""
    with _opened(source) as reader:
        _main_stream(reader)
        count, end, cut = 0, 0.0, False
        for packet in (packet for packet in reader.demux() if packet.size):
            count, cut = count + 1, packet.is_corrupt
            end = max(end, float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base))
        # Matroska's reader just stops, and leaves it to the header to tell that more was due.
        due = (reader.duration or 0) / av.time_base if "matroska" in reader.format.name else 0
        if cut or end < due - _MISSING_SECONDS:
            raise PictureError("the video is cut short.")
    return count


def rewrite_video(
    source: Path,
    target: Path,
    suffix: str,
    change: Callable[[Picture], Picture],
    progress: Callable[[float], None],
) -> list[str]:
    """Pass each frame, upright, through `change`, into the container that `suffix` names.

    Gives what the result goes without.
    """
    kind = VIDEO_FORMATS[suffix]
    if kind == "dv":
        raise PictureError("DV can be read but not written; pass --format mkv.")
    packets = _count_packets(source)
    with (
        _opened(source) as reader,
        av.open(str(target.absolute()), "w", kind, options=_options(suffix, reader)) as writer,
    ):
        video = _main_stream(reader)
        decoder, encoder = _Decoder(video), VideoEncoder(video, writer, kind)
        copies, lost = _copies(reader, video, writer)
        waiting: list[av.Packet[Any]] = []  # the header needs the first frame's size and rotation
        for done, packet in enumerate(reader.demux()):
            if packet.stream is video:
                for frame in decoder.frames(packet):
                    encoder.write(frame, change)
                progress(done / max(done, packets, 1))
            elif packet.stream in copies and packet.size:
                packet.stream = copies[packet.stream]
                waiting.append(packet)
            if encoder.frames:
                writer.mux(waiting)
                waiting.clear()
        for frame in decoder.rest():
            encoder.write(frame, change)
        if not encoder.frames:
            raise PictureError("the video has no frame that can be decoded.")
        writer.mux(waiting)
        encoder.encode(None)
        return lost + decoder.lost()


class _Decoder:
    """Gives whole frames, and goes on past a damaged one as a player does."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stream, self._damaged = stream, 0
        self._deinterlacer: Graph | None = None

    def frames(self, packet: av.Packet[Any]) -> Iterator[av.VideoFrame]:
        try:
            frames = self._stream.decode(packet)
        except av.InvalidDataError:
            self._damaged += 1
            return
        for frame in frames:
            if (
                frame.interlaced_frame and not self._deinterlacer
            ):  # a combed face cannot be restored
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
        }
        return [name for name, happened in losses.items() if happened]

    def _deinterlaced(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        assert self._deinterlacer
        self._deinterlacer.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield self._deinterlacer.vpull()


def _options(suffix: str, reader: InputContainer) -> dict[str, str]:
    if suffix in (".mts", ".m2ts"):  # or a camcorder's sound is not marked as sound
        return {"mpegts_m2ts_mode": "1"}
    # Phones keep the place and the camera in tags of their own, which displace the usual kind.
    phones = any(key.startswith("com.") for key in reader.metadata)
    return (
        {"movflags": "use_metadata_tags"}
        if phones and VIDEO_FORMATS[suffix] in ("mp4", "mov")
        else {}
    )


def _main_stream(reader: InputContainer) -> av.VideoStream:
    streams = [s for s in reader.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise PictureError("the file holds no video.")
    context = streams[0].codec_context
    if context is None:
        raise PictureError("its codec is not one that FFmpeg can decode.")
    if max(context.width, context.height) > LONGEST_SIDE:
        raise PictureError(f"larger than the limit of {LONGEST_SIDE} pixels a side for video.")
    return streams[0]


def _copies(
    reader: InputContainer, video: Stream, writer: OutputContainer
) -> tuple[dict[Stream, Stream], list[str]]:
    writer.metadata.update(reader.metadata | {"encoded_by": SOFTWARE})
    writer.set_chapters(reader.chapters())
    copies, lost = {}, []
    for stream in (stream for stream in reader.streams if stream is not video):
        if stream.type == "data":  # FFmpeg writes time codes and chapters anew, and no other kind
            if "timecode" not in stream.metadata and not reader.chapters():
                lost.append("a data track")
            continue
        try:
            copies[stream] = writer.add_stream_from_template(stream, opaque=True)
        except ValueError:
            lost.append(f"one {stream.type} track")
        else:
            copies[stream].metadata.update(stream.metadata)
            copies[stream].disposition = stream.disposition
    if reader.streams.audio and not writer.streams.audio:
        raise PictureError("its sound does not fit that container; try --format mkv.")
    return copies, lost
