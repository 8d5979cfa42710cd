"""Rows of an export in memory, on the host or on the device, and copies of some of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sparkdata.devices.device import Device, DeviceArray, Kernel
from sparkdata.loader.batch import RowSelection
from sparkdata.loader.order.permutations import Indices
from sparkdata.model.arrays import NdArray
from sparkdata.model.joining import join_array
from sparkdata.model.kinds.base import AnyArray, Varying
from sparkdata.model.kinds.blobs import Blobs
from sparkdata.model.kinds.ragged import Ragged, may_have_steps, steps_of, used_steps
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.kinds.sliding import STRIDES, slide, sliding_shapes
from sparkdata.model.narrow import joint_type, type_for
from sparkdata.model.schema import ArraySchema, Schema, by_slot, row_shapes, unify
from sparkdata.model.slots import Slot
from sparkdata.sources.sounds.decoding import seconds_of


@dataclass(frozen=True)
class Sequences:
    """A ragged array with its mask, and what padding asks of each row. Both may be narrow."""

    values: Ragged
    mask: Ragged | None  # unless the lengths say it all
    dtype: np.dtype[Any]  # as delivered
    mask_dtype: np.dtype[Any]
    mask_step_shape: tuple[Any, ...]
    used: Indices  # steps, up to the last that is not masked
    stored: Indices  # steps, with the padding that the row had or would have in a DL4J file

    @property
    def nbytes(self) -> int:
        arrays = (self.values, self.mask, self.used, self.stored)
        return sum(array.nbytes for array in arrays if array is not None)

    def padded_bytes(self, steps: int) -> int:
        """Of one row and its mask, as delivered."""
        own = math.prod(self.values.step_shape) * self.dtype.itemsize
        return steps * (own + math.prod(self.mask_step_shape) * self.mask_dtype.itemsize)

    def take(self, slot: Slot, rows: Indices, steps: int | None) -> dict[Slot, AnyArray]:
        """These rows and their mask, cut after so many steps."""
        taken: dict[Slot, AnyArray] = {}
        for own, array in ((slot, self.values), (slot.mask, self.mask)):
            if array is not None:
                part = array.take(rows)
                taken[own] = part.shortened(np.minimum(part.lengths, steps)) if steps else part
        return taken


class Window:
    """`tables` have rows of a fixed size, and may be narrower than the schema says, or big-endian.

    `parts` hold the other arrays. They are emptied, so that nothing is in memory twice.
    """

    def __init__(
        self, schema: Schema, tables: Mapping[Slot, Any], parts: Sequence[dict[Slot, Any]]
    ) -> None:
        self.schema, self.tables, arrays = schema, tables, dict(tables)
        self.encoded_bytes, shapes = 0, row_shapes(schema)
        self._durations: dict[str, Indices] = {}  # read once, though a window may stay for epochs
        # Sliding windows share the other arrays of their series, which are held only once.
        self._sliding: Mapping[Slot, Any] = {}
        self._series = None
        if parts and STRIDES in parts[0]:
            self._sliding, self._series = slide(sliding_shapes(shapes), parts)
        arrays |= self._sliding
        for slot, array in by_slot(schema).items():
            if slot in self._sliding:
                continue
            if (kind := kind_of(array)).stays_encoded:  # they stay where they were read
                self.encoded_bytes += sum(part[slot].nbytes for part in parts)
                views = (view for part in parts for view in part.pop(slot).views())
                arrays[slot] = np.fromiter(views, object)
            elif kind.is_sequence:
                arrays[slot] = arrays[slot.mask] = _sequences(slot, array, parts)
            elif slot not in tables:
                arrays |= join_array(array, parts)
            elif slot.mask in shapes and slot.mask not in tables:
                masks = [part.pop(slot.mask) for part in parts]
                arrays[slot.mask] = kind.join_masks(slot.mask, masks, shapes[slot.mask][1])
        self.arrays = {slot: arrays[slot] for slot in shapes}
        sequences = [a for s, a in arrays.items() if isinstance(a, Sequences) and s.is_mask]
        self.padded_row_bytes = sum(s.padded_bytes(s.values.longest) for s in sequences)  # at most

    def select(self, rows: Indices) -> dict[Slot, RowSelection]:
        shared = rows
        if self._series is not None and len(self._sliding) < len(self.arrays):
            shared = self._series.take(rows).astype(np.int64)
        return {
            slot: RowSelection(array, rows if slot in self._sliding else shared)
            for slot, array in self.arrays.items()
        }

    def lengths_of(self, name: str) -> Indices:
        """Of each row of a sequence, in bytes of text, or in microseconds of sound."""
        array = self.arrays[Slot(self.schema[name].role, self.schema[name].name)]
        if name in self._durations:
            lengths = self._durations[name]
        elif self.schema[name]._sound:
            seconds = np.fromiter(map(seconds_of, array), float)
            lengths = self._durations[name] = (seconds * 1e6).astype(np.int64)
        else:
            lengths = np.asarray(array.used if isinstance(array, Sequences) else array.lengths)
        return lengths if self._series is None else lengths[self._series]


class Rows(NamedTuple):
    """Some rows of a window, in the order in which they are delivered."""

    window: Window
    rows: Indices
    ids: Indices | None  # they seed random draws, and differ between the repeats of a row in a mix

    def at(self, which: slice | Indices) -> "Rows":
        return Rows(self.window, self.rows[which], None if self.ids is None else self.ids[which])


def steps_needed(
    slot: Slot, arrays: Mapping[Slot, tuple[Any, Indices]], schema: Schema, firsts: Sequence[int]
) -> Indices:
    """For the batches that begin at these rows.

    Features and labels that are stored step for step stay so: neither is cut shorter.
    """
    own, rows = arrays[slot]
    steps = np.maximum(np.maximum.reduceat(own.used[rows], firsts), 1)
    for other, (source, _) in arrays.items():
        if other.role == slot.role or other.is_mask:
            continue
        used: Any
        stored: Any
        if isinstance(source, Sequences):
            used, stored = np.maximum.reduceat(source.used[rows], firsts), source.stored[rows]
        elif isinstance(source, np.ndarray | DeviceArray) and may_have_steps(
            source.shape, by_slot(schema)[other].dtype
        ):
            used = stored = source.shape[-1]
        else:
            continue
        is_aligned = np.logical_and.reduceat(own.stored[rows] == stored, firsts)
        steps = np.maximum(steps, used * is_aligned)
    return np.asarray(steps)


def copied(parts: Sequence[Rows], device: Device, *, trim: bool = False) -> Rows:
    """These rows end to end, in a window of their own.

    With `trim`, each part loses the masked steps that it would lose as a batch by itself.
    """
    schema = parts[0].window.schema
    for part in parts:
        if part.window.schema is not schema:  # files that DL4J wrote tell their shapes late
            schema = unify(schema, part.window.schema, "Some files hold other arrays:")
    shapes = row_shapes(schema)
    tables = {slot: _table(slot, shapes[slot][1], parts, device) for slot in parts[0].window.tables}
    window = Window(schema, tables, [_others(part, trim) for part in parts])
    selections = [part.window.select(part.rows) for part in parts]
    for slot, array in window.arrays.items():
        sources: list[Any] = [each.get(slot, (None, None)) for each in selections]
        if all(isinstance(source, Sequences) for source, _ in sources):
            stored = np.concatenate([source.stored[rows] for source, rows in sources])
            window.arrays[slot] = replace(array, stored=stored)
    ids = [part.ids for part in parts if part.ids is not None]
    count = sum(len(part.rows) for part in parts)
    return Rows(window, np.arange(count), np.concatenate(ids) if ids else None)


def _sequences(slot: Slot, array: ArraySchema, parts: Sequence[dict[Slot, Any]]) -> Sequences:
    counts, steps = zip(*((len(part[slot]), steps_of(part[slot])) for part in parts), strict=True)
    dtype, mask_dtype, full = array.dtype, np.dtype(array.mask_dtype), np.dtype(np.uint8)
    types = [type_for(array.pad_value, dtype), *(part[slot].dtype for part in parts)]
    mask_types = [part[slot.mask].dtype if slot.mask in part else full for part in parts]
    narrow = replace(
        array, dtype=joint_type(types, dtype), mask_dtype=joint_type(mask_types, mask_dtype)
    )
    whole: dict[Slot, Any] = join_array(narrow, parts)
    values, mask = whole[slot], whole.get(slot.mask)
    used = values.lengths if mask is None else used_steps(mask)
    form = dtype, mask_dtype, (array.mask_shape or ())[:-1]
    return Sequences(values, mask, *form, used, np.repeat(steps, counts))


def _table(
    slot: Slot, widest: np.dtype[Any], parts: Sequence[Rows], device: Device
) -> NdArray | DeviceArray:
    sources = [(part.window.tables[slot], part.rows) for part in parts]
    types, shape = {table.dtype for table, _ in sources}, sources[0][0].shape[1:]
    dtype = sources[0][0].dtype if len(types) == 1 else joint_type(types, widest)
    if isinstance(sources[0][0], DeviceArray):
        with device.working():
            dtype = dtype.newbyteorder("=")
            taken = [device.run(Kernel((len(r), *shape), dtype), t, r) for t, r in sources]
            return device.join(taken) if len(taken) > 1 else taken[0]
    out, stop = np.empty((sum(len(rows) for _, rows in sources), *shape), dtype), 0
    for table, rows in sources:
        place = out[stop : (stop := stop + len(rows))]
        if table.dtype == dtype:
            table.take(rows, 0, place, "clip")  # "raise" would copy twice
        else:
            place[...] = table[rows]
    return out


def _others(part: Rows, trim: bool) -> dict[Slot, AnyArray]:
    """The rows of the arrays that are no tables, as a shard would give them."""
    window, selections = part.window, part.window.select(part.rows)
    taken: dict[Slot, AnyArray] = {}
    for slot, (array, rows) in selections.items():
        if isinstance(array, Sequences):
            if not slot.is_mask:
                steps = steps_needed(slot, selections, window.schema, [0])[0] if trim else None
                taken |= array.take(slot, rows, steps)
        elif isinstance(array, Varying):
            taken[slot] = array.take(rows)
        elif slot not in window.tables:
            taken[slot] = Blobs.of(array[rows]) if array.dtype.hasobject else array[rows]
    return taken
