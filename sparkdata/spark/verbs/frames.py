"""An export as a DataFrame."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructField, StructType

from sparkdata.encoding.columns import Column
from sparkdata.exports.export import Export, encoding_if_any, snapshot_of
from sparkdata.exports.log.commit import loaded_size
from sparkdata.exports.read.columns import ColumnMaker, outputs_by_name
from sparkdata.exports.read.reader import ShardReader
from sparkdata.exports.read.shards import open_shard
from sparkdata.sources.columnar.metadata import APPLIED
from sparkdata.sources.pieces import in_groups
from sparkdata.spark.runtime.session import check_arrow, pandas_unmentioned, prepare_session

# A data source cannot ask for the number of cores.
_FEWEST_BYTES, _PARTITIONS, _MOST_BYTES = 4 << 20, 64, 128 << 20


class Scan:
    """One version of an export, to be read by tasks."""

    def __init__(self, export: Export) -> None:
        encoding = encoding_if_any(export)
        self._decoder = ColumnMaker(export.schema, encoding)
        self.schema: StructType = from_arrow_schema(self._decoder.schema)
        for name, output in outputs_by_name(export.schema, encoding).items():
            _mark(self.schema[name], output.columns)

    def read(self, shards: Iterable[ShardReader]) -> Iterator[pa.RecordBatch]:
        for shard in shards:
            for arrays in shard.read_pieces():
                yield from self._decoder.batches(arrays)


def _mark(field: StructField, columns: Sequence[Column]) -> None:
    """So that no later export hashes or scales it again."""
    if steps := sorted({step for column in columns for step in column.cell.lasting_steps}):
        field.metadata = {APPLIED: steps}
    if isinstance(field.dataType, StructType):
        for inner, column in zip(field.dataType, columns, strict=True):
            _mark(inner, [column])


def shard_groups(export: Export) -> Sequence[Sequence[ShardReader]]:
    """What each task reads, in order. There is at least one."""
    snapshot = snapshot_of(export)
    share = sum(map(loaded_size, snapshot.shards)) // _PARTITIONS
    enough = min(max(share, _FEWEST_BYTES), _MOST_BYTES)
    groups = in_groups(snapshot.shards, loaded_size, enough)
    return [[open_shard(snapshot, shard) for shard in group] for group in groups] or [[]]


def to_dataframe(export: Export, spark: Any) -> DataFrame:
    prepare_session(spark)
    check_arrow(spark)
    scan, groups = Scan(export), shard_groups(export)

    def read(numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        own = [number for batch in numbers for number in batch["id"].to_pylist()]
        return scan.read(shard for number in own for shard in groups[number])

    with pandas_unmentioned():
        frame: DataFrame = spark.range(len(groups), numPartitions=len(groups))
        return frame.mapInArrow(read, scan.schema)
