"""Copies a batch's rows out of their window, and pads them. A device gathers its own."""

import math
from itertools import count, pairwise
from typing import Any

import numpy as np

from sparkdata.devices.device import DeviceArray
from sparkdata.devices.host import HostDevice
from sparkdata.errors import DataError
from sparkdata.loader.batch import Batch, RowSelection
from sparkdata.loader.order.permutations import Indices
from sparkdata.loader.planner import Plan
from sparkdata.loader.shards.window import Sequences, steps_needed
from sparkdata.messages import Option, phrase
from sparkdata.model.arrays import NdArray
from sparkdata.model.jagged import Jagged
from sparkdata.model.kinds.base import Condensed, Varying
from sparkdata.model.kinds.ragged import unflattened, used_places
from sparkdata.model.kinds.segments import Segments
from sparkdata.model.kinds.sliding import SlidingWindows
from sparkdata.model.kinds.sparse import Sparse
from sparkdata.model.memory import SMALLER_BATCH, room_for_dense, room_for_padding
from sparkdata.model.packed import SEGMENT_IDS
from sparkdata.model.slots import Slot

_COPIES = 2  # the caller's batch, and the next
_SMALLER_OR_JAGGED = phrase("Pass a smaller {batch_size}, or name it in {jagged} if it is sparse.")


class Gatherer:
    def __init__(self, plan: Plan, pad_to: int) -> None:
        assert plan.schema
        self._schema = plan.schema
        self._plan, self._pad_to = plan, pad_to
        self._jagged = {slot for slot in plan.jagged if slot not in plan.sounds}

    def __call__(self, groups: list[Batch]) -> list[Batch]:
        """A group stays whole, unless its batches have shapes of their own."""
        (group,) = groups
        if self._plan.is_for_causal_lm:
            group.arrays.pop(SEGMENT_IDS, None)  # the positions say the same
        if not (self._jagged or any(isinstance(s, Sequences) for s, _ in group.arrays.values())):
            return [group._replace(arrays={s: self._dense(s, a) for s, a in group.arrays.items()})]
        parts = [slice(*ends) for ends in pairwise(group.edges)]
        made: dict[Slot, list[Any]] = {}
        for slot, (source, rows) in group.arrays.items():
            if slot in self._jagged:
                made[slot] = [self._unpadded(slot, source, rows[part]) for part in parts]
            elif slot.is_mask and (slot in made or slot.masked in self._jagged):
                continue
            elif isinstance(source, Sequences):
                made[slot], made[slot.mask] = self._padded(slot, group)
            else:
                made[slot] = [self._dense(slot, RowSelection(source, rows[part])) for part in parts]
        slots, batches = [slot for slot in group.arrays if slot in made], []
        for step, part, *arrays in zip(count(group.step), parts, *(made[slot] for slot in slots)):
            ids, edges = None if group.ids is None else group.ids[part], (0, part.stop - part.start)
            own = dict(zip(slots, arrays, strict=True))
            batches.append(Batch(own, ids, group.epoch, step, edges, group.form))
        return batches

    def _dense(self, slot: Slot, selection: RowSelection) -> Any:
        (source, rows), plan = selection, self._plan
        if isinstance(source, DeviceArray):
            return selection
        if isinstance(source, Condensed):
            dtype, size = source.dtype, len(rows) * source.padded_row_bytes
            if isinstance(source, Segments) and plan.narrows(slot):
                dtype = source.narrow_dtype
            with room_for_dense(slot, len(rows), size, _SMALLER_OR_JAGGED, _COPIES):
                if isinstance(source, SlidingWindows) and isinstance(plan.device, HostDevice):
                    return source.gathered(rows)  # twice as fast, where nothing need be pinned
                out = plan.allocate(slot, (len(rows), *source.shape), dtype)
                source.gather(out, rows)
            return out
        if isinstance(source, Varying):
            return source.take(rows).dense()
        is_final = slot in plan.as_stored or source.dtype.hasobject
        dtype = source.dtype if is_final else plan.dtypes.get(slot, source.dtype)
        size = math.prod(selection.shape) * dtype.itemsize
        with room_for_dense(slot, len(rows), size, SMALLER_BATCH, _COPIES):
            out = plan.allocate(slot, selection.shape, source.dtype)
            source.take(rows, 0, out, "clip")  # "raise" would copy twice
            return out.astype(dtype, copy=False)

    def _padded(self, slot: Slot, group: Batch) -> tuple[list[NdArray], list[NdArray]]:
        """Each batch is as long as its own rows need. They share their memory, and most calls."""
        (source, rows), edges = group.arrays[slot], group.edges
        values, stored_mask = source.values, source.mask
        needed = steps_needed(slot, group.arrays, self._schema, edges[:-1]).tolist()
        steps = [each + -each % self._pad_to for each in needed]
        shapes, mask_shapes = (
            [(b - a, *step, length) for (a, b), length in zip(pairwise(edges), steps, strict=True)]
            for step in (values.step_shape, source.mask_step_shape)
        )
        narrow_mask = np.dtype(bool) if stored_mask is None else stored_mask.dtype
        dtype = self._made_as(slot, values.dtype, source.dtype)
        mask_dtype = self._made_as(slot.mask, narrow_mask, source.mask_dtype)
        longest = max(steps)
        with room_for_padding(slot, edges[1], longest, edges[1] * source.padded_bytes(longest)):
            out = self._plan.allocate(slot, (sum(map(math.prod, shapes)),), dtype)
            mask = self._plan.allocate(slot.mask, (sum(map(math.prod, mask_shapes)),), mask_dtype)
            values.pad_into(out, rows, shapes)
            if stored_mask is None:
                mask[...] = used_places(source.used[rows], mask_shapes)
            else:
                stored_mask.pad_into(mask, rows, mask_shapes)
        return unflattened(out, shapes), unflattened(mask, mask_shapes)

    def _unpadded(self, slot: Slot, source: Sequences | Sparse | NdArray, rows: Indices) -> Jagged:
        if isinstance(source, np.ndarray):
            return Sparse.of(source[rows]).jagged()
        if isinstance(source, Sparse):
            return source.take(rows).jagged()
        lengths = source.used[rows]
        if (
            source.mask is not None
            and (source.mask.take(rows).shortened(lengths).used_values != 1).any()
        ):
            raise DataError(
                f"The mask of {slot} has gaps or weights, which the lengths of its rows cannot "
                "tell. Leave it out of ",
                Option("jagged"),
                ".",
            )
        dtype = self._made_as(slot, source.values.dtype, source.dtype)
        return source.values.take(rows).shortened(lengths).jagged(dtype)

    def _made_as(self, slot: Slot, narrow: np.dtype[Any], wide: np.dtype[Any]) -> np.dtype[Any]:
        return narrow if self._plan.narrows(slot) else wide
