"""Label maps, at export: the class numbers that were saved, whatever a viewer would show."""

import re
from typing import Any

import numpy as np

from sparkdata.errors import DataError
from sparkdata.messages import column_spec, phrase
from sparkdata.model.arrays import NdArray
from sparkdata.model.images import Size
from sparkdata.sources.images.opening import open_image, saved
from sparkdata.sources.images.orientation import stated_orientation, turned, turned_size
from sparkdata.sources.images.samples import samples_of, top_level

# The last two may be lossless, but do not say so.
_LOSSY_FORMATS = {"JPEG": "JPEG", "MPO": "JPEG", "AVIF": "AVIF", "JPEG2000": "JPEG 2000"}
_LOSSY_IN_TIFF = ("jpeg", "tiff_jpeg", "webp")
_WEBP_PIXELS = re.compile(rb"VP8[ L]")
_PHOTOMETRIC_TAG, _ZERO_IS_WHITE = 262, 0
_AS_PNG = "and save it as a grey or palette PNG."
_WHICH_WAY = phrase(
    "Say how the maps were drawn: {} if on the photo as a viewer shows it, or {} if on its pixels "
    "as they are stored.",
    column_spec('sd.Mask(drawn_on="upright")'),
    column_spec('drawn_on="stored"'),
)


def saved_classes(image: Any, data: bytes) -> NdArray:
    """[H,W], upright: a palette's indices, never its colours."""
    if lossy := _lossy_format(image, data):
        raise DataError(
            f"expected a label map, found {lossy}, whose compression invents classes. "
            "Save it as PNG."
        )
    top = top_level(image, data)
    values = samples_of(image, data, top)
    if image.format == "GIF" and image.mode == "P":
        _check_palette(image, np.unique(values))
    if values.ndim == 3:
        values = _sole_band(values, image.mode)
    if image.mode == "1":
        values = (values != 0).astype(np.uint8)
    elif image.mode not in ("P", "PA", "F") and _is_stretched(image, top):
        values = np.rint(values * (top / (255 if top < 255 else 65535))).astype(np.int32)
    is_inverted = image.format == "TIFF" and image.mode in ("1", "L")
    if is_inverted and image.tag_v2.get(_PHOTOMETRIC_TAG, _ZERO_IS_WHITE) == _ZERO_IS_WHITE:
        values = top - values
    if values.itemsize < 4:
        return values
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
    if (is_wrong := whole != values).any():
        raise DataError(
            f"expected a label map of whole numbers below 2**31, found {values[is_wrong][0]}. "
            f"Give such pixels a class, {_AS_PNG}"
        )
    return whole


def placement_of(data: bytes) -> tuple[Size, int]:
    """Its size once it is upright, and the turn that makes it so."""
    image, orientation = open_image(data), stated_orientation(data)
    return turned_size(image.size[::-1], 1 if image.format == "TIFF" else orientation), orientation


def aligned(photo: tuple[Size, int], drawn_on: str | None, data: bytes) -> bytes:
    """A map that lies as its upright photo does. It may have another size, but no other shape."""
    (photo_size, turn), (size, own_turn) = photo, placement_of(data)
    fits = _is_alike(size, photo_size)
    if turn > 1 and own_turn == 1 and drawn_on != "upright":
        fits_turned = _is_alike(turned_size(size, turn), photo_size)
        if fits and fits_turned and not drawn_on:
            raise DataError(
                f"expected a label map that is turned like its photo, whose EXIF orientation is "
                f"{turn}, found one that states no turn and would fit either way. ",
                _WHICH_WAY,
            )
        if fits_turned:
            return plain_file(turned(saved_classes(open_image(data), data), turn))
        fits = fits and not drawn_on
    if not fits:
        raise DataError(
            f"expected a label map shaped like its image of {photo_size[0]} x {photo_size[1]} "
            f"pixels, found {size[0]} x {size[1]}."
        )
    return data


def plain_file(classes: NdArray) -> bytes:
    """A label map that a loader reads back as these very numbers."""
    from PIL import Image

    dtype = np.uint8 if classes.min() >= 0 and classes.max() <= 255 else np.int32
    return saved(Image.fromarray(classes.astype(dtype)), "TIFF", compression="tiff_lzw")


def _is_alike(size: Size, other: Size) -> bool:
    """Whether they have the same shape, to within a pixel."""
    return abs(size[0] * other[1] - size[1] * other[0]) <= max(*size, *other)


def _lossy_format(image: Any, data: bytes) -> str | None:
    if image.format == "WEBP" and _WEBP_PIXELS.findall(data)[:1] != [b"VP8L"]:
        return "a lossy WebP"
    if image.format == "TIFF" and image.info["compression"] in _LOSSY_IN_TIFF:
        return "a lossy TIFF"
    name = _LOSSY_FORMATS.get(image.format)
    return name and f"the lossy format {name}"


def _is_stretched(image: Any, top: int) -> bool:
    """Whether Pillow has spread the numbers over 8 or 16 bits."""
    return top < 255 or (image.format == "PPM" and image.mode == "I")


def _check_palette(gif: Any, indices: NdArray) -> None:
    """A GIF has no grey mode, so its writer numbers the levels that occur anew."""
    colours = np.reshape(gif.getpalette(), (-1, 3))[indices]
    levels = colours[:, 0]
    is_grey = (colours == levels[:, None]).all()
    if is_grey and not ((levels == indices).all() or (levels / 255 == indices).all()):
        raise DataError(
            "expected a label map, found a GIF with a grey palette, whose classes may be its "
            f"levels or its indices. Take those that are, {_AS_PNG}"
        )


def _sole_band(values: NdArray, mode: str) -> NdArray:
    first, bands = values[..., 0], values.shape[2]
    if mode not in ("LA", "PA") and not (
        mode in ("RGB", "RGBA") and (values[..., 1:3] == values[..., :1]).all()
    ):
        raise DataError(
            f"expected a label map with a whole number for each pixel, found mode {mode}. "
            f"Turn its colours into class numbers, {_AS_PNG}"
        )
    if bands in (2, 4):
        # Alpha says nothing of its own if each class has just one, as a clear background does.
        alpha_of = np.zeros(int(first.max()) + 1, values.dtype)
        alpha_of[first] = values[..., -1]
        if (alpha_of[first] != values[..., -1]).any():
            raise DataError(
                "expected a label map with one number for each pixel, found others in its alpha "
                f"channel or fourth band. Take the band that holds the classes, {_AS_PNG}"
            )
    return first
