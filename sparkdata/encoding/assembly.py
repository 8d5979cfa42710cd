"""Puts encoded columns side by side, into the arrays of a DataSet."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.columns import Column, Output
from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.kinds.base import AnyArray
from sparkdata.model.kinds.blobs import Blobs
from sparkdata.model.kinds.ragged import Ragged
from sparkdata.model.kinds.sparse import Sparse
from sparkdata.model.memory import SHORTER_STEPS, room_for_dense

# A transposition is several times faster while it fits the cache.
_GATHERED_VALUES = 1 << 19
_TILE_VALUES = 1 << 16
_FLOATS = {pa.float32(), pa.float64()}
_INTEGERS = {pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32()}


def copy_if_clean(table: pa.Table, output: Output) -> NdArray | Sparse | None:
    """The usual case, with no work per column. None if any value needs a closer look."""
    kinds = set(table.schema.types)
    if not kinds <= _FLOATS | _INTEGERS:
        return None
    matrix = np.empty((table.num_rows, table.num_columns), output.dtype)
    limit = np.inf if kinds <= _FLOATS else 2.0 ** (np.finfo(output.dtype).nmant + 1)
    # An odd number of cache lines, or the columns of a tile would all compete for the same few.
    gathered = 16 * (max(16, _GATHERED_VALUES // table.num_columns // 16) | 1)
    step, row = max(64, _TILE_VALUES // table.num_columns), 0
    for batch in filter(len, table.to_batches(gathered)):
        # Arrow gathers the columns faster, but NumPy transposes them faster.
        block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        for start in range(0, len(block), step):
            tile = block[start : start + step]
            rows, row = matrix[row : row + len(tile)], row + len(tile)
            with np.errstate(over="ignore"):
                rows[...] = tile
            if not (-limit < rows.min() and rows.max() < limit):
                return None
    return Sparse.of(matrix) if output.kind == "sparse" else matrix


def join_columns(output: Output, values: Sequence[Any]) -> AnyArray:
    """What Column.encode_row gave for each column, as one array of the output's kind."""
    if isinstance(values[0], Blobs):
        return values[0]
    if output.kind == "dense":
        return _side_by_side(output.columns, values, output.dtype).reshape(-1, *output.shape)
    parts: list[Sparse] = []
    pairs = zip(output.columns, values, strict=True)
    for are_listed, group in groupby(pairs, lambda p: p[0].is_one_hot or isinstance(p[1], Sparse)):
        columns, own = zip(*group, strict=True)
        if are_listed:
            parts += (_entries(*pair, output.dtype) for pair in zip(columns, own, strict=True))
        else:
            parts.append(Sparse.of(_side_by_side(columns, own, output.dtype)))
    return replace(_sparse_side_by_side(parts), shape=output.shape)


def _entries(column: Column, values: NdArray | Ragged | Sparse, dtype: np.dtype[Any]) -> Sparse:
    if isinstance(values, Sparse):
        return values
    ids = values if isinstance(values, Ragged) else Ragged(values, np.arange(len(values) + 1))
    return Sparse(np.ones(len(ids.values), dtype), ids.offsets, ids.values, (column.width,))


def _sparse_side_by_side(parts: Sequence[Sparse]) -> Sparse:
    if len(parts) == 1:
        return parts[0]
    offsets = bounds(np.sum([part.lengths for part in parts], axis=0))
    values, indices = np.empty(offsets[-1], parts[0].dtype), np.empty(offsets[-1], np.int64)
    starts, width = offsets[:-1], 0
    for part in parts:
        places = joined_ranges(starts, part.lengths)
        values[places], indices[places] = part.values, part.indices + width
        starts, width = starts + part.lengths, width + part.shape[0]
    return Sparse(values, offsets, indices, (width,))


def _side_by_side(
    columns: Sequence[Column], values: Sequence[Any], dtype: np.dtype[Any]
) -> NdArray:
    """[rows, width of all columns], in new memory."""
    size = len(values[0])
    values = [own.dense() if isinstance(own, Sparse) else own for own in values]
    starts = bounds(np.array([column.width for column in columns])).tolist()
    allocate = np.zeros if any(column.is_one_hot for column in columns) else np.empty
    matrix = allocate((size, starts[-1]), dtype)

    def is_narrow(index: int) -> bool:
        return not columns[index].is_one_hot and values[index].ndim == 1

    for are_narrow, group in groupby(range(len(columns)), is_narrow):
        indices = list(group)
        if are_narrow and len(indices) > 1:  # one transposition beats a pass for each column
            stacked = np.array([values[index] for index in indices], dtype)
            matrix[:, starts[indices[0]] : starts[indices[-1] + 1]] = stacked.T
            continue
        for index in indices:
            part = matrix[:, starts[index] : starts[index + 1]]
            if columns[index].is_multi_hot:
                part[np.repeat(np.arange(size), values[index].lengths), values[index].values] = 1
            elif columns[index].is_one_hot:
                part[np.arange(size), values[index]] = 1
            else:
                part[:] = values[index].reshape(part.shape)
    return matrix


def ragged(output: Output, sequences: Sequence[Ragged], rows: NdArray) -> Ragged:
    """These rows of the columns of a sequence array, side by side. Tokens come as one."""
    values = [each.take(rows).values.T for each in sequences]
    count = len(values[0])
    size = count * math.prod(output.shape) * output.dtype.itemsize
    with room_for_dense(f"the steps of {output.slot}", count, size, SHORTER_STEPS):
        steps = _side_by_side(output.columns[: len(values)], values, output.dtype)
    offsets = bounds(sequences[0].lengths[rows])
    return Ragged(steps.T.reshape(*output.shape, len(steps)), offsets, output.pad_value)
