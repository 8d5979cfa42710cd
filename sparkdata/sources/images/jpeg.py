"""Ordinary JPEGs, which are most photos: libjpeg-turbo decodes them, and OpenCV resizes them.

Every OpenCV call is given its output: to allocate one, it would take the GIL a second time.
"""

import math
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sparkdata.errors import missing_extra
from sparkdata.model.arrays import NdArray
from sparkdata.sources.images.jpeg_header import Jpeg
from sparkdata.sources.images.orientation import flips_of

_ALIASING = 1.3  # shrinking by less than this differs little from Pillow's filter
_MIN_SKIPPED_SHARE = 1 / 32  # of the rows: fewer do not repay a copy of the file under the GIL
_MAX_KEPT_BYTES = 4 << 20  # of each of a thread's two buffers


class _Scratch(threading.local):
    """Two buffers for each thread, written in turn. New ones would cost page faults."""

    def __init__(self) -> None:
        self.buffers = [np.empty(0, np.uint8)] * 2

    def take(self, *shape: int) -> NdArray:
        """It overwrites the array before the last."""
        buffers, size = self.buffers, math.prod(shape)
        buffers.reverse()
        if size > _MAX_KEPT_BYTES:
            return np.empty(shape, np.uint8)
        if size > len(buffers[0]):
            buffers[0] = np.empty(size, np.uint8)
        return np.ndarray(shape, np.uint8, buffers[0])


_scratch = _Scratch()


@cache
def require_decoders() -> tuple[Any, Any]:
    try:
        import cv2
        import simplejpeg
    except ImportError:
        raise missing_extra("images", "Decoding images") from None
    return simplejpeg, cv2


def decode_box(jpeg: Jpeg, box: Sequence[float], out: NdArray, channel_order: str) -> None:
    """Fills [C,H,W] from a box of the upright image, mirrored along an axis that runs backwards.

    Raises ValueError for what this decoder cannot read.
    """
    cv2 = require_decoders()[1]
    top, bottom, left, right = box
    channels, height, width = out.shape
    is_transposed, (is_upended, is_mirrored) = jpeg.orientation >= 5, flips_of(jpeg.orientation)
    if is_upended:
        end = jpeg.size[is_transposed]
        top, bottom = end - top, end - bottom
    if is_mirrored:
        end = jpeg.size[not is_transposed]
        left, right = end - left, end - right
    if is_upended := top > bottom:
        top, bottom = bottom, top
    if is_mirrored := left > right:
        left, right = right, left
    if is_transposed:
        top, bottom, left, right, height, width = left, right, top, bottom, width, height

    # Only these scales have fast code. With no pixels to spare, a box that begins between two
    # would blur. A tiny image would leave the decoder a choice of scales.
    down, across = (bottom - top) / height, (right - left) / width
    spare = min(down, across) / _ALIASING if jpeg.size[1] >= 64 else 1
    shrink = 1 if spare <= 2 else 2 if spare <= 4 else 4 if spare <= 8 else 8
    is_grey = channels == 1 or (jpeg.is_grey and channels == 3)
    pixels = _decoded(jpeg, bottom, shrink, "GRAY" if is_grey else channel_order + "A")

    inner = top / shrink, bottom / shrink, left / shrink, right / shrink
    pixels = _resized(pixels, inner, height, width, max(down, across) / shrink > _ALIASING)
    if is_transposed:
        pixels = cv2.transpose(pixels, _scratch.take(width, height, pixels.shape[2]))
    if is_upended or is_mirrored:
        axes = -is_mirrored if is_upended else 1
        pixels = cv2.flip(pixels, axes, _scratch.take(*pixels.shape))
    if is_grey or not out.flags.c_contiguous:  # one plane for all, or padding beside them
        out[:] = pixels.transpose(2, 0, 1)[:channels]
    else:
        alpha = out[3] if channels == 4 else _scratch.take(*out.shape[1:])
        cv2.split(pixels, (out[0], out[1], out[2], alpha))


def _decoded(jpeg: Jpeg, bottom: float, shrink: int, colours: str) -> Any:
    """[H,W,1] or [H,W,4], down to that row at least. Four bytes are resized faster than three."""
    data: Any = jpeg.data
    (height, width), needed = jpeg.size, math.ceil(bottom) + 2 * shrink
    if jpeg.height_at and needed < height * (1 - _MIN_SKIPPED_SHARE):
        # Told that the image ends below the box, the decoder skips the rest.
        data, height = bytearray(data), needed
        data[jpeg.height_at : jpeg.height_at + 2] = height.to_bytes(2)
    height, width = -(-height // shrink), -(-width // shrink)
    return require_decoders()[0].decode_jpeg(
        data,
        colours,
        fastdct=False,  # it would save a twentieth, and darken every pixel by most of a level
        min_height=height if shrink > 1 else 0,
        min_width=width if shrink > 1 else 0,
        buffer=_scratch.take(height * width * (1 if colours == "GRAY" else 4)),
        strict=False,
    )


def _resized(
    pixels: NdArray, box: Sequence[float], height: int, width: int, needs_blur: bool
) -> Any:
    """Bilinear, after as much blur as Pillow's wider filter has beyond that."""
    cv2 = require_decoders()[1]
    top, bottom, left, right = box
    if top % 1 or bottom % 1 or left % 1 or right % 1:  # perhaps only by a rounding error
        top, bottom, left, right = (round(end, 6) for end in box)
    is_whole = not (top % 1 or bottom % 1 or left % 1 or right % 1)
    pixels = pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
    down, across = (bottom - top) / height, (right - left) / width
    if is_whole and down == across == 1:
        return pixels
    if needs_blur:
        blurs = _blur(round(across, 1)), _blur(round(down, 1))
        pixels = cv2.sepFilter2D(pixels, -1, *blurs, pixels, borderType=cv2.BORDER_REFLECT)
    resized = _scratch.take(height, width, pixels.shape[2])
    if is_whole:  # warping is quicker, but would start OpenCV's threads even for a small image
        return cv2.resize(pixels, (width, height), resized)
    matrix = [[across, 0, left % 1 + (across - 1) / 2], [0, down, top % 1 + (down - 1) / 2]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        pixels, np.array(matrix), (width, height), resized, flags, cv2.BORDER_REPLICATE
    )


@lru_cache(256)
def _blur(ratio: float) -> NdArray:
    """A triangle of half-width r has the variance r * r / 6, of which bilinear brings 1 / 6."""
    if ratio <= 2:
        side = max(ratio * ratio - 1, 0) / 12
        return np.array([side, 1 - 2 * side, side], np.float32)
    weights = ratio - np.abs(np.arange(1 - math.ceil(ratio), math.ceil(ratio)))
    return np.asarray(weights / weights.sum(), np.float32)
