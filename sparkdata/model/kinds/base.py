"""What the kinds have in common. Each has its examples along axis 0, and can be cut into runs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from sparkdata.model.arrays import NdArray, bits_of, bounds, joined_ranges
from sparkdata.model.memory import FEWER_ROWS, SMALLER_BATCH, room_for_dense
from sparkdata.model.slots import Slot

INT64 = np.dtype(np.int64)
LONG_ROW = 256  # values: from here on, a slice for each row beats an index for each value


@dataclass(frozen=True)
class Varying:  # no ABC, which would slow down isinstance()
    """Rows of varying length, end to end along the last axis of `values`."""

    values: NdArray  # there may be more than the rows use
    offsets: NdArray  # int64: where each row begins, and where the last one ends

    _ALIGNED: ClassVar[tuple[str, ...]] = ("values",)  # the fields that the offsets point into

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice) -> Self:
        start, stop, _ = rows.indices(len(self))
        return replace(self, offsets=self.offsets[start : stop + 1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def lengths(self) -> NdArray:
        return np.asarray(self.offsets[1:] - self.offsets[:-1])

    @property
    def used_values(self) -> NdArray:
        return self.used(self.values)

    @property
    def step_bytes(self) -> int:
        """What each unit of a row's length takes in memory."""
        aligned = [getattr(self, name) for name in self._ALIGNED]
        return sum(math.prod(each.shape[:-1]) * each.itemsize for each in aligned)

    @property
    def nbytes(self) -> int:
        """Of these rows alone, as for a view in NumPy."""
        return int(self.offsets[-1] - self.offsets[0]) * self.step_bytes + self.offsets.nbytes

    @property
    @abstractmethod
    def kind(self) -> str:
        """The name of the kind that it is stored as."""

    @property
    @abstractmethod
    def padded_row_bytes(self) -> int:
        """Of the largest row, in a DataSet."""

    @abstractmethod
    def row(self, at: int) -> Any:
        """One example, unpadded and in new memory."""

    @abstractmethod
    def dense(self) -> NdArray: ...

    def padded(self, slot: Slot, has_mask: bool, remedy: str) -> dict[Slot, NdArray]:
        """As a DataSet holds it. `remedy` is for rows that do not fit in memory once dense."""
        return {slot: self.dense()}

    def growth(self, has_mask: bool) -> int | NdArray:
        """The most bytes that `padded` adds to a row: to any, or to each if it is the longest."""
        return 0

    def fill(self, out: NdArray) -> None:
        """`out` is C-ordered, with room for the widest row."""
        out[...] = self.dense()

    def used(self, aligned: NdArray) -> NdArray:
        return aligned[..., self.offsets[0] : self.offsets[-1]]

    def take(self, rows: NdArray) -> Self:
        """Ascending rows with no gap are not copied."""
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        offsets = bounds(stops - starts)
        picks: list[Any]
        if len(rows) and (np.diff(rows) == 1).all():
            picks = [slice(starts[0], stops[-1])]
        elif offsets[-1] > LONG_ROW * len(rows):
            picks = list(map(slice, starts.tolist(), stops.tolist()))
        else:
            picks = [joined_ranges(starts, stops - starts)]
        taken = {}
        for name in self._ALIGNED:
            pieces = [getattr(self, name)[..., pick] for pick in picks]
            taken[name] = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, -1)
        return replace(self, offsets=offsets, **taken)

    def copy(self) -> Self:
        own = {name: self.used(getattr(self, name)).copy() for name in self._ALIGNED}
        return replace(self, offsets=self.offsets - self.offsets[0], **own)


class Condensed(Varying):
    """Rows of one shape, which take less memory than they do once `fill` spells them out."""

    shape: tuple[int, ...]  # of one example

    @property
    def padded_row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @abstractmethod
    def gather(self, out: NdArray, rows: NdArray) -> None:
        """`out` is C-ordered, with one example for each of the rows. Its type may be narrower."""

    def fill(self, out: NdArray) -> None:
        self.gather(out, np.arange(len(self)))

    def row(self, at: int) -> Any:
        self[at : at + 1].fill(out := np.empty((1, *self.shape), self.dtype))
        return out[0]

    def dense(self, name: Slot | str = "a sparse array", remedy: str = FEWER_ROWS) -> NdArray:
        with room_for_dense(name, len(self), len(self) * self.padded_row_bytes, remedy):
            self.fill(out := np.empty((len(self), *self.shape), self.dtype))
        return out

    def padded(self, slot: Slot, has_mask: bool, remedy: str) -> dict[Slot, NdArray]:
        return {slot: self.dense(slot, remedy)}

    def growth(self, has_mask: bool) -> int | NdArray:
        return self.padded_row_bytes


AnyArray: TypeAlias = NdArray | Varying
V = TypeVar("V", bound=Varying)


@dataclass(frozen=True)
class Stored:
    """One array of a compact shard."""

    slot: Slot
    kind: str
    encoding: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # of one example; of a ragged one, with the most steps that any has
    count: int  # the lengths of all rows together; 0 in the dense encoding
    pad_value: float = 0


