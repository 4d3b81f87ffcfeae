"""Bringing an XMP packet up to date with a picture that was turned upright and written anew."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from bfrffusion.media.exif import UPRIGHT

_TIFF, _EXIF = "http://ns.adobe.com/tiff/1.0/", "http://ns.adobe.com/exif/1.0/"
_AREA = "http://ns.adobe.com/xmp/sType/Area#"
_DIMENSIONS = "http://ns.adobe.com/xap/1.0/sType/Dimensions#"
_REGIONS = "http://www.metadataworkinggroup.com/schemas/regions/"
_WINDOWS_REGION = "http://ns.microsoft.com/photo/1.2/t/Region#"
_STALE = {
    _TIFF: {"Orientation", "ImageWidth", "ImageLength", "XResolution", "YResolution"},
    _EXIF: {"PixelXDimension", "PixelYDimension"},
    "http://ns.adobe.com/xap/1.0/": {"Thumbnails"},
    "http://ns.adobe.com/hdr-gain-map/1.0/": {"Version"},  # its map is not copied
}
_CONTAINER = "http://ns.google.com/photos/1.0/container/"
_ITEM = f"{_CONTAINER}item/"
_CLIP = {
    _CONTAINER: {"Directory"},
    "http://ns.google.com/photos/1.0/camera/": {
        f"{kind}{field}"
        for kind in ("MotionPhoto", "MicroVideo")
        for field in ("", "Version", "Offset", "PresentationTimestampUs")
    },
}


def freshened(packet: bytes, orientation: int = 1, clip: int = 0) -> bytes:
    """Without stale sizes and thumbnails, and with named faces' regions where the faces now are.

    `clip` counts the bytes of a Motion Photo that will follow the picture.
    """
    try:
        document = minidom.parseString(packet.strip(b"\0"))
    except ExpatError:  # what cannot be understood is kept as it is
        return packet
    before, stale = document.toxml(), _STALE if clip else _STALE | _CLIP
    for element in document.getElementsByTagName("*"):
        for namespace, name in list(element.attributes.keysNS()):
            if name in stale.get(namespace or "", ()):
                element.removeAttributeNS(namespace, name)
        if element.localName in stale.get(element.namespaceURI or "", ()) and element.parentNode:
            element.parentNode.removeChild(element)
    _list_only_the_clip(document, clip)
    if orientation in UPRIGHT:
        _turn_regions(document, *UPRIGHT[orientation])
    after = document.toxml()
    return packet if after == before else after.removeprefix('<?xml version="1.0" ?>').encode()


def _list_only_the_clip(document: minidom.Document, clip: int) -> None:
    """The directory lists what lies behind the picture, where gain and depth maps do not stay."""
    for directory in document.getElementsByTagNameNS(_CONTAINER, "Directory"):
        items = {}
        for entry in directory.getElementsByTagNameNS("*", "li"):
            fields = dict(_properties(entry, _ITEM))
            role = fields["Semantic"].nodeValue if "Semantic" in fields else None
            if role in ("Primary", "MotionPhoto"):
                items[role] = fields
            elif entry.parentNode:
                entry.parentNode.removeChild(entry)
        with suppress(KeyError, ValueError):
            padding = max(0, clip - int(items["MotionPhoto"]["Length"].nodeValue))
            if "Padding" in (primary := items["Primary"]):
                primary["Padding"].nodeValue = str(padding)
            elif padding and isinstance(role_field := primary["Semantic"], minidom.Attr):
                name = f"{role_field.prefix}:Padding"
                assert role_field.ownerElement
                role_field.ownerElement.setAttributeNS(_ITEM, name, str(padding))


def _turn_regions(document: minidom.Document, mirror: bool, turns: int) -> None:
    """A region's centre and size are shares of the picture as it was stored."""
    for area in document.getElementsByTagNameNS(_REGIONS, "Area"):
        fields = dict(_properties(area, _AREA))
        try:
            x, y, w, h = (float(fields[name].nodeValue) for name in "xywh")
        except KeyError, ValueError:
            continue
        for name, value in zip("xywh", _turned(x, y, w, h, mirror, turns), strict=True):
            fields[name].nodeValue = f"{value:.6g}"
    for name, field in _properties(document, _WINDOWS_REGION):
        with suppress(ValueError):  # left, top, width and height
            if name == "Rectangle":
                x, y, w, h = map(float, field.nodeValue.split(","))
                x, y, w, h = _turned(x + w / 2, y + h / 2, w, h, mirror, turns)
                field.nodeValue = ", ".join(f"{n:.6f}" for n in (x - w / 2, y - h / 2, w, h))
    for size in document.getElementsByTagNameNS(_REGIONS, "AppliedToDimensions"):
        fields = dict(_properties(size, _DIMENSIONS))
        if turns % 2 and {"w", "h"} <= fields.keys():
            width, height = fields["w"], fields["h"]
            width.nodeValue, height.nodeValue = height.nodeValue, width.nodeValue


def _turned(x: float, y: float, w: float, h: float, mirror: bool, turns: int) -> list[float]:
    x = 1 - x if mirror else x
    for _ in range(turns):
        x, y, w, h = y, 1 - x, h, w
    return [x, y, w, h]


def _properties(parent: Any, namespace: str) -> Iterator[tuple[str, Any]]:
    """Writers put a structure's fields in attributes or in elements, at any depth."""
    for element in [parent, *parent.getElementsByTagName("*")]:
        for attribute in (element.attributes or {}).values():
            if attribute.namespaceURI == namespace:
                yield attribute.localName, attribute
        if element.namespaceURI == namespace and isinstance(element.firstChild, minidom.Text):
            yield element.localName, element.firstChild
