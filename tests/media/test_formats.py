"""Files as people really have them, through the command."""

import json
import re
import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from helpers import largest_difference, psnr
from PIL import Image, ImageCms, ImageSequence
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from bfrffusion.errors import PictureError
from bfrffusion.media.exif import UPRIGHT
from bfrffusion.media.libraries import heif_library
from bfrffusion.media.metadata import Metadata
from bfrffusion.media.opening import stored_size
from bfrffusion.media.picture import Picture
from bfrffusion.media.profiles import SRGB
from bfrffusion.media.reading import read_frames, read_picture
from bfrffusion.media.writing import encode_frames, write_picture

XMP = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description
 xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:area="http://ns.adobe.com/xmp/sType/Area#"
 xmlns:mwg="http://www.metadataworkinggroup.com/schemas/regions/" exif:PixelXDimension="40">
<tiff:ImageWidth>40</tiff:ImageWidth><xmp:Thumbnails>stale</xmp:Thumbnails>
<mwg:Name>Großmutter</mwg:Name><mwg:Area area:x="0.25" area:y="0.1" area:w="0.2">
<area:h>0.1</area:h></mwg:Area></rdf:Description></rdf:RDF></x:xmpmeta>""".encode()

DOUBLED = "--scale", 2, "--upscaler", "bicubic"


def linear_profile(space):
    """A profile under which values are light itself, so that 128 is sRGB's 188."""
    linear = b"curv" + bytes(8)
    if space == "GRAY":
        white = b"XYZ " + bytes(4) + struct.pack(">3i", 63190, 65536, 54061)
        table = struct.pack(">I4sII4sII", 2, b"kTRC", 156, 12, b"wtpt", 168, 20) + linear + white
        header = SRGB.tobytes()[:128].replace(b"RGB ", b"GRAY")
        return struct.pack(">I", 188) + header[4:] + table
    profile = SRGB.tobytes()
    start = profile.index(b"para")
    return profile[:start] + linear + profile[start + 12 :]


@pytest.mark.parametrize("seed", range(30))
def test_any_picture_survives_any_chain_of_lossless_formats(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dtype, channels = (np.uint8, np.uint16)[rng.integers(2)], rng.integers(1, 5)
    shape = *rng.integers(1, 40, 2), channels
    original = read_picture(rng.integers(0, np.iinfo(dtype).max, shape, dtype))
    dpi = tuple(rng.integers(72, 1200, 2).tolist())
    metadata = Metadata(dpi=dpi, exif={Base.Artist: f"n{seed}"}, iptc=b"\x1c\x02\x78\0\x03abc")
    picture = Picture(original.pixels, original.alpha, metadata)
    for suffix in rng.choice([".png", ".TIF", ".tiff"], 3):
        write_picture(picture, path := tmp_path / f"祖母{suffix}")
        picture = read_picture(path)
    assert np.array_equal(picture.in_colour().channels(), original.in_colour().channels())
    assert (picture.metadata.exif[Base.Artist], picture.metadata.iptc) == (
        f"n{seed}",
        metadata.iptc,
    )
    assert picture.metadata.dpi == pytest.approx(dpi, abs=0.02)


def test_files_are_known_by_their_contents(cli, tmp_path, portrait):
    heif_library()
    image, kinds = (
        Image.fromarray(portrait[200:]),
        {"a.png": "JPEG", "b.JPG": "HEIF", "c.tif": "AVIF"},
    )
    for name, kind in kinds.items():
        image.save(tmp_path / name, kind, progressive=True, quality=90)
    assert cli("restore", tmp_path, "-o", tmp_path / "out", *DOUBLED).status == 0
    for name, kind in kinds.items():
        with Image.open(tmp_path / "out" / name) as result:
            assert result.format == kind
            assert psnr(result.resize(image.size), image) > 35


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("grey", [False, True])
def test_heic_keeps_depth_and_metadata(tmp_path, portrait, dtype, grey):
    pixels = (portrait[..., 0] if grey else portrait).astype(dtype) * dtype(
        np.iinfo(dtype).max // 255
    )
    profile = linear_profile("GRAY" if grey else "RGB")
    metadata = Metadata(profile, exif={Base.Artist: "Studio"}, xmp=b"<a>Nana</a>")
    write_picture(Picture(pixels, None, metadata), path := tmp_path / "a.heic")
    read = read_picture(path)
    assert (read.pixels.dtype, read.pixels.shape) == (dtype, pixels.shape)
    assert psnr(read.rgb(), Picture(pixels).rgb()) > 40
    kept = read.metadata
    assert (kept.icc_profile, kept.exif[Base.Artist], kept.xmp) == (profile, "Studio", metadata.xmp)


@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "WEBP"])
def test_phones_pictures_are_turned_once(tmp_path, portrait, kind):
    heif_library()
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.fromarray(np.rot90(portrait[:200])).save(tmp_path / "a", kind, exif=exif.tobytes())
    write_picture(read_picture(tmp_path / "a"), tmp_path / "b", kind)
    assert psnr(read_picture(tmp_path / "b").pixels, portrait[:200]) > 30


