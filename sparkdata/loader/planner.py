"""Which steps run where: in a decoder, on the host, or in a kernel of the device."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparkdata.devices.device import Device, Kernel
from sparkdata.errors import DataError
from sparkdata.messages import Option
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.ragged import MASK_DTYPE
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.schema import Schema, by_slot, numeric_arrays, row_shapes
from sparkdata.model.slots import Slot
from sparkdata.transforms.augmentation import Move, Shape, geometry_of, padding_of
from sparkdata.transforms.boxes import Annotations, annotations_of
from sparkdata.transforms.colour import Jitter, Paint
from sparkdata.transforms.decodings import Decoding, decodings_of
from sparkdata.transforms.draws import Draws
from sparkdata.transforms.geometry import can_blend
from sparkdata.transforms.scaling import Scaling, fits_float32
from sparkdata.transforms.steps import Call, Step, Steps, shape_after

_FLOAT32 = np.dtype(np.float32)
_BLENDED_TYPES = (np.dtype(np.uint8), _FLOAT32)
_ANY_DRAWS = Draws(0, 0, np.zeros(1, np.int64))


class Chain(NamedTuple):
    """The steps of one array. Only those after the last function can run on a device."""

    before: Sequence[Step] = ()
    calls: Sequence[Step] = ()  # from the first function to the last
    after: Sequence[Step] = ()


class Plan:
    """For the steps that end on one device. The schema, if any, tells of images and label maps."""

    def __init__(self, steps: Steps, device: Device, schema: Schema | None = None) -> None:
        self.steps, self.device, self.schema = steps, device, schema
        self.decodings: Mapping[Slot, Decoding] = {}
        self.annotations: Mapping[Slot, Annotations] = {}
        self.sounds = (
            {s: a._sound for s, a in by_slot(schema).items() if a._sound} if schema else {}
        )
        self.dtypes: dict[Slot, np.dtype[Any]] = {}  # to deliver; stored numbers may be narrower
        self.as_stored: set[Slot] = set()  # the arrays that the device, or causal_lm, widens
        self.jagged: Collection[Slot] = ()
        self.later_ids: Mapping[Slot, NdArray] = {}  # which the host replaces
        self.is_for_causal_lm = False  # with no step before that
        self.row_bytes = 0  # of the arrays of a fixed shape, at their largest
        self._chains: dict[tuple[Slot, ...], dict[Slot, Chain]] = {}

    def adopt(
        self, jagged: Collection[Slot], later_ids: Mapping[Slot, NdArray], is_for_causal_lm: bool
    ) -> None:
        """The arrays will come as the schema says. Refuses steps that do not suit them."""
        assert self.schema
        schema, self.jagged = self.schema, jagged
        self.later_ids, self.is_for_causal_lm = later_ids, is_for_causal_lm
        described, shapes = numeric_arrays(schema), row_shapes(schema)
        given = self.steps.of(list(described), schema)
        self.annotations, self.decodings = (
            annotations_of(schema, given),
            decodings_of(schema, given),
        )
        shapes |= {slot: (each.shape, each.dtype) for slot, each in self.decodings.items()}
        chains = self.chains(described)
        for slot in (slot for slot, each in self.annotations.items() if each.has_mask):
            shapes[slot.mask] = shapes[slot][0][1:], MASK_DTYPE  # near enough, for `row_bytes`
        for slot, (row, dtype) in shapes.items():
            if dtype.hasobject:
                continue
            chain, shape = chains.get(slot, Chain()), _batch_of(row)
            steps = [step for part in chain for step in part]
            mask_shape = _batch_of(shapes[slot.mask][0]) if slot.mask in shapes else None
            result = shape_after(steps, shape, mask_shape, slot)
            self.dtypes[slot] = dtype
            if slot in jagged:
                check_jagged(slot, steps, is_sparse := not kind_of(described[slot]).is_sequence)
                if is_sparse:
                    continue
            kernels = [] if chain.calls else kernels_of(steps, shape, dtype, dtype, _ANY_DRAWS)
            result_bytes = math.prod(result) * (kernels[-1].dtype if kernels else dtype).itemsize
            self.row_bytes += max(math.prod(shape) * dtype.itemsize, result_bytes)
            needs_host = chain.calls or slot in self.later_ids or self.count_on_host(kernels, dtype)
            if (self.device.has_kernels or self.is_for_causal_lm) and not needs_host:
                self.as_stored.add(slot)

    def chains(self, slots: Iterable[Slot]) -> Mapping[Slot, Chain]:
        """For a batch of these arrays of numbers, without the moves that another stage makes."""
        key = tuple(slot for slot in slots if not slot.is_mask)
        if key not in self._chains:
            steps = self.steps.of(key, self.schema)
            for slot, decoding in self.decodings.items():
                steps[slot] = steps.get(slot, [])[len(decoding.moves) :]
            for slot in (slot for each in self.annotations.values() for slot in each.boxes):
                steps.pop(slot, None)  # if named, they are the image's
            self._chains[key] = {slot: _chain_of(own) for slot, own in steps.items() if own}
        return self._chains[key]

    def narrows(self, slot: Slot) -> bool:
        """Whether the host may make this array in a narrower type than it will have."""
        return slot in self.as_stored and _can_widen_to(self.dtypes[slot])

    def allocate(self, slot: Slot, shape: Shape, dtype: np.dtype[Any]) -> NdArray:
        """Pinned, if the next to read it is the device."""
        is_uploaded = (self.device.is_host or slot in self.as_stored) and not dtype.hasobject
        return (self.device.host_array if is_uploaded else np.empty)(shape, dtype)

    def count_on_host(self, kernels: Sequence[Kernel], dtype: np.dtype[Any]) -> int:
        """How many of these kernels must run on the host, before the device can take the rest."""
        if not self.device.has_kernels:
            return len(kernels)
        count = 0
        for number, kernel in enumerate(kernels, 1):
            count = count if _suits_devices(kernel, dtype.newbyteorder("=")) else number
            dtype = kernel.dtype
        return count


def kernels_of(
    steps: Sequence[Step],
    shape: Shape,
    stored: np.dtype[Any],
    dtype: np.dtype[Any],
    draws: Draws,
    mask: NdArray | None = None,
) -> list[Kernel]:
    """The fewest that take numbers as they are stored to `dtype`, and through built-in steps."""
    needs_own = stored.newbyteorder("=") != dtype or not (stored.isnative or steps)
    kernels = [Kernel(shape, dtype)] if needs_own else []
    for moves, paint, scaling in _by_kernel(steps):
        kernel = Kernel(shape, dtype)
        if moves:
            size = shape[-2:]
            for move in moves:
                size = move.augmentation._size_after(*size)
            kernel = _moving(Kernel((*shape[:-2], *size), dtype), moves, shape, draws)
        if paint:
            kernel = kernel._replace(paint=paint.draw(shape, dtype, draws, mask))
        if scaling:
            kept = scaling.kept(kernel, mask)
            kernel = kernel._replace(dtype=scaling.result_type(dtype), scaling=scaling, kept=kept)
        kernels.append(kernel)
        shape, dtype = kernel.shape, kernel.dtype
    return kernels


def check_jagged(slot: Slot, steps: Sequence[Step], is_sparse: bool) -> None:
    if steps and (is_sparse or not all(isinstance(step, Scaling) for step in steps)):
        raise DataError(
            f"{slot} is jagged, and the only step for that is a normalizer of sequences. Leave it "
            "out of ",
            Option("jagged"),
            ", or change it in a ",
            Option("transform"),
            ".",
        )


def _chain_of(steps: list[Step]) -> Chain:
    calls = [number for number, step in enumerate(steps) if isinstance(step, Call)]
    start, stop = (calls[0], calls[-1] + 1) if calls else (0, 0)
    return Chain(steps[:start], steps[start:stop], steps[stop:])


def _by_kernel(steps: Sequence[Step]) -> Iterator[tuple[list[Move], Paint | None, Scaling | None]]:
    """Groups steps into kernels: a paint, or moves of which at most one resizes; then a scaling."""
    moves: list[Move] = []
    paint = None
    for step in steps:
        if isinstance(step, Scaling):
            fits = not (moves and moves[0].is_for_label_map)
        elif isinstance(step, Move):
            fits = not (paint or (step.resizes and any(move.resizes for move in moves)))
        else:
            fits = not (paint or moves)
        if not fits:
            yield moves, paint, None
            moves, paint = [], None
        if isinstance(step, Move):
            moves.append(step)
        elif isinstance(step, Paint):
            paint = step
        elif isinstance(step, Scaling):
            yield moves, paint, step
            moves, paint = [], None
    if moves or paint:
        yield moves, paint, None


def _moving(kernel: Kernel, moves: Sequence[Move], source: Shape, draws: Draws) -> Kernel:
    if not source[0]:
        return kernel
    kernel = kernel._replace(fill=padding_of(moves))
    geometry = geometry_of(moves, np.broadcast_to(source[-2:], (source[0], 2)), draws)
    if not any(move.resizes for move in moves):
        return kernel._replace(offsets=geometry.offsets())
    blends = can_blend(kernel.dtype) and not moves[0].is_for_label_map
    return kernel._replace(taps=geometry.taps(blends), blends=blends)


def _suits_devices(kernel: Kernel, source: np.dtype[Any]) -> bool:
    """A device may lack float64, which scalings of wide types need."""
    if source.kind == "c" or source.itemsize > 8 or 0 in kernel.shape or kernel.fill:
        return False
    if kernel.blends and source not in _BLENDED_TYPES:
        return False
    if isinstance(kernel.paint, Jitter) and source != np.uint8:  # the host checks their range
        return False
    if kernel.scaling:
        return fits_float32(source)
    return kernel.dtype == source or _can_widen_to(kernel.dtype)


def _can_widen_to(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" or dtype == _FLOAT32


def _batch_of(row: tuple[int | None, ...]) -> Shape:
    return (1, *(size or 1 for size in row))
