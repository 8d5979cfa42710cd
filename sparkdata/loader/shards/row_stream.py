"""The rows of an export or a mix in the order of a pass, window after window."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from sparkdata.devices.device import Device
from sparkdata.loader.order.export_order import REPEAT_SHIFT, WindowPlan
from sparkdata.loader.order.permutations import Indices
from sparkdata.loader.order.schedule import JointShare
from sparkdata.loader.runner import Runner, Task
from sparkdata.loader.shards.window import Rows, copied
from sparkdata.loader.shards.window_reader import WindowReader
from sparkdata.model.arrays import joined_ranges

_ROW_MASK = (1 << REPEAT_SHIFT) - 1
_WINDOWS = 2  # in memory: the one in use, and the one being read
# A device uses up a window faster than one thread can shuffle one, so more are shuffled ahead.
_ORDERS_FOR_DEVICE, _NARROW_ROW_BYTES = 4, 128


class RowStream:
    def __init__(self, windows: Iterator[Rows], device: Device) -> None:
        self._windows, self._device = windows, device
        self._left: Rows | None = None

    def peek(self) -> Rows:
        """What is left of the window in use, or else the next window once it has been read."""
        self._left = self._left or next(self._windows)
        return self._left

    def take(self, count: int) -> list[Rows]:
        """The next rows. The last of a window are copied, so that its memory can be freed."""
        parts = []
        while count > (size := len(self.peek().rows)):
            parts.append(copied([self._take(size)], self._device))
            count -= size
        return [*parts, self._take(count)]

    def _take(self, count: int) -> Rows:
        rows = self.peek()
        self._left = rows.at(slice(count, None)) if count < len(rows.rows) else None
        return rows.at(slice(count))


@dataclass
class _Pending:
    """A window that is planned, with the tasks that read and sort it once they have begun."""

    plan: WindowPlan
    number: int
    is_of_everything: bool  # its rows are found in the window of the whole export
    order: Task | None = None
    window: Task | None = None


class Windows:
    """The windows of one pass, for any number of virtual ranks, which are read ahead."""

    def __init__(
        self, reader: WindowReader, runner: Runner, bucket_by: str | None, needs_ids: bool
    ) -> None:
        self._reader, self._runner, self._lanes = reader, runner, reader.lanes(runner)
        self._bucket_by, self._needs_ids = bucket_by, needs_ids
        self._everything: Task | None = None
        is_wide = reader.table.num_bytes >= _NARROW_ROW_BYTES * reader.table.num_rows
        self._orders = _ORDERS_FOR_DEVICE if reader.on_device and is_wide else _WINDOWS

    def of(self, plans: Iterator[WindowPlan]) -> Iterator[Rows]:
        """Starts reading the first window now: a batch needs that of every virtual rank."""
        pending, numbered = deque[_Pending](), enumerate(plans)
        self._look_ahead(pending, numbered, 1, 1)

        def windows() -> Iterator[Rows]:
            while True:
                self._look_ahead(pending, numbered, _WINDOWS, self._orders)
                yield self._finish(pending.popleft())

        return windows()

    def _look_ahead(
        self,
        pending: deque[_Pending],
        plans: Iterator[tuple[int, WindowPlan]],
        read: int,
        most: int,
    ) -> None:
        reader, submit = self._reader, partial(self._runner.submit, self._lanes.work)
        for number, plan in islice(plans, most - len(pending)):
            pending.append(
                new := _Pending(plan, number, reader.reads_everything or bool(reader.kept))
            )
            if not plan.deals:
                new.order = submit(partial(self._order, plan, new.is_of_everything, None), number)
        for each in islice(pending, read):
            if each.window is None:
                each.window = window = self._read(each)
                order = partial(self._order, each.plan, each.is_of_everything, window)
                each.order = each.order or submit(order, each.number, [window])

    def _read(self, pending: _Pending) -> Task:
        read = partial(self._reader.read, runner=self._runner, lanes=self._lanes)
        if not pending.is_of_everything:
            return read(pending.plan.runs, number=pending.number)
        self._everything = self._everything or read(None, number=pending.number)
        return self._everything

    def _finish(self, pending: _Pending) -> Rows:
        assert pending.window
        assert pending.order
        return Rows(self._runner.wait(pending.window), *self._runner.wait(pending.order))

    def _order(
        self, plan: WindowPlan, is_of_everything: bool, window: Task | None
    ) -> tuple[Indices, Indices | None]:
        """The rows to deliver, and their ids. With `bucket_by`, that takes the window's lengths."""
        table, is_part = self._reader.table, plan.num_rows < self._reader.table.num_rows
        has_ids = is_part and (self._needs_ids or is_of_everything)
        ids = joined_ranges(*table.ids_and_sizes(plan.runs)) if has_ids else None

        def rows_of(picks: Indices) -> Indices:
            rows = picks & _ROW_MASK if plan.may_repeat else picks
            return ids[rows] if ids is not None and is_of_everything else rows

        if window and self._bucket_by:
            lengths = window.result.lengths_of(self._bucket_by)
            picks = plan.row_order(lambda picks: lengths[rows_of(picks)])
        else:
            picks = plan.row_order()
        rows = rows_of(picks)
        if not self._needs_ids:
            return rows, None
        own = rows if ids is None or is_of_everything else ids[rows]
        return rows, own + (picks >> REPEAT_SHIFT) * table.num_rows if plan.may_repeat else own


def joint_windows(
    streams: Sequence[RowStream], joint: JointShare, steps: range, count: int, device: Device
) -> Iterator[Rows]:
    """Copies of the rows of several virtual ranks, for `count` steps at a time."""

    def copy(own: range) -> Rows:
        sizes = (share.offset(own.stop) - share.offset(own.start) for share in joint.shares)
        pairs = zip(streams, sizes, strict=True)
        parts = [part for stream, size in pairs if size for part in stream.take(size)]
        return copied(parts, device).at(joint.step_order(own))

    for first in range(steps.start, steps.stop, count):
        yield copy(range(first, min(first + count, steps.stop)))
