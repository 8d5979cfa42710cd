"""Ordinary JPEGs, which are most photos: libjpeg-turbo decodes them, and OpenCV resizes them."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from sparkdata.errors import DataError, missing_extra
from sparkdata.model.arrays import NdArray
from sparkdata.model.images import Size
from sparkdata.sources.images.opening import ORIENTATION_TAG, check_size

_SEQUENTIAL, _PROGRESSIVE, _SCAN, _TABLES, _APP1 = (0xC0, 0xC1), 0xC2, 0xDA, 0xDB, 0xE1
_SEGMENT = struct.Struct(">BBH")
_FRAME = struct.Struct(">BHHB")
_MAX_SIDE = 32_000  # OpenCV warps nothing larger
# For each EXIF orientation: whether, once transposed or not, rows and columns run backwards.
_BACKWARDS = {
    1: (0, 0),
    2: (0, 1),
    3: (1, 1),
    4: (1, 0),
    5: (0, 0),
    6: (0, 1),
    7: (1, 1),
    8: (1, 0),
}
# libjpeg's warnings for pixels that it had to make up. Its others are of harmless oddities.
_LOSSES = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
_ALIASING = 1.3  # shrinking by less than this differs little from Pillow's filter
_SOFTENING = 1.75  # up to here, so does a blur that stops at the edges of JPEG's blocks
_FINEST_STEP = 4  # of the highest frequency: steps stay whole, so small ones cannot shrink
# The row and the column of each frequency, in a table's zigzag order.
_ZIGZAG = np.array(sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))).T


class Jpeg(NamedTuple):
    data: bytes
    size: Size  # as stored
    orientation: int
    is_grey: bool
    height_at: int | None  # in `data`, if the rows come in one scan, from the top down
    tables_at: tuple[int, ...]  # of each quantization table, if all can be softened


@cache
def require_decoders() -> tuple[Any, Any]:
    try:
        import cv2
        import simplejpeg
    except ImportError:
        raise missing_extra("images", "Keeping images encoded") from None
    return simplejpeg, cv2


def read_header(data: bytes) -> Jpeg | None:
    """None for all that is left to Pillow: other formats, CMYK, 12 bits, or an odd header."""
    if not data.startswith(b"\xff\xd8"):
        return None
    position, frame, orientation = 2, None, 0
    tables: list[int] = []
    try:
        while True:
            mark, kind, length = _SEGMENT.unpack_from(data, position)
            start, position = position + 4, position + 2 + length
            if mark != 0xFF or not 0xC0 <= kind < 0xFF or kind == _SCAN:
                break
            if kind in (*_SEQUENTIAL, _PROGRESSIVE):
                if frame:
                    return None
                frame = kind, start + 1, *_FRAME.unpack_from(data, start)
            elif kind == _TABLES:
                tables += range(start + 1, position, 65)
            elif kind == _APP1 and data.startswith(b"Exif\0\0", start):
                orientation = orientation or _orientation(data[start + 6 : position])
            elif kind == _APP1 and not orientation and b"tiff:Orientation" in data[start:position]:
                return None
        if (mark, kind) != (0xFF, _SCAN) or not frame:
            return None
        kind, height_at, bits, height, width, planes = frame
        is_one_scan = kind in _SEQUENTIAL and data[start] == planes
        if not all(data[at - 1] < 16 and data[at + 63] >= _FINEST_STEP for at in tables):
            tables = []  # of 16 bits, or too fine
    except (struct.error, IndexError):
        return None
    check_size(height, width)
    if bits != 8 or planes not in (1, 3) or not (0 < height < _MAX_SIDE and 0 < width < _MAX_SIDE):
        return None
    orientation = orientation if orientation in _BACKWARDS else 1
    height_at = height_at if is_one_scan else None
    return Jpeg(data, (height, width), orientation, planes == 1, height_at, tuple(tables))


def is_flawless(jpeg: Jpeg) -> bool:
    """Reads all of its data, at the smallest scale. Raises if part of the picture is lost."""
    try:
        require_decoders()[0].decode_jpeg(jpeg.data, "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        if any(words in str(error).lower() for words in _LOSSES):
            raise DataError(f"expected an image, found a damaged one ({error}).") from None
        return False
    return True


def decode_box(jpeg: Jpeg, box: Sequence[float], out: NdArray, channel_order: str) -> None:
    """Fills [C,H,W] from a box of the upright image, mirrored if its columns run backwards.

    Raises ValueError for what this decoder cannot read.
    """
    simplejpeg, cv2 = require_decoders()
    is_transposed, (is_upended, is_mirrored) = jpeg.orientation >= 5, _BACKWARDS[jpeg.orientation]
    height, width = jpeg.size[::-1] if is_transposed else jpeg.size
    rows = (height - box[1], height - box[0]) if is_upended else box[:2]
    columns = sorted((width - box[2], width - box[3]) if is_mirrored else box[2:])
    is_mirrored ^= box[2] > box[3]
    size = out.shape[1:]
    if is_transposed:
        rows, columns, size = columns, list(rows), size[::-1]
    ratios = (rows[1] - rows[0]) / size[0], (columns[1] - columns[0]) / size[1]

    # Only these scales have fast code. With no pixels to spare, a box that begins between two
    # would blur. A tiny image would leave the decoder a choice of scales.
    spare = min(ratios) / _ALIASING if jpeg.size[1] >= 64 else 1
    shrink = next((n for n in (8, 4, 2) if n < spare), 1)
    data = bytearray(jpeg.data)
    needs_blur = max(ratios) / shrink > _ALIASING
    if jpeg.tables_at and 1 < max(ratios) <= _SOFTENING:
        needs_blur, down, across = False, round(ratios[0], 1), round(ratios[1], 1)
        for at in jpeg.tables_at:
            data[at : at + 64] = _softened(jpeg.data[at : at + 64], down, across)
    (height, width), needed = jpeg.size, math.ceil(rows[1]) + 2 * shrink
    if jpeg.height_at and needed < height:
        # Told that the image ends below the box, the decoder skips the rest.
        height = needed
        data[jpeg.height_at : jpeg.height_at + 2] = height.to_bytes(2)
    is_grey = len(out) == 1 or (jpeg.is_grey and len(out) == 3)
    pixels = simplejpeg.decode_jpeg(
        data,
        "GRAY" if is_grey else f"{channel_order}A",  # four bytes decode faster than three
        min_height=-(-height // shrink) if shrink > 1 else 0,
        min_width=-(-width // shrink) if shrink > 1 else 0,
        fastdct=False,  # it would save a twentieth, and darken every pixel by most of a level
        strict=False,
    )

    pixels = _resized(pixels, [end / shrink for end in (*rows, *columns)], size, needs_blur)
    if is_transposed:
        pixels = cv2.transpose(pixels)
    if is_upended or is_mirrored:
        pixels = cv2.flip(pixels, 1 if not is_upended else -is_mirrored)
    if is_grey:
        out[:] = pixels.reshape(out.shape[1:])
    elif out.flags.c_contiguous:
        cv2.split(pixels, [*out, np.empty_like(out[0])][:4])  # left to OpenCV, it takes thrice
    else:  # with padding beside it
        out[:] = pixels.transpose(2, 0, 1)[: len(out)]


def _resized(pixels: NdArray, box: Sequence[float], size: Sequence[int], needs_blur: bool) -> Any:
    """Bilinear, after as much blur as Pillow's wider filter has beyond that."""
    cv2 = require_decoders()[1]
    top, bottom, left, right = (round(end, 6) for end in box)
    pixels = pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
    ys, xs = (top % 1, (bottom - top) / size[0]), (left % 1, (right - left) / size[1])
    is_whole = not (top % 1 or bottom % 1 or left % 1 or right % 1)
    if is_whole and pixels.shape[:2] == size:
        return pixels
    if needs_blur:
        pixels = cv2.sepFilter2D(
            pixels,
            -1,
            _blur(round(xs[1], 1)),
            _blur(round(ys[1], 1)),
            borderType=cv2.BORDER_REFLECT,
        )
    if is_whole:
        return cv2.resize(pixels, size[::-1])
    matrix = [[xs[1], 0, xs[0] + (xs[1] - 1) / 2], [0, ys[1], ys[0] + (ys[1] - 1) / 2]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        pixels, np.array(matrix), size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


@lru_cache(256)
def _blur(ratio: float) -> NdArray:
    """A triangle of half-width r has the variance r * r / 6, of which bilinear brings 1 / 6."""
    if ratio <= 2:
        side = max(ratio * ratio - 1, 0) / 12
        return np.array([side, 1 - 2 * side, side], np.float32)
    weights = ratio - np.abs(np.arange(1 - math.ceil(ratio), math.ceil(ratio)))
    return np.asarray(weights / weights.sum(), np.float32)


@lru_cache(4096)
def _softened(table: bytes, down: float, across: float) -> bytes:
    """The decoder multiplies each frequency by its step here, so smaller steps blur for free."""
    ratios, cycles = np.maximum([[down], [across]], 1), _ZIGZAG / 16
    gains = (np.sinc(cycles * ratios) / np.sinc(cycles)).prod(0) ** 2  # one triangle over the other
    return bytes(np.rint(np.frombuffer(table, np.uint8) * gains).astype(np.uint8))


def _orientation(tiff: bytes) -> int:
    """From EXIF's first directory, or 0. Pillow's parser would take ten times as long."""
    order = {b"II": "<", b"MM": ">"}.get(tiff[:2], "?")
    with suppress(struct.error):  # damaged metadata is no reason to lose sound pixels
        (start,) = struct.unpack_from(f"{order}I", tiff, 4)
        (count,) = struct.unpack_from(f"{order}H", tiff, start)
        for place in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", tiff, place)
            if tag == ORIENTATION_TAG:
                code = order + {3: "H", 4: "I"}.get(kind, "B")
                return int(struct.unpack_from(code, tiff, place + 8)[0])
    return 0
