"""An OpenCL device. Only the caller's thread touches the user's queue, and never waits for it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from sparkdata.devices.device import DEFAULT_SHARE, Device, DeviceArray, Edges, Fence, Kernel
from sparkdata.devices.opencl.buffers import UserBuffers, allocate, is_over
from sparkdata.devices.opencl.compiler import can_compile, check_linker
from sparkdata.devices.opencl.discovery import kind_of
from sparkdata.devices.opencl.kernels import MARGIN, Launcher
from sparkdata.devices.pool import Pool, plain_bytes
from sparkdata.errors import DataError, SetupError
from sparkdata.model.arrays import NdArray
from sparkdata.transforms.augmentation import Shape

_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.OUT_OF_RESOURCES,
)


class _QueueFence(Fence):
    def __init__(self) -> None:
        super().__init__()
        # Dropping the event of an unfinished copy blocks, and only a wait frees its source.
        self.copies: list[cl.Event] = []

    def is_over(self) -> bool:
        return self.event is None or is_over(self.event)

    def wait(self) -> None:
        while self.copies:
            self.copies.pop().wait()
        if self.event is not None:
            self.event.wait()
        super().wait()


class OpenCLDevice(Device):
    """The `data` of an array is a list of buffers: one for each batch, or one for all its rows."""

    # Beside four groups: the caller's last, until the next hand-over, and scratch rounded up.
    batches_share = 4 / 6

    def __init__(self, queue: cl.CommandQueue, pin_memory: bool, memory: int | None) -> None:
        self.queue, self.handle, self._context = queue, queue.device, queue.context
        # Mapping and the upload of a window block, so they must not queue up with the batches.
        self._work, self._windows, self._maps = (
            cl.CommandQueue(self._context, self.handle) for _ in range(3)
        )
        super().__init__(partial(_pinned_bytes, self._maps) if pin_memory else plain_bytes)
        self.has_kernels = can_compile(self.handle)
        if self.has_kernels:
            check_linker(self.handle)
        self.memory = int(self.handle.global_mem_size * DEFAULT_SHARE) if memory is None else memory
        # A CPU's driver would only copy a window to where it is already.
        self.gathers = memory is not None or kind_of(self.handle) != "CPU"
        self.largest_array = self.handle.max_mem_alloc_size // 2  # with the room to grow
        self._is_in_order = not queue.properties & _OUT_OF_ORDER
        self._launcher = Launcher(self._work)
        self._scratch: Pool[cl.Buffer] = Pool(partial(allocate, self._work))
        self._buffers = UserBuffers(queue, self.memory)
        self._fence = _QueueFence()  # of the work that is being queued
        self._handed_over: Fence | None = None

    @property
    def spare_bytes(self) -> tuple[int, int]:
        return super().spare_bytes[0], self._scratch.spare_bytes + self._buffers.spare_bytes

    def keep(self, table: NdArray) -> DeviceArray:
        with _explaining(self.handle):
            array, size = DeviceArray([], table.shape, table.dtype), table.nbytes + MARGIN
            purpose = table.shape[1:], table.dtype
            array.data.append(self._scratch.take(array, size, purpose, size * 33 // 32))
            with self._lock:  # not every driver lets two threads flush one queue
                queued = cl.enqueue_marker(self._work)
                self._work.flush()
            queued.wait()  # kernels may still read the window before
            cl.enqueue_copy(self._windows, array.data[0], table)
        return array

    def upload(self, array: NdArray, edges: Edges | None = None) -> DeviceArray:
        if array.dtype.kind != "c" and array.itemsize > 8:
            raise DataError(f"An array of type {array.dtype} cannot go to an OpenCL device.")
        result, array = self._allocate(array.shape, array.dtype, edges), self._staged(array)
        for buffer, (start, stop) in zip(result.data, pairwise(edges or (0, None)), strict=True):
            if buffer is not None:
                self._fence.event = cl.enqueue_copy(
                    self._work, buffer, array[start:stop], is_blocking=False
                )
                self._fence.copies.append(self._fence.event)
        return result

    def run(
        self, kernel: Kernel, array: Any, rows: NdArray | None = None, edges: Edges | None = None
    ) -> DeviceArray:
        result = self._allocate(kernel.shape, kernel.dtype, edges)
        tables = kernel.offsets, kernel.taps, kernel.kept, kernel.paint and kernel.paint.table
        table = next((each for each in tables if each is not None), None)
        # These two live until the launch. The queue is in order, so they may then be used again.
        picks, side = (None if each is None else self.upload(each) for each in (rows, table))
        self._fence.event = self._launcher.launch(
            kernel, array, picks, side, result.data, edges or (0, len(result))
        )
        return result

    def join(self, arrays: Sequence[DeviceArray]) -> DeviceArray:
        first, place = arrays[0], 0
        whole = self._allocate((sum(map(len, arrays)), *first.shape[1:]), first.dtype, None)
        for part in arrays:
            self._fence.event = cl.enqueue_copy(
                self._work, whole.data[0], part.data[0], byte_count=part.nbytes, dst_offset=place
            )
            place += part.nbytes
        return whole

    def split(self, array: DeviceArray, edges: Edges) -> list[Any]:
        shape, events = array.shape[1:], [self._fence.event] if array.nbytes else []
        sizes, width = [max(size, 1) for size in shape], math.prod(shape)
        strides = tuple(array.dtype.itemsize * math.prod(sizes[n:]) for n in range(len(sizes) + 1))
        # pyopencl's privates: the plain constructor takes longer than a small copy.
        return [
            cl.array.Array(
                None,
                (stop - start, *shape),
                array.dtype,
                data=buffer,
                strides=strides,
                events=events.copy(),
                _fast=True,
                _size=(stop - start) * width,
                _context=self._context,
                _queue=self.queue,
            )
            for buffer, (start, stop) in zip(array.data, pairwise(edges), strict=True)
        ]

    def hand_over(self, arrays: Iterable[Any], fence: Fence) -> None:
        self._buffers.lent += [array.base_data for array in arrays if array.size]
        if fence is self._handed_over:  # a later batch of the same group
            return
        self._handed_over, dropped = fence, self._buffers.dropped()
        # Only now: queued any earlier, it would hold up the work on the batches before.
        event = cl.enqueue_barrier(self.queue, wait_for=[fence.event] if fence.event else None)
        if not self._is_in_order:
            event = cl.enqueue_marker(self.queue)  # with no wait list, it waits for all before it
        self.queue.flush()  # the pool only polls, which starts nothing
        self._buffers.fence(dropped, event)

    def close(self) -> None:
        super().close()
        self._scratch.clear()
        self._buffers = UserBuffers(self.queue, self.memory)
        self._maps.flush()  # pinned memory is freed only once its unmapping has run

    @contextmanager
    def _queueing(self) -> Iterator[Fence]:
        self._fence = _QueueFence()
        with _explaining(self.handle):
            try:
                yield self._fence
            finally:
                self._work.flush()  # or a queue that waits for the fence may wait for good

    def _allocate(self, shape: Shape, dtype: np.dtype[Any], edges: Edges | None) -> DeviceArray:
        array = DeviceArray([], shape, dtype)
        if edges is None:
            array.data.append(self._scratch.take(array, array.nbytes + MARGIN))
            return array
        width = math.prod(shape[1:]) * dtype.itemsize
        sizes = ((stop - start) * width for start, stop in pairwise(edges))
        array.data += [self._buffers.take(size) if size else None for size in sizes]
        return array


def _pinned_bytes(queue: cl.CommandQueue, size: int) -> NdArray:
    """Mapped once. The array owns the mapping and the buffer."""
    with _explaining(queue.device):
        buffer = allocate(queue, size, cl.mem_flags.READ_ONLY | cl.mem_flags.ALLOC_HOST_PTR)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        memory, _ = cl.enqueue_map_buffer(queue, buffer, access, 0, (size,), np.dtype("u1"))
    return np.asarray(memory)


@contextmanager
def _explaining(device: cl.Device) -> Iterator[None]:
    """A GPU's driver allocates on first use, so any command can report that it cannot."""
    try:
        yield
    except cl.Error as error:
        if error.code not in _OUT_OF_MEMORY:
            raise
        raise SetupError(
            f"{device.name.strip()} is out of memory ({error}). Every batch that you hold stays on "
            "the device: hold fewer, or lower batch_size or device_memory."
        ) from None
