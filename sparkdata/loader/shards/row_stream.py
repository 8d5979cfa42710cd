"""The rows of an export or a mix in the order of a pass. Threads read one window ahead."""

import threading
from collections import OrderedDict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np

from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.reader import ByteCache, ShardReader
from sparkdata.exports.read.requests import tuning_for
from sparkdata.exports.read.shards import open_shard
from sparkdata.loader.cores import cores_for_rank
from sparkdata.loader.options import Options
from sparkdata.loader.order.export_order import ShardTable, WindowPlan
from sparkdata.loader.shards.window import Rows, Window
from sparkdata.loader.stats import Meter
from sparkdata.loader.threads import ThreadPool
from sparkdata.model.arrays import NdArray
from sparkdata.model.schema import fixed_row_bytes

_REMOTE_THREADS = 32  # mostly waiting
_FEWEST_LOCAL_THREADS, _MOST_LOCAL_THREADS = 2, 8
_KEPT_READERS = 2048  # each holds its shard's index


class RowStream:
    """Gather what was taken before asking for more: a window that is done gives up its memory."""

    def __init__(self, windows: Generator[Rows, None, None]) -> None:
        self._windows = windows
        self._left: Rows | None = None

    def at_hand(self) -> Rows:
        """What is left of the window in use, or else the next window once it has been read."""
        self._left = self._left or next(self._windows)
        return self._left

    def take(self, most: int) -> Rows:
        window, picks = self.at_hand()
        self._left = Rows(window, picks[most:]) if most < len(picks) else None
        return Rows(window, picks[:most])

    def taken(self, count: int) -> Generator[Rows, None, None]:
        """Exactly so many, from as many windows as it takes."""
        while count:
            size = min(count, len(self.at_hand().picks))
            yield self.take(size)
            count -= size

    def close(self) -> None:
        self._left = None
        self._windows.close()


class WindowReader:
    """Opens row streams, and keeps indexes and memory from one pass to the next.

    The shards of several snapshots, which have one schema, are numbered end to end.
    """

    def __init__(
        self, snapshots: Sequence[Snapshot], options: Options, cache: ByteCache | None, meter: Meter
    ) -> None:
        self._schema, self._cache, self._meter = snapshots[0].schema, cache, meter
        self._shards = [(snapshot, shard) for snapshot in snapshots for shard in snapshot.shards]
        self.tables = list(map(_table_of, snapshots))
        self.table = ShardTable.joined(self.tables)
        self._window_bytes = options.shuffle_window // (options.ordering.virtual_ranks or 1)
        self._bucket_by = options.ordering.bucket_by
        self._has_logs = all(snapshot.has_log for snapshot in snapshots)
        is_local = all(snapshot.root.is_local for snapshot in snapshots)
        local = min(max(cores_for_rank(), _FEWEST_LOCAL_THREADS), _MOST_LOCAL_THREADS)
        self._threads = local if is_local else _REMOTE_THREADS
        self._tuning = tuning_for(is_local, options.cache_size)
        self._readers: OrderedDict[int, ShardReader] = OrderedDict()
        # Touching fresh pages costs more than reading into them, so memory is used again.
        self._spare_memory: list[NdArray] = []
        self._everything: Window | None = None  # data that fits one window is read only once
        # Files with no log may change, and programs count on a cache's figures for later epochs.
        self._may_keep = self._has_logs and cache is None

    @property
    def keeps_everything(self) -> bool:
        return self._everything is not None

    @contextmanager
    def streams(
        self, plans: Sequence[Iterator[WindowPlan]], native: bool, stop: threading.Event
    ) -> Iterator[list[RowStream]]:
        """Each has two windows in memory: the one in use, and the one being read."""
        pool = ThreadPool(self._threads, stop)
        queues = [deque[Window]() for _ in plans]

        def read_ahead(own: int, count: int) -> None:
            self._meter.enter("read")
            for plan in islice(plans[own], count - len(opened := queues[own])):
                if self._everything and (kept := self._everything.again(plan, pool)):
                    opened.append(kept)
                    continue
                opened.append(Window(self._schema, self.table, plan, native))
                opened[-1].start(
                    pool, self._open_shard, self._reserve, self._tuning, self._has_logs
                )

        def windows(own: int) -> Generator[Rows, None, None]:
            while True:
                read_ahead(own, 2)
                yield self._finish(queues[own][0], pool)
                self._recycle(queues[own].popleft())

        streams = [RowStream(windows(own)) for own in range(len(plans))]
        try:
            for own in range(len(plans)):  # the first batch waits for the first window of each
                read_ahead(own, 1)
            yield streams
        finally:
            for stream in streams:
                stream.close()
            if pool.close():  # otherwise a late reply may still land in that memory
                for window in chain(*queues):
                    self._recycle(window)

    def close(self) -> None:
        self._spare_memory.clear()
        self._readers.clear()
        self._everything = None

    def _finish(self, window: Window, pool: ThreadPool) -> Rows:
        picks = window.finish(pool, self._bucket_by)
        if window.is_everything and self._may_keep:
            self._everything = window
        return Rows(window, picks)

    def _recycle(self, window: Window) -> None:
        if hasattr(window, "memory") and not (window.is_everything and self._may_keep):
            self._spare_memory.append(window.memory)

    def _open_shard(self, index: int) -> ShardReader:
        reader = self._readers.pop(index, None) or open_shard(
            *self._shards[index], self._cache, self._meter.count_bytes
        )
        self._readers[index] = reader
        if len(self._readers) > _KEPT_READERS:
            self._readers.popitem(last=False)
        return reader

    def _reserve(self, size: int) -> NdArray:
        if self._spare_memory and len(spare := self._spare_memory.pop()) >= size:
            return spare
        # Room for the later, larger windows: pages cost nothing until they are touched.
        usual = min(self._window_bytes, self.table.num_bytes, 8 * size)
        return np.empty(max(size, usual) * 9 // 8, np.uint8)


def _table_of(snapshot: Snapshot) -> ShardTable:
    is_padded = snapshot.has_log and not snapshot.head.layout.is_compact
    return ShardTable(snapshot.shards, fixed_row_bytes(snapshot.schema) if is_padded else None)
