"""The first steps for encoded images, which a decoder takes, and the size that they give."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from sparkdata.errors import DataError, UsageError
from sparkdata.messages import Option, printable
from sparkdata.model.images import ImageFacts, Size
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.schema import Schema, image_facts, numeric_arrays
from sparkdata.model.slots import Slot
from sparkdata.transforms.augmentation import Move, Shape
from sparkdata.transforms.steps import Step

_TRAINING = Option("augment", python="augment=[sd.RandomResizedCrop(224)]")
_EVALUATION = Option("augment", python="[sd.Resize(256), sd.CenterCrop(224)]")


class Decoding(NamedTuple):
    facts: ImageFacts
    channel_order: str | None
    moves: Sequence[Move]
    # A label map is first stretched over its image: the name of an encoded one, or its size.
    stretched_over: Slot | Size | None
    shape: Shape  # of one example, once decoded; with PadToBatch, about the largest

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64 if self.facts.is_label_map else np.uint8)

    @property
    def pads_to_batch(self) -> bool:
        return bool(self.moves) and self.moves[-1].pads_to_batch


def decodings_of(schema: Schema, steps: Mapping[Slot, Sequence[Step]]) -> dict[Slot, Decoding]:
    """Also refuses moves that would take a stored label map and its image apart."""
    arrays, facts, decodings = numeric_arrays(schema), image_facts(schema), {}
    images = [
        slot
        for slot, array in arrays.items()
        if slot.role == "features" and (array.channel_order or len(array.shape) == 3)
    ]

    def sizes_of(slot: Slot) -> Any:
        return (
            facts[slot].sizes if kind_of(arrays[slot]).stays_encoded else [arrays[slot].shape[-2:]]
        )

    for slot in facts:
        moves: list[Any] = list(takewhile(lambda s: isinstance(s, Move), steps.get(slot, ())))
        leader = images[0] if facts[slot].is_label_map and len(images) == 1 else slot
        sizes = sizes_of(leader)
        if kind_of(arrays[slot]).stays_encoded:
            over = None if leader == slot else leader if leader in facts else sizes[0]
            planes = () if (channels := facts[slot].channels) is None else (channels,)
            shape = (*planes, *_sole_size(moves, sizes, slot))
            order = arrays[slot].channel_order
            decodings[slot] = Decoding(facts[slot], order, moves, over, shape)
        elif sizes != sizes_of(slot) and not all(move.keeps_size for move in moves):
            raise UsageError(
                f"Crops and resizes cannot move {slot} with {leader}, as the two differ in "
                "size. Export them with the same size, or with none."
            )
    return decodings


def _sole_size(moves: Sequence[Move], sizes: Sequence[Size], slot: Slot) -> Size:
    """What the moves make of images of all these sizes."""
    results: dict[Size, Size] = {}
    for size in sizes or [(1 << 16, 1 << 16)]:  # there are no images yet
        result = size
        for move in moves:
            try:
                result = move.augmentation._size_after(*result)
            except DataError:
                raise DataError(
                    f"{move.augmentation!r} does not fit into all images of {slot}: one would "
                    f"come to it with {result[0]} x {result[1]} pixels. Crop less, or put an "
                    "sd.Resize before it."
                ) from None
        results.setdefault(result, size)
    if moves and moves[-1].pads_to_batch:
        return max(height for height, _ in results), max(width for _, width in results)
    if len(results) > 1:
        first, second, *_ = (f"{height} x {width}" for height, width in results.values())
        raise UsageError(
            f"The images of {slot} have mixed sizes, such as {first} and {second}, and no step "
            "gives them one. Pass ",
            _TRAINING,
            " to train or ",
            _EVALUATION,
            " to evaluate, or pad them with sd.PadToBatch(), ahead of any colour step or function",
            "" if slot.role == "features" else f', in a dict under "{printable(slot.name)}"',
            ". Or export them with a size.",
        )
    return next(iter(results))
