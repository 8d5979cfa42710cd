"""Which entries of an export's vocabularies its rows have."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_list, take, to_numpy
from sparkdata.encoding.cells.categories import FIRST_KNOWN_ID, Categories, vocabulary_of
from sparkdata.encoding.cells.vocabulary import TextIndex
from sparkdata.encoding.columns import Column
from sparkdata.encoding.encoding import Encoding
from sparkdata.exports.log.commit import Shard
from sparkdata.exports.log.snapshot import Selection, Snapshot
from sparkdata.exports.read.columns import ColumnMaker, outputs_by_name
from sparkdata.exports.read.shards import open_shard
from sparkdata.exports.views import select
from sparkdata.model.arrays import NdArray
from sparkdata.storage.concurrency import map_requests

_THREADS = 4  # each holds the ids of a shard


def used_entries(
    snapshot: Snapshot, shards: Iterable[Shard], encoding: Encoding
) -> dict[TextIndex, NdArray]:
    """For each vocabulary, in their stored order: whether these shards have each of its entries.

    They need not be committed yet. Only the arrays that have a vocabulary are read.
    """
    owners = (vocabulary_of(column.cell) for column in encoding.columns)
    used = {own: np.zeros(FIRST_KNOWN_ID + len(own), bool) for own in owners if own is not None}
    slots = {o.slot for o in encoding.outputs if any(vocabulary_of(c.cell) for c in o.columns)}
    narrow = select(snapshot, Selection(frozenset(slots)))
    maker = ColumnMaker(narrow.schema, encoding.changed(_as_ids))

    def mark(shard: Shard) -> None:
        for batch in maker.batches(open_shard(narrow, shard).read_arrays()):
            for name, output in outputs_by_name(narrow.schema, encoding).items():
                for index, column in enumerate(output.columns):
                    if own := vocabulary_of(column.cell):
                        used[own][_ids(batch[name], index, len(output.columns))] = True

    map_requests(mark, list(shards) if slots else [], _THREADS)
    return {own: flags[FIRST_KNOWN_ID:] for own, flags in used.items()}


def _as_ids(column: Column) -> Column:
    """Hashed ids are not turned back into values."""
    if not isinstance(cell := column.cell, Categories):
        return column
    return replace(column, cell=replace(cell, vocabulary=None, hash_buckets=cell.cardinality))


def _ids(array: pa.Array, index: int, count: int) -> NdArray:
    """Of one of the array's columns, which lie in a struct, or side by side in a list."""
    if pa.types.is_struct(array.type):
        array = array.field(index)
    elif count > 1:
        array = take(array.flatten(), np.arange(len(array)) * count + index)
    return to_numpy(array.flatten() if is_list(array.type) else array)
