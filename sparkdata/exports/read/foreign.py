"""A folder that DL4J wrote, or a single file, seen as an export with one version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sparkdata.codec.dataset_file import HEAD_BYTES, count_examples, decode_file
from sparkdata.codec.primitives import Buffer
from sparkdata.codec.trailer import damaged
from sparkdata.codec.versioning import checksum
from sparkdata.errors import NotFoundError
from sparkdata.exports.log.commit import Commit, Shard
from sparkdata.exports.log.snapshot import Snapshot, apply_commits
from sparkdata.exports.read.reader import Reading, ShardReader
from sparkdata.exports.read.requests import Tuning
from sparkdata.model.arrays import NdArray
from sparkdata.model.bad_row import source_order
from sparkdata.model.kinds.base import AnyArray
from sparkdata.model.schema import Schema, by_slot, infer_schema, row_shapes, unify
from sparkdata.model.slots import Slot, container_of
from sparkdata.storage.concurrency import map_requests
from sparkdata.storage.location import Entry, Location

_SEAL_BYTES = 16


class ForeignReader(ShardReader):
    """With no index and no checksums, a file is read whole, and tells its shapes only then."""

    def _read_file(self) -> dict[Slot, NdArray]:
        """The cache's copy is followed by a checksum."""
        cache, size = self._cache, self.shard.size
        kept = memoryview(bytearray(size + _SEAL_BYTES if cache else 0))
        if (
            cache
            and cache.read(self._key, len(kept), 0, kept)
            and kept[size:] == _seal(kept[:size])
        ):
            self._count(size, from_cache=True)
            return self._decode(kept[:size])
        data = self._read_to_end(0)
        arrays = self._decode(data)
        if cache:
            cache.write(self._key, len(kept), 0, data + _seal(data))
        return arrays

    def _plan(self, runs: Sequence[range], into: Mapping[Slot, NdArray], tuning: Tuning) -> Reading:
        parts: list[dict[Slot, AnyArray]] = [{} for _ in runs]
        skipped = by_slot(self._stored_schema).keys() - by_slot(self._schema).keys()

        def read() -> None:
            for slot, array in self._read_file().items():
                if (slot.masked if slot.is_mask else slot) in skipped:
                    continue
                for part, run in zip(parts, runs, strict=True):
                    is_whole = len(run) == len(array)
                    part[slot] = array if is_whole else array[run.start : run.stop].copy()

        return Reading(None, [read], parts)

    def covering(self, schema: Schema, parts: Sequence[Mapping[Slot, Any]]) -> Schema:
        found = {slot: (array.shape[1:], array.dtype) for slot, array in parts[0].items()}
        if found == row_shapes(schema):
            return schema
        refusal = f"{self} holds other arrays than the rest of its folder. Move it away:"
        return unify(schema, infer_schema(parts[0], container_of(schema)), refusal)

    def _decode(self, data: Buffer) -> dict[Slot, NdArray]:
        arrays, _ = decode_file(data, str(self))
        self._check_count(len(array) for array in arrays.values())
        return arrays


def read_foreign(location: Location) -> Snapshot:
    """Reads the head of every file for its count, and the first file for the schema.

    So a later file may hold longer or shorter sequences, or masks, that the schema does not tell.
    """
    entry = location.stat()
    if entry is None:
        raise NotFoundError(f"There is no export at {location}: it does not exist.")
    root = location if entry.is_folder else location.parent
    listed = root.entries() if entry.is_folder else []
    files = list(filter(_is_data, listed)) if entry.is_folder else [entry]
    files.sort(key=lambda file: source_order(file.location.name))  # 2.bin comes before 10.bin
    shards = tuple(shard for shard in map_requests(_describe, files) if shard.num_examples)
    if not shards:
        inside = [each.location.name for each in listed if each.is_folder]
        shown = ", ".join(inside[:8]) + ", ..." * (len(inside) > 8)
        hint = f" Its folders are {shown}." if inside else ""
        raise NotFoundError(f"There is no export at {location}: it holds no DataSet files.{hint}")
    first = root / shards[0].name
    schema = infer_schema(*decode_file(first.read(), str(first)))
    fingerprint = checksum(repr([(s.name, s.num_examples, s.size) for s in shards]).encode())
    head = Commit(fingerprint, 0, "create", max(f.modified for f in files), schema, None, None)
    return replace(apply_commits(root, None, [replace(head, shards=shards)]), has_log=False)


def _seal(data: Buffer) -> bytes:
    return checksum(data).encode()


def _is_data(entry: Entry) -> bool:
    name = entry.location.name
    return not entry.is_folder and name.endswith(".bin") and not name.startswith((".", "_"))


def _describe(entry: Entry) -> Shard:
    head = entry.location.read(0, HEAD_BYTES) if entry.size else b""
    rows = count_examples(head, str(entry.location))
    if rows > entry.size:
        raise damaged(str(entry.location), f"{entry.size:,} bytes cannot hold {rows:,} examples")
    return Shard(entry.location.name, rows, entry.size, rows, None)
