"""Sequences, and their masks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sparkdata.model.arrays import NdArray, bits_of, bounds, joined_ranges
from sparkdata.model.jagged import Jagged
from sparkdata.model.kinds.base import INT64, AnyArray, Kind, Stored, Streams, Varying
from sparkdata.model.memory import FEWER_ROWS, room_for_padding
from sparkdata.model.slots import Slot

MASK_DTYPE = np.dtype(np.float32)
_LARGE_ROW = 8192  # bytes: from here on, a slice for each row beats copying all rows twice


@dataclass(frozen=True)
class Ragged(Varying):
    """Sequences. As in a batch, time is the last axis: values are [steps] or [channels, steps]."""

    pad_value: float = 0
    padded_to: int = 0  # the steps that the rows had in their DataSet, or would have in their shard

    kind = "ragged"

    @classmethod
    def concatenate(cls, parts: list[Any], dtype: np.dtype[Any], pad_value: float) -> "Ragged":
        """Empties `parts`, so that nothing is in memory twice. A dense part keeps its padding."""
        offsets = bounds(np.concatenate([_lengths_of(part) for part in parts]))
        stop, padded_to = int(offsets[-1]), max(map(steps_of, parts))
        step_shape = parts[0].step_shape if isinstance(parts[0], Ragged) else parts[0].shape[1:-1]
        values = np.empty((*step_shape, stop + padded_to), dtype)  # pad_into reads past the end
        while parts:
            part = parts.pop()
            steps = part.used_values if isinstance(part, Ragged) else np.moveaxis(part, 0, -2)
            start = stop - steps.size // math.prod(step_shape)
            values[..., start:stop].reshape(steps.shape)[...] = steps
            stop = start
        return cls(values, offsets, pad_value, padded_to)

    @property
    def step_shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def longest(self) -> int:
        """At least 1: neither DL4J nor models take an array with no steps."""
        return int(self.lengths.max(initial=1))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one example in a DL4J file."""
        return (*self.step_shape, max(self.longest, self.padded_to))

    @property
    def padded_row_bytes(self) -> int:
        return self.longest * (self.step_bytes + MASK_DTYPE.itemsize)

    def row(self, at: int) -> NdArray:
        return self.values[..., self.offsets[at] : self.offsets[at + 1]].copy()

    def shortened(self, lengths: NdArray) -> "Ragged":
        """The first steps of each row."""
        if np.array_equal(lengths, self.lengths):
            return self
        values = self.values[..., joined_ranges(self.offsets[:-1], lengths)]
        return replace(self, values=values, offsets=bounds(lengths))

    def jagged(self, dtype: np.dtype[Any] | None = None) -> Jagged:
        """In new native-endian arrays, with time first."""
        steps = np.moveaxis(self.used_values, -1, 0)
        dtype = self.dtype if dtype is None else dtype
        return Jagged(steps.astype(dtype.newbyteorder("="), order="C"), bounds(self.lengths))

    def dense(self) -> NdArray:
        self.fill(out := np.empty((len(self), *self.shape), self.dtype))
        return out

    def padded(self, slot: Slot, has_mask: bool, remedy: str) -> dict[Slot, NdArray]:
        """One with no mask gets one, and the length of its longest row."""
        rows, steps = len(self), steps_of(self) if has_mask else self.longest
        size = rows * steps * (self.step_bytes + MASK_DTYPE.itemsize)
        with room_for_padding(slot, rows, steps, size):
            self.fill(out := np.empty((rows, *self.step_shape, steps), self.dtype))
            if has_mask:
                return {slot: out}
            mask = np.arange(steps) < self.lengths[:, None]
            return {slot: out, slot.mask: mask.astype(MASK_DTYPE)}

    def growth(self, has_mask: bool) -> int | NdArray:
        if has_mask:
            return steps_of(self) * self.step_bytes
        return np.asarray(np.maximum(self.lengths, 1) * (self.step_bytes + MASK_DTYPE.itemsize))

    def fill(self, out: NdArray) -> None:
        self.pad_into(out.reshape(-1), np.arange(len(self)), [out.shape])

    def pad_into(self, out: NdArray, rows: NdArray, shapes: Sequence[tuple[int, ...]]) -> None:
        """`out` is batches of these shapes, flat and end to end.

        Small rows are copied with what follows them, which is then covered.
        """
        values, starts, widest = self.values, self.offsets[rows], max(s[-1] for s in shapes)
        lengths, stop = self.offsets[rows + 1] - starts, 0
        padding = np.array(self.pad_value).astype(out.dtype)
        if widest * self.step_bytes > _LARGE_ROW:
            out[...] = padding
            own = chain.from_iterable(unflattened(out, shapes))
            for row, start, size in zip(own, starts.tolist(), lengths.tolist(), strict=True):
                row[..., :size] = values[..., start : start + min(size, row.shape[-1])]
            return
        if (lacking := starts.max(initial=0) + widest - values.shape[-1]) > 0:
            values = np.concatenate([values, np.empty((*self.step_shape, lacking), self.dtype)], -1)
        shape = (values.shape[-1] - widest + 1, *self.step_shape, widest)  # a row at every step
        lines = as_strided(values, shape, (values.strides[-1], *values.strides))
        for batch in unflattened(out, shapes):
            batch[...] = lines[starts[stop : (stop := stop + len(batch))], ..., : batch.shape[-1]]
        np.copyto(out, padding, where=~used_places(lengths, shapes))


