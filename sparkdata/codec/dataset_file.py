"""A whole DataSet or MultiDataSet file: DL4J's bytes, then our trailer."""

import struct
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sparkdata.codec import trailer as trailers
from sparkdata.codec.compact.index import HEAD, decode_index, is_compact
from sparkdata.codec.compact.reading import decode_arrays
from sparkdata.codec.nd4j import (
    decode_array,
    decode_header,
    encode_elements,
    encode_header,
    starts_array,
    stored_dtype,
)
from sparkdata.codec.primitives import Buffer, ByteCursor, pack_text
from sparkdata.codec.trailer import EncodedFile, StoredArray, Trailer
from sparkdata.codec.versioning import block_checksums, checksum
from sparkdata.errors import DataError, FormatError
from sparkdata.messages import Option
from sparkdata.model.arrays import NdArray
from sparkdata.model.padding import padded
from sparkdata.model.slots import FEATURES, LABELS, ROLES, Container, Slot, check_rows

HEAD_BYTES = 1024  # enough for count_examples
_FLAGS = {FEATURES: 0x01, LABELS: 0x02, FEATURES.mask: 0x08, LABELS.mask: 0x10}
_LABELS_ARE_FEATURES = 0x04
_COUNTS = struct.Struct(">4i")
_MIN_BLOCK_BYTES = 16 << 10


