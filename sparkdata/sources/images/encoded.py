"""Images that are stored encoded, at export: the first frame is checked, and shrunk if asked.

A file that the loader would misread is replaced by a plain one, so the loader has no such cases.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sparkdata.model.images import ImageFacts
from sparkdata.sources.images.formats import ImageFormat
from sparkdata.sources.images.jpeg import require_decoders
from sparkdata.sources.images.jpeg_damage import check_whole
from sparkdata.sources.images.label_maps import plain_file, saved_classes
from sparkdata.sources.images.loading import EncodedImage, classes_of
from sparkdata.sources.images.opening import each_image, in_colours, open_image, saved
from sparkdata.sources.images.orientation import orientation_of, turned_size, upright
from sparkdata.sources.images.samples import corrected

_QUALITY = 90  # of a shrunk photo, unless another is given
_LOSSY = ("JPEG", "MPO", "WEBP", "JPEG2000", "AVIF")


def prepare_encoded(
    encoded: Sequence[bytes | None], wanted: ImageFormat
) -> tuple[list[bytes], dict[int, str]]:
    """The bytes to store for each input, and by position the reasons why some have none."""
    require_decoders()
    failures: dict[int, str] = {}
    prepare = _stored_label_map if wanted.is_label_map else partial(_stored_image, wanted)
    stored = dict(each_image(prepare, encoded, failures))
    return [stored.get(row, b"") for row in range(len(encoded))], failures


def _stored_label_map(data: bytes) -> bytes:
    image = open_image(data)
    size = turned_size(image.size[::-1], orientation_of(image))
    classes = saved_classes(image, data)
    is_plain = classes.shape == size and np.array_equal(classes, classes_of(image))
    return data if is_plain else plain_file(classes)


def _stored_image(wanted: ImageFormat, data: bytes) -> bytes:
    from PIL import Image

    _, size, jpeg = EncodedImage.of(data)
    short_side = min(wanted.short_side or min(size), *size)
    is_changed = short_side < min(size) or wanted.quality
    if check_whole(data) is not None and jpeg and not is_changed:
        return data
    image = open_image(data)
    if plain := corrected(image, data, wanted):
        return _stored_image(wanted, saved(plain, "PNG"))
    is_lossy = image.format in _LOSSY or wanted.quality
    drafted = image.draft(None, (short_side, short_side))
    image.load()
    orientation = orientation_of(image)
    box: Any = drafted[1] if drafted else (0, 0, *image.size)
    has_alpha = image.has_transparency_data and wanted.channels == 4
    is_grey = image.mode in ("1", "L") or image.mode.startswith(("I", "F"))
    channels = 4 if has_alpha else 1 if is_grey or wanted.channels == 1 else 3
    image = in_colours(image, ImageFacts(channels, wanted.background))
    # A PNG may state its turn after its pixels, where the loader would not look for the size.
    found = turned_size((round(box[3]), round(box[2])), orientation)
    is_misstated = not drafted and found != size
    if not (is_changed or is_misstated):
        return data
    own = found if is_misstated else size
    target = turned_size(
        (own[0] * short_side // min(own), own[1] * short_side // min(own)), orientation
    )
    image = upright(image.resize(target[::-1], Image.Resampling.BILINEAR, box), orientation)
    if has_alpha or not is_lossy:
        shrunk = saved(image, "PNG")
    else:
        shrunk = saved(image, "JPEG", quality=wanted.quality or _QUALITY)
    return data if image.size[::-1] == size and len(data) <= len(shrunk) else shrunk
