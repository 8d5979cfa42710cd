"""The arrays of an export: what a model needs to size itself."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from sparkdata.errors import DataError
from sparkdata.messages import printable
from sparkdata.model.arrays import NdArray
from sparkdata.model.images import ImageFacts, Size
from sparkdata.model.kinds.registry import KindName, kind_of
from sparkdata.model.slots import Container, Role, Slot

UNSEEN_ID = 1  # of a value that its vocabulary lacks
_FLOAT32 = np.dtype(np.float32)
_ROLE_ORDER = ("features", "labels", "extras")


@dataclass(frozen=True)
class SoundFacts:
    """What sounds that stay encoded load as."""

    sample_rate: int
    channels: int

    def __str__(self) -> str:
        plural = "s" * (self.channels != 1)
        return f"sounds of {self.channels} channel{plural} at {self.sample_rate} Hz"


@dataclass(frozen=True)
class ArraySchema:
    name: str
    role: Role  # "features", "labels" or "extras"
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # of one example; None for the steps of varying sequences
    columns: tuple[str, ...] = ()  # the source columns, in order
    cardinalities: tuple[int | None, ...] = ()  # per column: how many ids or classes it has
    time_axis: int | None = None  # in a batch; always the last axis
    mask_shape: tuple[int | None, ...] | None = None  # of one example; None: there is no mask
    mask_dtype: np.dtype[Any] | None = None
    pad_value: float = 0
    channel_order: str | None = None  # of images: "RGB" or "BGR"
    kind: KindName = "dense"  # a batch of a ragged array is cut after its last unmasked step
    _image: ImageFacts | None = None  # of encoded images, and of label maps
    _sound: SoundFacts | None = None

    def __str__(self) -> str:
        def show(shape: tuple[int | None, ...]) -> str:
            return f"[{', '.join(['N', *('T' if size is None else str(size) for size in shape)])}]"

        mask = "" if self.mask_shape is None else f" with a mask {show(self.mask_shape)}"
        contents = self._image or self._sound
        return kind_of(self).describe(f"{self.dtype} {show(self.shape)}{mask}", contents)


class Schema(Mapping[str, ArraySchema]):
    """Arrays by name, features first. A label array named like a feature array is "labels/name"."""

    def __init__(self, arrays: Iterable[ArraySchema], container: Container) -> None:
        self._container = container
        self._by_name: dict[str, ArraySchema] = {}
        for array in sorted(arrays, key=lambda array: _ROLE_ORDER.index(array.role)):
            is_taken = array.name in self._by_name
            self._by_name[f"{array.role}/{array.name}" if is_taken else array.name] = array

    @property
    def multi(self) -> bool:
        return self._container == "MultiDataSet"

    def __getitem__(self, name: str) -> ArraySchema:
        if name not in self._by_name:
            raise KeyError(f"There is no array {name!r}; there are {', '.join(map(repr, self))}.")
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return printable(f"Schema({', '.join(f'{name}: {array}' for name, array in self.items())})")


def token_labels(schema: Schema) -> dict[str, str]:
    """For each array of tokens that is only partly learned, the labels that its spec made."""
    return {
        name: own
        for name, ids in schema.items()
        for own in ("labels", f"{name}_labels")
        if ids.role == "features" and ids.time_axis and any(ids.cardinalities)
        if own in schema and (schema[own].role, schema[own].columns) == ("labels", ids.columns)
    }


def by_slot(schema: Schema) -> dict[Slot, ArraySchema]:
    return {Slot(array.role, array.name): array for array in schema.values()}


def numeric_arrays(schema: Schema) -> dict[Slot, ArraySchema]:
    """Those that can be transformed and put on a device, if only once they are decoded."""
    arrays = by_slot(schema).items()
    return {slot: array for slot, array in arrays if kind_of(array).is_numeric}


def image_facts(schema: Schema) -> dict[Slot, ImageFacts]:
    return {slot: array._image for slot, array in by_slot(schema).items() if array._image}


def with_image_sizes(schema: Schema, sizes: Mapping[Slot, Iterable[Size]]) -> Schema:
    arrays = by_slot(schema)
    for slot, facts in image_facts(schema).items():
        arrays[slot] = replace(arrays[slot], _image=facts.including(sizes.get(slot, ())))
    return Schema(arrays.values(), schema._container)


def with_sounds_decoded(schema: Schema) -> Schema:
    """As a loader's steps meet these arrays."""

    def decoded(array: ArraySchema) -> ArraySchema:
        if not array._sound:
            return array
        shape = (None,) if array._sound.channels == 1 else (array._sound.channels, None)
        array = replace(array, kind="ragged", dtype=_FLOAT32, shape=shape, time_axis=len(shape))
        return replace(array, mask_shape=(None,), mask_dtype=_FLOAT32)

    return Schema(map(decoded, schema.values()), schema._container)