def encode_file(
    arrays: Mapping[Slot, NdArray], container: Container, time_axes: Mapping[Slot, int | None]
) -> EncodedFile:
    """All arrays must have the same number of rows."""
    for slot, array in arrays.items():
        if slot.is_extra or array.dtype.hasobject:
            raise DataError(
                f"DL4J's files cannot hold {slot}: they have no extras, text or bytes. Pass ",
                Option("layout", "compact"),
                ".",
            )
    prefix, ordered = (_lay_out_single if container == "DataSet" else _lay_out_multi)(arrays)
    if not ordered:
        return EncodedFile([prefix], 1)
    rows, size = len(next(iter(ordered.values()))), sum(a.nbytes for a in ordered.values())
    rows_per_block = trailers.rows_per_block(rows, size, _MIN_BLOCK_BYTES)
    parts: list[Buffer] = []
    entries: list[StoredArray] = []
    position = 0
    for slot, array in ordered.items():
        header = (b"" if parts else prefix) + encode_header(array.shape, array.dtype)
        elements = encode_elements(array)
        block_bytes = rows_per_block * (len(elements) // len(array))
        entries.append(
            StoredArray(
                slot=slot,
                dtype=stored_dtype(array.dtype),
                shape=array.shape,
                time_axis=time_axes.get(slot),
                header_offset=position,
                offset=position + len(header),
                rows_per_block=rows_per_block,
                header_checksum=checksum(header),
                block_checksums=block_checksums(elements, block_bytes),
                filler=slot not in arrays,
            )
        )
        parts += [header, elements]
        position += len(header) + len(elements)
    if LABELS in arrays and LABELS not in ordered:
        entries.insert(1, replace(entries[0], slot=LABELS))
    parts.append(trailers.encode_trailer(Trailer(container, tuple(entries))))
    return EncodedFile(parts, rows_per_block)


def decode_file(data: Buffer, source: str) -> tuple[dict[Slot, NdArray], Container]:
    """Checks the trailer if there is one. A compact shard comes padded, as DL4J's would be."""
    if is_compact(data):
        index = decode_index(data, len(data), source)
        return padded(decode_arrays(data, index, source)), index.container
    trailer = trailers.decode_trailer(data, source) if trailers.has_trailer(data) else None
    if trailer:
        trailer.check_file(data, source)
    cursor = ByteCursor(data, source)
    container = _container(cursor, source)
    arrays = _decode_single(cursor) if container == "DataSet" else _decode_multi(cursor)
    if trailer:
        if [entry.shape for entry in trailer.arrays] != [array.shape for array in arrays.values()]:
            raise trailers.damaged(source, "its trailer describes other arrays than it holds")
        named = zip(trailer.arrays, arrays.values(), strict=True)
        arrays = {entry.slot: array for entry, array in named if not entry.filler}
    elif (rest := cursor.peek(len(trailers.MAGIC))) and trailers.MAGIC.startswith(rest):
        raise trailers.damaged(source, "the end of its trailer is missing")
    elif container == "MultiDataSet":
        arrays = {slot: a for slot, a in arrays.items() if not _is_no_mask(slot, a)}
    try:
        check_rows(arrays)
    except DataError as error:
        raise trailers.damaged(source, str(error).removesuffix(".")) from None
    return arrays, container


def count_examples(head: Buffer, source: str) -> int:
    """From the first HEAD_BYTES of a file."""
    if is_compact(head):
        return int(HEAD.unpack_from(head)[1])
    cursor = ByteCursor(head, source)
    cursor.take(1 if _container(cursor, source) == "DataSet" else _COUNTS.size, "the file's header")
    if not starts_array(cursor.peek(18)):
        return 0
    return (decode_header(cursor).shape or (1,))[0]


def _container(cursor: ByteCursor, source: str) -> Container:
    head = cursor.peek(_COUNTS.size + 18)
    if starts_array(head[1:]) or head == b"\0":
        return "DataSet"
    if starts_array(head[_COUNTS.size :]) or head == bytes(_COUNTS.size):
        return "MultiDataSet"
    if starts_array(head):
        found = "a single array. Read it with read_array()"
    elif head.startswith(pack_text("NORMALIZER")):
        found = "a normalizer. Read it with NormalizerSerializer.restore()"
    else:
        found = f"a file that begins with {head[:16]!r}" if head else "an empty file"
    raise FormatError(f"{source}: expected a DL4J DataSet or MultiDataSet, found {found}.")


def _lay_out_single(arrays: Mapping[Slot, NdArray]) -> tuple[bytes, dict[Slot, NdArray]]:
    ordered = {slot: arrays[slot] for slot in _FLAGS if slot in arrays}
    flags = 0
    if LABELS in ordered and ordered[LABELS] is ordered.get(FEATURES):
        del ordered[LABELS]
        flags = _LABELS_ARE_FEATURES
    return bytes([flags + sum(_FLAGS[slot] for slot in ordered)]), ordered


def _lay_out_multi(arrays: Mapping[Slot, NdArray]) -> tuple[bytes, dict[Slot, NdArray]]:
    ordered = {slot: arrays[slot] for role in ROLES[:2] for slot in arrays if slot.role == role}
    masked_roles = {slot.role for slot in arrays if slot.is_mask}
    for slot, array in list(ordered.items()):
        if slot.mask in arrays:
            ordered[slot.mask] = arrays[slot.mask]
        elif slot.mask.role in masked_roles:
            # DL4J wants a mask for all arrays of a role or for none, and can mistake its own
            # stand-in for a real mask.
            ordered[slot.mask] = np.ones((len(array), *_filler_shape(array)), np.float32)
    return _COUNTS.pack(*(sum(slot.role == role for slot in ordered) for role in ROLES)), ordered


def _filler_shape(array: NdArray) -> tuple[int, ...]:
    """As DL4J's layers want it: [N,T] beside [N,C,T], [N,1,1,1] beside images, or else [N,1]."""
    return array.shape[2:] if array.ndim == 3 else (1,) * max(1, array.ndim - 1)


def _decode_single(cursor: ByteCursor) -> dict[Slot, NdArray]:
    """Stops before the Java object streams that may follow."""
    flags = cursor.take(1, "flags")[0]
    arrays: dict[Slot, NdArray] = {}
    for slot, bit in _FLAGS.items():
        if flags & bit:
            arrays[slot] = decode_array(cursor)
        elif slot == LABELS and flags & _LABELS_ARE_FEATURES and FEATURES in arrays:
            arrays[slot] = arrays[FEATURES]
    return arrays


def _decode_multi(cursor: ByteCursor) -> dict[Slot, NdArray]:
    counts = _COUNTS.unpack(cursor.take(_COUNTS.size, "array counts"))
    if min(counts) < 0 or counts[2] not in (0, counts[0]) or counts[3] not in (0, counts[1]):
        raise cursor.error(f"the array counts {list(counts)} are impossible. The file is damaged.")
    return {
        Slot(role, str(index)): decode_array(cursor)
        for role, count in zip(ROLES, counts, strict=True)
        for index in range(count)
    }


def _is_no_mask(slot: Slot, array: NdArray) -> bool:
    return slot.is_mask and array.size == 1 and array.item() == -1