class RaggedKind(Kind):
    array_type = Ragged
    encodings: tuple[str, ...] = ("ragged",)
    is_sequence = has_lengths = can_be_jagged = True

    def join(self, slot: Slot, parts: list[Any], dtype: np.dtype[Any], pad: float) -> AnyArray:
        return Ragged.concatenate(parts, dtype, pad)

    def join_masks(self, slot: Slot, parts: list[Any], dtype: np.dtype[Any]) -> AnyArray:
        return Ragged.concatenate(parts, dtype, 0)

    def trimmed(
        self, slot: Slot, arrays: Mapping[Slot, NdArray], pad: float
    ) -> dict[Slot, AnyArray]:
        """Masked steps that hold anything but the pad value are kept."""
        array, mask = arrays[slot], arrays[slot.mask]
        is_set = bits_of(array) != bits_of(np.array([pad]).astype(array.dtype))
        lengths = np.maximum(used_steps(bits_of(mask)), used_steps(is_set))
        return {slot: cut(array, lengths, pad), slot.mask: cut(mask, lengths)}

    def unpadded(self, slot: Slot, array: Any, mask: Any) -> tuple[AnyArray, AnyArray | None]:
        if mask is None:
            return array, None
        array, mask = (
            each.padded(own, True, FEWER_ROWS)[own] if isinstance(each, Varying) else each
            for own, each in ((slot, array), (slot.mask, mask))
        )
        lengths = used_steps(mask)
        return cut(array, lengths), cut(mask, lengths)

    def no_rows(self, shape: list[int], dtype: np.dtype[Any]) -> AnyArray:
        return Ragged(np.empty((*shape[:-1], 0), dtype), np.zeros(1, INT64))

    def store(self, slot: Slot, array: Any, dtype: np.dtype[Any]) -> Stored:
        pad_value = np.array(array.pad_value).item()
        return replace(super().store(slot, array, dtype), pad_value=pad_value)

    def read(self, stored: Stored, streams: Streams, out: NdArray | None) -> Ragged:
        offsets, count = streams.offsets(stored.shape[-1])
        values = streams.numbers((*stored.shape[:-1], count), stored.dtype)
        return Ragged(values, offsets, stored.pad_value, stored.shape[-1])

    def is_possible(self, stored: Stored) -> bool:
        return len(stored.shape) in (1, 2)

    def loaded_size(self, stored: Stored, rows: int) -> int:
        step_bytes = math.prod(stored.shape[:-1]) * stored.dtype.itemsize
        return rows * INT64.itemsize + stored.count * step_bytes


RAGGED = RaggedKind("ragged")


def cut(padded: NdArray, lengths: NdArray, pad_value: float = 0) -> Ragged:
    steps = padded.shape[-1]
    values = np.moveaxis(padded, 0, -2)[..., np.arange(steps) < lengths[:, None]]
    return Ragged(values, bounds(lengths), pad_value, steps)


def steps_of(sequences: NdArray | Ragged) -> int:
    """The length of the time axis in a DL4J file."""
    return int(sequences.shape[-1])


def may_have_steps(shape: tuple[int | None, ...], dtype: np.dtype[Any]) -> bool:
    """Of a dense array: [N,C,T], or a class for each step."""
    return len(shape) == 3 or (len(shape) == 2 and dtype.kind in "iu")


def unflattened(flat: NdArray, shapes: Sequence[tuple[int, ...]]) -> list[NdArray]:
    ends = pairwise(accumulate(map(math.prod, shapes), initial=0))
    return [flat[a:b].reshape(shape) for (a, b), shape in zip(ends, shapes, strict=True)]


def used_places(lengths: NdArray, shapes: Sequence[tuple[int, ...]]) -> NdArray:
    """What is no padding, in batches of these shapes that are flat and end to end."""
    widths = np.array([shape[-1] for shape in shapes]).repeat([shape[0] for shape in shapes])
    lengths, channels = np.minimum(lengths, widths), math.prod(shapes[0][1:-1])
    counts = np.array([lengths, widths - lengths]).T.repeat(channels, 0).ravel()
    return np.asarray(np.arange(len(counts)) % 2 == 0).repeat(counts)


def full_mask(values: Any, mask_shape: tuple[int | None, ...]) -> NdArray | Ragged:
    """The mask of rows that were stored without one. It takes no memory."""
    if isinstance(values, Ragged):
        shape = (*(size or 1 for size in mask_shape[:-1]), int(values.offsets[-1]))
        return Ragged(np.broadcast_to(np.uint8(1), shape), values.offsets, 0, values.padded_to)
    shape = (len(values), *(size or values.shape[-1] for size in mask_shape))
    return np.broadcast_to(np.uint8(1), shape)


def used_steps(mask: NdArray | Ragged) -> NdArray:
    """For each row, how many steps there are up to the last that is not masked."""
    if isinstance(mask, Ragged):
        offsets = mask.offsets - mask.offsets[0]
        is_used = np.asarray(np.atleast_2d(mask.used_values != 0).any(axis=0))
        # Only where a run of used steps ends can a row's do so, unless the row ends inside it.
        ends = np.append(0, np.flatnonzero(is_used > np.append(is_used[1:], False)) + 1)
        last = ends[ends.searchsorted(offsets[1:], "right") - 1]
        last = np.where(np.append(False, is_used)[offsets[1:]], offsets[1:], last)
        return np.asarray((last - offsets[:-1]).clip(0))
    is_used = (mask != 0).reshape(len(mask), -1, mask.shape[-1]).any(axis=1)
    return np.where(is_used.any(axis=1), mask.shape[-1] - is_used[:, ::-1].argmax(axis=1), 0)


def _lengths_of(sequences: NdArray | Ragged) -> NdArray:
    if isinstance(sequences, Ragged):
        return sequences.lengths
    return np.full(len(sequences), sequences.shape[-1])
