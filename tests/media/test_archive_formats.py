"""What scanners and phones really write comes back as the same picture."""

import io
import struct
import sys

import imagecodecs
import numpy as np
import pikepdf
import pytest
import tifffile
from helpers import psnr
from PIL import Image
from PIL.ExifTags import Base

from bfrffusion.errors import PictureError
from bfrffusion.media.metadata import Metadata
from bfrffusion.media.picture import Picture, to_floats
from bfrffusion.media.reading import read_frames, read_picture
from bfrffusion.media.writing import encode_picture, write_picture


def rewritten(source, format=None):
    """As a changed picture is written. Gives the new file, and what it lost."""
    picture, target = read_picture(source), source.with_stem("result")
    return target, encode_picture(picture.resized(picture.size), target, format or picture.format)


def deep(portrait, bits):
    return (portrait * ((2**bits - 1) / 255)).round().astype(np.uint16)


@pytest.mark.parametrize("suffix", [".jxl", ".jp2", ".j2k", ".pnm"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3)])
def test_new_formats_keep_every_value(tmp_path, suffix, dtype, shape):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    write_picture(Picture(pixels), path := tmp_path / f"a{suffix}")
    assert np.array_equal(read_picture(path).pixels, pixels)
    if dtype == np.uint8 and suffix != ".jxl":  # which another decoder can confirm
        assert np.array_equal(Image.open(path), pixels)


