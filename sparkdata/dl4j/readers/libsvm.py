"""LibSVM and SVMLight files as dense records, with the labels last."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sparkdata.arguments import flag, optional_flag, whole_number
from sparkdata.dl4j.labels import checked_classes
from sparkdata.dl4j.readers.base import RecordReader
from sparkdata.errors import UsageError
from sparkdata.messages import Option
from sparkdata.model.memory import room_for_dense
from sparkdata.sources.files import InputFile
from sparkdata.sources.libsvm.parser import LibSvmParser

_EXPORT_IT = "Pass the reader to sd.export(), which keeps the rows sparse."


class LibSvmRecordReader(RecordReader):
    """Records are `num_features` numbers, then the label, in the column "label".

    Indices count from 1, unless the start of a file holds a 0 or `zero_based_indexing` says so.
    With `multilabel`, a line's label indices become `num_labels` columns of 0 and 1, "label_0"
    and so on; without, `num_labels` is the number of comma-separated targets on each line.
    `classes` are the labels that `num_classes` counts; -1 and +1 are noticed in files.
    More than 4,096 features are a single column, "features", for exports and iterators.
    """

    def __init__(
        self,
        num_features: int,
        *,
        zero_based_indexing: bool | None = None,
        multilabel: bool = False,
        num_labels: int | None = None,
        zero_based_label_indexing: bool | None = None,
        append_label: bool = True,
        classes: Iterable[int] | None = None,
    ) -> None:
        classes = checked_classes(classes)
        num_features = whole_number("num_features", num_features)
        if flag("multilabel", multilabel) and num_labels is None:
            raise UsageError(Option("multilabel", True), " needs num_labels.")
        count = whole_number("num_labels", 1 if num_labels is None else num_labels)
        self._parser: LibSvmParser = LibSvmParser(
            num_features,
            count if flag("append_label", append_label) else 0,
            multilabel,
            optional_flag("zero_based_indexing", zero_based_indexing),
            optional_flag("zero_based_label_indexing", zero_based_label_indexing),
            classes,
        )

    def _prepare(self, files: list[InputFile]) -> list[InputFile]:
        self._parser = self._parser.fitted_to_files(files)
        return files

    def _records(self, files: Sequence[InputFile]) -> Iterator[list[Any]]:
        for record in super()._records(files):
            if isinstance(vector := record[0], dict):
                # A float in a list takes four times the room that it has in NumPy.
                with room_for_dense("features", 1, 8 * vector["size"], _EXPORT_IT, copies=5):
                    dense = np.zeros(vector["size"])
                    dense[vector["indices"]] = vector["values"]
                    record[:1] = dense.tolist()
            yield record
