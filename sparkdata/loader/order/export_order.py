"""The order of an export's rows in one epoch. Pure: it needs the log, and reads nothing.

Consecutive blocks form units. The units are put in a random order that samples the whole export
evenly, each rank's span of that order is cut into windows, and rows are shuffled in each window.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from typing import ClassVar, NamedTuple

import numpy as np

from sparkdata.exports.log.commit import Shard, loaded_size, whole_shard
from sparkdata.loader.order.buckets import Deal
from sparkdata.loader.order.permutations import Indices, derive_key, shuffled, spread_at
from sparkdata.loader.order.schedule import span_of
from sparkdata.model.ranges import shifted, union

# These constants are part of the order: a change needs a new state format (see state.py).
_UNITS_PER_WINDOW = 128  # at least: more units mix better
_UNITS_PER_SHARER = 32  # at least, in a virtual rank's part of a window
_MAX_UNIT_BYTES = 2 << 20  # from here on, a request to a store costs less than its bytes
_FIRST_WINDOW_BYTES = 64 << 20  # training waits for the first window, so it is kept small
_MIN_ROW_BYTES = 16  # a window also holds an index of its rows
# An export this small, with so few units for each rank, is one window that all ranks read.
TINY_BYTES, _FEW_UNITS = 4 << 20, 8

_READ_AHEAD_BYTES = 32 << 20  # the window when there is no shuffling
_CHUNK_UNITS = 1 << 14  # the order of the units is worked out this many at a time
_ROWS, _BYTES = 0, 1

# A pick is a row of a window. Its bits from here up count how often the epoch had that row before.
REPEAT_SHIFT = 34


class Run(NamedTuple):
    shard: int
    start: int  # rows of the shard
    stop: int


@dataclass(frozen=True)
class WindowPlan:
    runs: list[Run]  # in the export's order; the window holds their rows end to end
    key: int | None  # of its shuffle
    wanted: list[range]  # the parts of its shuffled order to deliver
    deals: Sequence[Deal] = field(default=(), kw_only=True)  # for `bucket_by`, applied in turn
    first_position: int = field(default=0, kw_only=True)
    dealt: Sequence[range] = field(default=(), kw_only=True)  # parts that are sorted separately
    may_repeat: ClassVar[bool] = False  # whether its picks count repeats

    @property
    def num_rows(self) -> int:
        return count_rows(self.runs)

    def row_order(self, lengths_of: Callable[[Indices], Indices] | None = None) -> Indices:
        """The picks to deliver. With deals, that takes the lengths of the rows."""
        order = self._all_picks()
        if lengths_of:
            lengths = lengths_of(order)
            for part, deal in product(self.dealt or [range(len(order))], self.deals):
                rows = slice(part.start, part.stop)
                deal.arrange(order[rows], lengths[rows], self.first_position + part.start)
        parts = [order[part.start : part.stop] for part in self.wanted]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _all_picks(self) -> Indices:
        count = self.num_rows
        return np.arange(count) if self.key is None else shuffled(count, self.key)


class ShardTable:
    """The log's numbers as arrays, with an entry for each shard."""

    def __init__(self, rows: Indices, block_rows: Indices, row_bytes: Indices) -> None:
        self.rows, self.block_rows, self.row_bytes = rows, block_rows, row_bytes
        self.first_ids = np.cumsum(rows) - rows
        self.num_rows, self.num_bytes = int(rows.sum()), int(rows @ row_bytes)
        # In a filtered shard, `block_rows` is an average, and these ids are where its blocks begin.
        self._is_filtered, self._block_ids = np.zeros(len(rows), bool), np.zeros(1, np.int64)

    @classmethod
    def of(cls, shards: Sequence[Shard], fixed: int | None, varies: bool = False) -> "ShardTable":
        """`fixed` is the size of every row, if known. In a small file, most bytes are headers."""
        rows = np.array([shard.num_examples for shard in shards], np.int64)
        block_rows = np.array([shard.rows_per_block for shard in shards], np.int64)
        sizes = np.array([loaded_size(shard) for shard in shards], np.int64)
        row_bytes = np.full_like(sizes, fixed) if fixed else sizes // np.maximum(rows, 1)
        blocks, firsts = {}, np.cumsum(rows) - rows
        for n, shard in enumerate(shards):
            if shard._matches:
                file, first = whole_shard(shard)
                edges = shard._matches.edges(file.rows_per_block) - first
                blocks[n] = firsts[n] + np.unique(edges.clip(0, rows[n]))
                if varies:  # it may keep just the longest rows, so they count for their blocks
                    stored = min(file.rows_per_block, file.num_examples)
                    row_bytes[n] = row_bytes[n] * stored // block_rows[n]
        table = cls(rows, block_rows, np.maximum(row_bytes, _MIN_ROW_BYTES))
        table._is_filtered[list(blocks)] = True
        table._block_ids = np.concatenate([table._block_ids, *blocks.values()])
        return table

    @classmethod
    def concatenate(cls, tables: Sequence["ShardTable"]) -> "ShardTable":
        return cls(*np.hstack([[each.rows, each.block_rows, each.row_bytes] for each in tables]))

    def cut(self, runs: Sequence[Run]) -> "ShardTable":
        """A table that lists each of these runs as a shard."""
        shards, starts, stops = np.array(runs).T
        return ShardTable(stops - starts, self.block_rows[shards], self.row_bytes[shards])

    def at_blocks(self, shards: Indices, rows: Indices) -> Indices:
        """Multiples of `block_rows`, moved back to where a block truly begins or the shard ends."""
        firsts, rows = self.first_ids[shards], np.minimum(rows, self.rows[shards])
        ids = self._block_ids[self._block_ids.searchsorted(firsts + rows, "right") - 1]
        return np.where(self._is_filtered[shards], ids - firsts, rows)

    def ids_and_sizes(self, runs: Sequence[Run]) -> tuple[Indices, Indices]:
        """The id of each run's first row, and its number of rows."""
        shards, starts, stops = np.array(runs).T
        return self.first_ids[shards] + starts, stops - starts


