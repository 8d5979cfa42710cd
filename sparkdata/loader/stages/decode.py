"""Encoded images become pixels, in their place in the batch, with the first moves made."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sparkdata.errors import DataError
from sparkdata.loader.batch import Batch
from sparkdata.loader.planner import Plan
from sparkdata.loader.runner import Runner
from sparkdata.model.arrays import NdArray
from sparkdata.model.memory import SMALLER_BATCH, room_for_dense
from sparkdata.model.slots import Slot
from sparkdata.sources.images.loading import EncodedImage
from sparkdata.sources.images.opening import each_image
from sparkdata.transforms.augmentation import geometry_of, padding_of
from sparkdata.transforms.decodings import Decoding
from sparkdata.transforms.draws import Draws

if TYPE_CHECKING:
    from sparkdata.devices.torch.jpeg import Crop, JpegEngine

# Images in a task, from their headers to their pixels: fewer would spend more on their geometry.
_MOST_AT_ONCE = 16


class Decoder:
    def __init__(self, plan: Plan, runner: Runner, seed: int, engine: "JpegEngine | None") -> None:
        self._plan, self._runner, self._seed, self._engine = plan, runner, seed, engine

    def __call__(self, batch: Batch) -> Batch:
        count, decodings, pixels = batch.edges[-1], self._plan.decodings, {}
        crops: dict[Slot, dict[int, Crop]] = {}  # by row, what is left to the device's engine
        if any(each.pads_to_batch for each in decodings.values()):  # its shape needs all headers
            batch = batch._replace(arrays=batch.arrays | self._headers(batch, range(count))[0])
        for slot, decoding in decodings.items():
            if self._engine and decoding.facts.channels in (1, 3):
                crops[slot] = {}
            shape = (count, *decoding.shape)
            if decoding.pads_to_batch:
                size, *_ = _regions(decoding, slot, *self._headers(batch, range(count)))
                shape = (*shape[:-2], *size)
            is_uploaded = slot in self._plan.as_stored and slot not in crops
            allocate = self._plan.device.host_array if is_uploaded else np.empty
            with room_for_dense(
                slot, count, math.prod(shape) * decoding.dtype.itemsize, SMALLER_BATCH
            ):
                pixels[slot] = allocate(shape, decoding.dtype)
        step = min(math.ceil(count / self._runner.threads), _MOST_AT_ONCE)
        parts = (range(start, min(start + step, count)) for start in range(0, count, step))
        self._runner.spread([partial(self._decode, batch, rows, pixels, crops) for rows in parts])
        arrays = batch.arrays | pixels
        for slot, own in crops.items():
            assert self._engine
            arrays[slot] = self._engine.decode(own, pixels[slot], decodings[slot].channel_order)
        return batch._replace(arrays=arrays)

    def _headers(self, batch: Batch, rows: range) -> tuple[dict[Slot, list[EncodedImage]], Draws]:
        assert batch.ids is not None
        ids = batch.ids[part := slice(rows.start, rows.stop)]
        images = {s: headers_of(batch.arrays[s][part], s, ids) for s in self._plan.decodings}
        return images, Draws(self._seed, batch.epoch, ids)

    def _decode(
        self,
        batch: Batch,
        rows: range,
        pixels: Mapping[Slot, NdArray],
        crops: Mapping[Slot, dict[int, "Crop"]],
    ) -> None:
        images, draws = self._headers(batch, rows)
        for slot, decoding in self._plan.decodings.items():
            facts, order, moves = decoding.facts, decoding.channel_order or "RGB", decoding.moves
            _, boxes, places = _regions(decoding, slot, images, draws)
            jobs = zip(rows, draws.example_ids, images[slot], boxes, places, strict=True)
            for row, example, image, box, (top, bottom, left, right) in jobs:
                out = pixels[slot][row]
                if (bottom - top, right - left) != out.shape[-2:]:
                    out[...] = padding_of(moves)
                    out = out[..., top:bottom, left:right]
                elif slot in crops and (crop := self._crop(image, box, out.shape[-2:])):
                    crops[slot][row] = crop
                    continue
                if not out.size:
                    continue
                try:
                    image.decode(box, out, facts, order)
                except (OSError, ValueError, SyntaxError, DataError) as error:
                    raise _undecodable(slot, example, str(error)) from error
                if facts.is_label_map:
                    padding_of(moves, out)

    def _crop(self, image: EncodedImage, box: list[float], size: Sequence[int]) -> "Crop | None":
        assert self._engine
        is_plain = image.jpeg and image.jpeg.is_baseline and image.jpeg.orientation == 1
        return self._engine.crop_of(image.data, image.size, box, size) if is_plain else None


def headers_of(
    encoded: NdArray | list[EncodedImage], slot: Slot, ids: NdArray
) -> list[EncodedImage]:
    """Whoever needs them before the pixels leaves this list in the batch, so each is read once."""
    if isinstance(encoded, list):
        return encoded
    failures: dict[int, str] = {}
    images = [image for _, image in each_image(EncodedImage.of, encoded.tolist(), failures)]
    for row, reason in failures.items():
        raise _undecodable(slot, ids[row], reason)
    return images


def _regions(
    decoding: Decoding, slot: Slot, images: Mapping[Slot, list[EncodedImage]], draws: Draws
) -> tuple[list[int], list[list[float]], list[list[int]]]:
    """Their size once moved; and of each image the part to decode, and the part that this fills."""
    own = sizes = np.array([image.size for image in images[slot]])
    if isinstance(decoding.stretched_over, Slot):
        sizes = np.array([image.size for image in images[decoding.stretched_over]])
    elif decoding.stretched_over:
        sizes = np.broadcast_to(decoding.stretched_over, own.shape)
    geometry = geometry_of(decoding.moves, sizes, draws)
    sources, targets = geometry.regions()
    sources = np.minimum(np.maximum(sources * (own / sizes).repeat(2, 1), 0), own.repeat(2, 1))
    return geometry.size[:, 0].tolist(), sources.tolist(), targets.tolist()


def _undecodable(slot: Slot, example: int, reason: str) -> DataError:
    return DataError(
        f"Could not decode {slot} of example {example:,}: {reason.rstrip('.')}. It passed the "
        "checks at export, so see that this Pillow reads the same formats as the one there."
    )
