"""Images and label maps, and what a row's or a shard's images must have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_bytes, is_text
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.problems import Problems, report_failures
from sparkdata.encoding.cells.strings import report_too_long
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.blobs import Blobs
from sparkdata.model.kinds.registry import KindName
from sparkdata.model.schema import Schema, by_slot, with_image_sizes
from sparkdata.model.slots import Slot
from sparkdata.sources.images.encoded import prepare_encoded
from sparkdata.sources.images.formats import ImageFormat
from sparkdata.sources.images.loading import EncodedImage
from sparkdata.sources.images.pixels import decode_images


@dataclass(frozen=True)
class Images(Cell):
    format: ImageFormat

    alone_as = "an image"

    @property
    def array_kind(self) -> KindName:
        return "dense" if self.format.size else "image"

    def accepts(self, kind: pa.DataType) -> bool:
        return is_bytes(kind)

    def expectation(self, kind: pa.DataType) -> str:
        hint = " If these are paths, read them into a binary column, or use an ImageRecordReader."
        return f"an image must be the bytes of its file.{hint * is_text(kind)}"

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> NdArray | Blobs:
        """Pixels as [rows, values], or the bytes of their files."""
        images: NdArray | Blobs
        if self.format.size:
            pixels, failures = decode_images(array.to_pylist(), self.format)
            images = pixels.reshape(len(array), int(np.prod(self.format.shape)))
        else:
            kept, failures = prepare_encoded(array.to_pylist(), self.format)
            images = Blobs.of(np.fromiter(kept, object))
            report_too_long(problems, np.diff(images.offsets))
        report_failures(problems, failures)
        return images

    def to_json(self) -> dict[str, Any]:
        return self.format.to_json()

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "Images":
        return cls(ImageFormat.from_json(entry))

    def as_specified(self) -> "Images":
        """A label map took its `resize` from its image."""
        return self.changed(resize="stretch") if self.format.is_label_map else self

    def changed(self, **settings: Any) -> "Images":
        return Images(replace(self.format, **settings))


def with_sizes_in(schema: Schema, arrays: Mapping[Slot, Any]) -> Schema:
    """So that a loader can tell from the log whether its steps suit every image."""
    slots = [slot for slot, array in by_slot(schema).items() if array.kind == "image"]
    sizes = {s: {EncodedImage.of(bytes(v)).size for v in arrays[s].views()} for s in slots}
    return with_image_sizes(schema, sizes) if slots else schema