def with_zeros_stored(schema: Schema) -> Schema:
    """As DL4J's files hold these arrays."""
    arrays = (replace(a, kind="dense") if a.kind == "sparse" else a for a in schema.values())
    return Schema(arrays, schema._container)


def pad_values(schema: Schema) -> dict[Slot, float]:
    return {slot: array.pad_value for slot, array in by_slot(schema).items()}


def row_shapes(schema: Schema) -> dict[Slot, tuple[tuple[Any, ...], np.dtype[Any]]]:
    """Shape and type of one example in each array of a batch, and then in each mask."""
    arrays = by_slot(schema)
    return {slot: (array.shape, array.dtype) for slot, array in arrays.items()} | {
        slot.mask: (array.mask_shape, np.dtype(array.mask_dtype))
        for slot, array in arrays.items()
        if array.mask_shape is not None
    }


def fixed_row_bytes(schema: Schema) -> int | None:
    """Of one example with its masks, if all have the same."""
    shapes = row_shapes(schema).values()
    if any(None in shape for shape, _ in shapes):
        return None
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes)


def time_axis(array: NdArray, mask: NdArray | None) -> int | None:
    """Of a DataSet, which states none: the last of [N,C,T] as in DL4J, and of masked [N,T]."""
    if array.ndim == 3 or (array.ndim == 2 and mask is not None and mask.shape == array.shape):
        return array.ndim - 1
    return None


def infer_schema(arrays: Mapping[Slot, NdArray], container: Container) -> Schema:
    """For DataSets that come with no description."""
    described = []
    for slot, array in arrays.items():
        if array.dtype.kind in "OUS":
            kind: KindName = "text" if isinstance(array[0], str) else "bytes"
            described.append(ArraySchema(slot.name, slot.role, np.dtype(object), (), kind=kind))
        elif not slot.is_mask:
            mask = arrays.get(slot.mask)
            described.append(
                ArraySchema(
                    slot.name,
                    slot.role,
                    array.dtype.newbyteorder("="),
                    array.shape[1:],
                    time_axis=time_axis(array, mask),
                    mask_shape=None if mask is None else mask.shape[1:],
                    mask_dtype=None if mask is None else mask.dtype.newbyteorder("="),
                )
            )
    return Schema(_with_kinds(described), container)


def unify(old: Schema, new: Schema, refusal: str) -> Schema:
    """The schema that covers both, or a DataError: `refusal`, then the differences.

    Only the length of sequences, the presence of a mask and the number of ids may differ.
    """
    differences = []
    if old._container != new._container:
        differences.append(f"kind: {old._container} -> {new._container}")
    unified = []
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        both = _unify_array(before, after) if before and after else None
        if both:
            unified.append(both)
        else:
            differences.append(f"{printable(name)}: {before or 'absent'} -> {after or 'absent'}")
    if differences:
        raise DataError("\n  ".join([refusal, *differences]))
    return Schema(unified if old == new else _with_kinds(unified), old._container)


