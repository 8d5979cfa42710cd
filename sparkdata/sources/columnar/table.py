"""What Parquet and Arrow files share: each has a schema, and they must agree on its meaning."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkdata.errors import DataError, SparkDataError
from sparkdata.messages import printable, quoted
from sparkdata.model.notices import Notice
from sparkdata.sources.chunk import Wanted
from sparkdata.sources.column_names import find_columns
from sparkdata.sources.columnar.metadata import class_names, index_columns
from sparkdata.sources.columnar.prefetching import PrefetchedFile
from sparkdata.sources.columnar.tensors import is_permuted, unpermuted
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.pieces import Cuts
from sparkdata.sources.table import Facts, FileTable, TableInfo, TaskMap

CHUNK_SIZE = 8 << 20
MAX_CHUNK_ROWS = 1 << 17

_CLASSES_FACT = "huggingface_classes"
_UNLABELLED = "it is -1, Hugging Face's mark for no class, in every row, so it is left out."


class ColumnarTable(FileTable):
    def __init__(self, files: Sequence[InputFile], kind: str, sample: Sequence[pa.Schema]) -> None:
        schema, *others = map(_in_order, sample)
        if others := [other for other in others if other != schema]:
            schema = pa.schema([_widened(field, others) for field in schema], schema.metadata)
        self._class_names = stated = class_names(schema)
        lines = [f"{kind}, {len(schema)} columns", *(_listed(*each) for each in stated.items())]
        facts = {_CLASSES_FACT: stated} if stated else {}
        self.files, self.info = files, TableInfo(schema, lines, facts=facts)

    def adopt(self, stored: Facts) -> None:
        """A test split whose labels are withheld is like one that has no such column."""
        own = self._class_names
        self._class_names = own | stored.get(_CLASSES_FACT, {})
        if own:
            self.info = replace(self.info, facts={_CLASSES_FACT: self._class_names})
        for name in own:
            if not self._has_classes(name):
                schema = self.info.schema
                notices = [*self.info.notices, Notice(_UNLABELLED, "column", quoted(name))]
                schema = schema.remove(schema.get_field_index(name))
                self.info = replace(self.info, schema=schema, notices=notices)

    def _has_classes(self, name: str) -> bool:
        chunks = self.parse(list(map(Part, self.files)), {name: "value"})
        labels = (chunk.table[name] for chunk in chunks)
        return any(
            not pa.types.is_integer(each.type) or pc.max(each).as_py() != -1 for each in labels
        )

    def cut(self, cuts: Cuts, run: TaskMap) -> list[list[Part]]:
        # Each task picks its own rows, so that the driver need not read the footers.
        return [
            [Part(file, *ends) for ends in zip([0, *offsets], [*offsets, None], strict=True)]
            for file, offsets in cuts
        ]

    def own_names(self, wanted: Wanted, schema: pa.Schema, file: InputFile) -> dict[str, str]:
        """What this file calls each wanted column."""
        found, index = schema.names, index_columns(schema)
        self.check_columns((name for name in found if name not in index), file)
        names = {name: found[at] for name, at in find_columns(wanted, found, str(file)).items()}
        for name in self._class_names.keys() & names:
            first, own = self._class_names[name], class_names(schema).get(names[name], ())
            for number, (expected, stated) in enumerate(zip(first, own, strict=False)):
                if expected != stated:
                    raise DataError(
                        f"{file}: expected class {number} of {quoted(name)} to be "
                        f"{quoted(expected)}, as in earlier files, found {quoted(stated)}. "
                        "Give the files one list of classes, or export them apart."
                    )
        return names


def is_in_part(part: Part, start: int, count: int, total: int) -> bool:
    """Whether the middle of `count` rows or batches, of a file's `total`, falls in the part."""
    middle = (2 * start + count) * part.file.size // (2 * total)
    return part.start <= middle and (part.stop is None or middle < part.stop)


def placer(within: object, first: int) -> Callable[[int], str]:
    return lambda row: f"{within}, row {first + row + 1}"


@contextmanager
def seekable(file: InputFile, kind: str) -> Iterator[Any]:
    """The unpacked content. What Arrow raises while it is open is put down to the file."""
    with ExitStack() as stack:
        if file.size < 1 << 20:
            source = pa.BufferReader(stack.enter_context(file.open()).read())
        elif file.is_compressed():
            source = stack.enter_context(TemporaryFile())  # Arrow seeks
            with file.open() as unpacked:
                copyfileobj(unpacked, source)
        elif file.location.is_local:
            source = stack.enter_context(pa.OSFile(file.location.path))
        else:
            source = stack.enter_context(PrefetchedFile(file))
        try:
            yield source
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, SparkDataError | MemoryError) or getattr(error, "errno", None):
                raise
            raise DataError(
                f"{file} is not a whole, sound {kind} file ({printable(str(error).strip(' .'))}). "
                f'Copy it again, or leave it out with a glob such as "*.{kind.lower()}".'
            ) from None


def _listed(column: str, names: Sequence[str]) -> str:
    shown = ", ".join(f"{number} is {quoted(name)}" for number, name in enumerate(names[:5]))
    return f"{len(names):,} classes of {quoted(column)}: {shown}{', ...' * (len(names) > 5)}"


def _in_order(schema: pa.Schema) -> pa.Schema:
    if not any(map(is_permuted, schema.types)):
        return schema
    empty = [pa.nulls(0, kind) for kind in schema.types]
    return unpermuted(pa.Table.from_arrays(empty, schema=schema)).schema


def _widened(field: pa.Field, others: Sequence[pa.Schema]) -> pa.Field:
    """With a type that also holds what the other files have there, if there is one."""
    for other in others:
        index = other.get_field_index(field.name)
        if index >= 0 and other.field(index).type != field.type:
            pair = [pa.schema([field]), pa.schema([other.field(index)])]
            with suppress(pa.ArrowException):
                field = pa.unify_schemas(pair, promote_options="permissive").field(0)
    return field
