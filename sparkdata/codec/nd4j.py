"""One array as Nd4j.write stores it: a buffer of shape information, then a buffer of data."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkdata.codec.primitives import ByteCursor, pack_text
from sparkdata.errors import DataError
from sparkdata.model.arrays import NdArray

_MODERN = "MIXED_DATA_TYPES"
_COUNT_WIDTHS = {"JAVACPP": 4, "DIRECT": 4, "HEAP": 4, "LONG_SHAPE": 8, _MODERN: 8}
_MODE_PREFIXES = tuple(pack_text(mode) for mode in _COUNT_WIDTHS)
_MAX_RANK = 32
_EMPTY = 1 << 3
_UNSIGNED = 1 << 23
# ND4J's name -> the stored NumPy type, and its bits in the "extras" field.
_TYPES: dict[str, tuple[np.dtype[Any], int]] = {
    "HALF": (np.dtype(">f2"), 1 << 12),
    "FLOAT": (np.dtype(">f4"), 1 << 13),
    "DOUBLE": (np.dtype(">f8"), 1 << 14),
    "BYTE": (np.dtype("i1"), 1 << 15),
    "SHORT": (np.dtype(">i2"), 1 << 16),
    "INT": (np.dtype(">i4"), 1 << 17),
    "LONG": (np.dtype(">i8"), 1 << 18),
    "UBYTE": (np.dtype("u1"), 1 << 15 | _UNSIGNED),
    "UINT16": (np.dtype(">u2"), 1 << 16 | _UNSIGNED),
    "UINT32": (np.dtype(">u4"), 1 << 17 | _UNSIGNED),
    "UINT64": (np.dtype(">u8"), 1 << 18 | _UNSIGNED),
    "BOOL": (np.dtype("?"), 1 << 19),
}
_NAMES = {dtype: name for name, (dtype, _) in _TYPES.items()}


@dataclass(frozen=True)
class ArrayHeader:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    type_name: str
    count: int


def starts_array(data: bytes) -> bool:
    return data.startswith(_MODE_PREFIXES)


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The big-endian twin of a type that ND4J has."""
    if dtype.kind not in "biuf" or dtype.newbyteorder(">") not in _NAMES:
        raise DataError(
            f"Arrays of type {dtype} cannot be stored. "
            "Convert them to a boolean, integer or float type of at most 64 bits."
        )
    return dtype.newbyteorder(">")


def encode_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """All that comes before the elements of a C-ordered array, in the modern generation."""
    name = _NAMES[stored_dtype(dtype)]
    if 0 in shape:
        raise DataError(f"An array of shape {list(shape)} is empty, and DL4J cannot read those.")
    rank = len(shape)
    is_vector = rank == 2 and 1 in shape
    strides = [1 if is_vector else math.prod(shape[axis + 1 :]) for axis in range(rank)]
    info = [rank, *shape, *strides, _TYPES[name][1], 1, ord("c")]
    return (
        _encode_buffer_header(len(info), "LONG")
        + struct.pack(f">{len(info)}q", *info)
        + _encode_buffer_header(math.prod(shape), name)
    )


def encode_elements(array: NdArray) -> memoryview:
    """Copies only if the array is not already big-endian and C-ordered."""
    stored = np.ascontiguousarray(array, dtype=stored_dtype(array.dtype))
    return stored.reshape(-1).view(np.uint8).data


def encode_array(array: NdArray) -> bytes:
    return encode_header(array.shape, array.dtype) + encode_elements(array)


