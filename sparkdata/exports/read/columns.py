"""Stored arrays back to Arrow columns, with classes and categories as their values."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import take, to_arrow
from sparkdata.encoding.cells.categories import Categories
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.columns import Column, Output
from sparkdata.encoding.encoding import Encoding
from sparkdata.messages import quoted
from sparkdata.model.arrays import NdArray, bounds
from sparkdata.model.kinds.base import AnyArray, Condensed
from sparkdata.model.kinds.blobs import Blobs
from sparkdata.model.kinds.ragged import Ragged
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.kinds.sparse import Sparse
from sparkdata.model.padding import in_pieces
from sparkdata.model.schema import ArraySchema, Schema
from sparkdata.model.slots import Slot

_PIECE_BYTES = 32 << 20
_SELECT_OTHERS = "Leave it out, with export.select(arrays=...)."
# Spark has no unsigned integers and no half floats.
_WIDER = {"uint8": "int16", "uint16": "int32", "uint32": "int64", "float16": "float32"}


class ColumnMaker:
    """A column for each array, unpadded. The masks of DataSets are data, and get columns too."""

    def __init__(self, schema: Schema, encoding: Encoding | None) -> None:
        self._schema, self._keeps_masks = schema, encoding is None
        outputs = encoding.outputs if encoding else ()
        self._coded = {o.slot: o for o in outputs if _is_by_column(o)}
        self._values = {
            (slot, column.name): _values_of(column)
            for slot, output in self._coded.items()
            for column in output.columns
        }

    @cached_property
    def schema(self) -> pa.Schema:
        return self._batch({_slot(a): _no_rows(a) for a in self._schema.values()}).schema

    def batches(self, arrays: Mapping[Slot, AnyArray]) -> Iterator[pa.RecordBatch]:
        return map(self._batch, in_pieces(arrays, _PIECE_BYTES))

    def _batch(self, arrays: Mapping[Slot, AnyArray]) -> pa.RecordBatch:
        columns = []
        for name, described in self._schema.items():
            slot = _slot(described)
            array, mask = kind_of(described).unpadded(slot, arrays[slot], arrays.get(slot.mask))
            output = self._coded.get(slot)
            if isinstance(array, Condensed) and not output:
                array = array.dense(slot, _SELECT_OTHERS)
            columns.append((name, self._decoded(output, array) if output else _as_stored(array)))
            if self._keeps_masks and described.mask_shape is not None:
                mask = _unmasked(described, array) if mask is None else mask
                columns.append((f"{name}_mask", _as_stored(mask)))
        return pa.record_batch([column for _, column in columns], [name for name, _ in columns])

    def _decoded(self, output: Output, array: Any) -> pa.Array:
        """A value if one column made the array, a list if categories did, and else a struct."""
        if output.is_sequence and isinstance(array, np.ndarray):  # windows
            array = Ragged.concatenate([array], array.dtype, 0)
        width, items = math.prod(output.shape), array
        if isinstance(array, Ragged):
            items = array.used_values.reshape(width, -1).T
        elif not isinstance(array, Sparse):
            items = array.reshape(-1, width)
        fields, start = [], 0
        for column in output.columns:
            stop = start + (column.width or 1)
            own = _between(items, start, stop)
            field = _column(column, own, self._values[output.slot, column.name])
            fields.append(_lists(field, array.lengths) if isinstance(array, Ragged) else field)
            start = stop
        if len(fields) == 1:
            return fields[0]
        if all(map(_has_ids, output.columns)) and len({field.type for field in fields}) == 1:
            return side_by_side(pa.concat_arrays(fields), len(fields))
        return pa.StructArray.from_arrays(fields, [column.name for column in output.columns])


def outputs_by_name(schema: Schema, encoding: Encoding | None) -> dict[str, Output]:
    outputs = {output.slot: output for output in encoding.outputs} if encoding else {}
    return {name: own for name, array in schema.items() if (own := outputs.get(_slot(array)))}


def _slot(array: ArraySchema) -> Slot:
    return Slot(array.role, array.name)


def _is_by_column(output: Output) -> bool:
    """Features of one number stay a list, but a label or an extra is that number, as in MLlib."""
    first, *others = output.columns
    is_number = isinstance(first.cell, Numbers) and not (others or first.shape or first.steps)
    is_listed = output.kind == "boxes" or any(map(_has_ids, output.columns))
    return is_listed or (is_number and output.role != "features")


def _has_ids(column: Column) -> bool:
    return isinstance(column.cell, Categories | Classes)


def _values_of(column: Column) -> pa.Array | None:
    """By id. Hashed ids have none."""
    cell = column.cell
    if isinstance(cell, Categories):
        return cell.values
    if not isinstance(cell, Classes):
        return None
    try:
        return pa.array(cell.values)
    except (pa.ArrowException, OverflowError):  # of several types, or beyond int64
        return pa.array(map(str, cell.values or ()), pa.string())


def _column(column: Column, items: NdArray | Sparse, values: pa.Array | None) -> pa.Array:
    if column.is_one_hot:
        hot = items if isinstance(items, Sparse) else Sparse.of(np.ascontiguousarray(items))
        ids = hot.used(hot.indices)
    else:
        dense = (
            items.dense(f"column {quoted(column.name)}", _SELECT_OTHERS)
            if isinstance(items, Sparse)
            else items
        )
        if not _has_ids(column):
            return _as_stored(dense.reshape(len(dense), *column.shape or ()))
        ids = dense[:, 0].astype(np.int64)
    found = to_arrow(ids) if values is None else take(values, ids)
    return _lists(found, hot.lengths) if column.is_multi_hot else found


def _between(items: NdArray | Sparse, start: int, stop: int) -> NdArray | Sparse:
    if not isinstance(items, Sparse):
        return items[:, start:stop]
    indices = items.used(items.indices)
    is_own = (start <= indices) & (indices < stop)
    offsets = bounds(is_own)[items.offsets - items.offsets[0]]
    return Sparse(items.used_values[is_own], offsets, indices[is_own] - start, (stop - start,))


def _as_stored(array: AnyArray) -> pa.Array:
    if isinstance(array, Blobs):
        offsets = (array.offsets - array.offsets[0]).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(array.used_values)]
        return pa.Array.from_buffers(
            pa.utf8() if array.is_text else pa.binary(), len(array), buffers
        )
    if isinstance(array, Ragged):
        channels = math.prod(array.step_shape)
        steps = _lists(_numbers(array.used_values), np.tile(array.lengths, channels))
        return side_by_side(steps, channels) if array.step_shape else steps
    dense = array if isinstance(array, np.ndarray) else array.dense()
    nested = _numbers(dense)
    for axis in range(dense.ndim - 1, 0, -1):
        nested = _lists(nested, np.full(math.prod(dense.shape[:axis]), dense.shape[axis]))
    return nested


def _numbers(array: NdArray) -> pa.Array:
    flat = to_arrow(array.astype(_WIDER.get(array.dtype.name, array.dtype), copy=False).ravel())
    return flat.cast(pa.decimal128(20)) if array.dtype == np.uint64 else flat


def _lists(items: pa.Array, lengths: NdArray) -> pa.Array:
    return pa.ListArray.from_arrays(to_arrow(bounds(lengths).astype(np.int32)), items)


def side_by_side(end_to_end: pa.Array, count: int) -> pa.Array:
    """So many columns of the same length, as one of lists."""
    order = np.arange(len(end_to_end)).reshape(count, -1).T
    return _lists(take(end_to_end, order.ravel()), np.full(len(order), count))


def _unmasked(described: ArraySchema, array: Any) -> AnyArray:
    """The mask of rows that were stored without one."""
    shape: Any
    *shape, last = described.mask_shape or (None,)
    if isinstance(array, Ragged):
        ones = np.ones((*shape, array.lengths.sum()), described.mask_dtype)
        return Ragged(ones, bounds(array.lengths))
    sizes = [*shape, last or array.shape[-1]] if described.mask_shape else []
    return np.ones((len(array), *sizes), described.mask_dtype)


def _no_rows(array: ArraySchema) -> AnyArray:
    return kind_of(array).no_rows([size or 0 for size in array.shape], array.dtype)