@pytest.mark.parametrize("suffix", [".jxl", ".jp2", ".avif"])
def test_deep_formats_keep_their_metadata(tmp_path, portrait, suffix):
    metadata = Metadata(dpi=(600, 600), exif={Base.Artist: "Oma"}, xmp=b"<a>1</a>")
    write_picture(Picture(deep(portrait, 16), None, metadata), path := tmp_path / f"a{suffix}")
    found = read_picture(path).metadata
    assert (found.exif[Base.Artist], found.xmp) == ("Oma", b"<a>1</a>")
    assert found.dpi == pytest.approx((600, 600))


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_tiff_layouts_give_the_same_picture(tmp_path, portrait, compression):
    rgb = deep(portrait, 16)
    grey, alpha = rgb[..., 1], np.full_like(rgb[..., 0], 32768)
    layouts = [
        (np.moveaxis(rgb, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, rgb),
        (np.dstack([grey, alpha]), {"extrasamples": ["unassalpha"]}, grey),
        (np.dstack([rgb // 2, alpha]), {"photometric": "rgb", "extrasamples": ["assocalpha"]}, rgb),
    ]
    for stored, options, wanted in layouts:
        tifffile.imwrite(path := tmp_path / "a.tif", stored, compression=compression, **options)
        result = read_picture(rewritten(path)[0])
        assert abs(result.pixels.astype(int) - wanted).max() <= 2
        assert np.array_equal(result.alpha, alpha) == ("extrasamples" in options)


@pytest.mark.parametrize("name", ["a.tif", "a.pgm", "a.jp2"])
def test_12_bits_keep_their_brightness(tmp_path, name):
    values, path = np.full((16, 16), 1065, np.uint16), tmp_path / name
    if name == "a.tif":
        tifffile.imwrite(path, values, bitspersample=12)
    elif name == "a.pgm":
        path.write_bytes(b"P5 16 16 4095\n" + values.astype(">u2").tobytes())
    else:
        path.write_bytes(imagecodecs.jpeg2k_encode(values, bitspersample=12))
    assert to_floats(read_picture(rewritten(path)[0]).pixels).mean() == pytest.approx(0.26, 1e-3)


def test_avif_keeps_its_depth_gamut_and_curve(tmp_path, portrait):
    pixels = deep(portrait, 10)
    data = imagecodecs.avif_encode(pixels, 90, bitspersample=10, primaries=9, transfer=16)
    (path := tmp_path / "a.avif").write_bytes(data)
    result, lost = rewritten(path)
    assert (lost, b"nclx\0\x09\0\x10" in result.read_bytes()) == ([], True)
    assert psnr(imagecodecs.avif_decode(result.read_bytes()) / 4, pixels / 4) > 42
    assert rewritten(path, "JPEG")[1] == ["its colour space", "10-bit depth"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"quality": 30}),
        ("a.webp", {"quality": 60}),
        ("a.avif", {"quality": 40}),
        ("a.tif", {"compression": "jpeg", "quality": 50}),
        ("a.tif", {"compression": "tiff_lzw"}),
        ("a.jp2", {"quality_layers": [30]}),
    ],
    ids=str,
)
def test_compression_follows_the_input(tmp_path, astronaut, name, options):
    Image.fromarray(astronaut).save(path := tmp_path / name, **options)
    before = read_picture(path)
    # The sharp original stands for a restored picture, which has more detail than its input.
    encode_picture(Picture(astronaut, None, before.metadata), out := tmp_path / "b", before.format)
    assert out.stat().st_size < 3 * path.stat().st_size
    assert psnr(read_picture(out).pixels, astronaut) >= min(60, psnr(before.pixels, astronaut) + 2)


def test_a_1_bit_page_stays_as_it_was_beside_a_restored_one(cli, tmp_path, portrait):
    letter = np.random.default_rng(0).random((64, 80)) > 0.9
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(portrait, compression="jpeg", description="photo", metadata=None)
        writer.write(letter, compression="packbits", description="letter", metadata=None)
    assert cli("restore", path, "-o", tmp_path / "out").status == 0
    with tifffile.TiffFile(tmp_path / "out/a.tif") as result:
        photo, page = result.pages
        assert (photo.shape[0], photo.compression.name, photo.description) == (512, "JPEG", "photo")
        assert (page.bitspersample, page.description) == (1, "letter")
        assert np.array_equal(page.asarray(), letter)


def test_a_motion_photo_keeps_its_clip(tmp_path, portrait):
    clip = b"\0\0\0\x18ftypmp42" + bytes(range(200))
    xmp = b'<x xmlns:c="http://ns.google.com/photos/1.0/camera/" c:MicroVideoOffset="212"/>'
    Image.fromarray(portrait).save(path := tmp_path / "a.MP.jpg", xmp=xmp)
    path.write_bytes(path.read_bytes() + clip)
    result, lost = rewritten(path)
    assert (lost, result.read_bytes()[-212:], Image.open(result).info["xmp"]) == ([], clip, xmp)
    result, lost = rewritten(path, "PNG")
    assert (lost, b"MicroVideo" in result.read_bytes()) == (["its Motion Photo clip"], False)


def test_photoshops_layers_are_named(tmp_path, portrait):
    layers = 37724, "B", 8, b"Adobe Ph", True
    tifffile.imwrite(path := tmp_path / "a.tif", portrait, extratags=[layers])
    assert rewritten(path)[1] == ["Photoshop's layers"]


@pytest.fixture
def scan(tmp_path, portrait):
    """A photograph, a page without a face, and a 1-bit letter."""
    first, *rest = (
        Image.fromarray(portrait),
        Image.new("L", (60, 40), 200),
        Image.new("1", (50, 50)),
    )
    first.save(path := tmp_path / "scan.pdf", save_all=True, append_images=rest, title="Oma")
    return path


def test_a_pdf_keeps_its_pages_and_gets_its_photograph_restored(cli, scan, tmp_path, portrait):
    call = cli("restore", tmp_path, "-o", tmp_path / "out")
    assert (call.status, "Restored 1 face in 1 file" in call.out) == (0, True)
    with pikepdf.open(scan) as before, pikepdf.open(tmp_path / "out/scan.pdf") as after:
        assert [p.mediabox for p in after.pages] == [p.mediabox for p in before.pages]
        assert after.docinfo.Title == "Oma"
        old, new = ([p.Resources.XObject.image for p in pdf.pages] for pdf in (before, after))
        assert [x.read_raw_bytes() for x in old[1:]] == [x.read_raw_bytes() for x in new[1:]]
        photo = Image.open(io.BytesIO(new[0].read_raw_bytes()))
    assert photo.size == (512, 512)
    assert 25 < psnr(photo.resize((256, 256)), portrait) < 45


def test_a_locked_or_cut_pdf_is_explained(scan, tmp_path):
    with pikepdf.open(scan) as pdf:
        pdf.save(locked := tmp_path / "locked.pdf", encryption=pikepdf.Encryption("a", "b"))
    scan.write_bytes(scan.read_bytes()[:5000])
    for path, cause in {locked: "needs a password", scan: "cut short"}.items():
        with pytest.raises(PictureError, match=cause):
            next(read_frames(path))


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"8BPS\0\x01", "Photoshop document"),
        (b"II*\0\x10\0\0\0CR\x02", "raw file"),
        (bytes(2048) + b"PCD_IPI", "Photo CD"),
        (b"<!DOCTYPE html>", "web page"),
        (b"P6 30000 30000 255\n", "limit of 300 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_real_cause(tmp_path, start, cause):
    (path := tmp_path / "a.jpg").write_bytes(start + bytes(100))
    with pytest.raises(PictureError, match=cause):
        read_picture(path)


def test_a_dng_is_not_taken_for_its_preview(tmp_path, portrait):
    version = Base.DNGVersion, "B", 4, b"\1\4\0\0", True
    tifffile.imwrite(path := tmp_path / "DSC_1", portrait, extratags=[version])
    with pytest.raises(PictureError, match="raw file"):
        read_picture(path)


def test_jpeg_2000_is_judged_by_its_header(tmp_path):
    data = bytearray(imagecodecs.jpeg2k_encode(np.zeros((8, 8), np.uint8), codecformat="j2k"))
    data[8:16] = data[24:32] = struct.pack(">II", 30000, 30000)  # the picture's size, and a tile's
    (path := tmp_path / "a.j2k").write_bytes(data)
    with pytest.raises(PictureError, match="limit of 300 megapixels"):
        read_picture(path)


@pytest.mark.parametrize("suffix", [".jxl", ".jp2", ".pnm", ".tif"])
def test_a_file_that_is_cut_short_is_called_so(tmp_path, portrait, suffix):
    write_picture(Picture(portrait), path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(PictureError, match="cut short"):
        read_picture(path)


def test_a_missing_extra_is_named(tmp_path, portrait, monkeypatch):
    write_picture(Picture(portrait), path := tmp_path / "a.jxl")
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with pytest.raises(PictureError, match="'codecs' extra"):
        read_picture(path)
