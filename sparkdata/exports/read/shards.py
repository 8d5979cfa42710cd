"""Opens a shard with the reader for its layout."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from sparkdata.exports.log.commit import Shard, loaded_size, whole_shard
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.compact import CompactReader
from sparkdata.exports.read.dl4j import Dl4jReader
from sparkdata.exports.read.filtered import FilteredReader
from sparkdata.exports.read.foreign import ForeignReader
from sparkdata.exports.read.reader import ByteCache, ShardReader
from sparkdata.exports.read.sliding import SlidingReader
from sparkdata.model.containers import AnyDataSet


def open_shard(
    snapshot: Snapshot,
    shard: Shard,
    cache: ByteCache | None = None,
    count_bytes: Callable[[int, bool], None] | None = None,
) -> ShardReader:
    """Makes no request. The reader gives only the rows and arrays that a view lists."""
    if snapshot.sliding:
        opener = partial(open_shard, cache=cache, count_bytes=count_bytes)
        return SlidingReader(snapshot, shard, opener)
    if shard._matches:
        file = open_shard(snapshot, whole_shard(shard)[0], cache, count_bytes)
        return FilteredReader(snapshot, shard, file)
    own = CompactReader if snapshot.head.layout.is_compact else Dl4jReader
    return (own if snapshot.has_log else ForeignReader)(snapshot, shard, cache, count_bytes)


def shards_at_once(shards: Iterable[Shard], budget: int) -> int:
    """How many threads may each hold a whole one, within so many bytes."""
    files = (whole_shard(shard)[0] for shard in shards)
    largest = max((max(file.size, loaded_size(file)) for file in files), default=1)
    return min(16, max(1, budget // largest))


def datasets_of(snapshot: Snapshot) -> Iterator[AnyDataSet]:
    for shard in snapshot.shards:
        yield from open_shard(snapshot, shard).read_datasets()
