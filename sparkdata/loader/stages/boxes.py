"""Moves boxes as their images will be moved, and makes the mask of `PadToBatch`."""

from typing import Any

import numpy as np

from sparkdata.loader.batch import Batch
from sparkdata.loader.planner import Plan
from sparkdata.loader.stages.decode import headers_of
from sparkdata.model.arrays import bounds
from sparkdata.model.jagged import Jagged
from sparkdata.model.memory import SMALLER_BATCH, room_for_dense
from sparkdata.model.slots import Slot
from sparkdata.transforms.augmentation import geometry_of
from sparkdata.transforms.boxes import has_area
from sparkdata.transforms.draws import Draws
from sparkdata.transforms.geometry import Geometry


def move_annotations(plan: Plan, seed: int, batch: Batch) -> Batch:
    """It needs only the images' sizes, so the pixels may be moved later, and on any device."""
    assert batch.ids is not None
    arrays, draws = dict(batch.arrays), Draws(seed, batch.epoch, batch.ids)
    for slot, (moves, boxes, has_mask) in plan.annotations.items():
        if slot in plan.decodings:
            arrays[slot] = headers_of(arrays[slot], slot, batch.ids)
            sizes = np.array([image.size for image in arrays[slot]])
        else:
            sizes = np.broadcast_to(arrays[slot].shape[-2:], (len(batch.ids), 2))
        geometry = geometry_of(moves[:-1] if has_mask else moves, sizes, draws)
        for own, classes in boxes.items():
            arrays |= _moved(arrays, own, classes, geometry)
        if has_mask:
            heights, widths = geometry.size[..., None, None]
            rows, columns = moves[-1].augmentation._size_after(heights.max(), widths.max())
            dtype = np.dtype(bool if plan.narrows(slot.mask) else plan.dtypes[slot.mask])
            count = len(sizes)
            size = count * rows * columns * dtype.itemsize
            with room_for_dense(slot.mask, count, size, SMALLER_BATCH):
                mask = arrays[slot.mask] = plan.device.host_array((count, rows, columns), dtype)
            np.logical_and(np.arange(rows)[:, None] < heights, np.arange(columns) < widths, mask)
    return batch._replace(arrays=arrays)


def _moved(
    arrays: dict[Slot, Any], slot: Slot, classes: Slot | None, geometry: Geometry
) -> dict[Slot, Jagged]:
    values, offsets = arrays[slot].values, arrays[slot].offsets
    rows = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    corners = geometry.boxes(values, rows).astype(np.float32)
    is_kept = has_area(corners)
    moved = {slot: corners} | ({classes: arrays[classes].values} if classes else {})
    return {own: Jagged(each[is_kept], bounds(is_kept)[offsets]) for own, each in moved.items()}
