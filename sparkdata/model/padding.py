"""Padding, which belongs to the edges alone: a DL4J file, and a DataSet that a user holds."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sparkdata.errors import DataError
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.base import AnyArray, Varying
from sparkdata.model.kinds.blobs import Blobs
from sparkdata.model.kinds.ragged import MASK_DTYPE
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.memory import USE_A_LOADER, room_for_padding
from sparkdata.model.schema import Schema, by_slot, time_axis
from sparkdata.model.slots import Slot

NO_LOSS = -100  # the label that torch's and Hugging Face's losses ignore


def padded(arrays: Mapping[Slot, AnyArray], remedy: str = USE_A_LOADER) -> dict[Slot, NdArray]:
    """As a DataSet holds them. `remedy` is for sparse rows that do not fit in memory once dense."""
    dense: dict[Slot, NdArray] = {}
    for slot, array in arrays.items():
        if isinstance(array, Varying):
            dense |= array.padded(slot, slot.mask in arrays, remedy)
        else:
            dense[slot] = array
    return dense


def trimmed(arrays: Mapping[Slot, NdArray], schema: Schema) -> dict[Slot, AnyArray]:
    """The inverse of `padded`."""
    own: dict[Slot, AnyArray] = dict(arrays)
    for slot, described in by_slot(schema).items():
        own |= kind_of(described).trimmed(slot, arrays, described.pad_value)
    return own


def in_pieces(arrays: Mapping[Slot, AnyArray], most: int) -> Iterator[Mapping[Slot, AnyArray]]:
    """Runs of rows, each of one row or else at most so many bytes larger once it is padded."""
    growths = [a.growth(s.mask in arrays) for s, a in arrays.items() if isinstance(a, Varying)]
    fixed = sum(each for each in growths if not isinstance(each, np.ndarray))
    growing = [each for each in growths if isinstance(each, np.ndarray)]
    rows = len(next(iter(arrays.values())))
    if not rows or not (fixed or growing):
        yield arrays
        return
    for run in runs_that_fit(rows, fixed, growing, most):
        yield {slot: array[run] for slot, array in arrays.items()}


def runs_that_fit(rows: int, fixed: int, growing: Sequence[NdArray], most: int) -> Iterator[slice]:
    """Each is one row, or else takes at most so many bytes once it is padded.

    A row takes `fixed` bytes, and for each array of `growing` the largest entry of its run.
    """
    start = 0
    while start < rows:
        reach = min(rows - start, most // int(fixed + sum(each[start] for each in growing)) + 1)
        widest = fixed + sum(np.maximum.accumulate(each[start : start + reach]) for each in growing)
        stop = start + max(1, int((np.arange(1, reach + 1) * widest).searchsorted(most, "right")))
        yield slice(start, stop)
        start = stop


def padded_row_bytes(array: AnyArray) -> int:
    """Of the largest row."""
    if isinstance(array, Varying):
        return array.padded_row_bytes
    if array.dtype.hasobject:
        return Blobs.of(array).padded_row_bytes
    return math.prod(array.shape[1:]) * array.itemsize


def join(
    parts: Sequence[Mapping[Slot, NdArray]], pad_values: Mapping[Slot, float] | None = None
) -> dict[Slot, NdArray]:
    """New arrays with the rows of DataSets that came padded, each to a length of its own."""
    slots = [slot for slot in parts[0] if not slot.is_mask]
    for layout in dict.fromkeys(map(tuple, parts)):
        others = [slot for slot in layout if not slot.is_mask]
        if set(others) != set(slots):
            raise DataError(
                f"Cannot merge a DataSet that has {', '.join(map(str, slots))} "
                f"with one that has {', '.join(map(str, others))}."
            )
    joined: dict[Slot, NdArray] = {}
    for slot in slots:
        mask_slot = slot.mask
        arrays, masks = [part[slot] for part in parts], [part.get(mask_slot) for part in parts]
        joined[slot], mask = _join_slot(slot, arrays, masks, (pad_values or {}).get(slot, 0))
        if mask is not None:
            joined[mask_slot] = mask
    return joined


def _join_slot(
    slot: Slot, arrays: list[NdArray], masks: list[NdArray | None], pad_value: float
) -> tuple[NdArray, NdArray | None]:
    dtypes = {array.dtype for array in arrays}
    if len({dtype.name for dtype in dtypes}) > 1:
        raise DataError(
            f"Cannot merge {slot} of types {' and '.join(sorted(d.name for d in dtypes))}. "
            "Convert them to one type."
        )
    shapes = list(dict.fromkeys(array.shape[1:] for array in arrays))
    given = [mask for mask in masks if mask is not None]
    if len(shapes) == 1:
        mask = _join_masks(slot, arrays, masks) if given else None
        return np.concatenate(arrays), mask

    is_sequence = all(
        time_axis(array, mask) and (mask is None or mask.shape[-1] == array.shape[-1])
        for array, mask in zip(arrays, masks, strict=True)
    )
    if not is_sequence or len({shape[:-1] for shape in shapes}) > 1:
        other = next((shape for shape in shapes if shape[:-1] != shapes[0][:-1]), shapes[1])
        raise DataError(
            f"Cannot merge {slot} whose examples have shapes {list(shapes[0])} and {list(other)}. "
            "Only the last axis of sequences may differ: [N,C,T], or [N,T] with a mask."
        )
    widest = max(given, key=np.ndim) if given else np.empty((0, 0), MASK_DTYPE)
    step_masks = [
        _spread(mask, (len(array), *widest.shape[1:-1], array.shape[-1]), widest, slot)
        for array, mask in zip(arrays, masks, strict=True)
    ]
    rows, steps = sum(map(len, arrays)), max(shape[-1] for shape in shapes)
    step_bytes = math.prod(shapes[0][:-1]) * arrays[0].itemsize + widest.itemsize
    with room_for_padding(slot, rows, steps, rows * steps * step_bytes):
        return _pad_and_join(arrays, pad_value), _pad_and_join(step_masks, 0)


def _join_masks(slot: Slot, arrays: list[NdArray], masks: list[NdArray | None]) -> NdArray:
    widest = max((mask for mask in masks if mask is not None), key=np.ndim)
    return np.concatenate(
        [
            _spread(mask, (len(array), *widest.shape[1:]), widest, slot)
            for array, mask in zip(arrays, masks, strict=True)
        ]
    )


def _spread(mask: NdArray | None, shape: tuple[int, ...], widest: NdArray, slot: Slot) -> NdArray:
    """A mask of this shape: ones where there was none, [N,T] repeated to [N,C,T]."""
    if mask is None:
        return np.ones(shape, widest.dtype)
    if mask.shape == shape:
        return mask
    if len(shape) == 3 and mask.shape == (shape[0], shape[2]):
        return np.broadcast_to(mask[:, None, :], shape)
    raise DataError(
        f"Cannot merge masks of {slot} with shapes {list(mask.shape)} and {list(widest.shape)}."
    )


def _pad_and_join(arrays: list[NdArray], pad_value: float) -> NdArray:
    steps = max(array.shape[-1] for array in arrays)
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:-1], steps)
    joined = np.full(shape, pad_value, np.result_type(*{array.dtype for array in arrays}))
    row = 0
    for array in arrays:
        joined[row : row + len(array), ..., : array.shape[-1]] = array
        row += len(array)
    return joined
