"""What must follow an image's moves besides its pixels: its boxes, and the mask of its padding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparkdata.errors import UsageError
from sparkdata.messages import Option, phrase
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.boxes import classes_slot
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.schema import Schema, by_slot, image_facts
from sparkdata.model.slots import Slot, container_of
from sparkdata.transforms.augmentation import Move, padding_of
from sparkdata.transforms.steps import Step

_THINNEST = 1e-3  # pixels. Less is what rounding leaves of a box that ends where a crop begins


class Annotations(NamedTuple):
    """Of one array of images."""

    moves: Sequence[Move]
    boxes: Mapping[Slot, Slot | None]  # each with its classes
    has_mask: bool  # its last move is a PadToBatch


def has_area(boxes: NdArray) -> NdArray:
    """`boxes` is [objects, 4]."""
    return np.asarray((boxes[:, 2:] - boxes[:, :2] > _THINNEST).all(1))


def object_slots(schema: Schema) -> set[Slot]:
    return {slot for slot, array in by_slot(schema).items() if kind_of(array).lists_objects}


def annotations_of(schema: Schema, steps: Mapping[Slot, Sequence[Step]]) -> dict[Slot, Annotations]:
    """By image. Refuses steps that would take boxes or a mask apart from it."""
    arrays, objects, found = by_slot(schema), object_slots(schema), {}
    classes = {slot for slot in objects if arrays[slot].kind == "box_classes"}
    boxes = {s: classes_slot(s) if classes_slot(s) in classes else None for s in objects - classes}
    maps = {slot for slot, facts in image_facts(schema).items() if facts.is_label_map}
    image = next((s for s, a in arrays.items() if s.role == "features" and a.channel_order), None)
    for slot in steps.keys() - objects:
        moves = [step for step in steps[slot] if isinstance(step, Move)]
        if any(move.pads_to_batch for move in moves[:-1]):
            raise UsageError(
                "sd.PadToBatch keeps each image at the top left, so no crop, flip or resize can "
                "follow it. Put it after them."
            )
        padding_of(moves)  # which they must agree on
        has_mask = bool(moves) and moves[-1].pads_to_batch and slot not in maps
        if has_mask and arrays[slot].mask_shape:
            raise UsageError(f"sd.PadToBatch would add a mask, but {slot} has one. Leave it out.")
        if has_mask or (slot == image and objects):
            found[slot] = Annotations(moves, boxes if slot == image else {}, has_mask)
    moves = list(found[image].moves) if image in found else []
    for slot in objects & steps.keys():
        if slot in classes or list(map(repr, steps[slot])) != list(map(repr, moves)):
            raise UsageError(
                f"No step is for {slot} itself: boxes move with their image. ",
                phrase("Name only the image, or change the boxes in a {}.", Option("transform")),
            )
    without_boxes = classes - set(boxes.values())
    if without_boxes and not all(move.keeps_size for move in moves):
        slot = min(without_boxes)
        raise UsageError(f"A crop drops {slot} with their boxes. Select the boxes too.")
    return found


def with_masks(schema: Schema, steps: Mapping[Slot, Sequence[Step]]) -> Schema:
    """With those that PadToBatch adds."""
    arrays = by_slot(schema)
    for slot in (slot for slot, each in annotations_of(schema, steps).items() if each.has_mask):
        arrays[slot] = replace(arrays[slot], mask_shape=(None, None))
    return Schema(arrays.values(), container_of(schema))
