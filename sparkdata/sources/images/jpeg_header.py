"""What the header of an ordinary JPEG says. It is read for every photo, with the GIL held."""

import struct
from contextlib import suppress
from typing import NamedTuple

from sparkdata.model.images import Size
from sparkdata.sources.images.opening import FileBytes, check_size
from sparkdata.sources.images.orientation import ORIENTATION_TAG

_BASELINE, _PROGRESSIVE, _SCAN, _APP1, _ADOBE = 0xC0, 0xC2, 0xDA, 0xE1, 0xEE
_SEGMENT = struct.Struct(">HH").unpack_from
_FRAME = struct.Struct(">BHHB").unpack_from
_MAX_SIDE = 32_000  # OpenCV warps nothing larger
# The sampling factors of Y, Cb and Cr: 4:4:4, 4:2:2 and 4:2:0.
_USUAL_SAMPLING = (b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")
# The ids of Y, Cb and Cr. With others, such as "RGB", decoders disagree on the colour space.
_USUAL_IDS = (b"\1\2\3", b"\0\1\2")


class Jpeg(NamedTuple):
    data: FileBytes
    size: Size  # as stored
    orientation: int
    is_grey: bool
    is_baseline: bool  # one Huffman scan of grey or YCbCr, which a GPU decodes to the same colours
    height_at: int | None  # in `data`, if the rows come in one scan, from the top down


def read_header(data: FileBytes) -> Jpeg | None:
    """None for all that is left to Pillow: other formats, CMYK, 12 bits, or an odd header."""
    if data[:2] != b"\xff\xd8":
        return None
    position, frame_at, is_sequential, is_ycbcr, orientation = 2, 0, False, True, 0
    try:
        while True:
            marker, length = _SEGMENT(data, position)
            kind, start, position = marker - 0xFF00, position + 4, position + 2 + length
            if kind == _SCAN:
                break
            if not _BASELINE <= kind < 0xFF:
                return None
            if kind <= _PROGRESSIVE:
                if frame_at:
                    return None
                frame_at, is_sequential = start, kind != _PROGRESSIVE
            elif kind == _APP1 and not orientation:
                if data[start : start + 6] == b"Exif\0\0":
                    orientation = _orientation(data[start + 6 : position])
                elif b"tiff:Orientation" in bytes(data[start:position]):
                    return None
            elif kind == _ADOBE and data[start : start + 5] == b"Adobe":
                is_ycbcr = data[start + 11] == 1
        if not frame_at:
            return None
        bits, height, width, planes = _FRAME(data, frame_at)
        is_one_scan = is_sequential and data[start] == planes
    except (struct.error, IndexError):
        return None
    check_size(height, width)
    if bits != 8 or planes not in (1, 3) or not (0 < height < _MAX_SIDE and 0 < width < _MAX_SIDE):
        return None
    components = bytes(data[frame_at + 6 : frame_at + 6 + 3 * planes])
    is_usual = is_ycbcr and components[::3] in _USUAL_IDS and components[1::3] in _USUAL_SAMPLING
    return Jpeg(
        data,
        (height, width),
        orientation if 1 <= orientation <= 8 else 1,
        planes == 1,
        is_one_scan and (planes == 1 or is_usual),
        frame_at + 1 if is_one_scan else None,
    )


def _orientation(tiff: FileBytes) -> int:
    """From EXIF's first directory, or 0. Pillow's parser would take ten times as long."""
    order = {b"II": "<", b"MM": ">"}.get(bytes(tiff[:2]), "?")
    with suppress(struct.error):  # damaged metadata is no reason to lose sound pixels
        (start,) = struct.unpack_from(f"{order}I", tiff, 4)
        (count,) = struct.unpack_from(f"{order}H", tiff, start)
        for place in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", tiff, place)
            if tag == ORIENTATION_TAG:
                code = order + {3: "H", 4: "I"}.get(kind, "B")
                return int(struct.unpack_from(code, tiff, place + 8)[0])
    return 0
