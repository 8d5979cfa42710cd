"""Partitions, and the class counts that the log keeps for each.

A partition is one run of an export's shards, and one run of its files of rejected rows.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import sub
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from sparkdata.arguments import did_you_mean, refusal
from sparkdata.errors import UsageError
from sparkdata.messages import quoted
from sparkdata.model.arrays import NdArray

PartitionName: TypeAlias = str | None  # None for the rows that were given none

_SHOWN = 3  # at either end


class ClassCounts(NamedTuple):
    """Only the classes that occur cost memory, time and room in the log."""

    num_classes: int
    found: Mapping[int, int]  # the rows of each

    def dense(self) -> list[int]:
        counts = [0] * self.num_classes
        for index, rows in self.found.items():
            counts[index] = rows
        return counts


Counts: TypeAlias = ClassCounts | None  # None if labels are not classes


class Partition(NamedTuple):
    name: PartitionName
    since: int  # the version that created or last replaced it: later ones only add to its end
    num_shards: int = 0
    num_rejected_files: int = 0
    class_counts: Counts = None


class Share(NamedTuple):
    """One partition's part of a commit: it gets the next so many of the commit's files."""

    name: PartitionName
    num_shards: int = 0
    num_rejected_files: int = 0
    class_counts: Counts = None  # of the whole partition, from now on


class PartitionChange(NamedTuple):
    """What a commit does to the partitions of an export that has any."""

    changed: tuple[Share, ...] = ()
    deleted: tuple[PartitionName, ...] = ()
    removed: tuple[str, ...] = ()  # the files of what is replaced or deleted


P = TypeVar("P", Partition, Share)


def with_places(partitions: Iterable[P]) -> Iterator[tuple[P, slice, slice]]:
    """Each, with its place among the shards and among the files of rejected rows."""
    shards = rejected = slice(0, 0)
    for each in partitions:
        shards = slice(shards.stop, shards.stop + each.num_shards)
        rejected = slice(rejected.stop, rejected.stop + each.num_rejected_files)
        yield each, shards, rejected


def counts_of(dense: Sequence[int] | NdArray) -> ClassCounts:
    found = np.flatnonzero(dense := np.asarray(dense))
    return ClassCounts(len(dense), dict(zip(found.tolist(), dense[found].tolist(), strict=True)))


def no_rows(like: Counts) -> Counts:
    return like and ClassCounts(like.num_classes, {})


def total_counts(partitions: Iterable[Partition | Share], like: Counts) -> Counts:
    """With no rows at all, a zero for each class of `like`."""
    counts = [each.class_counts for each in partitions if each.num_shards]
    if not counts:
        return no_rows(like)
    known = [each for each in counts if each is not None]
    if len(known) < len(counts) or len({each.num_classes for each in known}) > 1:
        return None
    total: dict[int, int] = {}
    for each in known:
        for index, rows in each.found.items():
            total[index] = total.get(index, 0) + rows
    return ClassCounts(known[0].num_classes, total)


def counts_to_json(counts: Counts) -> Any:
    if counts is None:
        return None
    indices = sorted(counts.found)
    gaps, rows = map(sub, indices, [0, *indices]), map(counts.found.get, indices)
    return {"classes": counts.num_classes, "gaps": list(gaps), "counts": list(rows)}


def counts_from_json(body: Any) -> Counts:
    if isinstance(body, dict):
        found = zip(accumulate(body["gaps"]), body["counts"], strict=True)
        return ClassCounts(body["classes"], dict(found))
    return None if body is None else counts_of(body)  # format 1 lists every class


def partition_from_json(row: Sequence[Any]) -> Partition:
    return Partition(row[0], row[1], row[2], row[3], counts_from_json(row[4]))


def change_to_json(change: PartitionChange) -> dict[str, Any]:
    changed = [[*each[:3], counts_to_json(each.class_counts)] for each in change.changed]
    return change._asdict() | {"changed": changed}


def change_from_json(commit: Mapping[str, Any], adds_rows: bool) -> PartitionChange:
    body = commit["partitions"]
    if (rows := body.get("changed")) is None:  # format 1 names the one that gets all files
        sizes = len(commit["shards"]), len(commit["rejected"])
        rows = [[body["name"], *sizes, body["class_counts"]]] if adds_rows else []
    changed = tuple(Share(row[0], row[1], row[2], counts_from_json(row[3])) for row in rows)
    return PartitionChange(changed, tuple(body["deleted"]), tuple(body["removed"]))


def partition_name(value: Any) -> PartitionName:
    if value is not None and not (isinstance(value, str) and value):
        raise refusal("partition", 'a name such as "2026-01-04"', value)
    return value


def partition_names(argument: str, given: Any) -> tuple[PartitionName, ...]:
    """One name, or several."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    names = list(given) if is_several else [given]
    if given is None or not all(name is None or isinstance(name, str) for name in names):
        raise refusal(argument, 'a list of names such as ["2026-01-04"]', given)
    return tuple(dict.fromkeys(names))


def check_known(
    names: Iterable[PartitionName], known: Collection[PartitionName], where: object
) -> None:
    for name in names:
        if name not in known:
            listed = list(map(shown_name, known)) or ["none"]
            if len(listed) > 2 * _SHOWN + 1:
                listed[_SHOWN:-_SHOWN] = ["..."]
            raise UsageError(
                f"{where} has no partition {shown_name(name)}; it has {', '.join(listed)}."
                + did_you_mean(name or "", filter(None, known))
            )


def shown_name(name: PartitionName) -> str:
    return "None" if name is None else quoted(name)
