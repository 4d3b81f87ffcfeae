"""The photographs in a PDF. Only their pixels are replaced, so the pages stay as they are."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pikepdf
from pikepdf import Array, Dictionary, Name, Object, Pdf, PdfImage, Stream

from bfrffusion.errors import PictureError
from bfrffusion.media.decoding import from_array, from_pillow
from bfrffusion.media.encoding import encode
from bfrffusion.media.frames import Frame
from bfrffusion.media.jpeg2000 import jpeg2000_frames
from bfrffusion.media.metadata import Metadata
from bfrffusion.media.picture import Picture
from bfrffusion.media.pillow_reading import storage_of

_SMALLEST_SIDE = 16  # pixels; less is a rule or a gradient
_SMALLEST_INLINE = 4096  # bytes
_FORMATS = {"/DCTDecode": "JPEG", "/JPXDecode": "JP2"}  # any other filter is lossless, like PNG's
_COLOUR_SPACES = {f"/{kind}{model}" for kind in ("Device", "Cal") for model in ("Gray", "RGB")}
_COLOUR_SPACES |= {"/ICCBased", "/DeviceCMYK", "/Lab"}


@contextmanager
def pdf_frames(path: Path) -> Iterator[list[Frame]]:
    with _opened(path) as pdf:
        yield [
            Frame((int(image.Width), int(image.Height)), partial(_decode, image))
            for image in filter(_can_replace, _photographs(pdf))
        ]


def write_pdf(source: Path, target: Path, pictures: Iterable[Picture | None]) -> list[str]:
    """With a picture for each of `pdf_frames`, or None where it stays. Gives notices."""
    with _opened(source) as pdf:
        photographs, changed = _photographs(pdf), False
        for image, picture in zip(filter(_can_replace, photographs), pictures, strict=True):
            if picture:
                _replace(image, picture)
                changed = True
        if changed:
            with target.open("wb") as file:
                pdf.save(file, encryption=pdf.is_encrypted, compress_streams=False)
        left = sum(not _can_replace(image) for image in photographs)
        signed = int(pdf.Root.get("/AcroForm", Dictionary()).get("/SigFlags", 0)) & 1
    notices = {
        f"{left} of its pictures cannot be restored, for their spot colours or kind of"
        " transparency; export those pages as TIFF.": left,
        "the result's digital signature is no longer valid.": signed and changed,
    }
    return [notice for notice, applies in notices.items() if applies]


def _opened(path: Path) -> Pdf:
    with path.open("rb") as file:  # qpdf would mend a file that is cut short, less some pages
        file.seek(max(0, path.stat().st_size - 4096))
        if b"%%EOF" not in file.read():
            raise EOFError("the PDF has no end")
    try:
        return pikepdf.open(path)
    except pikepdf.PasswordError as error:
        raise PictureError("this PDF needs a password; save a copy without one first.") from error


def _photographs(pdf: Pdf) -> list[Object]:
    """Each once, in the order of the pages. 1-bit images are text, drawings or masks."""
    seen: set[tuple[int, int]] = set()

    def images_in(holder: Object) -> Iterator[Object]:
        objects = holder.get("/Resources", Dictionary()).get("/XObject", Dictionary())
        for _, each in sorted(objects.items(), key=lambda item: (len(item[0]), item[0])):
            if isinstance(each, Stream) and each.objgen not in seen:
                seen.add(each.objgen)
                yield from [each] if each.get("/Subtype") == Name.Image else images_in(each)

    for page in pdf.pages:
        page.externalize_inline_images(_SMALLEST_INLINE)
    return [
        image
        for page in pdf.pages
        for image in images_in(page.obj)
        if not image.get("/ImageMask")
        and image.get("/BitsPerComponent") != 1
        and min(int(image.Width), int(image.Height)) >= _SMALLEST_SIDE
    ]


def _can_replace(image: Object) -> bool:
    """Masks can stay as they are, unless they depend on the picture's own values."""
    keyed = isinstance(image.get("/Mask"), Array) or image.get("/SMaskInData")
    if keyed or "/Matte" in image.get("/SMask", Dictionary()):
        return False
    space = _base_space(image)
    return space is None or str(space[0] if isinstance(space, Array) else space) in _COLOUR_SPACES


def _base_space(image: Object) -> Object | None:
    space = image.get("/ColorSpace")
    return space[1] if isinstance(space, Array) and space[0] == Name.Indexed else space


def _components(space: Object | None) -> int:
    """Of a colour space that new pixels can have; 0 for CMYK and Lab, which become sRGB."""
    name = str(space[0] if isinstance(space, Array) else space)
    if space is not None and name == "/ICCBased":
        return int(space[1].N) % 4
    return 1 if name.endswith("Gray") else 3 if name.endswith("RGB") else 0


def _decode(stream: Object) -> Picture:
    assert isinstance(stream, Stream)
    image = PdfImage(stream)
    format = next((_FORMATS[name] for name in image.filters if name in _FORMATS), "PNG")
    if format == "JP2":
        image.extract_to(stream=(file := io.BytesIO()), apply_mask=False)
        picture = jpeg2000_frames(file.getvalue())[0].decode()
        storage = picture.metadata.storage
    else:
        with image.as_pil_image(apply_mask=False) as decoded:
            storage = storage_of(decoded)
            decoded.getexif().clear()  # a viewer heeds no orientation within a PDF
            picture = from_pillow(decoded)
        if image.bits_per_component == 16 and image.mode == "RGB" and "/Decode" not in stream:
            samples = np.frombuffer(image.read_bytes(), ">u2", picture.pixels.size)
            picture = from_array(samples.reshape(picture.pixels.shape).astype(np.uint16))
    rate = len(stream.read_raw_bytes()) / image.width / image.height
    storage = replace(storage, format=format, bytes_per_pixel=rate)
    return Picture(picture.pixels, metadata=Metadata(storage=storage))


def _replace(image: Object, picture: Picture) -> None:
    format, count = picture.metadata.storage.format, 3 if picture.pixels.ndim == 3 else 1
    assert format
    data, space, bits = encode([picture], format), _base_space(image), picture.bits
    if _components(space) != count:
        space = Name.DeviceRGB if count == 3 else Name.DeviceGray
    if format == "PNG":  # whose compressed rows a PDF takes as they are
        chunks = _chunks(data)
        bits, data = chunks[b"IHDR"][8], chunks[b"IDAT"]
        if palette := chunks.get(b"PLTE"):
            entries = palette if count == 3 else palette[::3]
            space, count = Array([Name.Indexed, space, len(palette) // 3 - 1, entries]), 1
        rows = Dictionary(
            Predictor=15, Colors=count, BitsPerComponent=bits, Columns=picture.size[0]
        )
        image.write(data, filter=Name.FlateDecode, decode_parms=rows)
    else:
        image.write(data, filter=Name.DCTDecode if format == "JPEG" else Name.JPXDecode)
    image.Width, image.Height = picture.size
    image.ColorSpace, image.BitsPerComponent = space, bits
    if "/Decode" in image:
        del image.Decode


def _chunks(png: bytes) -> dict[bytes, bytes]:
    """The bodies of each kind, joined."""
    bodies, place = dict[bytes, list[bytes]](), 8
    while place < len(png):
        end = place + 8 + int.from_bytes(png[place : place + 4])
        bodies.setdefault(png[place + 4 : place + 8], []).append(png[place + 8 : end])
        place = end + 4
    return {kind: b"".join(parts) for kind, parts in bodies.items()}
