"""The order of a mix in one epoch. Pure: it needs the logs, and reads nothing.

A source gives its quota in rounds: all of its rows as often as they fit, and then a remainder.
Remainders are successive parts of one circular order, so that no row is ever two turns ahead
of another. A window holds each source's part of a span of positions, and spaces its rows evenly.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sparkdata.loader.order.buckets import Deal
from sparkdata.loader.order.export_order import (
    REPEAT_SHIFT,
    TINY_BYTES,
    Order,
    Run,
    ShardTable,
    UnitOrder,
    WindowPlan,
    count_rows,
    united,
)
from sparkdata.loader.order.permutations import Indices, derive_key, shuffled, shuffled_rounds
from sparkdata.model.arrays import bounds, joined_ranges
from sparkdata.model.ranges import shifted

# These constants are part of the order: a change needs a new state format (see state.py).
_UNITS_PER_REMAINDER = 128
_GOLDEN_SECTION = 0.6180339887498949  # any stretch of its multiples is spread evenly, modulo 1
_FEW_BLOCKS = 64  # a tiny source that gives fewer blocks is held whole, and sampled by row

_Span = tuple[range, list[range]]  # positions to read, and the parts of them to deliver


class _Part(NamedTuple):
    """One source's part of a window."""

    runs: list[Run]
    picks: Callable[[], Indices]  # in the order of delivery; rows count from its first run


@dataclass(frozen=True)
class _MixPlan(WindowPlan):
    parts: list[_Part]
    rank: int  # whose span it is in
    may_repeat = True

    def _all_picks(self) -> Indices:
        firsts = accumulate((count_rows(part.runs) for part in self.parts), initial=0)
        own = [part.picks() + first for part, first in zip(self.parts, firsts, strict=False)]
        picks = np.concatenate(own)
        return picks if self.key is None else picks[_evenly(list(map(len, own)), self.rank)]


