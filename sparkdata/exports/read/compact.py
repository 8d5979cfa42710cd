"""A shard in the compact layout: a run of rows is one byte range."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain

from sparkdata.codec.compact.index import Index, decode_index
from sparkdata.codec.compact.reading import decode_arrays
from sparkdata.codec.primitives import Buffer
from sparkdata.codec.trailer import DIGITS, damaged
from sparkdata.codec.versioning import split_checksums
from sparkdata.exports.log.commit import loaded_size
from sparkdata.exports.read.compact_run import CompactRun, Wanted, has_whole_blocks
from sparkdata.exports.read.reader import Fetch, Reading, ShardReader
from sparkdata.exports.read.requests import Tuning, bundle_reads, split_runs
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.base import AnyArray
from sparkdata.model.schema import row_shapes
from sparkdata.model.slots import Slot


class CompactReader(ShardReader):
    _index: Index | None = None

    def _read_file(self) -> Mapping[Slot, AnyArray]:
        data = self._read_to_end(0)
        return decode_arrays(data, self._decode_index(data), str(self))

    def _plan(self, runs: Sequence[range], into: Mapping[Slot, NdArray], tuning: Tuning) -> Reading:
        """An array may be given a table of narrower integers. Then each part has its rows too."""
        rows, size, block = self.shard.num_examples, self.shard.size, self.shard.rows_per_block
        # Local reads cost little beside the decoding, so there the loaded size counts.
        cost = max(size, loaded_size(self.shard)) if tuning.bundle_bytes else size
        runs = list(split_runs(runs, rows, block, tuning.request_bytes * rows // cost))
        *positions, count = accumulate(map(len, runs), initial=0)
        placed = list(zip(runs, positions, strict=True))
        bundles: list[list[Wanted]] = []
        for bundle in bundle_reads(placed, positions, cost // rows, tuning):
            own: list[Wanted] = []
            was_whole = False
            for run, at in bundle:
                is_whole = has_whole_blocks(run, rows, block)
                if is_whole and was_whole:  # decoded together, which spares much Python
                    own[-1].runs.append(run)
                else:
                    own.append(Wanted([run], into, at, {}, tuning.keeps_narrow))
                was_whole = is_whole
            bundles.append(own)
        wanted = list(chain(*bundles))
        parts = [each.part for each in wanted]
        is_small = (count == rows and cost <= tuning.small_bytes) or block >= rows
        if is_small and not self.skips_arrays:
            return Reading(None, [partial(self._read_whole, wanted)], parts)
        requests: list[Callable[[], object]] = [partial(self._read_runs, each) for each in bundles]
        return Reading(None if self._index else self._read_trailer, requests, parts)

    def plain_offset(self, slot: Slot, block: int) -> int | None:
        index = self._read_trailer()
        return index.plain_offset([entry.slot for entry in index.arrays].index(slot), block)

    def _read_trailer(self) -> Index:
        if self._index is None:
            # A size and a checksum for each chunk. Too low a guess costs a request.
            blocks = -(-self.shard.num_examples // self.shard.rows_per_block)
            likely_size = len(row_shapes(self._stored_schema)) * (300 + 24 * blocks) + 300
            self._index = self._read_index(likely_size, self._decode_index)
        return self._index

    def _decode_index(self, tail: Buffer) -> Index:
        """It must agree with the log, which so bounds what decoding may allocate."""
        index = decode_index(tail, self.shard.size, str(self))
        self._check_count([index.rows])
        logged = self.shard.rows_per_block, loaded_size(self.shard)
        if (index.rows_per_block, index.loaded_size) != logged:
            raise damaged(str(self), "its blocks are not of the size that the log says")
        stored = {entry.slot: entry for entry in index.arrays}
        for slot, (shape, dtype) in self._row_shapes.items():
            if not (entry := stored.get(slot)):
                is_alike = slot.is_mask
            elif dtype.hasobject or entry.encoding == "bytes":
                is_alike = dtype.hasobject and entry.encoding == "bytes"
            else:
                is_alike = (entry.dtype, len(entry.shape)) == (dtype, len(shape)) and all(
                    size in (None, own) for size, own in zip(shape, entry.shape, strict=True)
                )
            if not is_alike:
                raise damaged(str(self), f"its {slot} are not shaped as the log says")
        return index

    def _read_whole(self, wanted: list[Wanted]) -> None:
        def checked(data: Buffer) -> tuple[Index, memoryview]:
            index = self._decode_index(data)
            index.check_chunks(data, range(len(index.chunk_sizes)), str(self))
            return index, memoryview(data)

        index, data = self._cached_tail(0, checked)
        for each in wanted:
            run = CompactRun(index, self._row_shapes, each)
            run.copy_from(data)
            run.decode(self._source)

    def _read_runs(self, wanted: list[Wanted]) -> None:
        index = self._index or self._read_trailer()
        runs = [CompactRun(index, self._row_shapes, each) for each in wanted]
        fetches: list[Fetch] = [
            (int(index.edges[span.start]), buffers, partial(self._check, index, span, buffers))
            for run in runs
            for span, buffers in run.spans
        ]
        self._fetch(fetches)
        for run in runs:
            run.decode(self._source)

    def _check(self, index: Index, span: range, buffers: list[memoryview]) -> None:
        expected = index.chunk_checksums[span.start * DIGITS : span.stop * DIGITS]
        if split_checksums(buffers[::2], buffers[1::2]) != expected:
            index.check_chunks(b"".join(buffers), span, self._source)  # which names the chunk
