"""Views: snapshots that list only some arrays and rows of a version, and are read like any."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import TYPE_CHECKING, Any

from sparkdata.arguments import did_you_mean, refusal, shown, whole_number
from sparkdata.errors import UsageError
from sparkdata.exports.log.commit import RejectedFile, Shard, shard_part, whole_shard
from sparkdata.exports.log.deleted_rows import DeletedRows, closed_up
from sparkdata.exports.log.log import Log
from sparkdata.exports.log.matches import Filter, MatchedRanges, Matches
from sparkdata.exports.log.missing_files import missing_encoding_explained
from sparkdata.exports.log.partitions import (
    PartitionName,
    check_known,
    partition_names,
    total_counts,
    with_places,
)
from sparkdata.exports.log.snapshot import Selection, Sliding, Snapshot, View
from sparkdata.exports.sliding import windowed
from sparkdata.messages import Option, named, phrase, printable, quoted
from sparkdata.model.ranges import Ranges, shifted, union, within
from sparkdata.model.schema import Schema, by_slot, token_labels
from sparkdata.model.slots import Slot, container_of
from sparkdata.storage.concurrency import map_requests

if TYPE_CHECKING:
    from sparkdata.encoding.encoding import Encoding


def checked_selection(
    snapshot: Snapshot, arrays: Any, partitions: Any, start: Any, stop: Any
) -> Selection:
    names = None if partitions is None else partition_names("partitions", partitions)
    check_known(names or (), snapshot.partition_rows, snapshot.root)
    start = whole_number("start", start, 0)
    stop = None if stop is None else whole_number("stop", stop, start)
    return Selection(None if arrays is None else _slots(snapshot, arrays), names, start, stop)


def select(snapshot: Snapshot, selection: Selection) -> Snapshot:
    """Ignores arrays and partitions that the snapshot lacks, as another version may."""
    whole, rows = whole_of(snapshot), rows_of(snapshot)
    slots, names = list(by_slot(snapshot.schema)), list(snapshot.partition_rows)
    if selection.slots is not None:
        slots = [slot for slot in slots if slot in selection.slots]
    if selection.partitions is not None:
        names = [name for name in names if name in selection.partitions]
        rows = union(part for name in names for part in within(rows, whole.partition_rows[name]))
    if selection.start or selection.stop is not None:
        stop = whole.num_examples if selection.stop is None else selection.stop
        rows = examples_in(snapshot, rows).cut(selection.start, stop)
        names = [name for name in names if within(rows, whole.partition_rows[name])]
    earlier = snapshot.view.selections if snapshot.view else ()
    return _listing(View(whole, (*earlier, selection), rows), slots, set(names))


def select_where(snapshot: Snapshot, where: Any, encoding: "Encoding | None") -> Snapshot:
    if snapshot.sliding:
        raise UsageError(
            named("where"),
            " picks stored rows. Filter first: export.select(where=...).windows(...).",
        )
    view = _filtered(snapshot, where, {}, encoding)
    if not view.num_examples:
        raise UsageError(
            named("where"),
            f" matches no row of {printable(snapshot.root)}: {shown(str(where))} was tried on "
            f"{snapshot.num_examples:,}. Compare with the values that `sparkdata head` shows.",
        )
    return view


def select_windows(snapshot: Snapshot, array: Any, past: Any, future: Any, stride: Any) -> Snapshot:
    if not isinstance(array, str):
        raise refusal("array", "the name of a sequence", array)
    sizes = whole_number("past", past), whole_number("future", future, 0)
    source, slot = select(snapshot, Selection(None)), _slot(snapshot, "array", array)
    windows = windowed(source, Sliding(source, slot, *sizes, whole_number("stride", stride)))
    if snapshot.num_examples and not windows.num_examples:
        raise UsageError(
            f"A window takes {sum(sizes):,} steps, but no {quoted(array)} of "
            f"{printable(snapshot.root)} has so many. Lower past or future, or export each whole "
            "series as one row."
        )
    return select(windows, Selection(None))


def select_alike(whole: Snapshot, like: Snapshot) -> Snapshot:
    """Repeats on another version the calls of select() and windows() that made the view `like`."""
    if like.sliding:
        whole = windowed(select_alike(whole, like.sliding.source), like.sliding)
    for selection in like.view.selections if like.view else ():
        if lost := set(selection.slots or ()) - by_slot(whole.schema).keys():
            raise UsageError(f"Version {whole.version} of {whole.root} has no {min(lost)}.")
        own = selection.filter
        whole = _filtered(whole, own.where, own.matches) if own else select(whole, selection)
    return whole


def with_rows(snapshot: Snapshot, rows: list[range]) -> Snapshot:
    """`rows` are counted in the whole version."""
    view = View(whole_of(snapshot), snapshot.view.selections if snapshot.view else (), rows)
    return _listing(view, by_slot(snapshot.schema), snapshot.partition_rows)


def carried_over(rows: list[range], old: Snapshot, new: Snapshot) -> list[range]:
    """Where these rows lie in a later version, unless they were replaced or deleted."""
    versions = [version for version, _ in new.retirements if version > old.version and rows]
    deleted: dict[PartitionName, list[list[DeletedRows]]] = {}
    for commit in map_requests(Log(new.root).read_commit, versions):
        for name, own in groupby(commit.deleted_rows, lambda each: each.partition):
            deleted.setdefault(name, []).append(list(own))
    cuts = new.sliding.source.view.selections if new.sliding and new.sliding.source.view else ()
    is_cut = new.version > old.version and any(c.start or c.stop is not None for c in cuts)
    if new.sliding and rows and (deleted or is_cut):
        raise UsageError(
            Option("follow", "new"),
            f" cannot tell which windows of {printable(new.root)} are new, as "
            f"{'rows were deleted' if deleted else 'start= or stop= cuts its rows'}. ",
            phrase("Make a new loader, or pass {}.", Option("follow", "all")),
        )
    kept, found = {(each.name, each.since) for each in new.partitions}, []
    for name in (each.name for each in old.partitions if (each.name, each.since) in kept):
        was, now = old.partition_rows[name], new.partition_rows[name]
        own_rows = shifted(within(rows, was), -was.start)
        found += shifted(reduce(closed_up, deleted.get(name, ()), own_rows), now.start)
    return union(found)


def whole_of(snapshot: Snapshot) -> Snapshot:
    return snapshot.view.whole if snapshot.view else snapshot


def rows_of(snapshot: Snapshot) -> list[range]:
    """Where its rows lie in the whole version."""
    return snapshot.view.rows if snapshot.view else union([range(snapshot.num_examples)])


def examples_in(snapshot: Snapshot, rows: list[range]) -> Ranges | MatchedRanges:
    """To count and cut rows of the whole version by the examples that the view gives them."""
    if not (snapshot.view and (own := snapshot.view.filter)):
        return Ranges(rows)
    files = snapshot.view.whole.shards
    return MatchedRanges(rows, [_matches_of(file, own) for file in files])


def stored_encoding(snapshot: Snapshot) -> "Encoding | None":
    """Also of the arrays that a view leaves out."""
    if (digest := snapshot.head.encoding) is None:
        return None
    with missing_encoding_explained(snapshot):
        return Log(snapshot.root).encodings.load(digest).encoding


def _filtered(
    snapshot: Snapshot, where: Any, known: Mapping[str, Matches], encoding: "Encoding | None" = None
) -> Snapshot:
    """A file never changes, so what is `known` of it from another version is not read again."""
    files = {shard.name: whole_shard(shard)[0] for shard in snapshot.shards}
    found = {name: known[name] for name in files if name in known}
    if (new := tuple(file for name, file in files.items() if name not in known)) or not known:
        from sparkdata.exports.filters import Predicate  # late: loading needs no pyarrow

        earlier = snapshot.view and snapshot.view.filter
        predicate = Predicate(where, snapshot, encoding or stored_encoding(snapshot))
        for file, mask in zip(new, predicate.matching(new), strict=True):
            own = mask & earlier.matches[file.name].mask(range(len(mask))) if earlier else mask
            found[file.name] = Matches.of(own, file.rows_per_block)
    return select(snapshot, Selection(None, filter=Filter(where, found)))


def _matches_of(file: Shard, own: Filter) -> Matches:
    """A file that the view did not list was not tried."""
    return own.matches.get(file.name) or Matches(0, file.num_examples, 0, b"")


def _listing(view: View, slots: Collection[Slot], names: Collection[PartitionName]) -> Snapshot:
    """The snapshot that lists only these arrays and partitions, and the view's rows."""
    whole = view.whole
    shards, rejected, partitions = list[Shard](), list[RejectedFile](), []
    for each, own_shards, own_rejected in with_places(whole.partitions):
        if each.name in names:
            place = whole.partition_rows[each.name]
            rows = shifted(within(view.rows, place), -place.start)
            parts = _parts(whole.shards[own_shards], rows, view.filter)
            is_all = sum(part.num_examples for part in parts) == len(place)
            counts = each.class_counts if is_all else None
            partitions.append(each._replace(num_shards=len(parts), class_counts=counts))
            shards += parts
            rejected += whole.rejected[own_rejected]
    arrays = (array for slot, array in by_slot(whole.schema).items() if slot in slots)
    head = replace(
        whole.head,
        schema=Schema(arrays, container_of(whole.schema)),
        class_counts=total_counts(partitions, whole.head.class_counts),
    )
    return replace(
        whole,
        head=head,
        shards=tuple(shards),
        rejected=tuple(rejected),
        partitions=tuple(partitions),
        view=view,
    )


