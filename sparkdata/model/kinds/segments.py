"""Packed rows of several documents each, and the ids that tell those apart."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.kinds.base import (
    INT64,
    AnyArray,
    Condensed,
    Kind,
    Stored,
    Streams,
    concatenated,
    largest,
)
from sparkdata.model.kinds.dense import DenseKind
from sparkdata.model.kinds.ragged import RAGGED, cut, used_steps
from sparkdata.model.slots import Slot


@dataclass(frozen=True)
class Segments(Condensed):
    """Ids that follow from the lengths of the segments in each packed row. Padding has the id 0.

    The values are those lengths, negative where a segment continues a document. A mask is the
    ids of one segment that takes all of the row but its padding.
    """

    shape: tuple[int, ...]  # of one example: its width
    id_dtype: np.dtype[Any] = INT64
    counts_steps: bool = False  # from 0 in each segment; otherwise segments, from 1 in each row

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.id_dtype

    @property
    def kind(self) -> str:
        return "positions" if self.counts_steps else "segments"

    def gather(self, out: NdArray, rows: NdArray) -> None:
        firsts, counts, lengths, ids = self._runs
        taken = joined_ranges(firsts[rows], counts[rows])
        spread = ids[taken].repeat(lengths[taken].astype(np.intp)).reshape(out.shape)
        if self.counts_steps:
            steps = np.arange(self.shape[0], dtype=spread.dtype)
            np.subtract(steps, np.minimum(spread, steps, out=spread), out=spread)
        out[...] = spread

    @property
    def narrow_dtype(self) -> np.dtype[Any]:
        """Which holds all of its ids."""
        return min(self.dtype, self._runs[-1].dtype, key=lambda dtype: dtype.itemsize)

    @cached_property
    def _runs(self) -> tuple[NdArray, NdArray, NdArray, NdArray]:
        """Each row's first run and its number of them, and each run's length and id or start.

        A row's last run is its padding. A narrow type costs less to spread than to widen later.
        """
        width, counts, sizes = self.shape[0], self.lengths, np.abs(self.used_values)
        edges, ends = bounds(sizes), self.offsets[1:] - self.offsets[0]
        starts = edges[ends - counts]
        ids = edges[:-1] - starts.repeat(counts) if self.counts_steps else joined_ranges(1, counts)
        narrow = np.min_scalar_type(width)
        most = width if self.counts_steps else ids.max(initial=0)
        ids = np.insert(ids.astype(np.min_scalar_type(most)), ends, width * self.counts_steps)
        lengths = np.insert(sizes.astype(narrow), ends, width - (edges[ends] - starts))
        return bounds(counts + 1), counts + 1, lengths, ids


class SegmentsKind(Kind):
    array_type, encodings = Segments, ("segments",)
    is_packed = True

    def unpadded(self, slot: Slot, array: Any, mask: Any) -> tuple[AnyArray, AnyArray | None]:
        if isinstance(array, Segments):
            lengths = used_steps(replace(array, counts_steps=False).dense(slot))
            array = cut(array.dense(slot), lengths)
        return array, mask

    def no_rows(self, shape: list[int], dtype: np.dtype[Any]) -> AnyArray:
        return RAGGED.no_rows(shape, dtype)

    def read(self, stored: Stored, streams: Streams, out: NdArray | None) -> Segments:
        offsets, count = streams.offsets(width := stored.shape[0])
        segments = streams.numbers((count,), INT64)
        sizes = np.abs(segments)
        if not ((offsets[1:] > offsets[:-1]).all() and sizes.all()) or largest(sizes) > width:
            raise streams.impossible("segments")
        if largest(np.diff(bounds(sizes)[offsets])) > width:
            raise streams.impossible("segments")
        return Segments(segments, offsets, stored.shape, stored.dtype, self.name == "positions")

    def is_possible(self, stored: Stored) -> bool:
        return len(stored.shape) == 1

    def loaded_size(self, stored: Stored, rows: int) -> int:
        return (rows + stored.count) * INT64.itemsize


class PackedKind(DenseKind):
    """The tokens are a dense array, and are stored as one. Their mask is Segments."""

    encodings = ()
    is_packed, is_mask_table = True, False

    def describe(self, as_numbers: str, contents: object) -> str:
        return f"packed {as_numbers}"

    def join_masks(self, slot: Slot, parts: list[Any], dtype: np.dtype[Any]) -> AnyArray:
        whole: Segments = concatenated(parts)
        return whole

    def unpadded(self, slot: Slot, array: Any, mask: Any) -> tuple[AnyArray, AnyArray | None]:
        return RAGGED.unpadded(slot, array, mask)

    def no_rows(self, shape: list[int], dtype: np.dtype[Any]) -> AnyArray:
        return RAGGED.no_rows(shape, dtype)
