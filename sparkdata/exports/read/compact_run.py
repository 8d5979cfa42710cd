"""Runs of a compact shard's rows, from the file to the tables and parts of a reading."""

from collections.abc import Mapping
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from sparkdata.codec.compact.chunks import Chunks
from sparkdata.codec.compact.index import Index
from sparkdata.codec.primitives import Buffer
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.base import AnyArray, Stored, fill
from sparkdata.model.narrow import narrowest
from sparkdata.model.ranges import union
from sparkdata.model.slots import Slot
from sparkdata.storage.store import scatter


class Wanted(NamedTuple):
    """Runs of whole blocks, or some rows of one block, and where they go."""

    runs: list[range]
    into: Mapping[Slot, NdArray]
    position: int  # of the first row in those tables
    part: dict[Slot, AnyArray]  # for the arrays that have no place, or a narrow one
    keeps_narrow: bool  # sequences that are stored as narrow integers


class CompactRun:
    """The memory that the chunks of some wanted rows are read into, and their decoding.

    `spans` are the runs of consecutive chunks to read, each with its buffers.
    """

    def __init__(self, index: Index, slots: Mapping[Slot, Any], wanted: Wanted) -> None:
        runs, into, position, self._part, keeps_narrow = wanted
        self._index, block, width = index, index.rows_per_block, len(index.arrays)
        block_runs = [range(run.start // block, -(-run.stop // block)) for run in runs]
        blocks, stop = list(chain(*block_runs)), position + sum(map(len, runs))
        is_whole, first = has_whole_blocks(runs[0], index.rows, block), blocks[0] * block
        self._rows = None if is_whole else slice(runs[0].start - first, runs[0].stop - first)
        self._places = places = {slot: into[slot][position:stop] for slot in into}
        arrays: list[Chunks] = []
        for number, entry in enumerate(index.arrays):
            if entry.slot in slots:
                place = places.get(entry.slot)
                is_narrow = _is_narrow(place, entry) or (keeps_narrow and entry.kind == "ragged")
                arrays.append(Chunks(index, number, blocks, place if is_whole else None, is_narrow))
        self._arrays = arrays
        # In file order: the head and the body of each chunk.
        columns = chain(*map(attrgetter("heads", "bodies"), arrays))
        buffers = list(chain(*zip(*columns, strict=True)))
        spans = [range(each.start * width, each.stop * width) for each in block_runs]
        if len(arrays) < width:  # a view leaves some out
            kept = set(chain(*[each.numbers for each in arrays]))
            spans = [
                run for span in spans for run in union(range(n, n + 1) for n in span if n in kept)
            ]
        edges = pairwise(accumulate(map(len, spans), initial=0))
        self.spans = [
            (span, buffers[2 * a : 2 * b]) for span, (a, b) in zip(spans, edges, strict=True)
        ]

    def copy_from(self, file: Buffer) -> None:
        """From the whole shard, which must have been checked."""
        for span, buffers in self.spans:
            scatter(memoryview(file)[self._index.edges[span.start] :], buffers)

    def decode(self, source: str) -> None:
        places, rows = self._places, self._rows
        for chunks in self._arrays:
            slot, dtype = chunks.entry.slot, chunks.entry.dtype
            place = places.pop(slot, None)
            if place is None:
                array = chunks.decode(source)
                self._part[slot] = array[rows].copy() if rows else array
            elif _is_narrow(place, chunks.entry):
                numbers = chunks.decode(source)[rows or slice(None)]
                if not isinstance(numbers, np.ndarray):
                    fill(table := np.empty(place.shape, dtype), numbers)
                    numbers = table
                self._part[slot] = _narrowed(numbers, place, dtype)
            elif rows or chunks.entry.kind != "dense":
                fill(place, chunks.decode(source)[rows or slice(None)])
            else:
                chunks.decode(source, place)
        for slot in places:  # a mask that other shards have
            places[slot][...] = 1


def has_whole_blocks(run: range, rows: int, block: int) -> bool:
    return not run.start % block and (run.stop == rows or not run.stop % block)


def _is_narrow(place: NdArray | None, entry: Stored) -> bool:
    return place is not None and place.dtype.kind in "iu" and place.itemsize < entry.dtype.itemsize


def _narrowed(numbers: NdArray, place: NdArray, widest: np.dtype[Any]) -> NdArray:
    """The numbers in `place` if they fit there, or else in an array of the narrowest type."""
    if numbers.dtype.kind == "f":
        return numbers
    is_covered = np.can_cast(place.dtype, widest)
    if not (is_covered and np.can_cast(numbers.dtype, place.dtype)):
        low, high, room = int(numbers.min()), int(numbers.max()), np.iinfo(place.dtype)
        if not (is_covered and room.min <= low <= high <= room.max):
            return numbers.astype(narrowest(low, high, widest))
    place[...] = numbers
    return place
