"""A stream: numbers of one type, in the fewest bytes that give back the same bits."""

import math
import struct
from collections.abc import Hashable, Iterable, Sequence
from operator import mul
from typing import Any, TypeAlias

import numpy as np

from sparkdata.codec.primitives import Buffer, ByteCursor
from sparkdata.model.arrays import NdArray, bits_of
from sparkdata.model.narrow import narrowest

STREAM_HEADER = struct.Struct("<BBqQ")  # flags, width, base, size
_NARROWED, _ZSTD, _BY_COLUMN, _BY_BYTE = 1, 2, 4, 8
_ARRANGEMENTS = (0, _BY_COLUMN, _BY_BYTE, _BY_COLUMN | _BY_BYTE)
_ZSTD_LEVEL = 3
_LARGEST = np.iinfo(np.int64).max
_GLANCE = 16  # floats: most that are not whole show it at once
_MOST_REBASED = 4096  # numbers in a stream: longer ones cost less to decode one by one
_UNSIGNED = {width: np.dtype(f"<u{width or 1}") for width in (0, 1, 2, 4)}

Header: TypeAlias = tuple[int, int, int, int]
Form: TypeAlias = tuple[int, int, int]  # a header without its size
Stream: TypeAlias = tuple[Form, Sequence[Buffer]]  # and the data, in pieces


class StreamWriter:
    """For one shard. It compresses the later blocks of a stream as the first did best."""

    def __init__(self, compression: str | None) -> None:
        self._codec = _zstd() if compression else None
        self._arrangements: dict[Hashable, int] = {}

    def encode(self, key: Hashable, numbers: NdArray) -> list[Buffer]:
        flags, base, stored = 0, 0, np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<"))
        if narrowed := _narrowed(stored):
            flags, (base, stored) = _NARROWED, narrowed
        data: Buffer = _arranged(stored, 0)
        if self._codec and len(data):
            choices = [self._arrangements[key]] if key in self._arrangements else _ARRANGEMENTS
            tried = {each: self._codec.compress(_arranged(stored, each)) for each in choices}
            best = self._arrangements[key] = min(tried, key=lambda each: tried[each].size)
            if tried[best].size < len(data):
                flags, data = flags | _ZSTD | best, tried[best].to_pybytes()
        return [
            STREAM_HEADER.pack(flags, stored.itemsize * bool(stored.size), base, len(data)),
            data,
        ]


def decode_stream(
    cursor: ByteCursor,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    out: NdArray | None = None,
    keeps_narrow: bool = False,
) -> NdArray:
    """Allocates no more than `shape` takes. Without `out`, it may be a view of the data."""
    flags, width, base, size = STREAM_HEADER.unpack(
        cursor.take(STREAM_HEADER.size, "a stream's header")
    )
    data: Any = cursor.take(size, "a stream")
    count, is_narrowed = math.prod(shape), bool(flags & _NARROWED)
    if is_narrowed:
        is_sound = width in (0, 1, 2, 4) and (width < dtype.itemsize)
    else:
        is_sound = width == dtype.itemsize * bool(count)
    if not is_sound or flags > 15 or not (flags & _ZSTD or (size == count * width and flags < 2)):
        raise cursor.error(f"a stream cannot hold {count:,} numbers so. The file is damaged.")
    if not width:
        stored = np.zeros((), np.uint8)
    else:
        if flags & _ZSTD:
            try:
                data = _zstd().decompress(data, count * width)
            except (OSError, ValueError):
                raise cursor.error("a compressed block is damaged.") from None
        stored_type = _UNSIGNED[width] if is_narrowed else dtype.newbyteorder("<")
        stored = _restored(data, flags, shape, stored_type)
    if out is not None:
        return widen(stored, base * is_narrowed, out)
    return numbers_of(stored, base * is_narrowed, shape, dtype, keeps_narrow)


def numbers_of(
    stored: NdArray, base: int, shape: tuple[int, ...], dtype: np.dtype[Any], keeps_narrow: bool
) -> NdArray:
    """Those that a stream stands for: as `dtype`, or else in the narrowest integers for them."""
    if stored.size == math.prod(shape):  # or else one stands for all
        stored = stored.reshape(shape)
        if not base and (keeps_narrow or stored.dtype == dtype):
            return stored
    own = narrowest(base, base + int(stored.max(initial=0)), dtype) if keeps_narrow else dtype
    return widen(stored, base, np.empty(shape, own))


