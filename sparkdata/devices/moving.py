"""`batch.to(device)` and `batch[rows]`: plain copies, with none of the staging of a loader."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sparkdata.arguments import refusal
from sparkdata.devices.choice import library_of, opencl_queue
from sparkdata.devices.torch.tensors import is_tensor
from sparkdata.errors import DataError
from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.jagged import Jagged

K = TypeVar("K")


def move(arrays: Mapping[K, Any], device: Any, non_blocking: bool) -> dict[K, Any]:
    """An array that is there already is not copied. Text and bytes stay on the host."""
    mover = _mover(device, non_blocking)

    def moved(array: Any) -> Any:
        if isinstance(array, Jagged):
            return array._map(moved)
        is_text = isinstance(array, np.ndarray) and array.dtype.kind in "OUS"
        return array if is_text else mover(array)

    return {key: moved(array) for key, array in arrays.items()}


def beside(other: Any, array: Any) -> Any:
    """A new NumPy array, or a Jagged of them, on the device and the queue of the other."""
    other = other.values if isinstance(other, Jagged) else other
    if isinstance(array, Jagged):
        return array._map(partial(beside, other))
    if is_tensor(other):
        return _on_torch(other.device, False, array)
    return _on_opencl(other.queue, other.queue, array) if _is_opencl(other) else array


def differences(offsets: Any) -> Any:
    if _is_opencl(offsets):  # pyopencl would compile a kernel, which not every driver can
        return beside(offsets, np.diff(_on_host(offsets)))
    return offsets[1:] - offsets[:-1]


def take_rows(arrays: Sequence[Any], rows: Any, count: int) -> list[Any]:
    """Each stays on its device. A slice with no step is a view, except on OpenCL."""
    picked = _checked_rows(rows, count)
    unique = {id(array): array for array in arrays}  # labels may be the features themselves
    taken = {key: _take(array, picked) for key, array in unique.items()}
    return [taken[id(array)] for array in arrays]


def _checked_rows(rows: Any, count: int) -> slice | NdArray:
    """A slice within the rows, or int64 indices from 0."""
    expected = "a slice, a list of indices or a boolean for each row"
    try:
        if isinstance(rows, slice):
            start, stop, step = rows.indices(count)
            return slice(start, max(start, stop)) if step == 1 else np.arange(start, stop, step)
        given = _on_host(rows)
    except (TypeError, ValueError):
        raise refusal("The rows of a batch", expected, rows) from None
    if isinstance(rows, tuple):  # NumPy and torch would take it for several axes
        raise refusal("The rows of a batch", expected, rows, "Pass a list.")
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        is_one = not given.ndim and given.dtype.kind in "iu"
        advice = f"For one row, pass [{given}]." if is_one else ""
        raise refusal("The rows of a batch", expected, rows, advice)
    # pyopencl's comparisons give int8, since OpenCL has no arrays of booleans.
    if given.dtype == bool or (given.dtype == np.int8 and _is_opencl(rows)):
        if len(given) != count:
            raise IndexError(
                f"Expected a boolean for each of {count:,} rows, found {len(given):,}."
            )
        return np.flatnonzero(given)
    if given.size and not -count <= int(given.min()) <= int(given.max()) < count:
        wrong = given.max() if int(given.max()) >= count else given.min()
        raise IndexError(f"There is no row {wrong:,} in a batch of {count:,}.")
    return given.astype(np.int64) % max(count, 1)


def _take(array: Any, rows: slice | NdArray) -> Any:
    if isinstance(array, Jagged):
        return _take_jagged(array, rows)
    if _is_opencl(array):  # its own slices have offsets, which kernels would ignore
        return beside(array, _on_host(array)[rows])
    if is_tensor(array) and not isinstance(rows, slice):
        from sparkdata.devices.torch.kernels import taken

        picks = beside(array, rows)  # torch cannot pick from its wider unsigned types
        is_integer = not (array.is_floating_point() or array.is_complex())
        return taken(array, picks) if is_integer else array.index_select(0, picks)
    return array[rows]


def _take_jagged(jagged: Jagged, rows: slice | NdArray) -> Jagged:
    offsets, total = _on_host(jagged.offsets).astype(np.int64), jagged.values.shape[0]
    if offsets[0] < 0 or offsets[-1] > total or (offsets[1:] < offsets[:-1]).any():
        raise DataError(f"The offsets of a Jagged must ascend, from 0 to its {total:,} values.")
    starts = offsets[:-1][rows]
    lengths = offsets[1:][rows] - starts
    places: slice | NdArray
    if isinstance(rows, slice):
        places = slice(int(offsets[rows.start]), int(offsets[rows.stop]))
    else:
        places = joined_ranges(starts, lengths)
    indices = None if jagged.indices is None else _take(jagged.indices, places)
    return Jagged(_take(jagged.values, places), beside(jagged.offsets, bounds(lengths)), indices)


def _is_opencl(array: Any) -> bool:
    return hasattr(array, "queue")


def _mover(device: Any, non_blocking: bool) -> Callable[[Any], Any]:
    if device is None:
        return _on_host
    if library_of(device) == "pyopencl":
        return partial(_on_opencl, device, opencl_queue(device))
    from sparkdata.devices.torch.device import usable_device

    return partial(_on_torch, usable_device(device), non_blocking)


def _on_host(array: Any) -> NdArray:
    if is_tensor(array):
        return np.asarray(array.numpy(force=True))
    if not _is_opencl(array):
        return np.asarray(array)
    if array.flags.forc:
        return np.asarray(array.get())
    import pyopencl  # whose get() refuses a view with strides, such as a column

    whole = np.empty(array.base_data.size, np.uint8)
    pyopencl.enqueue_copy(array.queue, whole, array.base_data, wait_for=array.events)
    return np.ndarray(array.shape, array.dtype, whole, array.offset, array.strides).copy()


def _on_opencl(device: Any, queue: Any, array: Any) -> Any:
    import pyopencl.array

    own = array.queue if isinstance(array, pyopencl.array.Array) else None
    if own is not None and (own == queue or (device is not queue and own.device == queue.device)):
        return array
    return pyopencl.array.to_device(queue, _plain(array))


def _on_torch(device: Any, non_blocking: bool, array: Any) -> Any:
    import torch

    tensor = array if is_tensor(array) else torch.from_numpy(_plain(array))
    return tensor.to(device, non_blocking=non_blocking)


def _plain(array: Any) -> NdArray:
    own = _on_host(array)
    return np.require(own, own.dtype.newbyteorder("="), ["C", "W"])
