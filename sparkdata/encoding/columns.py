"""How one source column is encoded, and which array it goes into."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_list, plain_type, split_lists, take
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.images import Images
from sparkdata.encoding.cells.lists import Shape, encode_fixed, is_mostly_unstored, usual_shape
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.parsing import has_numbers
from sparkdata.encoding.cells.problems import Problems, in_lists, report_lengths
from sparkdata.encoding.cells.sounds import Sounds
from sparkdata.encoding.cells.vectors import is_vector
from sparkdata.messages import quoted
from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.kinds.ragged import Ragged
from sparkdata.model.kinds.registry import KindName
from sparkdata.model.kinds.sparse import Sparse
from sparkdata.model.memory import SHORTER_STEPS, room_for_dense
from sparkdata.model.schema import ArraySchema
from sparkdata.model.slots import Role, Slot
from sparkdata.sources.images.formats import ImageFormat

_TOO_LONG = "Raise max_length, or pass truncate=True."
_SPARSE_WIDTH, _ZEROS_FOR_EACH = 64, 8  # from here on, indices are worth their memory


@dataclass(frozen=True)
class StepLimit:
    max_length: int | None = None
    truncate: Literal["start", "end"] | None = None  # the side that is cut off


@dataclass(frozen=True)
class Column:
    name: str
    cell: Cell
    shape: Shape | None = ()  # of a row's value, or of a step's; None: the data will tell
    steps: StepLimit | None = None
    is_multi_hot: bool = False  # a row's value is a list of categories or classes
    is_sparse: bool = False  # the source leaves out most values, as zeros. Only storage differs
    may_be_tokens: bool = False  # lists of lists, which the rows may show to be [[ids]]

    @property
    def cardinality(self) -> int | None:
        return self.cell.cardinality

    @property
    def is_one_hot(self) -> bool:
        return self.cell.one_hot

    @property
    def width(self) -> int:
        return (self.cardinality or 0) if self.is_one_hot else math.prod(self.shape or ())

    def accepts(self, kind: pa.DataType) -> bool:
        """Null stands for any type: a source that sees no values cannot know better."""
        kind = plain_type(kind)
        if self.cell.makes_steps:
            return pa.types.is_null(kind) or self.cell.accepts(kind)
        if (self.steps or self.is_multi_hot) and not pa.types.is_null(kind):
            if not is_list(kind):
                return False
            kind = plain_type(kind.value_type)
        if pa.types.is_null(kind):
            return True
        is_channel = self.shape == (1,) and self.steps and has_numbers(kind)
        if self.shape == () or is_channel or self.cell.array_kind:
            return self.cell.accepts(kind)
        return is_vector(kind) or (is_list(kind) and has_numbers(innermost(kind)))

    def items(self, array: pa.Array) -> pa.Array:
        """The values that get encoded: one a row, or one for each item or step that is kept."""
        if self.is_multi_hot:
            return split_lists(array)[1]
        return _cut(array, self.steps)[2] if self.steps else array

    def shaped_by(self, array: pa.Array) -> "Column | None":
        """None if these rows do not tell its shape."""
        shape = usual_shape(self.items(array))
        is_sparse = self.is_sparse and is_mostly_unstored(array)
        return (
            replace(self, shape=shape, is_sparse=is_sparse, may_be_tokens=False) if shape else None
        )

    def has_batch_axis(self, array: pa.Array) -> bool:
        """Whether no row has a second step, as when a tokenizer's [[ids]] were stored."""
        return self.may_be_tokens and bool(split_lists(array)[0].max(initial=0) == 1)

    def encode_steps(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> Ragged:
        assert self.steps
        full, kept, items = _cut(array, self.steps)
        if not self.steps.truncate:
            expected = f"at most {self.steps.max_length} steps (max_length)"
            report_lengths(problems, full != kept, full, expected, _TOO_LONG)
        inner: Problems = []
        name = f"the steps of column {quoted(self.name)}"
        size = len(items) * math.prod(self.shape or ()) * dtype.itemsize
        with room_for_dense(name, len(items), size, SHORTER_STEPS):
            values = self._encode(items, dtype, inner)
        values = values.dense(name, SHORTER_STEPS) if isinstance(values, Sparse) else values
        skipped = full - kept if self.steps.truncate == "start" else None
        offsets = bounds(kept)
        problems += in_lists(inner, offsets, self.cell.step_name, skipped)
        return Ragged(values.T, offsets)

    def encode_row(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> Any:
        """As _encode(), or the ids of each row of a multi-hot column."""
        if not self.is_multi_hot:
            return self._encode(array, dtype, problems)
        lengths, items = split_lists(array)
        inner: Problems = []
        ids = self._encode(items, dtype, inner)
        problems += in_lists(inner, bounds(lengths), "item")
        cells = np.unique(np.repeat(np.arange(len(array)), lengths) * self.width + ids)
        offsets = np.searchsorted(cells, np.arange(len(array) + 1) * self.width)
        return Ragged(cells % self.width, offsets)

    def _encode(self, items: pa.Array, dtype: np.dtype[Any], problems: Problems) -> Any:
        """[items, width], maybe sparse; or what the cell gives, with ids not yet one-hot."""
        cell = self.cell
        are_scalars = self.width == 1 and has_numbers(items.type)
        if isinstance(cell, Numbers) and self.shape and not are_scalars:
            return encode_fixed(items, self.shape, cell, dtype, problems, bool(self.steps))
        return cell.encode(items, dtype, problems)


@dataclass(frozen=True)
class Output:
    """One array of the DataSet."""

    role: Role
    name: str
    dtype: np.dtype[Any]
    columns: tuple[Column, ...]
    pad_value: float = 0

    @property
    def slot(self) -> Slot:
        return Slot(self.role, self.name)

    @property
    def is_sequence(self) -> bool:
        return self.columns[0].steps is not None

    @property
    def image(self) -> ImageFormat | None:
        cell = self.columns[0].cell
        return cell.format if isinstance(cell, Images) else None

    @cached_property
    def kind(self) -> KindName:
        if kind := self.columns[0].cell.array_kind:
            return kind
        if self.is_sequence:
            return "ragged"
        stored = sum(0 if c.is_sparse else 1 if c.is_one_hot else c.width for c in self.columns)
        is_sparse = math.prod(self.shape) >= max(_SPARSE_WIDTH, _ZEROS_FOR_EACH * stored)
        return "sparse" if is_sparse else "dense"

    @cached_property
    def is_plain(self) -> bool:
        """Whether a number that needs no closer look is simply copied."""
        return self.dtype.kind == "f" and all(
            isinstance(c.cell, Numbers) and c.cell.keeps_values and not (c.shape or c.steps)
            for c in self.columns
        )

    @cached_property
    def nbytes(self) -> int:
        """Of an example, or of one of its steps with the mask."""
        return math.prod(self.shape) * self.dtype.itemsize + 4 * self.is_sequence

    @cached_property
    def shape(self) -> Shape:
        """Of an example, or of one of its steps."""
        first = self.columns[0]
        if first.cell.array_kind or first.cell.makes_steps:
            return first.shape or ()
        if len(self.columns) == 1 and not first.is_one_hot:
            if isinstance(first.cell, Classes) or (first.steps and not first.shape):
                return ()
            if first.shape and not first.steps:
                return first.shape
        return (sum(column.width for column in self.columns),)

    @property
    def schema(self) -> ArraySchema:
        image, is_sequence = self.image, self.is_sequence
        return ArraySchema(
            self.name,
            self.role,
            self.dtype,
            (*self.shape, None) if is_sequence else self.shape,
            tuple(column.name for column in self.columns),
            tuple(column.cardinality for column in self.columns),
            time_axis=len(self.shape) + 1 if is_sequence else None,
            mask_shape=(None,) if is_sequence else None,
            mask_dtype=np.dtype(np.float32) if is_sequence else None,
            pad_value=self.pad_value,
            channel_order=image.channel_order if image and not image.is_label_map else None,
            kind=self.kind,
            _image=image.facts if image and (image.is_label_map or not image.size) else None,
            _sound=cell.facts if isinstance(cell := self.columns[0].cell, Sounds) else None,
        )


def sole_image(outputs: Iterable[Output]) -> Output | None:
    """Which label maps and boxes belong to: the image among the features, if there is just one."""
    images = [o for o in outputs if o.role == "features" and o.image and not o.image.is_label_map]
    return images[0] if len(images) == 1 else None


def innermost(kind: pa.DataType) -> pa.DataType:
    kind = plain_type(kind)
    return innermost(kind.value_type) if is_list(kind) else kind


def _cut(array: pa.Array, steps: StepLimit) -> tuple[NdArray, NdArray, pa.Array]:
    """The lengths before and after max_length, and the steps that are kept."""
    full, items = split_lists(array)
    if steps.max_length is None or full.max(initial=0) <= steps.max_length:
        return full, full, items
    kept = np.minimum(full, steps.max_length)
    starts = bounds(full)[:-1] + (full - kept if steps.truncate == "start" else 0)
    return full, kept, take(items, joined_ranges(starts, kept))
