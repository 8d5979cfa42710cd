"""Lists, nested lists and Spark ML vectors as rows of one width."""

import math
from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_list, is_null, split_lists, to_arrow
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.problems import Problem, Problems, in_lists, report
from sparkdata.encoding.cells.vectors import encode_vectors, is_vector, vector_sizes
from sparkdata.messages import Message, column_spec, phrase
from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.kinds.sparse import Sparse

Shape = tuple[int, ...]

_SAMPLE = 64
_VARYING = phrase("If the length varies, use {}.", column_spec("sd.Sequence"))
_INNER = (
    "The inner lists must be equally long. If they make up one sequence, join them with Spark's "
    "flatten(); if each is an example, use explode()."
)
_NULL = phrase("To replace such values, use {}.", column_spec("sd.Array(column, fill=0)"))


def usual_shape(array: pa.Array) -> Shape | None:
    """The commonest among the first values, so that one odd row is the bad row, not all others."""
    if is_vector(array.type):
        sizes = vector_sizes(array)[0]
        shapes = [(size,) for size in sizes[sizes > 0][:_SAMPLE].tolist()]
    else:
        filled = np.flatnonzero(split_lists(array)[0])[:_SAMPLE]
        shapes = [shape for row in filled.tolist() if 0 not in (shape := _shape_of(array[row]))]
    return Counter(shapes).most_common(1)[0][0] if shapes else None


def is_mostly_unstored(array: pa.Array) -> bool:
    """Whether these are vectors that take less room with an index for each value."""
    sizes, counts = vector_sizes(array) if is_vector(array.type) else (np.zeros(0), np.zeros(0))
    return bool(3 * counts.sum() < sizes.sum())


def encode_fixed(
    array: pa.Array,
    shape: Shape,
    numbers: Numbers,
    dtype: np.dtype[Any],
    problems: Problems,
    are_steps: bool,
) -> NdArray | Sparse:
    """[rows, values of one row], in C order. Sparse vectors stay so, if their zeros do."""
    encode = partial(_encode_lists, are_steps) if is_list(array.type) else encode_vectors
    rows = encode(array, shape, numbers, dtype, problems)
    nulls = np.flatnonzero(is_null(array))
    if numbers.fill is None:
        report(problems, nulls, array, f"an array of shape {list(shape)}", _NULL)
    if isinstance(rows, Sparse):
        if numbers.keeps_zeros:
            return rows
        stored, zero = rows, numbers.encode(to_arrow(np.zeros(1)), dtype, [])[0]
        rows = np.full((len(array), math.prod(shape)), zero)
        rows[np.repeat(np.arange(len(array)), stored.lengths), stored.indices] = stored.values
    if len(nulls) and numbers.fill is not None:
        rows[nulls] = numbers.encode(pa.nulls(1), dtype, [])
    return rows


def _encode_lists(
    are_steps: bool,
    array: pa.Array,
    shape: Shape,
    numbers: Numbers,
    dtype: np.dtype[Any],
    problems: Problems,
) -> NdArray:
    """Lists nested as deep as the shape must match it; others only need the right count."""
    levels, items, offsets = [], array, np.arange(len(array) + 1)
    while is_list(items.type):
        lengths, items = split_lists(items)
        levels.append((lengths, offsets))
        offsets = bounds(lengths)[offsets]
    size = math.prod(shape)
    counts = np.diff(offsets)
    fits = counts == size
    if len(levels) == len(shape):
        for (lengths, owners), expected in zip(levels, shape, strict=True):
            fits[np.searchsorted(owners, np.flatnonzero(lengths != expected), "right") - 1] = False

    def reason(index: int) -> str:
        found = _shape_of(array[int(wrong[index])])
        words = "lists of uneven lengths" if found == shape else f"shape {list(found)}"
        # A Sequence lets only the outermost length vary.
        is_inner = are_steps or found == shape or (len(found) > 1 and found[1:] != shape[1:])
        advice = _INNER if is_inner else _VARYING
        return Message(f"expected an array of shape {list(shape)}, found {words}. ", advice)

    if len(wrong := np.flatnonzero(~fits & ~is_null(array))):
        problems.append(Problem(wrong, reason))
    inner: Problems = []
    values = numbers.encode(items, dtype, inner)
    problems += in_lists(inner, offsets, "element")
    if fits.all():
        return values.reshape(len(array), size)
    rows = np.zeros((len(array), size), dtype)
    rows[fits] = values[joined_ranges(offsets[:-1][fits], counts[fits])].reshape(-1, size)
    return rows


def _shape_of(value: pa.Scalar) -> Shape:
    """Going by the first item at each depth."""
    if not is_list(value.type):
        return ()
    if not value.is_valid or not len(value.values):
        return (0,)
    return (len(value.values), *_shape_of(value.values[0]))