class Streams(Protocol):
    """One block of a stored array, as the codec offers it. Each call reads the next stream."""

    rows: int

    def numbers(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], out: NdArray | None = None
    ) -> NdArray: ...

    def offsets(self, longest: int) -> tuple[NdArray, int]:
        """From a stream of lengths, which it checks. The last offset comes by itself too."""

    def impossible(self, what: str) -> Exception: ...


class Kind(ABC):
    """What a schema's `kind` stands for. The defaults are those of a Varying array of numbers."""

    array_type: type[Any]  # what holds its rows in memory
    encodings: tuple[str, ...] = ()  # the usual one first; none if it is stored as another kind

    is_numeric = True  # it is numbers, or decodes to numbers
    is_table = False  # its rows have a fixed size, so they are read straight into a table
    is_mask_table = False  # and so are those of its mask
    is_sequence = False  # it is padded to a batch's longest row, and its lengths can be its mask
    is_packed = False  # its rows are several documents each
    has_lengths = False  # which bucket_by can use
    can_be_jagged = False
    lists_objects = False  # of an image, so it always loads jagged
    stays_encoded = False  # until a decoding step

    def __init__(self, name: str) -> None:
        self.name = name

    def describe(self, as_numbers: str, contents: object) -> str:
        return as_numbers

    def join(self, slot: Slot, parts: list[Any], dtype: np.dtype[Any], pad: float) -> AnyArray:
        """Any of the parts may be dense. Empties `parts`, so that nothing is in memory twice."""
        parts[:] = [self.array_type.of(p) if isinstance(p, np.ndarray) else p for p in parts]
        whole: Varying = concatenated(parts)
        return whole

    def join_masks(self, slot: Slot, parts: list[Any], dtype: np.dtype[Any]) -> AnyArray:
        return table(slot, parts, dtype)

    def trimmed(
        self, slot: Slot, arrays: Mapping[Slot, NdArray], pad: float
    ) -> dict[Slot, AnyArray]:
        """The inverse of `padded`: what takes the place of a DataSet's array and of its mask."""
        return {}

    def unpadded(self, slot: Slot, array: Any, mask: Any) -> tuple[AnyArray, AnyArray | None]:
        """The rows and their mask as a table's columns hold them."""
        return array, mask

    def no_rows(self, shape: list[int], dtype: np.dtype[Any]) -> AnyArray:
        """As `unpadded` would give them."""
        return np.empty((0, *shape), dtype)

    def store(self, slot: Slot, array: Any, dtype: np.dtype[Any]) -> Stored:
        count = int(array.offsets[-1] - array.offsets[0])
        return Stored(slot, self.name, self.encodings[0], dtype, array.shape, count)

    def write(self, stored: Stored, block: Any) -> list[NdArray]:
        """The streams of one block."""
        return [block.lengths, block.used_values]

    @abstractmethod
    def read(self, stored: Stored, streams: Streams, out: NdArray | None) -> AnyArray:
        """The inverse of `write`, which believes no length. Only a table goes to `out`."""

    def is_possible(self, stored: Stored) -> bool:
        return True

    @abstractmethod
    def loaded_size(self, stored: Stored, rows: int) -> int:
        """The log records it, so it is part of the format."""


def concatenated(parts: list[V]) -> V:
    """Empties `parts`, so that nothing is in memory twice."""
    offsets = bounds(np.concatenate([part.lengths for part in parts]))
    stop, like = int(offsets[-1]), {name: getattr(parts[0], name) for name in parts[0]._ALIGNED}
    own = {name: np.empty((*each.shape[:-1], stop), each.dtype) for name, each in like.items()}
    whole = replace(parts[0], offsets=offsets, **own)
    while parts:
        part = parts.pop()
        start = stop - int(part.offsets[-1] - part.offsets[0])
        for name, values in own.items():
            values[..., start:stop] = part.used(getattr(part, name))
        stop = start
    return whole


def table(
    slot: Slot, parts: list[Any], dtype: np.dtype[Any], remedy: str = SMALLER_BATCH
) -> NdArray:
    """Rows of one shape, of any kinds, as one dense array. Empties `parts`."""
    stop = sum(map(len, parts))
    shape = parts[0].shape[isinstance(parts[0], np.ndarray) :]
    with room_for_dense(slot, stop, stop * math.prod(shape) * dtype.itemsize, remedy):
        whole = np.empty((stop, *shape), dtype)
    while parts:
        part = parts.pop()
        fill(whole[stop - len(part) : stop], part)
        stop -= len(part)
    return whole


def fill(out: NdArray, rows: AnyArray) -> None:
    """Puts rows of any kind into a C-ordered array that has room for the widest."""
    if isinstance(rows, Varying):
        rows.fill(out)
    else:
        out[...] = rows


def rows_at(array: AnyArray, rows: NdArray) -> AnyArray:
    return np.asarray(array[rows]) if isinstance(array, np.ndarray) else array.take(rows)


def row_sizes(array: AnyArray) -> NdArray:
    """The bytes that each row takes in memory."""
    if isinstance(array, Varying):
        return np.asarray(array.lengths * array.step_bytes + array.offsets.itemsize)
    return np.full(len(array), math.prod(array.shape[1:]) * array.itemsize)


def largest(numbers: NdArray) -> int:
    """A negative one counts as huge."""
    return int(bits_of(numbers).max(initial=0))
