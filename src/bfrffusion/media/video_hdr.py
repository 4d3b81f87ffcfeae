"""Carrying an HDR video's mastering display and content light level into its result."""

import struct

import av

from bfrffusion.media.video_codecs import PARAMETER_NAMES

_LOST = ["its HDR mastering data"]


def keep_hdr(
    first: av.VideoFrame, source: av.VideoStream, made: av.VideoStream
) -> tuple[list[str], list[str]]:
    """Gives the encoder's own parameters for it, and what is lost. Call it before all settings."""
    display = first.side_data.get("MASTERING_DISPLAY_METADATA")
    light = first.side_data.get("CONTENT_LIGHT_LEVEL")
    if not display and not light:
        return [], []
    given, context = source.codec_context, made.codec_context
    if names := PARAMETER_NAMES.get(context.name):
        parameters = [f"{names.mastering_display}={_display(bytes(display))}"] if display else []
        if light:
            parameters.append(
                "{}={},{}".format(names.light_level, *struct.unpack_from("2I", light))
            )
        return parameters, []
    # Other codecs leave it to the container, where PyAV can put it only as part of a copy of all
    # the stream's parameters. That must not claim Dolby Vision, which the frames no longer have.
    held = given.coded_side_data.keys()
    if given.codec.id != context.codec.id or "dovi_conf" in held:
        return [], _LOST
    av.BitStreamFilterContext("null", source, made)
    context.extradata, context.codec_tag = None, "\0" * 4
    in_header = held & {"mastering_display_metadata", "content_light_level"}
    holds = made.container.format.name in ("matroska", "mov", "mp4", "webm")
    return [], [] if in_header and holds else _LOST


def _display(data: bytes) -> str:
    """From an AVMasteringDisplayMetadata, which starts with ten fractions."""
    values = [top / (bottom or 1) for top, bottom in struct.iter_unpack("2i", data[:80])]
    units = [50000] * 8 + [10000] * 2  # those of SMPTE ST 2086
    values = [round(value * unit) for value, unit in zip(values, units, strict=True)]
    return "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values)