def _parts(shards: Sequence[Shard], rows: list[range], kept: Filter | None) -> list[Shard]:
    parts, own = [], range(0)
    for shard in shards:
        own = range(own.stop, own.stop + shard.num_examples)
        matches = _matches_of(shard, kept) if kept else None
        parts += [shard_part(shard, run, matches) for run in shifted(within(rows, own), -own.start)]
    return [part for part in parts if part.num_examples]


def _slots(snapshot: Snapshot, arrays: Any) -> frozenset[Slot]:
    is_several = isinstance(arrays, Iterable) and not isinstance(arrays, str)
    names, schema = list(arrays) if is_several else [arrays], snapshot.schema
    if not names or not all(isinstance(name, str) for name in names):
        raise refusal("arrays", "a list of one or more names of arrays", arrays)
    # Without its labels, one of a preference pair would teach a causal model its prompts too.
    names += {own for name, own in token_labels(schema).items() if name in names} - {"labels"}
    return frozenset(_slot(snapshot, "arrays", name) for name in names)


def _slot(snapshot: Snapshot, argument: str, name: str) -> Slot:
    if name not in list(schema := snapshot.schema):
        raise UsageError(
            named(argument),
            f" names {quoted(name)}, but {printable(snapshot.root)} has "
            f"{', '.join(map(quoted, schema))}.{did_you_mean(name, schema)}",
        )
    return Slot(schema[name].role, schema[name].name)
