"""Deletes rows or partitions, in one commit. The files that had them are retired until gc."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from operator import ne
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkdata.errors import NotFoundError, UsageError
from sparkdata.exports.class_labels import class_label
from sparkdata.exports.filters import Predicate
from sparkdata.exports.log.commit import Commit, RejectedFile, Rewrite, Shard
from sparkdata.exports.log.deleted_rows import DeletedRows, packed_flags
from sparkdata.exports.log.folder import export_of
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.missing_files import replaced_error
from sparkdata.exports.log.partitions import (
    PartitionChange,
    PartitionName,
    Share,
    check_known,
    counts_of,
    with_places,
)
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.shards import open_shard
from sparkdata.exports.upkeep.forgetting import Forgetting
from sparkdata.exports.upkeep.rejected import RejectedFilter
from sparkdata.exports.upkeep.verify import read_rejected
from sparkdata.exports.write.job import Job
from sparkdata.exports.write.writer import Ticket, Written, write_attempt
from sparkdata.messages import phrase, printable, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.model.bad_row import BadRow
from sparkdata.model.encoded import Encoded
from sparkdata.model.kinds.base import AnyArray, rows_at
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.slots import Slot, container_of


class Deleted(NamedTuple):
    snapshot: Snapshot  # the newest
    num_examples: int
    num_shards: int  # that had them
    num_rejected: int  # that matched, or could not be tested and lost their values


def delete_partitions(opened: Snapshot, names: Collection[PartitionName]) -> Snapshot:
    """From the newest version. One that another job has deleted since `opened` counts as done."""
    forgetting = Forgetting(None)

    def propose(current: Snapshot | None) -> Commit | None:
        current = _same_export(opened, current)
        deleted = tuple(each.name for each in current.partitions if each.name in names)
        change = PartitionChange(deleted=deleted, removed=current.files_of(deleted))
        commit = replace(current.head.successor(job.id, "delete"), partitions=change)
        return forgetting.added_to(job, current, commit) if deleted else None

    partitions = (*opened.partitions, *_newest(opened).partitions)
    check_known(names, dict.fromkeys(each.name for each in partitions), opened.root)
    with Job(opened.root) as job:
        return _same_export(opened, job.commit([], propose)[1])


def delete_rows(opened: Snapshot, where: Any, dry_run: bool = False) -> Deleted:
    """No row of the version that it returns matches, whatever was committed meanwhile."""
    deletion = _Deletion(opened, where)
    deletion.search(_newest(opened))
    if dry_run:
        return deletion.report(deletion.current)
    with Job(opened.root) as job:
        while True:
            files = deletion.rewrite(job)
            before, after = job.commit(files, lambda current: deletion.propose(job, current))
            if deletion.is_ready_for(_same_export(opened, before)):
                return deletion.report(_same_export(opened, after))


def hashed_error(name: str) -> UsageError:
    return UsageError(
        f"Cannot delete by {quoted(name)}: it is stored hashed, so many values share each id. ",
        phrase("Export the column as one of {extras} too, and delete by that."),
    )


def _refuse_hashes(predicate: Predicate) -> None:
    """It would compare a user's id with a bucket's number, and delete other users."""
    for name, output in predicate.named.items():
        for column in output.columns if output else ():
            if "hashed" not in column.cell.lasting_steps:
                continue
            if not pa.types.is_struct(predicate.columns.field(name).type):
                raise hashed_error(name)
            if predicate.reads_field(name, column.name):
                raise hashed_error(column.name)


def _newest(opened: Snapshot) -> Snapshot:
    if not opened.has_log:
        raise UsageError(f"DL4J wrote {opened.root}, and sparkdata never changes such a folder.")
    return _same_export(opened, Log(opened.root).latest())


def _same_export(opened: Snapshot, current: Snapshot | None) -> Snapshot:
    if current is None or export_of(current.head.id) != export_of(opened.head.id):
        raise replaced_error(opened.root)
    return current


class _Deletion:
    """Files never change, so after a lost race only those that are new need any work."""

    def __init__(self, opened: Snapshot, where: Any) -> None:
        self.current, self._where = opened, where
        self._searched: set[str] = set()
        self._forgetting = Forgetting(where)
        # These are by the name of the old file, and only of files that must change.
        self._flags: dict[str, NdArray] = {}  # a bit for each row of a shard
        self._rejected: dict[str, int] = {}  # how many rows change
        self._written: dict[str, Written] = {}
        self._class_counts: dict[str, Mapping[int, int]] = {}  # of the rows that go

    def is_ready_for(self, snapshot: Snapshot) -> bool:
        return snapshot.head.id == self.current.head.id and not self._waiting()

    def search(self, snapshot: Snapshot) -> None:
        """Moves on to a later version if gc or an overwrite takes this one's files away."""
        self.current = _same_export(self.current, snapshot)
        if packed := [name for name, array in snapshot.schema.items() if kind_of(array).is_packed]:
            raise UsageError(
                f'Cannot delete from {printable(snapshot.root)}: its rows are packed ("{packed[0]}"'
                "), so each holds parts of several documents. Export again without those documents"
                ", or replace the partitions that have them."
            )
        try:
            self._encoding = self._forgetting.encoding_of(snapshot)
            predicate = Predicate(self._where, snapshot, self._encoding)
            _refuse_hashes(predicate)
            self._rejected_filter = RejectedFilter(predicate)
            shards = [shard for shard in snapshot.shards if shard.name not in self._searched]
            for shard, flags in zip(shards, predicate.matching(shards), strict=True):
                if flags.any():
                    self._flags[shard.name] = np.packbits(flags)
            for file in (f for f in snapshot.rejected if f.name not in self._searched):
                if changed := self._without_rejected(file)[1]:
                    self._rejected[file.name] = changed
            self._searched = snapshot.file_names()
        except NotFoundError as error:
            self._move_on(error)

    def rewrite(self, job: Job) -> list[Shard | RejectedFile]:
        """One file at a time, so that memory holds one shard. Returns all that are to be listed."""
        while waiting := self._waiting():
            try:
                for file in waiting:
                    self._written[file.name] = self._rewritten(job, file)
            except NotFoundError as error:
                self._move_on(error)
        own = [self._written[name] for name in self.current.file_names() & self._written.keys()]
        return [file for written in own for file in _files(written)]

    def propose(self, job: Job, current: Snapshot | None) -> Commit | None:
        """None if there is nothing to delete, or if more files must be rewritten first."""
        current = _same_export(self.current, current)
        if current.head.id != self.current.head.id:
            self.search(current)
        if not self.is_ready_for(current):
            return None
        rewrites, deleted, shares = list[Rewrite](), [], []
        for partition, shards, _ in with_places(current.partitions):
            start, gone, before = 0, Counter[int](), len(rewrites)
            for shard in current.shards[shards]:
                if written := self._written.get(shard.name):
                    rewrites.append(Rewrite((shard.name,), tuple(written.shards)))
                    flags = packed_flags(self._flags[shard.name])
                    deleted.append(DeletedRows(partition.name, start, flags))
                    gone.update(self._class_counts[shard.name])
                start += shard.num_examples
            if len(rewrites) > before:
                counts = partition.class_counts
                counts = counts and counts._replace(found=Counter(counts.found) - gone)
                shares.append(Share(partition.name, 0, 0, counts))
        names = (file.name for file in current.rejected if file.name in self._written)
        rejected = {name: tuple(self._written[name].rejected) for name in names}
        commit = current.head.successor(job.id, "delete", *rewrites)
        commit = replace(commit, deleted_rows=tuple(deleted), rejected_rewrites=rejected)
        if commit.partitions:
            commit = replace(commit, partitions=PartitionChange(tuple(shares)))
        elif shares:
            commit = replace(commit, class_counts=shares[0].class_counts)
        try:
            commit = self._forgetting.added_to(job, current, commit)
        except NotFoundError as error:
            self._move_on(error)
            return None
        return commit if rewrites or rejected or commit.encoding != current.head.encoding else None

    def report(self, newest: Snapshot) -> Deleted:
        names = self.current.file_names()
        rows = [int(np.unpackbits(bits).sum()) for n, bits in self._flags.items() if n in names]
        rejected = sum(count for name, count in self._rejected.items() if name in names)
        return Deleted(newest, sum(rows), len(rows), rejected)

    def _waiting(self) -> list[Shard | RejectedFile]:
        names = (self._flags.keys() | self._rejected.keys()) - self._written.keys()
        return [file for file in _files(self.current) if file.name in names]

    def _move_on(self, error: NotFoundError) -> None:
        if (newest := _newest(self.current)).head.id == self.current.head.id:
            raise error
        self.search(newest)

    def _without_rejected(self, file: RejectedFile) -> tuple[list[BadRow], int]:
        """The rows that stay, and how many are gone or changed."""
        rows = [BadRow(**row) for row in read_rejected(self.current, file)]
        after = self._rejected_filter.apply(rows)
        return list(filter(None, after)), sum(map(ne, rows, after))

    def _rewritten(self, job: Job, file: Shard | RejectedFile) -> Written:
        snapshot = self.current
        container, layout = container_of(snapshot.schema), snapshot.head.layout
        ticket = Ticket(snapshot.root, job.id, snapshot.schema, skip_bad_rows=True, layout=layout)
        if isinstance(file, RejectedFile):
            return write_attempt(ticket, [Encoded({}, container, self._without_rejected(file)[0])])
        arrays = open_shard(snapshot, file).read_arrays()
        flags = np.unpackbits(self._flags[file.name], count=file.num_examples)
        gone, kept = (
            {slot: rows_at(array, rows) for slot, array in arrays.items()}
            for rows in (np.flatnonzero(flags), np.flatnonzero(flags == 0))
        )
        self._class_counts[file.name] = self._count_classes(gone)
        ticket = replace(ticket, batch_size=int((flags == 0).sum()))
        return write_attempt(ticket, [Encoded(kept, container)])

    def _count_classes(self, arrays: Mapping[Slot, AnyArray]) -> Mapping[int, int]:
        counts = next(filter(None, (each.class_counts for each in self.current.partitions)), None)
        label = class_label(self.current.schema, self._encoding)
        if counts is None or label is None:
            return {}
        return counts_of(label.count_in(arrays, counts.num_classes).tolist()).found


def _files(owner: Snapshot | Written) -> list[Shard | RejectedFile]:
    return [*owner.shards, *owner.rejected]
