"""Sliding windows over series. They are never stored, and are spelled out only in a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sparkdata.model.arrays import NdArray, bounds
from sparkdata.model.kinds.base import Condensed, concatenated
from sparkdata.model.slots import Slot

PAST, FUTURE = Slot("features", "past"), Slot("labels", "future")
# A reader gives a row for each piece of a series: its steps, the count and the stride of its
# windows, and its row of every other array.
SERIES, STRIDES = Slot("features", "\0series"), Slot("extras", "\0strides")

_CACHED_BYTES = 256 << 10


@dataclass(frozen=True)
class SlidingWindows(Condensed):
    """Rows that overlap in `values`. So the offsets say only where each one begins."""

    shape: tuple[int, ...]
    skipped: int = 0  # steps between each offset and its window

    kind = "dense"

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, offsets=self.offsets[rows])

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.offsets.nbytes

    def take(self, rows: NdArray) -> Self:
        return replace(self, offsets=self.offsets[rows])

    def gather(self, out: NdArray, rows: NdArray) -> None:
        """This copies twice, so a few at a time, which stay in the processor's cache."""
        step = _CACHED_BYTES // self.padded_row_bytes + 1
        for at in range(0, len(rows), step):
            out[at : at + step] = self.gathered(rows[at : at + step])

    def gathered(self, rows: NdArray) -> NdArray:
        """In a new array. take() could fill a given one, but would spell out every window first."""
        channels = np.arange(self.skipped, self.values.size, self.values.shape[-1])
        starts = self.offsets.take(rows).astype(np.int64)[:, None] + channels
        return np.asarray(self._items[starts.ravel()].view(self.dtype).reshape(-1, *self.shape))

    @cached_property
    def _items(self) -> NdArray:
        """One channel of a window as a single item, at every step: NumPy copies those fastest."""
        steps, size = self.shape[-1], self.values.itemsize
        return np.ndarray(self.values.size - steps + 1, f"V{steps * size}", self.values, 0, (size,))


def slide(
    shapes: dict[Slot, tuple[Any, ...]], parts: Sequence[dict[Slot, Any]]
) -> tuple[dict[Slot, SlidingWindows], NdArray]:
    """The arrays of these shapes, and for each window its row in what is then left in `parts`."""
    counts, strides = np.concatenate([part.pop(STRIDES) for part in parts]).T
    rows = np.arange(len(counts), dtype=np.min_scalar_type(len(counts))).repeat(counts)
    series = {
        s: concatenated([p.pop(s) for p in parts]) for s in {SERIES, SERIES.mask} & {*parts[0]}
    }
    if not series:
        return {}, rows
    # A running sum in a narrow type needs no other array with an entry for each window.
    offsets = series[SERIES].offsets
    starts = strides.astype(np.min_scalar_type(max(offsets[-1], strides.max()))).repeat(counts)
    starts[bounds(counts)[:-1]] = np.append(0, (np.diff(offsets) - (counts - 1) * strides)[:-1])
    np.add.accumulate(starts, dtype=starts.dtype, out=starts)
    arrays, past = {}, shapes.get(PAST, (0,))[-1]
    for slot, shape in shapes.items():
        values = series[SERIES.mask if slot.is_mask else SERIES].values
        skipped = 0 if slot.name == PAST.name else past
        arrays[slot] = SlidingWindows(values, starts, shape, skipped)
    return arrays, rows


def sliding_shapes(shapes: dict[Slot, tuple[Any, Any]]) -> dict[Slot, tuple[Any, ...]]:
    """Of the row shapes of a view of windows: those of "past", "future" and their masks."""
    return {s: shape for s, (shape, _) in shapes.items() if s.name in (PAST.name, FUTURE.name)}
