"""PNM: the PBM, PGM and PPM files that SANE's scanners write."""

import io
import re

import numpy as np
from PIL import Image

from bfrffusion.media.decoding import from_pillow, stand_in
from bfrffusion.media.frames import Frame
from bfrffusion.media.metadata import Storage
from bfrffusion.media.picture import Picture, narrowed, widened

_NUMBER = rb"(?:\s|#[^\n]*\n)++(\d+)"
_HEADER = re.compile(rb"P([2356])" + _NUMBER * 3 + rb"\s")


def pnm_frames(data: bytes) -> list[Frame]:
    """Pillow would cut colour to 8 bits and drop the comments, so it reads only 1-bit files."""
    image = Image.open(io.BytesIO(data), formats=["PPM"])
    if not (header := _HEADER.match(data)):
        return [Frame(image.size, lambda: from_pillow(image), is_document=True)]

    def decode() -> Picture:
        kind, width, height, white = map(int, header.groups())
        count, dtype = width * height * len(image.getbands()), ">u2" if white > 255 else "u1"
        if kind > 3:
            values = np.frombuffer(data, dtype, count, header.end())
        else:
            values = np.fromstring(re.sub(rb"#.*", b"", data[header.end() :]), int, sep=" ")
        comment = b"\n".join(re.findall(rb"# ?([^\r\n]*)", header[0]))
        channels = widened(values.reshape(height, width, len(image.getbands())), white)
        further = kind > 3 and re.match(rb"\s*P\d", data[header.end() + values.nbytes :])
        picture = from_pillow(stand_in(comment=comment), channels)
        storage = Storage(bits=white.bit_length())
        return picture.noting({"its further pictures": further}, storage=storage)

    return [Frame(image.size, decode)]


def encode_pnm(picture: Picture) -> bytes:
    lines = (picture.metadata.comment or b"").splitlines()
    kind, bits = 6 if picture.pixels.ndim == 3 else 5, picture.bits
    comments = b"".join(b"# %s\n" % line for line in lines)
    header = b"P%d\n%s%d %d\n%d\n" % (kind, comments, *picture.size, 2**bits - 1)
    return header + narrowed(picture.pixels, bits).astype(">u2" if bits > 8 else "u1").tobytes()
