"""An initialized reader's records as batches of arrays, made by the encoder that exports use."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparkdata.dl4j.labels import column_position, means_no_column, with_reader_classes
from sparkdata.dl4j.readers.base import checked_reader
from sparkdata.dl4j.readers.tables import open_table
from sparkdata.encoding.binding import Binding
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.encoding import Encoding
from sparkdata.encoding.options import EncodingOptions
from sparkdata.encoding.planning.outputs import label_outputs
from sparkdata.encoding.planning.plan import EncodingPlan, plan_encoding
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.base import LabelRules
from sparkdata.errors import DataError, UsageError
from sparkdata.messages import Option, named, phrase, printable
from sparkdata.model.arrays import NdArray
from sparkdata.model.batching import rebatch
from sparkdata.model.kinds.base import AnyArray
from sparkdata.model.notices import warn_of
from sparkdata.model.schema import by_slot
from sparkdata.model.slots import Slot
from sparkdata.sources.chunk import SEQUENCE_FIELD, Chunk, Wanted
from sparkdata.sources.table import FileTable

_FIX_OR_SKIP = phrase("Fix it, or use export() with {}.", Option("on_bad_row", "skip"))


class EncodedTable:
    """Keeps to the files that the reader had when the table was opened."""

    def __init__(self, table: FileTable, plan: EncodingPlan) -> None:
        self._table, self._pieces = table, table.pieces(1)
        self._has_warned = False
        plan = plan.with_texts_seen(table.first_chunk)
        survey = plan.survey(self._chunks(plan.survey_wanted)) if plan.survey_wanted else None
        self._encoder = plan.finish(survey)
        if any(output.kind == "image" for output in self._encoder.encoding.outputs):
            raise UsageError(
                "An iterator needs images of one size: give the ImageRecordReader a height and a "
                "width. Or export them as they are, and size them in a DataLoader."
            )
        self.classes = self._encoder.encoding.classes

    @classmethod
    def of(cls, table: FileTable, options: EncodingOptions) -> "EncodedTable":
        if options.features is None:
            table.take_all_columns()
        return cls(
            table, plan_encoding(with_reader_classes(options, table.info), table.info.schema)
        )

    @classmethod
    def of_labels(
        cls, table: FileTable, column: str, num_classes: Any, classes: Any
    ) -> "EncodedTable":
        """One column as one-hot labels, and no features."""
        options = with_reader_classes(
            EncodingOptions(None, column, num_classes, classes), table.info
        )
        rules = LabelRules(Classes(True, options.classes_of("")), regression=False)
        source = SourceColumns(table.info.schema)
        outputs = tuple(label_outputs(options.label, source, "DataSet", lambda _: rules))
        if not outputs[0].columns[0].is_one_hot:
            raise UsageError(f'Expected classes in "{printable(column)}", found arrays or images.')
        return cls(table, EncodingPlan(Encoding(outputs, "DataSet"), Binding(outputs, source)))

    @property
    def channel_orders(self) -> dict[Slot, str | None]:
        arrays = by_slot(self._encoder.encoding.schema)
        return {slot: array.channel_order for slot, array in arrays.items()}

    def batches(self, size: int) -> Iterator[dict[Slot, NdArray]]:
        return rebatch(self._parts(), rows=size)

    def _parts(self) -> Iterator[Mapping[Slot, AnyArray]]:
        for chunk in self._chunks(self._encoder.wanted):
            for part in self._encoder.encode(chunk):
                if part.bad_rows:
                    raise DataError(f"{part.bad_rows[0]} ", _FIX_OR_SKIP)
                yield part.arrays

    def _chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        """Warns after the first whole pass, when the counts are known."""
        notices = list(self._table.info.notices)
        for piece in self._pieces:
            for chunk in self._table.read(piece, wanted):
                notices += chunk.notices
                yield chunk
        if not self._has_warned:
            self._has_warned = True
            warn_of(notices)


def table_of(reader: Any, *columns: Any) -> FileTable:
    """`columns` are those that the user chose; their names tell a header from a row."""
    return open_table(checked_reader(reader), named=[c for c in columns if isinstance(c, str)])


def sequence_table_of(reader: Any, *columns: Any) -> FileTable:
    """Takes a user's reader too, if each value of a record is one column's list of steps."""
    table = table_of(reader, *columns)
    if not all(
        pa.types.is_list(f.type) or pa.types.is_large_list(f.type) for f in table.info.schema
    ):
        raise UsageError(
            "Expected a reader of sequences, such as CSVSequenceRecordReader(), found a "
            f"{type(reader).__name__}. For single records, use RecordReaderDataSetIterator."
        )
    schema = pa.schema(field.with_metadata(SEQUENCE_FIELD) for field in table.info.schema)
    table.info = replace(table.info, schema=schema)
    return table


def column_range(table: FileTable, first: int | str, last: int | str) -> list[str]:
    """Both ends included."""
    names = table.info.schema.names
    start, stop = (column_position(names, end) for end in (first, last))
    if start is None or stop is None or start > stop:
        wanted = f"a column {first!r}" if first == last else f"the columns {first!r} to {last!r}"
        raise UsageError(
            f"Expected {wanted}, but the records have {len(names)} columns: {names!r:.200}."
        )
    return list(names[start : stop + 1])


def label_columns(
    table: FileTable, first: int | str | None, last: int | str | None, has_kind: object
) -> list[str] | None:
    """None for no label column. `has_kind`: the caller asked for classes or for regression."""
    if first is None and has_kind:
        raise UsageError(phrase("A label needs a {}.", named("label_index")))
    if first is None or means_no_column(first, has_kind):
        return None
    return column_range(table, first, first if last is None else last)
