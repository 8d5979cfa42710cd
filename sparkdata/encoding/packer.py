"""Joins documents into rows of one length. A pool of them at a time is in memory."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import take
from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.encoded import Encoded
from sparkdata.model.kinds.base import AnyArray
from sparkdata.model.kinds.ragged import MASK_DTYPE
from sparkdata.model.kinds.segments import Segments
from sparkdata.model.packed import POSITION_IDS, SEGMENT_IDS
from sparkdata.model.schema import Schema, by_slot
from sparkdata.model.slots import Slot

_POOL_BYTES, _POOL_ROWS = 16 << 20, 32  # at least: a larger pool gives better fits
_PIECE_BYTES = 64  # for the indices of one
_WAITING_SHARE = 4  # up to one row in so many waits for the next pool, if it is not full


class _Pieces(NamedTuple):
    """Documents, or parts of them, that each fit a row."""

    lengths: NdArray  # negative where a piece continues a document
    steps: dict[Slot, NdArray]  # end to end: [steps] or [steps, channels]


def packed(parts: Iterable[Encoded], schema: Schema) -> Iterator[Encoded]:
    """The arrays of `parts` are ragged, and equally long in each example."""
    packer = _Packer(schema)
    for part in parts:
        yield replace(part, arrays={})
        if part.arrays and packer.add(part.arrays):
            yield Encoded(packer.rows(is_last=False), "MultiDataSet")
    if packer.size:
        yield Encoded(packer.rows(is_last=True), "MultiDataSet")


class _Packer:
    def __init__(self, schema: Schema) -> None:
        self._arrays = {s: array for s, array in by_slot(schema).items() if array.kind == "packed"}
        self._width: Any = by_slot(schema)[SEGMENT_IDS].shape[-1]
        self._step_bytes = sum(
            math.prod(size or 0 for size in array.shape[:-1]) * array.dtype.itemsize
            for array in self._arrays.values()
        )
        self._pool: list[_Pieces] = []
        self.size = 0

    def add(self, documents: Mapping[Slot, Any]) -> bool:
        """Whether the pool is full."""
        lengths = next(iter(documents.values())).lengths
        counts = -(-lengths // self._width)
        before = joined_ranges(0, counts) * self._width
        sizes = np.minimum(np.repeat(lengths, counts) - before, self._width)
        steps = {slot: array.used_values.T for slot, array in documents.items()}
        self._hold(_Pieces(np.where(before, -sizes, sizes), steps))
        return bool(self.size >= max(_POOL_BYTES, _POOL_ROWS * self._width * self._step_bytes))

    def rows(self, is_last: bool) -> dict[Slot, AnyArray]:
        pool, self._pool, self.size = self._pool, [], 0
        signed = np.concatenate([pieces.lengths for pieces in pool])
        lengths = np.abs(signed)
        rows = _in_order_of_source(best_fit(lengths, self._width), lengths)
        padding = self._width - np.bincount(rows, lengths).astype(np.int64)
        waits = np.zeros(len(padding), bool)
        if not is_last:
            worst = np.argsort(-padding, kind="stable")[: len(padding) // _WAITING_SHARE]
            waits[worst] = padding[worst] > 0

        # The padding of each row is one more piece, so that a single gather makes the table.
        offsets = bounds(np.concatenate([lengths, padding]))
        owners = np.concatenate([rows, np.arange(len(padding))])
        order = np.argsort(owners, kind="stable")
        order, waiting = order[~waits[owners[order]]], np.flatnonzero(waits[rows])
        padding = padding[~waits]
        edges = bounds(np.bincount(rows)[~waits])
        segments = Segments(signed[order[order < len(rows)]], edges, (self._width,))
        mask = Segments(self._width - padding, np.arange(len(edges)), (self._width,), MASK_DTYPE)

        arrays: dict[Slot, AnyArray] = {}
        left = {}
        for slot, array in self._arrays.items():
            steps = [pieces.steps.pop(slot) for pieces in pool]
            step_shape = steps[0].shape[1:]
            whole = np.empty((offsets[-1], *step_shape), array.dtype)
            np.concatenate(steps, out=whole[: offsets[len(rows)]])
            del steps
            whole[offsets[len(rows)] :] = np.array(array.pad_value).astype(array.dtype)
            table = gathered(whole, offsets, order).reshape(-1, self._width, *step_shape)
            arrays[slot], arrays[slot.mask] = np.moveaxis(table, 1, -1), mask
            left[slot] = gathered(whole, offsets, waiting)
        self._hold(_Pieces(signed[waiting], left))
        return arrays | {POSITION_IDS: replace(segments, counts_steps=True), SEGMENT_IDS: segments}

    def _hold(self, pieces: _Pieces) -> None:
        if count := len(pieces.lengths):
            self._pool.append(pieces)
            self.size += int(np.abs(pieces.lengths).sum()) * self._step_bytes + count * _PIECE_BYTES


def best_fit(lengths: NdArray, width: int) -> NdArray:
    """The row of each piece: the longest first, each into the fullest row that has room for it.

    Lengths are from 1 to `width`, and rows are numbered from 0.
    Pieces of one length are placed together, into runs of rows that have the same room. So the
    steps in Python follow the number of distinct lengths, not of pieces.
    """
    sizes, counts = np.unique(lengths, return_counts=True)
    rooms = [width]  # ascending
    rows_with = {width: [(0, len(lengths))]}  # runs of rows: the first, and how many
    placed: list[int] = []  # in threes: such a run, and the pieces that each of its rows takes
    for size, left in zip(sizes[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while left:
            room = rooms[at := bisect_left(rooms, size)]
            first, spare = (alike := rows_with[room]).pop()
            each = min(room // size, left)  # a row that took one stays the best fit for the next
            if (count := left // each) < spare:
                alike.append((first + count, spare - count))
            else:
                count = spare
                if not alike:
                    del rooms[at], rows_with[room]
            placed += first, count, each
            left -= count * each
            if (room := room - each * size) in rows_with:
                rows_with[room].append((first, count))
            elif room:
                insort(rooms, room)
                rows_with[room] = [(first, count)]
    firsts, numbers, pieces = np.array(placed).reshape(-1, 3).T
    found = np.empty(len(lengths), np.int64)
    longest_first = np.argsort(-lengths, kind="stable")
    found[longest_first] = np.repeat(joined_ranges(firsts, numbers), np.repeat(pieces, numbers))
    return found


def _in_order_of_source(rows: NdArray, lengths: NdArray) -> NdArray:
    """Renumbers rows by their longest piece's place in the source: best fit sorts by length."""
    longest_first = np.argsort(-lengths, kind="stable")
    openers = longest_first[np.unique(rows[longest_first], return_index=True)[1]]
    return np.asarray(openers.argsort().argsort()[rows])


def gathered(steps: NdArray, offsets: NdArray, pieces: NdArray) -> NdArray:
    """Arrow copies a binary value in one go, where NumPy would need an index for each step."""
    buffers = [None, pa.py_buffer(offsets * steps[:1].nbytes), pa.py_buffer(steps)]
    taken = take(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers), pieces)
    return np.frombuffer(taken.buffers()[2] or b"", steps.dtype).reshape(-1, *steps.shape[1:])