class _Chunk(NamedTuple):
    shards: Indices
    starts: Indices
    edges: Indices  # [_ROWS or _BYTES, unit]: how much comes before each unit, and after the last


class Order(ABC):
    """Positions from 0 to `count`, in as many spans as the epoch began with ranks.

    `key` is None for the stored order. Each of `sharers` virtual ranks gets a part of the window.
    """

    def __init__(self, count: int, key: int | None, window: int, ranks: int, sharers: int) -> None:
        self._count, self._key, self._ranks = count, key, ranks
        window = min(window, _READ_AHEAD_BYTES) if key is None else window
        self._window = max(window // sharers, 1)
        self._units_per_window = max(_UNITS_PER_WINDOW // sharers, _UNITS_PER_SHARER)
        has_small_start = window > 2 * _FIRST_WINDOW_BYTES
        self._first_window = has_small_start * max(_FIRST_WINDOW_BYTES, window // 8) // sharers

    def windows(
        self, positions: Sequence[range], deals: Sequence[Deal] = ()
    ) -> Iterator[WindowPlan]:
        """The windows that hold these ascending positions, and no others."""
        for window, parts in self._parts_by_window(positions):
            if self._key is None and not deals:
                window = range(parts[0].start, parts[-1].stop)
            key = None if self._key is None else derive_key(self._key, window.start)
            plan = self._plan(window, key, shifted(parts, -window.start))
            yield replace(plan, deals=deals, first_position=window.start)

    @abstractmethod
    def _plan(self, window: range, key: int | None, wanted: list[range]) -> WindowPlan: ...

    @abstractmethod
    def _bytes_before(self, position: int) -> int: ...

    @abstractmethod
    def _edge_at(self, size: int) -> int:
        """The last position at which a window may end, within so many bytes."""

    def _rank_at(self, position: int) -> int:
        ranks, count = self._ranks, self._count
        after = bisect_right(range(ranks), position, key=lambda r: span_of(r, ranks, count).start)
        return after - 1

    def _parts_by_window(self, positions: Sequence[range]) -> Iterator[tuple[range, list[range]]]:
        overlaps = (
            (window, range(max(part.start, window.start), min(part.stop, window.stop)))
            for part in positions
            for window in self._windows_over(part)
        )
        for window, group in groupby(overlaps, key=lambda overlap: overlap[0]):
            yield window, [part for _, part in group]

    def _windows_over(self, part: range) -> Iterator[range]:
        position = part.start
        while position < part.stop:
            span = span_of(self._rank_at(position), self._ranks, self._count)
            for window in self._windows_of(span, position):
                yield window
                position = window.stop
                if position >= part.stop:
                    return

    def _windows_of(self, span: range, position: int) -> Iterator[range]:
        """A rank's span cut into windows of even size, from the one that holds the position."""
        start, stop = self._bytes_before(span.start), self._bytes_before(span.stop)
        first = self._first_window if stop - start > self._window else 0
        rest = stop - start - first
        count = -(-rest // self._window)

        def edge(index: int) -> int:
            if index < 0 or index == count:
                return span.start if index < 0 else span.stop
            return max(self._edge_at(start + first + rest * index // count), span.start)

        while position < span.stop:  # a search, as a window smaller than a unit is mostly empty
            index = bisect_right(range(count), position, key=edge)
            yield range(edge(index - 1), position := edge(index))


class ExportOrder(Order):
    """Windows end where units do."""

    def __init__(
        self, table: ShardTable, key: int | None, window: int, world_size: int, sharers: int = 1
    ) -> None:
        super().__init__(table.num_rows, key, window, world_size, sharers)
        unit_bytes = min(self._window, table.num_bytes // world_size) // self._units_per_window
        self._units = UnitOrder(table, key, unit_bytes)
        is_tiny = table.num_bytes <= min(window // sharers, TINY_BYTES)
        if is_tiny and len(self._units) < _FEW_UNITS * world_size:
            self._ranks = 1

    def _plan(self, window: range, key: int | None, wanted: list[range]) -> WindowPlan:
        return WindowPlan(self._units.runs(window), key, wanted)

    def _bytes_before(self, position: int) -> int:
        return self._units.bytes_before(position)

    def _edge_at(self, size: int) -> int:
        return self._units.edge_at(size)


def count_rows(runs: Iterable[Run]) -> int:
    return sum(run.stop - run.start for run in runs)


def united(runs: Iterable[tuple[int, int, int]]) -> list[Run]:
    """The fewest runs that hold these, in the export's order."""
    return [
        Run(shard, rows.start, rows.stop)
        for shard, own in groupby(sorted(runs), key=lambda run: run[0])
        for rows in union(range(start, stop) for _, start, stop in own)
    ]


class UnitOrder:
    """The units end to end, with the rows of each as stored. Only a few thousand are held."""

    def __init__(self, table: ShardTable, key: int | None, unit_bytes: int) -> None:
        self._table, self._key = table, key
        unit_bytes = min(unit_bytes, _MAX_UNIT_BYTES)
        blocks = np.maximum(unit_bytes // (table.row_bytes * table.block_rows), 1)
        self._unit_rows = blocks * table.block_rows
        self._first_units = np.concatenate([[0], np.cumsum(-(-table.rows // self._unit_rows))])
        self._units = int(self._first_units[-1])
        self._bits = max(self._units - 1, 0).bit_length()
        self._chunk_edges: tuple[list[int], list[int]] = ([0], [0])
        self._recent: dict[int, _Chunk] = {}

    def __len__(self) -> int:
        return self._units

    def edge_at(self, size: int) -> int:
        chunk, unit = self._find(_BYTES, size)
        return int(chunk.edges[_ROWS, unit])

    def bytes_before(self, position: int) -> int:
        if position == self._table.num_rows:
            return self._table.num_bytes
        chunk, unit = self._find(_ROWS, position)
        rows, size = chunk.edges[:, unit].tolist()
        return int(size + (position - rows) * self._table.row_bytes[chunk.shards[unit]])

    def runs(self, window: range) -> list[Run]:
        found: list[tuple[int, int, int]] = []
        position = window.start
        while position < window.stop:
            chunk, first = self._find(_ROWS, position)
            last = min(int(chunk.edges[_ROWS].searchsorted(window.stop)), len(chunk.shards))
            edges = chunk.edges[_ROWS, first : last + 1]
            taken = edges.clip(window.start, window.stop)
            shift = chunk.starts[first:last] - edges[:-1]
            columns = (chunk.shards[first:last], shift + taken[:-1], shift + taken[1:])
            found += zip(*(column.tolist() for column in columns), strict=True)
            position = int(taken[-1])
        return united(found)

    def _find(self, axis: int, amount: int) -> tuple[_Chunk, int]:
        """The unit in which this many rows or bytes of the order have gone by."""
        known = self._chunk_edges
        while known[axis][-1] <= amount:
            rows, size = self._chunk(len(known[axis]) - 1).edges[:, -1].tolist()
            known[_ROWS].append(rows)
            known[_BYTES].append(size)
        chunk = self._chunk(bisect_right(known[axis], amount) - 1)
        return chunk, int(chunk.edges[axis].searchsorted(amount, "right")) - 1

    def _chunk(self, index: int) -> _Chunk:
        if index in self._recent:
            return self._recent[index]
        units = np.arange(index * _CHUNK_UNITS, min((index + 1) * _CHUNK_UNITS, 1 << self._bits))
        if self._key is not None:
            units = spread_at(units, self._bits, self._key)
        units = units[units < self._units]
        shards = self._first_units.searchsorted(units, "right") - 1
        starts = (units - self._first_units[shards]) * self._unit_rows[shards]
        stops = self._table.at_blocks(shards, starts + self._unit_rows[shards])
        starts = self._table.at_blocks(shards, starts)
        rows = stops - starts
        before = [[edges[index]] for edges in self._chunk_edges]
        edges = np.hstack([before, [rows, rows * self._table.row_bytes[shards]]]).cumsum(axis=1)
        if len(self._recent) == 2:
            del self._recent[next(iter(self._recent))]
        chunk = self._recent[index] = _Chunk(shards, starts, edges)
        return chunk