def test_heic_without_its_extra_names_it(tmp_path, monkeypatch):
    heif_library.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(PictureError, match=r"pip install.*\[heic\]"):
        read_picture(tmp_path / "a.jpg")


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize("orientation", UPRIGHT)
def test_a_named_face_region_follows_its_face(tmp_path, orientation, suffix):
    stored, exif = np.zeros((40, 80), np.uint8), Image.Exif()
    stored[2:6, 12:28] = 255
    exif.update({Base.Orientation: orientation, Base.XMLPacket: XMP})
    Image.fromarray(stored).save(path := tmp_path / f"a{suffix}", exif=exif, xmp=XMP)
    picture = read_picture(path)
    xmp, (width, height) = picture.metadata.xmp.decode(), picture.size
    x, y, w, h = (float(re.search(rf'area:{name}(?:="|>)([\d.]+)', xmp)[1]) for name in "xywh")
    box = (x - w / 2) * width, (y - h / 2) * height, w * width, h * height
    assert box == pytest.approx(cv2.boundingRect(np.uint8(picture.pixels > 127)))
    assert "Großmutter" in xmp
    assert not re.search("stale|Dimension|ImageWidth", xmp)


@pytest.mark.parametrize(("space", "suffix"), [("RGB", ".bmp"), ("RGB", ".gif"), ("GRAY", ".webp")])
def test_colours_stay_right_where_a_profile_cannot_go(tmp_path, space, suffix):
    pixels = np.full((4, 4, 3) if space == "RGB" else (4, 4), 128, np.uint8)
    write_picture(Picture(pixels, None, Metadata(linear_profile(space))), tmp_path / f"a{suffix}")
    assert largest_difference(read_picture(tmp_path / f"a{suffix}").pixels, 188) <= 1


def test_lab_becomes_tagged_srgb(tmp_path, portrait):
    lab = ImageCms.createProfile("LAB")
    ImageCms.profileToProfile(Image.fromarray(portrait), SRGB, lab, outputMode="LAB").save(
        tmp_path / "a.tif"
    )
    picture = read_picture(tmp_path / "a.tif")
    assert (psnr(picture.pixels, portrait) > 40, picture.metadata.icc_profile) == (
        True,
        SRGB.tobytes(),
    )


def test_what_another_format_cannot_hold_is_named(cli, tmp_path):
    clear = np.zeros((4, 4), np.uint16)
    write_picture(Picture(clear, clear, Metadata(text={"Title": "Nana"})), tmp_path / "a.png")
    call = cli("restore", tmp_path / "a.png", "-o", tmp_path / "out", "--format", "jpg")
    assert "goes without PNG text, transparency, 16-bit depth" in call.out


