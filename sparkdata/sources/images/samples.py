"""The numbers that a file holds, at export. Pillow alone would lose bits and bands of some."""

from typing import Any

import numpy as np

from sparkdata.errors import DataError
from sparkdata.messages import Option, phrase
from sparkdata.model.arrays import NdArray
from sparkdata.sources.images.formats import ImageFormat
from sparkdata.sources.images.jpeg import require_decoders
from sparkdata.sources.images.opening import BANDS_TAG, BITS_TAG, OTHER_BANDS, to_eight_bits
from sparkdata.sources.images.orientation import orientation_of, turned, upright

_PLANAR_TAG, _EXTRA_BANDS_TAG, _NUMBER_TYPE_TAG = 284, 338, 339
_SIGNED = 2
_FULL = 65535
# Sensors of 10 to 14 bits write 16-bit files, and never reach this level.
_DIM = 1 << 14
_WHICH_BITS = phrase(
    "Say how many bits the levels have, such as {}, or {} for an image that is merely dark.",
    *(Option("bits", python=f"bits={bits}") for bits in (12, 16)),
)
_FOURTH_BAND = phrase(
    "expected colours and alpha, found a fourth band that is no alpha, which only an image that is "
    "stored as pixels keeps. Give it a {}.",
    Option("size", python="size"),
)


def top_level(image: Any, data: bytes) -> int:
    """The highest number that the header allows. Call it before the image is loaded."""
    if image.format == "PPM" and "ppm" in image.tile[0][0] and image.mode != "1":
        return int(image.tile[0][3][1])
    if image.format == "PNG":
        bits = data[24]
    elif image.format == "TIFF":
        bits = image.tag_v2.get(BITS_TAG, (1,))[0]
    elif image.format == "JPEG2000":
        bits = data[data.index(b"\xff\x4f\xff\x51") + 42] % 128 + 1
    else:
        bits = 16 if image.mode.startswith(("I", "F")) else 8
    return (1 << int(bits)) - 1


def samples_of(image: Any, data: bytes, top: int) -> NdArray:
    """[H,W] or [H,W,bands], upright. Pillow's reading stands for files of under 8 bits."""
    tags = getattr(image, "tag_v2", {})
    has_extra, is_wide = _has_extra_bands(image), image.mode in ("I", "F")
    is_deep_colour = top > 255 and len(image.getbands()) > 1
    if has_extra and (image.mode, tags[BANDS_TAG]) != ("RGB", 4):
        raise DataError(
            f"expected an image, found a TIFF of {tags[BANDS_TAG]} bands. {OTHER_BANDS}"
        )
    if is_deep_colour and tags.get(_PLANAR_TAG) == 2:
        raise DataError(
            "expected an image, found a 16-bit TIFF with each band in a plane of its own. Save it "
            "with its bands interleaved by pixel."
        )
    # Pillow swaps the bytes of a compressed big-endian TIFF twice.
    is_misread = has_extra or is_deep_colour or (is_wide and data[:2] == b"MM")
    if is_misread and image.mode != "CMYK":
        return turned(_by_opencv(data), orientation_of(image))
    image.load()
    values = np.asarray(upright(image, orientation_of(image)))
    is_signed = tags.get(_NUMBER_TYPE_TAG, (1,))[0] == _SIGNED
    if image.format == "TIFF" and image.mode in ("L", "I"):
        return values.view(f"{'i' if is_signed else 'u'}{values.itemsize}")
    return values


def corrected(image: Any, data: bytes, wanted: ImageFormat) -> Any:
    """An upright image of 8 bits, or None if the given one will be read right as it is.

    Four bands that are no colours and alpha have the mode RGBX, which Pillow resizes one by one.
    """
    from PIL import Image

    top, has_extra = top_level(image, data), _has_extra_bands(image)
    is_scaled_by_pillow = image.format != "TIFF" and top != _FULL
    if not has_extra and (top <= 255 or is_scaled_by_pillow or image.mode == "CMYK"):
        return None
    values = samples_of(image, data, top)
    alpha = None
    if values.ndim == 3 and not (has_extra and wanted.channels == 4):
        alpha = values[..., 3] >> 8 if values.shape[2] == 4 and not has_extra else None
        values = values[..., :3]
    assumed = 1 if values.dtype.kind == "f" else _FULL
    white = min(top, assumed)
    if wanted.bits and top > 255:
        white = (1 << wanted.bits) - 1
    elif white == _FULL and 0 < values.max() < _DIM and values.min() >= 0:
        raise DataError(
            f"expected the levels of a 16-bit image to reach towards {_FULL:,}, found none above "
            f"{values.max():,}, of which 8 bits would keep few. ",
            _WHICH_BITS,
        )
    pixels = to_eight_bits(values, white)
    if pixels.shape[2:] == (4,):
        if not wanted.size:
            raise DataError(_FOURTH_BAND)
        return Image.frombytes("RGBX", pixels.shape[1::-1], pixels.tobytes())
    if white == assumed and not has_extra and data[:2] != b"MM":
        return None
    return Image.fromarray(pixels if alpha is None else np.dstack([pixels, alpha.astype(np.uint8)]))


def _has_extra_bands(image: Any) -> bool:
    """Whether it has bands beside colours and alpha, such as near infrared."""
    return image.format == "TIFF" and 0 in image.tag_v2.get(_EXTRA_BANDS_TAG, ())


def _by_opencv(data: bytes) -> NdArray:
    cv2 = require_decoders()[1]
    values: NdArray | None = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise DataError("expected an image, found a damaged one (OpenCV cannot decode it).")
    return values if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]
