"""EXIF's orientation, from 1 to 8: how a stored image must be turned to stand upright."""

from typing import TYPE_CHECKING

from sparkdata.model.arrays import NdArray
from sparkdata.model.images import Size
from sparkdata.sources.images.opening import open_image

if TYPE_CHECKING:
    from PIL.Image import Image

ORIENTATION_TAG = 274
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def orientation_of(image: "Image") -> int:
    if not any("exif" in key or "xmp" in key for key in map(str, image.info)):
        return 1  # also for TIFF, which Pillow turns as it loads
    try:
        orientation = image.getexif().get(ORIENTATION_TAG)
    except Exception:  # damaged metadata is no reason to lose sound pixels
        return 1
    return orientation if orientation in _TURNS else 1


def stated_orientation(data: bytes) -> int:
    """As `orientation_of`, but also where Pillow turns the image itself, or must load it first."""
    image = open_image(data)
    if image.format == "TIFF":
        stated = image.getexif().get(ORIENTATION_TAG)
        return int(stated) if stated in _TURNS else 1
    if image.format == "PNG" and b"eXIf" in data:
        image.load()
    return orientation_of(image)


def turned_size(size: Size, orientation: int) -> Size:
    return size[::-1] if orientation >= 5 else size


def flips_of(orientation: int) -> tuple[bool, bool]:
    """Whether rows and columns run backwards, once an orientation from 5 on has swapped them."""
    return orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)


def upright(image: "Image", orientation: int) -> "Image":
    from PIL import Image

    return image.transpose(Image.Transpose[_TURNS[orientation]]) if orientation > 1 else image


def turned(values: NdArray, orientation: int) -> NdArray:
    """As `upright`, for [H,W,...]."""
    values = values.swapaxes(0, 1) if orientation >= 5 else values
    rows, columns = (-1 if is_flipped else 1 for is_flipped in flips_of(orientation))
    return values[::rows, ::columns]
