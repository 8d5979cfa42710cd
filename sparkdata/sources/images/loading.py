"""Images that are stored encoded, at load: a box of each is decoded into its place in a batch."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparkdata.model.arrays import NdArray
from sparkdata.model.images import ImageFacts, Size
from sparkdata.sources.images.jpeg import decode_box
from sparkdata.sources.images.jpeg_header import Jpeg, read_header
from sparkdata.sources.images.opening import FileBytes, in_colours, nearest, open_image, planes_of
from sparkdata.sources.images.orientation import orientation_of, turned_size, upright


def classes_of(image: Any) -> NdArray:
    """The numbers of a stored label map, upright. Export sees to it that these are its classes."""
    image.load()
    values = np.asarray(upright(image, orientation_of(image)))
    return values != 0 if image.mode == "1" else np.atleast_3d(values)[..., 0]


class EncodedImage(NamedTuple):
    data: FileBytes
    size: Size  # once upright
    jpeg: Jpeg | None

    @classmethod
    def of(cls, data: FileBytes) -> "EncodedImage":
        """Reads the header alone, and refuses one that claims a huge picture. Keeps `data`."""
        if jpeg := read_header(data):
            return cls(data, turned_size(jpeg.size, jpeg.orientation), jpeg)
        image = open_image(data)
        return cls(data, turned_size(image.size[::-1], orientation_of(image)), None)

    def decode(self, box: Sequence[float], out: NdArray, facts: ImageFacts, order: str) -> None:
        """`box` is from and to in rows, and then in columns. Either runs backwards to mirror."""
        if self.jpeg:
            try:
                return decode_box(self.jpeg, box, out, order)
            except ValueError:  # such as a rare subsampling of colours, which Pillow reads
                pass
        ascending = (*sorted(box[:2]), *sorted(box[2:]))
        if facts.channels is None:
            pixels = nearest(classes_of(open_image(self.data)), ascending, out.shape)
        else:
            image = self._by_pillow(ascending, out.shape[1:], facts)
            pixels = planes_of(image, facts.channels, order)
        out[:] = pixels[..., :: -1 if box[0] > box[1] else 1, :: -1 if box[2] > box[3] else 1]
        return None

    def _by_pillow(self, box: Sequence[float], size: Size, facts: ImageFacts) -> Any:
        from PIL import Image

        image = open_image(self.data)
        image.load()
        image = in_colours(upright(image, orientation_of(image)), facts)
        top, bottom, left, right = (round(end, 6) for end in box)
        # Cut first, or the filter would reach beyond the box.
        image = image.crop((int(left), int(top), math.ceil(right), math.ceil(bottom)))
        inner = left % 1, top % 1, right - int(left), bottom - int(top)
        return image.resize(size[::-1], Image.Resampling.BILINEAR, inner)
