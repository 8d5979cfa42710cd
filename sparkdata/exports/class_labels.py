"""Counts the rows of each class, where the counts in the log will not do."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparkdata.exports.log.snapshot import Selection, Snapshot
from sparkdata.exports.read.reader import PADDED_BYTES
from sparkdata.exports.read.shards import datasets_of
from sparkdata.exports.views import select
from sparkdata.model.arrays import NdArray
from sparkdata.model.containers import flatten
from sparkdata.model.padding import in_pieces, padded
from sparkdata.model.schema import Schema, by_slot
from sparkdata.model.slots import Slot

if TYPE_CHECKING:
    from sparkdata.encoding.encoding import Encoding


class ClassLabel(NamedTuple):
    slot: Slot
    is_one_hot: bool

    def count_all(self, snapshot: Snapshot, classes: int) -> list[int]:
        """Reads only this label."""
        counts = np.zeros(classes, np.int64)
        for dataset in datasets_of(select(snapshot, Selection(frozenset([self.slot])))):
            counts += self.count_in(flatten(dataset), classes)
        return list(counts.tolist())

    def count_in(self, arrays: Mapping[Slot, Any], classes: int) -> NdArray:
        """In a sequence, each step counts."""
        (slot, is_one_hot), counts = self, np.zeros(classes, np.int64)
        own = {each: arrays[each] for each in (slot, slot.mask) if each in arrays}
        for piece in map(padded, in_pieces(own, PADDED_BYTES)):
            labels = np.moveaxis(piece[slot], 1, -1) if is_one_hot else piece[slot]
            if labels.ndim > 1 + is_one_hot:
                mask = piece.get(slot.mask)  # sliding windows have none
                labels = np.concatenate(labels) if mask is None else labels[mask != 0]
            counts += (labels != 0).sum(0) if is_one_hot else np.bincount(labels, minlength=classes)
        return counts


def class_label(schema: Schema, encoding: "Encoding | None") -> ClassLabel | None:
    """The one that the log counts: the first label of classes, or a DataSet's one-hot label."""
    if encoding is None:
        return next((ClassLabel(s, True) for s in by_slot(schema) if s.role == "labels"), None)
    output = encoding.class_label
    return ClassLabel(output.slot, output.columns[0].is_one_hot) if output else None
