"""Images of any common kind through Pillow: their limits, their colours and their errors."""

import io
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from sparkdata.errors import DataError, message_of, missing_extra
from sparkdata.messages import Option, phrase
from sparkdata.model.arrays import NdArray
from sparkdata.model.images import ImageFacts, Size

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")
FileBytes: TypeAlias = bytes | memoryview

# A few kilobytes of PNG can claim gigabytes of pixels.
_MAX_PIXELS = 80_000_000
_TOO_LARGE = f"expected an image of at most {_MAX_PIXELS:,} pixels, found a larger one."
# Not all that Pillow knows: for EPS it would run Ghostscript on the user's data.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
BITS_TAG, BANDS_TAG = 258, 277
OTHER_BANDS = "Save it as grey or RGB of 8 or 16 bits, or export its numbers with sd.Array."
_OTHER_BITS = phrase("Say how many bits the levels have with {}.", Option("bits", python="bits="))
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_PNG_METADATA = (b"iCCP", b"zTXt", b"iTXt")


@cache
def require_pillow() -> tuple[str, ...]:
    """The formats that this installation can read."""
    try:
        from PIL import Image
    except ImportError:
        raise missing_extra("images", "Decoding images") from None
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def each_image(
    function: Callable[[bytes], T], encoded: Sequence[bytes | None], failures: dict[int, str]
) -> Iterator[tuple[int, T]]:
    """The position and result of each sound image. `failures` gets the reasons for the others."""
    require_pillow()
    for row, data in enumerate(encoded):
        try:
            if not data:
                found = "null" if data is None else "no bytes"
                raise DataError(f"expected an image, found {found}.")
            result = _despite_large_metadata(function, data)
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # Pillow's decoders raise a dozen kinds on damaged input
            failures[row] = _explain(error, data)
        else:
            yield row, result


def _despite_large_metadata(function: Callable[[bytes], T], data: bytes) -> T:
    """Pillow refuses a PNG whose colour profile or notes unpack to over 1 MB. Neither is used."""
    try:
        return function(data)
    except ValueError as error:
        if "MAX_TEXT" not in str(error):
            raise
    kept, position = bytearray(data[:8]), 8
    while position < len(data):
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if data[position + 4 : position + 8] not in _PNG_METADATA:
            kept += data[position:end]
        position = end
    return function(bytes(kept))


def check_size(height: int, width: int) -> None:
    if height * width > _MAX_PIXELS:
        raise DataError(_TOO_LARGE)


def open_image(data: FileBytes) -> Any:
    """Reads no more than the header."""
    from PIL import Image

    image = Image.open(io.BytesIO(data), formats=require_pillow())
    check_size(image.height, image.width)
    if image.format == "JPEG":
        image.decodermaxblock = len(data)  # it is all in memory, so one call decodes it
    return image


def saved(image: "Image", kind: str, **options: Any) -> bytes:
    image.info = {}  # above all its turn, which has been made
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def planes_of(image: "Image", channels: int, channel_order: str) -> NdArray:
    """[C,H,W], or one grey plane that stands for all three."""
    # Pillow picks out planes three times as fast as NumPy transposes them.
    bands = "L" if image.mode == "L" else f"{channel_order}A"[:channels]
    planes = b"".join([image.tobytes("raw", band) for band in bands])
    return np.frombuffer(planes, np.uint8).reshape(-1, image.height, image.width)


def nearest(values: NdArray, box: Sequence[float], size: Size) -> NdArray:
    """`box` is from and to in rows, and then in columns."""
    for axis, (start, stop) in enumerate((box[:2], box[2:])):
        centres = start + (np.arange(size[axis]) + 0.5) * ((stop - start) / size[axis])
        # Where a centre lies between two pixels, rounding errors must not choose.
        values = values.take((centres + 1e-6).astype(np.intp), axis, mode="clip")
    return values


def in_colours(image: "Image", wanted: ImageFacts) -> "Image":
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_eight_bits(np.asarray(image), 1 if image.mode == "F" else 65535))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if wanted.background is not None:
            behind = Image.new("RGBA", image.size, (wanted.background,) * 3)
            image = Image.alpha_composite(behind, image)
    mode = _MODES[wanted.channels or 1]
    is_ready = image.mode == mode or (image.mode, mode) == ("L", "RGB")
    return image if is_ready else image.convert(mode)


def to_eight_bits(pixels: NdArray, white: int) -> NdArray:
    """Pillow's own conversion clips at 255, which turns a 16-bit image white."""
    if not (pixels.min() >= 0 and pixels.max() <= white):
        raise DataError(
            f"expected pixel values from 0 to {white}, found {pixels.min()} to {pixels.max()}. ",
            _OTHER_BITS if pixels.min() >= 0 else "Map them onto that range first.",
        )
    return np.asarray(np.rint(pixels.astype(np.float32) * np.float32(255 / white)), np.uint8)


def _explain(error: Exception, data: bytes | None) -> str:
    from PIL import Image, UnidentifiedImageError

    if isinstance(error, DataError):
        return message_of(error)
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return _TOO_LARGE
    data = bytes(data or b"")
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS:
        return (
            "expected an image, found a HEIC (HEIF) photo, which Pillow cannot read. "
            "Convert it to JPEG, for example with heif-convert."
        )
    if isinstance(error, UnidentifiedImageError):
        found = _tiff_layout(data) or f"bytes that start with {data[:16]!r}."
        return f"expected an image, found {found}"
    return f"expected an image, found a damaged one ({str(error).rstrip('.') or repr(error)})."


def _tiff_layout(data: bytes) -> str | None:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with suppress(SyntaxError, struct.error, KeyError, IndexError, OverflowError, Warning):
        tags = ImageFileDirectory_v2(data[: 16 if data[2] == ord("+") else 8])
        (file := io.BytesIO(data)).seek(tags.next)
        tags.load(file)
        bands, bits = tags.get(BANDS_TAG, 1), tags[BITS_TAG][0]
        layout = f"{bands} band{'s' * (bands != 1)} of {bits} bits"
        return f"a TIFF with {layout}, which Pillow cannot read. {OTHER_BANDS}"
    return None
