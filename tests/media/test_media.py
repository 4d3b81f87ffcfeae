import cv2
import numpy as np
import pytest
import tifffile
from helpers import largest_difference, psnr
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from bfrffusion.errors import PictureError
from bfrffusion.media.metadata import Metadata
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import read_picture
from bfrffusion.media.writing import write_picture

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/">Großmutter</x:xmpmeta>'.encode()


def random_picture(channels, dtype):
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (9, 14, channels), dtype)
    return read_picture(values)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_lossless_formats_keep_every_value(tmp_path, suffix, dtype, channels):
    picture = random_picture(channels, dtype)
    write_picture(picture, path := tmp_path / f"größe{suffix}")
    np.testing.assert_array_equal(read_picture(path).channels(), picture.channels(), strict=True)


@pytest.mark.parametrize("suffix", [".jpg", ".avif", ".webp", ".bmp"])
def test_other_formats_add_no_visible_loss(tmp_path, portrait, suffix):
    write_picture(Picture(portrait), path := tmp_path / f"face{suffix}")
    assert psnr(read_picture(path).pixels, portrait) > 42


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_metadata_survives_with_the_orientation_applied_once(tmp_path, portrait, suffix):
    exif = Image.Exif()
    exif.update({Base.Orientation: 6, Base.Artist: "Studio"})
    exif[IFD.Exif] = {Base.DateTimeOriginal: "1961:05:04 10:00:00", Base.ExifImageWidth: 200}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N"}
    lying = Image.fromarray(np.rot90(portrait[:200]))
    lying.save(
        tmp_path / "in.jpg", exif=exif, icc_profile=PROFILE, dpi=(300, 300), xmp=XMP, quality=98
    )
    write_picture(
        read_picture(tmp_path / "in.jpg").resized((512, 400)), path := tmp_path / f"out{suffix}"
    )

    with Image.open(path) as result:
        tags = result.getexif()
        assert tags.get_ifd(IFD.Exif) == {Base.DateTimeOriginal: "1961:05:04 10:00:00"}
        assert tags.get_ifd(IFD.GPSInfo) == {GPS.GPSLatitudeRef: "N"}
        assert (tags[Base.Artist], tags[Base.XResolution]) == ("Studio", 600)
        assert "bfrffusion" in tags[Base.Software]
        assert Base.Orientation not in tags
        assert (result.info["icc_profile"], result.info["xmp"]) == (PROFILE, XMP)
        assert psnr(result.resize((256, 200)), portrait[:200]) > 38


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_files_keep_their_metadata(tmp_path, suffix):
    tags = {Base.Artist: "Studio", IFD.Exif: {Base.DateTimeOriginal: "1961:05:04 10:00:00"}}
    metadata = Metadata(PROFILE, (300, 300), tags, XMP)
    write_picture(
        Picture(random_picture(3, np.uint16).pixels, None, metadata),
        path := tmp_path / f"a{suffix}",
    )
    kept = read_picture(path).metadata
    assert (kept.icc_profile, kept.xmp, kept.exif[Base.Artist]) == (PROFILE, XMP, "Studio")
    assert kept.exif[IFD.Exif] == tags[IFD.Exif]
    assert kept.dpi == pytest.approx((300, 300), abs=0.01)


def test_16_bit_files_are_turned_upright_once(tmp_path):
    upright = random_picture(3, np.uint16).pixels
    lying = np.ascontiguousarray(np.rot90(upright))
    tifffile.imwrite(tmp_path / "a.tif", lying, extratags=[(Base.Orientation, "H", 1, 6, True)])
    write_picture(Picture(lying, None, Metadata(exif={Base.Orientation: 6})), tmp_path / "a.png")
    for name in ("a.tif", "a.png"):
        assert np.array_equal(read_picture(tmp_path / name).pixels, upright), name


def test_captions_survive(tmp_path, portrait):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("Description", "祖母, 1961")
    Image.fromarray(portrait).save(tmp_path / "in.png", pnginfo=text)
    write_picture(read_picture(tmp_path / "in.png"), tmp_path / "out.png")
    assert Image.open(tmp_path / "out.png").text["Description"] == "祖母, 1961"

    write_picture(
        Picture(portrait, None, Metadata(iptc=b"\x1c\x02\x78\0\x04Nana")), tmp_path / "in.jpg"
    )
    write_picture(read_picture(tmp_path / "in.jpg"), tmp_path / "out.jpg")
    assert IptcImagePlugin.getiptcinfo(Image.open(tmp_path / "out.jpg")) == {(2, 120): b"Nana"}


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".png"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_names_in_any_script_keep_their_bytes(tmp_path, suffix, dtype):
    name, pixels = "Großmutter 祖母".encode(), random_picture(3, dtype).pixels
    iptc = b"\x1c\x02\x78\0\x07Grandma"
    tifffile.imwrite(
        tmp_path / "in.tif",
        pixels,
        description=name,
        extratags=[(Base.IPTCNAA, "I", 3, iptc, True)],
    )
    write_picture(read_picture(tmp_path / "in.tif"), path := tmp_path / f"out{suffix}")
    assert name + b"\0" in path.read_bytes()
    assert read_picture(path).metadata.iptc == iptc


