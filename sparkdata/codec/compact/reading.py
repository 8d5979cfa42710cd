"""The chunks of a compact shard to arrays. No length in them is believed beyond the index."""

from typing import Any

import numpy as np

from sparkdata.codec.compact.index import HEAD, SIGNATURE, Index
from sparkdata.codec.compact.streams import decode_stream
from sparkdata.codec.primitives import Buffer, ByteCursor
from sparkdata.codec.trailer import damaged
from sparkdata.model.arrays import NdArray, bounds
from sparkdata.model.kinds.base import INT64, AnyArray, Stored, concatenated, largest
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.memory import USE_A_LOADER, room_for_dense
from sparkdata.model.slots import Slot


def decode_arrays(data: Buffer, index: Index, source: str) -> dict[Slot, AnyArray]:
    """Checks and decodes a whole file, into new arrays."""
    view, width = memoryview(data), len(index.arrays)
    index.check_chunks(view, range(len(index.chunk_sizes)), source)
    arrays: dict[Slot, AnyArray] = {}
    for number, entry in enumerate(index.arrays):
        left, blocks, table = entry.count, [], None
        if (kind := kind_of(entry)).is_table:
            size = kind.loaded_size(entry, index.rows)
            with room_for_dense(entry.slot, index.rows, size, USE_A_LOADER):
                table = np.empty((index.rows, *entry.shape), entry.dtype)
        for block in index.blocks:
            chunk, rows = block * width + number, index.rows_of(block)
            out = None if table is None else table[rows.start : rows.stop]
            part = decode_chunk(view[index.edges[chunk] :], index, chunk, source, out)
            if not isinstance(part, np.ndarray):
                blocks.append(part)
                left -= int(part.offsets[-1])
            if left < 0:
                break
        if left and table is None:
            raise damaged(source, f"the lengths of {entry.slot} do not add up")
        arrays[entry.slot] = concatenated(blocks) if table is None else table
    return arrays


def decode_chunk(
    data: Buffer,
    index: Index,
    chunk: int,
    source: str,
    out: NdArray | None = None,
    keeps_narrow: bool = False,
) -> AnyArray:
    """`data` begins with the chunk, and may be part of the result. A dense array goes to `out`."""
    block, number = divmod(chunk, len(index.arrays))
    entry, rows = index.arrays[number], len(index.rows_of(block))
    cursor = ByteCursor(
        memoryview(data)[: index.chunk_sizes[chunk]], source, int(index.edges[chunk])
    )
    if not chunk and cursor.take(HEAD.size, "the head") != HEAD.pack(SIGNATURE, index.rows):
        raise damaged(source, "its head and its trailer disagree")
    array = kind_of(entry).read(entry, _Streams(cursor, entry, rows, keeps_narrow), out)
    if cursor.remaining:
        raise cursor.error(f"a block of {entry.slot} is longer than its rows. The file is damaged.")
    return array


class _Streams:
    def __init__(self, cursor: ByteCursor, entry: Stored, rows: int, keeps_narrow: bool) -> None:
        self._cursor, self._entry, self.rows = cursor, entry, rows
        self._keeps_narrow = keeps_narrow

    def numbers(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], out: NdArray | None = None
    ) -> NdArray:
        return decode_stream(self._cursor, shape, dtype, out, self._keeps_narrow)

    def offsets(self, longest: int) -> tuple[NdArray, int]:
        lengths = decode_stream(self._cursor, (self.rows,), INT64)
        offsets, most = bounds(lengths), self._entry.count
        if largest(lengths) > min(longest, most) or not 0 <= (count := int(offsets[-1])) <= most:
            raise self.impossible("lengths")
        return offsets, count

    def impossible(self, what: str) -> Exception:
        return self._cursor.error(f"{self._entry.slot} has impossible {what}. The file is damaged.")