def schema_to_json(schema: Schema) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.name if isinstance(value, np.dtype) else value

    arrays = [{key: plain(value) for key, value in asdict(a).items()} for a in schema.values()]
    for entry in arrays:
        if image := entry.pop("_image"):
            entry["image"] = image
        if sound := entry.pop("_sound"):
            entry["audio"] = sound
    return {"multi": schema.multi, "arrays": arrays}


def schema_from_json(document: Mapping[str, Any]) -> Schema:
    def typed(key: str, value: Any) -> Any:
        if key.endswith("dtype") and value:
            return np.dtype(value)
        return tuple(value) if isinstance(value, list) else value

    known = {field.name for field in fields(ArraySchema)}
    arrays = [
        ArraySchema(
            **{key: typed(key, value) for key, value in entry.items() if key in known},
            _image=ImageFacts.from_json(entry["image"]) if "image" in entry else None,
            _sound=SoundFacts(**entry["audio"]) if "audio" in entry else None,
        )
        for entry in document["arrays"]
    ]
    is_stated = all("kind" in entry for entry in document["arrays"])
    return Schema(arrays if is_stated else _with_kinds(arrays), stored_container(document))


def stored_container(document: Mapping[str, Any]) -> Container:
    return "MultiDataSet" if document["multi"] else "DataSet"


def _with_kinds(arrays: list[ArraySchema]) -> list[ArraySchema]:
    """For DataSets, and for logs that state no kinds: ragged where a mask marks the steps."""
    masked = [
        array
        for array in arrays
        if len(array.shape) in (1, 2) and (array.mask_shape or ())[-1:] == array.shape[-1:]
        if not (kind_of(array).is_packed or kind_of(array).lists_objects)
    ]
    # Labels [N,K] may have a mask for each output. Those are steps only beside features with K.
    steps = {array.shape[-1] for array in masked if array.role == "features"} | {None}
    ragged = [array for array in masked if len(array.shape) == 2 or array.shape[-1] in steps]
    return [
        replace(array, kind="ragged" if array in ragged else "dense")
        if array in ragged or array.kind == "ragged"
        else array
        for array in arrays
    ]


def _unify_array(old: ArraySchema, new: ArraySchema) -> ArraySchema | None:
    if old == new:
        return old
    if (old.role, old.dtype, len(old.shape)) != (new.role, new.dtype, len(new.shape)):
        return None
    has_objects = kind_of(old).lists_objects or kind_of(new).lists_objects
    if (old.dtype.hasobject or has_objects) and old.kind != new.kind:
        return None
    if old._sound != new._sound:
        return None
    if len(old.cardinalities) == len(new.cardinalities):
        pairs = zip(old.cardinalities, new.cardinalities, strict=True)
        old = replace(old, cardinalities=tuple(a and max(a, b or 0) for a, b in pairs))
    if kind_of(old).is_packed or kind_of(new).is_packed:
        return old if (old.kind, old.shape) == (new.kind, new.shape) else None
    if old._image or new._image:
        if not (old._image and new._image and old._image.is_like(new._image)):
            return None
        if old.channel_order != new.channel_order:
            return None
        old = replace(old, _image=old._image.including(new._image.sizes))
    masked = [array for array in (old, new) if array.mask_shape is not None]
    shape, masks = old.shape, {(array.mask_shape, array.mask_dtype) for array in masked}
    if old.shape != new.shape:
        has_step_masks = all((a.mask_shape or ())[-1:] == a.shape[-1:] for a in masked)
        if not (old.time_axis and new.time_axis and has_step_masks) or shape[:-1] != new.shape[:-1]:
            return None
        shape = (*shape[:-1], None)
        masks = {((*(mask or ())[:-1], None), dtype) for mask, dtype in masks}
        masks = masks or {((None,), np.dtype(np.float32))}
    if len(masks) > 1:
        return None
    mask_shape, mask_dtype = masks.pop() if masks else (None, None)
    return replace(old, shape=shape, mask_shape=mask_shape, mask_dtype=mask_dtype)
