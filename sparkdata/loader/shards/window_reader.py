"""Fills windows from shards, and decides whether they are kept, and where."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from sparkdata.devices.pool import Pool, borrow, plain_bytes
from sparkdata.exports.log.commit import whole_shard
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.reader import ByteCache, Reading, ShardReader
from sparkdata.exports.read.requests import tuning_for
from sparkdata.exports.read.shards import open_shard
from sparkdata.loader.batch import held_bytes
from sparkdata.loader.options import Options
from sparkdata.loader.order.export_order import Run, ShardTable, count_rows
from sparkdata.loader.planner import Plan
from sparkdata.loader.runner import ALL, Lane, Runner, Task
from sparkdata.loader.shards.window import Window
from sparkdata.loader.stats import Meter
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.narrow import joint_type
from sparkdata.model.schema import fixed_row_bytes
from sparkdata.model.slots import Slot

_REMOTE_REQUESTS = 32  # at once in a lane. They mostly wait, so are outside the budget of threads
_KEPT_READERS = 2048  # each holds its shard's index
_ALIGNMENT = 4096  # so that rows straddle no more cache lines and pages than they must
_WINDOWS_SHARE = 3 / 4  # of device_memory, at most: the rest is for the batches

_Shapes: TypeAlias = Mapping[Slot, tuple[tuple[int, ...], np.dtype[Any]]]


class Lanes(NamedTuple):
    """Trailers have their own, so that a window's are fetched while earlier rows still are."""

    trailers: Lane
    rows: Lane
    work: Lane  # all that is no request


class _Buffers:
    """The memory of a window while its requests fill it."""

    def __init__(self) -> None:
        self.arrays: dict[Slot, NdArray] = {}
        self.readings: list[tuple[ShardReader, Reading]] = []
        self._has_failed = False

    def request(self, read: Callable[[], object]) -> None:
        """Does nothing after a failure, so that a store that is down is reported at once."""
        try:
            if not self._has_failed:
                read()
        except BaseException:
            self._has_failed = True
            raise