def test_every_page_of_a_tiff_is_restored_as_if_alone(cli, tmp_path, portrait, restorer):
    pages = [portrait[200:, :, 0], portrait.astype(np.uint16) * 256, portrait[:, ::-1]]
    for number, page in enumerate(pages):
        tifffile.imwrite(
            tmp_path / "a.tif", page, append=True, description=f"page {number}", metadata=None
        )
    options = "-o", tmp_path / "out", "--report", tmp_path / "report.json"
    assert cli("restore", tmp_path / "a.tif", *options).status == 0
    with tifffile.TiffFile(tmp_path / "out/a.tif") as result:
        for number, (page, made) in enumerate(zip(pages, result.pages, strict=True)):
            assert np.array_equal(made.asarray(), restorer.restore(page).after.pixels)
            assert made.description == f"page {number}"
    (entry,) = json.loads((tmp_path / "report.json").read_text())
    assert [face["frame"] for face in entry["faces"]] == [2, 3]
    call = cli("restore", tmp_path / "a.tif", "-o", tmp_path / "out", "--format", "jpg")
    assert (call.status, "JPEG would lose" in call.err) == (1, True)


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp", ".avif"])
def test_an_animation_keeps_its_frames_and_their_times(cli, tmp_path, portrait, suffix):
    first, *rest = (Image.fromarray(np.roll(portrait[200:], 30 * n, 1)) for n in range(3))
    path, times = tmp_path / f"a{suffix}", [50, 200, 100]
    first.save(path, save_all=True, append_images=rest, duration=times, loop=2)
    assert cli("restore", path, "-o", tmp_path / "same").status == 0
    assert (tmp_path / "same" / path.name).read_bytes() == path.read_bytes()
    assert cli("restore", path, "-o", tmp_path / "out", *DOUBLED).status == 0
    with Image.open(tmp_path / "out" / path.name) as result, Image.open(path) as given:
        assert result.info.get("loop") == given.info.get("loop")
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(result)]
    assert [frame.info["duration"] for frame in frames] == times
    for made, frame in zip(frames, read_frames(path), strict=True):
        assert psnr(made.resize(frame.size), frame.rgb()) > 33


def test_the_size_limit_is_judged_from_the_header(cli, tmp_path):
    for name, width in {"large.png": 17_000, "huge.png": 18_000}.items():
        chunk = b"IHDR" + struct.pack(">IIBBBBB", width, width, 8, 2, 0, 0, 0)
        header = b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk))
        (tmp_path / name).write_bytes(header + b"\0\0\0\0IDAT")
    with pytest.warns(Image.DecompressionBombWarning):
        assert stored_size(tmp_path / "large.png") == (17_000, 17_000)
    assert (
        "limit of 300 megapixels" in cli("restore", tmp_path / "huge.png", "-o", tmp_path / "o").err
    )


def test_an_old_thumbnail_is_not_carried_along(tmp_path, portrait):
    first = struct.pack("<HHHII", 1, Base.Orientation, 3, 1, 1) + struct.pack("<I", 26)
    second = struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 56, 514, 4, 1, 9, 0)
    block = b"Exif\0\0II*\0\x08\0\0\0" + first + second + b"THUMBNAIL"
    Image.fromarray(portrait).save(tmp_path / "a.jpg", exif=block)
    assert Image.open(tmp_path / "a.jpg").getexif().get_ifd(IFD.IFD1)
    write_picture(read_picture(tmp_path / "a.jpg"), tmp_path / "b.jpg")
    assert not Image.open(tmp_path / "b.jpg").getexif().get_ifd(IFD.IFD1)
    assert b"THUMBNAIL" not in (tmp_path / "b.jpg").read_bytes()


@pytest.mark.slow
def test_pngsuite_survives_the_command(cli, shared, tmp_path):
    suite = shared / "formats/png"
    assert cli("restore", suite, "-o", tmp_path / "tiff", "--format", "tiff").status == 0
    assert cli("restore", suite, "-o", tmp_path / "large", *DOUBLED).status == 0
    for path in suite.glob("*.png"):
        picture, copy = read_picture(path), read_picture(tmp_path / f"tiff/{path.stem}.tiff")
        assert np.array_equal(copy.in_colour().channels(), picture.in_colour().channels()), path
        expected = picture.resized((2 * picture.size[0], 2 * picture.size[1])).in_colour()
        large = read_picture(tmp_path / "large" / path.name).in_colour()
        assert np.array_equal(large.channels(), expected.channels()), path


def test_every_orientation_displays_upright_at_scale_2(cli, shared, tmp_path):
    paths = sorted((shared / "formats/orientation").glob("*.jpg"))
    assert cli("restore", *paths, "-o", tmp_path, "--scale", 2, "--upscaler", "bicubic").status == 0
    for path in paths:
        shown = [
            cv2.resize(cv2.imread(p), (60, 40), interpolation=cv2.INTER_AREA)
            for p in (path, tmp_path / path.name)
        ]
        assert psnr(*shown) > 40