class MixOrder(Order):
    """`seed` is None for the stored order: one source after another."""

    def __init__(
        self,
        tables: Sequence[ShardTable],
        quotas: Sequence[int],
        seed: int | None,
        epoch: int,
        window: int,
        world_size: int,
        sharers: int,
    ) -> None:
        key = None if seed is None else derive_key(seed, epoch)
        super().__init__(sum(quotas), key, window, world_size, sharers)
        used = [(n, table, quotas[n]) for n, table in enumerate(tables) if quotas[n]]
        self._quotas = [quota for *_, quota in used]
        # A smaller window would read the same blocks again and again.
        blocks = (np.minimum(t.block_rows, t.rows) * t.row_bytes for _, t, _ in used)
        self._window = max([self._window, *(int(sizes.max()) for sizes in blocks)])
        sizes = [quota * table.num_bytes // table.num_rows for _, table, quota in used]
        self._row_bytes = -(-sum(sizes) // max(self._count, 1))
        if seed is None:  # deals sort within windows of so many rows, which fit whatever they hold
            self._row_bytes = max((int(t.row_bytes.max()) for _, t, _ in used), default=0)
        held = min(self._window, sum(sizes) // world_size)
        first_shards = [0, *accumulate(len(table.rows) for table in tables)]
        self._sources: list[tuple[int, _Rounds]] = []
        for (number, table, quota), size in zip(used, sizes, strict=True):
            own_key = None if seed is None else derive_key(seed, "source", number)
            # The sources that are held whole take at most a quarter of the window together.
            is_tiny = table.num_bytes <= min(TINY_BYTES, self._window // (4 * len(used)))
            drawn = min(quota, table.num_rows) // int(table.block_rows.max())
            # A source has at least a quarter as many units in a window as an export would.
            unit_bytes = min(held, 4 * held * size // sum(sizes)) // self._units_per_window
            kind = _RoundsByRow if is_tiny and drawn < _FEW_BLOCKS else _RoundsByUnit
            rounds = kind(table, quota, own_key, epoch, unit_bytes)
            self._sources.append((first_shards[number], rounds))

    def windows(
        self, positions: Sequence[range], deals: Sequence[Deal] = ()
    ) -> Iterator[WindowPlan]:
        if self._key is not None:
            yield from super().windows(positions, deals)
            return
        stored = _StoredBytes([rounds for _, rounds in self._sources], self._window)
        # With deals these edges are part of the order, so the spans are only read together.
        spans = self._parts_by_window(positions) if deals else stored.cut(positions)
        for group in stored.grouped(spans):
            start, stop = group[0][0].start, group[-1][0].stop
            wanted = shifted((part for _, parts in group for part in parts), -start)
            dealt = shifted((span for span, _ in group), -start)
            plan = self._plan(range(start, stop), None, wanted)
            yield replace(plan, deals=deals, first_position=start, dealt=dealt)

    def _plan(self, window: range, key: int | None, wanted: list[range]) -> WindowPlan:
        spans = map(range, self._given_before(window.start), self._given_before(window.stop))
        runs, parts = [], []
        for (first, rounds), span in zip(self._sources, spans, strict=True):
            if span:
                parts.append(rounds.part(span))
                runs += [run._replace(shard=first + run.shard) for run in parts[-1].runs]
        return _MixPlan(runs, key, wanted, parts, self._rank_at(window.start))

    def _bytes_before(self, position: int) -> int:
        return position * self._row_bytes

    def _edge_at(self, size: int) -> int:
        return size // self._row_bytes

    def _given_before(self, position: int) -> list[int]:
        if self._key is not None:
            return _in_proportion(position, self._quotas)
        starts = accumulate(self._quotas, initial=0)
        return [min(max(position - s, 0), q) for s, q in zip(starts, self._quotas, strict=False)]


class _StoredBytes:
    """Sizes the windows of an unshuffled mix by the bytes that they hold. Any block fits one."""

    def __init__(self, sources: Sequence["_Rounds"], window: int) -> None:
        self._sources, self._window = sources, window
        self._positions = [0, *accumulate(rounds.quota for rounds in sources)]
        self._bytes = [0, *accumulate(rounds.bytes_before(rounds.quota) for rounds in sources)]

    def cut(self, positions: Sequence[range]) -> Iterator[_Span]:
        """Between blocks, so that none is read for two windows."""
        for part in positions:
            start = part.start
            while start < part.stop:
                stop = min(self._edge_at(self._before(start) + self._window), part.stop)
                yield range(start, stop), [range(start, stop)]
                start = stop

    def grouped(self, spans: Iterable[_Span]) -> Iterator[list[_Span]]:
        """Groups of consecutive spans that fit a window, together with the rows between them."""
        group: list[_Span] = []
        limit = 0
        for span, parts in spans:
            if group and self._before(span.stop) > limit:
                yield group
                group = []
            if not group:
                limit = self._before(span.start) + self._window
            group.append((span, parts))
        if group:
            yield group

    def _before(self, position: int) -> int:
        n = bisect_right(self._positions, position, hi=len(self._sources)) - 1
        return self._bytes[n] + self._sources[n].bytes_before(position - self._positions[n])

    def _edge_at(self, size: int) -> int:
        n = bisect_right(self._bytes, size, hi=len(self._sources)) - 1
        return self._positions[n] + self._sources[n].block_edge_at(size - self._bytes[n])


@dataclass
class _Rounds(ABC):
    """The rows that one source gives in an epoch."""

    table: ShardTable
    quota: int
    key: int | None  # the same in every epoch
    epoch: int
    unit_bytes: int

    def __post_init__(self) -> None:
        self._count = self.table.num_rows
        self._whole_rounds, rest = divmod(self.quota, self._count)
        start = self.epoch * rest % self._count
        self._remainder = range(start, start + rest)  # of the circular order

    def part(self, span: range) -> _Part:
        if self.key is None:  # the rounds themselves go on where the last epoch stopped
            span = range(span.start + self._remainder.start, span.stop + self._remainder.start)
        return self._part(span, range(span.start // self._count, -(-span.stop // self._count)))

    def bytes_before(self, given: int) -> int:
        """The bytes of the first `given` rows of its quota, in the stored order."""
        first = self._remainder.start
        return self._bytes_up_to(first + given) - self._bytes_up_to(first)

    def block_edge_at(self, size: int) -> int:
        """How many rows it gives within so many bytes, if it stops between blocks or at its end."""
        if size >= self.bytes_before(self.quota):
            return self.quota
        table, first = self.table, self._remainder.start
        number, size = divmod(size + self._bytes_up_to(first), table.num_bytes)
        shard = self._first_bytes.searchsorted(size, "right") - 1
        rows = (size - self._first_bytes[shard]) // table.row_bytes[shard]
        row = int(table.first_ids[shard] + rows - rows % table.block_rows[shard])
        return max(number * self._count + row - first, 0)

    def _bytes_up_to(self, row: int) -> int:
        """Rows past the last count from the first again."""
        table, (number, row) = self.table, divmod(row, self._count)
        shard = table.first_ids.searchsorted(row, "right") - 1
        size = self._first_bytes[shard] + (row - table.first_ids[shard]) * table.row_bytes[shard]
        return number * table.num_bytes + int(size)

    @cached_property
    def _first_bytes(self) -> Indices:
        return bounds(self.table.rows * self.table.row_bytes)

    @abstractmethod
    def _part(self, span: range, rounds: range) -> _Part: ...

    def _key_of(self, *purpose: int | str) -> int | None:
        return None if self.key is None else derive_key(self.key, self.epoch, *purpose)


class _RoundsByRow(_Rounds):
    def _part(self, span: range, rounds: range) -> _Part:
        whole = [Run(shard, 0, rows) for shard, rows in enumerate(self.table.rows.tolist())]
        return _Part(whole, partial(self._picks, span, rounds))

    def _picks(self, span: range, rounds: range) -> Indices:
        repeats, rows = np.divmod(np.arange(span.start, span.stop), self._count)
        if self.key is not None:
            key = derive_key(self.key, self.epoch)
            orders = shuffled_rounds(self._count, rounds, key)
            if self._whole_rounds in rounds:
                rest = np.arange(self._remainder.start, self._remainder.stop)
                rest = shuffled(self._count, self.key).take(rest, mode="wrap")
                orders[-1, : len(rest)] = rest[shuffled(len(rest), key)]
            rows = orders[repeats - rounds.start, rows]
        return np.asarray(rows | repeats << REPEAT_SHIFT)


class _RoundsByUnit(_Rounds):
    _latest: tuple[int, UnitOrder] | None = None

    def _part(self, span: range, rounds: range) -> _Part:
        found = {}
        for number in rounds:
            first = number * self._count
            own = range(max(span.start - first, 0), min(span.stop - first, self._count))
            found[number] = self._runs(number, own)
        held = united(run for runs in found.values() for run in runs)
        return _Part(held, lambda: np.concatenate([*self._picks(held, found, span.start)]))

    def _runs(self, number: int, span: range) -> list[Run]:
        key = self._key_of(number)
        is_whole = key is None or number < self._whole_rounds
        if self._latest is None or self._latest[0] != number:
            table = self.table if is_whole else self.table.cut(self._remainder_runs)
            self._latest = number, UnitOrder(table, key, self.unit_bytes)
        inner = self._latest[1].runs(span)
        if is_whole:
            return inner
        outer = self._remainder_runs
        return [Run(outer[n].shard, outer[n].start + a, outer[n].start + b) for n, a, b in inner]

    @cached_property
    def _remainder_runs(self) -> list[Run]:
        """The last round's rows. They must not depend on the world size, which may change."""
        start, stop, count = self._remainder.start, self._remainder.stop, self._count
        size = self.table.num_bytes * (stop - start) // count
        circle = UnitOrder(self.table, self.key, size // _UNITS_PER_REMAINDER)
        spans = range(start, min(stop, count)), range(stop - count)
        return united(run for span in spans for run in circle.runs(span))

    def _picks(self, held: list[Run], found: dict[int, list[Run]], place: int) -> Iterator[Indices]:
        held_ids, held_sizes = self.table.ids_and_sizes(held)
        shifts = bounds(held_sizes)[:-1] - held_ids
        for number, runs in found.items():
            ids, sizes = self.table.ids_and_sizes(runs)
            starts = ids + shifts[held_ids.searchsorted(ids, "right") - 1]
            picks = joined_ranges(starts | number << REPEAT_SHIFT, sizes)
            key = self._key_of(number, place)
            yield picks if key is None else picks[shuffled(len(picks), key)]


def _in_proportion(count: int, quotas: Sequence[int]) -> list[int]:
    """Parts that add up to `count`. Unlike largest remainders, none shrinks as `count` grows."""
    if len(quotas) == 1:
        return [count]
    left, right = quotas[: len(quotas) // 2], quotas[len(quotas) // 2 :]
    own = (2 * count * sum(left) + sum(quotas)) // (2 * sum(quotas))
    return _in_proportion(own, left) + _in_proportion(count - own, right)


def _evenly(counts: list[int], rank: int) -> Indices:
    """The order that spaces out lists of these lengths, each over the whole.

    Ranks are out of phase, or all would take their row of a rare source in the same step.
    """
    phases = ((np.arange(len(counts)) + 0.5) / len(counts) + rank * _GOLDEN_SECTION) % 1
    times = [(np.arange(n) + phase) / n for n, phase in zip(counts, phases, strict=True)]
    return np.concatenate(times).argsort(kind="stable")