def test_a_callers_tiff_gives_its_tags_while_open_and_its_pixels_once_closed(tmp_path):
    iptc, pixels = b"\x1c\x02\x78\0\x07Grandma", random_picture(3, np.uint8).pixels
    tags = [(Base.IPTCNAA, "I", 3, iptc, True), (Base.Artist, "s", 0, "The village studio", True)]
    tifffile.imwrite(tmp_path / "in.tif", pixels, extratags=tags)
    with Image.open(tmp_path / "in.tif") as image, Image.open(tmp_path / "in.tif") as closed:
        metadata = read_picture(image).metadata
        closed.load()
    assert (metadata.iptc, metadata.exif[Base.Artist]) == (iptc, "The village studio")
    assert np.array_equal(read_picture(closed).pixels, pixels)


def test_a_tag_that_breaks_the_standard_is_dropped_alone(tmp_path, portrait):
    exif = Image.Exif()
    exif.update(
        {Base.Artist: "Studio", IFD.GPSInfo: {GPS.GPSLatitudeRef: "N", GPS.GPSAltitude: 5.0}}
    )
    unsigned, signed = b"\0\x06\0\x05\0\0\0\x01", b"\0\x06\0\x0a\0\0\0\x01"
    block = (
        exif.tobytes()
        .replace(unsigned, signed)
        .replace(b"\0\0\0\x05\0\0\0\x01", b"\xff\xff\xff\xfb\0\0\0\x01")
    )
    Image.fromarray(portrait).save(tmp_path / "in.jpg", exif=block)
    assert Image.open(tmp_path / "in.jpg").getexif().get_ifd(IFD.GPSInfo)[GPS.GPSAltitude] == -5
    write_picture(read_picture(tmp_path / "in.jpg"), tmp_path / "out.jpg")
    tags = Image.open(tmp_path / "out.jpg").getexif()
    assert (tags[Base.Artist], tags.get_ifd(IFD.GPSInfo)) == ("Studio", {GPS.GPSLatitudeRef: "N"})


def test_good_pixels_are_read_despite_a_damaged_exif_block(tmp_path, portrait):
    Image.fromarray(portrait).save(tmp_path / "in.png", exif=b"Exif\0\0nonsense")
    assert np.array_equal(read_picture(tmp_path / "in.png").pixels, portrait)


def test_tiffs_as_scanners_write_them_give_the_plain_picture(tmp_path):
    grey, deep = random_picture(1, np.uint8).pixels, random_picture(4, np.uint16).channels()
    sideways = [(Base.Orientation, "H", 1, 6, True)]
    tifffile.imwrite(tmp_path / "sideways.tif", np.rot90(grey), extratags=sideways)
    tifffile.imwrite(tmp_path / "white.tif", ~deep[..., 0], photometric="miniswhite")
    tifffile.imwrite(tmp_path / "infrared.tif", deep, extrasamples=["unspecified"])
    tifffile.imwrite(tmp_path / "thumbnail.tif", grey)
    tifffile.imwrite(tmp_path / "thumbnail.tif", grey[::2, ::2], subfiletype=1, append=True)
    plain = {"sideways": grey, "white": deep[..., 0], "infrared": deep[..., :3], "thumbnail": grey}
    for name, expected in plain.items():
        assert np.array_equal(read_picture(tmp_path / f"{name}.tif").channels(), expected), name


def test_an_enlarged_cut_out_has_no_dark_fringe():
    disc = cv2.circle(np.zeros((32, 32, 4), np.uint8), (16, 16), 9, (255,) * 4, -1)
    enlarged = read_picture(disc).resized((64, 64))
    assert enlarged.pixels[enlarged.alpha > 0].min() == 255


def test_cmyk_and_palettes_become_rgb(tmp_path, portrait):
    Image.fromarray(portrait).convert("CMYK").save(tmp_path / "inks.jpg", quality=98)
    Image.fromarray(portrait).quantize().save(tmp_path / "palette.png")
    for path in tmp_path.iterdir():
        assert psnr(read_picture(path).pixels, portrait) > 33


def test_transparency_lies_on_white_in_a_jpeg(tmp_path):
    write_picture(read_picture(np.zeros((8, 8, 4), np.uint8)), tmp_path / "clear.jpg")
    assert read_picture(tmp_path / "clear.jpg").pixels.min() == 255


def test_python_refuses_further_pages_rather_than_drop_them(tmp_path):
    page = Image.new("RGB", (8, 8))
    page.save(tmp_path / "album.tif", save_all=True, append_images=[page, page])
    with pytest.raises(PictureError, match="3 pages"):
        read_picture(tmp_path / "album.tif")


def test_pngsuite_decodes_as_libpng_does_and_survives_tiff(shared, tmp_path):
    paths = sorted((shared / "formats/png").glob("*.png"))
    assert len(paths) == 161
    for path in paths:
        picture = read_picture(path)
        expected = np.atleast_3d(cv2.imread(path, cv2.IMREAD_UNCHANGED))
        colour = expected[..., [2, 1, 0] if expected.shape[2] > 1 else [0, 0, 0]]
        assert np.array_equal(picture.in_colour().pixels, colour), path.name
        if expected.shape[2] == 4:
            assert np.array_equal(picture.alpha, expected[..., 3]), path.name
        if path.name.startswith("tb"):  # these all have transparent pixels
            assert picture.alpha.min() == 0, path.name
        write_picture(picture, tmp_path / "copy.tif")
        copy = read_picture(tmp_path / "copy.tif").in_colour()
        assert np.array_equal(copy.channels(), picture.in_colour().channels()), path.name


def test_every_exif_orientation_comes_out_upright(shared):
    paths = sorted((shared / "formats/orientation").glob("*.jpg"))
    assert len(paths) == 8
    for path in paths:
        assert (
            largest_difference(read_picture(path).rgb(), cv2.imread(path, cv2.IMREAD_COLOR_RGB))
            <= 4
        )
