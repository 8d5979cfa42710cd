"""What a loader asks of a device: to allocate, upload, fence and run kernels. No more."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparkdata.devices.pool import Pool, borrow, is_borrowed
from sparkdata.model.arrays import NdArray
from sparkdata.transforms.augmentation import Shape
from sparkdata.transforms.colour import Erasure, Jitter
from sparkdata.transforms.scaling import Scaling

Edges: TypeAlias = Sequence[int]  # the row at which each batch begins, and the end of the last

DEFAULT_SHARE = 0.02  # of its memory, that a loader may use
_MOST_FENCES = 4  # under way; each holds the pinned memory that its copies read


class Kernel(NamedTuple):
    """One pass over an array: it swaps bytes, and widens, or else moves or paints, and scales."""

    shape: Shape  # of the result
    dtype: np.dtype[Any]
    offsets: NdArray | None = None  # see Geometry
    taps: NdArray | None = None
    blends: bool = False
    paint: Jitter | Erasure | None = None
    scaling: Scaling | None = None
    kept: NdArray | None = None  # the steps of sequences that the scaling does not zero
    fill: int = 0  # of the padding. Only the host takes another, which is for label maps


@dataclass(eq=False)
class DeviceArray:
    data: Any
    shape: Shape
    dtype: np.dtype[Any]  # which may be big-endian

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Fence:
    """The end of some work on a device. Only the loader's own work comes before it."""

    def __init__(self) -> None:
        self.event: Any = None
        self.sources: list[NdArray] = []  # that its copies read

    def is_over(self) -> bool:
        return True

    def wait(self) -> None:
        self.sources.clear()


class Device:
    """Nothing blocks but `keep`, and `working` when the device is far behind.

    `upload`, `run`, `join` and `split` are called inside `working`. `edges` tell the first two that
    their result is about to be split. One with no kernels is never asked to keep, run or join.
    """

    handle: Any = None  # a torch.device or a pyopencl.Device
    queue: Any = None  # the user's pyopencl.CommandQueue
    is_host = False  # whether its arrays are in NumPy's memory
    has_kernels = True  # of its own
    gathers = False  # whether windows may be uploaded to it
    needs_callers_thread = False
    memory = 0  # the bytes that the loader may keep there
    batches_share = 1.0  # of what the windows leave of that; the rest is for its pools
    largest_array = math.inf

    def __init__(self, pin: Callable[[int], NdArray], most_spare: int | None = None) -> None:
        """`pin` allocates bytes of the host. It must not keep the device alive."""
        self.pinned = Pool(pin, most_spare)
        self._lock = threading.Lock()
        self._fences: deque[Fence] = deque()

    @property
    def spare_bytes(self) -> tuple[int, int]:
        """On the host and on the device, beside the loader's windows and batches."""
        sources = (array for fence in list(self._fences) for array in list(fence.sources))
        return self.pinned.spare_bytes + sum(array.nbytes for array in sources), 0

    def host_array(self, shape: Shape, dtype: np.dtype[Any]) -> NdArray:
        """Uninitialized. What is put here is uploaded with no further copy on the host."""
        if not (size := math.prod(shape) * dtype.itemsize):
            return np.empty(shape, dtype)
        return borrow(self.pinned, size).view(dtype).reshape(shape)

    def host_copy(self, array: NdArray, dtype: np.dtype[Any] | None = None) -> NdArray:
        """In a `host_array`. By default it has the array's type, in the machine's byte order."""
        dtype = array.dtype.newbyteorder("=") if dtype is None else dtype
        copy = self.host_array(array.shape, dtype)
        copy[...] = array
        return copy

    @contextmanager
    def working(self) -> Iterator[Fence]:
        """One thread at a time. The fence follows all that was queued."""
        with self._lock:
            self._retire(_MOST_FENCES - 1)
            with self._queueing() as fence:
                self._fences.append(fence)
                yield fence

    def close(self) -> None:
        """Frees spare memory without waiting. Batches stay valid, and work may begin again."""
        if self._lock.acquire(blocking=False):
            try:
                self._retire(len(self._fences))
            finally:
                self._lock.release()
        self.pinned.clear()

    def keep(self, table: NdArray) -> DeviceArray:
        """Uploads a window's table beside the other work, and waits for that."""
        raise NotImplementedError

    def upload(self, array: NdArray, edges: Edges | None = None) -> Any:
        return array

    def run(
        self, kernel: Kernel, array: Any, rows: NdArray | None = None, edges: Edges | None = None
    ) -> DeviceArray:
        """On these rows of the array, or else on all."""
        raise NotImplementedError

    def join(self, arrays: Sequence[DeviceArray]) -> DeviceArray:
        """End to end. They have one type."""
        raise NotImplementedError

    def split(self, array: Any, edges: Edges) -> list[Any]:
        """The arrays that the user gets, one for each batch."""
        return [array] if len(edges) == 2 else [array[a:b] for a, b in pairwise(edges)]

    def hand_over(self, arrays: Iterable[Any], fence: Fence) -> None:
        """In the caller's thread: makes its later work on these arrays follow the fence."""

    @contextmanager
    def _queueing(self) -> Iterator[Fence]:
        yield Fence()

    def _staged(self, array: NdArray) -> NdArray:
        """In pinned memory, which is not used again before the present fence is over."""
        if not (is_borrowed(array) and array.flags.c_contiguous):
            array = self.host_copy(array, array.dtype)
        self._fences[-1].sources.append(array)
        return array

    def _retire(self, most: int) -> None:
        while self._fences and (len(self._fences) > most or self._fences[0].is_over()):
            self._fences[0].wait()
            self._fences.popleft()


def visible_gpus() -> list[str]:
    """The machine's names for the GPUs that this process is limited to, if it is."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(",", " ").split()
