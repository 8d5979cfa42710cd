"""Runs `augment=` and `preprocessor=`, and takes a batch to its device."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count, groupby, pairwise
from typing import Any

import numpy as np

from sparkdata.devices.device import DeviceArray, Edges, Kernel
from sparkdata.devices.host import row_tasks
from sparkdata.errors import DataError
from sparkdata.loader.batch import Batch, RowSelection
from sparkdata.loader.planner import Chain, Plan, check_jagged, kernels_of
from sparkdata.loader.runner import Runner
from sparkdata.messages import phrase
from sparkdata.model.arrays import NdArray
from sparkdata.model.jagged import Jagged
from sparkdata.model.slots import Slot
from sparkdata.transforms.augmentation import padding_of
from sparkdata.transforms.draws import Draws
from sparkdata.transforms.per_image import PerImage
from sparkdata.transforms.steps import Call, Step, shape_after

_NO_IDS = np.empty(0, np.int64)


class Stepper:
    def __init__(self, plan: Plan, runner: Runner, seed: int, workers: Any = None) -> None:
        """`workers` are the ImageWorkers, if a step needs them."""
        self._plan, self._device, self._runner = plan, plan.device, runner
        self._seed, self._workers = seed, workers

    def on_host(self, part: str, batch: Batch) -> Batch:
        """Runs one part of each array's Chain: "before", "calls" or "after"."""
        arrays = dict(batch.arrays)
        for slot, chain in self._chains(batch).items():
            array = _numbers_of(arrays[slot])
            for is_call, steps in groupby(getattr(chain, part), lambda s: isinstance(s, Call)):
                if is_call:
                    for call in steps:
                        array = self._call(call, array, slot, self._draws(batch))
                else:
                    kernels = self._kernels(batch, slot, array, list(steps))
                    array = self._run(kernels, array, np.empty)
            arrays[slot] = _with_numbers(arrays[slot], array)
        return batch._replace(arrays=arrays)

    def deliver(self, group: Batch) -> list[Batch]:
        """The last stage: the steps after any function, and each batch's arrays on the device."""
        if self._device.handle is None and not self._plan.steps and len(group.edges) == 2:
            return [group]
        chains, work = self._chains(group), {}
        for slot, array in group.arrays.items():
            steps = chains[slot].after if slot in chains else ()
            work[slot] = self._begin(group, slot, array, steps)
        with self._device.working() as fence:
            parts = {slot: self._finish(*each, group.edges) for slot, each in work.items()}
        epoch, form, last = group.epoch, group.form, None if self._device.is_host else fence
        each = zip(count(group.step), pairwise(group.edges), *parts.values())
        return [  # nothing draws by their ids any more
            Batch(dict(zip(parts, own, strict=True)), None, epoch, step, (0, b - a), form, last)
            for step, (a, b), *own in each
        ]

    def _call(self, call: Call, array: NdArray, slot: Slot, draws: Draws) -> Any:
        size = array.shape[-2:]
        if isinstance(call.function, PerImage):
            result = self._workers.apply(call, array, slot, draws, self._runner)
        else:
            result = call.apply(array, slot, draws)
        if slot in self._plan.annotations and result.shape[-2:] != size:
            raise DataError(
                f"A function changed the size of {slot}, which its boxes or its mask ",
                phrase("cannot follow. Change them together, in a {transform}."),
            )
        return result

    def _chains(self, batch: Batch) -> Mapping[Slot, Chain]:
        if not self._plan.steps:
            return {}
        chains = self._plan.chains(s for s, a in batch.arrays.items() if not a.dtype.hasobject)
        for slot, chain in chains.items():
            if isinstance(array := batch.arrays[slot], Jagged):
                check_jagged(slot, [*chain.calls, *chain.after], array.indices is not None)
        return chains

    def _begin(
        self, batch: Batch, slot: Slot, array: Any, steps: Sequence[Step]
    ) -> tuple[Any, list[Kernel]]:
        """Runs the kernels that the device cannot. Returns the array, and those that are left."""
        numbers = _numbers_of(array)
        if numbers.dtype.hasobject or not (steps or slot in self._plan.as_stored):
            return array, []
        kernels = self._kernels(batch, slot, numbers, steps)
        on_host = self._plan.count_on_host(kernels, numbers.dtype)
        numbers = self._run(kernels[:on_host], numbers, self._device.host_array)
        return _with_numbers(array, numbers), kernels[on_host:]

    def _finish(self, array: Any, kernels: list[Kernel], edges: Edges) -> list[Any]:
        device, rows = self._device, None
        if isinstance(array, Jagged):
            values = array.values
            return [array._map(lambda a: self._finish(a, kernels * (a is values), (0, 0))[0])]
        if array.dtype.hasobject:  # text and bytes stay on the host
            return [array[start:stop] for start, stop in pairwise(edges)]
        edges = edges if len(edges) > 2 else (0, array.shape[0])  # a collate_fn may give any length
        if isinstance(array, RowSelection | DeviceArray):
            kernels = kernels or [Kernel(array.shape, array.dtype)]
            array, rows = array if isinstance(array, RowSelection) else (array, None)
        else:
            array = device.upload(array, None if kernels else edges)
        for number, kernel in enumerate(kernels, 1):
            array = device.run(kernel, array, rows, edges if number == len(kernels) else None)
            rows = None
        return device.split(array, edges)

    def _kernels(self, batch: Batch, slot: Slot, array: Any, steps: Sequence[Step]) -> list[Kernel]:
        mask = batch.arrays.get(slot.mask) if steps else None
        shape_after(steps, array.shape, None if mask is None else mask.shape, slot)
        padding_of(steps, array if isinstance(array, np.ndarray) else None)
        dtype = self._plan.dtypes[slot] if slot in self._plan.as_stored else array.dtype
        return kernels_of(steps, array.shape, array.dtype, dtype, self._draws(batch), mask)

    def _run(self, kernels: Sequence[Kernel], array: Any, allocate: Callable[..., NdArray]) -> Any:
        for kernel in kernels:
            source, array = array, allocate(kernel.shape, kernel.dtype)
            self._runner.spread(row_tasks(kernel, source, array))
        return array

    def _draws(self, batch: Batch) -> Draws:
        return Draws(self._seed, batch.epoch, _NO_IDS if batch.ids is None else batch.ids)


def _numbers_of(array: Any) -> Any:
    """The values of jagged sequences are [steps, channels], so they scale as a table does."""
    return array.values if isinstance(array, Jagged) else array


def _with_numbers(array: Any, numbers: Any) -> Any:
    return Jagged(numbers, array.offsets, array.indices) if isinstance(array, Jagged) else numbers
