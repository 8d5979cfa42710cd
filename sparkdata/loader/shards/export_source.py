"""An export or a mix as the source of a loader: it says which rows of a window each batch has."""

from bisect import bisect_right
from collections.abc import Generator
from contextlib import closing

import numpy as np

from sparkdata.devices.device import Device, Edges
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.reader import ByteCache
from sparkdata.loader.batch import Batch
from sparkdata.loader.mix import Mix, readable_snapshots, snapshots_of
from sparkdata.loader.options import Options
from sparkdata.loader.order.buckets import Deal, earlier_deals
from sparkdata.loader.order.export_order import ExportOrder, Order
from sparkdata.loader.order.mix_order import MixOrder
from sparkdata.loader.order.permutations import Indices
from sparkdata.loader.place.position import Pass
from sparkdata.loader.planner import Plan
from sparkdata.loader.runner import Limits, Runner
from sparkdata.loader.shards.row_stream import RowStream, Windows, joint_windows
from sparkdata.loader.shards.window import copied
from sparkdata.loader.shards.window_reader import WindowReader
from sparkdata.loader.stats import Meter
from sparkdata.model.schema import fixed_row_bytes
from sparkdata.model.slots import container_of

# A group's most batches, bytes as stored, and bytes as delivered. On the host, a batch that the
# user keeps holds its whole group. On a device, small groups would make Python the bottleneck.
_GROUP_ON_HOST, _GROUP_ON_DEVICE = (32, 8 << 20, 8 << 20), (64, 64 << 20, 128 << 20)
_AHEAD_BYTES = 512 << 20  # of batches, unless `prefetch` gives their number
_FEWEST_HELD = 4  # groups: two ahead, the caller's, and what a stage works in
_JOINT_BYTES = 8 << 20  # of all virtual ranks at a time, so that each call copies many rows


class ExportSource:
    def __init__(
        self,
        data: Snapshot | Mix,
        options: Options,
        plan: Plan,
        cache: ByteCache | None,
        meter: Meter,
    ) -> None:
        self.num_examples, self.plan = data.num_examples, plan
        self._data, self._options = data, options
        self.reader = reader = WindowReader(readable_snapshots(data), options, plan, cache, meter)
        self.ahead, self._room = options.prefetch, room_on(plan.device, reader.device_bytes)
        self._stored_row_bytes = max(reader.table.num_bytes // max(reader.table.num_rows, 1), 1)

    def batches(self, request: Pass, runner: Runner) -> Generator[list[Batch], None, None]:
        stream, steps, offset = self._stream(request, runner), request.steps, request.share.offset
        step = steps.start
        while step < steps.stop:
            padded_bytes = stream.peek().window.padded_row_bytes
            end = offset(step) + len(stream.peek().rows)
            stop = min(step + self._group_size(request, padded_bytes), steps.stop)
            # A batch that reaches into the next window is a group of its own.
            stop = max(bisect_right(range(stop + 1), end, step, key=offset) - 1, step + 1)
            edges = request.share.edges(range(step, stop))
            if step in steps:
                runner.expect(edges[-1] * self._row_bytes(padded_bytes))
                yield [self._group(stream, request.epoch, step, edges)]
            else:  # another of torch's workers makes it
                stream.take(edges[-1])
            step = stop

    def ids_at(self, request: Pass, positions: list[range]) -> Indices:
        """Of the rows that a pass leaves. It reads them, as `bucket_by` may have moved them."""
        plans = self._order(request).windows(positions, self._deals(request)[0][:-1])
        with closing(Runner(Limits(2, 0), Meter())) as runner:
            windows = Windows(self.reader, runner, self._options.ordering.bucket_by, True)
            parts = RowStream(windows.of(plans), self.plan.device).take(sum(map(len, positions)))
            return np.concatenate([part.ids for part in parts if part.ids is not None])

    def close(self) -> None:
        self.reader.close()

    def _stream(self, request: Pass, runner: Runner) -> RowStream:
        plan, options, share, steps = self.plan, self._options, request.share, request.steps
        needs_ids = plan.steps.needs_ids or bool(plan.decodings)
        windows = Windows(self.reader, runner, options.ordering.bucket_by, needs_ids)
        order = self._order(request)
        streams = [
            RowStream(
                windows.of(order.windows(own.between(steps.start, steps.stop), deals)), plan.device
            )
            for own, deals in zip(share.shares, self._deals(request), strict=True)
        ]
        if len(streams) == 1:
            return streams[0]
        size = min(_JOINT_BYTES, options.shuffle_window // 16)
        row_bytes = self._stored_row_bytes
        if any(each.sliding for each in snapshots_of(self._data)):  # a copy spells windows out
            row_bytes = max(row_bytes, fixed_row_bytes(self._data.schema) or size)
        count = max(1, size // (row_bytes * share.batch_size))
        return RowStream(joint_windows(streams, share, steps, count, plan.device), plan.device)

    def _group(self, stream: RowStream, epoch: int, step: int, edges: Edges) -> Batch:
        parts = stream.take(edges[-1])
        window, rows, ids = (
            parts[0] if len(parts) == 1 else copied(parts, self.plan.device, trim=True)
        )
        return Batch(window.select(rows), ids, epoch, step, edges, container_of(window.schema))

    def _group_size(self, request: Pass, padded_bytes: int) -> int:
        """In batches. `prefetch`, the user's functions and the decoder take them one by one."""
        options, plan = self._options, self.plan
        has_functions = (
            options.transform is not None or plan.steps.has_calls or plan.steps.per_image
        )
        if (
            options.prefetch is not None
            or has_functions
            or plan.decodings
            or plan.sounds
            or request.steps.step > 1
        ):
            return 1
        most, stored, delivered = _GROUP_ON_DEVICE if self.reader.on_device else _GROUP_ON_HOST
        delivered = min(delivered, self._room // _FEWEST_HELD)
        rows = min(stored // self._stored_row_bytes, delivered // self._row_bytes(padded_bytes))
        return max(min(rows // request.share.batch_size, most), 1)

    def _row_bytes(self, padded_bytes: int) -> int:
        return max(self.plan.row_bytes, self._stored_row_bytes) + padded_bytes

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
            return ExportOrder(self.reader.tables[0], request.key, *sizes)
        seed = ordering.seed if ordering.shuffle else None
        return MixOrder(self.reader.tables, self._data.quotas, seed, request.epoch, *sizes)


def room_on(device: Device, taken: int) -> int:
    """The bytes that prefetched batches may take on a device where windows have `taken` some."""
    if device.is_host:
        return _AHEAD_BYTES
    return min(int(max(device.memory - taken, 0) * device.batches_share), _AHEAD_BYTES)
