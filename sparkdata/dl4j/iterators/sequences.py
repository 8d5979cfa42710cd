"""DL4J's SequenceRecordReaderDataSetIterator."""

from collections.abc import Generator, Sequence
from typing import Any, cast, overload

from sparkdata.arguments import whole_number
from sparkdata.dl4j.iterators.alignment import ReaderArrays, batches_in_step, checked_mode
from sparkdata.dl4j.iterators.base import DataSetIterator, given_count
from sparkdata.dl4j.iterators.encoded_table import EncodedTable, label_columns, sequence_table_of
from sparkdata.dl4j.readers.base import RecordReader
from sparkdata.encoding.options import EncodingOptions
from sparkdata.model.containers import DataSet, assemble
from sparkdata.model.slots import FEATURES, LABELS


class SequenceRecordReaderDataSetIterator(DataSetIterator[DataSet]):
    """Batches of sequences as [N,C,T], with masks [N,T] where they are padded.

    One reader, `(reader, batch_size, num_classes, label_index, regression)`: the label is a column
    of every step. With `regression` and `num_classes` above 1 it is all columns from there on.

    Two, `(features_reader, labels_reader, batch_size, num_classes, regression, alignment_mode)`:
    the label is the second's first column, or all of them with `regression`. `alignment_mode` is
    "equal_length", "align_start" or "align_end".
    """

    @overload
    def __init__(
        self,
        reader: RecordReader,
        batch_size: int,
        num_classes: int | None = None,
        label_index: int | str | None = -1,
        regression: bool = False,
        *,
        classes: Sequence[Any] | None = None,
        preprocessor: Any = None,
    ) -> None: ...

    @overload
    def __init__(
        self,
        features_reader: RecordReader,
        labels_reader: RecordReader,
        batch_size: int,
        num_classes: int | None = None,
        regression: bool = False,
        alignment_mode: str = "equal_length",
        *,
        classes: Sequence[Any] | None = None,
        preprocessor: Any = None,
    ) -> None: ...

    def __init__(self, *arguments: Any, preprocessor: Any = None, **keywords: Any) -> None:
        second = arguments[1] if len(arguments) > 1 else keywords.get("labels_reader")
        set_up = self._two_readers if isinstance(second, RecordReader) else self._one_reader
        set_up(*arguments, **keywords)
        super().__init__(preprocessor, self._readers[-1].encoded.classes)

    def _one_reader(
        self,
        reader: RecordReader,
        batch_size: int,
        num_classes: int | None = None,
        label_index: int | str | None = -1,
        regression: bool = False,
        *,
        classes: Sequence[Any] | None = None,
        alignment_mode: str = "align_start",
    ) -> None:
        self._batch_size = whole_number("batch_size", batch_size)
        self._mode = checked_mode(alignment_mode)
        count = given_count("num_classes", num_classes)
        table = sequence_table_of(reader, label_index)
        last = -1 if regression and (count or 1) > 1 else None
        label = label_columns(table, label_index, last, regression or count or classes is not None)
        options = EncodingOptions(None, label, None if regression else count, classes, regression)
        slots = {FEATURES: FEATURES, LABELS: LABELS} if label else {FEATURES: FEATURES}
        self._readers = [ReaderArrays("the reader", EncodedTable.of(table, options), slots)]

    def _two_readers(
        self,
        features_reader: RecordReader,
        labels_reader: RecordReader,
        batch_size: int,
        num_classes: int | None = None,
        regression: bool = False,
        alignment_mode: str = "equal_length",
        *,
        classes: Sequence[Any] | None = None,
    ) -> None:
        self._batch_size = whole_number("batch_size", batch_size)
        self._mode = checked_mode(alignment_mode)
        features = EncodedTable.of(sequence_table_of(features_reader), EncodingOptions())
        table = sequence_table_of(labels_reader)
        if regression:
            labels, slot = EncodedTable.of(table, EncodingOptions()), FEATURES
        else:
            column, count = table.info.schema.names[0], given_count("num_classes", num_classes)
            labels, slot = EncodedTable.of_labels(table, column, count, classes), LABELS
        self._readers = [
            ReaderArrays("the features reader", features, {FEATURES: FEATURES}),
            ReaderArrays("the labels reader", labels, {slot: LABELS}),
        ]

    def _batches(self) -> Generator[DataSet, None, None]:
        for arrays in batches_in_step(self._readers, self._batch_size, self._mode):
            yield cast(DataSet, assemble(arrays, "DataSet"))