def decode_header(cursor: ByteCursor) -> ArrayHeader:
    """Leaves the cursor at the first element."""
    length, info_type = _decode_buffer_header(cursor)
    if info_type not in ("INT", "LONG") or not 4 <= length <= 2 * _MAX_RANK + 4:
        raise cursor.error(f"expected an array's shape, found {length} values of {info_type}.")
    info = _take_elements(cursor, length, info_type).tolist()
    rank = info[0]
    if length != 2 * rank + 4:
        raise cursor.error(f"the shape of a rank-{rank} array cannot have {length} values.")
    shape, strides = tuple(info[1 : rank + 1]), tuple(info[rank + 1 : 2 * rank + 1])
    if any(size < 0 for size in shape):
        raise cursor.error(f"the shape {list(shape)} has a negative size.")
    extras = info[2 * rank + 1]
    if info_type == "LONG" and extras & _EMPTY:
        return _decode_empty(cursor, shape, extras)

    count, type_name = _decode_buffer_header(cursor)
    # The stride of an axis of size 1 has no effect, and ND4J writes anything there.
    strides = tuple(step if size > 1 else 0 for size, step in zip(shape, strides, strict=True))
    reach = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if (
        min(strides, default=0) < 0
        or math.prod(shape) > count
        or (0 not in shape and reach >= count)
    ):
        raise cursor.error(
            f"shape {list(shape)} with strides {list(strides)} does not fit the "
            f"{count:,} stored elements. The file is damaged."
        )
    return ArrayHeader(shape, strides, type_name, count)


def decode_array(cursor: ByteCursor) -> NdArray:
    """A new array: native-endian, C-ordered and writable. BFLOAT16 is widened to float32."""
    header = decode_header(cursor)
    elements = _take_elements(cursor, header.count, header.type_name)
    native = elements.dtype.newbyteorder("=")
    if 0 in header.shape:
        try:
            return np.empty(header.shape, native)
        except ValueError:
            raise cursor.error(f"the shape {list(header.shape)} is impossible.") from None
    byte_strides = [step * elements.itemsize for step in header.strides]
    view = np.lib.stride_tricks.as_strided(elements, header.shape, byte_strides, writeable=False)
    return np.array(view, dtype=native, order="C")


def _encode_buffer_header(count: int, type_name: str) -> bytes:
    return pack_text(_MODERN) + struct.pack(">q", count) + pack_text(type_name)


def _decode_buffer_header(cursor: ByteCursor) -> tuple[int, str]:
    start = cursor.peek(18)
    if len(start) == 18 and not starts_array(start):
        raise cursor.error(f"expected an ND4J array, found {start!r}.")
    mode = cursor.text("an array's header")
    if mode not in _COUNT_WIDTHS:
        raise cursor.error(f"expected an ND4J array, found {start!r}.")
    count = cursor.integer(_COUNT_WIDTHS[mode], "an element count")
    type_name = cursor.text("an element type")
    if type_name == "COMPRESSED":
        raise cursor.error("the array is compressed. Decompress it in ND4J and save it again.")
    if type_name not in _TYPES and type_name != "BFLOAT16":
        raise cursor.error(f"expected a numeric element type, found {type_name[:20]!r}.")
    if count < 0:
        raise cursor.error(f"the element count {count} is negative. The file is damaged.")
    return count, type_name


def _decode_empty(cursor: ByteCursor, shape: tuple[int, ...], extras: int) -> ArrayHeader:
    """ND4J may or may not write a data buffer for an empty array."""
    if shape and 0 not in shape:
        raise cursor.error(f"an array of shape {list(shape)} is marked as empty.")
    type_bits = extras & ~_EMPTY
    type_name = next((name for name, (_, bits) in _TYPES.items() if bits == type_bits), "FLOAT")
    start = cursor.position
    if starts_array(cursor.peek(18)):
        count, stored_name = _decode_buffer_header(cursor)
        if count == 0:
            type_name = stored_name
        else:
            cursor.position = start
    return ArrayHeader(shape or (0,), (), type_name, 0)


def _take_elements(cursor: ByteCursor, count: int, type_name: str) -> NdArray:
    if type_name == "BFLOAT16":
        return (_take_elements(cursor, count, "UINT16").astype(np.uint32) << 16).view(np.float32)
    if type_name == "BOOL":
        return np.not_equal(_take_elements(cursor, count, "UBYTE"), 0)
    dtype = _TYPES[type_name][0]
    return np.frombuffer(cursor.take(count * dtype.itemsize, f"{type_name} elements"), dtype)
