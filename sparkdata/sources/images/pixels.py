"""Images that are stored as pixels: decoded at export, and brought to one size."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sparkdata.model.arrays import NdArray
from sparkdata.sources.images.formats import ImageFormat
from sparkdata.sources.images.jpeg_damage import check_whole
from sparkdata.sources.images.label_maps import saved_classes
from sparkdata.sources.images.opening import each_image, in_colours, nearest, open_image, planes_of
from sparkdata.sources.images.orientation import orientation_of, turned_size, upright
from sparkdata.sources.images.samples import corrected

_LARGE_PIXELS = 1 << 16


def decode_images(
    encoded: Sequence[bytes | None], wanted: ImageFormat
) -> tuple[NdArray, dict[int, str]]:
    """One image per input, and by position the reasons why some are left black."""
    images = np.zeros((len(encoded), *wanted.shape), wanted.dtype)
    failures: dict[int, str] = {}
    decode = partial(_label_map if wanted.is_label_map else _image, wanted)
    for row, pixels in each_image(decode, encoded, failures):
        images[row] = pixels
    return images, failures


def _image(wanted: ImageFormat, data: bytes) -> NdArray:
    from PIL import Image

    assert wanted.size
    image = open_image(data)
    image = corrected(image, data, wanted) or image
    # JPEG decodes much faster at 1/2 to 1/8 scale. Staying at twice the target keeps the quality.
    least = 2 * max(wanted.size)
    drafted = image.draft(None, (least, least))
    # The check decodes a JPEG just as Pillow would, so its pixels spare a second decoding.
    pixels = check_whole(data, "RGB" if image.mode == "RGB" else "GRAY", image.size[::-1])
    if pixels is None or pixels.shape != (*image.size[::-1], len(image.getbands())):
        image.load()
        orientation = orientation_of(image)
    else:
        orientation = orientation_of(image)
        image = Image.frombytes(image.mode, image.size, pixels)
    size = turned_size(wanted.size, orientation)[::-1]
    box: Any = drafted[1] if drafted else (0, 0, *image.size)
    if wanted.resize == "crop":
        box = centre(box[2], box[3], size)
    # Averaging by a whole factor first is a third faster. Lossless formats are not approximated.
    gap = 1.0 if drafted and image.width * image.height >= _LARGE_PIXELS else None
    if image.mode == "RGBX":
        image = Image.merge("RGBA", image.resize(size, Image.Resampling.BILINEAR, box).split())
    else:
        image = in_colours(image, wanted.facts).resize(size, Image.Resampling.BILINEAR, box, gap)
    return planes_of(upright(image, orientation), wanted.channels, wanted.channel_order)


def _label_map(wanted: ImageFormat, data: bytes) -> NdArray:
    assert wanted.size
    values = saved_classes(open_image(data), data)
    left, top, (bottom, right) = 0, 0, values.shape
    if wanted.resize == "crop":
        left, top, right, bottom = centre(right, bottom, wanted.size[::-1])
    return nearest(values, (top, bottom, left, right), wanted.size)


def centre(width: float, height: float, size: tuple[int, int]) -> Any:
    """The left, top, right and bottom of what `resize="crop"` keeps. `size` is width first."""
    scale = min(width / size[0], height / size[1])
    left, top = max(0, (width - size[0] * scale) / 2), max(0, (height - size[1] * scale) / 2)
    return left, top, width - left, height - top
