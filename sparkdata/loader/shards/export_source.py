"""An export or a mix as the source of a loader: an order, streams of rows in it, and a batcher."""

from collections.abc import Generator

import numpy as np

from sparkdata.devices.delivery import Delivery
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.reader import ByteCache
from sparkdata.loader.cores import cores_for_rank
from sparkdata.loader.mix import Mix, quotas_of, readable_snapshots
from sparkdata.loader.options import Options, check_bucket_by
from sparkdata.loader.order.buckets import Deal, earlier_deals
from sparkdata.loader.order.export_order import ExportOrder, Order
from sparkdata.loader.order.mix_order import MixOrder
from sparkdata.loader.order.permutations import Indices
from sparkdata.loader.shards.batcher import Batcher
from sparkdata.loader.shards.joint_stream import joint_stream
from sparkdata.loader.shards.row_stream import WindowReader
from sparkdata.loader.source import Pass, Ready
from sparkdata.loader.stats import Meter

_THREADED_BATCH_BYTES = 32 << 10
_MOST_GATHER_THREADS = 4  # about what the memory's bandwidth has room for


class ExportSource:
    needs_callers_thread = False

    def __init__(
        self,
        data: Snapshot | Mix,
        options: Options,
        cache: ByteCache | None,
        delivery: Delivery,
        meter: Meter,
    ) -> None:
        self.num_examples, self._data = data.num_examples, data
        self._options, self._delivery, self._meter = options, delivery, meter
        check_bucket_by(options.ordering.bucket_by, data.schema)
        snapshots = readable_snapshots(data)
        self._reader = WindowReader(snapshots, options, cache, meter)
        has_compact = any(snapshot.head.layout.is_compact for snapshot in snapshots)
        self._is_native = has_compact or not delivery.swaps_bytes

    def batches(self, request: Pass) -> Generator[list[Ready], None, None]:
        order, steps = self._order(request), request.steps
        plans = [
            order.windows(share.between(steps.start, steps.stop), deals)
            for share, deals in zip(request.share.shares, self._deals(request), strict=True)
        ]
        batcher = Batcher(self._data.schema, self._delivery, self._meter, request)
        with self._reader.streams(plans, self._is_native, request.stop) as streams:
            window = self._options.shuffle_window
            stream = joint_stream(streams, request, self._reader.table, window)
            yield from batcher.batches(stream, self._gather_threads(request))

    def ids_at(self, request: Pass, positions: list[range]) -> Indices:
        """Of the rows that a pass leaves. It reads them, as `bucket_by` may have moved them."""
        plans = self._order(request).windows(positions, self._deals(request)[0][:-1])
        with self._reader.streams([plans], self._is_native, request.stop) as (stream,):
            taken = stream.taken(sum(map(len, positions)))
            return np.concatenate([rows.example_ids for rows in taken])

    def close(self) -> None:
        self._reader.close()

    def _gather_threads(self, request: Pass) -> int:
        """None but the pass's own where handing the work over would cost more than it saves."""
        table, cores = self._reader.table, cores_for_rank() // request.steps.step
        batch_bytes = request.share.batch_size * table.num_bytes // max(table.num_rows, 1)
        has_room = cores > (1 if self._reader.keeps_everything else 2)  # reading fills two
        is_worth = has_room and batch_bytes >= _THREADED_BATCH_BYTES
        is_free = self._options.prefetch > 0 and not self._delivery.decodings
        return min(cores, _MOST_GATHER_THREADS) if is_worth and is_free else 0

    def _deals(self, request: Pass) -> list[list[Deal]]:
        """For each share."""
        shares, key = request.share.shares, request.key or 0
        if self._options.ordering.bucket_by is None:
            return [[] for _ in shares]
        earlier = earlier_deals(request.earlier, self.num_examples, key)
        return [[*earlier, Deal(share, range(len(share.positions)), key)] for share in shares]

    def _order(self, request: Pass) -> Order:
        ordering = self._options.ordering
        sizes = self._options.shuffle_window, request.first_world_size, ordering.virtual_ranks or 1
        if isinstance(self._data, Snapshot):
            return ExportOrder(self._reader.table, request.key, *sizes)
        seed = ordering.seed if ordering.shuffle else None
        return MixOrder(self._reader.tables, quotas_of(self._data), seed, request.epoch, *sizes)
