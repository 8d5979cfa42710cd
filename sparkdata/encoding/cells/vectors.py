"""Spark ML vectors, dense or sparse, read without ever filling in their zeros."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_null, split_lists, to_numpy
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.problems import Problem, Problems, in_lists, report
from sparkdata.encoding.source_columns import field_of
from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.kinds.sparse import Sparse

_DENSE = 1  # the "type" of a vector


def is_vector(kind: pa.DataType) -> bool:
    """VectorUDT's struct. JSON leaves out the fields that are null in every row."""
    names = {field.name for field in kind} if pa.types.is_struct(kind) else set()
    return {"type", "values"} <= names <= {"type", "size", "indices", "values"}


def vector_sizes(vectors: pa.Array) -> tuple[NdArray, NdArray]:
    """Of each, its size and how many values it stores."""
    counts = split_lists(field_of(vectors, "values"))[0]
    return np.where(_is_dense(vectors), counts, _integers(field_of(vectors, "size"))), counts


def encode_vectors(
    array: pa.Array,
    shape: tuple[int, ...],
    numbers: Numbers,
    dtype: np.dtype[Any],
    problems: Problems,
) -> NdArray | Sparse:
    """[rows, size] if all are dense; otherwise their stored values, and none for a bad row."""
    size = math.prod(shape)
    sizes, counts = vector_sizes(array)
    index_counts, index_items = split_lists(field_of(array, "indices"))
    if len(wrong := np.flatnonzero((sizes != size) & ~is_null(array))):
        expected = f"expected a vector of {size} values"
        problems.append(Problem(wrong, lambda i: f"{expected}, found one of {sizes[wrong[i]]}."))
    indices, is_dense = _integers(index_items), _is_dense(array)
    is_broken = index_counts != np.where(is_dense, 0, counts)
    outside = np.flatnonzero((indices < 0) | (indices >= size))
    is_broken[np.searchsorted(bounds(index_counts), outside, "right") - 1] = True
    report(problems, np.flatnonzero(is_broken), array, f"one index below {size} for each value")
    inner: Problems = []
    values = numbers.encode(split_lists(field_of(array, "values"))[1], dtype, inner)
    problems += in_lists(inner, bounds(counts), "stored value")

    is_sound = (sizes == size) & ~is_broken
    if len(array) and (is_sound & is_dense).all():
        return values.reshape(len(array), size)
    kept = counts * is_sound
    places = joined_ranges(0, kept)
    places[np.repeat(~is_dense, kept)] = indices[np.repeat(is_sound, index_counts)]
    values = values[np.repeat(is_sound, counts)]
    cells = np.repeat(np.arange(len(array)) * size, kept) + places
    if not (np.diff(cells) > 0).all():  # the last value of a repeated index wins
        cells, last = np.unique(cells[::-1], return_index=True)
        places, values = places[::-1][last], values[::-1][last]
    return Sparse(values, cells.searchsorted(np.arange(len(array) + 1) * size), places, (size,))


def _is_dense(vectors: pa.Array) -> NdArray:
    return np.asarray(_integers(field_of(vectors, "type")) == _DENSE)


def _integers(array: pa.Array) -> NdArray:
    return to_numpy(array.cast(pa.int64()))