def widen(stored: NdArray, base: int, out: NdArray) -> NdArray:
    """Puts the numbers that a stream stands for into `out`."""
    if base:
        with np.errstate(over="ignore"):
            np.add(stored, np.int64(base), out, dtype=np.int64, casting="unsafe")
    else:
        out[...] = stored
    return out


def join_streams(
    headers: Iterable[Header],
    bodies: Sequence[Buffer],
    counts: list[int],
    dtype: np.dtype[Any],
    keeps_narrow: bool,
) -> Stream | None:
    """One stream with the numbers of them all, `counts` from each.

    If they share a form, the data is `bodies` itself. None if any is compressed or unsound, or if
    joining them would not pay.
    """
    flags, widths, bases, sizes = zip(*headers, strict=True)
    if not (list(sizes) == list(map(mul, counts, widths)) == list(map(len, bodies))):
        return None
    forms = set(zip(flags, widths, bases, strict=True))
    plain = 0, dtype.itemsize, 0
    if forms == {plain}:
        return plain, bodies
    for flag, width, _ in forms:
        if flag != _NARROWED or width not in _UNSIGNED or width >= dtype.itemsize:
            return None
    if len(forms) == 1:
        return (flags[0], widths[0], bases[0]), bodies
    if max(counts) > _MOST_REBASED:
        return None
    filled = [body or bytes(count) for body, count in zip(bodies, counts, strict=True)]
    numbers = np.concatenate(list(map(np.frombuffer, filled, map(_UNSIGNED.get, widths))))
    with np.errstate(over="ignore"):
        joined = (numbers + np.array(bases).repeat(counts)).astype(dtype.newbyteorder("<"))
    if keeps_narrow and (narrowed := _narrowed(joined)):
        base, stored = narrowed
        return (_NARROWED, stored.itemsize * bool(stored.size), base), [stored.data.cast("B")]
    return plain, [joined.data.cast("B")]


def stored_numbers(form: Form, data: Buffer, dtype: np.dtype[Any]) -> NdArray:
    """A flat view of a joined stream, without its base. A single 0 if it has no width."""
    flags, width, _ = form
    stored_type = _UNSIGNED[width] if flags else dtype.newbyteorder("<")
    return np.frombuffer(data if width else b"\0", stored_type)


def _narrowed(numbers: NdArray) -> tuple[int, NdArray] | None:
    """A base, and what each number adds to it: nothing at all if they are equal."""
    if not numbers.size:
        return None
    whole = numbers
    if numbers.dtype.kind == "f":
        glance = numbers.reshape(-1)[:_GLANCE]
        with np.errstate(invalid="ignore", over="ignore"):
            if (glance != np.rint(glance)).any():
                return None
            whole = numbers.astype(np.int64 if numbers.itemsize == 8 else np.int32)
            if not np.array_equal(bits_of(whole.astype(numbers.dtype)), bits_of(numbers)):
                return None
    low, high = int(whole.min()), int(whole.max())
    width = next((w for w in (0, 1, 2, 4) if high - low < 1 << 8 * w), 8)
    if width >= numbers.itemsize or high > _LARGEST:
        return None
    if not width:
        return low, np.empty(0, np.uint8)
    if low >= 0 and high < 1 << 8 * width:  # then a reader need not add
        return 0, whole.astype(f"<u{width}")
    return low, (whole - whole.dtype.type(low)).astype(f"<u{width}")


def _arranged(stored: NdArray, flags: int) -> memoryview:
    """Like values compress better side by side: those of a column, or their n-th bytes."""
    if flags & _BY_COLUMN:
        stored = stored.reshape(len(stored), -1).T
    data = np.ascontiguousarray(stored).reshape(-1).view(np.uint8)
    return (data.reshape(-1, stored.itemsize).T.flatten() if flags & _BY_BYTE else data).data


def _restored(data: Buffer, flags: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NdArray:
    flat = np.frombuffer(data, np.uint8)
    if flags & _BY_BYTE:
        planes, flat = flat.reshape(dtype.itemsize, -1), np.empty(flat.size, np.uint8)
        for byte, plane in enumerate(planes):
            flat[byte :: dtype.itemsize] = plane
    if flags & _BY_COLUMN:
        columns = flat.view(dtype).reshape(*shape[1:], shape[0])
        return columns.transpose(-1, *range(columns.ndim - 1))
    return flat.view(dtype).reshape(shape)


def _zstd() -> Any:
    import pyarrow as pa  # late: loading needs it for nothing else

    return pa.Codec("zstd", _ZSTD_LEVEL)
