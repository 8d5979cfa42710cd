"""The one value that travels between a loader's stages."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sparkdata.devices.device import DeviceArray, Edges, Fence
from sparkdata.loader.order.permutations import Indices
from sparkdata.model.jagged import Jagged
from sparkdata.model.slots import Slot


class RowSelection(NamedTuple):
    """Some rows of a window's array, which have not been gathered yet."""

    source: Any
    rows: Indices

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.source.shape[1:])

    @property
    def dtype(self) -> Any:
        return self.source.dtype


class Batch(NamedTuple):
    """One batch, or a group of small ones end to end, which then share the cost of each call."""

    arrays: dict[Slot, Any]  # dense, jagged or bytes; on the host or on the device
    ids: Indices | None  # of the examples, if a step draws by them
    epoch: int
    step: int
    edges: Edges
    form: Any  # what the user gets: a Container, or the Nest of a map-style dataset
    fence: Fence | None = None  # after which its arrays are on the device


def each_part(change: Callable[[Any], Any], array: Any) -> Any:
    """Changes a plain array, or each array of a Jagged."""
    return array._map(change) if isinstance(array, Jagged) else change(array)


def plain_arrays(arrays: Iterable[Any]) -> list[Any]:
    """These arrays, with each Jagged taken apart into its own."""
    parts: list[Any] = []
    for array in arrays:
        each_part(parts.append, array)
    return parts


def total_bytes(arrays: Iterable[Any]) -> int:
    """At least 1, so that a runner knows that it has been told."""
    return max(sum(held_bytes(arrays, True)), 1)


def held_bytes(arrays: Iterable[Any], is_host: bool) -> tuple[int, int]:
    """On the host and on the device. With `is_host`, tensors lie in the host's memory."""
    held = [0, 0]
    for array in plain_arrays(arrays):
        is_there = isinstance(array, DeviceArray) or hasattr(array, "events")
        held[is_there or (hasattr(array, "is_cuda") and not is_host)] += getattr(array, "nbytes", 0)
    return held[0], held[1]
