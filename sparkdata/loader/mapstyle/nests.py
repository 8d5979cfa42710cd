"""Batches of map-style datasets are nests of tuples, lists, dicts and DataSets."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparkdata.arguments import shown
from sparkdata.devices.device import Device
from sparkdata.devices.host import HostDevice
from sparkdata.devices.torch.tensors import is_tensor, numpy_to_tensor, tensor_to_numpy
from sparkdata.errors import DataError
from sparkdata.loader.batch import Batch, each_part
from sparkdata.loader.planner import Plan
from sparkdata.model.arrays import NdArray
from sparkdata.model.containers import DataSet, MultiDataSet, assemble, flatten
from sparkdata.model.jagged import Jagged
from sparkdata.model.slots import Slot, container_of

LeafPath: TypeAlias = tuple[Any, ...]

_HOST = HostDevice()


class Nest(NamedTuple):
    """Where the arrays of a Batch belong in what the user gets."""

    tree: Any
    slots: dict[LeafPath, Slot]


def flattened(tree: Any, plan: Plan, is_owned: bool) -> tuple[dict[Slot, Any], Nest]:
    """The first array has the role of features. Unless they are owned, arrays are copied."""
    nest, device = Nest(tree, {}), plan.device
    arrays: dict[Slot, Any] = {}
    if device.handle is None and not plan.steps:
        return {}, nest
    for path, leaf in leaves_of(tree):
        if (array := _numbers_in(leaf)) is not None:
            slot = nest.slots[path] = _slot_at(path, is_first=not arrays)
            arrays[slot] = array if is_owned else each_part(device.host_copy, array)
    if not arrays:
        raise DataError(
            "device=, augment= and preprocessor= work on arrays, but the batch holds none: "
            f"{shown(tree)}. Let collate_fn or transform return arrays or tensors, in tuples, "
            "lists or dicts."
        )
    return arrays, nest


def value_of(batch: Batch, device: Device = _HOST) -> Any:
    """What the user gets of a batch whose arrays are on this device."""
    if not isinstance(batch.form, Nest):
        return assemble(batch.arrays, batch.form)
    (tree, slots), is_numpy = batch.form, device.handle is None

    def replace(path: LeafPath, leaf: Any) -> Any:
        if path in slots:
            array = batch.arrays[slots[path]]
            return numpy_to_tensor(array) if is_numpy and is_tensor(leaf) else array
        if not is_tensor(leaf) or is_numpy:
            return leaf
        if device.queue is None:  # such as bfloat16, which NumPy cannot hold
            return leaf.to(device.handle)
        raise DataError(f"A tensor of {leaf.dtype} and {leaf.shape} cannot go to OpenCL.")

    return map_leaves(replace, tree) if slots else tree


def _numbers_in(leaf: Any) -> NdArray | Jagged | None:
    if isinstance(leaf, Jagged):
        return leaf._map(np.asarray)
    array = tensor_to_numpy(leaf) if is_tensor(leaf) else leaf
    is_numbers = isinstance(array, np.ndarray) and array.dtype.kind in "biufc" and array.ndim
    return array if is_numbers else None


def leaves_of(tree: Any, path: LeafPath = ()) -> Iterator[tuple[LeafPath, Any]]:
    """Each with its path. In a DataSet, that ends with a Slot."""
    if isinstance(tree, DataSet | MultiDataSet):
        yield from (((*path, slot), array) for slot, array in flatten(tree).items())
    elif isinstance(tree, Mapping | tuple | list):
        for step, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves_of(branch, (*path, step))
    else:
        yield path, tree


def map_leaves(change: Callable[[LeafPath, Any], Any], tree: Any, path: LeafPath = ()) -> Any:
    """A copy with `change(path, leaf)` for each leaf."""
    if isinstance(tree, DataSet | MultiDataSet):
        arrays: dict[Slot, Any] = {s: change((*path, s), a) for s, a in flatten(tree).items()}
        return assemble(arrays, container_of(tree))
    if isinstance(tree, Mapping):
        return rebuild(tree, [map_leaves(change, v, (*path, key)) for key, v in tree.items()])
    if isinstance(tree, tuple | list):
        return rebuild(tree, [map_leaves(change, v, (*path, i)) for i, v in enumerate(tree)])
    return change(path, tree)


def rebuild(like: Any, values: Iterable[Any]) -> Any:
    """A container of the same kind and keys, with other values."""
    if isinstance(like, Mapping):
        rebuilt = copy.copy(like) if isinstance(like, MutableMapping) and _is_flat(like) else {}
        rebuilt.update(zip(like, values, strict=True))
        return rebuilt
    if isinstance(like, tuple):
        return type(like)(*values) if hasattr(like, "_fields") else tuple(values)
    return list(values)


def _is_flat(mapping: Mapping[Any, Any]) -> bool:
    """Whether a shallow copy can be changed without changing the original."""
    return isinstance(mapping, dict) or hasattr(mapping, "__copy__")


def _slot_at(path: LeafPath, is_first: bool) -> Slot:
    if len(path) == 1 and isinstance(path[0], Slot):
        return path[0]
    return Slot("features" if is_first else "labels", "/".join(map(str, path)) or "features")