class WindowReader:
    """It keeps indexes and memory from one pass to the next, and data that fits one window.

    The shards of several snapshots, which have one schema, are numbered end to end.
    """

    def __init__(
        self,
        snapshots: Sequence[Snapshot],
        options: Options,
        plan: Plan,
        cache: ByteCache | None,
        meter: Meter,
    ) -> None:
        self._schema = snapshots[0].schema
        shards = [(snapshot, shard) for snapshot in snapshots for shard in snapshot.shards]
        self._open_shard = lru_cache(_KEPT_READERS)(
            lambda index: open_shard(*shards[index], cache, meter.count_bytes)
        )
        self.tables = list(map(_table_of, snapshots))
        self.table = ShardTable.concatenate(self.tables)
        self._device, self._is_local = plan.device, all(s.root.is_local for s in snapshots)
        self._tuning = tuning_for(self._is_local, options.cache_size)._replace(keeps_narrow=True)
        self._memory = Pool(plain_bytes)
        self._alive: WeakValueDictionary[int, Window | _Buffers] = WeakValueDictionary()
        self.kept: Window | None = None  # all rows, in the export's order
        self._may_keep = all(each.has_log for each in snapshots)  # files with no log may change
        placed = self._open_shard(0).placed_shapes() if self._may_keep and shards else {}
        self._dtypes = {slot: dtype for slot, (_, dtype) in placed.items()}
        self._placed = {
            slot: (shape, _as_read(slot, shape, dtype, snapshots, plan))
            for slot, (shape, dtype) in placed.items()
        }
        self.on_device: set[Slot] = set()  # the tables that the device gathers from
        self.device_bytes, self.reads_everything = 0, False
        self._place_on_device({s: placed[s] for s in plan.as_stored & set(placed)}, options)

    def lanes(self, runner: Runner) -> Lanes:
        """One thread always reads, so that a disk is never idle."""
        work = runner.lane(ALL, 1)
        if self._is_local:
            return Lanes(work, work, work)
        return Lanes(runner.lane(0, _REMOTE_REQUESTS), runner.lane(0, _REMOTE_REQUESTS), work)

    def read(self, runs: Sequence[Run] | None, runner: Runner, lanes: Lanes, number: int) -> Task:
        """A task whose result is a Window of these runs, or with None of all rows.

        It waits for the batches that are under way, so that at most two windows are in memory.
        """
        rows = self.table.rows.tolist() if runs is None else []
        runs = runs or [Run(shard, 0, count) for shard, count in enumerate(rows) if count]
        is_kept = self._may_keep and count_rows(runs) == self.table.num_rows
        if is_kept and (kept := self.kept):
            return runner.submit(lanes.work, lambda: kept, number)
        begin = partial(self._begin, runs, is_kept, runner, lanes, number)
        return runner.submit(lanes.work, begin, number, after=runner.earlier_items())

    def held_bytes(self) -> tuple[int, int]:
        alive = [ref() for ref in self._alive.valuerefs()]
        arrays = {id(a): a for each in alive if each for a in list(each.arrays.values())}
        host, device = held_bytes(arrays.values(), True)
        encoded = sum(each.encoded_bytes for each in alive if isinstance(each, Window))
        return host + encoded + self._memory.spare_bytes, device

    def close(self) -> None:
        self._memory.clear()
        self._open_shard.cache_clear()
        self.kept = None

    def _place_on_device(self, tables: _Shapes, options: Options) -> None:
        """Uploads tables that are most of a row, if all their rows or two windows fit there."""
        sizes = {s: math.prod(shape) * t.itemsize for s, (shape, t) in tables.items()}
        sizes = {slot: size for slot, size in sizes.items() if not slot.is_mask}
        device, table, row_bytes = self._device, self.table, sum(sizes.values())
        if 2 * row_bytes * table.num_rows < table.num_bytes or not device.gathers:
            return
        rows = min(
            options.shuffle_window * table.num_rows // max(table.num_bytes, 1), table.num_rows
        )
        stays = self._may_keep and rows == table.num_rows and rows * row_bytes <= device.memory
        held = rows * row_bytes if stays else 2 * _with_room(rows * row_bytes)
        fits = stays or held <= device.memory * _WINDOWS_SHARE
        if sizes and device.memory and fits and rows * max(sizes.values()) <= device.largest_array:
            self.on_device, self.device_bytes, self.reads_everything = set(sizes), held, stays

    def _begin(
        self, runs: Sequence[Run], is_kept: bool, runner: Runner, lanes: Lanes, number: int
    ) -> Task:
        buffers, rows, stop = _Buffers(), count_rows(runs), 0
        self._alive[id(buffers)] = buffers
        # What is kept is uploaded only once, which is not worth pinning a whole export for.
        pinned = {} if is_kept else {slot: self._placed[slot] for slot in self.on_device}
        others = {slot: each for slot, each in self._placed.items() if slot not in pinned}
        buffers.arrays |= _allocate(self._device.pinned, pinned, rows)
        buffers.arrays |= _allocate(Pool(plain_bytes) if is_kept else self._memory, others, rows)
        tables = {slot: buffers.arrays[slot] for slot in self._placed}
        for shard, own_runs in groupby(runs, key=lambda run: run.shard):
            ranges = [range(run.start, run.stop) for run in own_runs]
            start, stop = stop, stop + sum(map(len, ranges))
            into = {slot: table[start:stop] for slot, table in tables.items()}
            reader = self._open_shard(shard)
            buffers.readings.append((reader, reader.plan(ranges, into, self._tuning)))

        def submit(lane: Lane, read: Callable[[], object], *after: Task) -> Task:
            return runner.submit(lane, partial(buffers.request, read), number, after)

        requests = []
        for _, reading in buffers.readings:
            first = [submit(lanes.trailers, reading.first)] if reading.first else []
            requests += [submit(lanes.rows, request, *first) for request in reading.requests]
        return runner.submit(
            lanes.work, partial(self._assemble, buffers, is_kept), number, requests
        )

    def _assemble(self, buffers: _Buffers, is_kept: bool) -> Window:
        schema, tables = self._schema, buffers.arrays
        for reader, reading in buffers.readings:
            schema = reader.covering(schema, reading.parts)
        parts = [part for _, reading in buffers.readings for part in reading.parts]
        buffers.readings = []
        own: dict[Slot, Any] = {}
        for slot in list(tables):
            own[slot] = self._fitted(slot, tables.pop(slot), parts)
            if slot in self.on_device:
                own[slot] = self._device.keep(own[slot])
        window = Window(schema, own, parts)
        self._alive[id(window)] = window
        self.kept = window if is_kept else self.kept
        return window

    def _fitted(self, slot: Slot, table: NdArray, parts: Sequence[dict[Slot, Any]]) -> NdArray:
        """Widens a narrow table if some blocks did not fit. Later windows start as wide."""
        if table.itemsize == self._dtypes[slot].itemsize:
            return table
        blocks = [part.pop(slot) for part in parts]
        if any(block.dtype != table.dtype for block in blocks):
            (shape, known), widest = self._placed[slot], self._dtypes[slot]
            dtype = joint_type((block.dtype for block in blocks), widest)
            table = np.concatenate(blocks, out=np.empty(table.shape, dtype))  # in C order
            self._placed[slot] = shape, joint_type((known, dtype), widest)
        return table