@pytest.mark.parametrize(("endian", "codec"), [("<", "utf-16-le"), (">", "utf-16-be")])
def test_what_only_the_camera_understands_stays_whole(tmp_path, portrait, endian, codec):
    exif, note = Image.Exif(), b"a maker's note, with offsets"
    exif.endian = endian
    inner = {Base.MakerNote: note, Base.UserComment: b"UNICODE\0" + "Oma".encode(codec)}
    exif.update({Base.Orientation: 6, IFD.Exif: inner | {IFD.Interop: {1: "R03"}}})
    Image.fromarray(portrait).save(tmp_path / "a.jpg", exif=exif.tobytes())
    for name in ("b.jpg", "b.tif"):
        write_picture(read_picture(tmp_path / "a.jpg"), tmp_path / name)
    before, after = (Image.open(tmp_path / name) for name in ("a.jpg", "b.jpg"))
    assert after.info["exif"].index(note) == before.info["exif"].index(note)
    assert after.getexif().endian == endian
    assert inner.items() < after.getexif().get_ifd(IFD.Exif).items()
    assert after.getexif().get_ifd(IFD.Interop) == {1: "R03"}
    tiff = read_picture(tmp_path / "b.tif").metadata.exif[IFD.Exif]
    assert tiff[Base.UserComment][8:].decode("utf-16-le") == "Oma"


@pytest.mark.parametrize("cicp", [(12, 13), (9, 16)], ids=["Display P3", "PQ"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_coded_colour_spaces_are_kept(tmp_path, cicp, dtype):
    picture = Picture(np.full((32, 32, 3), 100, dtype), None, Metadata(cicp=cicp))
    for suffix in (".png", ".heic", ".avif", ".jxl"):
        write_picture(picture, tmp_path / f"a{suffix}")
        assert read_picture(tmp_path / f"a{suffix}").metadata.cicp == cicp
    assert b"cICP" + bytes([*cicp, 0, 1]) in (tmp_path / "a.png").read_bytes()


def test_each_picture_of_a_heic_keeps_its_caption(cli, tmp_path):
    heif_library()
    first, second = Image.new("RGB", (64, 64)), Image.new("RGB", (64, 64), "red")
    first.info["xmp"], second.info["xmp"] = b"<a>1</a>", b"<a>2</a>"
    first.save(tmp_path / "a.heic", save_all=True, append_images=[second], primary_index=1)
    assert cli("restore", tmp_path / "a.heic", "-o", tmp_path / "out", "--scale", 2).status == 0
    kept = [(f.metadata.xmp, f.metadata.is_cover) for f in read_frames(tmp_path / "out/a.heic")]
    assert kept == [(b"<a>1</a>", False), (b"<a>2</a>", True)]


def test_a_second_view_is_not_dropped_silently(cli, tmp_path):
    view = Image.new("RGB", (8, 8))
    view.save(tmp_path / "a.mpo", save_all=True, append_images=[view])
    assert "second view" in cli("restore", tmp_path, "-o", tmp_path / "out", "--scale", 2).out


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_each_tiff_page_keeps_its_tags_of_every_type(tmp_path, dtype):
    def tags(number):
        return {
            Base.Artist: "Großmutter".encode(),
            Base.WhitePoint: (IFDRational(1, 3), IFDRational(1, 4)),
            Base.Rating: number,
            Base.XPTitle: "Oma".encode("utf-16-le"),
            IFD.Exif: {Base.ExposureTime: IFDRational(1, 60 + number), IFD.Interop: {1: "R03"}},
            IFD.GPSInfo: {2: (IFDRational(48), IFDRational(number), IFDRational(1, 2))},
        }

    pages = [Picture(np.full((3, 3), n, dtype), None, Metadata(exif=tags(n))) for n in (1, 2)]
    encode_frames(pages, path := tmp_path / "a.tif", "TIFF", animated=False)
    for number, page in enumerate(read_frames(path), 1):
        assert page.metadata.exif.items() >= tags(number).items()
        assert np.array_equal(page.pixels, pages[number - 1].pixels)
    with tifffile.TiffFile(path) as file:
        assert [page.tags["ExifTag"].value["ExposureTime"] for page in file.pages] == [
            (1, 61),
            (1, 62),
        ]
