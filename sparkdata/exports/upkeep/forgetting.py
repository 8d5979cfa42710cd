"""Takes the values that no row has any longer out of the vocabularies. Their ids stay taken."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import is_null, plain, to_numpy
from sparkdata.encoding.cells.categories import Categories, vocabulary_of
from sparkdata.encoding.cells.vocabulary import TextIndex
from sparkdata.encoding.encoding import Encoding
from sparkdata.exports.filters import evaluate
from sparkdata.exports.log.commit import Commit, Shard
from sparkdata.exports.log.encodings import StoredEncoding
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.columns import outputs_by_name
from sparkdata.exports.used_ids import used_entries
from sparkdata.exports.write.job import Job
from sparkdata.model.arrays import NdArray


class Forgetting:
    """For one delete. After a lost race with an append, it reads only the new shards.

    `where` is None for partitions. Old days go as a matter of routine, so they leave alone a
    vocabulary that could not give a value a new id if it came back.
    """

    def __init__(self, where: Any) -> None:
        self._where = where
        self._stored: StoredEncoding | None = None
        self._read: set[Shard] = set()
        self._used: list[NdArray] = []  # by those, of each vocabulary

    def encoding_of(self, current: Snapshot) -> Encoding | None:
        digest, encodings = current.head.encoding, Log(current.root).encodings
        self._stored = encodings.load(digest, self._stored) if digest else None
        return self._stored.encoding if self._stored else None

    def added_to(self, job: Job, current: Snapshot, commit: Commit) -> Commit:
        """Stores a new encoding if need be. A given vocabulary says nothing of rows, and stays."""
        stored = self.encoding_of(current)
        cells = (column.cell for column in (stored.columns if stored else ()))
        fitted = {c.vocabulary: c for c in cells if isinstance(c, Categories) and not c.is_given}
        if self._where is None:
            fitted = {own: c for own, c in fitted.items() if c.takes_new_values and not c.one_hot}
        if not (stored and any(fitted)):
            return commit
        names = set(commit.retired_names())
        removed = {shard for shard in current.shards if shard.name in names}
        survivors = set(current.shards).union(*(each.added for each in commit.rewrites)) - removed
        used = self._used_by(current, survivors, stored)
        gone = {own: ~used[own] & ~is_null(own.texts) for own in filter(None, fitted)}
        # Another export's vocabulary rightly has values that never were in this one.
        if borrowed := [own for own in gone if fitted[own].is_fixed]:
            had = used_entries(current, removed, stored)
            for own in borrowed:
                gone[own] &= had[own] | _named_by(self._where, own, stored)
        if not any(map(np.any, gone.values())):
            return commit
        digest = job.log.encodings.store(job.id, stored.forgetting(gone).to_json())
        return replace(commit, encoding=digest)

    def _used_by(
        self, current: Snapshot, shards: set[Shard], stored: Encoding
    ) -> dict[TextIndex, NdArray]:
        known = self._read if self._read <= shards else set()
        used = used_entries(current, shards - known, stored)
        for now, before in zip(used.values(), self._used if known else (), strict=False):
            now[: len(before)] |= before
        self._read, self._used = shards, list(used.values())
        return used


def _named_by(where: Any, vocabulary: TextIndex, encoding: Encoding) -> NdArray:
    """The entries that match by themselves, as a user does who has rows only in the other split."""
    found = np.zeros(len(vocabulary), bool)
    texts = vocabulary.texts.cast(pa.string())
    for name, output in outputs_by_name(encoding.schema, encoding).items():
        first, *others = output.columns
        is_single = not (others or first.steps or first.is_multi_hot)
        if is_single and vocabulary_of(first.cell) is vocabulary:
            with suppress(pa.ArrowException):  # it names other columns
                found |= to_numpy(plain(evaluate(where, pa.table([texts], [name]))))
    return found
