"""`where=`: which rows match an Arrow expression over the columns that to_dataframe() gives."""

import pickle
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from sparkdata.arguments import did_you_mean, refusal, shown
from sparkdata.encoding.encoding import Encoding
from sparkdata.errors import UsageError
from sparkdata.exports.log.commit import Shard
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.read.columns import ColumnMaker, outputs_by_name
from sparkdata.exports.read.shards import open_shard, shards_at_once
from sparkdata.messages import named, printable, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.storage.concurrency import map_requests

_BYTES_IN_FLIGHT, _SHARDS_AT_ONCE = 256 << 20, 64
_EXAMPLE = 'a pyarrow.compute expression that is true or false, such as pc.field("labels") == 1'


class Predicate:
    """An expression that fits the columns of one version. Making one refuses any other."""

    def __init__(self, where: Any, snapshot: Snapshot, encoding: Encoding | None) -> None:
        if not isinstance(where, pc.Expression):
            raise refusal("where", _EXAMPLE, where)
        self.where, self._snapshot, self._encoding = where, snapshot, encoding
        self.columns = columns = ColumnMaker(snapshot.schema, encoding).schema
        _check(where, columns, snapshot)
        # pyarrow does not list an expression's columns, so these are the ones it cannot do without.
        empty, outputs = columns.empty_table(), outputs_by_name(snapshot.schema, encoding)
        names = [n for at, n in enumerate(columns.names) if not self._fits(empty.remove_column(at))]
        self.named = {name: outputs.get(name) for name in names or columns.names[:1]}

    def matching(self, shards: Sequence[Shard]) -> Iterator[NdArray]:
        """For each, which of its rows match. Null is no match. Only the named arrays are read."""
        schema = self._snapshot.schema
        names = {
            name if name in list(schema) else name.removesuffix("_mask") for name in self.named
        }
        narrow = self._snapshot.with_arrays(array for n, array in schema.items() if n in names)
        maker = ColumnMaker(narrow.schema, self._encoding)

        def test(shard: Shard) -> NdArray:
            batches = maker.batches(open_shard(narrow, shard).read_arrays())
            try:
                found = [evaluate(self.where, pa.table(batch)) for batch in batches]
            except pa.ArrowException as error:
                raise UsageError(
                    named("where"), f" failed on the rows of {shard.name}: {_reason(error)}."
                ) from None
            return np.concatenate([each.fill_null(False).to_numpy() for each in found])

        threads = shards_at_once(shards, _BYTES_IN_FLIGHT)
        for start in range(0, len(shards), _SHARDS_AT_ONCE):
            yield from map_requests(test, shards[start : start + _SHARDS_AT_ONCE], threads)

    def reads_field(self, name: str, field: str) -> bool:
        """Of a column of structs. It does if it no longer fits once that field has no values."""
        at = self.columns.get_field_index(name)
        kind, nothing = self.columns[at].type, pa.struct([])
        without = pa.struct([f.with_type(nothing) if f.name == field else f for f in kind])
        return not self._fits(self.columns.set(at, pa.field(name, without)).empty_table())

    def _fits(self, table: pa.Table) -> bool:
        try:
            evaluate(self.where, table)
        except pa.ArrowException:
            return False
        return True


def evaluate(where: Any, table: pa.Table) -> pa.ChunkedArray:
    nodes = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(table)),
        acero.Declaration("project", acero.ProjectNodeOptions([where])),
    ]
    return acero.Declaration.from_sequence(nodes).to_table(use_threads=False).column(0)


def _check(where: Any, columns: pa.Schema, snapshot: Snapshot) -> None:
    listed = ", ".join(f"{quoted(each.name)} ({printable(each.type)})" for each in columns)
    has = f"{printable(snapshot.root)} has {listed}."
    try:
        pickle.dumps(where)  # which refuses a column that is given by its position
        found = evaluate(where, columns.empty_table()).type
    except pa.ArrowException as error:
        if unknown := re.match(r"No match for FieldRef\.Name\((.*?)\) in ", str(error)):
            advice = did_you_mean(unknown[1], columns.names) or (
                " To filter by a column of the source, export it as an array of its own."
            )
            raise UsageError(
                named("where"), f" names the column {quoted(unknown[1])}, but {has}{advice}"
            ) from None
        has_text = "(string, " in str(error) or "string vs" in str(error)
        advice = ' Categories are text: write "42" for 42.' * has_text
        raise UsageError(
            named("where"), f" does not fit the columns: {_reason(error)}. {has}{advice}"
        ) from None
    if found != pa.bool_():
        raise UsageError(
            named("where"), f" must be {_EXAMPLE}, but {shown(str(where))} gives {found}."
        )


def _reason(error: Exception) -> str:
    return printable(str(error).splitlines()[0].removesuffix("."))
