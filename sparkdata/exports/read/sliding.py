"""A shard of a view of windows. It reads the series, and gives the steps that windows need."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparkdata.exports.log.commit import Shard, loaded_size, whole_shard
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.reader import Reading, ShardReader
from sparkdata.exports.read.requests import Tuning, tuning_for
from sparkdata.model.arrays import NdArray, joined_ranges
from sparkdata.model.joining import join_array
from sparkdata.model.kinds.base import AnyArray, row_sizes, rows_at
from sparkdata.model.kinds.ragged import Ragged, full_mask
from sparkdata.model.kinds.sliding import FUTURE, PAST, SERIES, STRIDES, slide, sliding_shapes
from sparkdata.model.ranges import union, within
from sparkdata.model.schema import by_slot
from sparkdata.model.slots import Slot

_PIECE_BYTES = 32 << 20


class SlidingReader(ShardReader):
    """Its parts are for `slide()`."""

    def __init__(
        self, snapshot: Snapshot, shard: Shard, opener: Callable[[Snapshot, Shard], ShardReader]
    ) -> None:
        super().__init__(snapshot, shard)
        sliding = snapshot.sliding
        assert sliding
        self._shapes = shapes = sliding_shapes(self._row_shapes)
        self._slot, self._stride = sliding.slot, sliding.stride
        self._skipped = 0 if PAST in shapes else sliding.past  # a view may have only one of the two
        self._span = sum(shapes[slot][-1] for slot in (PAST, FUTURE) if slot in shapes)
        arrays = [array for slot, array in by_slot(self._schema).items() if slot not in shapes]
        arrays += [by_slot(sliding.source.schema)[sliding.slot]] if shapes else []
        self._stored, self._edges = sliding.shards[shard.name]
        self._file = opener(sliding.source.with_arrays(arrays), self._stored)

    def placed_shapes(self) -> dict[Slot, tuple[tuple[int, ...], np.dtype[Any]]]:
        return {}

    def read_arrays(self) -> Mapping[Slot, AnyArray]:
        return self._read_file()

    def _read_file(self) -> Mapping[Slot, AnyArray]:
        parts = list(map(dict, self.read_pieces()))
        return {s: a for each in self._schema.values() for s, a in join_array(each, parts).items()}

    def read_pieces(self) -> Iterator[Mapping[Slot, AnyArray]]:
        reading = self.plan([range(self._num_rows)], {}, tuning_for(self._is_local, None))
        for request, part in zip(reading.requests, reading.parts, strict=True):
            request()
            windows, rows = slide(self._shapes, [part])
            sizes = [each.padded_row_bytes for each in windows.values()]
            step = _PIECE_BYTES // sum([*sizes, *(row_sizes(a).max() for a in part.values())]) + 1
            for own in (slice(at, at + step) for at in range(0, len(rows), step)):
                others = {slot: rows_at(array, rows[own]) for slot, array in part.items()}
                yield {slot: array[own].dense(slot) for slot, array in windows.items()} | others
            part.clear()

    def _plan(self, runs: Sequence[range], into: Mapping[Slot, NdArray], tuning: Tuning) -> Reading:
        """`runs` count windows. A request reads a few blocks of series, each only once."""
        (file, first), edges, wanted = whole_shard(self._stored), self._edges, list(runs)
        block = self._stored.rows_per_block
        block_bytes = max(1, loaded_size(file) * file.rows_per_block // file.num_examples)
        step = block * max(1, tuning.request_bytes // block_bytes)
        cuts = [0, *edges[-first % step :: step].tolist(), int(edges[-1])]
        groups = list(filter(None, (within(wanted, own) for own in map(range, cuts, cuts[1:]))))
        parts: list[dict[Slot, AnyArray]] = [{} for _ in groups]
        pairs = zip(groups, parts, strict=True)
        return Reading(None, [partial(self._read_part, *pair, tuning) for pair in pairs], parts)

    def _read_part(self, wanted: list[range], part: dict[Slot, Any], tuning: Tuning) -> None:
        edges, (starts, stops) = self._edges, np.array([(r.start, r.stop) for r in wanted]).T
        firsts: NdArray = np.asarray(edges.searchsorted(starts, "right") - 1)
        ends: NdArray = np.asarray(edges.searchsorted(stops))
        arrays = self._file.read_runs(union(map(range, firsts.tolist(), ends.tolist())), tuning)
        # An entry for each overlap of a run with a series.
        rows = joined_ranges(firsts, ends - firsts)
        starts = np.maximum(edges[rows], starts.repeat(ends - firsts))
        counts = np.minimum(edges[rows + 1], stops.repeat(ends - firsts)) - starts
        has_any, places = counts > 0, np.unique(rows, return_inverse=True)[1]
        counts, places, skipped = counts[has_any], places[has_any], (starts - edges[rows])[has_any]
        if self._shapes:
            steps = skipped * self._stride + self._skipped, (counts - 1) * self._stride + self._span
            series, mask = _ragged(arrays.pop(self._slot)), arrays.pop(self._slot.mask, None)
            part[SERIES] = _spans(series, places, *steps)
            for slot in [slot for slot in self._shapes if slot.is_mask][:1]:
                shape, dtype = self._row_shapes[slot]
                own = _ragged(full_mask(series, shape) if mask is None else mask)
                own = _spans(own, places, *steps)
                part[SERIES.mask] = replace(own, values=own.values.astype(dtype, copy=False))
        part[STRIDES] = np.column_stack([counts, np.full_like(counts, self._stride)])
        part |= {slot: rows_at(array, places).copy() for slot, array in arrays.items()}


def _ragged(array: Any) -> Ragged:
    return array if isinstance(array, Ragged) else Ragged.concatenate([array], array.dtype, 0)


def _spans(series: Ragged, rows: NdArray, skipped: NdArray, lengths: NdArray) -> Ragged:
    """In memory of their own. They may overlap, so each gets a start and an end of its own."""
    starts = series.offsets[rows] + skipped
    pairs = replace(series, offsets=np.column_stack([starts, starts + lengths]).ravel())
    return pairs.take(np.arange(len(rows)) * 2).copy()