def _as_read(
    slot: Slot,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    snapshots: Sequence[Snapshot],
    plan: Plan,
) -> np.dtype[Any]:
    """Compact shards store whole numbers narrowed, and DL4J's store all numbers big-endian."""
    if slot in plan.jagged:
        return dtype
    layouts = {snapshot.head.layout.is_compact for snapshot in snapshots}
    if layouts == {True} and dtype.itemsize > 1 and not slot.is_mask:
        # A narrow table that does not fit costs a copy. So floats try one only if a device would
        # widen it, and the files are too small to hold them as they are.
        size = math.prod(shape) * dtype.itemsize
        files = [whole_shard(shard)[0] for snapshot in snapshots for shard in snapshot.shards]
        is_smaller = sum(each.size - each.num_examples * size for each in files) < 0
        if dtype.kind in "iu" or (is_smaller and plan.narrows(slot)):
            return np.dtype(np.uint8)
    return dtype.newbyteorder(">") if layouts == {False} and slot in plan.as_stored else dtype


def _allocate(pool: Pool[NdArray], shapes: _Shapes, rows: int) -> dict[Slot, NdArray]:
    if not shapes:
        return {}
    sizes = [rows * math.prod(shape) * dtype.itemsize for shape, dtype in shapes.values()]
    total, tables, offset = sum(sizes) + _ALIGNMENT * len(sizes), {}, 0
    memory = borrow(pool, total, "window", _with_room(total))
    for (slot, (shape, dtype)), size in zip(shapes.items(), sizes, strict=True):
        offset += -(memory.ctypes.data + offset) % _ALIGNMENT
        tables[slot] = memory[offset : offset + size].view(dtype).reshape(rows, *shape)
        offset += size
    return tables


def _with_room(size: int) -> int:
    """For the next window, which may be larger by a run."""
    return size + size // 32


def _table_of(snapshot: Snapshot) -> ShardTable:
    is_padded = snapshot.has_log and not (snapshot.head.layout.is_compact or snapshot.sliding)
    fixed = fixed_row_bytes(snapshot.schema) if is_padded else None
    is_table = all(kind_of(array).is_table for array in snapshot.schema.values())
    return ShardTable.of(snapshot.shards, fixed, snapshot.head.layout.is_compact and not is_table)
